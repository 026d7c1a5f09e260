//! The events that only report: a session or a turn begins, a call or a turn ends.

use super::event::HookEvent;
use super::hosts::adapter;
use super::judge::{sender, trace_id};
use super::notes::{OpenCall, SessionNotes, Stage};
use super::tool_call::ToolCall;
use crate::approval::{Host, Outcome, RequestId};
use crate::client::{Client, ClientError, Side, Start};
use crate::gateway::call::first_line;
use crate::gateway::handover;
use crate::home::{Home, user_home};
use crate::policy::Context;
use crate::protocol::{EndTurn, FinishParams};

const LABEL_CHARS_MAX: usize = 200;

fn notes_of(home: &Home, host: Host, event: &HookEvent) -> SessionNotes {
    SessionNotes::of(home, host, event.session_id.as_deref())
}

/// Notes where the agent starts.
pub(super) fn start_session(home: &Home, host: Host, event: &HookEvent) -> anyhow::Result<()> {
    let folder = event.folder()?.to_owned();
    Ok(notes_of(home, host, event).change_or_create(|notes| notes.folder = Some(folder))?)
}

/// Notes the turn and its label.
pub(super) fn start_turn(home: &Home, host: Host, event: &HookEvent) -> anyhow::Result<()> {
    let adapter = adapter(host);
    let folder = adapter.start_folder().unwrap_or(event.folder()?.to_owned());
    let label = event.prompt.as_deref().map(|prompt| adapter.turn_label(prompt));
    let label = label.and_then(|label| first_line(label, LABEL_CHARS_MAX));
    let turn_id = event.turn_id.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    Ok(notes_of(home, host, event).change_or_create(|notes| {
        notes.folder.get_or_insert(folder);
        notes.take(|open| open.stage == Stage::Racing && !open.is_subagents);
        // What the person adds while the agent works belongs to the same turn.
        if notes.turn_id.as_ref() != Some(&turn_id) {
            (notes.turn_id, notes.turn_label) = (Some(turn_id), label);
        }
    })?)
}

/// Reports the end of the event's call.
pub(super) fn end_call(home: &Home, host: Host, event: &HookEvent) -> anyhow::Result<()> {
    let adapter = adapter(host);
    let call = ToolCall::of(adapter, event).ok();
    let content_id = call.as_ref().and_then(|call| call.content_id().ok());
    let has_id = |open: &OpenCall| open.call_id.as_deref() == event.call_id();
    let has_content = |open: &OpenCall| Some(open.content_id) == content_id;
    let ended = notes_of(home, host, event).change(|notes| {
        notes.take(|open| open.stage == Stage::Racing && has_content(open));
        // The command around a patch gets no event of its own.
        if event.parent_tool_use_id.is_some() {
            return notes.take(has_id);
        }
        let open = &notes.open;
        let index = (open.iter().rposition(|open| has_id(open) && has_content(open)))
            // Another hook may have rewritten the input.
            .or_else(|| event.call_id().and(open.iter().rposition(has_id)))
            // A host's question names no call.
            .or_else(|| open.iter().rposition(|open| open.call_id.is_none() && has_content(open)));
        Vec::from_iter(index.map(|index| notes.open.remove(index)))
    })?;
    if let Some(call) = call.filter(|call| call.judged_as.starts_with("mcp__")) {
        handover::retract(home, &call.input);
    }
    for open in ended {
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
    // A subagent can work on after its parent's turn.
    let is_over = |open: &OpenCall| {
        open.turn_id == event.turn_id
            && !open.is_subagents
            && (open.stage != Stage::Granted || adapter.never_ran(open, event))
    };
    let (over, folder, turn_id) = notes_of(home, host, event).change(|notes| {
        notes.turn_label = None;
        (notes.take(is_over), notes.folder.clone(), notes.turn_id.clone())
    })?;
    // The daemon ignores this for a token that was used.
    for open in over.iter().filter(|open| open.stage != Stage::Racing) {
        let _ = finish(home, open.request_id, Outcome::NotRun);
    }
    let started_in = adapter.start_folder().or(folder).unwrap_or(event.folder()?.to_owned());
    let sender = sender(host, &Context::at(started_in).project, &user_home()?);
    let turn_id = event.turn_id.as_deref().or(turn_id.as_deref());
    if let Some(trace_id) = trace_id(&sender, event.session_id.as_deref(), turn_id) {
        Client::connect(home, Side::Agent, Start::Never)?.call(&EndTurn { sender, trace_id })?;
    }
    Ok(())
}

pub(super) fn finish(
    home: &Home,
    request_id: RequestId,
    outcome: Outcome,
) -> Result<(), ClientError> {
    let mut client = Client::connect(home, Side::Agent, Start::IfNeeded)?;
    client.call(&FinishParams::new(request_id, outcome)).map(drop)
}
