//! What the ledger knows about the Telegram channel: never a message's text, and never the token.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::upkeep::UpkeepEvent;
use super::{Event, Moment, RequestId, Sender, Timestamp};
use crate::words;

/// What the sender of every paired person begins with.
pub const PREFIX: &str = "telegram:";

/// Telegram's number for a user, which is also the number of their private chat with a bot.
pub type UserId = i64;

/// Telegram's number for a message. It is unique only for one bot and one chat.
pub type MessageId = i64;

/// Something that happened on Telegram. The order of variants and fields is a stored format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's text explains its fields")]
pub enum TelegramEvent {
    /// A user now answers as `sender`, through a link that `by` made.
    Paired { user_id: UserId, sender: Sender, owner: bool, by: Sender },
    /// A user no longer answers.
    Unpaired { user_id: UserId, sender: Sender, by: Sender },
    /// A request's whole card reached a user, in place of any earlier one. The last of the
    /// messages has the buttons.
    CardSent { request_id: RequestId, user_id: UserId, bot_id: UserId, message_ids: Vec<MessageId> },
    /// That card needs no further edit.
    CardClosed { request_id: RequestId, user_id: UserId },
    /// A command is about to be carried out, and never will be again.
    CommandTaken {
        user_id: UserId,
        bot_id: UserId,
        message_id: MessageId,
        sent_at: Timestamp,
        command: BotCommand,
    },
    /// The daily message put the checkpoint over `size` records in a user's chat.
    CheckpointSent { user_id: UserId, size: u64 },
}

words! {
    /// What a person can tell the bot.
    BotCommand {
        Start = "start",
        Help = "help",
        Pending = "pending",
        Approvals = "approvals",
        Undo = "undo",
        ReadOnly = "readonly",
        Checkpoint = "checkpoint",
    }
}

impl TelegramEvent {
    /// The name of this kind of event.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Paired { .. } => "paired",
            Self::Unpaired { .. } => "unpaired",
            Self::CardSent { .. } => "card_sent",
            Self::CardClosed { .. } => "card_closed",
            Self::CommandTaken { .. } => "command_taken",
            Self::CheckpointSent { .. } => "checkpoint_sent",
        }
    }

    /// The request whose life this event is a step in. A card's delivery is no such step: it can
    /// be recorded after the verdict, and changes nothing about the request.
    pub fn request_id(&self) -> Option<RequestId> {
        None
    }
}

/// Somebody who is paired.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Person {
    /// Who they are to Telegram. Nothing else identifies them.
    pub user_id: UserId,
    /// Who they are here. It stays as it is when their username changes.
    pub sender: Sender,
    /// Whether they answer for every other sender too.
    pub owner: bool,
    /// When they were paired.
    pub paired_at: Timestamp,
}

impl Person {
    /// Whether `sender` is their own. Telegram ignores the letter case of usernames.
    pub fn is(&self, sender: &Sender) -> bool {
        self.sender.as_str().eq_ignore_ascii_case(sender.as_str())
    }

    /// Whether they may see and answer what `sender` asks.
    pub(crate) fn answers_for(&self, sender: &Sender) -> bool {
        self.owner || self.is(sender)
    }
}

/// The messages that show one card.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Posted {
    /// The bot that sent them, which alone can edit them.
    pub bot_id: UserId,
    /// In reading order.
    pub message_ids: Vec<MessageId>,
}

/// Activity that no daily checkpoint covers yet. Sizes count records as a checkpoint does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Uncovered {
    /// When it began.
    pub since: Moment,
    /// The smallest checkpoint that covers any of it.
    pub first_size: u64,
    /// The smallest that covers all of it.
    pub last_size: u64,
}

/// The channel's projection. No rule reads it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Telegram {
    people: Vec<Person>,
    cards: BTreeMap<(UserId, RequestId), Posted>,
    /// The latest command in each chat, by user and bot.
    commands: BTreeMap<(UserId, UserId), (MessageId, Timestamp)>,
    /// How many records the ledger has.
    size: u64,
    uncovered: Option<Uncovered>,
    checkpoint_sent_at: Option<Timestamp>,
}

impl Telegram {
    /// Everybody who is paired, earliest first.
    pub fn people(&self) -> &[Person] {
        &self.people
    }

