//! Telling an agent, once, what was undone of its work.

use std::collections::HashMap;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::outcome::{Findings, UndoOutcome};
use super::report::{Draft, shown};
use super::select::Extent;
use crate::approval::undo::ActionEvent;
use crate::approval::{Details, Event, Sender, Seq, State, UndoStatus};
use crate::daemon::{DaemonHandle, Engine};
use crate::platform;
use crate::protocol::RpcError;

/// How many rows of each list of one undo an agent is given.
const ROWS_MAX: usize = 30;
/// A row that is longer than this is cut short.
const ROW_CHARS_MAX: usize = 300;

/// For each sender whose work was undone, the position in the ledger up to which it has been told.
#[derive(Default)]
pub(super) struct Told(Mutex<HashMap<Sender, Seq>>);

/// What the record of an undo keeps for the agent. Every text in it is masked and escaped.
#[derive(Serialize, Deserialize)]
struct Notice {
    /// The sentence that says what was taken back.
    what: String,
    changes: Vec<String>,
    remains: Vec<String>,
}

impl Told {
    /// How far `sender` has been told. Call it before an undo of its work is recorded. After a
    /// restart, a sender that has made a request since an undo is taken to know of it.
    pub(super) fn start_counting(&self, state: &State, sender: &Sender) -> Seq {
        let oldest = state.undo.latest_records(sender).next();
        *platform::lock(&self.0).entry(sender.clone()).or_insert_with(|| {
            let since = state.history.cases().rev();
            let mut since =
                since.take_while(|case| oldest.is_some_and(|seq| case.asked_seq() > seq));
            since.find(|case| case.sender() == sender).map_or(0, |case| case.asked_seq())
        })
    }

    /// The positions of the undos that `sender` has not been told of. It counts as told now.
    fn take(&self, state: &State, sender: &Sender) -> Vec<Seq> {
        let Some(latest) = state.undo.latest_records(sender).last() else { return Vec::new() };
        let told = self.start_counting(state, sender);
        platform::lock(&self.0).insert(sender.clone(), latest.max(told));
        state.undo.latest_records(sender).filter(|seq| *seq > told).collect()
    }
}

/// What to keep for the agent of an undo of the one trace in `findings`. This reads the disk.
pub(super) fn notice(daemon: &DaemonHandle, outcome: &UndoOutcome, findings: &Findings) -> Value {
    let (view, by) = (&findings.traces[0].view, &outcome.call.by);
    let turn = view.latest_seq().and_then(|seq| super::view::label(daemon, seq));
    let turn = turn.map_or_else(
        || format!("your turn {}", view.trace_id.short()),
        |label| format!("your turn \"{label}\""),
    );
    let what = match outcome.selection.extent {
        Extent::Redo(_) => format!("{by} took back an undo of {turn}, so your changes are back."),
        _ if outcome.is_about_files() => format!("{by} undid some files of {turn}."),
        Extent::Step(request_id) => {
            format!("{by} undid one action of {turn}: {}.", view.action_name(daemon, request_id))
        }
        Extent::Turns => format!("{by} undid {turn}."),
    };
    let Draft { done, lost, remains, .. } = Draft::of(daemon, outcome, findings);
    let first = |all: Vec<String>| {
        let rest = all.len().saturating_sub(ROWS_MAX);
        let rows =
            all.iter().take(ROWS_MAX).map(|row| shown(row).chars().take(ROW_CHARS_MAX).collect());
        rows.chain((rest > 0).then(|| format!("and {rest} more"))).collect()
    };
    let (changes, remains) = (first(done), first([lost, remains].concat()));
    serde_json::json!(Notice { what: shown(&what), changes, remains })
}

/// What was undone or redone of `sender`'s work since it was last told, as text for the agent.
pub(crate) async fn news(
    daemon: &DaemonHandle,
    sender: Sender,
) -> Result<Option<String>, RpcError> {
    let own = daemon.clone();
    let take = move |engine: &mut Engine| Ok(own.undo().told.take(engine.state(), &sender));
    let untold = daemon.call(take).await?;
    if untold.is_empty() {
        return Ok(None);
    }
    let write = move |daemon: &DaemonHandle| {
        let (mut notices, mut lines) = (Vec::new(), Vec::new());
        for seq in untold {
            let entry = daemon.entry(seq)?;
            let (Event::Action(event), Some(Details::Note(note))) = (entry.event, entry.details)
            else {
                continue;
            };
            let notice = note.files.and_then(|files| serde_json::from_value::<Notice>(files).ok());
            let Some((notice, attempt)) = notice.zip(event.attempt()) else { continue };
            let undone = (!matches!(event, ActionEvent::Redo { .. })).then_some(attempt.trace_id);
            let last = notices.iter().rposition(|(undone, _)| *undone == Some(attempt.trace_id));
            match (last, &event) {
                // An undo that has been taken back before the agent heard of it is no news.
                (Some(at), ActionEvent::Redo { status: UndoStatus::Undone, .. }) => {
                    drop(notices.remove(at))
                }
                _ => notices.push((undone, notice)),
            }
        }
        for (_, Notice { what, changes, remains }) in notices {
            lines.push(format!("myclaw: {what}"));
            lines.extend(changes.iter().map(|row| format!("  {row}")));
            lines.extend((!remains.is_empty()).then(|| "Not taken back:".to_owned()));
            lines.extend(remains.iter().map(|row| format!("  {row}")));
        }
        let advice = "Read these files again before you rely on them, and do not repeat undone work unless you are asked to.";
        Ok((!lines.is_empty()).then(|| format!("{}\n{advice}", lines.join("\n"))))
    };
    daemon.blocking(write).await
}
