//! Waiting for one request's verdict, with its card on this terminal if there is one.

use std::os::fd::AsFd;
use std::time::Duration;

use crate::platform::signals::{Signal, Signals, undergo};

use super::console::{Console, Submitted};
use super::theme::DIM;
use super::{Feed, Refused};
use crate::approval::{Approval, RequestId};
use crate::client::{Asking, Client, ClientError, Progress, Side, Start, named_socket};
use crate::home::Home;
use crate::protocol::{ErrorKind, ShowParams, Waiting};
use crate::text::output::complain;

/// How a wait ended.
#[must_use]
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Attended {
    /// With the request's verdict.
    Verdict(Approval),
    /// With a signal, and the request was withdrawn. The action must not run.
    Interrupted {
        /// Such as `SIGINT` for Ctrl-C.
        signal: Signal,
        /// The verdict, if the daemon gave one. It is a grant if that got there first.
        approval: Option<Approval>,
    },
}

/// Waits for the verdict. If the request needs a person, its card and no other is put on the
/// controlling terminal. Without one, this says on standard error how to answer.
///
/// The terminal and the handling of signals are as they were when it returns. It prints a verdict
/// only where a grant ends a card.
pub(crate) fn attend(home: &Home, asking: &mut Asking) -> anyhow::Result<Attended> {
    let console = Console::open().ok().filter(|_| !is_elsewhere(home));
    let prompt = console.map(|console| LocalPrompt {
        home: home.clone(),
        console,
        client: None,
        is_wanted: false,
        was_used: false,
        is_answered: false,
    });
    wait(home, asking, prompt)
}

/// Like [`attend`], for a caller whose terminal is not the place to answer.
pub(crate) fn attend_elsewhere(home: &Home, asking: &mut Asking) -> anyhow::Result<Attended> {
    wait(home, asking, None)
}

/// Whether requests go to another socket than this home's, where this process cannot decide.
fn is_elsewhere(home: &Home) -> bool {
    named_socket()
        .is_some_and(|named| named.canonicalize().ok() != home.agent_socket().canonicalize().ok())
}

fn wait(
    home: &Home,
    asking: &mut Asking,
    mut prompt: Option<LocalPrompt>,
) -> anyhow::Result<Attended> {
    let mut signals = Signals::catch_for_prompt(super::tty::restore_modes)?;
    let verdict = wait_for_verdict(home, asking, &mut prompt, &signals);
    if let (Ok(Some(approval)), Some(prompt)) = (&verdict, &mut prompt) {
        // The verdict stands even if the terminal has gone.
        let _ = prompt.close(approval, &signals);
    }
    drop(prompt);
    let verdict = match verdict {
        Ok(None) => asking.withdraw().and_then(|()| asking.wait(|_| {})).map_err(Into::into),
        Ok(Some(approval)) => Ok(approval),
        Err(error) => Err(error),
    };
    match signals.release() {
        Some(signal) => Ok(Attended::Interrupted { signal, approval: verdict.ok() }),
        None => verdict.map(Attended::Verdict),
    }
}

/// The verdict, or `None` once a signal has asked for the end.
fn wait_for_verdict(
    home: &Home,
    asking: &mut Asking,
    prompt: &mut Option<LocalPrompt>,
    signals: &Signals,
) -> anyhow::Result<Option<Approval>> {
    let mut waiting = None;
    let mut has_told = false;
    while signals.ending().is_none() {
        if signals.take(Signal::SIGTSTP) {
            prompt.iter_mut().for_each(|prompt| prompt.console.release());
            undergo(Signal::SIGTSTP);
            continue;
        }
        match asking.poll(Some(Duration::ZERO))? {
            Some(Progress::Ended(approval)) => return Ok(Some(approval)),
            Some(Progress::Waiting(news)) => {
                waiting = Some(news);
                prompt.iter_mut().for_each(LocalPrompt::begin);
                continue;
            }
            None => {}
        }
        let turn = prompt.as_mut().map(|prompt| prompt.turn(asking.request_id(), signals));
        let (is_here, timeout) = match turn {
            Some(Ok(Turn::Here(timeout))) => (true, timeout),
            Some(Ok(Turn::Background)) => (false, Some(Feed::RETRY_INTERVAL)),
            Some(Err(error)) => {
                *prompt = None;
                if signals.ending().is_none() {
                    complain(format_args!("cannot ask on this terminal: {error:#}"));
                }
                (false, None)
            }
            None => (false, None),
        };
        if let Some(waiting) = waiting.as_ref().filter(|_| !is_here && !has_told) {
            complain(how_to_answer(home, waiting));
            has_told = true;
        }
        let keys = prompt.as_ref().and_then(|prompt| prompt.console.input());
        signals.wait(keys.into_iter().chain([asking.as_fd()]), timeout)?;
    }
    Ok(None)
}

