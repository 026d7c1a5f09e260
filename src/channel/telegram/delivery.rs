//! The life of one card in one chat: delivered, unlocked after its pause, and closed.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::bot::Bot;
use super::buttons::{Handle, Keyboard, Place};
use super::card::{self, Pages};
use super::chat::{Chat, Unsent, Write};
use super::pace::Priority;
use super::{now, routing};
use crate::approval::telegram::{MessageId, Person, Posted, TelegramEvent, UserId};
use crate::approval::{Card, RequestId, Sender};
use crate::platform::lock;
use crate::protocol::{ErrorKind, RequestOutcome, ShowParams, Shown};

/// The daemon counts the pause in whole milliseconds, on another clock.
const PAUSE_MARGIN: Duration = Duration::from_millis(5);

/// What a card's task shares with those that handle presses and replies.
pub(super) struct OpenCard {
    /// Who has the card, unless they were unpaired before the bot was started.
    pub person: Option<Person>,
    sender: Sender,
    pub messages: Mutex<Vec<MessageId>>,
    pub offer: Mutex<Option<Offer>>,
    is_over: watch::Sender<bool>,
    again: Notify,
}

/// The terms on which a card can be answered now.
#[derive(Clone)]
pub(super) struct Offer {
    pub ticket: String,
    pub confirm_word: Option<String>,
    pub unconfined_word: Option<String>,
    /// When the pause ends, once it has begun.
    pub unlocks_at: Option<Instant>,
    /// What the approving buttons carry, once the pause is over.
    pub handle: Option<Handle>,
}

impl OpenCard {
    /// Has the card closed.
    pub(super) fn end(&self) {
        self.is_over.send_replace(true);
    }

    /// Voids the card's approving buttons, and has it shown afresh, with a new pause.
    pub(super) fn show_again(&self) {
        *lock(&self.offer) = None;
        self.again.notify_one();
    }

    async fn ended(&self) {
        let _ = self.is_over.subscribe().wait_for(|is_over| *is_over).await;
    }

    fn offer(&self, shown: &Shown, unlocks_at: Option<Instant>, handle: Option<Handle>) {
        let ticket = shown.ticket.clone();
        let (confirm_word, unconfined_word) =
            (shown.confirm_word.clone(), shown.unconfined_word.clone());
        *lock(&self.offer) =
            Some(Offer { ticket, confirm_word, unconfined_word, unlocks_at, handle });
    }
}

/// The sender of each card in a chat.
pub(super) fn senders_in(bot: &Bot, user_id: UserId) -> Vec<Sender> {
    let cards = lock(&bot.cards);
    let own = cards.iter().filter(|((user, _), _)| *user == user_id);
    own.map(|(_, card)| card.sender.clone()).collect()
}

/// Sends a request's card to a person who has none of it.
pub(super) fn begin(bot: &Arc<Bot>, person: &Person, request_id: RequestId, sender: &Sender) {
    start(bot, (person.user_id, request_id), Some(person), sender.clone(), Vec::new());
}

/// Takes up a card that the ledger says is in a chat.
pub(super) fn resume(
    bot: &Arc<Bot>,
    (user_id, request_id): (UserId, RequestId),
    sender: Sender,
    posted: Posted,
) {
    if posted.bot_id == bot.id {
        let person = bot.person(user_id).filter(|person| person.answers_for(&sender));
        start(bot, (user_id, request_id), person.as_ref(), sender, posted.message_ids);
    } else {
        bot.record(TelegramEvent::CardClosed { request_id, user_id });
    }
}

fn start(
    bot: &Arc<Bot>,
    (user_id, request_id): (UserId, RequestId),
    person: Option<&Person>,
    sender: Sender,
    messages: Vec<MessageId>,
) {
    let open = senders_in(bot, user_id);
    let priority =
        person.map_or(Priority::Close, |person| routing::priority(person, &open, &sender));
    let is_recorded = !messages.is_empty();
    let card = Arc::new(OpenCard {
        person: person.cloned(),
        sender,
        messages: Mutex::new(messages),
        offer: Mutex::default(),
        is_over: watch::Sender::new(false),
        again: Notify::new(),
    });
    lock(&bot.cards).insert((user_id, request_id), card.clone());
    let delivery = Delivery {
        bot: bot.clone(),
        chat: bot.chat(user_id),
        card,
        user_id,
        request_id,
        priority,
        is_recorded,
        last_body: None,
    };
    bot.spawn(delivery.run());
}

struct Delivery {
    bot: Arc<Bot>,
    chat: Arc<Chat>,
    card: Arc<OpenCard>,
    user_id: UserId,
    request_id: RequestId,
    priority: Priority,
    /// Whether the ledger has a `card_sent` for it.
    is_recorded: bool,
    /// What its last message says, if that was written since the bot was started.
    last_body: Option<String>,
}

impl Delivery {
    async fn run(mut self) {
        let card = self.card.clone();
        while let Some(person) = &card.person {
            // A card that cannot be shown cannot be approved here, and waits like any other.
            let _ = self.present(person).await;
            tokio::select! {
                biased;
                () = card.ended() => break,
                () = card.again.notified() => {}
            }
        }
        *lock(&card.offer) = None;
        self.close().await;
        let Self { bot, user_id, request_id, .. } = &self;
        if self.is_recorded {
            bot.record(TelegramEvent::CardClosed { request_id: *request_id, user_id: *user_id });
        }
        lock(&bot.cards).remove(&(*user_id, *request_id));
        bot.routing_changed.notify_one();
    }

