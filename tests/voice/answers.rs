//! What words do.

use serde_json::json;

use crate::room::{CLASS, QUESTION, Room};
use crate::support::{NO_PAUSE, assert_contains, own_sender, request, with};

#[test]
fn the_keyword_approves_and_the_ledger_says_that_it_was_by_voice() {
    let mut room = Room::new();
    let (asked, _) = room.ask(request(CLASS));
    room.approve();
    assert_eq!(room.agent.verdict(&asked)["granter"], own_sender());
    room.hears("Approved.");
    let granted = room.sandbox.events().pop().unwrap();
    assert_eq!([&granted["kind"], &granted["event"]["answer"]["channel"]], ["granted", "voice"]);
}

#[test]
fn only_the_keyword_and_the_cards_word_as_the_whole_utterance_approves_and_no_denies() {
    let mut room = Room::new();
    let (asked, _) = room.ask(request(CLASS));
    let passphrase = room.passphrase();
    let word = passphrase.strip_prefix("proceed ").unwrap();
    let wrong = ["yes", "okay", "proceed", "WORD", "precede WORD", "recede WORD", "proceed later"];
    for words in
        wrong.iter().chain(&["do not proceed WORD", "do not\nproceed WORD", "Proceed WORD?"])
    {
        room.say(&words.replace("WORD", word));
        room.hears_then_listens("Nothing is decided.");
    }
    room.say("");
    room.voice.wait_for_stdout("Heard a noise.");
    assert_eq!(room.approver.pending_ids(), [asked.id.as_str()]);
    room.say("no");
    let verdict = room.agent.verdict(&asked);
    assert_eq!((&verdict["granted"], &verdict["via"]), (&json!(false), &json!("explicit")));
}

#[test]
fn a_keyword_whose_start_was_not_heard_does_not_approve() {
    let mut room = Room::new();
    let (asked, _) = room.ask(request(CLASS));
    room.say_after(200, &room.passphrase());
    room.hears_then_listens("Nothing is decided.");
    assert_eq!(room.approver.pending_ids(), [asked.id]);
}

#[test]
fn the_keyword_and_the_words_can_be_others() {
    let mut room = Room::with(NO_PAUSE, "keyword = \"Procedi\"\nwords = [\"Città\"]");
    let (asked, said) = room.ask(request(CLASS));
    assert_contains(said, "Say procedi città to approve");
    room.say("proceed città");
    room.hears_then_listens("Nothing is decided.");
    room.say(" Procedi, Città.");
    assert_eq!(room.agent.verdict(&asked)["granted"], true);
}

#[test]
fn it_listens_only_once_the_card_has_been_spoken() {
    let mut room = Room::new();
    let hold = room.sandbox.write("~/hold", "");
    let asked = room.agent.ask(with(request(CLASS), json!({ "summary": "Proceed." })));
    room.hears("left.\n");
    room.approver.deny(&asked.id);
    assert_eq!(room.hears("That request is over"), "That request is over");
    std::fs::remove_file(hold).unwrap();
    assert!(!room.hears_then_listens("denied by").contains(QUESTION));
}

#[test]
fn it_never_listens_before_the_daemons_pause_is_over() {
    let mut room = Room::with("[pause]\nnormal = \"4m\"\n", "");
    let asked = room.agent.ask(request(CLASS));
    room.hears("left.\n");
    // The round trips of another request leave time for a microphone to open, if one would.
    let other = room.agent.ask(request("other:thing"));
    room.approver.deny(&other.id);
    room.approver.deny(&asked.id);
    assert_eq!(room.hears("That request is over"), "That request is over");
}

#[test]
fn the_keyword_works_once_the_pause_is_over() {
    let mut room = Room::with("[pause]\nnormal = \"1s\"\n", "");
    let (asked, _) = room.ask(request(CLASS));
    room.approve();
    assert_eq!(room.agent.verdict(&asked)["granted"], true);
    assert_eq!(room.sounds().matches("Request from").count(), 1);
}

#[test]
fn an_answer_is_for_the_card_that_was_read_and_the_next_is_read_after_it() {
    let mut room = Room::new();
    let (first, _) = room.ask(request("deploy:first"));
    let second = room.agent.ask(request("deploy:second"));
    let answer = room.passphrase();
    room.say(&answer);
    assert_eq!(room.agent.verdict(&first)["granted"], true);
    assert_contains(room.hears_then_listens(QUESTION), "second");
    room.say(&answer);
    room.hears_then_listens("Nothing is decided.");
    assert_eq!(room.approver.pending_ids(), [second.id]);
}

#[test]
fn it_outlives_the_daemon_and_reads_the_card_again() {
    let mut room = Room::new();
    let (asked, _) = room.ask(request(CLASS));
    room.daemon = None;
    room.daemon = Some(room.sandbox.daemon());
    let mut agent = room.sandbox.agent();
    let again = agent.ask(with(request(CLASS), json!({ "request_id": asked.id })));
    room.hears_then_listens(QUESTION);
    room.approve();
    assert_eq!(agent.verdict(&again)["granted"], true);
}

/// Approves a write by voice, and carries it out.
fn write(room: &mut Room, path: &str, trace_id: uuid::Uuid) {
    let fields = json!({
        "args": { "path": path }, "cwd": room.sandbox.project, "trace_id": trace_id,
        "reversibility": "reversible", "sender": own_sender(),
    });
    room.sandbox.write(path, "before");
    let (asked, _) = room.ask(with(request("fs_write:~/project/*"), fields));
    room.approve();
    assert_eq!(room.agent.verdict(&asked)["granted"], true);
    room.sandbox.write(path, "after");
    room.agent.call("finish", json!({ "request_id": asked.id, "outcome": "ok" })).unwrap();
    room.hears_then_listens("Approved.");
}

#[test]
fn stop_or_fermati_undoes_the_latest_action() {
    let mut room = Room::new();
    for word in ["stop", "fermati"] {
        write(&mut room, "file", uuid::Uuid::new_v4());
        room.say(word);
        room.hears_then_listens("file");
        assert_eq!(room.sandbox.read("file").unwrap(), "before");
    }
}

#[test]
fn before_undoing_several_actions_it_lists_the_files_and_asks() {
    let mut room = Room::new();
    let trace_id = uuid::Uuid::new_v4();
    ["first", "second"].iter().for_each(|path| write(&mut room, path, trace_id));
    for (answer, content) in [("yes", "after"), ("proceed", "after"), ("RIGHT", "before")] {
        room.say("stop");
        let said = room.hears_then_listens(" to do that");
        ["first", "second"].iter().for_each(|path| assert_contains(&said, path));
        room.say(&answer.replace("RIGHT", &room.passphrase()));
        room.hears_then_listens("");
        assert_eq!(["first", "second"].map(|path| room.sandbox.read(path).unwrap()), [content; 2]);
    }
}

#[test]
fn stop_at_a_card_withdraws_that_request_and_leaves_other_work_alone() {
    let mut room = Room::new();
    write(&mut room, "file", uuid::Uuid::new_v4());
    let (asked, _) = room.ask(request(CLASS));
    room.say("stop");
    assert_eq!(room.agent.verdict(&asked)["via"], "withdrawn");
    room.hears_then_listens("");
    assert_eq!(room.sandbox.read("file").unwrap(), "after");
}
