//! `myclaw run` on pipes: asking, exit statuses, and being stopped by an undo.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::rig::{chmod, picture};
use crate::scene::{Scene, TRACE, assert_result};
use crate::support::{Running, Sandbox, assert_contains, eventually, is_alive};

pub const UNCONFINED: &str = "[confine]\nenabled = false\n";

#[test]
fn the_command_has_the_standard_streams_and_gives_the_exit_status() {
    let mut scene = Scene::new();
    let mut run =
        scene.start(&["--", "sh", "-c", "cat; echo \"$0 $1\" >&2; exit 3", "a b", "--protect"]);
    run.write("piped");
    run.close_input();
    let finished = run.finish();
    assert_eq!((finished.code, finished.stdout.as_str()), (3, "piped"));
    assert!(finished.stderr.ends_with("a b --protect\n"), "{finished:?}");
    assert_eq!(scene.start(&["sh", "-c", "kill -SEGV $$"]).finish().code, 139);
}

#[test]
fn a_denial_exits_77_a_timeout_75_and_nothing_runs() {
    let mut scene = Scene::new();
    let mut run = scene.sandbox.spawn(&["run", "--", "touch", "a"]);
    let request_id = scene.approver.next_pending();
    scene.approver.deny(&request_id);
    assert_eq!(run.finish().code, 77);
    scene.sandbox.config("[timeout]\ncli = \"50ms\"\n[pause]\nnormal = \"0s\"\ntutor = \"0s\"");
    assert_eq!(scene.sandbox.run(&["run", "--", "touch", "a"]).code, 75);
    assert_eq!(scene.sandbox.read("a"), None);
}

#[test]
fn what_cannot_run_is_said_before_anybody_is_asked() {
    let sandbox = Sandbox::new();
    sandbox.write("plain", "echo hi");
    for (arguments, code, words) in [
        (&["run", "--", "no-such-program"][..], 127, "command not found"),
        (&["run", "--", "./plain"], 126, "not an executable file"),
        (&["run", "--protect", "typo", "--", "true"], 1, "no such folder"),
    ] {
        let finished = sandbox.run(arguments);
        assert_eq!(finished.code, code);
        assert_contains(finished.stderr, words);
    }
    assert_eq!(sandbox.daemon_pid(), None);
}

#[test]
fn a_script_with_no_interpreter_line_runs_as_in_a_shell() {
    for mut scene in ["", UNCONFINED].map(Scene::with) {
        chmod(scene.sandbox.write("plain", "echo hi $1"), 0o755);
        assert_eq!(scene.start(&["./plain", "there"]).finish().success(), "hi there\n");
    }
}

#[test]
fn the_files_that_commands_name_are_restored() {
    let mut scene = Scene::new();
    scene.sandbox.write("d/a", "old");
    let before = picture(&scene.sandbox.project);
    for command in
        ["touch new", "cp d/a copy", "sed -i s/old/new/ d/a", "mv d e", "mkdir -p x/y", "rm -r e"]
    {
        let arguments = [vec!["--trace", TRACE, "--"], command.split(' ').collect()].concat();
        scene.start(&arguments).finish().success();
    }
    assert_result(&scene.undo(json!({})), "undone", "restored");
    assert_eq!(picture(&scene.sandbox.project), before);
}

#[test]
fn a_protected_folder_comes_back_and_an_unconfined_unknown_program_is_never_called_undone() {
    let mut scene = Scene::with(UNCONFINED);
    scene.sandbox.write("d/a", "old");
    chmod(scene.sandbox.write("~/tool", "#!/bin/sh\nrm -r d; echo new > b"), 0o755);
    let before = picture(&scene.sandbox.project);
    scene.start(&["--protect", ".", "--", "../tool"]).finish().success();
    // Nothing says who made the changes that were found, so they take a yes.
    assert_result(
        &scene.sandbox.approver().call("undo", json!({ "confirm": "yes" })).unwrap(),
        "partial",
        "beyond the saved files stays",
    );
    assert_eq!(picture(&scene.sandbox.project), before);
}

#[test]
fn an_undo_stops_all_that_the_command_started_and_nothing_else_of_its_job() {
    stop_a_job(Scene::new(), "undone");
    stop_a_job(Scene::with(UNCONFINED), "partial");
}

