//! What a call of `undo` means: which traces, and how much of them.

use std::sync::Arc;

use super::search::{Found, Search};
use super::view::View;
use super::{expiry, plan, store_error};
use crate::approval::undo::{self, Candidate};
use crate::approval::{Change, Event, RequestDetails, RequestId, Sender, Seq};
use crate::daemon::{Caller, DaemonHandle, Engine, Role};
use crate::protocol::{ErrorKind, RpcError, UndoParams};
use crate::undo::PastUndo;

/// The most turns that are undone at once, or searched for a step.
const TURNS_MAX: usize = 100;

/// A call of `undo` that its caller may make.
pub(super) struct Call {
    pub params: UndoParams,
    pub by: Sender,
    pub search: Search,
}

/// What is to be taken back.
#[derive(Debug, Clone)]
pub(super) struct Selection {
    /// The latest first. There is at least one.
    pub traces: Vec<View>,
    pub extent: Extent,
    /// Whether the person may have meant another trace.
    pub is_doubtful: bool,
    /// If the latest trace has nothing left to undo, the latest one that has.
    pub next: Option<Candidate>,
}

/// How much of the traces is taken back.
#[derive(Debug, Clone)]
pub(super) enum Extent {
    /// All of their actions.
    Turns,
    /// One action. The trace's view holds just that, and the effects that it was held at.
    Step(RequestId),
    /// An undo of them.
    Redo(PastUndo),
}

/// What was looked for, where there is nothing to select.
pub(super) enum Absent {
    Trace(Found),
    Turn(Found),
    Step(Found),
    Undo,
}

impl Call {
    /// Checks the parameters, and that `caller` may use them.
    pub(super) async fn admit(
        daemon: &DaemonHandle,
        caller: Arc<Caller>,
        params: UndoParams,
    ) -> Result<Self, RpcError> {
        let person = (caller.role == Role::Approver).then(|| caller.person());
        fault(&params).map_or(Ok(()), |fault| Err(RpcError::invalid(fault)))?;
        if params.takes_a_person() {
            let message = "`confirm`, `redo`, `export`, `force`, `only`, `last` and `step` are for approvers: a person runs `myclaw undo`";
            person.as_ref().ok_or_else(|| RpcError::new(ErrorKind::Guarded, message))?;
            let caller = caller.clone();
            daemon.call(move |engine| caller.check_not_an_agent(engine.state())).await?;
        }
        let subject = params.sender.clone().map(|sender| caller.scoped(sender)).or(person.clone());
        let subject = subject.ok_or_else(|| RpcError::invalid("missing field `sender`"))?;
        // A guest's folder is no folder of this machine.
        let folder = params.project.clone().filter(|_| !caller.is_guest());
        let search = Search { subject, is_person: person.is_some(), folder };
        Ok(Self { by: person.unwrap_or_else(|| search.subject.clone()), search, params })
    }
}

fn fault(params: &UndoParams) -> Option<&'static str> {
    let is_narrowed =
        params.force || params.step || params.last.is_some() || !params.only.is_empty();
    let names = [params.last.is_some(), params.trace_id.is_some(), params.request_id.is_some()];
    let mut paths = params.only.iter().chain(&params.project).chain(&params.export);
    Some(if params.export.is_some() && (params.redo || params.dry_run) {
        "`export` goes with neither `redo` nor `dry_run`"
    } else if is_narrowed && (params.redo || params.export.is_some()) {
        "`force`, `last`, `only` and `step` go with neither `redo` nor `export`"
    } else if names.into_iter().filter(|is_given| *is_given).count() > 1 {
        "give only one of `last`, `trace_id` and `request_id`"
    } else if params.step && params.last.is_some() {
        "`step` takes back one action, so it does not go with `last`"
    } else if params.request_id.is_some() && !params.step {
        "`request_id` goes with `step`: to undo the request's whole turn, give it as `trace_id`"
    } else if paths.any(|path| !path.is_absolute()) {
        "`only`, `project` and `export` take absolute paths"
    } else {
        return None;
    })
}

