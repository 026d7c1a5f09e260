//! Undo across restarts, and from each state in which a crash can leave a restore.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::rig::{Rig, picture};
use crate::scene::{Scene, assert_result};
use crate::support::{eventually, is_alive, send_signal};

#[test]
fn undo_works_after_a_restart_and_the_targets_are_the_same() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old");
    scene.edit("b", "new", json!({}));
    scene.edit("a", "new", json!({}));
    let targets = scene.targets();
    scene.restart();
    assert_eq!(scene.targets(), targets);
    assert_result(&scene.undo(json!({})), "undone", "restored");
    scene.restart();
    assert_result(&scene.undo(json!({})), "already_completed", "has been undone");
    assert_eq!(
        (scene.sandbox.read("a").unwrap(), scene.targets()),
        ("old".into(), targets[1..].to_vec())
    );
}

#[test]
fn a_command_is_stopped_after_a_restart_and_after_its_supervisor_was_killed() {
    // A confined command ends with the process that started it.
    let mut scene = Scene::unconfined();
    let run =
        scene.start(&["--protect", ".", "--", "sh", "-c", "sleep 600 & echo $$ $! > pids; wait"]);
    let pids = scene.pids("pids");
    scene.wait_until_running();
    run.signal(Signal::SIGKILL);
    scene.restart();
    assert_result(&scene.undo(json!({})), "undone", "stopped");
    assert!(!pids.into_iter().any(is_alive) && scene.sandbox.read("pids").is_none());
}

#[test]
fn a_kill_in_the_middle_of_a_restore_and_a_retry_lose_nothing() {
    const FILES: usize = 1000;
    // The kill can come too late on a busy machine, and then it is tried again.
    eventually("a kill in the middle", || {
        let mut scene = Scene::new();
        let name = |number| format!("d/{number:03}");
        (0..FILES)
            .for_each(|number| drop(scene.sandbox.write(name(number), format!("old {number}"))));
        let before = picture(&scene.sandbox.project);
        let request_id = scene.grant(scene.writing("d", json!({})));
        (0..FILES)
            .for_each(|number| drop(scene.sandbox.write(name(number), format!("new {number}"))));
        scene.finish(&request_id);
        let after = picture(&scene.sandbox.project);

        scene.approver.send("undo", json!({}));
        eventually("the restore to begin", || {
            scene.sandbox.read(name(0)).filter(|text| text == "old 0")
        });
        send_signal(scene.daemon_pid(), Signal::SIGKILL);
        scene.restart();
        scene.sandbox.read(name(FILES - 1)).filter(|text| text.starts_with("new"))?;

        assert_result(&scene.undo(json!({})), "undone", "restored");
        assert_eq!(picture(&scene.sandbox.project), before);
        assert_result(
            &scene.approver.call("undo", json!({ "redo": true })).unwrap(),
            "undone",
            "Redone",
        );
        assert_eq!(picture(&scene.sandbox.project), after);
        Some(())
    });
}

/// Marks the latest undo as broken off, and has `script` put the files as the crash left them.
fn crash(rig: &mut Rig, script: &str) {
    rig.sh("cd ../state/undo/snapshots; for it in *.undone; do mv $it ${it%done}doing; done");
    rig.sh(script);
    rig.store = myclaw::undo::Store::open(&rig.home, Default::default()).unwrap();
}

#[test]
fn every_halfway_state_is_finished_by_the_retry() {
    for (setup, action, halfway) in [
        ("echo old > x", "rm x; mkdir x; echo new > x/y", "rm x"),
        ("echo old > x", "rm x; mkdir x; echo new > x/y", "rm x; mkdir x"),
        ("mkdir -m 755 x; echo old > x/y", "rm -r x; echo new > x", "rm -r x"),
        ("mkdir -m 755 x; echo old > x/y", "rm -r x", "rm x/y; chmod 700 x"),
        (
            "mkdir x; echo old > x/y; chmod 555 x",
            "chmod u+w x; rm x/y; chmod u-w x",
            "chmod 755 x; rm x/y",
        ),
        ("echo old text > x; ln x y", "echo new > x", "printf old > x"),
        ("echo old text > x; ln x y", "echo new > x", ": > x"),
    ] {
        let mut rig = Rig::new();
        rig.sh(setup);
        let before = picture(&rig.work);
        rig.act(action);
        rig.undo();
        crash(&mut rig, halfway);
        assert!(!rig.store.resume(&[rig.actions[0].0]).unwrap().is_empty());
        assert_eq!(
            (rig.undo().remains, picture(&rig.work)),
            (vec![], before),
            "{action}, then {halfway}"
        );
    }
}

#[test]
fn a_retry_clears_a_half_written_file_and_spares_an_edit_made_since_the_crash() {
    let mut rig = Rig::new();
    rig.sh("echo old > a; echo old > b; ln b c");
    rig.act("echo new > a; echo new > b");
    rig.undo();
    let staged = format!(
        ".myclaw-undo-{}",
        &blake3::hash(rig.path("a").to_str().unwrap().as_bytes()).to_hex()[..16]
    );
    crash(&mut rig, &format!("echo new > a; printf ol > {staged}; echo me > b"));
    rig.store.resume(&[rig.actions[0].0]).unwrap();
    assert_eq!(
        rig.remains(&rig.undo()),
        ["b: it was changed afterwards", "c: it was changed afterwards"]
    );
    assert_eq!(["a", "b"].map(|name| rig.read(name).unwrap()), ["old\n", "me\n"]);
    assert_eq!(fs::read_dir(&rig.work).unwrap().count(), 3);
}
