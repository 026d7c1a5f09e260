//! `myclaw run`: finding the program of a command that a person typed, and the call for it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::approval::{Confinement, quote};
use crate::confine::Executable;
use crate::home::own_sender;
use crate::policy::{Context, JudgedAs};
use crate::protocol::Call;

/// Where programs are looked for without a `PATH`.
const DEFAULT_PATH: &str = "/usr/bin:/bin";
/// A program from one of these is what its name says.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr", "/bin", "/sbin"];

/// Why a command is not put to anybody.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unrunnable {
    /// There is no such program.
    #[error("{0}: command not found. For shell syntax, use: myclaw run -- sh -c '...'")]
    Missing(String),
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
    pub(crate) fn exit_code(&self) -> u8 {
        match self {
            Self::Missing(_) => 127,
            Self::NotExecutable(_) | Self::NotText(_) => 126,
        }
    }
}

/// A command whose program has been found. That very file is what runs.
#[derive(Debug)]
pub(crate) struct Program {
    path: PathBuf,
    argv: Vec<String>,
    cwd: PathBuf,
}

impl Program {
    /// Looks for the first of `words` as a shell in `cwd` would.
    pub(crate) fn find(words: Vec<OsString>, cwd: PathBuf) -> Result<Self, Unrunnable> {
        let argv: Result<Vec<_>, _> = words.into_iter().map(OsString::into_string).collect();
        let argv = argv.map_err(Unrunnable::NotText)?;
        let name = argv.first().cloned().unwrap_or_default();
        let folders = std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
        match which::which_in(&name, Some(folders), &cwd) {
            Ok(path) => Ok(Self { path, argv, cwd }),
            Err(_) if name.contains('/') && Path::new(&name).exists() => {
                Err(Unrunnable::NotExecutable(name))
            }
            Err(_) => Err(Unrunnable::Missing(name)),
        }
    }

    /// The same command as a script that starts in `above`, and goes to its own folder from there.
    /// A request and its card can name only a folder whose name is UTF-8.
    pub(crate) fn started_from(self, above: PathBuf) -> Self {
        let inner = self.cwd.strip_prefix(&above).unwrap_or(&self.cwd).as_os_str();
        let spell = |byte: &u8| match byte {
            b'/' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(*byte).to_string(),
            _ => format!("\\{byte:03o}"),
        };
        let folder: String = inner.as_encoded_bytes().iter().map(spell).collect();
        let words: Vec<_> = self.argv.iter().map(|word| quote(word)).collect();
        let script = format!(r#"cd "$(printf './{folder}/')" && exec {}"#, words.join(" "));
        Self { path: "/bin/sh".into(), argv: vec!["sh".into(), "-c".into(), script], cwd: above }
    }

    /// The program's name, as it was given.
    pub(crate) fn name(&self) -> &str {
        &self.argv[0]
    }

    /// The call for this command.
    pub(crate) fn call(&self, confinement: Confinement) -> Call {
        let mut args = json!({ "argv": self.argv });
        if !self.name().contains('/')
            && !SYSTEM_FOLDERS.iter().any(|folder| self.path.starts_with(folder))
        {
            args["program"] = json!(self.path.to_string_lossy());
        }
        let summary = format!("run {}", self.name());
        let context = Context::at(&self.cwd);
        Call {
            confinement,
            wants_token: confinement == Confinement::Kernel,
            ..Call::new(own_sender(), "shell", args, summary, JudgedAs::Program, context)
        }
    }

    /// What runs it.
    pub(crate) fn command(&self) -> Executable {
        let argv = self.argv.iter().map(Into::into).collect();
        Executable { program: self.path.clone().into(), argv }
    }
}
