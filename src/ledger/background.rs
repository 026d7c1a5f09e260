//! Work on a thread of its own, whose result the writer looks for now and then.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{Context, LedgerError};

/// Tells long work that nobody waits for its result any more.
#[derive(Clone, Default)]
pub(super) struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Waits for `time`, or until it is set.
    pub(super) fn sleep(&self, time: Duration) {
        let end = Instant::now() + time;
        while !self.is_set() && Instant::now() < end {
            thread::park_timeout(end.saturating_duration_since(Instant::now()));
        }
    }
}

/// A place for one piece of work at a time. Dropping it cancels the work, and waits for its end.
pub(super) struct Background<T> {
    running: Option<Running<T>>,
    has_failed: bool,
}

struct Running<T> {
    thread: JoinHandle<Result<T, LedgerError>>,
    cancel: Cancel,
    interval: Duration,
    next_look: Instant,
}

impl<T> Default for Background<T> {
    fn default() -> Self {
        Self { running: None, has_failed: false }
    }
}

impl<T: Send + 'static> Background<T> {
    /// Starts `work`, which is to be looked at every `interval`. Nothing else may be running.
    pub(super) fn start(
        &mut self,
        name: &'static str,
        interval: Duration,
        work: impl FnOnce(Cancel) -> Result<T, LedgerError> + Send + 'static,
    ) -> Result<(), LedgerError> {
        assert!(self.running.is_none(), "{name} is running already");
        let cancel = Cancel::default();
        let signal = cancel.clone();
        let thread = thread::Builder::new().name(name.to_owned()).spawn(|| work(signal));
        let thread = thread.cannot("start the thread", Path::new(name))?;
        self.running =
            Some(Running { thread, cancel, interval, next_look: Instant::now() + interval });
        Ok(())
    }
}

impl<T> Background<T> {
    pub(super) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// When to [`poll`](Self::poll), while work is running.
    pub(crate) fn next_look(&self) -> Option<Instant> {
        self.running.as_ref().map(|running| running.next_look)
    }

    /// The result, if the work has ended.
    pub(super) fn poll(&mut self) -> Result<Option<T>, LedgerError> {
        match &mut self.running {
            Some(running) if !running.thread.is_finished() => {
                running.next_look = Instant::now() + running.interval;
                Ok(None)
            }
            _ => self.wait(),
        }
    }

    /// The result, if any work was running.
    pub(super) fn wait(&mut self) -> Result<Option<T>, LedgerError> {
        let Some(running) = self.running.take() else { return Ok(None) };
        let result = running.thread.join().unwrap_or(Err(LedgerError::Failed));
        self.has_failed |= result.is_err();
        result.map(Some)
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        if let Some(running) = &self.running {
            running.cancel.0.store(true, Ordering::Relaxed);
            running.thread.thread().unpark();
        }
        let _ = self.wait();
    }
}
