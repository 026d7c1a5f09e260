//! What a hook tells the daemon about a call, so that later hooks can find the call's request.
//!
//! It is a hint and never a grant. Without it a host may ask a second time, and undo asks before
//! it restores a file.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Empty, methods};
use crate::approval::RequestId;

methods! {
    Agents "call_opened": OpenCall => Empty;
    Agents "find_call": FindCall => Option<OpenCall>;
    Agents "close_calls": CloseCalls => Vec<OpenCall>;
}

/// A host's call that has a request, and has not ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenCall {
    /// Stands for the host and its session.
    pub session: Uuid,
    /// Stands for the host's name for the turn.
    pub turn: Uuid,
    /// Stands for the call's content.
    pub content: Uuid,
    /// The host's name for the call.
    pub call_id: Option<String>,
    /// Its request.
    pub request_id: RequestId,
    /// Who reports its end.
    pub stage: Stage,
    /// A subagent made it.
    pub is_subagents: bool,
    /// A person granted it by a card, and no batch did.
    pub was_seen: bool,
    /// That card promised no sandbox.
    pub may_go_anywhere: bool,
}

/// How far an open call has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Its card waits beside the host's own question, and is withdrawn when the call is closed.
    Racing,
    /// It is granted, and the hook after the call reports its end.
    Granted,
    /// It is granted with a token, and the executor reports its end.
    Wrapped,
}

/// The parameters of `find_call`, which gives the turn's latest grant for this content.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FindCall {
    /// See [`OpenCall::session`].
    pub session: Uuid,
    /// See [`OpenCall::turn`].
    pub turn: Uuid,
    /// See [`OpenCall::content`].
    pub content: Uuid,
}

/// The parameters of `close_calls`, which gives the granted calls that `event` concerns.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CloseCalls {
    /// See [`OpenCall::session`].
    pub session: Uuid,
    /// What has happened in it.
    pub event: SessionEvent,
}

/// Something that shows that calls, or the host's questions about them, are over.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionEvent {
    /// The person has sent a prompt.
    Prompt,
    /// A command that passes has reached the shell.
    PassStarted {
        /// See [`OpenCall::content`].
        content: Uuid,
    },
    /// A call has ended.
    CallEnded {
        /// The host's name for it.
        call_id: Option<String>,
        /// See [`OpenCall::content`]. `None` if the call could not be read.
        content: Option<Uuid>,
        /// It ran inside another call with the same name, which gets no event of its own.
        is_nested: bool,
    },
    /// The agent has finished its answer.
    TurnEnded {
        /// See [`OpenCall::turn`].
        turn: Uuid,
    },
}
