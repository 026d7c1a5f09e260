//! Waits for a verdict on behalf of a host.

use std::time::Duration;

use crate::approval::{Approval, Millis};
use crate::client::{Asking, ClientError, Progress};
use crate::gateway::call::from_now;
use crate::gateway::desktop;
use crate::home::Home;
use crate::platform::watchdog;
use crate::protocol::{ApprovalRequest, ErrorKind, Waiting};

/// How often to look whether the host is still there.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

/// The verdict on a call. Hosts reuse ids, so an id that has had its verdict may stand for a new
/// call. Only a grant that the daemon still honours is taken over. `request` gets the id that won.
pub(super) fn ask(home: &Home, request: &mut ApprovalRequest) -> anyhow::Result<Approval> {
    let asked_at = from_now(Millis(0));
    let approval = match wait(home, request) {
        Ok(approval) if !approval.granted && approval.granted_at < asked_at => None,
        Err(ClientError::Rpc(error))
            if matches!(error.kind(), ErrorKind::Spent | ErrorKind::Conflict) =>
        {
            None
        }
        result => Some(result?),
    };
    request.request_id = None;
    let approval = approval.map_or_else(|| wait(home, request), Ok)?;
    request.request_id = Some(approval.request_id);
    Ok(approval)
}

/// The verdict on a request, which is withdrawn if the host gives the call up.
pub(super) fn wait(home: &Home, request: &ApprovalRequest) -> Result<Approval, ClientError> {
    wait_while(home, request, |waiting| desktop::announce(request, waiting), || true)
}

/// The same for a request that calls for no attention, and is withdrawn once it is not wanted.
pub(super) fn wait_quietly(
    home: &Home,
    request: &ApprovalRequest,
    is_wanted: impl Fn() -> bool,
) -> Result<Approval, ClientError> {
    wait_while(home, request, |_| {}, is_wanted)
}

fn wait_while(
    home: &Home,
    request: &ApprovalRequest,
    announce: impl Fn(&Waiting),
    is_wanted: impl Fn() -> bool,
) -> Result<Approval, ClientError> {
    let mut asking = Asking::send(home, request.clone())?;
    let mut is_announced = false;
    loop {
        match asking.poll(Some(LOOK_INTERVAL))? {
            Some(Progress::Ended(approval)) => return Ok(approval),
            Some(Progress::Waiting(waiting)) if !is_announced => {
                is_announced = true;
                watchdog::defer_interrupts();
                announce(&waiting);
            }
            _ if watchdog::is_given_up() => {
                let _ = asking.withdraw();
                watchdog::block(watchdog::INTERRUPTED);
            }
            _ if !is_wanted() => asking.withdraw()?,
            _ => {}
        }
    }
}
