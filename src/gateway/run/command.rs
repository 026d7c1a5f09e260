//! Finding a command's program, and asking for the command.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::approval::{Confinement, EffectClass};
use crate::confine::Executable;
use crate::home::own_sender;
use crate::policy::{Context, Policy};
use crate::protocol::ApprovalRequest;

/// Where programs are looked for without a `PATH`.
const DEFAULT_PATH: &str = "/usr/bin:/bin";
/// A program from one of these is what its name says.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr", "/bin", "/sbin"];

/// Why a command is not put to anybody.
#[derive(Debug, thiserror::Error)]
pub enum Unrunnable {
    /// There is no such program.
    #[error("{0}: command not found. For shell syntax, use: myclaw run -- sh -c '...'")]
    NotFound(String),
    /// The file is there, and cannot be run.
    #[error("{0} is not an executable file: `chmod +x` it, or name its interpreter")]
    NotExecutable(String),
    /// A card could not show this word as it is.
    #[error(
        "the argument {0:?} is not UTF-8, so no card can show it: match it with a pattern, as in sh -c '...'"
    )]
    NotText(OsString),
}

impl Unrunnable {
    /// The status that a shell gives for this.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::NotFound(_) => 127,
            Self::NotExecutable(_) | Self::NotText(_) => 126,
        }
    }
}

/// A command whose program has been found. That very file is what runs.
#[derive(Debug)]
pub struct Program {
    path: PathBuf,
    argv: Vec<String>,
    cwd: PathBuf,
}

impl Program {
    /// Looks for the first of `words` as a shell in `cwd` would.
    pub fn find(words: Vec<OsString>, cwd: PathBuf) -> Result<Self, Unrunnable> {
        let argv: Result<Vec<_>, _> = words.into_iter().map(OsString::into_string).collect();
        let argv = argv.map_err(Unrunnable::NotText)?;
        let name = argv.first().cloned().unwrap_or_default();
        let folders = std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
        match which::which_in(&name, Some(folders), &cwd) {
            Ok(path) => Ok(Self { path, argv, cwd }),
            Err(_) if name.contains('/') && Path::new(&name).exists() => {
                Err(Unrunnable::NotExecutable(name))
            }
            Err(_) => Err(Unrunnable::NotFound(name)),
        }
    }

    /// The program's name, as it was given.
    pub fn name(&self) -> &str {
        &self.argv[0]
    }

    /// The request for this command, as the policy judges it.
    pub fn request(&self, policy: &Policy, confinement: Confinement) -> ApprovalRequest {
        let context = Context::at(&self.cwd).confined_by(confinement);
        let assessment = policy.assess_argv(&self.argv, &context);
        let mut classes = assessment.classes.into_iter();
        let class = (classes.next().or_else(|| assessment.programs.into_iter().next()))
            .unwrap_or_else(|| {
                EffectClass::new(format!(
                    "shell_run:{}",
                    self.name().rsplit('/').next().unwrap_or_default()
                ))
            });
        let summary = format!("run {}", self.name());
        let mut request = ApprovalRequest::new(
            own_sender(),
            "shell",
            class,
            summary,
            assessment.reversibility,
            assessment.risk,
        );
        request.args.insert("argv".to_owned(), json!(self.argv));
        if !self.name().contains('/')
            && !SYSTEM_FOLDERS.iter().any(|folder| self.path.starts_with(folder))
        {
            request.args.insert("program".to_owned(), json!(self.path.to_string_lossy()));
        }
        request.extra_classes = classes.collect();
        request.confinement = Some(confinement);
        request.wants_token = confinement == Confinement::Kernel;
        request.no_batch = assessment.no_batch;
        request.cwd = Some(self.cwd.clone());
        request
    }

    /// What runs it.
    pub fn command(&self) -> Executable {
        let argv = self.argv.iter().map(Into::into).collect();
        Executable { program: self.path.clone().into(), argv }
    }
}
