//! The sentences of a report: its first line, its question, its reasons and its advice.

use super::outcome::{Consent, Findings, Stage, TraceFindings, UndoOutcome};
use super::select::{Absent, Extent};
use crate::approval::undo::Remark;
use crate::approval::{Sender, UndoStatus};
use crate::daemon::DaemonHandle;
use crate::text::count;
use crate::undo::{Diffstat, Doubt, Remainder, Why};

/// So many causes are in the first line.
const CAUSES_MAX: usize = 2;
/// So many generated folders are named.
const GENERATED_MAX: usize = 5;

/// A verdict in a word or two, if there is one yet, and the sentence after it.
type Headline = (Option<&'static str>, String);

/// What is taken back, as the object of a sentence.
fn object(outcome: &UndoOutcome, findings: &Findings) -> String {
    match (&outcome.selection.extent, &findings.traces[..]) {
        (Extent::Step(request_id), _) => format!("action {}", request_id.short()),
        (_, [trace]) => format!("turn {}", trace.view.trace_id.short()),
        (Extent::Redo(_), all) => count(all.len(), "turn"),
        (Extent::Turns, all) => format!("the last {}", count(all.len(), "turn")),
    }
}

/// The first line. This reads the disk.
pub(super) fn headline(
    daemon: &DaemonHandle,
    outcome: &UndoOutcome,
    findings: &Findings,
    causes: &[String],
) -> Headline {
    let (what, status) = (object(outcome, findings), findings.status);
    let is_redo = matches!(outcome.selection.extent, Extent::Redo(_));
    let is_whole = matches!(outcome.selection.extent, Extent::Turns) && !outcome.is_about_files();
    let (because, latest) = (because(causes), &findings.traces[0].view);
    let (an_undo, id) = (if is_redo { "A redo" } else { "An undo" }, latest.trace_id.short());
    let sentence = match outcome.stage {
        Stage::DryRun if is_redo => {
            return (Some("Dry run"), format!("this is what a redo of {what} would do."));
        }
        Stage::DryRun => {
            return (Some("Dry run"), format!("an undo of {what} would end as {status}{because}."));
        }
        Stage::Proposed if outcome.call.params.last.is_none() => {
            let project =
                latest.latest_seq().and_then(|seq| daemon.details(seq).ok()?.project.clone());
            let place =
                project.map(|folder| format!(", in {}", folder.display())).unwrap_or_default();
            format!("Your latest turn is {id}{place}. Nothing has been stopped or changed yet.")
        }
        Stage::Asking if is_whole && findings.traces.len() == 1 => {
            format!("Turn {id} gets no further grant. Nothing has been reversed yet.")
        }
        Stage::Proposed | Stage::Asking => {
            format!("{an_undo} of {what} would do this. Nothing has been reversed yet.")
        }
        Stage::Applied if is_redo => return redone(status, &what, &because),
        Stage::Applied if outcome.is_about_files() => return restored(status, &what, &because),
        Stage::Applied => return undone(outcome, findings, &what, &because),
    };
    (None, sentence)
}

fn because(causes: &[String]) -> String {
    let mut distinct = Vec::new();
    for cause in causes.iter().map(String::as_str) {
        if distinct.len() < CAUSES_MAX && !distinct.contains(&cause) {
            distinct.push(cause);
        }
    }
    if distinct.is_empty() {
        String::new()
    } else {
        format!(", because {}", distinct.join(", and "))
    }
}

fn redone(status: UndoStatus, what: &str, because: &str) -> Headline {
    let (verdict, state) = match status {
        UndoStatus::Undone => ("Redone", "is back"),
        UndoStatus::AlreadyCompleted => ("Nothing to redo", "is back already"),
        _ => ("Partly redone", "is not all back"),
    };
    (Some(verdict), format!("what the undo of {what} replaced {state}{because}."))
}

fn restored(status: UndoStatus, what: &str, because: &str) -> Headline {
    let (verdict, sentence) = match status {
        UndoStatus::Undone => {
            ("Restored", format!("these files are as before {what}, which stays open."))
        }
        UndoStatus::AlreadyCompleted if because.is_empty() => {
            ("Nothing to restore", format!("{what} has left no change at those paths."))
        }
        UndoStatus::AlreadyCompleted => {
            ("Nothing to restore", format!("{what} has no copy of those paths{because}."))
        }
        _ => ("Partial", format!("those files may not all be as before {what}{because}.")),
    };
    (Some(verdict), sentence)
}

fn undone(outcome: &UndoOutcome, findings: &Findings, what: &str, because: &str) -> Headline {
    let any = |test: fn(&TraceFindings) -> bool| findings.traces.iter().any(test);
    let has_progressed = any(|trace| trace.verdict.tally.progressed);
    let goes_on = match outcome.selection.extent {
        Extent::Step(_) => ", and the rest of its turn stays",
        _ => "",
    };
    let (verdict, sentence) = match findings.status {
        UndoStatus::Undone if has_progressed && findings.files.generated.is_empty() => {
            ("Undone", format!("nothing of {what} remains{goes_on}."))
        }
        UndoStatus::Undone => {
            ("Undone", format!("the files of {what} are as they were before it{goes_on}."))
        }
        UndoStatus::Partial if has_progressed => {
            ("Partial", format!("not all of {what} is undone{because}."))
        }
        UndoStatus::Partial => {
            ("Partial", format!("nothing of {what} was reversed this time{because}."))
        }
        UndoStatus::Irreversible if any(|trace| trace.verdict.tally.compared) => (
            "Irreversible",
            format!("{what} changed no saved file, and whatever else it did stays."),
        ),
        UndoStatus::Irreversible => ("Irreversible", format!("there is no way back from {what}.")),
        UndoStatus::AlreadyCompleted => {
            let TraceFindings { view, verdict, .. } = &findings.traces[0];
            let why = match view.status {
                _ if verdict.tally.expired => "has no copies any more",
                Some(UndoStatus::Undone) if !verdict.tally.remains() => "has been undone",
                Some(_) => "has been undone as far as it can be",
                None if view.items.is_empty() => "was never granted",
                None => "is over, and changed nothing",
            };
            ("Already completed", format!("{what} {why}."))
        }
    };
    (Some(verdict), sentence)
}

pub(super) fn nothing(sender: &Sender, nothing: &Absent) -> (&'static str, String) {
    let (lack, found) = match nothing {
        Absent::Trace(found) => ("no granted or pending request", found),
        Absent::Turn(found) => ("no turn with anything left to undo", found),
        Absent::Step(found) => ("no action left that changed a file", found),
        Absent::Undo => {
            return (
                "Nothing to redo",
                "no undo has replaced files that are still kept.".to_owned(),
            );
        }
    };
    let place = found.project.as_ref().map(|project| {
        format!(" in {}. `myclaw undo --list` shows the turns of all projects", project.display())
    });
    (
        "Nothing to undo",
        format!("of what {sender} sent or granted, there is {lack}{}.", place.unwrap_or_default()),
    )
}

pub(super) fn question(outcome: &UndoOutcome, consent: &Consent) -> String {
    let (traces, by) = (&outcome.selection.traces, &outcome.call.by);
    let other = traces.iter().map(|view| &view.sender).find(|sender| *sender != by);
    let whose = other.map(|sender| format!(" of {sender}")).unwrap_or_default();
    let what = match outcome.selection.extent {
        Extent::Redo(_) => "Put them back".to_owned(),
        _ if outcome.is_about_files() => "Restore them".to_owned(),
        Extent::Step(_) => format!("Undo this action{whose}"),
        _ if outcome.call.params.last.is_some() => format!("Undo {}", count(traces.len(), "turn")),
        _ if consent.actions == 0 => format!("Undo this turn{whose}"),
        _ => format!("Undo {}{whose}", count(consent.actions, "action")),
    };
    match &consent.doubt {
        None | Some(Doubt::Unnamed) => format!("{what}?"),
        Some(Doubt::Unattributed | Doubt::Database) => {
            format!("{what}, with anything in this list that you changed while it ran?")
        }
        Some(Doubt::Guess | Doubt::Forced) => {
            format!("{what}, and replace files that may have been changed since?")
        }
        Some(Doubt::Open(holder)) => format!("{what}, and replace a file that {holder} has open?"),
    }
}

/// Why an action is not undone: for its row, and after its name in the first line.
pub(super) fn shortfall(remark: &Remark) -> (String, &'static str) {
    const UNHEARD: &str = "it never reported its end, and may still be running";
    const LASTS: &str = "has effects that cannot be taken back";
    const UNREVERSED: &str = "was not reversed by its executor";
    let (why, cause) = match remark {
        Remark::Lasting { has_copy, may_be_running } => {
            let what = match has_copy {
                true => "whatever it did beyond the saved files stays",
                false => "nothing was saved for it, and its effects stay",
            };
            let why = if *may_be_running { format!("{what}; {UNHEARD}") } else { what.to_owned() };
            return (why, LASTS);
        }
        Remark::StillRunning(why) => {
            return (format!("it is still running, since {why}"), "is still running");
        }
        Remark::NotReversed(Some(words)) => {
            return (format!("its executor could not reverse it: {words}"), UNREVERSED);
        }
        Remark::MayBeRunning => (UNHEARD, "may still be running"),
        Remark::CopyMissing => (
            "the saved copy is missing or damaged, so its files are untouched",
            "has lost its copy",
        ),
        Remark::CopyExpired => ("its saved copy has expired", "has no copy any more"),
        Remark::NotReversed(None) => ("its executor could not reverse it", UNREVERSED),
        Remark::NoReply => ("its executor has not reported that it reversed it", UNREVERSED),
        Remark::Waits => ("it waits until a later action is reversed", UNREVERSED),
        Remark::ExecutorGone => {
            ("the executor that offered to reverse it is no longer connected", UNREVERSED)
        }
        Remark::Stopped(_) | Remark::Reversed(_) | Remark::ToBeReversed => {
            ("it is undone", "is undone")
        }
    };
    (why.to_owned(), cause)
}

/// Why a path stays, for the first line.
pub(super) fn cause(why: &Why) -> &'static str {
    match why {
        Why::ChangedLater | Why::Contested => "something else has changed a file too",
        Why::Open(_) | Why::DatabaseOpen(_) => "another process has a file open",
        Why::Unconfirmed | Why::Unattributed => "a change may be yours, and takes your yes",
        Why::NeverSaved | Why::Missing => "a file has no saved copy",
        Why::OnlyCopy | Why::MaybeOnlyCopy | Why::MovedIn => "a file may be the only copy",
        Why::OtherName | Why::WrittenAsOther => "another name of a file keeps what was written",
        Why::WithDatabase => "a database goes back only as a whole",
        Why::WithData { .. } => "a program's data has been used since",
        Why::Git(_) => "some of git's state stays as it is",
        Why::Differs => "a file differs from its saved state",
        Why::HoldsOthers => "a folder holds files that stay",
        _ => "something could not be put back",
    }
}

