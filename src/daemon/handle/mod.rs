//! The daemon's services, for the sockets and for the channels that run inside it.

mod approver;
mod asking;
mod status;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, broadcast, oneshot, watch};

use super::fingerprint::Key;
use super::loaded_config::{Current, LoadedConfig};
use super::open_calls::OpenCalls;
use super::writer::Message;
use super::{Caller, Engine, Role, Router, embedded, methods, undo};
use crate::approval::telegram::Telegram;
use crate::approval::{Command, Details, Entry, RequestDetails, Seq, Timestamp};
use crate::config::ConfigError;
use crate::home::Home;
use crate::ledger::Reader;
use crate::platform::lock;
use crate::protocol::{ChannelStatus, ErrorKind, Notice, RpcError};

/// How far a watcher can fall behind before it is told that it has missed notices.
const NOTICES_MAX: usize = 1024;
/// How many requests are inspected at once. The rest of the pool stays free for approvers.
const INSPECTIONS_MAX: usize = 8;

/// A handle on the running daemon. It is cheap to clone.
#[derive(Clone)]
pub(super) struct DaemonHandle(Arc<Shared>);

struct Shared {
    home: Home,
    router: Router,
    started_at: Timestamp,
    config: Mutex<Current>,
    reader: Reader,
    key: Key,
    open_calls: OpenCalls,
    writer: mpsc::Sender<Message>,
    runtime: Handle,
    inspections: Semaphore,
    notices: broadcast::Sender<Notice>,
    watchers: watch::Sender<usize>,
    channels: Mutex<BTreeMap<String, ChannelStatus>>,
    undo: undo::Service,
    embedded: embedded::Shared,
}

