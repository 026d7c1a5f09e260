//! The life of one card in one chat: delivered, unlocked after its pause, and closed.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::buttons::{Handle, Keyboard, Place};
use super::card::{self, Pages};
use super::chat::{Chat, Unsent, Write};
use super::pace::Priority;
use super::session::Session;
use super::{lock, routing};
use crate::approval::telegram::{MessageId, Person, Posted, TelegramEvent, UserId};
use crate::approval::{Card, Event, Millis, RequestId, Sender, Timestamp};
use crate::daemon::{Broker, Engine};
use crate::protocol::{ErrorKind, RpcError, Shown};

/// The daemon counts the pause in whole milliseconds, on another clock.
const PAUSE_MARGIN: Duration = Duration::from_millis(5);

/// What a card's task shares with those that handle presses and replies.
pub struct Slot {
    /// Who has the card, unless they were unpaired before this session began.
    pub person: Option<Person>,
    sender: Sender,
    pub messages: Mutex<Vec<MessageId>>,
    pub offer: Mutex<Option<Offer>>,
    is_over: watch::Sender<bool>,
    again: Notify,
}

/// The terms on which a card can be answered now.
#[derive(Clone)]
pub struct Offer {
    pub ticket: String,
    pub confirm_word: Option<String>,
    /// When the pause ends, once it has begun.
    pub unlocks_at: Option<Instant>,
    /// What the approving buttons carry, once the pause is over.
    pub handle: Option<Handle>,
}

impl Slot {
    /// Has the card closed.
    pub fn end(&self) {
        self.is_over.send_replace(true);
    }

    /// Voids the card's approving buttons, and has it shown afresh, with a new pause.
    pub fn show_again(&self) {
        *lock(&self.offer) = None;
        self.again.notify_one();
    }

    async fn ended(&self) {
        let _ = self.is_over.subscribe().wait_for(|is_over| *is_over).await;
    }

    fn offer(&self, shown: &Shown, unlocks_at: Option<Instant>, handle: Option<Handle>) {
        let (ticket, confirm_word) = (shown.ticket.clone(), shown.confirm_word.clone());
        *lock(&self.offer) = Some(Offer { ticket, confirm_word, unlocks_at, handle });
    }
}

/// The sender of each card in a chat.
pub fn senders_in(session: &Session, user_id: UserId) -> Vec<Sender> {
    let slots = lock(&session.slots);
    let own = slots.iter().filter(|((user, _), _)| *user == user_id);
    own.map(|(_, slot)| slot.sender.clone()).collect()
}

/// Sends a request's card to a person who has none of it.
pub fn begin(session: &Arc<Session>, person: &Person, request_id: RequestId, sender: &Sender) {
    start(session, (person.user_id, request_id), Some(person), sender.clone(), Vec::new());
}

/// Takes up a card that the ledger says is in a chat.
pub fn resume(
    session: &Arc<Session>,
    (user_id, request_id): (UserId, RequestId),
    person: Option<&Person>,
    sender: Sender,
    posted: Posted,
) {
    if posted.bot_id == session.bot.id {
        let person = person.filter(|person| person.answers_for(&sender));
        start(session, (user_id, request_id), person, sender, posted.message_ids);
    } else {
        session.record(TelegramEvent::CardClosed { request_id, user_id });
    }
}

fn start(
    session: &Arc<Session>,
    (user_id, request_id): (UserId, RequestId),
    person: Option<&Person>,
    sender: Sender,
    messages: Vec<MessageId>,
) {
    let open = senders_in(session, user_id);
    let priority = person.map_or(Priority::Close, |it| routing::priority(it, &open, &sender));
    let is_recorded = !messages.is_empty();
    let slot = Arc::new(Slot {
        person: person.cloned(),
        sender,
        messages: Mutex::new(messages),
        offer: Mutex::default(),
        is_over: watch::Sender::new(false),
        again: Notify::new(),
    });
    lock(&session.slots).insert((user_id, request_id), slot.clone());
    let attendant = Attendant {
        session: session.clone(),
        chat: session.chat(user_id),
        slot,
        user_id,
        request_id,
        priority,
        is_recorded,
        last_body: None,
    };
    session.spawn(attendant.run());
}

struct Attendant {
    session: Arc<Session>,
    chat: Arc<Chat>,
    slot: Arc<Slot>,
    user_id: UserId,
    request_id: RequestId,
    priority: Priority,
    /// Whether the ledger has a `card_sent` for it.
    is_recorded: bool,
    /// What its last message says, if this session wrote that.
    last_body: Option<String>,
}

