//! A ledger that grows, is long, or is swapped for another while it is open.

use std::fs;
use std::io::Write;

use myclaw::approval::{Choice, Millis};
use myclaw::home::Home;
use myclaw::ledger::Mirror;
use myclaw_ledger::Source;

use crate::sample::{self, START, Work};
use crate::story::{self, answer};
use crate::viewer::Viewer;

/// Cuts the mirror after `records`, and gives what came after.
fn hold_back(home: &Home, records: usize) -> Vec<u8> {
    let mirror = Mirror::open(&home.mirror()).unwrap();
    let mut offset = mirror.start().offset;
    (0..records).for_each(|_| offset = mirror.record_at(offset).unwrap().unwrap().end());
    let mut bytes = fs::read(home.mirror()).unwrap();
    let rest = bytes.split_off(offset as usize);
    fs::write(home.mirror(), bytes).unwrap();
    fs::remove_file(home.checkpoint()).unwrap();
    rest
}

fn append(home: &Home, bytes: &[u8]) {
    fs::File::options().append(true).open(home.mirror()).unwrap().write_all(bytes).unwrap();
}

/// Two pending requests in five records. Then the first is denied, and a third arrives.
fn three_requests() -> (tempfile::TempDir, Home, Vec<u8>) {
    let (folder, home) = story::scripted(|sample| {
        let first = sample.ask(Work::Install);
        sample.ask(Work::Test);
        answer(sample, first, Choice::Deny, 0);
        sample.ask(Work::Push);
    });
    let rest = hold_back(&home, 5);
    (folder, home, rest)
}

#[test]
fn the_top_follows_new_requests_and_any_other_row_stays_put() {
    let (_folder, home, rest) = three_requests();
    let (mut following, mut reading) = (Viewer::of_copy(&home), Viewer::of_copy(&home));
    reading.keys("j").selects("pending").selects("npm install");
    let (half, other_half) = rest.split_at(rest.len() - 20);
    append(&home, half);
    reading.wait_for("denied by cli:ada").hides("git push").hides("BREAK");
    append(&home, other_half);
    following.wait_for("1 of 3").selects("git push");
    reading.wait_for("3 of 3").selects("denied").selects("npm install");
}

#[test]
fn a_filter_takes_in_and_lets_go_of_requests_as_they_end() {
    let (_folder, home, rest) = three_requests();
    let (mut pending, mut denied) = (Viewer::of_copy(&home), Viewer::of_copy(&home));
    pending.keys("f\t\tp\r").shows("npm install");
    denied.keys("f\t\td\r").shows("Nothing matches.");
    append(&home, &rest);
    pending.wait_for("git push").shows("1 of 2").hides("npm install");
    denied.wait_for("1 of 1").selects("npm install");
}

#[test]
fn a_long_ledger_opens_at_its_tail_and_keeps_the_place_once_it_is_all_read() {
    let (_folder, home) = story::empty_home();
    let state = sample::write_mirror(&home, 12_000, 3);
    let mut viewer = Viewer::new(Source::File(home.mirror()), None);
    viewer.shows("· request ").shows("Action ");
    "jjj".chars().for_each(|key| _ = viewer.press(key));
    let line = viewer.shows("indexing").shows("+ ╮").selected();
    viewer.press('2');
    viewer.shows("Replaying the ledger").press('1');

    let requests = state.history.cases().len();
    let total = format!("4 of {},{:03} ", requests / 1000, requests % 1000);
    viewer.settle().shows(&total).selects(&line).shows("records verified");
    let first = state.history.cases().next().unwrap().request_id();
    viewer.search(&first.short()).shows("1 of 1").selects("Mar 02 09:00");
}

#[test]
fn a_ledger_that_is_replaced_is_opened_afresh() {
    let (_folder, home) = story::home();
    let (_other_folder, other) = story::scripted(|sample| _ = sample.ask(Work::Message));
    let mut viewer = Viewer::of_copy(&home);
    viewer.keys("Gt3");
    fs::rename(other.checkpoint(), home.checkpoint()).unwrap();
    fs::rename(other.mirror(), home.mirror()).unwrap();
    viewer.wait_for("Another file took the ledger's place").hides("past");
    viewer.keys("1").shows("1 of 1").selects("@family").shows("✓ 4 records verified");
}

#[test]
fn with_no_daemon_what_ran_out_is_not_shown_as_running() {
    let (_folder, home) = story::scripted(|sample| {
        let request_id = sample.ask(Work::Edit);
        answer(sample, request_id, Choice::Batch, 0);
        sample.ask(Work::Push);
    });
    let mut viewer = Viewer::of_home(&home);
    viewer.clock = START + Millis::days(10_000);
    viewer.settle().shows("its time is up").shows("0 pending · 0 active batches");
    viewer.keys("2").selects("expired").shows("it grants nothing");
}

#[test]
fn a_file_that_is_no_ledger_is_refused() {
    let (folder, _) = story::empty_home();
    let path = folder.path().join("notes.txt");
    fs::write(&path, "milk").unwrap();
    let opened = myclaw_ledger::Browser::open(Source::File(path), None);
    assert!(opened.err().unwrap().to_string().contains("neither an export nor a ledger.mirror"));
}