    /// The paired person with this number.
    pub fn person(&self, user_id: UserId) -> Option<&Person> {
        self.people.iter().find(|person| person.user_id == user_id)
    }

    /// The one person whom a sender, username or user id names, or why there is none. With no
    /// name, it is the only one who is paired.
    pub fn find(&self, who: Option<&str>) -> Result<&Person, String> {
        let is_meant = |person: &&Person| {
            who.map(str::trim).is_none_or(|who| {
                let spellings =
                    [who.to_owned(), format!("{PREFIX}{who}"), format!("{PREFIX}@{who}")];
                who.parse() == Ok(person.user_id)
                    || spellings.iter().any(|name| person.is(&Sender::new(name)))
            })
        };
        let names: Vec<_> = self.people.iter().map(|person| person.sender.as_str()).collect();
        let why = match self.people.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [person] => return Ok(person),
            _ if names.is_empty() => return Err("nobody is paired".to_owned()),
            [] => "nobody of that name is paired",
            _ => "several people are paired",
        };
        Err(format!("{why}: name one of {}", names.join(", ")))
    }

    /// The owner. One who is unpaired has no heir: the place goes to the next who pairs.
    pub fn owner(&self) -> Option<&Person> {
        self.people.iter().find(|person| person.owner)
    }

    /// The cards that still have buttons, by who got them and what they show.
    pub fn cards(&self) -> &BTreeMap<(UserId, RequestId), Posted> {
        &self.cards
    }

    /// Whether this message is the latest command that was taken from its chat, or came before it.
    pub(crate) fn has_taken(
        &self,
        user_id: UserId,
        bot_id: UserId,
        message_id: MessageId,
        sent_at: Timestamp,
    ) -> bool {
        let latest = self.commands.get(&(user_id, bot_id));
        latest.is_some_and(|latest| message_id <= latest.0 && sent_at <= latest.1)
    }

    /// What the next daily checkpoint has to cover, if anything.
    pub(crate) fn uncovered(&self) -> Option<Uncovered> {
        self.uncovered
    }

    /// When the latest daily checkpoint was sent.
    pub(crate) fn checkpoint_sent_at(&self) -> Option<Timestamp> {
        self.checkpoint_sent_at
    }

    /// Takes in the next record of the ledger, of whatever kind.
    pub fn apply(&mut self, at: Moment, event: &Event) {
        if let Event::Upkeep(upkeep) = event {
            self.apply_upkeep(upkeep);
        }
        self.size += 1;
        match event {
            Event::Telegram(event) => self.apply_own(at, event),
            Event::Upkeep(_) | Event::DaemonStarted(_) | Event::SettingsChanged(_) => {}
            _ => {
                let first = Uncovered { since: at, first_size: self.size, last_size: self.size };
                self.uncovered.get_or_insert(first).last_size = self.size;
            }
        }
    }

    fn apply_upkeep(&mut self, event: &UpkeepEvent) {
        // An `unpaired` may be among the records that are gone.
        if event.identity().is_some() || matches!(event, UpkeepEvent::Repaired { lost: 1.., .. }) {
            self.people.clear();
        }
    }

    fn apply_own(&mut self, at: Moment, event: &TelegramEvent) {
        match event.clone() {
            TelegramEvent::Paired { user_id, sender, owner, .. } => {
                self.people.retain(|person| person.user_id != user_id);
                self.people.push(Person { user_id, sender, owner, paired_at: at.wall });
            }
            TelegramEvent::Unpaired { user_id, .. } => {
                self.people.retain(|person| person.user_id != user_id);
            }
            TelegramEvent::CardSent { request_id, user_id, bot_id, message_ids } => {
                self.cards.insert((user_id, request_id), Posted { bot_id, message_ids });
            }
            TelegramEvent::CardClosed { request_id, user_id } => {
                self.cards.remove(&(user_id, request_id));
            }
            TelegramEvent::CommandTaken { user_id, bot_id, message_id, sent_at, .. } => {
                self.commands.insert((user_id, bot_id), (message_id, sent_at));
            }
            TelegramEvent::CheckpointSent { size, .. } => {
                self.checkpoint_sent_at = Some(at.wall);
                let rest = self.uncovered.filter(|open| open.last_size > size);
                self.uncovered =
                    rest.map(|open| Uncovered { since: at, first_size: open.last_size, ..open });
            }
        }
    }
}