impl DaemonHandle {
    pub(super) fn new(
        home: &Home,
        config: Current,
        reader: Reader,
        telegram: Telegram,
        writer: mpsc::Sender<Message>,
        started_at: Timestamp,
    ) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(Shared {
            home: home.clone(),
            router: methods::router(),
            started_at,
            undo: undo::Service::open(home, config.last_good())?,
            embedded: embedded::Shared::new(telegram, &config.last_good().file),
            config: Mutex::new(config),
            reader,
            key: Key::load(home).map_err(|cause| home.unwritable(cause))?,
            open_calls: OpenCalls::default(),
            writer,
            runtime: Handle::current(),
            inspections: Semaphore::new(INSPECTIONS_MAX),
            notices: broadcast::Sender::new(NOTICES_MAX),
            watchers: watch::Sender::new(0),
            channels: Mutex::default(),
        })))
    }

    /// The home that is served.
    pub(super) fn home(&self) -> &Home {
        &self.0.home
    }

    /// Carries out a call of `caller`.
    pub(super) async fn dispatch(
        &self,
        caller: &Arc<Caller>,
        method: &str,
        params: Box<serde_json::value::RawValue>,
    ) -> Result<serde_json::Value, RpcError> {
        self.0.router.call(self, caller, method, params).await
    }

    /// The undo store, and the executors of running actions.
    pub(super) fn undo(&self) -> &undo::Service {
        &self.0.undo
    }

    pub(super) fn embedded(&self) -> &embedded::Shared {
        &self.0.embedded
    }

    pub(super) fn key(&self) -> &Key {
        &self.0.key
    }

    pub(super) fn open_calls(&self) -> &OpenCalls {
        &self.0.open_calls
    }

    pub(super) fn runtime(&self) -> &Handle {
        &self.0.runtime
    }

    /// Runs `job` on the writer thread, and gives its result once all that it recorded or saw is
    /// on disk. It must be quick: everybody waits while it runs.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Engine) -> Result<T, RpcError> + Send + 'static,
    ) -> Result<T, RpcError> {
        let (reply, result) = oneshot::channel();
        self.submit(move |engine| {
            let result = job(engine);
            engine.after_commit(move || drop(reply.send(result)));
        });
        result.await.map_err(|_| RpcError::stopping())?
    }

    /// Queues `job` for the writer thread. It is dropped if the daemon is stopping.
    pub(super) fn submit(&self, job: impl FnOnce(&mut Engine) + Send + 'static) {
        let _ = self.0.writer.send(Message::Job(Box::new(job)));
    }

    /// Runs `work` on the pool, where it may wait for the disk.
    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, RpcError> + Send + 'static,
    ) -> Result<T, RpcError> {
        let daemon = self.clone();
        let result = tokio::task::spawn_blocking(move || work(&daemon)).await;
        result.map_err(|_| bug())?
    }

    /// Commits what is under way, and ends the daemon.
    pub(super) fn stop(&self) {
        let _ = self.0.writer.send(Message::Stop);
    }

    /// A committed entry. This reads the disk.
    pub(super) fn entry(&self, seq: Seq) -> Result<Entry, RpcError> {
        self.0.reader.entry(seq).map_err(RpcError::internal)
    }

    /// The details of the request recorded at `seq`. This reads the disk.
    pub(super) fn details(&self, seq: Seq) -> Result<Arc<RequestDetails>, RpcError> {
        match self.entry(seq)?.details {
            Some(Details::Request(details)) => Ok(details),
            _ => Err(RpcError::new(ErrorKind::Erased, "the details of this request were erased")),
        }
    }

    /// The rules in force: those of the file as it is now or, if it has a fault, as it last was.
    pub(super) fn config(&self) -> Arc<LoadedConfig> {
        self.refreshed().0
    }

    /// The rules as they were last read, unless they are being read now. It never waits.
    pub(super) fn last_rules(&self) -> Option<Arc<LoadedConfig>> {
        self.0.config.try_lock().ok().map(|current| current.last_good().clone())
    }

    /// The rules in force, and the fault in the file if it has one.
    fn refreshed(&self) -> (Arc<LoadedConfig>, Option<ConfigError>) {
        let mut current = lock(&self.0.config);
        if current.refresh(self.home()) {
            let command = Command::Configure(current.last_good().settings.clone());
            self.submit(move |engine| drop(engine.run(&command)));
            self.embedded().configure(&current.last_good().file);
        }
        current.seen()
    }

    /// Turns away a guest that has been taken out of the configuration.
    pub(super) fn check_welcome(&self, caller: &Caller) -> Result<(), RpcError> {
        match &caller.role {
            Role::Guest(name)
                if !self.config().file.guests.iter().any(|guest| guest.name == **name) =>
            {
                Err(RpcError::new(
                    ErrorKind::NotOwner,
                    "this guest socket has been closed: ask its owner",
                ))
            }
            _ => Ok(()),
        }
    }

    /// The notices from here on. Each is sent after its commit.
    pub(super) fn notices(&self) -> broadcast::Receiver<Notice> {
        self.0.notices.subscribe()
    }

    /// Sends a notice, which is only made if somebody listens.
    pub(super) fn broadcast(&self, notice: impl FnOnce() -> Option<Notice>) {
        if let Some(notice) = (self.0.notices.receiver_count() > 0).then(notice).flatten() {
            let _ = self.0.notices.send(notice);
        }
    }

    /// How many local approvers are watching, and news of each change.
    pub(super) fn watchers(&self) -> watch::Receiver<usize> {
        self.0.watchers.subscribe()
    }

    pub(super) fn watcher(&self) -> Watcher {
        self.0.watchers.send_modify(|count| *count += 1);
        Watcher {
            count: self.0.watchers.clone(),
            is_subscribed: false.into(),
            has_left: false.into(),
        }
    }

    /// Says how a channel inside the daemon is doing.
    pub(super) fn set_channel_status(&self, name: &str, status: ChannelStatus) {
        lock(&self.0.channels).insert(name.to_owned(), status);
    }

    /// Whether a new card would reach anybody.
    pub(super) fn is_attended(&self) -> bool {
        *self.0.watchers.borrow() > 0
            || lock(&self.0.channels).values().any(|channel| channel.reachable)
    }
}

fn bug() -> RpcError {
    RpcError::internal("myclaw met a bug, and has granted nothing for it: see daemon.log")
}

/// A connection's place among the watchers.
pub(super) struct Watcher {
    count: watch::Sender<usize>,
    is_subscribed: AtomicBool,
    has_left: AtomicBool,
}

impl Watcher {
    /// Says whether this is the connection's first call for notices.
    pub(super) fn subscribe(&self) -> bool {
        !self.is_subscribed.swap(true, Ordering::Relaxed)
    }

    pub(super) fn leave(&self) {
        if !self.has_left.swap(true, Ordering::Relaxed) {
            self.count.send_modify(|count| *count -= 1);
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.leave();
    }
}
