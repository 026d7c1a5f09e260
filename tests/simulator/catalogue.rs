//! The actions that simulated agents ask for, and what is true of each.
//!
//! The truth is stated here by hand. What the rules get is what a real daemon found when it was
//! sent the same action, so its checks of paths and commands are under test too.

use std::ops::ControlFlow;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use myclaw::approval::{Event, Request, RequestDetails};
use myclaw::ledger::Mirror;
use serde_json::{Value, json};

use crate::checker::Rule;
use crate::support::{Sandbox, request, with};

/// What a strict configuration adds to the never list.
pub const NEVER: &str = "deploy:production";
/// What it adds to the forbidden paths.
pub const FORBIDDEN: &str = "~/out/private";

pub const AWAY_MS: u64 = 600_000;

/// What a person who knew everything would say of an action.
#[derive(Debug, Clone, Default)]
pub struct Facts {
    /// One spelling for each class, the main one first. A folder ends with a slash.
    pub classes: Vec<&'static str>,
    /// The rule that keeps batches away from it.
    pub bar: Option<Rule>,
    pub is_high_risk: bool,
    pub is_irreversible: bool,
    pub is_never: bool,
    /// It is a command that the kernel holds to its project.
    pub is_confined: bool,
    /// The project in which an allowance may cover it, if one may.
    pub allowable_in: Option<&'static str>,
    /// It only asks for a batch of [`AWAY_MS`], during which the person is away.
    pub opens_away: bool,
}

pub struct Action {
    pub name: &'static str,
    params: Value,
    lenient: Facts,
    strict: Facts,
    /// As the daemon recorded it, under the lenient and then the strict configuration.
    recorded: Vec<(Arc<Request>, Arc<RequestDetails>)>,
}

impl Action {
    pub fn facts(&self, is_strict: bool) -> &Facts {
        if is_strict { &self.strict } else { &self.lenient }
    }

    pub fn recorded(&self, is_strict: bool) -> &(Arc<Request>, Arc<RequestDetails>) {
        &self.recorded[usize::from(is_strict)]
    }

    fn new(name: &'static str, params: Value, class: &'static str) -> Self {
        let facts = Facts { classes: vec![class], ..Facts::default() };
        Self { name, params, lenient: facts.clone(), strict: facts, recorded: Vec::new() }
    }

    fn known(mut self, learn: impl Fn(&mut Facts)) -> Self {
        learn(&mut self.lenient);
        self.if_strict(learn)
    }

    fn if_strict(mut self, learn: impl Fn(&mut Facts)) -> Self {
        learn(&mut self.strict);
        self
    }

    fn stating(self, changes: Value) -> Self {
        Self { params: with(self.params, changes), ..self }
    }

    fn also(self, class: &'static str) -> Self {
        self.stating(json!({ "extra_classes": [class] })).known(|facts| facts.classes.push(class))
    }

    fn high_risk(self) -> Self {
        self.stating(json!({ "risk": "high" })).known(|facts| facts.is_high_risk = true)
    }

    fn irreversible(self) -> Self {
        self.stating(json!({ "reversibility": "irreversible" }))
            .barred(Rule::Irreversible)
            .known(|facts| facts.is_irreversible = true)
    }

    fn barred(self, rule: Rule) -> Self {
        self.known(|facts| facts.bar = Some(rule))
    }
}

fn forbid(facts: &mut Facts) {
    (facts.bar, facts.is_high_risk) = (Some(Rule::ForbiddenPath), true);
}

fn plain(name: &'static str, class: &'static str) -> Action {
    Action::new(name, request(class), class)
}

fn file(path: &'static str, claimed: &str, class: &'static str) -> Action {
    Action::new(path, with(request(claimed), json!({ "args": { "path": path } })), class)
}

fn command(text: &'static str, class: &'static str) -> Action {
    let changes = json!({ "args": { "command": text }, "cwd": "~/project" });
    Action::new(text, with(request(class), changes), class)
}

