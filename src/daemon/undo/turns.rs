//! Whole turns: undoing several with one question, listing them, and noting the end of one.

use std::collections::HashSet;
use std::sync::Arc;

use super::attempt::{Begun, named, undo_one};
use super::choose::Search;
use super::files::{self, Planned};
use super::report::{self, Report};
use super::view::{View, headline, label};
use super::{expiry, store_error};
use crate::approval::undo::{CopyState, UndoTarget, targets};
use crate::approval::{Outcome, Sender, UndoStatus};
use crate::daemon::{Caller, DaemonHandle, Engine};
use crate::protocol::{
    Acknowledged, EndTurn, ListParams, Listed, RpcError, Turn, TurnsParams, UndoParams, UndoResult,
};
use crate::text::count;

const LISTED_DEFAULT: usize = 100;
const LISTED_MAX: usize = 1000;
const LAST_MAX: usize = 100;

/// The `count` latest traces that have something to undo, the latest first.
async fn last(
    daemon: &DaemonHandle,
    search: &Search,
    count: usize,
) -> Result<(Vec<View>, UndoResult), RpcError> {
    if !(1..=LAST_MAX).contains(&count) {
        return Err(RpcError::invalid(format!("`last` takes a number from 1 to {LAST_MAX}")));
    }
    expiry::expire(daemon).await?;
    let chosen = search.latest(daemon, count, true).await?;
    let mut views = Vec::new();
    for candidate in &chosen.traces {
        views.push(View::holding(daemon, candidate.request_id).await?);
    }
    Ok((
        views,
        report::no_trace(&search.subject, &chosen, "has no turn with anything left to undo"),
    ))
}

/// Undoes the last `count` turns, the latest first. Nothing is stopped before the one question.
pub async fn undo_last(
    daemon: &DaemonHandle,
    search: &Search,
    count_wanted: usize,
    by: Sender,
    params: UndoParams,
) -> Result<UndoResult, RpcError> {
    let (views, nothing) = last(daemon, search, count_wanted).await?;
    let Some(latest) = views.first().cloned() else { return Ok(nothing) };
    let owners: Vec<_> = views.iter().map(|view| view.owner).collect();
    let turns = count(views.len(), "turn");
    let dry = UndoParams { dry_run: true, ..params.clone() };
    let Planned { reversal, .. } = files::plan(daemon, views.clone(), &[], &dry).await?;
    let token = files::token(&owners, Some(&reversal));
    let own = views.clone();
    let titles = daemon
        .blocking(move |daemon| Ok(own.iter().map(|view| view.title(daemon)).collect()))
        .await?;
    let mut report = Report { titles, ..Report::default() };
    if params.dry_run || params.is_question_due(&token, true) {
        let (account, reversal) = files::preview(daemon, reversal).await?;
        let is_live = |view: &&View| {
            !view.pending.is_empty() || view.items.iter().any(|item| item.is_reachable(daemon))
        };
        let live = views.iter().filter(is_live).filter(|_| params.only.is_empty());
        report.planned.extend(live.map(|view| format!("stop trace {}", view.trace_id.short())));
        report.add_files(&account, true);
        let what = if params.only.is_empty() {
            format!("Undo {turns}")
        } else {
            "Restore them".to_owned()
        };
        report.question = Some(files::question(&what, Some(&reversal), token));
        let headline =
            format!("An undo of the last {turns} would do this. Nothing has been changed yet.");
        return Ok(report.result(&latest, UndoStatus::Partial, headline));
    }
    let mut net = reversal.as_done();
    drop(reversal);
    let mut statuses = Vec::new();
    for view in views.clone() {
        let confirm = params.confirm.as_ref().map(|_| UndoParams::YES.to_owned());
        let trace_id = Some(view.trace_id.to_string());
        let params = UndoParams { confirm, trace_id, last: None, ..params.clone() };
        let begun = Begun { view, by: by.clone(), params, before: None, along: owners.clone() };
        let result = undo_one(daemon, begun).await?;
        statuses.push(result.status);
        let is_about_a_file =
            |line: &String| line.starts_with("restored ") || line.starts_with("removed ");
        report.done.extend(result.changes.into_iter().filter(|line| !is_about_a_file(line)));
        report.remains.extend(result.remains);
    }
    // A file that several turns changed is told once: those that the same plan no longer has.
    let left = files::plan(daemon, views, &[], &dry).await?.reversal.as_done().changes;
    let (left, mut told): (HashSet<_>, _) = (left.into_iter().collect(), HashSet::new());
    net.changes.retain(|line| !left.contains(line));
    report.remains.retain(|line| told.insert(line.clone()));
    report.add_changes(&net, false);
    let status = UndoStatus::of_several(&statuses);
    let headline = match status {
        UndoStatus::Undone if !params.only.is_empty() => {
            format!("Restored: these files are as before the last {turns}.")
        }
        UndoStatus::Undone => format!("Undone: nothing of the last {turns} remains."),
        UndoStatus::Partial => format!("Partial: not all of the last {turns} could be undone."),
        UndoStatus::Irreversible => {
            format!("Irreversible: there is no way back from the last {turns}.")
        }
        UndoStatus::AlreadyCompleted => {
            format!("Already completed: nothing was left of the last {turns}.")
        }
    };
    let advice = "`myclaw undo --redo` puts back what this replaced, one turn at a time.";
    report.advice.extend((!report.done.is_empty()).then(|| advice.to_owned()));
    Ok(report.result(&latest, status, headline))
}

/// Asks whether this is the trace that the person means, before anything of it is stopped.
pub async fn ask_first(daemon: &DaemonHandle, begun: Begun) -> Result<UndoResult, RpcError> {
    let dry = Begun {
        view: begun.view.clone(),
        by: begun.by.clone(),
        params: UndoParams { dry_run: true, ..begun.params.clone() },
        before: None,
        along: Vec::new(),
    };
    let mut result = undo_one(daemon, dry).await?;
    if result.question.is_none() {
        return undo_one(daemon, begun).await;
    }
    let own = begun.view.latest_seq();
    let project = daemon
        .blocking(move |daemon| Ok(own.and_then(|seq| daemon.details(seq).ok()?.project.clone())))
        .await?;
    let place = project.map(|project| format!(", in {}", project.display())).unwrap_or_default();
    let headline = format!(
        "Your latest trace is {}{place}. Nothing has been stopped or changed yet.",
        begun.view.trace_id.short()
    );
    let rest = result.message.find('\n').map_or("", |end| &result.message[end..]);
    (result.message, result.status) = (report::shown(&headline) + rest, UndoStatus::Partial);
    Ok(result)
}

/// The turns that `myclaw diff` shows, the latest first.
pub async fn turns(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: TurnsParams,
) -> Result<Vec<Turn>, RpcError> {
    let search = Search { subject: caller.person(), is_person: true, folder: params.project };
    let views = match params.trace_id {
        Some(prefix) => vec![named(&daemon, &search, prefix).await?],
        None => last(&daemon, &search, params.last.unwrap_or(1)).await?.0,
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

pub async fn list(daemon: DaemonHandle, params: ListParams) -> Result<Vec<Listed>, RpcError> {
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
pub async fn end_turn(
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
