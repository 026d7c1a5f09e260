//! The small commands: `request`, `approvals`, `autonomy`, `tutor` and `status`.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::live::{CLASS, Live, plain, text};
use crate::support::{Sandbox, assert_contains, own_sender, request, run_with_input, with};

const REQUEST: [&str; 7] =
    ["request", "--tool", "deploy", "--class", CLASS, "--summary", "Ship it"];

#[test]
fn request_prints_the_approval_and_exits_with_0_or_77() {
    let mut live = Live::new();
    for (choice, code) in [("approve", 0), ("deny", 77)] {
        let mut client = live.sandbox.spawn(&REQUEST);
        let id = live.approver.next_pending();
        let approval = live.approver.answer(&id, json!({ "choice": choice }));
        let finished = client.finish();
        assert_eq!((finished.code, finished.json()), (code, approval));
    }
}

#[test]
fn request_exits_with_75_on_a_timeout() {
    let finished = Sandbox::new().run(&[&REQUEST[..], &["--timeout", "300ms"]].concat());
    assert_eq!((finished.code, finished.json()["via"].take()), (75, json!("timeout_deny")));
}

#[test]
fn request_withdraws_when_it_is_interrupted() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.spawn(&REQUEST);
    client.wait_for_stderr("waits for approval");
    client.signal(Signal::SIGTERM);
    let finished = client.finish();
    assert_eq!((finished.code, finished.json()["via"].take()), (143, json!("withdrawn")));
}

