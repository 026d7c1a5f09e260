//! `verify`: each kind of tampering, and what catches it.

use std::fs;
use std::ops::ControlFlow;

use myclaw::approval::upkeep::UpkeepEvent;
use myclaw::approval::{Choice, Event};
use myclaw::home::Home;
use myclaw::ledger::{Chain, Signer};
use myclaw_ledger::Source;
use myclaw_ledger::Task;

use crate::sample::Work;
use crate::scene::Scene;
use crate::support::{assert_contains, request};
use crate::{forge, sample};

const COPY: [&str; 3] = ["verify", "--file", "copy"];

fn with<'a>(base: &[&'a str], more: &[&'a str]) -> Vec<&'a str> {
    [base, more].concat()
}

#[test]
fn a_sound_ledger_passes_and_no_reading_command_changes_a_byte() {
    let scene = Scene::sample(120);
    let before = forge::contents(&scene.state);
    scene.keep_proofs();
    let report = scene.ok(&["verify", "--key", "key", "--checkpoint", "kept"]);
    assert_contains(&report, &format!("Sound: {} records", scene.records().len()));
    assert!(!report.contains("Not covered"), "{report}");
    assert_contains(scene.ok(&["verify"]), "a rewrite under a new key");
    let id = scene.events()[3]["request_id"].as_str().unwrap().to_owned();
    for args in [&["log"][..], &["replay"], &["show", &id], &["export", "out"]] {
        scene.ok(args);
    }
    assert!(forge::contents(&scene.state) == before);
}

#[test]
fn it_works_beside_a_running_daemon() {
    let scene = Scene::empty();
    let _daemon = scene.daemon();
    let mut agent = scene.agent();
    let asked = agent.ask(request("deploy:staging"));
    scene.approver().batch(&asked.id);
    let key = scene.ok(&["key"]);
    assert_contains(scene.ok(&["verify", "--key", key.trim()]), "ok    copies");
    assert_eq!(agent.call("request", request("deploy:staging")).unwrap()["via"], "batch");
}

#[test]
fn a_record_edited_dropped_repeated_or_moved_breaks_the_chain() {
    let scene = Scene::sample(40);
    let records = scene.records();
    let orders: [(Vec<usize>, _); 3] = [
        ((0..20).chain(21..30).collect(), 20),
        ((0..21).chain(20..30).collect(), 21),
        ((0..20).chain([21, 20]).chain(22..30).collect(), 20),
    ];
    for (order, bad) in orders {
        scene.write("copy", forge::assemble(order.iter().map(|index| &records[*index])));
        scene.fails(&COPY, 1, &format!("UNSOUND: record {bad} is missing or out of place"));
    }
    // Edited together with its own hash.
    let mut bytes = forge::assemble(&records);
    let (start, end) = (records[20].offset() as usize + 16, records[20].end() as usize);
    bytes[start + 10] ^= 1;
    let hash = blake3::hash(&bytes[start..start + records[20].stored().len()]);
    bytes[end - 36..end - 4].copy_from_slice(hash.as_bytes());
    scene.write("copy", bytes);
    scene.fails(&COPY, 1, "UNSOUND: record 21 does not follow");
}

#[test]
fn an_edit_with_the_rest_rehashed_is_caught_by_the_signature() {
    let scene = Scene::sample(40);
    scene.keep_proofs();
    let mut entries = forge::entries(&scene.files.mirror());
    entries[3].details = None;
    scene.write("copy", forge::rehash(entries));
    scene.ok(&COPY);
    scene.fails(&with(&COPY, &["--key", "key"]), 1, "no checkpoint that the given key signed");
    scene.fails(&with(&COPY, &["--key", "key", "--checkpoint", "kept"]), 1, "was rewritten");
}

#[test]
fn a_swapped_key_is_caught_by_the_one_kept_outside() {
    let scene = Scene::sample(40);
    scene.keep_proofs();
    // The forger keeps the origin, and names a key of their own under it.
    let origin = scene.read("kept").unwrap().lines().next().unwrap().to_owned();
    let forger = Home::at(scene.path("forger"));
    let theirs = Signer::stage(&forger).unwrap();
    let secret = fs::read_to_string(forger.keys().join("checkpoint-key.new")).unwrap();
    let public = theirs.identity().key.splitn(3, '+').last().unwrap();
    let raw = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, public).unwrap();
    let digest = <sha2::Sha256 as sha2::Digest>::digest([origin.as_bytes(), b"\n", &raw].concat());
    let name = format!("{origin}+{}", hex::encode(&digest[..4]));
    let secret = secret.splitn(5, '+').last().unwrap();
    fs::write(Signer::key_path(&scene.files), format!("PRIVATE+KEY+{name}+{secret}")).unwrap();
    let key = format!("{name}+{public}");
    let signer = Signer::load(&scene.files, &key.parse().unwrap()).unwrap().unwrap();

    let mut entries = forge::entries(&scene.files.mirror());
    entries[0].event = Event::Upkeep(UpkeepEvent::LedgerCreated(signer.identity().clone()));
    let copy = scene.write("copy", forge::rehash(entries));
    let mut chain = Chain::default();
    forge::records(&copy).iter().for_each(|record| drop(chain.push(record).unwrap()));
    scene.write("forged", signer.sign(chain.size(), chain.root()).to_string());
    scene.ok(&with(&COPY, &["--checkpoint", "forged"]));
    scene.fails(&with(&COPY, &["--checkpoint", "forged", "--key", "key"]), 1, "another key");
    scene.fails(&with(&COPY, &["--checkpoint", "kept"]), 1, "is not signed by the ledger's key");
}

