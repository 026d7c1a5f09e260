//! Keeps the cards in the chats in step with the ledger.

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{broadcast, watch};

use super::attend;
use super::lock;
use super::routing::{Waiting, admit};
use super::session::Session;
use crate::approval::telegram::{Person, Posted, UserId};
use crate::approval::{RequestId, Sender};
use crate::daemon::Engine;
use crate::protocol::{Notice, RpcError};

/// How often to look while a request is pending, since its age decides who gets it.
const PENDING_CHECK: Duration = Duration::from_millis(250);
/// However many requests arrive, the writer is asked no more often than this.
const ROUND_INTERVAL: Duration = Duration::from_millis(20);

/// What the ledger and the desk say at one moment.
struct View {
    people: Vec<Person>,
    /// With `has_terminal` set where a terminal has been shown the card.
    waiting: Vec<Waiting>,
    pending: HashSet<RequestId>,
    posted: BTreeMap<(UserId, RequestId), (Sender, Posted)>,
}

impl View {
    fn of(engine: &Engine) -> Self {
        let state = engine.state();
        let is_local = |viewer: &Sender| !viewer.as_str().starts_with("telegram:");
        let waiting = engine.cards().map(|pending| Waiting {
            request_id: pending.request.request_id,
            sender: pending.request.sender.clone(),
            channel: pending.request.channel,
            age: engine.now().since(pending.asked),
            has_terminal: engine.viewers(pending.request.request_id).any(is_local),
        });
        let posted = state.telegram.cards().iter().filter_map(|(key, posted)| {
            Some((*key, (state.history.case(key.1)?.sender().clone(), posted.clone())))
        });
        Self {
            people: state.telegram.people().to_vec(),
            waiting: waiting.collect(),
            pending: state.pending.keys().copied().collect(),
            posted: posted.collect(),
        }
    }
}

pub struct Dispatcher {
    session: Arc<Session>,
    notices: broadcast::Receiver<Notice>,
    watchers: watch::Receiver<usize>,
    /// The requests that were pending while a terminal watched. That they were shown there does
    /// not mean that a prompt still shows them.
    watched: HashSet<RequestId>,
    has_resumed: bool,
    is_idle: bool,
}

impl Dispatcher {
    pub fn new(session: &Arc<Session>) -> Self {
        Self {
            session: session.clone(),
            notices: session.broker.notices(),
            watchers: session.broker.watchers(),
            watched: HashSet::new(),
            has_resumed: false,
            is_idle: false,
        }
    }

    pub async fn run(mut self) -> Result<Infallible, RpcError> {
        loop {
            tokio::time::sleep(ROUND_INTERVAL).await;
            let is_idle = self.is_idle;
            tokio::select! {
                () = self.session.broker.telegram().routing_changed.notified() => {}
                () = tokio::time::sleep(PENDING_CHECK), if !is_idle => {}
                () = news(&mut self.notices, is_idle) => {}
            }
            // The round sees all that the notices so far tell of.
            self.notices = self.notices.resubscribe();
            self.round().await?;
        }
    }

    pub async fn round(&mut self) -> Result<(), RpcError> {
        let mut view = self.session.broker.call(|engine| Ok(View::of(engine))).await?;
        self.session.health.set_people(&view.people);
        self.is_idle = view.pending.is_empty() || view.people.is_empty();
        self.find_terminals(&mut view);
        if !std::mem::replace(&mut self.has_resumed, true) {
            for (key, (sender, posted)) in std::mem::take(&mut view.posted) {
                let person = view.people.iter().find(|person| person.user_id == key.0);
                attend::resume(&self.session, key, person, sender, posted);
            }
        }
        for (&(user_id, request_id), slot) in lock(&self.session.slots).iter() {
            let is_paired = slot.person.as_ref().is_some_and(|person| view.people.contains(person));
            if !is_paired || !view.pending.contains(&request_id) {
                tracing::debug!(user_id, %request_id, "a Telegram card ends");
                slot.end();
            }
        }
        view.people.iter().for_each(|person| self.deal(person, &view.waiting));
        Ok(())
    }

    fn find_terminals(&mut self, view: &mut View) {
        let is_watched = *self.watchers.borrow() > 0;
        self.watched.retain(|request_id| view.pending.contains(request_id));
        for waiting in &mut view.waiting {
            if is_watched {
                self.watched.insert(waiting.request_id);
            }
            waiting.has_terminal =
                is_watched || waiting.has_terminal && !self.watched.contains(&waiting.request_id);
        }
    }

    fn deal(&self, person: &Person, waiting: &[Waiting]) {
        if waiting.is_empty() {
            return;
        }
        let owner_after = self.session.broker.rules().config.telegram.owner_after;
        let is_new = |request: &&Waiting| {
            request.is_due_to(person, owner_after)
                && self.session.slot(person.user_id, request.request_id).is_none()
        };
        let open = attend::senders_in(&self.session, person.user_id);
        for request in admit(person, open, waiting.iter().filter(is_new).collect()) {
            attend::begin(&self.session, person, request.request_id, &request.sender);
        }
    }
}

/// Waits for a notice that can change a chat. While nothing waits, a verdict is a batch's or a rule's.
async fn news(notices: &mut broadcast::Receiver<Notice>, is_idle: bool) {
    while matches!(notices.recv().await, Ok(Notice::Settled(_))) && is_idle {}
}
