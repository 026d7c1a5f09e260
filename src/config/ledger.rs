//! The `[ledger]` table.

use serde::{Deserialize, Deserializer};

use crate::approval::Millis;

/// How the ledger is kept.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LedgerConfig {
    /// The age at which the daemon erases a record's details. With none, they stay.
    #[serde(deserialize_with = "some_span")]
    pub keep_details: Option<Millis>,
}

fn some_span<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Millis>, D::Error> {
    super::span(from).map(Some)
}
