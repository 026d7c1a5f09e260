//! Where every record is, and how records hang together. Their text stays in the file.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use myclaw::approval::{
    BatchId, Entry, Event, Millis, Moment, RequestId, Seq, Settings, State, Timestamp,
};
use myclaw::ledger::{Damage, Fault, Hash, LedgerError, Mirror, Position, Record};

use crate::stats::{Fact, Facts, Fate, Row};

const NO_REQUEST: u32 = u32::MAX;

/// One record, or one stretch of damage.
#[derive(Debug, Clone, Copy)]
struct Slot {
    offset: u64,
    /// The place in [`Facts::requests`] of the request that it is about.
    request: u32,
    ends_commit: bool,
}

/// The life of one batch.
#[derive(Debug, Clone)]
pub struct BatchLife {
    /// Its `batch_opened` record.
    pub opened: Row,
    /// The record that ended it.
    pub ended: Option<Row>,
    pub window: Millis,
    /// When it runs out.
    pub deadline: Moment,
    /// The `batch_auto_granted` records that name it, in order.
    pub uses: Vec<Row>,
}

impl BatchLife {
    /// The record that ended it, if that is `last` or an earlier one.
    pub fn ended_by(&self, last: Row) -> Option<Row> {
        self.ended.filter(|ended| *ended <= last)
    }

    /// How many requests it had granted once `last` was written.
    pub fn uses_by(&self, last: Row) -> usize {
        self.uses.partition_point(|row| *row <= last)
    }
}

/// A record, read back from the file.
#[derive(Debug, Clone)]
pub struct Stored {
    pub entry: Entry,
    pub hash: Hash,
    pub previous: Hash,
    /// It had details, and they are gone.
    pub is_erased: bool,
}

/// The whole ledger or, until that has been read, its tail.
#[derive(Debug, Default)]
pub struct Index {
    /// The file, unless there is none yet.
    pub mirror: Option<Arc<Mirror>>,
    /// Earlier records than these exist.
    pub is_tail: bool,
    pub state: State,
    pub facts: Facts,
    /// The rows that the list of requests shows: requests, damage, and verdicts of lost requests.
    pub headings: Vec<Row>,
    pub breaks: BTreeMap<Row, Damage>,
    pub batches: IndexMap<BatchId, BatchLife, RandomState>,
    /// The requests whose tutor card was denied, as places in [`Facts::requests`].
    pub catches: Vec<usize>,
    slots: Vec<Slot>,
    /// The start of each run of rows in which `seq` goes up by one. A sound ledger has one.
    runs: Vec<(Row, Seq)>,
    /// Each change of the settings, by the steady clock.
    settings: Vec<(Millis, Settings)>,
    position: Option<Position>,
    /// The last row is damage with nothing sound after it, so reading goes on from before it.
    ends_broken: bool,
}

impl Index {
    /// An index that will take in the records from `position` on.
    pub fn new(mirror: Arc<Mirror>, position: Position) -> Self {
        let is_tail = position != mirror.start();
        Self { mirror: Some(mirror), is_tail, position: Some(position), ..Self::default() }
    }

    /// Takes in further records for as long as `goes_on` allows, given the offset of each. Says
    /// whether it got to the end of the file.
    pub fn extend(&mut self, mut goes_on: impl FnMut(u64) -> bool) -> Result<bool, LedgerError> {
        let Some((mirror, from)) = self.mirror.clone().zip(self.position) else { return Ok(true) };
        if std::mem::take(&mut self.ends_broken) {
            self.slots.pop();
            self.headings.pop();
            self.breaks.pop_last();
        }
        let mut is_at_end = true;
        let end = mirror.scan_past_damage(from, |found| {
            match found {
                Ok(record) if !goes_on(record.offset()) => {
                    is_at_end = false;
                    return ControlFlow::Break(());
                }
                Ok(record) => match record.event() {
                    Ok(event) => self.push(record, &event),
                    Err(damage) => self.push_break(damage),
                },
                Err(damage) => self.push_break(damage),
            }
            ControlFlow::Continue(())
        })?;
        self.position = Some(end.position);
        if let Some(damage) = end.damage.filter(|damage| damage.fault != Fault::Cut) {
            self.push_break(damage);
            self.ends_broken = true;
        }
        Ok(is_at_end)
    }

    fn push_break(&mut self, damage: Damage) {
        self.breaks.insert(self.len(), damage);
        self.headings.push(self.len());
        self.slots.push(Slot { offset: damage.offset, request: NO_REQUEST, ends_commit: true });
    }

    fn push(&mut self, record: &Record<'_>, event: &Event) {
        let (row, seq, at) = (self.len(), record.seq(), record.at());
        let expected = self.runs.last().map(|(first, seq)| seq.wrapping_add((row - first).into()));
        if expected != Some(seq) {
            self.runs.push((row, seq));
        }
        self.state.apply(seq, at, event);
        let own = self.facts.push(row, at.wall, event);
        let is_orphan = own.is_none() && event.settles().is_some() && !self.is_tail;
        if matches!(event, Event::Pending(_)) || is_orphan {
            self.headings.push(row);
        }
        let request = own.or_else(|| self.subject(event));
        self.slots.push(Slot {
            offset: record.offset(),
            request: request.map_or(NO_REQUEST, |place| place as u32),
            ends_commit: record.ends_commit(),
        });
        match event {
            Event::SettingsChanged(settings) => {
                self.settings.push((at.steady, (**settings).clone()));
            }
            Event::TutorCaught { .. } => self.catches.extend(request),
            Event::BatchOpened(terms) => {
                let (window, deadline) = (terms.window, at + terms.window);
                let life =
                    BatchLife { opened: row, ended: None, window, deadline, uses: Vec::new() };
                self.batches.entry(terms.batch_id).or_insert(life);
            }
            Event::BatchAutoGranted { batch_ids, .. } => {
                for &batch_id in batch_ids {
                    self.batches.entry(batch_id).and_modify(|life| life.uses.push(row));
                }
            }
            Event::BatchRevoked { batch_id, .. } | Event::BatchExpired { batch_id } => {
                self.batches
                    .entry(*batch_id)
                    .and_modify(|life| life.ended = life.ended.or(Some(row)));
            }
            _ => {}
        }
    }

