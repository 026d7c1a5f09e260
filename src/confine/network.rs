//! Binding, listening and connecting for the command, on its own socket.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{FileType, OFlags, fcntl_getfl};
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{socket_cookie, socket_domain};
use rustix::net::{AddressFamily, getsockname};

use super::bounds::{Act, Edit, READ_ONLY, Ruling};
use super::call::Name;
use super::caller::{Caller, Reply, checked, errno_of};
use super::errand;
use super::peers::{Server, Starter, listeners};
use super::refusal::{Refusal, WayOut};
use super::resolve::identity;
use super::supervisor::{Handled, Shared, Stop, Supervisor, spawn};
use super::{proxy, restrict};
use crate::approval::Reach;
use crate::undo::Helper;

/// The loopback interface has this index in every network namespace.
const LOOPBACK_INDEX: libc::c_int = 1;

/// A socket address, read as the kernel will read it for a socket of that family.
enum Address<'a> {
    Internet(SocketAddr),
    Named(&'a OsStr),
    Abstract(&'a [u8]),
    /// It names nobody, or the kernel.
    Nobody,
}

impl<'a> Address<'a> {
    fn read(socket: &OwnedFd, bytes: &'a [u8]) -> Result<Self> {
        let (family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        let family = AddressFamily::from_raw(u16::from_ne_bytes(*family));
        let internet = |at: usize, length: usize| {
            let ip = rest.get(at..at + length).ok_or(Errno::INVAL)?;
            let ip = <[u8; 4]>::try_from(ip).map(IpAddr::from).or_else(|_| {
                <[u8; 16]>::try_from(ip).map(IpAddr::from).map_err(|_| Errno::INVAL)
            })?;
            let port = u16::from_be_bytes([rest[0], rest[1]]);
            Ok(Self::Internet(SocketAddr::new(ip.to_canonical(), port)))
        };
        match family {
            AddressFamily::UNSPEC => Ok(Self::Nobody),
            _ if family != socket_domain(socket)? => Err(Errno::AFNOSUPPORT),
            AddressFamily::INET => internet(2, 4),
            AddressFamily::INET6 => internet(6, 16),
            AddressFamily::UNIX => Ok(match rest {
                [] => Self::Nobody,
                [0, name @ ..] => Self::Abstract(name),
                path => Self::Named(OsStr::from_bytes(
                    &path[..memchr::memchr(0, path).unwrap_or(path.len())],
                )),
            }),
            AddressFamily::NETLINK => Ok(Self::Nobody),
            _ => Err(Errno::ACCESS),
        }
    }
}

type SocketCall = unsafe extern "C" fn(i32, *const libc::sockaddr, libc::socklen_t) -> i32;

fn call_with(call: SocketCall, socket: &OwnedFd, address: &[u8]) -> Result<Reply> {
    // SAFETY: the kernel reads as many bytes as `address` has.
    let result = unsafe { call(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) };
    checked(result).map(|_| Reply::Done)
}

impl Supervisor {
    pub(super) fn bind(&mut self, caller: &Caller, socket: i32, address: &[u8]) -> Handled {
        let socket = caller.borrow(socket)?;
        let Address::Named(path) = Address::read(&socket, address)? else {
            return Ok(call_with(libc::bind, &socket, address)?);
        };
        let name = Name { from: libc::AT_FDCWD, path: path.to_owned() };
        let entry = self.vacancy(caller, &name, Edit::NewFile).map_err(|stop| match stop {
            Stop::Failed(Errno::EXIST) => Errno::ADDRINUSE.into(),
            stop => stop,
        })?;
        self.prepare_special(&entry.path)?;
        // The socket keeps the path as it was given, so the kernel has to resolve that once more.
        // A thread does it from the caller's folder, and can make a socket nowhere else.
        let cwd = caller.handle(libc::AT_FDCWD)?;
        let bind = || {
            restrict::keep_thread_to(&cwd, &entry.folder).map_err(errno_of)?;
            caller.with_umask(|| call_with(libc::bind, &socket, address))
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, bind).map_err(errno_of)?;
            thread.join().unwrap_or(Err(Errno::IO))
        })?;
        let made = self.resolver.file(caller, &name, false)?;
        if made.path == entry.path {
            self.peers.add(&Server::Named(identity(&made.stat)));
            self.peers.pinned.push(made.handle);
        }
        Ok(Reply::Done)
    }

    pub(super) fn listen(&mut self, caller: &Caller, socket: i32, backlog: i32) -> Handled {
        let socket = caller.borrow(socket)?;
        let own = getsockname(&socket)?;
        if self.bounds.reach == Reach::ReadOnly {
            return Err(self.note(Refusal::of_action(
                "start a server",
                READ_ONLY,
                WayOut::CardForCommand,
            )));
        }
        let Ok(address) = SocketAddr::try_from(own.clone()) else {
            rustix::net::listen(&socket, backlog)?;
            let own = rustix::net::SocketAddrUnix::try_from(own)?;
            own.abstract_name().inspect(|name| self.peers.add(&Server::Abstract(name)));
            return Ok(Reply::Done);
        };
        match address.ip().to_canonical() {
            ip if ip.is_loopback() => {}
            // Most servers ask for every address. They get this machine's callers only.
            ip if ip.is_unspecified() => keep_to_loopback(&socket)?,
            _ => {
                let action = format!("listen on {address}");
                return Err(self.note(Refusal::of_action(
                    action,
                    "it is not loopback",
                    WayOut::Unconfined,
                )));
            }
        }
        self.peers.add(&Server::Tcp(socket_cookie(&socket)?));
        // The command could give the socket another address meanwhile only through the supervisor.
        rustix::net::listen(&socket, backlog)?;
        Ok(Reply::Done)
    }

    pub(super) fn connect(&mut self, caller: &Caller, socket: i32, address: Vec<u8>) -> Handled {
        let socket = caller.borrow(socket)?;
        let (address, file) = match Address::read(&socket, &address)? {
            Address::Nobody => (address, None),
            Address::Internet(proxy::ADDRESS) => {
                return self.connect_to_self(&socket, proxy::serve);
            }
            Address::Internet(errand::ADDRESS) => {
                return self.connect_to_self(&socket, errand::serve);
            }
            Address::Internet(to) => {
                self.permit_address(to)?;
                (address, None)
            }
            Address::Abstract(name) => {
                let shown = [b"@", name].concat();
                let act = Act::Socket(Path::new(OsStr::from_bytes(&shown)));
                self.permit_servers(&[Server::Abstract(name)], act)?;
                (address, None)
            }
            Address::Named(path) => {
                let name = Name { from: libc::AT_FDCWD, path: path.to_owned() };
                let found = self.resolver.file(caller, &name, true)?;
                if found.kind() != FileType::Socket || !found.is_named {
                    return Err(Errno::CONNREFUSED.into());
                }
                self.permit_servers(
                    &[Server::Named(identity(&found.stat))],
                    Act::Socket(&found.path),
                )?;
                ([&address[..2], found.by_handle().as_bytes()].concat(), Some(found))
            }
        };
        // Another thread of the command could make the socket block after this look, and so stall
        // its own supervisor, but reach nothing more.
        let blocks = !fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK);
        let connect = move || {
            let _checked = &file;
            call_with(libc::connect, &socket, &address)
        };
        if blocks { Err(Stop::Slow(Box::new(connect))) } else { Ok(connect()?) }
    }

    /// Lets a connection to an address go ahead, or stops it.
    pub(super) fn permit_address(&mut self, mut to: SocketAddr) -> Handled<()> {
        match to.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => to.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => to.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        let host = if to.is_ipv4() { to.ip().to_string() } else { format!("[{}]", to.ip()) };
        let act = Act::Connect(&host, to.port());
        match to.ip().is_loopback().then(|| listeners(to)) {
            // A command that waits for its server to come up gets no card for that.
            Some(Ok(servers)) if servers.is_empty() => Err(Errno::CONNREFUSED.into()),
            Some(Ok(servers)) if !self.bounds.is_never(act) => self.permit_servers(&servers, act),
            _ => self.permit_further(act),
        }
    }

    /// Lets a connection to one of `servers` go ahead, or stops it.
    fn permit_servers(&mut self, servers: &[Server], act: Act) -> Handled<()> {
        let starters: Option<Vec<_>> =
            servers.iter().map(|server| self.peers.starter_of(server)).collect();
        let Some(starters) = starters else { return self.permit_further(act) };
        starters.into_iter().try_for_each(|starter| match starter {
            Starter::This => Ok(()),
            Starter::Other(command) => self.note_helper(Helper::Server(command), act.effect()),
        })
    }

    /// Lets a connection go ahead that leaves the sender's commands, or stops it.
    pub(super) fn permit_further(&mut self, act: Act) -> Handled<()> {
        let ruling = self.bounds.judge(act);
        self.obey(ruling, act)?;
        self.require_grant(&act.effect())?;
        match act {
            // One that was held is in the ledger, as an action of its own.
            Act::Connect(host, port)
                if ruling == Ruling::Free && !self.bounds.is_registry(host, port) =>
            {
                self.note_helper(Helper::Outsider(format!("{host}:{port}")), act.effect())
            }
            _ => Ok(()),
        }
    }

    /// Has the supervisor `serve` a connection. The socket is joined to a port that opens for it
    /// alone, so that no other process can use the command's rights.
    fn connect_to_self(&mut self, socket: &OwnedFd, serve: fn(&Shared, TcpStream)) -> Handled {
        let door = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(errno_of)?;
        let mut to = door.local_addr().map_err(errno_of)?;
        if socket_domain(socket)? == AddressFamily::INET6 {
            to.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into());
        }
        let connected = rustix::net::connect(socket, &to);
        if matches!(connected, Ok(()) | Err(Errno::INPROGRESS)) {
            let from = SocketAddr::try_from(getsockname(socket)?)?;
            let shared = self.shared();
            spawn(move || accept_from(door, from).map_or((), |client| serve(&shared, client)))
                .map_err(errno_of)?;
        }
        Ok(connected.map(|()| Reply::Done)?)
    }
}

/// The one connection that comes to `door` from `from`.
fn accept_from(door: TcpListener, from: SocketAddr) -> Option<TcpStream> {
    let is_expected =
        |peer: &SocketAddr| peer.port() == from.port() && peer.ip() == from.ip().to_canonical();
    let mut callers = std::iter::from_fn(|| door.accept().ok());
    callers.find(|(_, peer)| is_expected(peer)).map(|(client, _)| client)
}

/// Once set, this takes a capability to change.
fn keep_to_loopback(socket: &OwnedFd) -> Result<()> {
    let (level, option) = (libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX);
    let (mut index, mut length) = (0, size_of::<libc::c_int>() as libc::socklen_t);
    let (socket, place) = (socket.as_raw_fd(), (&raw mut index).cast());
    // SAFETY: the kernel writes one number, and its length.
    checked(unsafe { libc::getsockopt(socket, level, option, place, &raw mut length) })?;
    if index != LOOPBACK_INDEX {
        let loopback = std::ptr::from_ref(&LOOPBACK_INDEX).cast();
        // SAFETY: the kernel reads one number.
        checked(unsafe { libc::setsockopt(socket, level, option, loopback, length) })?;
    }
    Ok(())
}
