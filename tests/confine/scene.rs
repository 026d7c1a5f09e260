//! A daemon, an approver who answers as told, and commands that the policy cannot read.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::support::{Connection, Daemon, Running, Sandbox, eventually, own_sender, run};

/// The folder of the program that `attempt.c` makes.
fn tools() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("confine");
        std::fs::create_dir_all(&folder).unwrap();
        let draft = folder.join(format!("draft-{}", std::process::id()));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/confine/attempt.c");
        run(Command::new("cc").args(["-pthread", source, "-o"]).arg(&draft)).success();
        std::fs::rename(draft, folder.join("attempt")).unwrap();
        folder
    })
}

pub struct Scene {
    pub approver: Connection,
    pub daemon: Option<Daemon>,
    pub sandbox: Sandbox,
}

/// What came of a command.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    /// Its output, with one space for each run of white space.
    pub output: String,
    pub stderr: String,
    /// The effects that got a card, with `~` for the home folder.
    pub held: Vec<String>,
}

impl Ran {
    #[track_caller]
    pub fn assert(&self, output: &str, held: &[&str]) {
        assert!(
            self.output == output && self.held == held,
            "not {output:?} and {held:?}: {self:#?}"
        );
    }
}

impl Scene {
    pub fn new() -> Self {
        Self::with("")
    }

    pub fn with(config: &str) -> Self {
        let sandbox = Sandbox::quick(&format!("[tutor]\nafter = 1000\n{config}"));
        let daemon = Some(sandbox.daemon());
        Self { approver: sandbox.approver(), daemon, sandbox }
    }

    /// A program with `attempt` on its `PATH`, and `script` for `attempt script` to run.
    pub fn command(&self, words: &[&str], script: &str) -> Command {
        let mut command = self.sandbox.program(words[0]);
        let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap();
        let path = format!("{}:{}", path.display(), tools().display());
        command.args(&words[1..]).env("PATH", path).env("SCRIPT", script);
        // A confined command gets a `TMPDIR` of its own.
        command.env("SHARED", self.sandbox.root.join("tmp"));
        command
    }

    /// The command that runs `script` confined to the project.
    pub fn confined(&self, script: &str) -> Command {
        self.command(&["myclaw", "run", "--", "attempt", "script"], script)
    }

    /// Runs `script` with no myclaw, and gives its output.
    #[track_caller]
    pub fn plain(&self, script: &str) -> String {
        run(&mut self.command(&["sh", "-ec", script], "")).success()
    }

    /// Starts a command, and approves its own card.
    pub fn start(&mut self, command: &mut Command) -> Running {
        let running = Running::spawn(command);
        let request_id = self.approver.next_pending();
        self.approver.approve(&request_id);
        running
    }

    /// Runs `script` confined, and denies all that is held.
    pub fn denying(&mut self, script: &str) -> Ran {
        let running = self.start(&mut self.confined(script));
        self.attend(running, "deny")
    }

    /// Runs `script` confined, and grants all that is held.
    pub fn granting(&mut self, script: &str) -> Ran {
        let running = self.start(&mut self.confined(script));
        self.attend(running, "approve")
    }

    /// Answers each card with `choice` until the command ends.
    pub fn attend(&mut self, mut running: Running, choice: &str) -> Ran {
        running.close_input();
        let mut held = Vec::new();
        eventually("the command to end", || {
            for request in self.pending() {
                let summary = request["summary"].as_str().unwrap();
                held.push(summary.replace(self.sandbox.home.to_str().unwrap(), "~"));
                let request_id = request["request_id"].as_str().unwrap();
                self.approver.answer(request_id, json!({ "choice": choice }));
            }
            (!running.is_running()).then_some(())
        });
        let finished = running.finish();
        let output = finished.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        Ran { code: finished.code, output, stderr: finished.stderr, held }
    }

    pub fn pending(&mut self) -> Vec<Value> {
        serde_json::from_value(self.approver.call("pending", json!({})).unwrap()).unwrap()
    }

    /// Undoes the latest trace, and gives the result.
    pub fn undo(&self) -> Value {
        self.sandbox.agent().call("undo", json!({ "sender": own_sender() })).unwrap()
    }

    /// The line that a command writes to `path`, once it is whole.
    pub fn line(&self, path: &str) -> String {
        let whole = || self.sandbox.read(path).filter(|text| text.ends_with('\n'));
        eventually(path, whole).trim_end().to_owned()
    }
}

/// The type, mode and content of everything below `root`, but for a sender's own folder.
pub fn picture(root: &Path) -> BTreeMap<PathBuf, String> {
    let describe = |entry: Result<walkdir::DirEntry, walkdir::Error>| {
        let entry = entry.unwrap();
        let (path, kind) = (entry.path(), entry.file_type());
        let content = match kind {
            _ if kind.is_symlink() => std::fs::read_link(path).unwrap().display().to_string(),
            _ if kind.is_file() => std::fs::read(path).unwrap().escape_ascii().to_string(),
            _ => String::new(),
        };
        let mode = path.symlink_metadata().unwrap().mode();
        (path.strip_prefix(root).unwrap().to_owned(), format!("{mode:o} {content}"))
    };
    let is_scratch = |entry: &walkdir::DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(b"myclaw-tmp-")
    };
    walkdir::WalkDir::new(root)
        .into_iter()
        .filter_entry(|entry| !is_scratch(entry))
        .map(describe)
        .collect()
}
