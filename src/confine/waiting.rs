//! Calls that wait. The kernel lets only a fatal signal reach a thread whose call the supervisor
//! has taken, and tells of no other, Ctrl-C among them. So one thread looks out for those.
//!
//! It looks at a few callers at a time, in turn, so its cost does not grow with their number. Once
//! there is a sign of a signal, it looks at them all.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use rustix::io::{Errno, Result};

use super::caller::{Caller, Reply};
use super::effect::Effect;
use super::supervisor::spawn;
use crate::platform::lock;

const TICK: Duration = Duration::from_millis(40);
/// How many callers of each line are looked at in one tick.
const LOOKS_PER_TICK: usize = 2;
/// Cuts short the system call of one of the supervisor's threads.
const INTERRUPT: Signal = Signal::SIGURG;

enum Wait {
    Answer(Effect),
    /// This thread makes the call.
    Call(i32),
}

struct Waiter {
    caller: Arc<Caller>,
    wait: Wait,
    had_signal: bool,
    is_interrupted: bool,
}

impl Waiter {
    /// Ends the wait if the caller has gone, or has a signal that no other thread took since the
    /// last look. Says whether there is a sign of either.
    fn look(&mut self) -> bool {
        let had_signal = std::mem::replace(&mut self.had_signal, self.caller.has_signal());
        self.is_interrupted |= had_signal && self.had_signal || !self.caller.is_waiting();
        match self.wait {
            _ if !self.is_interrupted => {}
            Wait::Answer(_) => self.caller.answer(Ok(Reply::Interrupted)),
            // If the thread misses this signal, it gets another.
            Wait::Call(thread) => {
                // SAFETY: this passes only numbers.
                unsafe {
                    libc::syscall(libc::SYS_tgkill, std::process::id(), thread, INTERRUPT as i32)
                };
            }
        }
        self.had_signal || self.is_interrupted
    }
}

#[derive(Default)]
struct Lines {
    /// A process's first thread gets most signals, so those have a line of their own.
    lines: [VecDeque<Waiter>; 2],
    expects_signal: bool,
    has_watcher: bool,
}

impl Lines {
    fn look(&mut self) {
        let looks =
            if std::mem::take(&mut self.expects_signal) { usize::MAX } else { LOOKS_PER_TICK };
        for line in &mut self.lines {
            for _ in 0..line.len().min(looks) {
                let Some(mut waiter) = line.pop_front() else { break };
                self.expects_signal |= waiter.look();
                if !waiter.is_interrupted || matches!(waiter.wait, Wait::Call(_)) {
                    line.push_back(waiter);
                }
            }
        }
    }

    fn remove(&mut self, is_meant: impl Fn(&Waiter) -> bool) -> Vec<Arc<Caller>> {
        let meant = self.lines.iter().flatten().filter(|waiter| is_meant(waiter));
        let callers = meant.map(|waiter| waiter.caller.clone()).collect();
        self.lines.iter_mut().for_each(|line| line.retain(|waiter| !is_meant(waiter)));
        callers
    }
}

/// The calls of one command that wait.
#[derive(Default)]
pub(super) struct Waiters {
    lines: Mutex<Lines>,
    joined: Condvar,
}

impl Waiters {
    /// Keeps `caller` until [`take`](Self::take) is called for `effect`.
    pub(super) fn keep(self: &Arc<Self>, caller: &Arc<Caller>, effect: Effect) -> Result<()> {
        self.join(caller, Wait::Answer(effect))
    }

    /// The callers that still wait for the answer on `effect`.
    pub(super) fn take(&self, effect: &Effect) -> Vec<Arc<Caller>> {
        lock(&self.lines).remove(|waiter| matches!(&waiter.wait, Wait::Answer(on) if on == effect))
    }

    /// Makes a call that may block on this thread, for as long as its caller waits for it.
    pub(super) fn make(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        mut call: impl FnMut() -> Result<Reply>,
    ) -> Result<Reply> {
        allow_interrupts().map_err(|_| Errno::AGAIN)?;
        self.join(caller, Wait::Call(nix::unistd::gettid().as_raw()))?;
        let is_own = |waiter: &Waiter| Arc::ptr_eq(&waiter.caller, caller);
        let is_interrupted = || {
            let lines = lock(&self.lines);
            lines.lines.iter().flatten().any(|waiter| is_own(waiter) && waiter.is_interrupted)
        };
        let result = loop {
            match call() {
                Err(Errno::INTR) if is_interrupted() => break Ok(Reply::Interrupted),
                Err(Errno::INTR) => {}
                result => break result,
            }
        };
        lock(&self.lines).remove(is_own);
        // What this thread does next is not to be cut short by a signal that is still on its way.
        let _ = SigSet::from(INTERRUPT).thread_block();
        result
    }

    /// Has every caller looked at soon.
    pub(super) fn expect_signal(&self) {
        lock(&self.lines).expects_signal = true;
    }

    fn join(self: &Arc<Self>, caller: &Arc<Caller>, wait: Wait) -> Result<()> {
        let is_first_thread = caller.process()? == caller.thread;
        let mut lines = lock(&self.lines);
        if !lines.has_watcher {
            let waiters = self.clone();
            spawn(move || waiters.watch()).map_err(|_| Errno::AGAIN)?;
            lines.has_watcher = true;
        }
        let waiter =
            Waiter { caller: caller.clone(), wait, had_signal: false, is_interrupted: false };
        lines.lines[usize::from(is_first_thread)].push_back(waiter);
        self.joined.notify_one();
        Ok(())
    }

    fn watch(&self) {
        loop {
            let is_empty = |lines: &mut Lines| lines.lines.iter().all(VecDeque::is_empty);
            let lines = self.joined.wait_while(lock(&self.lines), is_empty);
            drop(lines.unwrap_or_else(PoisonError::into_inner));
            std::thread::sleep(TICK);
            lock(&self.lines).look();
        }
    }
}

fn allow_interrupts() -> nix::Result<()> {
    extern "C" fn nothing(_: libc::c_int) {}
    let action = SigAction::new(SigHandler::Handler(nothing), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler does nothing.
    unsafe { sigaction(INTERRUPT, &action) }?;
    SigSet::from(INTERRUPT).thread_unblock()
}
