//! From all that an undo found to its status, and to what there is to say about each action.

use super::tally::Tally;
use super::{Action, CopyState};
use crate::approval::{Outcome, RequestId, UndoStatus};

/// What came of stopping an action.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Halted {
    /// It was stopped. This is what its executor had to say.
    Stopped(Option<String>),
    /// It had ended, or there is nobody left to ask.
    Nothing,
    /// It goes on, for this reason.
    Running(String),
}

/// What an executor said when it was told to reverse its action.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ExecutorReply {
    /// That it has, perhaps with words of its own.
    Reversed(Option<String>),
    /// That it could not.
    Failed(Option<String>),
    /// Nothing, in the time that it had.
    Silent,
}

/// One granted action, and what came of undoing it.
#[derive(Debug, Clone, Default)]
pub struct ActionOutcome {
    /// Where it stands now that stopping it has been tried.
    pub action: Action,
    /// What came of that, if there was anything to stop.
    pub halted: Option<Halted>,
    /// What its executor said, if it was told to reverse it.
    pub reply: Option<ExecutorReply>,
    /// Whether its executor is connected.
    pub has_executor: bool,
    /// Whether its executor had reversed it before this undo began.
    pub was_reversed: bool,
    /// Whether the store has lost its copy.
    pub is_missing: bool,
}

/// What an undo did to files or, while it asks, would do.
#[derive(Debug, Clone, Copy, Default)]
pub struct FilesOutcome {
    /// It changes some.
    pub has_changes: bool,
    /// It finished the steps of an undo that had been broken off.
    pub has_resumed: bool,
    /// Some stay as they are until a person says yes.
    pub has_unconfirmed: bool,
    /// Some stay as they are for another reason.
    pub has_left: bool,
    /// Some may have been changed with no copy, which no later undo can mend.
    pub has_gaps: bool,
    /// The store failed, so none was restored.
    pub has_failed: bool,
}

/// All that one undo of a trace found.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    /// The granted actions, newest first.
    pub actions: Vec<(RequestId, ActionOutcome)>,
    /// Whether it withdrew a pending request.
    pub has_withdrawn: bool,
    /// Its files.
    pub files: FilesOutcome,
    /// It is about some files alone, and leaves all else of the actions as it is.
    pub is_about_files: bool,
    /// It only says what would be done.
    pub is_dry: bool,
    /// It has a question for a person, and has reversed nothing.
    pub has_question: bool,
    /// The status of the trace's undo before this one.
    pub earlier: Option<UndoStatus>,
    /// Whether the caller named the trace.
    pub is_named: bool,
}

/// Something to say about an action.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remark {
    /// It was stopped, with these words from its executor.
    Stopped(Option<String>),
    /// Its executor reversed it, with these words.
    Reversed(Option<String>),
    /// Its executor will be told to reverse it.
    ToBeReversed,
    /// It could not be stopped, for this reason.
    StillRunning(String),
    /// It has not reported its end, and cannot be asked.
    MayBeRunning,
    /// The store has lost its copy.
    CopyMissing,
    /// Its copy has expired.
    CopyExpired,
    /// It has effects that nothing reverses.
    Lasting {
        /// Whether its files were saved.
        has_copy: bool,
        /// Whether it may be running too.
        may_be_running: bool,
    },
    /// Its executor could not reverse it, with these words.
    NotReversed(Option<String>),
    /// Its executor has not answered.
    NoReply,
    /// Its executor is not asked until that of a later action has answered.
    Waits,
    /// The executor that offered to reverse it has gone.
    ExecutorGone,
}

impl Remark {
    /// Whether it tells of something that no later undo can take back.
    pub(crate) fn is_for_good(&self) -> bool {
        matches!(self, Self::Lasting { .. } | Self::CopyMissing | Self::CopyExpired)
    }
}

