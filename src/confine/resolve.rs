//! Finds what a caller's path stands for, and keeps hold of it, so that what was checked is what
//! is then changed.
//!
//! The kernel would take `/proc/self` and `/dev/fd` to mean the supervisor. So it resolves only
//! paths that cannot have met them, and the rest are walked here, part by part.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, Stat, fstat, fstatfs,
    openat, openat2, readlinkat, statat,
};
use rustix::io::{Errno, Result};

use super::call::{Name, Subject};
use super::caller::Caller;

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// The kernel follows no more in one path.
const LINKS_MAX: u32 = 40;
const PROC_ROOT_INODE: u64 = 1;

/// A file that exists.
pub(super) struct Found {
    pub handle: OwnedFd,
    pub stat: Stat,
    /// Its real path, or the last that it had.
    pub path: PathBuf,
    /// Whether `path` leads to it. A pipe has none, and a removed file has lost its own.
    pub is_named: bool,
    /// The number in the link that led to it, if that was one like `/proc/self/fd/1`.
    pub descriptor: Option<i32>,
}

/// A file that the supervisor has made for the command.
pub(super) struct Made {
    pub file: (u64, u64),
    pub path: PathBuf,
}

impl Found {
    fn named(handle: OwnedFd, stat: Stat, path: PathBuf) -> Self {
        Self { handle, stat, path, is_named: true, descriptor: None }
    }

    pub(super) fn kind(&self) -> FileType {
        kind_of(&self.stat)
    }

    /// A path by which the supervisor reaches this very file, even if it is a link.
    pub(super) fn by_handle(&self) -> String {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd())
    }
}

