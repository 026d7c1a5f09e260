//! UDP, on loopback.
//!
//! A filter cannot see where `sendmsg` sends to. So the command's UDP sockets are shut for sending,
//! for good, and the supervisor sends in their place, from the same port. They get descriptors
//! whose numbers the filter knows, so that other sockets and files stay off this path. A call that
//! gets round the supervisor fails.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::io::{Errno, Result};
use rustix::net::sockopt::{self, socket_cookie, socket_domain, socket_protocol};
use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, Shutdown, SocketFlags, SocketType, getpeername,
    getsockname, ipproto, recvfrom, socket_with,
};

use super::address::{Address, as_routed, call_with, canonical, encode, host_of, keep_to_loopback};
use super::lookups::NAME_SERVER;
use super::sockets::receivers;
use crate::confine::bounds::Act;
use crate::confine::caller::{Caller, Reply, errno_of};
use crate::confine::filter::DATAGRAM_DESCRIPTOR_BITS;
use crate::confine::peers::Server;
use crate::confine::refusal::{Refusal, WayOut};
use crate::confine::supervisor::{Handled, Stop, Supervisor};

const DATAGRAM_BYTES_MAX: usize = 65_535;
/// `UIO_MAXIOV`, which bounds both the pieces of a message and the messages of a call.
const PIECES_MAX: u64 = 1024;
const CONTROL_BYTES_MAX: u64 = 1024;
/// The sizes of `msghdr` and `mmsghdr`, and offsets in them.
const HEADER_BYTES: u64 = 56;
const MANY_HEADER_BYTES: u64 = 64;
const NAME_LENGTH_AT: u64 = 8;
const CONTROL_LENGTH_AT: u64 = 40;
const FLAGS_AT: u64 = 48;

pub(super) fn is_udp(socket: &OwnedFd) -> bool {
    socket_protocol(socket) == Ok(Some(ipproto::UDP))
        && matches!(socket_domain(socket), Ok(AddressFamily::INET | AddressFamily::INET6))
}

/// Where the parts of a message lie in the caller's memory, each as its address and its length.
#[derive(Default)]
struct Message {
    name: (u64, u64),
    pieces: Vec<(u64, u64)>,
    control: (u64, u64),
}

impl Message {
    /// The one that a `msghdr` describes.
    fn at(caller: &Caller, header: u64) -> Result<Self> {
        let words = words(caller, header, HEADER_BYTES / 8)?;
        Ok(Self {
            name: (words[0], words[1] & u64::from(u32::MAX)),
            pieces: pieces(caller, words[2], words[3])?,
            control: (words[4], words[5]),
        })
    }

    fn content(&self, caller: &Caller) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        for &(address, length) in &self.pieces {
            if length > (DATAGRAM_BYTES_MAX - content.len()) as u64 {
                return Err(Errno::MSGSIZE);
            }
            content.extend(caller.bytes(address, length as usize)?);
        }
        Ok(content)
    }

    fn destination(&self, caller: &Caller, socket: &OwnedFd) -> Result<SocketAddr> {
        let (address, length) = self.name;
        if address == 0 || length == 0 {
            return canonical(getpeername(socket).ok().flatten().ok_or(Errno::DESTADDRREQ)?);
        }
        let bytes = caller.bytes(address, size_of::<libc::sockaddr_in6>().min(length as usize))?;
        match Address::read(socket, &bytes)? {
            Address::Internet(to) => Ok(as_routed(to)),
            _ => Err(Errno::INVAL),
        }
    }

    /// The size of the datagrams that the content is to be cut into, as QUIC's libraries ask.
    fn segment_bytes(&self, caller: &Caller) -> Result<Option<usize>> {
        const DATA_AT: usize = size_of::<libc::cmsghdr>();
        let control =
            caller.bytes(self.control.0, self.control.1.min(CONTROL_BYTES_MAX) as usize)?;
        let wanted = [libc::SOL_UDP.to_ne_bytes(), libc::UDP_SEGMENT.to_ne_bytes()].concat();
        let mut rest = &control[..];
        while let Some((length, after)) = rest.split_first_chunk() {
            if let Some(size) = after.strip_prefix(&wanted[..]).and_then(<[u8]>::first_chunk) {
                return Ok(Some(u16::from_ne_bytes(*size).into()).filter(|size| *size > 0));
            }
            let length = usize::from_ne_bytes(*length).clamp(DATA_AT, control.len().max(DATA_AT));
            rest = rest.get(length.next_multiple_of(8)..).unwrap_or_default();
        }
        Ok(None)
    }
}

