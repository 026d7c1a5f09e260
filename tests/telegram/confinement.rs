//! Cards for confined commands, for what they are held at, and for batches that open or renew.

use serde_json::{Value, json};

use crate::fake::Message;
use crate::support::{Asked, assert_contains, with};
use crate::world::{ADA, World};

/// Asks for a command in the project that the kernel would confine.
fn ask_confined(world: &mut World, command: &str) -> Asked {
    world.sandbox.write(".git/HEAD", "ref: refs/heads/main\n");
    let changes = json!({
        "tool_name": "Bash", "effect_class": "shell_run:frob", "reversibility": "reversible",
        "args": { "command": command }, "cwd": world.sandbox.project, "confinement": "kernel",
    });
    world.ask(changes)
}

/// Presses Unconfined, and gives the word that the bot then asks for.
fn word_for(world: &World, card: &Message) -> String {
    let last = world.fake.chat(ADA).last().unwrap().id;
    assert_contains(world.fake.press(ADA, card, "Unconfined…"), "Type");
    let is_question = |message: &Message| message.id > last && message.text().starts_with("Run it");
    let question = world.fake.find(ADA, "the question", is_question);
    question.text().rsplit("Type ").next().unwrap().split(' ').next().unwrap().to_owned()
}

#[test]
fn a_confined_commands_card_names_its_reach_and_approve_keeps_it_confined() {
    let mut world = World::quick("");
    let asked = ask_confined(&mut world, "frob widgets");
    let card = world.armed(ADA, &asked);
    assert_contains(card.text(), "Reach\nconfined");
    assert_eq!(
        card.labels(),
        [&["Unconfined…"][..], &["Approve", "Approve for 10 min"], &["Deny"]]
    );
    world.fake.press(ADA, &card, "Approve");
    assert_eq!(world.agent.verdict(&asked)["reach"], "project");
}

#[test]
fn unconfined_takes_its_button_and_then_the_typed_word() {
    let mut world = World::quick("");
    let asked = ask_confined(&mut world, "frob widgets");
    let card = world.armed(ADA, &asked);
    let word = word_for(&world, &card);
    world.fake.command(ADA, "yes", "That is not the word");
    world.fake.command(ADA, &word, "That is no command");
    assert_eq!(world.pending(), [asked.id.as_str()]);

    word_for(&world, &card);
    world.fake.say(ADA, &word.to_uppercase());
    let verdict = world.agent.verdict(&asked);
    assert_eq!((&verdict["granted"], &verdict["reach"]), (&json!(true), &json!("unconfined")));
    assert_contains(world.closed(&card).text(), "Approved, unconfined");
    assert_eq!(world.count("batch_opened"), 0);
}

#[test]
fn a_reply_to_the_card_still_denies_while_the_word_is_awaited() {
    let mut world = World::quick("");
    let asked = ask_confined(&mut world, "frob widgets");
    let card = world.armed(ADA, &asked);
    word_for(&world, &card);
    world.fake.reply(ADA, &card, "on second thought, no");
    assert_eq!(world.agent.verdict(&asked)["reason"], "on second thought, no");
}

#[test]
fn the_word_approves_only_the_card_that_asked_for_it() {
    let mut world = World::quick("");
    let [first, second] = [(); 2].map(|()| ask_confined(&mut world, "frob widgets"));
    let card = world.armed(ADA, &first);
    world.armed(ADA, &second);
    let word = word_for(&world, &card);
    world.sandbox.approver().deny(&first.id);
    world.fake.command(ADA, &word, "denied");
    assert_eq!(world.pending(), [second.id]);
}

#[test]
fn a_forged_press_cannot_run_anything_unconfined() {
    let mut world = World::quick("");
    let asked = world.ask(json!({}));
    let card = world.armed(ADA, &asked);
    let forged = card.data("Approve").replace("approve", "unconfined");
    world.fake.toast(&world.fake.send_press(ADA, &card, &forged, json!({})));
    assert_eq!(world.pending(), [asked.id]);
}

