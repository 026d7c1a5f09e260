//! The one reader of git's repositories: their layout, settings, index and refs.
//!
//! All but [`Repository`] and [`Preview`] work in this process, so a hook can afford them. Those
//! two start git itself, with a deadline, and let the repository run nothing. An agent may have written
//! any file here, so only regular files of bounded size are ever read.

pub(crate) mod index;
mod layout;
mod part;
mod preview;
pub(crate) mod refs;
mod repository;
mod runner;
mod settings;
mod stand_in;
#[cfg(test)]
mod tests;

use std::io::{self, Read};
use std::path::Path;

pub(crate) use index::{Staged, Tracked, staged_as};
pub(crate) use layout::{
    Layout, is_work_tree, linked_tree, pointed_to, pointer_target, work_tree_of, worktree_folders,
};
pub(crate) use part::{Locator, Part, Place};
pub(crate) use preview::Preview;
pub(crate) use repository::Repository;
pub(crate) use runner::{Failure, Git};
pub(crate) use settings::{Setting, Settings};

use crate::platform::files::open_regular;

/// The names of the hooks that git runs.
pub(crate) const HOOKS: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit \
    pre-merge-commit prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge \
    pre-push pre-receive update proc-receive post-receive post-update reference-transaction \
    push-to-checkout pre-auto-gc post-rewrite sendemail-validate post-index-change";

/// The most that is read of a file of settings, a pointer or a ref.
const SMALL_FILE_BYTES_MAX: u64 = 1 << 20;

/// The content of a regular file, or `None` if there is nothing at `path`.
fn read(path: &Path, bytes_max: u64) -> io::Result<Option<Vec<u8>>> {
    use io::ErrorKind::{FileTooLarge, NotADirectory, NotFound};
    let file = match open_regular(path) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(None),
        file => file?,
    };
    let size = file.metadata()?.len();
    if size > bytes_max {
        return Err(FileTooLarge.into());
    }
    // Files in /proc claim to be empty, and some never end.
    let mut bytes = Vec::new();
    file.take(size).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

fn read_small(path: &Path) -> Option<Vec<u8>> {
    read(path, SMALL_FILE_BYTES_MAX).ok()?
}
