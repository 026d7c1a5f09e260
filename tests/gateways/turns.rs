//! What the hook makes of a turn, and of a host's own question.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::host::{Host, answer, behavior, question};
use crate::support::{Running, assert_contains, eventually, with};

fn write(host: &Host, id: &str) -> Value {
    let tool = if host.name == "gemini" { "write_file" } else { "Write" };
    host.before(id, tool, json!({ "file_path": host.sandbox.path(id), "content": "x" }))
}

fn outcomes(host: &Host) -> Vec<Value> {
    let finished = host.sandbox.events().into_iter().filter(|event| event["kind"] == "finished");
    finished.map(|event| event["event"]["outcome"].clone()).collect()
}

#[test]
fn a_turn_is_labelled_by_the_masked_first_line_of_its_prompt() {
    let host = Host::new("claude");
    host.turn("UserPromptSubmit", "\n Log in with DB_PASSWORD=hunter2hunter2 now\nand more");
    let subagent = json!({ "agent_id": "a1b2c3d4e5f6", "agent_type": "Explore" });
    host.ask(&with(write(&host, "a"), subagent)).choose("deny");
    host.turn("Stop", "");
    let recorded = Value::from(host.sandbox.events()).to_string();
    for part in ["Log in with DB_PASSWORD=", "Explore (a1b2c3d4)"] {
        assert_contains(&recorded, part);
    }
    assert!(!recorded.contains("hunter2") && !recorded.contains("and more"));
    for notes in std::fs::read_dir(host.sandbox.state.join("sessions")).unwrap() {
        assert!(!host.sandbox.read(notes.unwrap().path()).unwrap().contains("Log in"));
    }
}

#[test]
fn a_host_that_names_no_turns_gets_a_trace_for_each() {
    let host = Host::new("gemini");
    let trace = |id| {
        let mut asked = host.ask(&write(&host, id));
        asked.choose("deny");
        asked.request["trace_id"].take()
    };
    host.turn("BeforeAgent", "same words");
    let (first, second) = (trace("a"), trace("b"));
    host.turn("AfterAgent", "");
    host.turn("BeforeAgent", "same words");
    assert_eq!(first, second);
    assert_ne!(first, trace("c"));
}

#[test]
fn the_agent_is_told_once_what_was_undone_at_its_next_prompt_or_call() {
    let host = Host::new("claude");
    let undo_turn = |id: &str| {
        let event = with(write(&host, id), json!({ "prompt_id": id }));
        let mut asked = host.ask(&event);
        asked.choose("approve");
        host.sandbox.write(id, "x");
        host.end(&event);
        assert_eq!(host.undo(&asked.request), "undone");
        event
    };
    let prompt = json!({ "hook_event_name": "UserPromptSubmit", "prompt": "go on" });
    let after = json!({ "hook_event_name": "PostToolUse", "tool_response": {} });
    for (file, event) in [("first.txt", prompt), ("second.txt", after)] {
        undo_turn(file);
        let event = with(host.command("1", "ls"), event);
        assert_eq!(host.send(&with(event.clone(), json!({ "agent_id": "a" }))), Value::Null);
        let told = host.send(&event)["hookSpecificOutput"].take();
        assert_eq!(told["hookEventName"], event["hook_event_name"]);
        assert_contains(told["additionalContext"].as_str().unwrap(), file);
        assert_eq!(host.send(&event), Value::Null);
    }
    let retry = with(undo_turn("third.txt"), json!({ "tool_use_id": "again" }));
    crate::host::assert_denied(&host.send(&retry), "third.txt");
}

#[test]
fn a_grant_that_the_host_blocks_is_recorded_as_never_run() {
    let host = Host::new("claude");
    host.ask(&write(&host, "ran")).choose("approve");
    host.end(&write(&host, "ran"));
    host.ask(&host.command("blocked", "git push")).choose("approve");
    let interrupted = with(host.command("old", "git push"), json!({ "prompt_id": "earlier" }));
    host.ask(&interrupted).choose("approve");
    host.ask(&with(write(&host, "busy"), json!({ "agent_id": "a" }))).choose("approve");
    host.turn("Stop", "");
    assert_eq!(outcomes(&host), ["ok", "not_run"]);
}

