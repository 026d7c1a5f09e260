//! A thread that waits in a trapped call: reading its arguments, and answering it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use rustix::fs::{Mode, OFlags, fcntl_getfl};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::filter::{ARCHITECTURE, FOREIGN};
use super::placement;
use super::thread_handles::{PIDFD, STATUS, with_handle};

/// No page is smaller, and a read that stays within one is never cut short.
const PAGE_BYTES: usize = 4096;
/// Most paths are shorter.
const FIRST_READ_BYTES: usize = 256;
/// The kernel's own code for a call that a signal cut short. It starts the call again, or makes
/// this `EINTR`, as the signal's handler asks.
const ERESTARTSYS: i32 = 512;
/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`, which Linux has had since 6.6.
const SYNC_WAKE_UP: libc::c_ulong = 1;
/// Linux has had it since 6.9.
const PIDFD_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);

/// What a trapped call gives its caller, other than an error.
pub(super) enum Reply {
    /// The supervisor has made the call.
    Done,
    /// The same, with this result.
    Value(i64),
    /// The supervisor has opened this file.
    File {
        file: OwnedFd,
        closes_on_exec: bool,
        /// The supervisor has to let go of it before the caller goes on. A program that is open
        /// for writing cannot be run.
        is_exclusive: bool,
    },
    /// The kernel is to make the call. That is safe only if no argument that was checked is in memory.
    Proceed,
    /// A signal waits for the caller.
    Interrupted,
}

/// Where the trapped calls of one command arrive.
#[derive(Clone)]
pub(super) struct Listener {
    file: Arc<OwnedFd>,
    /// Whether the kernel wakes the supervisor on the caller's processor, and the other way round.
    shares_processor: bool,
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Listener {
    pub(super) fn new(file: OwnedFd) -> Self {
        let request = libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS;
        // SAFETY: this request takes a number, and reads no memory.
        let shares_processor = unsafe { libc::ioctl(file.as_raw_fd(), request, SYNC_WAKE_UP) } == 0;
        Self { file: Arc::new(file), shares_processor }
    }

    /// The next call, unless its caller has been interrupted meanwhile.
    pub(super) fn receive(&self) -> Option<Caller> {
        // SAFETY: it holds only numbers, and the kernel wants them all zero.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call).ok()?;
        Some(Caller {
            listener: self.clone(),
            id: call.id,
            thread: call.pid as i32,
            number: if call.data.arch == ARCHITECTURE { call.data.nr as u32 } else { FOREIGN },
            arguments: call.data.args,
        })
    }

    fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i32> {
        // SAFETY: each request is paired with the type that the kernel expects for it.
        checked(unsafe {
            libc::ioctl(self.file.as_raw_fd(), request, std::ptr::from_mut(argument))
        })
    }
}

/// The result of a call into the C library.
pub(super) fn checked(result: i32) -> Result<i32> {
    if result < 0 { Err(errno_of(std::io::Error::last_os_error())) } else { Ok(result) }
}

pub(super) fn errno_of(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

/// A thread that waits in a trapped call.
pub(super) struct Caller {
    listener: Listener,
    id: u64,
    pub thread: i32,
    pub number: u32,
    pub arguments: [u64; 6],
}

impl Caller {
    /// A copy of its memory.
    pub(super) fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let from = [RemoteIoVec { base: address as usize, len: length }];
        let thread = nix::unistd::Pid::from_raw(self.thread);
        match process_vm_readv(thread, &mut [IoSliceMut::new(&mut bytes)], &from) {
            Ok(read) if read == length => Ok(bytes),
            Ok(_) | Err(nix::Error::EFAULT) => Err(Errno::FAULT),
            Err(_) => {
                self.memory()?.read_exact_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
                Ok(bytes)
            }
        }
    }

    /// The slower way into its memory, where a container's profile refuses the other.
    fn memory(&self) -> Result<File> {
        let path = format!("/proc/{}/mem", self.thread);
        File::options().read(true).write(true).open(path).map_err(|_| Errno::ACCESS)
    }

    /// Writes a result into its memory.
    pub(super) fn store(&self, address: u64, bytes: &[u8]) -> Result<()> {
        if !self.is_waiting() {
            return Err(Errno::SRCH);
        }
        let to = [RemoteIoVec { base: address as usize, len: bytes.len() }];
        match process_vm_writev(
            nix::unistd::Pid::from_raw(self.thread),
            &[IoSlice::new(bytes)],
            &to,
        ) {
            Ok(written) if written == bytes.len() => Ok(()),
            Ok(_) | Err(nix::Error::EFAULT) => Err(Errno::FAULT),
            Err(_) => self.memory()?.write_all_at(bytes, address).map_err(|_| Errno::FAULT),
        }
    }

    /// Gives it `file` as `descriptor`, or else as its lowest free one, and says which that is.
    pub(super) fn give(
        &self,
        file: &OwnedFd,
        descriptor: Option<i32>,
        closes_on_exec: bool,
    ) -> Result<i32> {
        let flags = if descriptor.is_some() { libc::SECCOMP_ADDFD_FLAG_SETFD } else { 0 };
        self.add(file, flags, descriptor.unwrap_or(0), closes_on_exec)
    }

    fn add(
        &self,
        file: &OwnedFd,
        flags: libc::c_ulong,
        descriptor: i32,
        closes_on_exec: bool,
    ) -> Result<i32> {
        let mut addition = libc::seccomp_notif_addfd {
            id: self.id,
            flags: flags as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: descriptor as u32,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        self.listener.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition)
    }

    /// How many descriptors it may have.
    pub(super) fn descriptors_max(&self) -> Result<i32> {
        let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: with no new limit, this only writes to `limit`.
        checked(unsafe {
            libc::prlimit64(self.thread, libc::RLIMIT_NOFILE, std::ptr::null(), &mut limit)
        })?;
        Ok(limit.rlim_cur.try_into().unwrap_or(i32::MAX))
    }

    /// A copy of a path or a name in its memory.
    pub(super) fn text(&self, address: u64) -> Result<OsString> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            let at = address.wrapping_add(text.len() as u64);
            let wanted = if text.is_empty() {
                FIRST_READ_BYTES
            } else {
                libc::PATH_MAX as usize - text.len()
            };
            let piece = self.bytes(at, wanted.min(PAGE_BYTES - at as usize % PAGE_BYTES))?;
            let end = memchr::memchr(0, &piece);
            text.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Ok(OsString::from_vec(text));
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// A handle on what one of its descriptors, or `AT_FDCWD`, stands for.
    pub(super) fn handle(&self, descriptor: i32) -> Result<OwnedFd> {
        let link = match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread),
            _ => format!("/proc/{}/fd/{descriptor}", self.thread),
        };
        rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
            .map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno })
    }

    /// The same in fewer steps, if it is only to be where a path starts.
    pub(super) fn folder(&self, descriptor: i32) -> Result<OwnedFd> {
        let borrowed = (descriptor >= 0).then(|| self.borrow_from_thread(descriptor).ok());
        borrowed.flatten().map_or_else(|| self.handle(descriptor), Ok)
    }

    /// The very file or socket that one of its descriptors has open.
    pub(super) fn borrow(&self, descriptor: i32) -> Result<OwnedFd> {
        if descriptor < 0 {
            return Err(Errno::BADF);
        }
        match self.borrow_from_thread(descriptor) {
            Err(Errno::INVAL) => {
                let process = self.pidfd(self.process()?, PidfdFlags::empty())?;
                pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())
            }
            borrowed => borrowed,
        }
    }

    fn borrow_from_thread(&self, descriptor: i32) -> Result<OwnedFd> {
        let borrow = |thread: &OwnedFd| pidfd_getfd(thread, descriptor, PidfdGetfdFlags::empty());
        with_handle(&PIDFD, self.thread, || self.pidfd(self.thread, PIDFD_THREAD), borrow)
    }

    /// A handle on its thread or its process, which has this number.
    fn pidfd(&self, number: i32, flags: PidfdFlags) -> Result<OwnedFd> {
        let handle = pidfd_open(Pid::from_raw(number).ok_or(Errno::SRCH)?, flags)?;
        if self.is_waiting() { Ok(handle) } else { Err(Errno::SRCH) }
    }

    /// A handle on the file at one of its descriptors, and the flags that it was opened with.
    pub(super) fn open_file(&self, descriptor: i32) -> Result<(OwnedFd, OFlags)> {
        match self.borrow(descriptor) {
            Ok(file) => return fcntl_getfl(&file).map(|flags| (file, flags)),
            Err(Errno::BADF) => return Err(Errno::BADF),
            Err(_) => {}
        }
        let handle = self.handle(descriptor)?;
        let theirs = self.facts(&format!("fdinfo/{descriptor}"))?;
        let own = Facts::at(format!("/proc/self/fdinfo/{}", handle.as_raw_fd()))?;
        // Another thread may have put another file at the descriptor between the two looks.
        let file =
            |facts: &Facts| Result::Ok([facts.number("mnt_id:", 10)?, facts.number("ino:", 10)?]);
        if file(&theirs)? != file(&own)? {
            return Err(Errno::BADF);
        }
        Ok((handle, OFlags::from_bits_retain(theirs.number("flags:", 8)? as u32)))
    }

    /// The path of what one of its descriptors has open.
    pub(super) fn path_at(&self, descriptor: i32) -> Result<PathBuf> {
        std::fs::read_link(format!("/proc/{}/fd/{descriptor}", self.thread)).map_err(errno_of)
    }

    /// The process that one of its descriptors stands for.
    pub(super) fn process_at(&self, descriptor: i32) -> Result<i32> {
        let facts = self.facts(&format!("fdinfo/{descriptor}")).map_err(|_| Errno::BADF)?;
        // `killall` takes the process's folder in `/proc` for that.
        let by_folder =
            || self.path_at(descriptor).ok()?.to_str()?.strip_prefix("/proc/")?.parse().ok();
        let by_pidfd = facts.number("Pid:", 10).ok().map(|pid| pid as i32);
        by_pidfd.or_else(by_folder).ok_or(Errno::BADF)
    }

    /// The process that the thread belongs to.
    pub(super) fn process(&self) -> Result<i32> {
        Ok(self.status()?.number("Tgid:", 10)? as i32)
    }

    /// The device number of its controlling terminal, or 0.
    pub(super) fn terminal(&self) -> Result<u64> {
        let stat = std::fs::read(format!("/proc/{}/stat", self.thread)).map_err(errno_of)?;
        // Its name can hold spaces and brackets, so the fields start after the last bracket.
        let fields = stat.rsplit(|byte| *byte == b')').next().map(String::from_utf8_lossy);
        let number = fields.and_then(|fields| fields.split_whitespace().nth(4)?.parse().ok());
        number.ok_or(Errno::SRCH)
    }

    /// Makes a file under the caller's umask. Nothing else makes one meanwhile.
    pub(super) fn with_umask<T>(&self, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let mask = Mode::from_raw_mode(self.status()?.number("Umask:", 8)? as u32);
        let own = rustix::process::umask(mask);
        let made = make();
        rustix::process::umask(own);
        made
    }

    /// Whether it is still there. If not, its number may have gone to another.
    pub(super) fn is_waiting(&self) -> bool {
        self.listener.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.id }).is_ok()
    }

    /// Whether a signal waits for it. One for a whole process goes to its first thread.
    pub(super) fn has_signal(&self) -> bool {
        let look = || {
            let status = self.status()?;
            let is_first = status.number("Tgid:", 10)? == self.thread as u64;
            let shared = if is_first { status.number("ShdPnd:", 16)? } else { 0 };
            Result::Ok((status.number("SigPnd:", 16)? | shared) & !status.number("SigBlk:", 16)?)
        };
        look().is_ok_and(|pending| pending != 0)
    }

    fn status(&self) -> Result<Facts> {
        let open = || File::open(format!("/proc/{}/status", self.thread)).map_err(errno_of);
        with_handle(&STATUS, self.thread, open, Facts::read)
    }

    fn facts(&self, file: &str) -> Result<Facts> {
        Facts::at(format!("/proc/{}/{file}", self.thread))
    }

    /// Lets it go on. If it has been killed meanwhile, there is nobody to tell.
    pub(super) fn answer(&self, reply: Result<Reply>) {
        let mut response = libc::seccomp_notif_resp { id: self.id, val: 0, error: 0, flags: 0 };
        match reply {
            Ok(Reply::Done) => {}
            Ok(Reply::Value(value)) => response.val = value,
            Ok(Reply::Proceed) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Ok(Reply::Interrupted) => response.error = -ERESTARTSYS,
            Ok(Reply::File { file, closes_on_exec, .. })
                if self.listener.shares_processor && placement::may_be_idle() =>
            {
                match placement::together(self.thread, || self.give(&file, None, closes_on_exec)) {
                    Ok(descriptor) => response.val = descriptor.into(),
                    Err(errno) => response.error = -errno.raw_os_error(),
                }
            }
            Ok(Reply::File { file, closes_on_exec, is_exclusive }) => {
                let flags = if is_exclusive { 0 } else { libc::SECCOMP_ADDFD_FLAG_SEND };
                match self.add(&file, flags, 0, closes_on_exec) {
                    Ok(descriptor) if is_exclusive => response.val = descriptor.into(),
                    Ok(_) => return,
                    Err(errno) => response.error = -errno.raw_os_error(),
                }
            }
            Err(errno) => response.error = -errno.raw_os_error(),
        }
        let _ = self.listener.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }
}

/// A file in `/proc` with a label on each line. The kernel escapes line ends in the name that a
/// process gives itself.
pub(super) struct Facts(Vec<u8>);

impl Facts {
    pub(super) fn at(path: String) -> Result<Self> {
        Self::read(&File::open(path).map_err(errno_of)?)
    }

    fn read(file: &File) -> Result<Self> {
        let mut bytes = vec![0; PAGE_BYTES];
        let length = file.read_at(&mut bytes, 0);
        bytes.truncate(length.map_err(errno_of)?);
        Ok(Self(bytes))
    }

    pub(super) fn number(&self, label: &str, radix: u32) -> Result<u64> {
        let mut lines = self.0.split(|byte| *byte == b'\n');
        let value =
            lines.find_map(|line| str::from_utf8(line.strip_prefix(label.as_bytes())?).ok());
        value.and_then(|value| u64::from_str_radix(value.trim(), radix).ok()).ok_or(Errno::SRCH)
    }
}