/// What an undo comes to.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct UndoVerdict {
    /// Its status.
    pub status: UndoStatus,
    /// What the status rests on.
    pub tally: Tally,
    /// What there is to say about each action, newest first.
    pub remarks: Vec<(RequestId, Remark)>,
    /// The actions whose files are wholly restored.
    pub restored: Vec<RequestId>,
}

impl ActionOutcome {
    /// Whether its executor can be told to reverse it.
    pub(crate) fn can_reverse(&self) -> bool {
        let has_ended = self.action.is_over() || matches!(self.halted, Some(Halted::Stopped(_)));
        has_ended && self.action.awaits_executor() && self.has_executor
    }

    /// Whether it has a copy, has not ended, and could not be stopped.
    fn may_go_on(&self) -> bool {
        self.action.copy == CopyState::Held
            && !self.action.is_over()
            && matches!(self.halted, None | Some(Halted::Nothing))
    }
}

impl Evidence {
    /// The verdict.
    pub fn judge(&self) -> UndoVerdict {
        let (files, mut remarks) = (self.files, Vec::new());
        let is_asking = self.has_question && !self.is_dry;
        let held = self
            .actions
            .iter()
            .filter(|(_, outcome)| outcome.action.has_copy() && !outcome.is_missing);
        let mut tally = Tally {
            progressed: self.has_withdrawn || files.has_resumed || files.has_changes && !is_asking,
            compared: !self.is_about_files && held.clone().next().is_some(),
            is_open: is_asking || files.has_unconfirmed || files.has_failed,
            left: files.has_left || files.has_gaps,
            ..Tally::default()
        };
        for (request_id, outcome) in &self.actions {
            let is_told = |remark: &Remark| !self.is_about_files || remark.is_for_good();
            for remark in self.remarks(outcome).into_iter().filter(is_told) {
                self.count(&mut tally, &outcome.action, &remark);
                remarks.push((*request_id, remark));
            }
        }
        let any = |test: fn(&ActionOutcome) -> bool| {
            self.actions.iter().any(|(_, outcome)| test(outcome))
        };
        let leaves_files = files.has_failed || files.has_unconfirmed || files.has_left;
        // An action that may be yet to run keeps its copy for the undo after that.
        let may_change_more = any(ActionOutcome::may_go_on) && !files.has_changes
            || any(|outcome| matches!(outcome.halted, Some(Halted::Running(_))));
        // The undo that an executor has yet to answer has to find the gaps again.
        let is_unfinished = files.has_gaps && any(|outcome| outcome.action.awaits_executor());
        let is_whole = !(is_asking || leaves_files || may_change_more || is_unfinished);
        let restored = held.filter(|_| is_whole).map(|(request_id, _)| *request_id).collect();
        UndoVerdict { status: tally.status(self.earlier, self.is_named), tally, remarks, restored }
    }

    fn remarks(&self, outcome: &ActionOutcome) -> Vec<Remark> {
        let (action, mut remarks) = (&outcome.action, Vec::new());
        match &outcome.halted {
            _ if action.outcome == Some(Outcome::NotRun) => return remarks,
            Some(Halted::Stopped(message)) => remarks.push(Remark::Stopped(message.clone())),
            Some(Halted::Running(why)) if !action.is_over() || action.left_processes => {
                return vec![Remark::StillRunning(why.clone())];
            }
            // Told to stop, an executor can report that it ran to its end and took that back.
            _ if action.executor_reversed && !outcome.was_reversed => {
                remarks.push(Remark::Reversed(None))
            }
            _ => {}
        }
        remarks.extend(outcome.is_missing.then_some(Remark::CopyMissing));
        if action.copy == CopyState::Expired {
            remarks.push(Remark::CopyExpired);
            return remarks;
        }
        let reversal = self.reversal(outcome);
        let is_lasting = reversal.is_none() && action.has_lasting_effects();
        remarks.extend(reversal);
        if is_lasting {
            let may_be_running = !action.is_over() && outcome.halted.is_none();
            remarks.push(Remark::Lasting {
                has_copy: action.copy != CopyState::Unsaved,
                may_be_running,
            });
        // Only where it is the trace's one action do changed files show that it has run.
        } else if outcome.may_go_on() && (!self.files.has_changes || self.actions.len() > 1) {
            remarks.push(Remark::MayBeRunning);
        }
        remarks
    }

