//! Waits for a verdict on behalf of a host.

use std::time::Duration;

use super::session::Screened;
use crate::approval::{Approval, Millis};
use crate::client::{Asking, ClientError, Progress};
use crate::gateway::call::from_now;
use crate::gateway::desktop;
use crate::home::Home;
use crate::platform::watchdog;
use crate::protocol::{ErrorKind, Waiting};

/// How often to look whether the host is still there.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

/// The verdict on a call. Hosts reuse ids, so an id that has had its verdict may stand for a new
/// call. Only a grant that the daemon still honours is taken over. The call gets the id that won.
pub(super) fn ask(home: &Home, screened: &mut Screened) -> anyhow::Result<Approval> {
    let asked_at = from_now(Millis(0));
    let approval = match wait(home, screened) {
        Ok(approval) if !approval.granted && approval.granted_at < asked_at => None,
        Err(ClientError::Rpc(error))
            if matches!(error.kind(), ErrorKind::Spent | ErrorKind::Conflict) =>
        {
            None
        }
        result => Some(result?),
    };
    screened.call.request_id = None;
    let approval = approval.map_or_else(|| wait(home, screened), Ok)?;
    screened.call.request_id = Some(approval.request_id);
    Ok(approval)
}

/// The verdict on a call, about which the person is notified.
pub(super) fn wait(home: &Home, screened: &Screened) -> Result<Approval, ClientError> {
    let Screened { call, judgement } = screened;
    let mut is_announced = false;
    wait_and(home, screened, |waiting| {
        if !std::mem::replace(&mut is_announced, true) {
            desktop::announce(&call.sender, &call.class(judgement), waiting.attended);
        }
    })
}

/// The verdict on a call, which is withdrawn if the host gives it up. `on_waiting` runs when it
/// needs a person, and again after each restart of the daemon.
pub(super) fn wait_and(
    home: &Home,
    screened: &Screened,
    mut on_waiting: impl FnMut(&Waiting),
) -> Result<Approval, ClientError> {
    let mut asking = Asking::send(home, screened.asked())?;
    loop {
        match asking.poll(Some(LOOK_INTERVAL))? {
            Some(Progress::Ended(approval)) => return Ok(approval),
            Some(Progress::Waiting(waiting)) => {
                watchdog::defer_interrupts();
                on_waiting(&waiting);
            }
            None if watchdog::is_given_up() => {
                let _ = asking.withdraw();
                watchdog::block(watchdog::INTERRUPTED);
            }
            None => {}
        }
    }
}
