//! One trace as it stood at a moment, for work that cannot be done on the writer thread.

use std::collections::HashSet;

use serde_json::Value;

use super::halt;
use crate::approval::undo::{Action, Attempt, CopyState};
use crate::approval::{
    Details, Event, RequestId, Sender, Seq, State, Timestamp, Trace, TraceId, UndoStatus,
};
use crate::daemon::DaemonHandle;
use crate::protocol::RpcError;
use crate::undo::Copied;
use crate::undo::processes::Family;

const HEADLINE_CHARS_MAX: usize = 100;

#[derive(Debug, Clone)]
pub(super) struct View {
    pub trace_id: TraceId,
    pub sender: Sender,
    /// Its first request.
    pub owner: RequestId,
    /// What came of its latest undo.
    pub status: Option<UndoStatus>,
    /// Its pending requests, with the positions of their records.
    pub pending: Vec<(RequestId, Seq)>,
    /// Its granted actions, the one granted last first.
    pub items: Vec<Item>,
}

#[derive(Debug, Clone)]
pub(super) struct Item {
    pub request_id: RequestId,
    pub asked_seq: Seq,
    pub granted_seq: Seq,
    pub granted_at: Timestamp,
    pub action: Action,
    has_processes: bool,
    /// What its command left running when it ended.
    left_behind: Option<Family>,
}

impl View {
    pub(super) fn of(state: &State, trace: Trace<'_>) -> Result<Self, RpcError> {
        let granted = trace.cases().filter_map(|case| {
            Some(Item {
                request_id: case.request_id(),
                asked_seq: case.asked_seq(),
                granted_seq: case.ending().filter(|_| case.is_granted())?.seq,
                granted_at: case.ending()?.at.wall,
                action: case.action().clone(),
                has_processes: state.undo.processes(case.request_id()).is_some(),
                left_behind: halt::left_behind(state, case.request_id()),
            })
        });
        let mut items: Vec<_> = granted.collect();
        items.sort_unstable_by_key(|item| std::cmp::Reverse(item.granted_seq));
        let pending = trace.cases().filter(|case| case.ending().is_none());
        Ok(Self {
            trace_id: trace.trace_id(),
            sender: trace.sender().clone(),
            owner: trace.cases().last().ok_or_else(vanished)?.request_id(),
            status: trace.undo().status,
            pending: pending.map(|case| (case.request_id(), case.asked_seq())).collect(),
            items,
        })
    }

    /// The trace that holds a request.
    pub(super) fn of_request(state: &State, request_id: RequestId) -> Result<Self, RpcError> {
        Self::of(state, state.history.case(request_id).ok_or_else(vanished)?.trace())
    }

    /// The trace that holds a request, as it stands now.
    pub(super) async fn holding(
        daemon: &DaemonHandle,
        request_id: RequestId,
    ) -> Result<Self, RpcError> {
        daemon.call(move |engine| Self::of_request(engine.state(), request_id)).await
    }

    /// The traces that hold these requests, each once. Those that the ledger has lost are left out.
    pub(super) fn all(state: &State, requests: &[RequestId]) -> Vec<Self> {
        let mut seen = HashSet::new();
        let traces = requests.iter().filter_map(|id| Some(state.history.case(*id)?.trace()));
        let distinct = traces.filter(|trace| seen.insert((trace.trace_id(), trace.sender())));
        distinct.filter_map(|trace| Self::of(state, trace).ok()).collect()
    }

    /// The requests of its granted actions.
    pub(super) fn requests(&self) -> Vec<RequestId> {
        self.items.iter().map(|item| item.request_id).collect()
    }

    /// Leaves out all of it but these actions.
    pub(super) fn keep_only(&mut self, requests: &[RequestId]) {
        self.items.retain(|item| requests.contains(&item.request_id));
        self.pending.clear();
    }

    /// A short line about one of its actions. This reads the disk.
    pub(super) fn action_name(&self, daemon: &DaemonHandle, request_id: RequestId) -> String {
        match self.items.iter().find(|item| item.request_id == request_id) {
            Some(item) => format!("`{}`", headline(daemon, item.asked_seq)),
            None => format!("request {}", request_id.short()),
        }
    }

    /// The position of the record of its latest request that is granted or pending.
    pub(super) fn latest_seq(&self) -> Option<Seq> {
        let granted = self.items.iter().map(|item| item.asked_seq);
        granted.chain(self.pending.iter().map(|(_, seq)| *seq)).max()
    }

    /// A line with the prompt that began it, if that is known. This reads the disk.
    pub(super) fn label(&self, daemon: &DaemonHandle) -> Option<String> {
        Some(format!("Turn {}: {}", self.trace_id.short(), label(daemon, self.latest_seq()?)?))
    }

    /// A line by which a person recognises it. This reads the disk.
    pub(super) fn title(&self, daemon: &DaemonHandle) -> String {
        self.label(daemon).unwrap_or_else(|| {
            let latest = self.latest_seq().map(|seq| format!(": {}", headline(daemon, seq)));
            format!("Turn {}{}", self.trace_id.short(), latest.unwrap_or_default())
        })
    }

    pub(super) fn attempt(&self, by: &Sender) -> Attempt {
        Attempt { trace_id: self.trace_id, sender: self.sender.clone(), by: by.clone() }
    }

    /// The actions whose copies are in one of these states, newest first. This reads the disk.
    pub(super) fn copies(
        &self,
        daemon: &DaemonHandle,
        states: &[CopyState],
    ) -> Result<Vec<Copied>, RpcError> {
        let items = self.items.iter().filter(|item| states.contains(&item.action.copy));
        items.map(|item| Ok((item.request_id, files(daemon, item.granted_seq)?))).collect()
    }
}

impl Item {
    /// Whether something of it may still run, and there is a way to stop that.
    pub(super) fn is_reachable(&self, daemon: &DaemonHandle) -> bool {
        match self.action.is_over() {
            true => self.left_behind.clone().is_some_and(|mut family| !family.living().is_empty()),
            false => self.has_processes || daemon.undo().executors.of(self.request_id).is_some(),
        }
    }
}

fn vanished() -> RpcError {
    RpcError::internal("a turn has lost its requests")
}

/// How the grant at `seq` describes its copy: null if that was erased. This reads the disk.
pub(super) fn files(daemon: &DaemonHandle, seq: Seq) -> Result<Value, RpcError> {
    Ok(match daemon.entry(seq)?.details {
        Some(Details::Note(note)) => note.files.unwrap_or_default(),
        _ => Value::Null,
    })
}

/// The label of the turn that made the request recorded at `seq`. This reads the disk.
pub(super) fn label(daemon: &DaemonHandle, seq: Seq) -> Option<String> {
    daemon.details(seq).ok()?.turn_label.clone()
}

/// A short line about the request recorded at `seq`. This reads the disk.
pub(super) fn headline(daemon: &DaemonHandle, seq: Seq) -> String {
    let Ok(entry) = daemon.entry(seq) else { return format!("record {seq}") };
    let Event::Pending(request) = &entry.event else { return format!("record {seq}") };
    let details = entry.details.as_ref().and_then(Details::request).cloned().unwrap_or_default();
    let line = details.headline(request);
    match line.char_indices().nth(HEADLINE_CHARS_MAX) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
