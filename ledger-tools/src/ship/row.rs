//! A record as a row of `myclaw.records`, in the binary form of `COPY`.
//!
//! Every release checks the rows of earlier ones against this, so what a column holds for an
//! existing kind of event never changes.

use myclaw::approval::undo::ActionEvent;
use myclaw::approval::upkeep::UpkeepEvent;
use myclaw::approval::{Class, Denier, Event, Sender, Timestamp};
use myclaw::ledger::Record;
use uuid::Uuid;

use crate::event::undo_attempt;

/// The columns that a machine fills.
pub(super) const COLUMNS: [&str; 17] = [
    "seq",
    "at",
    "kind",
    "request_id",
    "trace_id",
    "sender",
    "effect_class",
    "tool",
    "result",
    "person",
    "answer_ms",
    "origin",
    "erases",
    "hash",
    "record",
    "salt",
    "details",
];

/// The signature, no flags and no extension.
pub(super) const COPY_START: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub(super) const COPY_END: [u8; 2] = (-1_i16).to_be_bytes();

/// PostgreSQL counts time from the year 2000.
const EPOCH: Timestamp = Timestamp(946_684_800_000);
/// The end of the year 9999. A wrong clock must not make a row that the server refuses.
const LATEST: Timestamp = Timestamp(253_402_300_799_999);

/// Appends the row of `record` to `out`.
pub(super) fn encode(record: &Record<'_>, event: &Event, with_details: bool, out: &mut Vec<u8>) {
    out.extend((COLUMNS.len() as i16).to_be_bytes());
    each_field(record, event, with_details, |field| {
        out.extend(field.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
        out.extend_from_slice(field.unwrap_or_default());
    });
}

/// Hands `put` the value of each of [`COLUMNS`] in turn.
pub(super) fn each_field(
    record: &Record<'_>,
    event: &Event,
    with_details: bool,
    mut put: impl FnMut(Option<&[u8]>),
) {
    let bigint = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
    let (sender, class) = subject(event);
    let (trace_id, tool) = match event {
        Event::Pending(request) => (Some(request.trace_id), Some(&*request.tool_name)),
        _ => (undo_attempt(event).map(|attempt| attempt.trace_id), None),
    };
    let erases = match event {
        Event::Upkeep(UpkeepEvent::Redacted { records }) => {
            let runs = records.iter().map(|run| format!("[{},{}]", bigint(run.0), bigint(run.1)));
            Some(format!("[{}]", runs.collect::<Vec<_>>().join(",")))
        }
        _ => None,
    };
    let micros = (record.at().wall.0.clamp(0, LATEST.0) - EPOCH.0) * 1000;
    let details = record.details_json().filter(|_| with_details);

    put(Some(&bigint(record.seq()).to_be_bytes()));
    put(Some(&micros.to_be_bytes()));
    put(Some(event.kind().as_bytes()));
    for id in [event.request_id().map(|id| id.0), trace_id.map(|id| id.0)] {
        put(id.as_ref().map(Uuid::as_ref));
    }
    let class = class.map(|class| class.name.as_str());
    for text in [sender.map(Sender::as_str), class, tool, result(event), person(event)] {
        match text {
            // PostgreSQL's text cannot hold it.
            Some(text) if text.contains('\0') => {
                put(Some(text.replace('\0', "\u{fffd}").as_bytes()))
            }
            text => put(text.map(str::as_bytes)),
        }
    }
    let served = event.answer().map(|answer| bigint(answer.served.0).to_be_bytes());
    put(served.as_ref().map(<[u8; 8]>::as_slice));
    put(new_origin(event).map(str::as_bytes));
    put(erases.as_deref().map(str::as_bytes));
    put(Some(&record.hash()));
    put(Some(record.stored()));
    put(details.and(record.salt()));
    put(details);
}

/// The origin that the ledger takes with this event.
pub(super) fn new_origin(event: &Event) -> Option<&str> {
    let Event::Upkeep(upkeep) = event else { return None };
    upkeep.identity().map(|identity| identity.origin.as_str())
}

fn subject(event: &Event) -> (Option<&Sender>, Option<&Class>) {
    match event {
        Event::Pending(request) => (Some(&request.sender), Some(&request.effect_class)),
        Event::BatchOpened(batch) => (Some(&batch.sender), Some(&batch.effect_class)),
        Event::TutorCaught { sender, effect_class, .. }
        | Event::TutorMuted { sender, effect_class, .. }
        | Event::TutorUnmuted { sender, effect_class, .. } => (Some(sender), Some(effect_class)),
        Event::AutonomyChanged { sender, .. } => (sender.as_ref(), None),
        _ => (undo_attempt(event).map(|attempt| &attempt.sender), None),
    }
}

/// The word that says how it came out, or why.
fn result(event: &Event) -> Option<&'static str> {
    Some(match event {
        Event::Granted { choice, .. } => choice.as_str(),
        Event::Denied { by: Denier::Rule(rule), .. } => rule.as_str(),
        Event::Withdrawn { cause, .. } => cause.as_str(),
        Event::BatchOpened(batch) => batch.kind.as_str(),
        Event::BatchRevoked { cause, .. } => cause.as_str(),
        Event::AutonomyChanged { level, .. } => level.as_str(),
        Event::Action(ActionEvent::Finished { outcome, .. }) => outcome.as_str(),
        Event::Action(
            ActionEvent::Undo { status, .. }
            | ActionEvent::Redo { status, .. }
            | ActionEvent::FilesRestored { status, .. },
        ) => status.as_str(),
        _ => return None,
    })
}

/// Who answered, or gave the order.
fn person(event: &Event) -> Option<&str> {
    let by = match event {
        Event::BatchOpened(batch) => Some(&batch.granter),
        Event::BatchRevoked { by, .. } | Event::TutorUnmuted { by, .. } => by.as_ref(),
        Event::AutonomyChanged { by, .. } => Some(by),
        Event::Action(action) => action.attempt().map(|attempt| &attempt.by),
        _ => event.answer().map(|answer| &answer.approver),
    };
    by.map(Sender::as_str)
}
