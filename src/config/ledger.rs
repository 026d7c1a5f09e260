//! The `[ledger]` table.

use serde::{Deserialize, Deserializer};

use crate::approval::Millis;

/// The `[ledger]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LedgerConfig {
    /// How long details are kept. Without it, for good.
    #[serde(deserialize_with = "some_span")]
    pub keep_details: Option<Millis>,
}

fn some_span<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Millis>, D::Error> {
    super::span(from).map(Some)
}