    async fn show(&self, person: &Person) -> Result<Shown, Unsent> {
        let shown = self.bot.call(person, ShowParams { request_id: self.request_id }).await;
        shown.map_err(|_| Unsent::Dropped)
    }

    async fn present(&mut self, person: &Person) -> Result<(), Unsent> {
        let mut draft = self.show(person).await?;
        let place =
            if draft.confirm_word.is_some() { self.chat.next_place() } else { Place::Below };
        let shown = loop {
            self.card.offer(&draft, None, None);
            if !self.deliver(&draft, place).await? {
                return Ok(());
            }
            // The pause counts from the ticket, so the one that can approve is taken only now.
            let shown = self.show(person).await?;
            if shown.tutor == draft.tutor {
                break shown;
            }
            draft = shown;
        };
        let unlocks_at = Instant::now() + shown.pause_ms.into() + PAUSE_MARGIN;
        self.card.offer(&shown, Some(unlocks_at), None);
        tokio::select! {
            () = self.card.ended() => return Ok(()),
            () = tokio::time::sleep_until(unlocks_at) => {}
        }
        let handle = Handle::random();
        let keyboard = Keyboard::armed(&shown, place, &handle);
        self.card.offer(&shown, Some(unlocks_at), Some(handle));
        let message_id = lock(&self.card.messages).last().copied().ok_or(Unsent::Gone)?;
        self.write(|| Write::Buttons { message_id, keyboard: keyboard.clone() }).await.map(drop)
    }

    async fn write(&self, compose: impl Fn() -> Write) -> Result<Option<MessageId>, Unsent> {
        self.chat.write(self.priority, self.card.ended(), compose).await
    }

    /// Puts the card in the chat, locked, in its old messages if it can. Says whether it is whole.
    async fn deliver(&mut self, shown: &Shown, place: Place) -> Result<bool, Unsent> {
        let deadline = now() + shown.card.time_left_ms;
        let pages = self.lay_out(shown.card.clone()).await?;
        let buttons = match pages.is_whole {
            true => Keyboard::waiting(shown, place),
            false => Keyboard::deny_only(shown),
        };
        let page = |index| {
            let keyboard =
                if index + 1 == pages.len() { buttons.clone() } else { Keyboard::default() };
            (pages.waiting(index, deadline, now()), keyboard)
        };
        match self.rewrite(pages.len(), &page).await {
            Err(Unsent::Gone) => self.send(pages.len(), &page).await?,
            result => result?,
        }
        self.last_body = Some(pages.last_body().to_owned());
        Ok(pages.is_whole)
    }

    async fn rewrite(
        &self,
        count: usize,
        page: &impl Fn(usize) -> (String, Keyboard),
    ) -> Result<(), Unsent> {
        let messages = lock(&self.card.messages).clone();
        if messages.len() != count {
            return Err(Unsent::Gone);
        }
        for (index, message_id) in messages.into_iter().enumerate() {
            let edit = || {
                let (html, keyboard) = page(index);
                Write::Edit { message_id, html, keyboard }
            };
            self.write(edit).await?;
        }
        Ok(())
    }

    async fn send(
        &mut self,
        count: usize,
        page: &impl Fn(usize) -> (String, Keyboard),
    ) -> Result<(), Unsent> {
        self.finish_with(card::retired(self.request_id, "Its card follows anew.")).await;
        lock(&self.card.messages).clear();
        self.last_body = Some(String::new());
        for index in 0..count {
            let send = || {
                let (html, keyboard) = page(index);
                Write::Send { html, keyboard, is_silent: index > 0 }
            };
            let message_id = self.write(send).await?.ok_or(Unsent::Dropped)?;
            lock(&self.card.messages).push(message_id);
        }
        self.is_recorded = true;
        self.bot.record(TelegramEvent::CardSent {
            request_id: self.request_id,
            user_id: self.user_id,
            bot_id: self.bot.id,
            message_ids: lock(&self.card.messages).clone(),
        });
        Ok(())
    }

    async fn close(&self) {
        if lock(&self.card.messages).is_empty() {
            return;
        }
        let request_id = self.request_id;
        let html = match self.bot.service.approver.outcome(request_id).await {
            Ok(RequestOutcome { approval: Some(approval), .. }) if self.card.person.is_some() => {
                card::ended(&approval, &self.last_body().await.unwrap_or_default())
            }
            // The next daemon closes it.
            Err(error) if error.kind() == ErrorKind::Stopping => std::future::pending().await,
            _ => card::retired(request_id, "The pairing that it was sent under has ended."),
        };
        self.finish_with(html).await;
    }

    /// What the card's last message says. After a restart it is made again from the ledger.
    async fn last_body(&self) -> Option<String> {
        if self.last_body.is_some() {
            return self.last_body.clone();
        }
        let preview = self.bot.service.approver.preview(self.request_id).await.ok()?;
        Some(self.lay_out(preview.card).await.ok()?.last_body().to_owned())
    }

    /// A card can be large, so this is kept off the thread that serves the sockets.
    async fn lay_out(&self, card: Card) -> Result<Pages, Unsent> {
        let send_diffs = self.bot.service.config.borrow().send_diffs;
        let pages = tokio::task::spawn_blocking(move || Pages::new(&card, send_diffs));
        pages.await.map_err(|_| Unsent::Dropped)
    }

    /// Gives the message with the buttons its last text.
    async fn finish_with(&self, html: String) {
        let Some(message_id) = lock(&self.card.messages).last().copied() else { return };
        self.chat.conclude(self.priority.min(Priority::Close), message_id, &html).await;
    }
}
