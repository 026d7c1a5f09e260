//! A trapped call with its arguments copied out, so that its caller can no longer change them.

use std::ffi::OsString;

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW};
use rustix::fs::{Mode, OFlags, RenameFlags, Timespec, Timestamps, UTIME_NOW, XattrFlags};
use rustix::io::{Errno, Result};

use super::caller::Caller;
use super::filter::FOREIGN_CALL;

const ATTRIBUTE_BYTES_MAX: u64 = 64 << 10;

/// A path as the caller gave it.
pub(super) struct Name {
    /// The caller's descriptor for the folder that a relative path starts from.
    pub from: i32,
    pub path: OsString,
}

impl Name {
    pub(super) fn absolute(path: String) -> Self {
        Self { from: AT_FDCWD, path: path.into() }
    }
}

/// How a call names a file that exists.
pub(super) enum Subject {
    /// By a path, whose last part is followed if it is a link.
    Followed(Name),
    /// By a path, whose last part is meant itself.
    Itself(Name),
    /// By a descriptor that has to be open for reading or writing.
    Open(i32),
    /// By any descriptor.
    Handle(i32),
}

/// A name that a call makes.
pub(super) enum Node {
    Folder(Mode),
    Symlink(OsString),
    /// With its type and permissions.
    Special(u32),
}

/// What a call changes of a file that keeps its name.
pub(super) enum Attribute {
    Length(i64),
    Mode(Mode),
    Owner { user: u32, group: u32 },
    Times(Timestamps),
    Set { name: OsString, value: Vec<u8>, flags: XattrFlags },
    Unset(OsString),
}

pub(super) enum Call {
    Open { name: Name, flags: OFlags, mode: Mode },
    Make { name: Name, node: Node },
    Remove { name: Name, is_folder: bool },
    Rename { from: Name, to: Name, flags: RenameFlags },
    Link { from: Subject, to: Name },
    Alter { subject: Subject, attribute: Attribute },
    Socket(SocketCall),
    Process(ProcessCall),
}

