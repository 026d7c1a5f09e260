//! The daemon's side of the channels that run inside it.

use std::sync::{Arc, OnceLock};

use serde_json::Value;
use tokio::sync::{broadcast, watch};

use super::{Caller, DaemonHandle, Engine, Router};
use crate::approval::telegram::{Person, Telegram, TelegramEvent};
use crate::approval::{
    Card, Channel, Command, Entry, Event, Millis, Pending, Refusal, RequestId, Sender,
};
use crate::config::{Config, ShipConfig, TelegramConfig};
use crate::home::Home;
use crate::protocol::{
    Approver, ChannelStatus, ErrorKind, Invitation, Later, Notice, PairParams, Pairing,
    PeopleParams, Preview, Queue, Queued, RequestOutcome, RpcError, TelegramRecords, UnpairParams,
};

/// What the daemon keeps for those channels.
pub(super) struct Shared {
    telegram: watch::Sender<Telegram>,
    telegram_config: watch::Sender<TelegramConfig>,
    pub ship_config: watch::Sender<ShipConfig>,
    pairing: OnceLock<Arc<dyn Pairing>>,
}

impl Shared {
    pub(super) fn new(telegram: Telegram, config: &Config) -> Self {
        Self {
            telegram: watch::Sender::new(telegram),
            telegram_config: watch::Sender::new(config.telegram.clone()),
            ship_config: watch::Sender::new(config.ship.clone()),
            pairing: OnceLock::new(),
        }
    }

    /// Takes in a commit, before anybody is told of it.
    pub(super) fn apply(&self, entries: &[Entry]) {
        self.telegram.send_if_modified(|telegram| {
            entries.iter().for_each(|entry| telegram.apply(entry.at, &entry.event));
            entries.iter().any(|entry| {
                use TelegramEvent::{Paired, Unpaired};
                matches!(entry.event, Event::Telegram(Paired { .. } | Unpaired { .. }))
            })
        });
    }

    pub(super) fn configure(&self, config: &Config) {
        self.telegram_config.send_replace(config.telegram.clone());
        self.ship_config.send_if_modified(|it| std::mem::replace(it, config.ship.clone()) != *it);
    }
}

/// What `cli` gets from a daemon that is starting, to wire channels to it.
pub struct Embedding(pub(super) DaemonHandle);

impl Embedding {
    /// The home that is served.
    pub fn home(&self) -> &Home {
        self.0.home()
    }

    /// The interface for one channel. Its answers are recorded as given there.
    pub fn approver(&self, channel: Channel) -> Arc<dyn Approver> {
        Arc::new(Embedded { daemon: self.0.clone(), channel })
    }

    /// Telegram's part of the ledger.
    pub fn telegram_records(&self) -> Arc<dyn TelegramRecords> {
        Arc::new(Embedded { daemon: self.0.clone(), channel: Channel::Telegram })
    }

    /// The `[telegram]` table in force.
    pub fn telegram_config(&self) -> watch::Receiver<TelegramConfig> {
        self.0.embedded().telegram_config.subscribe()
    }

    /// Has `pairing` answer `telegram_pair`.
    pub fn serve_pairing(self, pairing: Arc<dyn Pairing>) {
        self.0.embedded().pairing.get_or_init(|| pairing);
    }
}

struct Embedded {
    daemon: DaemonHandle,
    channel: Channel,
}

impl Embedded {
    fn job<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Engine) -> Result<T, RpcError> + Send + 'static,
    ) -> Later<T> {
        let daemon = self.daemon.clone();
        Box::pin(async move { daemon.call(job).await })
    }
}

impl Approver for Embedded {
    fn call_by_name(&self, person: &Sender, method: &'static str, params: Value) -> Later<Value> {
        let caller = Arc::new(Caller::embedded(person.clone(), self.channel));
        let daemon = self.daemon.clone();
        let params = serde_json::value::to_raw_value(&params).map_err(RpcError::internal);
        Box::pin(async move { daemon.dispatch(&caller, method, params?).await })
    }

