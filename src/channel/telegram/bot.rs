//! The channel under one token and one address. Nothing here outlives a change of either.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, Semaphore, watch};

use super::api::{Api, Identity, backoff};
use super::buttons::Handle;
use super::chat::Chat;
use super::delivery::OpenCard;
use super::dispatch::Dispatcher;
use super::health::{Health, Link};
use super::network::Network;
use super::press::Grant;
use super::token::Token;
use super::{Service, checkpoint, poll};
use crate::approval::RequestId;
use crate::approval::telegram::{Person, TelegramEvent, UserId};
use crate::platform::lock;
use crate::protocol::{Method, RpcError, UndoParams};

/// How many presses are acknowledged at once. Strangers have fewer places, and their own.
const TOASTS_MAX: usize = 64;
const STRANGER_TOASTS_MAX: usize = 8;

pub(super) struct Bot {
    pub service: Arc<Service>,
    pub api: Arc<Api>,
    pub id: UserId,
    pub username: String,
    pub health: Arc<Health>,
    /// The cards that are in a chat or on their way there.
    pub cards: Mutex<BTreeMap<(UserId, RequestId), Arc<OpenCard>>>,
    /// The call that a yes to each person's latest question from undo would make.
    pub questions: Mutex<HashMap<UserId, (Person, Handle, UndoParams)>>,
    /// The word that each person was last asked to type, and what it would grant.
    pub awaited_words: Mutex<HashMap<UserId, (String, Grant)>>,
    pub toasts: Semaphore,
    pub stranger_toasts: Arc<Semaphore>,
    /// Something has changed that bears on who gets which card.
    pub routing_changed: Notify,
    chats: Mutex<HashMap<UserId, Arc<Chat>>>,
    alive: watch::Receiver<()>,
}

/// Serves until this is dropped, or says why it cannot.
pub(super) async fn serve(service: &Arc<Service>, token: Token, network: Network) -> Link {
    let health = Arc::new(Health::new(service.approver.clone()));
    let (_alive, alive) = watch::channel(());
    let serving = async {
        health.set_people(service.projection.borrow().people());
        let (api, Identity { id, username }) = connect(&token, &network, &health).await;
        let bot = Arc::new(Bot {
            service: service.clone(),
            id,
            username,
            api: Arc::new(api),
            health,
            cards: Mutex::default(),
            questions: Mutex::default(),
            awaited_words: Mutex::default(),
            toasts: Semaphore::new(TOASTS_MAX),
            stranger_toasts: Arc::new(Semaphore::new(STRANGER_TOASTS_MAX)),
            routing_changed: Notify::new(),
            chats: Mutex::default(),
            alive,
        });
        // A reply that came while no daemon ran has to find its card.
        let dispatcher = Dispatcher::start(&bot).await?;
        tokio::try_join!(dispatcher.run(), poll::run(&bot), checkpoint::run(&bot))
    };
    let Err(error): Result<_, RpcError> = serving.await;
    Link::Unusable(error.message)
}

/// Each try reads the certificates afresh, so that one which is added meanwhile counts.
async fn connect(token: &Token, network: &Network, health: &Health) -> (Api, Identity) {
    let mut failures = 0;
    loop {
        match Api::connect(token.clone(), network.clone()).await {
            Ok(connected) => return connected,
            Err(failure) => {
                let wait = backoff(&failure, failures);
                health.set_link(Link::Failing(failure));
                tokio::time::sleep(wait).await;
                failures = failures.saturating_add(1);
            }
        }
    }
}

impl Bot {
    /// Calls one of the daemon's methods for `person`.
    pub(super) async fn call<M: Method>(
        &self,
        person: &Person,
        params: M,
    ) -> Result<M::Output, RpcError> {
        self.service.approver.call(&person.sender, params).await
    }

    /// The paired person with this number.
    pub(super) fn person(&self, user_id: UserId) -> Option<Person> {
        self.service.projection.borrow().person(user_id).cloned()
    }

    pub(super) fn chat(&self, user_id: UserId) -> Arc<Chat> {
        let new = || Arc::new(Chat::new(user_id, self.api.clone(), self.health.clone()));
        lock(&self.chats).entry(user_id).or_insert_with(new).clone()
    }

    /// Tries again now in every chat that an outage holds up.
    pub(super) fn revive_chats(&self) {
        lock(&self.chats).values().for_each(|chat| chat.revive());
    }

    pub(super) fn card(&self, user_id: UserId, request_id: RequestId) -> Option<Arc<OpenCard>> {
        lock(&self.cards).get(&(user_id, request_id)).cloned()
    }

    /// Runs `work` beside the rest, for no longer than the bot.
    pub(super) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let mut alive = self.alive.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = alive.changed() => {}
                () = work => {}
            }
        });
    }

    /// Records an event, without waiting for the commit.
    pub(super) fn record(&self, event: TelegramEvent) {
        drop(self.service.records.record(vec![event]));
    }
}
