//! `--from`, and the view for SQL.

use myclaw::approval::{Choice, Millis};
use serde_json::{Value, json};

use crate::sample::{self, Work};
use crate::support::assert_contains;
use crate::{Machine, assert_ends, held, json_lines, team};

#[test]
fn the_log_the_figures_and_the_view_agree_with_the_machines_own() {
    let server = team(&["ada", "bob", "unused"]);
    let machines = [("ada", 1), ("bob", 2)].map(|(name, seed)| {
        let machine = Machine::sample(&server, name, 400, seed);
        machine.ship_details(true);
        machine.ship().success();
        (name, machine)
    });
    let all = json_lines(&server.read(&["log", "--json"]).success());
    assert!(all.is_sorted_by_key(|line| line["at"].as_str().unwrap().to_owned()));
    assert_eq!(all.len(), held(&server, "ada") + held(&server, "bob"));
    let denied: Vec<_> = all.iter().filter(|line| line["kind"] == "denied").cloned().collect();
    let last = server.read(&["log", "--json", "--kind", "denied", "-n", "3"]).success();
    assert_eq!(json_lines(&last), denied[denied.len() - 3..]);
    assert_contains(server.read(&["log", "-n", "1"]).success(), "MACHINE  SEQ");
    let csv = server.read(&["log", "--csv", "--origin", "bob"]).success();
    assert!(csv.starts_with("machine,seq,") && csv.contains("\nbob,0,"), "{csv}");

    let total = server.read(&["stats", "--json"]).json()["total"].clone();
    let own =
        machines.each_ref().map(|(_, machine)| machine.run_ledger(&["stats", "--json"]).json());
    for figure in ["requests", "granted", "denied", "saved_by_batches", "undos"] {
        let sum: u64 = own.iter().map(|it| it["total"][figure].as_u64().unwrap()).sum();
        assert_eq!(total[figure], sum, "{figure}");
    }
    for ((name, machine), figures) in machines.iter().zip(own) {
        assert_eq!(server.read(&["stats", "--json", "--origin", name]).json(), figures);
        let sql = format!(
            "select to_json(it) from myclaw.events it where machine = '{name}' order by seq"
        );
        let rows = json_lines(&server.sql_as("auditor", &sql).success());
        let events = machine.events();
        assert_eq!(rows.len(), events.len());
        for (row, event) in rows.iter().zip(&events) {
            let time = |at: &Value| chrono::DateTime::parse_from_rfc3339(at.as_str().unwrap());
            assert_eq!(time(&row["at"]), time(&event["at"]));
            let shared = ["seq", "kind", "request_id", "trace_id", "sender", "effect_class"];
            for column in &shared[..if event["request_id"].is_null() { 3 } else { 6 }] {
                assert_eq!(row[column], event[column], "{row}");
            }
            if event["kind"] == "granted" {
                let Value::Object(fields) = &event["event"] else { panic!("{event}") };
                assert_eq!(row["result"], fields["choice"]);
                assert_eq!(row["person"], fields["answer"]["approver"]);
                assert_eq!(row["answer_ms"], fields["answer"]["served"]);
            }
            assert_eq!(row["details"]["request"]["summary"], event["details"]["summary"]);
        }
    }
    assert_ends(server.read(&["log", "--origin", "eve"]), 2, "no machine or origin eve");
    assert_ends(server.read(&["log", "--origin", "unused"]), 2, "has shipped nothing");
}