fn words(caller: &Caller, address: u64, count: u64) -> Result<Vec<u64>> {
    let bytes = caller.bytes(address, count as usize * 8)?;
    Ok(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect())
}

/// An array of `iovec`.
fn pieces(caller: &Caller, address: u64, count: u64) -> Result<Vec<(u64, u64)>> {
    if count > PIECES_MAX {
        return Err(Errno::MSGSIZE);
    }
    Ok(words(caller, address, count * 2)?.chunks(2).map(|pair| (pair[0], pair[1])).collect())
}

/// A free descriptor of the caller's that the filter knows. The kernel gives out the lowest free
/// number, so one well above that stays free until it has been filled.
fn free_descriptor(caller: &Caller) -> Option<i32> {
    const BLOCK: i32 = DATAGRAM_DESCRIPTOR_BITS | 63;
    const DISTANCE: i32 = 128;
    let is_free = |descriptor: &i32| caller.handle(*descriptor).err() == Some(Errno::BADF);
    let lasts = (BLOCK..caller.descriptors_max().ok()?).step_by(BLOCK as usize + 1);
    let lasts = lasts.filter(|last| is_free(&(last - 63 - DISTANCE)));
    lasts.flat_map(|last| (last - 63..=last).rev()).find(is_free)
}

impl Supervisor {
    /// Makes a new UDP socket fit for the command, and says which descriptor it is to get.
    pub(super) fn prepare_udp(&mut self, caller: &Caller, socket: &OwnedFd) -> Result<Option<i32>> {
        keep_to_loopback(socket)?;
        // With no peer the kernel reports an error, and shuts the socket all the same.
        let _ = rustix::net::shutdown(socket, Shutdown::Write);
        let descriptor = free_descriptor(caller);
        if descriptor.is_none() {
            let action = "send from a UDP socket but by sendto, for want of a free descriptor";
            self.note(Refusal::of_action(action, "", WayOut::SeldomNeeded));
        }
        Ok(descriptor)
    }

    /// Gives a UDP socket a peer, which sends nothing.
    pub(super) fn connect_udp(&mut self, socket: &OwnedFd, address: &[u8]) -> Handled {
        if let Address::Internet(NAME_SERVER) = Address::read(socket, address)? {
            let responder = self.lookups.responder().and_then(|socket| socket.local_addr());
            let address = encode(socket_domain(socket)?, responder.map_err(errno_of)?);
            return Ok(call_with(libc::connect, socket, &address.ok_or(Errno::AFNOSUPPORT)?)?);
        }
        Ok(call_with(libc::connect, socket, address)?)
    }

    /// Takes over `syscall` if its descriptor is a UDP socket.
    pub(super) fn use_datagrams(&mut self, caller: &Caller, syscall: &str) -> Handled {
        let [descriptor, address, length, _, name, name_length] = caller.arguments;
        let Some(socket) = self.socket_at(caller, descriptor as i32).ok().flatten().filter(is_udp)
        else {
            return Ok(Reply::Proceed);
        };
        let whole = || Message { pieces: vec![(address, length)], ..Message::default() };
        let message = match syscall {
            "write" => whole(),
            "writev" => Message { pieces: pieces(caller, address, length)?, ..Message::default() },
            "sendto" => Message { name: (name, name_length & u64::from(u32::MAX)), ..whole() },
            "sendmsg" => Message::at(caller, address)?,
            "sendmmsg" => return self.send_many(caller, &socket, address, length as u32),
            "recvfrom" | "recvmsg" => return self.receive(caller, &socket, syscall),
            "dup" => return self.copy_descriptor(caller, &socket, 0, false),
            "fcntl" => {
                let closes_on_exec = address as i32 == libc::F_DUPFD_CLOEXEC;
                return self.copy_descriptor(caller, &socket, length as i32, closes_on_exec);
            }
            _ => return Ok(self.copy_for_receiving()),
        };
        Ok(Reply::Value(self.send(caller, &socket, &message)?.into()))
    }

