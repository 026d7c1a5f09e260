//! What the daemon grants to confined work: one batch, tokens, held effects, and the way out.

use serde_json::{Value, json};

use crate::live::{Live, text};
use crate::support::{Reply, assert_contains, request, with};

const DATABASE: &str = "net_connect:localhost:5432";

impl Live {
    /// The request that a gateway makes for a command which myclaw's executor will run.
    pub fn confined(&self, class: &str, command: &str) -> Value {
        let fields = json!({ "confinement": "kernel", "wants_token": true });
        with(self.shell(class, command), fields)
    }

    pub fn redeem(&mut self, grant: &Value, command: &str) -> Reply {
        self.agent.call("redeem", json!({ "token": grant["token"], "command": command }))
    }

    pub fn assert_verifies(&self) {
        let verified = self.sandbox.run_ledger(&["verify"]);
        assert_eq!(verified.code, 0, "{}", verified.stdout);
    }
}

/// An effect that the command with this grant is held at.
pub fn held(grant: &Value, class: &str) -> Value {
    with(request(class), json!({ "held_by": grant["request_id"], "trace_id": grant["trace_id"] }))
}

pub fn with_batch_on_the_project() -> (Live, Value) {
    let mut live = Live::new();
    let grant = live.settle(live.confined("shell_run:npm_test", "npm test"), "batch");
    (live, grant)
}

#[test]
fn one_batch_covers_all_that_stays_in_the_project() {
    let (mut live, _) = with_batch_on_the_project();
    let edit =
        with(live.write("fs_write:~/project/*", "a.txt"), json!({ "confinement": "kernel" }));
    for asked in [live.confined("shell_run:cargo_build", "cargo build"), edit] {
        assert_eq!(live.at_once(asked)["via"], "batch");
    }
    let batches = live.agent.call("active_batches", json!({ "sender": "cli:ada" })).unwrap();
    assert_eq!(batches[0]["effect_class"], format!("confined:{}/*", live.path("~/project")));
    assert_eq!(batches.as_array().unwrap().len(), 1);
    let counters = live.approver.call("tutor_list", json!({})).unwrap();
    assert_eq!(counters[0]["effect_class"], batches[0]["effect_class"]);
    live.assert_verifies();
}

#[test]
fn the_projects_batch_covers_nothing_that_the_kernel_does_not_hold_inside() {
    let (mut live, _) = with_batch_on_the_project();
    let test = live.confined("shell_run:npm_test", "npm test");
    let outside = live.write("fs_write:~/out/*", "~/out/a");
    for asked in [
        live.shell("shell_run:npm_test", "npm test"),
        with(test.clone(), json!({ "confinement": "host_sandbox" })),
        with(test.clone(), json!({ "confinement": "unavailable" })),
        with(test.clone(), json!({ "unconfined": true })),
        with(test.clone(), json!({ "extra_classes": ["send:@all"] })),
        with(test, json!({ "cwd": live.path("~/other") })),
        with(outside, json!({ "confinement": "kernel" })),
        live.confined("shell_run:git_push", "git push"),
        live.confined("shell_run:git_reset", "git reset --hard"),
        request(&format!("confined:{}/*", live.path("~/project"))),
    ] {
        live.pend(asked);
    }
}

#[test]
fn a_token_works_once_and_for_its_own_command_also_across_a_restart() {
    let (mut live, grant) = with_batch_on_the_project();
    assert_eq!(live.redeem(&grant, "npm test; id").unwrap_err().kind, "token");
    let forged = json!({ "token": format!("{}{}", &text(&grant["token"])[..32], "0".repeat(32)) });
    assert_eq!(live.redeem(&forged, "npm test").unwrap_err().kind, "token");
    live.restart();
    assert_eq!(live.redeem(&grant, "npm test").unwrap()["reach"], "project");
    assert_eq!(live.redeem(&grant, "npm test").unwrap_err().kind, "spent");
    live.restart();
    assert_eq!(live.redeem(&grant, "npm test").unwrap_err().kind, "spent");
    let mirror = std::fs::read(live.sandbox.state.join("ledger.mirror")).unwrap();
    assert!(!String::from_utf8_lossy(&mirror).contains(&text(&grant["token"])[32..]));
    live.assert_verifies();
}

#[test]
fn a_token_with_no_reach_runs_nothing() {
    let mut live = Live::new();
    let command = "apply_patch nonsense";
    let no_command = live.confined("tool_call:apply_patch", command);
    let own_executor = with(live.shell("shell_run:make", command), json!({ "wants_token": true }));
    for asked in [no_command, own_executor] {
        let grant = live.settle(asked, "approve");
        assert_eq!(live.redeem(&grant, command).unwrap_err().kind, "token");
    }
}

