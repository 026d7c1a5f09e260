//! What a server that may be Redis sends. It passes unread, but while the guard awaits an error.

use std::collections::VecDeque;
use std::io::{self, Read, Write};

use super::super::watched::Watched;
use super::super::wire::Wire;

/// The bytes that a reply of Redis can start with.
const TYPES: &[u8] = b"+-:$*_#,(!=%~>|\n";
/// So much is looked at of a line.
const LINE_BYTES_MAX: usize = 1024;

#[derive(Debug, Default)]
pub(in crate::confine::database) struct Heard {
    /// Whether the server answers as Redis does, once it has said anything.
    pub(super) is_redis: Option<bool>,
    /// An error that quotes one of these words is dealt with as is said beside it.
    pub(super) awaited: VecDeque<(String, Awaited)>,
    /// The database that the server last said is selected.
    pub(super) database: Option<String>,
}

#[derive(Debug)]
pub(super) enum Awaited {
    /// The client gets this error in its place.
    Denial(String),
    /// The guard's own replies start here, and end at the next awaited error.
    InquiryStart,
    InquiryEnd,
}

pub(in crate::confine::database) fn pass_replies(
    wire: &mut Wire<impl Read, impl Write>,
    heard: &Watched<Heard>,
) -> io::Result<()> {
    let is_redis = TYPES.contains(&wire.peek()?[0]);
    heard.change(|heard| heard.is_redis = Some(is_redis));
    if !is_redis {
        return Err(wire.pass_all());
    }
    let mut is_inquiry = false;
    loop {
        // A word is awaited before the server gets it, so its error cannot have begun unseen.
        wire.peek()?;
        if heard.change(|heard| heard.awaited.is_empty()) {
            wire.pass()?;
            continue;
        }
        wire.hold();
        let line = String::from_utf8_lossy(&read_line(wire)?).into_owned();
        let awaited = heard.change(|heard| {
            let database = line.split(' ').find_map(|field| field.strip_prefix("db="));
            if is_inquiry && let Some(database) = database {
                heard.database = Some(database.to_owned());
            }
            let is_quoted = |(word, _): &(String, _)| line.starts_with('-') && line.contains(word);
            let index = heard.awaited.iter().position(is_quoted)?;
            heard.awaited.drain(..=index).next_back().map(|(_, awaited)| awaited)
        });
        match awaited {
            Some(Awaited::Denial(error)) => wire.replace(error.as_bytes())?,
            Some(awaited) => {
                is_inquiry = matches!(awaited, Awaited::InquiryStart);
                wire.discard()?;
            }
            None if is_inquiry => wire.discard()?,
            None => wire.release()?,
        }
    }
}

/// Reads to the end of a line, and gives its start.
fn read_line(wire: &mut Wire<impl Read, impl Write>) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    loop {
        let come = wire.peek()?;
        let end = memchr::memchr(b'\n', come);
        let length = end.map_or(come.len(), |end| end + 1);
        line.extend(wire.take(length, LINE_BYTES_MAX - line.len())?);
        if end.is_some() {
            return Ok(line);
        }
    }
}
