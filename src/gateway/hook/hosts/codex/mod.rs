//! Codex CLI. Its own sandbox holds commands; with that off, they are rewritten to run confined.

mod install;
mod transcript;

use std::path::Path;

use serde_json::{Value, json};

use super::claude::{gate_reply, question_reply};
use super::{Adapter, Answer, Prompting, Route, Runner};
use crate::approval::{Host, Outcome};
use crate::gateway::hook::event::{HookEvent, Moment};
use crate::gateway::hook::tool_call::{BOOKKEEPING, ToolCall};
use crate::gateway::hook::wrapper::rewrite;
use crate::policy::Dialect;
use crate::protocol::OpenCall;
use transcript::Transcript;

/// Tools that change nothing outside the host, by namespace. A subagent's calls reach the hook one
/// by one. The hook is told the namespace and the name as one word.
#[rustfmt::skip]
const BOOKKEEPING_TOOLS: &[(&str, &[&str])] = &[
    ("", &[
        "close_agent", "create_goal", "get_goal", "list_agent_models",
        "list_mcp_resource_templates", "list_mcp_resources", "read_mcp_resource",
        "request_user_input", "request_user_input_async", "send_message_to_user_async",
        "spawn_agent", "tool_search", "update_goal", "update_plan", "wait", "wait_agent",
    ]),
    ("clock", &["curr_time", "sleep"]),
    ("collaboration", &[
        "followup_task", "interrupt_agent", "list_agents", "send_message", "spawn_agent",
        "wait_agent",
    ]),
    ("goals", &["create_goal", "get_goal", "update_goal"]),
    ("message_user", &["request_user_input"]),
    ("multi_agent_v1", &["close_agent", "resume_agent", "send_input", "spawn_agent", "wait_agent"]),
];

pub(super) struct Codex;

impl Adapter for Codex {
    fn events(&self) -> &'static [(&'static str, Moment)] {
        &[
            ("PreToolUse", Moment::Before),
            ("PermissionRequest", Moment::Question),
            ("PostToolUse", Moment::After),
            ("SessionStart", Moment::SessionStart),
            ("UserPromptSubmit", Moment::TurnStart),
            ("Stop", Moment::TurnEnd),
        ]
    }

    /// Makes the call read the same in each of the events that Codex sends about it.
    fn translate(&self, call: &mut ToolCall, event: &HookEvent) -> anyhow::Result<()> {
        call.is_remote = event.tool_target_is_remote == Some(true);
        let patch = match (call.tool.as_str(), call.text("command")) {
            ("apply_patch", patch) => patch,
            ("Bash", Some(command)) => bare_patch(command),
            _ => None,
        };
        if let Some(patch) = patch {
            call.input = json!({ "command": patch.trim() });
            (call.tool, call.judged_as) = ("apply_patch".into(), "apply_patch".into());
        } else if call.tool == "Bash" {
            call.take_text("description");
        } else if call.tool == "view_image" {
            call.equivalent = Some(json!({ "file_path": call.input["path"] }));
            call.judged_as = "Read".to_owned();
        } else if is_bookkeeping(&call.tool) {
            call.judged_as = BOOKKEEPING.to_owned();
        }
        Ok(())
    }

    fn runner(&self, call: &ToolCall, event: &HookEvent, started_in: &Path) -> Runner {
        let transcript = Transcript::of(event);
        // The host itself takes over a command that calls `apply_patch`, and no shell has that.
        let has_patch = call.command().is_some_and(|command| command.contains("apply_patch"));
        let route = match transcript.turn()["sandbox_policy"]["type"].as_str() {
            Some("read-only" | "workspace-write") => Route::Sandbox,
            Some("danger-full-access" | "external-sandbox")
                if !has_patch && install::other_hook(started_in).is_none() =>
            {
                Route::Rewrite
            }
            _ => Route::Direct,
        };
        let leaves_sandbox = route == Route::Sandbox
            && call.command().is_some_and(|command| transcript.escalates(command));
        // The model can pick any shell, and the hook is not told which.
        Runner { route, shell: Dialect::Any, leaves_sandbox, asks_too: false }
    }

    fn prompting(&self, _call: &ToolCall, event: &HookEvent) -> Prompting {
        // A question with no reason comes from a `prompt` rule, and the command stays in the
        // sandbox. Under other approval policies, a yes also covers a retry outside it.
        let transcript = Transcript::of(event);
        let is_rule = event.tool_input["description"].is_null()
            && transcript.turn()["approval_policy"] == "on-request"
            && !(event.tool_input["command"].as_str())
                .is_some_and(|command| transcript.may_escalate(command));
        Prompting::Replace { widens_reach: !is_rule }
    }

    fn reply(
        &self,
        moment: Moment,
        event: &HookEvent,
        answer: &Answer,
    ) -> anyhow::Result<Option<Value>> {
        Ok(match (moment, answer) {
            (Moment::Question, answer) => question_reply(answer),
            (_, Answer::Deny { reason, .. }) => Some(gate_reply(Some(("deny", reason)), None)),
            // Codex takes an `allow` with no new input for a failure of the hook.
            _ => rewrite(Host::Codex, event, answer)?.map(|command| {
                gate_reply(Some(("allow", "myclaw")), Some(json!({ "command": command })))
            }),
        })
    }

    fn outcome(&self, event: &HookEvent) -> Outcome {
        let has_failed = event.tool_name == "apply_patch"
            && event.response().as_str().is_some_and(|said| !said.starts_with("Exit code: 0"));
        if has_failed { Outcome::Failed } else { Outcome::Ok }
    }

    /// A command that is still running has had no after-event either.
    fn never_ran(&self, call: &OpenCall, turn_end: &HookEvent) -> bool {
        call.call_id.as_deref().is_some_and(|id| Transcript::of(turn_end).was_rejected(id))
    }
}

fn is_bookkeeping(tool: &str) -> bool {
    BOOKKEEPING_TOOLS.iter().any(|(namespace, names)| {
        let name = tool.strip_prefix(namespace).map(|name| name.trim_start_matches("__"));
        name.is_some_and(|name| names.contains(&name))
    })
}

/// The patch in a command that does nothing but hand it to `apply_patch`, letter for letter.
fn bare_patch(command: &str) -> Option<&str> {
    let (head, rest) = command.trim().split_once('\n')?;
    let (body, closing) = rest.rsplit_once('\n')?;
    let tag = head.strip_prefix("apply_patch")?.trim_start_matches(' ').strip_prefix("<<")?;
    let tag = tag.trim_matches(' ');
    let is_quoted = tag == format!("'{closing}'") || tag == format!("\"{closing}\"");
    let is_literal = is_quoted || tag == closing && !body.contains(['$', '`', '\\']);
    let is_tag = closing.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    // What follows an earlier end of the document would be run.
    (is_literal && is_tag && !body.lines().any(|line| line == closing)).then_some(body)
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
