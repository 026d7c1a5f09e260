//! The conversation: read a card, then listen. It never does both at once.

use std::collections::{HashSet, VecDeque};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use super::devices::{Devices, Job};
use super::phrase::{Passphrase, Phrase};
use super::script::{self, Script};
use crate::approval::{Approval, Channel, Choice, RequestId, Via};
use crate::channel::terminal::{Feed, News, Refused};
use crate::client::{ClientError, Start};
use crate::config::VoiceConfig;
use crate::home::Home;
use crate::platform::signals::{Signal, Signals, undergo};
use crate::protocol::{DecideParams, Report, ShowParams, Shown, UndoParams, UndoResult};
use crate::text::escape;

/// How often a command is asked whether it has ended.
const JOB_INTERVAL: Duration = Duration::from_millis(20);
/// How long a question is left open while other cards wait, if voice cannot approve it.
const TURN: Duration = Duration::from_secs(10);
/// How long a question about an undo is left open.
const UNDO_QUESTION: Duration = Duration::from_secs(30);
/// More than this waiting for the recogniser is talk that is not meant for it.
const BACKLOG_MAX: usize = 4;

/// Why what was going on has to end. It travels as an error, so that every wait gives way to it.
#[derive(Debug, thiserror::Error)]
enum Interruption {
    #[error("ended by {0}")]
    Signal(Signal),
    #[error("stopped from the keyboard")]
    Suspend,
    #[error("{0}")]
    CardGone(String),
}

/// Reads cards aloud and takes answers until a signal ends it, and gives that signal.
pub(crate) fn converse(home: &Home, config: &VoiceConfig) -> anyhow::Result<Signal> {
    let devices = Devices::find(config)?;
    let mut feed = Some(Feed::open(home, Start::IfNeeded)?);
    let signals = Signals::catch_for_prompt(|| {})?;
    loop {
        if let Some(signal) = signals.ending() {
            return Ok(signal);
        }
        if signals.take(Signal::SIGTSTP) {
            undergo(Signal::SIGTSTP);
        }
        let Some(feed) = feed.take().map_or_else(|| Feed::reopen(home), |feed| Ok(Some(feed)))?
        else {
            signals.wait([], Some(Feed::RETRY_INTERVAL))?;
            continue;
        };
        let (devices, signals) = (&devices, &signals);
        let mut conversation = Conversation {
            feed,
            devices,
            signals,
            config,
            passphrase: None,
            card: None,
            passed: HashSet::new(),
        };
        let Err(error) = conversation.run();
        drop(conversation);
        match (error.downcast_ref(), error.downcast_ref()) {
            (Some(Interruption::Signal(signal)), _) => return Ok(*signal),
            (Some(Interruption::Suspend), _) => undergo(Signal::SIGTSTP),
            (_, Some(ClientError::Lost)) => {
                note("The daemon went away. Waiting for it to come back.")?
            }
            _ => return Err(error),
        }
    }
}

/// Prints what happens, for a person who can look.
fn note(text: &str) -> io::Result<()> {
    text.lines().try_for_each(|line| writeln!(io::stdout(), "{}", escape(line)))
}

/// One connection's worth of conversation.
struct Conversation<'a> {
    feed: Feed,
    devices: &'a Devices,
    signals: &'a Signals,
    config: &'a VoiceConfig,
    /// What approves the latest question.
    passphrase: Option<Passphrase>,
    /// The request that is being read or listened for.
    card: Option<RequestId>,
    /// Requests that were read, and left for another channel.
    passed: HashSet<RequestId>,
}

