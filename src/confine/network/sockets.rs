//! The sockets on this machine, as the kernel's `sock_diag` lists them.

use std::io;
use std::net::{IpAddr, SocketAddr};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use super::address::LOOPBACK_INDEX;
use crate::confine::peers::Server;

/// Sets of states.
const CONNECTED: u32 = 1 << 1;
const LISTENING: u32 = 1 << 10;
const ANY_STATE: u32 = u32::MAX;

/// A TCP or UDP socket.
struct Socket {
    cookie: u64,
    address: SocketAddr,
    is_connected: bool,
    keeps_to_loopback: bool,
}

impl Socket {
    fn takes(&self, to: SocketAddr) -> bool {
        let takes_any =
            self.address.ip().is_unspecified() && (to.is_ipv4() || self.address.is_ipv6());
        self.address.port() == to.port() && (takes_any || self.address.ip() == to.ip())
    }
}

/// The sockets that could take a connection to the loopback address `to`.
pub(in crate::confine) fn listeners(to: SocketAddr) -> io::Result<Vec<Server>> {
    let all = internet(libc::IPPROTO_TCP, LISTENING, to.port())?;
    Ok(all
        .iter()
        .filter(|socket| socket.takes(to))
        .map(|socket| Server::Socket(socket.cookie))
        .collect())
}

/// The sockets that could get a datagram for the loopback address `to`.
pub(super) fn receivers(to: SocketAddr) -> io::Result<Vec<Server>> {
    let mut all = internet(libc::IPPROTO_UDP, ANY_STATE, to.port())?;
    all.retain(|socket| socket.takes(to));
    // Of two at one address, the kernel prefers the one that is tied to the interface. So it
    // passes over the socket from which a supervisor is sending for a command.
    let is_passed_over = |socket: &Socket| {
        let has_same_address = |other: &Socket| {
            other.address == socket.address
                || other.address.ip().is_unspecified() && socket.address.ip().is_unspecified()
        };
        !socket.keeps_to_loopback
            && !socket.is_connected
            && all.iter().any(|other| other.keeps_to_loopback && has_same_address(other))
    };
    Ok(all
        .iter()
        .filter(|socket| !is_passed_over(socket))
        .map(|socket| Server::Socket(socket.cookie))
        .collect())
}

/// The sockets that listen under an abstract name.
pub(super) fn abstract_listeners(name: &[u8]) -> io::Result<Vec<Server>> {
    let is_meant = |(_, address): &(u64, Vec<u8>)| address.strip_prefix(&[0]) == Some(name);
    Ok(unix(LISTENING)?
        .into_iter()
        .filter(is_meant)
        .map(|(cookie, _)| Server::Socket(cookie))
        .collect())
}

/// Those in one of `states`, at `port` unless that is 0.
fn internet(protocol: i32, states: u32, port: u16) -> io::Result<Vec<Socket>> {
    /// The size of `inet_diag_req_v2`, and offsets in `inet_diag_msg`.
    const REQUEST_BYTES: usize = 56;
    const STATE_AT: usize = 1;
    const PORT_AT: usize = 4;
    const ADDRESS_AT: usize = 8;
    const INTERFACE_AT: usize = 40;
    const COOKIE_AT: usize = 44;
    let mut found = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        let start = [family as u8, protocol as u8, 0, 0];
        let mut request = [&start[..], &states.to_ne_bytes(), &port.to_be_bytes()].concat();
        request.resize(REQUEST_BYTES, 0);
        dump(&request, |message| {
            let ip = match family {
                libc::AF_INET => IpAddr::from(bytes::<4>(message, ADDRESS_AT)?),
                _ => IpAddr::from(bytes::<16>(message, ADDRESS_AT)?).to_canonical(),
            };
            found.push(Socket {
                cookie: cookie(message, COOKIE_AT)?,
                address: (ip, u16::from_be_bytes(bytes(message, PORT_AT)?)).into(),
                is_connected: 1 << bytes::<1>(message, STATE_AT)?[0] == CONNECTED,
                keeps_to_loopback: i32::from_ne_bytes(bytes(message, INTERFACE_AT)?)
                    == LOOPBACK_INDEX,
            });
            Ok(())
        })?;
    }
    Ok(found)
}

/// The cookie and the address of each Unix socket in one of `states` that has an address.
fn unix(states: u32) -> io::Result<Vec<(u64, Vec<u8>)>> {
    const SHOW_NAME: u32 = 1;
    /// Offsets in `unix_diag_msg`, and in the attribute that follows it.
    const COOKIE_AT: usize = 8;
    const NAME_LENGTH_AT: usize = 16;
    const NAME_TYPE_AT: usize = 18;
    const NAME_AT: usize = 20;
    let start = [libc::AF_UNIX as u8, 0, 0, 0];
    let request = [&start[..], &states.to_ne_bytes(), &[0; 4], &SHOW_NAME.to_ne_bytes(), &[0; 8]];
    let mut found = Vec::new();
    dump(&request.concat(), |message| {
        if bytes(message, NAME_TYPE_AT).is_ok_and(|kind| kind == [0, 0]) {
            let length = usize::from(u16::from_ne_bytes(bytes(message, NAME_LENGTH_AT)?));
            let name = message.get(NAME_AT..NAME_LENGTH_AT + length);
            found.push((
                cookie(message, COOKIE_AT)?,
                name.ok_or(io::ErrorKind::InvalidData)?.to_vec(),
            ));
        }
        Ok(())
    })?;
    Ok(found)
}

/// Gives `each` every message of the answer to `request`, without its header.
fn dump(request: &[u8], mut each: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    /// The size of `nlmsghdr`.
    const HEADER: usize = 16;
    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    let kernel = rustix::net::socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?;
    let request = [
        &((HEADER + request.len()) as u32).to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes(),
        &[0; 8],
        request,
    ];
    rustix::net::send(&kernel, &request.concat(), SendFlags::empty())?;
    let mut buffer = vec![0; 32 << 10];
    loop {
        let (length, _) = rustix::net::recv(&kernel, &mut buffer[..], RecvFlags::empty())?;
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            if u16::from_ne_bytes(bytes(rest, 4)?) != SOCK_DIAG_BY_FAMILY {
                return match i32::from_ne_bytes(bytes(rest, HEADER)?) {
                    0 => Ok(()),
                    error => Err(io::Error::from_raw_os_error(-error)),
                };
            }
            let length = u32::from_ne_bytes(bytes(rest, 0)?) as usize;
            each(rest.get(HEADER..length).ok_or(io::ErrorKind::InvalidData)?)?;
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn bytes<const N: usize>(message: &[u8], at: usize) -> io::Result<[u8; N]> {
    let part = message.get(at..).and_then(<[u8]>::first_chunk);
    part.copied().ok_or(io::ErrorKind::InvalidData.into())
}

fn cookie(message: &[u8], at: usize) -> io::Result<u64> {
    let half = |at| bytes(message, at).map(|half| u64::from(u32::from_ne_bytes(half)));
    Ok(half(at)? | half(at + 4)? << 32)
}
