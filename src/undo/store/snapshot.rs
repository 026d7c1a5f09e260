//! The names and the bytes of snapshot files.

use std::fmt;
use std::io::Read;

use bincode::config::Config;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::approval::RequestId;
use crate::undo::node::Digest;
use crate::undo::{Error, Result};
use crate::words;

const MAGIC: &[u8; 8] = b"myclawU1";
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
    pub fn after(owner: RequestId) -> Self {
        Self { owner, number: 0, role: Role::After }
    }

    pub fn parse(text: &str) -> Option<Self> {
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

/// Where the bytes of one file are.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Content {
    pub digest: Digest,
    pub size: u64,
    /// A position in the header's objects, or `None` for the snapshot's own tail.
    pub object: Option<u32>,
    pub offset: u64,
}

/// A whole snapshot file.
pub(super) struct Snapshot<T> {
    pub header: Header,
    pub contents: Vec<Content>,
    pub body: T,
    /// Bytes too few to be worth an object and a sync of their own.
    pub tail: Vec<u8>,
}

fn encoding() -> impl Config {
    bincode::config::standard().with_limit::<{ 1 << 30 }>()
}

impl Header {
    /// Reads the start of a snapshot file. Nothing is checked against the checksum.
    pub fn read(mut file: impl Read) -> std::io::Result<Self> {
        let mut magic = Vec::new();
        file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        match bincode::serde::decode_from_std_read(&mut file, encoding()) {
            Ok(header) if magic == MAGIC => Ok(header),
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
    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut bytes = MAGIC.to_vec();
        let parts = (&self.header, &self.contents, &self.body);
        bincode::serde::encode_into_std_write(parts, &mut bytes, encoding())
            .map_err(std::io::Error::other)?;
        bytes.extend(&self.tail);
        bytes.extend(blake3::hash(&bytes).as_bytes());
        Ok(bytes)
    }
}

impl<T: DeserializeOwned> Snapshot<T> {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let (bytes, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>().ok_or(Error::Missing)?;
        let is_whole = blake3::hash(bytes) == *checksum;
        let bytes = bytes.strip_prefix(MAGIC).filter(|_| is_whole).ok_or(Error::Missing)?;
        let ((header, contents, body), length) =
            bincode::serde::decode_from_slice(bytes, encoding()).map_err(|_| Error::Missing)?;
        Ok(Self { header, contents, body, tail: bytes[length..].to_vec() })
    }
}
