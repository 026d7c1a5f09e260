//! What a client sends to a server that may be Redis.
//!
//! Redis has no greeting, and takes any line for a command. So every connection is read this way
//! until its server answers otherwise, and nothing is kept back that could stall another protocol.
//! In place of a denied command the server gets one that it does not know, which fails a `MULTI` as
//! a missing right would. The client gets the denial in place of that error.

mod commands;
mod lua;
mod replies;

use std::collections::HashMap;
use std::io::{self, Read, Write};

use super::watched::Watched;
use super::wire::Wire;
use super::{ALL_DATABASES, Gate, Loss, unique_word};
use crate::platform::lock;
use commands::{Command, Extent, Harm, harm_of_script, is_space, is_watched, split_inline};
use replies::Awaited;

pub(super) use replies::{Heard, pass_replies};

/// So much is kept of a command. A longer script cannot be read.
const COMMAND_BYTES_MAX: usize = 1 << 20;
const WORDS_MAX: usize = 1000;
/// How many scripts are remembered of one server, and how many errors can be awaited.
const SCRIPTS_MAX: usize = 10_000;
const AWAITED_MAX: usize = 1000;
/// No script has this hash.
const NO_SCRIPT: &[u8] = &[b'0'; 40];

/// What each script does that the command has sent to a server, by its hash.
#[derive(Debug, Default)]
pub(super) struct Scripts(HashMap<String, Option<Harm>>);

struct Session<'a, R, W> {
    wire: &'a mut Wire<R, W>,
    gate: &'a dyn Gate,
    heard: &'a Watched<Heard>,
    has_selected: bool,
    is_in_multi: bool,
    /// The server has the start of the command at hand.
    has_leaked: bool,
}

/// Passes on what the client sends, until either side ends. A command that was denied too late to
/// be replaced ends that too, and the result is the error for the client.
pub(super) fn pass_requests(
    wire: &mut Wire<impl Read, impl Write>,
    gate: &dyn Gate,
    heard: &Watched<Heard>,
) -> io::Result<String> {
    let (has_selected, is_in_multi, has_leaked) = Default::default();
    let mut session = Session { wire, gate, heard, has_selected, is_in_multi, has_leaked };
    let (mut is_first, mut is_redis) = (true, None);
    loop {
        let is_array = session.wire.peek()?[0] == b'*';
        is_redis = is_redis.or_else(|| heard.change(|heard| heard.is_redis));
        if is_redis == Some(false) {
            return Err(session.wire.pass_all());
        }
        session.wire.hold();
        session.has_leaked = false;
        let command = match is_array {
            true => session.read_array(is_first || is_redis.is_some())?,
            false => session.read_inline()?,
        };
        is_first = false;
        match command {
            Some(command) => {
                if let Some(error) = session.pass_command(command)? {
                    return Ok(error);
                }
            }
            None => session.wire.release()?,
        }
    }
}

