//! Calls to the Bot API, and what their failures mean.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::network::Network;
use super::token::Token;
use crate::approval::telegram::UserId;
use crate::text::escape;

const CALL_TIME_MAX: Duration = Duration::from_secs(15);
/// A hundred of the largest updates take less.
const ANSWER_BYTES_MAX: usize = 16 << 20;
const RETRY_AFTER_SECONDS_MAX: u64 = 86_400;
const DESCRIPTION_CHARS_MAX: usize = 200;

/// Why a call failed. No text in it holds the token.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(super) enum Failure {
    #[error("cannot reach the Bot API: {0}")]
    Unreachable(String),
    #[error("Telegram asks for a wait of {} s", .0.as_secs())]
    Flood(Duration),
    #[error("Telegram refuses the token: `myclaw telegram pair --new-token` replaces it")]
    BadToken,
    #[error("another program polls with this token: stop it, or give myclaw a bot of its own")]
    OtherPoller,
    #[error("this bot has a webhook: remove it with `deleteWebhook`, or give myclaw its own bot")]
    Webhook,
    #[error("the bot is blocked, or was never started: open its chat and press Start")]
    Blocked,
    #[error("the message was deleted")]
    Gone,
    #[error("Telegram refused a call: {0}")]
    Refused(String),
}

/// The bot that a token stands for.
#[derive(Debug, Clone, Deserialize)]
pub(super) struct Identity {
    pub id: UserId,
    pub username: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiResponse {
    ok: bool,
    result: Value,
    error_code: Option<u16>,
    description: String,
    parameters: Value,
}

/// A client for one bot.
pub(super) struct Api {
    http: reqwest::Client,
    token: Token,
    network: Network,
}

impl Api {
    /// A client, once Telegram has said which bot the token stands for.
    pub(super) async fn connect(
        token: Token,
        network: Network,
    ) -> Result<(Self, Identity), Failure> {
        let own = network.clone();
        let http = tokio::task::spawn_blocking(move || own.client()).await;
        let http = (http.unwrap_or_else(|cause| Err(cause.into())))
            .map_err(|cause| Failure::Unreachable(escape(&format!("{cause:#}")).into_owned()))?;
        let api = Self { http, token, network };
        let identity = Identity::deserialize(api.call("getMe", &json!({})).await?);
        Ok((api, identity.map_err(|_| Failure::Unreachable("`getMe` named no bot".into()))?))
    }

    /// The updates from `offset` on, waiting up to `wait` for one. Earlier ones are acknowledged.
    pub(super) async fn updates(
        &self,
        offset: Option<i64>,
        wait: Duration,
    ) -> Result<Vec<Value>, Failure> {
        let mut body =
            json!({ "timeout": wait.as_secs(), "allowed_updates": ["message", "callback_query"] });
        if let Some(offset) = offset {
            body["offset"] = offset.into();
        }
        match self.call_within("getUpdates", &body, wait + CALL_TIME_MAX).await? {
            Value::Array(updates) => Ok(updates),
            _ => Err(Failure::Unreachable("`getUpdates` gave no list".into())),
        }
    }

    pub(super) async fn call(&self, method: &str, body: &Value) -> Result<Value, Failure> {
        self.call_within(method, body, CALL_TIME_MAX).await
    }

    async fn call_within(
        &self,
        method: &str,
        body: &Value,
        time: Duration,
    ) -> Result<Value, Failure> {
        let url = format!("{}/{}/{method}", self.network.api_url, self.token.path());
        let request = self.http.post(url).json(body).timeout(time);
        let mut response = request.send().await.map_err(|cause| self.unreachable(cause))?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|cause| self.unreachable(cause))? {
            if bytes.len() + chunk.len() > ANSWER_BYTES_MAX {
                return Err(Failure::Unreachable("its answer is larger than 16 MiB".into()));
            }
            bytes.extend_from_slice(&chunk);
        }
        let status = response.status().as_u16();
        match serde_json::from_slice::<ApiResponse>(&bytes) {
            Ok(answer) if answer.ok => Ok(answer.result),
            Ok(answer) => self.refusal(status, &answer).map_or(Ok(Value::Null), Err),
            Err(_) => Err(Failure::Unreachable(format!("something else answered, with {status}"))),
        }
    }

    /// What an error means. An edit that changes nothing has still left the message as it should be.
    fn refusal(&self, status: u16, answer: &ApiResponse) -> Option<Failure> {
        let says = |words| answer.description.contains(words);
        let shown = || self.shown(&answer.description);
        Some(match answer.error_code.unwrap_or(status) {
            400 if says("message is not modified") => return None,
            400 if says("message to edit not found") || says("can't be edited") => Failure::Gone,
            400 if says("chat not found") => Failure::Blocked,
            400 | 413 => Failure::Refused(shown()),
            401 | 404 => Failure::BadToken,
            403 => Failure::Blocked,
            409 if says("webhook") => Failure::Webhook,
            409 => Failure::OtherPoller,
            429 => {
                let seconds = answer.parameters["retry_after"].as_u64().unwrap_or(5);
                Failure::Flood(Duration::from_secs(seconds.clamp(1, RETRY_AFTER_SECONDS_MAX)))
            }
            code => Failure::Unreachable(format!("{code} {}", shown())),
        })
    }

    fn unreachable(&self, error: reqwest::Error) -> Failure {
        let error = anyhow::Error::from(error.without_url());
        Failure::Unreachable(self.network.explain(&self.shown(&error.root_cause().to_string())))
    }

    fn shown(&self, text: &str) -> String {
        let head: String = self.token.hide_in(text).chars().take(DESCRIPTION_CHARS_MAX).collect();
        escape(&head).into_owned()
    }
}

/// How long to wait before the next try, after `count` earlier failures in a row.
pub(super) fn backoff(failure: &Failure, count: u32) -> Duration {
    let doubling = |first_ms: u64, longest_ms: u64| {
        Duration::from_millis((first_ms << count.min(10)).min(longest_ms))
    };
    match failure {
        Failure::Flood(wait) => *wait,
        Failure::Unreachable(_) => doubling(500, 15_000),
        Failure::OtherPoller | Failure::Webhook | Failure::Refused(_) => doubling(2000, 30_000),
        Failure::BadToken | Failure::Blocked | Failure::Gone => doubling(2000, 60_000),
    }
}
