//! The sockets on this machine, as the kernel's `sock_diag` lists them.

use std::io;
use std::net::{IpAddr, SocketAddr};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use super::address::LOOPBACK_INDEX;
use crate::confine::peers::Server;

/// Sets of states.
const CONNECTED: u32 = 1 << 1;
const DONE_SENDING: u32 = 1 << 4 | 1 << 5;
const LISTENING: u32 = 1 << 10;
const ANY_STATE: u32 = u32::MAX;

/// A TCP or UDP socket.
struct Socket {
    cookie: u64,
    inode: u32,
    address: SocketAddr,
    peer: SocketAddr,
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
    let is_meant = |socket: &UnixSocket| socket.address.strip_prefix(&[0]) == Some(name);
    let meant = unix(LISTENING)?.into_iter().filter(is_meant);
    Ok(meant.map(|socket| Server::Socket(socket.cookie)).collect())
}

/// The inodes of the sockets that are connected to a server whose cookie `is_meant`.
pub(in crate::confine) fn clients_of(is_meant: impl Fn(u64) -> bool) -> io::Result<Vec<u32>> {
    let mut servers = internet(libc::IPPROTO_TCP, LISTENING, 0)?;
    servers.retain(|server| is_meant(server.cookie));
    let mut clients = Vec::new();
    if !servers.is_empty() {
        let is_client = |socket: &Socket| {
            socket.peer.ip().is_loopback() && servers.iter().any(|server| server.takes(socket.peer))
        };
        let connected = internet(libc::IPPROTO_TCP, CONNECTED | DONE_SENDING, 0)?;
        clients.extend(connected.into_iter().filter(is_client).map(|socket| socket.inode));
    }
    // A socket that a server has accepted has the server's address.
    let all = unix(LISTENING | CONNECTED)?;
    let servers: Vec<_> = all.iter().filter(|socket| is_meant(socket.cookie)).collect();
    let served = all.iter().filter(|one| servers.iter().any(|own| own.address == one.address));
    clients.extend(served.flat_map(|socket| &socket.peers));
    // A socket that its process has closed has none.
    clients.retain(|inode| *inode != 0);
    Ok(clients)
}

/// Those in one of `states`, at `port` unless that is 0.
fn internet(protocol: i32, states: u32, port: u16) -> io::Result<Vec<Socket>> {
    /// The size of `inet_diag_req_v2`, and offsets in `inet_diag_msg`.
    const REQUEST_BYTES: usize = 56;
    const STATE_AT: usize = 1;
    const PORT_AT: usize = 4;
    const PEER_PORT_AT: usize = 6;
    const ADDRESS_AT: usize = 8;
    const PEER_AT: usize = 24;
    const INTERFACE_AT: usize = 40;
    const COOKIE_AT: usize = 44;
    const INODE_AT: usize = 68;
    let mut found = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        let start = [family as u8, protocol as u8, 0, 0];
        let mut request = [&start[..], &states.to_ne_bytes(), &port.to_be_bytes()].concat();
        request.resize(REQUEST_BYTES, 0);
        dump(&request, |message| {
            let address = |ip_at, port_at| {
                let ip = match family {
                    libc::AF_INET => IpAddr::from(bytes::<4>(message, ip_at)?),
                    _ => IpAddr::from(bytes::<16>(message, ip_at)?).to_canonical(),
                };
                io::Result::Ok(SocketAddr::new(ip, u16::from_be_bytes(bytes(message, port_at)?)))
            };
            found.push(Socket {
                cookie: cookie(message, COOKIE_AT)?,
                inode: u32::from_ne_bytes(bytes(message, INODE_AT)?),
                address: address(ADDRESS_AT, PORT_AT)?,
                peer: address(PEER_AT, PEER_PORT_AT)?,
                is_connected: 1 << bytes::<1>(message, STATE_AT)?[0] == CONNECTED,
                keeps_to_loopback: i32::from_ne_bytes(bytes(message, INTERFACE_AT)?)
                    == LOOPBACK_INDEX,
            });
            Ok(())
        })?;
    }
    Ok(found)
}

struct UnixSocket {
    cookie: u64,
    address: Vec<u8>,
    /// The inode of its peer, or those of the sockets that wait for it to accept them.
    peers: Vec<u32>,
}

/// Those in one of `states` that have an address.
fn unix(states: u32) -> io::Result<Vec<UnixSocket>> {
    /// `UNIX_DIAG_NAME`, `UNIX_DIAG_PEER` and `UNIX_DIAG_ICONS`. A request has a bit for each.
    const NAME: u16 = 0;
    const PEER: u16 = 2;
    const WAITING: u16 = 3;
    /// An offset in `unix_diag_msg`, and its size.
    const COOKIE_AT: usize = 8;
    const ATTRIBUTES_AT: usize = 16;
    let (start, shown) = ([libc::AF_UNIX as u8, 0, 0, 0], 1_u32 << NAME | 1 << PEER | 1 << WAITING);
    let request = [&start[..], &states.to_ne_bytes(), &[0; 4], &shown.to_ne_bytes(), &[0; 8]];
    let mut found = Vec::new();
    dump(&request.concat(), |message| {
        let (mut address, mut peers, mut at) = (Vec::new(), Vec::new(), ATTRIBUTES_AT);
        while at < message.len() {
            let length = usize::from(u16::from_ne_bytes(bytes(message, at)?));
            let value = message.get(at + 4..at + length).ok_or(io::ErrorKind::InvalidData)?;
            match u16::from_ne_bytes(bytes(message, at + 2)?) {
                NAME => address = value.to_vec(),
                PEER | WAITING => {
                    peers.extend(value.as_chunks().0.iter().copied().map(u32::from_ne_bytes));
                }
                _ => {}
            }
            at += length.next_multiple_of(4);
        }
        if !address.is_empty() {
            found.push(UnixSocket { cookie: cookie(message, COOKIE_AT)?, address, peers });
        }
        Ok(())
    })?;
    Ok(found)
}

/// The kernel's modules for listing sockets that are missing.
pub(in crate::confine) fn missing_modules() -> Vec<&'static str> {
    let results = [
        ("tcp_diag", internet(libc::IPPROTO_TCP, LISTENING, 0).is_ok()),
        ("udp_diag", internet(libc::IPPROTO_UDP, CONNECTED, 0).is_ok()),
        ("unix_diag", unix(LISTENING).is_ok()),
    ];
    results.into_iter().filter(|(_, works)| !works).map(|(module, _)| module).collect()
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
