//! Who is at the other end of a connection, as the kernel tells it.

use std::sync::{Arc, OnceLock};

use tokio::sync::mpsc;

use super::handle::Watcher;
use crate::approval::{Channel, ProcessId, Sender, State};
use crate::platform::Process;
use crate::protocol::{ErrorKind, Notification, RpcError, notification};

/// Which socket a connection came to.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Role {
    /// `agent.sock`.
    Agent,
    /// The socket of the guest with this name.
    Guest(Arc<str>),
    /// `approver.sock`.
    Approver,
}

/// One connection's peer.
pub(super) struct Caller {
    /// Which socket it came to.
    pub role: Role,
    /// Its user.
    pub uid: u32,
    /// Its process, if that could be seen when it connected. A guest's is never looked at.
    pub process: Option<Process>,
    /// For an approver, its process and that process's ancestors, as they were when it connected.
    lineage: Vec<ProcessId>,
    /// For a call from a channel inside the daemon, the person that it names and the channel.
    pub(super) embedded: Option<(Sender, Channel)>,
    pub(super) outbox: mpsc::Sender<String>,
    /// Set once the connection has shown that somebody is looking for cards through it.
    pub(super) watcher: OnceLock<Watcher>,
}

impl Caller {
    pub(super) fn new(
        role: Role,
        uid: u32,
        pid: Option<u32>,
        outbox: mpsc::Sender<String>,
    ) -> Self {
        let process =
            pid.filter(|_| !matches!(role, Role::Guest(_))).and_then(|pid| Process::of(pid).ok());
        let approver = process.clone().filter(|_| role == Role::Approver);
        let lineage =
            approver.into_iter().flat_map(Process::lineage).map(|process| process.id()).collect();
        Self { role, uid, process, lineage, embedded: None, outbox, watcher: OnceLock::new() }
    }

    /// An approver whom a channel inside the daemon has identified. It gets no notifications.
    pub(super) fn embedded(person: Sender, channel: Channel) -> Self {
        let caller =
            Self::new(Role::Approver, crate::platform::own_uid(), None, mpsc::channel(1).0);
        Self { embedded: Some((person, channel)), ..caller }
    }

    /// The person that the peer's credentials stand for, or that its channel named.
    pub(super) fn person(&self) -> Sender {
        match &self.embedded {
            Some((person, _)) => person.clone(),
            None => crate::home::local_sender(self.uid),
        }
    }

    /// Whether it came through a guest's socket.
    pub(super) fn is_guest(&self) -> bool {
        matches!(self.role, Role::Guest(_))
    }

    /// A sender that it names, as the ledger knows that sender: a guest's get its name in front.
    pub(super) fn scoped(&self, sender: Sender) -> Sender {
        match &self.role {
            Role::Guest(name) if !self.may_see(&sender) => Sender::new(format!("{name}:{sender}")),
            _ => sender,
        }
    }

    /// Whether it may know of this sender's requests. A guest may know only of its own.
    pub(super) fn may_see(&self, sender: &Sender) -> bool {
        match &self.role {
            Role::Guest(name) => {
                sender.as_str().split_once(':').is_some_and(|(prefix, _)| prefix == &**name)
            }
            Role::Agent | Role::Approver => true,
        }
    }

    /// Refuses a process that an agent host started, or one of which that cannot be told.
    pub(super) fn check_not_an_agent(&self, state: &State) -> Result<(), RpcError> {
        let is_unknown =
            self.embedded.is_none() && self.lineage.is_empty() && !state.hosts.is_empty();
        if self.role != Role::Approver
            || is_unknown
            || self.lineage.iter().any(|id| state.hosts.contains(id))
        {
            let message = "a process that an agent started cannot do this: use a terminal of your own, \
                           and run `myclaw watch` there to answer cards";
            return Err(RpcError::new(ErrorKind::Guarded, message));
        }
        Ok(())
    }

    /// Sends a notification without waiting. Says whether it went: the peer may be gone, or not reading.
    pub(super) fn notify(&self, params: &impl Notification) -> bool {
        self.outbox.try_send(notification(params)).is_ok()
    }

    /// Whether the connection has ended.
    pub(super) fn is_gone(&self) -> bool {
        self.outbox.is_closed()
    }

    /// Waits for the connection to end.
    pub(super) async fn gone(&self) {
        self.outbox.closed().await;
    }
}
