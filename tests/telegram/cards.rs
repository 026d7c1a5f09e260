//! A card's life: the pause, each answer, and each outcome.

use std::time::Duration;

use serde_json::json;

use crate::fake::Fault;
use crate::support::{assert_contains, own_sender, with};
use crate::world::{ADA, BOB, EVE, World, asking, writing};

#[test]
fn one_message_waits_three_seconds_unlocks_and_states_the_outcome() {
    let mut world = World::new("");
    // The buttons stay as they were sent, however slow this machine is.
    world.fake.plan("editMessageReplyMarkup", 0, 1, Fault::Stall);
    let asked = world.ask(json!({}));
    let card = world.card(ADA, &asked, "Wait");
    assert_eq!(card.labels(), [["Wait 3 s"], ["Deny"]]);
    for part in [
        "From telegram:@ada",
        "Action\nLet the agent use tool",
        "Target\nstaging",
        "Effect\n",
        "Reversibility\n",
    ] {
        assert_contains(card.text(), part);
    }
    assert_contains(card.text(), "Expires in 10 min");
    assert_contains(world.fake.press(ADA, &card, "Wait 3 s"), "Not yet");
    world.fake.mend();

    let armed = world.armed(ADA, &asked);
    assert_eq!(armed.labels(), [vec!["Approve", "Approve for 10 min"], vec!["Deny"]]);
    assert!(armed.keyboards[1].0 - armed.keyboards[0].0 >= Duration::from_secs(3));
    // A press that was made early and arrives late is still an early one.
    assert_contains(world.fake.press(ADA, &card, "Wait 3 s"), "Not yet");
    assert_eq!(world.pending(), [&*asked.id]);

    assert_eq!(world.fake.press(ADA, &armed, "Approve"), "approved by telegram:@ada");
    let verdict = world.agent.verdict(&asked);
    assert_eq!((&verdict["granted"], &verdict["granter"]), (&json!(true), &json!("telegram:@ada")));
    let closed = world.closed(&card);
    assert!(closed.text().starts_with("✅ Approved"), "{}", closed.text());
    assert_contains(closed.text(), "Target\nstaging");
    assert_eq!((closed.keyboards.len(), world.cards(ADA, &asked).len()), (3, 1));
    world.sandbox.run_ledger(&["verify"]).success();
}

#[test]
fn deny_works_at_once_and_a_reply_gives_the_reason() {
    let mut world = World::new("[pause]\nnormal = \"1h\"");
    let (first, second) = (world.ask(json!({})), world.ask(json!({})));
    let card = world.card(ADA, &first, "Wait");
    world.fake.press(ADA, &card, "Deny");
    assert_eq!(world.agent.verdict(&first)["granted"], false);
    assert_contains(world.closed(&card).text(), "denied by telegram:@ada");

    world.fake.reply(ADA, &card, "and this");
    world.fake.find(ADA, "an answer", |message| {
        message.text().contains("nothing was denied") || message.text().contains("already")
    });
    let card = world.card(ADA, &second, "Wait");
    world.fake.reply(ADA, &card, "/etc is <off> limits");
    let verdict = world.agent.verdict(&second);
    assert_eq!(
        (&verdict["granted"], &verdict["reason"]),
        (&json!(false), &json!("/etc is <off> limits"))
    );
    assert_contains(world.closed(&card).text(), "/etc is <off> limits");
}

#[test]
fn words_never_approve() {
    let mut world = World::quick("");
    let asked = world.ask(json!({}));
    let card = world.armed(ADA, &asked);
    world.fake.command(ADA, "yes", "only a button approves");
    assert_eq!(world.pending(), [&*asked.id]);
    world.fake.reply(ADA, &card, "yes");
    assert_eq!(world.agent.verdict(&asked)["granted"], false);
}

#[test]
fn a_button_answers_its_own_request_and_no_other() {
    let mut world = World::quick("");
    let (a, b) = (world.ask(json!({})), world.ask(json!({})));
    let (card_a, card_b) = (world.armed(ADA, &a), world.armed(ADA, &b));
    let (start, handle) = card_b.data("Approve").rsplit_once(':').unwrap();
    let start_a = card_a.data("Approve").rsplit_once(':').unwrap().0;
    for data in
        [card_b.data("Approve"), &format!("{start_a}:{handle}"), &format!("{start}:"), "approve"]
    {
        world.fake.toast(&world.fake.send_press(ADA, &card_a, data, json!({})));
    }
    assert_eq!(world.pending().len(), 2);
    world.fake.press(ADA, &card_b, "Approve");
    assert_eq!(world.agent.verdict(&b)["granted"], true);
    assert_eq!(world.pending(), [&*a.id]);
}

