//! Codex, which sends several events about one call.

use serde_json::{Value, json};

use crate::host::Host;
use crate::support::with;

const PATCH: &str = "*** Begin Patch\n*** Add File: new\n+x\n*** Delete File: old\n*** End Patch\n";

fn prompt(before: &Value, input: Value) -> Value {
    let changes =
        json!({ "hook_event_name": "PermissionRequest", "tool_use_id": null, "tool_input": input });
    with(before.clone(), changes)
}

fn behavior(answer: &Value) -> &Value {
    &answer["hookSpecificOutput"]["decision"]["behavior"]
}

#[test]
fn only_a_grant_that_still_holds_skips_the_hosts_prompt() {
    let host = Host::new("codex");
    let event = host.command("1", "touch a");
    let asking = prompt(&event, json!({ "command": "touch a", "description": "May I?" }));
    assert_eq!(host.send(&asking), Value::Null);
    host.ask(&event).choose("approve");
    assert_eq!(behavior(&host.send(&asking)), "allow");

    for other in ["touch b", "ls"] {
        assert_eq!(host.send(&prompt(&event, json!({ "command": other }))), Value::Null);
    }
    assert_eq!(host.send(&with(asking.clone(), json!({ "cwd": host.sandbox.home }))), Value::Null);
    host.sandbox.approver().call("autonomy", json!({ "level": "read-only" })).unwrap();
    assert_eq!(host.send(&asking), Value::Null);
}

#[test]
fn a_patch_is_one_card_however_it_is_announced_and_can_be_undone() {
    let host = Host::new("codex");
    host.sandbox.write("old", "kept");
    let mut asked = host.ask(&host.command("1", &format!("apply_patch <<'EOF'\n{PATCH}EOF\n")));
    assert_eq!(asked.card()["effect"]["diff"][2], "+x");
    asked.choose("approve");

    let child = host.before("2", "apply_patch", json!({ "command": PATCH }));
    let child = with(child, json!({ "parent_tool_use_id": "1" }));
    assert_eq!(host.send(&child), Value::Null);
    assert_eq!(behavior(&host.send(&prompt(&child, json!({ "command": PATCH.trim() })))), "allow");
    std::fs::rename(host.sandbox.path("old"), host.sandbox.path("new")).unwrap();
    host.end(&child);

    assert_eq!(host.undo(&asked.request), "undone");
    assert_eq!((host.sandbox.read("old"), host.sandbox.read("new")), (Some("kept".into()), None));
}

#[test]
fn the_first_command_cannot_choose_the_project() {
    let host = Host::new("codex");
    let start = json!({ "session_id": "session", "hook_event_name": "SessionStart", "cwd": host.sandbox.project });
    assert_eq!(host.send(&start), Value::Null);
    let elsewhere = with(host.command("1", "touch a"), json!({ "cwd": host.sandbox.root }));
    assert_eq!(host.ask(&elsewhere).request["sender"], "codex:~/project");
}

#[test]
fn a_patch_for_another_machine_is_never_batched() {
    let host = Host::new("codex");
    let patch = host.before("1", "apply_patch", json!({ "command": PATCH }));
    let mut asked = host.ask(&with(patch, json!({ "tool_target_is_remote": true })));
    assert_eq!(asked.request["reversibility"], "irreversible");
    assert_eq!(asked.card()["batch"], Value::Null);
}
