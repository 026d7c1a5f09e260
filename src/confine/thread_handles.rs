//! The handles through which the supervisor looks at a caller. Those of the latest stay open, since
//! one thread often makes thousands of calls in a row.
//!
//! Each stands for one thread and not for its number, so it fails once that thread has gone.

use std::cell::Cell;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::thread::LocalKey;

use rustix::io::{Errno, Result};

/// A handle, and the number of its thread.
type Latest<H> = Cell<Option<(i32, H)>>;

thread_local! {
    /// A descriptor from `pidfd_open`.
    pub(super) static PIDFD: Latest<OwnedFd> = const { Cell::new(None) };
    /// Its `status` in `/proc`.
    pub(super) static STATUS: Latest<File> = const { Cell::new(None) };
}

/// Gives `work` the handle on `thread` that `latest` has, or else the one from `open`.
pub(super) fn with_handle<H, T>(
    latest: &'static LocalKey<Latest<H>>,
    thread: i32,
    open: impl FnOnce() -> Result<H>,
    work: impl Fn(&H) -> Result<T>,
) -> Result<T> {
    let tried = latest.take().filter(|(of, _)| *of == thread).map(|(_, it)| (work(&it), it));
    let (result, handle) = match tried {
        None | Some((Err(Errno::SRCH), _)) => open().map(|handle| (work(&handle), handle))?,
        Some(done) => done,
    };
    latest.set(Some((thread, handle)));
    result
}
