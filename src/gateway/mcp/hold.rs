//! One call, from its card to its end, on a thread of its own.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::judge::Requests;
use super::message::McpCall;
use super::relay::{Relay, Ticket};
use crate::approval::{Approval, Outcome, RequestId};
use crate::client::{Asking, Client, ClientError, Progress, Side, Start};
use crate::gateway::call::{failure, refusal};
use crate::gateway::desktop;
use crate::home::Home;
use crate::protocol::{Asked, AttachParams, FinishParams, Standing, Stop};

/// Short enough for a client that gives up after five seconds without progress.
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// Holds `call` until it has its verdict.
pub(super) fn start(relay: &Arc<Relay>, home: &Home, call: McpCall, requests: Requests) {
    let ticket = match relay.hold(&call) {
        Ok(ticket) => ticket,
        Err(response) => return relay.tell_client(&response),
    };
    let hold = Hold { relay: relay.clone(), home: home.clone(), call, ticket, requests };
    std::thread::spawn(move || hold.run());
}

struct Hold {
    relay: Arc<Relay>,
    home: Home,
    call: McpCall,
    ticket: Ticket,
    requests: Requests,
}

impl Hold {
    fn run(self) {
        let refuse = |text: String| self.relay.refuse(&self.call, &self.ticket, &text);
        let taken_over = self.requests.hooks.as_ref().and_then(|hooks| self.ask(hooks).ok());
        let taken_over = taken_over.filter(|(approval, _)| approval.granted);
        match taken_over.map_or_else(|| self.ask(&self.requests.own), Ok) {
            Err(error) => refuse(failure(&error.into())),
            Ok((approval, _)) if !approval.granted => refuse(refusal(&approval)),
            // Undo asks first about an action whose end it missed, so a lost report is safe.
            Ok((approval, client)) => drop(self.execute(approval.request_id, client)),
        }
    }

    /// Waits until the daemon or the relay has news, or for one interval.
    fn pause(&self, daemon: Option<BorrowedFd<'_>>, heeds_relay: bool) {
        let files = daemon.into_iter().chain(heeds_relay.then(|| self.ticket.woken.as_fd()));
        let _ = crate::platform::readable(files, Some(REPORT_INTERVAL));
    }

    fn ask(&self, asked: &Asked) -> Result<(Approval, Client), ClientError> {
        let mut asking = Asking::send(&self.home, asked.clone())?;
        let (mut next_report, mut is_withdrawn) = (None, false);
        loop {
            match asking.poll(Some(Duration::ZERO))? {
                Some(Progress::Ended(approval)) => return Ok((approval, asking.into_client())),
                Some(Progress::Waiting(waiting)) if next_report.is_none() => {
                    next_report = Some(Instant::now());
                    let (sender, class) = &self.requests.title;
                    desktop::announce(sender, class, waiting.attended);
                }
                Some(Progress::Waiting(_)) => {}
                None if self.ticket.ending.get().is_some() && !is_withdrawn => {
                    is_withdrawn = true;
                    asking.withdraw()?;
                }
                None if next_report.is_some_and(|due| due <= Instant::now()) => {
                    next_report = Some(Instant::now() + REPORT_INTERVAL);
                    self.relay.report(&self.call, &self.ticket);
                }
                None => self.pause(Some(asking.as_fd()), !is_withdrawn),
            }
        }
    }

    /// Forwards the call, cancels it if the daemon says so, and reports its end.
    fn execute(&self, request_id: RequestId, client: Client) -> Result<Standing, ClientError> {
        let mut report = FinishParams::new(request_id, Outcome::Stopped);
        let mut client = Some(client);
        if self.relay.forward(&self.call, &self.ticket) {
            report.outcome = self.await_end(request_id, &mut client);
            if report.outcome == Outcome::Stopped {
                report.message = Some("the server was told to cancel the call".to_owned());
            }
        } else {
            report.reversed = Some(true);
            report.message = Some("the call was given up before it reached the server".to_owned());
        }
        match client.map(|mut client| client.call(&report)) {
            None | Some(Err(ClientError::Lost)) => {
                Client::connect(&self.home, Side::Agent, Start::IfNeeded)?.call(&report)
            }
            Some(result) => result,
        }
    }

    fn await_end(&self, request_id: RequestId, client: &mut Option<Client>) -> Outcome {
        loop {
            if let Some(outcome) = self.ticket.ending.get() {
                return *outcome;
            }
            match client.as_mut().map(|client| client.receive(Some(Duration::ZERO))) {
                Some(Ok(Some(message))) if message.is::<Stop>() => {
                    self.relay.stop(&self.call, &self.ticket);
                }
                Some(Ok(Some(_))) => {}
                Some(Ok(None)) => self.pause(client.as_ref().map(Client::as_fd), true),
                Some(Err(_)) => *client = None,
                None => {
                    self.pause(None, true);
                    *client = Client::connect(&self.home, Side::Agent, Start::Never)
                        .and_then(|mut client| {
                            client.send(&AttachParams { request_id }).map(|_| client)
                        })
                        .ok();
                }
            }
        }
    }
}
