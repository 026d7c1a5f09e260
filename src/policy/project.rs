//! The folders that make up a project, and what git will run in it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Policy;
use super::disk::Disk;
use super::resolve::expand_home;
use crate::git::{self, Layout, Setting, Settings};

const REFS_MAX: usize = 20_000;

/// The folders of a project, resolved. The home folder and `/` are no project, and have none.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    /// Its root, and then the other worktrees of its repository.
    pub trees: Vec<PathBuf>,
    /// Where git keeps the repository. For a linked worktree that lies outside the root.
    pub git_folders: Vec<PathBuf>,
    /// The files and folders in its trees that git takes settings from, or runs.
    pub obeyed_by_git: Vec<PathBuf>,
}

impl Project {
    /// Whether git takes settings from a resolved path, or runs it.
    pub(super) fn git_obeys(&self, path: &Path) -> bool {
        self.obeyed_by_git.iter().any(|obeyed| path.starts_with(obeyed))
    }

    /// Whether a resolved path lies in one of its folders.
    pub fn contains(&self, path: &Path) -> bool {
        self.trees.iter().chain(&self.git_folders).any(|folder| path.starts_with(folder))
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
        let mut obeyed_by_git =
            layout.map(|layout| self.obeyed_by_git(&layout)).unwrap_or_default();
        let is_below = |path: &Path, tree: &PathBuf| path.starts_with(tree) && path != tree;
        obeyed_by_git.retain(|path| trees.iter().any(|tree| is_below(path, tree)));
        Project { trees, git_folders, obeyed_by_git }
    }

    /// Git's files of settings, its hooks, and each file that a setting names, since that may be
    /// a program. Links are there with the places that they lead to.
    fn obeyed_by_git(&self, layout: &Layout) -> Vec<PathBuf> {
        let settings = Settings::read(layout, &self.home);
        let folders = self.hook_folders(layout, &settings);
        let hooks = folders.iter().filter_map(|folder| self.disk.list(folder)).flatten().flatten();
        let linked = hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
        let values = settings.possible().filter(|setting| setting.parts().0 != "branch");
        let words = (values.filter_map(Setting::text))
            .flat_map(|text| text.split(|c: char| c.is_whitespace() || "!\"';&|()=".contains(c)));
        let named = words.filter_map(|word| {
            let path = layout.tree.join(expand_home(Path::new(word), &self.home));
            let is_awaited = word.starts_with("./") && !self.disk.exists(&path);
            (is_awaited || self.disk.is_file(&path)).then_some(path)
        });
        let all = (settings.files.iter().chain(&folders).cloned())
            .chain(linked.map(|hook| hook.path()))
            .chain(named);
        let resolved = all.filter_map(|path| self.resolve(&path, &layout.tree).ok());
        let places = resolved.flat_map(|path| [path.location, path.real]);
        places.filter(|path| !path.starts_with(layout.git_folder())).collect()
    }

    fn hook_folders(&self, layout: &Layout, settings: &Settings) -> Vec<PathBuf> {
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
        let settings = Settings::read(&layout, &self.home);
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

    /// Whether one of these settings has git sign in `cwd`, for which it needs the user's key.
    pub(super) fn git_signs(&self, cwd: &Path, keys: &[&str]) -> bool {
        let settings = self.layout(cwd).map(|layout| Settings::read(&layout, &self.home));
        settings.is_some_and(|settings| keys.iter().any(|key| settings.is_true(key)))
    }

    /// The layout of the work tree that `cwd` lies in, or will once it is made.
    fn layout(&self, cwd: &Path) -> Option<Layout> {
        Layout::of(self.disk.repository_of(&self.real(cwd)?)?)
    }

    fn real(&self, path: &Path) -> Option<PathBuf> {
        Some(self.disk.resolve(path, Path::new(""), Path::new("/")).ok()?.real)
    }
}
