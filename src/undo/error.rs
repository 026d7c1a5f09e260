//! Why files cannot be saved or restored.

use std::io;

use bytesize::ByteSize;

use super::disk::cause;
use super::path::RawPath;

/// A failure of the store or of a walk. Its text is not escaped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A path cannot be read.
    #[error("{path} cannot be read: {cause}")]
    Unreadable {
        /// The path.
        path: String,
        /// Why not.
        cause: String,
    },
    /// A target is not the kind of thing that has a copy.
    #[error("{path} {why}")]
    Unsavable {
        /// The target.
        path: String,
        /// What it is.
        why: &'static str,
    },
    /// The files are past a limit of the configuration.
    #[error("the files come to more than {} (undo.{key} in config.toml)", ByteSize(*limit))]
    TooLarge {
        /// The limit, in bytes.
        limit: u64,
        /// Its key.
        key: &'static str,
    },
    /// The store is full of copies that were promised.
    #[error("the undo store is full of copies from the last hour (undo.max_total in config.toml)")]
    NoRoom,
    /// There are more entries than a copy can list.
    #[error("there are too many files: a copy holds about 250,000")]
    TooMany,
    /// A snapshot is not in the store, or is not what was written.
    #[error("the saved copy is missing or damaged")]
    Missing,
    /// The store was written by a release with another format.
    #[error(
        "{0} is in a format that this myclaw does not read: use the myclaw that wrote it, or move the folder away"
    )]
    Format(String),
    /// The folder for an export cannot be made.
    #[error("cannot make the folder {path}: {cause}. Name one that does not exist yet")]
    Export {
        /// The folder.
        path: String,
        /// Why not.
        cause: String,
    },
    /// The store's own files cannot be read or written.
    #[error("the undo store failed: {}", cause(.0))]
    Store(#[from] io::Error),
}

pub(super) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(super) fn unreadable(path: &RawPath, error: &io::Error) -> Self {
        Self::Unreadable { path: path.to_string(), cause: cause(error) }
    }
}
