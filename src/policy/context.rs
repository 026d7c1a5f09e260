//! Where a call is made, and what will read it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk::Disk;

crate::words! {
    /// The shell that will read a command's text.
    Dialect {
        /// Bash.
        Bash = "bash",
        /// Zsh, with its default options.
        Zsh = "zsh",
        /// `sh`, which may be bash or dash. What the two read differently is not understood.
        Posix = "sh",
        /// Any of these. What they read differently is not understood.
        Any = "any",
    }
}

impl Dialect {
    /// The dialect of the shell with this name or path.
    pub(crate) fn of_program(program: &str) -> Self {
        match program.rsplit('/').next() {
            Some("bash") => Self::Bash,
            Some("zsh") => Self::Zsh,
            Some("sh" | "dash") => Self::Posix,
            _ => Self::Any,
        }
    }

    pub(super) fn may_be_zsh(self) -> bool {
        matches!(self, Self::Zsh | Self::Any)
    }

    pub(super) fn may_be_dash(self) -> bool {
        matches!(self, Self::Posix | Self::Any)
    }
}

/// Where a call is made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Context {
    /// The folder that relative paths start from.
    pub cwd: PathBuf,
    /// The root of the project that the agent works on.
    pub project: PathBuf,
    /// The shell that will read a command's text.
    pub shell: Dialect,
}

impl Context {
    /// The context of a call in `cwd`, by an agent that works on `project`. Bash reads its
    /// commands.
    pub fn new(cwd: impl Into<PathBuf>, project: impl Into<PathBuf>) -> Self {
        let (cwd, project) = (cwd.into(), project.into());
        Self { cwd, project, shell: Dialect::Bash }
    }

    /// The context of an agent that started in `cwd`: its project is the git top level, else `cwd`.
    pub fn at(cwd: impl Into<PathBuf>) -> Self {
        Self::on(Disk::Local, cwd.into())
    }

    /// The same context, with this shell reading the commands.
    #[must_use]
    pub fn read_by(self, shell: Dialect) -> Self {
        Self { shell, ..self }
    }

    pub(super) fn on(disk: Disk, cwd: PathBuf) -> Self {
        let resolved = disk.resolve(&cwd, Path::new("/"), Path::new("/"));
        let real = resolved.map_or(cwd.clone(), |resolved| resolved.real);
        // Some people keep their dotfiles in a repository whose top is the home folder.
        let home = || std::env::home_dir()?.canonicalize().ok();
        let top =
            disk.repository_of(&real).filter(|top| home().is_none_or(|it| !it.starts_with(top)));
        Self::new(cwd, top.unwrap_or(&real))
    }
}
