//! After an upgrade, the daemon of an earlier release is still running.
//!
//! What stands in for it is today's daemon with the first release's note in the lock file, which is
//! all that a client goes by. `MYCLAW_OLDER` names a real earlier `myclaw` to run in its place.

use std::fs;

use serde_json::json;

use crate::support::{Daemon, Sandbox, eventually, is_alive, request};

/// Starts a daemon whose note in the lock file ends with `version`.
fn daemon_of(sandbox: &Sandbox, version: &str) -> Daemon {
    if let Some(program) = std::env::var_os("MYCLAW_OLDER").filter(|_| version.is_empty()) {
        return Daemon::start(sandbox.program(program).arg("daemon"));
    }
    let daemon = sandbox.daemon();
    fs::write(sandbox.state.join("lock"), format!("daemon {}\n{version}", daemon.pid())).unwrap();
    daemon
}

fn starts(sandbox: &Sandbox) -> usize {
    sandbox.events().iter().filter(|event| event["kind"] == "daemon_started").count()
}

#[test]
fn clients_replace_an_older_daemon_once_and_nothing_is_lost() {
    for version in ["", "0.0.9\n"] {
        let sandbox = Sandbox::quick("");
        let older = daemon_of(&sandbox, version);
        let (mut agent, mut approver) = (sandbox.agent(), sandbox.approver());
        let batched = agent.ask(request("deploy:staging"));
        approver.batch(&batched.id);
        let mut waiting = request("mail_send:@ada");
        waiting["request_id"] = json!(agent.ask(waiting.clone()).id);

        let clients: Vec<_> = (0..4).map(|_| sandbox.spawn(&["approvals", "list"])).collect();
        for mut client in clients {
            assert!(client.finish().success().contains("deploy:staging"));
        }
        eventually("the older daemon to end", || (!is_alive(older.pid())).then_some(()));
        assert_eq!(starts(&sandbox), 2);
        let mut agent = sandbox.agent();
        let again = agent.ask(waiting);
        sandbox.approver().approve(&again.id);
        assert_eq!(agent.verdict(&again)["granted"], true);
        assert_eq!(sandbox.kinds_of(&again.id), ["pending", "granted"]);
        assert_eq!(agent.call("request", request("deploy:staging")).unwrap()["via"], "batch");
        sandbox.run(&["daemon", "stop"]).success();
        sandbox.run_ledger(&["verify"]).success();
    }
}

#[test]
fn a_daemon_in_the_foreground_takes_over_too() {
    let sandbox = Sandbox::quick("");
    let _older = daemon_of(&sandbox, "");
    let newer = sandbox.daemon();
    assert_eq!(sandbox.daemon_pid(), Some(newer.pid()));
}

#[test]
fn a_newer_daemon_is_left_alone_and_so_is_any_by_a_command_that_starts_none() {
    for (version, command) in [("99.0.0\n", &["approvals", "list"][..]), ("0.0.9\n", &["status"])] {
        let sandbox = Sandbox::quick("");
        let daemon = daemon_of(&sandbox, version);
        sandbox.run(command).success();
        assert_eq!((sandbox.daemon_pid(), starts(&sandbox)), (Some(daemon.pid()), 1));
    }
}
