//! Writing to one person's chat, through outages and within Telegram's rate.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore};

use super::api::{Api, Failure, backoff};
use super::buttons::{Keyboard, Place};
use super::health::Health;
use super::html::Text;
use super::pace::{Pace, Priority};
use crate::approval::telegram::{MessageId, UserId};
use crate::platform::lock;

/// More replies than this are not kept waiting. What their commands do is still done.
const REPLIES_MAX: usize = 16;
/// A reply that is later than this would mislead more than tell.
const REPLY_TIME_MAX: Duration = Duration::from_secs(300);

/// Why a message was not written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Unsent {
    /// It is no longer wanted, or trying again would not help.
    Dropped,
    /// The message to edit is not there.
    Gone,
}

/// One change to a chat.
pub(super) enum Write {
    Send { html: String, keyboard: Keyboard, is_silent: bool },
    Edit { message_id: MessageId, html: String, keyboard: Keyboard },
    Buttons { message_id: MessageId, keyboard: Keyboard },
}

impl Write {
    fn into_call(self, chat_id: UserId) -> (&'static str, Value) {
        // With a preview, Telegram would fetch a URL that nobody has approved.
        let text = |html: String| {
            let preview = json!({ "is_disabled": true });
            json!({ "text": html, "parse_mode": "HTML", "link_preview_options": preview })
        };
        let (method, mut body, keyboard) = match self {
            Self::Send { html, keyboard, is_silent } => {
                let mut body = text(html);
                body["disable_notification"] = is_silent.into();
                ("sendMessage", body, Some(keyboard).filter(|keyboard| !keyboard.0.is_empty()))
            }
            Self::Edit { message_id, html, keyboard } => {
                let mut body = text(html);
                body["message_id"] = message_id.into();
                ("editMessageText", body, Some(keyboard))
            }
            Self::Buttons { message_id, keyboard } => {
                ("editMessageReplyMarkup", json!({ "message_id": message_id }), Some(keyboard))
            }
        };
        body["chat_id"] = chat_id.into();
        if let Some(keyboard) = keyboard {
            body["reply_markup"] = keyboard.markup();
        }
        (method, body)
    }
}

pub(super) struct Chat {
    user_id: UserId,
    api: Arc<Api>,
    health: Arc<Health>,
    pub pace: Pace,
    replies: Semaphore,
    /// The latest failure, and how many there have been in a row.
    failing: Mutex<Option<(Failure, u32)>>,
    found_blocked: Notify,
    was_below: AtomicBool,
}

impl Chat {
    pub(super) fn new(user_id: UserId, api: Arc<Api>, health: Arc<Health>) -> Self {
        Self {
            user_id,
            api,
            health,
            pace: Pace::default(),
            replies: Semaphore::new(REPLIES_MAX),
            failing: Mutex::default(),
            found_blocked: Notify::new(),
            was_below: fastrand::bool().into(),
        }
    }

    /// Where the next card that takes a word has its approving button: not where the last had it.
    pub(super) fn next_place(&self) -> Place {
        if self.was_below.fetch_not(Ordering::Relaxed) { Place::Right } else { Place::Below }
    }

    /// Makes a change, trying until it is made or `cancelled` ends, and gives the message's id. The change
    /// is composed when its turn comes. A call that has begun is never abandoned: it could land later.
    pub(super) async fn write(
        &self,
        priority: Priority,
        cancelled: impl Future<Output = ()>,
        compose: impl Fn() -> Write,
    ) -> Result<Option<MessageId>, Unsent> {
        let mut cancelled = pin!(cancelled);
        loop {
            let _turn = tokio::select! {
                biased;
                () = &mut cancelled => return Err(Unsent::Dropped),
                turn = self.pace.turn(priority) => turn,
            };
            let (method, body) = compose().into_call(self.user_id);
            let result = self.api.call(method, &body).await;
            self.note(result.as_ref().err().filter(|failure| **failure != Failure::Gone));
            match result {
                Ok(message) => return Ok(message["message_id"].as_i64()),
                Err(Failure::Gone) => return Err(Unsent::Gone),
                Err(Failure::Refused(_)) => return Err(Unsent::Dropped),
                Err(_) => {}
            }
        }
    }

    /// Gives a message its last text and no buttons, however long an outage lasts. A chat that is
    /// blocked may stay so for good, and a message that is gone or refused needs nothing more.
    pub(super) async fn conclude(&self, priority: Priority, message_id: MessageId, html: &str) {
        let edit = || Write::Edit { message_id, html: html.into(), keyboard: Keyboard::default() };
        let _ = self.write(priority, self.found_blocked.notified(), edit).await;
    }

    fn note(&self, failure: Option<&Failure>) {
        let mut failing = lock(&self.failing);
        let count = failing.as_ref().map_or(0, |(_, count)| count.saturating_add(1));
        *failing = failure.map(|failure| (failure.clone(), count));
        if let Some(failure) = failure.filter(|failure| !matches!(failure, Failure::Refused(_))) {
            self.pace.hold(backoff(failure, count));
        }
        if failure == Some(&Failure::Blocked) {
            self.found_blocked.notify_waiters();
        }
        self.health.set_chat(self.user_id, failure.cloned());
    }

    /// Takes a sign of life as a reason to try again now, unless Telegram itself asked for the wait.
    pub(super) fn revive(&self) {
        if lock(&self.failing)
            .take_if(|(failure, _)| !matches!(failure, Failure::Flood(_)))
            .is_some()
        {
            self.pace.hold(Duration::ZERO);
            self.health.set_chat(self.user_id, None);
        }
    }

    /// Answers a command.
    pub(super) async fn reply(&self, text: &Text) {
        self.reply_with(text, Keyboard::default()).await;
    }

    /// Answers a command, with buttons that come only if all of the text has.
    pub(super) async fn reply_with(&self, text: &Text, keyboard: Keyboard) {
        let pages = text.pages();
        for (index, html) in pages.iter().enumerate() {
            let keyboard = if index + 1 == pages.len() { &keyboard } else { &Keyboard::default() };
            let send = || Write::Send {
                html: html.clone(),
                keyboard: keyboard.clone(),
                is_silent: index > 0,
            };
            if !self.write_soon(send).await {
                return;
            }
        }
    }

    /// Changes the buttons under a reply.
    pub(super) async fn set_buttons(&self, message_id: MessageId, keyboard: Keyboard) {
        self.write_soon(|| Write::Buttons { message_id, keyboard: keyboard.clone() }).await;
    }

    /// Puts `text` in the place of a reply. If it takes several messages, only the buttons change.
    pub(super) async fn revise(&self, message_id: MessageId, text: &Text, keyboard: Keyboard) {
        let [html] = &text.pages()[..] else { return self.set_buttons(message_id, keyboard).await };
        let edit = || Write::Edit { message_id, html: html.clone(), keyboard: keyboard.clone() };
        self.write_soon(edit).await;
    }

    async fn write_soon(&self, compose: impl Fn() -> Write) -> bool {
        let Ok(_place) = self.replies.try_acquire() else { return false };
        self.write(Priority::Reply, tokio::time::sleep(REPLY_TIME_MAX), compose).await.is_ok()
    }
}
