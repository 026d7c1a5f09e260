//! Undo never removes the only copy of something that existed before.

use serde_json::json;

use super::EARLIER;
use crate::rig::{Rig, noise, unprivileged};
use crate::scene::{Scene, TRACE, assert_result};
use crate::support::assert_contains;

#[test]
fn a_file_that_was_moved_in_from_the_temporary_folder_goes_back_there() {
    let (mut scene, folder) = (Scene::new(), tempfile::tempdir().unwrap());
    let report = folder.path().join("report.pdf");
    std::fs::write(&report, "the only copy").unwrap();
    scene.confined(TRACE, &format!("mv {} .", report.display()));
    assert_result(&scene.undo_with_yes(json!({})), "undone", "restored");
    assert_eq!(std::fs::read_to_string(report).unwrap(), "the only copy");
    assert_eq!(scene.sandbox.read("report.pdf"), None);
}

#[test]
fn a_file_that_an_unconfined_script_moved_in_from_a_place_with_no_copy_stays() {
    // The second is what `mv` does between two file systems.
    for (moving, then) in [
        ("mv ~/report .", "true"),
        ("cp -p ~/report .; rm ~/report", "true"),
        ("mv ~/report .", "echo more >> report"),
        ("mv ~/report .", "sed -i s/only/one/ report"),
    ] {
        let mut scene = Scene::new();
        scene.sh("echo the only copy > ~/report; touch -d yesterday ~/report");
        scene.sandbox.write("fetch.sh", format!("{moving}; echo new > made"));
        scene.command("sh fetch.sh", json!({ "trace_id": TRACE }));
        scene.command(then, json!({ "trace_id": TRACE }));
        let forced = scene.undo_with_yes(json!({ "force": true }));
        assert_result(&forced, "partial", "and be the only copy");
        assert_eq!(scene.sh("ls"), "fetch.sh\nreport\n", "{moving}; {then}");
    }
}

#[test]
fn a_file_from_a_place_with_no_copy_stays_where_a_confined_command_moved_it_next() {
    let mut scene = Scene::new();
    scene.sh("echo the only copy > ~/report; touch -d yesterday ~/report");
    scene.sandbox.write("fetch.sh", "mv ~/report .");
    scene.command("sh fetch.sh", json!({ "trace_id": TRACE }));
    scene.confined(TRACE, "mv report filed");
    assert_result(&scene.undo_with_yes(json!({})), "partial", "and be the only copy");
    assert_eq!(scene.sandbox.read("filed").unwrap(), "the only copy\n");
}

#[test]
fn a_file_from_a_place_with_no_copy_is_followed_through_edits_and_unconfined_moves() {
    let mut scene = Scene::new();
    scene.sh("echo the only copy > ~/report");
    scene.sandbox.write("fetch.sh", "mv ~/report .");
    for command in ["sh fetch.sh", "sed -i s/only/one/ report", "mv report filed", "touch new"] {
        scene.command(command, json!({ "trace_id": TRACE }));
    }
    assert_result(&scene.undo_with_yes(json!({})), "partial", "and be the only copy");
    assert_eq!(scene.sh("ls; cat filed"), "fetch.sh\nfiled\nthe one copy\n");
}

#[test]
fn a_file_made_just_before_the_grant_is_old_and_one_made_just_after_it_is_new() {
    for _ in 0..10 {
        let mut rig = Rig::new();
        std::fs::write(rig.root.join("report"), "the only copy").unwrap();
        rig.save_project();
        rig.write("made", "new");
        std::fs::rename(rig.root.join("report"), rig.path("report")).unwrap();
        rig.finish();
        rig.undo();
        assert_eq!(
            (rig.read("report").as_deref(), rig.read("made")),
            (Some("the only copy"), None)
        );
    }
}

#[test]
fn a_moved_file_stays_while_its_old_name_holds_the_persons_work() {
    for script in ["mv a a.bak; echo new > a", "mv a a.bak; sed -i s/$/er/ a.bak"] {
        let mut scene = Scene::new();
        scene.sandbox.write("a", "old\n");
        scene.confined(TRACE, script);
        scene.sandbox.write("a", "by hand\n");
        assert_result(&scene.undo_with_yes(json!({})), "partial", "a.bak: it holds the content");
        assert_contains(scene.sh("cat a a.bak"), "by hand\nold");
    }
}

