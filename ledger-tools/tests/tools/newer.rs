//! A ledger that a newer release wrote is named as such, and left as it is.

use std::fs;

use myclaw::ledger::VERSION;

use crate::forge;
use crate::scene::Scene;
use crate::support::assert_contains;

const MESSAGE: &str = "was written by a newer release of myclaw";

fn append_newer_record(scene: &Scene) {
    let last = scene.records().pop().unwrap();
    let mut record = last.stored().to_vec();
    record[0] = VERSION + 1;
    record[2..10].copy_from_slice(&(last.seq() + 1).to_le_bytes());
    record[26..58].copy_from_slice(&last.hash());
    let mut frame = last.frame().to_vec();
    frame[16..][..record.len()].copy_from_slice(&record);
    frame[last.details_range().end..][..32].copy_from_slice(blake3::hash(&record).as_bytes());
    forge::edit(&scene.files.mirror(), |bytes| bytes.extend(frame));
}

fn ledger_files(scene: &Scene) -> impl PartialEq + use<> {
    let mut files = forge::contents(&scene.state);
    files.retain(|path, _| path != "lock");
    files
}

#[test]
fn every_tool_and_the_daemon_name_a_newer_record_and_change_nothing() {
    let scene = Scene::sample(50);
    scene.ok(&["export", "backup"]);
    append_newer_record(&scene);
    let before = ledger_files(&scene);
    for command in [
        "verify",
        "log",
        "show 0",
        "replay",
        "stats",
        "checkpoint",
        "key",
        "export out",
        "repair",
        "repair --dry-run",
        "redact --before 1s",
        "restore backup",
        "restore --force backup",
    ] {
        scene.fails(&command.split(' ').collect::<Vec<_>>(), 2, MESSAGE);
    }
    let refusal = scene.run(&["daemon"]).stderr;
    assert_contains(&refusal, MESSAGE);
    assert_contains(&refusal, "upgrade myclaw");
    assert!(ledger_files(&scene) == before);
}

#[test]
fn a_newer_sled_is_named_even_without_its_mirror() {
    let scene = Scene::sample(50);
    fs::remove_file(scene.files.mirror()).unwrap();
    let marker = format!("myclaw-ledger {} sled 0.34\n", VERSION + 1);
    fs::write(scene.files.ledger().join("format"), marker).unwrap();
    let before = ledger_files(&scene);
    scene.fails(&["repair"], 2, MESSAGE);
    assert_contains(scene.run(&["daemon"]).stderr, MESSAGE);
    assert!(ledger_files(&scene) == before);
}
