//! Stopping the actions of a trace that have not ended.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use tokio::task::JoinSet;

use super::executors::Reply;
use super::finish;
use super::locks::Subject;
use super::view::View;
use crate::approval::undo::{Halted, Processes};
use crate::approval::{Outcome, RequestId, Sender, State, TraceId};
use crate::daemon::{DaemonHandle, Engine};
use crate::platform::signals::Signal;
use crate::protocol::{RpcError, Stop};
use crate::undo::processes::{self, Family, Stopped};

/// How long an executor has to report that it has stopped.
const PATIENCE: Duration = Duration::from_secs(3);

fn halted(stopped: Stopped) -> Halted {
    match stopped {
        Stopped::Nothing => Halted::Nothing,
        Stopped::All => Halted::Stopped(None),
        Stopped::Not(pid) => Halted::Running(format!("process {pid} could not be ended")),
    }
}

/// What there is of an action to stop.
enum Remnant {
    Command(Processes),
    LeftBehind(Family),
    Executor,
    /// Its command ran before the machine last started.
    Rebooted,
}

/// What the command of an action left running in this boot of the machine.
pub(super) fn left_behind(state: &State, request_id: RequestId) -> Option<Family> {
    let left = state.undo.left_behind(state.boot?.0.boot_id)?.get(&request_id)?;
    Some(Family::below(&left.processes).started_by(left.executor))
}

/// The commands of these senders that may have processes running.
pub(super) fn families(state: &State, senders: &BTreeSet<Sender>) -> Vec<Family> {
    let Some((boot, _)) = state.boot else { return Vec::new() };
    let is_theirs = |request_id: &RequestId| {
        state.history.case(*request_id).is_some_and(|case| senders.contains(case.sender()))
    };
    let running = state.undo.started();
    let running = running.filter(|(id, found)| found.boot_id == boot.boot_id && is_theirs(id));
    let ended = state.undo.left_behind(boot.boot_id).into_iter().flat_map(|left| left.keys());
    let ended = ended.filter(|id| is_theirs(id)).filter_map(|id| left_behind(state, *id));
    running.map(|(_, found)| Family::of(found.executor, found.root)).chain(ended).collect()
}

/// Stops all of the traces' unfinished actions at once.
pub(super) async fn halt(
    daemon: &DaemonHandle,
    traces: &[View],
) -> Result<HashMap<RequestId, Halted>, RpcError> {
    let mut tasks = JoinSet::new();
    for view in traces {
        for item in view.items.iter().filter(|item| item.is_reachable(daemon)) {
            let (daemon, id, trace_id) = (daemon.clone(), item.request_id, view.trace_id);
            tasks.spawn(async move { Ok((id, halt_one(&daemon, id, trace_id).await?)) });
        }
    }
    tasks.join_all().await.into_iter().collect()
}

async fn halt_one(
    daemon: &DaemonHandle,
    request_id: RequestId,
    trace_id: TraceId,
) -> Result<Halted, RpcError> {
    let turn = daemon.undo().locks.lock(Subject::End(request_id)).await;
    let look = move |engine: &mut Engine| {
        let state = engine.state();
        let boot_id = state.boot.map(|(boot, _)| boot.boot_id).unwrap_or_default();
        let is_over = state.history.case(request_id).is_none_or(|case| case.action().is_over());
        Ok(match state.undo.processes(request_id) {
            _ if is_over => Remnant::LeftBehind(left_behind(state, request_id).unwrap_or_default()),
            Some(found) if found.boot_id == boot_id => Remnant::Command(found),
            Some(_) => Remnant::Rebooted,
            None => Remnant::Executor,
        })
    };
    match daemon.call(look).await? {
        Remnant::LeftBehind(family) => {
            // A supervisor reports the end before it exits, and that takes the lock.
            drop(turn);
            let stopped = daemon.blocking(|_| Ok(family.stop())).await?;
            // Only a journal tells which changes were their doing. It is complete now.
            let _turn = daemon.undo().locks.lock(Subject::End(request_id)).await;
            finish::note_end(daemon, request_id).await?;
            Ok(halted(stopped))
        }
        Remnant::Command(found) => kill(daemon, request_id, found).await,
        Remnant::Rebooted => finish::conclude(daemon, request_id, Outcome::Failed, false)
            .await
            .map(|()| Halted::Nothing),
        Remnant::Executor => {
            drop(turn);
            let stop = Stop { request_id, trace_id, reverse: false };
            Ok(match daemon.undo().executors.ask(stop, PATIENCE).await {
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
    daemon: &DaemonHandle,
    request_id: RequestId,
    found: Processes,
) -> Result<Halted, RpcError> {
    let Processes { executor, root, .. } = found;
    let stop = move |_: &DaemonHandle| {
        let has_executor = processes::is_running(executor);
        let stopped = Family::of(executor, root).stop();
        // It may be suspended along with its command, and has to wake up to end.
        processes::signal(executor, Signal::SIGCONT);
        Ok((stopped, has_executor))
    };
    let (stopped, has_executor) = daemon.blocking(stop).await?;
    match stopped {
        Stopped::Not(_) => {}
        // With no executor to report it, the end may lie any way back.
        Stopped::Nothing if !has_executor => {
            finish::conclude(daemon, request_id, Outcome::Failed, false).await?
        }
        _ => finish::conclude(daemon, request_id, Outcome::Stopped, true).await?,
    }
    Ok(halted(stopped))
}
