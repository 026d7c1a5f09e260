//! The events that an action's reports and an undo's steps give rise to.

use uuid::Uuid;

use super::{ActionEvent, Attempt, CopyState, Processes};
use crate::approval::{
    Case, Draft, Event, Outcome, ProcessId, Refusal, RequestId, State, UndoStatus, Withdrawal,
};

/// So many ids go into one `copies_expired` event.
const IDS_PER_EVENT_MAX: usize = 128;

/// What the rules can be told about a granted action or about a trace.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "each variant's text explains its fields")]
pub enum UndoCommand {
    /// An action runs as these processes. Only the first report counts.
    Started { request_id: RequestId, processes: Processes },
    /// An action has ended, or its executor has reversed it. Only the first outcome counts.
    Finished(Finish),
    /// An undo begins: the trace gets no further grant, and what it has pending is withdrawn.
    Begin(Attempt),
    /// An undo has ended, and has wholly restored the files of the actions in `restored`.
    End { record: UndoRecord, restored: Vec<RequestId> },
    /// Some files or one action of a trace were restored, and the trace stays open.
    FilesRestored(UndoRecord),
    /// What an undo replaced was put back.
    Redone(UndoRecord),
    /// The store no longer has these actions' copies.
    Expire(Vec<RequestId>),
}

/// What goes on record of an undo or a redo.
#[derive(Debug, Clone)]
pub struct UndoRecord {
    /// Who undid what.
    pub attempt: Attempt,
    /// What came of it.
    pub status: UndoStatus,
    /// The account that the person got.
    pub message: String,
    /// What the agent is to be told, if anything.
    pub files: Option<serde_json::Value>,
}

/// What is known of an action's end.
#[derive(Debug, Clone)]
pub struct Finish {
    /// The action's request.
    pub request_id: RequestId,
    /// How it ended.
    pub outcome: Outcome,
    /// Whether its executor has reversed it.
    pub is_reversed: bool,
    /// What its executor had to say, with secrets masked.
    pub message: Option<String>,
    /// This boot of the machine, and the processes of the action that still run in it.
    pub left_behind: Option<(Uuid, Vec<ProcessId>)>,
}

/// The events that `command` gives rise to.
pub fn decide(state: &State, command: &UndoCommand) -> Result<Vec<Draft>, Refusal> {
    let noted = |UndoRecord { attempt, message, files, .. }: &UndoRecord, event| {
        let trace = state.history.trace(attempt.trace_id, &attempt.sender);
        let draft = Draft::noted(Event::Action(event), Some(message.clone()), files.clone());
        Vec::from_iter(trace.map(|_| draft))
    };
    Ok(match command {
        &UndoCommand::Started { request_id, processes } => {
            let case = granted(state, request_id)?;
            let is_news = !case.trace().undo().closed
                && !case.action().is_over()
                && state.undo.processes(request_id).is_none();
            let event = Event::Action(ActionEvent::Started { request_id, processes });
            Vec::from_iter(is_news.then(|| event.into()))
        }
        UndoCommand::Finished(finish) => finished(granted(state, finish.request_id)?, finish),
        UndoCommand::Begin(attempt) => begin(state, attempt),
        UndoCommand::End { record: record @ UndoRecord { attempt, status, .. }, restored } => {
            let is_own = |request_id: &RequestId| {
                let trace = state.history.case(*request_id).map(Case::trace);
                trace.is_some_and(|trace| {
                    (trace.trace_id(), trace.sender()) == (attempt.trace_id, &attempt.sender)
                })
            };
            let restored = restored.iter().copied().filter(is_own).collect();
            let event = ActionEvent::Undo { attempt: attempt.clone(), status: *status, restored };
            // A trace that an undo has ended on has nothing pending, however the undo began.
            [begin(state, attempt), noted(record, event)].into_iter().flatten().collect()
        }
        UndoCommand::FilesRestored(record @ UndoRecord { attempt, status, .. }) => {
            noted(record, ActionEvent::FilesRestored { attempt: attempt.clone(), status: *status })
        }
        UndoCommand::Redone(record @ UndoRecord { attempt, status, .. }) => {
            noted(record, ActionEvent::Redo { attempt: attempt.clone(), status: *status })
        }
        UndoCommand::Expire(request_ids) => {
            let is_held = |request_id: &RequestId| {
                state
                    .history
                    .case(*request_id)
                    .is_some_and(|case| case.action().copy == CopyState::Held)
            };
            let held: Vec<_> = request_ids.iter().copied().filter(is_held).collect();
            let expired =
                |some: &[RequestId]| ActionEvent::CopiesExpired { request_ids: some.to_vec() };
            held.chunks(IDS_PER_EVENT_MAX).map(|some| Event::Action(expired(some)).into()).collect()
        }
    })
}

fn granted(state: &State, request_id: RequestId) -> Result<Case<'_>, Refusal> {
    state
        .history
        .case(request_id)
        .filter(|case| case.is_granted())
        .ok_or(Refusal::Unknown(request_id))
}

fn begin(state: &State, attempt: &Attempt) -> Vec<Draft> {
    let Some(trace) = state.history.trace(attempt.trace_id, &attempt.sender) else {
        return Vec::new();
    };
    let began =
        (!trace.undo().closed).then(|| Event::Action(ActionEvent::UndoBegan(attempt.clone())));
    let withdrawn = (trace.cases().filter(|case| case.ending().is_none()))
        .map(|case| Event::Withdrawn { request_id: case.request_id(), cause: Withdrawal::Undo });
    began.into_iter().chain(withdrawn).map(Draft::from).collect()
}

fn finished(case: Case<'_>, finish: &Finish) -> Vec<Draft> {
    let (action, request_id, outcome) = (case.action(), finish.request_id, finish.outcome);
    // An executor that has used the token knows better than a host that heard no more of it.
    if outcome == Outcome::NotRun && action.is_redeemed {
        return Vec::new();
    }
    let left_behind = finish.left_behind.clone().filter(|_| !action.is_over());
    let left_behind = left_behind.map(|(boot_id, processes)| {
        Event::Action(ActionEvent::LeftBehind { request_id, boot_id, processes }).into()
    });
    let news = [
        (!action.is_over()).then_some(ActionEvent::Finished { request_id, outcome }),
        (finish.is_reversed && !action.executor_reversed)
            .then_some(ActionEvent::ExecutorReversed { request_id }),
    ];
    let mut message = finish.message.clone();
    let news = news
        .into_iter()
        .flatten()
        .map(|event| Draft::noted(Event::Action(event), message.take(), None));
    left_behind.into_iter().chain(news).collect()
}
