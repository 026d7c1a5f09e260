//! A command from its start to its end.
//!
//! It stays in the caller's process group, so the terminal, pipes and job control treat it as they
//! would without myclaw. This process passes on the signals that are sent to it alone, stops when
//! the command stops, and adopts what the command leaves behind, so that an undo finds all of it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::process::{getpgrp, getpid, getsid};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};

use super::child::{Child, outcome};
use crate::approval::{Outcome, ProcessId, RequestId, TraceId};
use crate::client::{Client, ClientError, Side};
use crate::confine::{Executable, Held, News, Plan, Refusals};
use crate::home::Home;
use crate::platform::signals::{self, Caught, Signal, Signals, exit_code, undergo};
use crate::platform::{self, Process};
use crate::protocol::{FinishParams, StartedParams, Stop, WithdrawParams};
use crate::text::escape;
use crate::text::output::complain;
use crate::undo::processes::{self, Family};

/// The signals that are meant for the command, not for myclaw.
const RELAYED: [Signal; 8] = {
    use Signal::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGALRM]
};
/// How soon a second Ctrl-C has to follow the first.
const UNDO_WINDOW: Duration = Duration::from_secs(3);
/// Programs such as `timeout` send one signal twice, to the process and to its group.
const ECHO_WINDOW: Duration = Duration::from_millis(100);

/// Why the wait for a command is over.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub(crate) enum Event {
    /// It has ended, or has been stopped for an undo from elsewhere.
    Ended,
    /// Ctrl-C came twice, so it is to be undone. It may still be running.
    UndoWanted,
    /// One of its calls waits for a person.
    Held {
        /// What is asked.
        held: Held,
        /// Whether some approver is watching.
        is_attended: bool,
    },
}

/// A command that has been started.
pub(crate) struct Running {
    /// A command that passes has none.
    request_id: Option<RequestId>,
    client: Option<Client>,
    signals: Signals,
    own: ProcessId,
    child: Child,
    /// Whether the daemon can stop the command itself.
    is_tracked: bool,
    status: Option<ExitStatus>,
    /// Whether a second Ctrl-C asks for an undo.
    offers_undo: bool,
    /// The latest Ctrl-C, and whether it came from the terminal.
    interrupted: Option<(Instant, bool)>,
    /// An undo has stopped it, or is to.
    is_undone: bool,
    /// This process has suspended it for a card, so a suspension is no news.
    was_paused: bool,
    refusals: Refusals,
    /// The card for its guarded files, which can outlast the command.
    review: Option<RequestId>,
    /// The terminal, with its modes from before the command.
    terminal: Option<(File, Termios)>,
}

impl Running {
    /// Starts `command`, confined if there is a `plan`. The daemon is told through the connection
    /// that got the grant.
    pub(crate) fn start(
        command: Executable,
        plan: Option<Plan>,
        mut granted: Option<(RequestId, Client)>,
    ) -> io::Result<Self> {
        let terminal = File::options().read(true).write(true).open("/dev/tty").ok();
        let terminal = terminal.and_then(|tty| tcgetattr(&tty).ok().map(|modes| (tty, modes)));
        let launch = || {
            let own = Process::of(std::process::id())?.id();
            let signals = Signals::catch(RELAYED.into_iter().chain([Signal::SIGCHLD]))?;
            platform::adopt_orphans()?;
            io::Result::Ok((own, signals, processes::marking(own, || Child::start(command, plan))?))
        };
        let (own, signals, child) = launch().inspect_err(|_| {
            if let Some((request_id, client)) = &mut granted {
                let _ = client.call(&FinishParams::new(*request_id, Outcome::Failed));
            }
        })?;
        let standing = granted.as_mut().and_then(|(request_id, client)| {
            client.call(&StartedParams { request_id: *request_id, pid: child.root.pid }).ok()
        });
        let (request_id, client) = granted.unzip();
        let mut running = Self {
            request_id,
            client,
            signals,
            own,
            child,
            is_tracked: standing.is_some(),
            status: None,
            offers_undo: false,
            interrupted: None,
            is_undone: false,
            was_paused: false,
            refusals: Refusals::default(),
            review: None,
            terminal,
        };
        if standing.is_some_and(|standing| standing.stop) {
            running.stop();
        }
        Ok(running)
    }

    /// Lets a second Ctrl-C ask for an undo.
    pub(crate) fn offering_undo(self) -> Self {
        Self { offers_undo: true, ..self }
    }

