//! What the ledger knows about the Telegram channel.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Event, Moment, RequestId, Sender};

/// Something that happened on Telegram. The order of variants and fields is a stored format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TelegramEvent {
    /// A Telegram user now answers as a sender.
    Paired {
        /// Telegram's number for the user.
        user_id: i64,
        /// Who they are here.
        sender: Sender,
    },
}

impl TelegramEvent {
    /// The name of this kind of event.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Paired { .. } => "paired",
        }
    }

    /// The request that this event is about, if there is one.
    pub fn request_id(&self) -> Option<RequestId> {
        None
    }
}

/// The channel's projection.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Telegram {
    paired: BTreeMap<i64, Sender>,
}

impl Telegram {
    pub(super) fn apply(&mut self, _at: Moment, event: &Event) {
        if let Event::Telegram(TelegramEvent::Paired { user_id, sender }) = event {
            self.paired.insert(*user_id, sender.clone());
        }
    }
}
