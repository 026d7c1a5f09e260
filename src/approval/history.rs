//! A compact index of every request ever made, and of their traces.
//!
//! It lets an id end exactly once for the life of the ledger. Whatever is bulky stays in the
//! ledger, and is found again by the positions kept here.
//!
//! Serialising a history leaves out its pages. Save each [`page`](History::page) beside it, and
//! [`attach`](History::attach) them after deserialising: only those that are touched are read.

mod pages;

use std::fmt;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

pub use self::pages::{Archive, PageId};
use self::pages::{Index, List, Table};
use super::undo::{Action, CopyState, TraceUndo};
use super::{
    Approval, Fingerprint, Moment, Request, RequestId, Sender, Seq, Timestamp, TraceId, Verdict,
};

/// A sender, by its position in [`History::names`].
type Name = u32;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Row {
    request_id: RequestId,
    trace: u32,
    /// The row of the request before this one in its trace.
    previous: Option<u32>,
    fingerprint: Fingerprint,
    asked_seq: Seq,
    ending: Option<Ending>,
    action: Action,
}

/// How and when a request ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    /// The position of the verdict's record.
    pub seq: Seq,
    /// When.
    pub at: Moment,
    /// How.
    pub verdict: Verdict,
    granter: Option<Name>,
    batch_expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct TraceRow {
    trace_id: TraceId,
    sender: Name,
    latest: u32,
    undo: TraceUndo,
}

/// Every request and trace. Two senders that use one trace id have a trace each.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    rows: List<Row>,
    row_of: Index<()>,
    traces: List<TraceRow>,
    trace_of: Index<Name>,
    #[serde(with = "super::state::as_list")]
    names: IndexSet<Sender, RandomState>,
    /// No row before this one has a copy that is held.
    first_held: usize,
    /// The rows that the event in hand has changed.
    #[serde(skip)]
    changed: Vec<usize>,
}

impl PartialEq for History {
    fn eq(&self, other: &Self) -> bool {
        let finds = |history: &Self, case: Case<'_>| {
            let trace = history.trace(case.trace().trace_id(), case.sender());
            history.case(case.request_id()).is_some_and(|found| found.index == case.index)
                && trace.is_some_and(|found| found.index == case.trace().index)
        };
        self.names.iter().eq(&other.names)
            && self.rows.iter().eq(other.rows.iter())
            && self.traces.iter().eq(other.traces.iter())
            && self.cases().all(|case| finds(self, case) == finds(other, case))
    }
}

impl Eq for History {}

impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.rows.iter()).entries(self.traces.iter()).finish()
    }
}

impl History {
    /// The request with this id.
    pub fn case(&self, request_id: RequestId) -> Option<Case<'_>> {
        self.row_of.get(request_id.0, ()).map(|index| Case { history: self, index })
    }

    /// Every request, oldest first. Going through all of them reads the whole archive.
    pub fn cases(&self) -> impl DoubleEndedIterator<Item = Case<'_>> + ExactSizeIterator {
        (0..self.rows.len()).map(|index| Case { history: self, index })
    }

    /// The requests whose copies are held, oldest first. It reads no page before the first of them.
    pub(crate) fn cases_with_copies(&self) -> impl DoubleEndedIterator<Item = Case<'_>> {
        let cases = (self.first_held..self.rows.len()).map(|index| Case { history: self, index });
        cases.filter(|case| case.action().copy == CopyState::Held)
    }

    /// One sender's trace.
    pub fn trace(&self, trace_id: TraceId, sender: &Sender) -> Option<Trace<'_>> {
        let name = self.names.get_index_of(sender)? as Name;
        self.trace_of.get(trace_id.0, name).map(|index| Trace { history: self, index })
    }

    /// Every trace, in the order of their first requests.
    pub fn traces(&self) -> impl DoubleEndedIterator<Item = Trace<'_>> + ExactSizeIterator {
        (0..self.traces.len()).map(|index| Trace { history: self, index })
    }

    /// The id of each of its pages.
    pub(crate) fn page_ids(&self) -> impl Iterator<Item = PageId> {
        let tables = (0..).zip(self.tables());
        tables.flat_map(|(id, table)| (0..table.page_count()).map(move |index| (id, index)))
    }

    /// The bytes of one page, for an [`Archive`].
    pub fn page(&self, (table, index): PageId) -> Vec<u8> {
        self.tables()[usize::from(table)].page_bytes(index)
    }

    /// Gives a history that was just deserialised its pages.
    pub(crate) fn attach(&mut self, archive: Arc<dyn Archive>) {
        let Self { rows, row_of, traces, trace_of, .. } = self;
        let tables: [&mut dyn Table; _] =
            [&mut rows.pages, &mut row_of.pages, &mut traces.pages, &mut trace_of.pages];
        (0..).zip(tables).for_each(|(id, table)| table.attach(id, archive.clone()));
    }

    fn tables(&self) -> [&dyn Table; 4] {
        [&self.rows.pages, &self.row_of.pages, &self.traces.pages, &self.trace_of.pages]
    }

    /// Adds a request, unless its id is taken. Says whether it did.
    pub(super) fn open(&mut self, seq: Seq, request: &Request) -> bool {
        let Request { request_id, trace_id, fingerprint, .. } = *request;
        let (sender, index) = (self.name(&request.sender), self.rows.len());
        if self.row_of.get_or_insert(request_id.0, (), index) != index {
            return false;
        }
        let trace = self.trace_of.get_or_insert(trace_id.0, sender, self.traces.len());
        let latest = index as u32;
        let previous = if trace == self.traces.len() {
            self.traces.push(TraceRow { trace_id, sender, latest, undo: TraceUndo::default() });
            None
        } else {
            Some(std::mem::replace(&mut self.traces.get_mut(trace).latest, latest))
        };
        self.rows.push(Row {
            request_id,
            trace: trace as u32,
            previous,
            fingerprint,
            asked_seq: seq,
            ending: None,
            action: Action::default(),
        });
        true
    }

    pub(super) fn close(
        &mut self,
        request_id: RequestId,
        seq: Seq,
        at: Moment,
        closing: Closing<'_>,
    ) {
        let granter = closing.granter.map(|granter| self.name(granter));
        if let Some(row) = self.row_mut(request_id) {
            let Closing { verdict, batch_expires_at, action, .. } = closing;
            row.ending = Some(Ending { seq, at, verdict, granter, batch_expires_at });
            row.action = action;
        }
    }

    pub(super) fn action_mut(&mut self, request_id: RequestId) -> Option<&mut Action> {
        self.row_mut(request_id).map(|row| &mut row.action)
    }

    fn row_mut(&mut self, request_id: RequestId) -> Option<&mut Row> {
        let index = self.row_of.get(request_id.0, ())?;
        self.changed.push(index);
        Some(self.rows.get_mut(index))
    }

    /// Finds the oldest copy that is held, after an event has been applied.
    pub(super) fn find_first_held(&mut self) {
        if self.changed.is_empty() {
            return;
        }
        let is_held = |index: &usize| self.rows.get(*index).action.copy == CopyState::Held;
        let changed = self.changed.drain(..).filter(is_held).min();
        let unchanged = (self.first_held..self.rows.len()).find(is_held);
        self.first_held = changed.into_iter().chain(unchanged).min().unwrap_or(self.rows.len());
    }

    /// Where a trace stands with undo, to change it.
    pub(crate) fn trace_undo_mut(
        &mut self,
        trace_id: TraceId,
        sender: &Sender,
    ) -> Option<&mut TraceUndo> {
        let index = self.trace(trace_id, sender)?.index;
        Some(&mut self.traces.get_mut(index).undo)
    }

    fn name(&mut self, sender: &Sender) -> Name {
        let known = self.names.get_index_of(sender);
        known.unwrap_or_else(|| self.names.insert_full(sender.clone()).0) as Name
    }
}

