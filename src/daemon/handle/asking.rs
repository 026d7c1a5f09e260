//! The agent's side: from a `request` call to its verdict.

use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use uuid::Uuid;

use super::{DaemonHandle, lock};
use crate::approval::{Approval, RequestId};
use crate::config::{ConfigError, SAVE_CHECK, SAVE_WAIT_MAX};
use crate::daemon::engine::Admission;
use crate::daemon::execution::HeldCommand;
use crate::daemon::inspect::{inspect, is_diskless};
use crate::daemon::waiters::{Client, Update};
use crate::daemon::{Caller, LoadedConfig, undo};
use crate::protocol::{ApprovalRequest, ErrorKind, RpcError, notification, params};

/// A message of no more weight than this is inspected in less time than the pool takes to wake.
const QUICK_BYTES_MAX: usize = 4 << 10;

/// A request that is with the writer. Dropping this leaves it with one client fewer.
pub struct Wait {
    daemon: DaemonHandle,
    updates: mpsc::UnboundedReceiver<Update>,
    notify: bool,
    /// What goes with a grant, if the requester wants that.
    token: Option<String>,
}

impl DaemonHandle {
    /// The rules in force and the file's fault, after any save that is under way. If the file keeps
    /// changing, the earlier rules hold.
    pub(in crate::daemon) async fn settled_rules(
        &self,
    ) -> (Arc<LoadedConfig>, Option<ConfigError>) {
        let mut waited = Duration::ZERO;
        loop {
            let found = self.refreshed();
            if !lock(&self.0.config).is_being_saved() || waited >= SAVE_WAIT_MAX {
                return found;
            }
            tokio::time::sleep(SAVE_CHECK).await;
            waited += SAVE_CHECK;
        }
    }

    /// Inspects a request and hands it to the writer. `share` is held for as long as that takes.
    pub(in crate::daemon) async fn ask(
        &self,
        caller: &Arc<Caller>,
        value: Box<RawValue>,
        share: OwnedSemaphorePermit,
    ) -> Result<Wait, RpcError> {
        let settled = self.settled_rules().await;
        self.check_welcome(caller)?;
        let mut asked: ApprovalRequest = params(&value)?;
        drop(value);
        asked.validate()?;
        asked.sender = caller.scoped(asked.sender);
        let request_id = *asked.request_id.get_or_insert_with(|| RequestId(Uuid::new_v4()));
        let config = match settled {
            (config, None) => config,
            (_, Some(_)) if caller.is_guest() => {
                return Err(RpcError::new(
                    ErrorKind::Config,
                    "the daemon's configuration has a fault: tell its owner",
                ));
            }
            (_, Some(error)) => return Err(RpcError::new(ErrorKind::Config, error)),
        };

        let held_by = match asked.held_by {
            Some(command) => Some(HeldCommand::find(self, caller, command).await?),
            None => None,
        };
        let command = asked.wants_token.then(|| asked.command()).flatten();
        let token = command.map(|command| self.key().token(request_id, &command));
        let (sender, updates) = mpsc::unbounded_channel();
        let wait = Wait { daemon: self.clone(), updates, notify: asked.notify, token };
        let (client, timeout_at) =
            (Client { updates: sender, patience: asked.unattended_ms }, asked.timeout_at);
        let caller = caller.clone();
        let is_quick = share.num_permits() <= QUICK_BYTES_MAX && is_diskless(&asked);
        let admit = move |daemon: &Self| {
            let (mut request, mut details) = inspect(daemon, &config, &caller, asked)?;
            if let Some(command) = held_by {
                command.tie(&config.policy, &mut request, &mut details);
            }
            let (request, details) = (Arc::new(request), Arc::new(details));
            let admission =
                Admission { request, details, timeout_at, config, client, _share: share };
            daemon.submit(|engine| engine.ask(admission));
            Ok(())
        };
        if is_quick {
            admit(self)?;
        } else {
            let _place = self.0.inspections.acquire().await;
            self.blocking(admit).await?;
        }
        Ok(wait)
    }
}

impl Wait {
    /// The verdict, once it is on disk. A caller that gets a grant is the action's executor.
    pub async fn verdict(mut self, caller: &Arc<Caller>) -> Result<Approval, RpcError> {
        loop {
            match self.updates.recv().await.ok_or_else(RpcError::stopping)? {
                Update::Waiting(waiting) if self.notify => {
                    let _ = caller.outbox.send(notification(&waiting)).await;
                }
                Update::Waiting(_) => {}
                Update::Ended(Ok(approval)) if approval.granted => {
                    undo::granted(&self.daemon, &approval, caller);
                    return Ok(Approval { token: self.token, ..approval });
                }
                Update::Ended(result) => return result,
            }
        }
    }
}