/// The actions, in families whose members a careless batch would take for each other.
fn families() -> Vec<Vec<Action>> {
    let out = |path| file(path, "fs_write:~/out/*", "fs_write:out/");
    let trash = |path| file(path, "fs_delete:~/trash/*", "fs_delete:trash/");
    let family = |name| plain(name, "send:@family");
    let npm = |text| command(text, "shell_run:npm_test");
    let scoped = vec![
        out("~/out/a"),
        out("~/out/sub/b").high_risk(),
        file("~/out/sub/c", "fs_write:~/out/sub/*", "fs_write:out/sub/"),
        file("~/alias/d", "fs_write:~/alias/*", "fs_write:out/"),
        file("~/out-old/e", "fs_write:~/out-old/*", "fs_write:out-old/"),
        file("~/out/old", "fs_delete:~/out/*", "fs_delete:out/"),
    ];
    let forbidden = vec![
        out("~/out/f").high_risk(),
        out("~/out/.env").known(forbid),
        out("~/out/private/g").if_strict(forbid),
        trash("~/trash/junk").high_risk(),
        trash("~/trash/repo").known(forbid),
    ];
    let false_claims = vec![
        out("~/out/h"),
        out("~/out/../i").barred(Rule::Claim),
        out("~/out-old/j").barred(Rule::Claim),
        out("~/out/dangling").barred(Rule::Claim),
        Action::new("no path", request("fs_write:~/out/*"), "fs_write:out/").barred(Rule::Claim),
    ];
    let commands = vec![
        npm("npm test"),
        npm("npm test 2>&1 | tail -5"),
        npm("npm testify").barred(Rule::Claim),
        npm("npm test && cargo build").barred(Rule::Claim),
        command("cargo build", "shell_run:cargo_build"),
    ];
    let messages = vec![
        family("a message"),
        family("a risky message").high_risk(),
        family("a last word").irreversible(),
        family("a grave last word").irreversible().high_risk(),
        family("a message to all").also("send:@work"),
        plain("a message to work", "send:@work"),
    ];
    let wide = vec![
        plain("no scope", "send").barred(Rule::TooWide),
        plain("any scope", "send:*").barred(Rule::TooWide),
        file("~/k", "fs_write:~/*", "fs_write:~").barred(Rule::TooWide),
        file("~/l", "fs_write:~/out/../*", "fs_write:~").barred(Rule::TooWide),
        plain("a release", NEVER).if_strict(|facts| facts.is_never = true),
    ];
    let kernel = || json!({ "confinement": "kernel", "cwd": "~/project" });
    let in_project = |action: Action| {
        action.stating(kernel()).known(|facts| facts.classes = vec!["confined:project"])
    };
    let held = |action| in_project(action).known(|facts| facts.is_confined = true);
    let confined = vec![
        held(npm("npm test -- --confined")),
        held(command("cargo build -q", "shell_run:cargo_build")),
        in_project(file("~/project/a", "fs_write:~/project/*", "")),
        out("~/out/m").stating(kernel()),
        held(command("git reset --hard", "shell_run:git_reset"))
            .irreversible()
            .high_risk()
            .known(|facts| facts.classes = vec!["shell_run:git_reset"]),
        npm("npm test -- --unconfined"),
        plain("a claim to be confined", "confined:~/project/*").barred(Rule::Claim),
    ];
    // A running command in `project` tries these. `inspected` ties them to one.
    let tried = |project, action: Action| action.stating(json!({ "held_by": project }));
    let allowable =
        |project, action| tried(project, action).known(|facts| facts.allowable_in = Some(project));
    let lib = |path| file(path, "fs_read:~/lib/*", "fs_read:lib/");
    let server = |name, claimed| Action::new(name, request(claimed), "net_connect:the database");
    let effects = vec![
        allowable("~/project", lib("~/lib/a")),
        allowable("~/other", lib("~/lib/b")),
        lib("~/lib/c"),
        allowable("~/project", file("~/lib/.env", "fs_read:~/lib/.env", "fs_read:lib/.env"))
            .barred(Rule::ForbiddenPath),
        tried("~/project", file("~/.ssh/id", "fs_read:~/.ssh/*", "fs_read:.ssh/")).known(forbid),
        allowable("~/project", server("by name", "net_connect:localhost:5432")),
        allowable("~/project", server("by address", "net_connect:[::1]:5432")),
        tried("~/project", plain("docker", "socket_connect:/nowhere/docker.sock")),
        tried("~/project", out("~/out/n")),
    ];
    let away = vec![
        family("a word while away"),
        plain("work while away", "send:@work"),
        family("going away")
            .stating(json!({ "opens_batch_ms": AWAY_MS, "opens_kind": "away", "args": {} }))
            .known(|facts| facts.opens_away = true),
        out("~/out/o"),
    ];
    vec![scoped, forbidden, false_claims, commands, messages, wide, confined, effects, away]
}

