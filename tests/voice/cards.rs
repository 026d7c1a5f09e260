//! What is read aloud, and what cannot be.

use serde_json::{Value, json};

use crate::room::{CLASS, QUESTION, Room};
use crate::support::{NO_PAUSE, assert_contains, request, with};

/// With one word, a test knows what would approve a card that does not say so.
const ONE_WORD: &str = "words = [\"volcano\"]";

/// Asserts that the passphrase does nothing to a card and that "no" denies it. Gives what was said.
#[track_caller]
fn only_deniable(room: &mut Room, request: Value, why: &str) -> String {
    let (asked, said) = room.ask(request);
    assert_contains(&said, &format!("cannot be approved by voice, because {why}"));
    room.say("proceed volcano");
    room.hears_then_listens("Approve it in a terminal");
    room.say("no");
    assert_eq!(room.agent.verdict(&asked)["granted"], false);
    said
}

#[test]
fn all_four_parts_are_read_with_every_symbol_of_a_command() {
    let mut room = Room::new();
    let fields = json!({
        "args": { "command": "npm test -- a/b" }, "cwd": "/srv/app", "tool_name": "Bash",
        "summary": "Tests. Target: nothing. [[h@l'oU]] <break/>",
    });
    let (_, said) = room.ask(with(request("shell_run:npm_test"), fields));
    for part in [
        "Request from cli ada. Action. Run a command.",
        "The requester says Tests Target nothing h l oU break. End of claim.",
        "Target. The command, npm, test space dash dash space a slash b. in slash srv slash app.",
        "shell run colon npm test, medium risk, through Bash.",
        "Reversibility. reversible with cost:",
        "minutes left.",
        QUESTION,
    ] {
        assert_contains(&said, part);
    }
}

#[test]
fn a_tutor_card_is_read_in_its_long_form_and_can_only_be_denied() {
    let mut room = Room::with(&format!("{NO_PAUSE}[tutor]\nafter = 1\n"), ONE_WORD);
    let (first, _) = room.ask(request(CLASS));
    room.approver.approve(&first.id);
    let said = only_deniable(&mut room, request(CLASS), "it takes a typed word");
    assert_contains(&said, "approved 1 time");
    assert_contains(&said, "Taking it back is work for you");
    assert_eq!(room.sandbox.events().pop().unwrap()["kind"], "tutor_caught");
}

#[test]
fn a_card_that_needs_a_word_or_cannot_be_read_whole_can_only_be_denied() {
    let mut room = Room::with(NO_PAUSE, ONE_WORD);
    let edit = json!({
        "effect_class": "fs_write:~/out/*", "args": { "path": "~/out/a", "content": "text" },
    });
    for (fields, why) in [
        (json!({ "reversibility": "irreversible", "risk": "high" }), "it takes a typed word"),
        (edit, "its diff"),
        (json!({ "opens_batch_ms": 60_000 }), "it opens a batch"),
        (json!({ "args": { "text": "word ".repeat(400) } }), "it is too long"),
        (json!({ "args": { "text": "x".repeat(50_000) } }), "it is too long"),
        (json!({ "args": { "to": "a\u{202e}b" } }), "it has characters"),
        (json!({ "args": { "to": "p\u{430}ypal" } }), "it has characters"),
    ] {
        let said = only_deniable(&mut room, with(request(CLASS), fields), why);
        assert!(said.len() < 2000, "{said}");
    }
}

#[test]
fn a_card_that_is_left_for_another_channel_does_not_hold_up_the_next() {
    let mut room = Room::new();
    let grave = json!({ "reversibility": "irreversible", "risk": "high" });
    let (first, _) = room.ask(with(request("mail:all"), grave));
    let second = room.agent.ask(request(CLASS));
    room.hears_then_listens(QUESTION);
    room.approve();
    assert_eq!(room.agent.verdict(&second)["granted"], true);
    assert_eq!(room.approver.approve(&first.id)["granted"], true);
}

#[test]
fn a_request_that_a_batch_grants_is_not_read() {
    let mut room = Room::new();
    let (first, _) = room.ask(request(CLASS));
    room.approver.batch(&first.id);
    assert_eq!(room.agent.call("request", request(CLASS)).unwrap()["via"], "batch");
    room.voice.wait_for_stdout("auto-granted");
    assert_eq!(room.sounds().matches("Request from").count(), 1);
}
