//! How myclaw's own gateways ask: with the raw call and its context, for the daemon to judge.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{ApprovalRequest, Method, PathChange, RpcError, methods, params};
use crate::approval::{
    Approval, Confinement, EffectClass, Millis, Reach, RequestId, Sender, Timestamp, TraceId,
};
use crate::policy::{AgentPlaces, Context, JudgedAs, Judgement, Policy, Target, Verdict};

methods! {
    Agents "call": Call => Approval;
}

/// The parameters of `call`. Fields with no comment mean what they do in an [`ApprovalRequest`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "`ApprovalRequest` describes them")]
pub struct Call {
    pub sender: Sender,
    pub tool_name: String,
    /// The tool's input, which the card shows.
    pub args: Value,
    pub summary: String,
    /// How the policy reads `args`.
    pub judged_as: JudgedAs,
    /// Where it is made, and what will read a command.
    pub context: Context,
    /// What will hold the agent's commands.
    pub confinement: Confinement,
    /// The places that its environment names.
    pub places: AgentPlaces,
    pub request_id: Option<RequestId>,
    pub trace_id: Option<TraceId>,
    pub protect: Vec<PathBuf>,
    pub no_batch: Option<String>,
    pub unconfined: bool,
    pub wants_token: bool,
    pub host: Option<String>,
    pub host_asks_too: bool,
    /// It came to the host's shell with no hook before it, as what a person types after `!` does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unannounced: bool,
    pub session: Option<String>,
    pub subagent: Option<String>,
    pub turn_label: Option<String>,
    pub timeout_at: Option<Timestamp>,
    pub unattended_ms: Option<Millis>,
    pub notify: bool,
}

impl Call {
    /// A call that this process makes in `context`, with no confinement.
    pub fn new(
        sender: Sender,
        tool_name: impl Into<String>,
        args: Value,
        summary: String,
        judged_as: JudgedAs,
        context: Context,
    ) -> Self {
        Self {
            sender,
            tool_name: tool_name.into(),
            args,
            summary,
            judged_as,
            context,
            confinement: Confinement::Off,
            places: AgentPlaces::from_env(),
            request_id: None,
            trace_id: None,
            protect: Vec::new(),
            no_batch: None,
            unconfined: false,
            wants_token: false,
            host: None,
            host_asks_too: false,
            is_unannounced: false,
            session: None,
            subagent: None,
            turn_label: None,
            timeout_at: None,
            unattended_ms: None,
            notify: false,
        }
    }

    /// What `policy` makes of it. A command that asks to be let out is judged as unconfined.
    pub fn judge(&self, policy: &Policy) -> Judgement {
        let confinement = if self.unconfined { Confinement::Off } else { self.confinement };
        policy.analyse(&self.judged_as, &self.args, &self.context).weigh(confinement)
    }

    /// The class that names it. A call that passes has no effect to be named by: it goes by its
    /// tool where a host asks about it, and by its program where a person runs it.
    pub fn class(&self, judgement: &Judgement) -> EffectClass {
        let program = judgement.programs.first().filter(|_| self.no_batch.is_none());
        let tool = || EffectClass::new(format!("tool_call:{}", self.tool_name));
        judgement.classes.first().or(program).cloned().unwrap_or_else(tool)
    }

    /// Whether it passes, and does less than any command that the project's batch covers.
    pub(crate) fn only_reads(&self, judgement: &Judgement) -> bool {
        let is_reader = matches!(&self.judged_as, JudgedAs::Tool(tool)
            if matches!(tool.name.as_str(), "Read" | "Grep" | "Glob"));
        judgement.verdict == Verdict::Pass
            && self.confinement == Confinement::Kernel
            && (is_reader || judgement.reach == Some(Reach::ReadOnly))
    }

    /// The request that states `judgement` of it.
    pub(crate) fn into_request(self, judgement: &Judgement) -> ApprovalRequest {
        let class = self.class(judgement);
        let change =
            |Target { path, change }: &Target| PathChange { path: path.clone(), change: *change };
        // Whoever checks the request finds a command's paths in its text.
        let changes = judgement.targets.iter().filter(|_| !judgement.is_command).map(change);
        ApprovalRequest {
            args: match self.args {
                Value::Object(fields) => fields,
                Value::Null => Map::new(),
                other => Map::from_iter([("input".to_owned(), other)]),
            },
            changes: changes.collect(),
            confinement: Some(self.confinement),
            cwd: Some(self.context.cwd),
            extra_classes: judgement.classes.iter().skip(1).cloned().collect(),
            host: self.host,
            host_asks_too: self.host_asks_too,
            no_batch: self.no_batch.or_else(|| judgement.no_batch.clone()),
            notify: self.notify,
            project: Some(self.context.project),
            protect: self.protect,
            request_id: self.request_id,
            session: self.session,
            shell: Some(self.context.shell),
            subagent: self.subagent,
            timeout_at: self.timeout_at,
            trace_id: self.trace_id,
            turn_label: self.turn_label,
            unattended_ms: self.unattended_ms,
            unconfined: self.unconfined,
            wants_token: self.wants_token,
            ..ApprovalRequest::new(
                self.sender,
                self.tool_name,
                class,
                self.summary,
                judgement.reversibility,
                judgement.risk,
            )
        }
    }
}

/// Either way of asking for a verdict.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Asked {
    /// A raw call, which the daemon judges.
    Call(Call),
    /// A requester's own account of its action, which the daemon checks.
    Claim(ApprovalRequest),
}

impl From<ApprovalRequest> for Asked {
    fn from(request: ApprovalRequest) -> Self {
        Self::Claim(request)
    }
}

impl Asked {
    /// Reads the parameters of `method`, if that is one of the two.
    pub fn read(method: &str, value: &RawValue) -> Option<Result<Self, RpcError>> {
        match method {
            Call::NAME => Some(params(value).map(Self::Call)),
            ApprovalRequest::NAME => Some(params(value).map(Self::Claim)),
            _ => None,
        }
    }

    /// Its id, which is made up now if it has none.
    pub(crate) fn ensure_id(&mut self) -> RequestId {
        let (Self::Call(Call { request_id, .. }) | Self::Claim(ApprovalRequest { request_id, .. })) =
            self;
        *request_id.get_or_insert_with(|| RequestId(uuid::Uuid::new_v4()))
    }
}
