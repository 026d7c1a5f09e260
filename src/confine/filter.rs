//! The seccomp filter.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::sock_filter;

/// Once the supervisor has taken a call, only a fatal signal interrupts it, so none is made twice.
pub(super) const FLAGS: libc::c_ulong =
    libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;

/// Puts this thread, and all that it starts, under `program`. Trapped calls come to the result.
pub(super) fn install(program: &[sock_filter]) -> io::Result<OwnedFd> {
    rustix::thread::set_no_new_privs(true)?;
    let program =
        libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // SAFETY: the kernel only reads the program, which outlives the call.
    match unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, FLAGS, &raw const program)
    } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, and nothing else owns it.
        listener => Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) }),
    }
}

/// Whether another supervisor's filter is in the way. A thread of its own tries, and ends.
pub(super) fn has_listener() -> bool {
    let allow = [give(libc::SECCOMP_RET_ALLOW)];
    let attempt = std::thread::Builder::new().spawn(move || install(&allow).is_ok());
    !attempt.is_ok_and(|thread| thread.join().unwrap_or(false))
}

fn give(action: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: action }
}
