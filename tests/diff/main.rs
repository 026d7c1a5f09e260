//! `myclaw diff`, through the real programs.

#[path = "../support/mod.rs"]
mod support;

mod agent;
mod output;

use serde_json::json;

use self::support::{Daemon, Finished, Sandbox, own_sender, request, run, with};

struct Scene {
    _daemon: Daemon,
    sandbox: Sandbox,
}

impl Scene {
    /// A repository in which `script` has run, with all that it made committed.
    fn new(script: &str) -> Self {
        let sandbox = Sandbox::quick("[tutor]\nafter = 1000");
        let scene = Self { _daemon: sandbox.daemon(), sandbox };
        scene.sh(&format!("git init -q\n{script}\ngit add -A\ngit commit -qm 1 --allow-empty"));
        scene
    }

    fn shell(&self, script: &str) -> Finished {
        let mut command = self.sandbox.program("sh");
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "Ada");
            command.env(format!("GIT_{role}_EMAIL"), "ada@example.org");
        }
        run(command.args(["-ec", script]))
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.shell(script).success()
    }

    /// One turn in `folder`, in which `work` may change the whole project. Its trace's id begins
    /// with `number` and `ace`.
    fn turn(&self, number: u8, folder: &str, work: impl FnOnce()) {
        let fields = json!({
            "sender": own_sender(), "cwd": self.sandbox.path(folder), "tool_name": "Bash",
            "args": { "command": "./work" }, "turn_label": format!("prompt {number}"),
            "trace_id": format!("{number}ace0000-0000-4000-8000-000000000000"),
        });
        let mut agent = self.sandbox.agent();
        let asked = agent.ask(with(request("shell_run:any"), fields));
        self.sandbox.approver().approve(&asked.id);
        assert_eq!(agent.verdict(&asked)["granted"], true);
        work();
        agent.call("finish", json!({ "request_id": asked.id, "outcome": "ok" })).unwrap();
    }

    fn turn_of(&self, number: u8, script: &str) {
        self.turn(number, "~/project", || drop(self.sh(script)));
    }

    /// Runs `script` confined, as the one turn that `myclaw run` makes.
    fn confined_turn(&self, script: &str) {
        let mut command = self.sandbox.myclaw(&["run", "--", "sh", "-ec", "eval \"$SCRIPT\""]);
        let mut running = support::Running::spawn(command.env("SCRIPT", script));
        let mut approver = self.sandbox.approver();
        let request_id = approver.next_pending();
        approver.approve(&request_id);
        running.finish().success();
    }

    #[track_caller]
    fn diff(&self, args: &[&str]) -> String {
        self.sandbox.run(&[&["diff"], args].concat()).success()
    }
}
