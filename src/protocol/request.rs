//! The messages of the agent socket.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::{Notification, RpcError, methods};
use crate::approval::{
    Approval, BatchKind, Change, Channel, Confinement, EffectClass, Millis, RequestId,
    Reversibility, Risk, Sender, Timestamp, TraceId,
};
use crate::policy::Dialect;

methods! {
    Agents "request": ApprovalRequest => Approval;
    Agents "withdraw": WithdrawParams => Approval;
}

const NAME_BYTES_MAX: usize = 512;
const CLASS_BYTES_MAX: usize = 4096;
const CLASSES_MAX: usize = 64;

/// The parameters of `request`.
///
/// Stored fingerprints are digests of its JSON. So its fields keep their alphabetical order, and a
/// new one is left out while it has its default.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApprovalRequest {
    /// Its arguments. The daemon itself reads paths, `command`, `argv` and edits from them.
    #[serde(default, deserialize_with = "or_default")]
    pub args: Map<String, Value>,
    /// The paths that it touches, each with what it does there.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<PathChange>,
    /// Where it comes from.
    pub channel: Channel,
    /// What will hold its commands. Without it, the requester has an executor of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confinement: Option<Confinement>,
    /// The folder that relative paths start from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    /// The paths that it deletes, for an action that writes others.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub deletes: Vec<PathBuf>,
    /// The class that names the action.
    pub effect_class: EffectClass,
    /// The executor can reverse the effects that saved files do not cover.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub executor_reverses: bool,
    /// Its further effects.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub extra_classes: Vec<EffectClass>,
    /// The running command that tried this effect, and waits for the verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_by: Option<RequestId>,
    /// The agent host, such as `claude`, whose hook sends this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// A rule of the person's own makes the agent host ask as well.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub host_asks_too: bool,
    /// Why the requester wants a card for this whatever batches there are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_batch: Option<String>,
    /// Send a [`Waiting`] notification if the request has to wait for a person.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub notify: bool,
    /// There is no action: it only asks for a batch of this length on its classes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opens_batch_ms: Option<Millis>,
    /// The kind of that batch, if it is not an ordinary one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opens_kind: Option<BatchKind>,
    /// The project that a command is judged in, if it is not that of `cwd`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,
    /// Folders to save for undo, whatever the action does.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub protect: Vec<PathBuf>,
    /// Names the request, so that it can be asked again safely. The daemon makes one up if need be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<RequestId>,
    /// When it was asked. The daemon goes by its own clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_at: Option<Timestamp>,
    /// How far it can be taken back.
    pub reversibility: Reversibility,
    /// How much harm it can do.
    pub risk: Risk,
    /// Who asks.
    pub sender: Sender,
    /// The agent host's name for the conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The shell that will read `args.command`, if it is not bash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shell: Option<Dialect>,
    /// The subagent that asks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
    /// The requester's account, in one line.
    pub summary: String,
    /// The paths that it changes.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<PathBuf>,
    /// When to give up. It can shorten the channel's timeout, never lengthen it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_at: Option<Timestamp>,
    /// The tool that would run.
    pub tool_name: String,
    /// The piece of work that it belongs to. Without one it is a trace of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<TraceId>,
    /// The first line of the person's prompt that began this trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn_label: Option<String>,
    /// Withdraw the request once no approver has been reachable for this long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unattended_ms: Option<Millis>,
    /// The command is to leave its confinement or its host's sandbox. Only a person allows that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unconfined: bool,
    /// A grant is to come with a token, for the executor to `redeem`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wants_token: bool,
}

/// A path, and what an action does there.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PathChange {
    /// What is done there.
    pub change: Change,
    /// Absolute, or from `cwd`.
    pub path: PathBuf,
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

