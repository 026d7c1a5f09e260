//! The folders that make up a project, and what git will run in it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Policy;
use super::disk::Disk;
use super::pattern::is_listed;
use super::resolve::absolute;

const WORKTREES_MAX: usize = 256;
const REFS_MAX: usize = 5000;
const SETTINGS_FILES_MAX: usize = 64;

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
        self.trees.iter().chain(&self.git_folders).any(|folder| path.starts_with(folder))
    }
}

impl Policy {
    /// The project that has this root.
    pub fn project(&self, root: &Path) -> Project {
        let root = real(self.disk, root).filter(|root| !self.holds_home(root));
        let Some(root) = root else { return Project::default() };
        let git_folder = git_folder(self.disk, &root);
        let mut trees = vec![root];
        for tree in git_folder.iter().flat_map(|folder| worktrees(self.disk, folder)) {
            if !trees.contains(&tree) && !self.holds_home(&tree) {
                trees.push(tree);
            }
        }
        Project { trees, git_folders: Vec::from_iter(git_folder) }
    }

    /// Whether no tag or branch at `cwd` could be taken for an option, a glob or a credential.
    pub(super) fn has_plain_refs(&self, cwd: &Path) -> bool {
        let tree = real(self.disk, cwd);
        let tree = tree.as_deref().and_then(|cwd| self.disk.repository_of(cwd));
        let Some(folder) = tree.and_then(|tree| git_folder(self.disk, tree)) else { return false };
        let packed = folder.join("packed-refs");
        let Some(packed) = self
            .disk
            .small_text(&packed)
            .or_else(|| (!self.disk.exists(&packed)).then(String::new))
        else {
            return false;
        };
        let is_plain = |name: &Path| {
            name.iter().all(|part| !part.as_encoded_bytes().starts_with(b"-"))
                && !self.is_credential(name)
        };
        let mut packed = packed.lines().filter_map(|line| line.split_once(" refs/"));
        let mut loose = self.disk.below(&folder.join("refs")).enumerate();
        packed.all(|(_, name)| is_plain(Path::new(name)))
            && loose.all(|(count, entry)| {
                count < REFS_MAX && entry.is_ok_and(|entry| is_plain(Path::new(entry.file_name())))
            })
    }

    /// The first of the hooks, named with spaces between them, that git would run in `cwd`.
    pub(super) fn git_hook(&self, cwd: &Path, hooks: &str) -> Option<PathBuf> {
        let cwd = real(self.disk, cwd)?;
        let tree = self.disk.repository_of(&cwd)?;
        let git_folder = git_folder(self.disk, tree)?;
        let mut folders = vec![git_folder.join("hooks")];
        for (key, value) in self.git_settings(&git_folder) {
            match &*key {
                "hookspath" => folders.push(absolute(Path::new(&value), tree, &self.home)),
                // A hook that the settings themselves define.
                "event" if hooks.split(' ').any(|hook| hook == value) => return Some(value.into()),
                _ => {}
            }
        }
        let places = |hook| folders.iter().map(move |folder| folder.join(hook));
        hooks.split_whitespace().flat_map(places).find(|hook| self.disk.is_file(hook))
    }

    /// Whether git signs what it commits in `cwd`, for which it needs the user's key.
    pub(super) fn git_signs(&self, cwd: &Path) -> bool {
        let cwd = real(self.disk, cwd);
        let tree = cwd.as_deref().and_then(|cwd| self.disk.repository_of(cwd));
        let folder = tree.and_then(|tree| git_folder(self.disk, tree));
        let settings = folder.map(|folder| self.git_settings(&folder)).unwrap_or_default();
        let last = settings.iter().rfind(|(key, _)| key == "gpgsign");
        last.is_some_and(|(_, value)| is_listed(value, "true yes on 1"))
    }

    /// The keys, in lower case and without their sections, and the values of git's settings. Every
    /// included file counts, whether or not git would heed it.
    fn git_settings(&self, git_folder: &Path) -> Vec<(String, String)> {
        let mut ahead = vec![git_folder.join("config")];
        ahead.extend([".gitconfig", ".config/git/config"].map(|name| self.home.join(name)));
        ahead.push("/etc/gitconfig".into());
        let mut settings = Vec::new();
        for _ in 0..SETTINGS_FILES_MAX {
            let Some(file) = ahead.pop() else { break };
            let text = self.disk.small_text(&file).unwrap_or_default();
            for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
                let key = key.rsplit(']').next().unwrap_or(key).trim().to_ascii_lowercase();
                let value = value.split(" #").next().unwrap_or(value).trim().trim_matches('"');
                if let Some(folder) = file.parent().filter(|_| key == "path") {
                    ahead.push(absolute(Path::new(value), folder, &self.home));
                }
                settings.push((key, value.to_owned()));
            }
        }
        settings
    }
}

fn real(disk: Disk, path: &Path) -> Option<PathBuf> {
    Some(disk.resolve(path, Path::new(""), Path::new("/")).ok()?.real)
}

/// Where the path in one of git's pointer files leads.
fn pointed_to(disk: Disk, file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = disk.small_text(file)?;
    real(disk, &file.parent()?.join(text.strip_prefix(prefix)?.trim_end_matches(['\r', '\n'])))
}

/// The folder that all worktrees of the repository at `tree` share.
fn git_folder(disk: Disk, tree: &Path) -> Option<PathBuf> {
    let entry = tree.join(".git");
    let own = match disk.is_folder(&entry) {
        true => return real(disk, &entry),
        false => pointed_to(disk, &entry, "gitdir: ")?,
    };
    match linked_tree(disk, &own) {
        Some(linked) if linked == tree => Some(own.parent()?.parent()?.to_owned()),
        // A submodule, or a repository that is kept apart from its files.
        _ => Some(own).filter(|own| disk.is_file(&own.join("HEAD"))),
    }
}

/// The worktree of a folder in `.git/worktrees`. A confined command can write there, so the
/// worktree has to point back: otherwise it could name any folder as part of the project.
fn linked_tree(disk: Disk, record: &Path) -> Option<PathBuf> {
    let entry = pointed_to(disk, &record.join("gitdir"), "")?;
    let is_linked = record.parent()?.ends_with("worktrees")
        && entry.ends_with(".git")
        && pointed_to(disk, &entry, "gitdir: ")? == record;
    entry.parent().filter(|_| is_linked).map(Path::to_owned)
}

fn worktrees(disk: Disk, git_folder: &Path) -> Vec<PathBuf> {
    let main = git_folder.parent().filter(|_| git_folder.ends_with(".git"));
    let records = disk.list(&git_folder.join("worktrees")).into_iter().flatten().flatten();
    let linked = records.take(WORKTREES_MAX).filter_map(|record| linked_tree(disk, &record.path()));
    main.map(Path::to_owned).into_iter().chain(linked).collect()
}