/// The sentences for the end.
pub(super) fn advice(outcome: &UndoOutcome, findings: &Findings) -> Vec<String> {
    let (files, mut lines) = (&findings.files, Vec::new());
    lines.extend(files.stat.map(|Diffstat { files, lines }| match lines {
        Some((added, removed)) if added + removed > 0 => {
            format!("In all: {}, +{added} -{removed}", count(files, "file"))
        }
        _ => format!("In all: {}", count(files, "file")),
    }));
    if !files.generated.is_empty() {
        let first = files.generated.iter().take(GENERATED_MAX).map(|folder| format!("{folder}/"));
        let rest = files.generated.len().saturating_sub(GENERATED_MAX);
        let named = Vec::from_iter(first.chain((rest > 0).then(|| format!("and {rest} more"))));
        lines.push(format!(
            "Generated folders are not saved, and stay as they are: {}",
            named.join(", ")
        ));
    }
    if outcome.stage != Stage::Applied {
        lines.extend(files.changes.is_empty().then(|| "No file would change.".to_owned()));
        return lines;
    }
    let is_redo = matches!(outcome.selection.extent, Extent::Redo(_));
    for TraceFindings { view, files, .. } in &findings.traces {
        let id = view.trace_id.short();
        let again = match outcome.selection.extent {
            Extent::Step(request_id) => format!("myclaw undo --step {}", request_id.short()),
            Extent::Redo(_) => format!("myclaw undo --redo {id}"),
            Extent::Turns => format!("myclaw undo {id}"),
        };
        let only = if outcome.call.params.only.is_empty() { "" } else { " --only ..." };
        if files.unconfirmed > 0 {
            lines.push(format!("`{again}{only}` lists the files and asks."));
        }
        if files.can_force && !is_redo {
            lines.push(format!(
                "`{again} --force{only}` restores those files all the same, and keeps what it replaces."
            ));
        }
        if files.remains.iter().any(|it| matches!(it, Remainder::Left(_, Why::Unreadable(_)))) {
            lines.push(format!(
                "Undo keeps what it replaces, so make those files readable, and run `{again} --force`."
            ));
        }
        if files.has_left() {
            lines.push(format!("`myclaw undo {id} --export DIR` writes out the saved files."));
        }
    }
    if !files.changes.is_empty() && !is_redo {
        let id = findings.traces[0].view.trace_id.short();
        lines.push(format!("`myclaw undo --redo {id}` puts back what this replaced."));
    }
    lines
}
