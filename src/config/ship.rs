//! The `[ship]` table.

use std::fmt;

use serde::Deserialize;

/// Where a copy of the ledger goes.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ShipConfig {
    /// The team's PostgreSQL. Only the shipper reads it, so a fault in it holds up no request.
    pub url: Option<String>,
    /// Whether details leave the machine too.
    pub details: bool,
}

/// Without the URL, which can hold a password.
impl fmt::Debug for ShipConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShipConfig").field("details", &self.details).finish_non_exhaustive()
    }
}
