//! `myclaw-ledger stats`, on histories whose figures can be worked out by hand.

use myclaw::approval::{Choice, Command, Millis, Settings, UndoStatus, Withdrawal};
use myclaw::home::Home;
use serde_json::{Value, json};

use crate::sample::{self, Sample, Work};
use crate::story::{self, answer};
use crate::support::{self, Finished, Sandbox, assert_contains};

fn stats(home: &Home, zone: &str, args: &[&str]) -> Finished {
    let sandbox = Sandbox::new();
    let mut command = sandbox.myclaw_ledger(&["stats", "--file", home.mirror().to_str().unwrap()]);
    support::run(command.args(args).env("TZ", zone))
}

#[track_caller]
fn assert_has(figures: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&figures[key], value, "{key} in {figures:#}");
    }
}

fn decide(
    sample: &mut Sample,
    work: Work,
    choice: Choice,
    after_ms: i64,
) -> myclaw::approval::RequestId {
    let request_id = sample.ask(work);
    answer(sample, request_id, choice, after_ms);
    request_id
}

/// From 09:00 UTC: five cards in one hour and, 15 hours later, two in another.
fn mixed() -> (tempfile::TempDir, Home) {
    story::scripted(|sample| {
        sample.run(Command::Configure(Settings { tutor_after: 2, ..Settings::default() }));
        decide(sample, Work::Test, Choice::Approve, 0);
        decide(sample, Work::Test, Choice::Approve, 999);
        decide(sample, Work::Test, Choice::Deny, 1000);
        decide(sample, Work::Push, Choice::Deny, -1);
        sample.ask(Work::Push);
        sample.ask(Work::Shutdown);
        sample.wait(Millis::minutes(15 * 60));
        sample.begin_trace("codex:ada");
        decide(sample, Work::Install, Choice::Approve, 70_000);
        let opener = decide(sample, Work::Edit, Choice::Batch, 4000);
        (0..3).for_each(|_| _ = sample.ask(Work::Edit));
        // The first attempt only asks.
        story::undo(sample, opener, UndoStatus::Partial);
        story::undo(sample, opener, UndoStatus::Partial);
        story::undo(sample, opener, UndoStatus::AlreadyCompleted);
        sample.begin_trace("codex:ada");
        let request_id = sample.ask(Work::Test);
        sample.run(Command::Withdraw { request_id, cause: Withdrawal::Requester });
        sample.ask(Work::Test);
    })
}

#[test]
fn each_figure_is_what_the_history_adds_up_to() {
    let (_folder, home) = mixed();
    let report = stats(&home, "UTC", &["--json"]).json();
    assert_has(
        &report["total"],
        json!({
            "requests": 13, "granted": 4, "denied": 2, "timeouts": 1, "saved_by_batches": 3,
            "refused": 1, "withdrawn": 1, "pending": 1, "cards": 7, "approval_rate": 4.0 / 6.0,
            "within_second": 2, "within_second_share": 2.0 / 6.0, "median_ms": 999,
            "active_hours": 2, "cards_per_hour": 3.5, "busiest_hour": 5, "batch_approvals": 1,
            "tutor_cards": 1, "tutor_catches": 1, "undos": 1, "undos_complete": 0, "reflex": false,
        }),
    );
    let bars = report["total"]["histogram"].as_array().unwrap();
    assert_eq!(
        bars.iter().map(|bar| &bar["answers"]).collect::<Vec<_>>(),
        [1, 1, 1, 1, 1, 0, 0, 1]
    );
    assert_eq!(bars[0], json!({ "from_ms": null, "to_ms": 0, "answers": 1 }));

    let classes = &report["classes"];
    assert_has(
        &classes[0],
        json!({ "effect_class": "shell_run:cargo_test", "cards": 3, "undos": 0 }),
    );
    assert_has(&classes[2], json!({ "saved_by_batches": 3, "undos": 1 }));
    assert_has(&classes[3], json!({ "effect_class": "shell_run:npm_install", "undos": 1 }));
    assert_has(&classes[4], json!({ "cards": 0, "approval_rate": null, "median_ms": null }));
    assert_has(
        &report["periods"][1],
        json!({ "start": "2026-03-03 00:00", "cards": 2, "undos": 1 }),
    );
}

#[test]
fn days_are_the_readers_own() {
    let (_folder, home) = mixed();
    for (zone, days) in [("UTC", 2), ("<-05>5", 1)] {
        let report = stats(&home, zone, &["--json", "--by", "day"]).json();
        assert_eq!(report["periods"].as_array().unwrap().len(), days, "{zone}");
    }
}

#[test]
fn filters_choose_the_requests_that_count() {
    let (_folder, home) = mixed();
    for (args, requests, undos) in [
        (["--sender", "codex"], 7, 1),
        (["--class", "shell_run:cargo_test"], 5, 0),
        (["--since", "2026-03-03"], 7, 1),
        (["--until", "2026-03-02"], 6, 0),
    ] {
        let report = stats(&home, "UTC", &[&args[..], &["--json"]].concat()).json();
        assert_has(&report["total"], json!({ "requests": requests, "undos": undos }));
    }
    assert_contains(stats(&home, "UTC", &["--sender", "nobody"]).success(), "No request meets");
}

#[test]
fn a_reflex_takes_twenty_answers_nearly_all_yes_and_half_of_them_at_once() {
    for (quick, slow, denied, is_reflex) in
        [(10, 8, 2, true), (19, 0, 0, false), (9, 11, 0, false), (17, 0, 3, false)]
    {
        let (_folder, home) = story::scripted(|sample| {
            (0..quick).for_each(|_| _ = decide(sample, Work::Test, Choice::Approve, 300));
            (0..slow).for_each(|_| _ = decide(sample, Work::Test, Choice::Approve, 3000));
            (0..denied).for_each(|_| _ = decide(sample, Work::Test, Choice::Deny, 3000));
        });
        let report = stats(&home, "UTC", &["--json"]).json();
        assert_eq!(report["total"]["reflex"], is_reflex, "{quick} {slow} {denied}");
    }
}

#[test]
fn classes_and_periods_each_add_up_to_the_total() {
    let (_folder, home) = story::empty_home();
    let state = sample::write_mirror(&home, 3000, 11);
    let report = stats(&home, "UTC", &["--json"]).json();
    assert_eq!(report["total"]["requests"], state.history.cases().len());
    for group in ["classes", "periods"] {
        for key in ["requests", "cards", "within_second", "saved_by_batches", "tutor_catches"] {
            let parts =
                report[group].as_array().unwrap().iter().map(|row| row[key].as_u64().unwrap());
            assert_eq!(report["total"][key], parts.sum::<u64>(), "{key} by {group}");
        }
    }
}

#[test]
fn the_text_is_as_its_snapshot() {
    let (_folder, home) = story::home();
    insta::assert_snapshot!("text", stats(&home, "UTC", &["--by", "week"]).success());
}

#[test]
fn no_ledger_is_no_error_and_a_damaged_one_gives_no_figures() {
    assert_contains(Sandbox::new().run_ledger(&["stats"]).success(), "myclaw run -- touch");
    assert_eq!(Sandbox::new().run_ledger(&["stats", "--json"]).json()["total"]["requests"], 0);

    let (_folder, home) = mixed();
    let mut bytes = std::fs::read(home.mirror()).unwrap();
    bytes[2000] ^= 1;
    std::fs::write(home.mirror(), bytes).unwrap();
    let finished = stats(&home, "UTC", &[]);
    assert_eq!((finished.code, finished.stdout.as_str()), (1, ""));
    assert_contains(finished.stderr, "myclaw-ledger verify");
}
