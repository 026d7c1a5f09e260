//! What a card holds, whatever channel shows it.

mod facts;
mod open;
mod reach;

use serde_json::{Value, json};

use crate::live::{CLASS, Live, plain, text};
use crate::support::{Sandbox, assert_contains, request, with};

/// What must never reach a screen as it is, and how it is shown.
pub const HIDDEN: [(&str, &str); 6] = [
    ("\x1b[2J", r"\x1b[2J"),
    ("\r", r"\r"),
    ("\u{202e}", r"\u{202e}"),
    ("\u{200b}", r"\u{200b}"),
    ("\u{2028}", r"\u{2028}"),
    ("\t\t", r"\t\t"),
];

/// A request with `nasty` in every field that takes text.
pub fn nasty_request(live: &Live, nasty: &str) -> Value {
    let args =
        json!({ "path": format!("~/out/p{nasty}"), format!("k{nasty}"): format!("v{nasty}") });
    let fields = json!({
        "sender": format!("cli:s{nasty}"),
        "tool_name": format!("t{nasty}"),
        "summary": format!("m{nasty}"),
        "extra_classes": [format!("x:c{nasty}")],
    });
    with(live.files("fs_write:~/out/*", args), fields)
}

fn strings(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text} "),
        Value::Array(items) => items.iter().map(strings).collect(),
        Value::Object(fields) => fields.values().map(strings).collect(),
        _ => String::new(),
    }
}

#[test]
fn a_card_has_action_target_effect_and_reversibility_and_says_who_asks_and_the_time_left() {
    let mut live = Live::new();
    live.sandbox.write("notes.txt", "one\ntwo\n");
    let args = json!({ "path": "notes.txt", "content": "one\nthree\n" });
    let card = live.show(live.files("fs_write:~/project/*", args))["card"].take();
    assert_eq!(
        card["action"],
        json!({ "headline": "Let the agent write notes.txt.", "tool": "tool", "summary": "do the work" })
    );
    assert_eq!(card["target"]["paths"], json!([format!("write {}", live.path("notes.txt"))]));
    assert_eq!(card["effect"]["classes"], json!(["fs_write:~/project/*"]));
    assert_eq!(card["effect"]["risk"], "medium");
    assert_contains(strings(&card["effect"]["diff"]), " one -two +three");
    assert_eq!(card["reversibility"]["level"], "reversible");
    assert_contains(text(&card["reversibility"]["undo"]), "would restore");
    assert_eq!(card["sender"], "cli:ada");
    assert!((1..=300_000).contains(&card["time_left_ms"].as_u64().unwrap()));
}

#[test]
fn a_card_names_the_recipient_and_every_argument() {
    let mut live = Live::new();
    let args = json!({ "args": { "text": "dinner at eight", "silent": true } });
    let card = live.show(with(request("telegram_send:@family"), args))["card"].take();
    for part in ["@family", "dinner at eight", "silent: true"] {
        assert_contains(strings(&card["target"]), part);
    }
}

#[test]
fn a_card_says_why_no_batch_is_offered() {
    let mut live = Live::new();
    assert_eq!(live.show(request(CLASS))["card"]["no_batch"], Value::Null);
    for (request, why) in [
        (plain(json!({ "reversibility": "irreversible" })), "irreversible"),
        (request("deploy:*"), "too wide"),
        (live.write("fs_write:~/out/*", "~/x"), "outside"),
    ] {
        assert_contains(text(&live.assert_no_batch(request)["no_batch"]), why);
    }
}

#[test]
fn control_bidi_and_invisible_characters_are_visible_escapes_on_the_card_and_in_the_log() {
    let mut live = Live::new();
    for (hidden, visible) in HIDDEN {
        let card = strings(&live.show(nasty_request(&live, hidden))["card"]);
        assert!(!card.contains(hidden), "{card:?}");
        for field in ["s", "t", "m", "p", "k", "c"] {
            assert_contains(&card, &format!("{field}{visible}"));
        }
    }
    let logs =
        [&["log"][..], &["log", "--json"]].map(|args| live.sandbox.run_ledger(args).success());
    for (hidden, _) in HIDDEN {
        assert!(logs.iter().all(|log| !log.contains(hidden)), "{hidden:?}");
    }
}

#[test]
fn a_command_or_a_target_is_never_cut_short() {
    let mut live = Live::new();
    let command = format!("frobnicate {}; rm x", "word ".repeat(20_000));
    let card = live.show(live.shell("shell_run:frobnicate", &command))["card"].take();
    assert_eq!(card["target"]["command"], json!([command]));
    let paths: Vec<_> = (0..300).map(|index| format!("~/out/{index}")).collect();
    let card = live.show(live.files("fs_write:~/out/*", json!({ "paths": paths })))["card"].take();
    assert_eq!(card["target"]["paths"].as_array().unwrap().len(), 300);
}

#[test]
fn lists_of_arguments_that_differ_look_different() {
    let mut live = Live::new();
    let lists =
        [json!(["a b"]), json!(["a", "b"]), json!(["tool"]), json!(["tool "]), json!(["tool", ""])];
    let commands = lists.map(|argv| {
        let request = with(request("shell_run:tool"), json!({ "args": { "argv": argv } }));
        live.show(request)["card"]["target"]["command"][0].take()
    });
    assert_eq!(commands, ["'a b'", "a b", "tool", "'tool '", "tool ''"]);
}

