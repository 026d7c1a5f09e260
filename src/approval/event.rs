//! The transitions that the ledger records. `ledger::stored` gives their bytes.

mod omitted;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::omitted::Omitted;
use super::telegram::TelegramEvent;
use super::undo::ActionEvent;
use super::upkeep::UpkeepEvent;
use super::{
    BatchId, BatchKind, Channel, Choice, Class, Level, Millis, Moment, ProcessId, Request,
    RequestDetails, RequestId, Risk, Sender, Seq, Settings, Track,
};
use crate::words;

/// One transition. The time at which it happened is in its record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "fields that only name the subject")]
pub enum Event {
    /// Something happened to the ledger itself.
    Upkeep(UpkeepEvent),
    /// A daemon began to serve.
    DaemonStarted(Boot),
    /// These rules are in force from here on.
    SettingsChanged(Box<Settings>),
    /// A request arrived.
    Pending(Arc<Request>),
    /// A person approved. `window` is the length of the batches or allowances that this opens.
    Granted {
        request_id: RequestId,
        choice: Choice,
        answer: Answer,
        window: Option<Millis>,
        copy_saved: bool,
    },
    /// A person or a rule refused.
    Denied { request_id: RequestId, by: Denier },
    /// Nobody answered in time.
    Timeout { request_id: RequestId },
    /// Batches granted it unseen. The first of them covers its main class.
    BatchAutoGranted { request_id: RequestId, batch_ids: Vec<BatchId>, copy_saved: bool },
    /// It ended with no answer.
    Withdrawn { request_id: RequestId, cause: Withdrawal },
    /// A batch began.
    BatchOpened(Box<Batch>),
    /// A batch was ended before its time.
    BatchRevoked { batch_id: BatchId, cause: Revocation, by: Option<Sender> },
    /// A batch ran out.
    BatchExpired { batch_id: BatchId },
    /// A tutor card was denied: reading it made a difference.
    TutorCaught { request_id: RequestId, sender: Sender, effect_class: Class },
    /// A person called a class routine.
    TutorMuted { request_id: RequestId, sender: Sender, effect_class: Class, length: Millis },
    /// A mute was ended by a person or, with no `by`, ran out.
    TutorUnmuted { sender: Sender, effect_class: Class, by: Option<Sender> },
    /// The level changed for one sender or, with no `sender`, for all.
    AutonomyChanged { level: Level, sender: Option<Sender>, by: Sender },
    /// A granted action started, ended or was undone.
    Action(ActionEvent),
    /// Something happened on the Telegram channel.
    Telegram(TelegramEvent),
}

/// What lets the steady clock go on across a restart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boot {
    /// The kernel's name for this boot of the machine.
    pub boot_id: uuid::Uuid,
    /// The machine's uptime at the moment of the record.
    pub uptime: Millis,
}

/// Who answered a card, and how.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// The person, as peer credentials or Telegram name them.
    pub approver: Sender,
    /// Where they answered.
    pub channel: Channel,
    /// The process that sent the answer, for a local one.
    pub process: Option<ProcessId>,
    /// The pause that the card asked for.
    pub pause: Millis,
    /// The time from showing the card to the answer.
    pub served: Millis,
    /// The history that the card showed, if it was a tutor card.
    pub tutor: Option<Track>,
    /// Whether they gave the word from the target.
    pub confirmed: bool,
}

/// Who or what refused a request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Denier {
    /// A person.
    Person(Answer),
    /// A rule, without asking anybody.
    Rule(DenialRule),
}

words! {
    /// A rule that refuses at once.
    DenialRule {
        NeverList = "never_list",
        ReadOnly = "read_only",
        /// The request belongs to a trace that was undone.
        TraceUndone = "trace_undone",
        /// It is a held effect that a person has denied in this trace.
        DeniedBefore = "denied_before",
        /// No batch covers it, and the person has said that they are away.
        Away = "away",
    }
}

words! {
    /// Why a request was withdrawn.
    Withdrawal {
        Requester = "requester",
        ClientGone = "client_gone",
        /// A target or a script is no longer what the card showed.
        Changed = "changed",
        CopyFailed = "copy_failed",
        Undo = "undo",
        /// No approver could be reached for as long as the requester would wait for one.
        Unattended = "unattended",
        /// The never list or the forbidden paths grew while it waited.
        RulesChanged = "rules_changed",
        /// The ledger lost records, so its state is in doubt.
        Repair = "repair",
    }
}

words! {
    /// Why a batch ended early.
    Revocation {
        Revoked = "revoked",
        Autonomy = "autonomy",
        /// A new batch on the same class took its place.
        Replaced = "replaced",
        /// The ledger lost records, so its state is in doubt.
        Repair = "repair",
    }
}

