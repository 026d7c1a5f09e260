//! Executors that are told to `stop`, and what their reports count for.

use serde_json::{Value, json};

use crate::scene::{Scene, TRACE, assert_result};
use crate::support::with;

/// Takes the next `stop`, checks it, and answers it.
#[track_caller]
fn obey(scene: &mut Scene, request_id: &str, reverse: bool, report: Value) {
    let stop = scene.agent.notification("stop");
    assert_eq!(stop, json!({ "request_id": request_id, "trace_id": TRACE, "reverse": reverse }));
    scene.agent.call("finish", with(json!({ "request_id": request_id }), report)).unwrap();
}

#[test]
fn a_stopped_executors_files_are_restored() {
    let mut scene = Scene::new();
    let request_id = scene.grant(scene.writing("a", json!({ "trace_id": TRACE })));
    scene.sandbox.write("a", "half");
    let undo = scene.approver.send("undo", json!({}));
    obey(&mut scene, &request_id, false, json!({ "outcome": "stopped" }));
    assert_result(&scene.approver.reply(undo).unwrap(), "undone", "stopped");
    assert_eq!(scene.sandbox.read("a"), None);
}

#[test]
fn a_stop_is_undone_only_if_the_executor_says_that_nothing_remains() {
    for (report, status) in [(json!({}), "partial"), (json!({ "reversed": true }), "undone")] {
        let mut scene = Scene::new();
        let request_id = scene.grant(scene.request("deploy:staging", json!({ "trace_id": TRACE })));
        let undo = scene.approver.send("undo", json!({}));
        obey(
            &mut scene,
            &request_id,
            false,
            with(json!({ "outcome": "stopped", "message": "at step 2" }), report),
        );
        assert_result(&scene.approver.reply(undo).unwrap(), status, "at step 2");
    }
}

#[test]
fn an_executor_that_does_not_report_is_still_running() {
    let mut scene = Scene::new();
    scene.grant(scene.writing("a", json!({})));
    scene.sandbox.write("a", "half");
    assert_result(&scene.undo(json!({})), "partial", "still running");
    assert_eq!(scene.sandbox.read("a").unwrap(), "half");
}

#[test]
fn finished_actions_are_reversed_by_their_executor_newest_first_and_only_after_a_yes() {
    let mut scene = Scene::new();
    let request =
        scene.request("calendar_add:work", json!({ "trace_id": TRACE, "executor_reverses": true }));
    let [older, newer] = [(); 2].map(|()| {
        let request_id = scene.grant(request.clone());
        scene.finish(&request_id);
        request_id
    });
    let asked = scene.approver.call("undo", json!({ "ask": true })).unwrap();
    assert_eq!(asked["question"]["text"], "Undo 2 actions?");
    let undo = scene.approver.send("undo", json!({ "confirm": asked["question"]["token"] }));
    obey(&mut scene, &newer, true, json!({ "outcome": "ok", "reversed": true }));
    obey(
        &mut scene,
        &older,
        true,
        json!({ "outcome": "ok", "reversed": false, "message": "it is locked" }),
    );
    assert_result(
        &scene.approver.reply(undo).unwrap(),
        "partial",
        "could not reverse it: it is locked",
    );

    let undo = scene.approver.send("undo", json!({}));
    obey(&mut scene, &older, true, json!({ "outcome": "ok", "reversed": true }));
    assert_result(&scene.approver.reply(undo).unwrap(), "undone", "its executor reversed");
}

#[test]
fn an_executor_that_has_gone_reverses_nothing() {
    let mut scene = Scene::new();
    let request_id = scene
        .grant_to_hook(scene.request("calendar_add:work", json!({ "executor_reverses": true })));
    scene.finish(&request_id);
    assert_result(&scene.undo(json!({})), "irreversible", "no longer connected");
}

#[test]
fn only_a_granted_action_can_finish_and_only_ones_own_child_can_be_handed_over() {
    let mut scene = Scene::new();
    let pending = scene.agent.ask(scene.request("deploy:staging", json!({})));
    let refused = scene.agent.call("finish", json!({ "request_id": pending.id, "outcome": "ok" }));
    assert_eq!(refused.unwrap_err().kind, "not_granted");
    scene.approver.approve(&pending.id);
    let refused =
        scene.agent.call("started", json!({ "request_id": pending.id, "pid": std::process::id() }));
    assert_eq!(refused.unwrap_err().kind, "not_a_child");
}
