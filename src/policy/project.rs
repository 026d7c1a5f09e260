//! The folders that make up a project, and what git will run in it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk::Disk;
use super::{Policy, inside};
use crate::git::{self, Layout, Setting, Settings};

const REFS_MAX: usize = 20_000;

/// The folders of a project, resolved. The home folder and `/` are no project, and have none.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    /// Its root, and then the other worktrees of its repository.
    pub trees: Vec<PathBuf>,
    /// Where git keeps the repository. For a linked worktree that lies outside the root.
    pub git_folders: Vec<PathBuf>,
}

impl Project {
    /// Whether a resolved path lies in one of its folders.
    pub fn contains(&self, path: &Path) -> bool {
        self.trees.iter().chain(&self.git_folders).any(|folder| inside(path, folder).is_some())
    }
}

impl Policy {
    /// The project that has this root.
    pub fn project(&self, root: &Path) -> Project {
        let root = self.real(root).filter(|root| !self.holds_home(root));
        let Some(root) = root else { return Project::default() };
        let layout = (self.disk == Disk::Local).then(|| Layout::of(&root)).flatten();
        let mut trees = vec![root];
        for tree in layout.iter().flat_map(Layout::worktrees) {
            if !trees.contains(&tree) && !self.holds_home(&tree) {
                trees.push(tree);
            }
        }
        let git_folders = layout.iter().map(|layout| layout.git_folder().to_owned()).collect();
        Project { trees, git_folders }
    }

    /// myclaw's state folder.
    pub(crate) fn state_folder(&self) -> &Path {
        &self.forbidden.places().state
    }

    /// Git's settings in a work tree, from wherever the agent's variables have moved them.
    pub(crate) fn git_settings(&self, layout: &Layout) -> Settings {
        Settings::read_from(layout, &self.home, &self.forbidden.places().agent.variables)
    }

    /// The folders from which git may run hooks.
    pub(super) fn hook_folders(&self, layout: &Layout, settings: &Settings) -> Vec<PathBuf> {
        let moved = settings.possible().filter(|setting| setting.key == "core.hookspath");
        let moved = moved.filter_map(|setting| setting.path(&layout.tree, &self.home));
        [layout.common.join("hooks")].into_iter().chain(moved).collect()
    }

    /// Whether no tag or branch at `cwd` could be taken for an option, a glob or a credential.
    pub(super) fn has_plain_refs(&self, cwd: &Path) -> bool {
        let names = self.layout(cwd).and_then(|layout| git::refs::names(&layout.common, REFS_MAX));
        let is_plain = |name: &Vec<u8>| {
            let name = Path::new(OsStr::from_bytes(name));
            name.iter().all(|part| !part.as_bytes().starts_with(b"-")) && !self.is_credential(name)
        };
        names.is_some_and(|names| names.iter().all(is_plain))
    }

    /// The first of the hooks, named with spaces between them, that git would run in `cwd`. The
    /// command may change the branch first, so every included file counts. One that cannot be
    /// read may name any hook.
    pub(super) fn git_hook(&self, cwd: &Path, hooks: &str) -> Option<PathBuf> {
        let layout = self.layout(cwd)?;
        let settings = self.git_settings(&layout);
        // The settings themselves can define a hook.
        let defined = settings.possible().filter(|own| matches!(own.parts(), ("hook", _, "event")));
        let fires = |event: &&str| hooks.split(' ').any(|hook| hook == *event);
        if let Some(event) = defined.filter_map(Setting::text).find(fires) {
            return Some(event.into());
        }
        let folders = self.hook_folders(&layout, &settings);
        let places = |hook| folders.iter().map(move |folder| folder.join(hook));
        let hook = hooks.split_whitespace().flat_map(places).find(|hook| self.disk.is_file(hook));
        hook.or(settings.unreadable)
    }

    /// The layout of the work tree that `cwd` lies in, or will once it is made.
    fn layout(&self, cwd: &Path) -> Option<Layout> {
        Layout::of(self.disk.repository_of(&self.real(cwd)?)?)
    }

    pub(super) fn real(&self, path: &Path) -> Option<PathBuf> {
        Some(self.disk.resolve(path, Path::new(""), Path::new("/")).ok()?.real)
    }
}
