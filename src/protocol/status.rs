//! What the daemon says about itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::approval::{Autonomy, Seq, Timestamp};

/// The result of `status`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// The daemon's version.
    pub version: String,
    /// Its process.
    pub pid: u32,
    /// When it started.
    pub started_at: Timestamp,
    /// How many records the ledger has.
    pub records: Seq,
    /// How many requests are waiting.
    pub pending: usize,
    /// How many batches are active.
    pub active_batches: usize,
    /// The autonomy levels.
    pub autonomy: Autonomy,
    /// How many local approvers are watching.
    pub watchers: usize,
    /// The guests that have a socket.
    pub guests: Vec<String>,
    /// The channels that run inside the daemon, by name.
    pub channels: BTreeMap<String, ChannelStatus>,
    /// What is wrong with the configuration, if requests are being refused for that.
    pub config_error: Option<String>,
}

/// How a channel inside the daemon is doing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChannelStatus {
    /// In a word, such as `off` or `connected`.
    pub state: String,
    /// The particulars, and the next step if there is a fault.
    pub detail: String,
    /// Whether a card would reach a person through it now.
    pub reachable: bool,
    /// Whether something needs mending.
    pub faulty: bool,
}
