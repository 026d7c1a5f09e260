//! `export` and `restore`.

use std::fs;

use myclaw::ledger::files;

use crate::forge;
use crate::scene::Scene;
use crate::support::{assert_contains, request};

#[test]
fn an_export_carries_its_checkpoint_and_reads_like_the_ledger() {
    let scene = Scene::sample(80);
    scene.keep_proofs();
    assert_contains(scene.ok(&["export", "out"]), "Its checkpoint signs all of them");
    scene.ok(&["verify", "--file", "out", "--key", "key"]);
    for command in [&["log", "--json"][..], &["replay"], &["key"], &["checkpoint"]] {
        assert_eq!(scene.ok(&[command, &["--file", "out"]].concat()), scene.ok(command));
    }
    let records = forge::records(&scene.path("out"));
    let kept = forge::commit_boundary(&records, 50);
    forge::edit(&scene.path("out"), |bytes| bytes.truncate(records[kept].offset() as usize));
    scene.fails(&["verify", "--file", "out"], 1, "its end is lost or cut off");
}

#[test]
fn an_export_without_details_verifies_and_says_what_it_lacks() {
    let scene = Scene::sample(80);
    scene.keep_proofs();
    scene.ok(&["export", "bare", "--no-details"]);
    assert_eq!(forge::holders(&scene.project, "Raise the limit"), [] as [&std::path::Path; 0]);
    assert!(!forge::holders(&scene.state, "Raise the limit").is_empty());
    let report = scene.ok(&["verify", "--file", "bare", "--key", "key"]);
    assert_contains(&report, "left out of this export");
    assert_contains(&report, "ok    rules");
    assert_contains(scene.ok(&["log", "--file", "bare"]), "(details erased)");

    // It does not pass for a home's own mirror.
    fs::copy(scene.path("bare"), scene.files.mirror()).unwrap();
    scene.fails(&["verify"], 1, "lost its details");
}

#[test]
fn an_export_writes_over_nothing_but_an_earlier_one() {
    let scene = Scene::sample(30);
    scene.ok(&["export", "out"]);
    scene.daemon().stop();
    scene.ok(&["export", "out"]);
    scene.fails(&["export", "out", "--no-details"], 2, "--force");
    scene.write("notes", "mine");
    scene.fails(&["export", "notes"], 2, "--force");
    assert_eq!(scene.read("notes").unwrap(), "mine");
    for own in [scene.files.mirror(), scene.files.checkpoint(), scene.files.ledger().join("db")] {
        scene.fails(&["export", "--force", own.to_str().unwrap()], 2, "the ledger's own files");
    }
    let good = fs::read(scene.path("out")).unwrap();
    forge::flip(&scene.files.mirror(), 900);
    scene.fails(&["export", "out"], 1, "out was not written");
    assert!(fs::read(scene.path("out")).unwrap() == good);
    assert_eq!(forge::contents(&scene.project).len(), 2);
}

#[test]
fn a_backup_of_any_kind_makes_a_working_home_with_a_new_key() {
    let old = Scene::sample(80);
    old.keep_proofs();
    old.ok(&["export", "out"]);
    old.ok(&["export", "bare", "--no-details"]);
    fs::copy(old.files.mirror(), old.path("plain")).unwrap();
    for name in ["out", "bare", "plain"] {
        let new = Scene::empty();
        let report = new.ok(&["restore", old.path(name).to_str().unwrap()]);
        assert_contains(&report, &format!("Restored {} records", old.records().len()));
        assert_contains(&report, new.ok(&["key"]).trim());
        assert_ne!(new.ok(&["key"]), old.ok(&["key"]));
        new.assert_healthy();
        new.ok(&["verify", "--checkpoint", old.path("kept").to_str().unwrap()]);
        let daemon = new.daemon();
        let mut agent = new.agent();
        let asked = agent.ask(request("deploy:staging"));
        assert_eq!(new.approver().approve(&asked.id)["granted"], true);
        daemon.stop();
        new.ok(&["verify"]);
    }
}

#[test]
fn a_restore_never_goes_back_by_accident_and_deletes_nothing() {
    let scene = Scene::sample(30);
    scene.ok(&["export", "out"]);
    scene.daemon().stop();
    scene.fails(&["restore", "out"], 2, "has a sound ledger");
    forge::flip(&scene.files.mirror(), scene.records()[5].offset() + 40);
    scene.fails(&["restore", "out"], 2, "`myclaw-ledger repair` can save");
    fs::remove_dir_all(scene.files.ledger()).unwrap();
    let damaged = fs::read(scene.files.mirror()).unwrap();

    fs::copy(scene.path("out"), scene.path("bad")).unwrap();
    forge::flip(&scene.path("bad"), 1500);
    scene.fails(&["restore", "bad"], 2, "nothing was restored");
    assert!(fs::read(scene.files.mirror()).unwrap() == damaged);

    assert_contains(scene.ok(&["restore", "out"]), "set aside in");
    assert!(forge::contents(&files::set_aside_dir(&scene.files)).values().any(|it| *it == damaged));
    scene.assert_healthy();
    scene.ok(&["restore", "out", "--force"]);
    scene.assert_healthy();
}
