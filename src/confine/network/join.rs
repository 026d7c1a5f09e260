//! Making a connection that has been permitted: directly, or through the supervisor.

use std::io::{self, Read};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{set_socket_linger, socket_domain, socket_peercred};
use rustix::net::{
    AddressFamily, SocketAddrUnix, SocketFlags, SocketType, getsockname, socket_with,
};

use super::address::{call_with, canonical, encode};
use crate::confine::caller::{Reply, errno_of};
use crate::confine::resolve::Found;
use crate::confine::supervisor::{Handled, Shared, Stop, Supervisor, spawn};

/// How long a relayed `connect` on a socket that does not block may take.
const STALL_MAX: Duration = Duration::from_millis(500);

/// Where a permitted connection goes.
pub(in crate::confine) enum Destination {
    /// A server's addresses, the likeliest first.
    Internet(Vec<SocketAddr>),
    /// A Unix socket, by the handle that was checked.
    Named(Found),
    /// An address as the caller gave it.
    Given(Vec<u8>),
}

impl Destination {
    /// Those of its addresses that a socket of `family` can reach, up to the first that it cannot.
    fn addresses(&self, family: AddressFamily) -> Vec<Vec<u8>> {
        match self {
            Self::Internet(all) => all.iter().map_while(|to| encode(family, *to)).collect(),
            Self::Named(found) => {
                vec![[&family.as_raw().to_ne_bytes()[..], found.by_handle().as_bytes()].concat()]
            }
            Self::Given(address) => vec![address.clone()],
        }
    }

    fn is_on_this_machine(&self) -> bool {
        !matches!(self, Self::Internet(all) if !all.iter().any(|to| to.ip().is_loopback()))
    }

    /// Connects the supervisor itself. A Unix stream is read and written as a TCP one is.
    pub(in crate::confine) fn dial(&self) -> Result<TcpStream> {
        let dial = |family, address: &[u8]| {
            let socket = socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
            call_with(libc::connect, &socket, address).map(|_| socket.into())
        };
        let Self::Internet(all) = self else {
            return dial(AddressFamily::UNIX, &self.addresses(AddressFamily::UNIX).concat());
        };
        let mut stream = Err(Errno::HOSTUNREACH);
        for to in all {
            let family = if to.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
            stream = dial(family, &encode(family, *to).unwrap_or_default());
            if matches!(stream, Ok(_) | Err(Errno::INTR)) {
                break;
            }
        }
        stream
    }
}

impl Supervisor {
    /// Connects `socket` to `destination`. Every permitted connection is made here.
    pub(in crate::confine) fn join(
        &mut self,
        socket: OwnedFd,
        destination: Destination,
    ) -> Handled {
        let mut addresses = destination.addresses(socket_domain(&socket)?);
        if addresses.is_empty() {
            // The server has only IPv6.
            return self
                .relay(socket, destination, |_, client, server| pump(&client, &client, &server));
        }
        if destination.is_on_this_machine() {
            self.peers.add_call(&socket);
        }
        // Another thread of the command could make the socket block after this look, and so stall
        // its own supervisor, but reach nothing more.
        if fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK) {
            return Ok(call_with(libc::connect, &socket, &addresses[0])?);
        }
        Err(Stop::Slow(Box::new(move || {
            let _checked = &destination;
            loop {
                match call_with(libc::connect, &socket, &addresses[0]) {
                    Err(errno) if errno != Errno::INTR && addresses.len() > 1 => {
                        drop(addresses.remove(0))
                    }
                    result => return result,
                }
            }
        })))
    }

    /// Has the supervisor connect to `destination`, and `carry` what passes between the command
    /// and the server, which it gets in that order. The call fails as a direct one would,
    /// unless the socket does not block and the server is slow: then a failure comes as a reset.
    pub(in crate::confine) fn relay(
        &mut self,
        socket: OwnedFd,
        destination: Destination,
        carry: impl FnOnce(&Shared, TcpStream, TcpStream) + Send + 'static,
    ) -> Handled {
        let shared = self.shared();
        let is_impatient = fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK);
        let mut parts = Some((shared, destination, carry));
        Err(Stop::Slow(Box::new(move || {
            let dialled = match &parts {
                Some((_, destination, _)) if !is_impatient => Some(destination.dial()?),
                _ => None,
            };
            let (shared, destination, carry) = parts.take().ok_or(Errno::INVAL)?;
            let is_near = destination.is_on_this_machine();
            let server = match dialled {
                Some(server) => Dialling::Done(server),
                None => Dialling::start(destination)?,
            };
            connect_to(shared, &socket, move |shared, client| match server.finish() {
                Some(server) => {
                    if is_near {
                        shared.lock().peers.add_call(&server);
                    }
                    carry(shared, client, server);
                }
                // Closing it now resets it.
                None => drop(set_socket_linger(&client, Some(Duration::ZERO))),
            })
        })))
    }

    /// Has the supervisor itself `serve` a connection, in a thread.
    pub(in crate::confine) fn connect_to_self(
        &mut self,
        socket: &OwnedFd,
        serve: impl FnOnce(&Shared, TcpStream) + Send + 'static,
    ) -> Handled {
        Ok(connect_to(self.shared(), socket, serve)?)
    }
}

