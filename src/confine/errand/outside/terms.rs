//! How the runner starts programs, and reads the person's settings.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Output, Stdio};

use anyhow::{Context, ensure};
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

/// The variables that would lead git to a repository, as when a hook has started myclaw.
const REPOSITORY_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"];

/// What the runner may rely on, as the supervisor has found it.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::confine::errand) struct Terms {
    /// The project's repository, if its settings are guarded and so are the person's.
    pub git_folder: Option<PathBuf>,
    /// The folders on `PATH` that no command can change.
    pub path: Vec<PathBuf>,
    /// The project's trees.
    pub project: Vec<PathBuf>,
    /// A folder for files that no command may read or change.
    pub private: PathBuf,
}

/// Some of git's settings, each with its value, in the order in which they override each other.
pub(super) struct Settings(Vec<(String, String)>);

impl Terms {
    /// A program, in surroundings that a command has no hand in. It ends with the calling thread.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir("/").env_clear();
        // A list such as `PYTHONPATH` may have the project's code in it.
        let is_persons = |entry: &PathBuf| !self.project.iter().any(|tree| entry.starts_with(tree));
        for (name, value) in std::env::vars_os() {
            let kept: Vec<_> = std::env::split_paths(&value).filter(is_persons).collect();
            if !kept.is_empty() && !REPOSITORY_VARIABLES.iter().any(|own| name == *own) {
                command.envs(std::env::join_paths(kept).map(|value| (name, value)));
            }
        }
        command.env("PATH", std::env::join_paths(&self.path).unwrap_or_default());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: it is one system call.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
        command
    }

    /// Git, with the settings that the person has in the project.
    pub(super) fn git(&self) -> Command {
        let mut git = self.command("git");
        git.envs(self.git_folder.iter().map(|folder| ("GIT_DIR", folder)));
        git
    }

    /// The settings that `git config` lists for these arguments.
    pub(super) fn settings(&self, query: &[&str]) -> anyhow::Result<Settings> {
        let found = run(self.git().args(["config", "-z"]).args(query), &[])?;
        // It exits with 1 where none is set.
        ensure!(exit_code(found.status) <= 1, "git cannot read the person's settings");
        let text = String::from_utf8_lossy(&found.stdout);
        let entries = text.split_terminator('\0');
        let pairs = entries.map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
        Ok(Settings(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()))
    }
}

impl Settings {
    /// The values of any of these keys.
    pub(super) fn all<'a>(&'a self, keys: &[&str]) -> Vec<&'a str> {
        let found = self.0.iter().filter(|(key, _)| keys.contains(&key.as_str()));
        found.map(|(_, value)| value.as_str()).collect()
    }

    /// The one of them that counts.
    pub(super) fn last(&self, keys: &[&str]) -> Option<&str> {
        self.all(keys).pop()
    }
}

/// Runs `command` to its end, on `input`.
pub(super) fn run(command: &mut Command, input: &[u8]) -> anyhow::Result<Output> {
    let name = command.get_program().to_owned();
    let mut child = command.spawn().with_context(|| format!("cannot run {}", name.display()))?;
    let mut stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe).map_err(io::Error::from)?;
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, move || stdin.write_all(input))?;
        Ok(child.wait_with_output()?)
    })
}

pub(super) fn exit_code(status: ExitStatus) -> u8 {
    status.code().map_or(u8::MAX, |code| code as u8)
}
