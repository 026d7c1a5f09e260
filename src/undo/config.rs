//! The limits of the store.

use crate::approval::Millis;

/// How much the undo store may hold, and for how long.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UndoConfig {
    /// The most bytes in all. The oldest copies make room for new ones.
    pub max_total: u64,
    /// The most bytes for one action.
    pub max_action: u64,
    /// How long a copy is kept.
    pub keep: Millis,
}

impl Default for UndoConfig {
    fn default() -> Self {
        Self { max_total: 1 << 30, max_action: 256 << 20, keep: Millis::days(7) }
    }
}
