//! One record in its frame, as both copies store it.
//!
//! ```text
//! frame  = marker, record length, details length, CRC-32 | record | details | hash, frame length
//! record = version, flags, seq, wall, steady, previous hash, [digest of details], event
//! ```

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Damage, Fault, LedgerError, VERSION, stored};
use crate::approval::{Details, Entry, Event, Millis, Moment, Seq, Timestamp};

/// A blake3 hash.
pub type Hash = [u8; 32];

/// Begins every frame. No UTF-8 text holds its first byte, so details cannot imitate a frame.
pub(super) const MARKER: [u8; 4] = *b"\xf5rec";
pub(super) const HEAD_LEN: usize = 16;
const TAIL_LEN: usize = 36;
const FIXED_LEN: usize = 58;
const SALT_LEN: usize = 16;
const RECORD_LEN_MAX: usize = 16 << 20;
const DETAILS_LEN_MAX: usize = 64 << 20;

const ENDS_COMMIT: u8 = 1;
const HAS_DETAILS: u8 = 2;

fn array<const N: usize>(bytes: &[u8], start: usize) -> [u8; N] {
    bytes[start..start + N].try_into().expect("the slice has N bytes")
}

fn length(bytes: &[u8], start: usize) -> usize {
    u32::from_le_bytes(array(bytes, start)) as usize
}

/// The lengths of the record and of the whole frame that `bytes` begin with.
pub(super) fn lengths(bytes: &[u8]) -> Result<(usize, usize), Fault> {
    if bytes.len() < HEAD_LEN {
        let is_start = MARKER.starts_with(&bytes[..bytes.len().min(MARKER.len())]);
        return Err(if is_start { Fault::Cut } else { Fault::Frame });
    }
    let (record_len, details_len) = (length(bytes, 4), length(bytes, 8));
    // The check is what tells a damaged length from a file that is cut short.
    let is_sound = bytes.starts_with(&MARKER)
        && crc32fast::hash(&bytes[..12]).to_le_bytes() == array(bytes, 12)
        && (FIXED_LEN..=RECORD_LEN_MAX).contains(&record_len)
        && (details_len == 0 || (SALT_LEN..=DETAILS_LEN_MAX).contains(&details_len));
    let frame_len = HEAD_LEN + record_len + details_len + TAIL_LEN;
    is_sound.then_some((record_len, frame_len)).ok_or(Fault::Frame)
}

/// The end of a chain, to which the next record is linked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tip {
    /// How many records there are, which is the position of the next.
    pub records: u64,
    /// The hash of the last record, or zeros if there is none.
    pub hash: Hash,
}

impl Tip {
    /// Appends the frames of one commit to `out`, and moves past them.
    pub fn encode(&mut self, entries: &[Entry], out: &mut Vec<u8>) -> Result<(), LedgerError> {
        let (mut record, mut details) = (Vec::new(), Vec::new());
        let mut salts = vec![[0; SALT_LEN]; entries.len()];
        getrandom::fill(salts.as_flattened_mut())
            .map_err(|error| LedgerError::Unstorable(self.records, error.to_string()))?;
        for (index, entry) in entries.iter().enumerate() {
            let refuse = |why: &dyn ToString| LedgerError::Unstorable(entry.seq, why.to_string());
            if entry.seq != self.records {
                return Err(refuse(&format!("the next position is {}", self.records)));
            }
            record.clear();
            details.clear();
            record.extend([VERSION, if index + 1 == entries.len() { ENDS_COMMIT } else { 0 }]);
            record.extend(entry.seq.to_le_bytes());
            record.extend(entry.at.wall.0.to_le_bytes());
            record.extend(entry.at.steady.0.to_le_bytes());
            record.extend(self.hash);
            if let Some(content) = &entry.details {
                details.extend(salts[index]);
                stored::details::encode(content, &mut details).map_err(|error| refuse(&error))?;
                record[1] |= HAS_DETAILS;
                record.extend(blake3::hash(&details).as_bytes());
            }
            stored::encode(&entry.event, &mut record);
            if record.len() > RECORD_LEN_MAX || details.len() > DETAILS_LEN_MAX {
                return Err(refuse(&"it is too large"));
            }
            *self = Self { records: entry.seq + 1, hash: blake3::hash(&record).into() };
            Record::write_frame(out, &record, &details, &self.hash);
        }
        Ok(())
    }
}

/// A record whose frame, hash and digest have been checked. Its event is decoded on demand.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record<'a> {
    frame: Cow<'a, [u8]>,
    offset: u64,
}

impl<'a> Record<'a> {
    /// Checks the frame that `bytes` begin with, which stands at `offset` in its file.
    pub fn parse(bytes: &'a [u8], offset: u64) -> Result<Self, Fault> {
        let record = Self::parse_chained(bytes, offset)?;
        if record.has_spoiled_details() { Err(Fault::Digest) } else { Ok(record) }
    }

    /// Like [`parse`](Self::parse), but it checks only what is in the chain.
    pub(super) fn parse_chained(bytes: &'a [u8], offset: u64) -> Result<Self, Fault> {
        let (record_len, frame_len) = lengths(bytes)?;
        let frame = bytes.get(..frame_len).ok_or(Fault::Cut)?;
        let record = Self { frame: frame.into(), offset };
        let stored = record.stored();
        if length(frame, frame_len - 4) != frame_len {
            Err(Fault::Frame)
        } else if blake3::hash(stored) != record.hash() {
            Err(Fault::Hash)
        } else if record.version() > VERSION {
            Err(Fault::Newer(record.version()))
        } else if record.version() == 0
            || stored[1] & !(ENDS_COMMIT | HAS_DETAILS) != 0
            || record_len < record.event_start()
        {
            Err(Fault::Format)
        } else {
            Ok(record)
        }
    }

