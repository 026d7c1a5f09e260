//! Starting and stopping the daemon, and failing closed without one.

use std::os::unix::fs::PermissionsExt;

use myclaw::home::{Holder, Home};
use serde_json::json;

use crate::live::{CLASS, Live};
use crate::support::{Running, Sandbox, assert_contains, request, run};

const TOUCH: [&str; 4] = ["run", "--", "touch", "hello.txt"];

#[test]
fn a_client_starts_the_daemon_detached_and_with_a_clean_environment() {
    let sandbox = Sandbox::new();
    run(sandbox.myclaw(&["approvals", "list"]).env("API_KEY", "of the agent")).success();
    let environment = std::fs::read(format!("/proc/{}/environ", sandbox.daemon_pid().unwrap()));
    assert!(!String::from_utf8_lossy(&environment.unwrap()).contains("API_KEY"));
}

#[test]
fn clients_that_start_together_share_one_daemon() {
    let sandbox = Sandbox::new();
    let clients: Vec<_> = (0..5).map(|_| sandbox.spawn(&["approvals", "list"])).collect();
    clients.into_iter().for_each(|mut client| drop(client.finish().success()));
    let starts = sandbox.events().into_iter().filter(|event| event["kind"] == "daemon_started");
    assert_eq!(starts.count(), 1);
}

#[test]
fn with_no_daemon_on_a_named_socket_the_action_does_not_run_and_none_is_started() {
    let sandbox = Sandbox::new();
    let finished = run(sandbox.myclaw(&TOUCH).env("MYCLAW_SOCKET", sandbox.root.join("none.sock")));
    assert_contains(finished.failure(), "none.sock");
    assert_eq!((sandbox.read("hello.txt"), sandbox.daemon_pid()), (None, None));
}

#[test]
fn no_daemon_starts_while_a_repair_holds_the_lock() {
    let sandbox = Sandbox::new();
    let _lock = Home::at(&sandbox.state).lock(Holder::Repair).unwrap();
    assert_contains(sandbox.run(&TOUCH).failure(), "repair");
    assert_eq!(sandbox.read("hello.txt"), None);
}

#[test]
fn the_home_is_private_to_its_owner() {
    let mut live = Live::new();
    live.sandbox.write("file", "text");
    live.settle(live.write("fs_write:~/project/*", "file"), "approve");
    for entry in walkdir::WalkDir::new(&live.sandbox.state).into_iter().map(Result::unwrap) {
        let Ok(found) = entry.path().metadata() else { continue };
        let is_private = found.permissions().mode() & 0o077 == 0;
        assert!(is_private || entry.file_name() == "config.toml", "{entry:?}");
    }
}

#[test]
fn without_myclaw_home_the_xdg_folders_are_used() {
    let sandbox = Sandbox::new();
    sandbox.write("~/.config/myclaw/config.toml", "[policy]\nnever = [\"deploy:*\"]");
    let _daemon =
        crate::support::Daemon::start(sandbox.myclaw(&["daemon"]).env_remove("MYCLAW_HOME"));
    let mut agent =
        crate::support::Connection::open(sandbox.path("~/.local/state/myclaw/agent.sock"));
    assert_eq!(agent.call("request", request(CLASS)).unwrap()["via"], "never_list");
}

#[test]
fn sigterm_stops_the_daemon_cleanly_and_keeps_what_is_pending() {
    let mut live = Live::new();
    let asked = live.pend(request(CLASS));
    live.daemon.take().unwrap().stop();
    assert!(!live.sandbox.state.join("agent.sock").exists());
    assert!(live.agent.receive(|message| message.get("result").is_some()).is_none());
    live.restart();
    assert_eq!(live.approver.pending_ids(), [asked.id]);
}

#[test]
fn clients_reconnect_by_themselves() {
    let mut live = Live::new();
    let mut client = Running::spawn(&mut live.sandbox.myclaw(&TOUCH));
    let id = live.approver.next_pending();
    live.daemon = None;
    live.sandbox.wait_for_pending(1);
    assert_eq!(
        live.sandbox.approver().answer(&id, json!({ "choice": "approve" }))["granted"],
        true
    );
    client.finish().success();
    assert!(live.sandbox.read("hello.txt").is_some());
}
