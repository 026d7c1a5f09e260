//! What becomes of an action after its grant: its end, its saved copy, and its undo.

mod decide;
mod event;
mod tally;
mod targets;
mod verdict;

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use decide::{Finish, UndoCommand, UndoRecord, decide};
pub use event::{ActionEvent, Attempt, Processes};
pub use tally::Tally;
pub use targets::{
    Candidate, NoTrace, Scope, UndoTarget, candidates, find, find_action, latest, losses_after,
    overlapping, targets,
};
pub use verdict::{
    ActionOutcome, Evidence, ExecutorReply, FilesOutcome, Halted, Remark, UndoVerdict,
};

use super::history::History;
use super::{
    Case, CopyPlan, EffectClass, Moment, Outcome, ProcessId, Reach, Request, RequestId,
    Reversibility, Sender, Seq, TraceId, UndoStatus,
};
use crate::words;

/// An agent is told of at most so many undos at once.
const LATEST_MAX: usize = 32;

words! {
    /// Where the saved copy of an action's targets stands.
    CopyState {
        /// None was made.
        Unsaved = "unsaved",
        Held = "held",
        /// The files are as it has them again.
        Restored = "restored",
        /// It grew too old, made room for others, or was erased.
        Expired = "expired",
    }
}

/// Where one request's action stands. There is one for every request ever made, so it is small.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Action {
    /// Its saved copy.
    pub copy: CopyState,
    /// How it ended.
    pub outcome: Option<Outcome>,
    /// It has no effect besides those on its saved files.
    pub is_covered: bool,
    /// Its requester called it irreversible, or the daemon found it so.
    pub is_irreversible: bool,
    /// Its executor said that it can reverse it.
    pub executor_reverses: bool,
    /// Its executor reported that it has.
    pub executor_reversed: bool,
    /// How far its command was let go.
    pub reach: Option<Reach>,
    /// An executor has used its token.
    pub is_redeemed: bool,
    /// It changes files of which no copy could be made.
    pub lacks_copy: bool,
    /// Its request only opened a batch, so it is nobody's latest action.
    pub only_opens_batch: bool,
    /// Processes of it ran on after its end.
    pub left_processes: bool,
    /// The position of the record of its end.
    pub finished_seq: Option<Seq>,
}

impl Default for Action {
    fn default() -> Self {
        Self {
            copy: CopyState::Unsaved,
            outcome: None,
            is_covered: false,
            is_irreversible: false,
            executor_reverses: false,
            executor_reversed: false,
            reach: None,
            is_redeemed: false,
            lacks_copy: false,
            only_opens_batch: false,
            left_processes: false,
            finished_seq: None,
        }
    }
}

impl Action {
    pub(super) fn granted(request: &Request, copy_saved: bool) -> Self {
        let found = &request.found;
        let is_irreversible = request.reversibility == Reversibility::Irreversible;
        let names = || request.classes().map(|class| &class.name);
        let is_local = |class: &EffectClass| class.is_fs() || class.verb() == "shell_run";
        // A request about files that names none has effects of which nothing is known.
        let is_known = found.recheck || !names().any(|class| class.is_fs());
        let changes_nothing =
            found.copy == CopyPlan::Nothing && is_known && !found.guest && !is_irreversible;
        // A confined command goes further only by a class that says so, or by a held call, which is
        // an action of its own.
        let is_journalled = found.reach == Some(Reach::Project) && copy_saved;
        let is_held_file = found.held_by.is_some() && names().all(|class| class.is_fs());
        // A fetch that could carry data out is irreversible, and is no mere read.
        let is_read = |class: &EffectClass| match class.verb() {
            "fs_read" | "env_read" => true,
            // These leave nothing behind but what the journal holds.
            "git_fetch" | "git_sign" => true,
            verb => verb == "web_fetch" && !is_irreversible,
        };
        let only_reads = names().all(is_read) && found.copy == CopyPlan::Nothing
            || found.reach == Some(Reach::ReadOnly);
        Self {
            copy: if copy_saved { CopyState::Held } else { CopyState::Unsaved },
            only_opens_batch: found.opens_batch.is_some(),
            is_covered: is_held_file
                || only_reads
                || found.opens_batch.is_some()
                || is_journalled && names().all(|class| is_local(class) || is_read(class))
                || names().all(is_local) && found.files_only && (copy_saved || changes_nothing),
            lacks_copy: found.copy == CopyPlan::Impossible && !copy_saved
                || is_held_file && is_irreversible && !only_reads,
            // A held call is over once it has been let through.
            outcome: found.held_by.map(|_| Outcome::Ok),
            is_irreversible,
            executor_reverses: found.executor_reverses,
            reach: found.reach,
            ..Self::default()
        }
    }

    /// Whether it has finished, so that its grant must not be handed out again.
    pub fn is_over(&self) -> bool {
        self.outcome.is_some()
    }

    /// Whether it may have changed files, and their copy is there to be restored.
    pub(crate) fn has_copy(&self) -> bool {
        self.copy == CopyState::Held && self.outcome != Some(Outcome::NotRun)
    }

    /// Whether it has effects that neither its saved files nor its executor have taken care of.
    pub(crate) fn has_lasting_effects(&self) -> bool {
        !self.is_covered && !self.executor_reversed
    }

    /// Whether its executor has yet to do the reversal that it offered.
    pub(crate) fn awaits_executor(&self) -> bool {
        self.executor_reverses && !self.executor_reversed
    }
}

/// Where a trace stands with undo. There is one for every trace ever seen, so it is small.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceUndo {
    /// An undo has begun, so the trace gets no further grant.
    pub closed: bool,
    /// What came of the latest undo, unless a redo has followed it.
    pub status: Option<UndoStatus>,
}

