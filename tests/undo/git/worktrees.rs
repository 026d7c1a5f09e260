//! Unconfined git that works in another worktree, or beyond the project.

use serde_json::json;

use crate::scene::{Scene, TRACE};

fn with_work_beside() -> Scene {
    let scene = Scene::unconfined();
    scene.sh("rm -rf .git; git init -q -b main; echo one > a; git add a; git commit -qm one
         git worktree add -q ../w -b w; echo wip >> ../w/a; echo new > ../w/b
         mkdir ../plain; echo precious > ../plain/a");
    scene
}

#[test]
fn another_worktree_that_a_command_works_in_or_names_comes_back() {
    for command in [
        "git -C ../w reset -q --hard",
        "cd ../w && git clean -qf && git checkout -q -- a",
        "git worktree remove --force ../w",
    ] {
        let mut scene = with_work_beside();
        scene.command(command, json!({ "trace_id": TRACE }));
        let result = scene.undo_with_yes(json!({ "trace_id": TRACE }));
        let after = scene.sh("cd ../w; cat a b; git status -sb");
        assert_eq!(after, "one\nwip\nnew\n## w\n M a\n?? b\n", "{command}: {result}");
    }
}

#[test]
fn a_change_to_a_folder_that_was_not_saved_is_never_called_undone() {
    for command in
        ["git --work-tree=../plain checkout -qf HEAD -- .", "git worktree remove --force w"]
    {
        let mut scene = with_work_beside();
        scene.command(command, json!({ "trace_id": TRACE }));
        let result = scene.undo_with_yes(json!({ "trace_id": TRACE }));
        assert!(
            ["partial", "irreversible"].contains(&result["status"].as_str().unwrap()),
            "{result}"
        );
    }
}
