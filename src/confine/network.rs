//! Binding, listening and connecting for the command, on its own socket.

mod address;
mod datagrams;
mod join;
mod kept;
mod lookups;
mod sockets;

use std::ffi::OsStr;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZero;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::sockopt::socket_cookie;
use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType, getpeername, getsockname};
use rustix::process::fchdir;

use super::bounds::{Act, Edit, READ_ONLY, Ruling};
use super::call::{Name, SocketCall};
use super::caller::{Caller, Reply, errno_of};
use super::peers::{Server, Starter};
use super::proxy::Proxy;
use super::refusal::{Refusal, WayOut};
use super::resolve::identity;
use super::supervisor::{Handled, Stop, Supervisor};
use super::{errand, registry, restrict};
use crate::approval::Reach;
use crate::undo::Helper;
use address::{Address, as_routed, call_with, keep_to_loopback};
use datagrams::is_udp;
use lookups::NAME_SERVER;

pub(super) use address::host_of;
pub(super) use join::Destination;
pub(super) use kept::KeptSockets;
pub(super) use lookups::{Lookups, substitute_for};
pub(super) use sockets::{clients_of, listeners, missing_modules};

/// Nothing listens at this address. The supervisor takes over what is sent to some of its ports.
pub(super) const SUPERVISOR: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 77);

/// The part of a socket's type that is no flag.
const SOCKET_TYPE_BITS: u32 = 0xf;

/// The address of a server whose host, as an URL has it, needs no look-up.
fn address_of(host: &str, port: u16) -> Option<SocketAddr> {
    let own = || lookups::is_own_name(host).then_some(Ipv4Addr::LOCALHOST.into());
    let ip = host.trim_matches(['[', ']']).parse::<IpAddr>().ok().or_else(own)?;
    Some(as_routed((ip.to_canonical(), port).into()))
}

/// The same, if that is on loopback.
pub(super) fn loopback_address(host: &str, port: u16) -> Option<SocketAddr> {
    address_of(host, port).filter(|address| address.ip().is_loopback())
}

/// Gives sockets for packets in place of a datagram pair. They keep the bounds of messages too, and
/// reach only each other.
fn make_pair(caller: &Caller, kind: i32, place: u64) -> Handled {
    let flags = SocketFlags::from_bits_retain(kind as u32 & !SOCKET_TYPE_BITS);
    let (family, own_flags) = (AddressFamily::UNIX, flags | SocketFlags::CLOEXEC);
    let pair = rustix::net::socketpair(family, SocketType::SEQPACKET, own_flags, None)?;
    let give = |end| caller.give(end, None, flags.contains(SocketFlags::CLOEXEC));
    caller.store(place, [give(&pair.0)?, give(&pair.1)?].map(i32::to_ne_bytes).as_flattened())?;
    Ok(Reply::Done)
}

/// Whether no socket is bound to the file at `path` any more. A server does not notice the try.
fn is_abandoned(path: impl AsRef<Path>) -> bool {
    let tried = UnixDatagram::unbound().and_then(|socket| socket.connect(path));
    tried.is_err_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
}

impl Supervisor {
    pub(super) fn use_socket(&mut self, caller: &Caller, call: SocketCall) -> Handled {
        let descriptor = match call {
            SocketCall::Make { family, kind, protocol } => {
                return self.make_socket(caller, family, kind, protocol);
            }
            SocketCall::MakePair { kind, place } => return make_pair(caller, kind, place),
            SocketCall::Datagram(syscall) => return self.use_datagrams(caller, syscall),
            SocketCall::Bind { socket, .. }
            | SocketCall::Listen { socket, .. }
            | SocketCall::Connect { socket, .. } => socket,
        };
        let socket = self.socket_at(caller, descriptor)?;
        let inode = socket.as_ref().map(rustix::fs::fstat).transpose()?.map(|stat| stat.st_ino);
        let handled = match (call, socket) {
            (SocketCall::Bind { address, .. }, Some(socket)) => self.bind(caller, socket, &address),
            (SocketCall::Listen { backlog, .. }, Some(socket)) => self.listen(socket, backlog),
            (SocketCall::Connect { address, .. }, Some(socket)) => {
                self.connect(caller, socket, address)
            }
            (SocketCall::Listen { .. }, None) => Ok(Reply::Done),
            (SocketCall::Connect { .. }, None) => Err(Errno::ISCONN.into()),
            _ => Err(Errno::INVAL.into()),
        };
        let Some((kept, inode)) = self.kept_sockets.clone().zip(inode) else { return handled };
        kept.settle(inode);
        let Err(Stop::Slow(mut call)) = handled else { return handled };
        Err(Stop::Slow(Box::new(move || call().inspect(|_| kept.settle(inode)))))
    }

