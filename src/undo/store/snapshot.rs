//! The names and the bytes of snapshot files.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;

use bincode::config::Config;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::approval::RequestId;
use crate::undo::gap::Gap;
use crate::undo::node::Digest;
use crate::undo::path::RawPath;
use crate::undo::walk::Roots;
use crate::undo::{Error, Result};
use crate::words;

const MAGIC: &[u8; 8] = b"myclawU3";
/// The mark of store 2, whose notes end after their second field.
const MAGIC_2: &[u8; 8] = b"myclawU2";
/// The mark of store 1, whose snapshots have no notes.
const MAGIC_1: &[u8; 8] = b"myclawU1";
/// The offset of a piece that is a hole.
pub(super) const HOLE: u64 = u64::MAX;
const CHECKSUM_BYTES: usize = 32;

words! {
    /// What a snapshot is.
    Role {
        /// An action's targets before it ran.
        Before = "before",
        /// What it changed in them.
        After = "after",
        /// The steps of an undo that has not ended.
        Undoing = "undoing",
        /// The steps of an undo, for redo to take back.
        Undone = "undone",
        /// The steps of a redo that has not ended.
        Redoing = "redoing",
        /// The steps of a redo, or of an undo that was taken back.
        Spent = "spent",
        /// The whole project before an action whose changes are not known yet.
        Project = "project",
        /// A project as it was last seen, which its next copy starts from.
        Baseline = "baseline",
        /// The files that a turn changed, as they were when it ended.
        TurnEnd = "turn_end",
    }
}

impl Role {
    /// Whether it holds the steps of an undo or a redo.
    pub(in crate::undo) fn is_steps(self) -> bool {
        matches!(self, Self::Undoing | Self::Undone | Self::Redoing | Self::Spent)
    }

    /// Whether it holds the state before an action.
    pub(super) fn is_copy(self) -> bool {
        matches!(self, Self::Before | Self::Project)
    }

    /// Whether it has to outlast a power cut. Without the others, undo merely asks or takes longer.
    pub(super) fn is_synced(self) -> bool {
        self.is_copy() || self.is_steps()
    }
}

/// The file name of a snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::undo) struct Name {
    /// The action's request or, for the steps of an undo, the first request of the trace.
    pub owner: RequestId,
    /// Tells apart the snapshots of one owner. Steps count up from 1.
    pub number: u64,
    pub role: Role,
}

impl Name {
    pub(crate) fn after(owner: RequestId) -> Self {
        Self { owner, number: 0, role: Role::After }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (owner, rest) = text.split_once('.')?;
        let (number, role) = rest.split_once('.')?;
        let name = Self {
            owner: owner.parse().ok()?,
            number: number.parse().ok()?,
            role: role.parse().ok()?,
        };
        (name.to_string() == text).then_some(name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.owner, self.number, self.role)
    }
}

/// What the store has to know of a snapshot without reading the rest.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Header {
    /// The objects that it needs.
    pub objects: Vec<Digest>,
    /// The requests whose files it holds.
    pub requests: Vec<RequestId>,
}

/// What a snapshot says beside its body. Its field order is a stored format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::undo) struct Notes {
    /// The build output that was left out.
    pub generated: Vec<RawPath>,
    /// For a copy that covers more than its action names, what the action does name. A change
    /// anywhere else may be a person's.
    pub named: Option<Roots>,
    /// The folders of installed dependencies whose changes it holds.
    pub dependencies: Vec<RawPath>,
    pub gaps: Vec<Gap>,
    /// When a scan had read the state before, or a journal came to its first change. All that the
    /// action wrote has a later time, and no file from before has. Times are in nanoseconds since
    /// 1970.
    pub began_at: Option<i64>,
    /// When a journal had read each path's state before, which was before its command changed it.
    pub journalled_at: BTreeMap<RawPath, i64>,
    /// When the state after had been read.
    pub observed_at: Option<i64>,
    /// For each folder of dependencies that a scan left out, a digest of how its entries looked.
    pub fingerprints: BTreeMap<RawPath, Digest>,
    /// The old and the new name in each rename or link of something from before the command, in order. A
    /// rename that failed is listed too, since the program may then have copied and removed.
    pub moves: Vec<(RawPath, RawPath)>,
    /// The paths whose state after is the very file that the command renamed there, and when it did.
    pub placed_at: BTreeMap<RawPath, i64>,
}

impl Notes {
    pub(crate) fn is_dependency(&self, path: &RawPath) -> bool {
        self.dependencies.iter().any(|folder| path.is_within(folder))
    }
}

/// Where the bytes of one file are. Those in a row with one digest are the pieces of one file.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Content {
    pub digest: Digest,
    pub size: u64,
    /// A position in the header's objects, or `None` for the snapshot's own tail or a hole.
    pub object: Option<u32>,
    pub offset: u64,
}

/// A whole snapshot file.
pub(super) struct Snapshot<T> {
    pub header: Header,
    pub contents: Vec<Content>,
    pub body: T,
    pub notes: Notes,
    /// Bytes too few to be worth an object and a sync of their own.
    pub tail: Vec<u8>,
}

fn encoding() -> impl Config {
    bincode::config::standard().with_limit::<{ 1 << 30 }>()
}

impl Header {
    /// Reads the start of a snapshot file. Nothing is checked against the checksum.
    pub(super) fn read(mut file: impl Read) -> std::io::Result<Self> {
        let mut magic = Vec::new();
        file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        match bincode::serde::decode_from_std_read(&mut file, encoding()) {
            Ok(header) if [MAGIC, MAGIC_2, MAGIC_1].iter().any(|known| magic == *known) => {
                Ok(header)
            }
            // To take a failed read for damage would free objects that are still needed.
            Err(bincode::error::DecodeError::Io { inner, .. })
                if inner.kind() != std::io::ErrorKind::UnexpectedEof =>
            {
                Err(inner)
            }
            _ => Ok(Self::default()),
        }
    }
}

impl<T: Serialize> Snapshot<T> {
    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        let mut bytes = MAGIC.to_vec();
        let parts = (&self.header, &self.contents, &self.body, &self.notes);
        bincode::serde::encode_into_std_write(parts, &mut bytes, encoding())
            .map_err(std::io::Error::other)?;
        bytes.extend(&self.tail);
        bytes.extend(blake3::hash(&bytes).as_bytes());
        Ok(bytes)
    }
}

impl<T: DeserializeOwned> Snapshot<T> {
    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let (bytes, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>().ok_or(Error::Missing)?;
        let is_whole = blake3::hash(bytes) == *checksum;
        let (magic, mut rest) = bytes.split_first_chunk().ok_or(Error::Missing)?;
        if !is_whole || ![MAGIC, MAGIC_2, MAGIC_1].contains(&magic) {
            return Err(Error::Missing);
        }
        let (header, contents, body) = take(&mut rest)?;
        let notes = match magic {
            MAGIC_1 => Notes::default(),
            MAGIC_2 => {
                let (generated, named) = take(&mut rest)?;
                Notes { generated, named, ..Notes::default() }
            }
            _ => take(&mut rest)?,
        };
        Ok(Self { header, contents, body, notes, tail: rest.to_vec() })
    }
}

/// Decodes the value that `bytes` start with, and moves past it.
fn take<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    let (value, length) =
        bincode::serde::decode_from_slice(bytes, encoding()).map_err(|_| Error::Missing)?;
    *bytes = &bytes[length..];
    Ok(value)
}
