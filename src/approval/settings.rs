//! The rules in force, as the ledger records them.

use serde::{Deserialize, Serialize};

use super::{BatchKind, Channel, Millis};

/// The part of the configuration that decides verdicts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// The reading pause of an ordinary card.
    pub pause: Millis,
    /// The reading pause of a tutor card.
    pub tutor_pause: Millis,
    /// How long a batch lasts unless the person chooses otherwise.
    pub batch_window: Millis,
    /// The longest batch that a person can choose.
    pub batch_longest: Millis,
    /// How many approvals in a row bring a tutor card.
    pub tutor_after: u32,
    /// How long "this class is routine" silences the tutor.
    pub tutor_mute: Millis,
    /// How long a request on the `cli` channel waits.
    pub timeout_cli: Millis,
    /// How long a request on the `telegram` channel waits.
    pub timeout_telegram: Millis,
    /// How long a request on the `voice` channel waits.
    pub timeout_voice: Millis,
    /// The owner's additions to the built-in forbidden paths.
    pub forbidden_paths: Vec<String>,
    /// Classes, or patterns of them, that are always refused.
    pub never: Vec<String>,
    /// How long an allowance lasts, unless the person chooses less.
    pub allowance: Millis,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            pause: Millis::seconds(3),
            tutor_pause: Millis::seconds(10),
            batch_window: Millis::minutes(10),
            batch_longest: Millis::minutes(60),
            tutor_after: 10,
            tutor_mute: Millis::days(30),
            timeout_cli: Millis::minutes(5),
            timeout_telegram: Millis::minutes(10),
            timeout_voice: Millis::seconds(60),
            forbidden_paths: Vec::new(),
            never: Vec::new(),
            allowance: Millis::days(30),
        }
    }
}

impl Settings {
    /// How long a request on `channel` waits for an answer.
    pub fn timeout(&self, channel: Channel) -> Millis {
        match channel {
            Channel::Cli => self.timeout_cli,
            Channel::Telegram => self.timeout_telegram,
            Channel::Voice => self.timeout_voice,
        }
    }

    /// The usual length of a batch of this kind, and the longest that a person can choose.
    pub fn lengths(&self, kind: BatchKind) -> (Millis, Millis) {
        match kind {
            BatchKind::Allowance => (self.allowance, self.allowance),
            BatchKind::Batch | BatchKind::Away => (self.batch_window, self.batch_longest),
        }
    }

    /// The reading pause of a card.
    pub(crate) fn pause_for(&self, tutor: bool) -> Millis {
        if tutor { self.tutor_pause } else { self.pause }
    }

    /// Whether these settings forbid or refuse something that `earlier` did not.
    pub(crate) fn is_stricter_than(&self, earlier: &Self) -> bool {
        self.never.iter().any(|pattern| !earlier.never.contains(pattern))
            || self.forbidden_paths.iter().any(|path| !earlier.forbidden_paths.contains(path))
    }
}