impl ApprovalRequest {
    /// A request on the `cli` channel with no arguments, for a gateway to fill in.
    pub fn new(
        sender: Sender,
        tool_name: impl Into<String>,
        effect_class: EffectClass,
        summary: impl Into<String>,
        reversibility: Reversibility,
        risk: Risk,
    ) -> Self {
        Self {
            request_id: None,
            trace_id: None,
            sender,
            channel: Channel::Cli,
            tool_name: tool_name.into(),
            args: Map::new(),
            effect_class,
            summary: summary.into(),
            reversibility,
            risk,
            requested_at: None,
            timeout_at: None,
            cwd: None,
            targets: Vec::new(),
            extra_classes: Vec::new(),
            deletes: Vec::new(),
            protect: Vec::new(),
            project: None,
            no_batch: None,
            executor_reverses: false,
            host: None,
            unattended_ms: None,
            notify: false,
            changes: Vec::new(),
            confinement: None,
            shell: None,
            unconfined: false,
            wants_token: false,
            held_by: None,
            opens_batch_ms: None,
            opens_kind: None,
            turn_label: None,
            session: None,
            subagent: None,
            host_asks_too: false,
        }
    }

    /// Every class, the main one first.
    pub fn classes(&self) -> impl Iterator<Item = &EffectClass> + Clone {
        std::iter::once(&self.effect_class).chain(&self.extra_classes)
    }

    /// The text that a token is tied to: `args.command`, or else `args.argv` as JSON.
    pub fn command(&self) -> Option<String> {
        let text = self.args.get("command").and_then(Value::as_str).map(str::to_owned);
        text.or_else(|| self.args.get("argv").map(Value::to_string))
    }

    /// Checks what the types do not.
    pub fn validate(&self) -> Result<(), RpcError> {
        let names = [
            ("sender", self.sender.as_str(), NAME_BYTES_MAX),
            ("tool_name", &self.tool_name, NAME_BYTES_MAX),
        ];
        let classes = self.classes().map(|class| ("effect_class", class.as_str(), CLASS_BYTES_MAX));
        for (field, text, limit) in names.into_iter().chain(classes) {
            if text.trim().is_empty() || text.len() > limit {
                return Err(RpcError::invalid(format!(
                    "{field}: give from 1 to {limit} bytes of text"
                )));
            }
        }
        // A mask would make two senders one, and each would get the other's batches.
        if self.sender.as_str().split(':').any(|part| crate::text::mask(part) != part) {
            return Err(RpcError::invalid(
                "sender: it looks like a secret, and cannot be recorded; use a name",
            ));
        }
        let paths = [&self.targets, &self.deletes, &self.protect];
        let has_action = !self.args.is_empty()
            || !self.changes.is_empty()
            || paths.iter().any(|paths| !paths.is_empty());
        if self.opens_batch_ms.is_some() && has_action {
            return Err(RpcError::invalid(
                "opens_batch_ms: such a request has no action, so leave out its arguments and paths",
            ));
        }
        if self.opens_kind.is_some() && self.opens_batch_ms.is_none() {
            return Err(RpcError::invalid("opens_kind: give its length in opens_batch_ms"));
        }
        if self.extra_classes.len() > CLASSES_MAX {
            return Err(RpcError::invalid(format!(
                "extra_classes: the limit is {CLASSES_MAX}; split the action up"
            )));
        }
        match [&self.cwd, &self.project]
            .into_iter()
            .flatten()
            .find(|dir| dir.is_relative() && !dir.starts_with("~"))
        {
            Some(dir) => Err(RpcError::invalid(format!(
                "cwd and project must be absolute paths, not {dir:?}"
            ))),
            None => Ok(()),
        }
    }
}

/// The parameters of `withdraw`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WithdrawParams {
    /// The request.
    pub request_id: RequestId,
}

/// The `waiting` notification: the request is on record, and needs a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    /// The request.
    pub request_id: RequestId,
    /// Its trace.
    pub trace_id: TraceId,
    /// When it times out.
    pub timeout_at: Timestamp,
    /// Whether some approver is watching.
    pub attended: bool,
}

impl Notification for Waiting {
    const NAME: &'static str = "waiting";
}