#[test]
fn a_held_effects_card_names_the_command_and_what_it_is_trying() {
    let mut world = World::quick("");
    let command = ask_confined(&mut world, "frob widgets");
    world.fake.press(ADA, &world.armed(ADA, &command), "Approve");
    world.agent.verdict(&command);
    let trace_id =
        world.sandbox.events().iter().find_map(|event| event["trace_id"].as_str().map(Value::from));
    let held = json!({ "held_by": command.id, "trace_id": trace_id });
    let asked = world.ask(with(held, json!({ "effect_class": "net_connect:db.example:5432" })));
    let card = world.armed(ADA, &asked);
    assert!(card.text().starts_with("✋ A running command waits"), "{}", card.text());
    for part in ["connect to db.example:5432", "$ frob widgets"] {
        assert_contains(card.text(), part);
    }
    assert!(!card.parsed.linkable.contains("db.example") && !card.has_button("Unconfined"));
    world.fake.press(ADA, &card, "Deny");
    assert_eq!(world.agent.verdict(&asked)["granted"], false);
}

#[test]
fn a_button_opens_an_allowance_which_approvals_lists() {
    let mut world = World::quick("");
    let command = ask_confined(&mut world, "frob widgets");
    world.fake.press(ADA, &world.armed(ADA, &command), "Approve");
    let held = json!({
        "held_by": command.id, "trace_id": world.agent.verdict(&command)["trace_id"],
        "effect_class": "net_connect:db.example:5432", "cwd": world.sandbox.project,
    });
    let asked = world.ask(held.clone());
    let card = world.armed(ADA, &asked);
    assert_eq!(
        card.labels(),
        [&["Allow for 30 d"][..], &["Approve", "Approve for 10 min"], &["Deny"]]
    );
    world.fake.press(ADA, &card, "Allow for 30 d");
    assert_eq!(world.agent.verdict(&asked)["granted"], true);
    assert!(!world.ask(held.clone()).is_waiting);
    world.fake.command(ADA, "/approvals", "1 allowance");

    let reading = |class: &str, file: &str| {
        let file = json!({ "effect_class": format!("fs_read:{class}"), "targets": [file] });
        crate::support::with(held.clone(), file)
    };
    for asking in [reading("~/lib/*", "~/lib/a"), reading("~/project/.env", "~/project/.env")] {
        let asked = world.ask(asking.clone());
        world.fake.press(ADA, &world.armed(ADA, &asked), "Allow for 30 d");
        assert_eq!(world.agent.verdict(&asked)["granted"], true);
        assert!(!world.ask(asking).is_waiting);
    }
    let asked = world.ask(reading("~/.ssh/*", "~/.ssh/config"));
    assert!(!world.armed(ADA, &asked).has_button("Allow"));
}

#[test]
fn a_card_that_only_opens_a_batch_has_no_plain_approve() {
    let mut world = World::quick("");
    let asked = world.ask(json!({ "opens_batch_ms": 1_800_000 }));
    let card = world.card(ADA, &asked, "Open");
    assert_eq!(card.labels(), [["Open for 30 min"], ["Deny"]]);
    world.fake.press(ADA, &card, "Open for 30 min");
    assert_eq!(world.agent.verdict(&asked)["granted"], true);
    assert_eq!(world.count("batch_opened"), 1);
}

#[test]
fn a_card_after_a_batch_ran_out_says_what_that_batch_did() {
    let mut world = World::quick("[batch]\nwindow = \"1s\"");
    let first = world.ask(json!({}));
    world.fake.press(ADA, &world.armed(ADA, &first), "Approve for 1 s");
    crate::support::eventually("the batch to end", || {
        (world.count("batch_expired") > 0).then_some(())
    });
    let second = world.ask(json!({}));
    assert_contains(world.armed(ADA, &second).text(), "The last batch on this ran out");
}
