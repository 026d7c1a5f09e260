//! Calls that wait in the supervisor.

use nix::sys::signal::Signal;

use crate::scene::Scene;
use crate::support::{eventually, send_signal};

/// How often each thread of a process has gone to sleep.
fn sleeps(pid: u32) -> Vec<u64> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let count = |thread: std::fs::DirEntry| {
        let status = std::fs::read_to_string(thread.path().join("status")).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"))?;
        line.trim().parse().ok()
    };
    threads.filter_map(count).collect()
}

#[test]
fn one_thread_looks_after_all_calls_that_wait_and_a_signal_still_ends_one() {
    let mut scene = Scene::new();
    let script = "mkfifo pipe; echo $PPID $$ > pids
                  exec attempt catch 15 , crowd 200 pipe , open pipe w";
    let mut running = scene.start(&mut scene.confined(script));
    let pids: Vec<u32> = scene.line("pids").split(' ').map(|pid| pid.parse().unwrap()).collect();
    eventually("all to wait", || (sleeps(pids[0]).len() > 201).then_some(()));
    eventually("a time in which one thread wakes, and no other", || {
        let before = sleeps(pids[0]);
        let woken =
            || Vec::from_iter(sleeps(pids[0]).iter().zip(&before).map(|(a, b)| a.abs_diff(*b)));
        let woken = eventually("ticks", || Some(woken()).filter(|all| all.iter().any(|n| *n > 5)));
        (woken.iter().filter(|times| **times > 0).count() == 1).then_some(())
    });
    send_signal(pids[1], Signal::SIGTERM);
    assert_eq!(running.finish().stdout, "ok\nok\nInterrupted system call\n");
}
