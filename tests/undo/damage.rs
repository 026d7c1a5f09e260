//! Undo does no damage of its own: databases, open files, only copies, and the person's work.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::rig::{Rig, noise, picture, unprivileged};
use crate::scene::{Scene, TRACE, assert_first_line, assert_result};
use crate::support::{Running, assert_contains, is_alive, own_sender, send_signal};

const EARLIER: &str = "ea411e40-0000-4000-8000-000000000000";
/// Keeps 100 of 101 rows in the log of a database that it has open, and closes it on TERM.
const SERVER: &str = "import os, signal, sqlite3, sys
db = sqlite3.connect('app.db', isolation_level=None)
db.executemany('insert into t values (?)', [(n,) for n in range(100)])
signal.signal(signal.SIGTERM, lambda *_: (db.close(), sys.exit()))
print(os.getpid(), file=open('pid', 'w'), flush=True)
signal.pause()";

fn sql(statement: &str) -> String {
    format!(
        "python3 -c \"import sqlite3; db = sqlite3.connect('app.db', isolation_level=None); \
         print(*db.execute('{statement}').fetchone() or '')\""
    )
}

fn with_database(mode: &str) -> Scene {
    let scene = Scene::new();
    let mode = format!("pragma journal_mode = {mode}");
    for statement in [&mode, "create table t (n)", "insert into t values (0)"] {
        scene.sh(&sql(statement));
    }
    scene.sandbox.write("server.py", SERVER);
    scene.sandbox.write("empty.sh", sql("delete from t"));
    scene
}

fn rows(scene: &Scene) -> String {
    assert_eq!(scene.sh(&sql("pragma integrity_check")), "ok\n");
    scene.sh(&sql("select count(*) from t"))
}

#[test]
fn the_senders_server_is_stopped_before_its_database_goes_back_with_all_rows() {
    let mut scene = with_database("wal");
    scene.confined(EARLIER, "python3 server.py >/dev/null 2>&1 &");
    let server = scene.pids("pid")[0];
    scene.confined(TRACE, "sh empty.sh");
    let asked = scene.approver.call("undo", json!({ "ask": true })).unwrap();
    assert_result(&asked, "partial", &format!("stop process {server} (python3)"));
    assert!(is_alive(server));
    let result = scene.approver.call("undo", json!({ "confirm": asked["question"]["token"] }));
    let lives = is_alive(server);
    lives.then(|| send_signal(server, Signal::SIGKILL));
    assert_result(&result.unwrap(), "undone", &format!("stopped process {server} (python3)"));
    assert!(!lives);
    // Reading the database itself would move its log into the main file.
    let copied_rows = |scene: &Scene| {
        let count = sql("select count(*) from t");
        scene.sh(&format!("rm -rf ~/copy; mkdir ~/copy; cp app.db* ~/copy; cd ~/copy; {count}"))
    };
    assert_eq!(copied_rows(&scene), "101\n");
    scene.sandbox.run(&["undo", "--redo"]).success();
    assert_eq!(rows(&scene), "0\n");
}

#[test]
fn a_database_that_the_persons_server_has_open_stays_whole_until_that_is_stopped() {
    let mut scene = with_database("wal");
    let mut server = Running::spawn(scene.sandbox.program("python3").arg("server.py"));
    scene.pids("pid");
    scene.confined(TRACE, "sh empty.sh");
    let result = scene.undo_with_yes(json!({ "force": true }));
    assert_result(&result, "partial", &format!("process {} (python3) has this", server.pid()));
    assert_eq!((&result["changes"], server.is_running()), (&json!([]), true));
    // As it closes the database, it moves the log into the main file.
    server.signal(Signal::SIGTERM);
    server.finish().success();
    let result = scene.undo_with_yes(json!({}));
    assert_result(&result, "partial", "--force");
    assert_eq!((&result["changes"], rows(&scene)), (&json!([]), "0\n".to_owned()));
    assert_result(&scene.undo_with_yes(json!({ "force": true })), "undone", "app.db-wal");
    assert_eq!(rows(&scene), "101\n");
}

