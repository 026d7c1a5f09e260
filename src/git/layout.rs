//! Where a work tree keeps its repository, and which other work trees share it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Locator, read_small};

const WORKTREES_MAX: usize = 256;

/// The folders of one work tree, resolved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Layout {
    /// The folder that holds `.git`.
    pub tree: PathBuf,
    /// The git folder that has this work tree's `HEAD` and index.
    pub own: PathBuf,
    /// The one that has the objects, the refs and the settings. Only for a linked worktree is it
    /// another than `own`.
    pub common: PathBuf,
}

/// Whether `folder` is the top of a work tree.
pub(crate) fn is_work_tree(folder: &Path) -> bool {
    folder.join(".git").symlink_metadata().is_ok()
}

/// The top of the nearest work tree that a resolved path lies in.
pub(crate) fn work_tree_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| is_work_tree(folder))
}

/// The git folder that a `.git` leads to, be it the folder itself, a link or a pointer file.
pub(crate) fn pointed_to(entry: &Path) -> Option<PathBuf> {
    if entry.is_dir() { entry.canonicalize().ok() } else { path_in(entry, "gitdir: ") }
}

/// The git folder that the pointer file `entry` would lead to if it had this text. Neither need exist.
pub(crate) fn pointer_target(entry: &Path, text: &[u8]) -> Option<PathBuf> {
    let mut target = PathBuf::new();
    for name in &written_path(entry, text, "gitdir: ")? {
        if name == ".." {
            target.pop();
        } else {
            target.push(name);
        }
    }
    Some(target)
}

/// Where the path in one of git's pointer files leads.
fn path_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    written_path(file, &read_small(file)?, prefix)?.canonicalize().ok()
}

fn written_path(file: &Path, text: &[u8], prefix: &str) -> Option<PathBuf> {
    let mut path = text.strip_prefix(prefix.as_bytes())?;
    while let [rest @ .., b'\r' | b'\n'] = path {
        path = rest;
    }
    Some(file.parent()?.join(OsStr::from_bytes(path)))
}

impl Layout {
    /// The layout of the work tree whose resolved top is `tree`.
    pub(crate) fn of(tree: &Path) -> Option<Self> {
        let entry = tree.join(".git");
        let own = pointed_to(&entry).filter(|own| {
            entry.is_dir()
                || own.join("HEAD").is_file()
                || linked_tree(own).is_some_and(|it| it == tree)
        })?;
        let common = path_in(&own.join("commondir"), "").unwrap_or_else(|| own.clone());
        Some(Self { tree: tree.to_owned(), own, common })
    }

    /// The layout of the work tree that git would use in `cwd`. There is none where git would
    /// come upon a git folder first.
    pub(super) fn around(cwd: &Path) -> Option<Self> {
        let cwd = cwd.canonicalize().ok()?;
        let is_git_folder = |folder: &Path| Locator::default().is_git_folder(folder);
        Self::of(cwd.ancestors().find(|folder| is_work_tree(folder) || is_git_folder(folder))?)
    }

    /// The outermost git folder that provably belongs to this work tree. A confined command can
    /// write pointer files, so a linked worktree's record has to point back to it.
    pub(crate) fn git_folder(&self) -> &Path {
        let is_linked = linked_tree(&self.own).is_some_and(|tree| tree == self.tree);
        self.own.ancestors().nth(2).filter(|_| is_linked).unwrap_or(&self.own)
    }

    /// The work trees of its repository, as far as the repository knows them.
    pub(crate) fn worktrees(&self) -> Vec<PathBuf> {
        let folder = self.git_folder();
        let main = folder.parent().filter(|_| folder.ends_with(".git"));
        let linked = records(folder).filter_map(|record| linked_tree(&record));
        main.map(Path::to_owned).into_iter().chain(linked).collect()
    }
}

/// The git folders of all of a repository's worktrees, its own first.
pub(crate) fn worktree_folders(common: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    [common.to_owned()].into_iter().chain(records(common))
}

/// The git folders of a repository's linked worktrees.
pub(super) fn records(common: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = common.join("worktrees").read_dir().into_iter().flatten().flatten();
    entries.take(WORKTREES_MAX).map(|entry| entry.path())
}

/// The worktree of a folder in `worktrees`, if each points to the other. Otherwise a confined
/// command could name any folder as part of the project.
pub(crate) fn linked_tree(record: &Path) -> Option<PathBuf> {
    record.parent().filter(|above| above.ends_with("worktrees"))?;
    let entry = path_in(&record.join("gitdir"), "")?;
    let is_linked = entry.ends_with(".git") && path_in(&entry, "gitdir: ")? == record;
    entry.parent().filter(|_| is_linked).map(Path::to_owned)
}
