//! A host's tool call, in the spelling that the policy and the daemon read.

use std::path::{Component, Path, PathBuf};

use anyhow::ensure;
use serde_json::{Value, json};
use uuid::Uuid;

use super::event::{HookEvent, derived_id};
use super::hosts::Adapter;
use crate::approval::STOCK_SUMMARIES;
use crate::approval::Sender;
use crate::gateway::call::first_line;
use crate::policy::{Context, JudgedAs, Tool};
use crate::protocol::Call;

const SUMMARY_CHARS_MAX: usize = 300;

/// The tool that stands in for those that change nothing outside their host.
pub(super) const BOOKKEEPING: &str = "TodoWrite";

pub(super) struct ToolCall {
    /// The host's name for the tool.
    pub tool: String,
    /// Claude Code's name for it, which the policy goes by.
    pub judged_as: String,
    pub input: Value,
    /// What the policy judges, where that is not the input itself. A list stands for several calls.
    pub equivalent: Option<Value>,
    pub cwd: PathBuf,
    /// The agent's own account.
    pub description: Option<String>,
    /// Its paths are on another machine.
    pub is_remote: bool,
}

impl ToolCall {
    fn new(tool: &str, input: Value, cwd: PathBuf) -> Self {
        let (tool, judged_as) = (tool.to_owned(), tool.to_owned());
        Self { tool, judged_as, input, cwd, equivalent: None, description: None, is_remote: false }
    }

    pub(super) fn of(adapter: &dyn Adapter, event: &HookEvent) -> anyhow::Result<Self> {
        ensure!(!event.tool_name.is_empty(), "the event names no tool");
        let mut call =
            Self::new(&event.tool_name, event.tool_input.clone(), event.folder()?.to_owned());
        match &event.mcp_context {
            Some(mcp) => call.judged_as = format!("mcp__{}__{}", mcp.server_name, mcp.tool_name),
            None => adapter.translate(&mut call, event)?,
        }
        Ok(call)
    }

    /// A command that reached the shell with no event.
    pub(super) fn shell(command: &str, cwd: PathBuf) -> Self {
        Self::new("Bash", json!({ "command": command }), cwd)
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.input.get(key)?.as_str()
    }

    pub(super) fn take_text(&mut self, key: &str) -> Option<String> {
        let text = self.text(key).map(str::to_owned);
        self.input.as_object_mut()?.shift_remove(key);
        text
    }

    /// The text for the shell, if this is a command.
    pub(super) fn command(&self) -> Option<&str> {
        self.text("command").filter(|_| matches!(self.judged_as.as_str(), "Bash" | "Monitor"))
    }

    /// Stands for the call's content, and is the same in each event about it.
    pub(super) fn content(&self) -> Uuid {
        match self.command() {
            Some(command) => derived_id(command.trim()),
            None => derived_id((&self.tool, &self.input)),
        }
    }

    /// The call as the daemon is sent it.
    pub(super) fn to_call(&self, sender: Sender, context: Context) -> Call {
        let mut args = self.input.clone();
        // Under `command`, a card would show it as shell text.
        if let Some(fields) = args.as_object_mut().filter(|_| self.judged_as == "apply_patch")
            && let Some(patch) = fields.shift_remove("command")
        {
            fields.insert("patch".to_owned(), patch);
        }
        let inputs = self.equivalent.clone().map(|equivalent| match equivalent {
            Value::Array(several) => several,
            one => vec![one],
        });
        let (name, is_remote) = (self.judged_as.clone(), self.is_remote);
        let tool = Tool { name, inputs, is_remote, annotation: None };
        Call::new(sender, &self.tool, args, self.summary(), JudgedAs::Tool(tool), context)
    }

    fn summary(&self) -> String {
        let described = self.description.as_ref();
        let described = described.and_then(|text| first_line(text, SUMMARY_CHARS_MAX));
        let kind = if self.command().is_some() { "Bash" } else { &self.judged_as };
        let stock = STOCK_SUMMARIES.iter().find(|(tool, _)| *tool == kind);
        let stock = stock.map(|(_, words)| (*words).to_owned());
        described.or(stock).unwrap_or_else(|| format!("call {}", self.tool))
    }
}

/// The path that Node.js makes of `given`: it drops `..` without looking at the disk, and takes `~`
/// for a name.
pub(super) fn join_as_text(cwd: &Path, given: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in cwd.join(given).components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            part => path.push(part),
        }
    }
    path
}
