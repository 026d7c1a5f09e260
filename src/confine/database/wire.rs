//! One direction of a connection, read in place. What has been read is passed on unless it is held.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};

use tempfile::SpooledTempFile;

const BUFFER_BYTES: usize = 32 << 10;
/// More than this of a held message waits in a file with no name.
const HELD_IN_MEMORY_BYTES_MAX: usize = 1 << 20;

/// Bytes are written in one piece just before the next read, so a pipeline stays one write.
pub(super) struct Wire<R, W> {
    from: R,
    to: W,
    buffer: Box<[u8]>,
    /// How far the buffer has been written, read, and filled.
    sent: usize,
    at: usize,
    end: usize,
    /// Where the held bytes start in the buffer.
    held_from: Option<usize>,
    /// Held bytes that were in the buffer before it was filled again.
    spool: Option<SpooledTempFile>,
}

impl<R: Read, W: Write> Wire<R, W> {
    pub(super) fn new(from: R, to: W) -> Self {
        let buffer = vec![0; BUFFER_BYTES].into();
        Self { from, to, buffer, sent: 0, at: 0, end: 0, held_from: None, spool: None }
    }

    /// The bytes that have come and not been read. It waits for one, and fails at the end.
    pub(super) fn peek(&mut self) -> io::Result<&[u8]> {
        while self.at == self.end {
            self.flush()?;
            if let Some(start) = &mut self.held_from {
                let new = || SpooledTempFile::new(HELD_IN_MEMORY_BYTES_MAX);
                self.spool.get_or_insert_with(new).write_all(&self.buffer[*start..self.at])?;
                *start = 0;
            }
            (self.sent, self.at, self.end) = (0, 0, 0);
            match self.from.read(&mut self.buffer) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(length) => self.end = length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(&self.buffer[self.at..self.end])
    }

    /// Whether the next read would have to wait.
    pub(super) fn is_drained(&self) -> bool {
        self.at == self.end
    }

    pub(super) fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        for byte in &mut bytes {
            *byte = self.peek()?[0];
            self.at += 1;
        }
        Ok(bytes)
    }

    /// Reads `length` bytes, and gives no more than the first `kept` of them.
    pub(super) fn take(&mut self, mut length: usize, kept: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while length > 0 {
            let come = self.peek()?;
            let step = come.len().min(length);
            bytes.extend_from_slice(&come[..step.min(kept - bytes.len())]);
            self.at += step;
            length -= step;
        }
        Ok(bytes)
    }

    pub(super) fn skip(&mut self, length: usize) -> io::Result<()> {
        self.take(length, 0).map(drop)
    }

    /// Keeps back what is read from here on, until it is released or discarded.
    pub(super) fn hold(&mut self) {
        self.held_from.get_or_insert(self.at);
    }

    /// Reads the held bytes once more.
    pub(super) fn held(&mut self) -> io::Result<impl BufRead> {
        let (capacity, earlier): (_, Box<dyn Read>) = match &mut self.spool {
            Some(spool) => (BUFFER_BYTES, spool.rewind().map(|()| Box::new(spool))?),
            None => (0, Box::new(io::empty())),
        };
        let latest = &self.buffer[self.held_from.unwrap_or(self.at)..self.at];
        Ok(BufReader::with_capacity(capacity, earlier).chain(latest))
    }

    pub(super) fn release(&mut self) -> io::Result<()> {
        self.held_from = None;
        if let Some(mut spool) = self.spool.take() {
            spool.rewind()?;
            io::copy(&mut spool, &mut self.to)?;
        }
        Ok(())
    }

    pub(super) fn discard(&mut self) -> io::Result<()> {
        self.flush()?;
        (self.sent, self.held_from, self.spool) = (self.at, None, None);
        Ok(())
    }

    /// Writes `bytes` after what has been read, but ahead of what is held.
    pub(super) fn insert(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.flush()?;
        self.to.write_all(bytes)
    }

    /// Writes `bytes` in place of what is held.
    pub(super) fn replace(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.discard()?;
        self.to.write_all(bytes)
    }

    /// Writes what has been read and is not held.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        let start = std::mem::replace(&mut self.sent, self.held_from.unwrap_or(self.at));
        self.to.write_all(&self.buffer[start..self.sent])
    }

    /// Passes on all that has come, or else the next that comes.
    pub(super) fn pass(&mut self) -> io::Result<()> {
        self.at += self.peek()?.len();
        Ok(())
    }

    /// Passes on everything, up to the error that the end is.
    pub(super) fn pass_all(&mut self) -> io::Error {
        loop {
            if let Err(error) = self.pass() {
                return error;
            }
        }
    }
}
