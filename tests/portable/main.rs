//! What a Mac would run: no confinement, and the portable platform code. `run` builds that here.

#![cfg(myclaw_portable)]

#[path = "../support/mod.rs"]
mod support;

use std::fs;

use serde_json::{Value, json};
use support::{Finished, Running, Sandbox, assert_contains, eventually, is_alive, run};

fn repository() -> Sandbox {
    let sandbox = Sandbox::quick("");
    run(sandbox.program("git").args(["init", "-q"])).success();
    sandbox
}

/// Runs `script` through `myclaw run`, and approves its card.
fn approved(sandbox: &Sandbox, script: &str) -> (Value, Finished) {
    sandbox.write("work.sh", script);
    let mut command = sandbox.spawn(&["run", "--", "sh", "work.sh"]);
    let request_id = &sandbox.wait_for_pending(1)[0];
    let card = sandbox.approver().show(request_id)["card"].take();
    sandbox.approver().approve(request_id);
    (card, command.finish())
}

fn pid_in(sandbox: &Sandbox, file: &str) -> u32 {
    eventually("a pid", || sandbox.read(file)?.trim().parse().ok())
}

#[test]
fn doctor_says_that_nothing_confines_and_what_to_do() {
    let said = Sandbox::new().run(&["doctor", "--json"]).stdout;
    assert_contains(&said, "myclaw confines commands only on Linux");
    assert_contains(&said, "turn on the agent's own sandbox");
}

#[test]
fn a_script_gets_a_card_with_no_batch_and_is_undone_from_the_projects_copy() {
    let sandbox = repository();
    sandbox.write("kept", "old");
    sandbox.write("data/a", "a");
    let (card, finished) = approved(&sandbox, "echo new > kept; rm -r data; touch made");
    finished.success();
    assert_eq!([&card["reach"]["level"], &card["batch"]], [&json!("unconfined"), &Value::Null]);
    assert_eq!(sandbox.read("data/a"), None);

    sandbox.run(&["undo", "--yes"]);
    let files = ["kept", "data/a", "made"].map(|file| sandbox.read(file));
    assert_eq!(files, [Some("old".into()), Some("a".into()), None]);
    sandbox.run_ledger(&["verify"]).success();
}

#[test]
fn a_hooked_command_falls_to_the_hosts_sandbox_or_to_a_card_each_time() {
    let sandbox = repository();
    let _daemon = sandbox.daemon();
    let mut approver = sandbox.approver();
    sandbox.run(&["hook", "install", "claude"]).success();
    // On Linux, the host has a sandbox only with these two.
    for helper in ["bwrap", "socat"] {
        let path = sandbox.write(format!("~/bin/{helper}"), "");
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }
    for is_sandboxed in [false, true] {
        let settings = json!({ "sandbox": { "enabled": is_sandboxed } });
        sandbox.write(".claude/settings.local.json", settings.to_string());
        let event = json!({
            "hook_event_name": "PreToolUse", "session_id": "s", "cwd": sandbox.project,
            "tool_use_id": is_sandboxed.to_string(),
            "tool_name": "Bash", "tool_input": { "command": "npm test" },
        });
        let mut prefix = sandbox.program(sandbox.path("~/.claude/myclaw-shell"));
        let mut hook = Running::spawn(prefix.arg("PATH=~/bin:$PATH myclaw hook claude"));
        hook.write(event.to_string());
        hook.close_input();
        let request_id = approver.next_pending();
        let card = approver.show(&request_id)["card"].take();
        assert_eq!(card["batch"].is_object(), is_sandboxed, "{card}");
        let reach = if is_sandboxed { "own sandbox" } else { "not confined" };
        assert_contains(card["reach"]["text"].as_str().unwrap(), reach);
        approver.approve(&request_id);
        assert_eq!(hook.finish().json()["hookSpecificOutput"]["permissionDecision"], "allow");
    }
}

#[test]
fn undo_stops_what_a_command_left_running_although_nobody_adopted_it() {
    let sandbox = repository();
    approved(&sandbox, "(sleep 60 </dev/null >/dev/null 2>&1 & echo $! > ~/pid)").1.success();
    let orphan = pid_in(&sandbox, "~/pid");
    assert!(is_alive(orphan));
    sandbox.run(&["undo", "--yes"]);
    assert!(!is_alive(orphan));
}

#[test]
fn undo_names_a_process_that_has_a_file_open() {
    let sandbox = repository();
    sandbox.write("app.log", "old");
    approved(&sandbox, "echo new > app.log").1.success();
    let script = "exec 3>>app.log; echo open; exec sleep 60";
    let holder = Running::spawn(sandbox.program("sh").args(["-c", script]));
    holder.wait_for_stdout("open");
    let asked = sandbox.run(&["undo"]);
    assert_contains(asked.stdout + &asked.stderr, &format!("process {}", holder.pid()));
    assert_eq!(sandbox.read("app.log").unwrap(), "new\n");
}

#[test]
fn a_card_is_answered_in_a_terminal_and_ctrl_c_twice_undoes_the_command() {
    let sandbox = repository();
    sandbox.write("work.sh", "trap '' INT; touch made; sleep 60");
    let mut terminal = sandbox.pty(&["run", "--", "sh", "work.sh"]);
    terminal.wait_for_prompt("[y/N]");
    terminal.answer("y");
    eventually("the command", || sandbox.read("made"));
    terminal.send("\x03");
    terminal.wait_for("press Ctrl-C again");
    terminal.send("\x03");
    // With no journal, any change could be the person's.
    terminal.wait_for_prompt("while it ran? [y/N]");
    terminal.answer("y");
    assert_eq!(terminal.wait(), 130);
    assert_eq!(sandbox.read("made"), None);
}

#[test]
fn a_process_that_the_host_started_cannot_answer_a_card() {
    let sandbox = repository();
    let _daemon = sandbox.daemon();
    let event = json!({
        "hook_event_name": "PreToolUse", "session_id": "s", "cwd": sandbox.project,
        "tool_name": "Write", "tool_input": { "file_path": sandbox.path("a"), "content": "" },
    });
    sandbox.write("~/event", event.to_string());
    let host = sandbox.path("~/claude");
    fs::copy("/bin/sh", &host).unwrap();
    let script = "myclaw hook claude --patience 1ms < ~/event; myclaw autonomy supervised; true";
    let said = run(sandbox.program(host).args(["-c", script])).stderr;
    assert_contains(said, "a process that an agent started cannot do this");
    sandbox.run(&["autonomy", "supervised"]).success();
}

#[test]
fn the_daemon_makes_a_deleted_socket_again_with_no_watch_on_its_folder() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.daemon();
    fs::remove_file(sandbox.state.join("agent.sock")).unwrap();
    eventually("a new socket", || sandbox.state.join("agent.sock").exists().then_some(()));
}