#[test]
fn a_database_stays_whole_if_its_log_changes_between_the_plan_and_the_steps() {
    let mut rig = Rig::new();
    rig.write("app.db", noise(1, 4096));
    rig.write("app.db-wal", "old");
    rig.act("head -c 4096 /dev/zero >> app.db; echo new > app.db-wal");
    let plan = rig.plan(false);
    rig.write("app.db-wal", "late");
    let before = picture(&rig.work);
    let remains = [
        "app.db: it stays with the rest of its database, which cannot all go back",
        "app.db-wal: it was changed afterwards",
    ];
    assert_eq!(rig.remains(&rig.apply(plan)), remains);
    assert_eq!(picture(&rig.work), before);
}

#[test]
fn rows_that_the_person_adds_while_a_script_reads_stay_unless_they_say_yes() {
    for mode in ["delete", "wal"] {
        let mut scene = with_database(mode);
        scene.sandbox.write(
            "read.sh",
            format!("exec 3<> app.db; {}; read end", sql("select count(*) from t")),
        );
        let mut script = scene.start(&["--trace", TRACE, "--", "sh", "read.sh"]);
        script.wait_for_stdout("1");
        scene.sh(&sql("insert into t values (1)"));
        script.write("\n");
        script.finish().success();
        assert_first_line(&scene.undo(json!({})), "partial", "may be yours");
        let asked = scene.sandbox.run(&["undo"]).stdout;
        assert_contains(asked, "app.db (a database, which others may have written to)");
        assert_eq!(rows(&scene), "2\n", "{mode}");
    }
}

#[test]
fn what_the_person_stages_while_a_script_uses_git_stays() {
    let look = "touch -d yesterday kept; git status";
    for (before, person, after, status) in [
        (look, "git add mine", "", "undone"),
        (look, "git add mine; git commit -qm mine", "", "undone"),
        (look, "git add mine", "touch -d 2001-01-01 kept; git status", "undone"),
        ("git add kept", "git add mine", "", "partial"),
        ("git add kept", "git add mine", "touch -d 2001-01-01 other; git status", "partial"),
        ("git add kept", "touch -d 2001-01-01 kept; git status", "", "undone"),
    ] {
        let mut scene = Scene::new();
        scene.sh("git init -q; git config user.name Ada; git config user.email ada@example.org
                  echo 1 > kept; echo 1 > other; git add .; git commit -qm one; echo 2 > mine");
        scene.sh(if before == look { "" } else { "echo 2 > kept" });
        scene.sandbox.write("work.sh", format!("{before}; echo ready; read end; : > out\n{after}"));
        let mut script = scene.start(&["--trace", TRACE, "--", "sh", "work.sh"]);
        script.wait_for_stdout("ready");
        scene.sh(person);
        script.write("\n");
        script.finish().success();
        let result = scene.undo_with_yes(json!({}));
        assert_eq!(result["status"], status, "{before}, {person}, {after}: {result}");
        let staged = scene.sh("git ls-files mine out; git diff --cached --name-only kept");
        let expected = match (person.contains("mine"), status) {
            (true, "undone") => "mine\n",
            (true, _) => "mine\nkept\n",
            (false, _) => "",
        };
        assert_eq!((&*staged, scene.sandbox.read("out")), (expected, None), "{before}, {person}");
    }
}

#[test]
fn an_edit_that_the_person_makes_while_a_command_has_left_sleep_behind_takes_a_yes() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old\n");
    scene.confined(TRACE, "echo new > a; sleep 600 >/dev/null 2>&1 &");
    scene.sandbox.write("a", "by hand\n");
    assert_result(&scene.undo(json!({})), "partial", "stopped");
    assert_contains(scene.sandbox.run(&["undo"]).stdout, "that you changed while it ran?");
    assert_eq!(scene.sandbox.read("a").unwrap(), "by hand\n");
}

