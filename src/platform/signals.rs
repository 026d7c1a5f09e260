//! Signals as something to poll, for a prompt and for the supervisor of a command.
//!
//! The handlers are installed by hand because they have to come off again: after its prompt,
//! `myclaw run` has a command to look after, and Ctrl-Z must stop it as it stops any program.

use std::cell::{Cell, RefCell};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::errno::Errno;
pub use nix::sys::signal::Signal;
use nix::sys::signal::Signal::*;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, raise, sigaction};
use nix::unistd::Pid;

const ENDING: [Signal; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
/// How long an orderly end may take. Ctrl-C has to work even if the daemon or the terminal hangs.
const GRACE: Duration = Duration::from_secs(4);
/// Set in a signal's byte if the kernel sent it, as it does to a whole job for a key.
const FROM_KERNEL: u8 = 0x80;

/// The first signal that asked for the end, or 0.
static ENDED_BY: AtomicI32 = AtomicI32::new(0);
/// The handler writes a byte for each signal into the second, to be read from the first.
static QUEUE: OnceLock<(UnixStream, UnixStream)> = OnceLock::new();
/// While a prompt is up, a byte written here starts its [`GRACE`].
static ALARM: AtomicI32 = AtomicI32::new(-1);

extern "C" fn note(number: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let errno = Errno::last_raw();
    if ENDING.iter().any(|signal| *signal as i32 == number)
        && ENDED_BY.compare_exchange(0, number, SeqCst, SeqCst).is_ok()
    {
        // SAFETY: this writes one byte of a constant, and fails harmlessly on -1.
        unsafe { libc::write(ALARM.load(SeqCst), c"".as_ptr().cast(), 1) };
    }
    // SAFETY: the kernel hands an `SA_SIGINFO` handler a valid pointer.
    let origin = if super::system::is_from_terminal(unsafe { &*info }) { FROM_KERNEL } else { 0 };
    if let Some((_, queue)) = QUEUE.get() {
        let _ = nix::unistd::write(queue, &[number as u8 | origin]);
    }
    Errno::set_raw(errno);
}

/// The exit status that a shell reports for a command that `signal` ended.
pub fn exit_code(signal: Signal) -> u8 {
    128 + signal as u8
}

/// Sends a signal to a process, which may have ended.
pub fn send(pid: u32, signal: Signal) {
    let _ = nix::sys::signal::kill(Pid::from_raw(pid.cast_signed()), signal);
}

/// Sends a signal to the process group that `leader` leads.
pub(crate) fn send_to_group(leader: u32, signal: Signal) {
    let _ = nix::sys::signal::killpg(Pid::from_raw(leader.cast_signed()), signal);
}

/// Has `signal` do to this process what it does by default. After a stop, this returns.
pub(crate) fn undergo(signal: Signal) {
    let earlier = set(signal, SigHandler::SigDfl);
    let _ = raise(signal);
    if let Ok(earlier) = earlier {
        put_back(signal, &earlier);
    }
}

fn set(signal: Signal, handler: SigHandler) -> nix::Result<SigAction> {
    // SAFETY: the only handler is `note`, which touches atomics and calls `write`.
    unsafe { sigaction(signal, &SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty())) }
}

fn put_back(signal: Signal, earlier: &SigAction) {
    // SAFETY: this action was in place before.
    let _ = unsafe { sigaction(signal, earlier) };
}

/// Starts the thread that ends the process [`GRACE`] after the alarm, and gives the alarm.
fn start_watchdog(before_exit: fn()) -> io::Result<(UnixStream, JoinHandle<()>)> {
    let (mut heard, alarm) = UnixStream::pair()?;
    // The thread inherits the mask, and so never takes a signal that is meant for the others.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let started = std::thread::Builder::new().spawn(move || {
        // The second read ends early if the prompt has ended and closed the alarm.
        if heard.read_exact(&mut [0]).is_ok()
            && heard.set_read_timeout(Some(GRACE)).is_ok()
            && heard.read(&mut [0]).is_err()
            && let Ok(signal) = Signal::try_from(ENDED_BY.load(SeqCst))
        {
            before_exit();
            std::process::exit(exit_code(signal).into());
        }
    });
    mask.thread_set_mask()?;
    started.map(|thread| (alarm, thread))
}

