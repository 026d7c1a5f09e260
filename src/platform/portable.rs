//! The functions of `linux`, for macOS. With `--cfg myclaw_portable` they are built on Linux too,
//! which is where they are tested.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::sys::select::{FD_SETSIZE, FdSet, select};
use nix::sys::time::TimeVal;
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;
use rustix::fs::{Mode, OFlags};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::Process;

/// Opens a folder to look names up in it. Here that takes the right to list it.
pub const SEARCH_ONLY: OFlags = OFlags::RDONLY;

/// No kernel stamps a file with a time that is further behind.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(20);
/// More than any shell leaves open. Those that this program opens close by themselves.
const INHERITED_DESCRIPTORS_MAX: i32 = 4096;
const MARK_VARIABLE: &str = "MYCLAW_MARK";
/// It is never taken from `PATH`, which an agent may be able to add to.
const LSOF: [&str; 2] = ["/usr/sbin/lsof", "/usr/bin/lsof"];

/// The time since the machine booted. On macOS this clock goes on during sleep.
pub fn uptime() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).expect("POSIX requires this clock").into()
}

/// The kernel's name for this boot of the machine.
pub fn boot_id() -> io::Result<uuid::Uuid> {
    #[cfg(target_os = "macos")]
    let text = {
        let (mut text, name) = ([0_u8; 64], c"kern.bootsessionuuid".as_ptr());
        let (buffer, mut length) = (text.as_mut_ptr().cast(), text.len());
        // SAFETY: this writes at most `length` bytes to `text`.
        let result =
            unsafe { libc::sysctlbyname(name, buffer, &mut length, std::ptr::null_mut(), 0) };
        Errno::result(result)?;
        String::from_utf8_lossy(&text).into_owned()
    };
    #[cfg(not(target_os = "macos"))]
    let text = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    text.trim_end_matches(['\0', '\n']).parse().map_err(io::Error::other)
}

/// A time that no later change to a file is stamped before.
pub(crate) fn file_clock() -> SystemTime {
    SystemTime::now() - FILE_CLOCK_LAG
}

