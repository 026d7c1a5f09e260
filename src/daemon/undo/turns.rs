//! Listing turns, and noting the end of one.

use std::sync::Arc;

use super::search::Search;
use super::view::{View, headline, label};
use super::{expiry, select, store_error};
use crate::approval::Outcome;
use crate::approval::undo::{CopyState, UndoTarget, targets};
use crate::daemon::{Caller, DaemonHandle, Engine};
use crate::protocol::{Acknowledged, EndTurn, ListParams, Listed, RpcError, Turn, TurnsParams};

const LISTED_DEFAULT: usize = 100;
const LISTED_MAX: usize = 1000;

/// The turns that `myclaw diff` shows, the latest first.
pub(super) async fn turns(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: TurnsParams,
) -> Result<Vec<Turn>, RpcError> {
    let search = Search { subject: caller.person(), is_person: true, folder: params.project };
    let views = match params.trace_id {
        Some(prefix) => vec![search.named(&daemon, prefix).await?],
        None => {
            select::last(&daemon, &search, params.last.unwrap_or(1)).await?.views(&daemon).await?
        }
    };
    let describe = move |daemon: &DaemonHandle| {
        let turn = |view: &View| {
            let saved = view.items.iter().rev().filter(|item| {
                item.action.copy != CopyState::Unsaved
                    && item.action.outcome != Some(Outcome::NotRun)
            });
            Turn {
                trace_id: view.trace_id,
                title: view.title(daemon),
                requests: saved.map(|item| item.request_id).collect(),
                is_undone: view.status.is_some(),
            }
        };
        Ok(views.iter().map(turn).collect())
    };
    daemon.blocking(describe).await
}

pub(super) async fn list(
    daemon: DaemonHandle,
    params: ListParams,
) -> Result<Vec<Listed>, RpcError> {
    expiry::expire(&daemon).await?;
    let limit = params.limit.unwrap_or(LISTED_DEFAULT).min(LISTED_MAX);
    let found: Vec<_> =
        daemon.call(move |engine| Ok(targets(engine.state()).take(limit).collect())).await?;
    let describe = |daemon: &DaemonHandle| {
        let row = |target: UndoTarget| Listed {
            summary: headline(daemon, target.seq),
            label: label(daemon, target.seq),
            project: daemon.details(target.seq).ok().and_then(|details| details.project.clone()),
            target,
        };
        Ok(found.into_iter().map(row).collect())
    };
    daemon.blocking(describe).await
}

/// Notes how a turn's files are at its end.
pub(super) async fn end_turn(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: EndTurn,
) -> Result<Acknowledged, RpcError> {
    let look = move |engine: &mut Engine| {
        let trace = engine.state().history.trace(params.trace_id, &caller.scoped(params.sender));
        trace
            .filter(|trace| !trace.undo().closed)
            .map(|trace| View::of(engine.state(), trace))
            .transpose()
    };
    let Some(view) = daemon.call(look).await? else { return Ok(Acknowledged {}) };
    let note = move |daemon: &DaemonHandle| {
        let held = view.items.iter().rev().filter(|item| item.action.has_copy());
        let actions: Vec<_> = held.map(|item| item.request_id).collect();
        daemon.undo().store.note_turn_end(view.owner, &actions).map_err(store_error)
    };
    daemon.blocking(note).await.map(|()| Acknowledged {})
}
