//! The `[undo]` table.

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de};

use crate::approval::Millis;
use crate::undo::UndoConfig;

#[derive(Deserialize)]
#[serde(remote = "UndoConfig", default = "UndoConfig::default", deny_unknown_fields)]
pub(super) struct Table {
    #[serde(deserialize_with = "size")]
    max_total: u64,
    #[serde(deserialize_with = "size")]
    max_action: u64,
    #[serde(deserialize_with = "super::span")]
    keep: Millis,
}

pub(super) fn size<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    const HOW: &str = "not a size: write it in quotes with its unit, as in \"256 MiB\"";
    let text = String::deserialize(from).map_err(|_| de::Error::custom(HOW))?;
    text.trim().parse().map(|size: ByteSize| size.as_u64()).map_err(|_| de::Error::custom(HOW))
}
