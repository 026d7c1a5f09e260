//! A daemon with an agent and an approver, for tests that go through the sockets.

use serde_json::{Value, json};

use crate::rig::GIT_SETTINGS;
use crate::support::{
    Connection, Daemon, Running, Sandbox, eventually, own_sender, request, run, with,
};

pub const TRACE: &str = "7ace0000-0000-4000-8000-000000000000";

pub struct Scene {
    pub agent: Connection,
    pub approver: Connection,
    daemon: Option<Daemon>,
    pub sandbox: Sandbox,
}

impl Scene {
    pub fn new() -> Self {
        Self::with("")
    }

    /// A scene in which `myclaw run` confines nothing.
    pub fn unconfined() -> Self {
        Self::with("[confine]\nenabled = false")
    }

    pub fn with(config: &str) -> Self {
        let sandbox = Sandbox::quick(&format!("[tutor]\nafter = 1000\n{config}"));
        let daemon = Some(sandbox.daemon());
        Self { agent: sandbox.agent(), approver: sandbox.approver(), daemon, sandbox }
    }

    pub fn daemon_pid(&self) -> u32 {
        self.daemon.as_ref().unwrap().pid()
    }

    /// Kills the daemon, starts another, and connects again.
    pub fn restart(&mut self) {
        self.daemon.take().unwrap().kill();
        self.daemon = Some(self.sandbox.daemon());
        (self.agent, self.approver) = (self.sandbox.agent(), self.sandbox.approver());
    }

    /// A request of the user's own, with `changes` put in.
    pub fn request(&self, class: &str, changes: Value) -> Value {
        with(
            with(request(class), json!({ "sender": own_sender(), "cwd": self.sandbox.project })),
            changes,
        )
    }

    /// A request to write `path`.
    pub fn writing(&self, path: &str, changes: Value) -> Value {
        let fields = json!({ "tool_name": "write", "args": { "path": path }, "reversibility": "reversible" });
        self.request("fs_write:~/project/*", with(fields, changes))
    }

    /// Has a request granted, and gives its id.
    pub fn grant(&mut self, request: Value) -> String {
        let asked = self.agent.ask(request);
        self.approver.approve(&asked.id);
        assert_eq!(self.agent.verdict(&asked)["granted"], true);
        asked.id
    }

    /// Like `grant`, over a connection that then ends, as a hook's does.
    pub fn grant_to_hook(&mut self, request: Value) -> String {
        let mut hook = self.sandbox.agent();
        let asked = hook.ask(request);
        self.approver.approve(&asked.id);
        assert_eq!(hook.verdict(&asked)["granted"], true);
        drop(hook);
        // The daemon reads its connections in turn, so after an answer it has seen that one end.
        self.approver.call("status", json!({})).unwrap();
        asked.id
    }

    pub fn finish(&mut self, request_id: &str) {
        self.agent.call("finish", json!({ "request_id": request_id, "outcome": "ok" })).unwrap();
    }

    /// A whole action that writes `path`.
    pub fn edit(&mut self, path: &str, content: &str, changes: Value) -> String {
        let request_id = self.grant(self.writing(path, changes));
        self.sandbox.write(path, content);
        self.finish(&request_id);
        request_id
    }

    /// Has a shell command granted that nothing confines, and gives its request's id.
    pub fn grant_command(&mut self, command: &str, changes: Value) -> String {
        let fields = json!({ "tool_name": "Bash", "args": { "command": command } });
        self.grant(self.request("shell_run:any", with(fields, changes)))
    }

    /// A whole action that runs a shell command.
    pub fn command(&mut self, command: &str, changes: Value) {
        let request_id = self.grant_command(command, changes);
        self.sh(command);
        self.finish(&request_id);
    }

    /// Runs a script in the project, as the person.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        run(self.sandbox.program("sh").envs(GIT_SETTINGS).args(["-ec", script])).success()
    }

    /// A plain `undo` on the agent socket, over a connection of its own.
    pub fn undo(&self, changes: Value) -> Value {
        self.sandbox.agent().call("undo", with(json!({ "sender": own_sender() }), changes)).unwrap()
    }

    /// An `undo` by the person, who agrees to whatever there is to do.
    pub fn undo_with_yes(&mut self, changes: Value) -> Value {
        self.approver.call("undo", with(json!({ "confirm": "yes" }), changes)).unwrap()
    }

    /// A whole action that runs `script` confined. Every card that it brings is approved.
    #[track_caller]
    pub fn confined(&mut self, trace: &str, script: &str) {
        let mut command = self.sandbox.spawn(&["run", "--trace", trace, "--", "sh", "-c", script]);
        eventually("the command's end", || {
            self.approver.pending_ids().iter().for_each(|id| drop(self.approver.approve(id)));
            (!command.is_running()).then_some(())
        });
        command.finish().success();
    }

    /// Starts `myclaw run` with these arguments, and approves it.
    pub fn start(&mut self, arguments: &[&str]) -> Running {
        let running = self.sandbox.spawn(&[&["run"], arguments].concat());
        self.approve_next();
        running
    }

    pub fn approve_next(&mut self) {
        let request_id = self.approver.next_pending();
        self.approver.approve(&request_id);
    }

    /// The numbers that a command writes to `path`, once it has written the whole line.
    pub fn pids(&self, path: &str) -> Vec<u32> {
        let line = eventually(path, || self.sandbox.read(path).filter(|text| text.ends_with('\n')));
        line.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }

    pub fn targets(&mut self) -> Vec<Value> {
        serde_json::from_value(self.approver.call("undo_targets", json!({})).unwrap()).unwrap()
    }

    /// Waits until the daemon knows of a running command's processes.
    pub fn wait_until_running(&mut self) {
        eventually("a running command", || {
            self.targets().iter().any(|target| target["running"] == 1).then_some(())
        });
    }
}

/// Checks a result's status, and that the first line of its message has `words`.
#[track_caller]
pub fn assert_first_line(result: &Value, status: &str, words: &str) {
    let first = result["message"].as_str().unwrap().lines().next().unwrap();
    assert!(
        result["status"] == status && first.contains(words),
        "not {status} with {words:?} in the first line: {result:#}"
    );
}

/// Checks a result's status, and that its message has `words`.
#[track_caller]
pub fn assert_result(result: &Value, status: &str, words: &str) {
    let message = result["message"].as_str().unwrap();
    assert!(
        result["status"] == status && message.contains(words),
        "not {status} with {words:?}: {result:#}"
    );
}
