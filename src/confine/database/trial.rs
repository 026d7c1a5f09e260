//! The two readers on bytes in memory, for tests and fuzzers.

use std::io::{self, Read};
use std::sync::Mutex;

use super::watched::Watched;
use super::wire::Wire;
use super::{Gate, Loss, Memory, postgres, redis};
use crate::platform::lock;

/// What the two sides of a connection send. The server sends all of its part first.
#[derive(Debug, Clone, Copy)]
pub struct Conversation<'a> {
    /// For PostgreSQL, without the startup packet.
    pub requests: &'a [u8],
    /// The server's part.
    pub replies: &'a [u8],
    /// The most that one read gives.
    pub piece_bytes: usize,
}

/// What the guard makes of a [`Conversation`], if all that it asks is denied.
#[derive(Debug, Default)]
pub struct Guarded {
    /// What reaches the server.
    pub requests: Vec<u8>,
    /// What reaches the client.
    pub replies: Vec<u8>,
    /// Each card's database and statement.
    pub asked: Vec<String>,
}

#[derive(Default)]
struct Denier {
    memory: Mutex<Memory>,
    asked: Mutex<Vec<String>>,
}

impl Gate for Denier {
    fn ask(&self, loss: Loss) -> Result<(), String> {
        lock(&self.asked).push(format!("{}: {}", loss.database, loss.statement));
        Err("denied".to_owned())
    }

    fn memory(&self) -> &Mutex<Memory> {
        &self.memory
    }

    fn note_hidden_script(&self) {}
}

struct Pieces<'a>(&'a [u8], usize);

impl Read for Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(self.1);
        self.0.read(&mut buffer[..length])
    }
}

type Passage<'a, 'b> = Wire<Pieces<'a>, &'b mut Vec<u8>>;

impl Conversation<'_> {
    /// As a session on the database `shop`.
    pub fn with_postgres(self) -> Guarded {
        let replies = |wire: &mut Passage, progress: &_| postgres::pass_replies(wire, progress);
        self.run(postgres::Progress::new(), replies, |wire, gate, progress| {
            postgres::pass_requests(wire, gate, progress, "shop")
        })
    }

    /// As any connection that is not PostgreSQL's.
    pub fn with_redis(self) -> Guarded {
        let replies = |wire: &mut Passage, heard: &_| redis::pass_replies(wire, heard);
        self.run(redis::Heard::default(), replies, |wire, gate, heard| {
            redis::pass_requests(wire, gate, heard).map(drop)
        })
    }

    fn run<T>(
        self,
        state: T,
        replies: impl FnOnce(&mut Passage, &Watched<T>) -> io::Result<()>,
        requests: impl FnOnce(&mut Passage, &Denier, &Watched<T>) -> io::Result<()>,
    ) -> Guarded {
        let (mut guarded, state, gate) =
            (Guarded::default(), Watched::new(state), Denier::default());
        let mut wire = Wire::new(Pieces(self.replies, self.piece_bytes), &mut guarded.replies);
        let _ = (replies(&mut wire, &state), wire.flush());
        state.end();
        let mut wire = Wire::new(Pieces(self.requests, self.piece_bytes), &mut guarded.requests);
        let _ = (requests(&mut wire, &gate, &state), wire.flush());
        Guarded { asked: std::mem::take(&mut lock(&gate.asked)), ..guarded }
    }
}
