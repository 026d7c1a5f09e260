//! Signals as something to poll, for as long as a person is being asked.
//!
//! The handlers are installed by hand because they have to come off again: afterwards `myclaw run`
//! has a command to look after, and Ctrl-Z must stop it as it stops any program.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, raise, sigaction};

const ENDING: [Signal; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
/// How long an orderly end may take. Ctrl-C has to work even if the daemon or the terminal hangs.
const GRACE: Duration = Duration::from_secs(4);

/// A bit for each signal that has come and was not taken.
static CAUGHT: AtomicU64 = AtomicU64::new(0);
/// The first signal that asked for the end, or 0.
static ENDED_BY: AtomicI32 = AtomicI32::new(0);
static PIPES: OnceLock<Pipes> = OnceLock::new();

struct Pipes {
    wake_reader: UnixStream,
    wake: UnixStream,
    watchdog: UnixStream,
}

extern "C" fn note(number: libc::c_int) {
    let Some(pipes) = PIPES.get() else { return };
    let errno = Errno::last_raw();
    CAUGHT.fetch_or(1 << number, SeqCst);
    if ENDING.iter().any(|signal| *signal as i32 == number)
        && ENDED_BY.compare_exchange(0, number, SeqCst, SeqCst).is_ok()
    {
        let _ = nix::unistd::write(&pipes.watchdog, &[0]);
    }
    let _ = nix::unistd::write(&pipes.wake, &[0]);
    Errno::set_raw(errno);
}

/// The exit status that a shell reports for a command that `signal` ended.
pub fn exit_code(signal: Signal) -> u8 {
    128 + signal as u8
}

fn pipes() -> io::Result<&'static Pipes> {
    if let Some(pipes) = PIPES.get() {
        return Ok(pipes);
    }
    let ((wake_reader, wake), (mut alarm, watchdog)) = (UnixStream::pair()?, UnixStream::pair()?);
    for end in [&wake_reader, &wake, &watchdog] {
        end.set_nonblocking(true)?;
    }
    // The thread inherits the mask, and so never takes a signal that is meant for the others.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let started = std::thread::Builder::new().spawn(move || {
        while alarm.read_exact(&mut [0]).is_ok() {
            std::thread::sleep(GRACE);
            if let Ok(signal) = Signal::try_from(ENDED_BY.load(SeqCst)) {
                super::tty::restore_modes();
                std::process::exit(exit_code(signal).into());
            }
        }
    });
    mask.thread_set_mask()?;
    started?;
    Ok(PIPES.get_or_init(|| Pipes { wake_reader, wake, watchdog }))
}

fn set(signal: Signal, handler: SigHandler) -> nix::Result<SigAction> {
    // SAFETY: the only handler is `note`, which touches atomics and calls `write`.
    unsafe { sigaction(signal, &SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty())) }
}

/// Catches signals until it is dropped. A process has one at a time.
///
/// If it is still there a few seconds after a signal asked for the end, the process exits.
pub struct Signals {
    pipes: &'static Pipes,
    earlier: Vec<(Signal, SigAction)>,
}

impl Signals {
    /// Starts catching. A signal that is being ignored, as under `nohup`, stays ignored.
    pub fn catch() -> io::Result<Self> {
        let mut signals = Self { pipes: pipes()?, earlier: Vec::new() };
        for signal in ENDING.into_iter().chain([SIGTSTP, SIGCONT, SIGWINCH]) {
            let earlier = set(signal, SigHandler::Handler(note))?;
            signals.earlier.push((signal, earlier));
            if matches!(earlier.handler(), SigHandler::SigIgn) {
                set(signal, SigHandler::SigIgn)?;
            }
        }
        // In the background it has to go on waiting, and be able to put the terminal back.
        for signal in [SIGTTIN, SIGTTOU] {
            signals.earlier.push((signal, set(signal, SigHandler::SigIgn)?));
        }
        Ok(signals)
    }

    /// The signal that asked for the end, once one has.
    pub fn ending(&self) -> Option<Signal> {
        Signal::try_from(ENDED_BY.load(SeqCst)).ok()
    }

    /// Whether `signal` has come since this was last asked.
    pub fn take(&self, signal: Signal) -> bool {
        let bit = 1 << signal as i32;
        CAUGHT.fetch_and(!bit, SeqCst) & bit != 0
    }

    /// Stops the process as Ctrl-Z would have, and returns when it is continued.
    pub fn suspend(&self) -> io::Result<()> {
        set(SIGTSTP, SigHandler::SigDfl)?;
        raise(SIGTSTP)?;
        set(SIGTSTP, SigHandler::Handler(note))?;
        Ok(())
    }

    /// Waits until a signal comes, one of `files` can be read, or `timeout` has passed.
    pub fn wait<'a>(
        &self,
        files: impl IntoIterator<Item = BorrowedFd<'a>>,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        let files = files.into_iter().chain([self.pipes.wake_reader.as_fd()]);
        let mut files: Vec<_> = files.map(|file| PollFd::new(file, PollFlags::POLLIN)).collect();
        let timeout = timeout.map_or(PollTimeout::NONE, |timeout| {
            timeout.as_micros().div_ceil(1000).try_into().unwrap_or(PollTimeout::MAX)
        });
        let polled = poll(&mut files, timeout);
        while let Ok(1..) = (&self.pipes.wake_reader).read(&mut [0; 64]) {}
        match polled {
            Ok(_) | Err(Errno::EINTR) => Ok(()),
            Err(cause) => Err(cause.into()),
        }
    }

    /// Stops catching, and gives the signal that asked for the end, however late it came.
    pub fn finish(mut self) -> Option<Signal> {
        self.restore();
        self.ending()
    }

    fn restore(&mut self) {
        for (signal, earlier) in self.earlier.drain(..) {
            // SAFETY: this puts back what was there before.
            let _ = unsafe { sigaction(signal, &earlier) };
        }
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.restore();
        ENDED_BY.store(0, SeqCst);
        CAUGHT.store(0, SeqCst);
    }
}
