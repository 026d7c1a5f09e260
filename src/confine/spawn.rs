//! Starting the command's process under its rules and its filter.
//!
//! `std::process::Command` would copy the supervisor's memory for that, which is a tenth of the
//! time that confinement adds. This child borrows it instead, until the program starts.

use std::ffi::{CString, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;

use landlock::RulesetCreated;
use nix::sched::CloneFlags;
use nix::sys::signal::{SigHandler, SigSet, Signal};

use super::{filter, restrict};

const STACK_BYTES: usize = 256 << 10;

/// A program and its arguments. It inherits the folder, the standard streams and the environment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Executable {
    /// Its path, or a name to look for on `PATH`.
    pub program: OsString,
    /// Its arguments, the name that it goes by first.
    pub argv: Vec<OsString>,
}

/// What holds a process from its first instruction on.
pub(super) struct Restraints {
    pub rules: RulesetCreated,
    pub filter: Vec<libc::sock_filter>,
    /// Each variable as `NAME=value`.
    pub environment: Vec<OsString>,
    /// The signals that it blocks.
    pub mask: SigSet,
}

/// Starts `executable`, and gives its pid and the descriptor where its trapped calls arrive. This
/// process must have no other thread.
pub(super) fn spawn(executable: Executable, restraints: Restraints) -> io::Result<(u32, OwnedFd)> {
    let Restraints { rules, filter, environment, mask } = restraints;
    let program = CString::new(executable.program.into_vec())?;
    let (argv, environment) = (c_strings(executable.argv)?, c_strings(environment)?);
    // For a script with no `#!` line, the C library copies the list of arguments to the stack.
    let mut stack = vec![0; STACK_BYTES + argv.len() * size_of::<usize>()];
    let (mut rules, mut listener, mut failure) = (Some(rules), None, None);
    let mut start = || {
        restrict::enforce(rules.take().ok_or(io::ErrorKind::InvalidInput)?)?;
        listener = Some(filter::install(&filter)?);
        // SAFETY: this installs no handler. Rust programs ignore the signal, and others expect it.
        unsafe { nix::sys::signal::signal(Signal::SIGPIPE, SigHandler::SigDfl) }?;
        mask.thread_set_mask()?;
        io::Result::Ok(nix::unistd::execvpe(&program, &argv, &environment)?)
    };
    let child = Box::new(|| {
        failure = start().err();
        1
    });
    // The table of descriptors is shared too, so the listener stays here when the program starts.
    let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_FILES | CloneFlags::CLONE_VFORK;
    // SAFETY: the only thread sleeps until the child has started the program or ended, so the two
    // never use the memory at once.
    let pid = unsafe { nix::sched::clone(child, &mut stack, flags, Some(libc::SIGCHLD)) }?;
    match (failure, listener) {
        (None, Some(listener)) => Ok((pid.as_raw().unsigned_abs(), listener)),
        (failure, _) => Err(failure.unwrap_or_else(|| io::Error::other("it was killed at once"))),
    }
}

fn c_strings(texts: Vec<OsString>) -> io::Result<Vec<CString>> {
    texts.into_iter().map(|text| Ok(CString::new(text.into_vec())?)).collect()
}
