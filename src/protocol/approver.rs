//! The messages of the approver socket.

use serde::{Deserialize, Serialize};

use super::{ApprovalRequest, Notification, Status, methods};
use crate::approval::{
    Approval, Autonomy, BatchGrant, Card, Channel, Choice, Details, EffectClass, Entry, Event,
    Level, Millis, RequestId, Sender, TutorCounter,
};

methods! {
    Approvers "pending": PendingParams => Vec<PendingRequest>;
    Approvers "show": ShowParams => Shown;
    Approvers "decide": DecideParams => Approval;
    Approvers "watch": WatchParams => Empty;
    Approvers "missed": MissedParams => Missed;
    Approvers "status": StatusParams => Status;
    Approvers "autonomy": AutonomyParams => Autonomy;
    Approvers "tutor_list": TutorListParams => Vec<TutorCounter>;
    Approvers "tutor_unmute": UnmuteParams => usize;
    Approvers "shutdown": ShutdownParams => Stopping;
    Both "active_batches": BatchesParams => Vec<BatchGrant>;
    Both "revoke_batch": RevokeParams => BatchGrant;
}

/// The parameters of `watch`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct WatchParams {}

/// The parameters of `missed`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct MissedParams {}

/// The requests that nobody answered in the last day, since the latest answer on this machine.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Missed {
    /// How many there are.
    pub total: usize,
    /// The latest of them, oldest first.
    pub requests: Vec<Settled>,
}

/// The parameters of `status`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct StatusParams {}

/// The parameters of `tutor_list`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct TutorListParams {}

/// The parameters of `shutdown`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct ShutdownParams {}

/// A result that says nothing.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Empty {}

/// The result of `shutdown`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Stopping {
    /// The daemon's process.
    pub pid: u32,
}

/// The parameters of `pending`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct PendingParams {
    /// Leave out the summaries, arguments and paths.
    #[serde(default)]
    pub brief: bool,
}

/// The parameters of `show`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShowParams {
    /// The request.
    pub request_id: RequestId,
}

/// An item of `pending`: the request as recorded, with its ids and times filled in.
pub type PendingRequest = ApprovalRequest;

/// The result of `show`. The pause starts when it is made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shown {
    /// What `decide` takes. It is good for this approver and this card alone.
    pub ticket: String,
    /// How long an approval has to wait.
    pub pause_ms: Millis,
    /// The answers on offer.
    pub choices: Vec<Choice>,
    /// Whether it is a tutor card.
    pub tutor: bool,
    /// The word that an approval has to give as `confirm`.
    pub confirm_word: Option<String>,
    /// The word that the choice `unconfined` has to give, where that is offered.
    #[serde(default)]
    pub unconfined_word: Option<String>,
    /// What to show.
    pub card: Card,
}

/// The parameters of `decide`. Who decides is never among them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DecideParams {
    /// From `show`.
    pub ticket: String,
    /// The answer.
    pub choice: Choice,
    /// Why. The requester gets it.
    pub reason: Option<String>,
    /// The word that the person typed.
    pub confirm: Option<String>,
    /// The length of the batch, if not the default.
    pub minutes: Option<u64>,
    /// Where the person answered, if not in a terminal.
    pub channel: Option<Channel>,
}

impl DecideParams {
    /// A plain answer.
    pub fn new(ticket: impl Into<String>, choice: Choice) -> Self {
        Self {
            ticket: ticket.into(),
            choice,
            reason: None,
            confirm: None,
            minutes: None,
            channel: None,
        }
    }
}

/// The parameters of `active_batches`. An approver can leave the sender out, to see everybody's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BatchesParams {
    /// Whose.
    pub sender: Option<Sender>,
}

/// The parameters of `revoke_batch`, whose result is the `BatchGrant` that it ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RevokeParams {
    /// Whose batch it is. An approver can leave this out.
    pub sender: Option<Sender>,
    /// Its id, or any unique prefix of that.
    pub batch_id: String,
}

/// The parameters of `autonomy`, whose result is the [`Autonomy`] that then holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AutonomyParams {
    /// The new level. Without one, nothing changes.
    pub level: Option<Level>,
    /// The one sender to change. Without one, all are.
    pub sender: Option<Sender>,
}

/// The parameters of `tutor_unmute`, whose result is how many mutes it ended.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnmuteParams {
    /// Only this sender's.
    pub sender: Option<Sender>,
    /// Only this class's.
    pub effect_class: Option<EffectClass>,
}

/// What a connection is told after it has called `watch`, as the parameters of `notice`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Notice {
    /// A request needs a person.
    Pending {
        /// The request.
        request_id: RequestId,
        /// Who asks.
        sender: Sender,
    },
    /// A request has its verdict, whether or not it ever needed a person.
    Settled(Box<Settled>),
    /// The reader fell behind and lost notices. It should call `pending`.
    Missed {
        /// How many.
        count: u64,
    },
}

impl Notification for Notice {
    const NAME: &'static str = "notice";
}

/// A verdict, with enough of its request for one line about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settled {
    /// The verdict.
    pub approval: Approval,
    /// Who asked.
    pub sender: Sender,
    /// For what.
    pub effect_class: EffectClass,
    /// The command, else the tool with its targets or summary. It is escaped, and cut if long.
    pub what: String,
}

impl Settled {
    /// The verdict of the request that `asked` records.
    pub fn of(approval: Approval, asked: &Entry) -> Option<Self> {
        let Event::Pending(request) = &asked.event else { return None };
        let details = asked.details.as_ref().and_then(Details::request).cloned();
        Some(Self {
            approval,
            sender: request.sender.clone(),
            effect_class: request.effect_class.name.clone(),
            what: details.unwrap_or_default().headline(request),
        })
    }
}