    /// The frames in `bytes`, which have all been checked or just been encoded.
    pub(super) fn split(mut bytes: &'a [u8], mut offset: u64) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let frame_len = (!bytes.is_empty())
                .then(|| HEAD_LEN + length(bytes, 4) + length(bytes, 8) + TAIL_LEN)?;
            let record = Self { frame: bytes.split_off(..frame_len)?.into(), offset };
            offset = record.end();
            Some(record)
        })
    }

    /// The same record, free of the buffer that it was read into.
    pub fn into_owned(self) -> Record<'static> {
        Record { frame: self.frame.into_owned().into(), offset: self.offset }
    }

    /// Where its frame begins.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Where the next frame begins.
    pub fn end(&self) -> u64 {
        self.offset + self.frame.len() as u64
    }

    /// The whole frame.
    pub fn frame(&self) -> &[u8] {
        &self.frame
    }

    /// The bytes that the hash covers.
    pub fn stored(&self) -> &[u8] {
        &self.frame[HEAD_LEN..HEAD_LEN + length(&self.frame, 4)]
    }

    /// Its hash.
    pub fn hash(&self) -> Hash {
        array(&self.frame, self.frame.len() - TAIL_LEN)
    }

    /// The version of the format that it was written in.
    pub fn version(&self) -> u8 {
        self.stored()[0]
    }

    /// Whether it is the last record of its commit.
    pub fn ends_commit(&self) -> bool {
        self.stored()[1] & ENDS_COMMIT != 0
    }

    /// Its position.
    pub fn seq(&self) -> Seq {
        u64::from_le_bytes(array(self.stored(), 2))
    }

    /// When it happened.
    pub fn at(&self) -> Moment {
        Moment {
            wall: Timestamp(i64::from_le_bytes(array(self.stored(), 10))),
            steady: Millis(u64::from_le_bytes(array(self.stored(), 18))),
        }
    }

    /// The hash of the record before it.
    pub fn previous(&self) -> Hash {
        array(self.stored(), 26)
    }

    fn was_given_details(&self) -> bool {
        self.stored()[1] & HAS_DETAILS != 0
    }

    /// The salted digest of its details, if it ever had any.
    pub fn digest(&self) -> Option<Hash> {
        self.was_given_details().then(|| array(self.stored(), FIXED_LEN))
    }

    fn event_start(&self) -> usize {
        FIXED_LEN + if self.was_given_details() { size_of::<Hash>() } else { 0 }
    }

    /// Where in the frame its salt and details are. The range is empty if it has none.
    pub fn details_range(&self) -> Range<usize> {
        HEAD_LEN + length(&self.frame, 4)..self.frame.len() - TAIL_LEN
    }

    fn details_bytes(&self) -> &[u8] {
        &self.frame[self.details_range()]
    }

    /// The salt of its details, unless it has none or they are erased.
    pub fn salt(&self) -> Option<&[u8]> {
        self.details_bytes().get(..SALT_LEN)
    }

    /// Its details as JSON text, unless it has none or they are erased.
    pub fn details_json(&self) -> Option<&[u8]> {
        self.details_bytes().get(SALT_LEN..)
    }

    /// Whether its details do not give their digest. Only [`scan_chain`](super::scan_chain) lets
    /// such a record through.
    pub fn has_spoiled_details(&self) -> bool {
        let details = self.details_bytes();
        !details.is_empty() && self.digest() != Some(blake3::hash(details).into())
    }

    /// Whether it had details, and they are gone.
    pub fn is_erased(&self) -> bool {
        self.was_given_details() && self.details_range().is_empty()
    }

    /// Appends a frame of these parts to `out`, whether or not they agree.
    pub fn write_frame(out: &mut Vec<u8>, record: &[u8], details: &[u8], hash: &Hash) {
        let start = out.len();
        out.extend(MARKER);
        out.extend((record.len() as u32).to_le_bytes());
        out.extend((details.len() as u32).to_le_bytes());
        out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
        out.extend(record);
        out.extend(details);
        out.extend(hash);
        out.extend(((out.len() + 4 - start) as u32).to_le_bytes());
    }

    /// Appends its frame to `out` with the details left out.
    pub fn write_erased(&self, out: &mut Vec<u8>) {
        Self::write_frame(out, self.stored(), &[], &self.hash());
    }

    /// `fault`, found in this record.
    pub fn damage(&self, fault: Fault) -> Damage {
        Damage { seq: self.seq(), offset: self.offset, fault }
    }

    /// Decodes its event.
    pub fn event(&self) -> Result<Event, Damage> {
        let bytes = &self.stored()[self.event_start()..];
        stored::decode(self.version(), bytes).ok_or_else(|| self.damage(Fault::Event))
    }

    /// Decodes its details, unless it has none or they are erased.
    pub fn details(&self) -> Result<Option<Details>, Damage> {
        let details = self.details_json().map(stored::details::decode).transpose();
        details.map_err(|_| self.damage(Fault::Details))
    }

    /// Decodes all of it.
    pub fn entry(&self) -> Result<Entry, Damage> {
        Ok(Entry { seq: self.seq(), at: self.at(), event: self.event()?, details: self.details()? })
    }
}
