//! Expiring old copies, and telling the ledger of those that are gone.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use crate::approval::undo::UndoCommand;
use crate::approval::{Case, Command};
use crate::daemon::{DaemonHandle, Engine};
use crate::protocol::RpcError;
use crate::undo::processes;

const INTERVAL: Duration = Duration::from_secs(600);
/// The first sweep lists the store, and the first verdict should not have to share the disk.
const FIRST_DELAY: Duration = Duration::from_secs(1);

/// Expires copies for as long as the daemon runs.
pub(crate) async fn run(daemon: DaemonHandle) {
    tokio::time::sleep(FIRST_DELAY).await;
    loop {
        if let Err(error) = expire(&daemon).await {
            tracing::warn!("old copies could not be removed: {}", error.message);
        }
        let keep = Duration::from(daemon.undo().store.config().keep);
        tokio::time::sleep(keep.clamp(FIRST_DELAY, INTERVAL)).await;
    }
}

/// Removes the copies that are too old, unless their commands still run, and records that.
pub(super) async fn expire(daemon: &DaemonHandle) -> Result<(), RpcError> {
    let started: Vec<_> = daemon.call(|engine| Ok(engine.state().undo.started().collect())).await?;
    let trim = |daemon: &DaemonHandle| {
        let running = started.into_iter().filter(|(_, found)| processes::is_running(found.root));
        let running: HashSet<_> = running.map(|(request_id, _)| request_id).collect();
        let store = daemon.undo().store(&daemon.config());
        let trimmed =
            store.set_running(running.clone()).and_then(|()| store.trim(SystemTime::now()));
        record_evictions(daemon);
        trimmed.map(|()| (store.config().keep, running)).map_err(super::store_error)
    };
    let (keep, running) = daemon.blocking(trim).await?;
    // A copy that is only an absence has no file whose eviction would tell.
    let job = move |engine: &mut Engine| {
        let now = engine.now().wall;
        let is_old =
            |case: &Case<'_>| case.ending().is_some_and(|ending| now.since(ending.at.wall) > keep);
        let old =
            engine.state().history.cases_with_copies().take_while(is_old).map(Case::request_id);
        let old = old.filter(|request_id| !running.contains(request_id)).collect();
        Ok(engine.run(&Command::Undo(UndoCommand::Expire(old)))?)
    };
    daemon.call(job).await
}

/// Records the copies that have had to make room for others.
pub(super) fn record_evictions(daemon: &DaemonHandle) {
    let evicted = daemon.undo().store.take_evicted();
    if !evicted.is_empty() {
        daemon.submit(move |engine| drop(engine.run(&Command::Undo(UndoCommand::Expire(evicted)))));
    }
}