impl Selection {
    fn new(traces: Vec<View>, extent: Extent) -> Self {
        Self { traces, extent, is_doubtful: false, next: None }
    }

    /// Whether only files are restored, so that nothing is stopped and no executor is asked.
    pub(super) fn is_about_files(&self, params: &UndoParams) -> bool {
        !params.only.is_empty() || matches!(self.extent, Extent::Redo(_))
    }

    /// The start of a question's token, which stands for just these traces or this action.
    pub(super) fn token(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        let step = match self.extent {
            Extent::Step(request_id) => Some(request_id),
            _ => None,
        };
        for request_id in self.traces.iter().map(|view| view.owner).chain(step) {
            hasher.update(request_id.0.as_bytes());
        }
        hasher.finalize().to_hex()[..16].to_owned()
    }

    /// The later actions in its projects that removed files with no copy, and are no part of it:
    /// the positions of their requests and of their grants.
    pub(super) async fn later_losses(
        &self,
        daemon: &DaemonHandle,
    ) -> Result<Vec<(Seq, Seq)>, RpcError> {
        let items = || self.traces.iter().flat_map(|view| &view.items);
        let first =
            items().filter(|item| item.action.has_copy()).map(|item| item.granted_seq).min();
        let Some(first) = first else { return Ok(Vec::new()) };
        let mut losses =
            daemon.call(move |engine| Ok(undo::losses_after(engine.state(), first))).await?;
        losses.retain(|(asked_seq, _)| items().all(|item| item.asked_seq != *asked_seq));
        let own: Vec<_> = self.traces.iter().filter_map(View::latest_seq).collect();
        let nearby = move |daemon: &DaemonHandle| {
            let project = |seq: Seq| daemon.details(seq).ok()?.project.clone();
            losses.retain(|(asked_seq, _)| {
                own.iter().any(|seq| project(*seq) == project(*asked_seq))
            });
            // On a full store no action has a copy, and most of them lose nothing.
            let removes = |details: Arc<RequestDetails>| {
                details.targets.iter().any(|target| target.change == Change::Remove)
            };
            losses.retain(|(asked_seq, _)| daemon.details(*asked_seq).map_or(true, removes));
            Ok(losses)
        };
        daemon.blocking(nearby).await
    }

    /// Reads its traces again. A step keeps to its own requests.
    pub(super) async fn refresh(&mut self, daemon: &DaemonHandle) -> Result<(), RpcError> {
        for view in &mut self.traces {
            let mut now = View::holding(daemon, view.owner).await?;
            if let Extent::Step(_) = self.extent {
                now.keep_only(&view.requests());
            }
            *view = now;
        }
        Ok(())
    }
}

/// What `call` means.
pub(super) async fn select(
    daemon: &DaemonHandle,
    Call { params, search, .. }: &Call,
) -> Result<Result<Selection, Absent>, RpcError> {
    let named = match &params.trace_id {
        Some(prefix) => Some(search.named(daemon, prefix.clone()).await?),
        None => None,
    };
    if params.redo {
        return redo(daemon, search, named).await;
    } else if params.step {
        return step(daemon, search, named, params.request_id.clone()).await;
    } else if let Some(view) = named {
        return Ok(Ok(Selection::new(vec![view], Extent::Turns)));
    }
    let found = match params.last {
        Some(count) => last(daemon, search, count).await?,
        None => search.latest(daemon, 1, false).await?,
    };
    let Some(latest) = found.traces.first() else {
        return Ok(Err(if params.last.is_some() { Absent::Turn } else { Absent::Trace }(found)));
    };
    let next = match latest.is_undoable {
        true => None,
        false => search.latest(daemon, 1, true).await?.traces.pop(),
    };
    let is_doubtful = found.is_doubtful && latest.is_undoable;
    let traces = found.views(daemon).await?;
    Ok(Ok(Selection { traces, extent: Extent::Turns, is_doubtful, next }))
}