pub(super) enum SocketCall {
    Make {
        family: i32,
        kind: i32,
        protocol: i32,
    },
    /// A pair of Unix datagram sockets, whose descriptors go to `place`.
    MakePair {
        kind: i32,
        place: u64,
    },
    Bind {
        socket: i32,
        address: Vec<u8>,
    },
    Listen {
        socket: i32,
        backlog: i32,
    },
    Connect {
        socket: i32,
        address: Vec<u8>,
    },
    /// The call of this name, on what may be a UDP socket. If it is one, its message is read then.
    Datagram(&'static str),
}

/// A call that concerns another process, or what processes share.
pub(super) enum ProcessCall {
    Kill {
        receiver: i32,
        signal: i32,
    },
    /// The same, through a descriptor that stands for the receiver.
    KillByHandle {
        handle: i32,
        signal: i32,
        flags: i32,
    },
    /// Any other call that acts on a process or thread with this number.
    Affect(i32),
    /// Attaches a debugger to the thread with this number, or reads its memory.
    Trace(i32),
    /// The `stat` or `readlink` of this name, whose path may be a process's link in `/proc`.
    Look(&'static str),
    /// The call of this name, on System V's memory, semaphores or queues.
    Ipc(&'static str),
    /// Any call of another ABI.
    Foreign,
}

impl Call {
    /// The call that `caller` waits in, whose name is `syscall`.
    pub(super) fn read(syscall: &'static str, caller: &Caller) -> Result<Self> {
        let args = Arguments(caller);
        let open = |name, flags: i32, mode| Self::Open {
            name,
            flags: OFlags::from_bits_retain(flags as u32),
            mode,
        };
        let make = |name, node| Self::Make { name, node };
        let rename = |from, to, flags: i32| Self::Rename {
            from,
            to,
            flags: RenameFlags::from_bits_retain(flags as u32),
        };
        let [first, second, third] = [0, 1, 2].map(|index| args.number(index));
        Ok(match syscall {
            "openat" => open(args.name_at(0)?, args.number(2), args.mode(3)),
            "open" => open(args.name(0)?, args.number(1), args.mode(2)),
            "creat" => {
                open(args.name(0)?, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC, args.mode(1))
            }
            "mkdir" => make(args.name(0)?, Node::Folder(args.mode(1))),
            "mkdirat" => make(args.name_at(0)?, Node::Folder(args.mode(2))),
            "mknod" => make(args.name(0)?, Node::Special(args.number(1) as u32)),
            "mknodat" => make(args.name_at(0)?, Node::Special(args.number(2) as u32)),
            "symlink" => make(args.name(1)?, Node::Symlink(args.name(0)?.path)),
            "symlinkat" => make(args.name_at(1)?, Node::Symlink(args.name(0)?.path)),
            "unlink" => Self::Remove { name: args.name(0)?, is_folder: false },
            "rmdir" => Self::Remove { name: args.name(0)?, is_folder: true },
            "unlinkat" => {
                let is_folder = args.flags(2, libc::AT_REMOVEDIR)? != 0;
                Self::Remove { name: args.name_at(0)?, is_folder }
            }
            "rename" => rename(args.name(0)?, args.name(1)?, 0),
            "renameat" => rename(args.name_at(0)?, args.name_at(2)?, 0),
            "renameat2" => {
                let flags =
                    args.flags(4, (libc::RENAME_NOREPLACE | libc::RENAME_EXCHANGE) as i32)?;
                rename(args.name_at(0)?, args.name_at(2)?, flags)
            }
            "link" => Self::Link { from: Subject::Itself(args.name(0)?), to: args.name(1)? },
            "linkat" => {
                let flags = args.flags(4, AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)?;
                let itself = if flags & AT_SYMLINK_FOLLOW == 0 { AT_SYMLINK_NOFOLLOW } else { 0 };
                Self::Link { from: args.subject_at(flags | itself)?, to: args.name_at(2)? }
            }
            "socket" => {
                Self::Socket(SocketCall::Make { family: first, kind: second, protocol: third })
            }
            "socketpair" => {
                Self::Socket(SocketCall::MakePair { kind: second, place: caller.arguments[3] })
            }
            "bind" => Self::Socket(SocketCall::Bind { socket: first, address: args.address()? }),
            "listen" => Self::Socket(SocketCall::Listen { socket: first, backlog: second }),
            "connect" => {
                Self::Socket(SocketCall::Connect { socket: first, address: args.address()? })
            }
            "write" | "writev" | "sendto" | "sendmsg" | "sendmmsg" | "recvfrom" | "recvmsg"
            | "dup" | "dup2" | "dup3" => Self::Socket(SocketCall::Datagram(syscall)),
            "kill" => Self::Process(ProcessCall::Kill { receiver: first, signal: second }),
            "pidfd_send_signal" => {
                let flags = args.number(3);
                Self::Process(ProcessCall::KillByHandle { handle: first, signal: second, flags })
            }
            "tkill" | "tgkill" | "rt_sigqueueinfo" | "rt_tgsigqueueinfo" | "prlimit64" => {
                Self::Process(ProcessCall::Affect(first))
            }
            "sched_setparam" | "sched_setscheduler" | "sched_setattr" | "sched_setaffinity" => {
                Self::Process(ProcessCall::Affect(first))
            }
            "setpriority" | "ioprio_set" => Self::Process(ProcessCall::Affect(second)),
            "fcntl" if second == libc::F_SETOWN => Self::Process(ProcessCall::Affect(third)),
            "fcntl" => Self::Socket(SocketCall::Datagram(syscall)),
            "ptrace" => Self::Process(ProcessCall::Trace(second)),
            "process_vm_readv" => Self::Process(ProcessCall::Trace(first)),
            "stat" | "newfstatat" | "statx" | "readlink" | "readlinkat" => {
                Self::Process(ProcessCall::Look(syscall))
            }
            "shmget" | "shmat" | "shmctl" | "semget" | "semop" | "semtimedop" | "semctl"
            | "msgget" | "msgsnd" | "msgrcv" | "msgctl" => Self::Process(ProcessCall::Ipc(syscall)),
            FOREIGN_CALL => Self::Process(ProcessCall::Foreign),
            _ => {
                let (subject, next) = args.subject(syscall)?;
                Self::Alter { subject, attribute: args.attribute(syscall, next)? }
            }
        })
    }
}

struct Arguments<'a>(&'a Caller);

impl Arguments<'_> {
    fn number(&self, index: usize) -> i32 {
        self.0.arguments[index] as i32
    }

    fn mode(&self, index: usize) -> Mode {
        Mode::from_raw_mode(self.number(index) as u32 & 0o7777)
    }

    fn flags(&self, index: usize, known: i32) -> Result<i32> {
        Some(self.number(index)).filter(|flags| flags & !known == 0).ok_or(Errno::INVAL)
    }

    fn text(&self, index: usize) -> Result<OsString> {
        self.0.text(self.0.arguments[index])
    }

