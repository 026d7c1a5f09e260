//! The one place that starts git.

use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// Git comes from a folder of the system's, and never from `PATH`, which an agent can set.
const PROGRAMS: [&str; 7] = [
    "/usr/local/bin/git",
    "/usr/bin/git",
    "/bin/git",
    "/run/current-system/sw/bin/git",
    "/nix/var/nix/profiles/default/bin/git",
    "/home/linuxbrew/.linuxbrew/bin/git",
    "/opt/homebrew/bin/git",
];
const OUTPUT_BYTES_MAX: u64 = 32 << 20;

/// The stand-in git folder already keeps out all that could run. These shut the same doors again.
const VARIABLES: [(&str, &str); 8] = [
    ("PATH", "/nonexistent"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_ALLOW_PROTOCOL", "none"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_PAGER", "cat"),
    ("LC_ALL", "C"),
];

/// Why git gave no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// It ran to its end, and failed.
    #[error("git says: {0}")]
    Rejected(String),
    /// The deadline passed.
    #[error("git did not answer in time")]
    Timeout,
    /// It could not be started or heard.
    #[error("git could not be run: {0}")]
    Unavailable(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

/// What git printed.
pub(super) struct Output {
    pub answer: Vec<u8>,
    pub warnings: String,
}

/// The terms on which git is started, for all the questions of one task.
#[derive(Debug)]
pub(crate) struct Git {
    pub(super) program: Option<&'static Path>,
    pub(super) private: PathBuf,
    /// No git outlives it.
    pub deadline: Instant,
}

impl Git {
    /// One that may take `time` in all, and keeps its temporary files in `private`. If myclaw runs
    /// unconfined, that has to be a folder that no agent can write.
    pub(crate) fn new(private: &Path, time: Duration) -> Self {
        let program = PROGRAMS.into_iter().map(Path::new).find(|path| path.is_file());
        Self { program, private: private.to_owned(), deadline: Instant::now() + time }
    }

    pub(super) fn command(&self) -> Result<Command, Failure> {
        let missing = || Failure::Unavailable("it is in none of the system's folders".to_owned());
        let mut command = Command::new(self.program.ok_or_else(missing)?);
        command.env_clear().envs(VARIABLES);
        Ok(command)
    }

    /// Runs `command` on `input`. It succeeds by ending with a code of at most `code_max`.
    pub(super) fn run(
        &self,
        command: &mut Command,
        input: &[u8],
        code_max: i32,
    ) -> Result<Output, Failure> {
        let time_left = self.deadline.checked_duration_since(Instant::now());
        let time_left = time_left.ok_or(Failure::Timeout)?;
        let file = || tempfile::tempfile_in(&self.private);
        let (stdin, stderr) = (file()?, file()?);
        stdin.write_all_at(input, 0)?;
        let mut child =
            command.stdin(stdin).stdout(Stdio::piped()).stderr(stderr.try_clone()?).spawn()?;
        let mut pipe = child.stdout.take().expect("it is piped").take(OUTPUT_BYTES_MAX);
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let mut answer = Vec::new();
            sender.send(match pipe.read_to_end(&mut answer) {
                Ok(_) if pipe.limit() == 0 => {
                    Err(io::Error::other("its answer is too long").into())
                }
                read => read.map(|_| answer).map_err(Failure::from),
            })
        });
        let answer = receiver.recv_timeout(time_left).unwrap_or(Err(Failure::Timeout));
        if answer.is_err() {
            // It may have ended just now.
            let _ = child.kill();
        }
        let (status, answer) = (child.wait()?, answer?);
        let mut warnings = vec![0; stderr.metadata()?.len().min(1 << 20) as usize];
        stderr.read_exact_at(&mut warnings, 0)?;
        let warnings = String::from_utf8_lossy(&warnings).into_owned();
        match status.code() {
            Some(code) if code <= code_max => Ok(Output { answer, warnings }),
            Some(_) => Err(Failure::Rejected(warnings.lines().last().unwrap_or_default().into())),
            None => Err(Failure::Unavailable(status.to_string())),
        }
    }
}
