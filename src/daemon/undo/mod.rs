//! Undo in the daemon: saving targets before a grant, `finish`, `stop` and `undo`.

use std::sync::Arc;

use serde_json::Value;

use super::{Broker, Caller, Rules};
use crate::approval::{Approval, CopyPlan, Request, RequestDetails, RequestId, TargetPath};
use crate::home::Home;
use crate::protocol::RpcError;

/// The undo store, and the executors of running actions.
pub struct Service {}

impl Service {
    /// Opens the store. The home's lock is held.
    pub(super) fn open(_home: &Home, _rules: &Rules) -> anyhow::Result<Self> {
        Ok(Self {})
    }
}

/// Whether these can be saved, and a phrase for the card: what undo would restore, or why nothing.
/// Runs on the pool.
pub(super) fn plan(
    _broker: &Broker,
    _rules: &Rules,
    _targets: &[TargetPath],
    _protect: &[TargetPath],
) -> (CopyPlan, Option<String>) {
    (CopyPlan::Nothing, None)
}

/// Saves a request's targets durably, and describes the copy for its verdict's note. Runs on the
/// pool, and never twice at once for one request.
pub(super) fn save(
    _broker: &Broker,
    _rules: &Rules,
    _request: &Request,
    _details: &RequestDetails,
) -> Result<Value, String> {
    Err("there is no undo store".to_owned())
}

/// Lets go of a copy whose grant fell through. It can run on the writer thread, so it must not
/// wait for the disk, and the same request may be saved again at once.
pub(super) fn abandon(_broker: &Broker, _request_id: RequestId, _files: Value) {}

/// Notes that `caller` is about to be handed a grant, and so is the action's executor.
pub(super) fn granted(_broker: &Broker, _approval: &Approval, _caller: &Arc<Caller>) {}

/// Carries out a method, if it is one of undo's.
pub(super) async fn call(
    _broker: &Broker,
    _caller: &Arc<Caller>,
    _method: &str,
    _params: Value,
) -> Option<Result<Value, RpcError>> {
    None
}

/// Does the store's upkeep for as long as the daemon runs.
pub(super) async fn run(_broker: Broker) {}
