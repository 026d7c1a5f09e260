//! Undo in the daemon: saving targets before a grant, `finish`, `stop` and `undo`.

mod attempt;
mod choose;
mod copy;
mod executors;
mod expiry;
mod files;
mod finish;
mod halt;
mod locks;
mod outcome;
mod redo;
mod report;
mod reverse;
mod turns;
mod view;

use std::sync::Arc;

use anyhow::Context;

pub(super) use copy::{abandon, journal_plan, plan_copy, save};
pub(super) use expiry::run;
pub(super) use finish::granted_case;

use super::{Caller, DaemonHandle, LoadedConfig, Router};
use crate::approval::Approval;
use crate::home::Home;
use crate::protocol::{ErrorKind, RpcError};
use crate::undo::Store;
use executors::Executors;
use locks::Locks;

/// The undo store, and the executors of running actions.
pub struct Service {
    store: Store,
    executors: Executors,
    locks: Locks,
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
    router.add(|daemon, caller, params| to_the_end(attempt::attempt(daemon, caller, params)));
    router.add(|daemon, caller, params| to_the_end(finish::finish(daemon, caller, params)));
    router.add(|daemon, caller, params| to_the_end(finish::started(daemon, caller, params)));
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