#[test]
fn a_token_ends_with_the_trust_behind_it_and_a_refusal_has_none() {
    let (mut live, grant) = with_batch_on_the_project();
    live.approver.call("autonomy", json!({ "level": "supervised" })).unwrap();
    assert_eq!(live.redeem(&grant, "npm test").unwrap_err().kind, "spent");
    let denial = live.settle(live.confined("shell_run:npm_test", "npm test"), "deny");
    assert_eq!(denial.get("token"), None);
}

#[test]
fn a_batch_on_a_held_effect_covers_every_confined_command_of_its_sender() {
    let (mut live, test) = with_batch_on_the_project();
    live.settle(held(&test, DATABASE), "batch");
    let again = live.at_once(live.confined("shell_run:npm_test", "npm test"));
    assert_eq!(live.at_once(held(&again, DATABASE))["via"], "batch");
    live.pend(held(&again, "net_connect:localhost:6379"));
    let build = live.at_once(live.confined("shell_run:cargo_build", "cargo build"));
    assert_eq!(live.at_once(held(&build, "net_connect:127.0.0.1:5432"))["via"], "batch");
    live.assert_verifies();
}

#[test]
fn a_turn_that_ends_with_a_held_effect_keeps_its_prompt_and_names_the_command() {
    let mut live = Live::new();
    let label = json!({ "turn_label": "Add tax" });
    let test = live.settle(with(live.confined("shell_run:npm_test", "npm test"), label), "approve");
    live.settle(held(&test, DATABASE), "approve");
    assert_contains(live.sandbox.run(&["undo", "--list"]).success(), "Add tax");
    let latest = live.sandbox.run_ledger(&["log", "--kind", "pending", "--last", "1"]).success();
    assert_contains(latest, r#"npm test ("do the work")"#);
}

#[test]
fn a_denied_effect_is_not_asked_again_in_its_trace() {
    let (mut live, test) = with_batch_on_the_project();
    live.settle(held(&test, DATABASE), "deny");
    live.restart();
    let in_trace = json!({ "trace_id": test["trace_id"] });
    let next = live.at_once(with(live.confined("shell_run:npm_test", "npm test"), in_trace));
    let refusal = live.at_once(held(&next, DATABASE));
    assert_eq!(refusal["granted"], false);
    assert_contains(text(&refusal["reason"]), "denied it earlier");
    let other_trace = live.at_once(live.confined("shell_run:npm_test", "npm test"));
    live.pend(held(&other_trace, DATABASE));
    live.assert_verifies();
}

#[test]
fn an_effect_is_held_only_by_a_confined_command_of_its_own_trace_and_sender() {
    let (mut live, test) = with_batch_on_the_project();
    let plain = live.settle(live.shell("shell_run:npm_test", "npm test"), "approve");
    for asked in [
        held(&plain, DATABASE),
        with(held(&test, DATABASE), json!({ "trace_id": plain["trace_id"] })),
        with(held(&test, DATABASE), json!({ "sender": "cli:bob" })),
    ] {
        assert_eq!(live.agent.call("request", asked).unwrap_err().kind, "not_granted");
    }
}

#[test]
fn letting_a_command_out_takes_the_word_and_opens_no_batch() {
    let mut live = Live::new();
    let asked = live.pend(live.confined("shell_run:npm_test", "npm test"));
    let shown = live.approver.show(&asked.id);
    assert_eq!(shown["choices"], json!(["approve", "batch", "deny", "unconfined"]));
    let choice = json!({ "choice": "unconfined" });
    assert_eq!(live.approver.decide(&shown, choice.clone()).unwrap_err().kind, "not_confirmed");
    let word = json!({ "confirm": shown["unconfined_word"] });
    live.approver.decide(&shown, with(choice.clone(), word)).unwrap();
    let grant = live.agent.verdict(&asked);
    assert_eq!(live.redeem(&grant, "npm test").unwrap()["reach"], "unconfined");
    assert_eq!(live.agent.call("request", held(&grant, DATABASE)).unwrap_err().kind, "not_granted");

    let leaving =
        with(live.confined("shell_run:npm_test", "npm test"), json!({ "unconfined": true }));
    live.assert_no_batch(leaving.clone());
    let shown = live.show(leaving);
    assert!(shown["confirm_word"].is_string());
    assert_eq!(live.approver.decide(&shown, choice).unwrap_err().kind, "not_confined");
    live.assert_verifies();
}
