//! What can be asked of the rules.

use std::sync::Arc;

use serde_json::Value;

use super::undo::UndoCommand;
use super::{
    Channel, Choice, EffectClass, Level, ProcessId, Request, RequestDetails, RequestId, Sender,
    Settings, Showing, Withdrawal,
};

/// An input to [`decide`](super::decide).
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "each variant's text explains its fields")]
#[expect(clippy::large_enum_variant, reason = "a command is made, run once and dropped")]
pub enum Command {
    /// Time has passed: end whatever is due.
    Tick,
    /// Put these rules in force.
    Configure(Settings),
    /// Record a request. One that is already known with the same content changes nothing.
    Request { request: Arc<Request>, details: Arc<RequestDetails> },
    /// A person answers the card that they were shown.
    Decide { showing: Showing, reply: GivenAnswer, prepared: Prepared },
    /// Grant a request by batch, if batches still cover it.
    AutoGrant { request_id: RequestId, prepared: Prepared },
    /// Hand a granted command to its executor, once.
    Redeem { request_id: RequestId },
    /// End a request with no answer.
    Withdraw { request_id: RequestId, cause: Withdrawal },
    /// End the batch whose id begins with `prefix`. With `sender`, only that sender's are seen.
    Revoke { prefix: String, sender: Option<Sender>, by: Sender },
    /// Set the level of one sender, or of all.
    SetAutonomy { level: Level, sender: Option<Sender>, by: Sender },
    /// End the mutes that match. What is left out matches everything.
    Unmute { sender: Option<Sender>, class: Option<EffectClass>, by: Sender },
    /// Records were lost, and a revocation or a denial may be among them: end every batch and
    /// every pending request.
    Distrust,
    /// Something about a granted action, or an undo.
    Undo(UndoCommand),
}

/// What a person said to a card, and through what.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GivenAnswer {
    /// Their answer.
    pub choice: Choice,
    /// Their reason, with secrets masked.
    pub reason: Option<String>,
    /// The word that they typed.
    pub confirm: Option<String>,
    /// The length of batch that they chose.
    pub minutes: Option<u64>,
    /// Where they answered.
    pub channel: Channel,
    /// The process that sent the answer.
    pub process: Option<ProcessId>,
}

impl From<Choice> for GivenAnswer {
    fn from(choice: Choice) -> Self {
        Self {
            choice,
            reason: None,
            confirm: None,
            minutes: None,
            channel: Channel::Cli,
            process: None,
        }
    }
}

/// What the daemon found when it made ready to release a grant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Prepared {
    /// The world is as the card showed it. If a copy was planned, this describes it.
    Ready(Option<Value>),
    /// It is not, or the copy failed, for this reason.
    Failed(Withdrawal, String),
}
