//! Carries one connection between a command and a server, through the reader that it needs.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

use super::opening::{self, ENCRYPTION_REQUEST_BYTES, Opening};
use super::watched::Watched;
use super::wire::Wire;
use super::{Gate, postgres, redis};
use crate::platform::readable;

/// A client that stops for this long inside its first message cannot be read.
const OPENING_WAIT: Duration = Duration::from_secs(2);
/// The most descriptors that one message on a Unix socket can have.
const DESCRIPTORS_MAX: usize = 253;
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(DESCRIPTORS_MAX));

/// Whoever decides about a connection that cannot be read.
pub(super) trait Doorkeeper: Gate {
    /// Whether PostgreSQL's client is told that the server has no encryption.
    fn declines_encryption(&self) -> bool;
    /// That has made the connection fail.
    fn note_declined(&self);
    /// Whether TLS to this server is not known to be for something other than a database.
    fn may_be_database(&self) -> bool;
    /// Waits for leave to go on unread. A denial comes as words for the client.
    fn ask_unread(&self, is_postgres: bool) -> Result<(), String>;
    /// The client takes back a statement on another connection, which the server may not have yet.
    fn note_cancel(&self);
    /// The client has no more to send.
    fn note_upload_over(&self);
}

/// One direction. The descriptors that come with bytes on a Unix socket go on with the next write.
struct Direction<'a> {
    from: &'a TcpStream,
    to: &'a TcpStream,
    descriptors: std::sync::Mutex<Vec<OwnedFd>>,
}

type Passage<'a> = Wire<io::Chain<&'a [u8], &'a Direction<'a>>, &'a Direction<'a>>;

impl Read for &Direction<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let buffers = &mut [IoSliceMut::new(buffer)];
        let length = recvmsg(self.from, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes;
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                let mut kept = crate::platform::lock(&self.descriptors);
                kept.extend(descriptors);
                kept.truncate(DESCRIPTORS_MAX);
            }
        }
        Ok(length)
    }
}

