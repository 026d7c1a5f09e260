//! What a host writes to a hook, and the ids that follow from it.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::approval::RequestId;
use crate::protocol::Call;

const EVENT_BYTES_MAX: u64 = 256 << 20;

/// When in the life of a session, a turn or a call an event comes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    SessionStart,
    /// The person has sent a prompt.
    TurnStart,
    /// A call is about to run.
    Before,
    /// The host is about to ask the person about a call.
    Question,
    /// A call has ended.
    After,
    /// The agent has finished its answer.
    TurnEnd,
}

/// The fields of all hosts. They add new ones often, which are ignored.
#[derive(Debug, Deserialize)]
pub(super) struct HookEvent {
    pub hook_event_name: String,
    pub session_id: Option<String>,
    #[serde(alias = "prompt_id")]
    pub turn_id: Option<String>,
    pub prompt: Option<String>,
    pub agent_id: Option<String>,
    pub agent_type: Option<String>,
    pub transcript_path: Option<PathBuf>,
    cwd: Option<PathBuf>,
    pub workspace_cwd: Option<PathBuf>,
    pub permission_mode: Option<String>,
    #[serde(default)]
    pub tool_name: String,
    #[serde(default)]
    pub tool_input: Value,
    pub tool_use_id: Option<String>,
    pub parent_tool_use_id: Option<String>,
    pub tool_target_is_remote: Option<bool>,
    pub mcp_context: Option<McpContext>,
    timestamp: Option<Value>,
    /// It can hold whole files, and is read only for a call that was granted.
    tool_response: Option<Box<RawValue>>,
    pub is_interrupt: Option<bool>,
}

/// Which MCP tool is called, where `tool_name` runs the two names together.
#[derive(Debug, Deserialize)]
pub(super) struct McpContext {
    pub server_name: String,
    pub tool_name: String,
}

/// A UUID that is the same whenever `parts` are.
pub(super) fn derived_id(parts: impl Serialize) -> Uuid {
    let hash = blake3::hash(&serde_json::to_vec(&parts).expect("the parts are text and JSON"));
    let bytes = std::array::from_fn(|index| hash.as_bytes()[index]);
    uuid::Builder::from_custom_bytes(bytes).into_uuid()
}

impl HookEvent {
    pub(super) fn read(input: impl Read) -> anyhow::Result<Self> {
        let mut bytes = Vec::with_capacity(4096);
        input.take(EVENT_BYTES_MAX + 1).read_to_end(&mut bytes).context("cannot read the event")?;
        ensure!(bytes.len() as u64 <= EVENT_BYTES_MAX, "the call is larger than 256 MiB: split it");
        serde_json::from_slice(&bytes)
            .context("the input is not a hook event, which an agent host sends as one JSON object")
    }

    /// The folder that the agent is in now.
    pub(super) fn folder(&self) -> anyhow::Result<&Path> {
        self.cwd.as_deref().filter(|cwd| cwd.is_absolute()).context("the event has no absolute cwd")
    }

    /// The host's name for the call. A call that is announced again as its own child keeps it.
    pub(super) fn call_id(&self) -> Option<&str> {
        self.parent_tool_use_id.as_deref().or(self.tool_use_id.as_deref())
    }

    /// The subagent that makes the call, by its kind and the start of its id.
    pub(super) fn subagent(&self) -> Option<String> {
        let id = self.agent_id.as_deref()?;
        Some(format!("{} ({id:.8})", self.agent_type.as_deref().unwrap_or("subagent")))
    }

    /// What the tool gave back.
    pub(super) fn response(&self) -> Value {
        let response = self.tool_response.as_ref().map(|raw| serde_json::from_str(raw.get()));
        response.and_then(Result::ok).unwrap_or_default()
    }

    /// An id under which an event that comes twice gets one card. The content is part of it,
    /// because some models give every call the same id.
    pub(super) fn request_id(&self, call: &Call) -> Option<RequestId> {
        let name = (&self.session_id, &self.turn_id, self.call_id(), &self.timestamp);
        let cwd = call.context.cwd.to_string_lossy();
        let content = (&call.sender, &call.tool_name, &call.args, cwd);
        let is_named = self.call_id().is_some() || self.timestamp.is_some();
        is_named.then(|| RequestId(derived_id((name, content))))
    }

    /// Stands for the host's name for the turn.
    pub(super) fn turn(&self) -> Uuid {
        derived_id(&self.turn_id)
    }
}
