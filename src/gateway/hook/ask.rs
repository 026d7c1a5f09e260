//! Waits for a verdict on behalf of a host.

use std::time::Duration;

use super::watchdog;
use crate::approval::{Approval, Millis};
use crate::client::{Asking, ClientError, Progress};
use crate::gateway::call::from_now;
use crate::gateway::desktop;
use crate::home::Home;
use crate::protocol::{ApprovalRequest, ErrorKind};

/// How often to look whether the host is still there.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

/// The verdict on a call. Hosts reuse ids, so an id that has had its verdict may stand for a new
/// call. Only a grant that the daemon still honours is taken over.
pub(super) fn ask(home: &Home, request: ApprovalRequest) -> anyhow::Result<Approval> {
    let asked_at = from_now(Millis(0));
    match wait(home, request.clone()) {
        Ok(approval) if !approval.granted && approval.granted_at < asked_at => {}
        Err(ClientError::Rpc(error))
            if matches!(error.kind(), ErrorKind::Spent | ErrorKind::Conflict) => {}
        result => return Ok(result?),
    }
    Ok(wait(home, ApprovalRequest { request_id: None, ..request })?)
}

/// The verdict on a request, which is withdrawn if the host gives the call up.
pub(super) fn wait(home: &Home, request: ApprovalRequest) -> Result<Approval, ClientError> {
    let mut asking = Asking::send(home, request.clone())?;
    let mut is_announced = false;
    loop {
        match asking.poll(Some(LOOK_INTERVAL))? {
            Some(Progress::Ended(approval)) => return Ok(approval),
            Some(Progress::Waiting(waiting)) if !is_announced => {
                is_announced = true;
                watchdog::defer_interrupts();
                desktop::announce(&request, &waiting);
            }
            _ if watchdog::is_given_up() => {
                let _ = asking.withdraw();
                watchdog::block(watchdog::INTERRUPTED);
            }
            _ => {}
        }
    }
}