pub(super) fn kind_of(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub(super) fn identity(stat: &Stat) -> (u64, u64) {
    (stat.st_dev, stat.st_ino)
}

/// A name in a folder, which is never followed.
pub(super) struct Entry {
    pub folder: OwnedFd,
    /// With any slash after it, which the kernel has its own errors for.
    pub name: OsString,
    pub path: PathBuf,
    /// What has the name now.
    pub stat: Option<Stat>,
}

impl Entry {
    pub(super) fn is_fixed(&self) -> bool {
        is_fixed(self.name.as_bytes())
    }

    pub(super) fn has_slash(&self) -> bool {
        self.name.as_bytes().ends_with(b"/")
    }
}

/// Whether a name is `.`, `..` or `/`, which no call can make, move or remove.
pub(super) fn is_fixed(name: &[u8]) -> bool {
    matches!(without_slashes(name), b"" | b"." | b"..")
}

/// Where a path that may be created leads.
pub(super) enum Destination {
    Found(Found),
    Absent(Entry),
}

pub(super) struct Resolver {
    /// The supervisor's `/proc/self/fd`.
    descriptors: OwnedFd,
}

impl Resolver {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { descriptors: rustix::fs::open("/proc/self/fd", HANDLE, Mode::empty())? })
    }

    /// Opens a file that has been checked.
    pub(super) fn reopen(&self, found: &Found, flags: OFlags) -> Result<OwnedFd> {
        openat(&self.descriptors, found.handle.as_raw_fd().to_string(), flags, Mode::empty())
    }

    pub(super) fn subject(&self, caller: &Caller, subject: &Subject) -> Result<Found> {
        self.subject_after(caller, subject, None)
    }

    /// The same, where the caller's latest call may have `made` the file and opened it for writing.
    pub(super) fn subject_after(
        &self,
        caller: &Caller,
        subject: &Subject,
        made: Option<&Made>,
    ) -> Result<Found> {
        match subject {
            Subject::Followed(name) => self.file(caller, name, true),
            Subject::Itself(name) => self.file(caller, name, false),
            Subject::Handle(descriptor) => self.describe(caller.handle(*descriptor)?),
            Subject::Open(descriptor) => match caller.open_file(*descriptor)? {
                (_, flags) if flags.contains(OFlags::PATH) => Err(Errno::BADF),
                (handle, flags) => {
                    let stat = fstat(&handle)?;
                    let is_it = |made: &&Made| made.file == identity(&stat) && stat.st_nlink == 1;
                    match made.filter(is_it).filter(|_| flags.intersects(OFlags::RWMODE)) {
                        Some(made) => Ok(Found::named(handle, stat, made.path.clone())),
                        None => self.describe(handle),
                    }
                }
            },
        }
    }

    /// The file at `name`.
    pub(super) fn file(&self, caller: &Caller, name: &Name, follows: bool) -> Result<Found> {
        let start = start_of(caller, name)?;
        let start = start.as_ref().map_or(CWD, AsFd::as_fd);
        let flags = if follows { HANDLE } else { HANDLE | OFlags::NOFOLLOW };
        let open = |resolve| openat2(start, &name.path, flags, Mode::empty(), resolve);
        match open(ResolveFlags::NO_SYMLINKS) {
            Ok(handle) if is_plain(name.path.as_bytes()) => {
                let stat = fstat(&handle)?;
                return checked(Found::named(handle, stat, (&name.path).into()));
            }
            Err(Errno::LOOP) => {}
            opened => return self.describe(opened?),
        }
        let followed = open(ResolveFlags::NO_MAGICLINKS).and_then(|handle| self.describe(handle));
        match followed {
            Ok(found) if !found.path.starts_with("/proc") => Ok(found),
            _ => match self.walk(caller, start, &name.path, follows, false)? {
                Destination::Found(found) => Ok(found),
                Destination::Absent(_) => Err(Errno::NOENT),
            },
        }
    }

    /// The file that `entry` leads to, or where one would be made for it.
    pub(super) fn destination(
        &self,
        caller: &Caller,
        entry: &Entry,
        follows: bool,
    ) -> Result<Destination> {
        self.walk(caller, entry.folder.as_fd(), &entry.name, follows, true)
    }

    /// The last part of `name`, in its folder.
    pub(super) fn entry(&self, caller: &Caller, name: &Name) -> Result<Entry> {
        let (folder, last) = self.split(caller, name)?;
        entry_in(folder, last)
    }

    /// The folder that `name` lies in, and its last part.
    pub(super) fn split<'a>(&self, caller: &Caller, name: &'a Name) -> Result<(Found, &'a [u8])> {
        let path = name.path.as_bytes();
        if path.is_empty() {
            return Err(Errno::NOENT);
        }
        let slash = memchr::memrchr(b'/', without_slashes(path));
        let (folder, last) = match slash {
            None => (self.describe(caller.folder(name.from)?)?, path),
            Some(slash) => {
                let folder = OsStr::from_bytes(&path[..slash.max(1)]).into();
                let folder = self.file(caller, &Name { from: name.from, path: folder }, true)?;
                (folder, &path[slash + 1..])
            }
        };
        match folder {
            folder if folder.kind() == FileType::Directory => Ok((folder, last)),
            _ => Err(Errno::NOTDIR),
        }
    }

    fn describe(&self, handle: OwnedFd) -> Result<Found> {
        let stat = fstat(&handle)?;
        let link = readlinkat(&self.descriptors, handle.as_raw_fd().to_string(), Vec::new())?;
        let mut path = link.into_bytes();
        let mut is_named = path.starts_with(b"/");
        if let Some(former) = path.strip_suffix(b" (deleted)").map(<[u8]>::len) {
            let there = statat(CWD, &path[..], AtFlags::SYMLINK_NOFOLLOW);
            if !there.is_ok_and(|there| identity(&there) == identity(&stat)) {
                path.truncate(former);
                is_named = false;
            }
        }
        let path = OsString::from_vec(path).into();
        checked(Found { handle, stat, path, is_named, descriptor: None })
    }

    fn walk(
        &self,
        caller: &Caller,
        start: BorrowedFd,
        path: &OsStr,
        follows: bool,
        creates: bool,
    ) -> Result<Destination> {
        let step = |from: BorrowedFd, part: &[u8], flags| openat(from, part, flags, Mode::empty());
        let mut rest = path.as_bytes().to_vec();
        let mut here = step(start, if rest.starts_with(b"/") { b"/" } else { b"." }, HANDLE)?;
        let (mut links, mut descriptor) = (0, None);
        while let Some(begin) = rest.iter().position(|byte| *byte != b'/') {
            let end = memchr::memchr(b'/', &rest[begin..]).map_or(rest.len(), |end| begin + end);
            let (part, after) = (&rest[begin..end], &rest[end..]);
            let ends_in_slash = !after.is_empty() && without_slashes(after).is_empty();
            if creates && ends_in_slash && kind_of(&fstat(&here)?) == FileType::Directory {
                return Err(Errno::ISDIR);
            }
            let mut next = match step(here.as_fd(), part, HANDLE | OFlags::NOFOLLOW) {
                Err(Errno::NOENT) if without_slashes(after).is_empty() => {
                    return entry_in(self.describe(here)?, &rest[begin..]).map(Destination::Absent);
                }
                next => next?,
            };
            let stat = fstat(&next)?;
            descriptor = None;
            if kind_of(&stat) == FileType::Symlink && (follows || !after.is_empty()) {
                links += 1;
                if links > LINKS_MAX {
                    return Err(Errno::LOOP);
                }
                if let Some(target) = link_text(caller, &here, part, &stat)? {
                    if target.starts_with(b"/") {
                        here = step(CWD, b"/", HANDLE)?;
                    }
                    rest = [&target, after].concat();
                    continue;
                }
                next = step(self.describe(here)?.handle.as_fd(), part, HANDLE)?;
                descriptor = str::from_utf8(part).ok().and_then(|number| number.parse().ok());
            }
            here = next;
            rest.drain(..end);
        }
        let found = Found { descriptor, ..self.describe(here)? };
        if !rest.is_empty() && found.kind() != FileType::Directory {
            return Err(Errno::NOTDIR);
        }
        Ok(Destination::Found(found))
    }
}

