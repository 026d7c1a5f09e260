//! The bot's commands, and the daily checkpoint.

use serde_json::{Value, json};

use crate::fake::User;
use crate::support::{Asked, assert_contains, with};
use crate::world::{ADA, BOB, World, writing};

/// Has `user` approve a write over a file that held `old`, and carries it out.
fn write(world: &mut World, user: User, name: &str, changes: Value) -> Asked {
    let path = format!("~/out/{name}");
    world.sandbox.write(&path, "old");
    let request = writing(&format!("telegram:@{}", user.1.unwrap()), name, "new");
    let asked = world.agent.ask(with(request, changes));
    world.fake.press(user, &world.armed(user, &asked), "Approve");
    assert_eq!(world.agent.verdict(&asked)["granted"], true);
    world.sandbox.write(&path, "new");
    world.agent.call("finish", json!({ "request_id": asked.id, "outcome": "ok" })).unwrap();
    asked
}

fn files<const N: usize>(world: &World, names: [&str; N]) -> [String; N] {
    names.map(|name| world.sandbox.read(format!("~/out/{name}")).unwrap())
}

fn autonomy(world: &World) -> Value {
    world.sandbox.approver().call("autonomy", json!({})).unwrap()
}

#[test]
fn help_names_every_command() {
    let world = World::quick("");
    let help = world.fake.command(ADA, "/Help@Gate_Bot", "You are paired");
    for command in ["/undo", "/approvals", "/pending", "/readonly", "/checkpoint", "/help"] {
        assert_contains(&help.parsed.linkable, command);
    }
}

#[test]
fn undo_takes_the_latest_or_what_an_id_or_a_quoted_card_names() {
    let mut world = World::quick("");
    world.fake.command(ADA, "/undo", "Nothing to undo");
    let [a, b, _, _] = ["a", "b", "c", "d"].map(|name| write(&mut world, ADA, name, json!({})));
    world.fake.command(ADA, "/undo", "Undone");
    assert_eq!(files(&world, ["a", "b", "c", "d"]), ["new", "new", "new", "old"]);
    world.fake.command(ADA, &format!("/undo {}", &a.id[..8]), "Undone");
    world.fake.reply(ADA, &world.cards(ADA, &b)[0], "/undo");
    world.fake.find(ADA, "the account", |message| {
        message.text().starts_with("Undone") && message.text().contains("out/b")
    });
    assert_eq!(files(&world, ["a", "b", "c"]), ["old", "old", "new"]);
    world.fake.command(ADA, "/undo <nothing>", "no turn has an id");
}

#[test]
fn undo_of_several_turns_names_each_by_its_prompt_and_counts_the_lines() {
    let mut world = World::quick("");
    for (name, label) in [("a", "first"), ("b", "tidy /readonly"), ("c", "rename the thing")] {
        write(&mut world, ADA, name, json!({ "turn_label": label }));
    }
    world.fake.command(ADA, "/undo last few", "Write a number");
    let question = world.fake.command(ADA, "/undo Last 2", "nothing is reversed yet");
    for part in ["tidy /readonly", "rename the thing", "+1 -1"] {
        assert_contains(question.text(), part);
    }
    assert!(!question.parsed.linkable.contains("/readonly"));
    world.fake.press(ADA, &question, "Yes, undo");
    world.fake.find(ADA, "the account", |message| message.text().starts_with("Undone"));
    assert_eq!(files(&world, ["a", "b", "c"]), ["new", "old", "old"]);
}

#[test]
fn undo_step_takes_back_the_latest_action_of_a_turn() {
    let mut world = World::quick("");
    let trace = json!({ "trace_id": uuid::Uuid::new_v4() });
    for name in ["a", "b"] {
        write(&mut world, ADA, name, trace.clone());
    }
    world.fake.command(ADA, "/undo step", "the rest of its turn stays");
    assert_eq!(files(&world, ["a", "b"]), ["new", "old"]);
}

#[test]
fn a_question_lists_more_files_than_the_daemons_message_has_room_for() {
    let mut world = World::quick("");
    let paths: Vec<_> = (10..40).map(|number| format!("~/out/file{number}")).collect();
    paths.iter().for_each(|path| drop(world.sandbox.write(path, "old")));
    let asked =
        world.agent.ask(with(writing("cli:bob", "file10", "new"), json!({ "targets": paths })));
    world.fake.press(ADA, &world.armed(ADA, &asked), "Approve");
    world.agent.verdict(&asked);
    paths.iter().for_each(|path| drop(world.sandbox.write(path, "new")));
    world.agent.call("finish", json!({ "request_id": asked.id, "outcome": "ok" })).unwrap();
    let question = world.fake.command(ADA, "/undo", "nothing is reversed yet");
    paths.iter().for_each(|path| assert_contains(question.text(), &path[2..]));
}

#[test]
fn undo_lists_the_files_and_asks_before_it_reverses_several_actions() {
    let mut world = World::quick("");
    let trace = json!({ "trace_id": uuid::Uuid::new_v4() });
    for name in ["a", "b"] {
        write(&mut world, ADA, name, trace.clone());
    }
    let question = world.fake.command(ADA, "/undo", "nothing is reversed yet");
    assert!(question.text().contains("out/a") && question.text().contains("out/b"));
    world.fake.press(ADA, &question, "No");
    assert_contains(world.fake.press(ADA, &question, "Yes, undo"), "no longer open");
    world.closed(&question);
    assert_eq!(files(&world, ["a", "b"]), ["new", "new"]);

    let question = world.fake.command(ADA, "/undo", "nothing is reversed yet");
    world.fake.press(ADA, &question, "Yes, undo");
    world.fake.find(ADA, "the account", |message| message.text().starts_with("Undone"));
    assert_eq!(files(&world, ["a", "b"]), ["old", "old"]);
}