    /// Gives the caller another descriptor for `socket`, among those that the filter knows.
    fn copy_descriptor(
        &mut self,
        caller: &Caller,
        socket: &OwnedFd,
        lowest: i32,
        closes_on_exec: bool,
    ) -> Handled {
        match free_descriptor(caller).filter(|free| *free >= lowest) {
            Some(free) => Ok(Reply::Value(caller.give(socket, Some(free), closes_on_exec)?.into())),
            None => Ok(self.copy_for_receiving()),
        }
    }

    /// Lets the kernel copy a UDP socket's descriptor to a number at which it cannot send.
    fn copy_for_receiving(&mut self) -> Reply {
        self.note(Refusal::of_action(
            "send from a UDP socket that was moved to another descriptor",
            "myclaw cannot see where that would go",
            WayOut::Advice("In place of `> /dev/udp/...`, use `nc -u` or `socat`.".to_owned()),
        ));
        Reply::Proceed
    }

    fn send_many(
        &mut self,
        caller: &Caller,
        socket: &OwnedFd,
        headers: u64,
        count: u32,
    ) -> Handled {
        let count = u64::from(count).min(PIECES_MAX);
        for sent in 0..count {
            let header = headers.wrapping_add(sent * MANY_HEADER_BYTES);
            let mut send = || -> Handled<()> {
                let length = self.send(caller, socket, &Message::at(caller, header)?)?;
                Ok(caller.store(header.wrapping_add(HEADER_BYTES), &length.to_ne_bytes())?)
            };
            match send() {
                Ok(()) => {}
                Err(stop) if sent == 0 => return Err(stop),
                Err(_) => return Ok(Reply::Value(sent as i64)),
            }
        }
        Ok(Reply::Value(count as i64))
    }

    /// Gives the length of the content.
    fn send(&mut self, caller: &Caller, socket: &OwnedFd, message: &Message) -> Handled<u32> {
        let (to, content) = (message.destination(caller, socket)?, message.content(caller)?);
        let mut from = canonical(getsockname(socket)?)?;
        if from.port() == 0 {
            rustix::net::bind(socket, &SocketAddr::try_from(getsockname(socket)?)?)?;
            from = canonical(getsockname(socket)?)?;
        }
        if to == NAME_SERVER || self.lookups.is_responder(to) {
            let answer = self.answer_lookup(&content).ok_or(Errno::INVAL)?;
            let asker =
                if from.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { from.ip() };
            let responder = self.lookups.responder().map_err(errno_of)?;
            responder.send_to(&answer, (asker, from.port())).map_err(errno_of)?;
        } else if self.permit_datagram(socket, to)? {
            self.peers.add(Server::Socket(socket_cookie(socket)?));
            let twin = twin_of(socket, from, to)?;
            let send = |part| rustix::net::sendto(&twin, part, SendFlags::DONTWAIT, &to).map(drop);
            match message.segment_bytes(caller)? {
                Some(size) => content.chunks(size).try_for_each(send)?,
                None => send(&content)?,
            }
        }
        Ok(content.len() as u32)
    }

    /// Lets a datagram go ahead, or stops it. Says whether anybody is there to get it.
    fn permit_datagram(&mut self, socket: &OwnedFd, to: SocketAddr) -> Handled<bool> {
        let host = self.lookups.name_of(to.ip()).unwrap_or_else(|| host_of(to));
        if !to.ip().is_loopback() {
            let action = format!("send a datagram to {host}:{}", to.port());
            let why = "a confined command has UDP only on loopback";
            return Err(self.note(Refusal::of_action(action, why, WayOut::Unconfined)));
        }
        match self.permit_loopback(receivers(to), Act::Connect(&host, to.port())) {
            Err(Stop::Failed(Errno::CONNREFUSED)) if getpeername(socket).is_err() => Ok(false),
            permitted => permitted.map(|()| true),
        }
    }