    /// The socket at one of the caller's descriptors. If it is connected or listening already,
    /// there may be no way to it.
    fn socket_at(&self, caller: &Caller, descriptor: i32) -> Result<Option<OwnedFd>, Errno> {
        match &self.kept_sockets {
            Some(kept) => kept.find(caller, descriptor),
            None => caller.borrow(descriptor).map(Some),
        }
    }

    /// The filter has checked the arguments.
    fn make_socket(&mut self, caller: &Caller, family: i32, kind: i32, protocol: i32) -> Handled {
        let flags = SocketFlags::from_bits_retain(kind as u32 & !SOCKET_TYPE_BITS);
        let socket = rustix::net::socket_with(
            AddressFamily::from_raw(family as u16),
            SocketType::from_raw(kind as u32 & SOCKET_TYPE_BITS),
            flags | SocketFlags::CLOEXEC,
            NonZero::new(protocol as u32).map(Protocol::from_raw),
        )?;
        let wanted = if is_udp(&socket) { self.prepare_udp(caller, &socket)? } else { None };
        let descriptor = caller.give(&socket, wanted, flags.contains(SocketFlags::CLOEXEC))?;
        if let Some(kept) = &self.kept_sockets {
            kept.add(socket, caller, descriptor);
        }
        Ok(Reply::Value(descriptor.into()))
    }