#[test]
fn a_cut_tail_or_an_old_backup_is_caught_by_a_kept_checkpoint() {
    let scene = Scene::sample(40);
    let old = scene.path("old");
    forge::copy_folder(&scene.state, &old);
    let before = scene.records().len();
    scene.daemon().stop();
    scene.keep_proofs();
    forge::copy_folder(&old, &scene.state);
    scene.ok(&["verify", "--key", "key"]);
    let cut = format!("the log has only {before}: its end is lost or cut off");
    scene.fails(&["verify", "--key", "key", "--checkpoint", "kept"], 1, &cut);
    scene.fails(&["verify", "--file", "old/ledger.mirror", "--checkpoint", "kept"], 1, &cut);
}

#[test]
fn with_a_key_given_a_removed_checkpoint_is_a_failure() {
    let scene = Scene::sample(40);
    scene.keep_proofs();
    fs::remove_file(scene.files.checkpoint()).unwrap();
    assert_contains(scene.ok(&["verify"]), "no checkpoint came with it");
    scene.fails(&["verify", "--key", "key"], 1, "no checkpoint that the given key signed");
}

#[test]
fn another_ledger_in_its_place_is_caught_by_the_origin() {
    let (scene, other) = (Scene::sample(20), Scene::sample(20));
    scene.keep_proofs();
    forge::copy_folder(&other.state, &scene.state);
    scene.ok(&["verify"]);
    scene.fails(&["verify", "--key", "key"], 1, "this is another ledger");
    scene.fails(&["verify", "--checkpoint", "kept"], 1, "belongs to another ledger");
}

#[test]
fn a_signed_history_that_breaks_the_rules_is_caught_by_replaying_them() {
    let (scene, seq) = Scene::scripted(|sample| {
        let request_id = sample.ask(Work::Push);
        sample.answer(request_id, Choice::Deny);
        let request_id = sample.ask(Work::Push);
        sample.record(Event::BatchAutoGranted { request_id, batch_ids: vec![], copy_saved: false });
        sample.machine.state().next_seq - 1
    });
    scene.keep_proofs();
    let breach = format!("UNSOUND: record {seq} batches a request although it is irreversible");
    scene.fails(&["verify", "--key", "key", "--checkpoint", "kept"], 1, &breach);
    let report = scene.run_ledger(&["verify", "--json"]).json();
    assert_eq!((&report["sound"], &report["first_bad"]), (&false.into(), &seq.into()));
}

#[test]
fn details_can_be_neither_changed_nor_erased_on_the_quiet() {
    let scene = Scene::sample(40);
    let records = scene.records();
    let mut bytes = forge::assemble(&records[..3]);
    records[3].write_erased(&mut bytes);
    records[4..].iter().for_each(|record| bytes.extend(record.frame()));
    scene.write("copy", bytes);
    scene.fails(&COPY, 1, "record 3 has lost its details, and no `redacted` event names it");
    let copy = scene.write("copy", forge::assemble(&records));
    forge::flip(&copy, records[3].end() - 50);
    scene.fails(&COPY, 1, "record 3 has details that do not match");
}

