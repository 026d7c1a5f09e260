//! Decides whether a call needs asking, and what to ask.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Context as _;
use serde_json::{Map, Value};

use super::Options;
use super::message::McpCall;
use crate::approval::{Millis, Reversibility, Risk, Sender};
use crate::config::Config;
use crate::gateway::call::{from_now, request};
use crate::gateway::handover;
use crate::home::Home;
use crate::platform::lock;
use crate::policy::{Assessment, Context, Verdict};
use crate::protocol::ApprovalRequest;

/// Many clients give a call up after a minute, and need not say so. A grant after that would run
/// what nobody waits for. One that asks for progress is kept waiting by it, or cancels.
const UNREPORTED_WAIT: Millis = Millis::seconds(55);

pub(super) struct Judge {
    home: Home,
    context: Context,
    options: Options,
    hints: Mutex<Hints>,
}

/// What there is to ask about a call.
pub(super) struct Requests {
    pub own: ApprovalRequest,
    /// What the host's hook has asked about the same call.
    pub hooks: Option<ApprovalRequest>,
}

/// What a trusted server says about its tools.
#[derive(Default)]
struct Hints {
    awaited_lists: HashSet<Value>,
    annotations: HashMap<String, Value>,
}

impl Judge {
    pub(super) fn new(home: Home, cwd: PathBuf, options: Options) -> Self {
        Self { home, context: Context::at(cwd), options, hints: Mutex::default() }
    }

    pub(super) fn home(&self) -> &Home {
        &self.home
    }

    /// Notes that the response with this id lists tools.
    pub(super) fn expect_list(&self, id: Value) {
        if self.options.trusts_annotations {
            lock(&self.hints).awaited_lists.insert(id);
        }
    }

    /// Takes the annotations from a line of the server's, or forgets them if they have changed.
    pub(super) fn learn(&self, line: &[u8]) {
        if !self.options.trusts_annotations {
            return;
        }
        let message: Value = serde_json::from_slice(line).unwrap_or_default();
        let mut hints = lock(&self.hints);
        if message["method"] == "notifications/tools/list_changed" {
            hints.annotations.clear();
        } else if message["method"].is_null() && hints.awaited_lists.remove(&message["id"]) {
            let tools = message["result"]["tools"].as_array().into_iter().flatten();
            let named =
                |tool: &Value| Some((tool["name"].as_str()?.into(), tool["annotations"].clone()));
            hints.annotations.extend(tools.filter_map(named));
        }
    }

    /// The requests for a call, or `None` if it passes. It takes the call's arguments.
    pub(super) fn judge(&self, call: &mut McpCall) -> anyhow::Result<Option<Requests>> {
        // A proxy runs for days, and has to follow the configuration as the daemon does.
        let policy = Config::load(&self.home)?.policy(&self.home)?;
        let (server, tool) = (&self.options.name, &call.tool);
        let name = format!("mcp__{server}__{tool}");
        let arguments = Value::Object(std::mem::take(&mut call.arguments));
        let mut assessment = policy.assess_call(&name, &arguments, &self.context);
        self.heed_annotations(tool, &mut assessment);
        if assessment.verdict == Verdict::Pass {
            return Ok(None);
        }
        let is_plain = assessment.verdict != Verdict::Never && call.responses.is_none();
        let hooks = handover::take(&self.home, tool, &arguments).filter(|_| is_plain);
        let mut args = if let Value::Object(args) = arguments { args } else { Map::new() };
        if let Some(responses) = call.responses.take() {
            let key = "inputResponses".to_owned();
            // No argument of the same name may be hidden by these.
            let both = args.remove(&key).map(|argument| Value::from([argument, responses.clone()]));
            args.insert(key, both.unwrap_or(responses));
        }
        let sender = Sender::new(format!("mcp:{server}"));
        let summary = format!("call {tool} on the MCP server {server}");
        let mut request = request(sender, tool, args, &summary, &assessment, &self.context)
            .context("the policy gave the call no class")?;
        let wait =
            self.options.timeout.or(call.progress_token.is_none().then_some(UNREPORTED_WAIT));
        request.timeout_at = wait.map(from_now);
        request.unattended_ms = Some(self.options.patience);
        let hooks = hooks.map(|hooks| ApprovalRequest { args: request.args.clone(), ..hooks });
        Ok(Some(Requests { own: request, hooks }))
    }

    /// Lowers the gate only for a call about which the policy found nothing at all.
    fn heed_annotations(&self, tool: &str, assessment: &mut Assessment) {
        let is_unknown = assessment.verdict == Verdict::Ask
            && (assessment.reversibility, assessment.risk)
                == (Reversibility::Irreversible, Risk::Medium)
            && assessment.classes.len() == 1
            && assessment.no_batch.is_none();
        match lock(&self.hints).annotations.get(tool).filter(|_| is_unknown) {
            Some(hints) if hints["readOnlyHint"] == true => assessment.verdict = Verdict::Pass,
            Some(hints) if hints["destructiveHint"] == false && hints["openWorldHint"] == false => {
                assessment.reversibility = Reversibility::ReversibleWithCost;
            }
            _ => {}
        }
    }
}
