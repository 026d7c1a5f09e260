//! What becomes of a change in scratch space or in a shared store, and whether undo saves it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use super::{Bounds, Edit, Ruling, holds};
use crate::approval::Reach;
use crate::platform::files::file_clock;
use crate::policy::{EnvironmentMarks, Guard, InStore};

/// What the command has done there so far.
#[derive(Debug)]
pub(super) struct Activity {
    started: SystemTime,
    /// The ends of moves that lie where nothing else is saved.
    followed: HashSet<PathBuf>,
    /// The entries that it has added to stores.
    added: HashSet<PathBuf>,
    /// What the call at hand makes or removes in a shared temporary folder.
    unrecorded: Vec<PathBuf>,
    environments: OnceLock<EnvironmentMarks>,
}

impl Activity {
    /// For a command that has yet to start.
    pub(super) fn new() -> Self {
        let (followed, added, unrecorded) = Default::default();
        Self { started: file_clock(), followed, added, unrecorded, environments: OnceLock::new() }
    }
}

fn lies_in(folders: &HashSet<PathBuf>, path: &Path) -> bool {
    !folders.is_empty() && path.ancestors().any(|above| folders.contains(above))
}

impl Bounds {
    /// What becomes of a change, if it needs no card for where it is.
    pub(super) fn in_scratch(
        &self,
        path: &Path,
        edit: Edit,
        guard: Option<Guard>,
    ) -> Option<Ruling> {
        if guard == Some(Guard::Listed) {
            return None;
        }
        // Out there a name means nothing, but a place on PATH or in some settings still does.
        let is_fixed = guard.is_some() && self.policy.guard_by_place(path, &self.project).is_some();
        let is_own =
            holds(&self.extra_reach.writes, path) || self.policy.is_scratch(path, &self.project);
        if is_own && !is_fixed && !self.policy.is_credential_store(path) {
            return Some(Ruling::Free);
        }
        if self.project.contains(path) {
            return None;
        }
        if self.reach == Reach::Project && !is_fixed && self.is_in_environment(path) {
            return Some(Ruling::Save);
        }
        // Conda opens it to learn whether it could install there.
        if edit == Edit::Content
            && path.ends_with("conda-meta/history")
            && !self.is_within_reach(path)
        {
            return Some(Ruling::Refuse("part of a conda environment outside the project"));
        }
        let is_new = || path.symlink_metadata().is_err();
        let leads_to_writes = || self.extra_reach.writes.iter().any(|it| it.starts_with(path));
        let is_free = lies_in(&self.scratch.added, path)
            || match self.policy.role_in_store(path) {
                // A link would have the person's own tool write wherever it leads.
                Some(InStore::Upkeep) if edit == Edit::Symlink => false,
                // Without its index, the person's tool no longer finds what the store has.
                Some(InStore::Upkeep) if edit == Edit::Delete => {
                    self.policy.is_short_lived(path) || !self.is_from_before(path)
                }
                Some(InStore::Upkeep) => true,
                Some(InStore::Entry) => is_new(),
                Some(InStore::Above) => edit == Edit::NewFolder && is_new(),
                None => edit == Edit::NewFolder && leads_to_writes() && is_new(),
            };
        let is_needless = || {
            self.policy.is_done_without(path)
                && !self.is_on_card(path, edit)
                && !self.is_within_reach(path)
        };
        if is_free { Some(Ruling::Free) } else { is_needless().then_some(Ruling::RefuseSilently) }
    }

    /// Whether `path` is part of a virtual environment that is kept for the project, outside it.
    fn is_in_environment(&self, path: &Path) -> bool {
        self.policy.environment_around(path).is_some_and(|environment| {
            let find = || self.policy.environment_marks(&self.project);
            self.scratch.environments.get_or_init(find).are_on(environment)
        })
    }

    /// Takes in a change that is about to be made with no card, and says whether undo is to have
    /// a copy first.
    pub(in crate::confine) fn note_free_change(&mut self, path: &Path, edit: Edit) -> bool {
        let is_followed = self.is_on_card(path, edit) || lies_in(&self.scratch.followed, path);
        let own = self.policy.scratch().filter(|scratch| scratch.contains(path));
        if let Some(own) = own {
            // Work that an earlier command left in the temporary folder may be the only copy.
            let is_work = edit != Edit::Attributes && path.starts_with(&own.temporary)
                // In a new folder, an old file is a hard link, as a local `git clone` makes.
                && path.parent().is_some_and(|folder| self.is_from_before(folder));
            return is_followed || is_work && self.is_from_before(path) && !is_special(path);
        }
        if holds(&self.extra_reach.writes, path) {
            return is_followed;
        }
        if !lies_in(&self.scratch.added, path)
            && self.policy.role_in_store(path) == Some(InStore::Entry)
        {
            self.scratch.added.insert(path.to_owned());
        }
        if self.policy.can_be_claimed(path) {
            self.scratch.unrecorded.push(path.to_owned());
        }
        let is_stored =
            lies_in(&self.scratch.added, path) || self.policy.role_in_store(path).is_some();
        // Undo cannot put back a socket or a pipe, and one that a server left is worth nothing.
        is_followed || !is_stored && !is_special(path)
    }

    /// Records what the call that has just ended made or removed in a shared temporary folder.
    pub(in crate::confine) fn end_call(&mut self, has_succeeded: bool) {
        for path in self.scratch.unrecorded.drain(..).filter(|_| has_succeeded) {
            crate::confine::scratch::record(&self.policy, &path);
        }
    }

    /// Has all later changes at and below `path` saved.
    pub(in crate::confine) fn follow(&mut self, path: &Path) {
        self.scratch.followed.insert(path.to_owned());
    }

    /// Whether something is at `path` that may have been there before the command.
    pub(in crate::confine) fn is_from_before(&self, path: &Path) -> bool {
        let is_older = |born| born < self.scratch.started;
        path.symlink_metadata().is_ok_and(|now| now.created().ok().is_none_or(is_older))
    }
}

fn is_special(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|now| !now.is_file() && !now.is_dir() && !now.is_symlink())
}
