//! What a card says about confinement, held effects and renewal.

use serde_json::{Value, json};

use super::facts::read;
use crate::live::{CLASS, Live, plain};
use crate::support::{Pty, Sandbox, assert_contains, eventually, request, with};

/// A command in the project, with what will hold it.
fn command(live: &Live, class: &str, text: &str, confinement: &str) -> Value {
    with(live.shell(class, text), json!({ "confinement": confinement }))
}

fn tests(live: &Live, confinement: &str) -> Value {
    command(live, "shell_run:cargo_test", "cargo test", confinement)
}

fn watch(live: &Live) -> Pty {
    Pty::spawn(live.sandbox.myclaw(&["watch"]), 120, 60)
}

#[test]
fn a_card_says_in_plain_words_how_far_its_command_can_go() {
    let mut live = Live::new();
    let leaving = with(tests(&live, "kernel"), json!({ "unconfined": true }));
    for (request, said) in [
        (tests(&live, "kernel"), "confined to the project"),
        (tests(&live, "unavailable"), "not confined: it can do all you can. `myclaw doctor`"),
        (tests(&live, "host_sandbox"), "whatever the agent host's own sandbox allows"),
        (command(&live, "shell_run:git_push", "gh pr create", "kernel"), "(it needs the outside)"),
        (leaving, "it asks to be let out of its confinement"),
    ] {
        assert_contains(read(&live.show(request)), said);
    }
    let card = read(&live.show(tests(&live, "kernel")));
    assert_contains(&card, "undo would restore the files that it changes");
    assert_contains(&card, "would grant all work inside ~/project unseen for 10 min");
}

#[test]
fn the_card_of_a_held_effect_names_the_command_and_what_it_is_trying() {
    let mut live = Live::new();
    let granted =
        live.settle(with(tests(&live, "kernel"), json!({ "subagent": "Tester" })), "approve");
    let held = json!({ "held_by": granted["request_id"], "trace_id": granted["trace_id"], "args": { "why": "it is another host" } });
    live.pend(with(request("net_connect:db.example:5432"), held));
    let screen = watch(&live).wait_for_prompt("[y/N]");
    for part in [
        "A running command is held",
        "cli:ada, subagent Tester",
        "is trying to connect to db.example:5432",
        "$ cargo test",
        "┆ reason: \"it is another host\"",
    ] {
        assert_contains(&screen, part);
    }
}

#[test]
fn u_takes_the_typed_word_and_lets_the_command_out() {
    let mut live = Live::new();
    let asked = live.pend(tests(&live, "kernel"));
    let watch = watch(&live);
    assert_contains(watch.wait_for_prompt("[y/N]"), "u: run it unconfined");
    watch.answer("u");
    watch.wait_for_prompt("Type test to approve it unconfined");
    watch.send("test\r");
    assert_eq!(live.agent.verdict(&asked)["reach"], "unconfined");
}

#[test]
fn a_card_says_what_the_batch_that_ran_out_did_and_what_renews_with_it() {
    let mut live = Live::on(Sandbox::quick("[batch]\nwindow = \"3s\""));
    let other = live.pend(request("mail:team"));
    let used = [CLASS, CLASS, "mail:team"].map(|class| live.pend(request(class)));
    let first = live.pend(request(CLASS));
    live.approver.answer(&other.id, json!({ "choice": "batch", "minutes": 5 }));
    live.approver.batch(&first.id);
    for asked in &used {
        assert_eq!(live.agent.verdict(asked)["via"], "batch");
    }
    eventually("the end of the batch", || {
        (live.approver.call("active_batches", json!({})).unwrap().as_array()?.len() == 1)
            .then_some(())
    });
    let card = read(&live.show(request(CLASS)));
    assert_contains(&card, "ran out less than a minute ago. It granted 2 requests unseen: 2 tool.");
    assert_contains(&card, "It also renews mail:team");
}

#[test]
fn watch_opens_with_what_was_missed_since_the_last_answer() {
    let mut live = Live::new();
    let miss = |live: &mut Live, summary: &str| {
        let expired = json!({ "summary": summary, "timeout_at": "2000-01-01T00:00:00Z" });
        assert_eq!(live.agent.call("request", plain(expired)).unwrap()["via"], "timeout_deny");
    };
    miss(&mut live, "known already");
    live.settle(request(CLASS), "approve");
    miss(&mut live, "ship build 42");
    let screen = watch(&live).wait_for("Watching");
    assert_contains(&screen, "1 request got none and did not run");
    assert_contains(&screen, "missed (cli:ada): tool ship build 42");
    assert!(!screen.contains("known already"), "{screen}");
}

#[test]
fn watch_shows_the_active_batches_with_their_time_left() {
    let mut live = Live::new();
    live.settle(request(CLASS), "batch");
    let watch = watch(&live);
    watch.wait_for("Batches: deploy:staging (10 min)");
    let batches = live.approver.call("active_batches", json!({})).unwrap();
    live.approver.call("revoke_batch", json!({ "batch_id": batches[0]["batch_id"] })).unwrap();
    watch.wait_for("has ended: deploy:staging");
    watch.wait_for("Ctrl-C quits");
}

#[test]
fn watch_shows_a_faulty_config_with_its_fix() {
    let live = Live::new();
    let watch = watch(&live);
    watch.wait_for("Watching");
    live.sandbox.config("[pause]\nnormel = \"3s\"");
    let screen = watch.wait_for("the config has a fault");
    ["normel", "Correct the file"].iter().for_each(|part| assert_contains(&screen, part));
    live.sandbox.config("[pause]\nnormal = \"3s\"");
    watch.wait_for("The config is sound again");
}
