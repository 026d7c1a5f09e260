//! Where every record is, and how records belong together. Their text stays in the file.
//!
//! `log`, `show`, `stats` and the browser all read the ledger through an [`Index`].

mod filter;
mod lookup;
mod request;
mod search;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use myclaw::approval::undo::ActionEvent;
use myclaw::approval::{
    BatchId, BatchKind, Event, Millis, Moment, Revocation, Seq, Settings, State, Timestamp,
    UndoStatus,
};
use myclaw::ledger::{Damage, Fault, LedgerError, Mirror, Position, Record};

pub(crate) use self::filter::{Filter, NamePattern, Scope, Selection, parse_kind};
pub(crate) use self::lookup::{Named, Stored};
pub(crate) use self::request::{Fate, IndexedRequest, Subject};
use crate::progress::Progress;
use crate::source::Unsound;

/// The place of a record, or of a stretch of damage, among those that were read. In a sound ledger
/// that is read from its start, it is the record's `seq`.
pub(crate) type Row = u32;

/// What is kept of each row.
#[derive(Debug, Clone, Copy)]
struct Slot {
    offset: u64,
    at: Timestamp,
    /// The request that it is about, as a place in [`Index::requests`].
    request: Option<u32>,
    /// A place in [`Index::subjects`].
    subject: u32,
    ends_commit: bool,
}

/// One batch, from its opening to its end.
#[derive(Debug, Clone)]
pub(crate) struct BatchLife {
    /// Its `batch_opened` record.
    pub opened: Row,
    /// The record that ended it.
    pub ended: Option<Row>,
    /// Why it ended, if that was before its time.
    pub revocation: Option<Revocation>,
    pub window: Millis,
    pub kind: BatchKind,
    /// When it runs out.
    pub deadline: Moment,
    /// The `batch_auto_granted` records that name it, in order.
    pub uses: Vec<Row>,
}

impl BatchLife {
    /// What sets it apart from an ordinary batch, to follow other words.
    pub(crate) fn remark(&self) -> String {
        if self.kind == BatchKind::Batch { String::new() } else { format!(" ({})", self.kind) }
    }

    /// The record that ended it, if that is `last` or an earlier one.
    pub(crate) fn ended_by(&self, last: Row) -> Option<Row> {
        self.ended.filter(|ended| *ended <= last)
    }

    /// How many requests it had granted once `last` was written.
    pub(crate) fn uses_by(&self, last: Row) -> usize {
        self.uses.partition_point(|row| *row <= last)
    }
}

/// The whole ledger or, until the browser has read that, its tail.
#[derive(Debug, Default)]
pub(crate) struct Index {
    /// The file, unless there is none yet.
    pub mirror: Option<Arc<Mirror>>,
    /// Earlier records than these exist.
    pub is_tail: bool,
    pub state: State,
    /// Oldest first.
    pub requests: Vec<IndexedRequest>,
    /// Each `undo` event, and what came of it.
    pub undos: BTreeMap<Row, UndoStatus>,
    /// Each subject once, since they repeat.
    pub subjects: IndexSet<Subject, RandomState>,
    /// The rows that a list of requests shows: requests, damage, and verdicts of lost requests.
    pub headings: Vec<Row>,
    pub breaks: BTreeMap<Row, Damage>,
    /// A commit at the end that is not all there, perhaps because it is being written.
    pub unfinished: Option<Damage>,
    pub batches: IndexMap<BatchId, BatchLife, RandomState>,
    /// The `tutor_caught` records.
    pub catches: Vec<Row>,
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
    pub(crate) fn new(mirror: Arc<Mirror>, position: Position) -> Self {
        let is_tail = position != mirror.start();
        Self { mirror: Some(mirror), is_tail, position: Some(position), ..Self::default() }
    }

    /// An index that will take in all of `mirror`.
    pub(crate) fn from_start(mirror: impl Into<Arc<Mirror>>) -> Self {
        let mirror = mirror.into();
        Self::new(mirror.clone(), mirror.start())
    }

    /// Reads all of `mirror`. Damage is an [`Unsound`] error.
    pub(crate) fn of_sound(mirror: Mirror) -> anyhow::Result<Self> {
        let mut index = Self::from_start(mirror);
        index.extend_with_progress()?;
        match index.breaks.values().next() {
            Some(damage) => Err(Unsound::from(*damage).into()),
            None => Ok(index),
        }
    }

    /// Takes in the rest of the file, with a progress bar on a terminal.
    pub(crate) fn extend_with_progress(&mut self) -> Result<bool, LedgerError> {
        let size = self.mirror.as_ref().map_or(Ok(0), |mirror| mirror.size())?;
        let mut progress = Progress::new("Reading", size);
        self.extend(|offset| {
            progress.reach(offset);
            true
        })
    }

    /// Takes in about `bytes` more of the file, and says whether it got to the end.
    pub(crate) fn extend_by(&mut self, bytes: u64) -> Result<bool, LedgerError> {
        let mut first = None;
        self.extend(|offset| offset - *first.get_or_insert(offset) < bytes)
    }

