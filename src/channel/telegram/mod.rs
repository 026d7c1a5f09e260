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

/// What the channel shares with its methods.
#[derive(Default)]
pub struct Service {}

/// Runs the channel for as long as the daemon does.
pub async fn run(_broker: crate::daemon::Broker) {}

/// Carries out an approver's method whose name begins with `telegram_`.
pub async fn call(
    _broker: &crate::daemon::Broker,
    _caller: &std::sync::Arc<crate::daemon::Caller>,
    method: &str,
    _params: serde_json::Value,
) -> Result<serde_json::Value, crate::protocol::RpcError> {
    Err(crate::protocol::RpcError::no_method(format!("unknown method {method:?}")))
}
