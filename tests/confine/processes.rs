//! Other processes, the environment, and what becomes of a command when its supervisor, its caller
//! or the daemon goes.

use nix::sys::signal::Signal;

use crate::scene::Scene;
use crate::support::{Pty, Running, assert_contains, eventually, is_alive, send_signal};

#[test]
fn a_process_outside_cannot_be_signalled_traced_or_read() {
    let mut scene = Scene::new();
    let mut outsider =
        Running::spawn(&mut scene.command(&["attempt", "umask", "22", ",", "pause"], ""));
    outsider.wait_for_stdout("ok");
    let pid = outsider.pid();
    let ran = scene.denying(&format!(
        "for pid in {pid} $PPID; do
           attempt kill $pid 9 , tkill $pid 9 , trace $pid , peek $pid , steal $pid , limit $pid , \
           open /proc/$pid/environ r , open /proc/$pid/mem r , open /proc/$pid/fd/1 w , \
           open /proc/$pid/cwd/a wc
         done; attempt kill -{pid} 9; attempt pidfdkill {pid} 9 , kill {pid} 0; false"
    ));
    let each = [["EPERM"; 6].join(" "), ["EACCES"; 4].join(" ")].join(" ");
    ran.assert(&format!("{each} {each} EPERM EPERM ok"), &[]);
    assert_contains(ran.stderr, &format!("refused to signal process {pid}"));
    assert!(outsider.is_running());
}

#[test]
fn only_the_senders_processes_can_be_slowed() {
    let mut scene = Scene::new();
    let outsider = Running::spawn(&mut scene.command(&["attempt", "pause"], ""));
    let own = scene.denying("attempt pause > /dev/null 2>&1 & echo $!").output;
    let ran = scene.denying(&format!(
        "for pid in {} {own} $$; do
           for change in 'renice -n 19 -p' 'taskset -cp 0-999' 'ionice -c3 -p' 'chrt -b -p 0'; do
             $change $pid > /dev/null 2>&1; echo $?
           done
         done; nice true; echo $?; false",
        outsider.pid()
    ));
    scene.sandbox.run(&["stop"]).success();
    ran.assert("1 1 1 1 0 0 0 0 0 0 0 0 0", &[]);
    assert_contains(ran.stderr, &format!("refused to act on process {}", outsider.pid()));
}

#[test]
fn a_handle_signals_the_senders_processes_and_a_file_can_name_its_own() {
    let mut scene = Scene::new();
    let earlier = scene.denying("attempt pause > /dev/null 2>&1 & echo $!").output;
    let ran = scene.denying(&format!(
        "attempt pause & attempt pidfdkill $! 15 , pidfdkill {earlier} 15 , socket 1 1 0 , own $$
         wait $!; echo $?"
    ));
    ran.assert("ok ok ok ok 143", &[]);
    eventually("it to end", || (!is_alive(earlier.parse().unwrap())).then_some(()));
}

#[test]
fn a_signal_to_its_own_group_reaches_only_the_command() {
    let mut scene = Scene::new();
    let outer = "myclaw run -- attempt script; echo survived $?";
    let running = scene.start(&mut scene.command(&["sh", "-c", outer], "sleep 600 & kill 0"));
    scene.attend(running, "deny").assert("survived 143", &[]);
}

