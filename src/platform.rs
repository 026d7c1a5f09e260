//! Every call that only Linux has. A port to another system starts and ends here.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

use crate::approval::{Boot, Millis, ProcessId};

/// More generations than any real process tree has. It bounds a walk that races with exits.
const ANCESTORS_MAX: usize = 4096;

/// The time since the machine booted, suspend included.
pub fn uptime() -> Millis {
    let time =
        clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has had this clock since 2.6.39");
    Duration::from(time).into()
}

/// This boot of the machine, and how long it has lasted.
pub fn boot() -> io::Result<Boot> {
    let text = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    Ok(Boot { boot_id: text.trim().parse().map_err(io::Error::other)?, uptime: uptime() })
}

/// What the kernel says about a process.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    /// Its identity.
    pub id: ProcessId,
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
        let stat = std::fs::read(format!("/proc/{pid}/stat"))?;
        Self::parse(pid, &String::from_utf8_lossy(&stat))
            .ok_or_else(|| io::Error::other("unreadable process status"))
    }

    fn parse(pid: u32, stat: &str) -> Option<Self> {
        // The name can hold spaces and brackets, so the fields start after the last bracket.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<_> = rest.split_whitespace().collect();
        Some(Self {
            id: ProcessId { pid, started: fields.get(19)?.parse().ok()? },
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

    /// Its arguments, the program first.
    pub fn arguments(&self) -> io::Result<Vec<String>> {
        let bytes = std::fs::read(format!("/proc/{}/cmdline", self.id.pid))?;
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

/// Makes everything that was written to the file system of `file` durable.
pub fn sync_file_system(file: &std::fs::File) -> io::Result<()> {
    Ok(nix::unistd::syncfs(file)?)
}

/// Opens a folder only to look names up in it, which takes no right to list it.
pub const SEARCH_ONLY: rustix::fs::OFlags = rustix::fs::OFlags::PATH;

/// Makes this process the parent of every descendant that loses its own.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(nix::sys::prctl::set_child_subreaper(true)?)
}

/// Whether the kernel sent a signal, as it does to a whole job for a key on the terminal.
pub fn is_from_kernel(signal: &libc::siginfo_t) -> bool {
    signal.si_code == libc::SI_KERNEL
}

/// A descriptor that does not block, and has something to read whenever a file in `folder` has
/// been written, replaced or removed.
pub fn watch_folder(folder: &std::path::Path) -> io::Result<std::fs::File> {
    use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};
    let watch = init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
    let changes =
        WatchFlags::CLOSE_WRITE | WatchFlags::MOVE | WatchFlags::DELETE | WatchFlags::CREATE;
    add_watch(&watch, folder, changes | WatchFlags::ATTRIB)?;
    Ok(watch.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_name_cannot_forge_the_fields_after_it() {
        let stat = "7 (a) S 1 1 (b) S 40 41 0 0 0 0 0 0 0 0 0 0 0 0 0 0 1 0 999 0";
        let id = ProcessId { pid: 7, started: 999 };
        let expected =
            Process { id, name: "a) S 1 1 (b".into(), parent: 40, group: 41, is_zombie: false };
        assert_eq!(Process::parse(7, stat), Some(expected));
    }
}
