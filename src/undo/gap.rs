//! What an action may have changed with no copy.

use std::collections::HashMap;
use std::fmt;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use super::change::Change;
use super::disk;
use super::path::RawPath;
use super::save::Saved;
use super::store::{Lookup, Store};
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
    /// It copied a file that was not saved. That matters only once the original is gone.
    Original { from: RawPath, to: RawPath },
}

impl Gap {
    /// The path that it concerns, if it concerns just one.
    pub(super) fn path(&self) -> Option<&RawPath> {
        match self {
            Self::Dependencies { folder: path, .. } | Self::OtherNames(path) => Some(path),
            Self::Original { to, .. } => Some(to),
            Self::Unclosed | Self::Server { .. } | Self::Connection(_) => None,
        }
    }
}

impl Store {
    /// The gaps of `change`, for an undo that takes back the actions `undone`.
    pub(super) fn gaps(&self, change: &Change, undone: &[RequestId]) -> Vec<Gap> {
        let remains = |gap: &&Gap| match gap {
            Gap::Server { command, since } => {
                !undone.contains(command) && self.may_have_changed_since(*command, *since)
            }
            Gap::Original { .. } => false,
            _ => true,
        };
        change.notes.gaps.iter().filter(remains).cloned().collect()
    }

    /// Whether a confined command may have changed a file at `since` or later. It looks at the
    /// files themselves, since a write through a descriptor or a mapping adds no record.
    fn may_have_changed_since(&self, command: RequestId, since: i64) -> bool {
        let _alone = self.settling(command);
        let paths = match self.has_journal(command) {
            true => self.journalled_paths(command),
            false => self.changed_paths(command),
        };
        let is_changed =
            |(path, last_named): (RawPath, i64)| match path.as_path().symlink_metadata() {
                Ok(now) if !now.is_dir() => disk::joined((now.ctime(), now.ctime_nsec())) >= since,
                // Only its record can tell when a folder was made, or when a name went.
                _ => last_named >= since,
            };
        paths.is_none_or(|paths| paths.into_iter().any(is_changed))
    }

    /// The same as [`Self::journalled_paths`], for a journal that has been taken in.
    fn changed_paths(&self, command: RequestId) -> Option<HashMap<RawPath, i64>> {
        let files = serde_json::json!(Saved::Journal);
        let change = Change::read(&mut Lookup::new(self), command, &files).ok()?;
        let is_whole = change.notes.gaps.iter().all(|gap| matches!(gap, Gap::Original { .. }));
        let ended = change.notes.observed_at.filter(|_| is_whole)?;
        Some(change.known.into_keys().map(|path| (path, ended)).collect())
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
            Self::Original { from, to } => write!(f, "{to} is a copy of {from}, which was not saved"),
            Self::OtherNames(path) => {
                write!(f, "another name of the file {path} still has what a command wrote")
            }
        }
    }
}