/// The terms of a batch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// Names the batch.
    pub batch_id: BatchId,
    /// The request whose card opened it.
    pub source_request_id: RequestId,
    /// The one sender that it serves.
    pub sender: Sender,
    /// What it covers.
    pub effect_class: Class,
    /// The highest risk that it covers.
    pub risk: Risk,
    /// Who opened it.
    pub granter: Sender,
    /// How long it lasts.
    pub window: Millis,
    /// Whether it is an ordinary batch or an allowance.
    #[serde(rename = "batch_kind")]
    pub kind: BatchKind,
    /// The root of the project in which an allowance holds.
    pub project: Option<String>,
}

impl Event {
    /// The name of this kind of event in the public contract.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Upkeep(event) => event.kind(),
            Self::DaemonStarted(_) => "daemon_started",
            Self::SettingsChanged(_) => "settings_changed",
            Self::Pending(_) => "pending",
            Self::Granted { .. } => "granted",
            Self::Denied { .. } => "denied",
            Self::Timeout { .. } => "timeout",
            Self::BatchAutoGranted { .. } => "batch_auto_granted",
            Self::Withdrawn { .. } => "withdrawn",
            Self::BatchOpened(_) => "batch_opened",
            Self::BatchRevoked { .. } => "batch_revoked",
            Self::BatchExpired { .. } => "batch_expired",
            Self::TutorCaught { .. } => "tutor_caught",
            Self::TutorMuted { .. } => "tutor_muted",
            Self::TutorUnmuted { .. } => "tutor_unmuted",
            Self::AutonomyChanged { .. } => "autonomy_changed",
            Self::Action(event) => event.kind(),
            Self::Telegram(event) => event.kind(),
        }
    }

    /// The request that this event is about, if there is one.
    pub fn request_id(&self) -> Option<RequestId> {
        match self {
            Self::Pending(request) => Some(request.request_id),
            Self::TutorCaught { request_id, .. } | Self::TutorMuted { request_id, .. } => {
                Some(*request_id)
            }
            Self::BatchOpened(batch) => Some(batch.source_request_id),
            Self::Action(event) => event.request_id(),
            Self::Telegram(event) => event.request_id(),
            _ => self.settles(),
        }
    }

    /// The request that this event ends, if it is a verdict.
    pub fn settles(&self) -> Option<RequestId> {
        match self {
            Self::Granted { request_id, .. }
            | Self::Denied { request_id, .. }
            | Self::Timeout { request_id }
            | Self::BatchAutoGranted { request_id, .. }
            | Self::Withdrawn { request_id, .. } => Some(*request_id),
            _ => None,
        }
    }

    /// How a person answered, if this event is their answer.
    pub fn answer(&self) -> Option<&Answer> {
        match self {
            Self::Granted { answer, .. } | Self::Denied { by: Denier::Person(answer), .. } => {
                Some(answer)
            }
            _ => None,
        }
    }
}

/// The erasable part of a record, stored as JSON. No projection depends on it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Details {
    /// Goes with [`Event::Pending`].
    Request(Arc<RequestDetails>),
    /// Goes with any other event.
    Note(Note),
}

/// Words and file states that go with an event.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    /// What the card showed besides the request's own details.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub facts: Vec<super::Fact>,
    /// Why, or what came of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The state of the action's targets, as the undo store describes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Value>,
    /// With a verdict: the arguments that the request's record omits, if a person saw its card.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub shown: Map<String, Value>,
}

impl Details {
    /// The request's details, if that is what these are.
    pub fn request(&self) -> Option<&Arc<RequestDetails>> {
        match self {
            Self::Request(details) => Some(details),
            Self::Note(_) => None,
        }
    }

    /// The note, if that is what these are.
    pub fn note(&self) -> Option<&Note> {
        match self {
            Self::Request(_) => None,
            Self::Note(note) => Some(note),
        }
    }
}

/// An event that has been decided on, and has no place in the ledger yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Draft {
    /// What goes into the chain.
    pub event: Event,
    /// What is stored beside it.
    pub details: Option<Details>,
}

impl Draft {
    /// `event` with a note, unless the note is empty.
    pub fn noted(event: Event, reason: Option<String>, files: Option<Value>) -> Self {
        let note = Note { reason, files, ..Note::default() };
        Self { event, details: (note != Note::default()).then_some(Details::Note(note)) }
    }
}

impl From<Event> for Draft {
    fn from(event: Event) -> Self {
        Self { event, details: None }
    }
}

/// An event in its place in the ledger.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Its position.
    pub seq: Seq,
    /// When it happened.
    pub at: Moment,
    /// What happened.
    pub event: Event,
    /// Its details, if it has any and they are not erased.
    pub details: Option<Details>,
}
