//! The one renderer of undo: from an outcome to the lists of a report.

use super::outcome::{Files, Findings, Stage, TraceFindings, UndoOutcome};
use super::select::{Absent, Call, Extent};
use super::view::{View, headline};
use super::wording;
use crate::approval::UndoStatus;
use crate::approval::undo::Remark;
use crate::daemon::DaemonHandle;
use crate::protocol::{Question, Report, ReportRow, ReportSection, UndoResult};
use crate::text::{escape, mask};
use crate::undo::{FileRow, Remainder};

/// How many bytes a list of changes takes in a result, which has each list twice.
const CHANGES_BYTES_MAX: usize = 300 << 10;
/// The same for each of the other lists.
const LIST_BYTES_MAX: usize = 50 << 10;
/// About what a row takes besides its text.
const ROW_BYTES: usize = 16;
/// So many commands are named in the one row about what they may have done elsewhere.
const NAMED_MAX: usize = 3;

/// The parts of a report. Nothing in it is masked, escaped or cut short yet.
#[derive(Debug, Default)]
pub(super) struct Draft {
    pub verdict: Option<&'static str>,
    pub headline: String,
    pub titles: Vec<String>,
    /// What no undo can take back.
    pub lost: Vec<String>,
    pub done: Vec<String>,
    /// What would be done.
    pub planned: Vec<ReportRow>,
    /// What has a way back, and is still there.
    pub remains: Vec<String>,
    /// Why the undo is not whole, each as a clause, the gravest first.
    pub causes: Vec<String>,
    pub advice: Vec<String>,
}

/// The answer to the call.
pub(super) fn result(
    daemon: &DaemonHandle,
    outcome: &UndoOutcome,
    findings: &Findings,
) -> UndoResult {
    let mut draft = Draft::of(daemon, outcome, findings);
    if let (Some(next), UndoStatus::AlreadyCompleted) = (&outcome.selection.next, findings.status) {
        let id = next.trace_id.short();
        draft.advice.extend([
            format!("The latest turn that can still be undone is {id}: `myclaw undo {id}`."),
            format!("  {}", headline(daemon, next.asked_seq)),
        ]);
    }
    for (asked_seq, _) in outcome.losses.iter().take(NAMED_MAX) {
        let name = headline(daemon, *asked_seq);
        draft.titles.push(format!("Not taken back: `{name}`, which came later and has no copy."));
    }
    let question = outcome.consent.as_ref().map(|consent| Question {
        text: shown(&wording::question(outcome, consent)),
        token: consent.token.clone(),
    });
    let request_id = match outcome.selection.extent {
        Extent::Step(request_id) => Some(request_id),
        _ => None,
    };
    let result = draft.result(outcome.selection.traces.first(), findings.status);
    UndoResult { question, request_id, ..result }
}

/// The account that goes on record.
pub(super) fn message(daemon: &DaemonHandle, outcome: &UndoOutcome, findings: &Findings) -> String {
    Draft::of(daemon, outcome, findings).result(None, findings.status).message
}

/// The answer to a caller who has nothing to act on.
pub(super) fn nothing(call: &Call, nothing: &Absent) -> UndoResult {
    let (verdict, headline) = wording::nothing(&call.search.subject, nothing);
    let draft = Draft { verdict: Some(verdict), headline, ..Draft::default() };
    draft.result(None, UndoStatus::AlreadyCompleted)
}

impl Draft {
    /// This reads the disk.
    pub(super) fn of(daemon: &DaemonHandle, outcome: &UndoOutcome, findings: &Findings) -> Self {
        let mut draft = Self::default();
        let has_stopped = matches!(outcome.stage, Stage::Asking | Stage::Applied);
        for trace in &findings.traces {
            let view = &trace.view;
            draft.titles.extend(match (&outcome.selection.extent, outcome.call.params.last) {
                (Extent::Step(request_id), _) => {
                    let name = view.action_name(daemon, *request_id);
                    Some(format!("Action {}: {name}", request_id.short()))
                }
                (_, Some(_)) => Some(view.title(daemon)),
                _ => view.label(daemon),
            });
            for seq in &trace.withdrawn {
                let action = format!("`{}`", headline(daemon, *seq));
                draft.add(has_stopped, ["withdrew", "withdraw"], &action);
            }
            draft.add_remarks(daemon, trace, has_stopped);
        }
        if let Files::Failed(why) = &outcome.files {
            draft.remains.push(format!("no file was restored: {why}"));
            draft.causes.push(format!("no file was restored ({why})"));
        }
        draft.add_files(outcome, findings);
        (draft.verdict, draft.headline) =
            wording::headline(daemon, outcome, findings, &draft.causes);
        draft.advice = wording::advice(outcome, findings);
        draft
    }

    /// Adds something that was done, or would be.
    fn add(&mut self, is_done: bool, [done, planned]: [&str; 2], what: &str) {
        match is_done {
            true => self.done.push(format!("{done} {what}")),
            false => self.planned.push(plain(format!("{planned} {what}"))),
        }
    }

