//! One request from sending to verdict, through any restart of the daemon.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use super::{Client, ClientError, Side, Start};
use crate::approval::{Approval, RequestId, Via};
use crate::home::Home;
use crate::protocol::{ApprovalRequest, Asked, Call, Incoming, Waiting, WithdrawParams};

/// How long to leave a restart to whoever stopped the daemon, before starting one.
const RESTART_GRACE: Duration = Duration::from_secs(2);
/// How long to go on trying when the daemon stays away.
const RECONNECT_MAX: Duration = Duration::from_secs(15);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// A request that is there each time the daemon dies may be what kills it.
const RECONNECTS_MAX: u32 = 50;

/// The exit status for a verdict: 0 for a grant, 75 for a timeout, and 77 for any other refusal.
pub fn exit_code(approval: &Approval) -> u8 {
    match (approval.granted, approval.via) {
        (true, _) => 0,
        (false, Via::TimeoutDeny) => 75,
        (false, _) => 77,
    }
}

/// News of a request.
#[must_use]
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress {
    /// It is on record and needs a person. This comes again after each restart of the daemon.
    Waiting(Waiting),
    /// It has its verdict.
    Ended(Approval),
}

/// A request that has been sent. Dropping it leaves the request with no client.
#[derive(Debug)]
pub struct Asking {
    home: Home,
    asked: Asked,
    request_id: RequestId,
    client: Client,
    call_id: u64,
    reconnects: u32,
    reconnects_max: u32,
    is_withdrawn: bool,
    start: Start,
}

impl AsFd for Asking {
    /// The descriptor changes when the daemon restarts, so take it afresh for each poll.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.client.as_fd()
    }
}

impl Asking {
    /// Sends a call or a claim, starting the daemon if need be. It gets an id if it has none.
    pub fn send(home: &Home, asked: impl Into<Asked>) -> Result<Self, ClientError> {
        Self::send_with(home, asked, Start::IfNeeded)
    }

    /// The same, where `start` says whether this process may start a daemon, now or later.
    pub(crate) fn send_with(
        home: &Home,
        asked: impl Into<Asked>,
        start: Start,
    ) -> Result<Self, ClientError> {
        let mut asked = asked.into();
        let request_id = asked.ensure_id();
        let (Asked::Call(Call { notify, .. }) | Asked::Claim(ApprovalRequest { notify, .. })) =
            &mut asked;
        *notify = true;
        let mut client = Client::connect(home, Side::Agent, start)?;
        let call_id = client.ask(&asked)?;
        Ok(Self {
            home: home.clone(),
            asked,
            request_id,
            client,
            call_id,
            reconnects: 0,
            reconnects_max: RECONNECTS_MAX,
            is_withdrawn: false,
            start,
        })
    }

    /// Has the wait fail as soon as the daemon goes away.
    pub(crate) fn without_reconnecting(self) -> Self {
        Self { reconnects_max: 0, ..self }
    }

    /// The request's id.
    pub fn request_id(&self) -> RequestId {
        self.request_id
    }

    /// The next news, or `None` once `timeout` has passed or a signal has come. Getting a lost
    /// daemon back can take longer than `timeout`.
    pub fn poll(&mut self, timeout: Option<Duration>) -> Result<Option<Progress>, ClientError> {
        loop {
            match self.client.receive(timeout) {
                Ok(None) => return Ok(None),
                Ok(Some(Incoming::Response { id, result }))
                    if id.is_none_or(|id| id == self.call_id) =>
                {
                    return Ok(Some(Progress::Ended(serde_json::from_value(result?)?)));
                }
                Ok(Some(message)) if message.is::<Waiting>() => {
                    self.reconnects = 0;
                    // A withdrawal can overtake its request, and then finds nothing to withdraw.
                    if self.is_withdrawn {
                        self.withdraw()?;
                        continue;
                    }
                    return Ok(message.read().transpose()?.map(Progress::Waiting));
                }
                Ok(Some(_)) => {}
                Err(ClientError::Lost) if self.reconnects < self.reconnects_max => {
                    self.reconnect()?
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Waits for the verdict, and calls `waiting` each time that the request needs a person.
    pub fn wait(&mut self, mut waiting: impl FnMut(&Waiting)) -> Result<Approval, ClientError> {
        loop {
            match self.poll(None)? {
                Some(Progress::Ended(approval)) => return Ok(approval),
                Some(Progress::Waiting(news)) => waiting(&news),
                None => {}
            }
        }
    }

    /// Takes the request back. The verdict still comes, and is a grant if that got there first.
    pub fn withdraw(&mut self) -> Result<(), ClientError> {
        self.is_withdrawn = true;
        self.client.send(&WithdrawParams { request_id: self.request_id }).map(drop)
    }

    /// The connection that got the verdict. It is the one that is told to `stop`.
    pub(crate) fn into_client(self) -> Client {
        self.client
    }

    fn reconnect(&mut self) -> Result<(), ClientError> {
        self.reconnects += 1;
        self.client = Client::reconnect_with(&self.home, Side::Agent, self.start)?;
        self.call_id = self.client.ask(&self.asked)?;
        Ok(())
    }
}

impl Client {
    fn ask(&mut self, asked: &Asked) -> Result<u64, ClientError> {
        match asked {
            Asked::Call(call) => self.send(call),
            Asked::Claim(request) => self.send(request),
        }
    }

    /// Connects again after the daemon went away. It starts one only if nobody else soon does.
    pub(crate) fn reconnect(home: &Home, side: Side) -> Result<Self, ClientError> {
        Self::reconnect_with(home, side, Start::IfNeeded)
    }

    fn reconnect_with(home: &Home, side: Side, start: Start) -> Result<Self, ClientError> {
        let lost = Instant::now();
        loop {
            std::thread::sleep(RETRY_INTERVAL);
            let start = if lost.elapsed() < RESTART_GRACE { Start::Never } else { start };
            match Self::connect(home, side, start) {
                Err(ClientError::NotRunning(_)) if lost.elapsed() < RECONNECT_MAX => {}
                result => return result,
            }
        }
    }
}
