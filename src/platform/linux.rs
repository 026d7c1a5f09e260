//! What only Linux has. `portable` has the same functions for other systems.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::time::{ClockId, clock_gettime};
use rustix::fs::{
    AtFlags, CWD, FallocateFlags, FileType, MemfdFlags, OFlags, StatxFlags, fallocate, makedev,
    memfd_create, statx,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::Process;

/// Opens a folder only to look names up in it, which takes no right to list it.
pub const SEARCH_ONLY: OFlags = OFlags::PATH;

/// The time since the machine booted, suspend included.
pub fn uptime() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has had this clock since 2.6.39").into()
}

/// The kernel's name for this boot of the machine.
pub fn boot_id() -> io::Result<uuid::Uuid> {
    let text = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    text.trim().parse().map_err(io::Error::other)
}

/// The time by the clock that stamps files, which lags the precise one by up to a tick.
pub(crate) fn file_clock() -> SystemTime {
    let now = clock_gettime(ClockId::CLOCK_REALTIME_COARSE);
    SystemTime::UNIX_EPOCH + Duration::from(now.expect("Linux has had this clock since 2.6.32"))
}

/// A file that is on no disk, and gets its times as other files do.
pub(crate) fn file_in_memory() -> io::Result<File> {
    Ok(memfd_create("myclaw", MemfdFlags::CLOEXEC)?.into())
}

/// Makes everything that was written to the file system of `file` durable.
pub fn sync_file_system(file: &File) -> io::Result<()> {
    Ok(nix::unistd::syncfs(file)?)
}

/// Claims room for a stretch of `file`, if its file system can, and leaves its size alone.
pub(crate) fn reserve(file: &File, start: u64, size: u64) -> rustix::io::Result<()> {
    match fallocate(file, FallocateFlags::KEEP_SIZE, start, size) {
        Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
        result => result,
    }
}

/// Turns a stretch of `file` into a hole, and says whether its file system could.
pub(crate) fn punch_hole(file: &File, start: u64, size: u64) -> bool {
    fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, start, size).is_ok()
}

/// Makes `to` share the content of `from`, and says whether their file system could.
pub(crate) fn reflink(from: &File, to: &File) -> bool {
    rustix::fs::ioctl_ficlone(to, from).is_ok()
}

/// A descriptor that does not block, and has something to read whenever a file in `folder` has
/// been written, replaced or removed, or the folder itself has gone.
pub fn watch_folder(folder: &Path) -> io::Result<File> {
    use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};
    let watch = init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
    let changes =
        WatchFlags::CLOSE_WRITE | WatchFlags::MOVE | WatchFlags::DELETE | WatchFlags::CREATE;
    add_watch(
        &watch,
        folder,
        changes | WatchFlags::ATTRIB | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF,
    )?;
    Ok(watch.into())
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

/// Whether the terminal sent the signal that a handler has been given this for.
pub(super) fn is_from_terminal(info: &libc::siginfo_t) -> bool {
    info.si_code == libc::SI_KERNEL
}

/// Has all descriptors but the standard three closed by the next `exec`. It is async-signal-safe.
pub(super) fn close_others_on_exec() {
    // SAFETY: this only sets a flag on descriptors.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
}

/// Makes this process the parent of every descendant that loses its own.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(nix::sys::prctl::set_child_subreaper(true)?)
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

    /// The variables that it was started with.
    pub fn environment(&self) -> io::Result<Vec<(OsString, OsString)>> {
        let bytes = std::fs::read(format!("/proc/{}/environ", self.pid))?;
        Ok(bytes.split(|byte| *byte == 0).filter_map(super::process::variable).collect())
    }

    /// Every process, with the device and inode of each file that it has open, as far as that can
    /// be seen.
    pub(crate) fn all_with_open_files() -> impl Iterator<Item = (Self, Vec<(u64, u64)>)> {
        Self::all().into_iter().flatten().map(|process| {
            let files = process.open_files().collect();
            (process, files)
        })
    }

    fn open_files(&self) -> impl Iterator<Item = (u64, u64)> + use<> {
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

/// The inode numbers of the files that this process and its descendants have open or mapped. It is
/// `None` if one of them cannot be looked into.
pub(crate) fn inodes_open_in_descendants() -> Option<HashSet<u64>> {
    let (mut inodes, mut unseen) = (HashSet::new(), vec![Process::of(std::process::id()).ok()?]);
    while let Some(process) = unseen.pop() {
        let folder = Path::new("/proc").join(process.pid.to_string());
        // Files come first: a process that hands one to a child has that child before it closes it.
        inodes.extend(process.open_files().map(|(_, inode)| inode));
        let maps = match std::fs::read(folder.join("maps")) {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => return None,
            maps => maps.unwrap_or_default(),
        };
        let inode = |line: &str| line.split_whitespace().nth(4)?.parse::<u64>().ok();
        inodes.extend(String::from_utf8_lossy(&maps).lines().filter_map(inode));
        for thread in std::fs::read_dir(folder.join("task")).into_iter().flatten().flatten() {
            let children = match std::fs::read_to_string(thread.path().join("children")) {
                Err(_) if thread.path().exists() => return None,
                children => children.unwrap_or_default(),
            };
            let pids = children.split_whitespace().filter_map(|pid| pid.parse().ok());
            unseen.extend(pids.filter_map(|pid| Process::of(pid).ok()));
        }
    }
    Some(inodes)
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