#[test]
fn the_turn_ends_when_nobody_answers_but_not_on_a_denial() {
    for host in ["claude", "gemini"].map(Host::new) {
        let _daemon = host.sandbox.daemon();
        for options in [["--deadline", "1s"], ["--patience", "100ms"]] {
            let said = answer(&mut host.start(&write(&host, options[0]), &options));
            assert_eq!(said["continue"], false, "{said}");
            assert_contains(said["stopReason"].as_str().unwrap(), "myclaw");
        }
        assert_eq!(host.ask(&write(&host, "c")).choose("deny")["continue"], Value::Null);
    }
}

#[test]
fn the_hosts_question_about_a_pass_is_a_card_and_either_answer_counts() {
    let host = Host::new("claude");
    let _daemon = host.sandbox.daemon();
    let mut watcher = host.sandbox.approver();
    watcher.call("watch", json!({})).unwrap();
    let event = host.command("1", "cat /etc/hostname");
    let asking = question(&event, event["tool_input"].clone());
    let mut asked = host.ask(&asking);
    assert_eq!(asked.card()["batch"], Value::Null);
    assert_eq!(behavior(&asked.choose("approve")), "allow");
    host.end(&event);
    assert_eq!(outcomes(&host), ["ok"]);
    assert_eq!(behavior(&host.ask(&asking).choose("deny")), "deny");

    let mut answered_in_the_host = host.ask(&asking);
    host.end(&event);
    assert_eq!(answer(&mut answered_in_the_host.hook), Value::Null);
    host.sandbox.wait_for_pending(0);
}

#[test]
fn a_question_that_the_users_rule_demands_stays_with_the_host_and_the_card_says_so() {
    let host = Host::new("claude");
    host.sandbox
        .write("~/.claude/settings.json", r#"{"permissions":{"ask":["Bash(git push:*)"]}}"#);
    let says_so = |command| {
        let event = host.command(command, command);
        let mut asked = host.ask(&event);
        let card = asked.card().to_string();
        asked.choose("approve");
        assert_eq!(host.send(&question(&event, json!({ "command": command }))), Value::Null);
        card.contains(r#""host_asks_too":true"#)
    };
    assert_eq!(["touch a && git push origin", "git pull"].map(says_so), [true, false]);
    assert_contains(host.sandbox.run(&["hook", "install", "claude"]).success(), "Added");
    assert_contains(host.sandbox.run(&["doctor"]).stdout, "asked twice about Bash(git push:*)");
}

#[test]
fn an_approved_edit_of_a_guarded_file_answers_the_hosts_question_unless_a_rule_demands_that() {
    let host = Host::new("claude");
    host.sandbox.write("~/.claude/settings.json", r#"{"permissions":{"ask":["Edit(*.json)"]}}"#);
    for (file, is_answered) in [(".claude/commands/a.md", true), (".mcp.json", false), ("a", false)]
    {
        let input = json!({ "file_path": host.sandbox.path(file), "content": "x" });
        let event = host.before(file, "Write", input.clone());
        host.ask(&event).choose("approve");
        assert_eq!(
            behavior(&host.send(&question(&event, input))) == "allow",
            is_answered,
            "{file}"
        );
    }
}

#[test]
fn with_nobody_watching_inside_tmux_waiting_cards_share_one_new_pane() {
    let host = Host::new("claude");
    let tmux = host.sandbox.write("~/bin/tmux", "#!/bin/sh\necho \"$@\" >>\"$HOME/told\"\n");
    std::fs::set_permissions(&tmux, PermissionsExt::from_mode(0o755)).unwrap();
    let _daemon = host.sandbox.daemon();
    let mut hooks = ["a", "b"].map(|id| {
        let mut hook = Running::spawn(host.hook(&["--patience", "1s"]).env("TMUX", "a stand-in"));
        hook.write(write(&host, id).to_string());
        hook.close_input();
        hook
    });
    hooks.iter_mut().for_each(|hook| drop(answer(hook)));
    let told = eventually("a pane", || host.sandbox.read("~/told"));
    assert!(told.starts_with("split-window") && told.ends_with("/myclaw watch\n"), "{told}");
    assert_contains(&told, &format!("MYCLAW_HOME={}", host.sandbox.state.display()));
    assert_eq!(told.lines().count(), 1);
}
