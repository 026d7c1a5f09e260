//! Why the rules turn a command down. A refusal changes nothing.

use super::{Approval, Millis, NoBatch, RequestId, Via};

/// A command that the rules do not allow.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// No request has this id.
    #[error("unknown request {0}: nothing was asked under that id")]
    Unknown(RequestId),
    /// The request's time ran out.
    #[error("request {} expired before it was answered: the action did not run, and has to be asked again", .0.short())]
    Expired(RequestId),
    /// The request has its verdict.
    #[error("request {} is already decided: {}", .0.request_id.short(), .0.describe())]
    Decided(Box<Approval>),
    /// The id was used for other content.
    #[error("request_id {0} was already used for a different request: use a new id")]
    Conflict(RequestId),
    /// A grant was asked for again when it no longer holds.
    #[error("the grant of request {} is spent, because {why}: ask again under a new id", .request_id.short())]
    Spent {
        /// The granted request.
        request_id: RequestId,
        /// What ended it.
        why: &'static str,
    },
    /// Too many requests are waiting.
    #[error(
        "{limit} requests are already pending {whose}, which is the limit: wait for answers, or withdraw some"
    )]
    TooManyPending {
        /// The limit that was reached.
        limit: usize,
        /// Whose limit it is.
        whose: String,
    },
    /// The reading pause is not over.
    #[error("not yet: the reading pause has {} ms to go", .0.0)]
    TooEarly(Millis),
    /// The card turned into a tutor card after it was shown.
    #[error("this request has become a tutor card since it was shown: show it again")]
    CardChanged,
    /// The word from the target is missing or wrong.
    #[error("this card takes a word from its target: type {0} to approve")]
    NotConfirmed(String),
    /// A batch was chosen where none is offered.
    #[error("no batch is offered, because {}: approve it once, or deny it", .0.explain())]
    NoBatch(NoBatch),
    /// An allowance was chosen or asked for where there can be none.
    #[error(
        "no allowance is offered: one can only cover reading a folder or an .env, a withheld \
         variable, a registry's token, a server, a database's socket or a local database's data"
    )]
    NoAllowance,
    /// The chosen length of a batch is out of range.
    #[error("it can last {0} at most, and has to last some time: choose another length")]
    BadWindow(Millis),
    /// "Routine" was chosen on an ordinary card.
    #[error("only a tutor card can call a class routine: approve it, or deny it")]
    NotTutor,
    /// "Unconfined" was chosen on a card whose action is not confined to its project.
    #[error("this is no confined command, so there is nothing to let out: approve it, or deny it")]
    NotConfined,
    /// A held effect names no confined command of its own trace.
    #[error("held_by: request {} is no granted, confined command of this sender and trace", .0.short())]
    NotHeld(RequestId),
    /// No active batch has this id.
    #[error(
        "no active batch or allowance has the id {0}: `myclaw approvals list` shows those there are"
    )]
    UnknownBatch(String),
    /// Several batches begin with this prefix.
    #[error("more than one batch has an id that begins with {0}: give more of it")]
    AmbiguousBatch(String),
    /// No mute matches.
    #[error("the tutor is not muted for that: `myclaw tutor list` shows the mutes")]
    NotMuted,
}

impl Refusal {
    /// What to tell somebody who comes after this verdict.
    pub fn after(approval: Approval) -> Self {
        match approval.via {
            Via::TimeoutDeny => Self::Expired(approval.request_id),
            _ => Self::Decided(Box::new(approval)),
        }
    }
}