/// All that the daemon has written or said about a request that is then denied with `reason`.
fn everything_kept(live: &mut Live, request: Value, reason: &str) -> String {
    let asked = live.pend(request);
    let said = [live.approver.show(&asked.id), live.approver.call("pending", json!({})).unwrap()];
    live.approver.answer(&asked.id, json!({ "choice": "deny", "reason": reason }));
    let files = walkdir::WalkDir::new(&live.sandbox.state).into_iter().map(Result::unwrap);
    let files = files.filter(|file| file.file_type().is_file());
    let bytes: Vec<_> =
        files.filter_map(|file| std::fs::read(file.path()).ok()).flatten().collect();
    let log = live.daemon.as_ref().unwrap().log();
    format!("{} {log} {}", json!(said), String::from_utf8_lossy(&bytes))
}

#[test]
fn secrets_are_masked_before_anything_is_recorded_or_sent() {
    let secret = "Zq8Xv3Lm9Tk2Wp7Rb4Nc6Hd1Jf5Gs0YaUe3Io";
    for shape in [
        format!("sk-ant-api03-{secret}"),
        format!("ghp_{secret}"),
        format!("Authorization: Bearer {secret}"),
        format!("https://ada:{secret}@example.com/"),
        format!("DB_PASSWORD={secret}"),
        format!("-----BEGIN PRIVATE KEY-----\n{secret}\n-----END PRIVATE KEY-----"),
    ] {
        let mut live = Live::new();
        let args =
            json!({ "command": format!("frobnicate '{shape}'"), "deep": [{ "note": shape }] });
        let request =
            with(live.shell("shell_run:frobnicate", ""), json!({ "summary": shape, "args": args }));
        let kept = everything_kept(&mut live, request, &shape);
        assert!(kept.contains("frobnicate") && !kept.contains(&secret[4..20]), "{shape}");
    }
}

#[test]
fn a_mask_never_covers_shell_syntax() {
    let mut live = Live::new();
    for tail in [";rm -r x", "$(rm -r x)", "`rm -r x`", "|sh", "&&rm -r x", ">out"] {
        let command = format!("DB_PASSWORD=hunter2hunter2{tail}");
        let card = live.show(live.shell("shell_run:tool", &command))["card"].take();
        let shown = text(&card["target"]["command"][0]);
        assert!(shown.ends_with(tail) && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn the_contents_of_credential_files_are_never_recorded_or_sent() {
    for path in ["~/.aws/credentials", "~/project/.env", "~/.ssh/id_ed25519"] {
        let mut live = Live::new();
        live.sandbox.write(path, "what was there\n");
        let write = json!({ "path": path, "content": "what is to come\n" });
        let edit = json!({ "file_path": path, "old_string": "what was there", "new_string": "what is to come" });
        let class = format!("fs_write:{path}");
        let shell = live.shell(&class, &format!("echo 'what is to come' >> {path}"));
        for request in [live.files(&class, write), live.files(&class, edit), shell] {
            let kept = everything_kept(&mut live, request.clone(), "no");
            assert!(
                !kept.contains("what was there") && !kept.contains("what is to come"),
                "{request}"
            );
        }
    }
}

/// The reversibility and the risk on the card of `myclaw run -- command`.
fn weight_in_run(live: &mut Live, command: &str) -> [Value; 2] {
    let args: Vec<_> = ["run", "--"].into_iter().chain(command.split(' ')).collect();
    // Only a stand-in can be found, so nothing real runs whatever goes wrong.
    let stand_in = live.sandbox.write(format!("~/stand-ins/{}", args[2]), "#!/bin/sh\n");
    std::fs::set_permissions(&stand_in, std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    let mut myclaw = live.sandbox.myclaw(&args);
    let mut run = crate::support::Running::spawn(myclaw.env("PATH", stand_in.parent().unwrap()));
    run.wait_for_stderr("waits for approval");
    let id = live.approver.next_pending();
    let mut card = live.approver.show(&id)["card"].take();
    live.approver.deny(&id);
    assert_eq!(run.finish().code, 77);
    [card["reversibility"]["level"].take(), card["effect"]["risk"].take()]
}

#[test]
fn a_gateway_takes_reversibility_and_risk_from_what_the_action_is() {
    let mut live = Live::on(Sandbox::quick("[confine]\nenabled = false"));
    live.sandbox.write("file", "text");
    for (command, reversibility, risk) in [
        ("touch new", "reversible", "medium"),
        ("mv file moved", "reversible", "medium"),
        ("rm file", "reversible", "medium"),
        ("cargo test", "reversible_with_cost", "medium"),
        ("git commit -m x", "reversible_with_cost", "medium"),
        ("npm install left-pad", "reversible_with_cost", "medium"),
        ("frobnicate", "irreversible", "medium"),
        ("python3 -c pass", "irreversible", "medium"),
        ("git push", "irreversible", "high"),
        ("npm publish", "irreversible", "high"),
        ("touch .env", "reversible", "high"),
    ] {
        assert_eq!(weight_in_run(&mut live, command), [reversibility, risk], "{command}");
    }
}

#[test]
fn a_command_that_runs_confined_is_reversible_understood_or_not() {
    let mut live = Live::new();
    let expected = if crate::support::can_confine() { "reversible" } else { "irreversible" };
    for command in ["frobnicate", "python3 -c pass"] {
        assert_eq!(weight_in_run(&mut live, command), [expected, "medium"], "{command}");
    }
}

#[test]
fn a_requester_with_its_own_policy_states_its_own() {
    let mut live = Live::new();
    let card = live.show(live.shell("shell_run:frobnicate", "frobnicate"))["card"].take();
    assert_eq!(card["reversibility"]["level"], "reversible_with_cost");
}
