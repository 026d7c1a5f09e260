//! Processes: who they are, starting one apart, and adopting orphans.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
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
    /// When it started, in clock ticks since boot.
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
    /// The process with this pid.
    pub fn of(pid: u32) -> io::Result<Self> {
        // The fields that matter lie well within this, and one read gives them.
        let mut stat = [0; 1024];
        let length = std::fs::File::open(format!("/proc/{pid}/stat"))?.read(&mut stat)?;
        Self::parse(pid, &String::from_utf8_lossy(&stat[..length]))
            .ok_or_else(|| io::Error::other("unreadable process status"))
    }

    fn parse(pid: u32, stat: &str) -> Option<Self> {
        // The name can hold spaces and brackets, so the fields start after the last bracket.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<_> = rest.split_whitespace().collect();
        Some(Self {
            pid,
            started: fields.get(19)?.parse().ok()?,
            name: name.to_owned(),
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            is_zombie: fields.first() == Some(&"Z"),
        })
    }

    /// Every process that can be seen.
    pub fn all() -> io::Result<impl Iterator<Item = Self>> {
        let entries = std::fs::read_dir("/proc")?;
        Ok(entries
            .filter_map(|entry| Self::of(entry.ok()?.file_name().to_str()?.parse().ok()?).ok()))
    }

    /// This process, then its parent, and so on for as far as they can be seen.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |child| Self::of(child.parent).ok()).take(ANCESTORS_MAX)
    }

    /// The variables that it was started with.
    pub fn environment(&self) -> io::Result<Vec<(OsString, OsString)>> {
        let bytes = std::fs::read(format!("/proc/{}/environ", self.pid))?;
        let variable = |entry: &[u8]| {
            let (name, value) = entry.split_at(entry.iter().position(|byte| *byte == b'=')?);
            Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
        };
        Ok(bytes.split(|byte| *byte == 0).filter_map(variable).collect())
    }

    /// Its arguments, the program first.
    pub fn arguments(&self) -> io::Result<Vec<String>> {
        let bytes = std::fs::read(format!("/proc/{}/cmdline", self.pid))?;
        Ok(String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect())
    }
}

/// Makes `command` start a process that is nobody's child, in a session of its own, with none of
/// the caller's open files but the standard three. The process that `spawn` returns ends at once.
pub fn detach(command: &mut Command) -> &mut Command {
    let leave = || {
        // SAFETY: these calls are async-signal-safe and touch no memory.
        unsafe {
            libc::setsid();
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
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

/// Makes this process the parent of every descendant that loses its own.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(nix::sys::prctl::set_child_subreaper(true)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_name_cannot_forge_the_fields_after_it() {
        let stat = "7 (a) S 1 1 (b) S 40 41 0 0 0 0 0 0 0 0 0 0 0 0 0 0 1 0 999 0";
        let expected = Process {
            pid: 7,
            started: 999,
            name: "a) S 1 1 (b".into(),
            parent: 40,
            group: 41,
            is_zombie: false,
        };
        assert_eq!(Process::parse(7, stat), Some(expected));
    }
}
