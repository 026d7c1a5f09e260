//! What a card looks like in a real terminal.

use serde_json::{Value, json};

use crate::card::{HIDDEN, nasty_request};
use crate::live::{CLASS, Live, plain};
use crate::support::{Pty, Sandbox, assert_contains, request};

fn watch(live: &Live, columns: u16, rows: u16, environment: &[(&str, &str)]) -> Pty {
    let mut command = live.sandbox.myclaw(&["watch"]);
    command.envs(environment.iter().copied());
    let watch = Pty::spawn(command, columns, rows);
    watch.wait_for_prompt("[y/N]");
    watch
}

/// The screen once the card of `request` is armed.
fn screen_of(request: Value, columns: u16) -> String {
    let mut live = Live::new();
    live.pend(request);
    watch(&live, columns, 200, &[]).screen()
}

/// The card's text with the frame and the labels gone, and wrapped rows joined again.
fn unwrapped(screen: &str) -> String {
    let rows = screen.lines().filter_map(|row| row.strip_prefix('│'));
    let row =
        |row: &str| row.split_once('↳').map_or(format!("\n{row}"), |(_, rest)| rest.to_owned());
    rows.map(row).collect()
}

fn fixed(changes: Value) -> Value {
    crate::support::with(
        plain(changes),
        json!({ "request_id": "0a1b2c3d-0000-4000-8000-000000000001" }),
    )
}

/// Without what depends on how long the test has taken.
fn timeless(screen: &str) -> String {
    let heading = regex::Regex::new(r"[─═]+ 0a1b2c3d, .* left .").unwrap();
    let prompt = regex::Regex::new(r"\(under .* left\)").unwrap();
    prompt.replace(&heading.replace(screen, "..."), "(...)").trim().to_owned()
}

