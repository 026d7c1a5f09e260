//! Keeps the cards in the chats in step with the ledger.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{broadcast, watch};

use super::bot::Bot;
use super::{delivery, routing};
use crate::approval::RequestId;
use crate::approval::telegram::{Person, Telegram};
use crate::platform::lock;
use crate::protocol::{Notice, Queue, Queued, RpcError};

/// How often to look while a request is pending, since its age decides who gets it.
const PENDING_CHECK: Duration = Duration::from_millis(250);
/// However many requests arrive, the writer is asked no more often than this.
const ROUND_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Dispatcher {
    bot: Arc<Bot>,
    notices: broadcast::Receiver<Notice>,
    projection: watch::Receiver<Telegram>,
    /// The requests that were pending while a terminal watched. That they were shown there does
    /// not mean that a prompt still shows them.
    watched: HashSet<RequestId>,
    is_idle: bool,
}

impl Dispatcher {
    /// Takes up the cards that are still in the chats, and sends those that are due.
    pub(super) async fn start(bot: &Arc<Bot>) -> Result<Self, RpcError> {
        let (approver, projection) = (&bot.service.approver, bot.service.projection.clone());
        let notices = approver.notices();
        // This waits for what an earlier bot recorded last.
        bot.service.records.record(Vec::new()).await?;
        let posted = projection.borrow().cards().clone();
        for ((user_id, request_id), posted) in posted {
            if let Ok(outcome) = approver.outcome(request_id).await {
                delivery::resume(bot, (user_id, request_id), outcome.sender, posted);
            }
        }
        let mut dispatcher =
            Self { bot: bot.clone(), notices, projection, watched: HashSet::new(), is_idle: false };
        dispatcher.round().await?;
        Ok(dispatcher)
    }

    pub(super) async fn run(mut self) -> Result<Infallible, RpcError> {
        loop {
            tokio::time::sleep(ROUND_INTERVAL).await;
            let is_idle = self.is_idle;
            tokio::select! {
                () = self.bot.routing_changed.notified() => {}
                Ok(()) = self.projection.changed() => {}
                () = tokio::time::sleep(PENDING_CHECK), if !is_idle => {}
                () = news(&mut self.notices, is_idle) => {}
            }
            // The round sees all that the notices so far tell of.
            self.notices = self.notices.resubscribe();
            self.round().await?;
        }
    }

    async fn round(&mut self) -> Result<(), RpcError> {
        let queue = self.bot.service.approver.queue().await?;
        let people = self.projection.borrow_and_update().people().to_vec();
        let pending: HashSet<_> = queue.requests.iter().map(|request| request.request_id).collect();
        self.bot.health.set_people(&people);
        self.is_idle = pending.is_empty() || people.is_empty();
        for (&(user_id, request_id), card) in lock(&self.bot.cards).iter() {
            let is_paired = card.person.as_ref().is_some_and(|person| people.contains(person));
            if !is_paired || !pending.contains(&request_id) {
                tracing::debug!(user_id, %request_id, "a Telegram card ends");
                card.end();
            }
        }
        self.watched.retain(|request_id| pending.contains(request_id));
        if queue.is_watched {
            self.watched.extend(pending);
        }
        people.iter().for_each(|person| self.send_due(person, &queue));
        Ok(())
    }

    fn send_due(&self, person: &Person, queue: &Queue) {
        let owner_after = self.bot.service.config.borrow().owner_after;
        let is_new = |request: &&Queued| {
            let has_prompt =
                request.is_shown_elsewhere && !self.watched.contains(&request.request_id);
            request.needs_person
                && routing::is_due(request, person, queue.is_watched || has_prompt, owner_after)
                && self.bot.card(person.user_id, request.request_id).is_none()
        };
        let open = delivery::senders_in(&self.bot, person.user_id);
        for request in routing::admit(person, open, queue.requests.iter().filter(is_new).collect())
        {
            delivery::begin(&self.bot, person, request.request_id, &request.sender);
        }
    }
}

/// Waits for a notice that can change a chat. While nothing waits, a verdict is a batch's or a rule's.
async fn news(notices: &mut broadcast::Receiver<Notice>, is_idle: bool) {
    while matches!(notices.recv().await, Ok(Notice::Settled(_))) && is_idle {}
}
