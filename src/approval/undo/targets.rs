//! Which traces undo can act on, and which one a caller means.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::CopyState;
use crate::approval::{
    Case, Millis, Outcome, RequestId, Sender, Seq, State, Timestamp, Trace, TraceId, UndoStatus,
    Verdict, Withdrawal,
};

/// An action that was granted this long before another is no longer taken to overlap with it.
const OVERLAP_TIME: Millis = Millis::seconds(3600);
const OVERLAPPING_MAX: usize = 64;

/// A trace in which undo has something to withdraw, stop or reverse.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UndoTarget {
    /// The trace.
    pub trace_id: TraceId,
    /// Whose it is.
    pub sender: Sender,
    /// Who granted its latest action.
    pub granter: Option<Sender>,
    /// When its latest request was granted or, if that is pending, asked.
    pub at: Timestamp,
    /// The position of that request's `pending` record.
    pub seq: Seq,
    /// How many of its requests are pending.
    pub pending: usize,
    /// How many were granted.
    pub actions: usize,
    /// How many of those run as processes that the daemon can stop.
    pub running: usize,
    /// How many have a saved copy that is neither restored nor expired.
    pub copies: usize,
    /// How many have effects that only their executor, or nobody, can reverse.
    pub lasting: usize,
    /// What came of its latest undo.
    pub status: Option<UndoStatus>,
}

/// The undo targets, the one with the newest request first. It is lazy, so take what you need.
pub fn targets(state: &State) -> impl Iterator<Item = UndoTarget> {
    let is_newest = |case: &Case<'_>| {
        case.trace().cases().next().is_some_and(|newest| newest.asked_seq() == case.asked_seq())
    };
    state.history.cases().rev().filter(is_newest).filter_map(|case| target(state, case.trace()))
}

fn target(state: &State, trace: Trace<'_>) -> Option<UndoTarget> {
    let is_pending = |case: Case<'_>| case.ending().is_none();
    let is_running = |case: Case<'_>| state.undo.processes(case.request_id()).is_some();
    let has_copy = |case: Case<'_>| case.action().has_copy();
    trace.cases().find(|case| is_undoable(state, *case))?;
    let count = |test: &dyn Fn(Case<'_>) -> bool| trace.cases().filter(|case| test(*case)).count();
    let newest = trace.cases().find(|case| case.is_granted() || is_pending(*case))?;
    let at = match newest.ending() {
        Some(ending) => ending.at,
        None => state.pending.get(&newest.request_id())?.asked,
    };
    Some(UndoTarget {
        trace_id: trace.trace_id(),
        sender: trace.sender().clone(),
        granter: trace.cases().find(|case| case.is_granted()).and_then(Case::granter).cloned(),
        at: at.wall,
        seq: newest.asked_seq(),
        pending: count(&is_pending),
        actions: count(&|case| case.is_granted()),
        running: count(&is_running),
        copies: count(&has_copy),
        lasting: count(&|case| case.is_granted() && case.action().has_lasting_effects()),
        status: trace.undo().status,
    })
}

fn is_undoable(state: &State, case: Case<'_>) -> bool {
    case.ending().is_none()
        || state.undo.processes(case.request_id()).is_some()
        || case.action().has_copy()
        || case.action().awaits_executor()
}

/// How far a caller's undo reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope<'a> {
    /// An agent reaches the traces of the sender that it names.
    Agent(&'a Sender),
    /// An approver reaches any trace by its id, and without one those that they sent or granted.
    Approver(&'a Sender),
}

impl<'a> Scope<'a> {
    /// The caller.
    pub fn sender(self) -> &'a Sender {
        let (Self::Agent(sender) | Self::Approver(sender)) = self;
        sender
    }

    /// When `case` became the caller's latest, if it ever did. A request that undo withdrew keeps
    /// its place, so that a second undo does not walk further back.
    fn rank(self, case: Case<'_>) -> Option<Seq> {
        let rank = match case.ending() {
            Some(ending) if ending.verdict.is_grant() => ending.seq,
            Some(ending) if ending.verdict != Verdict::Withdrawn(Withdrawal::Undo) => return None,
            _ => case.asked_seq(),
        };
        let granted = matches!(self, Self::Approver(caller) if case.granter() == Some(caller));
        (granted || case.sender() == self.sender()).then_some(rank)
    }
}

/// A trace that a caller who names none may mean, by the request that made it their latest.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Candidate {
    /// The trace.
    pub trace_id: TraceId,
    /// The request.
    pub request_id: RequestId,
    /// The position of its `pending` record.
    pub asked_seq: Seq,
    /// When it was granted or, if it is pending, asked.
    pub at: Timestamp,
    /// Whether the trace has something left to withdraw, stop or reverse.
    pub is_undoable: bool,
}