    fn name(&self, index: usize) -> Result<Name> {
        Ok(Name { from: AT_FDCWD, path: self.text(index)? })
    }

    /// A descriptor and then a path.
    fn name_at(&self, index: usize) -> Result<Name> {
        Ok(Name { from: self.number(index), path: self.text(index + 1)? })
    }

    fn address(&self) -> Result<Vec<u8>> {
        match usize::try_from(self.number(2)) {
            Ok(length) if length <= size_of::<libc::sockaddr_storage>() => {
                self.0.bytes(self.0.arguments[1], length)
            }
            _ => Err(Errno::INVAL),
        }
    }

    /// The file that the first two arguments name under `flags`.
    fn subject_at(&self, flags: i32) -> Result<Subject> {
        let name = self.name_at(0)?;
        Ok(if name.path.is_empty() && flags & AT_EMPTY_PATH != 0 {
            Subject::Handle(name.from)
        } else if flags & AT_SYMLINK_NOFOLLOW != 0 {
            Subject::Itself(name)
        } else {
            Subject::Followed(name)
        })
    }

    /// The file whose attribute a call changes, and the index of the next argument.
    fn subject(&self, syscall: &str) -> Result<(Subject, usize)> {
        let flags = |index| self.flags(index, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
        let open = Subject::Open(self.number(0));
        let has_no_path = self.0.arguments[1] == 0 && self.number(0) != AT_FDCWD;
        Ok(match syscall {
            "fchmod" | "fchown" | "fsetxattr" | "fremovexattr" => (open, 1),
            "lchown" | "lsetxattr" | "lremovexattr" => (Subject::Itself(self.name(0)?), 1),
            "utimensat" | "futimesat" if has_no_path => (open, 2),
            "fchmodat" | "futimesat" => (self.subject_at(0)?, 2),
            "fchmodat2" | "utimensat" => (self.subject_at(flags(3)?)?, 2),
            "fchownat" => (self.subject_at(flags(4)?)?, 2),
            _ => (Subject::Followed(self.name(0)?), 1),
        })
    }

    fn attribute(&self, syscall: &str, index: usize) -> Result<Attribute> {
        let raw = self.0.arguments;
        Ok(match syscall {
            "truncate" => Attribute::Length(raw[index] as i64),
            "chmod" | "fchmod" | "fchmodat" | "fchmodat2" => Attribute::Mode(self.mode(index)),
            "chown" | "fchown" | "lchown" | "fchownat" => {
                Attribute::Owner { user: raw[index] as u32, group: raw[index + 1] as u32 }
            }
            "utime" => Attribute::Times(self.times(raw[index], None)?),
            "utimes" | "futimesat" => Attribute::Times(self.times(raw[index], Some(1000))?),
            "utimensat" => Attribute::Times(self.times(raw[index], Some(1))?),
            "setxattr" | "lsetxattr" | "fsetxattr" if raw[3] > ATTRIBUTE_BYTES_MAX => {
                return Err(Errno::TOOBIG);
            }
            "setxattr" | "lsetxattr" | "fsetxattr" => Attribute::Set {
                name: self.text(1)?,
                value: self.0.bytes(raw[2], raw[3] as usize)?,
                flags: XattrFlags::from_bits_retain(raw[4] as u32),
            },
            "removexattr" | "lremovexattr" | "fremovexattr" => Attribute::Unset(self.text(1)?),
            _ => return Err(Errno::NOSYS),
        })
    }

    /// Two times, each in seconds and, if it has a `unit` in nanoseconds, a fraction.
    fn times(&self, address: u64, unit: Option<i64>) -> Result<Timestamps> {
        let mut times = [Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }; 2];
        if address != 0 {
            let each = if unit.is_some() { 16 } else { 8 };
            for (time, bytes) in times.iter_mut().zip(self.0.bytes(address, 2 * each)?.chunks(each))
            {
                let (words, _) = bytes.as_chunks();
                time.tv_sec = i64::from_ne_bytes(words[0]);
                time.tv_nsec =
                    unit.map_or(0, |unit| i64::from_ne_bytes(words[1]).saturating_mul(unit));
            }
        }
        Ok(Timestamps { last_access: times[0], last_modification: times[1] })
    }
}

/// Whether opening with these flags can give nothing but a file to read.
pub(super) fn only_reads_a_file(flags: OFlags) -> bool {
    !flags.intersects(OFlags::RWMODE | OFlags::CREATE | OFlags::TRUNC | OFlags::DIRECTORY)
}
