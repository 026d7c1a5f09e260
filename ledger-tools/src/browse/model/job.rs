//! Work on another thread, which is given up when nobody waits for it any longer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::mpsc::{self, Receiver};

/// What a job shares with whoever started it.
#[derive(Debug, Default)]
pub(crate) struct JobProgress {
    is_abandoned: AtomicBool,
    percent: AtomicU8,
}

impl JobProgress {
    /// Reports how far the work is, and says whether it is still wanted.
    pub(crate) fn report(&self, done: u64, total: u64) -> bool {
        self.percent.store((done.saturating_mul(100) / total.max(1)).min(99) as u8, Relaxed);
        self.is_wanted()
    }

    pub(crate) fn is_wanted(&self) -> bool {
        !self.is_abandoned.load(Relaxed)
    }
}

/// Running work. Dropping it tells the work to stop, and does not wait.
#[derive(Debug)]
pub(crate) struct Job<T> {
    result: Receiver<T>,
    progress: Arc<JobProgress>,
}

impl<T: Send + 'static> Job<T> {
    /// Starts `work`. Whatever it holds is let go before its result can be taken.
    pub(crate) fn spawn(work: impl FnOnce(&JobProgress) -> T + Send + 'static) -> Self {
        let (sender, result) = mpsc::channel();
        let progress = Arc::new(JobProgress::default());
        let shared = progress.clone();
        std::thread::spawn(move || sender.send(work(&shared)).is_ok());
        Self { result, progress }
    }

    /// The result of the job in `slot`, which is emptied, if it has finished.
    pub(crate) fn finish(slot: &mut Option<Self>) -> Option<T> {
        let result = slot.as_ref()?.result.try_recv().ok()?;
        *slot = None;
        Some(result)
    }

    /// How far it is.
    pub(crate) fn percent(&self) -> u8 {
        self.progress.percent.load(Relaxed)
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        self.progress.is_abandoned.store(true, Relaxed);
    }
}

/// A value that a job works out from a key, and again when the key changes.
#[derive(Debug)]
pub(crate) struct Derived<Key, T> {
    known: Option<(Key, T)>,
    wanted: Option<Key>,
    job: Option<Job<(Key, T)>>,
}

impl<Key, T> Default for Derived<Key, T> {
    fn default() -> Self {
        Self { known: None, wanted: None, job: None }
    }
}

impl<Key: Clone + PartialEq + Send + 'static, T: Send + 'static> Derived<Key, T> {
    /// Sets `work` going, in place of any earlier work, unless `key` is what was last asked for.
    pub(crate) fn want(
        &mut self,
        key: Key,
        work: impl FnOnce(&Key, &JobProgress) -> T + Send + 'static,
    ) {
        if self.wanted.as_ref() != Some(&key) {
            self.wanted = Some(key.clone());
            self.job = Some(Job::spawn(move |progress| {
                let value = work(&key, progress);
                (key, value)
            }));
        }
    }

    /// Takes in a result, and says whether there was one.
    pub(crate) fn poll(&mut self) -> bool {
        Job::finish(&mut self.job).map(|known| self.known = Some(known)).is_some()
    }

    /// The latest value with its key, which may not be the one that is wanted now.
    pub(crate) fn known(&self) -> Option<&(Key, T)> {
        self.known.as_ref()
    }

    /// How far the work is, if any is under way.
    pub(crate) fn percent(&self) -> Option<u8> {
        self.job.as_ref().map(Job::percent)
    }
}