/// What a verdict leaves behind in the history.
pub(super) struct Closing<'a> {
    pub verdict: Verdict,
    pub granter: Option<&'a Sender>,
    pub batch_expires_at: Option<Timestamp>,
    pub action: Action,
}

/// One request in the history.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    history: &'a History,
    index: usize,
}

impl<'a> Case<'a> {
    fn row(self) -> &'a Row {
        self.history.rows.get(self.index)
    }

    /// Its id.
    pub fn request_id(self) -> RequestId {
        self.row().request_id
    }

    /// Its trace.
    pub fn trace(self) -> Trace<'a> {
        Trace { history: self.history, index: self.row().trace as usize }
    }

    /// Who asked.
    pub fn sender(self) -> &'a Sender {
        self.trace().sender()
    }

    /// What it asked for, as a digest.
    pub fn fingerprint(self) -> Fingerprint {
        self.row().fingerprint
    }

    /// The position of its `pending` record.
    pub fn asked_seq(self) -> Seq {
        self.row().asked_seq
    }

    /// How it ended, unless it is pending.
    pub fn ending(self) -> Option<&'a Ending> {
        self.row().ending.as_ref()
    }

    /// Whether it was granted, by a person or a batch.
    pub fn is_granted(self) -> bool {
        self.ending().is_some_and(|ending| ending.verdict.is_grant())
    }

    /// Who answered it, or opened the batch that granted it.
    pub fn granter(self) -> Option<&'a Sender> {
        Some(&self.history.names[self.ending()?.granter? as usize])
    }

    /// Where its action stands.
    pub fn action(self) -> &'a Action {
        &self.row().action
    }

    /// Its verdict for a client, unless it is pending. `reason` is from the verdict's details.
    pub fn approval(self, reason: Option<String>) -> Option<Approval> {
        let ending = self.ending()?;
        Some(Approval {
            token: None,
            withdrawal: match ending.verdict {
                Verdict::Withdrawn(cause) => Some(cause),
                _ => None,
            },
            reach: self.action().reach,
            request_id: self.request_id(),
            granted: ending.verdict.is_grant(),
            granter: self.granter().cloned(),
            granted_at: ending.at.wall,
            via: ending.verdict.via(),
            batch_window_expires_at: ending.batch_expires_at,
            reason: reason.or_else(|| ending.verdict.reason().map(str::to_owned)),
            trace_id: self.trace().trace_id(),
        })
    }
}

/// One sender's trace in the history.
#[derive(Clone, Copy)]
pub struct Trace<'a> {
    history: &'a History,
    index: usize,
}

impl<'a> Trace<'a> {
    fn row(self) -> &'a TraceRow {
        self.history.traces.get(self.index)
    }

    /// Its id.
    pub fn trace_id(self) -> TraceId {
        self.row().trace_id
    }

    /// Whose it is.
    pub fn sender(self) -> &'a Sender {
        &self.history.names[self.row().sender as usize]
    }

    /// Its requests, newest first.
    pub fn cases(self) -> impl Iterator<Item = Case<'a>> {
        let history = self.history;
        let case = move |index: u32| Case { history, index: index as usize };
        let latest = case(self.row().latest);
        std::iter::successors(Some(latest), move |later| later.row().previous.map(case))
    }

    /// Where it stands with undo.
    pub fn undo(self) -> &'a TraceUndo {
        &self.row().undo
    }
}
