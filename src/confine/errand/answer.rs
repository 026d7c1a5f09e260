//! The answer to an errand: a program's two outputs and its exit code, on one connection.
//!
//! Each piece is a byte for its kind, its length in four bytes, and that many bytes.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Mutex;

use crate::platform::lock;

/// What git takes for a failure of ssh itself.
const FAILED: u8 = 255;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Piece {
    Output = 1,
    Errors = 2,
    Exit = 3,
}

/// The side that answers.
pub(super) struct Answer(Mutex<TcpStream>);

impl Answer {
    pub(super) fn on(stream: &TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self(Mutex::new(stream.try_clone()?)))
    }

    pub(super) fn send(&self, piece: Piece, bytes: &[u8]) -> io::Result<()> {
        let length = u32::try_from(bytes.len()).map_err(io::Error::other)?;
        lock(&self.0).write_all(&[&[piece as u8][..], &length.to_be_bytes(), bytes].concat())
    }

    /// Ends the answer with an exit code, or with why there is none.
    pub(super) fn end(&self, ended: anyhow::Result<u8>) {
        let code = ended.unwrap_or_else(|error| {
            let words = format!("myclaw: {}\n", crate::text::escape(&format!("{error:#}")));
            let _ = self.send(Piece::Errors, words.as_bytes());
            FAILED
        });
        let _ = self.send(Piece::Exit, &[code]);
        close(&lock(&self.0));
    }
}

/// Waits for the other side to close too. Input that was left unread would reset the connection.
pub(super) fn close(mut stream: &TcpStream) {
    let _ = stream.shutdown(Shutdown::Write);
    let _ = io::copy(&mut stream, &mut io::sink());
}

/// Takes in an answer, and gives its exit code.
pub(super) fn receive(mut stream: &TcpStream, output: &mut impl Write) -> io::Result<u8> {
    loop {
        let mut head = [0; 5];
        stream.read_exact(&mut head)?;
        let [kind, length @ ..] = head;
        let mut bytes = vec![0; u32::from_be_bytes(length) as usize];
        stream.read_exact(&mut bytes)?;
        match kind {
            _ if kind == Piece::Output as u8 => output.write_all(&bytes).and(output.flush())?,
            _ if kind == Piece::Errors as u8 => io::stderr().write_all(&bytes)?,
            _ => return Ok(bytes.first().copied().unwrap_or(FAILED)),
        }
    }
}

/// Hands on what `from` gives as it comes, until its end. `io::copy` would splice, which keeps a
/// pipe locked against its reader while it waits for a socket.
pub(super) fn pump(
    mut from: impl Read,
    mut to: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(length) => to(&buffer[..length])?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// Ends a request of git's HTTP client with words that it shows to its user.
pub(super) fn fail_web(mut stream: &TcpStream, error: &anyhow::Error) {
    let words = format!("myclaw: {}\n", crate::text::escape(&format!("{error:#}")));
    let head = "HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n";
    let _ = stream.write_all(format!("{head}{words}").as_bytes());
}