fn how_to_answer(home: &Home, waiting: &Waiting) -> String {
    let how = match waiting.attended {
        _ if is_elsewhere(home) => "the daemon's owner answers it, in `myclaw watch`",
        true => "answer it in `myclaw watch`, or on another channel",
        false => "run `myclaw watch` in a terminal to answer it",
    };
    let until = waiting.timeout_at.to_datetime().with_timezone(&chrono::Local).format("%T");
    format!("request {} waits for approval until {until}: {how}", waiting.request_id.short())
}

enum Turn {
    /// The person needs no telling where to answer. Come back after this long.
    Here(Option<Duration>),
    /// The terminal belongs to another job for now.
    Background,
}

/// The terminal, and the approver's connection that goes with the card on it.
struct LocalPrompt {
    home: Home,
    console: Console,
    client: Option<Client>,
    /// Whether the request is known to wait for a person.
    is_wanted: bool,
    was_used: bool,
    is_answered: bool,
}

impl LocalPrompt {
    /// The request waits, perhaps in a new daemon that knows nothing of the card.
    fn begin(&mut self) {
        if self.client.take().is_some() {
            self.console.dismiss();
            let _ = self.console.say(DIM, "The daemon was restarted. Here is the card again.");
        }
        self.is_wanted = true;
    }

    fn turn(&mut self, request_id: RequestId, signals: &Signals) -> anyhow::Result<Turn> {
        self.console.follow(signals);
        if !self.is_wanted && self.console.input().is_none() {
            return Ok(Turn::Here(None));
        }
        if !self.console.take()? {
            // Behind another prompt, a message would land in the middle of that one's card.
            let is_queued = self.console.is_foreground();
            return Ok(if is_queued {
                Turn::Here(Some(Feed::RETRY_INTERVAL))
            } else {
                Turn::Background
            });
        }
        if let Err(error) = self.converse(request_id) {
            match error.downcast_ref() {
                // Either the verdict is on its way, or word that the request waits again.
                Some(ClientError::Lost) => {}
                Some(ClientError::Rpc(error))
                    if Refused::from(error) == Refused::Over
                        && error.kind() != ErrorKind::Unknown => {}
                _ => return Err(error),
            }
            self.console.dismiss();
            self.is_wanted = false;
        }
        let is_stale = self.is_wanted && self.console.showing().is_none();
        Ok(Turn::Here(if is_stale { Some(Duration::ZERO) } else { self.console.refresh(&[])? }))
    }

    fn converse(&mut self, request_id: RequestId) -> anyhow::Result<()> {
        let answer = self.console.read()?;
        if !self.is_wanted {
            return Ok(());
        }
        let client = match &mut self.client {
            Some(client) => client,
            None => self.client.insert(Client::connect(&self.home, Side::Approver, Start::Never)?),
        };
        if let Some(answer) = answer {
            if !matches!(self.console.submit(client, &answer)?, Submitted::Waiting) {
                (self.is_wanted, self.is_answered) = (false, true);
            }
        } else if self.console.showing().is_none() {
            self.console.present(client.call(&ShowParams { request_id })?)?;
            self.was_used = true;
        }
        Ok(())
    }

    fn close(&mut self, approval: &Approval, signals: &Signals) -> std::io::Result<()> {
        self.console.dismiss();
        if self.was_used && approval.granted && self.console.input().is_some() {
            self.console.say_verdict(approval, &super::watch::outcome(approval))?;
        }
        if self.is_answered { Ok(()) } else { self.console.linger(signals) }
    }
}
