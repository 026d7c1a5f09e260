//! Claude Code, and what holds for every host.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::host::{Host, answer, assert_denied, decision};
use crate::support::{Running, assert_contains, eventually, run, with};

fn write(host: &Host, id: &str, path: &str, content: &str) -> Value {
    host.before(id, "Write", json!({ "file_path": host.sandbox.path(path), "content": content }))
}

#[test]
fn a_pass_decides_nothing_and_starts_no_daemon() {
    for host in ["claude", "codex", "gemini"].map(Host::new) {
        let event = host.command("1", "ls -la | head");
        let mut said = host.send(&event);
        // This host's commands are rewritten to run confined.
        if host.name == "gemini" && said["hookSpecificOutput"]["tool_input"].is_object() {
            assert_eq!(said.take().as_object().unwrap().len(), 1);
        }
        assert_eq!(said, Value::Null);
        host.end(&event);
        assert!(!host.sandbox.state.join("lock").exists());
    }
}

#[test]
fn each_host_gets_a_grant_and_a_denial_in_its_own_form() {
    for (name, grant) in [("claude", "allow"), ("codex", ""), ("gemini", "allow")] {
        let host = Host::new(name);
        let unattended = json!({ "permission_mode": "bypassPermissions" });
        let mut asked = host.ask(&with(host.command("1", "touch a"), unattended));
        assert_eq!(asked.request["sender"], format!("{name}:~/project"));
        assert_eq!(decision(&asked.choose("approve")).0, grant);
        assert_denied(&host.ask(&host.command("2", "touch a")).choose("deny"), "not today");
    }
}

#[test]
fn a_batch_covers_later_edits_and_undo_restores_the_whole_turn() {
    let host = Host::new("claude");
    host.sandbox.write("a", "old\n");
    let (first, second) = (write(&host, "1", "a", "new\n"), host.command("2", "touch b"));
    let mut asked = host.ask(&first);
    assert_eq!(asked.card()["effect"]["diff"], json!(["@@ -1 +1 @@", "-old", "+new"]));
    asked.choose("batch");
    host.sandbox.write("a", "new\n");
    host.end(&first);
    assert_eq!(decision(&host.send(&second)).0, "allow");
    host.sandbox.write("b", "");
    host.end(&second);

    assert_eq!(host.undo(&asked.request), "undone");
    assert_eq!((host.sandbox.read("a"), host.sandbox.read("b")), (Some("old\n".into()), None));
    assert_denied(&host.send(&host.command("3", "touch c")), "undone");
    let next_turn = with(host.command("4", "touch c"), json!({ "prompt_id": "next" }));
    assert_eq!(decision(&host.send(&next_turn)).0, "allow");
}

#[test]
fn undo_restores_what_commands_did_to_files() {
    let host = Host::new("claude");
    let files = ["a", "b", "c", "d"].map(|name| host.sandbox.write(name, name));
    let commands = ["rm a", "mv b e && cp c d", "sed -i s/c/x/ c", "echo x | tee f >>d"];
    let requests = commands.map(|command| {
        let event = host.command(command, command);
        let mut asked = host.ask(&event);
        asked.choose("approve");
        run(host.sandbox.program("sh").args(["-c", command])).success();
        host.end(&event);
        asked.request
    });
    assert_eq!(host.undo(&requests[0]), "undone");
    assert_eq!(files.map(|file| host.sandbox.read(file).unwrap()), ["a", "b", "c", "d"]);
    assert_eq!(std::fs::read_dir(&host.sandbox.project).unwrap().count(), 4);
}

#[test]
fn the_project_stays_where_the_agent_started() {
    let host = Host::new("claude");
    host.sandbox.write("~/other/.git/HEAD", "");
    let moved = with(host.command("2", "touch a"), json!({ "cwd": host.sandbox.path("~/other") }));
    host.ask(&host.command("1", "touch a")).choose("batch");
    let mut asked = host.ask(&moved);
    assert_eq!(asked.request["sender"], "claude:~/project");
    asked.choose("deny");

    let mut command = host.sandbox.myclaw(&["hook", "claude"]);
    let mut hook = Running::spawn(command.env("CLAUDE_PROJECT_DIR", &host.sandbox.project));
    hook.write(with(moved, json!({ "session_id": "first seen elsewhere" })).to_string());
    hook.close_input();
    host.sandbox.wait_for_pending(1);
    assert_eq!(asked.approver.call("pending", json!({})).unwrap()[0]["sender"], "claude:~/project");
}

