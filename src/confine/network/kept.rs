//! The command's sockets, where the supervisor cannot borrow one, as in a Docker container.
//!
//! There it makes each socket itself, and keeps a copy. A copy keeps a socket open, so it goes as
//! soon as it can: once the socket is connected or listening, or no process has it any more.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use rustix::fs::{FileType, fstat};
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{socket_acceptconn, socket_domain, socket_type};
use rustix::net::{AddressFamily, SocketType, getpeername};

use crate::confine::caller::{Caller, errno_of};
use crate::confine::signals::is_descendant;
use crate::confine::supervisor::spawn;
use crate::platform::{Process, lock};

/// The time between two sweeps grows from the first to the second, while no socket is made.
const SWEEP_INTERVALS: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(320)];

struct Copy {
    socket: OwnedFd,
    /// The link in `/proc` at which the command last had it.
    link: PathBuf,
}

#[derive(Default)]
struct Copies {
    by_inode: HashMap<u64, Copy>,
    has_sweeper: bool,
}

impl Copies {
    fn sweep(&mut self) {
        self.by_inode.retain(|_, copy| !is_settled(&copy.socket));
        let has_moved = |(inode, copy): &(&u64, &Copy)| inode_at(&copy.link) != Some(**inode);
        let moved = self.by_inode.iter().filter(has_moved).map(|(inode, _)| *inode);
        let mut missing: HashSet<u64> = moved.collect();
        // A socket can pass to a new process while the first look goes on.
        for _ in 0..2 {
            if missing.is_empty() {
                return;
            }
            for link in commands_links() {
                let found = inode_at(&link).filter(|inode| missing.remove(inode));
                if let Some(copy) = found.and_then(|inode| self.by_inode.get_mut(&inode)) {
                    copy.link = link;
                }
            }
        }
        self.by_inode.retain(|inode, _| !missing.contains(inode));
    }
}

/// Whether it is a stream that has been given its peer, or listens.
fn is_settled(socket: &OwnedFd) -> bool {
    socket_domain(socket) != Ok(AddressFamily::NETLINK)
        && socket_type(socket) != Ok(SocketType::DGRAM)
        && (getpeername(socket).is_ok() || socket_acceptconn(socket) == Ok(true))
}

fn inode_at(link: &Path) -> Option<u64> {
    fs::read_link(link).ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

/// The links to all that the command's processes have open.
fn commands_links() -> impl Iterator<Item = PathBuf> {
    let entries = |folder: PathBuf| {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let processes = Process::all().into_iter().flatten().filter(is_descendant);
    let threads = processes.flat_map(move |process| {
        // A first thread that has ended has no descriptors, and the others still have theirs.
        let wanted = if process.is_zombie { usize::MAX } else { 1 };
        entries(format!("/proc/{}/task", process.pid).into()).take(wanted)
    });
    threads.flat_map(move |thread| entries(thread.join("fd")))
}

#[derive(Default)]
pub(in crate::confine) struct KeptSockets {
    copies: Mutex<Copies>,
    added: Condvar,
}

impl KeptSockets {
    /// Keeps `socket`, which `caller` has just been given as `descriptor`.
    pub(super) fn add(self: &Arc<Self>, socket: OwnedFd, caller: &Caller, descriptor: i32) {
        let Ok(stat) = fstat(&socket) else { return };
        let mut copies = lock(&self.copies);
        let link = format!("/proc/{}/fd/{descriptor}", caller.thread).into();
        copies.by_inode.insert(stat.st_ino, Copy { socket, link });
        if !copies.has_sweeper {
            let kept = self.clone();
            copies.has_sweeper = spawn(move || kept.keep_sweeping()).is_ok();
        }
        self.added.notify_one();
    }

    /// The socket at one of the caller's descriptors. There is none if it has settled.
    pub(super) fn find(&self, caller: &Caller, descriptor: i32) -> Result<Option<OwnedFd>> {
        let stat = fstat(caller.handle(descriptor.max(-1))?)?;
        if FileType::from_raw_mode(stat.st_mode) != FileType::Socket {
            return Err(Errno::NOTSOCK);
        }
        let copies = lock(&self.copies);
        // The file of a Unix socket has the same type, and an inode of another file system.
        let is_same = |copy: &&Copy| fstat(&copy.socket).is_ok_and(|own| own.st_dev == stat.st_dev);
        let copy = copies.by_inode.get(&stat.st_ino).filter(is_same);
        copy.map(|copy| copy.socket.try_clone().map_err(errno_of)).transpose()
    }

    /// Lets go of the socket with this inode, if it has settled.
    pub(super) fn settle(&self, inode: u64) {
        let by_inode = &mut lock(&self.copies).by_inode;
        if by_inode.get(&inode).is_some_and(|copy| is_settled(&copy.socket)) {
            by_inode.remove(&inode);
        }
    }

    /// Lets go of all that the command has closed, and so of their addresses.
    pub(super) fn sweep(&self) {
        lock(&self.copies).sweep();
    }

    fn keep_sweeping(&self) {
        let [shortest, longest] = SWEEP_INTERVALS;
        let mut interval = shortest;
        loop {
            std::thread::sleep(shortest);
            let mut copies = lock(&self.copies);
            copies.sweep();
            let rest = if copies.by_inode.is_empty() { Duration::MAX } else { interval - shortest };
            let waited = self.added.wait_timeout(copies, rest);
            let is_quiet = waited.unwrap_or_else(PoisonError::into_inner).1.timed_out();
            interval = if is_quiet { longest.min(interval * 2) } else { shortest };
        }
    }
}
