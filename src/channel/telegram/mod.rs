//! Approval from Telegram, by long polling from inside the daemon.
//!
//! [`run`] keeps one [`session`] going for as long as there is a token. In it, [`poll`] takes in
//! what people send, and hands it to [`press`], [`commands`] and [`pairing`]. [`dispatch`] starts a
//! task in [`attend`] for each card that [`routing`] picks. All that is sent goes through a [`chat`].
//! The channel enforces no rule of approval: like a terminal, it calls `show` and `decide`.

mod anchor;
mod api;
mod attend;
mod buttons;
mod card;
mod chat;
mod commands;
mod dispatch;
mod health;
mod html;
mod pace;
mod pairing;
mod poll;
mod press;
mod routing;
mod session;
mod token;
mod undo;
mod update;

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Deserializer, de};
use tokio::sync::Notify;
use url::Url;

pub use pairing::{Invitation, PairParams, PeopleParams, UnpairParams, call};

use crate::approval::Millis;
use crate::daemon::Broker;
use health::Link;
use token::{Token, TokenFile};

/// The `[telegram]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TelegramConfig {
    /// Where the Bot API is, with no slash at the end.
    #[serde(deserialize_with = "api_url")]
    pub api_url: String,
    /// Whether diffs leave the machine.
    pub send_diffs: bool,
    /// How long a terminal has a request to itself before the owner gets it too.
    #[serde(deserialize_with = "crate::config::span")]
    pub owner_after: Millis,
}

impl Default for TelegramConfig {
    fn default() -> Self {
        Self {
            api_url: "https://api.telegram.org".to_owned(),
            send_diffs: false,
            owner_after: Millis::seconds(30),
        }
    }
}

fn api_url<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let is_base = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
    };
    let url = Url::parse(&String::deserialize(from)?).ok().filter(is_base);
    url.map(|url| url.as_str().trim_end_matches('/').to_owned()).ok_or_else(|| {
        de::Error::custom(r#"write the address of a Bot API, such as "https://api.telegram.org""#)
    })
}

/// What the channel shares with its methods.
#[derive(Default)]
pub struct Service {
    invitations: Mutex<pairing::Invitations>,
    /// The token file or the configuration may have changed.
    setup_changed: Notify,
    /// Something has changed that bears on who gets which card.
    routing_changed: Notify,
}

impl Service {
    /// Has the channel look at its token and its address again.
    pub fn look_again(&self) {
        self.setup_changed.notify_one();
    }
}

/// Notices a token that is written by hand, so that an idle daemon need not look for one.
async fn watch_keys(broker: Broker, watch: std::fs::File) -> std::io::Result<()> {
    // SAFETY: a `File` owns its descriptor, and keeps it open and unchanged until it is dropped.
    let watch = unsafe { tokio::io::unix::AsyncFd::register(watch) }?;
    loop {
        let read = |mut file: &std::fs::File| std::io::Read::read(&mut file, &mut [0; 4096]);
        watch.async_io(tokio::io::Interest::READABLE, read).await?;
        broker.telegram().look_again();
    }
}

/// No code that can panic runs while one of the channel's mutexes is half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// 128 random bits, of which 122 cannot be guessed, in hexadecimal.
fn secret() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// All that a session depends on, or why there can be none.
type Setup = Result<(Token, String), Link>;

async fn setup(broker: &Broker, file: &mut TokenFile) -> Setup {
    let token = file.current().await.map_err(Link::Unusable)?.ok_or(Link::Off)?;
    Ok((token, broker.rules().config.telegram.api_url.clone()))
}

/// Runs the channel for as long as the daemon does.
pub async fn run(broker: Broker) {
    let mut file = TokenFile::of(broker.home());
    health::publish_alone(&broker, Link::Connecting);
    match crate::platform::watch_folder(&broker.home().keys()) {
        Ok(watch) => drop(tokio::spawn(watch_keys(broker.clone(), watch))),
        Err(cause) => {
            tracing::warn!("a Telegram token that is written by hand needs a restart: {cause}")
        }
    }
    loop {
        let current = setup(&broker, &mut file).await;
        let serving = async {
            let fault = match current.clone() {
                Ok((token, url)) => session::serve(&broker, token, &url).await,
                Err(link) => link,
            };
            health::publish_alone(&broker, fault);
            std::future::pending::<()>().await;
        };
        let changed = async {
            while setup(&broker, &mut file).await == current {
                broker.telegram().setup_changed.notified().await;
            }
        };
        tokio::select! {
            () = serving => {}
            () = changed => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_is_checked_and_reads_the_same_however_it_is_typed() {
        let parse = |url| toml::from_str::<TelegramConfig>(&format!("api_url = {url:?}"));
        for url in ["http://localhost:81", "http://localhost:81/", " HTTP://LocalHost:81 "] {
            assert_eq!(parse(url).unwrap().api_url, "http://localhost:81");
        }
        for url in ["", "localhost:81", "ftp://localhost", "http://localhost/?a"] {
            assert!(parse(url).unwrap_err().to_string().contains("the address of a Bot API"));
        }
    }
}
