//! A project with the clients' programs in it, and a person who lets it connect.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::servers::{Postgres, postgres_programs};
use crate::support::{Connection, Daemon, Running, Sandbox, eventually, run};

/// What the person says with each denial.
pub const REASON: &str = "those are my orders";

pub struct Scene {
    pub approver: Connection,
    _daemon: Daemon,
    pub sandbox: Sandbox,
    pub variables: Vec<(&'static str, String)>,
}

/// What came of a command.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// The guard's cards: each a database or a class, with any statement after it.
    pub held: Vec<String>,
    /// The classes of all cards.
    pub classes: Vec<String>,
}

impl Ran {
    /// Asserts that it succeeded with no card of the guard's, and gives its output.
    #[track_caller]
    pub fn unheld(self) -> String {
        assert!(self.code == 0 && self.held.is_empty(), "{self:#?}");
        self.stdout
    }

    /// Asserts that it got one such card, and that the client told of the denial.
    #[track_caller]
    pub fn denied(&self, card: &str) {
        let own_lines = self.stdout.lines().chain(self.stderr.lines());
        let mut own_lines = own_lines.filter(|line| !line.starts_with("myclaw:"));
        let is_told = own_lines.any(|line| line.contains("did not let") && line.contains(REASON));
        assert!(
            is_told && matches!(&self.held[..], [held] if held.starts_with(card)),
            "not {card}: {self:#?}"
        );
    }
}

impl Scene {
    pub fn new() -> Self {
        let sandbox = Sandbox::quick("[tutor]\nafter = 1000\n");
        let clients = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/databases/clients/.");
        run(sandbox.program("cp").arg("-r").arg(clients).arg(".")).success();
        let daemon = sandbox.daemon();
        Self { approver: sandbox.approver(), _daemon: daemon, sandbox, variables: Vec::new() }
    }

    /// With the database `shop`, whose table `orders` has three rows.
    pub fn with_postgres() -> (Self, Postgres) {
        let (mut scene, server) = (Self::new(), Postgres::start());
        server.sql("postgres", "CREATE DATABASE shop");
        server.sql("shop", "CREATE TABLE orders (id int PRIMARY KEY, note text)");
        server.sql("shop", "INSERT INTO orders VALUES (1, 'a'), (2, 'b'), (3, 'c')");
        let fixed = [("PGHOST", "localhost"), ("PGUSER", "ada"), ("PGDATABASE", "shop")];
        scene.variables.extend(fixed.map(|(name, value)| (name, value.to_owned())));
        scene.variables.push(("PGPORT", server.port.to_string()));
        (scene, server)
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/databases");
        let node = which::which("node").unwrap().canonicalize().unwrap().with_file_name("");
        let mut command = self.sandbox.program(words[0]);
        let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap();
        let folders = [tools.join("bin"), postgres_programs(), node, path.into()];
        let path = Vec::from_iter(folders.iter().map(|folder| folder.to_str().unwrap())).join(":");
        command
            .args(&words[1..])
            .env("PATH", path)
            .env("NODE_PATH", tools.join("lib/node_modules"));
        command.envs(self.variables.iter().map(|(name, value)| (name, value)));
        command
    }

    /// Runs `script` with no myclaw, and gives its output.
    #[track_caller]
    pub fn plain(&self, script: &str) -> String {
        run(&mut self.command(&["sh", "-ec", script])).success()
    }

    /// Starts `script` confined, where the policy cannot read it.
    pub fn start(&self, script: &str) -> Running {
        self.sandbox.write("run.sh", "eval \"$SCRIPT\"");
        Running::spawn(
            self.command(&["myclaw", "run", "--", "sh", "-e", "run.sh"]).env("SCRIPT", script),
        )
    }

    /// Runs `script` confined, and denies what the guard holds.
    pub fn denying(&mut self, script: &str) -> Ran {
        self.attend(self.start(script), "deny")
    }

    /// Answers the guard's cards with `choice`, and approves the others, until the command ends.
    pub fn attend(&mut self, mut running: Running, choice: &str) -> Ran {
        running.close_input();
        let (mut held, mut classes) = (Vec::new(), Vec::new());
        eventually("the command to end", || {
            for request in self.pending() {
                let request_id = request["request_id"].as_str().unwrap();
                let class = request["effect_class"].as_str().unwrap();
                classes.push(class.to_owned());
                if !class.starts_with("db_") {
                    self.approver.approve(request_id);
                    continue;
                }
                held.push(match self.statement(request_id) {
                    Some(statement) => {
                        format!("{}: {statement}", class.rsplit('/').next().unwrap())
                    }
                    None => class.to_owned(),
                });
                let reason = (choice == "deny").then_some(REASON);
                self.approver.answer(request_id, json!({ "choice": choice, "reason": reason }));
            }
            (!running.is_running()).then_some(())
        });
        let finished = running.finish();
        Ran { code: finished.code, stdout: finished.stdout, stderr: finished.stderr, held, classes }
    }

    pub fn pending(&mut self) -> Vec<Value> {
        serde_json::from_value(self.approver.call("pending", json!({})).unwrap()).unwrap()
    }

    fn statement(&self, request_id: &str) -> Option<String> {
        let shown = self.sandbox.run_ledger(&["log", "--json"]).success();
        let events = shown.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let mut own = events.filter(|event| event["request_id"] == request_id);
        own.find_map(|event| Some(event["details"]["args"]["statement"].as_str()?.to_owned()))
    }
}
