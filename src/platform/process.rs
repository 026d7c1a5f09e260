//! Processes: who they are, and starting one apart.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// More generations than any real process tree has. It bounds a walk that races with exits.
const ANCESTORS_MAX: usize = 4096;

/// What the kernel says about a process.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    /// Its number.
    pub pid: u32,
    /// When it started: in clock ticks since boot on Linux, and elsewhere in seconds since 1970.
    pub started: u64,
    /// Its short name, of at most 15 bytes.
    pub name: String,
    /// Its parent's pid, which is 0 for the first process.
    pub parent: u32,
    /// Its process group.
    pub group: u32,
    /// Whether it has ended and waits to be reaped.
    pub is_zombie: bool,
}

impl Process {
    /// This process, then its parent, and so on for as far as they can be seen.
    pub(crate) fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |child| Self::of(child.parent).ok()).take(ANCESTORS_MAX)
    }
}

/// The name and the value in an entry of a process's environment.
pub(super) fn variable(entry: &[u8]) -> Option<(OsString, OsString)> {
    let (name, value) = entry.split_at(entry.iter().position(|byte| *byte == b'=')?);
    Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
}

/// Makes `command` start a process that is nobody's child, in a session of its own, with none of
/// the caller's open files but the standard three. The process that `spawn` returns ends at once.
pub fn detach(command: &mut Command) -> &mut Command {
    let leave = || {
        super::system::close_others_on_exec();
        // SAFETY: these calls are async-signal-safe and touch no memory.
        unsafe {
            libc::setsid();
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => Ok(()),
                _ => libc::_exit(0),
            }
        }
    };
    // SAFETY: `leave` allocates nothing and takes no lock.
    unsafe { command.pre_exec(leave) }
}
