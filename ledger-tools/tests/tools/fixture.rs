//! Each format is frozen: this release, and a verifier that shares no code with it, read its fixture.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use myclaw::approval::{Entry, Event};
use myclaw::ledger::{Ledger, Record, Tip, VERSION};
use myclaw::undo::{Store, UndoConfig};
use serde_json::{Value, json};

use crate::scene::Scene;
use crate::support::{assert_contains, request};
use crate::{forge, independent};

/// The fixture of the format with this version.
#[derive(Clone, Copy)]
struct Fixture(u8);

fn fixtures() -> impl Iterator<Item = Fixture> {
    (1..=VERSION).map(Fixture)
}

impl Fixture {
    fn path(self, name: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../fixtures/format-{}/{name}", self.0))
    }

    fn mirror(self) -> PathBuf {
        self.path("home/ledger.mirror")
    }

    fn copy(self) -> Scene {
        let scene = Scene::empty();
        forge::copy_folder(&self.path("home"), &scene.state);
        scene
    }

    fn replay(self) -> Value {
        serde_json::from_slice(&fs::read(self.path("replay.json")).unwrap()).unwrap()
    }

    /// Checks a copy of it against the key and the checkpoint that were frozen.
    #[track_caller]
    fn verifies(self, scene: &Scene) {
        let [key, checkpoint] =
            ["key", "home/checkpoint"].map(|name| self.path(name).display().to_string());
        assert_contains(
            scene.ok(&["verify", "--key", &key, "--checkpoint", &checkpoint]),
            "ok    copies",
        );
    }
}

#[test]
fn it_has_every_kind_of_event_that_the_page_and_the_program_know() {
    for fixture in fixtures() {
        let entries = forge::entries(&fixture.mirror());
        let kinds: BTreeSet<_> = entries.iter().map(|entry| entry.event.kind()).collect();
        assert_eq!(kinds, independent::kinds(fixture.0));
    }
    let refusal = Scene::empty().run_ledger(&["log", "--kind", "?"]).stderr;
    let offered = refusal.split_once("use one of ").unwrap().1.lines().next().unwrap();
    assert_eq!(independent::kinds(VERSION), offered.split(", ").collect());
}

#[test]
fn it_verifies_and_replays_as_expected() {
    for fixture in fixtures() {
        let (scene, expected) = (fixture.copy(), fixture.replay());
        fixture.verifies(&scene);
        assert_eq!(
            known_part(&scene.run_ledger(&["replay", "--json"]).json(), &expected),
            expected
        );
    }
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
    for fixture in fixtures() {
        let scene = fixture.copy();
        assert!(Store::open(&scene.files, UndoConfig::default()).unwrap().verify().unwrap() >= 5);
        fs::remove_file(scene.files.mirror()).unwrap();
        scene.config(crate::support::NO_PAUSE);
        let daemon = scene.daemon();
        let mut agent = scene.agent();
        let asked = agent.ask(request("deploy:staging"));
        scene.approver().approve(&asked.id);
        daemon.stop();
        let original = fs::read(fixture.mirror()).unwrap();
        assert!(fs::read(scene.files.mirror()).unwrap().starts_with(&original));
        let versions: BTreeSet<_> = scene.records().iter().map(Record::version).collect();
        assert_eq!(versions, [fixture.0, VERSION].into());
        fixture.verifies(&scene);
        let (checkpoint, replay) =
            (scene.ok(&["checkpoint"]), scene.run_ledger(&["replay", "--json"]).json());
        agrees(&scene, &scene.files.mirror(), Some(&checkpoint), &replay);
    }
}

#[test]
fn format_2_keeps_its_cards_and_each_kind_of_copy_for_undo() {
    let scene = Fixture(2).copy();
    let entries = forge::entries(&scene.files.mirror());
    let asked = |summary: &str| {
        let found = entries.iter().find_map(|entry| match &entry.event {
            Event::Pending(request) if entry.details.as_ref()?.request()?.summary == summary => {
                Some(request.request_id)
            }
            _ => None,
        });
        found.expect(summary)
    };
    let show = |summary: &str| scene.ok(&["show", &asked(summary).to_string()]);
    for summary in ["a copy of its targets", "a copy of its project", "a journal"] {
        let story = show(summary);
        assert_contains(&story, "-as it was");
        assert_contains(&story, "+as it became");
    }
    let store = Store::open(&scene.files, UndoConfig::default()).unwrap();
    let request_id = asked("a journal that is still open");
    let granted = entries.iter().find(|entry| entry.event.settles() == Some(request_id)).unwrap();
    let files = granted.details.as_ref().unwrap().note().unwrap().files.as_ref().unwrap();
    store.note_after(request_id, files).unwrap();
    assert_contains(show("a journal that is still open"), "-as it was");

    assert_contains(show("KEPT"), "const KEPT_7");
    let opened = Ledger::open(&scene.files).unwrap();
    let waiting =
        opened.ledger.reader().entry(opened.state.pending[&asked("WAITING")].seq).unwrap();
    assert_contains(json!(waiting.details).to_string(), "const WAITING_299");
}

#[test]
fn from_format_3_it_has_an_allowance_and_an_absence_that_both_decided_something() {
    for fixture in fixtures().filter(|fixture| fixture.0 >= 3) {
        let events = fixture.copy().events();
        let find = |pointer: &str, value: &Value| {
            let found = events.iter().find(|line| line["event"].pointer(pointer) == Some(value));
            &found.unwrap_or_else(|| panic!("no event has {value} at {pointer}"))["event"]
        };
        let allowance = find("/batch_kind", &json!("allowance"));
        assert_eq!(allowance["project"], "/home/grace/shop");
        find("/choice", &json!("allow"));
        find("/found/allowable/0/is_exclusive", &json!(true));
        find("/batch_ids/0", &allowance["batch_id"]);
        find("/batch_kind", &json!("away"));
        find("/by/rule", &json!("away"));
    }
}

#[test]
fn each_event_survives_being_written_again_and_the_latest_version_keeps_its_bytes() {
    let event_bytes = |record: &Record<'_>| {
        record.stored()[if record.digest().is_some() { 90 } else { 58 }..].to_vec()
    };
    for record in fixtures().flat_map(|fixture| forge::records(&fixture.mirror())) {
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
    for fixture in fixtures() {
        let checkpoint = fs::read_to_string(fixture.path("home/checkpoint")).unwrap();
        agrees(&Scene::empty(), &fixture.mirror(), Some(&checkpoint), &fixture.replay());
    }

    let scene = Scene::sample(200);
    scene.ok(&["export", "--no-details", "bare"]);
    agrees(&scene, &scene.path("bare"), None, &scene.run_ledger(&["replay", "--json"]).json());
}
