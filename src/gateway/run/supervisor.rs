//! A granted command from its start to its end.
//!
//! It stays in the caller's process group, so the terminal, pipes and job control treat it as they
//! would without myclaw. This process passes on the signals that are sent to it alone, stops when
//! the command stops, and adopts what the command leaves behind, so that an undo finds all of it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::process::{WaitOptions, getpgrp, getpid, getsid, wait};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};

use super::Program;
use crate::approval::{Outcome, ProcessId, RequestId};
use crate::client::{Client, ClientError, Side};
use crate::home::Home;
use crate::platform::signals::{self, Caught, Signal, Signals, exit_code, undergo};
use crate::platform::{self, Process};
use crate::protocol::{FinishParams, StartedParams, Stop};
use crate::undo::processes::Family;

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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Ending {
    /// It has ended, or has been stopped for an undo from elsewhere.
    Ended,
    /// Ctrl-C came twice, so it is to be undone. It may still be running.
    UndoWanted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Status {
    Exited(u8),
    Killed(i32),
}

/// A command that has been started.
pub struct Running {
    request_id: RequestId,
    client: Option<Client>,
    signals: Signals,
    supervisor: ProcessId,
    command: ProcessId,
    /// Whether the daemon can stop the command itself.
    is_tracked: bool,
    status: Option<Status>,
    /// The latest Ctrl-C, and whether it came from the terminal.
    interrupted: Option<(Instant, bool)>,
    /// An undo has stopped it, or is to.
    is_undone: bool,
    /// The terminal, with its modes from before the command.
    terminal: Option<(File, Termios)>,
}

impl Running {
    /// Starts `program`, and tells the daemon through the connection that got the grant.
    pub fn start(program: &Program, request_id: RequestId, mut client: Client) -> io::Result<Self> {
        let terminal = File::options().read(true).write(true).open("/dev/tty").ok();
        let terminal = terminal.and_then(|tty| tcgetattr(&tty).ok().map(|modes| (tty, modes)));
        let launch = || {
            let supervisor = Process::of(std::process::id())?.id();
            let signals = Signals::catch(RELAYED.into_iter().chain([Signal::SIGCHLD]))?;
            platform::adopt_orphans()?;
            io::Result::Ok((supervisor, signals, Process::of(program.spawn()?.id())?.id()))
        };
        let (supervisor, signals, command) = launch().inspect_err(|_| {
            let _ = client.call(&FinishParams::new(request_id, Outcome::Failed));
        })?;
        let standing = client.call(&StartedParams { request_id, pid: command.pid });
        let mut running = Self {
            request_id,
            client: Some(client),
            signals,
            supervisor,
            command,
            is_tracked: standing.is_ok(),
            status: None,
            interrupted: None,
            is_undone: false,
            terminal,
        };
        if standing.is_ok_and(|standing| standing.stop) {
            running.stop();
        }
        Ok(running)
    }

    /// Waits for the command to end, and after a Ctrl-C for as long as a second one counts.
    pub fn wait(&mut self) -> Ending {
        loop {
            self.reap();
            // This comes after reaping, so that the Ctrl-C that ended the command is not missed.
            for caught in self.signals.take_all() {
                if caught.signal != Signal::SIGCHLD
                    && self.relay(caught) == Some(Ending::UndoWanted)
                {
                    self.is_undone = true;
                    return Ending::UndoWanted;
                }
            }
            // Taking the signals may have swallowed the news of an end.
            if self.status.is_none() && self.reap() {
                continue;
            }
            self.listen();
            let window = self.interrupted.map(|(at, _)| UNDO_WINDOW.saturating_sub(at.elapsed()));
            let timeout =
                match (self.status, window.filter(|left| !left.is_zero() && !self.is_undone)) {
                    (None, _) => None,
                    (Some(_), Some(left)) => Some(left),
                    (Some(_), None) => return Ending::Ended,
                };
            // Whoever types the next command is not going to press Ctrl-C again.
            let keys =
                self.terminal.as_ref().filter(|_| self.status.is_some() && self.is_in_front());
            let files = self.client.iter().map(AsFd::as_fd).chain([self.signals.as_fd()]);
            let files = files.chain(keys.map(|(tty, _)| tty.as_fd()));
            let ready = platform::readable(files, timeout).unwrap_or_default();
            if keys.is_some() && ready.last() == Some(&true) {
                return Ending::Ended;
            }
        }
    }

    /// Makes sure that an undo which the daemon is about to be asked for finds the command stopped,
    /// or can stop it.
    pub fn prepare_for_undo(&mut self, home: &Home) {
        if !self.is_tracked {
            self.stop();
            // If this fails, so does the undo, which says why.
            let _ = self.report(home);
        }
        self.restore_terminal();
    }

    /// Lets signals act on this process again as they did before its command started.
    pub fn release_signals(&mut self) {
        self.signals.release();
    }

    /// Ends whatever is left of the command, without the daemon.
    pub fn stop(&mut self) {
        self.is_undone = true;
        // What cannot be ended is for the undo to report.
        let _ = Family::of(self.supervisor, self.command).stop();
        self.reap();
    }

    /// Reports the end. It says whether an undo from elsewhere is what brought that about.
    pub fn report(&mut self, home: &Home) -> Result<bool, ClientError> {
        self.reap();
        let outcome = match self.status {
            _ if self.is_undone => Outcome::Stopped,
            Some(Status::Exited(0)) => Outcome::Ok,
            Some(Status::Killed(signal))
                if matches!(
                    signal.try_into(),
                    Ok(Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP)
                ) =>
            {
                Outcome::Stopped
            }
            _ => Outcome::Failed,
        };
        let report = FinishParams::new(self.request_id, outcome);
        let standing = match self.client.as_mut().map(|client| client.call(&report)) {
            None | Some(Err(ClientError::Lost)) => {
                self.client.insert(Client::reconnect(home, Side::Agent)?).call(&report)?
            }
            Some(result) => result?,
        };
        self.is_undone |= standing.stop;
        Ok(standing.stop)
    }

    /// The status to exit with: the command's, and never 0 for one that was undone.
    pub fn conclude(mut self) -> u8 {
        self.reap();
        if self.is_undone || matches!(self.status, Some(Status::Killed(_))) {
            self.restore_terminal();
        }
        let is_by_key = self.interrupted.is_some_and(|(_, is_from_key)| is_from_key);
        let code = match self.status {
            _ if self.is_undone && self.interrupted.is_some() => exit_code(Signal::SIGINT),
            Some(Status::Exited(code)) if code != 0 || !self.is_undone => return code,
            Some(Status::Killed(signal)) => 128 + signal as u8,
            _ => exit_code(Signal::SIGTERM),
        };
        // A shell goes on with its loop or script unless its child dies of the Ctrl-C too.
        if is_by_key && code == exit_code(Signal::SIGINT) && getsid(None) != Ok(getpid()) {
            undergo(Signal::SIGINT);
        }
        code
    }

    fn relay(&mut self, Caught { signal, is_from_key }: Caught) -> Option<Ending> {
        match self.status {
            None if !is_from_key => signals::send(self.command.pid, signal),
            // Only the wait for a second Ctrl-C is left, and that yields to anything else.
            Some(_) if signal != Signal::SIGINT => self.interrupted = None,
            _ => {}
        }
        if signal != Signal::SIGINT || self.is_undone {
            return None;
        }
        match self.interrupted.map(|(at, _)| at.elapsed()) {
            Some(since) if since < ECHO_WINDOW && !is_from_key => None,
            Some(since) if since < UNDO_WINDOW => {
                self.say("undoing", is_from_key);
                Some(Ending::UndoWanted)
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

    /// Collects the children that have ended, and follows the command into a stop. Says whether
    /// the command has ended.
    fn reap(&mut self) -> bool {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            if pid.as_raw_pid().cast_unsigned() != self.command.pid || self.status.is_some() {
                continue;
            }
            self.status = (status.exit_status().map(|code| Status::Exited(code as u8)))
                .or(status.terminating_signal().map(Status::Killed));
            let stop = status.stopping_signal().and_then(|signal| Signal::try_from(signal).ok());
            // The stops for touching the terminal come to the whole job by themselves.
            let is_ours = |stop: &Signal| {
                *stop == Signal::SIGTSTP || *stop == Signal::SIGSTOP && self.is_in_front()
            };
            if let Some(stop) = stop.filter(|stop| is_ours(stop) && !self.is_undone) {
                undergo(stop);
                signals::send(self.command.pid, Signal::SIGCONT);
            }
        }
        self.status.is_some()
    }

    /// Acts on `stop`, which comes only if the daemon cannot see the command's processes.
    fn listen(&mut self) {
        while let Some(client) = &mut self.client {
            match client.receive(Some(Duration::ZERO)) {
                Ok(Some(message)) if message.is::<Stop>() => self.stop(),
                Ok(Some(_)) => {}
                Ok(None) => return,
                Err(_) => self.client = None,
            }
        }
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
