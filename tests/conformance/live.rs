//! A real daemon, with an agent and an approver connected to it.

use serde_json::{Value, json};

use crate::support::{Asked, Connection, Daemon, Sandbox, request, with};

pub const CLASS: &str = "deploy:staging";

pub struct Live {
    pub agent: Connection,
    pub approver: Connection,
    pub daemon: Option<Daemon>,
    pub sandbox: Sandbox,
}

impl Live {
    /// With no reading pause.
    pub fn new() -> Self {
        Self::on(Sandbox::quick(""))
    }

    pub fn on(sandbox: Sandbox) -> Self {
        let daemon = Some(sandbox.daemon());
        Self { agent: sandbox.agent(), approver: sandbox.approver(), daemon, sandbox }
    }

    /// Kills the daemon, starts another, and connects again.
    pub fn restart(&mut self) {
        self.daemon = None;
        self.daemon = Some(self.sandbox.daemon());
        (self.agent, self.approver) = (self.sandbox.agent(), self.sandbox.approver());
    }

    /// Sends a request that has to wait for a person.
    #[track_caller]
    pub fn pend(&mut self, request: Value) -> Asked {
        let asked = self.agent.ask(request.clone());
        assert!(asked.is_waiting, "{request} got {:?}", self.agent.reply(asked.call));
        asked
    }

    /// The verdict of a request that must not wait for a person.
    #[track_caller]
    pub fn at_once(&mut self, request: Value) -> Value {
        let asked = self.agent.ask(request.clone());
        assert!(!asked.is_waiting, "{request} waits: {:#}", self.approver.show(&asked.id));
        self.agent.verdict(&asked)
    }

    /// Sends a request that has to wait, and gives the result of `show`.
    #[track_caller]
    pub fn show(&mut self, request: Value) -> Value {
        let asked = self.pend(request);
        self.approver.show(&asked.id)
    }

    /// Sends a request that has to wait, answers it, and gives the agent's verdict.
    #[track_caller]
    pub fn settle(&mut self, request: Value, choice: &str) -> Value {
        let asked = self.pend(request);
        self.approver.answer(&asked.id, json!({ "choice": choice }));
        self.agent.verdict(&asked)
    }

    /// Asserts that a request waits, that its card offers no batch and says why, and that the
    /// daemon refuses the choice. Gives the card.
    #[track_caller]
    pub fn assert_no_batch(&mut self, request: Value) -> Value {
        let mut shown = self.show(request.clone());
        assert_eq!(shown["choices"], json!(["approve", "deny"]), "{request}");
        assert!(shown["card"]["no_batch"].is_string(), "{shown:#}");
        let refusal = self.approver.decide(&shown, json!({ "choice": "batch" })).unwrap_err();
        assert_eq!(refusal.kind, "no_batch", "{request}");
        shown["card"].take()
    }

    /// A request about files, made in the project.
    pub fn files(&self, class: &str, args: Value) -> Value {
        let fields =
            json!({ "args": args, "reversibility": "reversible", "cwd": self.sandbox.project });
        with(request(class), fields)
    }

    pub fn write(&self, class: &str, path: &str) -> Value {
        self.files(class, json!({ "path": path }))
    }

    /// A request to run shell text in the project, which claims to be of `class`.
    pub fn shell(&self, class: &str, command: &str) -> Value {
        with(request(class), json!({ "args": { "command": command }, "cwd": self.sandbox.project }))
    }

    /// The absolute spelling of a path in the sandbox.
    pub fn path(&self, path: &str) -> String {
        self.sandbox.path(path).display().to_string()
    }

    /// Makes a symlink, and the folders above it.
    pub fn link(&self, link: &str, target: &str) {
        let link = self.sandbox.path(link);
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        let _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(self.sandbox.path(target), link).unwrap();
    }
}

/// An ordinary request with some fields changed.
pub fn plain(changes: Value) -> Value {
    with(request(CLASS), changes)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// The milliseconds from one RFC 3339 time to another.
pub fn between(from: &Value, to: &Value) -> i64 {
    let time = |value| chrono::DateTime::parse_from_rfc3339(text(value)).unwrap();
    (time(to) - time(from)).num_milliseconds()
}
