//! Finding rows, requests and records in an [`Index`].

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{bail, ensure};
use myclaw::approval::{
    BatchId, EffectClass, Entry, Millis, RequestId, Seq, Settings, Timestamp, TraceId, UndoStatus,
};
use myclaw::ledger::{Damage, Fault, Hash, Record};

use super::{Fate, Index, IndexedRequest, Row, Subject};

/// A record, read back from the file and decoded.
#[derive(Debug, Clone)]
pub(crate) struct Stored {
    pub entry: Entry,
    pub hash: Hash,
    pub previous: Hash,
    /// It had details, and they are gone.
    pub is_erased: bool,
}

/// What an id names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Named {
    Trace(TraceId),
    Request(RequestId),
}

impl Index {
    /// How many rows there are.
    pub(crate) fn len(&self) -> Row {
        self.slots.len() as Row
    }

    /// The newest row.
    pub(crate) fn last(&self) -> Row {
        self.len().saturating_sub(1)
    }

    /// How far into the file it reaches.
    pub(crate) fn end_offset(&self) -> u64 {
        self.position.map_or(0, |position| position.offset)
    }

    /// Where a row begins in the file. The one after the last is at the end.
    pub(crate) fn offset(&self, row: Row) -> u64 {
        self.slots.get(row as usize).map_or(self.end_offset(), |slot| slot.offset)
    }

    /// When the record at `row` was written.
    pub(crate) fn time(&self, row: Row) -> Timestamp {
        self.slots[row as usize].at
    }

    pub(crate) fn subject(&self, row: Row) -> &Subject {
        &self.subjects[self.slots[row as usize].subject as usize]
    }

    pub(crate) fn main_class(&self, request: &IndexedRequest) -> &EffectClass {
        &self.subject(request.asked).classes[0]
    }

    /// What tells a request's trace from every other. Two senders can use one id.
    pub(crate) fn trace_key(&self, request: &IndexedRequest) -> (TraceId, &str) {
        (request.trace_id, self.subject(request.asked).sender_name())
    }

    /// The last row that begins at `offset` or earlier.
    pub(crate) fn row_at(&self, offset: u64) -> Row {
        self.slots.partition_point(|slot| slot.offset <= offset).saturating_sub(1) as Row
    }

    /// The row of the record with this sequence number.
    pub(crate) fn row_of(&self, seq: Seq) -> Option<Row> {
        let mut end = self.len();
        self.runs.iter().rev().find_map(|&(first, first_seq)| {
            let row = first.checked_add(seq.wrapping_sub(first_seq).try_into().unwrap_or(Row::MAX));
            let end = std::mem::replace(&mut end, first);
            row.filter(|row| *row < end)
        })
    }

    /// The last record up to a time. Where the clock was set back, it is one of the candidates.
    pub(crate) fn row_by(&self, time: Timestamp) -> Option<Row> {
        let count = self.slots.partition_point(|slot| slot.at <= time);
        (0..count as Row).rfind(|row| !self.breaks.contains_key(row))
    }

    /// The request that a row is about.
    pub(crate) fn request_of(&self, row: Row) -> Option<&IndexedRequest> {
        self.requests.get(self.slots.get(row as usize)?.request? as usize)
    }

    /// The request that begins at `row`, if one does.
    pub(crate) fn request_at(&self, row: Row) -> Option<&IndexedRequest> {
        self.request_of(row).filter(|request| request.asked == row)
    }

    /// The request whose card opened a batch.
    pub(crate) fn opener_of(&self, batch_id: BatchId) -> Option<&IndexedRequest> {
        self.request_of(self.batches.get(&batch_id)?.opened)
    }

    /// The requests that had been made once the record at `last` was written.
    pub(crate) fn requests_by(&self, last: Row) -> &[IndexedRequest] {
        &self.requests[..self.requests.partition_point(|request| request.asked <= last)]
    }