#[test]
fn a_press_by_anybody_else_changes_nothing_and_the_owner_can_still_decide() {
    let mut world = World::quick("");
    world.pair(BOB);
    let asked = world.ask(json!({}));
    let card = world.armed(ADA, &asked);
    let in_chat = |id: i64| json!({ "message": { "message_id": card.id, "chat": { "id": id } } });
    for label in ["Approve", "Deny"] {
        for (user, changes) in [
            (EVE, json!({})),
            (EVE, in_chat(EVE.0)),
            (crate::fake::User(EVE.0, ADA.1), in_chat(EVE.0)),
            (BOB, json!({})),
            (BOB, in_chat(BOB.0)),
            (ADA, json!({ "from": null })),
            (ADA, json!({ "message": null })),
            (ADA, in_chat(-100)),
        ] {
            let toast =
                world.fake.toast(&world.fake.send_press(user, &card, card.data(label), changes));
            assert!(
                toast.is_empty() || user.0 == BOB.0 && toast.starts_with("unknown request"),
                "{toast}"
            );
        }
    }
    world.fake.reply(EVE, &card, "no");
    world.fake.reply(BOB, &card, "no");
    world.fake.find(BOB, "an answer", |message| message.text().contains("nothing was denied"));
    assert_eq!(world.pending(), [&*asked.id]);
    assert!(world.fake.chat(EVE).is_empty());
    world.fake.press(ADA, &card, "Approve");
    assert_eq!(world.agent.verdict(&asked)["granter"], "telegram:@ada");
}

#[test]
fn a_double_tap_is_one_transition() {
    let mut world = World::quick("");
    let asked = world.ask(json!({}));
    let card = world.armed(ADA, &asked);
    let presses =
        [(); 2].map(|()| world.fake.send_press(ADA, &card, card.data("Approve"), json!({})));
    let [first, second] = presses.map(|press| world.fake.toast(&press));
    assert_eq!(first, "approved by telegram:@ada");
    assert_contains(second, "already decided: approved by telegram:@ada");
    assert_eq!(world.sandbox.kinds_of(&asked.id), ["pending", "granted"]);
}

#[test]
fn the_terminal_racing_telegram_is_one_transition_and_the_loser_is_told() {
    let mut world = World::quick("");
    let mut terminal = world.sandbox.approver();
    let asked = world.ask(json!({}));
    let card = world.armed(ADA, &asked);
    let _ = terminal.deny(&asked.id);
    let denied = format!("denied by {}", own_sender());
    assert_contains(world.fake.press(ADA, &card, "Approve"), &denied);
    assert_contains(world.closed(&card).text(), &denied);

    let asked = world.ask(json!({}));
    let (card, shown) = (world.armed(ADA, &asked), terminal.show(&asked.id));
    let press = world.fake.send_press(ADA, &card, card.data("Approve"), json!({}));
    let local = terminal.decide(&shown, json!({ "choice": "approve" }));
    let (toast, winner) = (world.fake.toast(&press), world.agent.verdict(&asked)["granter"].take());
    let loser_was_told = local.map_or_else(|refusal| refusal.message, |_| toast);
    assert_contains(
        loser_was_told,
        &format!("already decided: approved by {}", winner.as_str().unwrap()),
    );
    assert_eq!(world.sandbox.kinds_of(&asked.id), ["pending", "granted"]);
}

#[test]
fn a_timeout_names_nobody_and_a_late_approval_runs_nothing() {
    let mut world = World::quick("[timeout]\ntelegram = \"8s\"");
    let asked = world.ask(json!({}));
    let card = world.armed(ADA, &asked);
    assert_eq!(world.agent.verdict(&asked)["via"], "timeout_deny");
    let closed = world.closed(&card);
    assert_eq!(closed.text().lines().nth(1), Some("timed out: nobody answered in time"));
    assert_contains(world.fake.press(ADA, &card, "Approve"), "expired");
    assert_eq!(world.sandbox.kinds_of(&asked.id), ["pending", "timeout"]);
}

#[test]
fn a_withdrawal_closes_the_card() {
    let mut world = World::quick("");
    let asked = world.ask(json!({}));
    let card = world.armed(ADA, &asked);
    world.agent.call("withdraw", json!({ "request_id": asked.id })).unwrap();
    assert_contains(world.closed(&card).text(), "withdrawn: the requester took it back");
}

