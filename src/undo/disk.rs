//! Looking at the disk through folder handles, so that no symlink is ever followed.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, SystemTime};

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, SeekFrom, Stat};
use rustix::io::Errno;

use super::node::{Digest, FileState, Inode, Kind, Node};
use super::path::RawPath;
use crate::platform::SEARCH_ONLY;

/// In nanoseconds.
pub(super) const SECOND: i64 = 1_000_000_000;
/// Longer than a tick of any file system's clock.
const SETTLING_TIME: Duration = Duration::from_secs(3);
/// With this, an open neither follows a link, nor waits on a pipe, nor takes a terminal.
pub(super) const CAREFULLY: OFlags =
    OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// Why the folder that holds a path cannot be opened.
#[derive(Debug, thiserror::Error)]
pub(super) enum Blocked {
    #[error("the folder {0} is gone")]
    Missing(RawPath),
    #[error("{0} is no longer a folder")]
    NoFolder(RawPath),
    #[error("{0} is now a symlink, which undo does not follow")]
    Link(RawPath),
    #[error(transparent)]
    Io(#[from] io::Error),
}

const SEARCHING: OFlags =
    SEARCH_ONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Opens the folder that holds `path`, one part at a time.
pub(super) fn open_parent(path: &RawPath) -> Result<OwnedFd, Blocked> {
    path.ancestors().rev().try_fold(open_root()?, |above, folder| open_inner(&above, &folder))
}

fn open_root() -> io::Result<OwnedFd> {
    Ok(fs::open("/", SEARCHING, Mode::empty())?)
}

fn open_inner(above: &OwnedFd, folder: &RawPath) -> Result<OwnedFd, Blocked> {
    match fs::openat(above, folder.name(), SEARCHING, Mode::empty()) {
        Ok(handle) => Ok(handle),
        Err(Errno::NOENT) => Err(Blocked::Missing(folder.clone())),
        Err(Errno::NOTDIR | Errno::LOOP) => {
            Err(match Entry::new(above, folder).glance()?.map(|node| node.kind) {
                Some(Kind::Link(_)) => Blocked::Link(folder.clone()),
                _ => Blocked::NoFolder(folder.clone()),
            })
        }
        Err(cause) => Err(Blocked::Io(cause.into())),
    }
}

/// Opens the folders that hold many paths, which mostly lie near the one before. It keeps the
/// folders above the last path open, from `/` down.
#[derive(Default)]
pub(super) struct Parents(Vec<(RawPath, OwnedFd)>);

impl Parents {
    /// The last part of `path`, in the folder that holds it.
    pub(super) fn entry<'a>(&'a mut self, path: &'a RawPath) -> Result<Entry<'a>, Blocked> {
        let is_above = |folder: &RawPath| path.is_within(folder) && path != folder;
        while self.0.pop_if(|(folder, _)| !is_above(folder)).is_some() {}
        if self.0.is_empty() {
            self.0.push((RawPath::from_bytes(b""), open_root()?));
        }
        let nearest = self.0[self.0.len() - 1].0.as_bytes().len();
        let closed: Vec<_> =
            path.ancestors().take_while(|folder| folder.as_bytes().len() > nearest).collect();
        for folder in closed.into_iter().rev() {
            let handle = open_inner(&self.0[self.0.len() - 1].1, &folder)?;
            self.0.push((folder, handle));
        }
        Ok(Entry::new(&self.0[self.0.len() - 1].1, path))
    }
}

/// A name in an open folder.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub folder: BorrowedFd<'a>,
    pub name: &'a [u8],
}

impl<'a> Entry<'a> {
    /// The last part of `path`, in the folder that holds it.
    pub(super) fn new(folder: &'a impl AsFd, path: &'a RawPath) -> Self {
        Self { folder: folder.as_fd(), name: path.name() }
    }

    /// A whole path, for a caller who knows that no part of the way to it is a link.
    pub(super) fn at(path: &'a RawPath) -> Self {
        Self { folder: fs::CWD, name: path.as_bytes() }
    }

    /// What is there, without reading a file.
    pub(crate) fn glance(self) -> io::Result<Option<Node>> {
        let stat = match fs::statat(self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(None),
            stat => stat?,
        };
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => Kind::Folder,
            FileType::RegularFile => Kind::File(file_state(&stat)),
            FileType::Symlink => {
                Kind::Link(fs::readlinkat(self.folder, self.name, Vec::new())?.into_bytes())
            }
            _ => Kind::Special(inode(&stat)),
        };
        Ok(Some(node(&stat, kind)))
    }

    /// What is there, with the digest of a file that can be read and has at most `size_max` bytes.
    pub(super) fn look(self, size_max: u64) -> io::Result<Option<Node>> {
        let mut found = self.glance()?;
        if let Some(Node { kind: Kind::File(state), .. }) = &mut found
            && state.size <= size_max
        {
            self.hash(state)?;
        }
        Ok(found)
    }

    /// Fills in the digest of the file that was seen here, if it can be read.
    pub(super) fn hash(self, state: &mut FileState) -> io::Result<()> {
        match self.open_file(state) {
            Ok(file) => state.digest = Some(digest(file.take(state.size))?),
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {}
            Err(cause) => return Err(cause),
        }
        Ok(())
    }

    /// Opens the file that was seen here, for reading.
    pub(crate) fn open_file(self, seen: &FileState) -> io::Result<File> {
        self.open_same(seen, OFlags::RDONLY)
    }

    /// Opens the file that was seen here, and no other that has taken its place.
    pub(crate) fn open_same(self, seen: &FileState, access: OFlags) -> io::Result<File> {
        let handle = fs::openat(self.folder, self.name, access | CAREFULLY, Mode::empty())?;
        let stat = fs::fstat(&handle)?;
        let is_file = FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile;
        if is_file && inode(&stat) == seen.inode { Ok(handle.into()) } else { Err(changing()) }
    }

    pub(crate) fn open_folder(self) -> io::Result<OwnedFd> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | CAREFULLY;
        Ok(fs::openat(self.folder, self.name, flags, Mode::empty())?)
    }
}