    /// The undos of a trace up to the record at `last`, the latest first.
    pub(crate) fn undos_of(
        &self,
        trace: (TraceId, &str),
        last: Row,
    ) -> impl Iterator<Item = (Row, UndoStatus)> {
        let undos = self.undos.range(..=last).rev().map(|(row, status)| (*row, *status));
        undos.filter(move |(row, _)| {
            self.request_of(*row).is_some_and(|request| self.trace_key(request) == trace)
        })
    }

    /// The one request or trace whose id begins with `start`, and its requests, oldest first.
    pub(crate) fn find(&self, start: &str) -> anyhow::Result<(Named, Vec<&IndexedRequest>)> {
        let start = start.trim();
        // A whole id can be spelled with braces, or with no hyphens.
        let start = start.parse().map_or(start.to_owned(), |id: uuid::Uuid| id.to_string());
        let is_id = !start.is_empty() && start.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        ensure!(is_id, "{start:?} is not an id or the start of one: `myclaw-ledger log` shows ids");
        let found = self.requests.iter().filter_map(|request| {
            if request.trace_id.starts_with(&start) {
                return Some((Named::Trace(request.trace_id), request));
            }
            let named = Named::Request(request.request_id);
            request.request_id.starts_with(&start).then_some((named, request))
        });
        let (names, requests): (BTreeSet<_>, _) = found.unzip();
        match (names.first(), names.len()) {
            (Some(named), 1) => Ok((*named, requests)),
            (None, _) => bail!(
                "no request or trace has an id that begins with {start}: `myclaw-ledger log` \
                 shows ids"
            ),
            (_, count) => bail!("{count} ids begin with {start}: give more of it"),
        }
    }

    /// The last row of what happened at once with `row`: its request's verdict, and what that
    /// brought about.
    pub(crate) fn outcome_row(&self, row: Row) -> Row {
        let ended = self.request_at(row).filter(|request| request.fate != Fate::Pending);
        let start = ended.map_or(row, |request| request.ended);
        let is_other = |row: Row| self.request_at(row).is_some() || self.breaks.contains_key(&row);
        (start..self.last())
            .find(|row| self.slots[*row as usize].ends_commit || is_other(row + 1))
            .unwrap_or(self.last())
    }

    /// The headings among `rows`.
    pub(crate) fn headings_in(&self, rows: Range<Row>) -> &[Row] {
        let place = |row| self.headings.partition_point(|heading| *heading < row);
        &self.headings[place(rows.start)..place(rows.end)]
    }

    /// The settings that were in force at a time on the steady clock, if they are known.
    pub(crate) fn settings_at(&self, steady: Millis) -> Option<Settings> {
        let changed = self.settings.iter().rfind(|(since, _)| *since <= steady);
        changed.map(|(_, settings)| settings.clone()).or((!self.is_tail).then(Settings::default))
    }

    /// The record at `row`, unless it is damage or has been damaged since it was indexed.
    pub(crate) fn record(&self, row: Row) -> Option<Record<'static>> {
        let slot = self.slots.get(row as usize).filter(|_| !self.breaks.contains_key(&row))?;
        self.mirror.as_ref()?.record_at(slot.offset).ok()?.ok()
    }

    /// The record at `row`, decoded, or what is wrong there.
    pub(crate) fn read(&self, row: Row) -> Result<Stored, Damage> {
        let record = self.record(row).ok_or_else(|| {
            let changed = Damage { seq: row.into(), offset: self.offset(row), fault: Fault::Frame };
            self.breaks.get(&row).copied().unwrap_or(changed)
        })?;
        Ok(Stored {
            entry: record.entry()?,
            hash: record.hash(),
            previous: record.previous(),
            is_erased: record.is_erased(),
        })
    }

    /// Why a record has no details.
    pub(crate) fn why_no_details(&self) -> &'static str {
        let header = self.mirror.as_ref().and_then(|mirror| mirror.header());
        match header.is_some_and(|header| header.without_details) {
            true => "(details were left out of this export)",
            false => "(details erased)",
        }
    }
}
