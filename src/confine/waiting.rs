//! Calls that wait. The kernel lets only a fatal signal reach a thread whose call the supervisor
//! has taken, so the supervisor looks out for the others, Ctrl-C among them.

use std::time::Duration;

use nix::sys::signal::{
    SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction,
};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use rustix::io::{Errno, Result};

use super::caller::{Caller, Reply};

/// How often a waiting caller is looked at.
pub(super) const TICK: Duration = Duration::from_millis(40);

pub(super) struct Watch<'a> {
    caller: &'a Caller,
    had_signal: bool,
}

impl<'a> Watch<'a> {
    pub(super) fn on(caller: &'a Caller) -> Self {
        Self { caller, had_signal: false }
    }

    /// Whether the caller has gone, or has a signal that no other thread took since the last look.
    pub(super) fn is_interrupted(&mut self) -> bool {
        let had_signal = std::mem::replace(&mut self.had_signal, self.caller.has_signal());
        had_signal && self.had_signal || !self.caller.is_waiting()
    }
}

/// Makes a call that may block, for as long as its caller waits for it.
pub(super) fn make(caller: &Caller, mut call: impl FnMut() -> Result<Reply>) -> Result<Reply> {
    let _ticks = interrupt_this_thread().map_err(|_| Errno::AGAIN)?;
    let mut watch = Watch::on(caller);
    loop {
        match call() {
            Err(Errno::INTR) if watch.is_interrupted() => return Ok(Reply::Interrupted),
            Err(Errno::INTR) => {}
            result => return result,
        }
    }
}

/// Cuts this thread's system calls short at each [`TICK`], until the timer is dropped.
fn interrupt_this_thread() -> nix::Result<Timer> {
    extern "C" fn nothing(_: libc::c_int) {}
    let signal = Signal::SIGURG;
    let action = SigAction::new(SigHandler::Handler(nothing), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler does nothing.
    unsafe { sigaction(signal, &action) }?;
    SigSet::from(signal).thread_unblock()?;
    let thread_id = nix::unistd::gettid().as_raw();
    let event = SigEvent::new(SigevNotify::SigevThreadId { signal, thread_id, si_value: 0 });
    let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, event)?;
    timer.set(Expiration::Interval(TICK.into()), TimerSetTimeFlags::empty())?;
    Ok(timer)
}
