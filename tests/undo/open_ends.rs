//! Actions whose end is not known, or whose effects reach past their copies, are never `undone` early.

use serde_json::json;

use crate::scene::{Scene, assert_result};
use crate::support::{eventually, run};

#[test]
fn what_a_command_does_in_the_background_after_its_end_is_restored() {
    let mut scene = Scene::unconfined();
    let file = scene.sandbox.write("a", "precious");
    let script = "(until [ -e go ]; do sleep 0.05; done; rm a) >/dev/null 2>&1 &";
    scene.start(&["sh", "-c", script]).finish().success();
    scene.sandbox.write("go", "");
    eventually("the delete", || (!file.exists()).then_some(()));
    assert_result(&scene.undo(json!({})), "partial", "asks");
    scene.undo_with_yes(json!({}));
    assert_eq!(scene.sandbox.read("a").unwrap(), "precious");
}

#[test]
fn a_hosts_background_command_keeps_its_copy_open() {
    for args in
        [json!({ "command": "rm a &" }), json!({ "command": "rm a", "run_in_background": true })]
    {
        let mut scene = Scene::new();
        let file = scene.sandbox.write("a", "precious");
        let request =
            scene.request("fs_delete:~/project/*", json!({ "args": args, "host": "claude" }));
        let request_id = scene.grant_to_hook(request);
        scene.finish(&request_id);
        std::fs::remove_file(file).unwrap();
        assert_result(&scene.undo_with_yes(json!({})), "partial", "restored");
        assert_eq!(scene.sandbox.read("a").unwrap(), "precious");
    }
}

#[test]
fn an_action_that_runs_only_after_an_undo_can_still_be_undone() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "precious");
    scene.grant_to_hook(scene.writing("a", json!({})));
    assert_result(&scene.undo(json!({})), "partial", "may still be running");
    scene.sandbox.write("a", "late");
    assert_result(&scene.undo_with_yes(json!({})), "undone", "restored");
    assert_eq!(scene.sandbox.read("a").unwrap(), "precious");
}

#[test]
fn an_effect_that_no_copy_reaches_is_reported() {
    for script in ["echo 1 > a; mv a b", "mkdir -p x/../y/z"] {
        let mut scene = Scene::unconfined();
        run(scene.sandbox.program("sh").args(["-c", "echo 0 > a; ln a ../other"])).success();
        scene.start(&["sh", "-c", script]).finish().success();
        assert_result(&scene.undo(json!({})), "partial", "beyond the saved files");
    }
}

#[test]
fn naming_the_trace_before_leaves_none_of_its_text_in_the_ledger() {
    let mut scene = Scene::new();
    let earlier = scene.edit("first-secret.txt", "1", json!({}));
    scene.edit("b", "2", json!({}));
    scene.undo(json!({}));
    assert_result(&scene.undo(json!({})), "already_completed", "first-secret.txt");
    scene.sandbox.run(&["daemon", "stop"]).success();
    scene.sandbox.run_ledger(&["redact", &earlier]).success();
    let mirror = std::fs::read(scene.sandbox.state.join("ledger.mirror")).unwrap();
    assert!(!String::from_utf8_lossy(&mirror).contains("first-secret"));
}

#[test]
fn redact_erases_a_copy_that_has_outlasted_its_details_or_its_request() {
    let mut scene = Scene::new();
    scene.sandbox.run_ledger(&["export", "before.ledger"]).success();
    scene.sandbox.write("a", "old");
    let request_id = scene.edit("a", "new", json!({}));
    scene.sandbox.run_ledger(&["export", "--no-details", "bare.ledger"]).success();
    let sandbox = &scene.sandbox;
    sandbox.run(&["daemon", "stop"]).success();
    let (store, kept) = (sandbox.state.join("undo/snapshots"), sandbox.root.join("kept"));
    run(sandbox.program("cp").arg("-a").args([&store, &kept])).success();
    for (backup, selection) in
        [("bare.ledger", &[&*request_id][..]), ("before.ledger", &["--before", "0s"])]
    {
        sandbox.run_ledger(&["restore", "--force", backup]).success();
        run(sandbox.program("cp").arg("-aT").args([&kept, &store])).success();
        assert_ne!(store.read_dir().unwrap().count(), 0);
        sandbox.run_ledger(&[&["redact"], selection].concat()).success();
        assert_eq!(store.read_dir().unwrap().count(), 0, "{backup}");
    }
}
