//! Putting an undo's verdict into words.

use super::attempt::Begun;
use super::report::Report;
use super::view::{View, headline};
use crate::approval::undo::{Evidence, FilesMet, Met, Remark, Tally, UndoVerdict};
use crate::approval::{RequestId, UndoStatus};
use crate::daemon::DaemonHandle;
use crate::protocol::{Question, UndoResult};
use crate::undo::Account;

/// So many commands are named in the one line about what they may have done elsewhere.
const NAMED_MAX: usize = 3;

/// An undo under way, and all that it has done and met.
pub struct Undoing {
    /// The trace after its actions were stopped.
    pub view: View,
    /// Its granted actions, newest first.
    pub actions: Vec<(RequestId, Met)>,
    /// What was changed in finishing an earlier undo.
    pub resumed: Vec<String>,
    pub files: Account,
    /// Why no file could be restored.
    pub failure: Option<String>,
    pub question: Option<Question>,
}

impl Undoing {
    pub fn new(actions: Vec<(RequestId, Met)>, view: View) -> Self {
        Self {
            view,
            actions,
            resumed: Vec::new(),
            files: Account::default(),
            failure: None,
            question: None,
        }
    }

    /// The result, and the actions whose files are wholly restored. This reads the disk.
    pub fn conclude(
        mut self,
        daemon: &DaemonHandle,
        begun: &Begun,
    ) -> (UndoResult, Vec<RequestId>) {
        let (is_dry, has_question) = (begun.params.dry_run, self.question.is_some());
        let evidence = Evidence {
            actions: std::mem::take(&mut self.actions),
            has_withdrawn: !begun.view.pending.is_empty(),
            files: FilesMet {
                has_changes: !self.files.changes.is_empty(),
                has_resumed: !self.resumed.is_empty(),
                has_unconfirmed: self.files.unconfirmed > 0,
                has_left: self.files.remains.len() > self.files.unconfirmed,
                has_failed: self.failure.is_some(),
            },
            is_dry,
            has_question,
            earlier: self.view.status,
            is_named: begun.params.trace_id.is_some(),
        };
        let UndoVerdict { status, tally, remarks, restored } = evidence.judge();

        let mut report =
            Report { titles: Vec::from_iter(self.view.label(daemon)), ..Report::default() };
        for (_, seq) in &begun.view.pending {
            let action = format!("`{}`", headline(daemon, *seq));
            report.did(is_dry, ["withdrew", "withdraw"], &action, None);
        }
        report
            .remains
            .extend(self.failure.iter().map(|why| format!("no file was restored: {why}")));
        report.remains.extend(self.files.remains.iter().cloned());
        self.tell(daemon, &mut report, remarks, is_dry);
        report.done.append(&mut self.resumed);
        report.add_changes(&self.files, has_question);

        let id = self.view.trace_id.short();
        if !is_dry && !has_question {
            report.advice.extend(self.advice(&id));
        }
        if let (Some(before), UndoStatus::AlreadyCompleted) = (&begun.before, status) {
            let before = before.trace_id.short();
            report.advice.push(format!(
                "The latest trace that can still be undone is {before}: `myclaw undo {before}`."
            ));
        }
        let headline = match (is_dry, has_question) {
            (true, _) => format!("Dry run: an undo of trace {id} would end as {status}."),
            (_, true) => {
                format!("Trace {id} gets no further grant. Nothing has been reversed yet.")
            }
            _ => self.headline(status, tally, &id),
        };
        report.question = self.question;
        (report.result(&self.view, status, headline), restored)
    }

    fn tell(
        &self,
        daemon: &DaemonHandle,
        report: &mut Report,
        remarks: Vec<(RequestId, Remark)>,
        is_dry: bool,
    ) {
        let name = |request_id| {
            let item = self.view.items.iter().find(|item| item.request_id == request_id);
            format!("`{}`", item.map(|item| headline(daemon, item.asked_seq)).unwrap_or_default())
        };
        let mut beyond_files = Vec::new();
        for (request_id, remark) in remarks {
            const UNHEARD: &str = "it never reported its end, and may still be running";
            let why = match remark {
                Remark::Stopped(words) => {
                    report.did(is_dry, ["stopped", "stop"], &name(request_id), words);
                    continue;
                }
                Remark::Reversed(words) => {
                    report.did(false, ["its executor reversed", ""], &name(request_id), words);
                    continue;
                }
                Remark::ToBeReversed => {
                    report.planned.push(format!("have its executor reverse {}", name(request_id)));
                    continue;
                }
                Remark::Lasting { has_copy: true, may_be_running: false } => {
                    beyond_files.push(request_id);
                    continue;
                }
                Remark::Lasting { has_copy: true, .. } => {
                    format!("whatever it did beyond the saved files stays; {UNHEARD}")
                }
                Remark::Lasting { may_be_running: true, .. } => {
                    format!("nothing was saved for it, and its effects stay; {UNHEARD}")
                }
                Remark::Lasting { .. } => {
                    "nothing was saved for it, and its effects stay".to_owned()
                }
                Remark::StillRunning(why) => format!("it is still running, since {why}"),
                Remark::MayBeRunning => UNHEARD.to_owned(),
                Remark::CopyMissing => {
                    "the saved copy is missing or damaged, so its files are untouched".to_owned()
                }
                Remark::CopyExpired => "its saved copy has expired".to_owned(),
                Remark::NotReversed(Some(words)) => {
                    format!("its executor could not reverse it: {words}")
                }
                Remark::NotReversed(None) => "its executor could not reverse it".to_owned(),
                Remark::NoReply => "its executor has not reported that it reversed it".to_owned(),
                Remark::Waits => "it waits until a later action is reversed".to_owned(),
                Remark::ExecutorGone => {
                    "the executor that offered to reverse it is no longer connected".to_owned()
                }
            };
            report.remains.push(format!("{}: {why}", name(request_id)));
        }
        let named: Vec<_> =
            beyond_files.iter().take(NAMED_MAX).map(|request_id| name(*request_id)).collect();
        let (named, more) = (named.join(", "), beyond_files.len().saturating_sub(NAMED_MAX));
        report.remains.extend(match beyond_files.len() {
            0 => None,
            1 => Some(format!("{named}: whatever it did beyond the saved files stays")),
            _ if more == 0 => {
                Some(format!("{named}: whatever they did beyond the saved files stays"))
            }
            _ => Some(format!(
                "{named} and {more} more: whatever they did beyond the saved files stays"
            )),
        });
    }

    fn headline(&self, status: UndoStatus, tally: Tally, id: &str) -> String {
        match status {
            UndoStatus::Undone if tally.progressed && self.files.generated.is_empty() => {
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

    fn advice(&self, id: &str) -> impl Iterator<Item = String> {
        let Account { changes, remains, unconfirmed, can_force, .. } = &self.files;
        let lines = [
            (*unconfirmed > 0, format!("`myclaw undo {id}` lists the files and asks.")),
            (
                *can_force,
                format!(
                    "`myclaw undo {id} --force` restores those files all the same, and keeps what it replaces."
                ),
            ),
            (
                remains.len() > *unconfirmed,
                format!("`myclaw undo {id} --export DIR` writes out the saved files."),
            ),
            (
                !changes.is_empty(),
                format!("`myclaw undo --redo {id}` puts back what this replaced."),
            ),
        ];
        lines.into_iter().filter_map(|(applies, line)| applies.then_some(line))
    }
}
