//! What the supervisor tells undo's journal.

use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::fs::{OFlags, fcntl_getfl};

use super::{Handled, NO_COPY, Supervisor};
use crate::confine::caller::Caller;
use crate::confine::effect::Effect;
use crate::platform::lock;
use crate::undo::{Helper, Intent, Journal};

impl Supervisor {
    /// Has undo save what `intent` is about to change. `effect` is what a card would name.
    pub(in crate::confine) fn save(&mut self, intent: Intent, effect: Effect) -> Handled<()> {
        self.require_grant(&effect)?;
        self.note_for_git(intent, &effect)?;
        if self.open_journal().is_some_and(|journal| journal.save(intent).is_ok()) {
            return Ok(());
        }
        self.go_without_copies(effect)?;
        // The request that was granted is on record as not reversible, even if this fails.
        let _ = self.journal.as_ref().map(|journal| journal.give_up(intent));
        Ok(())
    }

    /// Has undo record that `helper` may change files for the command, once it does `effect`.
    pub(in crate::confine) fn note_helper(
        &mut self,
        helper: Helper,
        effect: Effect,
    ) -> Handled<()> {
        let is_noted =
            self.open_journal().is_some_and(|journal| journal.note_helper(helper).is_ok());
        if is_noted || self.plan.is_none() { Ok(()) } else { self.go_without_copies(effect) }
    }

    /// Saves the files that the command finds open for writing when it starts, as its output.
    pub(in crate::confine) fn save_standard_streams(&mut self) -> io::Result<()> {
        for stream in [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()] {
            let is_written =
                fcntl_getfl(stream).is_ok_and(|flags| flags.intersects(OFlags::RWMODE));
            let path = std::fs::read_link(format!("/proc/self/fd/{}", stream.as_raw_fd()));
            let Some(path) = path.ok().filter(|path| is_written && path.is_file()) else {
                continue;
            };
            if self.plan.is_some() && self.bounds.project.contains(&path) {
                let journal = self.open_journal();
                let journal =
                    journal.ok_or_else(|| io::Error::other("undo cannot start its journal"))?;
                journal.give_up(Intent::Write(&path))?;
            }
        }
        Ok(())
    }

    /// Has undo know that the command is still at work on `path`, with a change that needs no copy.
    pub(in crate::confine) fn note_touch(&self, path: &Path) {
        self.journal.as_ref().inspect(|journal| journal.touch(path));
    }

    /// Has undo know that the command made the file at `path`. Otherwise undo would leave it.
    pub(in crate::confine) fn note_own(&self, path: &Path) {
        let _ = self.journal.as_ref().map(|journal| journal.note_own(path));
    }

    /// Has undo know that the file which `caller` has just made may be a copy of the one that it read.
    pub(in crate::confine) fn note_copy(&self, caller: &Caller, made: &Path) {
        let read = lock(&self.shared().read_last).take_if(|(thread, ..)| *thread == caller.thread);
        let policy = &self.bounds.policy;
        if let Some((_, original, size @ 1..)) = read
            && let Some(journal) = &self.journal
            && !policy.scratch().is_some_and(|scratch| scratch.contains(&original))
            && self.bounds.is_from_before(&original)
        {
            journal.note_copy(&original, made, size);
        }
    }

    /// Whether one of the names of the file with this identity is the journal's own.
    pub(in crate::confine) fn journal_has_link_to(&self, file: (u64, u64)) -> bool {
        self.journal.as_ref().is_some_and(|journal| journal.has_link_to(file))
    }

    pub(super) fn open_journal(&mut self) -> Option<&Journal> {
        if self.journal.is_none() {
            self.journal = self.plan.as_ref().and_then(|plan| Journal::open(plan).ok());
        }
        self.journal.as_ref()
    }

    /// Stops the call until a person has agreed, once, that undo cannot save everything.
    fn go_without_copies(&mut self, effect: Effect) -> Handled<()> {
        if !self.goes_without_copies {
            self.hold(effect, NO_COPY)?;
            self.goes_without_copies = true;
        }
        Ok(())
    }
}
