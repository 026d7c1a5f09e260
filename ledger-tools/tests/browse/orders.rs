//! Revoking and undoing, through a real daemon.

use myclaw::home::Home;
use myclaw_ledger::Source;
use serde_json::json;

use crate::support::{Sandbox, request, with};
use crate::viewer::{ESC, Viewer};

/// A running daemon's sandbox with one active batch.
fn with_batch() -> (Sandbox, crate::support::Daemon) {
    let sandbox = Sandbox::quick("");
    let daemon = sandbox.daemon();
    let mut agent = sandbox.agent();
    let asked = agent.ask(request("deploy:staging"));
    sandbox.approver().batch(&asked.id);
    agent.verdict(&asked);
    (sandbox, daemon)
}

fn active_batches(sandbox: &Sandbox) -> usize {
    sandbox.approver().call("active_batches", json!({})).unwrap().as_array().unwrap().len()
}

#[test]
fn a_batch_is_revoked_only_after_a_yes() {
    let (sandbox, _daemon) = with_batch();
    let mut viewer = Viewer::of_home(&Home::at(&sandbox.state));
    viewer.keys("2x").shows("Revoke batch ").shows("deploy:staging").keys("n");
    viewer.keys("x\r").keys("x").keys(ESC).keys("x").paste("y").keys("n").paste("xy");
    viewer.keys("tx").shows("This is the past").keys("y").keys(ESC);
    assert_eq!(active_batches(&sandbox), 1);
    viewer.keys("xy").shows("Revoked batch").wait_for("✗ revoked");
    assert_eq!(active_batches(&sandbox), 0);
    viewer.keys("x").shows("Select an active batch");
}

#[test]
fn a_copy_gives_no_orders_but_the_own_mirror_by_name_does() {
    let (sandbox, _daemon) = with_batch();
    let (home, copy) = (Home::at(&sandbox.state), sandbox.path("copy.mirror"));
    std::fs::copy(home.mirror(), &copy).unwrap();
    let mut viewer = Viewer::new(Source::File(copy), Some(&home));
    viewer.settle().keys("u").shows("not your live ledger");
    viewer.keys("2").hides("x revoke").keys("x").shows("not your live ledger").keys("y");
    assert_eq!(active_batches(&sandbox), 1);

    let mut viewer = Viewer::new(Source::File(home.mirror()), Some(&home));
    viewer.settle().shows("● live").keys("2xy").shows("Revoked batch");
    assert_eq!(active_batches(&sandbox), 0);
}

#[test]
fn an_undo_lists_the_files_and_restores_them_only_after_a_yes() {
    let sandbox = Sandbox::quick("");
    let _daemon = sandbox.daemon();
    let path = sandbox.write("~/notes/plan.txt", "before");
    let edit =
        json!({ "reversibility": "reversible", "args": { "path": path }, "targets": [path] });
    let mut agent = sandbox.agent();
    let asked = agent.ask(with(request("fs_write:~/notes/*"), edit));
    sandbox.approver().approve(&asked.id);
    agent.verdict(&asked);
    sandbox.write(&path, "after");
    agent.call("finish", json!({ "request_id": asked.id, "outcome": "ok" })).unwrap();

    let mut viewer = Viewer::of_home(&Home::at(&sandbox.state));
    viewer.resize(160, 30).keys("4").selects("↶").keys("u").shows("Undo turn ").shows("plan.txt");
    viewer.keys("n");
    assert_eq!(sandbox.read(&path).unwrap(), "after");
    assert!(sandbox.events().iter().all(|event| !event["kind"].as_str().unwrap().contains("undo")));
    viewer.keys("uy").shows("Undo of turn ").keys(ESC).wait_for("0 targets, 1 past undo");
    assert_eq!(sandbox.read(&path).unwrap(), "before");
}
