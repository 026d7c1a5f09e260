//! Claude Code. Its commands reach the wrapper through a shell prefix.

mod frame;
mod install;
mod settings;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Adapter, Answer, Prompting, Route, Runner};
use crate::approval::Outcome;
use crate::gateway::hook::event::{HookEvent, Moment};
use crate::gateway::hook::install::folder_variable;
use crate::gateway::hook::tool_call::ToolCall;
use crate::gateway::hook::wrapper::{ShellArguments, Wrapped};
use crate::policy::Dialect;
use crate::protocol::OpenCall;
use settings::HostSettings;

pub(super) struct Claude;

impl Adapter for Claude {
    fn events(&self) -> &'static [(&'static str, Moment)] {
        &[
            ("PreToolUse", Moment::Before),
            ("PermissionRequest", Moment::Question),
            ("PostToolUse", Moment::After),
            ("PostToolUseFailure", Moment::After),
            ("UserPromptSubmit", Moment::TurnStart),
            ("Stop", Moment::TurnEnd),
        ]
    }

    fn start_folder(&self) -> Option<PathBuf> {
        folder_variable("CLAUDE_PROJECT_DIR").filter(|folder| folder.is_absolute())
    }

    fn turn_label<'a>(&self, prompt: &'a str) -> &'a str {
        // The host begins a turn of its own when a background task ends.
        if prompt.starts_with("<task-notification>") { "(after a background task)" } else { prompt }
    }

    fn translate(&self, call: &mut ToolCall, _event: &HookEvent) -> anyhow::Result<()> {
        if call.command().is_some() {
            call.description = call.take_text("description");
        }
        Ok(())
    }

    fn runner(&self, call: &ToolCall, _event: &HookEvent, started_in: &Path) -> Runner {
        let settings = HostSettings::of(started_in);
        let route = if settings.is_sandboxed() {
            let is_excluded = call.command().is_some_and(|command| settings.excludes(command));
            // Inside the sandbox myclaw cannot confine, even if that leaves all files open.
            if is_excluded || settings.opens_files().is_some() {
                Route::Direct
            } else {
                Route::Sandbox
            }
        } else if frame::started_this_hook() {
            Route::Wrapper
        } else {
            Route::Direct
        };
        let leaves_sandbox = call.input["dangerouslyDisableSandbox"] == true;
        Runner { route, shell: shell(), leaves_sandbox, asks_too: settings.asks_about(call) }
    }

    fn may_rewrite(&self) -> bool {
        false
    }

    fn prompting(&self, call: &ToolCall, _event: &HookEvent) -> Prompting {
        // These are conversations with the person, which a card cannot hold.
        match call.tool.as_str() {
            "AskUserQuestion" | "EnterPlanMode" | "ExitPlanMode" => Prompting::Leave,
            // After a hook's grant, only a rule of the user's or plan mode makes this host ask.
            _ => Prompting::Race { takes_grant: false },
        }
    }

    fn reply(
        &self,
        moment: Moment,
        event: &HookEvent,
        answer: &Answer,
    ) -> anyhow::Result<Option<Value>> {
        Ok(match (moment, answer) {
            (_, Answer::Abstain | Answer::Confine) => None,
            (Moment::Question, answer) => question_reply(answer),
            (_, Answer::Deny { reason, ends_turn }) => {
                let mut reply = gate_reply(Some(("deny", reason)), None);
                if *ends_turn {
                    (reply["continue"], reply["stopReason"]) = (json!(false), json!(reason));
                }
                Some(reply)
            }
            (_, Answer::Allow { reason, token }) => {
                // A grant says that the call may run, not that planning is over.
                let is_planning = event.permission_mode.as_deref() == Some("plan");
                let decision = (!is_planning).then_some(("allow", reason.as_str()));
                let input = token.as_ref().map(|token| frame::marked(&event.tool_input, token));
                (decision.is_some() || input.is_some()).then(|| gate_reply(decision, input))
            }
        })
    }

    fn outcome(&self, event: &HookEvent) -> Outcome {
        if event.is_interrupt == Some(true) || event.response()["interrupted"] == true {
            Outcome::Stopped
        } else if event.hook_event_name == "PostToolUseFailure" {
            Outcome::Failed
        } else {
            Outcome::Ok
        }
    }

    fn never_ran(&self, _call: &OpenCall, _turn_end: &HookEvent) -> bool {
        // A call that starts gets an after-event, unless the person interrupts it, and a turn that
        // is interrupted gets no `Stop`.
        true
    }

    fn original_command<'a>(&self, command: &'a str) -> &'a str {
        frame::split_marker(command).1
    }

    fn wrapped(&self, arguments: ShellArguments) -> anyhow::Result<Wrapped> {
        frame::read(arguments.text)
    }
}

/// The shell that the host picks: the one that is named if it is bash or zsh, else zsh if it can.
fn shell() -> Dialect {
    let named = ["CLAUDE_CODE_SHELL", "SHELL"].into_iter().flat_map(std::env::var);
    let mut known = named.filter(|program| program.contains("bash") || program.contains("zsh"));
    let is_zsh =
        known.next().map_or_else(|| which::which("zsh").is_ok(), |name| name.contains("zsh"));
    if is_zsh { Dialect::Zsh } else { Dialect::Bash }
}

/// The answer to `PreToolUse`: a decision with its reason, and the input to use instead.
pub(super) fn gate_reply(decision: Option<(&str, &str)>, input: Option<Value>) -> Value {
    let mut output = json!({ "hookEventName": "PreToolUse" });
    if let Some((decision, reason)) = decision {
        output["permissionDecision"] = json!(decision);
        output["permissionDecisionReason"] = json!(reason);
    }
    if let Some(input) = input {
        output["updatedInput"] = input;
    }
    json!({ "hookSpecificOutput": output })
}

/// The answer to `PermissionRequest`.
pub(super) fn question_reply(answer: &Answer) -> Option<Value> {
    let decision = match answer {
        Answer::Allow { .. } => json!({ "behavior": "allow" }),
        Answer::Deny { reason, .. } => json!({ "behavior": "deny", "message": reason }),
        Answer::Abstain | Answer::Confine => return None,
    };
    let output = json!({ "hookEventName": "PermissionRequest", "decision": decision });
    Some(json!({ "hookSpecificOutput": output }))
}