    fn queue(&self) -> Later<Queue> {
        let (own_prefix, is_watched) =
            (format!("{}:", self.channel), *self.daemon.watchers().borrow() > 0);
        self.job(move |engine| {
            let (state, now) = (engine.state(), engine.now());
            let queued = |pending: &Pending| Queued {
                request_id: pending.request.request_id,
                sender: pending.request.sender.clone(),
                channel: pending.request.channel,
                age: now.since(pending.asked),
                time_left: now.until(pending.deadline()),
                needs_person: state.batches.covering(&pending.request, now).is_none(),
                is_shown_elsewhere: (engine.viewers(pending.request.request_id))
                    .any(|viewer| !viewer.as_str().starts_with(&own_prefix)),
            };
            Ok(Queue { now, requests: state.pending.values().map(queued).collect(), is_watched })
        })
    }

    fn outcome(&self, request_id: RequestId) -> Later<RequestOutcome> {
        self.job(move |engine| {
            let case = engine.state().history.case(request_id);
            let sender = case.ok_or(Refusal::Unknown(request_id))?.sender().clone();
            let has_ended = !engine.state().pending.contains_key(&request_id);
            let approval = has_ended.then(|| engine.approval(request_id)).transpose()?;
            Ok(RequestOutcome { sender, approval })
        })
    }

    fn preview(&self, request_id: RequestId) -> Later<Preview> {
        let unknown = move || RpcError::from(Refusal::Unknown(request_id));
        let seq = self.job(move |engine| {
            Ok(engine.state().history.case(request_id).ok_or_else(unknown)?.asked_seq())
        });
        let daemon = self.daemon.clone();
        Box::pin(async move {
            let seq = seq.await?;
            let read = move |daemon: &DaemonHandle| {
                let Event::Pending(request) = daemon.entry(seq)?.event else {
                    return Err(unknown());
                };
                let details = daemon.details(seq)?;
                let card =
                    Card::new(&request, &details, &daemon.config().settings, None, Millis(0));
                Ok(Preview { headline: details.headline(&request), card })
            };
            daemon.blocking(read).await
        })
    }

    fn notices(&self) -> broadcast::Receiver<Notice> {
        self.daemon.notices()
    }

    fn set_status(&self, status: ChannelStatus) {
        self.daemon.set_channel_status(self.channel.as_str(), status);
    }
}

impl TelegramRecords for Embedded {
    fn projection(&self) -> watch::Receiver<Telegram> {
        self.daemon.embedded().telegram.subscribe()
    }

    fn record(&self, events: Vec<TelegramEvent>) -> Later<()> {
        self.daemon.submit(|engine| {
            events.into_iter().for_each(|event| engine.record(Event::Telegram(event)));
        });
        self.job(|_| Ok(()))
    }
}

pub(super) fn add_methods(router: &mut Router) {
    router.add(pair).add(unpair).add(async |daemon: DaemonHandle, _, _: PeopleParams| {
        Ok(daemon.embedded().telegram.borrow().people().to_vec())
    });
}

async fn pair(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: PairParams,
) -> Result<Invitation, RpcError> {
    let by = caller.person();
    daemon.call(move |engine| caller.check_not_an_agent(engine.state())).await?;
    // The person may have just corrected the address or the proxy.
    daemon.config();
    let pairing = daemon.embedded().pairing.get().cloned().ok_or_else(RpcError::stopping)?;
    pairing.invite(by, params).await
}

async fn unpair(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: UnpairParams,
) -> Result<Person, RpcError> {
    let found = daemon.embedded().telegram.borrow().find(params.who.as_deref()).cloned();
    let job = move |engine: &mut Engine| {
        caller.check_not_an_agent(engine.state())?;
        let person = found.map_err(|why| RpcError::new(ErrorKind::NotPaired, why))?;
        let (user_id, sender, by) = (person.user_id, person.sender.clone(), caller.person());
        // A phone is unpaired when it is lost, and what it has opened must not go on granting.
        let opened = engine.state().batches.iter().filter(|batch| batch.terms.granter == sender);
        for prefix in opened.map(|batch| batch.terms.batch_id.to_string()).collect::<Vec<_>>() {
            engine.run(&Command::Revoke { prefix, sender: None, by: by.clone() })?;
        }
        engine.record(Event::Telegram(TelegramEvent::Unpaired { user_id, sender, by }));
        Ok(person)
    };
    daemon.call(job).await
}
