//! What an executor reports: that its action has started, has ended, or is reversed.

use std::sync::Arc;

use uuid::Uuid;

use super::locks::Subject;
use super::{expiry, view};
use crate::approval::undo::{CopyState, Finish, Processes, UndoCommand};
use crate::approval::{Case, Command, Outcome, ProcessId, Reach, Refusal, RequestId, Seq, State};
use crate::daemon::{Caller, DaemonHandle, Engine};
use crate::platform::Process;
use crate::protocol::{ErrorKind, RpcError};
use crate::protocol::{FinishParams, Standing, StartedParams};
use crate::text::mask;
use crate::undo::processes::{self, Family};

const MESSAGE_CHARS_MAX: usize = 500;
/// Parents come first, and an undo finds their descendants by itself.
const LEFT_BEHIND_MAX: usize = 128;

/// The granted request that `caller` speaks of.
pub(crate) fn granted_case<'a>(
    state: &'a State,
    caller: &Caller,
    request_id: RequestId,
) -> Result<Case<'a>, RpcError> {
    let case = state.history.case(request_id).filter(|case| caller.may_see(case.sender()));
    let case = case.ok_or(Refusal::Unknown(request_id))?;
    let message = || {
        format!("request {} has not been granted, so its action must not run", request_id.short())
    };
    case.is_granted().then_some(case).ok_or_else(|| RpcError::new(ErrorKind::NotGranted, message()))
}

/// Takes note of a child of the caller, so that an undo can stop it whatever becomes of the caller.
pub(super) async fn started(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: StartedParams,
) -> Result<Standing, RpcError> {
    let StartedParams { request_id, pid } = params;
    // A guest has no process here, so nothing of this machine is looked at for it.
    let family = caller.process.as_ref().and_then(|executor| {
        let root = Process::of(pid).ok().filter(|root| root.parent == executor.pid)?;
        Process::of(root.parent).ok().filter(|parent| parent.id() == executor.id())?;
        Some((executor.id(), root.id()))
    });
    let job = move |engine: &mut Engine| {
        let state = engine.state();
        let case = granted_case(state, &caller, request_id)?;
        let standing = Standing { stop: case.trace().undo().closed };
        if standing.stop || case.action().is_over() || state.undo.processes(request_id).is_some() {
            return Ok(standing);
        }
        let ((executor, root), (boot, _)) = family.zip(state.boot).ok_or_else(|| {
            RpcError::new(
                ErrorKind::NotAChild,
                "that is no child of yours that the daemon can see: stop it yourself on `stop`",
            )
        })?;
        let processes = Processes { boot_id: boot.boot_id, executor, root };
        engine.run(&Command::Undo(UndoCommand::Started { request_id, processes }))?;
        Ok(standing)
    };
    daemon.call(job).await
}

enum Checked {
    /// The end is recorded. With the positions of a request and its grant, its journal is empty.
    Recorded((Standing, bool), Option<(Seq, Seq)>),
    /// The positions of a request with a copy and of its grant, and the command's processes.
    ToLookAt(Option<(Seq, Seq)>, Option<Processes>),
}

/// Notes the state after an action, and records its end.
pub(super) async fn finish(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    mut report: FinishParams,
) -> Result<Standing, RpcError> {
    let request_id = report.request_id;
    report.message =
        report.message.map(|text| mask(&text).chars().take(MESSAGE_CHARS_MAX).collect());
    let _turn = daemon.undo().locks.lock(Subject::End(request_id)).await;
    let own = report.clone();
    // A journal that was still being written at the first report is taken in at a later one.
    let has_journal = daemon.undo().store.has_journal(request_id);
    let is_unchanged = has_journal && !daemon.undo().store.has_journal_records(request_id);
    let check = move |engine: &mut Engine| {
        let case = granted_case(engine.state(), &caller, request_id)?;
        let copy = unnoted_copy(case, has_journal).filter(|_| own.outcome != Outcome::NotRun);
        // A confined command's first process outlives all the others.
        let is_confined = case.action().reach.is_some_and(|reach| reach != Reach::Unconfined);
        let processes = engine.state().undo.processes(request_id);
        Ok(
            match (
                copy,
                processes.filter(|found| !is_confined || processes::is_running(found.root)),
            ) {
                (copy, None) if copy.is_none() || is_unchanged => {
                    Checked::Recorded(record(engine, own, None)?, copy)
                }
                (copy, processes) => Checked::ToLookAt(copy, processes),
            },
        )
    };
    let checked = daemon.call(check).await?;
    daemon.undo().executors.deliver(&report);
    let (standing, is_needed) = match checked {
        Checked::Recorded(recorded, empty_journal) => {
            // Nothing depends on when an empty journal is taken in, so the caller need not wait.
            if let Some(seqs) = empty_journal {
                let daemon = daemon.clone();
                tokio::spawn(async move { note_after(&daemon, request_id, seqs).await });
            }
            recorded
        }
        Checked::ToLookAt(copy, processes) => {
            let left_behind = match processes {
                Some(found) => daemon.blocking(move |_| Ok(left_behind(found))).await?,
                None => None,
            };
            // What is left running may change more, so the state after is not known.
            if let Some(seqs) = copy.filter(|_| left_behind.is_none()) {
                note_after(&daemon, request_id, seqs).await;
            }
            daemon.call(move |engine| record(engine, report, left_behind)).await?
        }
    };
    if !is_needed {
        daemon.undo().executors.dismiss(request_id);
    }
    Ok(standing)
}

