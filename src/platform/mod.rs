//! Every call that only Linux has, signals and processes. With `confine`, it is the only user of
//! libc and nix, so a port to another system starts here.

pub mod files;
mod process;
pub mod signals;
pub mod watchdog;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::{Uid, User};

pub use files::{SEARCH_ONLY, sync_file_system, watch_folder};
pub use process::{Process, adopt_orphans, detach};

/// The time since the machine booted, suspend included.
pub fn uptime() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has had this clock since 2.6.39").into()
}

/// The kernel's name for this boot of the machine.
pub fn boot_id() -> io::Result<uuid::Uuid> {
    let text = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    text.trim().parse().map_err(io::Error::other)
}

/// Locks a mutex whose contents no panic can leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The user that this process acts as.
pub(crate) fn own_uid() -> u32 {
    Uid::effective().as_raw()
}

/// A user's login name, if they have one.
pub(crate) fn user_name(uid: u32) -> Option<String> {
    Some(User::from_uid(Uid::from_raw(uid)).ok()??.name)
}

/// Waits until one of `files` can be read or has hung up, a signal comes, or `timeout` has passed.
/// Says for each whether it is ready.
pub fn readable<'a>(
    files: impl IntoIterator<Item = BorrowedFd<'a>>,
    timeout: Option<Duration>,
) -> io::Result<Vec<bool>> {
    let mut files: Vec<_> =
        files.into_iter().map(|file| PollFd::new(file, PollFlags::POLLIN)).collect();
    let timeout = timeout.map_or(PollTimeout::NONE, |timeout| {
        timeout.as_micros().div_ceil(1000).try_into().unwrap_or(PollTimeout::MAX)
    });
    match poll(&mut files, timeout) {
        Ok(_) | Err(Errno::EINTR) => {
            Ok(files.iter().map(|file| file.any() == Some(true)).collect())
        }
        Err(cause) => Err(cause.into()),
    }
}

/// Whether the other end of a pipe, socket or terminal has gone.
pub(crate) fn has_hung_up(file: impl AsFd) -> bool {
    poll(&mut [PollFd::new(file.as_fd(), PollFlags::empty())], PollTimeout::ZERO) == Ok(1)
}
