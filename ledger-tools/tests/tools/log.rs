//! `log` and `show`.

use myclaw::approval::{Choice, GivenAnswer, Millis, Outcome, RequestId, TraceId};
use serde_json::json;

use crate::forge;
use crate::sample::{Sample, Work};
use crate::scene::Scene;
use crate::support::{Running, assert_contains, request, run};

/// Records 3 to 8 are Claude's batch and its auto-grant. After its expiry, 10 and 11 are Ada's.
fn story(sample: &mut Sample) -> (TraceId, [RequestId; 3]) {
    let first = sample.ask(Work::Edit);
    sample.answer(first, Choice::Batch);
    let trace = sample.begin_trace("claude:ada");
    let unseen = sample.ask(Work::Edit);
    sample.finish(unseen, Outcome::Ok);
    sample.wait(Millis::days(1));
    sample.begin_trace("cli:ada");
    let push = sample.ask(Work::Push);
    sample
        .answer(push, GivenAnswer { reason: Some("Not \"Today\"".into()), ..Choice::Deny.into() });
    (trace, [first, unseen, push])
}

#[test]
fn each_filter_chooses_its_events() {
    let (scene, (trace, _)) = Scene::scripted(story);
    let trace = trace.short().to_uppercase();
    let cases: [(&[&str], &[u64]); 11] = [
        (&["--kind", "denied,Batch-Opened"], &[5, 11]),
        (&["--sender", "cli:ada"], &[10, 11]),
        (&["--sender", "cli:ad"], &[]),
        (&["--class", "fs_write"], &[3, 4, 5, 6, 7, 8, 9]),
        (&["--trace", &trace], &[6, 7, 8]),
        (&["--text", "PUSH --force"], &[10, 11]),
        (&["--text", "not \"today"], &[11]),
        (&["--since", "2026-03-03"], &[10, 11]),
        (&["--until", "2026-03-02", "--kind", "pending"], &[3, 6]),
        (&["--since", "2026-03-02 09:05", "--until", "2026-03-02T10:11:00+01:00"], &[9]),
        (&["-n", "2", "--sender", "claude"], &[8, 9]),
    ];
    for (filter, expected) in cases {
        let lines = scene.json_lines(&[&["log", "--json"], filter].concat());
        let found: Vec<_> = lines.iter().map(|line| line["seq"].as_u64().unwrap()).collect();
        assert_eq!(found, expected, "{filter:?}");
    }
    scene.fails(&["log", "--kind", "grant"], 2, "use one of pending, granted");
    scene.fails(&["log", "--since", "02/03/2026"], 2, "day or month first");
}

#[test]
fn a_class_or_sender_is_found_by_any_of_its_names() {
    let (scene, ()) = Scene::scripted(|sample| {
        sample.ask(Work::Push);
        let (mut request, details) = sample.request(Work::Edit);
        request.sender = "claude:~/orch".into();
        request.effect_class = "fs_write:/home/ada/orch/src/*".into();
        request.found.batch_classes = vec!["confined:/home/ada/orch/*".into()];
        sample.submit((request, details));
        // Its class is `fs_write:~/work/shop/src/*`, which was resolved on Ada's machine.
        sample.ask(Work::Edit);
    });
    for (home, option, name, expected) in [
        ("/home/ada", "--class", "fs_write:~/orch", 1),
        ("/home/ada", "--class", "fs_write:/home/ada/orch", 1),
        ("/home/ada", "--class", "fs_write:~", 2),
        ("/home/ada", "--class", "fs_write:~/or", 0),
        ("/home/ada", "--class", "confined", 1),
        ("/home/ada", "--class", "confined:~/orch/*", 1),
        ("/home/ada", "--sender", "claude:/home/ada/orch", 1),
        ("/home/ada", "--sender", "claude:~/orch", 1),
        ("/home/ad", "--sender", "claude:/home/ada/orch", 0),
        ("/home/auditor", "--class", "fs_write:/home/ada/work", 1),
    ] {
        let ledger = |args: &[&str]| run(scene.myclaw_ledger(args).env("HOME", home));
        let listed = ledger(&["log", "--json", "--kind", "pending", option, name]).success();
        assert_eq!(listed.lines().count(), expected, "{name}");
        assert_eq!(
            ledger(&["stats", "--json", option, name]).json()["total"]["requests"],
            expected
        );
    }
}

