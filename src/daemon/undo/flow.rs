//! The `undo` method: select, stop, plan, ask, apply, check, record.
//!
//! One turn, several, some paths, one action and a redo differ only in their [`Selection`].

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::executors::Reply;
use super::locks::{Lock, Subject};
use super::outcome::{Files, Findings, Stage, TraceOutcome, UndoOutcome};
use super::select::{Call, Extent, Selection, select};
use super::view::View;
use super::{expiry, export, halt, news, plan, report, store_error};
use crate::approval::undo::{ActionOutcome, ExecutorReply, Halted, UndoCommand, UndoRecord};
use crate::approval::{Command, RequestId, Sender};
use crate::daemon::{Caller, DaemonHandle, Engine};
use crate::protocol::{RpcError, Stop, UndoParams, UndoResult};

/// How long an executor has to reverse an action.
const PATIENCE: Duration = Duration::from_secs(30);
/// After restoring so many files, the daemon gives back all the memory that it can.
const MANY_FILES: usize = 5000;

pub(super) async fn undo(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: UndoParams,
) -> Result<UndoResult, RpcError> {
    let call = Call::admit(&daemon, caller, params).await?;
    let mut selection = match select(&daemon, &call).await? {
        Ok(selection) => selection,
        Err(nothing) => return Ok(report::nothing(&call, &nothing)),
    };
    if let Some(folder) = call.params.export {
        return export::export(&daemon, selection.traces.swap_remove(0), folder).await;
    }
    let stage = match call.params.dry_run {
        true => Stage::DryRun,
        false if awaits_consent_to_stop(&call.params, &selection) => Stage::Proposed,
        false => Stage::Applied,
    };
    let (earlier, halted) = stop(&daemon, &call, &mut selection, stage).await?;
    let _locks = hold_still(&daemon, &mut selection).await?;

    let meet = |(view, earlier)| TraceOutcome::new(&daemon, view, earlier, &halted);
    let traces = selection.traces.iter().zip(&earlier).map(meet).collect();
    let mut outcome = UndoOutcome::new(call, selection, stage, traces);
    plan_files(&daemon, &mut outcome).await;
    outcome.ask();
    if outcome.stage == Stage::Applied {
        ask_executors(&daemon, &mut outcome).await;
        apply(&daemon, &mut outcome).await?;
    }

    let conclude = move |daemon: &DaemonHandle| {
        let findings = outcome.judge();
        let result = report::result(daemon, &outcome, &findings);
        let parts = findings.each_trace().filter(|_| stage == Stage::Applied);
        let records: Vec<_> = parts.filter_map(|part| record(daemon, &outcome, &part)).collect();
        Ok((result, records))
    };
    let (result, records) = daemon.blocking(conclude).await?;
    let own = daemon.clone();
    let write = move |engine: &mut Engine| {
        for (sender, command) in records {
            own.undo().told.start_counting(engine.state(), &sender);
            engine.run(&Command::Undo(command))?;
        }
        Ok(())
    };
    daemon.call(write).await?;
    Ok(result)
}

/// Whether the person has to see which traces were chosen before any of them is stopped.
fn awaits_consent_to_stop(params: &UndoParams, selection: &Selection) -> bool {
    let is_agreed = match params.confirm.as_deref() {
        Some(token) => token == UndoParams::YES || token.starts_with(&selection.token()),
        None => !params.ask,
    };
    (params.last.is_some() || selection.is_doubtful) && !is_agreed
}

/// Closes the traces to further grants and stops what runs, as far as the selection calls for that.
/// Gives the traces as they were just before, and what came of each action that ran.
async fn stop(
    daemon: &DaemonHandle,
    call: &Call,
    selection: &mut Selection,
    stage: Stage,
) -> Result<(Vec<View>, HashMap<RequestId, Halted>), RpcError> {
    if selection.is_about_files(&call.params) {
        let without_pending = |view: &View| View { pending: Vec::new(), ..view.clone() };
        return Ok((selection.traces.iter().map(without_pending).collect(), HashMap::new()));
    } else if stage != Stage::Applied {
        let items = selection.traces.iter().flat_map(|view| &view.items);
        let running = items.filter(|item| item.is_reachable(daemon));
        let halted = running.map(|item| (item.request_id, Halted::Stopped(None))).collect();
        return Ok((selection.traces.clone(), halted));
    }
    if let Extent::Turns = selection.extent {
        let closing = selection.traces.iter().map(|view| (view.owner, view.attempt(&call.by)));
        let closing: Vec<_> = closing.collect();
        // The views are taken in the same step, so that no request of the traces slips between.
        let close = move |engine: &mut Engine| {
            let mut views = Vec::new();
            for (owner, attempt) in closing {
                views.push(View::of_request(engine.state(), owner)?);
                engine.run(&Command::Undo(UndoCommand::Begin(attempt)))?;
            }
            Ok(views)
        };
        selection.traces = daemon.call(close).await?;
    }
    Ok((selection.traces.clone(), halt::halt(daemon, &selection.traces).await?))
}

