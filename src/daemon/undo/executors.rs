//! The connections that were handed grants, and waiting for what they report.

use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::mpsc;

use crate::approval::RequestId;
use crate::daemon::Caller;
use crate::platform;
use crate::protocol::{FinishParams, Stop};

#[derive(Default)]
pub(super) struct Executors(Mutex<Known>);

#[derive(Default)]
struct Known {
    callers: HashMap<RequestId, Weak<Caller>>,
    /// The size at which connections that have ended are next cleared out.
    sweep_at: usize,
    listeners: Vec<(RequestId, mpsc::Sender<FinishParams>)>,
}

/// What came of a `stop` notification.
pub(super) enum Reply {
    /// The executor's connection had ended before.
    Unreachable,
    /// It said nothing in time.
    Silent,
    Report(FinishParams),
}

impl Executors {
    fn known(&self) -> MutexGuard<'_, Known> {
        platform::lock(&self.0)
    }

    pub(super) fn appoint(&self, request_id: RequestId, caller: &Arc<Caller>) {
        let mut known = self.known();
        if known.callers.len() >= known.sweep_at {
            known.callers.retain(|_, caller| caller.strong_count() > 0);
            known.sweep_at = 2 * known.callers.len() + 64;
        }
        known.callers.insert(request_id, Arc::downgrade(caller));
    }

    /// Forgets the executor of an action that has nothing more to be told.
    pub(super) fn dismiss(&self, request_id: RequestId) {
        self.known().callers.remove(&request_id);
    }

    /// An action's executor, if it is still connected.
    pub(super) fn of(&self, request_id: RequestId) -> Option<Arc<Caller>> {
        self.known().callers.get(&request_id)?.upgrade().filter(|caller| !caller.is_gone())
    }

    /// Passes a report to the undos that wait for it.
    pub(super) fn deliver(&self, report: &FinishParams) {
        for (_, listener) in
            self.known().listeners.iter().filter(|(id, _)| *id == report.request_id)
        {
            let _ = listener.try_send(report.clone());
        }
    }

    /// Sends `stop`, and waits for the report that answers it.
    pub(super) async fn ask(&self, stop: Stop, patience: Duration) -> Reply {
        let Some(caller) = self.of(stop.request_id) else { return Reply::Unreachable };
        let (listener, mut reports) = mpsc::channel(4);
        {
            let listeners = &mut self.known().listeners;
            listeners.retain(|(_, listener)| !listener.is_closed());
            listeners.push((stop.request_id, listener));
        }
        caller.notify(&stop);
        let answer = async {
            loop {
                let report = reports.recv().await?;
                if !stop.reverse || report.reversed.is_some() {
                    return Some(report);
                }
            }
        };
        tokio::time::timeout(patience, answer)
            .await
            .ok()
            .flatten()
            .map_or(Reply::Silent, Reply::Report)
    }
}
