//! What an approver that watches hears from the daemon, on a terminal or by voice.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use indexmap::IndexSet;

use crate::approval::{Millis, RequestId};
use crate::client::{Client, ClientError, Side, Start};
use crate::home::Home;
use crate::protocol::{ErrorKind, Notice, PendingParams, RpcError, Settled, WatchParams};

/// A change to the queue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum News {
    /// A request has joined it.
    Arrived,
    /// A request has its verdict, whether or not it was ever in the queue.
    Settled(Box<Settled>),
    /// This many notices were lost, and the queue has been read afresh.
    Missed(u64),
}

/// What an approver has to do about an error from `show` or `decide`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refused {
    /// Nothing: the request is over.
    Over,
    /// Show the card again.
    Stale,
    /// Wait this long, and ask the person again.
    Early(Millis),
    /// Tell the person, who can answer otherwise.
    Answer,
    /// Give up: this approver cannot decide.
    Approver,
}

impl From<&RpcError> for Refused {
    fn from(error: &RpcError) -> Self {
        match error.kind() {
            ErrorKind::Decided | ErrorKind::Expired | ErrorKind::Unknown => Self::Over,
            ErrorKind::Ticket | ErrorKind::CardChanged => Self::Stale,
            ErrorKind::TooEarly => Self::Early(Millis(error.data["wait_ms"].as_u64().unwrap_or(0))),
            ErrorKind::NoBatch
            | ErrorKind::BadWindow
            | ErrorKind::NotTutor
            | ErrorKind::NotConfined
            | ErrorKind::NotConfirmed => Self::Answer,
            _ => Self::Approver,
        }
    }
}

/// A connection that counts as a watcher, and the requests that wait for a person.
#[derive(Debug)]
pub(crate) struct Feed {
    /// For calls. Notices that come meanwhile are kept for [`news`](Self::news).
    pub client: Client,
    /// Oldest first.
    pub queue: IndexSet<RequestId>,
}

impl AsFd for Feed {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.client.as_fd()
    }
}

impl Feed {
    /// How often to look whether a daemon that went away is back.
    pub(crate) const RETRY_INTERVAL: Duration = Duration::from_millis(250);

    /// Connects and subscribes.
    pub(crate) fn open(home: &Home, start: Start) -> Result<Self, ClientError> {
        let mut client = Client::connect(home, Side::Approver, start)?;
        client.call(&WatchParams {})?;
        let mut feed = Self { client, queue: IndexSet::new() };
        feed.refresh()?;
        Ok(feed)
    }

    /// Like [`open`](Self::open), for a daemon that may not be back yet. It starts none, so that
    /// one that was stopped stays stopped.
    pub(crate) fn reopen(home: &Home) -> Result<Option<Self>, ClientError> {
        match Self::open(home, Start::Never) {
            Err(ClientError::NotRunning(_) | ClientError::Lost) => Ok(None),
            result => result.map(Some),
        }
    }

    /// The next news that has already come.
    pub(crate) fn news(&mut self) -> Result<Option<News>, ClientError> {
        while let Some(message) = self.client.receive(Some(Duration::ZERO))? {
            let Some(notice) = message.read() else { continue };
            match notice? {
                Notice::Pending { request_id, .. } if !self.queue.insert(request_id) => {}
                Notice::Pending { .. } => return Ok(Some(News::Arrived)),
                Notice::Settled(settled) => {
                    self.queue.shift_remove(&settled.approval.request_id);
                    return Ok(Some(News::Settled(settled)));
                }
                Notice::Missed { count } => {
                    self.refresh()?;
                    return Ok(Some(News::Missed(count)));
                }
            }
        }
        Ok(None)
    }

    fn refresh(&mut self) -> Result<(), ClientError> {
        let pending = self.client.call(&PendingParams { brief: true })?;
        self.queue = pending.into_iter().filter_map(|request| request.request_id).collect();
        Ok(())
    }
}