#[test]
fn an_archive_stays_if_its_original_is_gone_with_no_copy() {
    let archive = "tar cf a.tar f";
    for (earlier, turn, undo) in [
        ("true", &["gzip f; mv f.gz a.tar"][..], json!({})),
        ("true", &["tar cf a.tar f && rm f"], json!({})),
        ("true", &["gzip f", "sh rename.sh"], json!({})),
        ("true", &[archive, "sh remove.sh"], json!({})),
        (archive, &["rm f"], json!({ "last": 2 })),
        (archive, &["rm f"], json!({ "trace_id": EARLIER })),
        (archive, &["sh remove.sh"], json!({ "trace_id": EARLIER })),
    ] {
        let mut scene = Scene::with("[undo]\nmax_action = \"256 KiB\"");
        scene.sandbox.write("f", noise(0, 300_000));
        scene.sandbox.write("remove.sh", "rm f");
        scene.sandbox.write("rename.sh", "mv f.gz a.tar");
        scene.confined(EARLIER, earlier);
        turn.iter().for_each(|script| scene.confined(TRACE, script));
        let result = scene.undo_with_yes(undo.clone());
        assert!(scene.sandbox.path("a.tar").exists(), "{earlier} {turn:?}: {result:#}");
        assert_result(&result, "partial", "a.tar: it may be all that is left");
        if undo["trace_id"] == EARLIER {
            assert_result(&result, "partial", "which came later and has no copy");
        }
    }
}

#[test]
fn harmless_moves_are_undone_with_the_files_other_names() {
    for script in ["mv f f.bak && cp f.bak f && echo x >> f.bak", "mv g h"] {
        let mut scene = Scene::new();
        scene.sh("echo a | tee f g; ln g other; sleep 0.05");
        scene.confined(TRACE, script);
        assert_result(&scene.undo_with_yes(json!({})), "undone", "removed");
        assert_eq!(scene.sh("ls; cat f; test g -ef other"), "f\ng\nother\na\n", "{script}");
    }
}

#[test]
fn a_moved_file_stays_if_writing_it_to_its_old_place_fails() {
    unprivileged(|| {
        let mut rig = Rig::new();
        rig.write("d/f", "old\n");
        rig.act("echo more >> d/f");
        rig.act("mkdir e; mv d/f e/g");
        rig.sh("chmod a-w d");
        assert_contains(rig.remains(&rig.undo()).join("\n"), "e/g: it holds the content");
        assert_eq!(rig.read("e/g").unwrap(), "old\nmore\n");
    });
}

