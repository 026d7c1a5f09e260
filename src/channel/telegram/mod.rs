//! Approval from Telegram.

/// The `[telegram]` table.
#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TelegramConfig {
    /// Where the Bot API is.
    pub api_url: Option<String>,
    /// Whether diffs leave the machine.
    pub send_diffs: bool,
}
