//! Each card's promise of undo is kept, however full the store gets.

use crate::scene::{Scene, picture};
use crate::support::assert_contains;

const NO_ROOM: &str = "the undo store is full of copies from the last hour";

fn trace(number: u8) -> String {
    format!("{number:08}-0000-4000-8000-000000000000")
}

/// A store of 4 MiB, a file `note`, and three files of 2.5 MB.
fn scene() -> Scene {
    let scene = Scene::with("[undo]\nmax_total = \"4 MiB\"\nmax_action = \"3 MiB\"");
    scene.plain("printf a > note; for n in 1 2 3; do head -c 2500000 /dev/urandom > big-$n; done");
    scene
}

/// Runs a command line as the trace with this number, and gives its card.
fn act(scene: &mut Scene, number: u8, line: &str) -> String {
    scene.carry_out(&["--trace", &trace(number), "--", "sh", "-c", line], "")
}

#[track_caller]
fn assert_undone(scene: &Scene, number: u8) {
    let (status, message) = scene.undo_with_yes(&[&trace(number)]);
    assert_eq!(status, "undone", "{message}");
}

#[track_caller]
fn assert_a_small_edit_can_be_undone(scene: &mut Scene) {
    assert_contains(act(scene, 9, "printf b > note"), "undo would restore note");
    assert_undone(scene, 9);
    assert_eq!(scene.sandbox.read("note").unwrap(), "a");
}

#[test]
fn of_two_large_rewrites_the_first_comes_back_and_the_seconds_card_says_why_it_will_not() {
    let mut scene = scene();
    let first = std::fs::read(scene.sandbox.path("big-1")).unwrap();
    assert_contains(act(&mut scene, 1, "cp big-3 big-1"), "undo would restore big-1");
    assert_contains(act(&mut scene, 2, "cp big-3 big-2"), NO_ROOM);
    assert_a_small_edit_can_be_undone(&mut scene);
    assert_undone(&scene, 1);
    assert!(std::fs::read(scene.sandbox.path("big-1")).unwrap() == first);
    assert_ne!(scene.undo_with_yes(&[&trace(2)]).0, "undone");
}

#[test]
fn an_append_that_outgrows_the_store_is_undone_and_leaves_room_for_the_next_action() {
    let mut scene = scene();
    let before = picture(&scene.sandbox.project);
    let words = ["--trace", &trace(1), "--", "attempt", "script"];
    scene.carry_out(&words, "head -c 9000000 /dev/urandom >> note");
    assert_undone(&scene, 1);
    assert_a_small_edit_can_be_undone(&mut scene);
    assert_contains(act(&mut scene, 2, "rm big-1"), "undo would restore big-1");
    assert_undone(&scene, 2);
    assert!(picture(&scene.sandbox.project) == before);
}

#[test]
fn commands_that_overfill_the_store_side_by_side_all_come_back() {
    let mut scene = scene();
    let before = picture(&scene.sandbox.project);
    let mut commands = [1, 2, 3].map(|number| {
        let words = ["myclaw", "run", "--trace", &trace(number), "--", "attempt", "script"];
        let script = format!("echo > ready-{number}; read go; echo gone > big-{number}");
        let running = scene.start(&mut scene.command(&words, &script));
        scene.line(&format!("ready-{number}"));
        running
    });
    commands.iter_mut().for_each(|running| drop(running.finish().success()));
    assert_contains(scene.carry_out(&["--", "attempt", "script"], "true"), NO_ROOM);
    assert_a_small_edit_can_be_undone(&mut scene);
    [1, 2, 3].into_iter().for_each(|number| assert_undone(&scene, number));
    assert!(picture(&scene.sandbox.project) == before);
}
