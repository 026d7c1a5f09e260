//! `myclaw policy suggest` and `myclaw policy add`.

use std::fs;

use serde_json::json;

use crate::support::{NO_PAUSE, Sandbox, assert_contains, request, with};

const ADD: &[&str] =
    &["policy", "add", "acme", "status", "--effect", "none", "--example", "acme status --json"];

fn config(sandbox: &Sandbox) -> String {
    fs::read_to_string(sandbox.state.join("config.toml")).unwrap()
}

fn verdict(sandbox: &Sandbox, command: &str) -> String {
    sandbox.run(&["policy", "check", "--json", "--", command]).json()["verdict"].to_string()
}

#[test]
fn a_rule_is_written_once_its_card_is_approved_and_the_file_keeps_its_bytes() {
    let sandbox = Sandbox::new();
    let before =
        format!("\u{feff}# mine\n{NO_PAUSE}\n[policy]\nnever = [ ]  # none").replace('\n', "\r\n");
    sandbox.config(&before);
    let _daemon = sandbox.daemon();
    let mut adding = sandbox.spawn(ADD);
    let mut approver = sandbox.approver();
    let id = approver.next_pending();
    let shown = approver.show(&id);
    assert_eq!(shown["choices"], json!(["approve", "deny"]));
    assert_contains(shown["card"].to_string(), "acme status runs with no card");
    assert_eq!(config(&sandbox), before);
    approver.approve(&id);
    assert_contains(adding.finish().success(), "[[policy.program]]");
    let added = config(&sandbox).strip_prefix(&before).unwrap().to_owned();
    assert_eq!(added.matches('\n').count(), added.matches("\r\n").count());
    assert_eq!(verdict(&sandbox, "acme status --json"), "\"pass\"");
    for command in ["acme status --repair", "acme status reset", "acme sync"] {
        assert_eq!(verdict(&sandbox, command), "\"ask\"", "{command}");
    }
    assert_contains(sandbox.run(ADD).failure(), "has a rule for acme status already");
}

#[test]
fn a_rule_that_is_denied_or_unsound_is_not_written() {
    let sandbox = Sandbox::quick("");
    let (before, _daemon) = (config(&sandbox), sandbox.daemon());
    let mut adding = sandbox.spawn(ADD);
    let mut approver = sandbox.approver();
    let id = approver.next_pending();
    approver.deny(&id);
    assert_contains(adding.finish().failure(), "no rule was added");
    let unsound = ["policy", "add", "acme", "--effect", "none", "--example", "acme > a"];
    assert_contains(sandbox.run(&unsound).failure(), "belongs under examples.batch");
    assert_eq!((config(&sandbox), approver.pending_ids()), (before, Vec::new()));
}

#[test]
fn the_costliest_causes_come_first_each_with_its_remedy() {
    let sandbox = Sandbox::quick("");
    assert_contains(sandbox.run(&["policy", "suggest"]).success(), "0 cards");
    let _daemon = sandbox.daemon();
    let (mut agent, mut approver) = (sandbox.agent(), sandbox.approver());
    for (class, count, is_granted) in
        [("mcp_call:notes/get", 2, true), ("shell_run:acme", 3, true), ("shell_run:frob", 1, false)]
    {
        for _ in 0..count {
            let asked =
                with(request(class), json!({ "reversibility": "irreversible", "risk": "medium" }));
            let asked = agent.ask(asked);
            let id = approver.next_pending();
            let _ = if is_granted { approver.approve(&id) } else { approver.deny(&id) };
            agent.verdict(&asked);
        }
    }
    let causes = crate::support::eventually("the ledger has every card", || {
        Some(sandbox.run(&["policy", "suggest", "--json"]).json())
            .filter(|causes| causes[2] != json!(null))
    });
    let found = [0, 1, 2].map(|index| json!([causes[index]["cards"], causes[index]["command"]]));
    let expected = [
        json!([3, "myclaw policy add acme --effect build"]),
        json!([2, "myclaw policy add --tool mcp__notes__get --effect change"]),
        json!([1, null]),
    ];
    assert_eq!(found, expected);
}
