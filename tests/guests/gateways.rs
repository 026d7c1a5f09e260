//! The real `run`, `request` and `hook`, with `MYCLAW_SOCKET` as their only way to the owner.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::Site;
use crate::support::{Pty, Running, assert_contains, binary, run, run_with_input};

/// The guest's side: a home of its own, and a way to start programs there.
pub struct Visitor<'a> {
    pub site: &'a Site,
    pub home: PathBuf,
    pub myclaw: PathBuf,
    pub socket: PathBuf,
    /// What every command is run under.
    pub wrapper: Vec<String>,
}

impl<'a> Visitor<'a> {
    pub fn new(site: &'a Site) -> Self {
        let home = site.owner.root.join("visitor");
        std::fs::create_dir_all(home.join("work")).unwrap();
        let (myclaw, socket) = (binary("myclaw"), site.socket("box"));
        Self { site, home, myclaw, socket, wrapper: vec!["env".to_owned()] }
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.site.owner.program(&self.wrapper[0]);
        command.args(&self.wrapper[1..]).arg(program).current_dir(self.home.join("work"));
        command.env("HOME", &self.home).env("MYCLAW_HOME", self.home.join("state"));
        command.env("MYCLAW_SOCKET", &self.socket);
        command
    }

    pub fn myclaw(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.myclaw);
        command.args(args);
        command
    }

    /// Starts a command, and has the owner answer the request that it makes.
    fn answered(&self, args: &[&str], input: &str, answer: Value) -> crate::support::Finished {
        let mut approver = self.site.owner.approver();
        let mut running = Running::spawn(&mut self.myclaw(args));
        running.write(input);
        running.close_input();
        let id = approver.next_pending();
        assert!(approver.show(&id)["card"]["sender"].as_str().unwrap().starts_with("box:"));
        approver.answer(&id, answer);
        running.finish()
    }

    /// Uses each gateway, and expects it to work as it does for the owner.
    pub fn use_every_gateway(&self) {
        let (batch, deny) = (json!({ "choice": "batch" }), json!({ "choice": "deny" }));
        let exists = |name: &str| self.home.join("work").join(name).exists();
        assert_eq!(self.answered(&["run", "touch", "denied"], "", deny.clone()).code, 77);
        self.answered(&["run", "touch", "approved"], "", batch.clone()).success();
        let batched = run(&mut self.myclaw(&["run", "touch", "batched"]));
        assert_eq!((batched.code, &*batched.stderr), (0, ""));
        assert_eq!(["denied", "approved", "batched"].map(exists), [false, true, true]);

        let ask = ["request", "--tool=deploy", "--class=deploy:staging", "--summary=Ship it"];
        assert_eq!(self.answered(&ask, "", json!({ "choice": "approve" })).json()["granted"], true);

        let event = |name: &str, id: &str, command: &str| {
            let event = json!({
                "hook_event_name": name, "session_id": "s", "tool_use_id": id,
                "cwd": self.home.join("work"), "permission_mode": "default",
                "tool_name": "Bash", "tool_input": { "command": command }, "tool_response": {},
            });
            event.to_string()
        };
        let hook = ["hook", "claude"];
        let decision = |finished: crate::support::Finished| {
            finished.json()["hookSpecificOutput"]["permissionDecision"].take()
        };
        assert_eq!(
            decision(self.answered(&hook, &event("PreToolUse", "1", "npm test"), batch)),
            "allow"
        );
        let again = run_with_input(&mut self.myclaw(&hook), event("PreToolUse", "2", "npm test"));
        assert_eq!(decision(again), "allow");
        run_with_input(&mut self.myclaw(&hook), event("PostToolUse", "2", "npm test")).success();
        assert_eq!(self.site.owner.events().last().unwrap()["kind"], "finished");
        let denied = self.answered(&hook, &event("PreToolUse", "3", "git push"), deny);
        assert!(denied.code == 2 || decision(denied) == "deny");
        assert!(!self.home.join("state/ledger").exists(), "the guest started a daemon of its own");
    }

    /// The daemon knows none of a guest's processes, so `run` has to end its command itself.
    pub fn is_stopped_by_the_owners_undo(&self) {
        let mut approver = self.site.owner.approver();
        let script = "echo started; exec sleep 1000";
        let mut running = Running::spawn(&mut self.myclaw(&["run", "sh", "-c", script]));
        let id = approver.next_pending();
        approver.approve(&id);
        running.wait_for_stdout("started");
        let result = approver.call("undo", json!({ "trace_id": id, "confirm": "yes" })).unwrap();
        assert_contains(result["message"].as_str().unwrap().to_lowercase(), "stopped");
        assert_contains(running.finish().failure(), "stopped by an undo");
    }
}

#[test]
fn every_gateway_works_through_a_guest_socket() {
    let site = Site::new();
    let _daemon = site.owner.daemon();
    Visitor::new(&site).use_every_gateway();
}

#[test]
fn the_owners_undo_stops_a_guests_command() {
    let site = Site::new();
    let _daemon = site.owner.daemon();
    Visitor::new(&site).is_stopped_by_the_owners_undo();
}

#[test]
fn a_guest_with_a_terminal_is_not_offered_its_own_card() {
    let site = Site::new();
    let _daemon = site.owner.daemon();
    let visitor = Visitor::new(&site);
    let mut terminal = Pty::spawn(visitor.myclaw(&["run", "touch", "file"]), 200, 50);
    let screen = terminal.wait_for("waits for approval");
    assert!(!screen.contains("[y/N]") && !screen.contains("cannot"), "{screen}");
    site.owner.approver().approve(&site.owner.wait_for_pending(1)[0]);
    assert_eq!(terminal.wait(), 0);
}

#[test]
fn with_no_daemon_a_guest_starts_none_and_runs_nothing() {
    let site = Site::new();
    let visitor = Visitor::new(&site);
    let refusal = run(&mut visitor.myclaw(&["run", "touch", "file"])).failure();
    assert_contains(refusal, "no daemon is listening");
    assert!(!visitor.home.join("work/file").exists());
    assert!(!visitor.home.join("state/ledger").exists());
}

#[test]
fn a_guest_that_waits_outlasts_a_restart() {
    let site = Site::new();
    let daemon = site.owner.daemon();
    let visitor = Visitor::new(&site);
    let mut running = Running::spawn(&mut visitor.myclaw(&["run", "touch", "file"]));
    let pending = site.owner.wait_for_pending(1);
    daemon.kill();
    let _daemon = site.owner.daemon();
    site.owner.approver().approve(&pending[0]);
    running.finish().success();
    assert!(visitor.home.join("work/file").exists());
}