    fn bind(&mut self, caller: &Caller, socket: OwnedFd, address: &[u8]) -> Handled {
        let read = Address::read(&socket, address)?;
        if let Some(kept) = self.kept_sockets.as_ref().filter(|_| !matches!(read, Address::Nobody))
        {
            kept.sweep();
        }
        let Address::Named(path) = read else {
            call_with(libc::bind, &socket, address)?;
            if is_udp(&socket) {
                self.peers.add(Server::Socket(socket_cookie(&socket)?));
            }
            return Ok(Reply::Done);
        };
        let name = Name { from: libc::AT_FDCWD, path: path.to_owned() };
        let entry = self.vacancy(caller, &name, Edit::NewFile).map_err(|stop| match stop {
            Stop::Failed(Errno::EXIST) => Errno::ADDRINUSE.into(),
            stop => stop,
        })?;
        self.prepare_special(&entry.path)?;
        // The socket keeps the path as it was given, so the kernel has to resolve that once more.
        // A thread does it from the caller's folder, and can make a socket nowhere else. Nothing
        // else in the supervisor goes by its folder.
        let bind = || {
            restrict::keep_thread_to(&entry.folder).map_err(errno_of)?;
            caller.with_umask(|| call_with(libc::bind, &socket, address))
        };
        let own = rustix::fs::open(".", OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        fchdir(caller.handle(libc::AT_FDCWD)?)?;
        let bound = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, bind).map_err(errno_of)?;
            thread.join().unwrap_or(Err(Errno::IO))
        });
        let _ = own.and_then(fchdir);
        bound?;
        let made = self.resolver.file(caller, &name, false)?;
        if made.path == entry.path {
            self.peers.add(Server::Named(identity(&made.stat)));
            self.peers.pinned.push(made.handle);
        }
        Ok(Reply::Done)
    }

    fn listen(&mut self, socket: OwnedFd, backlog: i32) -> Handled {
        let own = getsockname(&socket)?;
        if self.bounds.reach == Reach::ReadOnly {
            return Err(self.note(Refusal::of_action(
                "start a server",
                READ_ONLY,
                WayOut::CardForCommand,
            )));
        }
        match address::canonical(own) {
            // Most servers ask for every address. They get this machine's callers only.
            Ok(address) if address.ip().is_unspecified() => keep_to_loopback(&socket)?,
            Ok(address) if !address.ip().is_loopback() => {
                let (action, why) = (format!("listen on {address}"), "it is not loopback");
                return Err(self.note(Refusal::of_action(action, why, WayOut::Unconfined)));
            }
            _ => {}
        }
        self.peers.add(Server::Socket(socket_cookie(&socket)?));
        // The command could give the socket another address meanwhile only through the supervisor.
        rustix::net::listen(&socket, backlog)?;
        Ok(Reply::Done)
    }

    fn connect(&mut self, caller: &Caller, socket: OwnedFd, address: Vec<u8>) -> Handled {
        if is_udp(&socket) {
            return self.connect_udp(&socket, &address);
        }
        let destination = match Address::read(&socket, &address)? {
            Address::Nobody => Destination::Given(address),
            Address::Internet(to) => return self.connect_tcp(socket, to, address),
            Address::Abstract(name) => {
                let shown = [b"@", name].concat();
                let act = Act::Socket(Path::new(OsStr::from_bytes(&shown)));
                self.permit_loopback(sockets::abstract_listeners(name), act)?;
                if !self.has_started(sockets::abstract_listeners(name)) {
                    let name = String::from_utf8_lossy(&shown).into_owned();
                    return self.join_guarded(socket, Destination::Given(address), name);
                }
                Destination::Given(address)
            }
            Address::Named(path) => {
                let name = Name { from: libc::AT_FDCWD, path: path.to_owned() };
                let found = self.resolver.file(caller, &name, true)?;
                if found.kind() != FileType::Socket
                    || !found.is_named
                    || is_abandoned(found.by_handle())
                {
                    return Err(Errno::CONNREFUSED.into());
                }
                let server = Server::Named(identity(&found.stat));
                self.permit_servers(&[server], Act::Socket(&found.path))?;
                if !self.has_started(Ok(vec![server])) {
                    let name = found.path.display().to_string();
                    return self.join_guarded(socket, Destination::Named(found), name);
                }
                Destination::Named(found)
            }
        };
        self.join(socket, destination)
    }

    fn connect_tcp(&mut self, socket: OwnedFd, to: SocketAddr, as_given: Vec<u8>) -> Handled {
        if let Ok(Some(peer)) = getpeername(&socket) {
            // Programs connect once more to learn whether the first try has come through.
            return Ok(rustix::net::connect(&socket, &peer).map(|()| Reply::Done)?);
        }
        if let Some(proxy) = Proxy::at(to) {
            return self
                .connect_to_self(&socket, move |shared, client| proxy.serve(shared, &client));
        }
        let name = match to {
            NAME_SERVER => return self.connect_to_self(&socket, lookups::serve),
            errand::ADDRESS => return self.connect_to_self(&socket, errand::serve),
            _ => self.lookups.name_of(to.ip()),
        };
        let (host, port) = (name.clone().unwrap_or_else(|| host_of(to)), to.port());
        let addresses = match name {
            Some(name) => {
                self.permit_host(&name, port)?;
                self.addresses_of(&name, port)?
            }
            None => {
                self.permit_address(to)?;
                vec![as_routed(to)]
            }
        };
        let destination = match to.ip() {
            // Such an address comes with the number of its interface.
            IpAddr::V6(ip) if ip.is_unicast_link_local() => Destination::Given(as_given),
            _ => Destination::Internet(addresses.clone()),
        };
        if self.bounds.tokens.serves(&host, port) {
            return self.connect_to_self(&socket, move |shared, client| {
                let dial = || Ok(Destination::Internet(addresses.clone()).dial()?);
                registry::serve(shared, (&host, port), &client, &dial);
            });
        }
        let is_own = as_routed(to).ip().is_loopback() && self.has_started(listeners(as_routed(to)));
        match is_own || self.bounds.is_registry(&host, port) {
            true => self.join(socket, destination),
            false => self.join_guarded(socket, destination, format!("{host}:{port}")),
        }
    }

    /// Whether this very command listens there. Its journal then has the server's files, so the
    /// database guard need not read the connection.
    fn has_started(&self, servers: io::Result<Vec<Server>>) -> bool {
        let is_own = |server: &Server| self.peers.starter_of(server) == Some(Starter::This);
        servers.is_ok_and(|servers| !servers.is_empty() && servers.iter().all(is_own))
    }

    /// Lets a connection go ahead, or stops it. `host` is a name or an address, as an URL has it.
    pub(super) fn permit_host(&mut self, host: &str, port: u16) -> Handled<()> {
        match address_of(host, port) {
            Some(address) => self.permit_address(address),
            None => self.permit_further(Act::Connect(host, port)),
        }
    }

    /// The addresses of a server that [`permit_host`](Self::permit_host) has let through.
    pub(super) fn addresses_of(&mut self, host: &str, port: u16) -> Handled<Vec<SocketAddr>> {
        address_of(host, port).map_or_else(|| self.look_up(host, port), |address| Ok(vec![address]))
    }

    /// Lets a connection to an address go ahead, or stops it.
    pub(super) fn permit_address(&mut self, to: SocketAddr) -> Handled<()> {
        let (to, host) = (as_routed(to), host_of(to));
        let act = Act::Connect(&host, to.port());
        match to.ip().is_loopback() {
            true => self.permit_loopback(listeners(to), act),
            false => self.permit_further(act),
        }
    }

    /// The same for an address on this machine, at which the kernel has found `servers`.
    fn permit_loopback(&mut self, servers: io::Result<Vec<Server>>, act: Act) -> Handled<()> {
        match servers {
            // A command that waits for its server to come up gets no card for that.
            Ok(servers) if servers.is_empty() => Err(Errno::CONNREFUSED.into()),
            Ok(servers) if !self.bounds.is_never(act) => self.permit_servers(&servers, act),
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
            Starter::Other(command) => {
                self.peers.called.insert(command);
                self.note_helper(Helper::Server(command), act.effect())
            }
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
}