/// Whether a path that was listed has gone away since.
pub(super) fn is_gone(path: &RawPath) -> bool {
    matches!(Entry::at(path).glance(), Ok(None))
}

/// The error for a file that is written to or replaced while it is read.
pub(super) fn changing() -> io::Error {
    io::Error::new(io::ErrorKind::ResourceBusy, "it changed while it was being read")
}

/// The names in an open folder, in no order.
pub(super) fn names(folder: &OwnedFd) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
    let entries = Dir::read_from(folder)?;
    let names = entries.map(|entry| Ok(entry?.file_name().to_bytes().to_vec()));
    Ok(names.filter(|name| !matches!(name.as_deref(), Ok(b"." | b".."))))
}

/// The extended attributes that can be read.
pub(super) fn attributes(handle: impl AsFd) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut list = vec![0; fs::flistxattr_query(&handle).unwrap_or(0)];
    if list.is_empty() || fs::flistxattr(&handle, &mut list).is_err() {
        return Vec::new();
    }
    let value = |name: &[u8]| {
        let mut value = vec![0; fs::fgetxattr_query(&handle, name).ok()?];
        fs::fgetxattr(&handle, name, &mut value).ok()?;
        Some((name.to_vec(), value))
    };
    list.split(|byte| *byte == 0).filter(|name| !name.is_empty()).filter_map(value).collect()
}

/// The digest of all that `reader` gives.
pub(super) fn digest(reader: impl Read) -> io::Result<Digest> {
    let mut hasher = blake3::Hasher::new();
    copy(reader, &mut io::sink(), &mut hasher)?;
    Ok(hasher.finalize().into())
}

/// Copies all that `reader` gives, in constant memory, and adds it to `hasher`.
pub(super) fn copy(
    mut reader: impl Read,
    to: &mut impl io::Write,
    hasher: &mut blake3::Hasher,
) -> io::Result<()> {
    let mut buffer = [0; 64 << 10];
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(()),
            length => {
                hasher.update(&buffer[..length]);
                to.write_all(&buffer[..length])?;
            }
        }
    }
}

/// Where the first stretch of data between `from` and `size` starts and ends. Before it is a hole.
pub(super) fn next_data(file: &File, from: u64, size: u64) -> (u64, u64) {
    let start = match fs::seek(file, SeekFrom::Data(from)) {
        Ok(start) => start.min(size),
        // A file that has been cut short must not be taken for one that ends in a hole.
        Err(Errno::NXIO) if file.metadata().is_ok_and(|now| now.len() >= size) => size,
        Err(_) => return (from, size),
    };
    let end = fs::seek(file, SeekFrom::Hole(start)).ok().filter(|end| *end > start);
    (start, end.map_or(size, |end| end.min(size)))
}

/// The time, in nanoseconds since 1970.
pub(super) fn now() -> i64 {
    nanoseconds(SystemTime::now())
}

/// The same by the coarser clock that stamps files: no later change gets an earlier stamp.
pub(super) fn file_clock() -> i64 {
    nanoseconds(crate::platform::files::file_clock())
}

pub(super) fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as i64
}

/// A file's time, given in seconds and nanoseconds, in nanoseconds.
pub(super) fn joined((seconds, nanoseconds): (i64, i64)) -> i64 {
    seconds.saturating_mul(SECOND).saturating_add(nanoseconds)
}

/// What the system said, without its number.
pub(super) fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_lowercase()
}

#[allow(clippy::unnecessary_cast, reason = "the types of these fields differ between systems")]
pub(super) fn inode(stat: &Stat) -> Inode {
    (stat.st_dev as u64, stat.st_ino as u64)
}

#[allow(clippy::unnecessary_cast, reason = "the types of these fields differ between systems")]
fn node(stat: &Stat, kind: Kind) -> Node {
    let mode = stat.st_mode as u32 & 0o7777;
    Node { kind, mode, owner: (stat.st_uid, stat.st_gid), attributes: Vec::new() }
}

#[allow(clippy::unnecessary_cast, reason = "the types of these fields differ between systems")]
fn file_state(stat: &Stat) -> FileState {
    let changed = (stat.st_ctime as i64, stat.st_ctime_nsec as i64);
    let long_ago =
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(SETTLING_TIME);
    FileState {
        size: stat.st_size as u64,
        digest: None,
        inode: inode(stat),
        links: stat.st_nlink as u64,
        modified: (stat.st_mtime as i64, stat.st_mtime_nsec as i64),
        settled: (changed.0 < long_ago.as_secs() as i64).then_some(changed),
    }
}
