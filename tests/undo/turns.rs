//! `myclaw diff`, and `myclaw undo` with `--last`, `--only` and `--force`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use crate::scene::{Scene, TRACE};
use crate::support::{assert_contains, own_sender, run, run_with_input, with};

/// Three turns, which each add a line to `a` and make a file of their own.
fn three_turns() -> Scene {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "0\n");
    for number in 1..=3 {
        let trace = format!("{number}ace0000-0000-4000-8000-000000000000");
        let turn = json!({ "trace_id": trace, "turn_label": format!("add line {number}") });
        let text = scene.sandbox.read("a").unwrap();
        scene.edit("a", &format!("{text}{number}\n"), turn.clone());
        scene.edit(&format!("new/{number}"), "text\n", turn);
    }
    scene
}

#[test]
fn the_list_names_each_turn_by_its_prompt() {
    assert_contains(three_turns().sandbox.run(&["undo", "--list"]).success(), "add line 2\n");
}

#[test]
fn the_last_turns_are_undone_with_one_question_that_shows_the_diffstat() {
    let mut scene = three_turns();
    let mut terminal = scene.sandbox.pty(&["undo", "--last", "2"]);
    let screen = terminal.wait_for("Undo 2 turns? [y/N]");
    assert_contains(&screen, "In all: 3 files, +0 -4");
    assert_contains(&screen, "Turn 2ace0000: add line 2");
    assert_contains(&screen, "+0 -2  restore a\n");
    terminal.send("y\r");
    assert_eq!(terminal.wait(), 0);
    assert_contains(terminal.transcript(), "Undone: nothing of the last 2 turns remains.");
    assert_eq!(terminal.transcript().matches("restored a").count(), 1);
    assert_eq!(scene.sh("cat a; ls new"), "0\n1\n1\n");
    assert_contains(scene.sandbox.run(&["undo", "--redo"]).success(), "the undo of 2 turns");
    assert_eq!(scene.targets().len(), 3);
    assert_eq!(scene.sh("cat a; ls new"), "0\n1\n2\n3\n1\n2\n3\n");
}

#[test]
fn a_yes_to_the_last_turns_stops_no_turn_that_began_after_the_question() {
    let mut scene = three_turns();
    let asked = scene.approver.call("undo", json!({ "last": 2, "ask": true })).unwrap();
    let waiting = scene.agent.ask(scene.writing("b", json!({})));
    let yes = json!({ "last": 2, "ask": true, "confirm": asked["question"]["token"] });
    assert!(scene.approver.call("undo", yes).unwrap()["question"].is_object());
    assert_eq!(scene.approver.approve(&waiting.id)["granted"], true);
}

#[test]
fn the_record_of_each_of_several_undone_turns_holds_no_text_of_the_others() {
    let scene = three_turns();
    scene.sandbox.run(&["undo", "--last", "2", "--yes"]).success();
    let log = scene.sandbox.run_ledger(&["log", "--kind", "undo", "--trace", "2ace"]).success();
    assert!(log.contains("new/2") && !log.contains("new/3") && !log.contains("line 3"), "{log}");
}

#[test]
fn a_projects_turn_is_found_behind_a_thousand_traces_of_another_project() {
    let mut scene = Scene::new();
    scene.sh("git init -q; git init -q ~/other");
    scene.edit("a", "new", json!({ "trace_id": TRACE }));
    let fields = json!({ "cwd": scene.sandbox.path("~/other"), "reversibility": "reversible" });
    let elsewhere = scene.request("deploy:staging", fields);
    let first = scene.agent.ask(elsewhere.clone());
    scene.approver.batch(&first.id);
    for _ in 0..20 {
        let calls = [(); 50].map(|()| scene.agent.send("request", elsewhere.clone()));
        calls
            .into_iter()
            .for_each(|call| assert_eq!(scene.agent.reply(call).unwrap()["granted"], true));
    }
    assert_contains(scene.sandbox.run(&["diff"]).success(), "+new");
    assert_contains(scene.sandbox.run(&["undo"]).success(), "nothing of turn 7ace0000 remains");
    assert_contains(scene.sandbox.run(&["undo", "--redo"]).success(), "Redone");
}

#[test]
fn undo_and_diff_work_from_a_folder_whose_name_is_not_utf_8() {
    let mut scene = Scene::new();
    let folder = scene.sandbox.path(OsStr::from_bytes(b"caf\xe9"));
    scene.sh("git init -q");
    ["a", "b"].iter().for_each(|name| drop(scene.sandbox.write(folder.join(name), "old\n")));
    scene.sandbox.write("edit.sh", "echo new | tee caf*/a caf*/b");
    scene.confined(TRACE, "sh edit.sh");
    let there = |arguments: &[&str]| run(scene.sandbox.myclaw(arguments).current_dir(&folder));
    assert_contains(there(&["diff"]).success(), "+new");
    there(&["undo", "--export", "../saved"]).success();
    assert_contains(there(&["undo", "--only", "a"]).success(), "caf\\xe9/a");
    assert_eq!(scene.sh("cat caf*/a caf*/b"), "old\nnew\n");
    assert_contains(there(&["undo"]).success(), "Undone");
    assert_eq!(scene.sh("cat caf*/a caf*/b"), "old\nold\n");
}

