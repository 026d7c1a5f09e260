//! The token, links, and who is paired.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::fake::{BOT_NAME, SECRET, User, token};
use crate::support::{assert_contains, run, run_with_input};
use crate::world::{ADA, BOB, EVE, World};

/// Each sender, and whether they are the owner.
fn people(world: &World) -> Value {
    let people = world.sandbox.run(&["telegram", "list", "--json"]).json();
    people
        .as_array()
        .unwrap()
        .iter()
        .map(|person| json!([person["sender"], person["owner"]]))
        .collect()
}

#[test]
fn pair_asks_for_the_token_unseen_and_prints_a_link_that_works_once() {
    let world = World::bare("");
    assert_eq!(world.state("off")["faulty"], false);
    let mut terminal = world.sandbox.pty(&["telegram", "pair"]);
    terminal.wait_for("Paste its token");
    assert!(world.fake.with(|state| state.calls.is_empty()));
    terminal.send(&format!("{}\r", token()));
    assert_eq!(terminal.wait(), 0);
    let screen = terminal.wait_for("becomes the owner");
    assert!(!terminal.transcript().contains(SECRET) && terminal.is_restored());
    let file = world.sandbox.state.join("keys/telegram-token");
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);

    let start = format!("https://t.me/{BOT_NAME}?start=");
    let code = screen.lines().find_map(|line| line.trim().strip_prefix(&start)).unwrap();
    world.fake.command(ADA, &format!("/start {code}"), "paired as telegram:@ada");
    world.fake.say(EVE, &format!("/start {code}"));
    world.fake.drained();
    assert_eq!(people(&world), json!([["telegram:@ada", true]]));
    assert!(world.fake.chat(EVE).is_empty());
    assert_eq!((world.count("paired"), &world.state("connected")["reachable"]), (1, &json!(true)));
    assert_contains(
        world.sandbox.run(&["status"]).success(),
        "as @gate_bot, paired with telegram:@ada (owner)",
    );
}

#[test]
fn ctrl_c_at_the_token_prompt_puts_the_terminal_back() {
    let world = World::bare("");
    let mut terminal = world.sandbox.pty(&["telegram", "pair"]);
    terminal.wait_for("Paste its token");
    terminal.send("4242\x03");
    assert_ne!(terminal.wait(), 0);
    assert!(terminal.is_restored() && world.fake.calls("getMe") == 0);
}

#[test]
fn a_token_that_does_not_work_is_not_saved() {
    let world = World::bare("");
    let pair =
        |input: &str| run_with_input(&mut world.sandbox.myclaw(&["telegram", "pair"]), input);
    for (input, cause) in
        [("", "no bot token"), ("1:wrong\n", "refuses that token"), ("a/b c", "no token")]
    {
        assert_contains(pair(input).failure(), cause);
        assert!(!world.sandbox.state.join("keys/telegram-token").exists());
    }
    assert_contains(pair(&format!("\n {}\r\n", token())).success(), "?start=");
}

#[test]
fn a_token_written_by_hand_turns_the_channel_on_however_it_was_saved() {
    let world = World::bare("");
    for text in [format!("\u{feff}{}\r\n", token()), format!("\n{}\n\n", token())] {
        world.write_token(&format!("TOKEN = {}", token()));
        let detail = world.state("unusable")["detail"].to_string();
        assert!(detail.contains("the token alone") && !detail.contains(SECRET), "{detail}");
        world.write_token(&text);
        assert_eq!(world.state("connected")["reachable"], false);
    }
}

#[test]
fn a_link_is_no_good_late_forwarded_or_in_a_group() {
    let world = World::bare("");
    world.write_token(&token());
    let late = world.start_command(&["--valid-for", "1ms"]);
    let start = world.start_command(&[]);
    world.fake.say(EVE, &late);
    world.fake.say(EVE, "/start");
    world.fake.say_with(EVE, &start, json!({ "chat": { "id": -100, "type": "group" } }));
    world.fake.say_with(EVE, &start, json!({ "forward_origin": { "type": "user" } }));
    world.fake.command(ADA, &start, "You are paired");
    assert_eq!(people(&world), json!([["telegram:@ada", true]]));
}

