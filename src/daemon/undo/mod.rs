//! Undo in the daemon: saving targets before a grant, `finish`, `stop` and `undo`.

mod copy;
mod executors;
mod expiry;
mod export;
mod finish;
mod flow;
mod halt;
mod locks;
mod news;
mod outcome;
mod plan;
mod report;
mod search;
mod select;
mod turns;
mod view;
mod wording;

use std::sync::Arc;

use anyhow::Context;

pub(super) use copy::{abandon, journal_plan, plan_copy, save};
pub(super) use expiry::run;
pub(super) use finish::granted_case;
pub(super) use news::news;

use super::{Caller, DaemonHandle, LoadedConfig, Router};
use crate::approval::Approval;
use crate::home::Home;
use crate::protocol::{ErrorKind, RpcError, UndoNews, UndoNewsParams};
use crate::undo::Store;
use executors::Executors;
use locks::Locks;

/// The undo store, and the executors of running actions.
pub(super) struct Service {
    store: Store,
    executors: Executors,
    locks: Locks,
    told: news::Told,
    /// Agents take turns at searching the history for a trace.
    agents_search: tokio::sync::Mutex<()>,
}

impl Service {
    /// Opens the store. The home's lock is held.
    pub(super) fn open(home: &Home, config: &LoadedConfig) -> anyhow::Result<Self> {
        let store = Store::open(home, config.file.undo.clone())
            .with_context(|| format!("cannot open {}", home.undo().display()))?;
        Ok(Self {
            store,
            executors: Executors::default(),
            locks: Locks::default(),
            told: Default::default(),
            agents_search: Default::default(),
        })
    }

    /// The store, under these rules' limits.
    fn store(&self, config: &LoadedConfig) -> &Store {
        self.store.configure(&config.file.undo);
        &self.store
    }
}

/// Notes that `caller` is about to be handed a grant, and so is the action's executor.
pub(super) fn granted(daemon: &DaemonHandle, approval: &Approval, caller: &Arc<Caller>) {
    daemon.undo().executors.appoint(approval.request_id, caller);
}

/// Adds undo's methods.
pub(super) fn add_methods(router: &mut Router) {
    router.add(|daemon, caller, params| to_the_end(flow::undo(daemon, caller, params)));
    router.add(|daemon, caller, params| to_the_end(finish::finish(daemon, caller, params)));
    router.add(|daemon, caller, params| to_the_end(finish::started(daemon, caller, params)));
    router.add(|daemon, caller, UndoNewsParams { sender }| async move {
        Ok(UndoNews { text: news(&daemon, caller.scoped(sender)).await? })
    });
    router.add(|daemon, _, params| to_the_end(turns::list(daemon, params)));
    router.add(|daemon, caller, params| to_the_end(turns::turns(daemon, caller, params)));
    router.add(|daemon, caller, params| to_the_end(turns::end_turn(daemon, caller, params)));
}

/// Runs `work` so that it ends, and is recorded, even if its caller goes away.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, RpcError>> + Send + 'static,
) -> Result<T, RpcError> {
    tokio::spawn(work).await.map_err(|_| RpcError::internal("myclaw met a bug: see daemon.log"))?
}

fn store_error(error: crate::undo::Error) -> RpcError {
    RpcError::new(ErrorKind::UndoStore, error)
}
