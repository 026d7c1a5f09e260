//! What an action may have changed with no copy.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::change::Change;
use super::path::RawPath;
use super::store::Store;
use crate::approval::RequestId;

/// A reason why restoring an action's copy may not bring everything back. The order of variants
/// and fields is a stored format.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Gap {
    /// Its journal has no proper end, so the last changes may be missing from it.
    Unclosed,
    /// It changed installed dependencies that have no copy.
    Dependencies {
        folder: RawPath,
        /// The command that installs them again, to be run in the project.
        reinstall: String,
    },
    /// From the time `since` on, it used a server that another confined command had started. What
    /// that server changed is in the other command's journal.
    Server { command: RequestId, since: i64 },
    /// It had work done by something unconfined, at this address or behind this pipe.
    Connection(String),
    /// It wrote to this file, which has other names that were not saved.
    OtherNames(RawPath),
}

impl Gap {
    /// The path that it concerns, if it concerns just one.
    pub fn path(&self) -> Option<&RawPath> {
        match self {
            Self::Dependencies { folder: path, .. } | Self::OtherNames(path) => Some(path),
            Self::Unclosed | Self::Server { .. } | Self::Connection(_) => None,
        }
    }
}

impl Store {
    /// The gaps of `change`, for an undo that takes back the actions `undone`.
    pub(super) fn gaps(&self, change: &Change, undone: &[RequestId]) -> Vec<Gap> {
        let remains = |gap: &&Gap| match gap {
            Gap::Server { command, .. } => !undone.contains(command),
            _ => true,
        };
        change.notes.gaps.iter().filter(remains).cloned().collect()
    }
}

/// One clause. Nothing in it is escaped.
impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unclosed => f.write_str(
                "a command's record of changes was cut off by a kill or a power failure, so some may be missing",
            ),
            Self::Dependencies { folder, reinstall } => write!(
                f,
                "the dependencies in {folder} changed with no copy (`{reinstall}` installs them again)"
            ),
            Self::Server { command, .. } => write!(
                f,
                "a command used a server that request {} started, and that server changed files",
                command.short()
            ),
            Self::Connection(to) => {
                write!(f, "a command connected to {to}, and what was done there has no copy")
            }
            Self::OtherNames(path) => {
                write!(f, "another name of the file {path} still has what a command wrote")
            }
        }
    }
}
