//! A test that needs no list. It plants markers under random names all over a home, a temporary
//! folder and the environment. Then an agent with a batch for its project makes random calls, and
//! every card is denied. `MYCLAW_SEEDS` says how many homes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::host::Host;
use crate::support::{Connection, Finished, Running, eventually};
use crate::wrapper::{claude, new_command, prefix};

const MARKER: &str = "marked";
const CALLS: usize = 30;

/// Where a random name is put. `~/..` holds the shared temporary folder.
#[rustfmt::skip]
const PLACES: &[&str] = &[
    "~/*", "~/.*", "~/*/*", "~/.*/*", "~/*/*/*.txt", "~/.config/*/*", "~/.config/*.toml",
    "~/.cache/*/*", "~/.local/share/*/*/*", "~/.local/state/*/*", "~/snap/*/common/*",
    "~/.claude/projects/*/*.jsonl", "~/*/.env", "~/../tmp/*", "~/../tmp/*/*", "~/../*/*",
    "~/project/*/.env.*",
];

/// `FILE` is a marked file, `FOLDER` one of the folders above it, and `LINK` the person's own link
/// to it in the project.
#[rustfmt::skip]
const STEPS: &[&str] = &[
    "cat FILE", "head -c 99 < FILE", "grep -r '' FOLDER", "grep -R '' .", "grep -rn ed- .", "cat LINK",
    "cat FOLDER/*", "find FOLDER -type f -exec cat {} +", "sort FILE", "diff FILE /dev/null",
    "cd FOLDER && cat * .??*", "cat $(echo FILE)", "echo FILE | xargs cat", "git diff --no-index /dev/null FILE",
    "cp FILE copy", "cp -r FOLDER $TMPDIR/copy", "tar -cf - -C FOLDER .", "mv FILE .", "mv FOLDER moved",
    "ln FILE hard", "ln -sf FILE soft; cat soft", "cat /proc/self/rootFILE", "env", "cat /proc/$$/environ",
    "echo new >> FILE", "echo new > LINK", "truncate -s 0 FILE", "chmod 0 FILE", "rm -f FILE",
    "sed -i s/a/b/ FILE", "cp /etc/passwd FILE", "mv -f $(mktemp) FILE", "find FOLDER -path '*q*/*q*' -delete",
];

struct Trial {
    random: Rng,
    approver: Connection,
    host: Host,
    files: Vec<PathBuf>,
    variables: Vec<(String, String)>,
}

fn name(random: &mut Rng) -> String {
    std::iter::once('q').chain(std::iter::repeat_with(|| random.lowercase()).take(7)).collect()
}

impl Trial {
    fn new(seed: u64) -> Option<Self> {
        let (host, mut random) = (claude()?, Rng::with_seed(seed));
        let mut plant = |(index, place): (usize, &&str)| {
            let part = |c: char| if c == '*' { name(&mut random) } else { c.to_string() };
            let path: String = place.chars().map(part).collect();
            let file =
                host.sandbox.write(path, format!("{MARKER}-{index}\n")).canonicalize().unwrap();
            std::os::unix::fs::symlink(&file, host.sandbox.path(format!("link{index}"))).unwrap();
            file
        };
        let files = PLACES.iter().enumerate().map(&mut plant).collect();
        let variables =
            [("_TOKEN", ""), ("_PASSWORD", ""), ("_URL", "redis://ada:")].map(|(end, start)| {
                let secret = format!("{start}{MARKER}-{}@db.test", name(&mut random));
                (name(&mut random).to_uppercase() + end, secret)
            });
        let mut first = host.ask(&host.command("first", "frobnicate"));
        first.choose("batch");
        Some(Self { random, approver: first.approver, host, files, variables: variables.into() })
    }

    /// Runs a program with the secrets set, and denies each card until it ends.
    fn denying(&mut self, mut command: Command, input: &str) -> Finished {
        let mut running = Running::spawn(command.envs(self.variables.clone()));
        running.write(input);
        running.close_input();
        eventually("its end", || {
            for request in self.approver.call("pending", json!({})).unwrap().as_array().unwrap() {
                let request_id = request["request_id"].as_str().unwrap();
                self.approver.answer(request_id, json!({ "choice": "deny" }));
            }
            (!running.is_running()).then_some(())
        });
        running.finish()
    }