/// The caller's granted or pending traces, the latest first, out of the `limit` that asked last.
pub fn candidates(state: &State, scope: Scope<'_>, limit: usize) -> Vec<Candidate> {
    let mut latest = BTreeMap::new();
    for case in state.history.cases().rev() {
        let waiting = state.pending.get(&case.request_id());
        let is_action = !case.action().only_opens_batch
            && waiting.is_none_or(|waiting| waiting.request.found.opens_batch.is_none());
        let Some(rank) = scope.rank(case).filter(|_| is_action) else { continue };
        let key = (case.trace().trace_id(), case.sender());
        if latest.len() == limit && !latest.contains_key(&key) {
            break;
        }
        let best = latest.entry(key).or_insert((rank, case));
        if rank > best.0 {
            *best = (rank, case);
        }
    }
    let mut ranked: Vec<_> = latest.into_values().collect();
    ranked.sort_unstable_by_key(|(rank, _)| std::cmp::Reverse(*rank));
    let candidate = |(_, case): (Seq, Case<'_>)| {
        let waiting = || Some(state.pending.get(&case.request_id())?.asked);
        Some(Candidate {
            trace_id: case.trace().trace_id(),
            request_id: case.request_id(),
            asked_seq: case.asked_seq(),
            at: case.ending().map(|ending| ending.at).or_else(waiting)?.wall,
            is_undoable: case.trace().cases().any(|case| is_undoable(state, case)),
        })
    };
    ranked.into_iter().filter_map(candidate).collect()
}

/// The caller's latest granted or pending trace among those that `admits` lets through.
pub fn latest<'a>(
    state: &'a State,
    scope: Scope<'_>,
    admits: impl Fn(Trace<'a>) -> bool,
) -> Option<Trace<'a>> {
    let found = candidates(state, scope, usize::MAX).into_iter();
    found
        .filter_map(|found| Some(state.history.case(found.request_id)?.trace()))
        .find(|trace| admits(*trace))
}

/// For each of `actions`, the others with a copy that ran at the same time, with the positions of
/// their grants and the states of their copies.
pub fn overlapping(
    state: &State,
    actions: &[RequestId],
) -> BTreeMap<RequestId, Vec<(RequestId, Seq, CopyState)>> {
    let own: Vec<_> = actions.iter().filter_map(|id| state.history.case(*id)).collect();
    let except: HashSet<_> = actions.iter().collect();
    let Some(first) = own.iter().filter_map(|case| Some(case.ending()?.at.wall)).min() else {
        return BTreeMap::new();
    };
    let is_recent = |case: &Case<'_>| {
        case.ending().is_none_or(|ending| first.since(ending.at.wall) < OVERLAP_TIME)
    };
    let recent = state.history.cases().rev().take_while(is_recent);
    let has_files =
        |case: &Case<'_>| case.action().has_copy() || case.action().copy == CopyState::Restored;
    let others: Vec<_> = (recent.filter(has_files))
        .filter(|case| !except.contains(&case.request_id()))
        .filter_map(|case| Some((case, case.ending()?.seq)))
        .collect();
    let beside = |case: Case<'_>| {
        // When the processes that it left came to their end, only its copy tells.
        let ended = case.action().finished_seq.filter(|_| !case.action().left_processes);
        let began = case.ending()?.seq;
        let overlaps = |(other, granted): &&(Case<'_>, Seq)| {
            // One sender's action that never reported its end has most likely not run at all.
            let was_running = other
                .action()
                .finished_seq
                .map_or(other.sender() != case.sender(), |end| end > began);
            was_running && ended.is_none_or(|ended| *granted < ended)
        };
        let found = others.iter().rev().filter(overlaps).take(OVERLAPPING_MAX);
        Some((
            case.request_id(),
            found
                .map(|(other, granted)| (other.request_id(), *granted, other.action().copy))
                .collect(),
        ))
    };
    own.into_iter().filter_map(beside).collect()
}

