//! What this kernel lets the executor do, found out by system call.

mod advice;

use std::io;

use libc::c_long;

use super::{filter, network};

/// Landlock can allow moves between folders from this version on.
const LANDLOCK_MIN: i64 = 2;
/// Landlock keeps signals inside a command from this version on.
const LANDLOCK_SIGNALS: i64 = 6;
const LANDLOCK_VERSION_FLAG: c_long = 1;

/// The calls that the supervisor needs, besides those that no program can do without. Each is tried
/// with -1 for all its arguments, so one that is there and allowed only finds fault with those.
const NEEDED: [(&str, c_long); 15] = [
    ("landlock_add_rule", libc::SYS_landlock_add_rule),
    ("openat2", libc::SYS_openat2),
    ("renameat2", libc::SYS_renameat2),
    ("statx", libc::SYS_statx),
    ("memfd_create", libc::SYS_memfd_create),
    ("signalfd4", libc::SYS_signalfd4),
    ("epoll_create1", libc::SYS_epoll_create1),
    ("capget", libc::SYS_capget),
    ("capset", libc::SYS_capset),
    ("prctl", libc::SYS_prctl),
    ("prlimit64", libc::SYS_prlimit64),
    ("tgkill", libc::SYS_tgkill),
    ("fchdir", libc::SYS_fchdir),
    ("socketpair", libc::SYS_socketpair),
    ("sendmsg", libc::SYS_sendmsg),
];

/// Commands can be confined here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Support {
    landlock_version: i64,
    borrows_sockets: bool,
}

impl Support {
    /// Whether the kernel keeps signals inside a command. If not, the supervisor does.
    pub(super) fn scopes_signals(self) -> bool {
        self.landlock_version >= LANDLOCK_SIGNALS
    }

    /// Whether the supervisor can take a socket from the command. If not, it makes them all.
    pub(super) fn borrows_sockets(self) -> bool {
        self.borrows_sockets
    }

    /// What holds here. This also tries what is too slow to try for each command.
    pub(crate) fn describe(self) -> String {
        let holds = format!(
            "the kernel holds a command's files, connections and signals (Landlock {} and seccomp)",
            self.landlock_version
        );
        match network::missing_modules().join(" ") {
            modules if modules.is_empty() => holds,
            modules => format!(
                "{holds}. It does not list its sockets, so a command's own servers take a card: \
                 run `sudo modprobe -a {modules}` outside any container"
            ),
        }
    }
}

/// Why commands cannot be confined here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unsupported {
    /// There is no table of system calls for this processor.
    #[error("myclaw confines commands only on x86-64 and arm64")]
    Processor,
    /// Landlock is absent or too old, or seccomp cannot hand calls to a supervisor.
    #[error("this kernel has no Landlock or seccomp, or too old a one")]
    Kernel,
    /// Landlock is built in, and was not started.
    #[error("this kernel's Landlock is turned off")]
    LandlockOff,
    /// The supervisor needs the call with this name.
    #[error("a container's or a service's profile refuses the system call {0}")]
    Refused(&'static str),
    /// The supervisor could not find a call's files, or read its arguments.
    #[error("/proc does not show this process's own memory and files")]
    Proc,
    /// Yama forbids the same.
    #[error("kernel.yama.ptrace_scope does not let a process supervise its children")]
    Yama,
    /// A process tree can have only one supervisor.
    #[error("another sandbox already supervises these processes")]
    Supervised,
}

impl Unsupported {
    /// What the person can do about it.
    pub fn fix(self) -> String {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        advice::fix(self, &read("/proc/version"), &read("/sys/kernel/security/lsm"))
    }
}

/// The result of a call, or its error.
fn attempt(number: c_long, arguments: [c_long; 6]) -> Result<i64, i32> {
    let [first, second, third, fourth, fifth, sixth] = arguments;
    // SAFETY: no caller gives an address at which there is memory.
    match unsafe { libc::syscall(number, first, second, third, fourth, fifth, sixth) } {
        -1 => Err(io::Error::last_os_error().raw_os_error().unwrap_or_default()),
        result => Ok(result),
    }
}

fn is_allowed(number: c_long) -> bool {
    !matches!(attempt(number, [-1; 6]), Err(libc::EPERM | libc::EACCES | libc::ENOSYS))
}

/// Whether commands that this process starts can be confined. It takes about thirty system calls.
pub fn probe() -> Result<Support, Unsupported> {
    if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        return Err(Unsupported::Processor);
    }
    let install = [libc::SECCOMP_SET_MODE_FILTER.into(), filter::FLAGS as c_long, 0, 0, 0, 0];
    match attempt(libc::SYS_seccomp, install) {
        Err(libc::EFAULT) => {}
        Err(libc::EPERM) => return Err(Unsupported::Refused("seccomp")),
        _ => return Err(Unsupported::Kernel),
    }
    // SAFETY: this only reads a flag of the process.
    if unsafe { libc::prctl(libc::PR_GET_SECCOMP) } > 0 && filter::has_listener() {
        return Err(Unsupported::Supervised);
    }
    let ask_version = [0, 0, LANDLOCK_VERSION_FLAG, 0, 0, 0];
    let landlock_version = match attempt(libc::SYS_landlock_create_ruleset, ask_version) {
        Ok(version @ LANDLOCK_MIN..) => version,
        Err(libc::EOPNOTSUPP) => return Err(Unsupported::LandlockOff),
        Err(libc::EPERM) => return Err(Unsupported::Refused("landlock_create_ruleset")),
        _ => return Err(Unsupported::Kernel),
    };
    if let Some((name, _)) = NEEDED.into_iter().find(|(_, number)| !is_allowed(*number)) {
        return Err(Unsupported::Refused(name));
    }
    let own = std::process::id().to_string();
    let reaches_memory = [libc::SYS_process_vm_readv, libc::SYS_process_vm_writev].map(is_allowed)
        == [true; 2]
        || std::fs::File::options().read(true).write(true).open("/proc/self/mem").is_ok();
    if !reaches_memory || !std::fs::read_link("/proc/self").is_ok_and(|pid| pid == *own) {
        return Err(Unsupported::Proc);
    }
    let borrows_sockets = is_allowed(libc::SYS_pidfd_open) && is_allowed(libc::SYS_pidfd_getfd);
    match std::fs::read("/proc/sys/kernel/yama/ptrace_scope").as_deref() {
        Ok([b'2' | b'3', ..]) => Err(Unsupported::Yama),
        _ => Ok(Support { landlock_version, borrows_sockets }),
    }
}
