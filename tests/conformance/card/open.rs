//! `myclaw approvals open`.

use serde_json::json;

use crate::live::Live;
use crate::support::{Sandbox, assert_contains, own_sender, request, with};

#[test]
fn a_batch_is_opened_ahead_of_time_through_a_card_and_by_default_on_confined_work() {
    let mut live = Live::new();
    let mut terminal = live.sandbox.pty(&["approvals", "open", "--for", "45m"]);
    if !crate::support::can_confine() {
        assert_contains(terminal.wait_for("cannot be confined"), "myclaw doctor");
        return assert_eq!(terminal.wait(), 1);
    }
    let screen = terminal.wait_for_prompt("[y/N]");
    for part in ["Nothing runs now", "all work inside ~/project", "45 min", "y: open it"] {
        assert_contains(&screen, part);
    }
    assert_eq!(live.approver.call("active_batches", json!({})).unwrap(), json!([]));
    terminal.answer("y");
    assert_eq!(terminal.wait(), 0);
    let batch = live.approver.call("active_batches", json!({})).unwrap()[0].take();
    assert_eq!(crate::live::between(&batch["created_at"], &batch["expires_at"]), 45 * 60_000);
    let confined = json!({ "confinement": "kernel", "sender": own_sender() });
    let work = with(live.shell("shell_run:cargo_test", "cargo test"), confined);
    assert_eq!(live.at_once(work)["via"], "batch");
}

#[test]
fn it_serves_the_agent_whose_hooks_are_installed_and_asks_which_of_several() {
    let mut live = Live::new();
    live.sandbox.run(&["hook", "install", "claude"]).success();
    let mut terminal = live.sandbox.pty(&["approvals", "open", "deploy:staging"]);
    terminal.answer("y");
    assert_eq!(terminal.wait(), 0);
    let deploy = with(request("deploy:staging"), json!({ "sender": "claude:~/project" }));
    assert_eq!(live.at_once(deploy)["via"], "batch");
    live.pend(request("deploy:staging"));

    live.sandbox.run(&["hook", "install", "gemini"]).success();
    let refused = live.sandbox.run(&["approvals", "open", "deploy:staging"]);
    assert_contains(refused.stderr, "--host claude or --host gemini");
}

#[test]
fn a_batch_that_is_too_long_too_wide_or_denied_is_not_opened() {
    let sandbox = Sandbox::quick("");
    let _daemon = sandbox.daemon();
    for (args, why) in
        [(["deploy:staging", "--for=2h"], "1 h"), (["fs_write:~/*", "--for=5m"], "wide")]
    {
        let refused = sandbox.run(&[&["approvals", "open"], &args[..]].concat());
        assert_eq!(refused.code, 1);
        assert_contains(refused.stderr, why);
    }
    let mut terminal = sandbox.pty(&["approvals", "open", "deploy:staging"]);
    terminal.answer("n");
    assert_eq!(terminal.wait(), 77);
    assert_eq!(sandbox.approver().call("active_batches", json!({})).unwrap(), json!([]));
}
