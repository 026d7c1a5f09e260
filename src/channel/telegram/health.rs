//! How the channel is doing, for `myclaw status` and for hooks that ask whether anybody is in reach.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::api::Failure;
use crate::approval::telegram::{Person, UserId};
use crate::platform::lock;
use crate::protocol::{Approver, ChannelStatus};

/// The state of the connection to Telegram.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) enum Link {
    /// There is no token.
    Off,
    /// The channel cannot start, for this reason.
    Unusable(String),
    #[default]
    Connecting,
    /// The latest poll as the bot with this username went well.
    Connected(String),
    Failing(Failure),
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Facts {
    link: Link,
    people: Vec<Person>,
    /// The chats whose latest write failed.
    chats: BTreeMap<UserId, Failure>,
}

/// Keeps the daemon's status of the channel up to date.
pub(super) struct Health {
    approver: Arc<dyn Approver>,
    facts: Mutex<Facts>,
}

/// Sets the status while there is no bot.
pub(super) fn publish_alone(approver: &dyn Approver, link: Link) {
    approver.set_status(Facts { link, ..Facts::default() }.status());
}

impl Health {
    pub(super) fn new(approver: Arc<dyn Approver>) -> Self {
        publish_alone(&*approver, Link::Connecting);
        Self { approver, facts: Mutex::default() }
    }

    pub(super) fn set_link(&self, link: Link) {
        self.change(|facts| facts.link = link);
    }

    pub(super) fn set_people(&self, people: &[Person]) {
        self.change(|facts| people.clone_into(&mut facts.people));
    }

    pub(super) fn set_chat(&self, user_id: UserId, failure: Option<Failure>) {
        self.change(|facts| match failure {
            Some(failure) => drop(facts.chats.insert(user_id, failure)),
            None => drop(facts.chats.remove(&user_id)),
        });
    }

    fn change(&self, change: impl FnOnce(&mut Facts)) {
        let mut facts = lock(&self.facts);
        let before = facts.status();
        change(&mut facts);
        let status = facts.status();
        if (&status.state, status.faulty) != (&before.state, before.faulty) {
            match status.faulty {
                true => tracing::warn!("telegram is {}: {}", status.state, status.detail),
                false => tracing::info!("telegram is {}", status.state),
            }
        }
        self.approver.set_status(status);
    }
}

impl Facts {
    fn status(&self) -> ChannelStatus {
        let (state, detail) = match &self.link {
            Link::Off => ("off", "`myclaw telegram pair` sets it up".to_owned()),
            Link::Unusable(why) => ("unusable", why.clone()),
            Link::Connecting => ("connecting", String::new()),
            Link::Connected(bot) => ("connected", format!("as @{bot}, {}", self.pairings())),
            Link::Failing(failure) => (word(failure), failure.to_string()),
        };
        let stuck = |person: &Person| {
            self.chats
                .get(&person.user_id)
                .is_some_and(|failure| !matches!(failure, Failure::Flood(_)))
        };
        // A hook that has just started the daemon must not be turned away while it connects.
        let is_up = matches!(self.link, Link::Connecting | Link::Connected(_));
        ChannelStatus {
            state: state.to_owned(),
            detail,
            reachable: is_up && self.people.iter().any(|person| person.owner && !stuck(person)),
            faulty: !is_up && self.link != Link::Off || self.people.iter().any(stuck),
        }
    }

    fn pairings(&self) -> String {
        let name = |person: &Person| {
            let owner = if person.owner { " (owner)" } else { "" };
            let fault = self.chats.get(&person.user_id).map(|failure| format!(" [{failure}]"));
            format!("{}{owner}{}", person.sender, fault.unwrap_or_default())
        };
        let names: Vec<_> = self.people.iter().map(name).collect();
        match names.join(", ") {
            _ if names.is_empty() => "with nobody paired: run `myclaw telegram pair`".to_owned(),
            names if self.people.iter().any(|person| person.owner) => {
                format!("paired with {names}")
            }
            names => format!("paired with {names}; the next to pair becomes the owner"),
        }
    }
}

fn word(failure: &Failure) -> &'static str {
    match failure {
        Failure::BadToken => "unauthorized",
        Failure::OtherPoller | Failure::Webhook => "conflict",
        Failure::Flood(_) => "rate-limited",
        _ => "unreachable",
    }
}