#[test]
fn the_flags_of_request_become_its_fields_and_what_is_unsaid_is_irreversible() {
    let mut live = Live::new();
    let more =
        ["--args", r#"{"n":1}"#, "--target", "a", "--extra-class", "mail:team", "--risk", "HIGH"];
    let _client = live.sandbox.spawn(&[&REQUEST[..], &more].concat());
    live.approver.next_pending();
    let pending = live.approver.call("pending", json!({})).unwrap()[0].take();
    let expected = json!({
        "sender": own_sender(), "channel": "cli", "tool_name": "deploy", "effect_class": CLASS,
        "summary": "Ship it", "args": { "n": 1 }, "targets": [live.path("a")], "risk": "high",
        "extra_classes": ["mail:team"], "reversibility": "irreversible",
    });
    assert_eq!(with(pending.clone(), expected), pending);
}

#[test]
fn request_reads_json_however_it_was_saved() {
    let mut live = Live::new();
    live.settle(request(CLASS), "batch");
    let pretty = serde_json::to_string_pretty(&request(CLASS)).unwrap();
    for input in [
        request(CLASS).to_string(),
        format!("\u{feff}{}\r\n\r\n", pretty.replace('\n', "\r\n")),
        format!("\n\n{}", pretty.replace("medium", "Medium").replace("  ", "\t")),
        plain(json!({ "request_id": null, "targets": null, "cwd": null })).to_string(),
    ] {
        let finished = run_with_input(&mut live.sandbox.myclaw(&["request"]), &input);
        assert_eq!((finished.code, finished.json()["via"].take()), (0, json!("batch")), "{input}");
    }
}

#[test]
fn approvals_list_shows_all_active_batches_and_revoke_ends_one() {
    let mut live = Live::new();
    assert_eq!(live.sandbox.run(&["approvals", "list", "--json"]).json(), json!([]));
    let source = live.settle(request(CLASS), "batch");
    live.settle(plain(json!({ "sender": "telegram:@ada\x1b[2J" })), "batch");
    live.at_once(request(CLASS));

    let batches = live.sandbox.run(&["approvals", "list", "--json"]).json();
    let expected = json!({
        "sender": "cli:ada", "effect_class": CLASS, "approval_counter": 1,
        "source_request_id": source["request_id"], "created_at": source["granted_at"],
        "expires_at": source["batch_window_expires_at"],
    });
    assert_eq!(with(batches[0].clone(), expected), batches[0]);
    let prefix = &text(&batches[0]["batch_id"])[..8];
    let table = live.sandbox.run(&["approvals", "list"]).success();
    [prefix, CLASS, r"telegram:@ada\x1b[2J"].iter().for_each(|part| assert_contains(&table, part));

    assert_contains(live.sandbox.run(&["approvals", "revoke", prefix]).success(), "Revoked");
    assert_eq!(live.sandbox.run(&["approvals", "--json"]).json(), json!([batches[1]]));
    assert_contains(live.sandbox.run(&["approvals", "revoke", prefix]).failure(), "approvals list");
    live.pend(request(CLASS));
}

#[test]
fn an_agent_sees_and_revokes_only_the_batches_of_the_sender_that_it_names() {
    let mut live = Live::new();
    live.settle(request(CLASS), "batch");
    let mut of = |sender| live.agent.call("active_batches", json!({ "sender": sender })).unwrap();
    assert_eq!(of("cli:bob"), json!([]));
    let batch_id = of("cli:ada")[0]["batch_id"].take();
    let mut revoke =
        |sender| live.agent.call("revoke_batch", json!({ "sender": sender, "batch_id": batch_id }));
    assert!(revoke("cli:bob").is_err() && revoke("cli:ada").is_ok());
}

#[test]
fn autonomy_is_set_for_all_or_for_one_sender() {
    let mut live = Live::new();
    let autonomy = |live: &Live, args: &[&str]| live.sandbox.run(&[&["autonomy"], args].concat());
    assert_eq!(autonomy(&live, &[]).success(), "supervised for all senders\n");
    assert_eq!(
        autonomy(&live, &["read-only", "--sender", "cli:ada"]).success(),
        "read-only for cli:ada\n"
    );
    assert_eq!(live.at_once(request(CLASS))["via"], "never_list");
    let bobs = live.pend(plain(json!({ "sender": "cli:bob" })));
    let levels = autonomy(&live, &["read-only", "--json"]).json();
    assert_eq!(levels["level"], "read-only");
    assert_eq!(live.agent.verdict(&bobs)["via"], "never_list");
    assert_contains(autonomy(&live, &["full"]).failure(), "supervised, read-only");
}

#[test]
fn tutor_lists_counters_and_ends_mutes() {
    let mut live = Live::on(Sandbox::quick("[tutor]\nafter = 1"));
    for choice in ["approve", "routine", "approve"] {
        live.settle(request(CLASS), choice);
    }
    let counter = |live: &Live| live.sandbox.run(&["tutor", "list", "--json"]).json()[0].take();
    assert_eq!((&counter(&live)["count"], &counter(&live)["due"]), (&json!(1), &json!(false)));
    assert_contains(live.sandbox.run(&["tutor", "list"]).success(), "muted until");
    assert_contains(live.sandbox.run(&["tutor", "unmute", "other:thing"]).failure(), "not muted");
    assert_eq!(live.sandbox.run(&["tutor", "unmute", CLASS]).success(), "Ended 1 mute.\n");
    assert_eq!(counter(&live)["muted_until"], Value::Null);
    assert_eq!(live.show(request(CLASS))["tutor"], true);
}

#[test]
fn status_reports_on_a_daemon_and_starts_none() {
    let sandbox = Sandbox::quick("");
    let stopped = sandbox.run(&["status", "--json"]);
    assert_eq!((stopped.code, stopped.json()["running"].take()), (3, json!(false)));
    assert_contains(sandbox.run(&["status"]).stdout, "not running");
    assert_eq!(sandbox.daemon_pid(), None);

    let mut live = Live::on(sandbox);
    live.pend(request(CLASS));
    let status = live.sandbox.run(&["status", "--json"]).json();
    let expected = json!({ "running": true, "pending": 1, "pid": live.sandbox.daemon_pid() });
    assert_eq!(with(status.clone(), expected), status);
    assert_contains(live.sandbox.run(&["status"]).success(), "pending   1 request\n");
}

#[test]
fn there_is_no_approve_command_and_no_yes_for_approvals() {
    let sandbox = Sandbox::quick("");
    for args in [
        &["approve"][..],
        &["watch", "--yes"],
        &["request", "--yes"],
        &["run", "--yes", "--", "true"],
    ] {
        assert_eq!(sandbox.run(args).code, 2, "{args:?}");
    }
}
