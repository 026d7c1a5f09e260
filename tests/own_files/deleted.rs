//! The state folder, or only the sockets, are deleted under a running daemon.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;

use crate::support::{
    Connection, NO_PAUSE, Sandbox, assert_contains, eventually, is_alive, request, send_signal,
};

/// Every entry of `folder`, with its content if it is a file.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
}

#[test]
fn a_daemon_whose_folder_is_deleted_or_moved_ends() {
    let delete: fn(&Path) = |state| fs::remove_dir_all(state).unwrap();
    for take_away in [delete, |state| fs::rename(state, state.with_extension("old")).unwrap()] {
        let sandbox = Sandbox::quick("");
        let daemon = sandbox.daemon();
        take_away(&sandbox.state);
        eventually("the daemon to end", || (!is_alive(daemon.pid())).then_some(()));
        eventually("its reason", || daemon.log().contains("was deleted or moved").then_some(()));
        assert!(!sandbox.state.exists());
    }
}

#[test]
fn it_writes_and_removes_nothing_in_the_new_home() {
    for signal in [None, Some(Signal::SIGTERM)] {
        let sandbox = Sandbox::quick("");
        let old = sandbox.daemon();
        // It then owes the ledger a checkpoint.
        assert!(sandbox.agent().ask(request("deploy:staging")).is_waiting);
        // Both daemons are held still, so that the old one first looks when the new home is there.
        send_signal(old.pid(), Signal::SIGSTOP);
        fs::remove_dir_all(&sandbox.state).unwrap();
        let new = sandbox.daemon();
        send_signal(new.pid(), Signal::SIGSTOP);
        let is_still = |task: std::io::Result<fs::DirEntry>| {
            fs::read_to_string(task.unwrap().path().join("stat")).unwrap().contains(") T ")
        };
        let tasks = || fs::read_dir(format!("/proc/{}/task", new.pid())).unwrap();
        eventually("the new daemon to pause", || tasks().all(is_still).then_some(()));
        let before = contents(&sandbox.state);

        signal
            .into_iter()
            .chain([Signal::SIGCONT])
            .for_each(|signal| send_signal(old.pid(), signal));
        eventually("the old daemon to end", || (!is_alive(old.pid())).then_some(()));
        assert!(contents(&sandbox.state) == before);
        send_signal(new.pid(), Signal::SIGCONT);
        assert_eq!(sandbox.approver().pending_ids(), [""; 0]);
        new.stop();
        sandbox.run_ledger(&["verify"]).success();
    }
}

fn delete_sockets(sandbox: &Sandbox) {
    for name in ["agent.sock", "approver.sock"] {
        fs::remove_file(sandbox.state.join(name)).unwrap();
    }
}

#[test]
fn after_the_sockets_are_deleted_each_command_finds_the_same_daemon() {
    let sandbox = Sandbox::quick("[policy]\nnever = [\"deploy:*\"]\n");
    let daemon = sandbox.daemon();
    let pid = format!("pid {}", daemon.pid());
    delete_sockets(&sandbox);
    let asking = ["request", "--tool-name=x", "--effect-class=deploy:staging", "--summary=x"];
    assert_eq!(sandbox.run(&asking).code, 77);
    assert_eq!(sandbox.daemon_pid(), Some(daemon.pid()));
    for command in [&["doctor"][..], &["daemon", "stop"]] {
        eventually("both sockets", || {
            ["agent.sock", "approver.sock"]
                .iter()
                .all(|name| sandbox.state.join(name).exists())
                .then_some(())
        });
        delete_sockets(&sandbox);
        assert_contains(sandbox.run(command).stdout, &pid);
    }
    eventually("the daemon to end", || (!is_alive(daemon.pid())).then_some(()));
}

#[test]
fn a_guest_gets_its_socket_back_with_its_folder() {
    let sandbox = Sandbox::new();
    let socket = sandbox.root.join("box/agent.sock");
    let folder = socket.parent().unwrap();
    fs::create_dir(folder).unwrap();
    sandbox.config(&format!("{NO_PAUSE}[[guest]]\nname = \"box\"\nsocket = {socket:?}\n"));
    let _daemon = sandbox.daemon();
    for round in 0..2 {
        fs::rename(folder, folder.with_extension(round.to_string())).unwrap();
        fs::create_dir(folder).unwrap();
        let mut guest = eventually("the socket", || Connection::try_open(&socket).ok());
        assert!(guest.ask(request("deploy:staging")).is_waiting);
    }
}
