//! From all that an undo met to its status and its account.

use std::collections::HashMap;

use super::attempt::Begun;
use super::executors::Reply;
use super::halt::Halted;
use super::report::Report;
use super::view::{Item, View, headline};
use crate::approval::undo::{CopyState, Tally};
use crate::approval::{RequestId, UndoStatus};
use crate::daemon::Broker;
use crate::protocol::{Question, UndoResult};
use crate::undo::Account;

/// All that an undo did and met.
pub struct Findings {
    /// The trace after its actions were stopped.
    pub view: View,
    pub halted: HashMap<RequestId, Halted>,
    /// What executors said when they were told to reverse.
    pub replies: HashMap<RequestId, Reply>,
    /// What was changed in finishing an earlier undo.
    pub resumed: Vec<String>,
    pub files: Account,
    pub missing: Vec<RequestId>,
    /// Why no file could be restored.
    pub failure: Option<String>,
    pub question: Option<Question>,
}

/// An account in the making.
struct Summing<'a> {
    broker: &'a Broker,
    found: &'a Findings,
    is_dry: bool,
    tally: Tally,
    report: Report,
}

impl Findings {
    /// Whether an action's executor can be told to reverse it.
    pub fn can_reverse(&self, broker: &Broker, item: &Item) -> bool {
        let has_ended = item.action.is_over()
            || matches!(self.halted.get(&item.request_id), Some(Halted::Stopped(_)));
        has_ended
            && item.action.awaits_executor()
            && broker.undo().executors.of(item.request_id).is_some()
    }

    /// The result, and the actions whose files are wholly restored. This reads the disk.
    pub fn conclude(self, broker: &Broker, begun: &Begun) -> (UndoResult, Vec<RequestId>) {
        let is_dry = begun.params.dry_run;
        let mut sum = Summing {
            broker,
            found: &self,
            is_dry,
            tally: Tally::default(),
            report: Report::default(),
        };
        for (_, seq) in &begun.view.pending {
            sum.did(["withdrew", "withdraw"], &sum.label(*seq), None);
        }
        self.view.items.iter().for_each(|item| sum.action(item, begun));
        sum.files();
        let Summing { mut tally, mut report, .. } = sum;
        let is_asking = self.question.is_some() && !is_dry;
        tally.is_open |= is_asking;
        let is_named = begun.params.trace_id.is_some();
        let status = tally.status(self.view.status, is_named);

        let id = self.view.trace_id.short();
        if !is_dry && !is_asking {
            report.advice = self.advice(&id);
        }
        if let (Some((before, _)), UndoStatus::AlreadyCompleted) = (begun.before, status) {
            let before = before.short();
            report.advice.push(format!("The trace before it is {before}: `myclaw undo {before}`."));
        }
        let headline = match (is_dry, is_asking) {
            (true, _) => format!("Dry run: an undo of trace {id} would end as {status}."),
            (_, true) => {
                format!("Trace {id} gets no further grant. Nothing has been reversed yet.")
            }
            _ => self.headline(status, tally, &id),
        };
        let is_whole = !is_asking
            && self.failure.is_none()
            // An action that may be yet to run keeps its copy for the undo after that.
            && !(self.files.changes.is_empty() && self.view.items.iter().any(|it| self.may_go_on(it)))
            && self.files.remains.is_empty()
            && !self.halted.values().any(|halted| matches!(halted, Halted::Running(_)));
        let restored = self.compared().filter(|_| is_whole).collect();
        report.question = self.question;
        (report.result(&self.view, status, headline), restored)
    }

    /// Whether an action with a copy has not ended, and could not be stopped.
    fn may_go_on(&self, item: &Item) -> bool {
        item.action.copy == CopyState::Held
            && !item.action.is_over()
            && matches!(self.halted.get(&item.request_id), None | Some(Halted::Nothing))
    }

    /// The actions whose copies were set against the disk.
    fn compared(&self) -> impl Iterator<Item = RequestId> {
        let held = self.view.items.iter().filter(|item| item.action.copy == CopyState::Held);
        held.map(|item| item.request_id).filter(|id| !self.missing.contains(id))
    }

    fn headline(&self, status: UndoStatus, tally: Tally, id: &str) -> String {
        match status {
            UndoStatus::Undone if tally.progressed => {
                format!("Undone: nothing of trace {id} remains.")
            }
            UndoStatus::Undone => {
                format!("Undone: the files of trace {id} are as they were before it.")
            }
            UndoStatus::Partial if tally.progressed => {
                format!("Partial: trace {id} is undone only in part.")
            }
            UndoStatus::Partial => {
                format!("Partial: nothing of trace {id} was reversed this time.")
            }
            UndoStatus::Irreversible => {
                format!("Irreversible: trace {id} has started, and has no way back.")
            }
            UndoStatus::AlreadyCompleted => {
                let why = match self.view.status {
                    _ if tally.expired => "has no copies any more",
                    Some(_) if tally.left || tally.lasting => "has been undone as far as it can be",
                    Some(_) => "has been undone",
                    None if self.view.items.is_empty() => "was never granted",
                    None => "is over, and changed nothing",
                };
                format!("Already completed: trace {id} {why}.")
            }
        }
    }

