//! Which changes in scratch space undo saves, although they need no card: all but those that tools
//! make to their own caches.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::bounds::{Bounds, Edit};
use crate::platform::files::{birth, file_clock};
use crate::policy::ToolCache;

#[derive(Debug)]
pub(super) struct Scratch {
    started: SystemTime,
    /// The ends of moves that lie in a tool's cache.
    followed: HashSet<PathBuf>,
    /// The temporary folders and the cache folder, which people use as well as tools.
    shared: OnceCell<Vec<PathBuf>>,
}

impl Scratch {
    /// For a command that has yet to start.
    pub(super) fn new() -> Self {
        Self { started: file_clock(), followed: HashSet::new(), shared: OnceCell::new() }
    }

    /// Whether undo is to have a copy before this change.
    pub(super) fn is_saved(&self, bounds: &Bounds, path: &Path, edit: Edit) -> bool {
        if bounds.is_on_card(path, edit)
            || path.ancestors().any(|above| self.followed.contains(above))
        {
            return true;
        }
        let shared = self.shared.get_or_init(|| bounds.policy.shared_scratch_folders());
        match bounds.tool_cache(path, shared) {
            Some(ToolCache::Disposable) => false,
            Some(ToolCache::Downloads) => edit != Edit::Attributes && self.is_from_before(path),
            // Undo cannot put back a socket or a pipe, and one that a server left is worth nothing.
            None => !is_special(path),
        }
    }

    /// Has all later changes at and below `path` saved.
    pub(super) fn follow(&mut self, path: &Path) {
        self.followed.insert(path.to_owned());
    }

    /// Whether something is at `path` that may have been there before the command.
    pub(super) fn is_from_before(&self, path: &Path) -> bool {
        birth(path).map_or_else(|| path.symlink_metadata().is_ok(), |born| born < self.started)
    }
}

fn is_special(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|now| !now.is_file() && !now.is_dir() && !now.is_symlink())
}
