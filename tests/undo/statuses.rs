//! Which trace an undo takes, and the status that it earns.

use serde_json::json;

use crate::scene::{Scene, TRACE, assert_result};
use crate::support::{Connection, eventually, own_sender};

#[test]
fn a_write_is_undone_and_a_second_bare_undo_names_the_trace_before() {
    let mut scene = Scene::new();
    scene.edit("first", "new", json!({ "trace_id": TRACE }));
    scene.sandbox.write("second", "old");
    scene.edit("second", "new", json!({}));
    assert_result(&scene.undo(json!({})), "undone", "restored");
    assert_result(&scene.undo(json!({})), "already_completed", "can still be undone is 7ace0000");
    assert_eq!(["first", "second"].map(|name| scene.sandbox.read(name).unwrap()), ["new", "old"]);
    assert_result(&scene.undo(json!({ "trace_id": "7ACE" })), "undone", "removed");
    assert_eq!((scene.sandbox.read("first"), scene.targets()), (None, vec![]));
    let message = scene.undo(json!({}))["message"].to_string();
    assert!(!message.contains("7ace0000"), "it advises a trace that is undone: {message}");
    let log = scene.sandbox.run_ledger(&["log", "--kind", "undo"]).success();
    assert!(log.contains("\n        |   restored ") && !log.contains("\\n"), "{log}");
}

#[test]
fn a_hand_edit_makes_it_partial_and_stays() {
    let mut scene = Scene::new();
    scene.sandbox.write("notes", "old");
    scene.edit("notes", "new", json!({}));
    scene.sandbox.write("notes", "mine");
    assert_result(&scene.undo(json!({})), "partial", "notes: it was changed afterwards");
    assert_eq!(scene.sandbox.read("notes").unwrap(), "mine");
}

#[test]
fn an_action_with_no_way_back_is_irreversible() {
    let mut scene = Scene::new();
    let sent =
        scene.grant(scene.request("email_send:ada", json!({ "reversibility": "irreversible" })));
    scene.finish(&sent);
    assert_result(&scene.undo(json!({})), "irreversible", "its effects stay");
}

#[test]
fn effects_beyond_the_saved_files_are_never_reported_as_undone() {
    let mut scene = Scene::new();
    for changes in [
        json!({ "effect_class": "shell_run:make", "targets": ["out"] }),
        json!({ "extra_classes": ["net_fetch:example.com"] }),
        json!({ "effect_class": "shell_run:make", "args": { "command": "make > out" } }),
    ] {
        scene.edit("out", "built", changes);
        assert_result(&scene.undo(json!({})), "partial", "beyond the saved files stays");
        assert_eq!(scene.sandbox.read("out"), None);
    }
    scene.edit("out", "somewhere", json!({ "args": {} }));
    assert_result(&scene.undo(json!({})), "irreversible", "nothing was saved");
}

#[test]
fn a_trace_that_was_never_granted_is_already_completed() {
    let mut scene = Scene::new();
    assert_result(&scene.undo(json!({})), "already_completed", "Nothing to undo");
    let asked = scene.agent.ask(scene.writing("a", json!({ "trace_id": TRACE })));
    scene.approver.deny(&asked.id);
    assert_result(
        &scene.undo(json!({ "trace_id": TRACE })),
        "already_completed",
        "was never granted",
    );
}

#[test]
fn undo_withdraws_what_is_pending_and_the_trace_gets_no_further_grant() {
    let mut scene = Scene::new();
    scene.edit("earlier", "new", json!({}));
    let asked = scene.agent.ask(scene.writing("a", json!({ "trace_id": TRACE })));
    assert_result(&scene.undo(json!({})), "undone", "withdrew");
    assert_eq!(scene.agent.verdict(&asked)["via"], "withdrawn");
    assert_result(&scene.undo(json!({})), "already_completed", "can still be undone is");
    let further =
        scene.agent.call("request", scene.writing("b", json!({ "trace_id": TRACE }))).unwrap();
    assert_eq!(
        (&further["granted"], scene.sandbox.read("earlier")),
        (&json!(false), Some("new".into()))
    );
}

