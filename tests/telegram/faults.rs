//! Outages, refusals and restarts grant nothing, and stall nothing else.

use serde_json::json;

use crate::fake::{Fault, SECRET, token};
use crate::support::{Daemon, assert_contains, eventually, run_with_input};
use crate::world::{ADA, BOB, World, asking};

fn wait_for_events(world: &World, kind: &str, count: usize) {
    eventually(kind, || (world.count(kind) == count).then_some(()));
}

/// Makes every call fail from now on, the poll that waits included.
fn break_all(world: &World, fault: Fault) {
    world.fake.plan("*", 0, usize::MAX, fault);
    world.fake.push(json!({}));
}

#[test]
fn after_a_kill_the_same_message_works_again_with_a_new_pause() {
    let mut world = World::quick("");
    let asked = world.ask(json!({}));
    let before = world.armed(ADA, &asked);
    let deadline = |world: &World| {
        world.sandbox.approver().call("pending", json!({})).unwrap()[0]["timeout_at"].take()
    };
    let (first_deadline, mut stale) = (deadline(&world), String::new());
    world.restart(|world| {
        stale = world.fake.send_press(ADA, &before, before.data("Approve"), json!({}))
    });
    let asked = world.agent.ask(asking(json!({ "request_id": asked.id })));
    assert_contains(world.fake.toast(&stale), "Not yet");

    let is_rearmed = |message: &crate::fake::Message| {
        message.has_button("Approve") && message.keyboard() != before.keyboard()
    };
    let after = world.fake.find(ADA, "the card to unlock again", is_rearmed);
    assert_eq!((after.id, &after.keyboards[2].1[0][0].0), (before.id, &"Wait 0 s".to_owned()));
    assert_eq!((deadline(&world), world.cards(ADA, &asked).len()), (first_deadline, 1));
    world.fake.press(ADA, &after, "Approve");
    assert_eq!(world.agent.verdict(&asked)["granted"], true);
}

#[test]
fn a_denial_made_while_no_daemon_ran_counts() {
    let mut world = World::quick("");
    let asked = [(); 2].map(|()| world.ask(json!({})));
    let cards = asked.each_ref().map(|asked| world.armed(ADA, asked));
    world.restart(|world| {
        world.fake.send_press(ADA, &cards[0], cards[0].data("Deny"), json!({}));
        world.fake.reply(ADA, &cards[1], "not today");
    });
    assert_contains(world.closed(&cards[0]).text(), "denied by telegram:@ada");
    assert_contains(world.closed(&cards[1]).text(), "not today");
}

#[test]
fn a_card_that_an_outage_left_open_is_closed_by_the_next_daemon() {
    let mut world = World::quick("");
    let asked = world.ask(json!({}));
    let card = world.armed(ADA, &asked);
    break_all(&world, Fault::HangUp);
    let _ = world.sandbox.approver().deny(&asked.id);
    world.restart(|world| world.fake.mend());
    let closed = world.closed(&card);
    assert!(closed.text().starts_with("❌ Denied") && closed.text().contains("Target\nstaging"));
    wait_for_events(&world, "card_closed", 1);
}

#[test]
fn an_outage_shows_in_the_status_and_its_end_brings_the_card() {
    for fault in [Fault::HangUp, Fault::BadGateway, Fault::Internal] {
        let mut world = World::quick("");
        break_all(&world, fault);
        let status = world.state("unreachable");
        assert_eq!((&status["reachable"], &status["faulty"]), (&json!(false), &json!(true)));
        assert_contains(
            world.sandbox.run(&["status"]).success(),
            "telegram  unreachable: cannot reach",
        );
        let (local, asked) = (world.ask(json!({})), world.ask(json!({})));
        assert_eq!(world.sandbox.approver().approve(&local.id)["granted"], true);

        world.fake.mend();
        world.fake.press(ADA, &world.armed(ADA, &asked), "Approve");
        // If its card was on its way as the verdict came, it is closed and was never unlocked.
        for card in world.cards(ADA, &local) {
            assert_eq!(world.closed(&card).keyboards.len(), 2);
        }
        world.status(|status| status["reachable"] == true && status["faulty"] == false);
    }
}

#[test]
fn a_call_that_hangs_stalls_neither_the_terminal_nor_another_chat_nor_a_command() {
    let mut world = World::quick("");
    world.pair(BOB);
    world.fake.find(ADA, "news of Bob", |message| message.text().contains("paired too"));
    let sent = world.fake.calls("sendMessage");
    world.fake.plan("sendMessage", 0, 1, Fault::Stall);
    let stalled = world.ask(json!({}));
    world.fake.wait_for_calls("sendMessage", sent + 1);

    let bobs = world.ask(json!({ "sender": "telegram:@bob" }));
    world.fake.press(BOB, &world.armed(BOB, &bobs), "Approve");
    let _ = world.sandbox.approver().deny(&stalled.id);
    world.fake.say(ADA, "/readonly");
    wait_for_events(&world, "autonomy_changed", 1);
    world.fake.mend();
    world
        .fake
        .find(ADA, "the late card to close", |message| message.text().starts_with("❌ Denied"));
}

