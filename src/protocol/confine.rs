//! The messages by which an executor takes over a granted command.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Standing, methods};
use crate::approval::{
    Change, Channel, EffectClass, ExtraReach, Reach, RequestId, Sender, TraceId,
};
use crate::undo::JournalPlan;

methods! {
    Agents "redeem": RedeemParams => Grant;
    Agents "attach": AttachParams => Standing;
}

/// The parameters of `redeem`. A token works once, and for the command that was granted.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RedeemParams {
    /// From the `Approval` of a request with `wants_token`.
    pub token: String,
    /// What is about to run: see [`ApprovalRequest::command`](super::ApprovalRequest::command).
    pub command: String,
}

/// What an executor has to know of a granted command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// Its request.
    pub request_id: RequestId,
    /// Its trace, which its held effects join.
    pub trace_id: TraceId,
    /// Who asked.
    pub sender: Sender,
    /// Where the request came from.
    pub channel: Channel,
    /// The folder that its card showed, resolved. It must run there.
    pub cwd: PathBuf,
    /// The root of its project.
    pub project: PathBuf,
    /// How far it may go.
    pub reach: Reach,
    /// The paths that its card showed, resolved. A link is there with the place that it leads to.
    pub targets: Vec<(PathBuf, Change)>,
    /// Whether a person saw that card, which a batch may have answered instead.
    #[serde(default)]
    pub is_seen: bool,
    /// The protected folders that its card showed, resolved.
    pub protect: Vec<PathBuf>,
    /// What the rules of its programs add.
    #[serde(rename = "allowance")]
    pub extra_reach: ExtraReach,
    /// The classes of its sender's allowances in this project, and those of that kind on its card.
    #[serde(default)]
    pub allowed: Vec<EffectClass>,
    /// Where its changes are saved, if its reach is the project.
    pub journal: Option<JournalPlan>,
}

/// The parameters of `attach`, which makes the connection the one that is told to `stop` a granted
/// action that has not finished.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AttachParams {
    /// The action's request.
    pub request_id: RequestId,
}