#[test]
fn a_missing_copy_is_told_and_the_file_is_untouched() {
    let mut scene = Scene::new();
    scene.sandbox.write("notes", "old");
    scene.edit("notes", "new", json!({}));
    std::fs::remove_dir_all(scene.sandbox.state.join("undo")).unwrap();
    assert_result(&scene.undo(json!({})), "partial", "the saved copy is missing");
    assert_eq!(scene.sandbox.read("notes").unwrap(), "new");
}

#[test]
fn an_evicted_or_aged_copy_is_already_completed_and_leaves_the_list() {
    let mut scene = Scene::with("[undo]\nmax_total = \"1 MiB\"");
    scene.sandbox.write("big", "a".repeat(600_000));
    scene.edit("big", &"b".repeat(600_000), json!({ "trace_id": TRACE }));
    crate::rig::age(&scene.sandbox.state.join("undo"));
    scene.restart();
    scene.edit("big", "small", json!({}));
    assert_result(&scene.undo(json!({ "trace_id": TRACE })), "already_completed", "has expired");
    scene.edit("absent", "new", json!({}));
    assert_eq!(scene.targets().len(), 2);
    scene.sandbox.config("[undo]\nkeep = \"1ms\"");
    eventually("the copies to expire", || scene.targets().is_empty().then_some(()));
    assert_result(&scene.undo(json!({})), "already_completed", "has expired");
    assert_eq!(scene.sandbox.read("absent").unwrap(), "new");
}

#[test]
fn a_delete_whose_copy_does_not_fit_is_irreversible_and_has_no_batch() {
    let mut scene = Scene::with("[undo]\nmax_action = \"1 KiB\"");
    for (size, level, is_batchable) in [(1024, "reversible", true), (1025, "irreversible", false)] {
        scene.sandbox.write("d/file", vec![0; size]);
        let fields = json!({ "args": { "path": "d" }, "reversibility": "reversible" });
        let asked = scene.agent.ask(scene.request("fs_delete:~/project/*", fields));
        let card = &scene.approver.show(&asked.id)["card"];
        assert_eq!(
            (&card["reversibility"]["level"], card["batch"].is_object()),
            (&json!(level), is_batchable)
        );
    }
}

#[test]
fn an_agent_reaches_only_the_named_senders_traces_and_cannot_say_yes() {
    let mut scene = Scene::new();
    scene.edit("a", "new", json!({ "sender": "claude:ada", "trace_id": TRACE }));
    // The user granted it, which counts for an approver alone.
    assert_result(&scene.undo(json!({})), "already_completed", "Nothing to undo");
    for (params, kind) in [
        (json!({ "sender": own_sender(), "trace_id": TRACE }), "unknown_trace"),
        (json!({ "trace_id": TRACE }), "invalid_params"),
        (json!({ "sender": "claude:ada", "confirm": "yes" }), "guarded"),
        (json!({ "sender": "claude:ada", "redo": true }), "guarded"),
        (json!({ "sender": "claude:ada", "export": scene.sandbox.path("out") }), "guarded"),
    ] {
        assert_eq!(scene.agent.call("undo", params).unwrap_err().kind, kind);
    }
    assert_eq!(scene.sandbox.read("a").unwrap(), "new");
    assert_result(&scene.approver.call("undo", json!({})).unwrap(), "undone", "removed");
}

#[test]
fn a_guest_has_no_copy_and_reaches_no_file_process_or_trace_here() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("guest.sock");
    let mut scene = Scene::with(&format!("[[guest]]\nname = \"box\"\nsocket = {socket:?}"));
    let own = scene.edit("own", "new", json!({ "trace_id": TRACE }));
    let mut guest = Connection::open(&socket);
    scene.sandbox.write("a", "old");
    let asked = guest.ask(scene.writing("a", json!({})));
    scene.approver.approve(&asked.id);
    assert_eq!(guest.verdict(&asked)["granted"], true);
    scene.sandbox.write("a", "new");
    let refused =
        guest.call("started", json!({ "request_id": asked.id, "pid": scene.daemon_pid() }));
    assert_eq!(refused.unwrap_err().kind, "not_a_child");
    assert!(guest.call("finish", json!({ "request_id": own, "outcome": "ok" })).is_err());
    guest.call("finish", json!({ "request_id": asked.id, "outcome": "ok" })).unwrap();
    assert!(guest.call("undo", json!({ "sender": own_sender(), "trace_id": TRACE })).is_err());
    assert_result(
        &guest.call("undo", json!({ "sender": own_sender() })).unwrap(),
        "irreversible",
        "nothing was saved",
    );
    assert_eq!(["a", "own"].map(|name| scene.sandbox.read(name).unwrap()), ["new", "new"]);
}

