//! Secrets that are sent through a real daemon.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::made_up::{Alphabet, seeded, stretches};
use crate::spellings::{IN_COMMANDS, IN_FILES, written};
use crate::support::{Connection, Daemon, Sandbox, request, with};

/// This many secrets go into one request, so that the test takes few commits.
const SECRETS_PER_REQUEST: usize = 25;

/// A daemon that logs all it can, and every secret that it has been sent.
struct Trial {
    agent: Connection,
    approver: Connection,
    daemon: Daemon,
    /// What the daemon has told approvers.
    said: String,
    /// Each secret with the text that it was in.
    sent: Vec<(String, String)>,
    sandbox: Sandbox,
}

impl Trial {
    fn new() -> Self {
        let sandbox = Sandbox::quick("[tutor]\nafter = 1000\n");
        let daemon = Daemon::start(sandbox.myclaw(&["daemon"]).env("MYCLAW_LOG", "trace"));
        let (agent, approver) = (sandbox.agent(), sandbox.approver());
        Self { agent, approver, daemon, said: String::new(), sent: Vec::new(), sandbox }
    }

    /// The texts of `cases`, a few to a string, one after the other.
    fn bundles(&mut self, cases: Vec<(String, String)>) -> Vec<String> {
        let bundle = |cases: &[(String, String)]| {
            cases.iter().map(|(text, _)| format!("{text}\n")).collect::<String>()
        };
        let bundles = cases.chunks(SECRETS_PER_REQUEST).map(bundle).collect();
        self.sent.extend(cases);
        bundles
    }

    fn in_project(&self, class: &str, fields: Value) -> Value {
        with(with(request(class), json!({ "cwd": self.sandbox.project })), fields)
    }

    /// Sends a request that a person sees, and gives the answer.
    fn seen(&mut self, request: Value, answer: Value) -> String {
        let asked = self.agent.ask(request);
        assert!(asked.is_waiting);
        let pending = self.approver.call("pending", json!({})).unwrap();
        self.said += &json!([self.approver.show(&asked.id), pending]).to_string();
        self.said += &self.approver.answer(&asked.id, answer).to_string();
        asked.id
    }

    /// Sends a request that a batch covers.
    fn unseen(&mut self, request: Value) -> String {
        let asked = self.agent.ask(request);
        assert!(!asked.is_waiting, "{:#}", self.approver.show(&asked.id));
        assert_eq!(self.agent.verdict(&asked)["via"], "batch");
        asked.id
    }

    fn finish(&mut self, request_id: &str, message: &str) {
        let report = json!({ "request_id": request_id, "outcome": "failed", "message": message });
        self.agent.call("finish", report).unwrap();
    }

    /// Stops the daemon, and searches its log and all its files but undo's copies.
    fn assert_no_leak(self) {
        let mut places = vec![("the log".to_owned(), self.daemon.stop().into_bytes())];
        places.push(("a card".to_owned(), self.said.into_bytes()));
        places
            .push(("the events".to_owned(), json!(self.sandbox.events()).to_string().into_bytes()));
        let files = walkdir::WalkDir::new(&self.sandbox.state).into_iter();
        for file in files.filter_entry(|file| file.file_name() != "undo").map(Result::unwrap) {
            places.extend(
                std::fs::read(file.path()).map(|bytes| (file.path().display().to_string(), bytes)),
            );
        }
        assert!(places.iter().any(|(name, bytes)| name.ends_with("mirror") && !bytes.is_empty()));
        // Eight digits would be in some id, time or digest by chance.
        let mut sought = HashMap::new();
        for (text, secret) in &self.sent {
            let length = if secret.bytes().all(|byte| byte.is_ascii_hexdigit()) { 16 } else { 8 };
            for stretch in stretches(secret, length) {
                let start: [u8; 8] = stretch.as_bytes()[..8].try_into().unwrap();
                sought.insert(start, (stretch, text));
            }
        }
        for (name, bytes) in &places {
            for (at, start) in bytes.windows(8).enumerate().filter(|(_, start)| start[0] != 0) {
                let found = sought
                    .get(start)
                    .filter(|(stretch, _)| bytes[at..].starts_with(stretch.as_bytes()));
                assert_eq!(found, None, "in {name}");
            }
        }
    }
}

