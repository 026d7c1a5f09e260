//! The `undo` method: who asks, which trace they mean, and the start of its undo.

use std::sync::Arc;

use super::view::View;
use super::{redo, report, reverse, store_error};
use crate::approval::undo::{self, ActionEvent, NoTrace, Scope};
use crate::approval::{Command, Event, RequestId, Sender, Seq, State, Trace, TraceId, Withdrawal};
use crate::daemon::{Broker, Caller, Engine, Role};
use crate::protocol::{ErrorKind, RpcError};
use crate::protocol::{UndoParams, UndoResult};

/// What is known of an undo once its trace has been found.
pub struct Begun {
    /// The trace as it was just before.
    pub view: View,
    pub by: Sender,
    pub params: UndoParams,
    /// For an undo that names no trace, the caller's trace before this one, and its latest record.
    pub before: Option<(TraceId, Seq)>,
}

pub async fn attempt(
    broker: Broker,
    caller: Arc<Caller>,
    params: UndoParams,
) -> Result<UndoResult, RpcError> {
    let person = (caller.role == Role::Approver).then(|| caller.person());
    // These overwrite what a person may have done, or bring back what a person took back.
    let takes_a_person = params.confirm.is_some() || params.redo || params.export.is_some();
    if takes_a_person && person.is_none() {
        let message =
            "`confirm`, `redo` and `export` are for approvers: a person runs `myclaw undo`";
        return Err(RpcError::new(ErrorKind::Guarded, message));
    }
    if params.export.is_some() && (params.redo || params.dry_run) {
        return Err(RpcError::invalid("`export` goes with neither `redo` nor `dry_run`"));
    }
    let named = params.sender.clone().map(|sender| caller.scoped(sender));
    let subject =
        named.or(person.clone()).ok_or_else(|| RpcError::invalid("missing field `sender`"))?;
    let last_undone = match params.redo && params.trace_id.is_none() {
        true => {
            broker
                .blocking(|broker| broker.undo().store.latest_undone().map_err(store_error))
                .await?
        }
        false => None,
    };
    let nothing = match params.redo {
        true => "Nothing to redo: no undo has replaced files that are still kept.".to_owned(),
        false => format!("Nothing to undo: {subject} has no granted or pending request."),
    };
    let turn = match person {
        None => Some(broker.undo().agents_search.lock().await),
        Some(_) => None,
    };
    let job = move |engine: &mut Engine| {
        if takes_a_person {
            caller.check_not_an_agent(engine.state())?;
        }
        let scope =
            if person.is_some() { Scope::Approver(&subject) } else { Scope::Agent(&subject) };
        let state = engine.state();
        let Some(trace) = choose(state, scope, &params, last_undone)? else { return Ok(None) };
        let view = View::of(state, trace)?;
        let is_other =
            |it: Trace<'_>| (it.trace_id(), it.sender()) != (view.trace_id, &view.sender);
        let before =
            params.trace_id.is_none().then(|| undo::latest(state, scope, is_other)).flatten();
        let before =
            before.and_then(|trace| Some((trace.trace_id(), trace.cases().next()?.asked_seq())));
        let begun = Begun { view, by: person.unwrap_or(subject), params, before };
        begun.close(engine).map(|()| Some(begun))
    };
    let begun = broker.call(job).await?;
    drop(turn);
    match begun {
        None => Ok(report::nothing(&nothing)),
        Some(Begun { view, params: UndoParams { export: Some(folder), .. }, .. }) => {
            redo::export(&broker, view, folder).await
        }
        Some(Begun { view, by, params, .. }) if params.redo => {
            redo::redo(&broker, view, &by, params.dry_run).await
        }
        Some(begun) => reverse::reverse(&broker, begun).await,
    }
}

fn choose<'a>(
    state: &'a State,
    scope: Scope<'_>,
    params: &UndoParams,
    last_undone: Option<RequestId>,
) -> Result<Option<Trace<'a>>, RpcError> {
    match &params.trace_id {
        Some(prefix) => undo::find(state, scope, prefix).map(Some).map_err(|error| match error {
            NoTrace::Unknown(_) => RpcError::new(ErrorKind::UnknownTrace, error),
            NoTrace::Ambiguous(_) => RpcError::new(ErrorKind::AmbiguousTrace, error),
        }),
        None if params.redo => {
            Ok(last_undone.and_then(|owner| Some(state.history.case(owner)?.trace())))
        }
        None => Ok(undo::latest(state, scope, |_| true)),
    }
}

impl Begun {
    /// If this is a real undo, keeps the trace from any further grant.
    fn close(&self, engine: &mut Engine) -> Result<(), RpcError> {
        if self.params.dry_run || self.params.redo || self.params.export.is_some() {
            return Ok(());
        }
        if !self.view.is_closed {
            engine.record(Event::Action(ActionEvent::UndoBegan(self.view.attempt(&self.by))));
        }
        for &(request_id, _) in &self.view.pending {
            engine.run(&Command::Withdraw { request_id, cause: Withdrawal::Undo })?;
        }
        Ok(())
    }
}
