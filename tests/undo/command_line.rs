//! `myclaw undo`.

use serde_json::json;

use crate::scene::{Scene, TRACE};
use crate::support::assert_contains;

fn two_actions() -> Scene {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old");
    scene.edit("a", "new", json!({ "trace_id": TRACE }));
    scene.edit("b", "new", json!({ "trace_id": TRACE }));
    scene
}

fn files(scene: &Scene) -> [String; 2] {
    ["a", "b"].map(|name| scene.sandbox.read(name).unwrap_or_default())
}

#[test]
fn several_actions_are_listed_and_wait_for_a_yes() {
    let scene = two_actions();
    let refused = scene.sandbox.run(&["undo"]);
    assert_eq!(refused.code, 1);
    assert_contains(&refused.stdout, &format!("restore {}\n", scene.sandbox.path("a").display()));
    assert_contains(&refused.stdout, "Undo 2 actions? To say yes: myclaw undo 7ace0000 --yes");
    for (answer, code, expected) in [("\r", 1, ["new", "new"]), ("Y\r", 0, ["old", ""])] {
        let mut terminal = scene.sandbox.pty(&["undo"]);
        terminal.wait_for("Undo 2 actions? [y/N]");
        terminal.send(answer);
        assert_eq!((terminal.wait(), files(&scene)), (code, expected.map(String::from)));
    }
}

#[test]
fn another_senders_action_waits_for_a_yes() {
    let mut scene = Scene::new();
    scene.edit("a", "new", json!({ "sender": "claude:ada" }));
    assert_contains(scene.sandbox.run(&["undo"]).stdout, "Undo 1 action of claude:ada?");
    assert_eq!(files(&scene), ["new", ""]);
    assert_contains(scene.sandbox.run(&["undo", "--yes"]).success(), "Undone");
    assert_eq!(files(&scene), ["", ""]);
}

#[test]
fn a_dry_run_changes_nothing_and_leaves_the_trace_open() {
    let mut scene = two_actions();
    let pending = scene.agent.ask(scene.writing("c", json!({ "trace_id": TRACE })));
    let said = scene.sandbox.run(&["undo", "--dry-run"]).success();
    for words in ["would end as undone", "withdraw `write", "restore /", "remove /"] {
        assert_contains(&said, words);
    }
    assert_eq!(files(&scene), ["new", "new"]);
    assert_eq!(scene.approver.approve(&pending.id)["granted"], true);
}

#[test]
fn redo_puts_back_what_undo_replaced_and_undo_then_works_again() {
    let scene = two_actions();
    assert_contains(scene.sandbox.run(&["undo", "--redo"]).success(), "Nothing to redo");
    for _ in 0..2 {
        let result = scene.sandbox.run(&["undo", "7ace", "--yes", "--json"]).json();
        assert_eq!((&result["trace_id"], &result["status"]), (&json!(TRACE), &json!("undone")));
        assert_eq!(files(&scene), ["old", ""]);
        assert_contains(scene.sandbox.run(&["undo", "--redo"]).success(), "Redone");
        assert_eq!(files(&scene), ["new", "new"]);
    }
}

#[test]
fn redo_never_overwrites_a_later_change() {
    let scene = two_actions();
    scene.sandbox.run(&["undo", "--yes"]).success();
    scene.sandbox.write("a", "mine");
    assert_contains(scene.sandbox.run(&["undo", "--redo"]).stdout, "a: it was changed afterwards");
    assert_eq!(files(&scene), ["mine", "new"]);
}

#[test]
fn the_list_shows_each_trace_and_an_unknown_id_points_to_it() {
    let scene = two_actions();
    let table = scene.sandbox.run(&["undo", "--list"]).success();
    assert!(
        table
            .lines()
            .nth(1)
            .is_some_and(|row| row.starts_with("7ace0000") && row.contains("files of 2 actions"))
    );
    assert_eq!(scene.sandbox.run(&["undo", "--list", "--json"]).json()[0]["trace_id"], TRACE);
    assert_contains(scene.sandbox.run(&["undo", "nothing"]).failure(), "`myclaw undo --list`");
}

#[test]
fn each_attempt_is_an_undo_event() {
    let scene = two_actions();
    scene.sandbox.run(&["undo", "--dry-run"]).success();
    scene.sandbox.run(&["undo", "--yes"]).success();
    scene.sandbox.run(&["undo"]).success();
    assert_eq!(scene.sandbox.events().iter().filter(|event| event["kind"] == "undo").count(), 2);
}
