//! What the supervisor tells the process that started it.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use rustix::net::RecvFlags;
use serde::{Deserialize, Serialize};

use super::effect::Held;
use super::refusal::Refusal;
use crate::platform::lock;

/// News of a confined command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum News {
    /// It runs, as this process.
    Started(u32),
    /// It could not be started.
    Failed {
        /// The system's code for the cause, if it has one.
        errno: Option<i32>,
        /// The cause in words.
        cause: String,
    },
    /// A call of it waits for a person.
    Held {
        /// What is asked.
        held: Held,
        /// Whether some approver is watching.
        is_attended: bool,
    },
    /// It was refused something, which is told if it fails.
    Refused(Refusal),
    /// Something that the model and the person are to be told at once. The text is not escaped.
    Notice(String),
    /// A signal has suspended it.
    Suspended(i32),
    /// It has ended.
    Ended {
        /// As `wait` gives it.
        status: i32,
        /// Processes of it live on, and the supervisor with them.
        lingers: bool,
    },
    /// The supervisor has gone.
    Lost,
}

pub(super) struct Reporter(pub Mutex<UnixStream>);

impl Reporter {
    /// After the command has ended, nobody may be listening.
    pub(super) fn send(&self, news: &News) {
        let mut line = serde_json::to_vec(news).expect("news is plain data");
        line.push(b'\n');
        let _ = lock(&self.0).write_all(&line);
    }
}

#[derive(Debug)]
pub(super) struct Receiver {
    stream: UnixStream,
    partial: Vec<u8>,
}

impl AsFd for Receiver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

impl Receiver {
    pub(super) fn new(stream: UnixStream) -> Self {
        Self { stream, partial: Vec::new() }
    }

    /// The next news, if any has come.
    pub(super) fn receive(&mut self) -> Option<News> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.partial) {
                let line: Vec<_> = self.partial.drain(..=end).collect();
                return Some(serde_json::from_slice(&line).unwrap_or(News::Lost));
            }
            let mut buffer = [0; 4096];
            match rustix::net::recv(&self.stream, &mut buffer, RecvFlags::DONTWAIT) {
                Ok((length @ 1.., _)) => self.partial.extend_from_slice(&buffer[..length]),
                Err(errno) if errno.kind() == io::ErrorKind::WouldBlock => return None,
                _ => return Some(News::Lost),
            }
        }
    }
}
