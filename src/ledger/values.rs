//! How frames lie in sled's values. A value holds whole frames of one commit, or a part of one
//! frame that is too long for that. sled's time and memory go by values far more than by bytes.

use std::io;
use std::ops::Range;

use super::Record;
use super::record::lengths;
use crate::approval::Seq;

/// The most bytes in one value. sled puts a node over 128 KiB in a file that it never syncs.
pub const VALUE_LEN_MAX: usize = 4096;

/// The position of the value's first record, and which part of that record's frame it is.
type Key = [u8; 10];

fn key(seq: Seq, part: u16) -> Key {
    let mut key = [0; 10];
    key[..8].copy_from_slice(&seq.to_be_bytes());
    key[8..].copy_from_slice(&part.to_be_bytes());
    key
}

/// Adds `frames`, which are whole commits, as one atomic batch.
pub(super) fn write(db: &sled::Db, frames: &[u8]) -> sled::Result<()> {
    let (mut batch, mut written) = (sled::Batch::default(), Vec::new());
    let mut records = Record::split(frames, 0).peekable();
    while let Some(first) = records.next() {
        let (seq, start, mut last) = (first.seq(), first.offset() as usize, first);
        let fits = |record: &Record<'_>| record.end() as usize - start <= VALUE_LEN_MAX;
        while !last.ends_commit()
            && let Some(next) = records.next_if(fits)
        {
            last = next;
        }
        for (value, part) in frames[start..last.end() as usize].chunks(VALUE_LEN_MAX).zip(0..) {
            batch.insert(&key(seq, part), value);
            written.push((key(seq, part), value.len()));
        }
    }
    db.apply_batch(batch)?;
    written.iter().try_for_each(|(key, length)| hasten_eviction(db, key, *length))
}

/// sled evicts pages only after 64 reads in each of its 256 shards, however large they are. So it
/// would keep thousands in memory without a read for every few hundred bytes that pass.
fn hasten_eviction(db: &sled::Db, key: &[u8], length: usize) -> sled::Result<()> {
    (0..length.div_ceil(512)).try_for_each(|_| db.contains_key(key).map(drop))
}

/// What each record has of a value that begins with a frame. One that is damaged has the rest.
fn pieces(mut value: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = lengths(value).map_or(usize::MAX, |(_, frame_len)| frame_len);
        value.split_off(..length.min(value.len())).filter(|piece| !piece.is_empty())
    })
}

/// A place in the values, from which the frames of some records are read.
pub(super) struct Cursor {
    wanted: Range<Seq>,
    /// The key of the last value that was read.
    last: Option<(Seq, u16)>,
    /// The record whose frame begins next.
    next: Seq,
}

impl Cursor {
    /// About how much one call of [`read`](Self::read) gives.
    const READ_LEN: usize = 128 << 10;

    pub(super) fn new(wanted: Range<Seq>) -> Self {
        Self { next: wanted.start, wanted, last: None }
    }

    /// Appends the next bytes to `out`, or none at the end.
    pub(super) fn read(&mut self, db: &sled::Db, out: &mut Vec<u8>) -> sled::Result<()> {
        use std::ops::Bound::{Excluded, Included};
        let start = match self.last {
            Some((seq, part)) => Excluded(key(seq, part)),
            None => Included(self.first_key(db)?),
        };
        for pair in db.range((start, Excluded(key(self.wanted.end, 0)))) {
            let (found, value) = pair?;
            let continued = self.last.map(|(seq, part)| (seq, part.wrapping_add(1)));
            let (seq, part) =
                continued.filter(|_| !found.ends_with(&[0, 0])).unwrap_or((self.next, 0));
            // Under any other key it could not be looked up.
            if found != key(seq, part) {
                let why = format!("record {seq} is missing or under a wrong key");
                return Err(io::Error::new(io::ErrorKind::InvalidData, why).into());
            }
            self.last = Some((seq, part));
            let pieces = if part == 0 { pieces(&value).collect() } else { vec![&*value] };
            self.next = seq + pieces.len() as Seq;
            for (_, piece) in (seq..).zip(pieces).filter(|(seq, _)| self.wanted.contains(seq)) {
                hasten_eviction(db, &found, piece.len())?;
                out.extend_from_slice(piece);
            }
            if out.len() >= Self::READ_LEN {
                break;
            }
        }
        Ok(())
    }

    /// The key of the value in which the first wanted frame should begin.
    fn first_key(&mut self, db: &sled::Db) -> sled::Result<Key> {
        let start = self.wanted.start;
        if let Some((found, value)) = db.range(..=key(start, 0)).next_back().transpose()?
            && let Some((seq, [0, 0])) = found.split_first_chunk()
            && start - Seq::from_be_bytes(*seq) < pieces(&value).count() as Seq
        {
            self.next = Seq::from_be_bytes(*seq);
        }
        Ok(key(self.next, 0))
    }
}
