//! Decides whether a call needs asking, and what to ask.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Mutex;

use serde_json::Value;

use super::Options;
use super::message::McpCall;
use crate::approval::{EffectClass, Millis, Sender};
use crate::config::Config;
use crate::gateway::call::{asked, from_now, shrink_edit};
use crate::gateway::handover;
use crate::home::Home;
use crate::platform::lock;
use crate::policy::{Annotation, Context, JudgedAs, Tool, Verdict};
use crate::protocol::{Asked, Call};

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
    /// Who asks for what, for a notification.
    pub title: (Sender, EffectClass),
    pub own: Asked,
    /// What the host's hook has asked about the same call.
    pub hooks: Option<Asked>,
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
        let judged_as = JudgedAs::Tool(Tool {
            name: format!("mcp__{server}__{tool}"),
            annotation: self.annotation(tool),
            ..Tool::default()
        });
        let mut own = Call::new(
            Sender::new(format!("mcp:{server}")),
            tool,
            Value::Object(std::mem::take(&mut call.arguments)),
            format!("call {tool} on the MCP server {server}"),
            judged_as,
            self.context.clone(),
        );
        let policy = policy.for_sender(&own.sender);
        let judgement = own.judge(&policy);
        if judgement.verdict == Verdict::Pass {
            return Ok(None);
        }
        let is_plain = judgement.verdict != Verdict::Never && call.responses.is_none();
        let hooks = handover::take(&self.home, tool, &own.args).filter(|_| is_plain);
        if let Some(responses) = call.responses.take() {
            // No argument of the same name may be hidden by these.
            own.args["inputResponses"] = match own.args.get("inputResponses") {
                Some(argument) => Value::from([argument.clone(), responses]),
                None => responses,
            };
        }
        let wait =
            self.options.timeout.or(call.progress_token.is_none().then_some(UNREPORTED_WAIT));
        own.timeout_at = wait.map(from_now);
        own.unattended_ms = Some(self.options.patience);
        let ready = |mut call: Call| {
            shrink_edit(&mut call, &judgement);
            asked(call, |call| call.judge(&policy))
        };
        let title = (own.sender.clone(), own.class(&judgement));
        Ok(Some(Requests { title, own: ready(own), hooks: hooks.map(ready) }))
    }

    fn annotation(&self, tool: &str) -> Option<Annotation> {
        let known = lock(&self.hints);
        let hints = known.annotations.get(tool)?;
        if hints["readOnlyHint"] == true {
            return Some(Annotation::ReadOnly);
        }
        let is_contained = hints["destructiveHint"] == false && hints["openWorldHint"] == false;
        is_contained.then_some(Annotation::Contained)
    }
}
