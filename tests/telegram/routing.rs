//! Who gets which card, and that no flood keeps a card or a command from the owner.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::fake::User;
use crate::support::{Connection, assert_contains, request, with};
use crate::world::{ADA, BOB, World};

#[test]
fn a_person_answers_their_own_sender_and_sees_no_other() {
    let mut world = World::quick("");
    world.pair(BOB);
    let (local, adas) = (world.agent.ask(request("deploy:staging")), world.ask(json!({})));
    world.armed(ADA, &local);
    let bobs = world.ask(json!({ "sender": "telegram:@bob" }));
    let owners_copy = world.armed(ADA, &bobs);
    let list = world.fake.command(BOB, "/pending", "1 request pending");
    assert_eq!(list.labels(), [[format!("Show {}", &bobs.id[..8])]]);

    world.fake.press(BOB, &world.armed(BOB, &bobs), "Approve");
    assert_eq!(world.agent.verdict(&bobs)["granter"], "telegram:@bob");
    assert_contains(world.closed(&owners_copy).text(), "approved by telegram:@bob");
    assert!(world.cards(BOB, &local).is_empty() && world.cards(BOB, &adas).is_empty());
}

#[test]
fn a_guest_cannot_pass_for_a_paired_sender() {
    let mut world = World::quick("[[guest]]\nname = \"box\"\nsocket = \"~/box.sock\"");
    world.pair(BOB);
    let mut guest = Connection::open(world.sandbox.path("~/box.sock"));
    let asked = guest.ask(with(request("deploy:staging"), json!({ "sender": "telegram:@bob" })));
    assert_contains(world.armed(ADA, &asked).text(), "From box:telegram:@bob");
    let own = world.ask(json!({ "sender": "telegram:@bob" }));
    world.armed(BOB, &own);
    assert!(world.cards(BOB, &asked).is_empty());
}

#[test]
fn the_owner_gets_what_a_watching_terminal_leaves_unanswered() {
    let mut world = World::quick("owner_after = \"3s\"");
    let mut terminal = world.sandbox.approver();
    terminal.call("watch", json!({})).unwrap();
    let start = Instant::now();
    let asked = world.agent.ask(request("deploy:staging"));
    let card = world.armed(ADA, &asked);
    assert!(card.keyboards[0].0 - start >= Duration::from_millis(2990));
    world.fake.press(ADA, &card, "Approve");
    assert_eq!(world.agent.verdict(&asked)["granter"], "telegram:@ada");
}

#[test]
fn the_owner_gets_a_request_as_soon_as_its_terminal_has_left() {
    let mut world = World::quick("owner_after = \"1h\"");
    let mut terminal = world.sandbox.approver();
    terminal.call("watch", json!({})).unwrap();
    let asked = world.ask(json!({ "sender": "claude:ada" }));
    terminal.show(&asked.id);
    let later = world.ask(json!({}));
    world.armed(ADA, &later);
    assert!(world.cards(ADA, &asked).is_empty());
    drop(terminal);
    world.armed(ADA, &asked);
}

#[test]
fn a_prompt_counts_as_a_terminal_for_its_own_request_alone() {
    let mut world = World::quick("owner_after = \"1h\"");
    // With the channel off until both have been asked, no delay here can send the card first.
    world.write_token("");
    world.state("off");
    let prompted = world.agent.ask(request("deploy:staging"));
    let mut prompt = world.sandbox.approver();
    prompt.show(&prompted.id);
    let other = world.agent.ask(request("deploy:staging"));
    world.write_token(&crate::fake::token());
    world.armed(ADA, &other);
    assert!(world.cards(ADA, &prompted).is_empty());

    let list = world.fake.command(ADA, "/pending", "2 requests pending");
    world.fake.press(ADA, &list, &format!("Show {}", &prompted.id[..8]));
    world.fake.press(ADA, &world.armed(ADA, &prompted), "Approve");
    assert_eq!(world.agent.verdict(&prompted)["granted"], true);
}

#[test]
fn a_flood_of_requests_starves_neither_the_owners_card_nor_their_commands() {
    let mut world = World::quick("");
    let flood: Vec<_> =
        (0..200).map(|n| world.ask(json!({ "sender": format!("box:{}", n % 40) }))).collect();
    world.card(ADA, &flood[0], "Deny");
    let (own, local) = (world.ask(json!({})), world.ask(json!({ "sender": "claude:ada" })));
    for asked in [own, local] {
        world.fake.press(ADA, &world.armed(ADA, &asked), "Approve");
        assert_eq!(world.agent.verdict(&asked)["granted"], true);
    }
    world.fake.command(ADA, "/readonly", "read-only");
    assert!(world.pending().is_empty());
    assert!(
        world.fake.chat(ADA).iter().filter(|message| message.text().contains("From box:")).count()
            <= 30
    );
}

#[test]
fn a_card_that_was_held_back_comes_when_there_is_room() {
    let mut world = World::new("[pause]\nnormal = \"1h\"");
    let asked: Vec<_> = (0..21).map(|_| world.ask(json!({}))).collect();
    world.card(ADA, &asked[19], "Wait");
    let first = world.card(ADA, &asked[0], "Wait");
    world.fake.press(ADA, &first, "Deny");
    let (sent_at, _) = world.card(ADA, &asked[20], "Wait").keyboards[0];
    assert!(sent_at > world.closed(&first).keyboards[1].0);
}

#[test]
fn strangers_get_nothing_and_hold_nobody_up() {
    let mut world = World::quick("");
    let asked = world.ask(json!({}));
    let card = world.armed(ADA, &asked);
    let records = world.count("command_taken");
    for n in 0..2000 {
        let stranger = User(n + 1, Some("ada"));
        world.fake.say(stranger, ["/readonly", "/start guess", "/help", "hello"][n as usize % 4]);
        world.fake.send_press(stranger, &card, card.data("Deny"), json!({}));
    }
    world.fake.push(json!({ "message": "of no known shape" }));
    world.fake.press(ADA, &card, "Approve");
    assert_eq!(world.agent.verdict(&asked)["granted"], true);
    assert!(world.fake.with(|state| state.messages.iter().all(|message| message.chat == ADA.0)));
    assert_eq!(world.count("command_taken"), records);
}
