//! The `undo` method: who asks, which trace they mean, and the start of its undo.

use std::sync::Arc;

use super::choose::{Chosen, Search};
use super::view::View;
use super::{files, redo, report, reverse, turns};
use crate::approval::undo::{self, Candidate, NoTrace, UndoCommand};
use crate::approval::{Command, RequestId, Sender};
use crate::daemon::{Caller, DaemonHandle, Engine, Role};
use crate::protocol::{ErrorKind, RpcError, UndoParams, UndoResult};

/// What is known of an undo once its trace has been found.
pub struct Begun {
    /// The trace as it was just before.
    pub view: View,
    pub by: Sender,
    pub params: UndoParams,
    /// For an undo that names no trace, the caller's latest other trace that can still be undone.
    pub before: Option<Candidate>,
    /// The first requests of the other traces that are undone along with it.
    pub along: Vec<RequestId>,
}

pub async fn attempt(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: UndoParams,
) -> Result<UndoResult, RpcError> {
    let person = (caller.role == Role::Approver).then(|| caller.person());
    check(&params)?;
    if params.takes_a_person() {
        let message = "`confirm`, `redo`, `export`, `force`, `only` and `last` are for approvers: a person runs `myclaw undo`";
        person.as_ref().ok_or_else(|| RpcError::new(ErrorKind::Guarded, message))?;
        let caller = caller.clone();
        daemon.call(move |engine| caller.check_not_an_agent(engine.state())).await?;
    }
    let subject = params.sender.clone().map(|sender| caller.scoped(sender)).or(person.clone());
    let subject = subject.ok_or_else(|| RpcError::invalid("missing field `sender`"))?;
    // A guest's folder is no folder of this machine.
    let folder = params.project.clone().filter(|_| !caller.is_guest());
    let search = Search { subject, is_person: person.is_some(), folder };
    let by = person.unwrap_or_else(|| search.subject.clone());
    if let Some(count) = params.last {
        return turns::undo_last(&daemon, &search, count, by, params).await;
    }
    let (view, chosen) = find(&daemon, &search, &params).await?;
    let Some(view) = view else {
        return Ok(match params.redo {
            true => {
                report::nothing("Nothing to redo: no undo has replaced files that are still kept.")
            }
            false => {
                report::no_trace(&search.subject, &chosen, "has no granted or pending request")
            }
        });
    };
    if let Some(folder) = params.export {
        return redo::export(&daemon, view, folder).await;
    } else if params.redo {
        return redo::redo(&daemon, view, &by, params.dry_run).await;
    }
    let before = match chosen.traces.first() {
        Some(latest) if !latest.is_undoable => search.latest(&daemon, 1, true).await?.traces.pop(),
        _ => None,
    };
    let begun = Begun { view, by, params, before, along: Vec::new() };
    if chosen.is_doubtful
        && begun.params.ask
        && begun.params.confirm.is_none()
        && !begun.params.dry_run
    {
        return turns::ask_first(&daemon, begun).await;
    }
    undo_one(&daemon, begun).await
}

fn check(params: &UndoParams) -> Result<(), RpcError> {
    let is_narrowed = params.force || params.last.is_some() || !params.only.is_empty();
    let fault = if params.export.is_some() && (params.redo || params.dry_run) {
        "`export` goes with neither `redo` nor `dry_run`"
    } else if is_narrowed && (params.redo || params.export.is_some()) {
        "`force`, `last` and `only` go with neither `redo` nor `export`"
    } else if params.last.is_some() && params.trace_id.is_some() {
        "give `last` or `trace_id`, not both"
    } else if params.only.iter().chain(&params.project).any(|path| !path.is_absolute()) {
        "`only` and `project` take absolute paths"
    } else {
        return Ok(());
    };
    Err(RpcError::invalid(fault))
}

/// The trace that `params` mean, and the search that found it if they name none.
async fn find(
    daemon: &DaemonHandle,
    search: &Search,
    params: &UndoParams,
) -> Result<(Option<View>, Chosen), RpcError> {
    if let Some(prefix) = &params.trace_id {
        return Ok((Some(named(daemon, search, prefix.clone()).await?), Chosen::default()));
    }
    let (request_id, chosen) = if params.redo {
        (redo::latest(daemon, search).await?, Chosen::default())
    } else {
        let chosen = search.latest(daemon, 1, false).await?;
        (chosen.traces.first().map(|candidate| candidate.request_id), chosen)
    };
    let Some(request_id) = request_id else { return Ok((None, chosen)) };
    Ok((Some(View::holding(daemon, request_id).await?), chosen))
}

/// The trace whose id, or that of one of whose requests, starts with `prefix`.
pub async fn named(
    daemon: &DaemonHandle,
    search: &Search,
    prefix: String,
) -> Result<View, RpcError> {
    let _turn =
        if search.is_person { None } else { Some(daemon.undo().agents_search.lock().await) };
    let search = search.clone();
    let find = move |engine: &mut Engine| {
        let trace =
            undo::find(engine.state(), search.scope(), &prefix).map_err(|error| match error {
                NoTrace::Unknown(_) => RpcError::new(ErrorKind::UnknownTrace, error),
                NoTrace::Ambiguous(_) => RpcError::new(ErrorKind::AmbiguousTrace, error),
            })?;
        View::of(engine.state(), trace)
    };
    daemon.call(find).await
}

/// Undoes one trace or some of its files, or says what that would do.
pub async fn undo_one(daemon: &DaemonHandle, mut begun: Begun) -> Result<UndoResult, RpcError> {
    if !begun.params.only.is_empty() {
        return files::restore_some(daemon, begun).await;
    } else if !begun.params.dry_run {
        let (owner, attempt) = (begun.view.owner, begun.view.attempt(&begun.by));
        // The view is taken in the same step, so that no request of the trace slips between.
        let close = move |engine: &mut Engine| {
            let view = View::of_request(engine.state(), owner)?;
            engine.run(&Command::Undo(UndoCommand::Begin(attempt)))?;
            Ok(view)
        };
        begun.view = daemon.call(close).await?;
    }
    reverse::reverse(daemon, begun).await
}
