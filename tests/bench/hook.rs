//! The whole `myclaw hook` process, which an agent waits for at every tool call.

use std::fs::File;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::report::{Report, Target, medians};
use crate::support::Sandbox;

pub fn run(report: &mut Report) {
    let sandbox = Sandbox::quick("");
    let _daemon = sandbox.daemon();
    sandbox.run(&["hook", "install", "claude"]).success();
    let file = sandbox.write("src/lib.rs", "fn a() {}\n".repeat(200));
    let read = json!({ "command": "git status --short | head -20" });
    let test = json!({ "command": "cargo test 2>&1 | tail -5" });
    let edit = json!({ "file_path": file, "old_string": "fn a", "new_string": "fn b" });
    let (mut approver, python) = (sandbox.approver(), "/usr/bin/python3");
    // The batch on confined work in the project covers the edit too.
    let mut hook = hook_command(&sandbox, "Bash", &test).spawn().unwrap();
    let request_id = approver.next_pending();
    approver.batch(&request_id);
    assert!(hook.wait().unwrap().success());

    // Making a command writes its input file, which is no part of the hook's time.
    let timed = |tool, input, expected: &'static str| {
        let mut commands: Vec<_> = (0..300).map(|_| hook_command(&sandbox, tool, input)).collect();
        move || {
            let output = commands.pop().unwrap().output().unwrap();
            let printed = String::from_utf8(output.stdout).unwrap();
            assert!(
                output.status.success()
                    && printed.contains(expected)
                    && printed.is_empty() == expected.is_empty()
            );
        }
    };
    let mut baseline =
        || assert!(plain(&sandbox, python).args(["-c", "pass"]).output().unwrap().status.success());
    let (mut pass, mut command, mut write) =
        (timed("Bash", &read, ""), timed("Bash", &test, "allow"), timed("Edit", &edit, "allow"));
    let [pass, command, write, baseline] =
        medians(15, 20, [&mut pass, &mut command, &mut write, &mut baseline]);
    for (what, measured) in [
        ("the hook, for a pass", pass),
        ("the hook, for an auto-granted command", command),
        ("the hook, for an auto-granted edit with its copy", write),
    ] {
        report.times(what, measured, ("python3 -c pass", baseline), Target::AtMost(0.5));
    }
}

/// A command that is started the quickest way, as the baseline is.
fn plain(sandbox: &Sandbox, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("HOME", &sandbox.home)
        .env("MYCLAW_HOME", &sandbox.state)
        .env("PATH", "/usr/bin:/bin");
    command.stdout(Stdio::piped());
    command
}

fn hook_command(sandbox: &Sandbox, tool: &str, input: &Value) -> Command {
    let call_id = uuid::Uuid::new_v4().to_string();
    let payload = json!({
        "session_id": "session", "prompt_id": "prompt", "tool_use_id": call_id, "cwd": sandbox.project,
        "hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input,
    });
    let path = sandbox.root.join(call_id);
    std::fs::write(&path, payload.to_string()).unwrap();
    let mut command = plain(sandbox, crate::support::binary("myclaw"));
    command.args(["hook", "claude"]).stdin(File::open(path).unwrap());
    // What the host and its shell prefix tell a hook.
    command.env("CLAUDE_PROJECT_DIR", &sandbox.project).env("SHELL", "/bin/bash");
    command.envs(["CLAUDE_CODE_SHELL_PREFIX", "MYCLAW_SHELL_PREFIX"].map(|name| (name, "/prefix")));
    command
}
