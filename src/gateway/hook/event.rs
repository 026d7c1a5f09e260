//! What a host writes to a hook, and the ids that follow from it.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::call::bare_patch;
use crate::approval::{Outcome, RequestId, Sender, TraceId};
use crate::protocol::ApprovalRequest;

const EVENT_BYTES_MAX: u64 = 256 << 20;

/// When in the life of a call or a session an event comes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    /// A session begins.
    Start,
    /// A call is about to run.
    Before,
    /// The host is about to ask the person about a call.
    Prompt,
    /// A call has ended.
    After,
}

/// The fields of all three hosts. They add new ones often, which are ignored.
#[derive(Debug, Deserialize)]
pub(super) struct Event {
    pub hook_event_name: String,
    pub session_id: Option<String>,
    #[serde(alias = "prompt_id")]
    turn_id: Option<String>,
    cwd: Option<PathBuf>,
    pub workspace_cwd: Option<PathBuf>,
    pub permission_mode: Option<String>,
    #[serde(default)]
    pub tool_name: String,
    #[serde(default)]
    pub tool_input: Value,
    tool_use_id: Option<String>,
    pub parent_tool_use_id: Option<String>,
    pub tool_target_is_remote: Option<bool>,
    pub mcp_context: Option<McpContext>,
    timestamp: Option<Value>,
    /// It can hold whole files, and is read only for a call that was granted.
    tool_response: Option<Box<RawValue>>,
    is_interrupt: Option<bool>,
}

/// Which MCP tool Gemini CLI calls. Its `tool_name` runs the two names together.
#[derive(Debug, Deserialize)]
pub(super) struct McpContext {
    pub server_name: String,
    pub tool_name: String,
}

/// A UUID that is the same whenever `parts` are.
pub(super) fn derived_id(parts: impl Serialize) -> serde_json::Result<Uuid> {
    let hash = blake3::hash(&serde_json::to_vec(&parts)?);
    let bytes = std::array::from_fn(|index| hash.as_bytes()[index]);
    Ok(uuid::Builder::from_custom_bytes(bytes).into_uuid())
}

impl Event {
    pub(super) fn read(input: impl Read) -> anyhow::Result<Self> {
        let mut bytes = Vec::with_capacity(4096);
        input.take(EVENT_BYTES_MAX + 1).read_to_end(&mut bytes).context("cannot read the event")?;
        ensure!(bytes.len() as u64 <= EVENT_BYTES_MAX, "the call is larger than 256 MiB: split it");
        serde_json::from_slice(&bytes)
            .context("the input is not a hook event, which an agent host sends as one JSON object")
    }

    pub(super) fn moment(&self) -> Option<Moment> {
        Some(match self.hook_event_name.as_str() {
            "SessionStart" => Moment::Start,
            "PreToolUse" | "BeforeTool" => Moment::Before,
            "PermissionRequest" => Moment::Prompt,
            "PostToolUse" | "PostToolUseFailure" | "AfterTool" => Moment::After,
            _ => return None,
        })
    }

    /// The folder that the agent is in now.
    pub(super) fn folder(&self) -> anyhow::Result<&Path> {
        self.cwd.as_deref().filter(|cwd| cwd.is_absolute()).context("the event has no absolute cwd")
    }

    /// The host's name for the call. Codex announces a patch inside a command twice, and the
    /// second time as the child of the first.
    pub(super) fn call_id(&self) -> Option<&str> {
        self.parent_tool_use_id.as_deref().or(self.tool_use_id.as_deref())
    }

    /// Stands for the call's content, and is the same in each event about it.
    pub(super) fn content_id(&self) -> serde_json::Result<Uuid> {
        match self.tool_input["command"].as_str() {
            // Codex trims a command, and adds a description, only in some events.
            Some(text) => derived_id((&self.turn_id, bare_patch(text).unwrap_or(text).trim())),
            None => derived_id((&self.turn_id, &self.tool_name, &self.tool_input)),
        }
    }

    /// One trace for each turn, where the host names turns.
    pub(super) fn trace_id(&self, sender: &Sender) -> Option<TraceId> {
        derived_id((sender, &self.session_id, self.turn_id.as_ref()?)).ok().map(TraceId)
    }

    /// An id under which an event that comes twice gets one card. The content is part of it,
    /// because some models give every call the same id.
    pub(super) fn request_id(
        &self,
        request: &ApprovalRequest,
    ) -> serde_json::Result<Option<RequestId>> {
        if self.call_id().is_none() && self.timestamp.is_none() {
            return Ok(None);
        }
        let call = (&self.session_id, &self.turn_id, self.call_id(), &self.timestamp);
        let content = (&request.sender, &request.tool_name, &request.args, &request.cwd);
        derived_id((call, content)).map(|id| Some(RequestId(id)))
    }

    /// How the call ended, as far as the host says.
    pub(super) fn outcome(&self) -> Outcome {
        let response = self.tool_response.as_ref().map(|raw| serde_json::from_str(raw.get()));
        let response: Value = response.and_then(Result::ok).unwrap_or_default();
        let has_failed = match self.tool_name.as_str() {
            "apply_patch" => response.as_str().is_some_and(|it| !it.starts_with("Exit code: 0")),
            "run_shell_command" => {
                response["llmContent"].as_str().is_some_and(|it| it.contains("\nExit Code: "))
            }
            _ => false,
        };
        let has_error = self.hook_event_name == "AfterTool" && !response["error"].is_null();
        if self.is_interrupt == Some(true) || response["interrupted"] == true {
            Outcome::Stopped
        } else if has_failed || has_error || self.hook_event_name == "PostToolUseFailure" {
            Outcome::Failed
        } else {
            Outcome::Ok
        }
    }
}
