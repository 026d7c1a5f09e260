//! What can be wrong with a record, and with the ledger.

use std::io;
use std::path::{Path, PathBuf};

use super::VERSION;
use crate::approval::Seq;

/// Why the ledger could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    /// The system refused.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// What was tried.
        action: &'static str,
        /// On which file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// What is stored is not what was written.
    #[error("the ledger is damaged: {0}. Run `myclaw-ledger repair`")]
    Damaged(String),
    /// It is sound, in a format that this release does not know yet.
    #[error(
        "{} was written by a newer release of myclaw, in format {version}, and this release \
         reads formats up to {VERSION}: upgrade myclaw. The ledger is not damaged",
        path.display()
    )]
    Newer {
        /// The file that shows it.
        path: PathBuf,
        /// The version of its format.
        version: u8,
    },
    /// The file that the writer holds is no longer at its path.
    #[error("{} was deleted or replaced while the daemon ran: start the daemon again", .0.display())]
    Gone(PathBuf),
    /// An entry was out of order or could not be encoded, which is the caller's bug.
    #[error("cannot store record {0}: {1}")]
    Unstorable(Seq, String),
    /// No such record has been committed.
    #[error("the ledger has no record {0}")]
    NoRecord(Seq),
    /// After a failed write nobody knows what is on disk until the ledger is opened again.
    #[error("an earlier write to the ledger failed: start the daemon again")]
    Failed,
}

impl LedgerError {
    /// Lets every error pass but that of a newer release's ledger, which nothing may touch.
    pub fn unless_newer(self) -> Result<(), Self> {
        if matches!(self, Self::Newer { .. }) { Err(self) } else { Ok(()) }
    }
}

/// Adds to a system error what was being done, and to which file.
pub trait Context<T> {
    /// Reads as "cannot `action` `path`".
    fn cannot(self, action: &'static str, path: &Path) -> Result<T, LedgerError>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T, LedgerError> {
        self.map_err(|cause| LedgerError::Io { action, path: path.to_owned(), cause })
    }
}

/// What is wrong with one record. The wording follows "record 7".
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The bytes end inside it, or before the end of its commit.
    #[error("is cut short or missing from its commit")]
    Cut,
    /// The marker, lengths or check around it are wrong.
    #[error("has a damaged frame")]
    Frame,
    /// Its bytes do not give the hash stored with it.
    #[error("does not match its hash")]
    Hash,
    /// It is sound, and has this later version. Readers turn that into [`LedgerError::Newer`].
    #[error("is in the newer format {0}")]
    Newer(u8),
    /// Its flags are unknown, or it is too short for them.
    #[error("is in an unknown format")]
    Format,
    /// It carries this other sequence number.
    #[error("is missing or out of place: record {0} stands there")]
    Sequence(Seq),
    /// It does not name the hash of the record before it.
    #[error("does not follow from the record before it")]
    Link,
    /// Its details do not give the digest in the chain.
    #[error("has details that do not match their digest")]
    Digest,
    /// Its event cannot be decoded.
    #[error("holds an event that cannot be read")]
    Event,
    /// Its details cannot be decoded.
    #[error("has details that cannot be read")]
    Details,
    /// The first record creates no ledger, a later one does, or a key is malformed.
    #[error("does not give the ledger a proper origin")]
    Origin,
    /// Its details are gone, and no `redacted` event names it.
    #[error("has lost its details, and no `redacted` event names it")]
    Erased,
}

impl Fault {
    /// Fails if this is no damage, but a newer release's record in the file at `path`.
    pub fn refuse_newer(self, path: &Path) -> Result<(), LedgerError> {
        match self {
            Self::Newer(version) => Err(LedgerError::Newer { path: path.to_owned(), version }),
            _ => Ok(()),
        }
    }
}

/// The first bad record that a reader came to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("record {seq} {fault}")]
pub struct Damage {
    /// The position that the record should have.
    pub seq: Seq,
    /// Where its frame begins in the mirror.
    pub offset: u64,
    /// What is wrong with it.
    pub fault: Fault,
}