#[test]
fn no_secret_in_a_command_is_kept() {
    let (mut trial, mut random) = (Trial::new(), seeded());
    for command in trial.bundles(written(IN_COMMANDS, &mut random)) {
        let fields = json!({ "args": { "command": command }, "summary": command });
        trial.seen(trial.in_project("shell_run:tool", fields), json!({ "choice": "deny" }));
    }
    trial.seen(request("deploy:staging"), json!({ "choice": "batch" }));
    for command in trial.bundles(written(IN_COMMANDS, &mut random)) {
        trial.unseen(trial.in_project("deploy:staging", json!({ "args": { "command": command } })));
    }
    trial.assert_no_leak();
}

#[test]
fn no_secret_in_a_file_is_kept() {
    let (mut trial, mut random) = (Trial::new(), seeded());
    let edit = |trial: &Trial, index: usize, text: &str| {
        let args = match index % 3 {
            0 => json!({ "path": "new.txt", "content": text }),
            1 => json!({ "path": "old.txt", "old_string": text, "new_string": "x" }),
            _ => json!({ "path": "old.txt", "content": "x" }),
        };
        trial.sandbox.write("old.txt", text);
        trial.in_project(
            "fs_write:~/project/*",
            json!({ "args": args, "reversibility": "reversible" }),
        )
    };
    for (index, text) in trial.bundles(written(IN_FILES, &mut random)).iter().enumerate() {
        trial.seen(edit(&trial, index, text), json!({ "choice": "approve" }));
    }
    trial.seen(edit(&trial, 0, "x"), json!({ "choice": "batch" }));
    for (index, text) in trial.bundles(written(IN_FILES, &mut random)).iter().enumerate() {
        trial.unseen(edit(&trial, index, text));
    }
    trial.assert_no_leak();
}

#[test]
fn no_secret_in_a_summary_a_reason_a_class_a_report_or_an_error_is_kept() {
    let (mut trial, mut random) = (Trial::new(), seeded());
    for alphabet in crate::made_up::ALPHABETS {
        let mut text = || {
            let secret = alphabet.secret(&mut random);
            let text = format!("password='{secret}'");
            trial.sent.push((text.clone(), secret));
            text
        };
        let [summary, tool, scope, why, reason, message, field, label] =
            std::array::from_fn(|_| text());
        let fields = json!({ "summary": summary, "tool_name": tool, "no_batch": why, "turn_label": label, "subagent": label });
        let asked = with(request(&format!("deploy:{scope}")), fields);
        trial.seen(asked, json!({ "choice": "deny", "reason": reason }));
        let granted = trial.seen(request("deploy:staging"), json!({ "choice": "approve" }));
        trial.finish(&granted, &message);
        let refused =
            trial.agent.call("request", with(request("deploy:staging"), json!({ "risk": field })));
        trial.said += &refused.unwrap_err().message;
    }
    trial.assert_no_leak();
}

#[test]
fn a_secret_that_only_the_arguments_give_away_is_not_kept_elsewhere() {
    let (mut trial, mut random) = (Trial::new(), seeded());
    let secret = Alphabet::Lower.secret(&mut random)[..12].to_owned();
    let command = format!("frobnicate --password {secret}");
    let fields =
        json!({ "args": { "command": command }, "summary": format!("log in with {secret}") });
    trial.sent.push((command, secret));
    trial.seen(trial.in_project("shell_run:frobnicate", fields), json!({ "choice": "deny" }));
    trial.assert_no_leak();
}

#[test]
fn what_a_write_replaces_is_not_kept_though_nothing_marks_it_as_secret() {
    let (mut trial, mut random) = (Trial::new(), seeded());
    for (path, is_seen) in
        [("passwords.txt", true), ("passwords.txt", false), ("terraform.tfvars", false)]
    {
        let secret = Alphabet::Alphanumeric.secret(&mut random);
        trial.sandbox.write(path, format!("bank {secret}\n"));
        let fields =
            json!({ "args": { "path": path, "content": "x" }, "reversibility": "reversible" });
        let write = trial.in_project("fs_write:~/project/*", fields);
        let id = if is_seen {
            trial.seen(write, json!({ "choice": "batch" }))
        } else {
            trial.unseen(write)
        };
        trial.sandbox.write(path, "x");
        trial.finish(&id, "");
        trial.sent.push((path.to_owned(), secret));
    }
    // The person who decides does see what would be lost.
    trial.said.clear();
    trial.assert_no_leak();
}