#[test]
fn a_press_with_nobody_paired_changes_nothing() {
    let mut world = World::quick("");
    let asked = world.ask(json!({}));
    let card = world.armed(ADA, &asked);
    assert_contains(world.sandbox.run(&["telegram", "unpair"]).success(), "Unpaired telegram:@ada");
    assert_eq!(world.fake.press(ADA, &card, "Approve"), "");
    assert_contains(world.closed(&card).text(), "has ended");
    assert_eq!((world.pending(), world.count("unpaired")), (vec![asked.id.clone()], 1));
    world.status(|status| status["reachable"] == false);

    world.pair(ADA);
    world.fake.press(ADA, &world.armed(ADA, &asked), "Approve");
    assert_eq!(world.agent.verdict(&asked)["granted"], true);
}

#[test]
fn unpairing_ends_the_persons_batches_and_promotes_nobody() {
    let mut world = World::quick("");
    world.pair(BOB);
    world
        .fake
        .find(ADA, "news of Bob", |message| message.text() == "telegram:@bob is now paired too.");
    let asked = world.ask(json!({}));
    world.fake.press(ADA, &world.armed(ADA, &asked), "Approve for 10 min");
    assert_contains(
        world.sandbox.run(&["telegram", "unpair"]).failure(),
        "telegram:@ada, telegram:@bob",
    );
    world.sandbox.run(&["telegram", "unpair", "@ADA"]).success();
    assert!(world.ask(json!({})).is_waiting);
    assert_eq!(people(&world), json!([["telegram:@bob", false]]));
    world.pair(EVE);
    world.restart(|_| {});
    assert_eq!(people(&world), json!([["telegram:@bob", false], ["telegram:@eve", true]]));
}

#[test]
fn a_username_is_optional_and_gives_its_next_holder_nothing() {
    let mut world = World::quick("");
    assert_contains(world.pair(User(7, None)).text(), "paired as telegram:7,");
    assert_contains(world.pair(User(8, Some("Ada"))).text(), "paired as telegram:8,");
    let named = world.start_command(&["--sender", "@nine"]);
    world.fake.command(User(9, None), &named, "paired as telegram:@nine,");
    assert_contains(
        world.sandbox.run(&["telegram", "pair", "--sender", "cli:ada"]).failure(),
        "no Telegram sender",
    );

    let (asked, renamed) = (world.ask(json!({})), User(ADA.0, Some("lovelace")));
    world.fake.press(renamed, &world.armed(ADA, &asked), "Approve");
    assert_eq!(world.agent.verdict(&asked)["granter"], "telegram:@ada");
    assert!(world.cards(User(8, None), &asked).is_empty());
}

#[test]
fn an_agent_can_neither_pair_nor_unpair() {
    let mut world = World::quick("");
    assert_eq!(world.agent.call("telegram_pair", json!({})).unwrap_err().kind, "no_method");

    // A shell under the name of an agent host, whose hook has sent a request.
    let host = world.sandbox.root.join("claude");
    std::os::unix::fs::symlink("/bin/sh", &host).unwrap();
    let request =
        crate::world::asking(json!({ "host": "claude", "timeout_at": "2001-01-01T00:00:00Z" }));
    world.sandbox.write("request.json", request.to_string());
    let script = "myclaw request <request.json; myclaw telegram pair; myclaw telegram unpair; true";
    let finished = run(world.sandbox.program(host).args(["-c", script]));
    assert_eq!(finished.stderr.matches("an agent started").count(), 2, "{finished:?}");
    assert_eq!(people(&world), json!([["telegram:@ada", true]]));
}
