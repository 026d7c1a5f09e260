//! What the world, the rules and the checker say to each other.

use myclaw::approval::{
    Approval, BatchGrant, BatchId, Boot, Channel, Choice, Event, Level, Refusal, RequestId, Sender,
    Settings, Showing, TraceId,
};

use crate::catalogue::Action;

/// The time as the world knows it, in milliseconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Time {
    /// What has really passed.
    pub elapsed: i64,
    pub wall: i64,
}

impl Time {
    /// Whether either clock says that `length` has passed since `start`.
    pub fn has_lasted(self, start: Self, length: u64) -> bool {
        (self.elapsed - start.elapsed).max(self.wall - start.wall) >= length as i64
    }
}

/// One request, as its agent sends it.
#[derive(Debug, Clone, PartialEq)]
pub struct Ask {
    pub request_id: RequestId,
    pub trace_id: TraceId,
    pub sender: Sender,
    pub channel: Channel,
    pub action: &'static Action,
    pub timeout_ms: u64,
}

/// A person's answer to the card that was shown `card`-th since the daemon started.
#[derive(Debug, Clone)]
pub struct Answer {
    pub card: usize,
    pub choice: Choice,
    pub minutes: Option<u64>,
    pub types_word: bool,
    /// A target now resolves elsewhere.
    pub has_moved: bool,
}

#[derive(Debug, Clone)]
pub enum Input {
    /// The daemon starts, from nothing but its records.
    Start(Boot, Settings),
    Tick,
    Configure(Settings),
    Ask(Ask),
    Show {
        request_id: RequestId,
        approver: Sender,
    },
    Answer(Answer),
    /// The daemon has looked at the targets of a request that batches may cover.
    Prepare {
        request_id: RequestId,
        has_moved: bool,
    },
    Withdraw(RequestId),
    Finish(RequestId),
    /// With `sender`, an agent revokes; without, a person does.
    Revoke {
        batch_id: BatchId,
        sender: Option<Sender>,
    },
    Autonomy {
        level: Level,
        sender: Option<Sender>,
    },
    Unmute,
    /// Undoes the caller's latest trace.
    Undo {
        by: Sender,
        is_person: bool,
    },
    /// A repair has lost records.
    Distrust,
}

/// What the sender of an input is told.
#[derive(Debug, Clone)]
pub enum Told {
    Nothing,
    Verdict(Approval),
    Card(Showing),
    Undone(TraceId, Sender),
    Refused(Refusal),
}

/// All that can be seen of the rules after an input.
#[derive(Debug, Clone)]
pub struct Seen {
    pub told: Told,
    pub events: Vec<Event>,
    pub batches: Vec<BatchGrant>,
    /// The requests that batches will grant once their targets have been looked at.
    pub preparing: Vec<RequestId>,
}

/// Whether the never list and the forbidden paths have the catalogue's entries.
pub fn is_strict(settings: &Settings) -> bool {
    !settings.never.is_empty()
}
