//! Approval from Telegram, by long polling from inside the daemon.
//!
//! [`start`] keeps one [`bot`] going for as long as there is a token. In it, [`poll`] takes in what
//! people send, and hands it to [`press`], [`commands`] and [`pairing`]. [`dispatch`] starts a task
//! in [`delivery`] for each card that [`routing`] picks. All that is sent goes through a [`chat`].
//! The channel enforces no rule of approval: like a terminal, it calls `show` and `decide`.

mod api;
mod bot;
mod buttons;
mod card;
mod chat;
mod checkpoint;
mod commands;
mod delivery;
mod dispatch;
mod health;
mod html;
mod network;
mod pace;
mod pairing;
mod poll;
mod press;
mod routing;
mod token;
mod unconfined;
mod undo;
mod update;

use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, watch};

use crate::approval::Timestamp;
use crate::approval::telegram::Telegram;
use crate::config::TelegramConfig;
use crate::home::Home;
use crate::protocol::{Approver, Pairing, TelegramRecords};
use health::Link;
use network::Network;
use token::{Token, TokenFile};

/// What lasts as long as the daemon does.
struct Service {
    home: Home,
    approver: Arc<dyn Approver>,
    records: Arc<dyn TelegramRecords>,
    projection: watch::Receiver<Telegram>,
    config: watch::Receiver<TelegramConfig>,
    invitations: Mutex<pairing::Invitations>,
    /// The token file may have changed.
    token_changed: Notify,
}

/// Runs the channel for as long as the daemon does, and gives what answers `telegram_pair`.
pub(crate) fn start(
    home: Home,
    approver: Arc<dyn Approver>,
    records: Arc<dyn TelegramRecords>,
    config: watch::Receiver<TelegramConfig>,
) -> Arc<dyn Pairing> {
    let service = Arc::new(Service {
        home,
        approver,
        projection: records.projection(),
        records,
        config,
        invitations: Mutex::default(),
        token_changed: Notify::new(),
    });
    health::publish_alone(&*service.approver, Link::Connecting);
    match crate::platform::watch_folder(&service.home.keys()) {
        Ok(folder) => drop(tokio::spawn(watch_keys(service.clone(), folder))),
        Err(cause) => {
            tracing::warn!("a Telegram token that is written by hand needs a restart: {cause}")
        }
    }
    tokio::spawn(run(service.clone()));
    service
}

/// Notices a token that is written by hand, so that an idle daemon need not look for one.
async fn watch_keys(service: Arc<Service>, folder: std::fs::File) -> std::io::Result<()> {
    // SAFETY: a `File` owns its descriptor, and keeps it open and unchanged until it is dropped.
    let folder = unsafe { tokio::io::unix::AsyncFd::register(folder) }?;
    loop {
        let read = |mut file: &std::fs::File| std::io::Read::read(&mut file, &mut [0; 4096]);
        folder.async_io(tokio::io::Interest::READABLE, read).await?;
        service.token_changed.notify_one();
    }
}

/// 128 random bits, of which 122 cannot be guessed, in hexadecimal.
fn secret() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// The wall clock, by which Telegram dates its messages.
fn now() -> Timestamp {
    chrono::Utc::now().into()
}

/// All that a bot depends on, or why there can be none.
async fn setup(service: &Service, file: &mut TokenFile) -> Result<(Token, Network), Link> {
    let token = file.current().await.map_err(Link::Unusable)?.ok_or(Link::Off)?;
    Ok((token, Network::of(&service.config.borrow())))
}

async fn run(service: Arc<Service>) {
    let (mut file, mut config) = (TokenFile::of(&service.home), service.config.clone());
    loop {
        let current = setup(&service, &mut file).await;
        let serving = async {
            let fault = match current.clone() {
                Ok((token, network)) => bot::serve(&service, token, network).await,
                Err(link) => link,
            };
            health::publish_alone(&*service.approver, fault);
            std::future::pending::<()>().await;
        };
        let changed = async {
            while setup(&service, &mut file).await == current {
                tokio::select! {
                    () = service.token_changed.notified() => {}
                    Ok(()) = config.changed() => {}
                }
            }
        };
        tokio::select! {
            () = serving => {}
            () = changed => {}
        }
    }
}
