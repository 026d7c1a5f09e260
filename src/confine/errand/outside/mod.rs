//! The runner: the process that uses the person's keys, outside the confinement.
//!
//! It does what the supervisor orders, and asks nobody. Programs, options and variables come from
//! the person's settings and from the environment that myclaw was started in.

mod login;
mod signing;
mod terms;
mod transport;
mod web;

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

pub(super) use terms::Terms;

use super::Errand;
use super::answer::{self, Answer};
use crate::platform::lock;

/// An errand that the supervisor has let through. Its connection travels with it.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Order {
    pub errand: Errand,
    pub terms: Terms,
}

impl Order {
    pub(super) fn send(&self, mut orders: &UnixStream, stream: &TcpStream) -> io::Result<()> {
        let (text, descriptors) = (serde_json::to_vec(self)?, [stream.as_fd()]);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let length = text.len().to_be_bytes();
        sendmsg(orders, &[IoSlice::new(&length)], &mut control, SendFlags::NOSIGNAL)?;
        orders.write_all(&text)
    }

    fn receive(mut orders: &UnixStream) -> Option<(Self, TcpStream)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut control, mut length) =
            (RecvAncillaryBuffer::new(&mut space), 0usize.to_be_bytes());
        let parts = &mut [IoSliceMut::new(&mut length)];
        recvmsg(orders, parts, &mut control, RecvFlags::CMSG_CLOEXEC).ok()?;
        let stream: OwnedFd = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        })?;
        let mut text = vec![0; usize::from_be_bytes(length)];
        orders.read_exact(&mut text).ok()?;
        Some((serde_json::from_slice(&text).ok()?, stream.into()))
    }
}

/// What the runner's threads share.
struct Outside {
    /// Leads to the process that started the command, if there is a terminal to prompt on.
    terminal: Option<Mutex<UnixStream>>,
    sites: web::Sites,
}

/// While this lives, the command is suspended, so that it cannot read what the person types.
struct TerminalLoan<'a>(MutexGuard<'a, UnixStream>);

impl Drop for TerminalLoan<'_> {
    fn drop(&mut self) {
        let _ = self.0.write_all(&[0]);
    }
}

/// Serves the orders on standard input, until the supervisor or the process that started it ends.
pub(super) fn serve_orders() -> anyhow::Result<ExitCode> {
    let orders = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let starter = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let terminal = std::fs::File::open("/dev/tty").ok().map(|_| starter.try_clone()).transpose()?;
    let outside =
        Arc::new(Outside { terminal: terminal.map(Mutex::new), sites: web::Sites::new()? });
    loop {
        let mut files =
            [PollFd::new(&orders, PollFlags::IN), PollFd::new(&starter, PollFlags::empty())];
        rustix::io::retry_on_intr(|| poll(&mut files, None))?;
        let order = files[1].revents().is_empty().then(|| Order::receive(&orders)).flatten();
        let Some((order, stream)) = order else { return Ok(ExitCode::SUCCESS) };
        let outside = outside.clone();
        // With no thread for it, the connection closes, and its shim says so.
        let _ = std::thread::Builder::new().spawn(move || outside.serve(order, &stream));
    }
}

impl Outside {
    fn serve(&self, Order { errand, terms }: Order, stream: &TcpStream) {
        let Ok(answer) = Answer::on(stream).map(Arc::new) else { return };
        answer.end(match errand {
            Errand::Connect { address, service, speaks_version_2 } => {
                let request = transport::Request { service, speaks_version_2 };
                self.connect(&terms, &address, request, stream, &answer)
            }
            Errand::Web { address, service, is_first } => {
                if let Err(error) = self.forward(&terms, &address, service, is_first, stream) {
                    answer::fail_web(stream, &error);
                }
                return answer::close(stream);
            }
            Errand::Sign { format, key } => self.sign(&terms, format, &key, stream, &answer),
            Errand::Verify { format, signature } => {
                signing::verify(&terms, format, &signature, stream, &answer)
            }
            Errand::PublicKeys(file) => signing::public_keys(&terms, &file, &answer),
            Errand::Diff | Errand::IsOwnPath(_) | Errand::IsOwnServer(_) => return,
        });
    }

    /// Waits until a program may ask for a passphrase.
    fn borrow_terminal(&self) -> io::Result<Option<TerminalLoan<'_>>> {
        let Some(mut starter) = self.terminal.as_ref().map(lock) else { return Ok(None) };
        starter.write_all(&[0])?;
        starter.read_exact(&mut [0])?;
        Ok(Some(TerminalLoan(starter)))
    }
}
