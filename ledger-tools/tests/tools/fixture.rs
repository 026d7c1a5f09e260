//! Format 1 is frozen: this release, and a verifier that shares no code with it, read the fixture.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use myclaw::approval::Entry;
use myclaw::ledger::{Record, Tip, VERSION};
use myclaw::undo::{Store, UndoConfig};
use myclaw_ledger::filter::KINDS;
use serde_json::{Value, json};

use crate::scene::Scene;
use crate::support::{assert_contains, request};
use crate::{forge, independent};

fn frozen(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/format-1").join(name)
}

fn copy() -> Scene {
    let scene = Scene::empty();
    forge::copy_folder(&frozen("home"), &scene.state);
    scene
}

fn expected_replay() -> Value {
    serde_json::from_slice(&fs::read(frozen("replay.json")).unwrap()).unwrap()
}

#[test]
fn it_has_every_kind_of_event_that_the_page_and_the_program_know() {
    let entries = forge::entries(&frozen("home/ledger.mirror"));
    let kinds: BTreeSet<_> = entries.iter().map(|entry| entry.event.kind()).collect();
    assert_eq!(kinds, independent::kinds(1));
    assert_eq!(independent::kinds(VERSION), KINDS.iter().copied().collect());
}

#[test]
fn it_verifies_and_replays_as_expected() {
    let scene = copy();
    assert_contains(
        scene.ok(&["verify", "--key", frozen("key").to_str().unwrap()]),
        "ok    copies",
    );
    let expected = expected_replay();
    assert_eq!(known_part(&scene.run_ledger(&["replay", "--json"]).json(), &expected), expected);
}

/// `value` without the keys that were added after `frozen` was printed.
fn known_part(value: &Value, frozen: &Value) -> Value {
    match (value, frozen) {
        (Value::Object(fields), Value::Object(known)) => {
            let part = |(name, field): (&String, _)| {
                Some((name.clone(), known_part(field, known.get(name)?)))
            };
            Value::Object(fields.iter().filter_map(part).collect())
        }
        (Value::Array(items), Value::Array(known)) if items.len() == known.len() => {
            items.iter().zip(known).map(|(item, known)| known_part(item, known)).collect()
        }
        _ => value.clone(),
    }
}

#[test]
fn a_daemon_goes_on_from_its_sled_alone_and_its_undo_store_opens() {
    let scene = copy();
    assert!(Store::open(&scene.files, UndoConfig::default()).unwrap().verify().unwrap() >= 5);
    fs::remove_file(scene.files.mirror()).unwrap();
    scene.config(crate::support::NO_PAUSE);
    let daemon = scene.daemon();
    let mut agent = scene.agent();
    let asked = agent.ask(request("deploy:staging"));
    scene.approver().approve(&asked.id);
    daemon.stop();
    let original = fs::read(frozen("home/ledger.mirror")).unwrap();
    assert!(fs::read(scene.files.mirror()).unwrap().starts_with(&original));
    let versions: BTreeSet<_> = scene.records().iter().map(Record::version).collect();
    assert_eq!(versions, [1, VERSION].into());
    let [key, checkpoint] =
        ["key", "home/checkpoint"].map(|name| frozen(name).display().to_string());
    scene.ok(&["verify", "--key", &key, "--checkpoint", &checkpoint]);
    let checkpoint = scene.ok(&["checkpoint"]);
    agrees(
        &scene,
        &scene.files.mirror(),
        Some(&checkpoint),
        &scene.run_ledger(&["replay", "--json"]).json(),
    );
}

#[test]
fn each_event_survives_being_written_again_and_the_latest_version_keeps_its_bytes() {
    let event_bytes = |record: &Record<'_>| {
        record.stored()[if record.digest().is_some() { 90 } else { 58 }..].to_vec()
    };
    for record in forge::records(&frozen("home/ledger.mirror")) {
        let mut frame = Vec::new();
        Tip::default().encode(&[Entry { seq: 0, ..record.entry().unwrap() }], &mut frame).unwrap();
        let again = Record::parse(&frame, 0).unwrap();
        assert_eq!(again.event(), record.event());
        if record.version() == VERSION {
            assert_eq!(event_bytes(&again), event_bytes(&record));
        }
    }
}

/// The plain values in `value`, in order. The two readers nest and tag them differently.
fn leaves(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(fields) => {
            fields.iter().filter(|(name, _)| *name != "kind").flat_map(|it| leaves(it.1)).collect()
        }
        plain => vec![plain],
    }
}

/// Checks that the second verifier reads `file` as the program does, and replays it to `replay`.
fn agrees(scene: &Scene, file: &Path, checkpoint: Option<&str>, replay: &Value) {
    let bytes = fs::read(file).unwrap();
    let (records, inside) = independent::read(&bytes);
    let on_file = |command: &'static str| [command, "--file", file.to_str().unwrap()];
    let lines = scene.json_lines(&[&on_file("log")[..], &["--json"]].concat());
    assert_eq!(records.len(), lines.len());
    for (record, line) in records.iter().zip(&lines) {
        let read = json!([
            record.event["kind"],
            record.at,
            hex::encode(record.hash),
            leaves(&record.event)
        ]);
        assert_eq!(read, json!([line["kind"], line["at"], line["hash"], leaves(&line["event"])]));
    }
    let signed = independent::signed(&records, checkpoint.unwrap_or(inside));
    assert_eq!(signed, (records.len(), scene.ok(&on_file("key")).trim()));
    let columns = |list: &str, names: &[&str]| -> Vec<Vec<Value>> {
        let rows = replay[list].as_array().unwrap().iter();
        rows.map(|row| names.iter().map(|name| row[name].clone()).collect()).collect()
    };
    let expected = json!([
        columns("pending", &["request_id"]),
        columns("active_batches", &["batch_id", "approval_counter"]),
        columns("tutor_counters", &["sender", "effect_class", "count"]),
    ]);
    assert_eq!(independent::replay(&records), expected);
}

#[test]
fn a_verifier_that_follows_the_format_page_agrees() {
    let checkpoint = fs::read_to_string(frozen("home/checkpoint")).unwrap();
    agrees(&Scene::empty(), &frozen("home/ledger.mirror"), Some(&checkpoint), &expected_replay());

    let scene = Scene::sample(200);
    scene.ok(&["export", "--no-details", "bare"]);
    agrees(&scene, &scene.path("bare"), None, &scene.run_ledger(&["replay", "--json"]).json());
}
