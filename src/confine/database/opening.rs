//! Tells from a client's first bytes what it speaks.

use memchr::memmem::find;

use super::sql::NAME_BYTES_MAX;

/// PostgreSQL accepts no longer startup packet.
const STARTUP_BYTES_MAX: usize = 10_004;
/// The length of a request for TLS or for GSSAPI.
pub(super) const ENCRYPTION_REQUEST_BYTES: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Opening {
    /// More bytes are needed to tell.
    Incomplete,
    /// PostgreSQL's startup packet, which is so long.
    Postgres {
        database: String,
        length: usize,
    },
    /// PostgreSQL's question whether the server would encrypt.
    EncryptionRequest,
    /// PostgreSQL's request to cancel what another connection is doing.
    CancelRequest,
    /// PostgreSQL, in a form that the guard cannot read.
    Unreadable,
    /// TLS that does not say that it carries HTTP.
    Tls,
    Other,
}

pub(super) fn read(bytes: &[u8]) -> Opening {
    let with = |length: usize, read: fn(&[u8]) -> Opening| {
        bytes.get(..length).map_or(Opening::Incomplete, read)
    };
    match *bytes {
        [] | [0x16] | [0x16, 3] | [0x16, 3, _] | [0x16, 3, _, _] => Opening::Incomplete,
        [0x16, 3, _, high, low, ..] => with(5 + usize::from(u16::from_be_bytes([high, low])), tls),
        [0] | [0, 0] | [0, 0, _] => Opening::Incomplete,
        [0, 0, high, low, ref code @ ..] => {
            match (usize::from(u16::from_be_bytes([high, low])), code) {
                (..8, _) => Opening::Other,
                (length, _) if length > STARTUP_BYTES_MAX => Opening::Other,
                (_, [] | [0 | 4] | [4, 0xd2] | [4, 0xd2, 0x16]) => Opening::Incomplete,
                (8, [4, 0xd2, 0x16, 0x2f | 0x30, ..]) => Opening::EncryptionRequest,
                (_, [4, 0xd2, 0x16, 0x2f | 0x30, ..]) => Opening::Unreadable,
                (_, [4, 0xd2, 0x16, 0x2e, ..]) => Opening::CancelRequest,
                // Version 2, which servers before 14 accept.
                (_, [0, 2, 0, 0, ..]) => Opening::Unreadable,
                (_, [0, 2] | [0, 2, 0]) => Opening::Incomplete,
                (length, [0, 3, ..]) => with(length, startup),
                _ => Opening::Other,
            }
        }
        _ => Opening::Other,
    }
}

/// Goes by the protocols that a `ClientHello` offers, each of which has its length before it.
fn tls(hello: &[u8]) -> Opening {
    let offers = |protocol: &[u8]| find(hello, protocol).is_some();
    if offers(b"\x0apostgresql") {
        Opening::Unreadable
    } else if offers(b"\x08http/1.") || offers(b"\0\x03\x02h2") || offers(b"grpc-exp\x02h2") {
        Opening::Other
    } else {
        Opening::Tls
    }
}

fn startup(packet: &[u8]) -> Opening {
    let (mut fields, mut user, mut database) = (packet[8..].split(|byte| *byte == 0), None, None);
    while let Some((name @ [_, ..], value)) = fields.next().zip(fields.next()) {
        match name {
            b"user" => user = Some(value),
            b"database" => database = Some(value).filter(|name| !name.is_empty()),
            _ => {}
        }
    }
    match user.map(|user| database.unwrap_or(user)) {
        None => Opening::Other,
        // To Redis, what follows would be a command.
        Some(_) if packet[8..].contains(&b'\n') => Opening::Unreadable,
        Some(name) => {
            let database =
                String::from_utf8_lossy(&name[..name.len().min(NAME_BYTES_MAX)]).into_owned();
            Opening::Postgres { database, length: packet.len() }
        }
    }
}
