//! The agent's side: from a call or a claim to its verdict.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::{DaemonHandle, lock};
use crate::approval::Approval;
use crate::config::{ConfigError, SAVE_CHECK, SAVE_WAIT_MAX};
use crate::daemon::client::Client;
use crate::daemon::engine::Admission;
use crate::daemon::execution::HeldCommand;
use crate::daemon::inspect::{Inspected, inspect};
use crate::daemon::{Caller, LoadedConfig, undo};
use crate::protocol::{ApprovalRequest, Asked, ErrorKind, RpcError};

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

    /// Inspects a request and hands it to the writer, which answers the call with the id `call`.
    /// `share` is held until the writer has it, and `place` until the answer.
    pub(in crate::daemon) async fn ask(
        &self,
        caller: &Arc<Caller>,
        call: Option<Value>,
        asked: Asked,
        share: OwnedSemaphorePermit,
        place: Option<OwnedSemaphorePermit>,
    ) -> Result<(), RpcError> {
        let settled = self.settled_rules().await;
        self.check_welcome(caller)?;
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

        let held_by = match &asked {
            Asked::Claim(ApprovalRequest { held_by: Some(command), .. }) => {
                Some(HeldCommand::find(self, caller, *command).await?)
            }
            _ => None,
        };
        let caller = caller.clone();
        let _place = self.0.inspections.acquire().await;
        self.blocking(move |daemon| {
            let Inspected { mut request, mut details, stated, token } =
                inspect(daemon, &config, &caller, asked)?;
            if let Some(command) = held_by {
                command.tie(&mut request, &mut details);
            }
            let ApprovalRequest { notify, unattended_ms, timeout_at, .. } = stated;
            let patience = unattended_ms.or(details.patience);
            let runtime = daemon.runtime().clone();
            let client = Client { caller, call, notify, patience, token, place, runtime };
            let (request, details) = (Arc::new(request), Arc::new(details));
            let admission =
                Admission { request, details, timeout_at, config, client, _share: share };
            daemon.submit(|engine| engine.ask(admission));
            Ok(())
        })
        .await
    }

    /// Gives `client` its verdict, which is on disk. One that gets a grant is the action's executor.
    pub(in crate::daemon) fn answer(&self, mut client: Client, result: Result<Approval, RpcError>) {
        if let Ok(approval @ Approval { granted: true, .. }) = &result
            && !client.caller.is_gone()
        {
            undo::granted(self, approval, &client.caller);
        }
        client.answer(result);
    }
}
