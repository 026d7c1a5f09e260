//! Starting the runner, and lending it the terminal.
//!
//! The supervisor cannot run ssh or gpg: it is under Landlock, has no terminal to ask for a
//! passphrase on, and waits for all its descendants. So the process that started the supervisor
//! starts the runner, at the first errand. The runner stays in that job, but is nobody's child, so
//! an agent or a shared connection that it leaves behind does not count as the command's.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::prctl::set_child_subreaper;
use nix::sys::signal::SigSet;
use nix::unistd::ForkResult;

use crate::platform::{has_hung_up, readable};

/// The name that the runner is started under.
pub(super) const NAME: &str = "myclaw-runner";

/// The runner, as the process that starts it sees it. It ends when this is dropped.
pub(crate) struct Runner(State);

enum State {
    /// The supervisor's orders will come here.
    Unstarted(UnixStream),
    /// The runner sends a byte here before a program may prompt, and another when that is over.
    Started(UnixStream),
    Gone,
}

/// A program of the runner's that may be about to ask the person for a passphrase.
pub(crate) struct Prompt(UnixStream);

impl Runner {
    pub(super) fn new(orders: UnixStream) -> Self {
        Self(State::Unstarted(orders))
    }

    /// What has something to read when [`Self::attend`] has work.
    pub(crate) fn source(&self) -> Option<BorrowedFd<'_>> {
        match &self.0 {
            State::Unstarted(stream) | State::Started(stream) => Some(stream.as_fd()),
            State::Gone => None,
        }
    }

    /// Starts the runner if it is needed, and says whether it wants the terminal.
    pub(crate) fn attend(&mut self) -> Option<Prompt> {
        readable(self.source(), Some(Duration::ZERO)).ok().filter(|ready| ready == &[true])?;
        match std::mem::replace(&mut self.0, State::Gone) {
            State::Unstarted(orders) if !has_hung_up(&orders) => {
                self.0 = start(orders).map_or(State::Gone, State::Started);
                None
            }
            State::Started(mut runner) => {
                runner.read_exact(&mut [0]).ok()?;
                self.0 = State::Started(runner.try_clone().ok()?);
                Some(Prompt(runner))
            }
            _ => None,
        }
    }
}

impl Prompt {
    /// Lets the program start, and waits until it has no more use for the terminal.
    pub(crate) fn allow(mut self) {
        let _ = self.0.write_all(&[0]).and_then(|()| self.0.read_exact(&mut [0]));
    }
}

fn start(orders: UnixStream) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0(NAME).current_dir("/").stderr(Stdio::null());
    command.stdin(OwnedFd::from(orders)).stdout(OwnedFd::from(theirs));
    let leave = || {
        SigSet::empty().thread_set_mask()?;
        // SAFETY: these calls are async-signal-safe and touch no memory.
        unsafe {
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
            match nix::unistd::fork()? {
                ForkResult::Child => Ok(()),
                ForkResult::Parent { .. } => libc::_exit(0),
            }
        }
    };
    set_child_subreaper(false)?;
    // SAFETY: `leave` allocates nothing and takes no lock.
    let started = unsafe { command.pre_exec(leave) }.status();
    set_child_subreaper(true)?;
    started.map(|_| ours)
}
