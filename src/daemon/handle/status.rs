//! What the daemon says about itself.

use super::{DaemonHandle, lock};
use crate::daemon::Engine;
use crate::protocol::{RpcError, Status};

impl DaemonHandle {
    /// What the daemon is doing.
    pub(crate) async fn status(&self) -> Result<Status, RpcError> {
        let (config, config_error) = self.refreshed();
        let daemon = self.clone();
        let job = move |engine: &mut Engine| {
            Ok(Status {
                version: env!("CARGO_PKG_VERSION").to_owned(),
                pid: std::process::id(),
                started_at: daemon.0.started_at,
                records: engine.state().next_seq,
                pending: engine.state().pending.len(),
                active_batches: engine.state().batches.iter().len(),
                autonomy: engine.state().autonomy.clone(),
                watchers: *daemon.0.watchers.borrow(),
                guests: config.file.guests.iter().map(|guest| guest.name.clone()).collect(),
                channels: lock(&daemon.0.channels).clone(),
                config_error: config_error.map(|error| error.to_string()),
            })
        };
        self.call(job).await
    }
}
