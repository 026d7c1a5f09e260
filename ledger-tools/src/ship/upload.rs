//! One round of shipping. The server's last record is the only memory of how far it has come.
//!
//! Only signed records are sent. A record is signed once it is on disk, so no power cut can take
//! from the machine what the server already has.

use std::io;
use std::ops::ControlFlow;
use std::sync::mpsc::{SyncSender, sync_channel};

use anyhow::{Context as _, bail, ensure};
use myclaw::home::Home;
use myclaw::ledger::{Checkpoint, Context, Mirror, Position, Record, Tip, scan, scan_chain};
use myclaw::text::count;

use super::row::{self, COLUMNS, COPY_END, COPY_START};
use super::server::{Server, ServerError};
use crate::source::{Source, Unsound};

/// About how much one transaction takes. Three such batches are in memory at a time.
const BATCH_LEN: usize = 2 << 20;

/// The machine's log does not extend what the server holds.
#[derive(Debug, thiserror::Error)]
#[error(
    "the server refuses this ledger, which was {how}: it does not extend the {} that the server \
     holds. Tell the server's administrator, who can restore that copy or add this machine under \
     a new name",
    count(*.held, "record")
)]
pub(crate) struct Refused {
    how: &'static str,
    held: u64,
}

/// What a round has done.
#[derive(Debug, Clone, Copy)]
pub(super) struct Round {
    pub sent: u64,
    /// How many records the server has now.
    pub held: u64,
    /// How many newer ones wait for a checkpoint.
    pub unsigned: u64,
}

/// Sends what the server lacks.
pub(super) fn round(server: &Server, home: &Home, with_details: bool) -> anyhow::Result<Round> {
    let mut tip = head(server)?;
    loop {
        let error = match append(server, home, tip, with_details) {
            Ok(round) => return Ok(round),
            Err(error) => error,
        };
        if error.is::<Refused>() {
            // The refusal matters more than a failure to tell of it.
            let _ = server.script("select myclaw.report_refusal()");
        }
        // Another shipper of this home got there first, or a killed one's last batch did.
        let was_overtaken = error.downcast_ref().is_some_and(ServerError::is_out_of_place);
        if !was_overtaken || std::mem::replace(&mut tip, head(server)?) == tip {
            return Err(error);
        }
    }
}

fn head(server: &Server) -> anyhow::Result<Tip> {
    let rows = server.all("select seq, hash from myclaw.head()", &[])?;
    let Some(last) = rows.first() else { return Ok(Tip::default()) };
    let (seq, hash): (i64, &[u8]) = (last.try_get(0)?, last.try_get(1)?);
    Ok(Tip { records: u64::try_from(seq)? + 1, hash: hash.try_into()? })
}

fn append(server: &Server, home: &Home, tip: Tip, with_details: bool) -> anyhow::Result<Round> {
    let source = Source::Home(home.clone());
    let (checkpoint, mirror) = (source.checkpoint()?, source.open()?);
    let from = place_of(&mirror, tip)?;
    let checkpoint = checkpoint.as_deref().and_then(Checkpoint::parse);
    let checkpoint = checkpoint.ok_or(Unsound("its checkpoint is missing or malformed".into()))?;

    let sql = format!("copy myclaw.records ({}) from stdin (format binary)", COLUMNS.join(", "));
    let reader = Batches { mirror: &mirror, signed: checkpoint.size, with_details };
    std::thread::scope(|scope| {
        let (sender, batches) = sync_channel(1);
        let reading = scope.spawn(move || reader.read(from, &sender));
        batches.into_iter().try_for_each(|batch| server.copy(&sql, batch))?;
        reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    let signed = i64::try_from(checkpoint.size)?;
    server.one("select myclaw.confirm($1, $2)", &[&signed, &checkpoint.to_string()])?;
    let held = checkpoint.size.max(tip.records);
    let unsigned = mirror.end()?.tip.records.saturating_sub(held);
    Ok(Round { sent: held - tip.records, held, unsigned })
}

/// Where in the mirror the server's copy ends, found by halving the file.
fn place_of(mirror: &Mirror, tip: Tip) -> anyhow::Result<Position> {
    let Some(last) = tip.records.checked_sub(1) else { return Ok(mirror.start()) };
    let refused = |how| Refused { how, held: tip.records };
    let (mut low, mut high) = (mirror.start().offset, mirror.size()?);
    while low < high {
        let middle = low.midpoint(high);
        match mirror.find_from(middle)? {
            Some(record) if record.seq() == last => {
                ensure!(record.hash() == tip.hash, refused("rewritten or replaced"));
                return Ok(Position::after(&record));
            }
            Some(record) if record.seq() < last => low = record.end(),
            _ => high = middle,
        }
    }
    ensure!(mirror.end()?.tip.records > last, refused("rolled back or replaced"));
    bail!(Unsound(format!("record {last}, the server's last, cannot be read")))
}

/// Turns the mirror's signed records into the data of `COPY` statements.
struct Batches<'a> {
    mirror: &'a Mirror,
    signed: u64,
    with_details: bool,
}

impl Batches<'_> {
    /// Each batch ends with a commit. What comes before damage is still sent.
    fn read(&self, from: Position, to: &SyncSender<Vec<u8>>) -> anyhow::Result<()> {
        let send = |mut batch: Vec<u8>| {
            batch.extend(COPY_END);
            to.send(batch).ok().context("the upload has ended")
        };
        let (mut batch, mut whole_len) = (COPY_START.to_vec(), 0);
        let each = |record: &Record<'_>| {
            if record.seq() >= self.signed {
                return ControlFlow::Break(None);
            }
            match record.event() {
                Ok(event) => row::encode(record, &event, self.with_details, &mut batch),
                Err(damage) => return ControlFlow::Break(Some(damage)),
            }
            if record.ends_commit() {
                whole_len = batch.len();
            }
            if whole_len >= BATCH_LEN {
                whole_len = 0;
                if send(std::mem::replace(&mut batch, COPY_START.to_vec())).is_err() {
                    return ControlFlow::Break(None);
                }
            }
            ControlFlow::Continue(())
        };
        let bytes = self.mirror.bytes_from(from.offset);
        let end: io::Result<_> =
            if self.with_details { scan(bytes, from, each) } else { scan_chain(bytes, from, each) };
        let end = end.cannot("read", self.mirror.path())?.refuse_newer(self.mirror.path())?;
        if whole_len > 0 {
            batch.truncate(whole_len);
            send(batch)?;
        }
        match end.damage {
            _ if end.position.tip.records >= self.signed => Ok(()),
            Some(damage) => bail!(Unsound::from(damage)),
            None => bail!(Unsound("its checkpoint covers more records than it has".into())),
        }
    }
}
