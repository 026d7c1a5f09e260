//! All that one undo did and found, as types. [`report`](super::report) puts it into words.

use std::collections::HashMap;

use super::select::{Call, Extent, Selection};
use super::view::{Item, View};
use crate::approval::undo::{ActionOutcome, Evidence, FilesOutcome, Halted, UndoVerdict};
use crate::approval::{RequestId, Seq, UndoStatus};
use crate::daemon::DaemonHandle;
use crate::protocol::RpcError;
use crate::undo::{Account, Doubt, FileRow, Remainder, Rollback};

/// How far an undo goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// It only says what would be done.
    DryRun,
    /// It asks whether these are the right traces, and has stopped nothing.
    Proposed,
    /// It has withdrawn and stopped, and asks before it reverses anything.
    Asking,
    /// It goes all the way.
    Applied,
}

/// An undo's files.
pub(super) enum Files {
    Planned(Box<Rollback>),
    /// None was restored, for this reason.
    Failed(String),
}

impl Files {
    pub(super) fn of(planned: Result<Rollback, RpcError>) -> Self {
        planned.map_or_else(|error| Self::Failed(error.message), |it| Self::Planned(Box::new(it)))
    }

    fn rollback(&self) -> Option<&Rollback> {
        match self {
            Self::Planned(rollback) => Some(rollback),
            Self::Failed(_) => None,
        }
    }
}

/// What came of one trace's requests.
pub(super) struct TraceOutcome {
    /// The positions of the requests that were pending.
    withdrawn: Vec<Seq>,
    /// Its granted actions, newest first.
    pub actions: Vec<(RequestId, ActionOutcome)>,
}

impl TraceOutcome {
    /// `view` is the trace after its actions were stopped, and `earlier` just before.
    pub(super) fn new(
        daemon: &DaemonHandle,
        view: &View,
        earlier: &View,
        halted: &HashMap<RequestId, Halted>,
    ) -> Self {
        let outcome = |item: &Item| {
            let mut before = earlier.items.iter().filter(|old| old.request_id == item.request_id);
            let outcome = ActionOutcome {
                action: item.action.clone(),
                halted: halted.get(&item.request_id).cloned(),
                has_executor: daemon.undo().executors.of(item.request_id).is_some(),
                was_reversed: before.all(|old| old.action.executor_reversed),
                ..ActionOutcome::default()
            };
            (item.request_id, outcome)
        };
        let withdrawn = earlier.pending.iter().map(|(_, seq)| *seq).collect();
        Self { withdrawn, actions: view.items.iter().map(outcome).collect() }
    }
}

/// What a person has to agree to.
pub(super) struct Consent {
    /// How many actions would be reversed.
    pub actions: usize,
    /// The gravest reason why that may take back somebody else's work.
    pub doubt: Option<Doubt>,
    pub token: String,
}

/// An undo under way.
pub(super) struct UndoOutcome {
    pub call: Call,
    pub selection: Selection,
    pub stage: Stage,
    /// One for each trace of the selection.
    pub traces: Vec<TraceOutcome>,
    /// What was changed in finishing an undo that a crash had broken off.
    pub resumed: Vec<FileRow>,
    /// The later actions that changed files with no copy, and are not being undone.
    pub losses: Vec<(Seq, Seq)>,
    pub files: Files,
    pub consent: Option<Consent>,
}

/// What an undo comes to, for all of its traces or for one.
pub(super) struct Findings {
    pub status: UndoStatus,
    pub traces: Vec<TraceFindings>,
    pub files: Account,
}

/// What an undo comes to for one trace.
#[derive(Clone)]
pub(super) struct TraceFindings {
    pub view: View,
    pub withdrawn: Vec<Seq>,
    pub verdict: UndoVerdict,
    pub files: Account,
}

impl UndoOutcome {
    pub(super) fn new(
        call: Call,
        selection: Selection,
        stage: Stage,
        traces: Vec<TraceOutcome>,
    ) -> Self {
        let files = Files::Failed("they were not planned".to_owned());
        Self {
            call,
            selection,
            stage,
            traces,
            resumed: Vec::new(),
            losses: Vec::new(),
            files,
            consent: None,
        }
    }

    pub(super) fn is_about_files(&self) -> bool {
        self.selection.is_about_files(&self.call.params)
    }