impl Conversation<'_> {
    fn run(&mut self) -> anyhow::Result<std::convert::Infallible> {
        note("Listening for requests. \"Stop\" undoes the latest action, and Ctrl-C quits.")?;
        loop {
            self.passed.retain(|request_id| self.feed.queue.contains(request_id));
            self.card = self.next_card();
            let result = match self.card {
                Some(request_id) => self.ask(request_id),
                None => self.idle(),
            };
            self.card = None;
            match result.map_err(anyhow::Error::downcast) {
                Ok(()) => {}
                Err(Ok(Interruption::CardGone(why))) => self.say(&why)?,
                Err(Ok(interruption)) => return Err(interruption.into()),
                Err(Err(error)) => return Err(error),
            }
        }
    }

    fn next_card(&self) -> Option<RequestId> {
        self.feed.queue.iter().copied().find(|request_id| !self.passed.contains(request_id))
    }

    fn new_passphrase(&mut self) -> &str {
        let next = Passphrase::draw(self.config, self.passphrase.as_ref());
        self.passphrase.insert(next).as_str()
    }

    fn idle(&mut self) -> anyhow::Result<()> {
        let is_wanted = |phrase| phrase == Phrase::Stop;
        match self.listen(is_wanted, |conversation| conversation.next_card().is_some())? {
            Some(_) => self.undo(None),
            None => Ok(()),
        }
    }

    fn ask(&mut self, request_id: RequestId) -> anyhow::Result<()> {
        let shown: Shown = match self.feed.client.call(&ShowParams { request_id }) {
            Err(ClientError::Rpc(error)) if Refused::from(&error) == Refused::Over => {
                self.feed.queue.shift_remove(&request_id);
                return Ok(());
            }
            result => result?,
        };
        let pause_ends = Instant::now() + Duration::from(shown.pause_ms);
        let script = Script::new(&shown, self.new_passphrase());
        self.say(&script.card)?;
        self.wait_until(pause_ends)?;
        self.say(&script.question)?;
        if !script.can_approve {
            self.passed.insert(request_id);
        }
        loop {
            let turn_ends = Instant::now() + TURN;
            let gives_way = |conversation: &Self| {
                !script.can_approve
                    && Instant::now() > turn_ends
                    && conversation.next_card().is_some()
            };
            let choice = match self.listen(|_| true, gives_way)? {
                None => {
                    self.card = None;
                    return self.say("That one is left for another channel.");
                }
                Some(Phrase::Stop) => {
                    self.card = None;
                    return self.undo(Some(shown.card.trace_id.to_string()));
                }
                Some(Phrase::No) => Choice::Deny,
                Some(Phrase::Approve) if script.can_approve => Choice::Approve,
                Some(Phrase::Approve | Phrase::Other) => {
                    self.say(&format!("Nothing is decided. {}", script.question))?;
                    continue;
                }
            };
            return self.decide(request_id, DecideParams::new(&shown.ticket, choice));
        }
    }

    fn decide(&mut self, request_id: RequestId, answer: DecideParams) -> anyhow::Result<()> {
        let answer = DecideParams { channel: Some(Channel::Voice), ..answer };
        self.card = None;
        let outcome = match self.feed.client.call(&answer) {
            Ok(approval) if approval.granted => "Approved.".to_owned(),
            Ok(approval) if approval.via == Via::Explicit => "Denied.".to_owned(),
            Ok(approval) => ending(&approval),
            Err(ClientError::Rpc(error)) => match Refused::from(&error) {
                Refused::Over => format!("Too late. {}", script::prose(&error.message)),
                Refused::Approver => return Err(error.into()),
                _ => return self.say("The card has changed, so here it is again."),
            },
            Err(error) => return Err(error.into()),
        };
        self.feed.queue.shift_remove(&request_id);
        self.say(&outcome)
    }

    /// Undoes a trace, or else the latest, and asks before whatever the daemon wants a yes for.
    fn undo(&mut self, trace_id: Option<String>) -> anyhow::Result<()> {
        let mut params = UndoParams { trace_id, ask: true, ..UndoParams::default() };
        loop {
            let result: UndoResult = match self.feed.client.call(&params) {
                Err(ClientError::Rpc(error)) => return self.say(&script::prose(&error.message)),
                result => result?,
            };
            let headline = script::prose(&result.report.first_line());
            let whole = script::message(&result.message);
            let (Some(question), Some(confirming)) = (&result.question, params.confirming(&result))
            else {
                return self.say(&whole.unwrap_or(headline));
            };
            // The account cuts a long list short, and nobody can agree to what they did not hear.
            let is_listed = !result.report.is_cut_at(Report::MESSAGE_ROWS_MAX);
            let Some(whole) = whole.filter(|_| is_listed) else {
                let next = "The list is too long to read aloud, so run myclaw undo in a terminal.";
                return self.say(&format!("{headline} {next}"));
            };
            let (question, yes) = (script::prose(&question.text), self.new_passphrase().to_owned());
            self.say(&format!("{whole} {question} Say {yes} to do that, or no to leave it."))?;
            let closes = Instant::now() + UNDO_QUESTION;
            if self.listen(|_| true, |_| Instant::now() > closes)? != Some(Phrase::Approve) {
                return self.say("Nothing more is undone.");
            }
            params = confirming;
        }
    }

    fn say(&mut self, text: &str) -> anyhow::Result<()> {
        note(text)?;
        let mut speech = self.devices.speak(text)?;
        while speech.result()?.is_none() {
            self.wait(None, JOB_INTERVAL)?;
        }
        Ok(())
    }

    /// Opens the microphone until a phrase is `wanted` or it is time to `give_up`.
    fn listen(
        &mut self,
        wanted: impl Fn(Phrase) -> bool,
        give_up: impl Fn(&Self) -> bool,
    ) -> anyhow::Result<Option<Phrase>> {
        let mut microphone = self.devices.record()?;
        let mut backlog = VecDeque::new();
        let mut recognising: Option<(Job, bool)> = None;
        loop {
            backlog.extend(microphone.hear()?);
            backlog.drain(..backlog.len().saturating_sub(BACKLOG_MAX));
            if let Some((job, is_whole)) = &mut recognising
                && let Some(transcript) = job.result()?
            {
                match self.understand(&transcript, *is_whole)? {
                    Some(phrase) if wanted(phrase) => return Ok(Some(phrase)),
                    _ => recognising = None,
                }
            }
            if recognising.is_none() {
                match backlog.pop_front() {
                    Some(next) => {
                        recognising = Some((self.devices.recognise(&next)?, next.is_whole))
                    }
                    None if give_up(self) => return Ok(None),
                    None => {}
                }
            }
            let interval = if recognising.is_some() { JOB_INTERVAL } else { Feed::RETRY_INTERVAL };
            self.wait(Some(microphone.job.as_fd()), interval)?;
        }
    }

    /// What a transcript means, if it has any words.
    fn understand(&self, transcript: &str, is_whole: bool) -> io::Result<Option<Phrase>> {
        let words = transcript.split_whitespace().collect::<Vec<_>>().join(" ");
        let phrase = match Phrase::of(&words, self.passphrase.as_ref()) {
            // The "do not" may have come before the microphone was open.
            Phrase::Approve | Phrase::Stop if !is_whole => Phrase::Other,
            phrase => phrase,
        };
        // With no card up, what people say in the room is nobody's business.
        if self.card.is_some() || phrase != Phrase::Other {
            let caveat = if is_whole { "" } else { ", too soon: leave a moment of silence first" };
            let heard =
                if words.is_empty() { "a noise".to_owned() } else { format!("\"{words}\"") };
            note(&format!("Heard {heard}{caveat}."))?;
        }
        Ok((!words.is_empty()).then_some(phrase))
    }

    fn wait_until(&mut self, deadline: Instant) -> anyhow::Result<()> {
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            self.wait(None, left)?;
        }
        Ok(())
    }

    /// Waits for at most `timeout`, and fails with an [`Interruption`] if there is one.
    fn wait(&mut self, file: Option<BorrowedFd>, timeout: Duration) -> anyhow::Result<()> {
        self.take_news()?;
        self.signals.wait(file.into_iter().chain([self.feed.as_fd()]), Some(timeout))?;
        if let Some(signal) = self.signals.ending() {
            return Err(Interruption::Signal(signal).into());
        }
        if self.signals.take(Signal::SIGTSTP) {
            return Err(Interruption::Suspend.into());
        }
        self.take_news()
    }

    fn take_news(&mut self) -> anyhow::Result<()> {
        while let Some(news) = self.feed.news()? {
            let is_gone = self.card.is_some_and(|card| !self.feed.queue.contains(&card));
            match news {
                News::Settled(settled) if is_gone => {
                    return Err(Interruption::CardGone(ending(&settled.approval)).into());
                }
                _ if is_gone => {
                    return Err(Interruption::CardGone("That request is over.".to_owned()).into());
                }
                News::Settled(settled) if settled.approval.via == Via::Batch => {
                    note(&format!("auto-granted by batch ({}): {}", settled.sender, settled.what))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// How a request ended. A person's reason is left out, since it can be of any length.
fn ending(approval: &Approval) -> String {
    let reason = approval.reason.clone().filter(|_| approval.via != Via::Explicit);
    let words = Approval { reason, ..approval.clone() }.describe();
    format!("That request is over: {}.", script::prose(&words))
}
