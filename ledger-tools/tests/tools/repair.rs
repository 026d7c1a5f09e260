//! `repair`.

use std::fs;

use myclaw::approval::{Choice, Command, Event, Level};
use myclaw::home::Home;
use myclaw::ledger::{Ledger, Signer, files};
use serde_json::json;

use crate::sample::Work;
use crate::scene::Scene;
use crate::support::{assert_contains, request, run};
use crate::{forge, sample};

/// Checks that after `damage` a repair brings back every record under the same key.
#[track_caller]
fn loses_nothing(damage: impl FnOnce(&Scene), kept_from: &str) {
    let scene = Scene::sample(60);
    scene.daemon().stop();
    scene.keep_proofs();
    let records = scene.records();
    damage(&scene);
    let before = forge::contents(&scene.state);
    assert_contains(scene.ok(&["repair", "--dry-run"]), "lose 0, under the same origin");
    let report = scene.ok(&["repair"]);
    assert_contains(&report, &format!("Kept {} records from {kept_from}", records.len()));
    assert_contains(&report, "Nothing was lost");
    assert_eq!(scene.records()[..records.len()], records);
    assert_eq!(scene.events().last().unwrap()["kind"], "repaired");
    scene.ok(&["verify", "--key", "key", "--checkpoint", "kept"]);
    scene.assert_healthy();
    // Whatever was damaged is still there, byte for byte.
    let after = forge::contents(&scene.state);
    for (name, finding) in [("ledger.mirror", "mirror"), ("ledger/db", "sled")] {
        let is_named = report.lines().any(|it| it.starts_with("Found") && it.contains(finding));
        if let Some(bytes) = before.get(std::path::Path::new(name)).filter(|_| is_named) {
            assert!(after.values().any(|kept| kept == bytes), "{name}\n{report}");
        }
    }
}

#[test]
fn the_mirror_is_rebuilt_from_sled() {
    loses_nothing(|it| forge::flip(&it.files.mirror(), it.records()[20].offset() + 40), "sled");
    loses_nothing(|it| forge::flip(&it.files.mirror(), 3), "sled");
    loses_nothing(|it| fs::remove_file(it.files.mirror()).unwrap(), "sled");
}

#[test]
fn sled_is_rebuilt_from_the_mirror() {
    loses_nothing(|it| forge::flip_in_sled(&it.files.ledger(), &it.records()[0]), "the mirror");
    loses_nothing(|it| fs::remove_dir_all(it.files.ledger()).unwrap(), "the mirror");
}

#[test]
fn two_damaged_copies_make_one_whole() {
    let both = |scene: &Scene| {
        let records = scene.records();
        forge::flip_in_sled(&scene.files.ledger(), records.last().unwrap());
        forge::flip(&scene.files.mirror(), records[20].offset() + 40);
    };
    loses_nothing(both, "both copies");
}

#[test]
fn the_checkpoint_says_which_of_two_histories_is_ours() {
    let other = |scene: &Scene| {
        let other = Home::at(scene.path("other"));
        sample::write_home(&other, 200, 9);
        other
    };
    loses_nothing(|it| fs::rename(other(it).mirror(), it.files.mirror()).unwrap(), "sled");
    loses_nothing(|it| forge::copy_folder(&other(it).ledger(), &it.files.ledger()), "the mirror");
}

#[test]
fn a_damaged_checkpoint_is_signed_again() {
    loses_nothing(|it| forge::flip(&it.files.checkpoint(), 50), "sled");
    loses_nothing(|it| fs::write(it.files.checkpoint(), "").unwrap(), "sled");
}

#[test]
fn a_history_that_lost_records_goes_on_under_a_new_origin_and_trusts_nothing_open() {
    let scene = Scene::empty();
    // In this boot and just now, so that nothing in it has run out by itself.
    sample::write_mirror_with(&scene.files, 1, chrono::Utc::now().into(), |sample| {
        sample.record(Event::DaemonStarted(myclaw::home::boot().unwrap()));
        let request_id = sample.ask(Work::Edit);
        sample.answer(request_id, Choice::Batch);
        let request_id = sample.ask(Work::Push);
        sample.answer(request_id, Choice::Deny);
        sample.ask(Work::Edit);
        false
    });
    sample::complete(&scene.files);
    scene.keep_proofs();
    let records = scene.records();
    fs::remove_dir_all(scene.files.ledger()).unwrap();
    forge::flip(&scene.files.mirror(), records[8].offset() + 40);
    let damaged = fs::read(scene.files.mirror()).unwrap();

    let report = scene.ok(&["repair"]);
    assert_contains(&report, "Kept 8 records from the mirror");
    assert_contains(&report, "Lost: at least 3 records, from record 8 on");
    assert_contains(&report, "has ended: 1 batch and 1 pending request");
    let key = scene.ok(&["key"]);
    assert_contains(&report, key.trim());
    assert_ne!(key.split('+').next(), scene.read("key").unwrap().split('+').next());
    let state = scene.run_ledger(&["replay", "--json"]).json();
    assert_eq!((&state["pending"], &state["active_batches"]), (&json!([]), &json!([])));
    let aside = forge::contents(&files::set_aside_dir(&scene.files));
    assert!(aside.values().any(|bytes| *bytes == damaged));

    scene.assert_healthy();
    scene.ok(&["verify", "--key", key.trim()]);
    scene.fails(&["verify", "--key", "key"], 1, "the given key was retired at record");
    scene.fails(&["verify", "--checkpoint", "kept"], 1, "its end is lost");
    let _daemon = scene.daemon();
    assert!(scene.agent().ask(request("deploy:staging")).is_waiting);
}