#[test]
fn a_429_is_waited_out_at_every_step() {
    let mut world = World::quick("");
    for method in ["sendMessage", "editMessageReplyMarkup", "editMessageText", "getUpdates"] {
        world.fake.plan(method, 0, 1, Fault::Flood(1));
    }
    let asked = world.ask(json!({}));
    let card = world.armed(ADA, &asked);
    world.fake.press(ADA, &card, "Approve");
    world.closed(&card);
    world.fake.command(ADA, "/pending", "No request");
    assert!(world.fake.with(|state| state.faults.iter().all(|plan| plan.count == 0)));
    assert_eq!(world.cards(ADA, &asked).len(), 1);
}

#[test]
fn a_lost_answer_is_tried_again_and_the_stray_copy_can_only_deny() {
    let mut world = World::quick("");
    world.fake.plan("sendMessage", 0, 1, Fault::LoseAnswer);
    world.fake.plan("editMessageReplyMarkup", 0, 1, Fault::LoseAnswer);
    let asked = world.ask(json!({}));
    let card = world.armed(ADA, &asked);
    let stray = &world.cards(ADA, &asked)[0];
    assert!(stray.id != card.id && !stray.has_button("Approve"));
    world.fake.wait_for_calls("editMessageReplyMarkup", 2);
    world.fake.press(ADA, stray, "Deny");
    assert_contains(world.closed(&card).text(), "denied");
}

#[test]
fn each_cause_of_a_409_is_named_and_outlived() {
    let mut world = World::quick("");
    world.fake.with(|state| state.has_webhook = true);
    assert_contains(world.state("conflict")["detail"].to_string(), "webhook");
    world.fake.with(|state| (state.has_webhook, state.has_rival) = (false, true));
    let status = world.status(|status| status["detail"].to_string().contains("another program"));
    assert_eq!(status["reachable"], false);
    world.fake.with(|state| state.has_rival = false);
    let asked = world.ask(json!({}));
    world.fake.press(ADA, &world.armed(ADA, &asked), "Approve");
    assert_eq!(world.agent.verdict(&asked)["granted"], true);
}

#[test]
fn a_revoked_token_is_named_and_a_new_one_takes_up_the_cards() {
    let mut world = World::quick("");
    let asked = world.ask(json!({}));
    let before = world.armed(ADA, &asked);
    let renewed = format!("{}2", token());
    world.fake.with(|state| state.token.clone_from(&renewed));
    world.fake.push(json!({}));
    assert_contains(world.state("unauthorized")["detail"].to_string(), "--new-token");
    assert_contains(world.sandbox.run(&["telegram", "pair"]).failure(), "--new-token");

    run_with_input(&mut world.sandbox.myclaw(&["telegram", "pair", "--new-token"]), renewed)
        .success();
    let after = world.fake.find(ADA, "the card", |message| {
        message.has_button("Approve") && message.keyboards.len() == 4
    });
    assert_eq!(after.id, before.id);
    world.fake.press(ADA, &after, "Approve");
    assert_eq!(world.agent.verdict(&asked)["granted"], true);
}

#[test]
fn a_blocked_bot_is_out_of_reach_until_its_owner_is_back() {
    let mut world = World::quick("");
    world.fake.with(|state| state.reachable.clear());
    let asked = world.ask(json!({}));
    let status = world.status(|status| status["reachable"] == false);
    assert_contains(status["detail"].to_string(), "blocked");
    world.fake.say(ADA, "/start");
    world.armed(ADA, &asked);
    world.status(|status| status["reachable"] == true);
}

#[test]
fn a_card_in_a_blocked_chat_is_given_up_when_its_request_ends() {
    let mut world = World::quick("");
    let asked = world.ask(json!({}));
    world.armed(ADA, &asked);
    world.fake.with(|state| state.reachable.clear());
    let _ = world.sandbox.approver().deny(&asked.id);
    wait_for_events(&world, "card_closed", 1);
}

#[test]
fn a_deleted_card_can_be_had_again() {
    let mut world = World::quick("");
    let asked = world.ask(json!({}));
    let deleted = world.armed(ADA, &asked);
    world.fake.with(|state| state.messages.retain(|message| message.id != deleted.id));
    let list = world.fake.command(ADA, "/pending", "1 request pending");
    world.fake.press(ADA, &list, list.labels()[0][0]);
    world.fake.press(ADA, &world.armed(ADA, &asked), "Approve");
    assert_eq!(world.agent.verdict(&asked)["granted"], true);
}

#[test]
fn the_token_is_in_no_log_error_status_or_record() {
    let mut world = World::quick("");
    world.daemon = None;
    world.daemon =
        Some(Daemon::start(world.sandbox.myclaw(&["daemon"]).env("MYCLAW_LOG", "trace")));
    let mut seen = String::new();
    let mut look = |world: &World, cause: &str| {
        seen += &world.status(|status| status["detail"].to_string().contains(cause)).to_string();
        seen += &world.sandbox.run(&["telegram", "pair"]).failure();
    };
    for (fault, cause) in [(Fault::Internal, "[token]"), (Fault::BadGateway, "502")] {
        world.fake.mend();
        break_all(&world, fault);
        look(&world, cause);
    }
    // A port that is bound and not listening refuses connections, and nobody else can take it.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    world
        .sandbox
        .config(&format!("telegram.api_url = \"http://{}\"", closed.local_addr().unwrap()));
    look(&world, "refused");

    seen += &world.daemon.take().unwrap().stop();
    assert_contains(&seen, "telegram is unreachable");
    seen += &String::from_utf8_lossy(
        &std::fs::read(world.sandbox.state.join("ledger.mirror")).unwrap(),
    );
    assert!(!seen.contains(SECRET), "{seen}");
}