    /// Waits for the command to end, and after a Ctrl-C for as long as a second one counts.
    pub(crate) fn wait(&mut self) -> Event {
        loop {
            if let Some(held) = self.follow() {
                return held;
            }
            // This comes second, so that the Ctrl-C that ended the command is not missed.
            let caught = self.signals.take_all();
            for caught in caught.iter().filter(|caught| caught.signal != Signal::SIGCHLD) {
                if self.relay(*caught) == Some(Event::UndoWanted) {
                    self.is_undone = true;
                    return Event::UndoWanted;
                }
            }
            // Taking the signals may have swallowed the news of an end.
            if self.listen() || !caught.is_empty() {
                continue;
            }
            let pressed = self.interrupted.filter(|_| self.offers_undo);
            let window = pressed.map(|(at, _)| UNDO_WINDOW.saturating_sub(at.elapsed()));
            let timeout =
                match (self.status, window.filter(|left| !left.is_zero() && !self.is_undone)) {
                    (None, _) => None,
                    (Some(_), Some(left)) => Some(left),
                    (Some(_), None) => return Event::Ended,
                };
            // Whoever types the next command is not going to press Ctrl-C again.
            let keys =
                self.terminal.as_ref().filter(|_| self.status.is_some() && self.is_in_front());
            let files = self.client.iter().map(AsFd::as_fd).chain([self.signals.as_fd()]);
            let files = files.chain(self.child.source()).chain(keys.map(|(tty, _)| tty.as_fd()));
            let ready = platform::readable(files, timeout).unwrap_or_default();
            if keys.is_some() && ready.last() == Some(&true) {
                return Event::Ended;
            }
        }
    }

    /// Lends the terminal to `show`. The command is suspended meanwhile, so that it can neither
    /// take the keys nor write over a card.
    pub(crate) fn lend_terminal<T>(&mut self, show: impl FnOnce() -> T) -> T {
        let mut paused = Vec::new();
        let mut family = Family::of(self.own, self.child.root);
        while self.is_in_front() {
            let is_new = |id: &ProcessId| *id != self.child.root && !paused.contains(id);
            let new: Vec<_> = family.living().into_iter().filter(is_new).collect();
            if new.is_empty() {
                break;
            }
            new.iter().for_each(|id| signals::send(id.pid, Signal::SIGSTOP));
            paused.extend(new);
            self.was_paused = true;
        }
        let shown = show();
        paused.iter().rev().for_each(|id| signals::send(id.pid, Signal::SIGCONT));
        shown
    }

    /// Passes on a signal that ended a prompt.
    pub(crate) fn pass_on(&mut self, signal: Signal) {
        let is_from_key = matches!(signal, Signal::SIGINT | Signal::SIGQUIT) && self.is_in_front();
        let _ = self.relay(Caught { signal, is_from_key });
    }

    /// Makes sure that an undo which the daemon is about to be asked for finds the command stopped,
    /// or can stop it.
    pub(crate) fn prepare_for_undo(&mut self, home: &Home) {
        if !self.is_tracked {
            self.stop();
            // If this fails, so does the undo, which says why.
            let _ = self.report(home);
        }
        self.restore_terminal();
    }

    /// Lets signals act on this process again as they did before its command started.
    pub(crate) fn release_signals(&mut self) {
        self.signals.release();
    }

    /// Ends whatever is left of the command, without the daemon.
    pub(crate) fn stop(&mut self) {
        self.is_undone = true;
        // What cannot be ended is for the undo to report.
        let _ = Family::of(self.own, self.child.root).stop();
        while self.follow().is_some() {}
    }

    /// Reports the end, and says so if an undo from elsewhere is what brought that about.
    pub(crate) fn report_end(&mut self, home: &Home, trace_id: TraceId) {
        self.release_signals();
        match self.report(home) {
            Ok(true) => complain(format_args!("stopped by an undo of turn {}", trace_id.short())),
            Ok(false) => {}
            Err(error) => {
                complain(format_args!("the command has ended, but that is not on record: {error}"));
            }
        }
    }

    fn report(&mut self, home: &Home) -> Result<bool, ClientError> {
        let Some(request_id) = self.request_id else { return Ok(false) };
        self.child.await_supervisor();
        let outcome = match self.status {
            _ if self.is_undone => Outcome::Stopped,
            status => status.map_or(Outcome::Failed, outcome),
        };
        let report = FinishParams::new(request_id, outcome);
        let standing = match self.client.as_mut().map(|client| client.call(&report)) {
            None | Some(Err(ClientError::Lost)) => {
                self.client.insert(Client::reconnect(home, Side::Agent)?).call(&report)?
            }
            Some(result) => result?,
        };
        self.is_undone |= standing.stop;
        Ok(standing.stop)
    }

