//! One turn of an agent, through Claude Code's hook and shell prefix or through `myclaw run`.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::shell::output;
use crate::support::with;
use crate::workshop::Workshop;

const PREFIX: &str = ".claude/myclaw-shell";

/// How a turn's actions reach myclaw.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gateway {
    Hook,
    Run,
}

/// How a command is to be run.
pub struct Reach {
    pub is_confined: bool,
    /// A folder for `myclaw run --protect`.
    pub protected: Option<PathBuf>,
}

impl Reach {
    pub const CONFINED: Self = Self { is_confined: true, protected: None };
}

/// A call that the hook has let through, and whose end it is still to be told.
pub struct Call {
    event: Value,
    is_confined: bool,
}

pub struct Agent<'a> {
    workshop: &'a Workshop<'a>,
    project: &'a Path,
    pub gateway: Gateway,
    turn_id: String,
}

impl<'a> Agent<'a> {
    pub fn begin_turn(workshop: &'a Workshop, project: &'a Path, gateway: Gateway) -> Self {
        let agent = Self { workshop, project, gateway, turn_id: Uuid::new_v4().to_string() };
        if gateway == Gateway::Hook {
            agent.hook(json!({ "hook_event_name": "UserPromptSubmit", "prompt": "Go on" }), true);
        }
        agent
    }

    pub fn end_turn(&self) {
        if self.gateway == Gateway::Hook {
            self.hook(json!({ "hook_event_name": "Stop" }), true);
        }
    }

    /// What runs a line of bash, once the hook has granted it. An error is the hook's refusal.
    pub fn command(&self, line: &str, reach: &Reach) -> Result<(Command, Option<Call>), String> {
        let is_confined = reach.is_confined;
        if self.gateway == Gateway::Run {
            let mut run = self.workshop.myclaw(&["run", "--trace", &self.turn_id], self.project);
            if let Some(folder) = &reach.protected {
                run.arg("--protect").arg(folder);
            }
            run.args((!is_confined).then_some("--unconfined")).args(["--", "bash", "-c", line]);
            // SAFETY: `setsid` is async-signal-safe. It keeps cards off the tests' terminal.
            unsafe { run.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
            return Ok((run, None));
        }
        let (call, input) = self.ask("Bash", json!({ "command": line }), is_confined)?;
        let line = input["command"].as_str().unwrap_or(line);
        let mut shell;
        if is_confined {
            let (quoted, desk) = (line.replace('\'', r#"'"'"'"#), self.workshop.desk.display());
            shell = self.workshop.program(self.workshop.home.join(PREFIX), self.project);
            shell.arg(format!("eval '{quoted}' && pwd -P >| {desk}/cwd"));
            shell.env("CLAUDE_CODE_SESSION_ID", self.session_id());
        } else {
            shell = self.workshop.program("bash", self.project);
            shell.args(["-c", line]);
        }
        Ok((shell, Some(call)))
    }

    /// Has the host's own tool write a file.
    pub fn write(&self, path: &Path, content: &str) -> Result<(), String> {
        let (call, _) =
            self.ask("Write", json!({ "file_path": path, "content": content }), true)?;
        let written = std::fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| std::fs::write(path, content));
        self.end_call(Some(call));
        written.map_err(|cause| cause.to_string())
    }

    /// Tells the hook that a call has ended. `myclaw run` has no calls.
    pub fn end_call(&self, call: Option<Call>) {
        let Some(call) = call else { return };
        let end = json!({ "hook_event_name": "PostToolUse", "tool_response": {} });
        self.hook(with(call.event, end), call.is_confined);
    }

    /// The granted call, and the input that the hook wants it to run with.
    fn ask(&self, tool: &str, input: Value, is_confined: bool) -> Result<(Call, Value), String> {
        let event = json!({
            "hook_event_name": "PreToolUse",
            "tool_use_id": Uuid::new_v4(),
            "tool_name": tool,
            "tool_input": input,
        });
        let printed = self.hook(event.clone(), is_confined);
        let mut answer = Value::Null;
        if !printed.is_empty() {
            answer =
                serde_json::from_str(&printed).unwrap_or_else(|_| panic!("the hook: {printed}"));
        }
        let answer = &mut answer["hookSpecificOutput"];
        if answer["permissionDecision"] == "deny" {
            return Err(printed);
        }
        Ok((Call { event, is_confined }, answer["updatedInput"].take()))
    }

    /// Without the prefix, the host runs its commands unconfined.
    fn hook(&self, event: Value, has_prefix: bool) -> String {
        let mut hook = self.workshop.myclaw(&["hook", "claude"], self.project);
        hook.env("CLAUDE_PROJECT_DIR", self.project);
        if has_prefix {
            let prefix = self.workshop.home.join(PREFIX);
            hook.env("CLAUDE_CODE_SHELL_PREFIX", &prefix).env("MYCLAW_SHELL_PREFIX", &prefix);
        }
        let common = json!({ "session_id": self.session_id(), "prompt_id": self.turn_id, "cwd": self.project });
        output(hook, &with(common, event).to_string())
    }

    /// Each seed has a session of its own.
    fn session_id(&self) -> &str {
        self.project.parent().and_then(Path::file_name).unwrap().to_str().unwrap()
    }
}
