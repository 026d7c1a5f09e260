//! Which of a repository's other worktrees are the sender's, and which are somebody else's.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::policy::{Policy, Project};

impl Policy {
    /// The worktree in which a resolved path lies, if that is neither the project's root nor one
    /// that the sender made.
    pub(crate) fn others_checkout<'p>(
        &self,
        path: &Path,
        project: &'p Project,
    ) -> Option<&'p Path> {
        let [_, others @ ..] = &project.trees[..] else { return None };
        let tree = others.iter().filter(|tree| path.starts_with(tree)).max()?;
        // The root and git's folder may themselves lie in another worktree.
        let is_nearer = |own: &PathBuf| path.starts_with(own) && own.starts_with(tree);
        let mut own = project.trees[..1].iter().chain(&project.git_folders);
        let is_own = own.any(is_nearer) || self.claim_on(tree).is_some_and(|it| it.exists());
        (!is_own).then_some(tree)
    }

    /// Notes that the sender makes the folder `tree` a worktree.
    pub(crate) fn claim_checkout(&self, tree: &Path) -> io::Result<()> {
        let claim = self.claim_on(tree).ok_or(io::ErrorKind::NotFound)?;
        DirBuilder::new().recursive(true).mode(0o700).create(self.claims())?;
        fs::write(claim, "")
    }

    fn claims(&self) -> PathBuf {
        self.state_folder().join("guarded/worktrees")
    }

    /// A claim follows its folder when that is moved, and does not pass to a later one.
    fn claim_on(&self, tree: &Path) -> Option<PathBuf> {
        let sender = self.scratch()?.records.file_name()?.display();
        let folder = tree.symlink_metadata().ok()?;
        let born = folder.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos();
        Some(self.claims().join(format!("{sender}-{}-{born}", folder.ino())))
    }
}