#[test]
fn an_event_that_comes_twice_gets_one_card() {
    let host = Host::new("claude");
    let event = host.command("1", "touch a");
    let mut asked = host.ask(&event);
    let mut twin = host.start(&event, &[]);
    assert_eq!(decision(&asked.choose("approve")).0, "allow");
    assert_eq!(decision(&answer(&mut twin)).0, "allow");
}

#[test]
fn a_reused_id_carries_no_verdict_over() {
    let host = Host::new("claude");
    let (event, other) = (host.command("0", "touch a"), host.command("0", "touch b"));
    host.ask(&event).choose("approve");
    host.ask(&other).choose("deny");
    host.end(&event);
    assert_denied(&host.ask(&event).choose("deny"), "not today");
    assert_eq!(decision(&host.ask(&other).choose("approve")).0, "allow");
}

#[test]
fn a_grant_neither_ends_planning_nor_batches_a_way_out_of_the_sandbox() {
    let host = Host::new("claude");
    let planning = with(host.command("1", "touch a"), json!({ "permission_mode": "plan" }));
    assert_eq!(host.ask(&planning).choose("batch"), Value::Null);
    let input = json!({ "command": "touch a", "dangerouslyDisableSandbox": true });
    let card = host.ask(&host.before("2", "Bash", input)).card();
    assert_contains(card["no_batch"].as_str().unwrap(), "sandbox");
}

#[test]
fn a_write_of_twenty_megabytes_goes_as_a_digest_and_a_diff() {
    let host = Host::new("claude");
    let rest = format!("{}\n", "x".repeat(999)).repeat(20_000);
    host.sandbox.write("big", "old\n");
    let mut asked = host.ask(&write(&host, "1", "big", &format!("new\n{rest}")));
    assert_eq!(asked.request["args"]["content_bytes"], 20_000_004);
    let diff = asked.card()["effect"]["diff"].take();
    assert_eq!([&diff[0], &diff[2]], ["… in place of all 4 B that the file holds now", "+new"]);
    assert_eq!(decision(&asked.choose("approve")).0, "allow");
}

#[test]
fn a_waiting_card_is_announced_on_a_desktop() {
    let host = Host::new("claude");
    let script =
        host.sandbox.write("~/bin/notify-send", "#!/bin/sh\necho \"$@\" >\"$HOME/told\"\n");
    std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = host.sandbox.myclaw(&["hook", "claude"]);
    let mut hook =
        Running::spawn(command.env("DISPLAY", "none").env("PATH", script.parent().unwrap()));
    hook.write(host.before("1", "<b>", json!({})).to_string());
    hook.close_input();
    let told =
        eventually("a notification", || host.sandbox.read("~/told").filter(|it| !it.is_empty()));
    assert_contains(told, "claude:~/project asks for tool_call:&lt;b>.\nRun `myclaw watch`");
}

#[test]
fn a_command_is_judged_as_the_hosts_shell_reads_it() {
    let host = Host::new("claude");
    let event = host.command("1", "printf '%d' 'path[$(touch a)]'");
    assert_eq!(host.send(&event), Value::Null);
    let mut hook = Running::spawn(host.hook(&["--patience", "0s"]).env("SHELL", "/bin/zsh"));
    hook.write(event.to_string());
    hook.close_input();
    assert_denied(&answer(&mut hook), "myclaw watch");
}

#[test]
fn a_subagent_in_a_worktree_or_elsewhere_asks() {
    let host = Host::new("claude");
    assert_eq!(host.send(&host.before("1", "Agent", json!({ "prompt": "look" }))), Value::Null);
    for isolation in ["worktree", "remote"] {
        let input = json!({ "prompt": "look", "isolation": isolation });
        assert_denied(&host.ask(&host.before("2", "Agent", input)).choose("deny"), "not today");
    }
}