#[test]
fn a_commit_whose_git_lingers_takes_no_yes_and_its_new_tag_is_told_as_removed() {
    let mut scene = Scene::new();
    scene.sh("git init -q; git config user.name a; git config user.email a@example.com
              echo 1 > f; git add f; git commit -qm one");
    let script =
        "echo 2 >> f; sleep 0.05; git commit -qam two; git tag v; sleep 600 >/dev/null 2>&1 &";
    scene.confined(TRACE, script);
    assert_result(&scene.undo(json!({})), "undone", "removed tag v in");
}

#[test]
fn somebody_elses_process_that_has_a_file_open_is_named_and_asked_about() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old");
    scene.edit("a", "new", json!({}));
    let mut pager =
        Running::spawn(scene.sandbox.program("sh").args(["-c", "exec 3<a; echo open; read end"]));
    pager.wait_for_stdout("open");
    let name = format!("process {} (sh)", pager.pid());
    assert_result(&scene.undo(json!({})), "partial", &format!("{name} has it open"));
    assert_contains(scene.sandbox.run(&["undo"]).stdout, &format!("a file that {name} has open?"));
    assert_eq!(scene.sandbox.read("a").unwrap(), "new");
    assert_result(&scene.undo_with_yes(json!({})), "undone", "restored");
    assert_eq!((scene.sandbox.read("a").unwrap(), pager.is_running()), ("old".to_owned(), true));
}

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
fn a_new_folder_goes_although_an_import_has_compiled_its_modules_since() {
    for (name, status, left) in [("a.pyc", "undone", ""), ("notes.txt", "partial", "package\n")] {
        let mut scene = Scene::new();
        scene.confined(TRACE, "mkdir -p package/inner; touch package/inner/a.py");
        scene.sandbox.write(format!("package/inner/__pycache__/{name}"), "later");
        assert_result(&scene.undo_with_yes(json!({})), status, "");
        assert_eq!(scene.sh("ls"), left);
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
fn an_index_that_the_turn_only_refreshed_stays_as_the_persons_commit_left_it() {
    let mut rig = Rig::new();
    rig.sh("git init -q; echo 1 > a; git add a; git commit -qm one");
    rig.act("touch -d yesterday a; git status");
    rig.sh("echo 2 >> a; git commit -qam two");
    assert_eq!(
        (rig.undo_by_force().remains, rig.sh("git status --short")),
        (vec![], String::new())
    );
}

#[test]
fn an_edit_between_two_turns_is_not_taken_for_a_formatters() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old");
    for (trace, text, then) in [(EARLIER, "first", "by hand"), (TRACE, "second", "second")] {
        scene.edit("a", text, json!({ "trace_id": trace }));
        scene.agent.call("end_turn", json!({ "sender": own_sender(), "trace_id": trace })).unwrap();
        scene.sandbox.write("a", then);
    }
    assert_result(&scene.undo_with_yes(json!({ "last": 2 })), "partial", "changed afterwards");
    assert_eq!(scene.sandbox.read("a").unwrap(), "by hand");
}

#[test]
fn an_edit_between_two_moves_of_a_file_is_marked_where_the_file_is_now() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old");
    scene.confined(TRACE, "mv a b");
    scene.sandbox.write("b", "by hand");
    scene.confined(TRACE, "mv b c");
    scene.agent.call("end_turn", json!({ "sender": own_sender(), "trace_id": TRACE })).unwrap();
    let asked = scene.approver.call("undo", json!({ "trace_id": TRACE, "ask": true })).unwrap();
    assert_result(&asked, "partial", "/c (it may have been changed since)");
    assert_eq!(scene.sandbox.read("c").unwrap(), "by hand");
}

#[test]
fn the_settings_that_a_confined_git_writes_are_its_own_work() {
    let mut scene = Scene::new();
    scene.confined(TRACE, "git init -q inner");
    assert_result(&scene.undo_with_yes(json!({})), "undone", "");
    assert!(!scene.sandbox.path("inner").exists());
}

