//! The snapshot is a cache: with it or without it, whole or altered, the results are the same.

use std::fs;
use std::time::Instant;

use myclaw::approval::{Event, State};
use myclaw::home::Home;
use myclaw::ledger::{Ledger, LedgerError, Mirror, Opened, Snapshot};
use serde_json::json;

use crate::support::{Sandbox, assert_contains, request, with};
use crate::{forge, sample};

const EVENTS: u64 = 2500;

fn large() -> (Sandbox, Home, State) {
    let sandbox = Sandbox::quick("[policy]\nnever = [\"deploy:production\"]");
    let home = Home::at(&sandbox.state);
    let state = sample::write_home(&home, EVENTS, 3);
    assert_eq!(covered(&home), Some(state.next_seq));
    (sandbox, home, state)
}

/// How many records the home's snapshot covers, if it can be used.
fn covered(home: &Home) -> Option<u64> {
    let snapshot = Snapshot::load(home, &Mirror::open(&home.mirror()).unwrap())?;
    Some(snapshot.position.tip.records)
}

fn replayed(home: &Home) -> State {
    let mut state = State::default();
    for entry in forge::entries(&home.mirror()) {
        state.apply(entry.seq, entry.at, &entry.event);
    }
    state
}

fn finish_chores(ledger: &mut Ledger) -> Result<(), LedgerError> {
    while let Some(due) = ledger.next_chore() {
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        ledger.do_chores()?;
    }
    Ok(())
}

#[test]
fn a_start_replays_the_records_after_it() {
    let (sandbox, home, before) = large();
    let daemon = sandbox.daemon();
    let asked = sandbox.agent().ask(request("deploy:staging"));
    sandbox.approver().batch(&asked.id);
    daemon.kill();
    assert_eq!(covered(&home), Some(before.next_seq));
    let Opened { mut ledger, state, .. } = Ledger::open(&home).unwrap();
    assert!(state.next_seq > before.next_seq && state == replayed(&home));
    finish_chores(&mut ledger).unwrap();
    drop(ledger);
    assert_contains(sandbox.run_ledger(&["verify"]).success(), "ok    snapshot");
}

#[test]
fn one_that_is_altered_cut_short_or_another_homes_changes_no_result() {
    let (sandbox, home, expected) = large();
    let path = Snapshot::path(&home);
    let good = fs::read(&path).unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    let in_pages = (0..4).map(|_| random.usize(..good.len() / 2));
    for place in in_pages.chain([1, 35, 41, 3000].map(|back| good.len() - back)) {
        fs::write(&path, &good).unwrap();
        forge::flip(&path, place as u64);
        assert!(Ledger::open(&home).unwrap().state == expected, "byte {place}");
    }
    let (_other, other_home, _) = large();
    for bytes in
        [vec![], good[..good.len() / 2].to_vec(), fs::read(Snapshot::path(&other_home)).unwrap()]
    {
        fs::write(&path, bytes).unwrap();
        assert_eq!(covered(&home), None);
        assert!(Ledger::open(&home).unwrap().state == expected);
    }
    assert_contains(sandbox.run_ledger(&["verify"]).success(), "the daemon will not use it");
    sandbox.daemon().stop();
    assert!(covered(&home) > Some(expected.next_seq));
}

#[test]
fn verify_finds_one_that_is_authentic_and_wrong() {
    let (sandbox, home, mut state) = large();
    Snapshot::discard(&home).unwrap();
    state.settings.never.clear();
    Ledger::open(&home).unwrap().ledger.close_with(&state).unwrap();
    let verified = sandbox.run_ledger(&["verify"]);
    assert_eq!(verified.code, 1);
    assert_contains(verified.stdout, "FAIL  snapshot");
}

#[test]
fn an_id_from_before_it_still_ends_exactly_once() {
    let (sandbox, home, _) = large();
    let id = uuid::Uuid::new_v4().to_string();
    let params = with(request("deploy:staging"), json!({ "request_id": id }));
    let daemon = sandbox.daemon();
    let mut agent = sandbox.agent();
    let asked = agent.ask(params.clone());
    sandbox.approver().deny(&id);
    let verdict = agent.verdict(&asked);
    daemon.stop();
    Snapshot::discard(&home).unwrap();
    sandbox.daemon().stop();
    assert_eq!(covered(&home), Some(forge::records(&home.mirror()).len() as u64));

    let _daemon = sandbox.daemon();
    let mut agent = sandbox.agent();
    assert_eq!(agent.call("request", params.clone()).unwrap(), verdict);
    assert!(agent.call("request", with(params, json!({ "summary": "something else" }))).is_err());
    assert_eq!(sandbox.kinds_of(&id), ["pending", "denied"]);
}

#[test]
fn damage_to_a_record_that_it_covers_is_found_after_the_start_and_ends_the_daemon() {
    let (sandbox, home, _) = large();
    forge::flip(&home.mirror(), forge::records(&home.mirror())[40].offset() + 30);
    let mut daemon = sandbox.spawn(&["daemon"]);
    daemon.wait_for_stdout("ready");
    assert_contains(daemon.finish().failure(), "differ at record 40");
    let refusal = sandbox.run(&["daemon"]);
    assert_eq!(refusal.stdout, "");
    assert_contains(refusal.failure(), "myclaw-ledger repair");
    assert_contains(sandbox.run_ledger(&["repair"]).success(), "Nothing was lost");
    let entries = forge::entries(&home.mirror());
    assert!(
        entries.iter().any(|entry| matches!(entry.event, Event::Upkeep(_)) && entry.seq > EVENTS)
    );
    assert_eq!(covered(&home), Some(entries.len() as u64));
}

#[test]
fn damage_to_old_records_in_sled_is_found_too() {
    let (_sandbox, home, _) = large();
    // sled reads its whole log once after it was filled, and from then on only what is new.
    drop(Ledger::open(&home).unwrap());
    forge::flip_in_sled(&home.ledger(), &forge::records(&home.mirror())[40]);
    let result = Ledger::open(&home).and_then(|mut opened| finish_chores(&mut opened.ledger));
    assert!(matches!(result, Err(LedgerError::Damaged(_))), "{result:?}");
}