fn stop_a_job(mut scene: Scene, status: &str) {
    let command = "trap 'echo cleaned; exit 0' TERM; sleep 600 & plain=$!
                   (trap '' TERM; setsid sleep 600 & echo $plain $! > pids); wait";
    let job = "sleep 600 >/dev/null 2>&1 & echo $! > ~/sibling; myclaw run --protect . -- sh -c \"$0\"; echo $?";
    let mut shell = Running::spawn(scene.sandbox.program("sh").args(["-c", job, command]));
    scene.approve_next();
    let (pids, sibling) = (scene.pids("pids"), scene.pids("~/sibling")[0]);
    scene.wait_until_running();
    assert_result(&scene.undo(json!({})), status, "stopped");
    let sibling_lives = is_alive(sibling);
    crate::support::send_signal(sibling, Signal::SIGKILL);
    assert!(sibling_lives && !pids.into_iter().any(is_alive));
    assert_eq!(scene.sandbox.read("pids"), None);
    let finished = shell.finish();
    assert_eq!(finished.stdout, "cleaned\n143\n");
    assert_contains(finished.stderr, "stopped by an undo");
}

#[test]
fn an_undo_stops_what_a_finished_command_left_running() {
    let mut scene = Scene::new();
    scene.start(&["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $! > pid"]).finish().success();
    let pid = scene.pids("pid")[0];
    scene.restart();
    assert!(is_alive(pid));
    let result = scene.approver.call("undo", json!({ "confirm": "yes" })).unwrap();
    assert_result(&result, "undone", "stopped");
    assert!(!is_alive(pid));
}

#[test]
fn a_signal_to_run_reaches_the_command_and_an_ignored_one_stays_ignored() {
    let mut scene = Scene::new();
    let script = "trap 'exit 9' TERM; kill -HUP $$; echo ready; while :; do sleep 0.05; done";
    let mut run = Running::spawn(
        scene.sandbox.program("nohup").args(["myclaw", "run", "--", "sh", "-c", script]),
    );
    scene.approve_next();
    run.wait_for_stdout("ready");
    run.signal(Signal::SIGTERM);
    assert_eq!(run.finish().code, 9);
}

#[test]
fn the_end_is_reported_to_a_daemon_that_restarted_meanwhile() {
    let mut scene = Scene::new();
    let mut run = scene.start(&["--", "tee", "a"]);
    scene.wait_until_running();
    // While no daemon runs, it could not make the file.
    eventually("tee's file", || scene.sandbox.read("a"));
    scene.restart();
    run.write("new");
    run.close_input();
    run.finish().success();
    assert_result(&scene.undo(json!({})), "undone", "removed");
}

#[test]
fn a_guests_command_is_stopped_by_its_own_run() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("guest.sock");
    let mut scene = Scene::with(&format!("[[guest]]\nname = \"box\"\nsocket = {socket:?}"));
    let mut command =
        scene.sandbox.myclaw(&["run", "--", "sh", "-c", "echo $$ > pid; exec sleep 600"]);
    let mut run = Running::spawn(command.env("MYCLAW_SOCKET", &socket));
    scene.approve_next();
    let pid = scene.pids("pid")[0];
    scene.approver.call("undo", json!({})).unwrap();
    assert_eq!((run.finish().code, is_alive(pid)), (143, false));
    assert!(scene.sandbox.read("pid").is_some());
}

#[test]
fn run_diff_and_undo_work_in_a_folder_whose_name_is_not_utf_8() {
    let name = std::ffi::OsStr::from_bytes(b"caf\xe9 '%s\n");
    let mut scene = Scene::new();
    scene.sh("rm -rf .git; git init -q");
    let [inside, outside] = ["~/project", "~/"].map(|above| scene.sandbox.path(above).join(name));
    for folder in [&inside, &outside] {
        std::fs::create_dir(folder).unwrap();
        std::fs::write(folder.join("it's"), "old\n").unwrap();
    }
    let myclaw = |scene: &Scene, folder: &Path, arguments: &[&str]| {
        Running::spawn(scene.sandbox.myclaw(arguments).current_dir(folder).env("PWD", folder))
    };
    let mut running = myclaw(&scene, &inside, &["run", "--", "sed", "-i", "s/old/new/", "it's"]);
    scene.approve_next();
    running.finish().success();
    assert_contains(myclaw(&scene, &inside, &["diff"]).finish().success(), "-old\n+new\n");
    assert_contains(myclaw(&scene, &inside, &["undo", "--yes"]).finish().stdout, "restored");
    assert_eq!(std::fs::read(inside.join("it's")).unwrap(), b"old\n");
    assert_contains(myclaw(&scene, &outside, &["run", "true"]).finish().failure(), "rename it");
}
