//! A compact index of every request ever made, and of their traces.
//!
//! It lets an id end exactly once for the life of the ledger. Whatever is bulky stays in the
//! ledger, and is found again by the positions kept here.

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::undo::{Action, TraceUndo};
use super::{
    Approval, Fingerprint, Moment, Request, RequestId, Sender, Seq, Timestamp, TraceId, Verdict,
};

/// A sender, by its position in [`History::names`].
type Name = u32;

#[derive(Debug, Clone, PartialEq, Eq)]
struct Row {
    trace: u32,
    /// The row of the request before this one in its trace.
    previous: Option<u32>,
    fingerprint: Fingerprint,
    asked_seq: Seq,
    ending: Option<Ending>,
    action: Action,
}

/// How and when a request ended.
#[derive(Debug, Clone, PartialEq, Eq)]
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

#[derive(Debug, Clone, PartialEq, Eq)]
struct TraceRow {
    latest: u32,
    undo: TraceUndo,
}

/// Every request and trace. Two senders that use one trace id have a trace each.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct History {
    rows: IndexMap<RequestId, Row, RandomState>,
    traces: IndexMap<(TraceId, Name), TraceRow, RandomState>,
    names: IndexSet<Sender, RandomState>,
}

impl History {
    /// The request with this id.
    pub fn case(&self, request_id: RequestId) -> Option<Case<'_>> {
        self.rows.get_index_of(&request_id).map(|index| Case { history: self, index })
    }

    /// Every request, oldest first.
    pub fn cases(&self) -> impl DoubleEndedIterator<Item = Case<'_>> + ExactSizeIterator {
        (0..self.rows.len()).map(|index| Case { history: self, index })
    }

    /// One sender's trace.
    pub fn trace(&self, trace_id: TraceId, sender: &Sender) -> Option<Trace<'_>> {
        let name = self.names.get_index_of(sender)? as Name;
        self.traces.get_index_of(&(trace_id, name)).map(|index| Trace { history: self, index })
    }

    /// Every trace, in the order of their first requests.
    pub fn traces(&self) -> impl DoubleEndedIterator<Item = Trace<'_>> + ExactSizeIterator {
        (0..self.traces.len()).map(|index| Trace { history: self, index })
    }

    /// Adds a request, unless its id is taken. Says whether it did.
    pub(super) fn open(&mut self, seq: Seq, request: &Request) -> bool {
        let name = self.name(&request.sender);
        let latest = self.rows.len() as u32;
        let indexmap::map::Entry::Vacant(slot) = self.rows.entry(request.request_id) else {
            return false;
        };
        let entry = self.traces.entry((request.trace_id, name));
        let trace = entry.index() as u32;
        let mut previous = None;
        entry
            .and_modify(|row| previous = Some(std::mem::replace(&mut row.latest, latest)))
            .or_insert(TraceRow { latest, undo: TraceUndo::default() });
        slot.insert(Row {
            trace,
            previous,
            fingerprint: request.fingerprint,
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
        if let Some(row) = self.rows.get_mut(&request_id) {
            let Closing { verdict, batch_expires_at, action, .. } = closing;
            row.ending = Some(Ending { seq, at, verdict, granter, batch_expires_at });
            row.action = action;
        }
    }

    pub(super) fn action_mut(&mut self, request_id: RequestId) -> Option<&mut Action> {
        self.rows.get_mut(&request_id).map(|row| &mut row.action)
    }

    /// Where a trace stands with undo, to change it.
    pub fn trace_undo_mut(&mut self, trace_id: TraceId, sender: &Sender) -> Option<&mut TraceUndo> {
        let name = self.names.get_index_of(sender)? as Name;
        self.traces.get_mut(&(trace_id, name)).map(|row| &mut row.undo)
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
        &self.history.rows[self.index]
    }

    /// Its id.
    pub fn request_id(self) -> RequestId {
        self.history.rows.keys()[self.index]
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
    /// Its id.
    pub fn trace_id(self) -> TraceId {
        self.history.traces.keys()[self.index].0
    }

    /// Whose it is.
    pub fn sender(self) -> &'a Sender {
        &self.history.names[self.history.traces.keys()[self.index].1 as usize]
    }

    /// Its requests, newest first.
    pub fn cases(self) -> impl Iterator<Item = Case<'a>> {
        let history = self.history;
        let case = move |index: u32| Case { history, index: index as usize };
        let latest = case(history.traces[self.index].latest);
        std::iter::successors(Some(latest), move |later| later.row().previous.map(case))
    }

    /// Where it stands with undo.
    pub fn undo(self) -> &'a TraceUndo {
        &self.history.traces[self.index].undo
    }
}
