//! What agents did lately, by project, agent session and turn.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexMap;
use myclaw::approval::{Case, Details, Outcome, RequestId, Sender, TraceId, UndoStatus};

use crate::index::{Fate, Index, IndexedRequest, Row};

/// How many of the newest turns are listed.
pub(crate) const TURNS_MAX: usize = 200;
/// How many of a turn's newest requests are.
const STEPS_MAX: usize = 2000;
/// How many requests of a turn are read to learn its project, session and label.
const READ_MAX: usize = 4;

/// The turns of one agent session in one project, newest first.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Session {
    pub key: SessionKey,
    pub turns: Vec<Arc<Turn>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct SessionKey {
    pub project: Option<PathBuf>,
    pub sender: Sender,
    /// The host's own name for the session.
    pub name: Option<String>,
}

/// One trace: what an agent did for one prompt.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Turn {
    pub trace_id: TraceId,
    pub session: SessionKey,
    /// The first line of the person's prompt.
    pub label: Option<String>,
    /// Its requests, oldest first. There is at least one.
    pub steps: Vec<Step>,
    /// Whether it has earlier requests than these.
    pub is_cut: bool,
    /// What came of its latest undo that found anything to do.
    pub undone: Option<UndoStatus>,
}

/// One request of a turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Step {
    /// Its `pending` record.
    pub row: Row,
    pub request_id: RequestId,
    pub result: StepResult,
}

/// What came of a request, from the least to the most worth a look.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum StepResult {
    Ran,
    /// It was granted, and no end was reported.
    Unreported,
    Withdrawn,
    Failed,
    Stopped,
    Waiting,
    /// It was granted, and its host never ran it.
    NeverRan,
    TimedOut,
    /// By a person or a rule.
    Denied,
}

impl Step {
    /// The request of `case`, as it stood once the record at `last` was written.
    pub(crate) fn of(index: &Index, case: Case<'_>, last: Row) -> Option<Self> {
        let row = index.row_of(case.asked_seq()).filter(|row| *row <= last)?;
        let result = StepResult::of(index.request_at(row)?.fate_at(last), case);
        Some(Self { row, request_id: case.request_id(), result })
    }
}

impl StepResult {
    fn of(fate: Fate, case: Case<'_>) -> Self {
        match (fate, case.action().outcome) {
            (Fate::Pending, _) => Self::Waiting,
            (Fate::Denied | Fate::Refused, _) => Self::Denied,
            (Fate::Timeout, _) => Self::TimedOut,
            (Fate::Withdrawn, _) => Self::Withdrawn,
            (Fate::Granted | Fate::Batch, None) => Self::Unreported,
            (Fate::Granted | Fate::Batch, Some(Outcome::Ok)) => Self::Ran,
            (Fate::Granted | Fate::Batch, Some(Outcome::Failed)) => Self::Failed,
            (Fate::Granted | Fate::Batch, Some(Outcome::Stopped)) => Self::Stopped,
            (Fate::Granted | Fate::Batch, Some(Outcome::NotRun)) => Self::NeverRan,
        }
    }

    /// Whether the request may have changed anything.
    pub(crate) fn may_have_run(self) -> bool {
        matches!(self, Self::Ran | Self::Unreported | Self::Failed | Self::Stopped)
    }

    /// Whether the agent asked for something that then did not happen, or has not yet.
    pub(crate) fn is_missed(self) -> bool {
        self >= Self::Waiting
    }
}

impl Turn {
    /// Whether `other` is the same turn, perhaps at another time.
    pub(crate) fn is(&self, other: &Self) -> bool {
        (self.trace_id, &self.session.sender) == (other.trace_id, &other.session.sender)
    }

    /// The turn of `request`, as far as it had come once `last` was written.
    fn read(index: &Index, request: &IndexedRequest, last: Row) -> Option<Self> {
        let trace = index.state.history.case(request.request_id)?.trace();
        let step = |case| Step::of(index, case, last);
        let mut steps: Vec<_> = trace.cases().filter_map(step).take(STEPS_MAX + 1).collect();
        let is_cut = steps.len() > STEPS_MAX;
        steps.truncate(STEPS_MAX);
        steps.reverse();

        let entries = steps.iter().take(READ_MAX).filter_map(|step| index.read(step.row).ok());
        let entries: Vec<_> = entries.map(|stored| stored.entry).collect();
        let details =
            || entries.iter().filter_map(|entry| Details::request(entry.details.as_ref()?));
        let project = details().find_map(|details| details.project.clone());
        let mut undos = index.undos_of(index.trace_key(request), last).map(|(_, status)| status);
        let undone = undos.find(|status| *status != UndoStatus::AlreadyCompleted);
        (!steps.is_empty()).then(|| Self {
            trace_id: request.trace_id,
            session: SessionKey {
                project: project.or_else(|| details().find_map(|details| details.cwd.clone())),
                sender: trace.sender().clone(),
                name: details().find_map(|details| details.session.clone()),
            },
            label: details().find_map(|details| details.turn_label.clone()),
            steps,
            is_cut,
            // A redo opens the trace again.
            undone: undone.filter(|_| trace.undo().status.is_some()),
        })
    }
}

/// The newest turns up to the record at `last`. The project that was worked in last comes first,
/// and within it the latest session.
pub(crate) fn sessions(index: &Index, last: Row) -> Vec<Arc<Session>> {
    let mut seen = HashSet::default();
    let newest_first = index.requests_by(last).iter().rev();
    let latest_of_each = newest_first.filter(|it| seen.insert(index.trace_key(it))).take(TURNS_MAX);
    let mut projects: IndexMap<_, IndexMap<_, Vec<_>>> = IndexMap::new();
    for turn in latest_of_each.filter_map(|request| Turn::read(index, request, last)) {
        let sessions = projects.entry(turn.session.project.clone()).or_default();
        sessions.entry(turn.session.clone()).or_default().push(Arc::new(turn));
    }
    let sessions = projects.into_values().flatten();
    sessions.map(|(key, turns)| Arc::new(Session { key, turns })).collect()
}
