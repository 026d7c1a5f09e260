//! What a client sends to PostgreSQL.
//!
//! A query is judged as it passes, and a prepared statement each time it is bound. In place of one
//! that is denied, the server gets something that it fails, so that the session and its transaction
//! are as after any error. The client gets the denial in place of that error.

mod catalog;
mod judge;
mod message;
mod replies;

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};

use super::sql::{self, Act, Reading, Step};
use super::watched::Watched;
use super::wire::Wire;
use super::{Danger, Gate, unique_word};
use message::{FLUSH, HEADER_BYTES, Name, SYNC, header, message};

pub(super) use catalog::Made;
pub(super) use message::refusal;
pub(super) use replies::{Progress, pass_replies};

/// The steps that are remembered of a session's prepared statements, and of its portals. Past this,
/// none of them can be read.
const STEPS_MAX: usize = 20_000;
/// How many denials can wait for their errors.
const DENIALS_MAX: usize = 1000;
/// The functions for large objects, which are all that drivers call by number.
const LARGE_OBJECT_FUNCTIONS: [u32; 13] =
    [715, 952, 953, 954, 955, 956, 957, 958, 964, 1004, 3170, 3171, 3172];

/// What becomes of a message.
#[must_use]
enum Outcome {
    Pass,
    /// With the words for the client.
    Denied(String),
    /// Its batch has failed, and the client has the error.
    Skipped,
}

/// What the client has sent since it last ended a batch.
#[derive(Default)]
struct Batch {
    is_open: bool,
    parses: usize,
    has_bound: bool,
}

/// The steps of prepared statements or of portals, where they have any.
#[derive(Default)]
struct Remembered {
    steps: HashMap<Name, Vec<Step>>,
    count: usize,
    has_overflowed: bool,
}

impl Remembered {
    /// The server may keep what had the name before, so that is kept here too.
    fn add(&mut self, name: Name, steps: Vec<Step>) {
        self.has_overflowed |= self.count + steps.len() > STEPS_MAX;
        if !steps.is_empty() && !self.has_overflowed {
            let known = self.steps.entry(name).or_default();
            if !known.ends_with(&steps) {
                self.count += steps.len();
                known.extend(steps);
            }
        }
    }

    fn remove(&mut self, name: &Name) {
        self.count -= self.steps.remove(name).map_or(0, |steps| steps.len());
    }

    fn get(&self, name: &Name) -> Vec<Step> {
        match self.has_overflowed {
            true => vec![unseen(Danger::Beyond, "(one of too many prepared statements)")],
            false => self.steps.get(name).cloned().unwrap_or_default(),
        }
    }
}

fn unseen(danger: Danger, words: &str) -> Step {
    Step { act: Act::Held(danger), statement: words.into(), is_first: true }
}

pub(super) struct Session<'a, R, W> {
    wire: &'a mut Wire<R, W>,
    gate: &'a dyn Gate,
    progress: &'a Watched<Progress>,
    database: &'a str,
    batch: Batch,
    statements: Remembered,
    portals: Remembered,
    /// The portal that has just been judged, with nothing run since.
    judged_portal: Option<Name>,
    /// The server ignores these if what ran last turns out to be a `COPY`.
    syncs_since_run: usize,
}

/// The text in a held message, after so many bytes.
struct HeldText<'a, R, W>(&'a mut Wire<R, W>, usize);

impl<R: Read, W: Write> sql::Text for HeldText<'_, R, W> {
    fn open(&mut self) -> io::Result<impl BufRead> {
        let mut held = self.0.held()?;
        io::copy(&mut held.by_ref().take(self.1 as u64), &mut io::sink())?;
        Ok(held)
    }
}

/// Passes on what follows the startup packet, until either side ends or breaks the protocol.
pub(super) fn pass_requests(
    wire: &mut Wire<impl Read, impl Write>,
    gate: &dyn Gate,
    progress: &Watched<Progress>,
    database: &str,
) -> io::Result<()> {
    wire.peek()?;
    // Another kind of server could find commands of its own inside these messages.
    drop(progress.wait(None, |progress| progress.has_greeted).ok_or(io::ErrorKind::InvalidData)?);
    let mut session = Session {
        wire,
        gate,
        progress,
        database,
        batch: Batch::default(),
        statements: Remembered::default(),
        portals: Remembered::default(),
        judged_portal: None,
        syncs_since_run: 0,
    };
    loop {
        session.pass_message()?;
    }
}