/// What undo keeps besides the state of each action and trace.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Undo {
    running: BTreeMap<RequestId, Processes>,
    /// The latest boot in which commands left processes behind, and those processes.
    left_behind: (Uuid, BTreeMap<RequestId, LeftBehind>),
    /// The positions of the latest records of undos and redos, by whose work they concern.
    latest: BTreeMap<Sender, VecDeque<Seq>>,
}

/// What a command left running when it ended.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftBehind {
    /// The process that had started the command.
    pub executor: Option<ProcessId>,
    /// The processes, parents first.
    pub processes: Vec<ProcessId>,
}

impl Undo {
    /// The processes of an action that has started and not finished.
    pub fn processes(&self, request_id: RequestId) -> Option<Processes> {
        self.running.get(&request_id).copied()
    }

    /// The actions that have started as processes and not finished.
    pub fn started(&self) -> impl Iterator<Item = (RequestId, Processes)> {
        self.running.iter().map(|(request_id, processes)| (*request_id, *processes))
    }

    /// What each command left behind in the boot with this id.
    pub fn left_behind(&self, boot_id: Uuid) -> Option<&BTreeMap<RequestId, LeftBehind>> {
        let (boot, known) = &self.left_behind;
        (*boot == boot_id).then_some(known)
    }

    /// The positions of the latest records of undos and redos of this sender's work, oldest first.
    pub(crate) fn latest_records(&self, sender: &Sender) -> impl Iterator<Item = Seq> {
        self.latest.get(sender).into_iter().flatten().copied()
    }

    pub(super) fn apply(
        &mut self,
        history: &mut History,
        seq: Seq,
        _: Moment,
        event: &ActionEvent,
    ) {
        if let Some(attempt) =
            event.attempt().filter(|_| !matches!(event, ActionEvent::UndoBegan(_)))
        {
            let latest = self.latest.entry(attempt.sender.clone()).or_default();
            latest.push_back(seq);
            latest.drain(..latest.len().saturating_sub(LATEST_MAX));
        }
        match event {
            ActionEvent::Started { request_id, processes } => {
                if granted(history, *request_id).is_some_and(|action| !action.is_over()) {
                    self.running.insert(*request_id, *processes);
                }
            }
            ActionEvent::Finished { request_id, outcome } => {
                self.running.remove(request_id);
                let Some(action) = granted(history, *request_id).filter(|action| !action.is_over())
                else {
                    return;
                };
                (action.outcome, action.finished_seq) = (Some(*outcome), Some(seq));
                // It went on after its files were restored, so there may be more to undo.
                if action.copy == CopyState::Restored
                    && let Some(trace) = history.case(*request_id).map(Case::trace)
                {
                    let (trace_id, sender) = (trace.trace_id(), trace.sender().clone());
                    reopen(history, trace_id, &sender);
                }
            }
            ActionEvent::Redeemed { request_id } => {
                if let Some(action) = granted(history, *request_id) {
                    action.is_redeemed = true;
                }
            }
            ActionEvent::ExecutorReversed { request_id } => {
                if let Some(action) = granted(history, *request_id) {
                    action.executor_reversed = true;
                }
            }
            ActionEvent::UndoBegan(attempt) => set(history, attempt, |undo| undo.closed = true),
            ActionEvent::Undo { attempt, status, restored } => {
                set(history, attempt, |undo| {
                    *undo = TraceUndo { closed: true, status: Some(*status) }
                });
                shift(history, restored, CopyState::Held, CopyState::Restored);
            }
            ActionEvent::Redo { attempt, .. } => reopen(history, attempt.trace_id, &attempt.sender),
            ActionEvent::FilesRestored { .. } => {}
            ActionEvent::LeftBehind { request_id, boot_id, processes } => {
                if self.left_behind.0 != *boot_id {
                    self.left_behind = (*boot_id, BTreeMap::new());
                }
                let executor = self.running.get(request_id).map(|started| started.executor);
                let left = LeftBehind { executor, processes: processes.clone() };
                self.left_behind.1.insert(*request_id, left);
                if let Some(action) = granted(history, *request_id) {
                    action.left_processes = true;
                }
            }
            ActionEvent::CopiesExpired { request_ids } => {
                shift(history, request_ids, CopyState::Held, CopyState::Expired);
            }
        }
    }
}

fn granted(history: &mut History, request_id: RequestId) -> Option<&mut Action> {
    history.case(request_id).filter(|case| case.is_granted())?;
    history.action_mut(request_id)
}

fn set(history: &mut History, attempt: &Attempt, change: impl FnOnce(&mut TraceUndo)) {
    if let Some(undo) = history.trace_undo_mut(attempt.trace_id, &attempt.sender) {
        change(undo);
    }
}

/// Makes a trace's restored copies count again. It still gets no grant.
fn reopen(history: &mut History, trace_id: TraceId, sender: &Sender) {
    let cases = history.trace(trace_id, sender).into_iter().flat_map(|trace| trace.cases());
    let all: Vec<_> = cases.map(Case::request_id).collect();
    shift(history, &all, CopyState::Restored, CopyState::Held);
    if let Some(undo) = history.trace_undo_mut(trace_id, sender) {
        undo.status = None;
    }
}

fn shift(history: &mut History, request_ids: &[RequestId], from: CopyState, to: CopyState) {
    for request_id in request_ids {
        if let Some(action) = granted(history, *request_id).filter(|action| action.copy == from) {
            action.copy = to;
        }
    }
}