#[test]
fn the_table_and_the_story_read_well() {
    let (scene, (trace, [_, unseen, push])) = Scene::scripted(story);
    let table = scene.ok(&["log"]);
    insta::assert_snapshot!("table", table.lines().skip(2).collect::<Vec<_>>().join("\n"));
    insta::assert_snapshot!("auto_grant", scene.ok(&["show", &unseen.short()]));
    assert_contains(scene.ok(&["show", &push.to_string()]), "denied by cli:ada");
    assert_contains(scene.ok(&["show", &trace.short()]), &format!("Turn {trace}: 1 request"));
    assert_eq!(scene.json_lines(&["show", "--json", &unseen.short()]).len(), 7);
    scene.fails(&["show", "0123abcd"], 2, "no request or trace has an id");
    scene.fails(&["show", ""], 2, "is not an id");
}

#[test]
fn an_ambiguous_id_is_refused() {
    let scene = Scene::sample(400);
    scene.fails(&["show", "a"], 2, "give more of it");
    scene.fails(&["redact", "a"], 2, "give more of it");
}

#[test]
fn a_requesters_text_stays_text_in_every_format() {
    const HOSTILE: &str = "=cmd|' /C calc'!A0\u{1b}[2J\r\n\u{202e}\u{9b}\";@SUM(1)";
    let (scene, request_id) = Scene::scripted(|sample| {
        let (mut request, mut details) = sample.request(Work::Message);
        (request.sender, request.effect_class) = (HOSTILE.into(), HOSTILE.into());
        (request.tool_name, details.summary) = (HOSTILE.into(), HOSTILE.into());
        sample.submit((request, details))
    });
    let id = request_id.short();
    for args in [&["log"][..], &["log", "--json"], &["log", "--csv"], &["show", &id], &["replay"]] {
        let output = scene.ok(args);
        assert!(!output.contains(['\u{1b}', '\r', '\u{202e}', '\u{9b}']), "{args:?}");
        assert_contains(output, "calc");
    }
    assert_eq!(scene.events()[3]["details"]["summary"], json!(HOSTILE));
    let csv = scene.ok(&["log", "--csv"]);
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).into_records().collect();
    assert_eq!(rows.len(), 4);
    let row = rows[3].as_ref().unwrap();
    assert!(row.iter().skip(5).all(|cell| cell.starts_with("'=cmd") && cell.contains(";'@SUM")));
}

#[test]
fn damage_is_named_and_the_rest_is_still_listed() {
    let scene = Scene::sample(40);
    let records = scene.records();
    forge::flip(&scene.files.mirror(), records[12].offset() + 30);
    let finished = scene.run_ledger(&["log", "--json"]);
    assert_eq!((finished.code, finished.stdout.lines().count()), (1, records.len() - 1));
    assert_contains(finished.stderr, "record 12 does not match its hash");
    scene.fails(&["replay"], 1, "record 12");
}

#[test]
fn following_prints_each_event_once_across_a_restart_and_a_redaction() {
    let scene = Scene::empty();
    let daemon = scene.daemon();
    let follower = Running::spawn(&mut scene.myclaw_ledger(&["log", "--follow", "--json"]));
    let mut agent = scene.agent();
    let asked = agent.ask(request("deploy:staging"));
    follower.wait_for_stdout(&asked.id);
    scene.approver().deny(&asked.id);
    follower.wait_for_stdout("denied");
    daemon.stop();
    scene.ok(&["redact", &asked.id]);
    let _daemon = scene.daemon();
    let mut agent = scene.agent();
    follower.wait_for_stdout(&agent.ask(request("deploy:staging")).id);
    let output = follower.stdout();
    assert_contains(&output, "redacted");
    for (seq, line) in output.lines().enumerate() {
        assert!(line.starts_with(&format!("{{\"seq\":{seq},")), "{output}");
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let scene = Scene::sample(1500);
    for command in ["log --json", "log --csv", "log --follow -n 1", "replay --json", "verify"] {
        let script = format!("set -o pipefail; myclaw-ledger {command} | head -c 1");
        let finished = run(scene.program("bash").args(["-c", &script]));
        assert_eq!((finished.code, &*finished.stderr), (0, ""), "{command}");
    }
}

#[test]
fn completions_and_manual_pages_are_written() {
    let scene = Scene::empty();
    assert_contains(scene.ok(&["completions", "bash"]), "--what-if");
    scene.ok(&["man", "pages"]);
    assert_contains(scene.read("pages/myclaw-ledger-verify.1").unwrap(), "checkpoint");
}