    fn advice(&self, id: &str) -> Vec<String> {
        let Account { changes, remains, unconfirmed, .. } = &self.files;
        let lines = [
            (*unconfirmed > 0, format!("`myclaw undo {id}` lists the files and asks.")),
            (
                remains.len() > *unconfirmed,
                format!("`myclaw undo {id} --export DIR` writes out the saved files."),
            ),
            (
                !changes.is_empty(),
                format!("`myclaw undo --redo {id}` puts back what this replaced."),
            ),
        ];
        lines.into_iter().filter_map(|(applies, line)| applies.then_some(line)).collect()
    }
}

impl Summing<'_> {
    fn label(&self, seq: u64) -> String {
        format!("`{}`", headline(self.broker, seq))
    }

    /// Adds something that was done, or in a dry run would be.
    fn did(&mut self, [done, planned]: [&str; 2], what: &str, message: Option<&String>) {
        let words = message.map(|message| format!(": {message}")).unwrap_or_default();
        self.tally.progressed = true;
        match self.is_dry {
            true => self.report.planned.push(format!("{planned} {what}")),
            false => self.report.done.push(format!("{done} {what}{words}")),
        }
    }

    fn remains(&mut self, item: &Item, why: &str) {
        self.report.remains.push(format!("{}: {why}", self.label(item.asked_seq)));
    }

    fn action(&mut self, item: &Item, begun: &Begun) {
        let (action, found) = (&item.action, self.found);
        match found.halted.get(&item.request_id) {
            Some(Halted::Stopped(message)) => {
                self.did(["stopped", "stop"], &self.label(item.asked_seq), message.as_ref());
            }
            Some(Halted::Running(why)) if !action.is_over() || !item.left_behind.is_empty() => {
                let has_no_way_back = action.is_irreversible
                    && action.copy != CopyState::Held
                    && !action.executor_reverses;
                *if has_no_way_back {
                    &mut self.tally.is_unstoppable
                } else {
                    &mut self.tally.is_open
                } = true;
                return self.remains(item, &format!("it is still running, since {why}"));
            }
            _ => {
                // Told to stop, an executor can report that it ran to its end and took that back.
                let mut earlier =
                    begun.view.items.iter().filter(|it| it.request_id == item.request_id);
                if action.executor_reversed && earlier.any(|it| !it.action.executor_reversed) {
                    self.did(["its executor reversed", ""], &self.label(item.asked_seq), None);
                }
            }
        }
        if found.missing.contains(&item.request_id) {
            self.tally.left = true;
            self.remains(item, "the saved copy is missing or damaged, so its files are untouched");
        }
        if action.copy == CopyState::Expired {
            self.tally.expired = true;
            self.remains(item, "its saved copy has expired");
        } else if !self.is_reversed(item) && action.has_lasting_effects() {
            self.tally.lasting = true;
            let effects = match action.copy {
                CopyState::Unsaved => "nothing was saved for it, and its effects stay",
                _ => "whatever it did beyond the saved files stays",
            };
            let is_unheard = !action.is_over() && !found.halted.contains_key(&item.request_id);
            let end = if is_unheard {
                "; it never reported its end, and may still be running"
            } else {
                ""
            };
            self.remains(item, &format!("{effects}{end}"));
        } else if found.may_go_on(item)
            && (found.files.changes.is_empty() || found.view.items.len() > 1)
        {
            // Only where it is the trace's one action do changed files show that it has run.
            self.tally.is_open = true;
            self.remains(item, "it never reported its end, and may still be running");
        }
    }

    /// Accounts for an executor's reversal. Says whether that is all there is to say of the action.
    fn is_reversed(&mut self, item: &Item) -> bool {
        let found = self.found;
        let label = || self.label(item.asked_seq);
        let why = match found.replies.get(&item.request_id) {
            Some(Reply::Report(report)) if report.reversed == Some(true) => {
                self.did(["its executor reversed", ""], &label(), report.message.as_ref());
                return true;
            }
            Some(Reply::Report(report)) => match &report.message {
                Some(message) => format!("its executor could not reverse it: {message}"),
                None => "its executor could not reverse it".to_owned(),
            },
            Some(Reply::Silent) => "its executor has not reported that it reversed it".to_owned(),
            None if found.can_reverse(self.broker, item) && found.question.is_some() => {
                self.report.planned.push(format!("have its executor reverse {}", label()));
                self.tally.progressed |= self.is_dry;
                return true;
            }
            None if found.can_reverse(self.broker, item) => {
                "it waits until a later action is reversed".to_owned()
            }
            _ if item.action.awaits_executor() && !item.action.is_covered => {
                self.tally.lasting = true;
                self.remains(
                    item,
                    "the executor that offered to reverse it is no longer connected",
                );
                return true;
            }
            _ => return false,
        };
        self.tally.left = true;
        self.remains(item, &why);
        true
    }

    fn files(&mut self) {
        let found = self.found;
        let Account { changes, remains, unconfirmed, .. } = &found.files;
        let is_planned = found.question.is_some();
        self.report.done.extend(found.resumed.iter().cloned());
        if is_planned { &mut self.report.planned } else { &mut self.report.done }
            .extend(changes.iter().cloned());
        let failure = found.failure.iter().map(|why| format!("no file was restored: {why}"));
        self.report.remains.splice(0..0, failure.chain(remains.iter().cloned()));
        self.tally.progressed |=
            !found.resumed.is_empty() || !changes.is_empty() && (self.is_dry || !is_planned);
        self.tally.compared = found.compared().next().is_some();
        self.tally.is_open |= *unconfirmed > 0 || found.failure.is_some();
        self.tally.left |= remains.len() > *unconfirmed;
    }
}
