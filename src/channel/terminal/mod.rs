//! Cards and prompts in a terminal.
//!
//! What a card looks like (`card`) and what keys do ([`Prompt`]) are pure. `console` puts them on
//! `/dev/tty`, for one request in [`attend`] and for all of them in [`watch`].

mod attend;
mod card;
mod console;
mod feed;
mod keys;
mod overview;
mod prompt;
mod theme;
mod tty;
mod watch;

pub(crate) use attend::{Attended, attend, attend_elsewhere};
pub(crate) use feed::{Feed, News, Refused};
pub use keys::Key;
pub use prompt::{Prompt, Step};
pub(crate) use watch::watch;