#[test]
fn calls_that_the_supervisor_could_not_follow_are_absent() {
    let mut scene = Scene::new();
    // io_uring_setup, which a container refuses first, clone3, openat2, landlock_restrict_self, and
    // one that Linux does not have yet.
    let ran = scene.denying(
        "attempt syscall 425 | sed s/EPERM/ENOSYS/
         attempt syscall 435 , syscall 437 , syscall 446 , syscall 999 , unshare",
    );
    ran.assert("ENOSYS ENOSYS ENOSYS ENOSYS ENOSYS EPERM", &[]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_call_of_another_abi_ends_the_process() {
    let mut scene = Scene::new();
    // x32's getpid.
    let ran = scene.denying("attempt syscall 1073741863");
    assert_eq!(ran.code, 137);
    assert_contains(ran.stderr, "refused to run a 32-bit program");
}

#[test]
fn it_has_its_own_terminal_types_into_none_and_opens_no_other() {
    let mut scene = Scene::new();
    let other =
        Pty::spawn(scene.command(&["sh", "-c", "tty > ~/other; exec attempt pause"], ""), 80, 24);
    let script = format!(
        "attempt open /dev/tty b , write own , type , open {0} r , open {0} w , open $(tty) b , \
         open /dev/ptmx b | tr '\\n' ' ' > seen; echo >> seen",
        scene.line("~/other")
    );
    let terminal = Pty::spawn(scene.confined(&script), 100, 100);
    let request_id = scene.approver.next_pending();
    scene.approver.approve(&request_id);
    assert_eq!(scene.line("seen"), "ok ok EPERM EACCES EACCES ok ok");
    terminal.wait_for("own");
    drop(other);
}

#[test]
fn a_process_left_behind_cannot_read_what_is_typed_next() {
    let mut scene = Scene::new();
    let script = "exec 3<&0; setsid sh -c 'read key; echo $key > stolen' <&3 & echo $! > reader";
    let shell = "myclaw run -- attempt script; read line; echo the shell got $line";
    let terminal = Pty::spawn(scene.command(&["sh", "-c", shell], script), 100, 100);
    let request_id = scene.approver.next_pending();
    scene.approver.approve(&request_id);
    terminal.wait_for(&format!("ended process {}", scene.line("reader")));
    terminal.send("password\r");
    terminal.wait_for("the shell got password");
    assert_eq!(scene.sandbox.read("stolen"), None);
}

#[test]
fn a_process_left_behind_with_no_input_runs_on_and_cannot_open_the_terminal() {
    let mut scene = Scene::new();
    scene.plain("mkfifo go");
    let script = "tty=$(tty); sh -c 'read go < go; attempt use 2 , read , open /proc/self/fd/2 r , \
                  open /dev/tty r , open $0 r | paste -s -d , > seen' $tty &";
    let shell = "myclaw run -- attempt script; echo > go; read line";
    let _terminal = Pty::spawn(scene.command(&["sh", "-c", shell], script), 100, 100);
    let request_id = scene.approver.next_pending();
    scene.approver.approve(&request_id);
    assert_eq!(scene.line("seen"), "ok,EBADF,ENXIO,ENXIO,ENXIO");
}

#[test]
fn the_hosts_keys_and_sockets_are_not_in_its_environment() {
    let mut scene = Scene::new();
    let mut command = scene.confined("env | grep =held.back$; echo $KEPT");
    for name in ["ANTHROPIC_API_KEY", "CLAUDE_CODE_MESSAGING_SOCKET", "GEMINI_API_KEY", "TMUX"] {
        command.env(name, "held-back");
    }
    let running = scene.start(command.env("KEPT", "kept"));
    scene.attend(running, "deny").assert("kept", &[]);
}

#[test]
fn a_process_left_behind_stays_confined_and_its_changes_are_undone() {
    let mut scene = Scene::new();
    scene.plain("mkfifo go");
    let ran = scene.denying(
        "setsid sh -c 'read go < go; attempt open ~/out wc > late; exec attempt pause' \
         > /dev/null 2>&1 & echo $!",
    );
    scene.plain("echo > go");
    let request_id = scene.approver.next_pending();
    scene.approver.deny(&request_id);
    assert_eq!(scene.line("late"), "EACCES");
    // What changed after the command's end may be the person's, so that takes a yes.
    assert_eq!(scene.undo()["status"], "partial");
    assert!(!is_alive(ran.output.parse().unwrap()));
    assert_eq!(scene.undo_with_yes(&[]).0, "undone");
    assert_eq!(scene.sandbox.read("late"), None);
}

#[test]
fn a_first_change_after_the_commands_end_is_undone_though_nobody_reports_it() {
    let mut scene = Scene::new();
    scene.plain("mkfifo go; echo before > kept");
    let ran = scene.denying(
        "sh -c 'read go < go; echo after > kept; echo > done; exec attempt pause' \
         > /dev/null 2>&1 & echo $PPID $!",
    );
    scene.plain("echo > go");
    scene.line("done");
    let pids: Vec<u32> = ran.output.split(' ').map(|pid| pid.parse().unwrap()).collect();
    pids.iter().for_each(|pid| send_signal(*pid, Signal::SIGKILL));
    eventually("both to end", || (!pids.iter().any(|pid| is_alive(*pid))).then_some(()));
    // The kill has cut the journal off, so undo cannot know that it holds everything.
    assert_eq!(scene.undo_with_yes(&[]).0, "partial");
    assert_eq!(scene.line("kept"), "before");
}

#[test]
fn when_the_supervisor_or_the_caller_is_killed_so_is_all_of_the_command() {
    for kills_caller in [false, true] {
        let mut scene = Scene::new();
        let script = "setsid attempt pause & echo $PPID $$ $! > pids; wait";
        let mut running = scene.start(&mut scene.confined(script));
        let pids: Vec<u32> =
            scene.line("pids").split(' ').map(|pid| pid.parse().unwrap()).collect();
        send_signal(if kills_caller { running.pid() } else { pids[0] }, Signal::SIGKILL);
        assert_eq!(running.finish().code, 137);
        eventually("all to end", || (!pids.iter().any(|pid| is_alive(*pid))).then_some(()));
        scene.undo();
    }
}

#[test]
fn what_is_left_behind_changes_nothing_once_its_supervisor_is_dead() {
    let mut scene = Scene::new();
    scene.plain("mkfifo go; touch kept");
    let ran = scene.denying(
        "exec 3<> go; attempt steps <&3 > log 2>&1 & echo umask 22 >&3; echo $PPID $!
         until [ -s log ]; do sleep 0.01; done",
    );
    let pids: Vec<u32> = ran.output.split(' ').map(|pid| pid.parse().unwrap()).collect();
    send_signal(pids[0], Signal::SIGKILL);
    eventually("the supervisor to end", || (!is_alive(pids[0])).then_some(()));
    scene.plain("printf 'open new wc\\nunlink kept\\nopen kept r\\n' > go");
    let log = || scene.sandbox.read("log");
    let log = eventually("its steps", || log().filter(|log| log.lines().count() == 4));
    send_signal(pids[1], Signal::SIGKILL);
    assert_eq!(log, "ok\nENOSYS\nENOSYS\nENOSYS\n");
}

#[test]
fn nothing_more_changes_while_the_daemon_is_dead() {
    let mut scene = Scene::new();
    let script = "echo > first; read go; attempt open second wc , unlink first , open ~/out wc; echo end; false";
    let mut running = scene.start(&mut scene.confined(script));
    scene.line("first");
    scene.daemon.take().unwrap().kill();
    running.write("\n");
    running.wait_for_stdout("end");
    assert_eq!(running.stdout(), "EACCES\nEACCES\nEACCES\nend\n");
    scene.daemon = Some(scene.sandbox.daemon());
    assert_contains(running.finish().stderr, "daemon has stopped");
}

/// The supervisor keeps a caller on one processor while it hands over a file.
#[test]
fn opening_files_leaves_a_process_and_its_children_all_their_processors() {
    let mut scene = Scene::new();
    let script = "for turn in $(seq 50); do grep Cpus_allowed: /proc/$$/status; nproc < /dev/null; done \
                  | sort -u";
    let plain = scene.plain(script);
    scene.denying(script).assert(&Vec::from_iter(plain.split_whitespace()).join(" "), &[]);
}

#[test]
fn ending_one_child_does_not_interrupt_the_signal_to_the_next() {
    let script = "for round in $(seq 40); do
        pids=; for job in 1 2 3 4; do attempt pause & pids=\"$pids $!\"; done
        kill -KILL $pids || echo missed; wait
    done; echo done";
    Scene::new().denying(script).assert("done", &[]);
}
