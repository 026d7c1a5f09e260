//! The state of one path. The order of variants and fields is a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::path::RawPath;

/// The blake3 hash of some bytes.
pub(super) type Digest = [u8; 32];
/// A device and an inode number on it.
pub(super) type Inode = (u64, u64);
/// The paths that exist.
pub(super) type Tree = BTreeMap<RawPath, Node>;

/// What is at a path. Absence is `None`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Node {
    pub kind: Kind,
    /// The permission bits, with set-id and sticky.
    pub mode: u32,
    /// The user and the group.
    pub owner: (u32, u32),
    /// Extended attributes, which hold ACLs too. They are read only for a copy.
    pub attributes: Vec<(Vec<u8>, Vec<u8>)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Kind {
    Folder,
    File(FileState),
    /// A symlink, and what it says.
    Link(Vec<u8>),
    /// A socket, a pipe or a device. It is never opened, made or removed.
    Special(Inode),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FileState {
    pub size: u64,
    /// `None` if it could not be read, or is too large to be worth reading.
    pub digest: Option<Digest>,
    pub inode: Inode,
    /// How many names it has.
    pub links: u64,
    /// Its mtime, in seconds and nanoseconds.
    pub modified: (i64, i64),
    /// Its ctime, if that was so long past that any further write has to show in it.
    pub settled: Option<(i64, i64)>,
}

impl FileState {
    /// Whether the two have the same bytes. Without digests, only the very same file has.
    pub(crate) fn has_content_of(&self, other: &Self) -> bool {
        match (self.digest, other.digest) {
            (Some(own), Some(others)) => own == others,
            _ => {
                (self.inode, self.size, self.modified) == (other.inode, other.size, other.modified)
            }
        }
    }
}

impl Node {
    pub(super) fn is_folder(&self) -> bool {
        self.kind == Kind::Folder
    }

    /// Whether a folder's owner may list, enter and change it.
    pub(crate) fn is_open_to_owner(&self) -> bool {
        self.mode & 0o700 == 0o700
    }

    pub(super) fn is_special(&self) -> bool {
        matches!(self.kind, Kind::Special(_))
    }

    pub(super) fn file(&self) -> Option<&FileState> {
        match &self.kind {
            Kind::File(file) => Some(file),
            _ => None,
        }
    }
}

/// Whether two states are the same in kind, content, mode and owner. Times do not count.
pub(super) fn alike(one: Option<&Node>, other: Option<&Node>) -> bool {
    let (Some(one), Some(other)) = (one, other) else {
        return one.is_none() && other.is_none();
    };
    let same_content = match (&one.kind, &other.kind) {
        (Kind::File(one), Kind::File(other)) => one.has_content_of(other),
        (one, other) => one == other,
    };
    same_content && (one.mode, one.owner) == (other.mode, other.owner)
}

pub(super) fn is_folder(node: Option<&Node>) -> bool {
    node.is_some_and(Node::is_folder)
}