impl<R: Read, W: Write> Session<'_, R, W> {
    fn pass_message(&mut self) -> io::Result<()> {
        self.wire.peek()?;
        self.wire.hold();
        let (kind, length) = header(self.wire)?;
        match kind {
            b'Q' => return self.query(length),
            b'F' => return self.function_call(length),
            b'P' => return self.parse(length),
            b'B' => return self.bind(length),
            b'E' => return self.execute(length),
            b'D' | b'C' => self.batch.is_open = true,
            b'S' => {
                self.syncs_since_run += 1;
                self.end_batch();
            }
            b'd' | b'c' | b'f' if self.syncs_since_run > 0 => self.forget_ignored_syncs(),
            _ => {}
        }
        self.wire.release()?;
        self.wire.skip(length)
    }

    fn end_batch(&mut self) {
        self.batch = Batch::default();
        self.progress.change(|progress| progress.batches_due += 1);
    }

    fn forget_ignored_syncs(&mut self) {
        let ignored = std::mem::take(&mut self.syncs_since_run);
        // A client need not wait to be asked for the data.
        let has_begun = |progress: &Progress| progress.is_copying_in || progress.batches_due == 0;
        let _ = self.wire.flush();
        if let Some(mut progress) = self.progress.wait_a_while(has_begun) {
            progress.batches_due = progress.batches_due.saturating_sub(ignored);
            self.batch.is_open = true;
        }
    }

    fn query(&mut self, length: usize) -> io::Result<()> {
        self.wire.skip(length)?;
        let reading = sql::read(HeldText(self.wire, HEADER_BYTES))?;
        self.run_alone(reading)
    }

    fn function_call(&mut self, length: usize) -> io::Result<()> {
        let number = self.wire.take(length, 4)?.try_into().map_or(0, u32::from_be_bytes);
        let step = (!LARGE_OBJECT_FUNCTIONS.contains(&number))
            .then(|| unseen(Danger::Unreadable, &format!("(a call of function number {number})")));
        self.run_alone(Reading { steps: Vec::from_iter(step), has_several: false })
    }

    /// Passes on a held message that is a batch by itself.
    fn run_alone(&mut self, reading: Reading) -> io::Result<()> {
        match self.judge(reading, judge::Moment::Alone)? {
            Outcome::Pass => self.wire.release()?,
            Outcome::Denied(words) => {
                let nonsense = self.expect_error(&words);
                self.end_run();
                return self.wire.replace(&message(b'Q', &[nonsense.as_bytes(), b"\0"]));
            }
            Outcome::Skipped => {
                self.end_run();
                return self.wire.replace(SYNC);
            }
        }
        self.end_run();
        Ok(())
    }

    fn end_run(&mut self) {
        (self.judged_portal, self.syncs_since_run) = (None, 0);
        self.end_batch();
    }

    fn parse(&mut self, length: usize) -> io::Result<()> {
        let mut left = length;
        let name = Name::read(self.wire, &mut left)?;
        self.wire.skip(left)?;
        let steps = sql::read(HeldText(self.wire, HEADER_BYTES + length - left))?.steps;
        self.wire.release()?;
        self.batch.is_open = true;
        self.batch.parses += 1;
        let replaces = self.statements.steps.get(&name).is_some_and(|known| *known != steps);
        if replaces && name != Name::Other && self.is_parsed()? {
            self.statements.remove(&name);
        }
        self.statements.add(name, steps);
        Ok(())
    }

    /// Waits to hear whether the server took the statement that it has just been sent.
    fn is_parsed(&mut self) -> io::Result<bool> {
        self.wire.insert(FLUSH)?;
        let parses = self.batch.parses;
        let is_known = |progress: &Progress| {
            progress.batches_due == 0 && (progress.has_failed || progress.parsed >= parses)
        };
        Ok(self.progress.wait_a_while(is_known).is_some_and(|progress| !progress.has_failed))
    }

    fn bind(&mut self, mut left: usize) -> io::Result<()> {
        let portal = Name::read(self.wire, &mut left)?;
        let steps = self.statements.get(&Name::read(self.wire, &mut left)?);
        // Binding the portal with no name replaces it, or else its transaction fails, which ends it.
        if portal == Name::new(b"") {
            self.portals.remove(&portal);
        }
        self.portals.add(portal.clone(), steps.clone());
        self.run_in_batch(steps, left)?;
        self.batch.has_bound = true;
        self.judged_portal = Some(portal);
        Ok(())
    }

    fn execute(&mut self, mut left: usize) -> io::Result<()> {
        let portal = Name::read(self.wire, &mut left)?;
        // What ran since it was bound may have changed what its names mean.
        let is_judged = self.judged_portal.take().is_some_and(|judged| judged == portal);
        let steps = if is_judged { Vec::new() } else { self.portals.get(&portal) };
        self.syncs_since_run = 0;
        self.run_in_batch(steps, left)
    }

    /// Passes on a held `Bind` or `Execute`, of which `left` bytes have yet to be read.
    fn run_in_batch(&mut self, steps: Vec<Step>, left: usize) -> io::Result<()> {
        let outcome = self.judge(Reading { steps, has_several: false }, judge::Moment::InBatch)?;
        self.batch.is_open = true;
        let no_portal = match outcome {
            Outcome::Pass => return self.wire.release().and_then(|()| self.wire.skip(left)),
            Outcome::Denied(words) => self.expect_error(&words),
            Outcome::Skipped => unique_word(),
        };
        self.wire.skip(left)?;
        self.wire.replace(&message(b'E', &[no_portal.as_bytes(), b"\0\0\0\0\0"]))
    }

    /// Gives a word that means nothing to the server. Its error about that becomes `words`.
    fn expect_error(&mut self, words: &str) -> String {
        let word = unique_word();
        self.progress.change(|progress| {
            progress.denials.drain(..progress.denials.len().saturating_sub(DENIALS_MAX));
            progress.denials.push_back((word.clone(), refusal("ERROR", words)));
        });
        word
    }
}