impl Write for &Direction<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let descriptors = std::mem::take(&mut *crate::platform::lock(&self.descriptors));
        let descriptors = Vec::from_iter(descriptors.iter().map(AsFd::as_fd));
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(&descriptors));
        }
        Ok(sendmsg(self.to, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Relay<'a> {
    keeper: &'a dyn Doorkeeper,
    up: Direction<'a>,
    down: Direction<'a>,
    /// What the client has sent and the server has not got.
    early: Vec<u8>,
    has_declined: bool,
}

/// Returns when both sides have ended. `early` has been read from the client already.
pub(super) fn carry(keeper: &dyn Doorkeeper, early: &[u8], client: &TcpStream, server: &TcpStream) {
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    let direction = |from, to| Direction { from, to, descriptors: Default::default() };
    let (up, down) = (direction(client, server), direction(server, client));
    let _ = Relay { keeper, up, down, early: early.to_vec(), has_declined: false }.open();
}

impl Relay<'_> {
    fn open(&mut self) -> io::Result<()> {
        let (client, server) = (self.up.from, self.up.to);
        // Neither database speaks first.
        while self.early.is_empty() {
            match readable([server.as_fd(), client.as_fd()], None)?[..] {
                [true, _] => return self.pass_unread(),
                [_, true] => break,
                _ => {}
            }
        }
        loop {
            match opening::read(&self.early) {
                Opening::Incomplete => {
                    let limit = (!self.early.is_empty()).then_some(OPENING_WAIT);
                    if readable([client.as_fd()], limit)? == [false] {
                        return self.ask_unread(false, &[]);
                    }
                    let mut buffer = [0; 4096];
                    match (&self.up).read(&mut buffer) {
                        Ok(length @ 1..) => self.early.extend(&buffer[..length]),
                        _ if self.has_declined => return self.explain_hang_up(),
                        _ => return self.pass_unread(),
                    }
                }
                Opening::EncryptionRequest => {
                    let request = Vec::from_iter(self.early.drain(..ENCRYPTION_REQUEST_BYTES));
                    self.has_declined = self.keeper.declines_encryption();
                    match if self.has_declined { b'N' } else { self.exchange(&request)? } {
                        b'N' => (&self.down).write_all(b"N")?,
                        answer => return self.ask_unread(true, &[answer]),
                    }
                }
                Opening::Postgres { database, length } => {
                    return self.pass_postgres(&database, length);
                }
                Opening::CancelRequest => {
                    self.keeper.note_cancel();
                    return self.pass_redis();
                }
                Opening::Unreadable => return self.ask_unread(true, &[]),
                Opening::Tls if self.keeper.may_be_database() => {
                    return self.ask_unread(false, &[]);
                }
                Opening::Tls | Opening::Other => return self.pass_redis(),
            }
        }
    }

    /// Gives the one byte with which the server answers a request for encryption.
    fn exchange(&self, request: &[u8]) -> io::Result<u8> {
        let mut answer = [0];
        (&self.up).write_all(request)?;
        (&self.down).read_exact(&mut answer).map(|()| answer[0])
    }

    /// The client would not do without encryption. If the server has that, the guard is to blame.
    fn explain_hang_up(&self) -> io::Result<()> {
        if self.exchange(b"\0\0\0\x08\x04\xd2\x16\x2f")? == b'S' {
            self.keeper.note_declined();
        }
        Ok(())
    }

    /// `answer` has been read from the server already.
    fn ask_unread(&self, is_postgres: bool, answer: &[u8]) -> io::Result<()> {
        match self.keeper.ask_unread(is_postgres) {
            Ok(()) => (&self.down).write_all(answer).and_then(|()| self.pass_unread()),
            Err(words) if !answer.is_empty() => {
                (&self.down).write_all(&postgres::refusal("FATAL", &words))
            }
            Err(_) => Ok(()),
        }
    }

    fn pass_unread(&self) -> io::Result<()> {
        self.pass(|wire| Err(wire.pass_all()), |wire| Err(wire.pass_all()))
    }

    fn pass_postgres(&self, database: &str, startup_bytes: usize) -> io::Result<()> {
        let progress = Watched::new(postgres::Progress::new());
        let requests = |wire: &mut Passage| {
            wire.skip(startup_bytes)?;
            postgres::pass_requests(wire, self.keeper, &progress, database)
        };
        self.pass(requests, |wire| {
            let end = postgres::pass_replies(wire, &progress);
            progress.end();
            if self.has_declined && progress.change(|progress| progress.has_rejected) {
                self.keeper.note_declined();
            }
            end
        })
    }

    fn pass_redis(&self) -> io::Result<()> {
        let heard = Watched::new(redis::Heard::default());
        let requests = |wire: &mut Passage| {
            let error = redis::pass_requests(wire, self.keeper, &heard)?;
            (&self.down).write_all(error.as_bytes())
        };
        self.pass(requests, |wire| {
            let end = redis::pass_replies(wire, &heard);
            heard.end();
            end
        })
    }

    /// Runs a reader for each direction. When one ends, its receiver sees the end of the stream.
    fn pass(
        &self,
        requests: impl FnOnce(&mut Passage) -> io::Result<()>,
        replies: impl FnOnce(&mut Passage) -> io::Result<()> + Send,
    ) -> io::Result<()> {
        let finish = |direction: &Direction, wire: &mut Passage, end: io::Result<()>| {
            let _ = wire.flush();
            let _ = direction.to.shutdown(Shutdown::Write);
            if !end.is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof) {
                let _ = direction.from.shutdown(Shutdown::Read);
            }
        };
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, || {
                let mut wire = Wire::new([].chain(&self.down), &self.down);
                let end = replies(&mut wire);
                finish(&self.down, &mut wire, end);
            })?;
            let mut wire = Wire::new(self.early.chain(&self.up), &self.up);
            let end = requests(&mut wire);
            finish(&self.up, &mut wire, end);
            self.keeper.note_upload_over();
            Ok(())
        })
    }
}
