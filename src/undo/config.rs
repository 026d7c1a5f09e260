//! The `[undo]` table of the configuration.

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de};

use crate::approval::Millis;

/// How much the undo store may hold, and for how long.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UndoConfig {
    /// The most bytes in all. The oldest copies make room for new ones.
    #[serde(deserialize_with = "size")]
    pub max_total: u64,
    /// The most bytes for one action.
    #[serde(deserialize_with = "size")]
    pub max_action: u64,
    /// How long a copy is kept.
    #[serde(deserialize_with = "crate::config::span")]
    pub keep: Millis,
}

impl Default for UndoConfig {
    fn default() -> Self {
        Self { max_total: 1 << 30, max_action: 256 << 20, keep: Millis::days(7) }
    }
}

fn size<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    const HOW: &str = "not a size: write it in quotes with its unit, as in \"256 MiB\"";
    let text = String::deserialize(from).map_err(|_| de::Error::custom(HOW))?;
    text.trim().parse().map(|size: ByteSize| size.as_u64()).map_err(|_| de::Error::custom(HOW))
}
