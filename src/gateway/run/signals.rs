//! The signals that reach the supervisor of a command.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use crate::platform::is_from_kernel;

/// The signals that are meant for the command, not for myclaw.
const RELAYED: [Signal; 8] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGTSTP,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
];

/// A signal that has come.
#[derive(Debug, Clone, Copy)]
pub struct Caught {
    pub signal: Signal,
    /// A key on the terminal sent it to the whole job, so the command has it too.
    pub is_from_key: bool,
}

pub struct Signals(SignalDelivery<UnixStream, WithRawSiginfo>);

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_read().as_fd()
    }
}

impl Signals {
    /// Catches them, but for those that are ignored: the command has to inherit that, as under `nohup`.
    pub fn catch() -> io::Result<Self> {
        let wanted =
            RELAYED.into_iter().filter(|signal| !is_ignored(*signal)).chain([Signal::SIGCHLD]);
        let (read, write) = UnixStream::pair()?;
        SignalDelivery::with_pipe(read, write, WithRawSiginfo, wanted.map(|signal| signal as i32))
            .map(Self)
    }

    /// Those that have come for the command since the last call.
    pub fn take(&mut self) -> Vec<Caught> {
        let caught = |info: libc::siginfo_t| {
            let signal =
                Signal::try_from(info.si_signo).ok().filter(|it| *it != Signal::SIGCHLD)?;
            // A hang-up comes from the kernel too, but to the session's leader alone.
            let is_key = matches!(signal, Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTSTP);
            Some(Caught { signal, is_from_key: is_key && is_from_kernel(&info) })
        };
        self.0.pending().filter_map(caught).collect()
    }
}

/// Lets signals act on this process again as they did before its command started.
pub fn release_signals() {
    for signal in RELAYED.into_iter().filter(|signal| !is_ignored(*signal)) {
        let _ = set_default(signal);
    }
}

/// Has `signal` do to this process what it does by default. After a stop, this returns.
pub fn undergo(signal: Signal) {
    let earlier = set_default(signal);
    let _ = raise(signal);
    if let Ok(earlier) = earlier {
        // SAFETY: this is the action that was in place a moment ago.
        let _ = unsafe { sigaction(signal, &earlier) };
    }
}

fn set_default(signal: Signal) -> nix::Result<SigAction> {
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    // SAFETY: the default action runs no code of ours.
    unsafe { sigaction(signal, &default) }
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