/// There is no such file here.
pub(crate) fn file_in_memory() -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Makes everything that was written to the file system of `file` durable.
pub fn sync_file_system(file: &File) -> io::Result<()> {
    #[cfg(target_os = "macos")]
    {
        /// `SYNC_VOLUME_FULLSYNC | SYNC_VOLUME_WAIT`, from `unistd.h`.
        const TO_THE_DISK: libc::c_int = 0x01 | 0x02;
        unsafe extern "C" {
            fn fsync_volume_np(file: libc::c_int, flags: libc::c_int) -> libc::c_int;
        }
        // SAFETY: this takes two integers, and touches no memory.
        match unsafe { fsync_volume_np(file.as_raw_fd(), TO_THE_DISK) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
    #[cfg(not(target_os = "macos"))]
    Ok(nix::unistd::syncfs(file)?)
}

/// Claims nothing: a file system that copies on write needs new room for each write anyway.
pub(crate) fn reserve(_: &File, _start: u64, _size: u64) -> rustix::io::Result<()> {
    Ok(())
}

/// It makes no hole, so the caller writes zeros.
pub(crate) fn punch_hole(_: &File, _start: u64, _size: u64) -> bool {
    false
}

/// It shares nothing, so the caller copies.
pub(crate) fn reflink(_from: &File, _to: &File) -> bool {
    false
}

/// It watches nothing, so the caller looks from time to time.
pub fn watch_folder(_: &Path) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Waits until one of `files` can be read or has hung up, a signal comes, or `timeout` has passed.
/// Says for each whether it is ready. On macOS, `poll` does not work on `/dev/tty`.
pub fn readable<'a>(
    files: impl IntoIterator<Item = BorrowedFd<'a>>,
    timeout: Option<Duration>,
) -> io::Result<Vec<bool>> {
    let (files, mut ready) = (Vec::from_iter(files), FdSet::new());
    if files.iter().any(|file| file.as_raw_fd().unsigned_abs() as usize >= FD_SETSIZE) {
        return Err(Errno::EMFILE.into());
    }
    files.iter().for_each(|file| ready.insert(*file));
    // macOS refuses a wait of more than about three years.
    let timeout = timeout.map(|timeout| timeout.min(Duration::from_secs(1 << 26)));
    let mut timeout = timeout.map(|it| TimeVal::new(it.as_secs() as _, it.subsec_micros() as _));
    match select(None, &mut ready, None, None, timeout.as_mut()) {
        Ok(_) => Ok(files.iter().map(|file| ready.contains(*file)).collect()),
        Err(Errno::EINTR) => Ok(vec![false; files.len()]),
        Err(cause) => Err(cause.into()),
    }
}

/// macOS does not tell who sent a signal. One that a key can send is taken to be a key's if this job
/// has the terminal. It is async-signal-safe.
pub(super) fn is_from_terminal(_: &libc::siginfo_t) -> bool {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let front =
        rustix::fs::open(c"/dev/tty", flags, Mode::empty()).and_then(rustix::termios::tcgetpgrp);
    front == Ok(rustix::process::getpgrp())
}

/// Has all descriptors but the standard three closed by the next `exec`. It is async-signal-safe.
pub(super) fn close_others_on_exec() {
    for number in 3..INHERITED_DESCRIPTORS_MAX {
        // SAFETY: this only sets a flag, and fails harmlessly on a number that is not open.
        unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

/// Orphans go to the first process here, and are found by their [mark](Process::marking).
pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

impl Process {
    /// The process with this pid.
    pub fn of(pid: u32) -> io::Result<Self> {
        look_up(pid, ProcessRefreshKind::nothing(), Self::from_system).or_else(|_| {
            // macOS tells nothing of one that has ended and waits to be reaped, but that it is there.
            let number = i32::try_from(pid).ok().filter(|pid| *pid > 0).ok_or(Errno::ESRCH)?;
            nix::sys::signal::kill(Pid::from_raw(number), None)?;
            Ok(Self { pid, started: 0, name: String::new(), parent: 0, group: 0, is_zombie: true })
        })
    }

    fn from_system(process: &sysinfo::Process) -> Self {
        let pid = process.pid().as_u32();
        let group = nix::unistd::getpgid(Some(Pid::from_raw(pid.cast_signed())));
        Self {
            pid,
            started: process.start_time(),
            name: process.name().to_string_lossy().into_owned(),
            parent: process.parent().map_or(0, sysinfo::Pid::as_u32),
            group: group.map_or(0, |group| group.as_raw().unsigned_abs()),
            is_zombie: process.status() == ProcessStatus::Zombie,
        }
    }

    /// Every process that can be seen.
    pub fn all() -> io::Result<impl Iterator<Item = Self>> {
        let system = read(ProcessesToUpdate::All, ProcessRefreshKind::nothing())?;
        Ok(Vec::from_iter(system.processes().values().map(Self::from_system)).into_iter())
    }

    /// The variables that it was started with.
    pub fn environment(&self) -> io::Result<Vec<(OsString, OsString)>> {
        let wanted = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
        look_up(self.pid, wanted, |process| {
            let entries = process.environ().iter().map(|entry| entry.as_bytes());
            entries.filter_map(super::process::variable).collect()
        })
    }

    /// Its arguments, the program first.
    pub fn arguments(&self) -> io::Result<Vec<String>> {
        look_up(self.pid, ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always), |process| {
            process.cmd().iter().map(|word| word.to_string_lossy().into_owned()).collect()
        })
    }

    /// Every process, with the device and inode of each file that it has open, as far as that can
    /// be seen.
    pub(crate) fn all_with_open_files() -> impl Iterator<Item = (Self, Vec<(u64, u64)>)> {
        let listing = LSOF.iter().find_map(|program| {
            let mut lsof = Command::new(program);
            lsof.args(["-w", "-n", "-P", "-d", "0-1048576", "-F", "pftDi"]).env_clear();
            lsof.stdin(Stdio::null()).output().ok()
        });
        let listing = listing.map(|output| output.stdout).unwrap_or_default();
        let mut open = open_files_in(&String::from_utf8_lossy(&listing));
        let all = Self::all().into_iter().flatten();
        all.filter_map(move |process| open.remove(&process.pid).map(|files| (process, files)))
    }

    /// Calls `start`, and gives `mark` to the processes that it starts and to their descendants.
    /// This process must have no other thread.
    ///
    /// The mark is a variable, so an orphan that has cleared its environment is not found.
    pub fn marking<T>(mark: u64, start: impl FnOnce() -> T) -> T {
        // SAFETY: no other thread reads the environment.
        unsafe { std::env::set_var(MARK_VARIABLE, mark.to_string()) };
        let started = start();
        // SAFETY: as above.
        unsafe { std::env::remove_var(MARK_VARIABLE) };
        started
    }

    /// What it has inherited from [`marking`](Self::marking).
    pub fn mark(&self) -> Option<u64> {
        let is_mark = |(name, _): &(OsString, _)| name == OsStr::new(MARK_VARIABLE);
        self.environment().ok()?.into_iter().find(is_mark)?.1.to_str()?.parse().ok()
    }
}

/// Only a confined command's journal asks, and there is none here.
pub(crate) fn inodes_open_in_descendants() -> Option<std::collections::HashSet<u64>> {
    None
}

fn read(processes: ProcessesToUpdate<'_>, wanted: ProcessRefreshKind) -> io::Result<System> {
    let mut system = System::new().map_err(io::Error::other)?;
    system.refresh_processes_specifics(processes, true, wanted.without_tasks());
    Ok(system)
}

fn look_up<T>(
    pid: u32,
    wanted: ProcessRefreshKind,
    take: impl FnOnce(&sysinfo::Process) -> T,
) -> io::Result<T> {
    let pid = sysinfo::Pid::from_u32(pid);
    let system = read(ProcessesToUpdate::Some(&[pid]), wanted)?;
    system.process(pid).map(take).ok_or(io::ErrorKind::NotFound.into())
}

/// Reads what `lsof -F` prints: a line for each field, which its first letter names.
fn open_files_in(listing: &str) -> HashMap<u32, Vec<(u64, u64)>> {
    let mut open: HashMap<_, Vec<_>> = HashMap::new();
    let (mut pid, mut is_regular, mut device) = (None, false, None);
    for (field, value) in listing.lines().filter_map(|line| line.split_at_checked(1)) {
        match field {
            "p" => pid = value.parse().ok(),
            "f" => (is_regular, device) = (false, None),
            "t" => is_regular = value == "REG",
            "D" => device = u64::from_str_radix(value.trim_start_matches("0x"), 16).ok(),
            "i" if is_regular && let Some(pid) = pid => {
                open.entry(pid).or_default().extend(device.zip(value.parse().ok()));
            }
            _ => {}
        }
    }
    open
}