#[test]
fn verify_finds_a_row_that_was_changed_on_the_server() {
    let server = team(&["ada"]);
    let machine = Machine::sample(&server, "ada", 100, 1);
    machine.ship_details(true);
    machine.ship().success();
    let kept = server.office.write("kept", machine.run_ledger(&["checkpoint"]).success());
    let seq = server.sql("select min(seq) from myclaw.records where kind = 'pending'");
    server.sql("create table sound as table myclaw.records");
    let tamper = |change: &str| {
        server.sql(&format!(
            "set session_replication_role = replica; delete from myclaw.records; \
             insert into myclaw.records table sound; {change}"
        ));
        server.read(&["verify", "--origin", "ada"])
    };
    for (column, value) in [
        ("at", "at + '1 microsecond'"),
        ("kind", "'granted'"),
        ("request_id", "null"),
        ("trace_id", "request_id"),
        ("sender", "'cli:eve'"),
        ("effect_class", "'fs_read:x'"),
        ("tool", "''"),
        ("result", "''"),
        ("person", "'cli:eve'"),
        ("answer_ms", "1"),
        ("origin", "'x'"),
        ("erases", "'[]'"),
    ] {
        let found =
            tamper(&format!("update myclaw.records set {column} = {value} where seq = {seq}"));
        assert_ends(found, 1, &format!("the column {column} of row {seq} does not match"));
    }
    let last = held(&server, "ada") - 1;
    for (change, found) in [
        (format!("update myclaw.records set seq = 9999 where seq = {last}"), "column seq"),
        (format!("update myclaw.records set details = '{{}}' where seq = {seq}"), "their digest"),
        (
            format!("update myclaw.records set record = record || hash where seq = {seq}"),
            "its hash",
        ),
        (format!("delete from myclaw.records where seq = {seq}"), "is missing"),
        ("delete from myclaw.records where seq > 50".into(), "its end is lost"),
        ("delete from myclaw.records".into(), "no record at all"),
    ] {
        assert_ends(tamper(&change), 1, found);
    }
    assert_ends(tamper("select"), 0, "ok    rows");
    assert_ends(tamper("update myclaw.machines set origins = '{x}'"), 1, "other origins");
    assert_ends(server.read(&["verify", "--checkpoint", kept.to_str().unwrap()]), 2, "--origin");
}

#[test]
fn verify_says_which_machines_have_gone_quiet() {
    let server = team(&["busy", "gone", "idle", "unused"]);
    let machines = ["busy", "gone", "idle"].map(|name| Machine::sample(&server, name, 10, 1));
    machines.iter().for_each(|machine| drop(machine.ship().success()));
    server.sql("update myclaw.machines set seen_at = seen_at - interval '2 days' where name > 'c'");
    server.sql("update myclaw.machines set added_at = added_at - interval '3 days'");
    machines[2].ship().success();
    let lines = json_lines(&server.read(&["verify", "--json"]).success());
    let quiet: Value = lines.iter().map(|line| json!([line["machine"], line["quiet"]])).collect();
    assert_eq!(quiet, json!([["busy", false], ["gone", true], ["idle", false], ["unused", true]]));
    assert_ends(server.read(&["verify"]), 0, "; QUIET since");
    assert_ends(server.read(&["verify", "--quiet-after", "4d"]), 0, "0 quiet");
}

#[test]
fn text_and_times_that_the_server_cannot_hold_do_not_stop_shipping() {
    let server = team(&["ada"]);
    let machine = Machine::new(&server, "ada");
    sample::script_home(&machine.files, |sample| {
        sample.begin_trace("cli:nul\0'\\\u{1b}é");
        let (request, mut details) = sample.request(Work::Push);
        details.summary = "\0\0\\u0000\\\0".to_owned() + &"long ".repeat(100_000);
        let request_id = sample.submit((request, details));
        sample.answer(request_id, Choice::Deny);
        sample.now.wall = myclaw::approval::Timestamp(i64::MAX / 2);
        sample.ask(Work::Push);
        sample.wait(Millis(1));
    });
    machine.ship_details(true);
    machine.ship().success();
    server.read(&["verify"]).success();
    let summary = "select left(details->'request'->>'summary', 10) from myclaw.events \
                   where kind = 'pending' order by seq limit 1";
    assert_eq!(server.sql(summary), "\u{fffd}\u{fffd}\\u0000\\\u{fffd}");
    let sender = server.sql("select sender from myclaw.events where kind = 'denied'");
    assert_eq!(sender, "cli:nul\u{fffd}'\\\u{1b}é");
}
