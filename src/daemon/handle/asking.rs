//! The agent's side: from a `request` call to its verdict.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::OwnedSemaphorePermit;

use super::{DaemonHandle, bug, lock};
use crate::approval::{Approval, RequestId};
use crate::config::{ConfigError, SAVE_CHECK, SAVE_WAIT_MAX};
use crate::daemon::client::Client;
use crate::daemon::engine::Admission;
use crate::daemon::execution::HeldCommand;
use crate::daemon::inspect::{inspect, is_diskless};
use crate::daemon::{Caller, LoadedConfig, undo};
use crate::protocol::{ApprovalRequest, ErrorKind, RpcError, params};

/// A message of no more weight than this is inspected in less time than the pool takes to wake. So
/// the writer does that, unless it needs the disk.
const QUICK_BYTES_MAX: usize = 4 << 10;

impl DaemonHandle {
    /// The rules in force and the file's fault, after any save that is under way. If the file keeps
    /// changing, the earlier rules hold.
    pub(in crate::daemon) async fn settled_rules(
        &self,
    ) -> (Arc<LoadedConfig>, Option<ConfigError>) {
        // Any look that begins from here on will do, so the calls that came together share one.
        let looks = lock(&self.0.config).looks();
        tokio::task::yield_now().await;
        if let Some(found) = lock(&self.0.config).seen_after(looks) {
            return found;
        }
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
        value: Box<RawValue>,
        share: OwnedSemaphorePermit,
        place: Option<OwnedSemaphorePermit>,
    ) -> Result<(), RpcError> {
        let settled = self.settled_rules().await;
        self.check_welcome(caller)?;
        let mut asked: ApprovalRequest = params(&value)?;
        drop(value);
        asked.validate()?;
        asked.sender = caller.scoped(asked.sender);
        let request_id = *asked.request_id.get_or_insert_with(|| RequestId(self.new_id()));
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
        let (notify, patience, timeout_at) = (asked.notify, asked.unattended_ms, asked.timeout_at);
        let caller = caller.clone();
        let is_quick = share.num_permits() <= QUICK_BYTES_MAX && is_diskless(&asked);
        let runtime = self.runtime().clone();
        let mut client = Client { caller, call, notify, patience, token, place, runtime };
        let inspected = move |daemon: &Self| {
            let work = || {
                let (mut request, mut details) = inspect(daemon, &config, &client.caller, asked)?;
                if let Some(command) = held_by {
                    command.tie(&config.policy, &mut request, &mut details);
                }
                Ok((Arc::new(request), Arc::new(details)))
            };
            let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(bug()));
            let (request, details) = result.map_err(|error| client.answer(Err(error))).ok()?;
            Some(Admission { request, details, timeout_at, config, client, _share: share })
        };
        if is_quick {
            let daemon = self.clone();
            self.submit(move |engine| {
                if let Some(admission) = inspected(&daemon) {
                    engine.ask(admission);
                }
            });
            return Ok(());
        }
        let _place = self.0.inspections.acquire().await;
        self.blocking(move |daemon| {
            if let Some(admission) = inspected(daemon) {
                daemon.submit(|engine| engine.ask(admission));
            }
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
