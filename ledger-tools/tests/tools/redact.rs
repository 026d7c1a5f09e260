//! `redact`.

use std::fs;
use std::path::PathBuf;

use myclaw::approval::{Choice, GivenAnswer, Millis, RequestId};
use myclaw::ledger::Ledger;
use serde_json::json;

use crate::forge;
use crate::sample::{Sample, Work};
use crate::scene::Scene;
use crate::support::{assert_contains, request, with};

const SECRET: &str = "tangerine-diagnosis";
const NOWHERE: [PathBuf; 0] = [];

/// A request with the secret all through details that span several of sled's values, and in the
/// reason for its denial, between two others.
fn secret(sample: &mut Sample) -> RequestId {
    (0..5).for_each(|_| sample.step());
    let (request, mut details) = sample.request(Work::Message);
    details.summary = (0..600).map(|index| format!("{SECRET} {index}, ")).collect();
    let request_id = sample.submit((request, details));
    sample.answer(
        request_id,
        GivenAnswer { reason: Some(format!("no {SECRET}")), ..Choice::Deny.into() },
    );
    sample.wait(Millis::days(2));
    sample.begin_trace("cli:ada");
    (0..5).for_each(|_| sample.step());
    request_id
}

#[test]
fn afterwards_the_text_is_in_no_file_and_old_checkpoints_still_pass() {
    let (scene, request_id) = Scene::scripted(secret);
    scene.keep_proofs();
    let before = scene.records();
    assert_eq!(forge::holders(&scene.state, SECRET).len(), 2);
    assert_contains(scene.ok(&["redact", &request_id.short()]), "2 records");
    assert_eq!(forge::holders(&scene.root, SECRET), NOWHERE);
    assert_contains(
        scene.ok(&["verify", "--key", "key", "--checkpoint", "kept"]),
        "2 were redacted",
    );
    scene.assert_healthy();
    for (old, new) in before.iter().zip(scene.records()) {
        let is_its = old.event().unwrap().request_id() == Some(request_id);
        assert_eq!(new.stored(), old.stored());
        assert_eq!(new.details_json(), old.details_json().filter(|_| !is_its));
    }
    assert_contains(scene.ok(&["show", &request_id.short()]), "(details erased)");
    assert_contains(scene.ok(&["redact", &request_id.short()]), "Nothing to erase");
    scene.daemon().stop();
}

#[test]
fn before_a_time_erases_the_old_and_keeps_the_new() {
    let (scene, _) = Scene::scripted(secret);
    scene.ok(&["redact", "--before", "2026-03-03"]);
    assert_eq!(forge::holders(&scene.root, SECRET), NOWHERE);
    for event in scene.json_lines(&["log", "--json", "--kind", "pending"]) {
        let is_old = event["at"].as_str().unwrap() < "2026-03-03";
        assert_eq!((event["details"].is_null(), event["details_erased"] == true), (is_old, is_old));
    }
    scene.assert_healthy();
    scene.fails(&["redact"], 2, "--before");
}

#[test]
fn files_that_were_set_aside_are_scrubbed_and_kept() {
    let (scene, request_id) = Scene::scripted(secret);
    let records = scene.records();
    let its =
        records.iter().find(|it| it.event().unwrap().request_id() == Some(request_id)).unwrap();
    // A torn end inside the details, a mirror with the salt damaged, and a damaged sled.
    forge::edit(&scene.files.mirror(), |bytes| bytes.truncate(its.offset() as usize + 6000));
    Ledger::open(&scene.files).unwrap().ledger.close().unwrap();
    forge::flip(&scene.files.mirror(), its.offset() + its.details_range().start as u64);
    scene.ok(&["repair"]);
    forge::flip_in_sled(&scene.files.ledger(), &records[0]);
    scene.ok(&["repair"]);
    let holders = forge::holders(&scene.state, SECRET);
    assert_eq!(holders.len(), 5, "{holders:?}");

    assert_contains(scene.ok(&["redact", &request_id.short()]), "also erased from 3 files");
    assert_eq!(forge::holders(&scene.root, SECRET), NOWHERE);
    assert!(holders.iter().all(|path| scene.state.join(path).exists()));
    scene.assert_healthy();
}

#[test]
fn details_that_repeat_one_character_are_scrubbed_too() {
    let (scene, request_id) = Scene::scripted(|sample| {
        let (request, mut details) = sample.request(Work::Message);
        details.summary = "Q".repeat(40_000);
        sample.submit((request, details))
    });
    forge::flip(&scene.files.mirror(), 100);
    scene.ok(&["repair"]);
    scene.ok(&["redact", &request_id.short()]);
    assert_eq!(forge::holders(&scene.state, "QQQQQQQQ"), NOWHERE);
}

#[test]
fn a_crash_at_any_step_leaves_a_ledger_that_opens_and_a_redaction_that_can_be_finished() {
    let (scene, request_id) = Scene::scripted(secret);
    let (id, old) = (request_id.short(), scene.path("../old"));
    forge::copy_folder(&scene.state, &old);
    scene.ok(&["redact", &id]);
    let new_mirror = fs::read(scene.files.mirror()).unwrap();
    let (staged, discarded) =
        (scene.state.join("ledger.mirror.new"), scene.state.join("ledger.discarded"));
    let steps: [&dyn Fn(); 5] = [
        &|| fs::write(&staged, &new_mirror[..1000]).unwrap(),
        &|| fs::write(&staged, &new_mirror).unwrap(),
        &|| fs::rename(scene.files.ledger(), &discarded).unwrap(),
        &|| fs::remove_dir_all(&discarded).unwrap(),
        &|| fs::rename(&staged, scene.files.mirror()).unwrap(),
    ];
    for done in 1..=steps.len() {
        forge::copy_folder(&old, &scene.state);
        steps[..done].iter().for_each(|step| step());
        Ledger::open(&scene.files).unwrap().ledger.close().unwrap();
        scene.ok(&["verify"]);
        scene.ok(&["redact", &id]);
        assert_eq!(forge::holders(&scene.state, SECRET), NOWHERE, "after {done} steps");
    }
}

#[test]
fn undo_copies_go_too_and_a_pending_request_is_withdrawn() {
    let scene = Scene::empty();
    let file = scene.write("notes/a.txt", SECRET);
    let daemon = scene.daemon();
    let trace = "5f0c1c5e-3f0e-4c55-9d59-0f3c2f8a7b11";
    let edit = json!({ "trace_id": trace, "args": { "path": file, "content": SECRET } });
    let edit = with(request("fs_write:~/project/notes/*"), edit);
    let mut agent = scene.agent();
    let asked = agent.ask(edit.clone());
    scene.approver().approve(&asked.id);
    fs::write(&file, "new").unwrap();
    agent.call("finish", json!({ "request_id": asked.id, "outcome": "ok" })).unwrap();
    let waiting = agent.ask(edit);
    daemon.stop();
    assert!(!forge::holders(&scene.files.undo(), SECRET).is_empty());

    assert_contains(scene.ok(&["redact", trace]), "Withdrew 1 pending request");
    assert_eq!(forge::holders(&scene.root, SECRET), NOWHERE);
    assert_eq!(scene.kinds_of(&waiting.id), ["pending", "withdrawn"]);
    assert_eq!(scene.run_ledger(&["replay", "--json"]).json()["undo_targets"], json!([]));
    scene.assert_healthy();
}
