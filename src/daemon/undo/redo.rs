//! The two ways to get at what undo keeps: putting it back, and writing it out.

use std::path::PathBuf;

use super::choose::Search;
use super::locks::Subject;
use super::report::Report;
use super::view::View;
use super::{expiry, store_error};
use crate::approval::undo::{CopyState, UndoCommand};
use crate::approval::{Command, RequestId, Sender, UndoStatus};
use crate::daemon::{DaemonHandle, Engine};
use crate::protocol::RpcError;
use crate::protocol::UndoResult;
use crate::undo::{Account, Reversal};

/// A request of the trace whose undo is the latest that can be taken back, inside a project that
/// project's.
pub async fn latest(daemon: &DaemonHandle, search: &Search) -> Result<Option<RequestId>, RpcError> {
    let undone =
        daemon.blocking(|daemon| daemon.undo().store.undone().map_err(store_error)).await?;
    let chosen = search.latest(daemon, usize::MAX, false).await?;
    let find = move |engine: &mut Engine| {
        let is_meant = |owner: &RequestId| {
            let trace_id = engine.state().history.case(*owner).map(|case| case.trace().trace_id());
            let mut traces = chosen.traces.iter();
            trace_id.is_some_and(|id| {
                chosen.project.is_none() || traces.any(|trace| trace.trace_id == id)
            })
        };
        Ok(undone.into_iter().find(is_meant))
    };
    daemon.call(find).await
}

/// Puts back what the undos of a trace replaced.
pub async fn redo(
    daemon: &DaemonHandle,
    view: View,
    by: &Sender,
    dry_run: bool,
) -> Result<UndoResult, RpcError> {
    let _trace = daemon.undo().locks.lock(Subject::Trace(view.owner)).await;
    let _files = daemon.undo().locks.lock(Subject::Files).await;
    let (owner, requests) = (view.owner, view.items.iter().map(|item| item.request_id).collect());
    let work = move |daemon: &DaemonHandle| {
        let store = daemon.undo().store(&daemon.config());
        let resumed = if dry_run {
            Vec::new()
        } else {
            Reversal::resume(store, owner).map_err(store_error)?
        };
        let account = match Reversal::redo(store, owner, requests).map_err(store_error)? {
            Some(reversal) if dry_run => reversal.preview(),
            Some(reversal) => reversal.carry_out(store).map_err(store_error)?,
            None => return Ok(None),
        };
        expiry::record_evictions(daemon);
        Ok(Some(if account.changes.is_empty() {
            Account { changes: resumed, ..account }
        } else {
            account
        }))
    };
    let id = view.trace_id.short();
    let Some(Account { changes, remains, .. }) = daemon.blocking(work).await? else {
        let headline = format!(
            "Nothing to redo: no undo of trace {id} has replaced files that are still kept."
        );
        return Ok(Report::default().result(&view, UndoStatus::AlreadyCompleted, headline));
    };
    let status = if remains.is_empty() { UndoStatus::Undone } else { UndoStatus::Partial };
    let headline = match (dry_run, status) {
        (true, _) => format!("Dry run: this is what a redo of trace {id} would do."),
        (false, UndoStatus::Undone) => {
            format!("Redone: what the undo of trace {id} replaced is back.")
        }
        (false, _) => {
            format!("Partly redone: some of what the undo of trace {id} replaced is not back.")
        }
    };
    let advice = (!remains.is_empty())
        .then(|| format!("`myclaw undo {id} --export DIR` writes out what is kept."));
    let report = Report {
        done: changes,
        remains,
        advice: advice.into_iter().collect(),
        ..Report::default()
    };
    let result = report.result(&view, status, headline);
    if !dry_run {
        let redone = UndoCommand::Redone {
            attempt: view.attempt(by),
            status,
            message: result.message.clone(),
        };
        daemon.call(|engine| Ok(engine.run(&Command::Undo(redone))?)).await?;
    }
    Ok(result)
}

/// Writes a trace's saved files, and what its undos replaced, into a new folder.
pub async fn export(
    daemon: &DaemonHandle,
    view: View,
    folder: PathBuf,
) -> Result<UndoResult, RpcError> {
    if folder.is_relative() {
        return Err(RpcError::invalid("export: give an absolute path"));
    }
    let work = move |daemon: &DaemonHandle| {
        let mut copies = view.copies(daemon, &[CopyState::Held, CopyState::Restored])?;
        copies.reverse();
        let account =
            daemon.undo().store.export(view.owner, &copies, &folder).map_err(store_error)?;
        let (id, Account { changes, remains, .. }) = (view.trace_id.short(), account);
        let (status, headline) = match (changes.is_empty(), remains.is_empty()) {
            (true, true) => {
                (UndoStatus::AlreadyCompleted, format!("No file of trace {id} is saved."))
            }
            (false, true) => {
                (UndoStatus::Undone, format!("Wrote out the saved files of trace {id}."))
            }
            (_, false) => (
                UndoStatus::Partial,
                format!("Some saved files of trace {id} cannot be written out."),
            ),
        };
        Ok(Report { done: changes, remains, ..Report::default() }.result(&view, status, headline))
    };
    daemon.blocking(work).await
}
