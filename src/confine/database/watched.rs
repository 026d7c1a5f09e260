//! What the thread that reads a server's replies knows, for the other thread to wait on.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::platform::lock;

/// After this the guard does without a reply, and asks the person instead.
const REPLY_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Watched<T> {
    value: Mutex<T>,
    changed: Condvar,
    /// Waking nobody would cost a system call for each message.
    is_awaited: AtomicBool,
    is_over: AtomicBool,
}

impl<T> Watched<T> {
    pub(super) fn new(value: T) -> Self {
        let (is_awaited, is_over) = Default::default();
        Self { value: Mutex::new(value), changed: Condvar::new(), is_awaited, is_over }
    }

    pub(super) fn change<U>(&self, change: impl FnOnce(&mut T) -> U) -> U {
        let result = change(&mut lock(&self.value));
        if self.is_awaited.load(SeqCst) {
            self.changed.notify_all();
        }
        result
    }

    /// Says that no more changes will come.
    pub(super) fn end(&self) {
        self.change(|_| self.is_over.store(true, SeqCst));
    }

    /// Waits until `is_met`. It is `None` if the time or the changes end first. Only one thread
    /// may wait.
    pub(super) fn wait(
        &self,
        limit: Option<Duration>,
        is_met: impl Fn(&T) -> bool,
    ) -> Option<MutexGuard<'_, T>> {
        let (start, mut value) = (Instant::now(), lock(&self.value));
        while !is_met(&value) {
            let left = limit.unwrap_or(Duration::MAX).checked_sub(start.elapsed());
            let left = left.filter(|_| !self.is_over.load(SeqCst))?;
            self.is_awaited.store(true, SeqCst);
            value =
                self.changed.wait_timeout(value, left).unwrap_or_else(PoisonError::into_inner).0;
            self.is_awaited.store(false, SeqCst);
        }
        Some(value)
    }

    pub(super) fn wait_a_while(&self, is_met: impl Fn(&T) -> bool) -> Option<MutexGuard<'_, T>> {
        self.wait(Some(REPLY_WAIT), is_met)
    }
}