#[test]
fn a_yes_covers_only_the_changes_that_were_listed() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old");
    scene.grant_to_hook(scene.writing("a", json!({})));
    scene.sandbox.write("a", "new");
    assert_result(&scene.undo(json!({})), "partial", "takes your yes");
    let asked = scene.approver.call("undo", json!({ "ask": true })).unwrap();
    assert_result(&asked, "partial", "it may have been changed since");
    scene.sandbox.write("a", "typed meanwhile");
    let again =
        scene.approver.call("undo", json!({ "confirm": asked["question"]["token"] })).unwrap();
    assert_eq!(scene.sandbox.read("a").unwrap(), "typed meanwhile");
    let done =
        scene.approver.call("undo", json!({ "confirm": again["question"]["token"] })).unwrap();
    assert_result(&done, "undone", "restored");
    assert_eq!(scene.sandbox.read("a").unwrap(), "old");
}

#[test]
fn a_token_that_matches_nothing_brings_a_question_even_for_one_action() {
    let mut scene = Scene::new();
    scene.edit("a", "new", json!({}));
    let asked = scene
        .approver
        .call("undo", json!({ "confirm": myclaw::protocol::UndoParams::NOT_YET }))
        .unwrap();
    assert_eq!(
        (&asked["question"]["text"], scene.sandbox.read("a")),
        (&json!("Undo 1 action?"), Some("new".into()))
    );
}

#[test]
fn an_action_that_ends_after_its_undo_can_be_undone_again() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old");
    scene.edit("a", "first", json!({ "trace_id": TRACE }));
    let late = scene.grant_to_hook(scene.writing("a", json!({ "trace_id": TRACE })));
    assert_result(&scene.undo(json!({})), "partial", "may still be running");
    assert_eq!(scene.sandbox.read("a").unwrap(), "old");
    scene.sandbox.write("a", "second");
    scene.finish(&late);
    assert_result(&scene.undo(json!({})), "undone", "restored");
    assert_eq!(scene.sandbox.read("a").unwrap(), "old");
}

#[test]
fn a_repeated_finish_does_not_take_a_later_edit_for_the_actions() {
    let mut scene = Scene::new();
    let request_id = scene.edit("a", "new", json!({}));
    scene.sandbox.write("a", "mine");
    scene.finish(&request_id);
    assert_result(&scene.undo(json!({})), "partial", "it was changed afterwards");
}

#[test]
fn of_two_undos_at_once_one_restores_and_the_other_finds_it_done() {
    let mut scene = Scene::new();
    (0..50).for_each(|number| drop(scene.sandbox.write(format!("d/{number}"), "old")));
    let request_id = scene.grant(scene.writing("d", json!({})));
    std::fs::remove_dir_all(scene.sandbox.path("d")).unwrap();
    scene.finish(&request_id);
    let calls = [(); 2].map(|()| scene.approver.send("undo", json!({})));
    let mut statuses = calls.map(|call| scene.approver.reply(call).unwrap()["status"].to_string());
    statuses.sort();
    assert_eq!(statuses, [r#""already_completed""#, r#""undone""#]);
    assert_eq!(std::fs::read_dir(scene.sandbox.path("d")).unwrap().count(), 50);
}

#[test]
fn a_file_name_stays_text_in_the_account() {
    let mut scene = Scene::new();
    scene.edit("a\u{1b}[2J\nb\u{202e}", "new", json!({}));
    assert_result(&scene.undo(json!({})), "undone", r"a\x1b[2J\nb\u{202e}");
}
