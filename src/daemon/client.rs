//! One `request` call that waits for its verdict.

use std::sync::Arc;

use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::error::TrySendError;

use super::Caller;
use crate::approval::{Approval, Millis};
use crate::protocol::{RpcError, Waiting, notification, response};

/// It is answered exactly once: dropping it says that the daemon is stopping.
pub(super) struct Client {
    pub caller: Arc<Caller>,
    /// The id of its call, until that is answered.
    pub call: Option<Value>,
    /// Whether it wants to hear that its request waits for a person.
    pub notify: bool,
    /// How long it will wait with no approver in reach.
    pub patience: Option<Millis>,
    /// What goes with a grant, if it wants that.
    pub token: Option<String>,
    /// Keeps its connection open for the answer.
    pub place: Option<OwnedSemaphorePermit>,
    pub runtime: Handle,
}

impl Client {
    /// Tells it that its request waits for a person.
    pub(super) fn announce(&self, waiting: &Waiting) {
        if self.notify {
            self.send(notification(waiting), None);
        }
    }

    /// Tells it what came of its request.
    pub(super) fn answer(&mut self, mut result: Result<Approval, RpcError>) {
        if let Ok(approval @ Approval { granted: true, .. }) = &mut result {
            approval.token = self.token.take();
        }
        if let Some(id) = self.call.take() {
            let place = self.place.take();
            self.send(response(&id, &result), place);
        }
    }

    fn send(&self, line: String, place: Option<OwnedSemaphorePermit>) {
        if let Err(TrySendError::Full(line)) = self.caller.outbox.try_send(line) {
            let caller = self.caller.clone();
            self.runtime.spawn(async move {
                let _ = caller.outbox.send(line).await;
                drop(place);
            });
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if self.call.is_some() {
            self.answer(Err(RpcError::stopping()));
        }
    }
}