#[test]
fn whatever_stops_a_start_is_mended() {
    type Damage = fn(&Scene);
    let damages: [(Damage, &str); 5] = [
        (
            |it| fs::remove_file(Signer::key_path(&it.files)).unwrap(),
            "does not hold the ledger's key",
        ),
        (
            |it| {
                Signer::checkpoint_paths(&it.files)
                    .iter()
                    .for_each(|it| fs::remove_file(it).unwrap())
            },
            "no checkpoint shows",
        ),
        (
            |it| {
                fs::remove_dir_all(it.files.ledger()).unwrap();
                fs::write(it.files.mirror(), "garbage").unwrap();
            },
            "No record could be saved",
        ),
        (
            |it| {
                fs::remove_dir_all(it.files.ledger()).unwrap();
                let forged = forge::rehash(forge::entries(&it.files.mirror()));
                fs::write(it.files.mirror(), forged).unwrap();
            },
            "history was rewritten",
        ),
        (
            |it| {
                let records = it.records();
                let mut bytes = forge::assemble(&records[..3]);
                records[3].write_erased(&mut bytes);
                records[4..].iter().for_each(|record| bytes.extend(record.frame()));
                fs::write(it.files.mirror(), bytes).unwrap();
                fs::remove_dir_all(it.files.ledger()).unwrap();
            },
            "The details of 1 record are lost",
        ),
    ];
    for (damage, finding) in damages {
        let scene = Scene::sample(30);
        damage(&scene);
        assert!(Ledger::open(&scene.files).is_err());
        let report = scene.ok(&["repair"]);
        assert_contains(&report, finding);
        assert_contains(&report, "new origin");
        scene.assert_healthy();
    }
}

#[test]
fn a_running_daemon_or_no_ledger_is_refused() {
    let scene = Scene::empty();
    scene.fails(&["repair"], 2, "there is no ledger");
    let _daemon = scene.daemon();
    scene.fails(&["repair"], 2, "myclaw daemon stop");
    scene.fails(&["redact", "--before", "now"], 2, "myclaw daemon stop");
}

#[test]
fn details_that_are_damaged_in_the_only_copy_are_erased_and_every_record_is_kept() {
    let scene = Scene::sample(60);
    scene.keep_proofs();
    let records = scene.records();
    let with_details: Vec<_> =
        records.iter().filter(|record| record.details_json().is_some()).collect();
    let spoiled = [with_details[0], with_details[5], with_details[with_details.len() - 1]];
    fs::remove_dir_all(scene.files.ledger()).unwrap();
    for record in spoiled {
        forge::flip(
            &scene.files.mirror(),
            record.offset() + record.details_range().start as u64 + 20,
        );
    }
    assert_contains(scene.ok(&["repair", "--dry-run"]), "erase the damaged details of 3 records");
    let report = scene.ok(&["repair"]);
    assert_contains(&report, &format!("Kept {} records from the mirror", records.len()));
    assert_contains(&report, "The details of 3 records are lost");
    for (before, after) in records.iter().zip(scene.records()) {
        assert_eq!(after.hash(), before.hash());
        assert_eq!(after.is_erased(), spoiled.contains(&before));
    }
    scene.ok(&["verify", "--key", "key", "--checkpoint", "kept"]);
    scene.assert_healthy();
}

#[test]
fn autonomy_is_never_laxer_than_the_strictest_level_among_the_lost_records() {
    for (sender, expected) in [
        (None, json!({ "level": "read-only", "senders": {} })),
        (
            Some("codex:ada"),
            json!({ "level": "supervised", "senders": { "codex:ada": "read-only" } }),
        ),
    ] {
        let (scene, ()) = Scene::scripted(|sample| {
            sample.ask(Work::Edit);
            for level in [Level::ReadOnly, Level::Supervised] {
                let (sender, by) = (sender.map(Into::into), sample::PERSON.into());
                sample.run(Command::SetAutonomy { level, sender, by });
            }
        });
        fs::remove_dir_all(scene.files.ledger()).unwrap();
        forge::flip(&scene.files.mirror(), scene.records()[3].offset() + 40);
        assert_contains(scene.ok(&["repair"]), "read-only, and that holds again");
        scene.assert_healthy();
        assert_eq!(json!(Ledger::open(&scene.files).unwrap().state.autonomy), expected);
    }
}

#[test]
fn a_dry_run_writes_nothing_in_the_home_and_needs_no_room_in_tmpdir() {
    let scene = Scene::sample(30);
    forge::flip(&scene.files.mirror(), scene.records()[20].offset() + 40);
    let look =
        || (forge::contents(&scene.state), scene.state.metadata().unwrap().modified().unwrap());
    let before = look();
    let mut command = scene.myclaw_ledger(&["repair", "--dry-run"]);
    let report = run(command.env("TMPDIR", scene.path("no such folder"))).success();
    assert_contains(report, "lose 0, under the same origin");
    assert!(look() == before);
}
