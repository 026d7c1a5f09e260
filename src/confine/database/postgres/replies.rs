//! What the server sends: it tells how far the session has come, and has the guard's own answers.

use std::collections::VecDeque;
use std::io::{self, Read, Write};

use super::super::watched::Watched;
use super::super::wire::Wire;
use super::message::header;

/// So much is looked at of an error, and kept of an answer from the catalog.
const ERROR_BYTES_MAX: usize = 4 << 10;
const ANSWER_BYTES_MAX: usize = 4 << 20;

/// How far the server has come. A batch is what it gets between two `ReadyForQuery`.
#[derive(Debug, Default)]
pub(in crate::confine::database) struct Progress {
    /// It has answered the startup packet as PostgreSQL does.
    pub(super) has_greeted: bool,
    /// It is PostgreSQL 14 or later, and so has the catalog that the guard reads.
    pub(super) has_catalog: bool,
    /// How many batches have been sent and not answered in full.
    pub(super) batches_due: usize,
    /// In the batch at hand: how many statements it has parsed, and whether it skips the rest.
    pub(super) parsed: usize,
    pub(super) has_failed: bool,
    pub(super) is_copying_in: bool,
    pub(super) transaction: Transaction,
    /// It turned the session down, for something other than a wrong password.
    pub has_rejected: bool,
    pub(super) inquiry: Option<Inquiry>,
    pub(super) answer: Option<Vec<u8>>,
    /// The batch at hand was ended by the guard, so the client is not to hear of that.
    pub(super) hides_ready: bool,
    /// An error that quotes one of these words is replaced by the message beside it.
    pub(super) denials: VecDeque<(String, Vec<u8>)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Transaction {
    #[default]
    None,
    Open,
    Failed,
}

/// A query of the guard's own in the batch at hand, whose replies the client does not get.
#[derive(Debug)]
pub(super) struct Inquiry {
    /// How many statements of the client's come before it.
    pub after: usize,
    pub closes_due: u8,
    pub hides_error: bool,
}

enum Fate {
    Pass,
    Hide,
    Replace(Vec<u8>),
}

pub(in crate::confine::database) fn pass_replies(
    wire: &mut Wire<impl Read, impl Write>,
    progress: &Watched<Progress>,
) -> io::Result<()> {
    let mut is_inquiry = false;
    loop {
        wire.peek()?;
        wire.hold();
        let (kind, length) = header(wire)?;
        let kept = match kind {
            b'E' | b'S' | b'Z' => ERROR_BYTES_MAX,
            b'D' if is_inquiry => ANSWER_BYTES_MAX,
            b'R' | b'v' | b'G' | b'1' => 0,
            b'2' | b'C' | b'3' if is_inquiry => 0,
            _ => {
                wire.release()?;
                wire.skip(length)?;
                continue;
            }
        };
        let body = wire.take(length, kept)?;
        let fate = progress.change(|progress| {
            let fate = progress.take_in(kind, body);
            is_inquiry = progress.is_at_inquiry();
            fate
        });
        match fate {
            Fate::Pass => wire.release()?,
            Fate::Hide => wire.discard()?,
            Fate::Replace(message) => wire.replace(&message)?,
        }
    }
}

impl Progress {
    pub(in crate::confine::database) fn new() -> Self {
        Self { batches_due: 1, ..Self::default() }
    }

    fn is_at_inquiry(&self) -> bool {
        self.inquiry.as_ref().is_some_and(|inquiry| self.parsed > inquiry.after)
    }

    fn take_in(&mut self, kind: u8, body: Vec<u8>) -> Fate {
        let has = |part: &[u8]| memchr::memmem::find(&body, part).is_some();
        match kind {
            b'R' | b'v' => self.has_greeted = true,
            b'S' => self.has_catalog |= body.starts_with(b"in_hot_standby\0"),
            b'G' => self.is_copying_in = true,
            b'Z' => {
                self.transaction = match body[..] {
                    [b'T'] => Transaction::Open,
                    [b'E'] => Transaction::Failed,
                    _ => Transaction::None,
                };
                self.batches_due = self.batches_due.saturating_sub(1);
                (self.parsed, self.has_failed, self.is_copying_in) = (0, false, false);
                self.inquiry = None;
                if std::mem::take(&mut self.hides_ready) {
                    return Fate::Hide;
                }
            }
            b'E' => {
                self.has_failed = true;
                self.has_rejected |= has(b"\0C28000\0");
                if self.inquiry.take().is_some_and(|inquiry| inquiry.hides_error) {
                    return Fate::Hide;
                }
                let denial = self.denials.iter().position(|(word, _)| has(word.as_bytes()));
                if let Some((_, message)) = denial.and_then(|index| self.denials.remove(index)) {
                    return Fate::Replace(message);
                }
            }
            _ => return self.take_in_result(kind, body),
        }
        Fate::Pass
    }

    fn take_in_result(&mut self, kind: u8, body: Vec<u8>) -> Fate {
        /// A row starts with its number of columns, and the length of the first.
        const VALUE_AT: usize = 6;
        self.parsed += usize::from(kind == b'1');
        if !self.is_at_inquiry() {
            return Fate::Pass;
        }
        match (kind, &mut self.inquiry) {
            (b'D', _) => self.answer = body.get(VALUE_AT..).map(<[u8]>::to_vec),
            (b'3', Some(Inquiry { closes_due: due @ 2.., .. })) => *due -= 1,
            (b'3', _) => self.inquiry = None,
            _ => {}
        }
        Fate::Hide
    }
}
