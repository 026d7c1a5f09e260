//! What a card says, and what stays on the machine.

use std::time::Duration;

use serde_json::{Value, json};

use crate::fake::Fault;
use crate::support::{assert_contains, with};
use crate::world::{ADA, World, writing};

fn running(command: &str) -> Value {
    json!({ "tool_name": "shell", "effect_class": "shell_run:frob", "args": { "command": command } })
}

#[test]
fn hidden_characters_are_visible_and_nobody_elses_text_can_be_tapped() {
    let mut world = World::quick("");
    let odd = format!(
        "\x1b\r\u{202e}\u{200b}\u{2028}{} </code> & /readonly http://x.example @eve",
        "\t".repeat(500)
    );
    let asked = world.ask(json!({
        "tool_name": "a<b> /readonly",
        "summary": odd,
        "args": { "command": format!("frob '{odd}'"), "note": odd },
        "effect_class": "shell_run:/readonly",
        "cwd": "/readonly",
    }));
    let card = world.armed(ADA, &asked);
    world.fake.reply(ADA, &card, "not \u{202e} /readonly");
    world.closed(&card);
    let shown = world.cards(ADA, &asked);
    let text: String = shown.iter().map(|message| message.text()).collect();
    assert_contains(&text, r"\x1b\r\u{202e}\u{200b}\u{2028}\t\t");
    assert_contains(&text, "</code> & /readonly");
    assert!(!text.contains(|c| c != '\n' && myclaw::text::is_hidden(c)), "{text:?}");
    for linkable in shown.into_iter().map(|message| message.parsed.linkable) {
        assert!(
            !["/readonly", "example", "@"].iter().any(|part| linkable.contains(part)),
            "{linkable}"
        );
    }
}

#[test]
fn all_of_a_long_command_is_delivered_before_the_pause_begins() {
    let mut world = World::new("[pause]\nnormal = \"1s\"");
    let command = format!("frob {}end", (0..1000).map(|n| format!("{n:03}ü_")).collect::<String>());
    world.fake.plan("sendMessage", 1, 1, Fault::Flood(2));
    let asked = world.ask(running(&command));
    let last = world.armed(ADA, &asked);
    let [first, _] = &world.cards(ADA, &asked)[..] else { panic!("{:#?}", world.fake.chat(ADA)) };
    assert!(first.keyboard().is_empty() && last.is_silent && !first.is_silent);
    assert!(last.keyboards[1].0 - last.keyboards[0].0 >= Duration::from_secs(1));
    let head = first.text().strip_suffix("\n\nIt goes on in the next message.").unwrap();
    assert_contains(format!("{head}{}", last.text().split_once('\n').unwrap().1), &command);

    world.fake.reply(ADA, first, "too long");
    assert_eq!(world.agent.verdict(&asked)["reason"], "too long");
}

#[test]
fn a_card_too_long_for_a_chat_can_only_be_denied_there() {
    let mut world = World::quick("");
    let asked = world.ask(json!({ "args": { "text": "word ".repeat(20_000) } }));
    let card = world.card(ADA, &asked, "Deny");
    assert_contains(card.text(), "too long for Telegram");
    world.fake.press(ADA, &card, "Deny");
    let closed = world.closed(&card);
    assert_eq!((card.labels(), closed.keyboards.len()), (vec![vec!["Deny"]], 2));
}

#[test]
fn a_files_text_leaves_the_machine_only_with_send_diffs() {
    for send_diffs in [false, true] {
        let mut world = World::quick(&format!("send_diffs = {send_diffs}"));
        world.sandbox.write("~/out/edited", "old diary\n");
        world.sandbox.write("~/out/same", "same diary\n");
        for (name, content, sent, kept) in [
            ("edited", "new diary\n", "+new diary", "adds 1 line and removes 1 line"),
            ("same", "same diary\n", "stays as it is", "stays as it is"),
        ] {
            let asked = world.agent.ask(writing("telegram:@ada", name, content));
            let card = world.armed(ADA, &asked);
            assert_contains(card.text(), if send_diffs { sent } else { kept });
            world.fake.press(ADA, &card, "Deny");
            assert!(!world.closed(&card).text().contains("old diary"), "{}", card.text());
        }
        assert_eq!(
            world.fake.chat(ADA).iter().any(|message| message.text().contains("diary")),
            send_diffs
        );
    }
}

#[test]
fn the_card_for_a_commands_guarded_files_has_their_diff_with_send_diffs() {
    for (send_diffs, shown) in [(false, "The diff is not sent"), (true, "+FROM new")] {
        let mut world = World::quick(&format!("send_diffs = {send_diffs}"));
        let asked = world.ask(json!({
            "tool_name": "guarded_files", "effect_class": "fs_write:~/project/Dockerfile",
            "targets": ["~/project/Dockerfile"],
            "args": { "diff": "+++ Dockerfile\n@@ -1 +1 @@\n-FROM old\n+FROM new" },
        }));
        assert_contains(world.armed(ADA, &asked).text(), shown);
    }
}

#[test]
fn a_script_that_a_command_runs_never_leaves_the_machine() {
    for send_diffs in [false, true] {
        let mut world = World::quick(&format!("send_diffs = {send_diffs}"));
        world.sandbox.write("tidy.sh", "echo diary\n");
        let place = json!({ "cwd": world.sandbox.project, "subagent": "Explore" });
        let asked = world.ask(with(running("sh tidy.sh"), place));
        let card = world.armed(ADA, &asked);
        assert_contains(card.text(), "subagent Explore");
        assert_contains(world.sandbox.approver().show(&asked.id)["card"].to_string(), "echo diary");
        assert!(!card.text().contains("diary"), "{}", card.text());
    }
}

#[test]
fn secrets_are_masked() {
    let mut world = World::quick("");
    let asked = world.ask(running("DB_PASSWORD=hunter2hunter2 frob"));
    let card = world.armed(ADA, &asked);
    assert_contains(card.text(), "DB_PASSWORD=");
    let list = world.fake.command(ADA, "/pending", "1 request pending");
    assert!(!card.text().contains("hunter2") && !list.text().contains("hunter2"));
}
