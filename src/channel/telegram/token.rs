//! The bot's token, and the file that holds it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::home::Home;
use crate::ledger::{LedgerError, files};
use crate::platform::files::{Stamp, stamp};

const TOKEN_BYTES_MAX: u64 = 256;

/// A bot's token. It has neither `Debug` nor `Display`, so that it cannot be logged.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Token(String);

impl Token {
    /// Reads a token as a person pastes or saves it. It goes into a URL, so it is one plain word.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let word = text.trim_start_matches('\u{feff}').trim();
        let is_plain =
            word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":_-".contains(&byte));
        (is_plain && (1..TOKEN_BYTES_MAX).contains(&(word.len() as u64))).then(|| Self(word.into()))
    }

    /// The part of a URL's path that names the bot.
    pub(super) fn path(&self) -> String {
        format!("bot{}", self.0)
    }

    /// `text` without the token's secret half, for what a server or a proxy echoes.
    pub(super) fn hide_in(&self, text: &str) -> String {
        let secret = self.0.split_once(':').map(|(_, secret)| secret);
        text.replace(secret.filter(|secret| !secret.is_empty()).unwrap_or(&self.0), "[token]")
    }

    /// Makes this the token of `home`. This writes to the disk.
    pub(super) fn store(&self, home: &Home) -> Result<(), LedgerError> {
        files::replace(&TokenFile::of(home).path, format!("{}\n", self.0).as_bytes())
    }
}

/// What the file holds, or what is wrong with it and what to do.
type Reading = Result<Option<Token>, String>;

/// `keys/telegram-token`, which is read again only when it has changed.
pub(super) struct TokenFile {
    path: PathBuf,
    stamp: Option<Stamp>,
    reading: Reading,
}

impl TokenFile {
    pub(super) fn of(home: &Home) -> Self {
        Self { path: home.keys().join("telegram-token"), stamp: None, reading: Ok(None) }
    }

    /// The token, if there is one.
    pub(super) async fn current(&mut self) -> Reading {
        let found = self.path.metadata().ok();
        let stamp = found.as_ref().map(stamp);
        if stamp != self.stamp {
            let path = self.path.clone();
            let reading = tokio::task::spawn_blocking(move || read(&path)).await;
            self.reading = reading.unwrap_or_else(|cause| Err(cause.to_string()));
            self.stamp = stamp;
        }
        self.reading.clone()
    }
}

fn read(path: &Path) -> Reading {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(4 * TOKEN_BYTES_MAX)));
    let cause = match files::optional(text) {
        Ok(None) => return Ok(None),
        Ok(Some(text)) if text.trim_start_matches('\u{feff}').trim().is_empty() => return Ok(None),
        Ok(Some(text)) => match Token::parse(&text) {
            Some(token) => return Ok(Some(token)),
            None => "it must hold the token alone, as @BotFather gives it".to_owned(),
        },
        Err(cause) => cause.to_string(),
    };
    Err(format!(
        "{} cannot be used: {cause}. `myclaw telegram pair --new-token` replaces it",
        path.display()
    ))
}