impl<R: Read, W: Write> Session<'_, R, W> {
    /// Lets go of what is held if the next read would wait, as the client may wait for an answer.
    fn avoid_stall(&mut self) -> io::Result<()> {
        if self.wire.is_drained() {
            self.has_leaked = true;
            self.wire.release()?;
            self.wire.peek()?;
            self.wire.hold();
        }
        Ok(())
    }

    /// Reads a line such as `$5`. It is `None` at the first byte that does not fit.
    fn read_count(&mut self, sign: u8, can_wait: bool) -> io::Result<Option<usize>> {
        let (mut count, mut is_started) = (0_usize, false);
        loop {
            if !can_wait {
                self.avoid_stall()?;
            }
            match self.wire.peek()?[0] {
                byte if !is_started && byte == sign => is_started = true,
                digit @ b'0'..=b'9' if is_started => {
                    count = count.saturating_mul(10).saturating_add(usize::from(digit - b'0'));
                }
                // The server does not look at the byte after this one.
                b'\r' if is_started => return self.wire.skip(2).map(|()| Some(count)),
                _ => return Ok(None),
            }
            self.wire.skip(1)?;
        }
    }

    /// Reads a command, and gives it if it is watched. Redis hangs up on one that is malformed, or
    /// takes it for an empty one.
    fn read_array(&mut self, can_wait: bool) -> io::Result<Option<Command>> {
        let Some(count) = self.read_count(b'*', can_wait)? else { return Ok(None) };
        let (mut command, mut room) = (Some(Command::default()), COMMAND_BYTES_MAX);
        for index in 0..count {
            let Some(length) = self.read_count(b'$', true)? else { return Ok(None) };
            if index == 0 && length > commands::NAME_BYTES_MAX {
                command = None;
                self.wire.release()?;
            }
            let kept = if command.is_some() && index < WORDS_MAX { room.min(length) } else { 0 };
            let word = self.wire.take(length, kept)?;
            room -= kept;
            if index == 0 && !is_watched(&word) {
                command = None;
                self.wire.release()?;
            }
            self.wire.skip(2)?;
            if let Some(command) = &mut command {
                command.is_cut |= kept < length || index >= WORDS_MAX;
                command.words.extend((index < WORDS_MAX).then_some(word));
            }
        }
        Ok(command.filter(|_| count > 0))
    }

    fn read_inline(&mut self) -> io::Result<Option<Command>> {
        let (mut line, mut is_cut) = (Vec::new(), false);
        loop {
            self.avoid_stall()?;
            let come = self.wire.peek()?;
            let end = memchr::memchr(b'\n', come);
            let part = &come[..end.unwrap_or(come.len())];
            let length = part.len() + usize::from(end.is_some());
            let indent = part.iter().take_while(|byte| line.is_empty() && is_space(**byte)).count();
            is_cut |= line.len() > COMMAND_BYTES_MAX;
            line.extend_from_slice(if is_cut { &[] } else { &part[indent..] });
            self.wire.skip(length)?;
            if end.is_some() {
                break;
            }
        }
        let command = Command { words: split_inline(&line), is_cut };
        // Redis takes these for a sign of HTTP, and hangs up.
        let is_http =
            |name: &[u8]| [&b"host:"[..], b"post"].iter().any(|it| it.eq_ignore_ascii_case(name));
        match command.words.first() {
            Some(name) if is_http(name) => self.wire.release().and(Err(self.wire.pass_all())),
            Some(name) if is_watched(name) => Ok(Some(command)),
            _ => Ok(None),
        }
    }

    /// Gives the error for the client if the connection has to end.
    fn pass_command(&mut self, mut command: Command) -> io::Result<Option<String>> {
        if self.heard.change(|heard| heard.is_redis) == Some(false) {
            return self.wire.release().map(|()| None);
        }
        let harm = match (&*command.word(0), &*command.word(1)) {
            ("eval", _) => self.note_script(&command, 1),
            ("script", "load") => self.note_script(&command, 2).and(None),
            ("script", "exists") if !command.is_cut && !self.has_leaked => {
                for index in 2..command.words.len() {
                    if self.script(&command, index).is_none() {
                        command.words[index] = NO_SCRIPT.to_vec();
                    }
                }
                return self.wire.replace(&encode(&command.words)).map(|()| None);
            }
            ("evalsha", _) => match self.script(&command, 1) {
                Some(harm) => harm,
                // The server says that it lacks the script, and so the client sends its text.
                None if !self.has_leaked => {
                    self.gate.note_hidden_script();
                    return self
                        .wire
                        .replace(&encode(&[b"EVALSHA", NO_SCRIPT, b"0"]))
                        .map(|()| None);
                }
                None => harm_of_script(b"(by its hash)", true),
            },
            (name, _) => {
                self.has_selected |= name == "select";
                let ends_multi = matches!(name, "exec" | "discard" | "reset");
                self.is_in_multi = name == "multi" || self.is_in_multi && !ends_multi;
                command.harm()
            }
        };
        let Err(words) = harm.map_or(Ok(Ok(())), |harm| self.ask(harm))? else {
            return self.wire.release().map(|()| None);
        };
        let error = format!("-ERR {}\r\n", words.replace(['\r', '\n'], " "));
        if self.has_leaked {
            return self.wire.discard().map(|()| Some(error));
        }
        let unknown = self.await_error(Awaited::Denial(error));
        self.wire.replace(&unknown).map(|()| None)
    }

    fn ask(&mut self, Harm { danger, extent, shown }: Harm) -> io::Result<Result<(), String>> {
        let database = match extent {
            Extent::SelectedDatabase => self.selected_database()?,
            Extent::Server => None,
        };
        self.wire.flush()?;
        let database = database.unwrap_or_else(|| ALL_DATABASES.to_owned());
        Ok(self.gate.ask(Loss { database, statement: shown, danger }))
    }

    /// A `SELECT` can fail, so the server is asked what came of it.
    fn selected_database(&mut self) -> io::Result<Option<String>> {
        if !self.has_selected {
            return Ok(Some("0".to_owned()));
        }
        if self.is_in_multi || self.has_leaked {
            return Ok(None);
        }
        self.heard.change(|heard| heard.database = None);
        let start = self.await_error(Awaited::InquiryStart);
        let end = self.await_error(Awaited::InquiryEnd);
        self.wire.insert(&[start, encode(&["CLIENT", "INFO"]), end].concat())?;
        let heard = self.heard.wait_a_while(|heard| heard.awaited.is_empty());
        Ok(heard.and_then(|mut heard| heard.database.take()))
    }

    /// Gives a command that the server does not know.
    fn await_error(&self, awaited: Awaited) -> Vec<u8> {
        let word = unique_word();
        let command = encode(&[&word]);
        self.heard.change(|heard| {
            heard.awaited.drain(..heard.awaited.len().saturating_sub(AWAITED_MAX));
            heard.awaited.push_back((word, awaited));
        });
        command
    }

    /// Remembers the script at `index`, and gives what it does.
    fn note_script(&self, command: &Command, index: usize) -> Option<Harm> {
        let script = command.words.get(index)?;
        let kept: usize = command.words[..=index].iter().map(Vec::len).sum();
        let is_cut =
            command.is_cut && (kept >= COMMAND_BYTES_MAX || index + 1 == command.words.len());
        let hash =
            hex::encode(ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, script));
        let harm = harm_of_script(script, is_cut);
        let scripts = &mut lock(self.gate.memory()).scripts.0;
        if scripts.len() >= SCRIPTS_MAX {
            scripts.clear();
        }
        scripts.insert(hash, harm.clone());
        harm
    }

    /// What the script does whose hash is at `index`, if that is known.
    fn script(&self, command: &Command, index: usize) -> Option<Option<Harm>> {
        lock(self.gate.memory()).scripts.0.get(&command.word(index)).cloned()
    }
}

fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let bulk = |word: &[u8]| [format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat();
    let words = words.iter().map(|word| bulk(word.as_ref()));
    std::iter::once(format!("*{}\r\n", words.len()).into_bytes()).chain(words).flatten().collect()
}