#[test]
fn a_repository_that_an_unconfined_script_moved_in_keeps_its_commits() {
    let mut scene = Scene::new();
    scene.sh("git init -q ~/library; cd ~/library; echo 1 > a; git add a; git commit -qm one
              find . -type f -exec touch -d yesterday {} +");
    scene.sandbox.write("fetch.sh", "mv ~/library .");
    scene.command("sh fetch.sh", json!({}));
    assert_result(&scene.undo_with_yes(json!({})), "partial", "and be the only copy");
    assert_eq!(scene.sh("cd library; git fsck; git log --format=%s; cat a"), "one\n1\n");
}

#[test]
fn only_the_new_name_brings_back_a_file_that_a_running_command_had_changed_before_the_move() {
    let mut scene = Scene::new();
    scene.sandbox.write("d/f", "old\n");
    let script = "echo new >> d/f; echo written; read end";
    let running = scene.start(&["--trace", TRACE, "--", "sh", "-c", script]);
    running.wait_for_stdout("written");
    scene.confined(TRACE, "mv d e");
    scene.sandbox.run(&["undo", "--yes", "--only", "e/f"]).success();
    assert_eq!(scene.sandbox.read("d/f").unwrap(), "old\n");
}

#[test]
fn only_the_new_name_of_a_move_brings_the_old_name_back_and_nothing_else() {
    for (script, new) in [
        ("mv old new", "new"),
        ("mv old new; echo more >> new", "new"),
        ("mv old between; mv between new", "new"),
        ("mv old new; sed -i s/text/other/ new", "new"),
        ("ln old new; rm old; ln -s nowhere old", "new"),
        ("mv d e", "e"),
        ("mv d e; sed -i s/inner/other/ e/f", "e"),
        ("ln -s loop loop", "loop"),
    ] {
        let mut scene = Scene::new();
        scene.sh("echo text > old; mkdir d; echo inner > d/f; touch d/empty; echo 1 > other");
        scene.confined(TRACE, &format!("{script}; rm other"));
        assert_contains(scene.sandbox.run(&["undo", "--yes", "--only", new]).success(), "Restored");
        assert_eq!(scene.sh("ls . d; cat old"), ".:\nd\nold\n\nd:\nempty\nf\ntext\n", "{script}");
    }
}

#[test]
fn a_file_that_was_moved_in_stays_though_it_has_been_given_a_second_name() {
    let mut scene = Scene::unconfined();
    scene.sh("echo only > ~/report; echo shared > ~/kept");
    let request_id = scene.grant_command("./work", json!({}));
    scene.sh("mv ~/report a; ln a b; ln ~/kept c");
    scene.finish(&request_id);
    assert_result(&scene.undo_with_yes(json!({})), "partial", "may have been moved here");
    assert_eq!(scene.sh("ls; cat a"), "a\nb\nonly\n");
}

#[test]
fn only_leaves_a_file_that_was_not_named_or_asks_first() {
    let mut scene = Scene::new();
    scene.sh("echo 1.0 > a; echo 1.1 > k; echo first > c");
    scene.confined(TRACE, "echo 1.1 > a; echo 1.2 > k; cp c b; echo second > c");
    scene.sandbox.run(&["undo", "--only", "a"]).success();
    assert_contains(scene.sandbox.run(&["undo", "--only", "b"]).stdout, "c (too, since");
    assert_eq!(scene.sh("cat a k b c"), "1.0\n1.2\nfirst\nsecond\n");
}

#[test]
fn what_holds_work_that_cannot_come_back_to_its_file_stays() {
    for (script, find) in [
        ("git stash -q", "git show stash:a"),
        ("git switch -qc wip; git commit -qam wip; git switch -q -", "git show wip:a"),
        ("gzip a", "zcat a.gz"),
    ] {
        let mut scene = Scene::new();
        scene.sh("git init -q; git config user.name A; git config user.email a@example.org
                  echo old > a; git add a; git commit -qm start; echo work > a");
        scene.confined(TRACE, script);
        scene.sh("echo other > a");
        assert_result(&scene.undo_with_yes(json!({})), "partial", "all that is left");
        assert_eq!(scene.sh(find), "work\n");
    }
}

#[test]
fn a_file_that_a_command_made_in_its_temporary_folder_and_moved_in_goes() {
    let mut scene = Scene::new();
    scene.sh("echo old > a");
    scene.confined(TRACE, "draft=$(mktemp); sed s/old/new/ a > $draft; mv $draft a");
    assert_result(&scene.undo_with_yes(json!({})), "undone", "restored");
    assert_eq!(scene.sh("cat a"), "old\n");
}

#[test]
fn a_file_from_a_place_with_no_copy_stays_where_a_command_that_began_earlier_moved_it() {
    let mut scene = Scene::new();
    scene.sh("echo the only copy > ~/report; echo 'mv ~/report .' > fetch.sh");
    let script = "echo ready; read go; mv report filed";
    let mut running = scene.start(&["--trace", TRACE, "--", "sh", "-c", script]);
    running.wait_for_stdout("ready");
    scene.command("sh fetch.sh", json!({ "trace_id": TRACE }));
    running.write("\n");
    running.finish().success();
    assert_result(&scene.undo_with_yes(json!({})), "partial", "and be the only copy");
    assert_eq!(scene.sandbox.read("filed").unwrap(), "the only copy\n");
}

#[test]
fn a_file_that_one_unconfined_script_moved_in_and_replaced_takes_a_yes_and_is_kept_for_redo() {
    let mut scene = Scene::new();
    scene.sh("echo the only copy > ~/report");
    scene.sandbox.write("fetch.sh", "mv ~/report .; sed -i s/only/one/ report");
    scene.command("sh fetch.sh", json!({ "trace_id": TRACE }));
    scene.undo(json!({}));
    assert!(scene.sandbox.path("report").exists());
    assert_result(&scene.undo_with_yes(json!({})), "partial", "beyond the saved files");
    scene.undo_with_yes(json!({ "redo": true }));
    assert_eq!(scene.sandbox.read("report").unwrap(), "the one copy\n");
}
