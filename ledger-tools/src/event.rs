//! An event for a reader: in words, and as JSON.

use myclaw::approval::undo::{ActionEvent, Attempt};
use myclaw::approval::upkeep::UpkeepEvent;
use myclaw::approval::{
    Answer, BatchId, BatchKind, Choice, Denier, Details, Entry, Event, Sender, Seq, Verdict,
};
use myclaw::text::count;
use serde::Serialize;
use serde_json::Value;

/// The batches that an event names.
pub(crate) fn batch_ids(event: &Event) -> &[BatchId] {
    match event {
        Event::BatchAutoGranted { batch_ids, .. } => batch_ids,
        Event::BatchOpened(batch) => std::slice::from_ref(&batch.batch_id),
        Event::BatchRevoked { batch_id, .. } | Event::BatchExpired { batch_id } => {
            std::slice::from_ref(batch_id)
        }
        _ => &[],
    }
}

/// Who undoes which trace, if the event is about an undo or a redo.
pub(crate) fn undo_attempt(event: &Event) -> Option<&Attempt> {
    if let Event::Action(action) = event { action.attempt() } else { None }
}

/// The fields of a record's details, as a JSON object.
pub(crate) fn detail_fields(details: &Details) -> Value {
    untagged(to_value(details))
}

fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

/// The content of an enum's variant.
fn untagged(value: Value) -> Value {
    match value {
        Value::Object(tagged) => tagged.into_values().next().unwrap_or_default(),
        _ => Value::Object(Default::default()),
    }
}

/// An event's own fields, as a JSON object.
pub(crate) fn fields(event: &Event) -> Value {
    let content = untagged(to_value(event));
    let is_nested = matches!(event, Event::Upkeep(_) | Event::Action(_) | Event::Telegram(_));
    if is_nested { untagged(content) } else { content }
}

/// What happened, beyond the event's kind and subject, on one line. It is not escaped.
pub(crate) fn describe(entry: &Entry) -> String {
    let words = match (&entry.event, entry.details.as_ref().and_then(Details::request)) {
        (Event::Pending(request), Some(details)) => {
            let paths = details.targets.iter().map(|target| target.real.to_string_lossy());
            let command = details.command().or_else(|| details.held_command.clone());
            let target = command.unwrap_or_else(|| paths.collect::<Vec<_>>().join(", "));
            match target.is_empty() || target == details.summary {
                true => format!("{}: {}", request.tool_name, details.summary),
                false => format!("{}: {target} (\"{}\")", request.tool_name, details.summary),
            }
        }
        (Event::Pending(request), None) => format!("{} (details erased)", request.tool_name),
        (event, _) => describe_event(event),
    };
    match entry.details.as_ref().and_then(Details::note).and_then(|note| note.reason.as_ref()) {
        Some(reason) => format!("{words}: {reason}"),
        None => words,
    }
}

fn answered(answer: &Answer) -> String {
    let card = if answer.tutor.is_some() { " on a tutor card" } else { "" };
    format!("by {} after {}{card}", answer.approver, answer.served)
}

