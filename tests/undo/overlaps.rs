//! Commands that run at the same time, and later turns that meet an earlier one's files.

use serde_json::json;

use crate::scene::{Scene, TRACE, assert_result};

const LATER: &str = "1a7e4000-0000-4000-8000-000000000000";

fn with_repository() -> Scene {
    let scene = Scene::new();
    scene.sh("git config --global user.name a; git config --global user.email a@example.com
              git config --global maintenance.auto false; echo old > a
              git init -q -b main lib; cd lib; echo 1 > f; git add f; git commit -qm one
              git branch side");
    scene
}

/// Runs `script`, and `meanwhile` after its last change and before its end.
fn around(scene: &mut Scene, script: &str, meanwhile: impl FnOnce(&mut Scene)) {
    scene.sandbox.write("../script.sh", format!("set -e; {script}; echo ready; read end"));
    let mut running = scene.start(&["--trace", TRACE, "--", "sh", "../script.sh"]);
    running.wait_for_stdout("ready");
    meanwhile(scene);
    running.write("\n");
    running.finish().success();
}

#[test]
fn a_file_that_a_running_command_renamed_into_place_goes_back_after_another_has_replaced_it() {
    for (first, second) in [
        ("sed -i s/old/new/ a", "mv a b"),
        ("mv a b", "rm b; ln -s nowhere b"),
        ("git -C lib pack-refs --all", "git -C lib branch -qD side"),
        ("git -C lib gc -q", "mv lib moved"),
    ] {
        let mut scene = with_repository();
        let look = "ls; cat a lib/.git/logs/HEAD; git -C lib for-each-ref";
        let before = scene.sh(look);
        around(&mut scene, first, |scene| scene.confined(TRACE, second));
        assert_result(&scene.undo_with_yes(json!({})), "undone", "");
        assert_eq!(scene.sh(look), before, "{first}; {second}");
    }
}

#[test]
fn the_persons_commit_between_those_of_two_commands_that_overlap_stays() {
    let mut scene = with_repository();
    let commit = |message| format!("git -C lib commit -qm {message} --allow-empty");
    around(&mut scene, &commit("first"), |scene| {
        scene.sh(&commit("mine"));
        scene.confined(TRACE, &commit("second"));
    });
    assert_result(&scene.undo_with_yes(json!({ "force": true })), "partial", "branch main");
    assert!(scene.sh("git -C lib log --format=%s").contains("mine"));
}

#[test]
fn a_log_that_the_turn_removed_and_that_is_not_back_is_told() {
    let mut scene = with_repository();
    scene.confined(TRACE, "echo entry >> lib/.git/logs/HEAD");
    scene.sh("rm lib/.git/logs/HEAD");
    scene.confined(TRACE, "echo entry > lib/.git/logs/HEAD");
    scene.confined(TRACE, "rm lib/.git/logs/HEAD");
    assert_result(&scene.undo_with_yes(json!({})), "partial", "git's own files");
}

#[test]
fn force_leaves_a_later_change_to_a_file_that_overlapping_commands_did_not_change() {
    let mut scene = with_repository();
    around(&mut scene, "cp a copy; mv copy a", |scene| scene.confined(TRACE, "echo new > b"));
    scene.confined(LATER, "rm a");
    assert_result(&scene.undo_with_yes(json!({ "trace_id": TRACE, "force": true })), "undone", "");
    assert_eq!(scene.sh("ls"), "lib\n");
}

#[test]
fn a_change_that_another_turn_put_back_and_its_undo_brought_again_is_not_taken_for_undone() {
    let mut scene = with_repository();
    around(&mut scene, "echo new > a", |scene| scene.confined(LATER, "echo old > a"));
    scene.undo_with_yes(json!({ "trace_id": LATER, "force": true }));
    assert_eq!(scene.sandbox.read("a").unwrap(), "new\n");
    assert_result(
        &scene.undo_with_yes(json!({ "trace_id": TRACE })),
        "partial",
        "changed afterwards",
    );
}

#[test]
fn a_write_goes_back_under_a_name_that_a_later_turn_moved_and_the_move_stays() {
    let mut scene = Scene::new();
    scene.sh("echo old > a; ln a twin");
    scene.confined(TRACE, "echo new > twin");
    scene.confined(LATER, "mv a moved");
    assert_result(&scene.undo_with_yes(json!({ "trace_id": TRACE })), "undone", "twin");
    assert_eq!(scene.sh("ls; cat moved; test moved -ef twin"), "moved\ntwin\nold\n");
}

#[test]
fn a_later_turns_write_stays_in_a_file_that_a_process_of_an_earlier_one_had_open() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old\n");
    scene.confined(TRACE, "exec 3>> a; sleep 600 >/dev/null 2>&1 &");
    scene.confined(LATER, "echo later >> a");
    assert_result(
        &scene.undo_with_yes(json!({ "trace_id": TRACE })),
        "partial",
        "at the same time",
    );
    assert_eq!(scene.sandbox.read("a").unwrap(), "old\nlater\n");
}

#[test]
fn a_later_turn_goes_back_after_a_yes_to_what_a_command_that_was_still_running_had_made() {
    for (first, second) in [
        ("rm a; ln -s nowhere a", "mv a b"),
        ("rm a; ln -s nowhere a", "rm a; echo later > a"),
        ("echo first >> a", "echo later >> a"),
    ] {
        let (mut scene, mut between) = (with_repository(), String::new());
        let look = "ls; readlink a || cat a";
        around(&mut scene, first, |scene| {
            between = scene.sh(look);
            scene.confined(LATER, second);
        });
        assert_result(&scene.undo(json!({ "trace_id": LATER })), "partial", "may be yours");
        assert_result(&scene.undo_with_yes(json!({ "trace_id": LATER })), "undone", "restored");
        assert_eq!(scene.sh(look), between, "{first}; {second}");
    }
}

#[test]
fn what_appeared_beside_an_unconfined_script_comes_back_if_another_command_removed_it() {
    let mut scene = Scene::new();
    let script = scene.grant_command("./work", json!({ "trace_id": TRACE }));
    // Nothing says whether this is the script's or the person's.
    scene.sandbox.write("a", "somebody's");
    scene.confined(TRACE, "rm a");
    scene.finish(&script);
    assert_result(&scene.undo_with_yes(json!({})), "partial", "beyond the saved files");
    assert_eq!(scene.sandbox.read("a").unwrap(), "somebody's");
}
