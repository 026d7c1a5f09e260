//! The projection of autonomy levels.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Level, Sender};

/// The level for everybody, and the senders that differ from it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Autonomy {
    /// The level of every sender that is not named in `senders`.
    pub level: Level,
    /// The senders with a level of their own.
    pub senders: BTreeMap<Sender, Level>,
}

impl Default for Autonomy {
    fn default() -> Self {
        Self { level: Level::Supervised, senders: BTreeMap::new() }
    }
}

impl Autonomy {
    /// The level that holds for `sender`.
    pub fn of(&self, sender: &Sender) -> Level {
        self.senders.get(sender).copied().unwrap_or(self.level)
    }

    /// Read-only for all stops everybody. Supervised for all does not free a sender that was
    /// made read-only by name.
    pub(super) fn set(&mut self, level: Level, sender: Option<&Sender>) {
        match sender {
            Some(sender) if level == Level::Supervised && self.level == level => {
                self.senders.remove(sender);
            }
            Some(sender) => {
                self.senders.insert(sender.clone(), level);
            }
            None => {
                self.level = level;
                self.senders.retain(|_, own| *own == Level::ReadOnly);
            }
        }
    }
}