    /// The request that an event belongs with: its own, its batch's first, or its trace's latest.
    fn subject(&self, event: &Event) -> Option<usize> {
        match event {
            Event::BatchRevoked { batch_id, .. } | Event::BatchExpired { batch_id } => {
                self.place(self.batches.get(batch_id)?.opened)
            }
            Event::Action(action) if action.attempt().is_some() => {
                let attempt = action.attempt()?;
                let trace = self.state.history.trace(attempt.trace_id, &attempt.sender)?;
                self.place(self.row_of(trace.cases().next()?.asked_seq())?)
            }
            _ => self.place(self.asked_row(event.request_id()?)?),
        }
    }

    fn place(&self, row: Row) -> Option<usize> {
        let request = self.slots.get(row as usize)?.request;
        (request != NO_REQUEST).then_some(request as usize)
    }

    /// How many rows there are.
    pub fn len(&self) -> Row {
        self.slots.len() as Row
    }

    /// The newest row.
    pub fn last(&self) -> Row {
        self.len().saturating_sub(1)
    }

    /// How far into the file it reaches.
    pub fn end_offset(&self) -> u64 {
        self.position.map_or(0, |position| position.offset)
    }

    /// Where a row begins in the file. The one after the last is at the end.
    pub fn offset(&self, row: Row) -> u64 {
        self.slots.get(row as usize).map_or(self.end_offset(), |slot| slot.offset)
    }

    /// The last row that begins at `offset` or earlier.
    pub fn row_at(&self, offset: u64) -> Row {
        self.slots.partition_point(|slot| slot.offset <= offset).saturating_sub(1) as Row
    }

    /// The row of the record with this sequence number.
    pub fn row_of(&self, seq: Seq) -> Option<Row> {
        let mut end = self.len();
        self.runs.iter().rev().find_map(|&(first, first_seq)| {
            let row = first.checked_add(seq.wrapping_sub(first_seq).try_into().unwrap_or(Row::MAX));
            let end = std::mem::replace(&mut end, first);
            row.filter(|row| *row < end)
        })
    }

    /// The last record up to a time. Where the clock was set back, it is one of the candidates.
    pub fn row_by(&self, time: Timestamp) -> Option<Row> {
        let at = |slot: &Slot| Some(self.mirror.as_ref()?.find_from(slot.offset).ok()??.at().wall);
        let count = self.slots.partition_point(|slot| at(slot).is_some_and(|at| at <= time));
        (0..count as Row).rfind(|row| !self.breaks.contains_key(row))
    }

    /// The `pending` record of the request with this id.
    pub fn asked_row(&self, request_id: RequestId) -> Option<Row> {
        self.row_of(self.state.history.case(request_id)?.asked_seq())
    }

    /// The request that a row is about.
    pub fn fact(&self, row: Row) -> Option<&Fact> {
        self.facts.requests.get(self.place(row)?)
    }

    /// The request that begins at `row`, if one does.
    pub fn request(&self, row: Row) -> Option<&Fact> {
        self.fact(row).filter(|fact| fact.asked == row)
    }

    /// The last row of what happened at once with `row`: its request's verdict, and what that
    /// brought about.
    pub fn outcome_row(&self, row: Row) -> Row {
        let ended = self.request(row).filter(|fact| fact.fate != Fate::Pending);
        let start = ended.map_or(row, |fact| fact.ended);
        let is_other = |row: Row| self.request(row).is_some() || self.breaks.contains_key(&row);
        (start..self.last())
            .find(|row| self.slots[*row as usize].ends_commit || is_other(row + 1))
            .unwrap_or(self.last())
    }

    /// The headings among `rows`.
    pub fn headings_in(&self, rows: Range<Row>) -> &[Row] {
        let place = |row| self.headings.partition_point(|heading| *heading < row);
        &self.headings[place(rows.start)..place(rows.end)]
    }

    /// The settings that were in force at a time on the steady clock, if they are known.
    pub fn settings_at(&self, steady: Millis) -> Option<Settings> {
        let changed = self.settings.iter().rfind(|(since, _)| *since <= steady);
        changed.map(|(_, settings)| settings.clone()).or((!self.is_tail).then(Settings::default))
    }

    /// The frame at `row`, unless it is damage or has been damaged since it was indexed.
    pub fn record(&self, row: Row) -> Option<Record<'static>> {
        let slot = self.slots.get(row as usize).filter(|_| !self.breaks.contains_key(&row))?;
        self.mirror.as_ref()?.record_at(slot.offset).ok()?.ok()
    }

    /// The record at `row`, decoded.
    pub fn read(&self, row: Row) -> Option<Stored> {
        let record = self.record(row)?;
        Some(Stored {
            entry: record.entry().ok()?,
            hash: record.hash(),
            previous: record.previous(),
            is_erased: record.is_erased(),
        })
    }
}