/// A signal that has come.
#[derive(Debug, Clone, Copy)]
pub struct Caught {
    /// Which.
    pub signal: Signal,
    /// A key on the terminal sent it to the whole job, so this process's children have it too.
    pub is_from_key: bool,
}

/// Catches signals until it is released or dropped. A process has one at a time.
pub struct Signals {
    queue: &'static UnixStream,
    /// Those that were read from the queue and not taken, oldest first.
    caught: RefCell<Vec<Caught>>,
    /// Whether any was read since the last wait.
    has_news: Cell<bool>,
    earlier: Vec<(Signal, SigAction)>,
    watchdog: Option<(UnixStream, JoinHandle<()>)>,
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

impl Signals {
    /// Starts catching. A signal that is being ignored, as under `nohup`, stays ignored, so that
    /// children inherit that. `SIGCHLD` is caught in any case.
    pub fn catch(wanted: impl IntoIterator<Item = Signal>) -> io::Result<Self> {
        if QUEUE.get().is_none() {
            let (reader, writer) = UnixStream::pair()?;
            reader.set_nonblocking(true).and_then(|()| writer.set_nonblocking(true))?;
            let _ = QUEUE.set((reader, writer));
        }
        let (queue, _) = QUEUE.get().expect("it was set just now");
        let mut signals = Self {
            queue,
            caught: RefCell::default(),
            has_news: Cell::new(false),
            earlier: vec![],
            watchdog: None,
        };
        signals.take_all();
        ENDED_BY.store(0, SeqCst);
        for signal in wanted {
            let earlier = set(signal, SigHandler::SigAction(note))?;
            signals.earlier.push((signal, earlier));
            if matches!(earlier.handler(), SigHandler::SigIgn) && signal != SIGCHLD {
                set(signal, SigHandler::SigIgn)?;
            }
        }
        Ok(signals)
    }

    /// Catches what concerns a prompt. If the prompt is still there a few seconds after a signal
    /// asked for the end, `before_exit` runs and the process exits.
    pub(crate) fn catch_for_prompt(before_exit: fn()) -> io::Result<Self> {
        let watchdog = start_watchdog(before_exit)?;
        let mut signals = Self::catch(ENDING.into_iter().chain([SIGTSTP, SIGCONT, SIGWINCH]))?;
        ALARM.store(signals.watchdog.insert(watchdog).0.as_raw_fd(), SeqCst);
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
        self.read_queue();
        self.caught.borrow_mut().extract_if(.., |caught| caught.signal == signal).count() > 0
    }

    /// All that have come and were not taken, oldest first.
    pub(crate) fn take_all(&self) -> Vec<Caught> {
        self.read_queue();
        self.caught.take()
    }

    /// Waits until a signal comes, one of `files` can be read, or `timeout` has passed.
    pub fn wait<'a>(
        &self,
        files: impl IntoIterator<Item = BorrowedFd<'a>>,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        // A signal that was read while another was being taken still ends the wait.
        let has_news = self.has_news.take();
        let files = files.into_iter().chain([self.queue.as_fd()]);
        super::readable(files, if has_news { Some(Duration::ZERO) } else { timeout })?;
        self.read_queue();
        self.has_news.set(false);
        Ok(())
    }

    /// Stops catching, and gives the signal that asked for the end, however late it came.
    pub fn release(&mut self) -> Option<Signal> {
        self.earlier.drain(..).for_each(|(signal, earlier)| put_back(signal, &earlier));
        ALARM.store(-1, SeqCst);
        if let Some((alarm, thread)) = self.watchdog.take() {
            drop(alarm);
            // A fork may follow, and must not meet a thread that holds a lock as it ends.
            let _ = thread.join();
        }
        self.ending()
    }

    fn read_queue(&self) {
        let mut bytes = [0; 64];
        while let Ok(length @ 1..) = { self.queue }.read(&mut bytes) {
            self.has_news.set(true);
            self.caught.borrow_mut().extend(bytes[..length].iter().filter_map(|byte| {
                let signal = Signal::try_from(i32::from(byte & !FROM_KERNEL)).ok()?;
                // A hang-up comes from the kernel too, but to the session's leader alone.
                let is_key = matches!(signal, SIGINT | SIGQUIT | SIGTSTP);
                Some(Caught { signal, is_from_key: is_key && byte & FROM_KERNEL != 0 })
            }));
        }
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.release();
    }
}