    /// Hands over an answer to a look-up as coming from the name server, which resolvers check. The
    /// responder cannot have that port, since it is below 1024.
    fn receive(&mut self, caller: &Caller, socket: &OwnedFd, syscall: &str) -> Handled {
        let mut content = [0; 1024];
        let peek = RecvFlags::PEEK | RecvFlags::DONTWAIT;
        let length = match recvfrom(socket, &mut content[..], peek) {
            Ok((length, _, Some(from))) if self.lookups.is_responder(canonical(from.clone())?) => {
                length
            }
            Ok(_) | Err(Errno::AGAIN) => return Ok(Reply::Proceed),
            Err(errno) => return Err(errno.into()),
        };
        let [_, address, third, fourth, name, name_length_at] = caller.arguments;
        let (pieces, name, name_length_at, flags) = if syscall == "recvmsg" {
            let message = Message::at(caller, address)?;
            caller.store(address.wrapping_add(CONTROL_LENGTH_AT), &[0; 8])?;
            caller.store(address.wrapping_add(FLAGS_AT), &[0; 4])?;
            (message.pieces, message.name.0, address.wrapping_add(NAME_LENGTH_AT), third)
        } else {
            (vec![(address, third)], name, name_length_at, fourth)
        };
        if name != 0 {
            let source = encode(socket_domain(socket)?, NAME_SERVER).ok_or(Errno::AFNOSUPPORT)?;
            let room = caller.bytes(name_length_at, 4)?;
            let room = room.first_chunk().map_or(0, |room| u32::from_ne_bytes(*room) as usize);
            caller.store(name, &source[..room.min(source.len())])?;
            caller.store(name_length_at, &(source.len() as u32).to_ne_bytes())?;
        }
        let mut rest = &content[..length];
        for (address, room) in pieces {
            let piece;
            (piece, rest) = rest.split_at(rest.len().min(room as usize));
            caller.store(address, piece)?;
        }
        let flags = RecvFlags::from_bits_retain(flags as u32);
        if !flags.contains(RecvFlags::PEEK) {
            rustix::net::recv(socket, &mut [0_u8; 0][..], RecvFlags::DONTWAIT)?;
        }
        let left_out = if flags.contains(RecvFlags::TRUNC) { 0 } else { rest.len() };
        Ok(Reply::Value((length - left_out) as i64))
    }
}

/// A socket that can send to `to` from `from`, which is the address of `socket`. What comes back
/// goes to `socket`, since only that is tied to the interface.
fn twin_of(socket: &OwnedFd, from: SocketAddr, to: SocketAddr) -> Result<OwnedFd> {
    let (family, any) = match to {
        SocketAddr::V4(_) => (AddressFamily::INET, IpAddr::from(Ipv4Addr::UNSPECIFIED)),
        SocketAddr::V6(_) => (AddressFamily::INET6, IpAddr::from(Ipv6Addr::UNSPECIFIED)),
    };
    let twin = socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    if to.is_ipv6() {
        sockopt::set_ipv6_v6only(&twin, true)?;
    }
    sockopt::set_socket_reuseaddr(&twin, true)?;
    sockopt::set_socket_reuseport(&twin, sockopt::socket_reuseport(socket)?)?;
    let was_shared = sockopt::socket_reuseaddr(socket)?;
    sockopt::set_socket_reuseaddr(socket, true)?;
    let ip = if from.is_ipv4() == to.is_ipv4() { from.ip() } else { any };
    let bound = rustix::net::bind(&twin, &SocketAddr::new(ip, from.port()));
    sockopt::set_socket_reuseaddr(socket, was_shared)?;
    bound.map(|()| twin)
}