#[test]
fn a_batch_grants_what_waits_and_what_follows_gets_no_message() {
    let mut world = World::quick("");
    let (first, second) = (world.ask(json!({})), world.ask(json!({})));
    let (card, other) = (world.armed(ADA, &first), world.armed(ADA, &second));
    world.fake.press(ADA, &card, "Approve for 10 min");
    assert_contains(world.closed(&card).text(), "the batch lasts until");
    assert_contains(world.closed(&other).text(), "Granted by a batch");
    let third = world.ask(json!({}));
    assert_eq!(world.agent.verdict(&third)["via"], "batch");

    let irreversible = world.ask(json!({ "reversibility": "irreversible" }));
    let card = world.armed(ADA, &irreversible);
    assert_eq!(card.labels(), [["Approve"], ["Deny"]]);
    assert_contains(card.text(), "no batch, because it is irreversible");
    let forged = card.data("Approve").replace("approve", "batch");
    assert_contains(
        world.fake.toast(&world.fake.send_press(ADA, &card, &forged, json!({}))),
        "no batch",
    );
    assert_eq!(world.pending(), [&*irreversible.id]);
    assert!(world.cards(ADA, &third).is_empty());
}

#[test]
fn on_a_grave_card_the_button_names_the_target_and_changes_place() {
    let mut world = World::quick("");
    let grave = json!({ "effect_class": "deploy:production", "reversibility": "irreversible", "risk": "high" });
    let mut layouts = [(); 2].map(|()| {
        let asked = world.ask(grave.clone());
        let card = world.armed(ADA, &asked);
        world.fake.press(ADA, &card, "Approve “production”");
        assert_eq!(world.agent.verdict(&asked)["granted"], true);
        format!("{:?}", card.labels())
    });
    layouts.sort();
    assert_eq!(
        layouts,
        [r#"[["Deny", "Approve “production”"]]"#, r#"[["Deny"], ["Approve “production”"]]"#]
    );
}

#[test]
fn a_button_names_a_file_by_its_whole_name() {
    let mut world = World::quick("");
    let grave = json!({ "reversibility": "irreversible", "risk": "high" });
    let asked = world.agent.ask(with(writing("telegram:@ada", "a.txt", "new"), grave));
    world.fake.press(ADA, &world.armed(ADA, &asked), "Approve “a.txt”");
    assert_eq!(world.agent.verdict(&asked)["granted"], true);
}

#[test]
fn a_card_that_has_become_a_tutor_card_is_shown_afresh_and_offers_routine() {
    let mut world = World::new("[pause]\nnormal = \"0s\"\ntutor = \"1s\"\n[tutor]\nafter = 1");
    let (first, second) = (world.ask(json!({})), world.ask(json!({})));
    let (card, ordinary) = (world.armed(ADA, &first), world.armed(ADA, &second));
    world.fake.press(ADA, &card, "Approve");
    assert_contains(world.fake.press(ADA, &ordinary, "Approve"), "tutor card");

    let tutor = world.card(ADA, &second, "Routine");
    assert_eq!(tutor.id, ordinary.id);
    assert_contains(tutor.text(), "Tutor card");
    assert_contains(tutor.text(), "approved 1 time");
    let [.., (locked_at, locked), (armed_at, _)] = &tutor.keyboards[..] else { panic!() };
    assert!(locked[1][0].0 == "Wait 1 s" && *armed_at - *locked_at >= Duration::from_secs(1));
    let labels = tutor.labels();
    assert_eq!(labels[labels.len() - 2], ["Deny"], "habit would press here");
    assert!(labels.concat().iter().all(|label| *label == "Deny" || label.contains("“staging”")));

    assert_contains(world.fake.press(ADA, &ordinary, "Approve"), "Not yet");
    assert_eq!(world.pending(), [&*second.id]);
    world.fake.press(ADA, &tutor, "Routine: “staging”");
    assert_eq!(world.sandbox.kinds_of(&second.id), ["pending", "granted", "tutor_muted"]);
}

#[test]
fn denying_a_tutor_card_is_recorded_as_caught() {
    let mut world = World::quick("[tutor]\nafter = 1");
    let asked = world.agent.ask(asking(json!({})));
    let _ = world.sandbox.approver().approve(&asked.id);
    let asked = world.ask(json!({}));
    world.fake.press(ADA, &world.card(ADA, &asked, "Routine"), "Deny");
    assert_eq!(world.sandbox.kinds_of(&asked.id), ["pending", "denied", "tutor_caught"]);
}
