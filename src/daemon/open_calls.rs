//! The calls of agent hosts that have a request and have not ended.
//!
//! None of it is recorded. After a restart, undo asks about a call whose end was missed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::{Caller, DaemonHandle, Engine, Role, Router};
use crate::approval::{Command, Withdrawal};
use crate::platform::lock;
use crate::protocol::{CloseCalls, Empty, FindCall, OpenCall, RpcError, SessionEvent, Stage};

/// A call whose turn is interrupted never ends, so old ones have to go.
const OPEN_MAX: usize = 1024;
const CALL_ID_BYTES_MAX: usize = 512;

/// The open calls of the owner's agents and of each guest, oldest first.
#[derive(Default)]
pub(super) struct OpenCalls(Mutex<HashMap<Role, Vec<OpenCall>>>);

impl OpenCalls {
    fn of<T>(&self, caller: &Caller, work: impl FnOnce(&mut Vec<OpenCall>) -> T) -> T {
        work(lock(&self.0).entry(caller.role.clone()).or_default())
    }
}

pub(super) fn add_methods(router: &mut Router) {
    router.add(open).add(find).add(close);
}

async fn open(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    call: OpenCall,
) -> Result<Empty, RpcError> {
    if call.call_id.as_ref().is_some_and(|id| id.len() > CALL_ID_BYTES_MAX) {
        return Err(RpcError::invalid(format!("call_id: the limit is {CALL_ID_BYTES_MAX} bytes")));
    }
    daemon.open_calls().of(&caller, |calls| {
        calls.retain(|open| open.request_id != call.request_id);
        calls.drain(..calls.len().saturating_sub(OPEN_MAX - 1));
        calls.push(call);
    });
    Ok(Empty {})
}

async fn find(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    FindCall { session, turn, content }: FindCall,
) -> Result<Option<OpenCall>, RpcError> {
    let is_meant = |open: &&OpenCall| {
        (open.session, open.turn, open.content) == (session, turn, content)
            && open.stage != Stage::Racing
    };
    Ok(daemon.open_calls().of(&caller, |calls| calls.iter().rfind(is_meant).cloned()))
}

async fn close(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: CloseCalls,
) -> Result<Vec<OpenCall>, RpcError> {
    let closed = daemon.open_calls().of(&caller, |calls| take(calls, &params));
    let (racing, granted): (Vec<_>, _) =
        closed.into_iter().partition(|open| open.stage == Stage::Racing);
    for OpenCall { request_id, .. } in racing {
        let caller = caller.clone();
        daemon.submit(move |engine: &mut Engine| {
            let case = engine.state().history.case(request_id);
            if case.is_some_and(|case| caller.may_see(case.sender())) {
                // One that has its verdict needs nothing more.
                let _ = engine.run(&Command::Withdraw { request_id, cause: Withdrawal::Requester });
            }
        });
    }
    Ok(granted)
}

/// Takes out the calls that an event ends.
fn take(calls: &mut Vec<OpenCall>, CloseCalls { session, event }: &CloseCalls) -> Vec<OpenCall> {
    let mut take_all = |chosen: &dyn Fn(&OpenCall) -> bool| -> Vec<_> {
        calls.extract_if(.., |open| open.session == *session && chosen(open)).collect()
    };
    let is_racing = |open: &OpenCall| open.stage == Stage::Racing;
    match event {
        SessionEvent::Prompt => take_all(&|open| is_racing(open) && !open.is_subagents),
        SessionEvent::PassStarted { content } => {
            take_all(&|open| is_racing(open) && open.content == *content)
        }
        SessionEvent::CallEnded { call_id, content, is_nested } => {
            let has_id = |open: &OpenCall| open.call_id == *call_id;
            let has_content = |open: &OpenCall| Some(open.content) == *content;
            let mut ended = take_all(&|open| {
                is_racing(open) && has_content(open) || *is_nested && has_id(open)
            });
            let latest = |chosen: &dyn Fn(&OpenCall) -> bool| {
                calls.iter().rposition(|open| open.session == *session && chosen(open))
            };
            let index = latest(&|open| has_id(open) && has_content(open))
                // Another hook may have rewritten the input.
                .or_else(|| call_id.as_ref().and(latest(&has_id)))
                // A host's question names no call.
                .or_else(|| latest(&|open| open.call_id.is_none() && has_content(open)));
            ended.extend(index.filter(|_| !is_nested).map(|index| calls.remove(index)));
            ended
        }
        SessionEvent::TurnEnded { turn } => {
            // A subagent can work on after its parent's turn.
            let is_of_turn = |open: &OpenCall| open.turn == *turn && !open.is_subagents;
            let mut ended = take_all(&|open| is_of_turn(open) && open.stage != Stage::Granted);
            // These stay, since only the hook can tell whether one may still report its end.
            let unsure = calls.iter().filter(|open| open.session == *session && is_of_turn(open));
            ended.extend(unsure.cloned());
            ended
        }
    }
}
