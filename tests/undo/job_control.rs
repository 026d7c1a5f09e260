//! `myclaw run` on a terminal: its own card, Ctrl-C, Ctrl-Z and interactive programs.

use serde_json::json;

use crate::scene::{Scene, assert_result};
use crate::support::{Pty, Sandbox, assert_contains, eventually, is_alive};

const HINT: &str = "press Ctrl-C again within 3 s to undo";

/// An interactive shell with job control.
fn shell(scene: &Scene) -> Pty {
    let mut command = scene.sandbox.program("sh");
    command.arg("-i").env("PS1", "ready> ");
    let terminal = Pty::spawn(command, 100, 100);
    terminal.wait_for("ready>");
    terminal
}

fn is_suspended(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ")
}

#[test]
fn the_first_command_starts_the_daemon_shows_its_card_and_is_undone() {
    let sandbox = Sandbox::quick("");
    let mut terminal = sandbox.pty(&["run", "--", "touch", "hello.txt"]);
    terminal.wait_for("remove hello.txt");
    assert_eq!(sandbox.read("hello.txt"), None);
    terminal.answer("y");
    assert_eq!((terminal.wait(), sandbox.read("hello.txt")), (0, Some(String::new())));
    assert_contains(sandbox.run(&["undo"]).success(), "Undone");
    assert_eq!(sandbox.read("hello.txt"), None);
}

#[test]
fn a_second_ctrl_c_undoes_whether_or_not_the_first_ended_the_command() {
    for trap in ["true", "trap '' INT"] {
        let mut scene = Scene::new();
        let script = format!("{trap}; sleep 600 & echo $$ $! > pids; wait");
        let mut terminal = scene.sandbox.pty(&["run", "--protect", ".", "--", "sh", "-c", &script]);
        scene.approve_next();
        let pids = scene.pids("pids");
        terminal.send("\x03");
        terminal.wait_for(HINT);
        terminal.send("\x03");
        assert_eq!(terminal.wait(), 130);
        terminal.wait_for("removed");
        assert!(!pids.into_iter().any(is_alive) && scene.sandbox.read("pids").is_none());
    }
}

#[test]
fn one_ctrl_c_undoes_nothing_and_ends_the_loop_around_run() {
    let mut scene = Scene::new();
    let mut command = scene.sandbox.program("bash");
    command.args(["-c", "for it in 1 2; do myclaw run -- tee a; done; touch went-on"]);
    let mut terminal = Pty::spawn(command, 80, 50);
    scene.approve_next();
    eventually("the file", || scene.sandbox.read("a"));
    terminal.send("\x03");
    assert_eq!(terminal.wait(), 130);
    assert_eq!(
        (scene.sandbox.read("a"), scene.sandbox.read("went-on")),
        (Some(String::new()), None)
    );
    assert_result(&scene.undo(json!({})), "undone", "removed");
}

#[test]
fn ctrl_z_suspends_the_job_and_fg_brings_it_back_to_the_terminal() {
    ["", crate::run::UNCONFINED].map(Scene::with).into_iter().for_each(suspend_and_resume);
}

fn suspend_and_resume(mut scene: Scene) {
    let terminal = shell(&scene);
    terminal.send("myclaw run -- sh -c 'echo $$ > pid; read line; echo \"got $line\"; exit 4'\r");
    scene.approve_next();
    let pid = scene.pids("pid")[0];
    terminal.send("\x1a");
    terminal.wait_for("Stopped");
    assert!(is_suspended(pid));
    terminal.send("fg; echo status $?\r");
    eventually("the command to go on", || (!is_suspended(pid)).then_some(()));
    terminal.send("this\r");
    terminal.wait_for("got this");
    terminal.wait_for("status 4");
}

#[test]
fn an_undo_ends_a_suspended_command() {
    let mut scene = Scene::new();
    let terminal = shell(&scene);
    terminal.send("myclaw run --protect . -- sh -c 'echo $PPID $$ > pids; exec sleep 600'\r");
    scene.approve_next();
    let pids = scene.pids("pids");
    terminal.send("\x1a");
    terminal.wait_for("Stopped");
    assert_result(&scene.undo(json!({})), "undone", "removed");
    eventually("both processes to end", || (!pids.iter().any(|pid| is_alive(*pid))).then_some(()));
}

#[test]
fn the_rest_of_a_pipeline_keeps_the_terminal() {
    let mut scene = Scene::new();
    let terminal = shell(&scene);
    terminal.send("myclaw run -- yes | (head -1 > first; read key < /dev/tty; echo \"key $key\"); echo end$?\r");
    scene.approve_next();
    eventually("the first line", || scene.sandbox.read("first").filter(|text| text == "y\n"));
    terminal.send("q\r");
    terminal.wait_for("key q");
    terminal.wait_for("end0");
}

#[test]
fn the_terminal_is_restored_after_an_undo_stops_a_full_screen_program() {
    let mut scene = Scene::new();
    let mut terminal = scene.sandbox.pty(&[
        "run",
        "--",
        "sh",
        "-c",
        "stty raw -echo; echo $$ > pid; exec sleep 600",
    ]);
    scene.approve_next();
    scene.pids("pid");
    scene.wait_until_running();
    assert!(!terminal.is_restored());
    scene.undo(json!({}));
    assert_eq!((terminal.wait(), terminal.is_restored()), (143, true));
}
