//! The channel under one token and one address. Nothing here outlives a change of either.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use tokio::sync::{Semaphore, watch};

use super::api::{Api, Bot, backoff};
use super::attend::Slot;
use super::buttons::Handle;
use super::chat::Chat;
use super::dispatch::Dispatcher;
use super::health::{Health, Link};
use super::token::Token;
use super::{anchor, lock, poll};
use crate::approval::telegram::{Person, TelegramEvent, UserId};
use crate::approval::{Event, RequestId};
use crate::daemon::Broker;
use crate::protocol::RpcError;
use crate::protocol::UndoParams;

/// How many presses are acknowledged at once. Strangers have fewer places, and their own.
const TOASTS_MAX: usize = 64;
const STRANGER_TOASTS_MAX: usize = 8;

pub struct Session {
    pub broker: Broker,
    pub api: Arc<Api>,
    pub bot: Bot,
    pub health: Arc<Health>,
    /// The cards that are in a chat or on their way there.
    pub slots: Mutex<BTreeMap<(UserId, RequestId), Arc<Slot>>>,
    /// The call that a yes to each person's latest question from undo would make.
    pub questions: Mutex<HashMap<UserId, (Person, Handle, UndoParams)>>,
    pub toasts: Semaphore,
    pub stranger_toasts: Arc<Semaphore>,
    chats: Mutex<HashMap<UserId, Arc<Chat>>>,
    alive: watch::Receiver<()>,
}

/// Serves until this is dropped, or says why it cannot.
pub async fn serve(broker: &Broker, token: Token, url: &str) -> Link {
    let api = match Api::new(token, url) {
        Ok(api) => Arc::new(api),
        Err(failure) => return Link::Failing(failure),
    };
    let health = Arc::new(Health::new(broker));
    let (_alive, alive) = watch::channel(());
    let serving = async {
        health.set_people(&people(broker).await?);
        let session = Arc::new(Session {
            broker: broker.clone(),
            bot: introduce(&api, &health).await,
            api,
            health,
            slots: Mutex::default(),
            questions: Mutex::default(),
            toasts: Semaphore::new(TOASTS_MAX),
            stranger_toasts: Arc::new(Semaphore::new(STRANGER_TOASTS_MAX)),
            chats: Mutex::default(),
            alive,
        });
        // A reply that came while no daemon ran has to find its card.
        let mut dispatcher = Dispatcher::new(&session);
        dispatcher.round().await?;
        tokio::try_join!(dispatcher.run(), poll::run(&session), anchor::run(&session))
    };
    let Err(error): Result<_, RpcError> = serving.await;
    Link::Unusable(error.message)
}

async fn introduce(api: &Api, health: &Health) -> Bot {
    let mut failures = 0;
    loop {
        match api.bot().await {
            Ok(bot) => return bot,
            Err(failure) => {
                let wait = backoff(&failure, failures);
                health.set_link(Link::Failing(failure));
                tokio::time::sleep(wait).await;
                failures = failures.saturating_add(1);
            }
        }
    }
}

/// Everybody who is paired now.
pub async fn people(broker: &Broker) -> Result<Vec<Person>, RpcError> {
    broker.call(|engine| Ok(engine.state().telegram.people().to_vec())).await
}

impl Session {
    pub fn chat(&self, user_id: UserId) -> Arc<Chat> {
        let new = || Arc::new(Chat::new(user_id, self.api.clone(), self.health.clone()));
        lock(&self.chats).entry(user_id).or_insert_with(new).clone()
    }

    /// Tries again now in every chat that an outage holds up.
    pub fn revive_chats(&self) {
        lock(&self.chats).values().for_each(|chat| chat.revive());
    }

    pub fn slot(&self, user_id: UserId, request_id: RequestId) -> Option<Arc<Slot>> {
        lock(&self.slots).get(&(user_id, request_id)).cloned()
    }

    /// Runs `work` beside the rest, for no longer than the session.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let mut alive = self.alive.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = alive.changed() => {}
                () = work => {}
            }
        });
    }

    /// Records an event. Any later job of the writer sees it.
    pub fn record(&self, event: TelegramEvent) {
        self.broker.submit(|engine| engine.record(Event::Telegram(event)));
    }

    /// Has the dispatcher look again.
    pub fn reroute(&self) {
        self.broker.telegram().routing_changed.notify_one();
    }
}
