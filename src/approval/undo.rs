//! What becomes of an action after its grant.

use serde::{Deserialize, Serialize};

use super::history::History;
use super::{Moment, Outcome, Request, RequestId, Seq};

/// Something that happened to a granted action. The order of variants and fields is a stored format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionEvent {
    /// Its executor reported the end.
    Finished {
        /// The action's request.
        request_id: RequestId,
        /// How it ended.
        outcome: Outcome,
    },
}

impl ActionEvent {
    /// The name of this kind of event.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Finished { .. } => "finished",
        }
    }

    /// The request that this event is about, if there is one.
    pub fn request_id(&self) -> Option<RequestId> {
        match self {
            Self::Finished { request_id, .. } => Some(*request_id),
        }
    }
}

/// Where one request's action stands. There is one for every request ever made, so it is small.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Action {
    /// Whether its targets were saved.
    pub copy_saved: bool,
    /// How it ended.
    pub outcome: Option<Outcome>,
}

impl Action {
    pub(super) fn granted(_request: &Request, copy_saved: bool) -> Self {
        Self { copy_saved, outcome: None }
    }

    /// Whether it has finished or been undone, so that its grant must not be handed out again.
    pub fn is_over(&self) -> bool {
        self.outcome.is_some()
    }
}

/// Where a trace stands with undo. There is one for every trace ever seen, so it is small.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TraceUndo {
    /// An undo has begun, so the trace gets no further grant.
    pub closed: bool,
}

/// What undo keeps besides the state of each action and trace.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Undo {}

impl Undo {
    pub(super) fn apply(
        &mut self,
        history: &mut History,
        _seq: Seq,
        _at: Moment,
        event: &ActionEvent,
    ) {
        let ActionEvent::Finished { request_id, outcome } = event;
        if let Some(action) = history.action_mut(*request_id) {
            action.outcome = Some(*outcome);
        }
    }
}