/// Waits until no other undo is at the traces, and reads them again. An end that is being noted is
/// waited for, and while the locks are held none is noted on half-restored files.
async fn hold_still<'a>(
    daemon: &'a DaemonHandle,
    selection: &mut Selection,
) -> Result<Vec<Lock<'a>>, RpcError> {
    let (locks, mut held, mut ends) = (&daemon.undo().locks, Vec::new(), Vec::new());
    let mut owners: Vec<_> = selection.traces.iter().map(|view| view.owner).collect();
    owners.sort_unstable();
    for owner in owners {
        held.push(locks.lock(Subject::Trace(owner)).await);
    }
    let unfinished = |selection: &Selection| -> Vec<_> {
        let items = selection.traces.iter().flat_map(|view| &view.items);
        items.filter(|item| !item.action.is_over()).map(|item| item.request_id).collect()
    };
    selection.refresh(daemon).await?;
    for request_id in unfinished(selection) {
        ends.push((request_id, locks.lock(Subject::End(request_id)).await));
    }
    if let Err(error) = expiry::expire(daemon).await {
        tracing::warn!("old copies could not be removed: {}", error.message);
    }
    selection.refresh(daemon).await?;
    let still = unfinished(selection);
    held.extend(ends.into_iter().filter(|(id, _)| still.contains(id)).map(|(_, lock)| lock));
    Ok(held)
}

async fn plan_files(daemon: &DaemonHandle, outcome: &mut UndoOutcome) {
    let planning = async {
        if outcome.stage == Stage::Applied {
            outcome.resumed = plan::resume(daemon, &outcome.selection.traces).await?;
        }
        outcome.losses = outcome.selection.later_losses(daemon).await?;
        plan::plan(daemon, &outcome.selection, &outcome.call.params, &outcome.losses).await
    };
    outcome.files = Files::of(planning.await);
}

/// Has the executors reverse their actions, newest first.
async fn ask_executors(daemon: &DaemonHandle, outcome: &mut UndoOutcome) {
    if outcome.is_about_files() {
        return;
    }
    for (trace, view) in outcome.traces.iter_mut().zip(&outcome.selection.traces) {
        let can_reverse = |(_, action): &&mut (_, ActionOutcome)| action.can_reverse();
        for (request_id, action) in trace.actions.iter_mut().filter(can_reverse) {
            let stop = Stop { request_id: *request_id, trace_id: view.trace_id, reverse: true };
            match daemon.undo().executors.ask(stop, PATIENCE).await {
                Reply::Unreachable => action.has_executor = false,
                Reply::Report(report) if report.reversed == Some(true) => {
                    action.reply = Some(ExecutorReply::Reversed(report.message));
                }
                Reply::Report(report) => action.reply = Some(ExecutorReply::Failed(report.message)),
                // It may still be at it, and what is older must not be reversed under it.
                Reply::Silent => return action.reply = Some(ExecutorReply::Silent),
            }
        }
    }
}

/// Restores the files, and checks them.
async fn apply(daemon: &DaemonHandle, outcome: &mut UndoOutcome) -> Result<(), RpcError> {
    let files = std::mem::replace(&mut outcome.files, Files::Failed(String::new()));
    let _files = daemon.undo().locks.lock(Subject::Files).await;
    let work = move |daemon: &DaemonHandle| {
        let Files::Planned(mut rollback) = files else { return Ok(files) };
        let store = &daemon.undo().store;
        let applied = rollback.apply(store).map_err(store_error);
        if rollback.steps_taken() > MANY_FILES {
            store.forget_projects();
        }
        expiry::record_evictions(daemon);
        Ok(Files::of(applied.map(|()| *rollback)))
    };
    outcome.files = daemon.blocking(work).await?;
    Ok(())
}

/// What goes on record for the one trace of `findings`. It holds no text of any other trace, which
/// would outlast that one's redaction.
fn record(
    daemon: &DaemonHandle,
    outcome: &UndoOutcome,
    findings: &Findings,
) -> Option<(Sender, UndoCommand)> {
    let trace = findings.traces.first()?;
    let has_acted = outcome.stage == Stage::Applied && trace.verdict.tally.progressed;
    let record = UndoRecord {
        attempt: trace.view.attempt(&outcome.call.by),
        status: findings.status,
        message: report::message(daemon, outcome, findings),
        files: has_acted.then(|| news::notice(daemon, outcome, findings)),
    };
    let command = match outcome.selection.extent {
        Extent::Turns if !outcome.is_about_files() => {
            UndoCommand::End { record, restored: trace.verdict.restored.clone() }
        }
        Extent::Redo(_) if outcome.stage == Stage::Applied => UndoCommand::Redone(record),
        _ if has_acted => UndoCommand::FilesRestored(record),
        _ => return None,
    };
    Some((trace.view.sender.clone(), command))
}