/// The supervisor's own connection to a server.
enum Dialling {
    Done(TcpStream),
    UnderWay(Receiver<Result<TcpStream>>),
}

impl Dialling {
    /// Waits only briefly, for a caller that has an event loop and a timeout of its own.
    fn start(destination: Destination) -> Result<Self> {
        let (sender, outcome) = channel();
        spawn(move || drop(sender.send(destination.dial()))).map_err(errno_of)?;
        match outcome.recv_timeout(STALL_MAX) {
            Ok(server) => server.map(Self::Done),
            Err(_) => Ok(Self::UnderWay(outcome)),
        }
    }

    fn finish(self) -> Option<TcpStream> {
        match self {
            Self::Done(server) => Some(server),
            Self::UnderWay(outcome) => outcome.recv().ok()?.ok(),
        }
    }
}

/// Joins `socket` to an address that opens for it alone, so that no other process can use the
/// command's rights.
fn connect_to(
    shared: Arc<Shared>,
    socket: &OwnedFd,
    serve: impl FnOnce(&Shared, TcpStream) + Send + 'static,
) -> Result<Reply> {
    let family = socket_domain(socket)?;
    let (door, connected): (OwnedFd, _) = if family == AddressFamily::UNIX {
        let door = socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        rustix::net::bind(&door, &SocketAddrUnix::new_unnamed())?;
        rustix::net::listen(&door, libc::SOMAXCONN)?;
        let connected = rustix::net::connect(socket, &getsockname(&door)?);
        (door, connected.map(|()| Reply::Done))
    } else {
        let door = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(errno_of)?;
        let to = encode(family, door.local_addr().map_err(errno_of)?).ok_or(Errno::AFNOSUPPORT)?;
        (door.into(), call_with(libc::connect, socket, &to))
    };
    if matches!(connected, Ok(_) | Err(Errno::INPROGRESS)) {
        let from = canonical(getsockname(socket)?).ok();
        let is_expected = move |client: &OwnedFd| match from {
            Some(_) => {
                rustix::net::getpeername(client)
                    .ok()
                    .flatten()
                    .and_then(|peer| canonical(peer).ok())
                    == from
            }
            None => socket_peercred(client).is_ok_and(|peer| peer.pid == rustix::process::getpid()),
        };
        let accept = move || rustix::net::accept_with(&door, SocketFlags::CLOEXEC).ok();
        let work = move || {
            if let Some(client) = std::iter::from_fn(accept).find(is_expected) {
                serve(&shared, client.into());
            }
        };
        spawn(work).map_err(errno_of)?;
    }
    connected
}

/// Copies from `upload` to the server and from the server to the client, until both have ended.
fn pump(mut upload: impl Read + Send, mut client: &TcpStream, mut server: &TcpStream) {
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    std::thread::scope(|scope| {
        let uploading = std::thread::Builder::new().spawn_scoped(scope, move || {
            let _ = io::copy(&mut upload, &mut server);
            let _ = server.shutdown(Shutdown::Write);
        });
        if uploading.is_ok() {
            let _ = io::copy(&mut server, &mut client);
            let _ = client.shutdown(Shutdown::Write);
        }
    });
}
