//! What this kernel lets the executor do, found out by system call.

use std::io;
use std::ptr::null;

use super::filter;

/// Landlock can allow moves between folders from this version on.
const LANDLOCK_MIN: i64 = 2;
/// Landlock keeps signals inside a command from this version on.
const LANDLOCK_SIGNALS: i64 = 6;
const LANDLOCK_VERSION_FLAG: u32 = 1;

/// Commands can be confined here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Support {
    landlock_version: i64,
}

impl Support {
    /// Whether the kernel keeps signals inside a command. If not, the supervisor does.
    pub(super) fn scopes_signals(self) -> bool {
        self.landlock_version >= LANDLOCK_SIGNALS
    }
}

impl std::fmt::Display for Support {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "the kernel holds a command's files, connections and signals (Landlock {} and seccomp)",
            self.landlock_version
        )
    }
}

/// Why commands cannot be confined here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unsupported {
    /// There is no table of system calls for this processor.
    #[error("myclaw confines commands only on x86-64 and arm64")]
    Processor,
    /// Landlock is absent, turned off or too old.
    #[error("this kernel has no Landlock, or too old a one")]
    Landlock,
    /// seccomp cannot hand calls to a supervisor.
    #[error("this kernel's seccomp cannot hand system calls to a supervisor")]
    Seccomp,
    /// The supervisor could not read a call's arguments or borrow its socket.
    #[error("a container's profile does not let a process supervise its children")]
    Container,
    /// Yama forbids the same.
    #[error("kernel.yama.ptrace_scope does not let a process supervise its children")]
    Yama,
    /// A process tree can have only one supervisor.
    #[error("another sandbox already supervises these processes")]
    Supervised,
}

impl Unsupported {
    /// What the person can do about it.
    pub fn fix(self) -> &'static str {
        match self {
            Self::Processor => "run the agent as a guest, or in its host's own sandbox",
            Self::Landlock => "use Linux 5.19 or later, with `landlock` in the boot option `lsm=`",
            Self::Seccomp => "use Linux 5.19 or later",
            Self::Container => {
                "start the container with `--cap-add SYS_PTRACE`, or run its agent as a guest"
            }
            Self::Yama => "set kernel.yama.ptrace_scope to 1",
            Self::Supervised => {
                "start the agent outside that sandbox; on WSL 2, turn mirrored networking off"
            }
        }
    }
}

/// Whether commands that this process starts can be confined. It takes about ten system calls.
pub fn probe() -> Result<Support, Unsupported> {
    if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        return Err(Unsupported::Processor);
    }
    let nothing = null::<u8>();
    // SAFETY: asking for the version reads no memory.
    let landlock_version = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, nothing, 0_usize, LANDLOCK_VERSION_FLAG)
    };
    // A call that is there and allowed gets as far as finding fault with its arguments.
    let fails_with = |errno, number, arguments: [libc::c_long; 2]| {
        // SAFETY: each call is given null pointers or a descriptor that cannot exist.
        let result =
            unsafe { libc::syscall(number, arguments[0], arguments[1], nothing, 0, 0, 1_usize) };
        result == -1 && io::Error::last_os_error().raw_os_error() == Some(errno)
    };
    let install = [libc::SECCOMP_SET_MODE_FILTER.into(), filter::FLAGS as libc::c_long];
    if !fails_with(libc::EFAULT, libc::SYS_seccomp, install) {
        return Err(Unsupported::Seccomp);
    }
    // SAFETY: this only reads a flag of the process.
    if unsafe { libc::prctl(libc::PR_GET_SECCOMP) } != 0 && filter::has_listener() {
        return Err(Unsupported::Supervised);
    }
    if landlock_version < LANDLOCK_MIN {
        return Err(Unsupported::Landlock);
    }
    if !fails_with(libc::EBADF, libc::SYS_pidfd_getfd, [-1, 0])
        || !fails_with(libc::EINVAL, libc::SYS_process_vm_readv, [0, 0])
        || !fails_with(libc::EINVAL, libc::SYS_openat2, [-1, 0])
    {
        return Err(Unsupported::Container);
    }
    match std::fs::read("/proc/sys/kernel/yama/ptrace_scope").as_deref() {
        Ok([b'2' | b'3', ..]) => Err(Unsupported::Yama),
        _ => Ok(Support { landlock_version }),
    }
}
