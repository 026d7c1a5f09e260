//! A command's process, whether it is this one's child or a supervisor's.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use rustix::process::{Pid, WaitOptions, wait, waitpid};

use crate::approval::{Outcome, ProcessId};
use crate::confine::{self, Confined, Executable, News, Plan, Prompt, Runner};
use crate::platform::Process;
use crate::platform::signals::Signal;

/// How a command's end goes on record.
pub(super) fn outcome(status: ExitStatus) -> Outcome {
    match status.signal().map(Signal::try_from) {
        _ if status.success() => Outcome::Ok,
        Some(Ok(Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP)) => Outcome::Stopped,
        _ => Outcome::Failed,
    }
}

pub(super) struct Child {
    /// The process that signals are meant for.
    pub pid: u32,
    /// This process's own child: the command, or its supervisor.
    pub root: ProcessId,
    /// Until the command has ended.
    confined: Option<Confined>,
    /// What uses the person's keys for a confined command.
    runner: Option<Runner>,
    /// The supervisor has nothing left to look after, and is about to exit.
    is_ending: bool,
}

impl Child {
    pub(super) fn start(command: Executable, mut plan: Option<Plan>) -> io::Result<Self> {
        let runner = plan.as_mut().and_then(|plan| plan.errands.take_runner());
        let confined = match plan {
            Some(plan) => Confined::start(command, plan)?,
            None => {
                let pid = spawn(&command)?;
                return Ok(Self {
                    pid,
                    root: Process::of(pid)?.id(),
                    confined: None,
                    runner,
                    is_ending: false,
                });
            }
        };
        let root = Process::of(confined.supervisor)?.id();
        Ok(Self { pid: confined.command, root, confined: Some(confined), runner, is_ending: false })
    }

    /// What has something to read when there is news that no signal tells of.
    pub(super) fn source(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.confined.iter().map(AsFd::as_fd).chain(self.runner.iter().flat_map(Runner::source))
    }

    /// A program that wants the terminal, to ask for a passphrase on the command's behalf.
    pub(super) fn prompt(&mut self) -> Option<Prompt> {
        self.runner.as_mut()?.attend()
    }

    /// The next news. It collects the children that have ended.
    pub(super) fn news(&mut self) -> Option<News> {
        let Some(confined) = &mut self.confined else { return self.reap() };
        let news = confined.news()?;
        match news {
            News::Ended { lingers, .. } => self.is_ending = !lingers,
            // What the command has open, it could still write to.
            News::Lost => confine::kill_descendants(self.root.started),
            _ => return Some(news),
        }
        (self.confined, self.runner) = (None, None);
        Some(news)
    }

    /// The daemon would take a supervisor that is still ending for one that was left behind.
    pub(super) fn await_supervisor(&mut self) {
        if std::mem::take(&mut self.is_ending) {
            let _ = waitpid(Pid::from_raw(self.root.pid.cast_signed()), WaitOptions::empty());
        }
    }

    fn reap(&self) -> Option<News> {
        loop {
            let (pid, status) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED).ok()??;
            if pid.as_raw_pid().cast_unsigned() == self.pid {
                let ended = News::Ended { status: status.as_raw(), lingers: false };
                return Some(status.stopping_signal().map_or(ended, News::Suspended));
            }
        }
    }
}

fn spawn(executable: &Executable) -> io::Result<u32> {
    let child = match executable.command().spawn() {
        // To a shell, a file with no `#!` line is a script of its own.
        Err(cause) if cause.raw_os_error() == Some(rustix::io::Errno::NOEXEC.raw_os_error()) => {
            Command::new("/bin/sh")
                .arg(&executable.program)
                .args(executable.argv.iter().skip(1))
                .spawn()
        }
        spawned => spawned,
    };
    Ok(child?.id())
}