#[test]
fn only_the_owner_reaches_another_senders_work() {
    let mut world = World::quick("");
    world.pair(BOB);
    let (adas, bobs) =
        (write(&mut world, ADA, "a", json!({})), write(&mut world, BOB, "b", json!({})));
    world.fake.command(BOB, &format!("/undo {}", adas.id), "No single turn of yours");
    world.fake.command(BOB, &format!("/undo {}", bobs.id), "Undone");
    assert_eq!(files(&world, ["a", "b"]), ["new", "old"]);

    world.fake.command(BOB, "/readonly", "--sender telegram:@bob");
    assert_eq!(
        autonomy(&world),
        json!({ "level": "supervised", "senders": { "telegram:@bob": "read-only" } })
    );
    let asked = world.ask(json!({}));
    let card = world.armed(ADA, &asked);
    world.fake.command(ADA, "/readonly", "read-only");
    assert_eq!(autonomy(&world)["level"], "read-only");
    assert_contains(world.closed(&card).text(), "refused: autonomy is read-only");
}

#[test]
fn approvals_lists_the_batches_with_buttons_that_revoke_them() {
    let mut world = World::quick("");
    world.pair(BOB);
    let asked = world.ask(json!({}));
    world.fake.press(ADA, &world.armed(ADA, &asked), "Approve for 10 min");
    let list = world.fake.command(ADA, "/approvals", "1 active batch");
    assert_contains(list.text(), "for telegram:@ada\ndeploy:staging");
    let label = list.labels()[0][0];

    let bobs = world.fake.command(BOB, "/approvals", "No batch is active");
    world.fake.toast(&world.fake.send_press(BOB, &bobs, list.data(label), json!({})));
    assert!(!world.ask(json!({})).is_waiting);
    assert_contains(world.fake.press(ADA, &list, label), "It granted 1 request unseen");
    assert_eq!(world.closed(&list).text(), "No batch is active.");
    assert!(world.ask(json!({})).is_waiting);
    assert_contains(world.fake.press(ADA, &list, label), "no longer active");
}

#[test]
fn a_command_that_is_old_forwarded_edited_or_in_a_group_is_not_acted_on() {
    let world = World::quick("");
    let ago = |seconds| json!({ "date": chrono::Utc::now().timestamp() - seconds });
    let old = world.fake.say_with(ADA, "/readonly", ago(121));
    world.fake.find(ADA, "an answer", |message| message.text().contains("nothing was done"));
    world.fake.say_with(ADA, "/readonly", json!({ "forward_origin": { "type": "user" } }));
    world.fake.say_with(ADA, "/readonly", json!({ "chat": { "id": -100, "type": "group" } }));
    world.fake.push(json!({ "edited_message": with(old["message"].clone(), ago(0)) }));
    world.fake.say(ADA, "/readonly@other_bot");
    world.fake.command(ADA, "/pending", "No request");
    assert_eq!(autonomy(&world)["level"], "supervised");
}

#[test]
fn a_command_that_is_redelivered_after_a_crash_is_not_acted_on_again() {
    let mut world = World::quick("");
    let update = world.fake.say(ADA, "/readonly");
    world.fake.find(ADA, "an answer", |message| message.text().contains("Autonomy is read-only"));
    world.sandbox.run(&["autonomy", "supervised"]).success();
    world.fake.drained();
    world.restart(|world| world.fake.with(|state| state.updates.push_back(update)));
    world.fake.command(ADA, "/pending", "No request");
    assert_eq!(
        (autonomy(&world)["level"].take(), world.count("autonomy_changed")),
        (json!("supervised"), 2)
    );
}

/// The checkpoint in a message, as a person would copy it into a file.
fn verify(world: &World, message: &str) {
    let lines: Vec<_> = message.lines().collect();
    let file = world.sandbox.write("kept", lines[1..lines.len() - 1].join("\n"));
    world.sandbox.run_ledger(&["verify", "--checkpoint", file.to_str().unwrap()]).success();
}

#[test]
fn checkpoint_sends_one_that_verifies() {
    let world = World::quick("");
    let message = world.fake.command(ADA, "/checkpoint", "Ledger checkpoint");
    assert!(!message.is_silent);
    verify(&world, message.text());
}

#[test]
fn a_day_with_activity_gets_one_silent_checkpoint() {
    let mut world = World::quick("");
    let is_checkpoint =
        |message: &crate::fake::Message| message.text().starts_with("Ledger checkpoint");
    // A daemon signs as it stops, and looks for what is due as it starts.
    let cycle = |world: &mut World| {
        world.daemon.take().unwrap().stop();
        world.restart(|_| {});
        world.fake.command(ADA, "/pending", "No request");
        world.fake.command(ADA, "/pending", "No request");
        world
            .fake
            .with(|state| state.messages.iter().filter(|message| is_checkpoint(message)).count())
    };
    assert_eq!(cycle(&mut world), 0);
    world.sandbox.run(&["autonomy", "read-only"]).success();
    let (day, activity) = (chrono::Utc::now().date_naive(), world.sandbox.events().len());
    cycle(&mut world);
    let message = world.fake.find(ADA, "the checkpoint", is_checkpoint);
    assert!(
        message.is_silent
            && message.text().lines().nth(2).unwrap().parse::<usize>().unwrap() >= activity
    );
    verify(&world, message.text());
    crate::support::eventually("its record", || {
        (world.count("checkpoint_sent") == 1).then_some(())
    });

    world.sandbox.run(&["autonomy", "supervised"]).success();
    assert!(cycle(&mut world) == 1 || chrono::Utc::now().date_naive() != day);
}