/// What a link says to the caller. A link of a process in `/proc` says nothing: it leads to a file.
fn link_text(
    caller: &Caller,
    folder: &OwnedFd,
    name: &[u8],
    link: &Stat,
) -> Result<Option<Vec<u8>>> {
    let around = fstat(folder)?;
    if fstatfs(folder)?.f_type == PROC_SUPER_MAGIC {
        match name {
            _ if around.st_ino != PROC_ROOT_INODE => return Ok(None),
            b"self" => return Ok(Some(caller.process()?.to_string().into())),
            b"thread-self" => {
                return Ok(Some(format!("{}/task/{}", caller.process()?, caller.thread).into()));
            }
            _ => {}
        }
    }
    // Like the kernel, follow no link that a stranger has put into a shared folder.
    let is_shared = Mode::from_raw_mode(around.st_mode).contains(Mode::SVTX | Mode::WOTH);
    if is_shared && ![around.st_uid, rustix::process::geteuid().as_raw()].contains(&link.st_uid) {
        return Err(Errno::ACCESS);
    }
    Ok(Some(readlinkat(folder, name, Vec::new())?.into_bytes()))
}

fn start_of(caller: &Caller, name: &Name) -> Result<Option<OwnedFd>> {
    match name.path.as_bytes() {
        [] => Err(Errno::NOENT),
        [b'/', ..] => Ok(None),
        _ => caller.folder(name.from).map(Some),
    }
}

pub(super) fn entry_in(folder: Found, name: &[u8]) -> Result<Entry> {
    let bare = OsStr::from_bytes(without_slashes(name));
    let stat = match statat(&folder.handle, bare, AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH) {
        Err(Errno::NOENT) if folder.is_named => None,
        stat => Some(stat?),
    };
    let (path, name) = (folder.path.join(bare), OsStr::from_bytes(name).into());
    Ok(Entry { folder: folder.handle, name, path, stat })
}

/// The process in whose folder of `/proc` a path lies.
pub(super) fn process_of(path: &Path) -> Option<i32> {
    path.strip_prefix("/proc").ok()?.iter().next()?.to_str()?.parse().ok()
}

/// Landlock keeps the supervisor out of other processes, but not out of itself.
fn checked(found: Found) -> Result<Found> {
    let has_no_disk = rustix::fs::major(found.stat.st_dev) == 0;
    // On 9p this fails for a symlink. In `/proc` it never fails.
    let is_of_proc = || fstatfs(&found.handle).is_ok_and(|it| it.f_type == PROC_SUPER_MAGIC);
    if !has_no_disk || !is_of_proc() {
        return Ok(found);
    }
    let below = found.path.strip_prefix("/proc").map_err(|_| Errno::ACCESS)?;
    match below.iter().next() {
        Some(thread) if Path::new("/proc/self/task").join(thread).exists() => Err(Errno::ACCESS),
        _ => Ok(found),
    }
}

/// Whether a path with no links in it is written as the kernel would write it.
fn is_plain(path: &[u8]) -> bool {
    let mut parts = path.split(|byte| *byte == b'/');
    parts.next() == Some(b"") && parts.all(|part| !matches!(part, b"" | b"." | b".."))
}

fn without_slashes(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|byte| *byte != b'/').map_or(0, |last| last + 1)]
}
