//! Reading a run of frames, and checking every hash and link on the way.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::record::lengths;
use super::{Damage, Fault, Header, LedgerError, Record, Tip};

/// How much is read at a time, unless a frame is longer.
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
pub fn scan(
    source: impl Read,
    from: Position,
    each: impl FnMut(&Record<'_>) -> ControlFlow<Option<Damage>>,
) -> io::Result<End> {
    scan_with(|bytes, offset| Record::parse(bytes, offset), source, from, each)
}

/// Like [`scan`], but it lets through a record whose details do not match their digest.
pub fn scan_chain(
    source: impl Read,
    from: Position,
    each: impl FnMut(&Record<'_>) -> ControlFlow<Option<Damage>>,
) -> io::Result<End> {
    scan_with(|bytes, offset| Record::parse_chained(bytes, offset), source, from, each)
}

type Parse = fn(&[u8], u64) -> Result<Record<'_>, Fault>;

fn scan_with(
    parse: Parse,
    mut source: impl Read,
    from: Position,
    mut each: impl FnMut(&Record<'_>) -> ControlFlow<Option<Damage>>,
) -> io::Result<End> {
    // `buffer` begins at `position`, up to which `each` has had the records. `checked` can lie
    // further on, inside a commit that is not all there yet.
    let (mut buffer, mut position, mut checked) = (Vec::new(), from, from);
    loop {
        let start = position.offset;
        let index_of = |position: Position| (position.offset - start) as usize;
        let next_len = lengths(&buffer[index_of(checked)..]).map_or(0, |(_, frame_len)| frame_len);
        let wanted = next_len.max(BLOCK_LEN);
        buffer.reserve(wanted);
        let count = (&mut source).take(wanted as u64).read_to_end(&mut buffer)?;

        let mut committed_len = 0;
        let fault = loop {
            let Position { offset, tip } = checked;
            let record = match parse(&buffer[index_of(checked)..], offset) {
                Ok(record) if record.seq() != tip.records => break Fault::Sequence(record.seq()),
                Ok(record) if record.previous() != tip.hash => break Fault::Link,
                Ok(record) => record,
                Err(fault) => break fault,
            };
            checked = Position::after(&record);
            if record.ends_commit() {
                committed_len = index_of(checked);
            }
        };
        for record in Record::split(&buffer[..committed_len], start) {
            if let ControlFlow::Break(damage) = each(&record) {
                return Ok(End { position, damage });
            }
            position = Position::after(&record);
        }
        buffer.drain(..committed_len);
        if fault != Fault::Cut || count < wanted {
            let damage = Damage { seq: checked.tip.records, offset: checked.offset, fault };
            return Ok(End { position, damage: (!buffer.is_empty()).then_some(damage) });
        }
    }
}