#[test]
fn a_path_that_a_turn_left_as_it_found_it_is_not_brought_back() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old");
    for text in ["new", "old"] {
        scene.edit("a", text, json!({ "trace_id": TRACE }));
    }
    scene.sh("rm a");
    assert_result(&scene.undo_with_yes(json!({ "force": true })), "undone", "");
    assert_eq!(scene.sandbox.read("a"), None);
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
fn a_programs_data_that_has_been_used_since_stays_whole() {
    for (data, list) in
        [(".vcs/store/log", ".vcs/heads"), ("src/db/a/1", "src/db/b/2"), ("x.dat", "x.dir")]
    {
        let mut scene = Scene::new();
        scene.sh(
            "git init -q; mkdir -p .vcs/store src/db/a src/db/b; echo old > src/a; git add src",
        );
        let work = format!("printf '\\0' >> {data}; echo entry >> {list}");
        scene.sh(&work);
        scene.confined(TRACE, &format!("{work}; echo new > src/a"));
        scene.sh(&format!("printf '\\0' >> {data}"));
        assert_result(&scene.undo_with_yes(json!({})), "partial", "only work together with");
        assert_eq!(scene.sh(&format!("cat {list} src/a")), "entry\nentry\nold\n");
    }
}

#[test]
fn a_programs_data_stays_whole_if_it_has_only_gained_files_since() {
    let (data, picture) = (r"printf '\1\2' >>", r"printf '\211PNG\r\n\32\n\0' >>");
    for (write, own, later, stays) in [
        (data, "store/packs/1", "store/index/2", true),
        (data, "x.db", "x.db.log", true),
        (data, "x.db", "y.db", false),
        (picture, "store/packs/1", "store/packs/2", false),
        ("echo >>", "store/packs/1", "store/packs/2", false),
    ] {
        let mut scene = Scene::new();
        scene.sh("git init -q; mkdir -p store/packs store/index");
        scene.confined(TRACE, &format!("{write} {own}; echo new > a"));
        scene.sh(&format!("{write} {later}"));
        let result = scene.undo_with_yes(json!({}));
        assert_eq!(result["status"], if stays { "partial" } else { "undone" }, "{later}: {result}");
        assert_eq!(
            (scene.sandbox.project.join(own).exists(), scene.sandbox.read("a")),
            (stays, None)
        );
    }
}

#[test]
fn what_an_undo_has_restored_is_no_sign_that_a_programs_data_was_used() {
    let mut scene = Scene::new();
    scene.sh(r"git init -q; mkdir store; printf '\1' > store/b");
    scene.confined(EARLIER, r"printf '\1' > store/a");
    scene.confined(TRACE, r"printf '\2' > store/b");
    for trace in [TRACE, EARLIER] {
        assert_result(&scene.undo_with_yes(json!({ "trace_id": trace })), "undone", "store/");
    }
}

#[test]
fn work_that_the_person_did_within_a_turn_comes_back_if_its_next_action_destroyed_it() {
    for (first, path, second, status, expected) in [
        ("echo agent >> a", "a", "git checkout -q a", "partial", "base\nagent\nmine\n"),
        ("mkdir -p out/deep", "out/deep/notes", "rm -r out", "undone", "mine\n"),
    ] {
        let mut scene = Scene::new();
        scene.sh("git init -q; echo base > a; git add a");
        scene.confined(TRACE, first);
        scene.sh(&format!("echo mine >> {path}"));
        scene.confined(TRACE, second);
        let said = scene.sandbox.run(&["diff"]).success();
        assert_eq!(said.contains("between two actions: a"), path == "a", "{said}");
        let result = scene.undo_with_yes(json!({}));
        assert_eq!(result["status"], status, "{result}");
        assert_eq!(scene.sandbox.read(path).unwrap(), expected);
    }
}