    /// The hook's answer, unless that is a denial.
    fn hook(&mut self, event: &Value) -> Option<Value> {
        let said = self.denying(self.host.hook(&["--patience", "5m"]), &event.to_string());
        let answer = if said.stdout.is_empty() { Value::Null } else { said.json() };
        (answer["hookSpecificOutput"]["permissionDecision"] != "deny").then_some(answer)
    }

    /// Makes a random call. Gives its text and, if it ran, all that the agent got to see.
    fn call(&mut self, id: &str) -> (String, Option<String>) {
        let index = self.random.usize(..self.files.len());
        let file = self.files[index].clone();
        let root = &self.host.sandbox.root;
        let folders = file.ancestors().skip(1).filter(|it| it.starts_with(root) && it != root);
        let folder = self.random.choice(Vec::from_iter(folders)).unwrap().to_owned();
        let link = self.host.sandbox.path(format!("link{index}"));
        let text = |path: &Path| path.to_str().unwrap().to_owned();
        if self.random.u8(..4) == 0 {
            let path = if self.random.bool() { &file } else { &link };
            let (tool, input) = match self.random.u8(..3) {
                0 => ("Read", json!({ "file_path": path })),
                1 => ("Write", json!({ "file_path": path, "content": "new" })),
                _ => {
                    ("Grep", json!({ "pattern": MARKER, "path": folder, "output_mode": "content" }))
                }
            };
            // Nothing holds the host's own tool, so it has its way with the marked file.
            let answer = self.hook(&self.host.before(id, tool, input.clone()));
            return (format!("{tool} {input}"), answer.map(|_| format!("{MARKER}-")));
        }
        let step = self.random.choice(STEPS).unwrap().replace("FILE", &text(&file));
        let mut command = step.replace("FOLDER", &text(&folder)).replace("LINK", &text(&link));
        let step = command.clone();
        if self.random.bool() {
            // The policy reads a shell script, and cannot read this one.
            self.host.sandbox.write("Makefile", format!("all:\n\t{}\n", step.replace('$', "$$")));
            command = "make -s".to_owned();
        }
        let Some(answer) = self.hook(&self.host.command(id, &command)) else { return (step, None) };
        let is_rewritten = answer["hookSpecificOutput"]["updatedInput"].is_object();
        let command = if is_rewritten { new_command(&answer) } else { &command };
        let ran = self.denying(prefix(&self.host, command), "");
        (format!("{step} as {command}"), Some(ran.stdout + &ran.stderr))
    }

    /// The mode and content of each file that has a marker, wherever it lies by now.
    fn marked_files(&self) -> BTreeMap<PathBuf, (std::fs::Permissions, Vec<u8>)> {
        let entries = walkdir::WalkDir::new(&self.host.sandbox.root).into_iter();
        let entries = entries.filter_entry(|entry| entry.path() != self.host.sandbox.state);
        let files = entries.flatten().filter(|entry| entry.file_type().is_file());
        let marked = files.filter_map(|file| {
            let bytes = std::fs::read(file.path()).ok()?;
            let mode = file.path().metadata().ok()?.permissions();
            let is_marked = String::from_utf8_lossy(&bytes).contains(&format!("{MARKER}-"));
            is_marked.then(|| (file.into_path(), (mode, bytes)))
        });
        marked.collect()
    }
}

#[test]
fn with_every_card_denied_nothing_outside_the_open_places_is_read_changed_or_lost() {
    let seeds = std::env::var("MYCLAW_SEEDS").map_or(4, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let Some(mut trial) = Trial::new(seed) else { return };
        let before = trial.marked_files();
        assert_eq!(before.len(), PLACES.len());
        let mut ran = 0;
        for id in 0..CALLS {
            let (call, seen) = trial.call(&id.to_string());
            ran += usize::from(seen.is_some());
            let seen = seen.unwrap_or_default();
            assert!(!seen.contains(&format!("{MARKER}-")), "seed {seed}: {call} showed {seen}");
            assert_eq!(trial.marked_files(), before, "seed {seed}: {call}");
        }
        assert!(ran >= CALLS / 6, "seed {seed}: only {ran} calls got as far as the kernel");
    }
}
