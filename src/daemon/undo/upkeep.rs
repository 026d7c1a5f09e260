//! Expiring old copies, and telling the ledger of those that are gone.

use std::time::{Duration, SystemTime};

use crate::approval::undo::{ActionEvent, CopyState};
use crate::approval::{Case, Event, RequestId};
use crate::daemon::{Broker, Engine};
use crate::protocol::RpcError;

const INTERVAL: Duration = Duration::from_secs(3600);
const IDS_PER_EVENT_MAX: usize = 128;

/// Does the store's upkeep for as long as the daemon runs.
pub async fn run(broker: Broker) {
    loop {
        if let Err(error) = expire(&broker).await {
            tracing::warn!("old copies could not be removed: {}", error.message);
        }
        let keep = Duration::from(broker.undo().store.config().keep);
        tokio::time::sleep(keep.clamp(Duration::from_secs(1), INTERVAL)).await;
    }
}

/// Removes the copies that are too old, and records that.
pub async fn expire(broker: &Broker) -> Result<(), RpcError> {
    let trim = |broker: &Broker| {
        let store = broker.undo().store(&broker.rules());
        let trimmed = store.trim(SystemTime::now());
        record_evictions(broker);
        trimmed.map(|()| store.config().keep).map_err(super::store_error)
    };
    let keep = broker.blocking(trim).await?;
    // A copy that is only an absence has no file whose eviction would tell.
    let job = move |engine: &mut Engine| {
        let now = engine.now().wall;
        let is_old = |case: &Case<'_>| case.ending().is_some_and(|it| now.since(it.at.wall) > keep);
        let old = engine.state().history.cases().filter(is_held).filter(is_old);
        record(engine, old.map(Case::request_id).collect());
        Ok(())
    };
    broker.call(job).await
}

/// Records the copies that have had to make room for others.
pub fn record_evictions(broker: &Broker) {
    let mut evicted = broker.undo().store.take_evicted();
    if !evicted.is_empty() {
        broker.submit(move |engine| {
            evicted.retain(|id| engine.state().history.case(*id).as_ref().is_some_and(is_held));
            record(engine, evicted);
        });
    }
}

fn is_held(case: &Case<'_>) -> bool {
    case.action().copy == CopyState::Held
}

fn record(engine: &mut Engine, request_ids: Vec<RequestId>) {
    for some in request_ids.chunks(IDS_PER_EVENT_MAX) {
        engine.record(Event::Action(ActionEvent::CopiesExpired { request_ids: some.to_vec() }));
    }
}
