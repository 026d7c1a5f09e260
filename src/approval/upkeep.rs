//! Events about the ledger itself.

use serde::{Deserialize, Serialize};

/// Something that happened to the ledger. The order of variants and fields is a stored format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UpkeepEvent {
    /// The first record of every ledger.
    LedgerCreated {
        /// The name that is unique to this ledger.
        origin: String,
    },
}

impl UpkeepEvent {
    /// The name of this kind of event.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::LedgerCreated { .. } => "ledger_created",
        }
    }
}
