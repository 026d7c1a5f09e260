//! An event for a reader: whom and what it is about, in words, and as JSON.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use myclaw::approval::undo::ActionEvent;
use myclaw::approval::upkeep::UpkeepEvent;
use myclaw::approval::{
    Answer, BatchId, Choice, Denier, Details, EffectClass, Entry, Event, RequestId, Sender, Seq,
    Timestamp, TraceId, Verdict,
};
use myclaw::ledger::Record;
use myclaw::text::count;
use serde::Serialize;
use serde_json::Value;

/// Whom and what an event is about. Most events name only a request or a batch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[expect(missing_docs, reason = "the names are those of the protocol")]
pub struct Subject {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<RequestId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<TraceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<Sender>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect_class: Option<EffectClass>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extra_classes: Vec<EffectClass>,
}

/// Remembers enough of each request and batch to give later events their [`Subject`].
#[derive(Debug, Default)]
pub struct Subjects {
    /// The trace, and a position in `kinds`.
    requests: HashMap<RequestId, (TraceId, u32)>,
    /// Each sender and list of classes that was seen. They repeat, so they are kept once.
    kinds: IndexSet<(Sender, Vec<EffectClass>), RandomState>,
    batches: HashMap<BatchId, Subject>,
}

impl Subjects {
    /// The subject of the next event of the log.
    pub fn take(&mut self, event: &Event) -> Subject {
        if let Event::Pending(request) = event {
            let classes = request.classes().map(|class| class.name.clone()).collect();
            let (kind, _) = self.kinds.insert_full((request.sender.clone(), classes));
            self.requests.insert(request.request_id, (request.trace_id, kind as u32));
        }
        let mut subject = Subject { request_id: event.request_id(), ..Subject::default() };
        if let Some(&(trace_id, kind)) = subject.request_id.and_then(|id| self.requests.get(&id)) {
            let (sender, classes) = &self.kinds[kind as usize];
            subject.trace_id = Some(trace_id);
            subject.sender = Some(sender.clone());
            subject.effect_class = Some(classes[0].clone());
            subject.extra_classes = classes[1..].to_vec();
        }
        match event {
            Event::BatchOpened(batch) => {
                subject.effect_class = Some(batch.effect_class.name.clone());
                subject.extra_classes.clear();
                let later = Subject { request_id: None, ..subject.clone() };
                self.batches.insert(batch.batch_id, later);
            }
            Event::BatchRevoked { batch_id, .. } | Event::BatchExpired { batch_id } => {
                subject = self.batches.remove(batch_id).unwrap_or_default();
            }
            Event::TutorUnmuted { sender, effect_class, .. } => {
                subject.sender = Some(sender.clone());
                subject.effect_class = Some(effect_class.name.clone());
            }
            Event::AutonomyChanged { sender, .. } => subject.sender.clone_from(sender),
            Event::Action(action) => {
                if let Some(attempt) = action.attempt() {
                    subject.trace_id = Some(attempt.trace_id);
                    subject.sender = Some(attempt.sender.clone());
                }
            }
            _ => {}
        }
        subject
    }
}

/// One line of `log --json`.
#[derive(Debug, Serialize)]
pub struct JsonEvent<'a> {
    seq: Seq,
    kind: &'static str,
    at: Timestamp,
    #[serde(flatten)]
    subject: &'a Subject,
    event: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    details_erased: bool,
    hash: String,
}

impl<'a> JsonEvent<'a> {
    /// `entry`, which was decoded from `record`.
    pub fn new(record: &Record<'_>, entry: &Entry, subject: &'a Subject) -> Self {
        Self {
            seq: entry.seq,
            kind: entry.event.kind(),
            at: entry.at.wall,
            subject,
            event: fields(&entry.event),
            details: entry.details.as_ref().map(|details| untagged(to_value(details))),
            details_erased: record.is_erased(),
            hash: hex::encode(record.hash()),
        }
    }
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
pub fn fields(event: &Event) -> Value {
    let content = untagged(to_value(event));
    let is_nested = matches!(event, Event::Upkeep(_) | Event::Action(_) | Event::Telegram(_));
    if is_nested { untagged(content) } else { content }
}

/// What happened, beyond the event's kind and subject, on one line. It is not escaped.
pub fn describe(entry: &Entry) -> String {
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
        (event, _) => transition(event),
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

fn transition(event: &Event) -> String {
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
            format!("batch {} for {}, by {}", batch.batch_id.short(), batch.window, batch.granter)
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
        ActionEvent::Started { processes, .. } => format!("as process {}", processes.command.pid),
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