/// What a command that has ended has left running, while its executor is still there to tell.
fn left_behind(found: Processes) -> Option<(Uuid, Vec<ProcessId>)> {
    let mut processes = Family::of(found.executor, found.root).living();
    processes.truncate(LEFT_BEHIND_MAX);
    (!processes.is_empty()).then_some((found.boot_id, processes))
}

/// Records the end of an action for which no executor speaks. The caller holds [`Subject::End`].
/// The state after is noted only if the action `has_just_ended`.
pub(super) async fn conclude(
    daemon: &DaemonHandle,
    request_id: RequestId,
    outcome: Outcome,
    has_just_ended: bool,
) -> Result<(), RpcError> {
    if has_just_ended {
        note_end(daemon, request_id).await?;
    }
    daemon
        .call(move |engine| record(engine, FinishParams::new(request_id, outcome), None))
        .await
        .map(drop)
}

/// Notes the state after an action whose last process has just ended, unless that is done. The
/// caller holds [`Subject::End`].
pub(super) async fn note_end(daemon: &DaemonHandle, request_id: RequestId) -> Result<(), RpcError> {
    let has_journal = daemon.undo().store.has_journal(request_id);
    let copy = move |engine: &mut Engine| {
        Ok(engine.state().history.case(request_id).and_then(|case| unnoted_copy(case, has_journal)))
    };
    if let Some(seqs) = daemon.call(copy).await? {
        note_after(daemon, request_id, seqs).await;
    }
    Ok(())
}

/// The positions of the request and its grant, if it has a copy that the state after has yet to be set against.
fn unnoted_copy(case: Case<'_>, has_journal: bool) -> Option<(Seq, Seq)> {
    let action = case.action();
    let has_copy = matches!(action.copy, CopyState::Held | CopyState::Restored);
    case.ending()
        .filter(|_| has_copy && (has_journal || !action.is_over()))
        .map(|ending| (case.asked_seq(), ending.seq))
}

/// If this fails the state after stays unknown, and undo asks first.
async fn note_after(
    daemon: &DaemonHandle,
    request_id: RequestId,
    (asked_seq, granted_seq): (Seq, Seq),
) {
    let note = move |daemon: &DaemonHandle| {
        let store = daemon.undo().store(&daemon.config());
        if !store.has_journal(request_id) && daemon.details(asked_seq)?.outlives {
            return Ok(());
        }
        let noted = store.note_after(request_id, &view::files(daemon, granted_seq)?);
        expiry::record_evictions(daemon);
        noted.map_err(super::store_error)
    };
    if let Err(error) = daemon.blocking(note).await {
        tracing::warn!(%request_id, "the state after an action is not known: {}", error.message);
    }
}

/// Records what is new in a report. It also says whether the executor may be needed again.
fn record(
    engine: &mut Engine,
    report: FinishParams,
    left_behind: Option<(Uuid, Vec<ProcessId>)>,
) -> Result<(Standing, bool), RpcError> {
    let FinishParams { request_id, outcome, reversed, message } = report;
    let finish =
        Finish { request_id, outcome, is_reversed: reversed == Some(true), message, left_behind };
    engine.run(&Command::Undo(UndoCommand::Finished(finish)))?;
    let case = engine.state().history.case(request_id).ok_or(Refusal::Unknown(request_id))?;
    Ok((Standing { stop: case.trace().undo().closed }, case.action().awaits_executor()))
}
