//! Approval by voice.

/// The `[voice]` table.
#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VoiceConfig {}
