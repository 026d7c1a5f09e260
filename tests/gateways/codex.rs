//! Codex, which sends several events about one call.

use serde_json::{Value, json};

use crate::host::{Host, answer, assert_denied, behavior, question};
use crate::support::{assert_contains, with};

const PATCH: &str = "*** Begin Patch\n*** Add File: new\n+x\n*** Delete File: old\n*** End Patch\n";

/// A turn with this sandbox, in which the model and its tools have said `items`.
fn write_transcript(host: &Host, sandbox: &str, items: &[Value]) {
    let turn = |sandbox| {
        let payload = json!({ "turn_id": "turn", "approval_policy": "on-request", "sandbox_policy": { "type": sandbox } });
        json!({ "type": "turn_context", "payload": payload })
    };
    // The turn's settings are far from the end, and what a tool printed cannot pass for them.
    let printed = format!("{}\n{}", "x".repeat(300_000), turn("read-only"));
    let item = |item: &Value| json!({ "type": "response_item", "payload": item });
    let start = [turn("read-only"), turn(sandbox), item(&json!({ "output": printed }))];
    let lines = start.into_iter().chain(items.iter().map(item)).map(|line| format!("{line}\n"));
    host.sandbox.write("~/.codex/transcript.jsonl", lines.collect::<String>());
}

fn exec_command(arguments: Value) -> Value {
    json!({ "type": "function_call", "name": "exec_command", "arguments": arguments.to_string() })
}

/// The answer to a question for which a card comes up, and nobody is there.
fn unanswered(host: &Host, event: &Value) -> Value {
    answer(&mut host.start(event, &["--patience", "0s"]))
}

#[test]
fn only_a_grant_that_still_holds_skips_the_hosts_prompt() {
    let host = Host::new("codex");
    let event = host.command("1", "touch a");
    let asking = question(&event, json!({ "command": "touch a", "description": "May I?" }));
    assert_eq!(unanswered(&host, &asking), Value::Null);
    host.ask(&event).choose("approve");
    assert_eq!(behavior(&host.send(&asking)), "allow");

    for other in ["touch b", "ls"] {
        assert_eq!(unanswered(&host, &question(&event, json!({ "command": other }))), Value::Null);
    }
    assert_eq!(
        unanswered(&host, &with(asking.clone(), json!({ "cwd": host.sandbox.home }))),
        Value::Null
    );
    host.sandbox.approver().call("autonomy", json!({ "level": "read-only" })).unwrap();
    assert_eq!(unanswered(&host, &asking), Value::Null);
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
    assert_eq!(
        behavior(&host.send(&question(&child, json!({ "command": PATCH.trim() })))),
        "allow"
    );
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

#[test]
fn no_batch_carries_a_command_out_of_the_sandbox_or_past_a_prompt_rule() {
    let host = Host::new("codex");
    write_transcript(&host, "workspace-write", &[exec_command(json!({ "cmd": "make test" }))]);
    host.ask(&host.command("1", "make test")).choose("batch");
    let mut watcher = host.sandbox.approver();
    watcher.call("watch", json!({})).unwrap();
    for (id, description) in [("2", json!("May I?")), ("3", Value::Null)] {
        let event = host.command(id, "make test");
        assert_eq!(host.send(&event), Value::Null);
        let asking =
            question(&event, json!({ "command": "make test", "description": description }));
        let mut asked = host.ask(&asking);
        assert_eq!(asked.card()["batch"], Value::Null);
        assert_eq!(behavior(&asked.choose("deny")), "deny");
    }
}

#[test]
fn a_card_that_promised_the_sandbox_answers_a_prompt_rule_and_no_more() {
    let host = Host::new("codex");
    write_transcript(&host, "workspace-write", &[exec_command(json!({ "cmd": "make test" }))]);
    let event = host.command("1", "make test");
    host.ask(&event).choose("approve");
    assert_eq!(behavior(&host.send(&question(&event, json!({ "command": "make test" })))), "allow");
    let retry = json!({ "command": "make test", "description": "retry without sandbox?" });
    assert_eq!(unanswered(&host, &question(&event, retry)), Value::Null);
}

#[test]
fn a_command_that_is_seen_to_leave_the_sandbox_takes_one_card() {
    let host = Host::new("codex");
    let plain =
        exec_command(json!({ "cmd": "make test", "sandbox_permissions": "require_escalated" }));
    let script = r#"await tools.exec_command({cmd: "ls"});
        await tools.exec_command({cmd: "make test", sandbox_permissions: "require_escalated"})"#;
    let in_code_mode = json!({ "type": "custom_tool_call", "name": "exec", "input": script });
    for (id, item) in [("1", plain), ("2", in_code_mode)] {
        write_transcript(&host, "read-only", &[item]);
        assert_eq!(host.send(&host.command("0", "ls")), Value::Null);
        let event = host.command(id, "make test");
        let mut asked = host.ask(&event);
        assert_eq!(asked.card()["batch"], Value::Null);
        asked.choose("approve");
        let asking = question(&event, json!({ "command": "make test", "description": "May I?" }));
        assert_eq!(behavior(&host.send(&asking)), "allow");
    }
}

#[test]
fn with_its_sandbox_off_a_command_is_rewritten_to_run_confined() {
    if !crate::support::can_confine() {
        return;
    }
    let host = Host::new("codex");
    write_transcript(&host, "danger-full-access", &[]);
    let output = host.send(&host.command("1", "ls"))["hookSpecificOutput"].take();
    assert_contains(output["updatedInput"]["command"].as_str().unwrap(), " hook shell codex ");
}

#[test]
fn a_tool_in_a_namespace_is_known_by_both_names() {
    let host = Host::new("codex");
    for tool in ["collaborationwait_agent", "clocksleep", "multi_agent_v1close_agent"] {
        assert_eq!(host.send(&host.before("1", tool, json!({}))), Value::Null, "{tool}");
    }
    let unknown = host.ask(&host.before("1", "clockclose_agent", json!({})));
    assert_eq!(unknown.request["effect_class"], "tool_call:clockclose_agent");
}

#[test]
fn a_move_out_of_a_folder_on_the_never_list_is_denied_with_no_card() {
    let host = Host::new("codex");
    host.sandbox.config("[policy]\nnever = [\"fs_delete:~/project/keep/*\"]");
    host.sandbox.write("keep/a", "x\n");
    let patch =
        "*** Begin Patch\n*** Update File: keep/a\n*** Move to: b\n@@\n-x\n+y\n*** End Patch";
    let event = host.before("1", "apply_patch", json!({ "command": patch }));
    assert_denied(&host.send(&event), "never list");
    assert!(host.sandbox.events().iter().any(|event| event["kind"] == "denied"));
}

#[test]
fn the_sandbox_of_an_earlier_turn_does_not_count() {
    let host = Host::new("codex");
    write_transcript(&host, "workspace-write", &[]);
    host.ask(&host.command("1", "make test")).choose("batch");
    let later = with(host.command("2", "make test"), json!({ "turn_id": "later" }));
    assert_eq!(host.ask(&later).card()["batch"], Value::Null);
}