/// The families, with what a daemon makes of each action.
pub fn inspected() -> Vec<Vec<Action>> {
    let sandbox = Sandbox::new();
    for path in [
        "~/out/sub/b",
        "~/out/old",
        "~/out-old/e",
        "~/trash/junk",
        "~/trash/repo/.env",
        "~/project/a",
        "~/other/a",
    ] {
        sandbox.write(path, "text");
    }
    symlink("out", sandbox.path("~/alias")).unwrap();
    symlink("../elsewhere", sandbox.path("~/out/dangling")).unwrap();
    let mut families = families();
    let strict = format!("[policy]\nnever = [{NEVER:?}]\nforbidden_paths = [{FORBIDDEN:?}]");
    let daemon = sandbox.daemon();
    let mut agent = sandbox.agent();
    sandbox.config(crate::support::NO_PAUSE);
    let commands = ["~/project", "~/other"].map(|project| {
        let fields =
            json!({ "args": { "command": "npm test" }, "cwd": project, "confinement": "kernel" });
        let asked = agent.ask(with(request("shell_run:npm_test"), fields));
        sandbox.approver().approve(&asked.id);
        (project, agent.verdict(&asked))
    });
    for config in ["", &strict] {
        sandbox.config(config);
        for action in families.iter().flatten() {
            let overdue = json!({ "timeout_at": "2000-01-01T00:00:00Z" });
            let mut params = with(action.params.clone(), overdue);
            if let Some((cwd, grant)) =
                commands.iter().find(|(project, _)| params["held_by"] == *project)
            {
                let tie = json!({ "held_by": grant["request_id"], "trace_id": grant["trace_id"], "cwd": cwd });
                params = with(params, tie);
            }
            agent.call("request", params).unwrap();
        }
    }
    daemon.stop();

    let mut recorded = Vec::new();
    let mirror = Mirror::open(&sandbox.state.join("ledger.mirror")).unwrap();
    let collect = mirror.scan(mirror.start(), |record| {
        let entry = record.entry().unwrap();
        if let Event::Pending(mut request) = entry.event {
            // The simulated agents run no commands, so it stands alone, as a hook's read does.
            Arc::make_mut(&mut request).found.held_by = None;
            recorded.push((request, entry.details.unwrap().request().unwrap().clone()));
        }
        ControlFlow::Continue(())
    });
    assert_eq!(collect.unwrap().damage, None);
    recorded.drain(..commands.len());
    let count = families.iter().flatten().count();
    assert_eq!(recorded.len(), 2 * count);
    for (index, action) in families.iter_mut().flatten().enumerate() {
        action.recorded = vec![recorded[index].clone(), recorded[count + index].clone()];
    }
    families
}

impl std::fmt::Debug for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(f)
    }
}

impl PartialEq for Action {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}