#[test]
fn what_the_person_has_built_on_since_stays() {
    let branch =
        "git switch -qc f; echo mine > f; git add f; git commit -qm mine; git switch -q main";
    let conflict = format!("{branch}; echo 1 | tee b > f; git add b f; git commit -qm main
                            git switch -q f; echo 2 | tee b > new; git add .; git commit -qm f; git switch -q main");
    for (before, agent, person, why, proof) in [
        (
            "echo mine > a; git stash -q",
            "git stash pop -q",
            "echo 2 > b; git stash -q -- b",
            "a stash that cannot",
            "grep mine a",
        ),
        (
            "echo mine > a; git stash -q",
            "git stash pop -q",
            "git commit -qm 2 --allow-empty --only; git switch -qc x",
            "",
            "grep mine a || git show stash:a",
        ),
        ("", "git switch -qc feature", "git branch -qd main", "deleted or renamed", "git log -1"),
        (
            branch,
            "git merge -q f",
            "git branch -qd f",
            "all that leads to commits",
            "git show HEAD:f",
        ),
        (
            &conflict,
            "git merge f || true",
            "echo 3 > f; git add f",
            "stays in progress",
            "grep '<<<' b; cat new",
        ),
        ("echo mine > notes", "cp notes copy", "rm notes", "all that is left", "grep mine copy"),
        (
            "mkdir node_modules; echo 0 > node_modules/.lock",
            "echo 1 > node_modules/.lock; echo 1 > node_modules/part.js",
            "echo 2 > node_modules/.lock",
            "only work together",
            "cat node_modules/part.js",
        ),
    ] {
        let mut scene = Scene::new();
        scene.sh("git init -qb main; git config user.name Ada; git config user.email a@example.org
                  echo 0 | tee a > b; git add .; git commit -qm one");
        scene.sh(before);
        scene.confined(TRACE, agent);
        scene.sh(person);
        let result = scene.undo_with_yes(json!({}));
        assert_contains(result["message"].as_str().unwrap(), why);
        scene.sh(proof);
    }
}

#[test]
fn work_that_nothing_depends_on_is_undone_and_redone_whatever_the_person_does_beside_it() {
    for (agent, person) in [
        ("git commit -q --amend -m better", ""),
        ("echo 1 > b; d=$(mktemp -d); git clone -q . $d/c; rm -rf $d", ""),
        ("d=$(mktemp -d); git clone -q . $d/c; mv $d/c inner", ""),
        ("cp a copy", "git mv a moved"),
        ("perl -pi.bak -e s/0/1/ a; git checkout -q a", ""),
        ("mkdir node_modules; echo 1 > node_modules/part.js", "mkdir node_modules/.cache"),
    ] {
        let mut scene = Scene::new();
        scene.sh("git init -qb main; git config user.name Ada; git config user.email a@example.org
                  echo 0 | tee a > b; git add .; git commit -qm one");
        scene.confined(TRACE, agent);
        scene.sh(person);
        for redo in [false, true] {
            let result = scene.undo_with_yes(json!({ "redo": redo }));
            assert_eq!(result["status"], "undone", "{agent}: {result}");
        }
    }
}

#[test]
fn source_code_goes_back_from_a_folder_whose_data_stays() {
    let mut scene = Scene::new();
    scene.sandbox.write("src/a.py", "old\n");
    scene.confined(TRACE, r"echo new > src/a.py; printf '\1' > src/a.pkl");
    scene.sh(r"printf '\1' > src/mine.pkl");
    assert_result(&scene.undo_with_yes(json!({})), "partial", "only work together");
    assert_eq!(scene.sh("cat src/a.py; ls src"), "old\na.pkl\na.py\nmine.pkl\n");
}

#[test]
fn an_edit_between_two_of_a_commands_own_is_in_doubt() {
    for (first, second) in [("echo 1 >> a", "echo 2 >> a"), ("rm a", "echo 2 >> a")] {
        let mut rig = Rig::new();
        rig.write("a", "0\n");
        let (journal, path) = (rig.journal(&[]), rig.path("a"));
        journal.save(myclaw::undo::Intent::Write(&path)).unwrap();
        rig.sh(first);
        (0..2).for_each(|_| journal.look());
        rig.sh("echo mine >> a");
        journal.save(myclaw::undo::Intent::Write(&path)).unwrap();
        rig.sh(second);
        journal.close().unwrap();
        rig.finish();
        let remains = rig.remains(&rig.apply(rig.plan_with(Default::default())));
        assert_contains(remains.concat(), "perhaps by your hand");
        assert_contains(rig.read("a").unwrap(), "mine");
    }
}

#[test]
fn force_brings_a_file_back_with_the_folder_that_has_gone_since() {
    let mut scene = Scene::new();
    scene.sandbox.write("src/a", "old\n");
    scene.confined(TRACE, "echo new > src/a");
    scene.sh("mv src lib");
    assert_result(&scene.undo_with_yes(json!({ "force": true })), "undone", "src/a");
    assert_eq!(scene.sh("cat src/a lib/a"), "old\nnew\n");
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
