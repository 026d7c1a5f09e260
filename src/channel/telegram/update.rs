//! The little that the channel reads of an update. Everything else in one is ignored.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::approval::Timestamp;
use crate::approval::telegram::{MessageId, UserId};

#[derive(Debug, Deserialize)]
pub(super) struct Update {
    pub message: Option<Message>,
    pub callback_query: Option<Press>,
}

#[derive(Debug, Deserialize)]
pub(super) struct User {
    pub id: UserId,
    pub username: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(super) struct ChatId {
    pub id: i64,
}

#[derive(Debug, Deserialize)]
pub(super) struct Message {
    pub message_id: MessageId,
    pub from: User,
    pub chat: ChatId,
    date: i64,
    text: Option<String>,
    caption: Option<String>,
    pub reply_to_message: Option<Quoted>,
    forward_origin: Option<IgnoredAny>,
    via_bot: Option<IgnoredAny>,
}

/// A message that is replied to, or whose button is pressed.
#[derive(Debug, Deserialize)]
pub(super) struct Quoted {
    pub message_id: MessageId,
    pub chat: Option<ChatId>,
    pub text: Option<String>,
}

/// A press on a button. A modified client can send any `data`.
#[derive(Debug, Deserialize)]
pub(super) struct Press {
    pub id: String,
    pub from: Option<User>,
    pub message: Option<Quoted>,
    pub data: Option<String>,
}

impl Message {
    /// Whether its sender wrote it, in their own chat with the bot.
    pub(super) fn is_first_hand(&self) -> bool {
        self.chat.id == self.from.id && self.forward_origin.is_none() && self.via_bot.is_none()
    }

    pub(super) fn sent_at(&self) -> Timestamp {
        Timestamp(self.date.saturating_mul(1000))
    }

    pub(super) fn words(&self) -> &str {
        self.text.as_ref().or(self.caption.as_ref()).map_or("", |text| text.trim())
    }
}

impl Press {
    /// Who pressed and on which message, if that was in their own chat with the bot.
    pub(super) fn origin(&self) -> Option<(UserId, MessageId)> {
        let (user, message) = (self.from.as_ref()?, self.message.as_ref()?);
        (message.chat.as_ref()?.id == user.id).then_some((user.id, message.message_id))
    }
}
