//! Planning the files of a selection, from what the ledger knows of its actions.

use std::collections::BTreeSet;

use super::locks::Subject;
use super::select::{Extent, Selection};
use super::view::{self, Item, View};
use super::{halt, store_error};
use crate::approval::undo::{self, CopyState};
use crate::approval::{Outcome, RequestId, Seq};
use crate::daemon::{DaemonHandle, Engine};
use crate::platform::Process;
use crate::protocol::{RpcError, UndoParams};
use crate::undo::{
    Account, FileRow, MayOverwrite, OpenFiles, Overlap, Reversible, Rollback, Terms,
};

/// Finishes what a crash broke off of an earlier undo of these traces, and gives what that changed.
pub(super) async fn resume(
    daemon: &DaemonHandle,
    traces: &[View],
) -> Result<Vec<FileRow>, RpcError> {
    let requests = traces.iter().flat_map(|view| view.requests().into_iter().chain([view.owner]));
    let requests: Vec<_> = requests.collect();
    let _files = daemon.undo().locks.lock(Subject::Files).await;
    daemon.blocking(move |daemon| daemon.undo().store.resume(&requests).map_err(store_error)).await
}

/// Plans all of `selection` as one rollback. `losses` are its later losses.
pub(super) async fn plan(
    daemon: &DaemonHandle,
    selection: &Selection,
    params: &UndoParams,
    losses: &[(Seq, Seq)],
) -> Result<Rollback, RpcError> {
    // Whoever asks or has been asked sees the list before anything is replaced.
    let is_listed = params.dry_run || params.ask || params.confirm.is_some();
    let may_overwrite = MayOverwrite {
        guessed: is_listed,
        unattributed: is_listed,
        unlisted: params.confirm.as_deref() == Some(UndoParams::YES),
        force: params.force,
    };
    let senders: BTreeSet<_> = selection.traces.iter().map(|view| view.sender.clone()).collect();
    let families = daemon.call(move |engine| Ok(halt::families(engine.state(), &senders))).await?;
    let scan = move |_: &DaemonHandle| {
        let all: Vec<_> = Process::all().into_iter().flatten().collect();
        let processes = families.into_iter().flat_map(|mut family| family.living_among(&all));
        Ok(OpenFiles::scan(&processes.collect()))
    };
    let mut items = selection.traces.iter().flat_map(|view| &view.items);
    let has_files = items.any(|item| item.action.copy != CopyState::Unsaved);
    let open_files = if has_files { daemon.blocking(scan).await? } else { OpenFiles::default() };
    let firsts = selection.traces.iter().filter_map(|view| Some(view.items.last()?.asked_seq));
    let firsts: Vec<_> = firsts.collect();
    let read_projects = move |daemon: &DaemonHandle| {
        let details = firsts.iter().filter_map(|seq| daemon.details(*seq).ok());
        Ok(details.filter_map(|it| it.project.clone().or_else(|| it.cwd.clone())).collect())
    };
    let projects = daemon.blocking(read_projects).await?;
    let terms = Terms { may_overwrite, only: params.only.clone(), open_files, projects };
    let Extent::Redo(undo) = selection.extent.clone() else {
        let latest_loss = losses.iter().map(|(_, granted_seq)| *granted_seq).max();
        return of_actions(daemon, selection.traces.clone(), terms, latest_loss).await;
    };
    let _files = daemon.undo().locks.lock(Subject::Files).await;
    let work = move |daemon: &DaemonHandle| {
        Rollback::taking_back(daemon.undo().store(&daemon.config()), &undo, terms)
            .map_err(store_error)
    };
    daemon.blocking(work).await
}

/// What an undo of the actions in `view` would do to files.
pub(super) async fn trial(daemon: &DaemonHandle, view: View) -> Result<Account, RpcError> {
    Ok(of_actions(daemon, vec![view], Terms::default(), None).await?.account())
}

async fn of_actions(
    daemon: &DaemonHandle,
    traces: Vec<View>,
    terms: Terms,
    latest_loss: Option<Seq>,
) -> Result<Rollback, RpcError> {
    let owners: Vec<_> = traces.iter().map(|view| view.owner).collect();
    let turns: Vec<_> = traces.iter().map(View::requests).collect();
    let mut items: Vec<_> = traces.into_iter().flat_map(|view| view.items).collect();
    items.retain(|item| item.action.outcome != Some(Outcome::NotRun));
    items.sort_unstable_by_key(|item| std::cmp::Reverse(item.granted_seq));
    let held = items.iter().filter(|item| item.action.has_copy());
    let held: Vec<RequestId> = held.map(|item| item.request_id).collect();
    let find = move |engine: &mut Engine| Ok(undo::overlapping(engine.state(), &held));
    let mut overlapping = daemon.call(find).await?;

    let _files = daemon.undo().locks.lock(Subject::Files).await;
    let work = move |daemon: &DaemonHandle| {
        let (mut actions, mut precedes_loss, mut next) = (Vec::new(), false, None::<&Item>);
        let copied = |request_id, seq| view::files(daemon, seq).map(|files| (request_id, files));
        let overlap = |(request_id, seq, state)| -> Result<_, RpcError> {
            Ok(Overlap { copy: copied(request_id, seq)?, is_undone: state == CopyState::Restored })
        };
        for item in &items {
            let action = &item.action;
            if action.has_copy() {
                let others = overlapping.remove(&item.request_id).unwrap_or_default();
                let ended = action.finished_seq.filter(|_| action.left_processes);
                let ended = ended.map(|seq| daemon.entry(seq)).transpose()?;
                let is_before_next = |end| next.is_none_or(|next| end < next.granted_seq);
                actions.push(Reversible {
                    copy: copied(item.request_id, item.granted_seq)?,
                    turn: turns.iter().position(|own| own.contains(&item.request_id)).unwrap_or(0),
                    granted_at: Some(item.granted_at.to_datetime().into()),
                    overlapping: others
                        .into_iter()
                        .map(overlap)
                        .collect::<Result<_, RpcError>>()?,
                    precedes_loss: precedes_loss || latest_loss > Some(item.granted_seq),
                    reaches_further: !action.is_covered,
                    left_processes_at: ended.map(|entry| entry.at.wall.to_datetime().into()),
                    ended_before_next: !action.left_processes
                        && action.finished_seq.is_some_and(is_before_next),
                });
                next = Some(item);
            }
            precedes_loss |= action.lacks_copy || action.copy == CopyState::Expired;
        }
        let store = daemon.undo().store(&daemon.config());
        Rollback::new(store, &owners, &actions, terms).map_err(store_error)
    };
    daemon.blocking(work).await
}