    /// Finds what a person has to agree to. If there is anything, the undo goes no further.
    pub(super) fn ask(&mut self) {
        let (rollback, is_about_files) = (self.files.rollback(), self.is_about_files());
        let all = || self.traces.iter().flat_map(|trace| &trace.actions).map(|(_, action)| action);
        let reversing = || all().filter(|_| !is_about_files);
        let has_work = rollback.is_some_and(Rollback::has_steps)
            || reversing().any(ActionOutcome::can_reverse);
        let actions = reversing().filter(|it| it.action.has_copy() || it.can_reverse()).count();
        let doubt = rollback.and_then(Rollback::doubt).cloned();
        let is_redo = matches!(self.selection.extent, Extent::Redo(_));
        let is_anothers = self.selection.traces.iter().any(|view| view.sender != self.call.by);
        let is_doubtful = actions > 1 || is_anothers && !is_redo || doubt.is_some();

        let mut hasher = blake3::Hasher::new();
        rollback.inspect(|rollback| rollback.identify(&mut hasher));
        let token = self.selection.token() + &hasher.finalize().to_hex()[..16];
        let would_stop = all().any(|action| action.halted.is_some())
            || self.traces.iter().any(|trace| !trace.withdrawn.is_empty());
        let is_due = match self.stage {
            Stage::DryRun => has_work || would_stop,
            Stage::Proposed => true,
            _ => has_work && self.call.params.is_question_due(&token, is_doubtful),
        };
        let actions = if has_work { actions } else { 0 };
        self.consent = is_due.then_some(Consent { actions, doubt, token });
        if is_due && self.stage == Stage::Applied {
            self.stage = Stage::Asking;
        }
    }

    /// The verdict on each trace, and on all. This reads the files of a list that is put to a person.
    pub(super) fn judge(&self) -> Findings {
        let rollback = self.files.rollback();
        let files = rollback.map_or_else(Account::default, |rollback| match self.consent {
            Some(_) => rollback.account_with_stat(),
            None => rollback.account(),
        });
        let findings = |(trace, view): (&TraceOutcome, &View)| {
            let files = match rollback.filter(|_| self.traces.len() > 1) {
                Some(rollback) => rollback.account_of(&view.requests()),
                None => files.clone(),
            };
            let verdict = self.evidence(trace, view, &files).judge();
            TraceFindings { view: view.clone(), withdrawn: trace.withdrawn.clone(), verdict, files }
        };
        let traces: Vec<_> = self.traces.iter().zip(&self.selection.traces).map(findings).collect();
        let statuses: Vec<_> = traces.iter().map(|trace| trace.verdict.status).collect();
        let status = match UndoStatus::of_several(&statuses) {
            _ if self.stage == Stage::Proposed => UndoStatus::Partial,
            // Something of a trace that an earlier undo left can remain with no status to show it.
            UndoStatus::Undone if traces.iter().any(|trace| trace.verdict.tally.remains()) => {
                UndoStatus::Partial
            }
            status => status,
        };
        Findings { status, traces, files }
    }

    fn evidence(&self, trace: &TraceOutcome, view: &View, files: &Account) -> Evidence {
        let missing = self.files.rollback().map_or(&[][..], |rollback| &rollback.missing);
        let mut actions = trace.actions.clone();
        actions.iter_mut().for_each(|(id, action)| action.is_missing = missing.contains(id));
        if let Extent::Redo(_) = self.selection.extent {
            actions.clear();
        }
        let is_whole = matches!(self.selection.extent, Extent::Turns) && !self.is_about_files();
        Evidence {
            actions,
            has_withdrawn: !trace.withdrawn.is_empty(),
            files: FilesOutcome {
                has_changes: !files.changes.is_empty() || !files.stopped.is_empty(),
                has_resumed: !self.resumed.is_empty(),
                has_unconfirmed: files.unconfirmed > 0,
                has_left: files.has_left(),
                has_gaps: files.remains.iter().any(|it| matches!(it, Remainder::Unseen(_))),
                has_failed: matches!(self.files, Files::Failed(_)),
            },
            is_about_files: self.is_about_files(),
            is_dry: matches!(self.stage, Stage::DryRun | Stage::Proposed),
            has_question: self.consent.is_some(),
            earlier: view.status.filter(|_| is_whole),
            is_named: self.call.params.trace_id.is_some() || self.call.params.last.is_some(),
        }
    }
}

impl Findings {
    /// The findings of each trace by itself.
    pub(super) fn each_trace(&self) -> impl Iterator<Item = Self> {
        self.traces.iter().map(|trace| Self {
            status: trace.verdict.status,
            files: trace.files.clone(),
            traces: vec![trace.clone()],
        })
    }
}
