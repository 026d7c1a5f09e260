//! Turns a panic, a fatal signal or a hang of a hook into a block.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// The exit status that blocks a call on every host, together with a message.
pub(crate) const BLOCK: u8 = 2;

/// How long after a deadline the daemon's own verdict can still come.
const GRACE_SECONDS: u64 = 10;

/// What the model is told when the host interrupts the hook.
pub(crate) const INTERRUPTED: &str = "Not run. myclaw was interrupted while it asked.\n";
const LATE: &str = "Not run. myclaw got no verdict in time. The user should run `myclaw doctor`.\n";
const CRASHED: &str = "Not run. myclaw failed while it checked this call. Tell the user.\n";

static DEFERS_INTERRUPTS: AtomicBool = AtomicBool::new(false);
static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// From now on, the process cannot end by a fault without blocking, nor outlast `deadline` by much.
pub(crate) fn arm(deadline: impl Into<Duration>) {
    use Signal::*;
    std::panic::set_hook(Box::new(|_| block(CRASHED)));
    // The handler runs on the spare stack, since the fault may be that the usual one is full.
    let action =
        SigAction::new(SigHandler::Handler(on_signal), SaFlags::SA_ONSTACK, SigSet::empty());
    for signal in [SIGALRM, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGABRT, SIGSEGV, SIGBUS, SIGILL] {
        // SAFETY: the handler only uses atomics, `write` and `_exit`.
        if unsafe { sigaction(signal, &action) }.is_err() {
            block(CRASHED);
        }
    }
    // A mask that the host left in place would silence the alarm.
    let _ = SigSet::empty().thread_set_mask();
    reset(deadline);
}

/// Sets the deadline anew.
pub fn reset(deadline: impl Into<Duration>) {
    nix::unistd::alarm::set(
        (deadline.into().as_secs() + GRACE_SECONDS).try_into().unwrap_or(u32::MAX),
    );
}

/// Leaves the next interrupt to [`is_given_up`], so that a card can be withdrawn first.
pub(crate) fn defer_interrupts() {
    DEFERS_INTERRUPTS.store(true, Ordering::Relaxed);
}

/// Whether the host has interrupted the hook, or no longer reads its answer.
pub(crate) fn is_given_up() -> bool {
    IS_INTERRUPTED.load(Ordering::Relaxed) || super::has_hung_up(io::stdout())
}

extern "C" fn on_signal(signal: libc::c_int) {
    match signal {
        libc::SIGALRM => block(LATE),
        libc::SIGTERM | libc::SIGINT | libc::SIGHUP => {
            IS_INTERRUPTED.store(true, Ordering::Relaxed);
            if !DEFERS_INTERRUPTS.swap(false, Ordering::Relaxed) {
                block(INTERRUPTED);
            }
        }
        _ => block(CRASHED),
    }
}

/// Ends the process at once, in the way that blocks the call.
pub fn block(message: &str) -> ! {
    // SAFETY: both calls are async-signal-safe, and the pointer and length are those of `message`.
    unsafe {
        libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
        libc::_exit(BLOCK.into())
    }
}
