//! One path's way from its present state to another, and the reasons for leaving it alone.

use std::io;

use serde::{Deserialize, Serialize};

use super::Holder;
use crate::undo::Error;
use crate::undo::disk::{self, Blocked};
use crate::undo::git::Reason;
use crate::undo::node::{Digest, FileState, Node, alike, is_folder};
use crate::undo::path::RawPath;

/// A change to make. Its field order is a stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::undo) struct Step {
    pub path: RawPath,
    /// What has to be there for the step to be taken.
    pub from: Option<Node>,
    pub to: Option<Node>,
}

/// Why a path is left as it is.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message explains it")]
pub enum Why {
    #[error("it was changed afterwards")]
    ChangedLater,
    #[error("its state after the action is unknown, so restoring it takes your yes")]
    Unconfirmed,
    #[error(
        "it changed while the command ran, perhaps by your hand, so restoring it takes your yes"
    )]
    Unattributed,
    #[error("another request changed it at the same time")]
    Contested,
    #[error("it had no copy: it was too large, or could not be read")]
    NeverSaved,
    #[error("it is back, but another name of the file still has what the action wrote")]
    OtherName,
    #[error("it was written to under another name, by which it cannot go back")]
    WrittenAsOther,
    #[error(transparent)]
    Git(Reason),
    #[error("it may be all that is left of a file that is gone with no copy")]
    MaybeOnlyCopy,
    #[error("the saved copy is missing or damaged")]
    Missing,
    #[error("undo does not make or remove devices, pipes or sockets")]
    Special,
    #[error("it holds files that stay")]
    HoldsOthers,
    #[error("it holds the content of a file that could not be put back")]
    OnlyCopy,
    #[error("it cannot be read: {0}")]
    Unreadable(String),
    #[error("it is back, but its owner could not be set")]
    Owner,
    #[error("{0} has it open, so restoring it takes your yes")]
    Open(Holder),
    #[error("{0} has this database open: stop that, and undo again")]
    DatabaseOpen(Holder),
    #[error("it stays with the rest of its database, which cannot all go back")]
    WithDatabase,
    #[error("its files may only work together with {sign}, which was written afterwards")]
    WithData { whole: String, sign: String },
    #[error("it is older than the action, so it may have been moved here, and be the only copy")]
    MovedIn,
    #[error("it differs from its saved state after the undo")]
    Differs,
    #[error("{0}")]
    Failed(String),
}

impl Why {
    /// Whether a person's yes is all that it takes.
    pub(crate) fn awaits_yes(&self) -> bool {
        matches!(self, Self::Unconfirmed | Self::Unattributed | Self::Open(_))
    }

    /// Whether no later undo can bring it back.
    pub(crate) fn is_for_good(&self) -> bool {
        matches!(
            self,
            Self::NeverSaved | Self::Missing | Self::Git(Reason::Pushed | Reason::Pruned)
        )
    }

    /// Whether `--force` would restore it all the same.
    pub(super) fn yields_to_force(&self) -> bool {
        matches!(
            self,
            Self::ChangedLater | Self::Contested | Self::MaybeOnlyCopy | Self::WithData { .. }
        )
    }
}

impl From<io::Error> for Why {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::DirectoryNotEmpty => Self::HoldsOthers,
            io::ErrorKind::AlreadyExists => Self::ChangedLater,
            _ => Self::Failed(disk::cause(&error)),
        }
    }
}

impl From<rustix::io::Errno> for Why {
    fn from(error: rustix::io::Errno) -> Self {
        io::Error::from(error).into()
    }
}

impl From<Blocked> for Why {
    fn from(blocked: Blocked) -> Self {
        match blocked {
            Blocked::Io(error) => Self::Unreadable(disk::cause(&error)),
            blocked => Self::Failed(blocked.to_string()),
        }
    }
}

impl From<Error> for Why {
    fn from(error: Error) -> Self {
        match error {
            Error::Missing => Self::Missing,
            Error::Unreadable { cause, .. } => Self::Unreadable(cause),
            Error::Store(error) => error.into(),
            error => Self::Failed(error.to_string()),
        }
    }
}

impl Step {
    fn files(&self) -> Option<(&FileState, &FileState)> {
        Some((self.from.as_ref()?.file()?, self.to.as_ref()?.file()?))
    }

    /// Whether it only opens a read-only folder while the steps inside it are taken.
    pub(crate) fn is_passage(&self) -> bool {
        alike(self.from.as_ref(), self.to.as_ref())
    }

    /// Whether it sets a mode or an owner, and replaces nothing.
    pub(crate) fn is_superficial(&self) -> bool {
        // A mode shows under every name of a file, so one that has been linked here is replaced.
        let is_own = |from: &FileState, to: &FileState| from.links == 1 || from.inode == to.inode;
        is_folder(self.from.as_ref()) && is_folder(self.to.as_ref())
            || self.files().is_some_and(|(from, to)| from.has_content_of(to) && is_own(from, to))
    }

    /// Whether the action wrote into the very file that was saved, which has gained no name since.
    pub(crate) fn is_same_file(&self) -> bool {
        self.files().is_some_and(|(from, to)| from.inode == to.inode && from.links <= to.links)
    }

    /// Whether it turns a folder into something else, or something else into a folder.
    pub(crate) fn changes_kind(&self) -> bool {
        matches!((&self.from, &self.to), (Some(from), Some(to)) if from.is_folder() != to.is_folder())
    }

    /// Whether it takes a folder away.
    pub(crate) fn removes_folder(&self) -> bool {
        is_folder(self.from.as_ref()) && !is_folder(self.to.as_ref())
    }

    /// The file whose content it replaces or removes.
    pub(crate) fn displaced(&self) -> Option<&FileState> {
        self.from.as_ref()?.file().filter(|_| !self.is_superficial())
    }

    /// The content that it writes.
    pub(crate) fn needed(&self) -> Option<&Digest> {
        self.to.as_ref()?.file().filter(|_| !self.is_superficial())?.digest.as_ref()
    }
}
