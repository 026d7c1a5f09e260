//! The agent hosts, and how each is answered.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::event::Moment;
use crate::approval::{Millis, Sender};
use crate::text::mask;

/// A longer path would not fit into a sender.
const PROJECT_BYTES_MAX: usize = 400;

crate::words! {
    /// A program that runs an agent, and its hooks.
    Host {
        /// Claude Code.
        Claude = "claude",
        /// Codex CLI.
        Codex = "codex",
        /// Gemini CLI.
        Gemini = "gemini",
    }
}

/// What a hook says about a call.
#[must_use]
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Answer {
    /// The host's own rules decide.
    Abstain,
    /// It was granted, in this way.
    Allow(String),
    /// It must not run, and the model is told this.
    Deny(String),
}

impl Host {
    /// The name that its makers give it.
    pub fn title(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
        }
    }

    /// A deadline that ends before the timeout of a hook whose settings give none.
    pub fn default_deadline(self) -> Millis {
        Millis::seconds(if self == Self::Gemini { 45 } else { 570 })
    }

    /// The folder in which the agent started, where the host says.
    pub(super) fn project_variable(self) -> Option<PathBuf> {
        // Gemini CLI sets a variable too, but only ever to the event's own `cwd`.
        let folder = std::env::var_os("CLAUDE_PROJECT_DIR").filter(|_| self == Self::Claude)?;
        Some(PathBuf::from(folder)).filter(|folder| folder.is_absolute())
    }

    /// Who asks for this host in `project`, such as `claude:~/code/shop`.
    pub(super) fn sender(self, project: &Path, home: &Path) -> Sender {
        let short = project.strip_prefix(home).map(|rest| Path::new("~").join(rest));
        let name = short.as_deref().unwrap_or(project).to_string_lossy();
        let name = name.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(&name);
        if name.len() <= PROJECT_BYTES_MAX {
            return Sender::new(format!("{self}:{name}"));
        }
        let end = &name[name.ceil_char_boundary(name.len() - PROJECT_BYTES_MAX)..];
        Sender::new(format!("{self}:{:.16}…{end}", blake3::hash(name.as_bytes()).to_hex()))
    }

    /// What to print, if anything.
    pub(super) fn reply(self, moment: Moment, answer: &Answer) -> Option<Value> {
        let (decision, reason) = match answer {
            Answer::Abstain => return None,
            Answer::Allow(reason) => ("allow", mask(reason)),
            Answer::Deny(reason) => ("deny", mask(reason)),
        };
        let is_allow = matches!(answer, Answer::Allow(_));
        let specific = match (self, moment) {
            (Self::Gemini, _) => return Some(json!({ "decision": decision, "reason": reason })),
            (_, Moment::Prompt) if is_allow => {
                json!({ "hookEventName": "PermissionRequest", "decision": { "behavior": "allow" } })
            }
            (_, Moment::Prompt) => json!({
                "hookEventName": "PermissionRequest",
                "decision": { "behavior": "deny", "message": reason },
            }),
            // Codex takes a bare `allow` for a failure of the hook.
            (Self::Codex, _) if is_allow => return None,
            _ => json!({
                "hookEventName": "PreToolUse",
                "permissionDecision": decision,
                "permissionDecisionReason": reason,
            }),
        };
        Some(json!({ "hookSpecificOutput": specific }))
    }
}
