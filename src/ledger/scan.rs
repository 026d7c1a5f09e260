//! Reading a run of frames, and checking every hash and link on the way.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::mpsc;

use serde::{Deserialize, Serialize};

use super::record::lengths;
use super::{Damage, Fault, Header, LedgerError, Record, Tip};

/// Large enough to make hand-overs rare, and small enough to stay in a core's cache.
const BLOCK_LEN: usize = 256 << 10;

/// A place between two records.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// Where it is in the mirror.
    pub offset: u64,
    /// The chain up to there.
    pub tip: Tip,
}

impl Position {
    /// Before the first record of a home's mirror. sled's bytes are counted from here too.
    pub const START: Self =
        Self { offset: Header::LIVE_LEN, tip: Tip { records: 0, hash: [0; 32] } };

    /// The place before `record`, taking its word for what came earlier.
    pub fn before(record: &Record<'_>) -> Self {
        let tip = Tip { records: record.seq(), hash: record.previous() };
        Self { offset: record.offset(), tip }
    }

    /// The place after `record`.
    pub fn after(record: &Record<'_>) -> Self {
        let tip = Tip { records: record.seq().saturating_add(1), hash: record.hash() };
        Self { offset: record.end(), tip }
    }
}

/// Where a scan ended, and why.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct End {
    /// After the last record that was accepted. A later scan can go on from here.
    pub position: Position,
    /// The first bad record. [`Fault::Cut`] is what a commit looks like while it is being written.
    pub damage: Option<Damage>,
}

impl End {
    /// Fails if the scan of `path` ended at a newer release's record.
    pub fn refuse_newer(self, path: &Path) -> Result<Self, LedgerError> {
        self.damage.map_or(Ok(()), |damage| damage.fault.refuse_newer(path)).map(|()| self)
    }
}

/// Hands each record of each whole commit in `source` to `each`, in order. `source` stands at
/// `from`. `each` can stop before a record, with the damage that it found there or with none.
///
/// A long scan reads and hashes on a second thread while `each` runs on this one.
pub fn scan(
    source: impl Read + Send,
    from: Position,
    each: impl FnMut(&Record<'_>) -> ControlFlow<Option<Damage>>,
) -> io::Result<End> {
    scan_with(|bytes, offset| Record::parse(bytes, offset), source, from, each)
}

/// Like [`scan`], but it lets through a record whose details do not match their digest.
pub fn scan_chain(
    source: impl Read + Send,
    from: Position,
    each: impl FnMut(&Record<'_>) -> ControlFlow<Option<Damage>>,
) -> io::Result<End> {
    scan_with(|bytes, offset| Record::parse_chained(bytes, offset), source, from, each)
}

type Parse = fn(&[u8], u64) -> Result<Record<'_>, Fault>;

fn scan_with(
    parse: Parse,
    source: impl Read + Send,
    from: Position,
    mut each: impl FnMut(&Record<'_>) -> ControlFlow<Option<Damage>>,
) -> io::Result<End> {
    let mut blocks =
        Blocks { parse, source, rest: Vec::new(), checked: from, start: from.offset, end: None };
    let mut position = from;
    let mut visit = |block: &[u8]| {
        for record in Record::split(block, position.offset) {
            each(&record).map_break(|damage| End { position, damage })?;
            position = Position::after(&record);
        }
        ControlFlow::Continue(())
    };
    let mut flow = visit(&blocks.next(Vec::new())?);
    if flow.is_continue() && blocks.end.is_none() {
        flow = std::thread::scope(|scope| {
            let (full_sender, full) = mpsc::sync_channel(8);
            let (empty_sender, empty) = mpsc::channel();
            let blocks = &mut blocks;
            std::thread::Builder::new().spawn_scoped(scope, move || {
                while blocks.end.is_none() {
                    let block = blocks.next(empty.try_recv().unwrap_or_default());
                    let has_failed = block.is_err();
                    if full_sender.send(block).is_err() || has_failed {
                        break;
                    }
                }
            })?;
            for block in full {
                let block = block?;
                if let stop @ ControlFlow::Break(_) = visit(&block) {
                    return Ok(stop);
                }
                // The other thread is gone once it has read everything.
                let _ = empty_sender.send(block);
            }
            io::Result::Ok(ControlFlow::Continue(()))
        })?;
    }
    Ok(flow.break_value().unwrap_or(End { position, damage: blocks.end.flatten() }))
}

/// Cuts a source into blocks of whole, checked commits.
struct Blocks<R> {
    parse: Parse,
    source: R,
    /// What has been read past the last block.
    rest: Vec<u8>,
    /// The offset of `rest`.
    start: u64,
    /// How far the records have been checked, which can be inside `rest`.
    checked: Position,
    /// Set once the source has ended, or shown damage.
    end: Option<Option<Damage>>,
}

impl<R: Read> Blocks<R> {
    /// The next block, in `buffer`. It is empty only at the end.
    fn next(&mut self, mut buffer: Vec<u8>) -> io::Result<Vec<u8>> {
        buffer.clear();
        buffer.append(&mut self.rest);
        let mut whole = 0;
        while whole == 0 && self.end.is_none() {
            let unchecked = &buffer[(self.checked.offset - self.start) as usize..];
            let wanted = lengths(unchecked).map_or(0, |(_, frame_len)| frame_len).max(BLOCK_LEN);
            buffer.reserve(wanted);
            let count = (&mut self.source).take(wanted as u64).read_to_end(&mut buffer)?;
            let fault = self.check(&buffer, &mut whole);
            let Position { offset, tip } = self.checked;
            if fault != Fault::Cut || count < wanted {
                let damage = Damage { seq: tip.records, offset, fault };
                self.end = Some((whole < buffer.len()).then_some(damage));
            }
        }
        self.rest.extend_from_slice(&buffer[whole..]);
        self.start += whole as u64;
        buffer.truncate(whole);
        Ok(buffer)
    }

    /// Checks records until one fails or is not all there. `whole` is left after the last commit.
    fn check(&mut self, buffer: &[u8], whole: &mut usize) -> Fault {
        loop {
            let Position { offset, tip } = self.checked;
            let record = match (self.parse)(&buffer[(offset - self.start) as usize..], offset) {
                Ok(record) if record.seq() != tip.records => return Fault::Sequence(record.seq()),
                Ok(record) if record.previous() != tip.hash => return Fault::Link,
                Ok(record) => record,
                Err(fault) => return fault,
            };
            self.checked = Position::after(&record);
            if record.ends_commit() {
                *whole = (record.end() - self.start) as usize;
            }
        }
    }
}