/// The `count` latest traces that have something to undo.
pub(super) async fn last(
    daemon: &DaemonHandle,
    search: &Search,
    count: usize,
) -> Result<Found, RpcError> {
    if !(1..=TURNS_MAX).contains(&count) {
        return Err(RpcError::invalid(format!("`last` takes a number from 1 to {TURNS_MAX}")));
    }
    expiry::expire(daemon).await?;
    search.latest(daemon, count, true).await
}

/// The latest undo that can be taken back: of the `named` trace, or else of the caller's project.
async fn redo(
    daemon: &DaemonHandle,
    search: &Search,
    named: Option<View>,
) -> Result<Result<Selection, Absent>, RpcError> {
    let undos = past_undos(daemon).await?;
    let project = match named {
        Some(_) => None,
        None => search.latest(daemon, 1, false).await?.project,
    };
    for undo in undos {
        let requests = [&[undo.owner], &undo.requests[..]].concat();
        let traces = daemon.call(move |engine| Ok(View::all(engine.state(), &requests))).await?;
        let is_meant = match (&named, &project) {
            (Some(named), _) => traces.iter().any(|view| view.owner == named.owner),
            (None, Some(project)) => Search::is_any_in(daemon, &traces, project).await?,
            (None, None) => !traces.is_empty(),
        };
        if is_meant {
            return Ok(Ok(Selection::new(traces, Extent::Redo(undo))));
        }
    }
    Ok(Err(Absent::Undo))
}

async fn past_undos(daemon: &DaemonHandle) -> Result<Vec<PastUndo>, RpcError> {
    daemon.blocking(|daemon| daemon.undo().store.past_undos().map_err(store_error)).await
}

/// The action whose id starts with `prefix`, or else the latest that changed a file.
async fn step(
    daemon: &DaemonHandle,
    search: &Search,
    named: Option<View>,
    prefix: Option<String>,
) -> Result<Result<Selection, Absent>, RpcError> {
    if let Some(prefix) = prefix {
        let find = move |engine: &mut Engine| {
            let case = undo::find_action(engine.state(), &prefix)?;
            Ok((View::of(engine.state(), case.trace())?, case.request_id()))
        };
        let (view, request_id) = daemon.call(find).await?;
        return narrowed(daemon, view, request_id).await.map(Ok);
    }
    let (views, found) = match named {
        Some(view) => (vec![view], Found::default()),
        None => {
            let found = last(daemon, search, TURNS_MAX).await?;
            (found.views(daemon).await?, found)
        }
    };
    let undos = past_undos(daemon).await?;
    for view in views {
        for item in view.items.iter().filter(|item| item.action.has_copy()) {
            let mut alone = view.clone();
            alone.keep_only(&[item.request_id]);
            let account = plan::trial(daemon, alone).await?;
            // Once an earlier action has been taken back too, this one's files look changed since.
            let is_taken_back = undos.iter().any(|undo| undo.requests == [item.request_id]);
            let has_work = !account.changes.is_empty() || account.unconfirmed > 0;
            if has_work || account.has_left() && !is_taken_back {
                let selection = narrowed(daemon, view.clone(), item.request_id).await?;
                return Ok(Ok(Selection { is_doubtful: found.is_doubtful, ..selection }));
            }
        }
    }
    Ok(Err(Absent::Step(found)))
}

/// Of `view`, one action with the effects that it was held at. An effect stands for its command.
async fn narrowed(
    daemon: &DaemonHandle,
    mut view: View,
    request_id: RequestId,
) -> Result<Selection, RpcError> {
    let narrow = move |daemon: &DaemonHandle| {
        let mut commands = Vec::new();
        for item in &view.items {
            let held_by = match daemon.entry(item.asked_seq)?.event {
                Event::Pending(request) => request.found.held_by,
                _ => None,
            };
            commands.push((item.request_id, held_by.unwrap_or(item.request_id)));
        }
        let own = commands.iter().find(|(id, _)| *id == request_id);
        let action = own.map_or(request_id, |(_, command)| *command);
        let parts = commands.iter().filter(|(_, command)| *command == action);
        view.keep_only(&Vec::from_iter(parts.map(|(id, _)| *id)));
        Ok(Selection::new(vec![view], Extent::Step(action)))
    };
    daemon.blocking(narrow).await
}