#[test]
fn records_after_the_last_checkpoint_are_counted() {
    let scene = Scene::sample(40);
    scene.keep_proofs();
    let signed = scene.records().len();
    scene.daemon().stop();
    let later = scene.records().len() - signed;
    fs::copy(scene.files.mirror(), scene.path("copy")).unwrap();
    let report = scene.ok(&with(&COPY, &["--key", "key", "--checkpoint", "kept"]));
    assert_contains(report, &format!("{later} records after the last checkpoint"));
}

#[test]
fn every_flipped_byte_of_a_mirror_or_an_export_is_reported() {
    let scene = Scene::sample(6);
    scene.ok(&["export", "export"]);
    scene.ok(&["export", "--no-details", "bare"]);
    let copy = scene.path("copy");
    let task = Task::new(Source::File(copy.clone()));
    for original in [scene.files.mirror(), scene.path("export"), scene.path("bare")] {
        let (mut bytes, records) = (fs::read(&original).unwrap(), forge::records(&original));
        let is_mirror = original == scene.files.mirror();
        let end = if is_mirror { bytes.len() } else { records[0].offset() as usize };
        for offset in 0..end {
            bytes[offset] ^= 1 << (offset % 8);
            fs::write(&copy, &bytes).unwrap();
            bytes[offset] ^= 1 << (offset % 8);
            let report = task.verify(|_, _| ControlFlow::Continue(())).unwrap();
            assert!(!report.is_sound(), "byte {offset} of {original:?}");
            let record =
                records.iter().find(|it| (it.offset()..it.end()).contains(&(offset as u64)));
            assert!(record.is_none_or(|record| report.first_bad() == Some(record.seq())));
        }
    }
}

#[test]
fn a_copy_that_ends_inside_a_commit_is_not_whole() {
    let scene = Scene::sample(40);
    let records = scene.records();
    let open = records.iter().position(|record| !record.ends_commit()).unwrap();
    scene.write("copy", forge::assemble(&records[..=open]));
    scene.fails(&COPY, 1, &format!("record {} is cut short or missing from its commit", open + 1));
}

#[test]
fn sled_is_compared_with_the_mirror() {
    let scene = Scene::sample(40);
    scene.daemon().stop();
    let records = scene.records();
    forge::flip_in_sled(&scene.files.ledger(), records.last().unwrap());
    let before = forge::contents(&scene.state);
    scene.fails(&["verify"], 1, "sled lacks");
    assert!(forge::contents(&scene.state) == before);

    let other = Home::at(scene.path("other"));
    sample::write_home(&other, 60, 2);
    forge::copy_folder(&other.ledger(), &scene.files.ledger());
    scene.fails(&["verify"], 1, "sled and the mirror differ at record 0");
    fs::remove_dir_all(scene.files.ledger()).unwrap();
    scene.fails(&["verify"], 1, "is missing");
}

#[test]
fn a_key_and_a_checkpoint_read_the_same_however_they_were_saved() {
    let scene = Scene::sample(20);
    let (key, kept) = (scene.ok(&["key"]), scene.ok(&["checkpoint"]));
    let savings: [fn(&str) -> String; 4] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| text.trim().to_owned(),
        |text| format!("\n\n  {}\n\n", text.replace('\n', " \n  ")),
        |text| text.replace("\n\n", "\n"),
    ];
    for save in savings {
        scene.write("key", save(&key));
        scene.write("kept", save(&kept));
        assert!(
            !scene.ok(&["verify", "--key", "key", "--checkpoint", "kept"]).contains("Not covered")
        );
    }
}

#[test]
fn what_cannot_be_checked_exits_with_2_and_says_why() {
    let scene = Scene::empty();
    scene.write("notes", "not a ledger at all");
    scene.fails(&["verify"], 2, "there is no ledger in");
    scene.fails(&COPY, 2, "cannot open copy");
    scene.fails(&["verify", "--file", "."], 2, "is not a file");
    scene.fails(&["verify", "--file", "notes"], 2, "neither an export nor");
    scene.fails(&["verify", "--key", "abc"], 2, "not a verifier key");
    scene.fails(&["verify", "--checkpoint", "notes"], 2, "is not a checkpoint");
}
