//! The messages of PostgreSQL's protocol, version 3.

use std::io::{self, Read, Write};

use super::super::sql::NAME_BYTES_MAX;
use super::super::wire::Wire;

/// The server accepts no longer message.
const MESSAGE_BYTES_MAX: usize = 1 << 30;
pub(super) const HEADER_BYTES: usize = 5;
pub(super) const SYNC: &[u8] = b"S\0\0\0\x04";
pub(super) const FLUSH: &[u8] = b"H\0\0\0\x04";

/// A message's type, and the length of its body.
pub(super) fn header(wire: &mut Wire<impl Read, impl Write>) -> io::Result<(u8, usize)> {
    let [kind, length @ ..] = wire.array::<HEADER_BYTES>()?;
    let length = (u32::from_be_bytes(length) as usize).checked_sub(4);
    let length = length.filter(|length| *length <= MESSAGE_BYTES_MAX);
    Ok((kind, length.ok_or(io::ErrorKind::InvalidData)?))
}

/// The name of a statement or a portal, as far as the server tells such names apart.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Ascii(Vec<u8>),
    /// Several spellings can mean the same, so all of these count as one.
    Other,
}

impl Name {
    pub(super) fn new(bytes: &[u8]) -> Self {
        let bytes = &bytes[..bytes.len().min(NAME_BYTES_MAX)];
        if bytes.is_ascii() { Self::Ascii(bytes.to_vec()) } else { Self::Other }
    }

    /// Reads one from a body that has `left` bytes to go.
    pub(super) fn read(
        wire: &mut Wire<impl Read, impl Write>,
        left: &mut usize,
    ) -> io::Result<Self> {
        let mut bytes = Vec::new();
        loop {
            *left = left.checked_sub(1).ok_or(io::ErrorKind::InvalidData)?;
            match wire.array()? {
                [0] => return Ok(Self::new(&bytes)),
                [byte] if bytes.len() < NAME_BYTES_MAX => bytes.push(byte),
                _ => {}
            }
        }
    }
}

pub(super) fn message(kind: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), &body].concat()
}

/// An error as the server sends it when a right is missing.
pub(in crate::confine::database) fn refusal(severity: &str, text: &str) -> Vec<u8> {
    let text = text.replace('\0', " ");
    message(b'E', &[format!("S{severity}\0V{severity}\0C42501\0M{text}\0\0").as_bytes()])
}

/// Runs `sql` with one parameter under `name`, and leaves the session's own statements alone.
pub(super) fn named_query(name: &str, sql: &str, parameter: &str) -> Vec<u8> {
    const TEXT_TYPE: &[u8] = b"\0\0\0\x19";
    let name = &[name.as_bytes(), b"\0"].concat();
    let length = &(parameter.len() as u32).to_be_bytes();
    [
        message(b'P', &[name, sql.as_bytes(), b"\0", b"\0\x01", TEXT_TYPE]),
        message(b'B', &[name, name, b"\0\0\0\x01", length, parameter.as_bytes(), b"\0\0"]),
        message(b'E', &[name, b"\0\0\0\0"]),
        message(b'C', &[b"P", name]),
        message(b'C', &[b"S", name]),
        FLUSH.to_vec(),
    ]
    .concat()
}