#[test]
fn only_restores_some_files_and_leaves_the_trace_open() {
    let mut scene = Scene::new();
    scene.sh("mkdir -p d/e; echo old | tee a d/b d/e/c");
    scene.command("rm -r a d", json!({ "trace_id": TRACE }));
    assert_contains(
        scene.sandbox.run(&["undo", "--only", "d/e/c", "a"]).success(),
        "which stays open",
    );
    assert_eq!(scene.sh("find a d -type f | sort"), "a\nd/e/c\n");
    assert_contains(
        scene.sandbox.run(&["undo", "--only", "other"]).success(),
        "Nothing to restore",
    );
    scene.edit("later", "granted all the same", json!({ "trace_id": TRACE }));
    assert_contains(scene.sandbox.run(&["undo", "--yes"]).success(), "Undone");
    assert_eq!(scene.sh("ls; cat a d/b d/e/c"), "a\nd\nold\nold\nold\n");
}

#[test]
fn force_overwrites_a_later_change_after_a_yes_and_redo_puts_that_back() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old");
    scene.edit("a", "new", json!({ "trace_id": TRACE }));
    scene.sandbox.write("a", "by hand");
    assert_contains(scene.sandbox.run(&["undo"]).stdout, "`myclaw undo 7ace0000 --force`");
    let asked = scene.sandbox.run(&["undo", "--force"]).stdout;
    assert_contains(&asked, "/a (over a later change)");
    assert_contains(&asked, "To say yes: myclaw undo 7ace0000 --force --yes");
    assert_contains(scene.sandbox.run(&["undo", "--force", "--yes"]).success(), "Undone");
    assert_eq!(scene.sandbox.read("a").unwrap(), "old");
    scene.sandbox.run(&["undo", "--redo"]).success();
    assert_eq!(scene.sandbox.read("a").unwrap(), "by hand");
}

#[test]
fn an_agent_can_neither_force_nor_pick_files_or_turns() {
    let mut scene = three_turns();
    for (key, value) in [("force", json!(true)), ("last", json!(1)), ("only", json!(["/a"]))] {
        let refused = scene.agent.call("undo", json!({ "sender": own_sender(), key: value }));
        assert_contains(format!("{:?}", refused.unwrap_err()), "are for approvers");
    }
}

#[test]
fn an_action_that_never_ran_leaves_nothing_to_undo() {
    let mut scene = Scene::new();
    let request_id = scene.grant_command("./deploy", json!({}));
    scene.sandbox.write("a", "by hand");
    scene.agent.call("finish", json!({ "request_id": request_id, "outcome": "not_run" })).unwrap();
    assert_contains(scene.sandbox.run(&["undo", "--yes"]).success(), "Already completed");
    assert_eq!(scene.sandbox.read("a").unwrap(), "by hand");
}

#[test]
fn a_turn_stays_one_where_a_new_repository_changes_the_agents_project() {
    let mut scene = Scene::new();
    scene.sh("git init -q; mkdir inner");
    let folder = scene.sandbox.path("inner");
    let hook = |scene: &Scene, event: Value| {
        let common = json!({ "session_id": "one", "prompt_id": "first", "cwd": folder });
        let mut command = scene.sandbox.myclaw(&["hook", "claude"]);
        command.env("CLAUDE_PROJECT_DIR", &folder);
        let input = with(common, event).to_string();
        std::thread::spawn(move || run_with_input(&mut command, input.as_bytes()).success())
    };
    let prompt = json!({ "hook_event_name": "UserPromptSubmit", "prompt": "Go on" });
    hook(&scene, prompt).join().unwrap();
    for name in ["a", "b"] {
        let input = json!({ "file_path": folder.join(name), "content": "new" });
        let call = json!({ "tool_use_id": name, "tool_name": "Write", "tool_input": input });
        let event = |name: &str| with(call.clone(), json!({ "hook_event_name": name }));
        let asking = hook(&scene, event("PreToolUse"));
        scene.approve_next();
        asking.join().unwrap();
        scene.sh(&format!("printf new > inner/{name}; git init -q inner"));
        hook(&scene, event("PostToolUse")).join().unwrap();
    }
    assert_eq!(scene.targets().len(), 1);
    scene.sandbox.run(&["undo", "--yes"]).success();
    assert_eq!(scene.sh("ls inner"), "");
}