/// The actions granted after `seq` that changed files with no copy, each with the positions of its
/// request and its grant.
pub fn losses_after(state: &State, seq: Seq) -> Vec<(Seq, Seq)> {
    let later = state
        .history
        .cases()
        .rev()
        .take_while(|case| case.ending().is_none_or(|ending| ending.seq > seq));
    let lossy = later
        .filter(|case| case.action().lacks_copy && case.action().outcome != Some(Outcome::NotRun));
    lossy.filter_map(|case| Some((case.asked_seq(), case.ending()?.seq))).collect()
}

/// Why an id names no one trace or request.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NoTrace {
    /// Nothing within the caller's reach has such an id.
    #[error("no turn has an id that starts with {0:?}: `myclaw undo --list` shows the ids")]
    Unknown(String),
    /// Several have.
    #[error(
        "more than one turn has an id that starts with {0:?}: give more of it, or the id of one of its requests"
    )]
    Ambiguous(String),
    /// No request has.
    #[error("no request has an id that starts with {0:?}: `myclaw-ledger log` shows the ids")]
    UnknownRequest(String),
    /// Several requests have.
    #[error("more than one request has an id that starts with {0:?}: give more of it")]
    AmbiguousRequest(String),
}

/// The request whose id starts with `prefix`.
pub fn find_action<'a>(state: &'a State, prefix: &str) -> Result<Case<'a>, NoTrace> {
    let mut found =
        state.history.cases().filter(|case| case.request_id().starts_with(prefix.trim()));
    let shown = prefix.chars().take(40).collect();
    match (found.next(), found.next()) {
        (Some(case), None) => Ok(case),
        (None, _) => Err(NoTrace::UnknownRequest(shown)),
        _ => Err(NoTrace::AmbiguousRequest(shown)),
    }
}

/// The trace whose id starts with `prefix`, or else the one that holds a request whose id does.
/// Where senders share a trace id, the caller's own trace is meant.
pub fn find<'a>(state: &'a State, scope: Scope<'_>, prefix: &str) -> Result<Trace<'a>, NoTrace> {
    let prefix = prefix.trim();
    let is_own = |trace: &Trace<'_>| trace.sender() == scope.sender();
    let reaches = |trace: &Trace<'_>| matches!(scope, Scope::Approver(_)) || is_own(trace);
    let history = &state.history;
    let mut found: Vec<_> = (history.traces())
        .filter(|trace| trace.trace_id().starts_with(prefix) && reaches(trace))
        .collect();
    if found.is_empty() {
        let cases = history.cases().filter(|case| case.request_id().starts_with(prefix));
        found.extend(cases.map(Case::trace).filter(reaches));
    }
    let shown = || prefix.chars().take(40).collect();
    let first = *found.first().ok_or_else(|| NoTrace::Unknown(shown()))?;
    if found.iter().any(|trace| trace.trace_id() != first.trace_id()) {
        Err(NoTrace::Ambiguous(shown()))
    } else if found.iter().all(|trace| trace.sender() == first.sender()) {
        Ok(first)
    } else {
        found.into_iter().find(is_own).ok_or_else(|| NoTrace::Ambiguous(shown()))
    }
}
