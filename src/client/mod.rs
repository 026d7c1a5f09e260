//! A blocking client for the daemon's sockets. It needs no runtime, so it is quick to start.

mod asking;
mod start;

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::json;

pub use asking::{Asking, Progress, exit_code};
pub(crate) use start::ledger_program;
pub use start::{Side, Start, is_guest, myclaw_program, named_socket};

use crate::protocol::{ErrorKind, Incoming, MESSAGE_BYTES_MAX, Method, RpcError};

/// Why a call has no result. Whatever it is, the action must not run.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// Nothing listens on the socket, and this client was not to start anything.
    #[error("no daemon is listening on {}: start one with `myclaw daemon`", .0.display())]
    NotRunning(PathBuf),
    /// The socket cannot be reached.
    #[error("cannot connect to {}: {cause}. Check MYCLAW_HOME and MYCLAW_SOCKET, or run `myclaw doctor`", path.display())]
    Unreachable {
        /// The socket.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The daemon could not be started, for the reason that it gave.
    #[error("the daemon cannot start: {0}")]
    CannotStart(String),
    /// The connection broke.
    #[error("the daemon went away: `myclaw status` tells whether it is back")]
    Lost,
    /// The message would be past the daemon's limit.
    #[error(
        "the message is {0} bytes, and the limit is 1 MiB: send less, such as a digest in place of content"
    )]
    TooLarge(usize),
    /// A message could not be written or read as JSON.
    #[error("cannot exchange a message with the daemon: {0}")]
    Json(#[from] serde_json::Error),
    /// The daemon answered with an error.
    #[error(transparent)]
    Rpc(#[from] RpcError),
}

/// One connection. To wait on it together with other files, call [`receive`](Self::receive) with a
/// zero timeout until it gives nothing, and only then poll its descriptor.
#[derive(Debug)]
pub struct Client {
    stream: UnixStream,
    /// Bytes of a line that is not complete yet.
    partial: Vec<u8>,
    arrived: VecDeque<Incoming>,
    next_id: u64,
}

impl From<UnixStream> for Client {
    fn from(stream: UnixStream) -> Self {
        Self { stream, partial: Vec::new(), arrived: VecDeque::new(), next_id: 1 }
    }
}

impl AsFd for Client {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

impl Client {
    /// Calls a method and waits for its result. What else arrives is kept for `receive`.
    pub fn call<M: Method>(&mut self, params: &M) -> Result<M::Output, ClientError> {
        let sent = self.send(params)?;
        self.answer::<M>(sent)
    }

    /// Waits for the answer to the call that [`send`](Self::send) gave this id.
    pub fn answer<M: Method>(&mut self, sent: u64) -> Result<M::Output, ClientError> {
        loop {
            let is_answer = |message: &Incoming| matches!(message, Incoming::Response { id, .. } if id.is_none_or(|id| id == sent));
            let position = self.arrived.iter().position(is_answer);
            if let Some(Incoming::Response { result, .. }) =
                position.and_then(|index| self.arrived.remove(index))
            {
                return Ok(serde_json::from_value(result?)?);
            }
            self.fill(None)?;
        }
    }

    /// Sends a call without waiting, and gives its id.
    pub fn send<M: Method>(&mut self, params: &M) -> Result<u64, ClientError> {
        let id = self.next_id;
        self.next_id += 1;
        let params = serde_json::to_value(params)?;
        let mut line = serde_json::to_vec(
            &json!({ "jsonrpc": "2.0", "id": id, "method": M::NAME, "params": params }),
        )?;
        if line.len() > MESSAGE_BYTES_MAX {
            return Err(ClientError::TooLarge(line.len()));
        }
        line.push(b'\n');
        // A failed write shows as a lost connection on the next read, after whatever the daemon
        // said before it hung up.
        let _ = self.stream.write_all(&line);
        Ok(id)
    }

    /// The next message, or `None` once `timeout` has passed or a signal has come.
    pub fn receive(&mut self, timeout: Option<Duration>) -> Result<Option<Incoming>, ClientError> {
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        while self.arrived.is_empty() && self.fill(deadline)? {}
        Ok(self.arrived.pop_front())
    }

    /// Reads what is there, waiting until `deadline` for it. Says whether anything was.
    fn fill(&mut self, deadline: Option<Instant>) -> Result<bool, ClientError> {
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let ready = crate::platform::readable([self.as_fd()], timeout);
        if !ready.map_err(|_| ClientError::Lost)?[0] {
            return Ok(false);
        }
        let mut buffer = [0; 16 << 10];
        let length = self
            .stream
            .read(&mut buffer)
            .ok()
            .filter(|length| *length > 0)
            .ok_or(ClientError::Lost)?;
        for piece in buffer[..length].split_inclusive(|byte| *byte == b'\n') {
            self.partial.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                match Incoming::parse(&std::mem::take(&mut self.partial))? {
                    // The connection is about to close, and callers already handle that.
                    Incoming::Response { result: Err(error), .. }
                        if error.kind() == ErrorKind::Stopping => {}
                    message => self.arrived.push_back(message),
                }
            }
        }
        Ok(true)
    }
}