    /// The status to exit with: the command's, and never 0 for one that was undone. If the command
    /// has failed, this first tells what it was refused.
    pub(crate) fn conclude(mut self) -> u8 {
        while self.follow().is_some() {}
        let (exited, killed) = self.status.map(|status| (status.code(), status.signal())).unzip();
        if self.is_undone || killed.flatten().is_some() {
            self.restore_terminal();
        }
        if self.status.is_some_and(|status| !status.success()) && !self.is_undone {
            self.refusals.lines().iter().for_each(|line| complain(escape(line)));
        }
        let is_by_key = self.interrupted.is_some_and(|(_, is_from_key)| is_from_key);
        let code = match (exited.flatten(), killed.flatten()) {
            _ if self.is_undone && self.interrupted.is_some() => exit_code(Signal::SIGINT),
            (Some(code), _) if code != 0 || !self.is_undone => return code as u8,
            (_, Some(signal)) => 128 + signal as u8,
            _ => exit_code(Signal::SIGTERM),
        };
        // A shell goes on with its loop or script unless its child dies of the Ctrl-C too.
        if is_by_key && code == exit_code(Signal::SIGINT) && getsid(None) != Ok(getpid()) {
            undergo(Signal::SIGINT);
        }
        code
    }

    fn relay(&mut self, Caught { signal, is_from_key }: Caught) -> Option<Event> {
        if matches!(signal, Signal::SIGHUP | Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTERM)
            && let Some((request_id, client)) = self.review.take().zip(self.client.as_mut())
        {
            let _ = client.send(&WithdrawParams { request_id });
        }
        match self.status {
            None if !is_from_key => signals::send(self.child.pid, signal),
            // Only the wait for a second Ctrl-C is left, and that yields to anything else.
            Some(_) if signal != Signal::SIGINT => self.interrupted = None,
            _ => {}
        }
        if signal != Signal::SIGINT || self.is_undone {
            return None;
        }
        match self.interrupted.map(|(at, _)| at.elapsed()) {
            _ if !self.offers_undo => {
                self.interrupted = Some((Instant::now(), is_from_key));
                None
            }
            Some(since) if since < ECHO_WINDOW && !is_from_key => None,
            Some(since) if since < UNDO_WINDOW => {
                self.say("undoing", is_from_key);
                Some(Event::UndoWanted)
            }
            _ => {
                self.interrupted = Some((Instant::now(), is_from_key));
                self.say("press Ctrl-C again within 3 s to undo", is_from_key);
                None
            }
        }
    }

    /// Answers a key on a line of its own, whatever mode the terminal is in.
    fn say(&mut self, words: &str, is_from_key: bool) {
        if let Some((tty, _)) = self.terminal.as_mut().filter(|_| is_from_key) {
            let _ = write!(tty, "\r\nmyclaw: {words}\r\n");
        }
    }

    /// Takes in the command's news, up to the first call that waits for a person.
    fn follow(&mut self) -> Option<Event> {
        if let Some(prompt) = self.child.prompt() {
            self.lend_terminal(|| prompt.allow());
        }
        while let Some(news) = self.child.news() {
            match news {
                News::Held { held, is_attended } => {
                    self.review = held.review.as_ref().map(|_| held.request_id).or(self.review);
                    return Some(Event::Held { held, is_attended });
                }
                News::Refused(refusal) => drop(self.refusals.add(refusal)),
                News::Notice(words) => complain(escape(&words)),
                News::Suspended(signal) => self.suspend_too(signal),
                News::Ended { status, .. } => {
                    self.status.get_or_insert(ExitStatus::from_raw(status));
                }
                News::Lost => {
                    complain("the command was killed, because its supervisor has died");
                    self.status = Some(ExitStatus::from_raw(Signal::SIGKILL as i32));
                }
                News::Started(_) | News::Failed { .. } => {}
            }
        }
        None
    }

    fn suspend_too(&mut self, signal: i32) {
        // The stops for touching the terminal come to the whole job by themselves.
        let is_ours = |stop: &Signal| {
            *stop == Signal::SIGTSTP
                || *stop == Signal::SIGSTOP && self.is_in_front() && !self.was_paused
        };
        if let Some(stop) =
            Signal::try_from(signal).ok().filter(is_ours).filter(|_| !self.is_undone)
        {
            undergo(stop);
            signals::send(self.child.pid, Signal::SIGCONT);
        }
    }

    /// Acts on `stop`, which comes only if the daemon cannot see the command's processes. Says
    /// whether it came.
    fn listen(&mut self) -> bool {
        while let Some(client) = &mut self.client {
            match client.receive(Some(Duration::ZERO)) {
                Ok(Some(message)) if message.is::<Stop>() => {
                    self.stop();
                    return true;
                }
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(_) => self.client = None,
            }
        }
        false
    }

    fn is_in_front(&self) -> bool {
        self.terminal.as_ref().is_some_and(|(tty, _)| tcgetpgrp(tty) == Ok(getpgrp()))
    }

    /// A shell does this after a job that a signal ended, and cannot see that this one was.
    fn restore_terminal(&self) {
        if let Some((tty, modes)) = self.terminal.as_ref().filter(|_| self.is_in_front()) {
            let _ = tcsetattr(tty, OptionalActions::Now, modes);
        }
    }
}
