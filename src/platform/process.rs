//! Processes: who they are, starting one apart, and adopting orphans.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, makedev, statx};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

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
    pub(crate) fn lineage(self) -> impl Iterator<Item = Self> {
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

    /// The device and inode of each file that it has open, as far as that can be seen.
    pub(crate) fn open_files(&self) -> impl Iterator<Item = (u64, u64)> + use<> {
        let entries = std::fs::read_dir(format!("/proc/{}/fd", self.pid)).into_iter().flatten();
        entries.filter_map(|entry| {
            // With this flag, a network file system that hangs is not asked.
            let (flags, wanted) = (AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE | StatxFlags::INO);
            let file = statx(CWD, entry.ok()?.path(), flags, wanted).ok()?;
            let is_file = FileType::from_raw_mode(file.stx_mode.into()) == FileType::RegularFile;
            is_file.then(|| (makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino))
        })
    }

    /// Calls `start`, and gives `mark` to the processes that it starts and to their descendants.
    ///
    /// The mark is their soft limit on file locks. Linux has not enforced that since 2.4.25, and
    /// unlike a variable or a session, no program has a reason to change it.
    pub fn marking<T>(mark: u64, start: impl FnOnce() -> T) -> T {
        let limit = getrlimit(Resource::Locks);
        // Under a lower hard limit there is no mark, and processes are found by descent alone.
        let _ = setrlimit(Resource::Locks, Rlimit { current: Some(mark), ..limit });
        let started = start();
        let _ = setrlimit(Resource::Locks, limit);
        started
    }

    /// What it has inherited from [`marking`](Self::marking), or else an arbitrary number.
    pub fn mark(&self) -> Option<u64> {
        let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
        let pid = self.pid.try_into().ok()?;
        // SAFETY: with no new limit, this only writes to `limit`.
        let result =
            unsafe { libc::prlimit64(pid, libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit) };
        (result == 0).then_some(limit.rlim_cur)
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