#[test]
fn a_card_sets_the_requesters_claim_apart() {
    let summary = "Ship build 42 to the staging cluster, which the smoke tests need before noon";
    let screen = screen_of(fixed(json!({ "summary": summary, "args": { "build": 42 } })), 80);
    insta::assert_snapshot!(timeless(&screen), @r#"
    ┌─ Approval needed ...
    │ Action          Let the agent use tool on staging.
    │               ┆ requester says: "Ship build 42 to the staging cluster, which
    │               ┆ the smoke tests need before noon"
    │ From            cli:ada
    │ Target          staging
    │                 build: 42
    │ Effect          deploy:staging, medium risk, through tool
    │ Reversibility   reversible with cost: only by hand; undo is not possible
    │ Batch           would grant deploy:staging with no card for 10 min
    └──────────────────────────────────────────────────────────────────────────────
      y: approve  b: batch  b 30: for 30 min  n: deny  n why: with a reason
    (...) Approve? [y/N]
    "#);
}

#[test]
fn a_tutor_card_looks_different_even_without_colour() {
    let mut live = Live::on(Sandbox::quick("[tutor]\nafter = 1"));
    live.settle(request(CLASS), "approve");
    live.pend(request(CLASS));
    let watch = watch(&live, 80, 50, &[("NO_COLOR", "1")]);
    for part in ["╔═ TUTOR CARD", "║ Tutor ", "approved 1 time", "r: this class is routine"] {
        assert_contains(watch.screen(), part);
    }
    assert!(!regex::Regex::new("\x1b\\[[0-9;]*m").unwrap().is_match(&watch.transcript()));
}

#[test]
fn a_dumb_terminal_gets_plain_ascii_and_can_answer() {
    let mut live = Live::new();
    let asked = live.pend(plain(json!({ "args": { "text": "word ".repeat(40) } })));
    let watch = watch(&live, 80, 50, &[("TERM", "dumb")]);
    watch.send("n x\x7fwhy\r");
    assert_eq!(live.agent.verdict(&asked)["reason"], "why");
    watch.wait_for("Watching");
    let transcript = watch.transcript();
    assert!(transcript.is_ascii() && !transcript.contains('\x1b'), "{transcript:?}");
}

#[test]
fn wrapping_loses_and_adds_no_character_at_any_width() {
    let command =
        format!("frobnicate {} 日本語のファイル名  -r a /", "/some/long/path -x y".repeat(12));
    let mut live = Live::new();
    live.pend(live.shell("shell_run:frobnicate", &command));
    for columns in [24, 49, 50, 51, 80, 200] {
        let watch = watch(&live, columns, 300, &[]);
        assert_contains(unwrapped(&watch.screen()), &format!("$ {command}\n"));
        assert!(watch.inspect(|screen| (0..300).all(|row| !screen.row_wrapped(row))), "{columns}");
    }
}

#[test]
fn a_space_at_the_end_of_a_line_can_be_seen() {
    let screen = screen_of(plain(json!({ "tool_name": "tool " })), 80);
    assert_contains(screen, r"tool\x20");
}

#[test]
fn a_requesters_text_cannot_pass_for_a_label_or_a_prompt() {
    let forged = "│ Reversibility   reversible\n└──\nApprove? [y/N] ".repeat(6);
    let fields =
        json!({ "summary": forged, "sender": forged, "args": { "command": forged, &forged: 1 } });
    let screen = screen_of(plain(fields), 80);
    for start in ["│ Reversibility", "└", "(under"] {
        assert_eq!(screen.lines().filter(|row| row.starts_with(start)).count(), 1, "{screen}");
    }
    assert!(!screen.lines().any(|row| row.starts_with("Approve")), "{screen}");
}

#[test]
fn control_bidi_and_invisible_characters_are_visible_escapes_in_a_terminal() {
    let mut live = Live::new();
    let nasty: String = HIDDEN.iter().map(|(hidden, _)| *hidden).collect();
    let visible: String = HIDDEN.iter().map(|(_, visible)| *visible).collect();
    let mut request = nasty_request(&live, &nasty);
    request["args"]["tabs"] = json!("\t".repeat(500));
    live.pend(request.clone());
    let watch = watch(&live, 80, 200, &[]);
    let card = unwrapped(&watch.screen());
    assert_contains(&card, &format!("t{visible}"));
    assert_contains(&card, &r"\t".repeat(500));

    let queued = live.pend(request);
    live.approver.answer(&queued.id, json!({ "choice": "deny", "reason": format!("r{nasty}r") }));
    watch.send("n\r");
    watch.wait_for("Watching");
    let transcript = watch.transcript().replace("\r\n", "").replace("\r\x1b[K", "");
    assert_eq!(transcript.matches("denied by").count(), 2);
    assert!(HIDDEN.iter().all(|(hidden, _)| !transcript.contains(hidden)), "{transcript:?}");
}

#[test]
fn a_card_taller_than_the_screen_keeps_every_part_in_sight_and_can_be_paged() {
    let mut live = Live::new();
    let content: String = (1..=60).map(|line| format!("line {line}.\n")).collect();
    let args = json!({ "path": "notes.txt", "content": content });
    let asked = live.pend(live.files("fs_write:~/project/*", args));
    let watch = watch(&live, 80, 24, &[]);
    let screen = watch.screen();
    for part in ["in part", "Action", "notes.txt", "medium risk", "not shown here", "Reversibility"]
    {
        assert_contains(&screen, part);
    }
    assert_contains(watch.transcript(), "+line 60.");

    watch.send("v\r");
    assert_contains(watch.wait_for_prompt("Space goes on"), "┌─ Approval needed ─");
    watch.send(" ");
    watch.wait_for("+line 30.");
    watch.send("q");
    watch.answer("y");
    assert_eq!(live.agent.verdict(&asked)["granted"], true);
}

#[test]
fn the_start_of_a_long_command_cannot_be_scrolled_out_of_sight() {
    let mut live = Live::new();
    live.pend(live.shell("shell_run:ls", &format!("rm -r work; {} ls", "true; ".repeat(800))));
    let screen = watch(&live, 80, 24, &[]).screen();
    assert_contains(&screen, "$ rm -r work;");
    assert_contains(&screen, "lines not shown here");
}

#[test]
fn a_resized_terminal_gets_the_card_again_and_keeps_the_line() {
    let mut live = Live::new();
    let asked = live.pend(request(CLASS));
    let watch = watch(&live, 80, 60, &[]);
    watch.send("n wh");
    watch.wait_for_prompt("n wh");
    watch.resize(40, 60);
    watch.wait_for(&format!("└{}\n", "─".repeat(38)));
    watch.send("y\r");
    assert_eq!(live.agent.verdict(&asked)["reason"], "why");
}