    fn add_remarks(&mut self, daemon: &DaemonHandle, trace: &TraceFindings, has_stopped: bool) {
        let mut beyond_files = Vec::new();
        for (request_id, remark) in &trace.verdict.remarks {
            let name = trace.view.action_name(daemon, *request_id);
            let with = |words: &Option<String>| match words {
                Some(words) => format!("{name}: {words}"),
                None => name.clone(),
            };
            match remark {
                Remark::Stopped(words) => self.add(has_stopped, ["stopped", "stop"], &with(words)),
                Remark::Reversed(words) => {
                    self.done.push(format!("its executor reversed {}", with(words)));
                }
                Remark::ToBeReversed => {
                    self.planned.push(plain(format!("have its executor reverse {name}")));
                }
                Remark::Lasting { has_copy: true, may_be_running: false } => {
                    beyond_files.push(name)
                }
                remark => {
                    let (why, cause) = wording::shortfall(remark);
                    let list =
                        if remark.is_for_good() { &mut self.lost } else { &mut self.remains };
                    list.push(format!("{name}: {why}"));
                    self.causes.push(format!("{name} {cause}"));
                }
            }
        }
        let Some(first) = beyond_files.first() else { return };
        self.causes.push(format!("{first} may have done more than change the saved files"));
        let named = beyond_files[..beyond_files.len().min(NAMED_MAX)].join(", ");
        self.lost.push(match beyond_files.len() {
            1 => format!("{named}: whatever it did beyond the saved files stays"),
            ..=NAMED_MAX => format!("{named}: whatever they did beyond the saved files stays"),
            all => format!(
                "{named} and {} more: whatever they did beyond the saved files stays",
                all - NAMED_MAX
            ),
        });
    }

    fn add_files(&mut self, outcome: &UndoOutcome, Findings { files, .. }: &Findings) {
        let is_done = outcome.stage == Stage::Applied;
        for holder in &files.stopped {
            self.add(is_done, ["stopped", "stop"], &format!("{holder}, for its open files"));
        }
        self.done.extend(outcome.resumed.iter().map(|row| row.text(true)));
        let planned = |row: &FileRow| ReportRow { text: row.text(false), lines: row.lines };
        match is_done {
            true => self.done.extend(files.changes.iter().map(|row| row.text(true))),
            false => self.planned.extend(files.changes.iter().map(planned)),
        }
        let (mut unseen, mut left) = (Vec::new(), Vec::new());
        for remainder in &files.remains {
            let is_for_good = match remainder {
                Remainder::Unseen(clause) => {
                    unseen.push(clause.clone());
                    true
                }
                Remainder::Left(_, why) => {
                    left.push(wording::cause(why).to_owned());
                    why.is_for_good()
                }
            };
            let list = if is_for_good { &mut self.lost } else { &mut self.remains };
            list.push(remainder.to_string());
        }
        // What myclaw could not see comes first, since nothing else would show it.
        self.causes = [unseen, std::mem::take(&mut self.causes), left].concat();
    }

    /// Masks and escapes all of it, and cuts its lists to what a result has room for.
    pub(super) fn result(self, view: Option<&View>, status: UndoStatus) -> UndoResult {
        let rows = |list: Vec<String>| list.into_iter().map(plain).collect();
        let (has_lost, has_done) = (!self.lost.is_empty(), !self.done.is_empty());
        let (done_max, planned_max) = match self.planned.is_empty() {
            true => (CHANGES_BYTES_MAX, 0),
            false => (LIST_BYTES_MAX, CHANGES_BYTES_MAX),
        };
        let to_do = if has_done { Some("Still to do:") } else { has_lost.then_some("To do:") };
        let lost = section(Some("Cannot be taken back:"), rows(self.lost), LIST_BYTES_MAX);
        let done = section(has_lost.then_some("Done:"), rows(self.done), done_max);
        let planned = section(to_do, self.planned, planned_max);
        let left = section(Some("What remains:"), rows(self.remains), LIST_BYTES_MAX);
        let (changes, remains) = (texts([&done, &planned]), texts([&lost, &left]));
        let sections = [lost, done, planned, left].into_iter();
        let report = Report {
            verdict: self.verdict.map(str::to_owned),
            headline: shown(&self.headline),
            titles: self.titles.iter().map(|line| shown(line)).collect(),
            sections: sections.filter(|list| list.rows.len() + list.omitted > 0).collect(),
            advice: self.advice.iter().map(|line| shown(line)).collect(),
        };
        UndoResult {
            trace_id: view.map(|view| view.trace_id),
            status,
            message: report.text(Report::MESSAGE_ROWS_MAX),
            sender: view.map(|view| view.sender.clone()),
            request_id: None,
            report,
            changes,
            remains,
            question: None,
        }
    }
}

pub(super) fn shown(text: &str) -> String {
    escape(&mask(text)).into_owned()
}

fn plain(text: String) -> ReportRow {
    ReportRow { text, lines: None }
}

fn section(heading: Option<&str>, all: Vec<ReportRow>, bytes_max: usize) -> ReportSection {
    let (total, mut bytes) = (all.len(), 0);
    let rows = all.into_iter().map(|row| ReportRow { text: shown(&row.text), ..row });
    let has_room = |row: &ReportRow| {
        bytes += row.text.len() + ROW_BYTES;
        bytes <= bytes_max
    };
    let rows: Vec<_> = rows.take_while(has_room).collect();
    ReportSection { heading: heading.map(str::to_owned), omitted: total - rows.len(), rows }
}

fn texts(sections: [&ReportSection; 2]) -> Vec<String> {
    let rows = sections.iter().flat_map(|section| &section.rows).map(|row| row.text.clone());
    let omitted: usize = sections.iter().map(|section| section.omitted).sum();
    rows.chain((omitted > 0).then(|| format!("and {omitted} more"))).collect()
}