    /// Where an action stands with its executor, if that offered to reverse it.
    fn reversal(&self, outcome: &ActionOutcome) -> Option<Remark> {
        Some(match &outcome.reply {
            Some(ExecutorReply::Reversed(message)) => Remark::Reversed(message.clone()),
            Some(ExecutorReply::Failed(message)) => Remark::NotReversed(message.clone()),
            Some(ExecutorReply::Silent) => Remark::NoReply,
            None if outcome.can_reverse() && self.has_question => Remark::ToBeReversed,
            None if outcome.can_reverse() => Remark::Waits,
            None if outcome.action.awaits_executor() && !outcome.action.is_covered => {
                Remark::ExecutorGone
            }
            None => return None,
        })
    }

    fn count(&self, tally: &mut Tally, action: &Action, remark: &Remark) {
        let has_no_way_back =
            action.is_irreversible && action.copy != CopyState::Held && !action.executor_reverses;
        match remark {
            Remark::Stopped(_) | Remark::Reversed(_) => tally.progressed = true,
            Remark::ToBeReversed => tally.progressed |= self.is_dry,
            Remark::StillRunning(_) if has_no_way_back => tally.is_unstoppable = true,
            Remark::StillRunning(_) | Remark::MayBeRunning => tally.is_open = true,
            Remark::CopyMissing | Remark::NotReversed(_) | Remark::NoReply | Remark::Waits => {
                tally.left = true
            }
            // It may have changed the very files, unseen.
            Remark::Lasting { .. } if self.is_about_files => tally.left = true,
            Remark::CopyExpired => tally.expired = true,
            Remark::Lasting { .. } | Remark::ExecutorGone => tally.lasting = true,
        }
    }
}

#[cfg(test)]
mod tests {
    use UndoStatus::{AlreadyCompleted, Irreversible, Partial, Undone};

    use super::*;

    fn action(copy: CopyState, is_covered: bool, outcome: Option<Outcome>) -> ActionOutcome {
        ActionOutcome {
            action: Action { copy, is_covered, outcome, ..Action::default() },
            ..ActionOutcome::default()
        }
    }

    #[test]
    fn an_actions_files_count_as_restored_only_if_nothing_of_them_can_remain() {
        let ended = action(CopyState::Held, true, Some(Outcome::Ok));
        let running = Some(Halted::Running("it ignores signals".to_owned()));
        for (outcome, has_changes, status, is_restored) in [
            (ended.clone(), true, Undone, true),
            (ActionOutcome { is_missing: true, ..ended }, false, Partial, false),
            (action(CopyState::Held, false, Some(Outcome::Ok)), true, Partial, true),
            (action(CopyState::Held, true, None), false, Partial, false),
            (
                ActionOutcome { halted: running, ..action(CopyState::Held, true, None) },
                true,
                Partial,
                false,
            ),
            (action(CopyState::Unsaved, false, Some(Outcome::Ok)), false, Irreversible, false),
            (
                action(CopyState::Unsaved, false, Some(Outcome::NotRun)),
                false,
                AlreadyCompleted,
                false,
            ),
            (action(CopyState::Expired, true, Some(Outcome::Ok)), false, AlreadyCompleted, false),
        ] {
            let evidence = Evidence {
                actions: vec![(RequestId(uuid::Uuid::nil()), outcome)],
                files: FilesOutcome { has_changes, ..FilesOutcome::default() },
                ..Evidence::default()
            };
            let verdict = evidence.judge();
            assert_eq!(
                (verdict.status, verdict.restored.len() == 1),
                (status, is_restored),
                "{evidence:?}"
            );
        }
    }
}
