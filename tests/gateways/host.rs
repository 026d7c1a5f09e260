//! A stand-in for an agent host.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Connection, Running, Sandbox, eventually, with};

pub struct Host {
    pub name: &'static str,
    pub sandbox: Sandbox,
    /// Its hooks are started through myclaw's shell prefix.
    pub has_prefix: bool,
}

impl Host {
    pub fn new(name: &'static str) -> Self {
        Self { name, sandbox: Sandbox::quick(""), has_prefix: false }
    }

    /// The event before a call, with the fields that this host sends.
    pub fn before(&self, id: &str, tool: &str, input: Value) -> Value {
        let own = match self.name {
            "claude" => {
                json!({ "prompt_id": "turn", "tool_use_id": id, "effort": { "level": "low" } })
            }
            "codex" => {
                let transcript = self.sandbox.path("~/.codex/transcript.jsonl");
                json!({ "turn_id": "turn", "tool_use_id": id, "transcript_path": transcript })
            }
            "opencode" => json!({ "hook_event_name": "tool.execute.before", "tool_use_id": id }),
            _ => json!({ "hook_event_name": "BeforeTool", "timestamp": id }),
        };
        let common = json!({
            "session_id": "session",
            "cwd": self.sandbox.project,
            "hook_event_name": "PreToolUse",
            "tool_name": tool,
            "tool_input": input,
        });
        with(common, own)
    }

    pub fn command(&self, id: &str, command: &str) -> Value {
        let tool = if self.name == "gemini" { "run_shell_command" } else { "Bash" };
        self.before(id, tool, json!({ "command": command }))
    }

    /// The hook, with `~/bin` on its `PATH`.
    pub fn hook(&self, options: &[&str]) -> Command {
        let mut hook = self.sandbox.myclaw(&[&["hook", self.name], options].concat());
        hook.env("SHELL", "/bin/bash");
        hook.env("PATH", format!("{}:/usr/bin:/bin", self.sandbox.path("~/bin").display()));
        if self.has_prefix {
            hook.envs(["CLAUDE_CODE_SHELL_PREFIX", "MYCLAW_SHELL_PREFIX"].map(|name| (name, "/p")));
        }
        hook
    }

    /// Sends the event that begins or ends a turn.
    #[track_caller]
    pub fn turn(&self, name: &str, prompt: &str) {
        let own = json!({ "hook_event_name": name, "prompt": prompt, "tool_use_id": null });
        assert_eq!(self.send(&with(self.before("", "", Value::Null), own)), Value::Null);
    }

    pub fn start(&self, event: &Value, options: &[&str]) -> Running {
        feed(self.hook(options), event)
    }

    /// The answer to an event that needs no person.
    #[track_caller]
    pub fn send(&self, event: &Value) -> Value {
        answer(&mut self.start(event, &["--deadline", "60s"]))
    }

    /// Sends an event that has to get a card.
    #[track_caller]
    pub fn ask(&self, event: &Value) -> Asked {
        self.ask_with(self.hook(&["--patience", "5m"]), event)
    }

    #[track_caller]
    pub fn ask_with(&self, hook: Command, event: &Value) -> Asked {
        let mut hook = feed(hook, event);
        let socket = self.sandbox.state.join("approver.sock");
        let (approver, request) = eventually("a card", || {
            assert!(hook.is_running(), "no card: {}{}", hook.stdout(), hook.stderr());
            let mut approver = Connection::try_open(&socket).ok()?;
            let request = approver.call("pending", json!({})).unwrap().get(0)?.clone();
            Some((approver, request))
        });
        Asked { id: request["request_id"].as_str().unwrap().to_owned(), request, hook, approver }
    }

    /// Reports the end of the call that `before` announced.
    #[track_caller]
    pub fn end(&self, before: &Value) {
        let name = if self.name == "gemini" { "AfterTool" } else { "PostToolUse" };
        let after = json!({ "hook_event_name": name, "timestamp": "later", "tool_response": {} });
        assert_eq!(self.send(&with(before.clone(), after)), Value::Null);
    }

    /// Undoes a request's trace with no person to confirm, and gives the status.
    #[track_caller]
    pub fn undo(&self, request: &Value) -> Value {
        let params = json!({ "sender": request["sender"], "trace_id": request["trace_id"] });
        self.sandbox.agent().call("undo", params).unwrap()["status"].take()
    }
}

fn feed(mut hook: Command, event: &Value) -> Running {
    let mut hook = Running::spawn(&mut hook);
    hook.write(event.to_string());
    hook.close_input();
    hook
}

pub struct Asked {
    pub id: String,
    pub request: Value,
    pub hook: Running,
    pub approver: Connection,
}

impl Asked {
    pub fn card(&mut self) -> Value {
        self.approver.show(&self.id)["card"].take()
    }

    /// Makes a choice, and gives the hook's answer.
    #[track_caller]
    pub fn choose(&mut self, choice: &str) -> Value {
        let reason = (choice == "deny").then_some("not today");
        self.approver.answer(&self.id, json!({ "choice": choice, "reason": reason }));
        answer(&mut self.hook)
    }
}

/// What a hook printed, or `null` for nothing.
#[track_caller]
pub fn answer(hook: &mut Running) -> Value {
    let finished = hook.finish();
    assert_eq!((finished.code, finished.stderr.as_str()), (0, ""));
    if finished.stdout.is_empty() { Value::Null } else { finished.json() }
}

/// The event that says that the host is about to ask about the call of `before`.
pub fn question(before: &Value, input: Value) -> Value {
    let changes =
        json!({ "hook_event_name": "PermissionRequest", "tool_use_id": null, "tool_input": input });
    with(before.clone(), changes)
}

/// The decision in an answer to that.
pub fn behavior(answer: &Value) -> &Value {
    &answer["hookSpecificOutput"]["decision"]["behavior"]
}

/// The decision in an answer to the event before a call, and its reason.
pub fn decision(answer: &Value) -> (&str, &str) {
    let field = |flat: &str, nested: &str| {
        answer[flat].as_str().or(answer["hookSpecificOutput"][nested].as_str()).unwrap_or("")
    };
    (field("decision", "permissionDecision"), field("reason", "permissionDecisionReason"))
}

#[track_caller]
pub fn assert_denied(answer: &Value, reason: &str) {
    assert_eq!(decision(answer).0, "deny", "{answer}");
    crate::support::assert_contains(decision(answer).1, reason);
}
