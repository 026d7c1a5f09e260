//! Every call that differs between systems, signals and processes. With `confine`, it is the only
//! user of libc and nix.

pub mod files;
mod process;
pub mod signals;
#[cfg_attr(all(target_os = "linux", not(myclaw_portable)), path = "linux.rs")]
#[cfg_attr(any(not(target_os = "linux"), myclaw_portable), path = "portable.rs")]
mod system;
pub mod watchdog;

use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{Uid, User};

pub use process::{Process, detach};
pub(crate) use system::inodes_open_in_descendants;
pub use system::{
    SEARCH_ONLY, adopt_orphans, boot_id, readable, sync_file_system, uptime, watch_folder,
};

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

/// Whether the other end of a pipe, socket or terminal has gone.
pub(crate) fn has_hung_up(file: impl AsFd) -> bool {
    // macOS reports a hang-up only along with something that was asked for.
    let mut polled = [PollFd::new(file.as_fd(), PollFlags::POLLOUT)];
    let gone = PollFlags::POLLHUP | PollFlags::POLLERR;
    poll(&mut polled, PollTimeout::ZERO) == Ok(1)
        && polled[0].revents().is_some_and(|events| events.intersects(gone))
}
