//! Stopping the actions of a trace that have not ended.

use std::collections::HashMap;
use std::time::Duration;

use nix::sys::signal::Signal;
use tokio::task::JoinSet;

use super::claims::Subject;
use super::executors::Reply;
use super::finish;
use super::view::View;
use crate::approval::undo::Processes;
use crate::approval::{Outcome, RequestId, TraceId};
use crate::daemon::{Broker, Engine};
use crate::platform::Process;
use crate::protocol::RpcError;
use crate::undo::Stop;
use crate::undo::processes::{self, Stopped};

/// How long an executor has to report that it has stopped.
const PATIENCE: Duration = Duration::from_secs(3);

/// What came of stopping an action.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Halted {
    /// It was stopped. This is what its executor had to say.
    Stopped(Option<String>),
    /// It had ended, or there is nobody left to ask.
    Nothing,
    /// It goes on, for this reason.
    Running(String),
}

/// Stops all of the trace's unfinished actions at once.
pub async fn halt(broker: &Broker, view: &View) -> Result<HashMap<RequestId, Halted>, RpcError> {
    let mut tasks = JoinSet::new();
    for item in view.items.iter().filter(|item| item.is_reachable(broker)) {
        let (broker, request_id, trace_id) = (broker.clone(), item.request_id, view.trace_id);
        tasks
            .spawn(async move { Ok((request_id, halt_one(&broker, request_id, trace_id).await?)) });
    }
    tasks.join_all().await.into_iter().collect()
}

async fn halt_one(
    broker: &Broker,
    request_id: RequestId,
    trace_id: TraceId,
) -> Result<Halted, RpcError> {
    let turn = broker.undo().claims.claim(Subject::End(request_id)).await;
    let look = move |engine: &mut Engine| {
        let state = engine.state();
        let is_over = state.history.case(request_id).is_none_or(|case| case.action().is_over());
        Ok((is_over, state.undo.processes(request_id), state.boot.map(|(boot, _)| boot.boot_id)))
    };
    match broker.call(look).await? {
        (true, ..) => Ok(Halted::Nothing),
        (_, Some(found), boot_id) if Some(found.boot_id) == boot_id => {
            kill(broker, request_id, found).await
        }
        (_, Some(_), _) => finish::conclude(broker, request_id, Outcome::Failed, false)
            .await
            .map(|()| Halted::Nothing),
        (_, None, _) => {
            drop(turn);
            let stop = Stop { request_id, trace_id, reverse: false };
            Ok(match broker.undo().executors.ask(stop, PATIENCE).await {
                Reply::Report(report) if report.outcome == Outcome::Stopped => {
                    Halted::Stopped(report.message)
                }
                Reply::Report(_) | Reply::Unreachable => Halted::Nothing,
                Reply::Silent => {
                    Halted::Running("its executor did not answer when told to stop".to_owned())
                }
            })
        }
    }
}

async fn kill(
    broker: &Broker,
    request_id: RequestId,
    found: Processes,
) -> Result<Halted, RpcError> {
    let Processes { supervisor, command, .. } = found;
    let stop = move |_: &Broker| {
        let is_supervised =
            Process::of(supervisor.pid).is_ok_and(|it| it.id == supervisor && !it.is_zombie);
        // The command may itself have started this daemon.
        let stopped = processes::stop(supervisor, command, Some(std::process::id()));
        // It may be suspended along with its command, and has to wake up to end.
        processes::signal(supervisor, Signal::SIGCONT);
        Ok((stopped, is_supervised))
    };
    let (outcome, has_just_ended, halted) = match broker.blocking(stop).await? {
        (Stopped::Not(pid), _) => {
            return Ok(Halted::Running(format!("process {pid} could not be ended")));
        }
        (Stopped::All, _) => (Outcome::Stopped, true, Halted::Stopped(None)),
        // A supervisor would have reported an end that lay any way back.
        (Stopped::Nothing, true) => (Outcome::Stopped, true, Halted::Nothing),
        (Stopped::Nothing, false) => (Outcome::Failed, false, Halted::Nothing),
    };
    finish::conclude(broker, request_id, outcome, has_just_ended).await.map(|()| halted)
}