/// Like [`describe`], from the chain alone.
pub(crate) fn describe_event(event: &Event) -> String {
    let reason = |verdict: Verdict| verdict.reason().unwrap_or_default().to_owned();
    let by = |by: &Option<Sender>| by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
    match event {
        Event::Granted { choice: Choice::Approve, answer, .. } => answered(answer),
        Event::Granted { choice, answer, .. } => format!("{}, choosing {choice}", answered(answer)),
        Event::Denied { by: Denier::Person(answer), .. } => answered(answer),
        Event::Denied { by: Denier::Rule(rule), .. } => format!("by the rule {rule}"),
        Event::Timeout { .. } => reason(Verdict::Timeout),
        Event::Withdrawn { cause, .. } => reason(Verdict::Withdrawn(*cause)),
        Event::BatchAutoGranted { batch_ids, .. } => {
            let ids: Vec<_> = batch_ids.iter().map(|id| id.short()).collect();
            format!("by batch {}", ids.join(" and "))
        }
        Event::BatchOpened(batch) => {
            let (noun, id) = (batch.kind.noun(), batch.batch_id.short());
            let terms = match (&batch.project, batch.kind) {
                (Some(project), _) => format!(" in {project}"),
                (None, BatchKind::Away) => " away".to_owned(),
                (None, _) => String::new(),
            };
            format!("{noun} {id} for {}{terms}, by {}", batch.window, batch.granter)
        }
        Event::BatchRevoked { batch_id, cause, by: whom } => {
            format!("batch {} ended{} ({cause})", batch_id.short(), by(whom))
        }
        Event::BatchExpired { batch_id } => format!("batch {} ran out", batch_id.short()),
        Event::TutorCaught { .. } => "a tutor card was denied".to_owned(),
        Event::TutorMuted { length, .. } => format!("for {length}"),
        Event::TutorUnmuted { by: whom, .. } => format!("the mute ended{}", by(whom)),
        Event::AutonomyChanged { level, sender, by } => {
            format!("{level} for {}, by {by}", sender.as_ref().map_or("all", Sender::as_str))
        }
        Event::SettingsChanged(settings) => format!(
            "pause {}, batches of {}, tutor after {}, {} forbidden, {} never",
            settings.pause,
            settings.batch_window,
            settings.tutor_after,
            count(settings.forbidden_paths.len(), "more path"),
            settings.never.len(),
        ),
        Event::DaemonStarted(boot) => format!("the machine had been up for {}", boot.uptime),
        Event::Action(event) => action(event),
        Event::Upkeep(event) => upkeep(event),
        Event::Pending(_) | Event::Telegram(_) => {
            let fields = fields(event);
            let pairs = fields.as_object().into_iter().flatten();
            let shown = pairs.filter(|(key, value)| *key != "request_id" && !value.is_null());
            shown.map(|(key, value)| format!("{key} {value}")).collect::<Vec<_>>().join(", ")
        }
    }
}

fn action(event: &ActionEvent) -> String {
    match event {
        ActionEvent::Finished { outcome, .. } => outcome.to_string(),
        ActionEvent::Started { processes, .. } => format!("as process {}", processes.root.pid),
        ActionEvent::Redeemed { .. } => "its executor took it over".to_owned(),
        ActionEvent::ExecutorReversed { .. } => "its executor reversed it".to_owned(),
        ActionEvent::FilesRestored { attempt, .. } => {
            format!("some files restored, by {}", attempt.by)
        }
        ActionEvent::UndoBegan(attempt) => format!("by {}", attempt.by),
        ActionEvent::Undo { attempt, status, .. } | ActionEvent::Redo { attempt, status } => {
            format!("{status}, by {}", attempt.by)
        }
        ActionEvent::LeftBehind { processes, .. } => {
            format!("{} still running", count(processes.len(), "task"))
        }
        ActionEvent::CopiesExpired { request_ids } => {
            format!("the copies of {} are gone", count(request_ids.len(), "action"))
        }
    }
}

fn upkeep(event: &UpkeepEvent) -> String {
    let words = match event {
        UpkeepEvent::LedgerCreated(identity) => return format!("as {}", identity.origin),
        UpkeepEvent::CopyCompleted { copy, records, torn_bytes: 0 } => {
            format!("{copy} lacked {}", count(*records, "record"))
        }
        UpkeepEvent::CopyCompleted { copy, records, torn_bytes } => {
            let (records, torn) = (count(*records, "record"), count(*torn_bytes, "torn byte"));
            format!("{copy} lacked {records}; {torn} set aside")
        }
        UpkeepEvent::Repaired { from, lost, .. } => {
            let from = from.map_or("nothing", |copy| copy.as_str());
            format!("from {from}, with {} known to be lost", count(*lost, "record"))
        }
        UpkeepEvent::Restored(_) => "from a backup".to_owned(),
        UpkeepEvent::Redacted { records } => {
            let run = |&(first, last): &(Seq, Seq)| match first == last {
                true => first.to_string(),
                false => format!("{first}-{last}"),
            };
            let runs: Vec<_> = records.iter().take(8).map(run).collect();
            let more = if records.len() > runs.len() { " and more" } else { "" };
            format!("the details of records {}{more}", runs.join(", "))
        }
    };
    match event.identity() {
        Some(identity) => format!("{words}; it goes on as {}", identity.origin),
        None => words,
    }
}
