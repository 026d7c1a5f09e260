//! Reading both copies side by side: what they hold, where they end, and whether they agree.

use std::io::{self, Read};
use std::ops::ControlFlow;

use super::background::Cancel;
use super::{Chain, Damage, End, LedgerError, Mirror, Position, Record, Snapshot, Store, scan};
use crate::approval::Seq;

pub(super) fn damaged<T>(why: impl Into<String>) -> Result<T, LedgerError> {
    Err(LedgerError::Damaged(why.into()))
}

/// What the two copies hold.
pub(super) struct Survey {
    /// What the longer one adds up to.
    pub sum: Snapshot,
    /// Where the reading began.
    pub start: Position,
    /// The end of sled's records.
    pub sled: Position,
    /// The end of the mirror's last whole commit.
    pub mirror: Position,
    /// Whether bytes follow that commit.
    pub is_torn: bool,
}

impl Survey {
    /// Replays sled from where `sum` stands, and then whatever the mirror has beyond it.
    pub(super) fn read(
        mut sum: Snapshot,
        store: &Store,
        mirror: Option<&Mirror>,
    ) -> Result<Self, LedgerError> {
        let start = sum.position;
        let (sled, agreed) = read_sled(store, mirror, start, Seq::MAX, |record| sum.take(record))?;
        let (mut in_mirror, mut is_torn) = (Position::START, false);
        if let Some(mirror) = mirror {
            let End { position, damage } = if agreed == sled.offset {
                mirror.scan(sled, |record| sum.take(record))?
            } else {
                mirror.scan(start, |_| ControlFlow::Continue(()))?
            };
            let sound_until = damage.map_or(position.offset, |damage| damage.offset);
            if agreed < sled.offset && agreed < sound_until {
                return differ(mirror, agreed);
            }
            // A kill or a power cut can tear a commit anywhere, but leaves no sound record after it.
            if let Some(damage) = damage
                && mirror.find_from(damage.offset)?.is_some()
            {
                return damaged(format!("in the mirror, {damage}"));
            }
            (in_mirror, is_torn) = (position, damage.is_some());
        }
        check_erasures(&sum.chain)?;
        Ok(Self { sum, start, sled, mirror: in_mirror, is_torn })
    }
}

/// Hands `each` sled's records from `from` on, up to `until`. Gives where they end, and the offset
/// up to which the mirror has the same bytes.
fn read_sled(
    store: &Store,
    mirror: Option<&Mirror>,
    from: Position,
    until: Seq,
    each: impl FnMut(&Record<'_>) -> ControlFlow<Option<Damage>>,
) -> Result<(Position, u64), LedgerError> {
    let mut bytes = Compared::new(store.bytes_of(from.tip.records..until), mirror, from);
    let end = scan(&mut bytes, from, each).map_err(|error| store.explain("read", error))?;
    match end.refuse_newer(store.path())?.damage {
        Some(damage) => damaged(format!("in sled, {damage}")),
        None => Ok((end.position, bytes.agreed())),
    }
}

fn differ<T>(mirror: &Mirror, offset: u64) -> Result<T, LedgerError> {
    let seq = mirror.find_before(offset)?.map_or(0, |record| record.seq() + 1);
    damaged(format!("sled and the mirror differ at record {seq}"))
}

fn check_erasures(chain: &Chain) -> Result<(), LedgerError> {
    chain.unlawful_erasures().next().map_or(Ok(()), |damage| damaged(damage.to_string()))
}

/// Checks that both copies hold the same sound records up to `end`, while later ones are written.
pub(super) fn check_up_to(
    end: Position,
    store: &Store,
    mirror: &Mirror,
    cancel: &Cancel,
) -> Result<(), LedgerError> {
    let mut chain = Chain::default();
    let (sled, agreed) =
        read_sled(store, Some(mirror), Position::START, end.tip.records, |record| {
            if cancel.is_set() {
                return ControlFlow::Break(None);
            }
            chain.push(record).map_or_else(
                |damage| ControlFlow::Break(Some(damage)),
                |_| ControlFlow::Continue(()),
            )
        })?;
    if cancel.is_set() {
        Ok(())
    } else if agreed < sled.offset {
        differ(mirror, agreed)
    } else if sled != end {
        damaged(format!("sled's first {} records are not those of the snapshot", end.tip.records))
    } else {
        check_erasures(&chain)
    }
}

/// Passes on sled's bytes, and notes how far the mirror holds the same.
pub struct Compared<'a, R> {
    source: R,
    /// The rest of the mirror, until it differs or ends.
    other: Option<Box<dyn Read + 'a>>,
    buffer: Vec<u8>,
    agreed: u64,
}

impl<'a, R: Read> Compared<'a, R> {
    /// Compares `source`, which stands at `from`, with the mirror.
    pub fn new(source: R, mirror: Option<&'a Mirror>, from: Position) -> Self {
        let skipped = from.offset - Position::START.offset;
        let other =
            mirror.map(|mirror| Box::new(mirror.bytes_from(mirror.start().offset + skipped)) as _);
        Self { source, other, buffer: Vec::new(), agreed: from.offset }
    }

    /// The offset up to which the bytes read so far are the mirror's too.
    pub fn agreed(&self) -> u64 {
        self.agreed
    }
}

impl<R: Read> Read for Compared<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(into)?;
        if let Some(other) = &mut self.other {
            self.buffer.clear();
            other.take(count as u64).read_to_end(&mut self.buffer)?;
            if self.buffer == into[..count] {
                self.agreed += count as u64;
            } else {
                let same = self.buffer.iter().zip(&*into).take_while(|(a, b)| a == b).count();
                self.agreed += same as u64;
                self.other = None;
            }
        }
        Ok(count)
    }
}
