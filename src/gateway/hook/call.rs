//! A host's tool call, in the spelling that the policy and the daemon read.

use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use serde_json::{Map, Value, json};

use super::event::Event;
use super::{Host, gemini};
use crate::approval::{Reversibility, Sender};
use crate::gateway::call::request;
use crate::policy::{Assessment, Context, Policy};
use crate::protocol::ApprovalRequest;

pub(super) struct Call {
    /// The host's name for the tool.
    pub tool: String,
    /// Claude Code's name for it, which the policy goes by.
    pub judged_as: String,
    pub input: Value,
    /// What the policy judges, where that is not the input itself. It stands for the whole call.
    pub equivalent: Option<Value>,
    pub cwd: PathBuf,
    /// The agent's own account.
    pub description: Option<String>,
    /// Its paths are on another machine.
    is_remote: bool,
}

/// The patch in a command that does nothing but hand it to `apply_patch`, letter for letter.
pub(super) fn bare_patch(command: &str) -> Option<&str> {
    let (head, rest) = command.trim().split_once('\n')?;
    let (body, closing) = rest.rsplit_once('\n')?;
    let tag = head.strip_prefix("apply_patch")?.trim_start_matches(' ').strip_prefix("<<")?;
    let tag = tag.trim_matches(' ');
    let is_quoted = [format!("'{closing}'"), format!("\"{closing}\"")].iter().any(|it| it == tag);
    let is_literal = is_quoted || tag == closing && !body.contains(['$', '`', '\\']);
    let is_tag = closing.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    // What follows an earlier end of the document would be run.
    (is_literal && is_tag && !body.lines().any(|line| line == closing)).then_some(body)
}

impl Call {
    pub(super) fn of(host: Host, event: &Event) -> anyhow::Result<Self> {
        ensure!(!event.tool_name.is_empty(), "the event names no tool");
        let mut call = Self {
            tool: event.tool_name.clone(),
            judged_as: event.tool_name.clone(),
            input: event.tool_input.clone(),
            equivalent: None,
            cwd: event.folder()?.to_owned(),
            description: None,
            is_remote: event.tool_target_is_remote == Some(true),
        };
        match host {
            Host::Claude if call.tool == "Bash" => call.description = call.take_text("description"),
            Host::Claude => {}
            Host::Codex => call.read_as_codex(),
            Host::Gemini => gemini::translate(&mut call, event)?,
        }
        Ok(call)
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.input.get(key)?.as_str()
    }

    pub(super) fn take_text(&mut self, key: &str) -> Option<String> {
        let text = self.text(key).map(str::to_owned);
        self.input.as_object_mut()?.shift_remove(key);
        text
    }

    /// Makes the call read the same in each of the events that Codex sends about it.
    fn read_as_codex(&mut self) {
        let patch = match (self.tool.as_str(), self.text("command")) {
            ("apply_patch", patch) => patch,
            ("Bash", Some(command)) => bare_patch(command),
            _ => None,
        };
        if let Some(patch) = patch {
            self.input = json!({ "command": patch.trim() });
            (self.tool, self.judged_as) = ("apply_patch".into(), "apply_patch".into());
        } else if self.tool == "Bash" {
            self.take_text("description");
        }
    }

    pub(super) fn assess(&self, policy: &Policy, context: &Context) -> Assessment {
        let assess = |input: &Value| policy.assess_call(&self.judged_as, input, context);
        match &self.equivalent {
            // The paths would be looked up, and saved, on the wrong machine.
            _ if self.is_remote => {
                let local = assess(&self.input);
                let remote =
                    policy.assess_call(&format!("remote_{}", self.tool), &json!({}), context);
                Assessment {
                    targets: Vec::new(),
                    reversibility: Reversibility::Irreversible,
                    ..merge(remote, local)
                }
            }
            Some(Value::Array(parts)) => {
                parts.iter().map(assess).reduce(merge).unwrap_or_else(|| assess(&Value::Null))
            }
            equivalent => assess(equivalent.as_ref().unwrap_or(&self.input)),
        }
    }

    pub(super) fn into_request(
        self,
        sender: Sender,
        assessment: &Assessment,
        context: &Context,
    ) -> anyhow::Result<ApprovalRequest> {
        let leaves_sandbox = self.input["dangerouslyDisableSandbox"] == true
            || self.input["additional_permissions"].is_object();
        let mut args = match self.input {
            Value::Object(fields) => fields,
            Value::Null => Map::new(),
            other => Map::from_iter([("input".to_owned(), other)]),
        };
        // Under `command`, the daemon would read it as shell text.
        if self.tool == "apply_patch"
            && let Some(patch) = args.shift_remove("command")
        {
            args.insert("patch".to_owned(), patch);
        }
        let is_command = matches!(self.judged_as.as_str(), "Bash" | "Monitor");
        let summary = self.description.filter(|text| !text.trim().is_empty());
        let summary = summary.unwrap_or_else(|| match self.judged_as.as_str() {
            _ if is_command && self.equivalent.is_none() => "run a command".to_owned(),
            "Write" => "write a file".to_owned(),
            "Edit" | "MultiEdit" | "NotebookEdit" => "edit a file".to_owned(),
            "apply_patch" => "apply a patch".to_owned(),
            "Read" => "read a file".to_owned(),
            "WebFetch" => "fetch from the web".to_owned(),
            _ => format!("call {}", self.tool),
        });
        let mut request = request(sender, &self.tool, args, &summary, assessment, context)
            .context("the policy gave the call no class")?;
        if is_command {
            // The daemon finds these itself, and with them what is done to each.
            (request.targets, request.deletes) = (Vec::new(), Vec::new());
        }
        if leaves_sandbox {
            request.no_batch = Some("it asks to run outside the host's sandbox".to_owned());
        }
        Ok(request)
    }
}

/// The account of a call that does both of these.
fn merge(mut first: Assessment, second: Assessment) -> Assessment {
    for class in second.classes {
        if !first.classes.contains(&class) {
            first.classes.push(class);
        }
    }
    first.verdict = first.verdict.max(second.verdict);
    first.reversibility = first.reversibility.max(second.reversibility);
    first.risk = first.risk.max(second.risk);
    first.no_batch = first.no_batch.or(second.no_batch);
    first.targets.extend(second.targets);
    first
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_counts_as_a_patch_only_if_the_shell_adds_nothing_to_it() {
        for (command, patch) in [
            ("apply_patch <<'EOF'\n+$x\n+y\nEOF\n", Some("+$x\n+y")),
            ("apply_patch << PATCH\n+x\nPATCH", Some("+x")),
            ("apply_patch <<EOF\n+$(rm x)\nEOF", None),
            ("apply_patch <<'EOF'\n+x\nEOF\nrm x\nEOF", None),
            ("apply_patch <<'EOF'; rm x\n+x\nEOF", None),
            ("apply_patch <<A;B\n+x\nA;B", None),
            ("apply_patchy <<'EOF'\n+x\nEOF", None),
        ] {
            assert_eq!(bare_patch(command), patch, "{command:?}");
        }
    }
}