impl Attendant {
    async fn run(mut self) {
        let slot = self.slot.clone();
        while let Some(person) = &slot.person {
            // A card that cannot be shown cannot be approved here, and waits like any other.
            let _ = self.present(person).await;
            tokio::select! {
                biased;
                () = slot.ended() => break,
                () = slot.again.notified() => {}
            }
        }
        *lock(&slot.offer) = None;
        self.close().await;
        let Self { session, user_id, request_id, .. } = &self;
        if self.is_recorded {
            session
                .record(TelegramEvent::CardClosed { request_id: *request_id, user_id: *user_id });
        }
        lock(&session.slots).remove(&(*user_id, *request_id));
        session.reroute();
    }

    async fn show(&self, person: &Person) -> Result<Shown, Unsent> {
        let shown = self.session.broker.show(person.sender.clone(), self.request_id).await;
        shown.map_err(|_| Unsent::Dropped)
    }

    async fn present(&mut self, person: &Person) -> Result<(), Unsent> {
        let mut draft = self.show(person).await?;
        let place =
            if draft.confirm_word.is_some() { self.chat.next_place() } else { Place::Below };
        let shown = loop {
            self.slot.offer(&draft, None, None);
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
        self.slot.offer(&shown, Some(unlocks_at), None);
        tokio::select! {
            () = self.slot.ended() => return Ok(()),
            () = tokio::time::sleep_until(unlocks_at) => {}
        }
        let handle = Handle::random();
        let keyboard = Keyboard::armed(&shown, place, &handle);
        self.slot.offer(&shown, Some(unlocks_at), Some(handle));
        let message_id = lock(&self.slot.messages).last().copied().ok_or(Unsent::Gone)?;
        self.write(|| Write::Buttons { message_id, keyboard: keyboard.clone() }).await.map(drop)
    }

    async fn write(&self, draw_up: impl Fn() -> Write) -> Result<Option<MessageId>, Unsent> {
        self.chat.write(self.priority, self.slot.ended(), draw_up).await
    }

    /// Puts the card in the chat, locked, in its old messages if it can. Says whether it is whole.
    async fn deliver(&mut self, shown: &Shown, place: Place) -> Result<bool, Unsent> {
        let deadline = now() + shown.card.time_left_ms;
        let card = shown.card.clone();
        let laid_out = self.session.broker.blocking(move |broker| Ok(lay_out(broker, &card))).await;
        let pages = laid_out.map_err(|_| Unsent::Dropped)?;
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
        let messages = lock(&self.slot.messages).clone();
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
        lock(&self.slot.messages).clear();
        self.last_body = Some(String::new());
        for index in 0..count {
            let send = || {
                let (html, keyboard) = page(index);
                Write::Send { html, keyboard, is_silent: index > 0 }
            };
            let message_id = self.write(send).await?.ok_or(Unsent::Dropped)?;
            lock(&self.slot.messages).push(message_id);
        }
        self.is_recorded = true;
        self.session.record(TelegramEvent::CardSent {
            request_id: self.request_id,
            user_id: self.user_id,
            bot_id: self.session.bot.id,
            message_ids: lock(&self.slot.messages).clone(),
        });
        Ok(())
    }

    async fn close(&self) {
        if lock(&self.slot.messages).is_empty() {
            return;
        }
        let (broker, request_id) = (&self.session.broker, self.request_id);
        let html = match broker.call(move |engine| engine.approval(request_id)).await {
            Ok(approval) if self.slot.person.is_some() => match &self.last_body {
                Some(body) => card::ended(&approval, body),
                None => {
                    card::ended(&approval, &body_of(broker, request_id).await.unwrap_or_default())
                }
            },
            // The next daemon closes it.
            Err(error) if error.kind() == ErrorKind::Stopping => std::future::pending().await,
            _ => card::retired(request_id, "The pairing that it was sent under has ended."),
        };
        self.finish_with(html).await;
    }

    /// Gives the message with the buttons its last text.
    async fn finish_with(&self, html: String) {
        let Some(message_id) = lock(&self.slot.messages).last().copied() else { return };
        self.chat.conclude(self.priority.min(Priority::Close), message_id, &html).await;
    }
}

fn now() -> Timestamp {
    chrono::Utc::now().into()
}

fn lay_out(broker: &Broker, card: &Card) -> Pages {
    Pages::new(card, broker.rules().config.telegram.send_diffs)
}

/// The last message of the card of a request that has ended, made again from the ledger.
async fn body_of(broker: &Broker, request_id: RequestId) -> Result<String, RpcError> {
    let unknown = move || RpcError::from(crate::approval::Refusal::Unknown(request_id));
    let find = move |engine: &mut Engine| {
        Ok(engine.state().history.case(request_id).ok_or_else(unknown)?.asked_seq())
    };
    let seq = broker.call(find).await?;
    let make = move |broker: &Broker| {
        let Event::Pending(request) = broker.entry(seq)?.event else { return Err(unknown()) };
        let card =
            Card::new(&request, &*broker.details(seq)?, &broker.rules().settings, None, Millis(0));
        Ok(lay_out(broker, &card).last_body().to_owned())
    };
    broker.blocking(make).await
}
