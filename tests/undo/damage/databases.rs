//! Databases go back whole, and no file is replaced under a process that has it open.

use nix::sys::signal::Signal;
use serde_json::json;

use super::EARLIER;
use crate::rig::{Rig, noise, picture};
use crate::scene::{Scene, TRACE, assert_first_line, assert_result};
use crate::support::{Running, assert_contains, is_alive, send_signal};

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
fn force_leaves_later_rows_in_a_database_that_the_turn_only_read() {
    let mut scene = with_database("wal");
    // Beside another command, a journal also lists the paths that end as they began.
    let other = scene.start(&["--trace", TRACE, "--", "sh", "-c", ": > a; echo ready; read end"]);
    other.wait_for_stdout("ready");
    scene.confined(TRACE, &sql("select count(*) from t"));
    scene.sh(&sql("insert into t values (1)"));
    scene.undo_with_yes(json!({ "trace_id": TRACE, "force": true }));
    assert_eq!((rows(&scene), scene.sandbox.read("a")), ("2\n".to_owned(), None));
}
