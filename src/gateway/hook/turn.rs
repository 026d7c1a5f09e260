//! The events that only report: a session or a turn begins, a call or a turn ends.

use super::event::HookEvent;
use super::hosts::adapter;
use super::notes::{Notes, SessionNotes};
use super::session::{sender, session_key, trace_id};
use super::tool_call::ToolCall;
use crate::approval::{Host, Outcome, RequestId, Sender};
use crate::client::{Client, ClientError, Side, Start};
use crate::gateway::call::first_line;
use crate::gateway::handover;
use crate::home::{Home, user_home};
use crate::policy::Context;
use crate::protocol::{
    CloseCalls, EndTurn, FinishParams, Method, OpenCall, SessionEvent, Stage, UndoNewsParams,
};

const LABEL_CHARS_MAX: usize = 200;

fn notes_of(home: &Home, host: Host, event: &HookEvent) -> SessionNotes {
    SessionNotes::of(home, host, event.session_id.as_deref())
}

/// Calls the daemon, if one runs. Where none does, no call is open.
pub(super) fn tell_daemon<M: Method>(home: &Home, params: &M) -> Result<M::Output, ClientError> {
    Client::connect(home, Side::Agent, Start::Never)?.call(params)
}

fn close_calls(
    home: &Home,
    host: Host,
    hook_event: &HookEvent,
    event: SessionEvent,
) -> Result<Vec<OpenCall>, ClientError> {
    let session = session_key(host, hook_event.session_id.as_deref());
    tell_daemon(home, &CloseCalls { session, event })
}

/// Notes where the agent starts.
pub(super) fn start_session(home: &Home, host: Host, event: &HookEvent) -> anyhow::Result<()> {
    let folder = event.folder()?.to_owned();
    Ok(notes_of(home, host, event).change(|notes| notes.folder = Some(folder))?)
}

/// Notes the turn and its label.
pub(super) fn start_turn(home: &Home, host: Host, event: &HookEvent) -> anyhow::Result<()> {
    let adapter = adapter(host);
    let folder = adapter.start_folder().unwrap_or(event.folder()?.to_owned());
    let label = event.prompt.as_deref().map(|prompt| adapter.turn_label(prompt));
    let label = label.and_then(|label| first_line(label, LABEL_CHARS_MAX));
    let turn_id = event.turn_id.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    notes_of(home, host, event).change(|notes| {
        let noted = notes.folder.get_or_insert(folder).clone();
        // What the person adds while the agent works belongs to the same turn.
        if notes.turn_id.as_ref() != Some(&turn_id) {
            (notes.turn_id, notes.turn_label) = (Some(turn_id), label);
            let started_in = adapter.start_folder().unwrap_or(noted);
            let project = Some(Context::at(&started_in).project).filter(|it| it.to_str().is_some());
            notes.turn_project = project.map(|project| (started_in, project));
        }
    })?;
    close_calls(home, host, event, SessionEvent::Prompt)?;
    Ok(())
}

/// Reports the end of the event's call.
pub(super) fn end_call(home: &Home, host: Host, event: &HookEvent) -> anyhow::Result<()> {
    let adapter = adapter(host);
    let call = ToolCall::of(adapter, event).ok();
    if let Some(call) = call.as_ref().filter(|call| call.judged_as.starts_with("mcp__")) {
        handover::retract(home, &call.input);
    }
    let ended = SessionEvent::CallEnded {
        call_id: event.call_id().map(str::to_owned),
        content: call.map(|call| call.content()),
        is_nested: event.parent_tool_use_id.is_some(),
    };
    for open in close_calls(home, host, event, ended)? {
        let outcome = adapter.outcome(event);
        if open.stage == Stage::Granted || outcome == Outcome::NotRun {
            finish(home, open.request_id, outcome)?;
        }
    }
    Ok(())
}

/// Reports the grants that the host never ran, and that the turn is over.
pub(super) fn end_turn(home: &Home, host: Host, event: &HookEvent) -> anyhow::Result<()> {
    let adapter = adapter(host);
    let notes = notes_of(home, host, event).change(|notes| {
        notes.turn_label = None;
        notes.clone()
    })?;
    for open in close_calls(home, host, event, SessionEvent::TurnEnded { turn: event.turn() })? {
        // The daemon ignores this for a token that was used.
        if open.stage == Stage::Wrapped || adapter.never_ran(&open, event) {
            let _ = finish(home, open.request_id, Outcome::NotRun);
        }
    }
    let sender = sender_of(host, event, &notes)?;
    let turn_id = event.turn_id.as_deref().or(notes.turn_id.as_deref());
    if let Some(trace_id) = trace_id(&sender, event.session_id.as_deref(), turn_id) {
        tell_daemon(home, &EndTurn { sender, trace_id })?;
    }
    Ok(())
}

/// What was undone of the agent's work since it was last told. A subagent leaves that to its parent.
pub(super) fn undo_news(home: &Home, host: Host, event: &HookEvent) -> Option<String> {
    let mut client = Client::connect(home, Side::Agent, Start::Never).ok()?;
    let sender = sender_of(host, event, &notes_of(home, host, event).read()).ok()?;
    event.agent_id.is_none().then(|| client.call(&UndoNewsParams { sender }).ok()?.text)?
}

fn sender_of(host: Host, event: &HookEvent, notes: &Notes) -> anyhow::Result<Sender> {
    let noted = notes.folder.clone();
    let started_in = adapter(host).start_folder().or(noted).unwrap_or(event.folder()?.to_owned());
    Ok(sender(host, &notes.project_of(&started_in), &user_home()?))
}

pub(super) fn finish(
    home: &Home,
    request_id: RequestId,
    outcome: Outcome,
) -> Result<(), ClientError> {
    let mut client = Client::connect(home, Side::Agent, Start::IfNeeded)?;
    client.call(&FinishParams::new(request_id, outcome)).map(drop)
}