    /// Takes in further records for as long as `goes_on` allows, given the offset of each. Says
    /// whether it got to the end of the file.
    pub(crate) fn extend(
        &mut self,
        mut goes_on: impl FnMut(u64) -> bool,
    ) -> Result<bool, LedgerError> {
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
        self.unfinished = end.damage.filter(|damage| damage.fault == Fault::Cut);
        if let Some(damage) = end.damage.filter(|damage| damage.fault != Fault::Cut) {
            self.push_break(damage);
            self.ends_broken = true;
        }
        Ok(is_at_end)
    }

    fn push_break(&mut self, damage: Damage) {
        self.breaks.insert(self.len(), damage);
        self.headings.push(self.len());
        let subject = self.subjects.insert_full(Subject::default()).0 as u32;
        let at = self.slots.last().map(|slot| slot.at).unwrap_or_default();
        let offset = damage.offset;
        self.slots.push(Slot { offset, at, request: None, subject, ends_commit: true });
    }

    fn push(&mut self, record: &Record<'_>, event: &Event) {
        let (row, seq, at) = (self.len(), record.seq(), record.at());
        let expected = self.runs.last().map(|(first, seq)| seq.wrapping_add((row - first).into()));
        if expected != Some(seq) {
            self.runs.push((row, seq));
        }
        self.state.apply(seq, at, event);

        let parent = self.parent(event).and_then(|parent| self.slots.get(parent as usize)).copied();
        let mut request = parent.and_then(|parent| parent.request);
        if let Event::Pending(asked) = event {
            request = Some(self.requests.len() as u32);
            self.requests.push(IndexedRequest::pending(asked.request_id, asked.trace_id, row));
            self.headings.push(row);
        } else if event.settles().is_some() {
            let has_ended = request.is_some_and(|it| self.requests[it as usize].end(row, event));
            self.headings.extend((!has_ended && !self.is_tail).then_some(row));
        }
        let subject = match (own_subject(event), parent) {
            (None, Some(parent)) => parent.subject,
            (own, _) => self.subjects.insert_full(own.unwrap_or_default()).0 as u32,
        };
        let (offset, ends_commit) = (record.offset(), record.ends_commit());
        self.slots.push(Slot { offset, at: at.wall, request, subject, ends_commit });
        self.add_to_lists(row, at, event);
    }

    /// The earlier record that an event belongs with: its request, its batch's opening, or the
    /// latest request of the trace that it undoes.
    fn parent(&self, event: &Event) -> Option<Row> {
        let history = &self.state.history;
        let case = match event {
            Event::BatchRevoked { batch_id, .. } | Event::BatchExpired { batch_id } => {
                return Some(self.batches.get(batch_id)?.opened);
            }
            Event::Action(action) if let Some(attempt) = action.attempt() => {
                history.trace(attempt.trace_id, &attempt.sender)?.cases().next()
            }
            _ => history.case(event.request_id()?),
        };
        self.row_of(case?.asked_seq())
    }

    fn add_to_lists(&mut self, row: Row, at: Moment, event: &Event) {
        let mut end_batch = |batch_id, revocation| {
            if let Some(life) = self.batches.get_mut(batch_id).filter(|life| life.ended.is_none()) {
                (life.ended, life.revocation) = (Some(row), revocation);
            }
        };
        match event {
            Event::BatchRevoked { batch_id, cause, .. } => end_batch(batch_id, Some(*cause)),
            Event::BatchExpired { batch_id } => end_batch(batch_id, None),
            Event::BatchOpened(terms) => {
                self.batches.entry(terms.batch_id).or_insert(BatchLife {
                    opened: row,
                    ended: None,
                    revocation: None,
                    window: terms.window,
                    kind: terms.kind,
                    deadline: at + terms.window,
                    uses: Vec::new(),
                });
            }
            Event::BatchAutoGranted { batch_ids, .. } => {
                for &batch_id in batch_ids {
                    self.batches.entry(batch_id).and_modify(|life| life.uses.push(row));
                }
            }
            Event::SettingsChanged(settings) => {
                self.settings.push((at.steady, (**settings).clone()));
            }
            Event::TutorCaught { .. } => self.catches.push(row),
            Event::Action(ActionEvent::Undo { status, .. }) => _ = self.undos.insert(row, *status),
            _ => {}
        }
    }
}

/// The subject that an event names itself. Any other has that of its parent.
fn own_subject(event: &Event) -> Option<Subject> {
    Some(match event {
        Event::Pending(request) => {
            Subject::new(&request.sender, request.classes(), &request.found.batch_classes)
        }
        Event::BatchOpened(batch) => Subject::new(&batch.sender, [&batch.effect_class], &[]),
        Event::TutorUnmuted { sender, effect_class, .. } => {
            Subject::new(sender, [effect_class], &[])
        }
        Event::AutonomyChanged { sender, .. } => Subject::new(sender.as_ref()?, [], &[]),
        Event::Action(action) => Subject::new(&action.attempt()?.sender, [], &[]),
        _ => return None,
    })
}
