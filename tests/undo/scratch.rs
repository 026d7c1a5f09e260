//! What `undone` covers of the temporary folder, a sender's scratch space and the shared stores.

use serde_json::json;

use crate::scene::{Scene, TRACE, assert_result};

const LATER: &str = "1a7e0000-0000-4000-8000-000000000000";

/// Has the next command run `script`, with no text for its card to go by.
fn turn(scene: &mut Scene, trace: &str, script: &str) {
    scene.sandbox.write("work.sh", script);
    scene.confined(trace, "sh -e work.sh");
}

#[test]
fn what_a_command_made_in_the_shared_temporary_folder_goes() {
    let mut scene = Scene::new();
    let place = tempfile::tempdir_in("/tmp").unwrap();
    std::fs::remove_dir(&place).unwrap();
    turn(&mut scene, TRACE, &format!("mkdir {0:?}; echo 1 > {0:?}/a", place.path()));
    turn(&mut scene, LATER, &format!("mv {:?}/a a", place.path()));
    assert_result(&scene.undo_with_yes(json!({ "trace_id": LATER })), "undone", "");
    assert_eq!(std::fs::read(place.path().join("a")).unwrap(), b"1\n");
    assert_result(&scene.undo_with_yes(json!({ "trace_id": TRACE })), "undone", "");
    assert!(!place.path().exists());
}

#[test]
fn a_new_entry_stays_in_a_store_and_a_file_that_was_moved_there_comes_back() {
    let mut scene = Scene::new();
    scene.sh("echo mine > a; mkdir -p ~/.cache/node-gyp");
    turn(&mut scene, TRACE, "echo 1 > ~/.cache/node-gyp/new; mv a ~/.cache/node-gyp/moved");
    assert_result(&scene.undo_with_yes(json!({})), "undone", "");
    assert_eq!(scene.sh("cat a; ls ~/.cache/node-gyp"), "mine\nnew\n");
}

#[test]
fn scratch_space_stays_but_for_what_an_earlier_command_left_there() {
    let mut scene = Scene::new();
    turn(&mut scene, TRACE, "echo $TMPDIR > where; echo draft > $TMPDIR/draft");
    turn(&mut scene, LATER, "mv $TMPDIR/draft a; echo 1 > $TMPDIR/new");
    assert_result(&scene.undo_with_yes(json!({ "trace_id": LATER })), "undone", "");
    assert_eq!(scene.sh("ls; cd $(cat where); cat draft new"), "where\nwork.sh\ndraft\n1\n");
}
