//! Undo in the daemon: saving targets before a grant, `finish`, `stop` and `undo`.

mod attempt;
mod claims;
mod executors;
mod finish;
mod halt;
mod outcome;
mod redo;
mod report;
mod reverse;
mod upkeep;
mod view;

use std::sync::Arc;

use anyhow::Context;
use serde_json::Value;

pub(super) use upkeep::run;

use super::{Broker, Caller, Router, Rules};
use crate::approval::{
    Approval, CopyPlan, Request, RequestDetails, RequestId, TargetPath, undo::targets,
};
use crate::home::Home;
use crate::protocol::{ErrorKind, RpcError};
use crate::protocol::{ListParams, Listed};
use crate::undo::Store;
use claims::Claims;
use executors::Executors;

const LISTED_DEFAULT: usize = 100;
const LISTED_MAX: usize = 1000;

/// The undo store, and the executors of running actions.
pub struct Service {
    store: Store,
    executors: Executors,
    claims: Claims,
    /// Finding a trace takes the writer through the whole history, so agents do it one at a time.
    /// An approver then waits for one search, however many of them agents have asked for.
    agents_search: tokio::sync::Mutex<()>,
}

impl Service {
    /// Opens the store. The home's lock is held.
    pub(super) fn open(home: &Home, rules: &Rules) -> anyhow::Result<Self> {
        let store = Store::open(home, rules.config.undo.clone())
            .with_context(|| format!("cannot open {}", home.undo().display()))?;
        Ok(Self {
            store,
            executors: Executors::default(),
            claims: Claims::default(),
            agents_search: Default::default(),
        })
    }

    /// The store, under these rules' limits.
    fn store(&self, rules: &Rules) -> &Store {
        self.store.configure(&rules.config.undo);
        &self.store
    }
}

/// Whether these can be saved, and a phrase for the card: what undo would restore, or why nothing.
/// Runs on the pool.
pub(super) fn plan(
    broker: &Broker,
    rules: &Rules,
    targets: &[TargetPath],
    protect: &[TargetPath],
) -> (CopyPlan, Option<String>) {
    broker.undo().store(rules).survey(targets, protect)
}

/// Saves a request's targets durably, and describes the copy for its verdict's note. Runs on the
/// pool.
pub(super) fn save(
    broker: &Broker,
    rules: &Rules,
    request: &Request,
    details: &RequestDetails,
) -> Result<Value, String> {
    let saved = broker.undo().store(rules).save(request.request_id, details);
    upkeep::record_evictions(broker);
    saved.map_err(|error| error.to_string())
}

/// Lets go of a copy whose grant fell through, without waiting for the disk.
pub(super) fn abandon(broker: &Broker, request_id: RequestId, files: Value) {
    let own = broker.clone();
    broker.runtime().spawn_blocking(move || {
        if let Err(error) = own.undo().store.let_go(request_id, &files) {
            tracing::warn!(%error, "an unused copy stays until it expires");
        }
    });
}

/// Notes that `caller` is about to be handed a grant, and so is the action's executor.
pub(super) fn granted(broker: &Broker, approval: &Approval, caller: &Arc<Caller>) {
    broker.undo().executors.appoint(approval.request_id, caller);
}

/// Adds undo's methods.
pub(super) fn add_methods(router: &mut Router) {
    router.add(|broker, caller, params| to_the_end(attempt::attempt(broker, caller, params)));
    router.add(|broker, caller, params| to_the_end(finish::finish(broker, caller, params)));
    router.add(|broker, caller, params| to_the_end(finish::started(broker, caller, params)));
    router.add(|broker, _, params| to_the_end(list(broker, params)));
}

/// Runs `work` so that it ends, and is recorded, even if its caller goes away.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, RpcError>> + Send + 'static,
) -> Result<T, RpcError> {
    tokio::spawn(work).await.map_err(|_| RpcError::internal("myclaw met a bug: see daemon.log"))?
}

async fn list(broker: Broker, params: ListParams) -> Result<Vec<Listed>, RpcError> {
    upkeep::expire(&broker).await?;
    let limit = params.limit.unwrap_or(LISTED_DEFAULT).min(LISTED_MAX);
    let found: Vec<_> =
        broker.call(move |engine| Ok(targets(engine.state()).take(limit).collect())).await?;
    let describe = |broker: &Broker| {
        let row = |target: crate::approval::undo::UndoTarget| Listed {
            summary: view::headline(broker, target.seq),
            target,
        };
        Ok(found.into_iter().map(row).collect())
    };
    broker.blocking(describe).await
}

fn store_error(error: crate::undo::Error) -> RpcError {
    RpcError::new(ErrorKind::UndoStore, error)
}

/// What the executor of a confined command needs in order to write its journal. Runs on the pool.
pub(super) fn journal_plan(
    broker: &Broker,
    request_id: RequestId,
    details: &RequestDetails,
) -> Result<crate::undo::JournalPlan, RpcError> {
    let store = broker.undo().store(&broker.rules());
    store.begin_journal(request_id).map_err(store_error)?;
    Ok(store.journal_plan(request_id, details))
}
