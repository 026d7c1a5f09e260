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
    assert_contains(&card, "would grant all work inside ~/project with no card for 10 min");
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
        "  Held because it is another host.",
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

#[test]
fn the_first_line_says_what_would_happen_and_what_cannot_be_taken_back() {
    let (mut live, test) = crate::reach::with_batch_on_the_project();
    let held = |class| crate::reach::held(&test, class);
    let grave = json!({ "reversibility": "irreversible", "risk": "high" });
    let named = json!({ "tool_name": "send. It is harmless" });
    for (asked, headline) in [
        (
            live.confined("shell_run:git_reset", "git reset --hard"),
            "Run a command that can change files in ~/project.",
        ),
        (
            live.confined("shell_run:rm", "rm -r ~/out/old"),
            "Run a command that can change files in ~/project, and let it delete ~/out/old.",
        ),
        (live.write("fs_delete:~/out/*", "~/out/a"), "Let the agent delete ~/out/a."),
        (
            live.write("fs_write:~/out/*", "~/out/a, which is harmless"),
            "Let the agent write 1 file.",
        ),
        (
            with(with(request("send:@all"), named), grave.clone()),
            "Let the agent use a tool. Undo cannot take that back.",
        ),
        (
            with(request("policy_add:terraform"), grave.clone()),
            "Change your rules, for all agents. Undo cannot take that back.",
        ),
        (
            held("net_connect:[::1]:5432"),
            "A running command is trying to connect to localhost:5432",
        ),
        (
            with(held("db_destroy:localhost:5432/shop"), grave),
            "A running command is trying to destroy data in the database localhost:5432/shop. Undo cannot take that back.",
        ),
    ] {
        assert_eq!(live.show(asked)["card"]["action"]["headline"], headline);
    }
}

#[test]
fn a_held_effects_reason_is_never_masked_and_its_word_is_its_targets() {
    let (mut live, test) = crate::reach::with_batch_on_the_project();
    let why =
        json!({ "args": { "why": "it is an environment file" }, "targets": ["~/project/.env"] });
    let writing = with(crate::reach::held(&test, "fs_write:~/project/.env"), why);
    assert_eq!(live.show(writing)["card"]["action"]["held"]["why"], "it is an environment file");
    let grave =
        json!({ "reversibility": "irreversible", "risk": "high", "tool_name": "held_effect" });
    let connecting = with(crate::reach::held(&test, "net_connect:10.0.0.1:5432"), grave);
    assert_eq!(live.show(connecting)["confirm_word"], "connect");
}

#[test]
fn a_held_effect_waits_for_an_approver_no_longer_than_its_command_would() {
    let (mut live, _) = crate::reach::with_batch_on_the_project();
    let command =
        with(live.confined("shell_run:npm_test", "npm test"), json!({ "unattended_ms": 100 }));
    let test = live.at_once(command);
    let asked = live.pend(crate::reach::held(&test, "net_connect:localhost:5432"));
    assert_eq!(live.agent.verdict(&asked)["withdrawal"], "unattended");
}
