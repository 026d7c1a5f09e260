//! The database guard: letting a command connect is not letting it destroy.
//!
//! A connection that leaves the command goes through a `relay`, which tells from its first bytes
//! (`opening`) whether it is for `postgres`, or may be for `redis`. Those readers ask a [`Gate`]
//! about what would destroy data. They do no I/O but on the streams that they are given.

mod announced;
mod opening;
mod postgres;
mod redis;
mod relay;
mod sql;
mod supervised;
mod trial;
mod watched;
mod wire;

use std::collections::HashMap;
use std::sync::Mutex;

pub(super) use announced::Announced;
pub(super) use supervised::Databases;
pub use trial::{Conversation, Guarded};

/// What stands for the database where more than one could be harmed.
const ALL_DATABASES: &str = "all";
/// So much of a statement is shown.
const SHOWN_BYTES_MAX: usize = 4000;

/// Why a statement is held. Of several, the card gives the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Danger {
    Unreadable,
    /// It can reach the server's files, its settings or other databases.
    Beyond,
    Destroys,
}

/// What a card asks about.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Loss {
    database: String,
    statement: String,
    danger: Danger,
}

/// What a command's connections to one server know together.
#[derive(Debug, Default)]
struct Memory {
    made: postgres::Made,
    /// The tables that a denial has kept, by database and name, with its words.
    kept: HashMap<(String, String), String>,
    scripts: redis::Scripts,
}

/// What the readers need from outside.
trait Gate: Sync {
    /// Waits for the answer. A denial comes as words for the client.
    fn ask(&self, loss: Loss) -> Result<(), String>;
    fn memory(&self) -> &Mutex<Memory>;
    /// The client was told that the server lacks a script, which the guard has not read.
    fn note_hidden_script(&self);
}

/// Whether a database has the word `test` in its name, as `shop_test2` has and `latest` has not.
fn is_for_tests(database: &str) -> bool {
    let mut words = database.split(|letter: char| letter.is_ascii() && !letter.is_alphabetic());
    words.any(|word| word.eq_ignore_ascii_case("test"))
}

/// A name that no client can foresee, and that means nothing to a server.
fn unique_word() -> String {
    format!("myclaw_{}", uuid::Uuid::new_v4().simple())
}

/// `statement` cut to fit a card. Two that differ still do, so one's grant is not the other's.
fn shortened(statement: &str) -> String {
    if statement.len() <= SHOWN_BYTES_MAX {
        return statement.to_owned();
    }
    let (shown, rest) = statement.split_at(statement.floor_char_boundary(SHOWN_BYTES_MAX - 100));
    format!(
        "{shown}… ({} more bytes, with hash {:.16})",
        rest.len(),
        blake3::hash(rest.as_bytes()).to_hex()
    )
}

#[cfg(test)]
mod tests;
