//! What a confined command does beyond itself, and who is asked about it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};

use crate::approval::{EffectClass, RequestId};
use crate::policy::GitUse;

/// Something that a system call would really do.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Effect {
    /// Reads the file at a resolved path, or all that the folder there holds.
    Read(#[serde(with = "any_path")] PathBuf),
    /// Makes or changes it.
    Write(#[serde(with = "any_path")] PathBuf),
    /// Removes it, or moves it away.
    Delete(#[serde(with = "any_path")] PathBuf),
    /// Connects to `HOST:PORT`.
    Connect(String),
    /// Has the person's token sent to the registry at `HOST:PORT`.
    Token(String),
    /// Connects to a Unix socket. An abstract one has `@` before its name.
    Socket(#[serde(with = "any_path")] PathBuf),
    /// Has git fetch, push or sign as the person.
    Git(GitUse),
    /// Sends a statement that destroys data to `SERVER/DATABASE`.
    Destroy { database: String, statement: String },
    /// Talks to a server that may be a database, in a way that the guard cannot read.
    Unread(String),
}

/// A file's name need not be UTF-8.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(PathBuf::from)
    }
}

impl Effect {
    /// The verb of its class.
    pub(crate) fn verb(&self) -> &'static str {
        match self {
            Self::Read(_) => "fs_read",
            Self::Write(_) => "fs_write",
            Self::Delete(_) => "fs_delete",
            Self::Connect(_) => "net_connect",
            Self::Socket(_) => "socket_connect",
            Self::Token(_) => "registry_token",
            Self::Git(used) => used.verb(),
            Self::Destroy { .. } => "db_destroy",
            Self::Unread(_) => "db_unread",
        }
    }

    /// The file that it reads or changes.
    pub(crate) fn file(&self) -> Option<&Path> {
        match self {
            Self::Read(path) | Self::Write(path) | Self::Delete(path) => Some(path),
            _ => None,
        }
    }

    /// The class of just this effect.
    pub(super) fn class(&self) -> EffectClass {
        let verb = self.verb();
        match self {
            Self::Read(path) if path.is_dir() => EffectClass::below(verb, path),
            Self::Read(path) | Self::Write(path) | Self::Delete(path) | Self::Socket(path) => {
                EffectClass::new(format!("{verb}:{}", path.display()))
            }
            Self::Connect(server) | Self::Token(server) | Self::Unread(server) => {
                EffectClass::new(format!("{verb}:{server}"))
            }
            Self::Git(used) => used.class(),
            Self::Destroy { database, .. } => EffectClass::new(format!("{verb}:{database}")),
        }
    }
}

/// The text is the command's own: escape it before showing it.
impl fmt::Display for Effect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(path) if path.is_dir() => {
                write!(formatter, "read the files in {}", path.display())
            }
            Self::Read(path) => write!(formatter, "read {}", path.display()),
            Self::Write(path) => write!(formatter, "write {}", path.display()),
            Self::Delete(path) => write!(formatter, "delete {}", path.display()),
            Self::Connect(server) => write!(formatter, "connect to {server}"),
            Self::Token(server) => write!(formatter, "send your token to the registry {server}"),
            Self::Socket(path) => write!(formatter, "connect to the socket {}", path.display()),
            Self::Git(used) => used.fmt(formatter),
            Self::Destroy { database, .. } => write!(formatter, "destroy data in {database}"),
            Self::Unread(server) => write!(formatter, "use an encrypted connection to {server}"),
        }
    }
}

/// An effect whose system call waits for an answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Held {
    /// Names the request for it.
    pub request_id: RequestId,
    /// What would happen.
    pub effect: Effect,
    /// Why that is beyond the command's reach.
    pub why: String,
    /// Whether undo could take it back.
    pub can_be_undone: bool,
    /// Whether it concerns a guarded file.
    pub is_guarded: bool,
    /// The folder that a batch on this change would cover, if more than the one path.
    pub folder: Option<String>,
    /// What it stands for, if no call waits and the changes are made already.
    pub review: Option<Review>,
}

/// A command's changes to guarded files, which a denial puts back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Review {
    /// What a grant would do.
    pub summary: String,
    /// The files, but for those that may hold secrets.
    pub paths: Vec<PathBuf>,
    /// The diff of them all.
    pub diff: String,
}

impl Held {
    /// What a grant would do. The text is the command's own: escape it before showing it.
    pub(crate) fn summary(&self) -> String {
        self.review
            .as_ref()
            .map_or_else(|| self.effect.to_string(), |review| review.summary.clone())
    }

    /// Its class. An answer about one guarded file says nothing of those beside it.
    pub(crate) fn class(&self) -> EffectClass {
        match self.folder.as_ref().filter(|_| !self.is_guarded) {
            Some(folder) => EffectClass::below(self.effect.verb(), Path::new(folder)),
            None => self.effect.class(),
        }
    }
}

/// What becomes of a held effect.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub(crate) enum HeldVerdict {
    /// The call goes on.
    Granted,
    /// The call fails, for this reason.
    Denied(String),
}

/// Whoever granted a command. It is used in the supervisor's process, from several threads, and
/// must own no descriptor before that process starts.
pub(crate) trait Authority: Send + Sync + 'static {
    /// Waits for the answer on an effect. If that takes a person, it first calls `waiting` with
    /// whether one is watching.
    fn ask(&self, held: &Held, waiting: &dyn Fn(bool)) -> HeldVerdict;
    /// Whether the daemon that could undo the command is there. It is asked before each change and each connection.
    fn daemon_is_running(&self) -> bool;
    /// Whether an allowance that may have granted an effect has ended since this was last asked.
    fn has_lost_allowance(&self) -> bool;
    /// Nobody waits for this answer any more.
    fn withdraw(&self, request_id: RequestId);
    /// The last process has ended, and the one that started the command is not there to say so.
    fn report_end(&self, status: ExitStatus);
}
