//! What is at a guarded path, and how that is put back.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{
    Access, AtFlags, Mode, OFlags, access, chmod, fchmod, fstat, mkdirat, openat, renameat,
    symlinkat, unlinkat,
};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::platform::files::open_regular;

/// A larger file is held before it changes.
const FILE_BYTES_MAX: u64 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum State {
    Absent,
    Folder,
    Link(Vec<u8>),
    File { bytes: Vec<u8>, mode: u32 },
}

impl State {
    /// What is at `path`. Behind a link on the way there is nothing.
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        use io::ErrorKind::{FileTooLarge, NotADirectory, NotFound};
        let found = match path.symlink_metadata() {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => {
                return Ok(Self::Absent);
            }
            found => found?,
        };
        let folder = path.parent().unwrap_or(path);
        if folder.canonicalize()? != folder {
            Ok(Self::Absent)
        } else if found.is_dir() {
            Ok(Self::Folder)
        } else if found.is_symlink() {
            Ok(Self::Link(path.read_link()?.into_os_string().into_vec()))
        } else {
            let mut bytes = Vec::new();
            match open_regular(path)?.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)? as u64 {
                ..=FILE_BYTES_MAX => Ok(Self::File { bytes, mode: found.mode() & 0o777 }),
                _ => Err(FileTooLarge.into()),
            }
        }
    }

    /// What git would store of it: its mode in a tree, and its blob. A folder is nothing.
    pub(super) fn as_blob(&self) -> Option<(&'static str, &[u8])> {
        match self {
            Self::Absent | Self::Folder => None,
            Self::Link(target) => Some(("120000", target)),
            Self::File { bytes, mode } if mode & 0o100 == 0 => Some(("100644", bytes)),
            Self::File { bytes, .. } => Some(("100755", bytes)),
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.as_blob().map_or(&[], |(_, bytes)| bytes)
    }

    /// Makes `path` be this. A file is a new one, to which no process has a descriptor.
    pub(super) fn put_at(&self, path: &Path) -> io::Result<()> {
        let (above, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let folder = match open_for_changes(above, *self != Self::Absent) {
            Err(Errno::NOENT | Errno::NOTDIR) if *self == Self::Absent => return Ok(()),
            folder => folder?,
        };
        let draft = format!(".myclaw-{}", uuid::Uuid::new_v4().simple());
        match self {
            Self::Absent | Self::Folder => {
                match unlinkat(&folder, name, AtFlags::empty()) {
                    Ok(()) | Err(Errno::NOENT | Errno::ISDIR) => {}
                    Err(errno) => return Err(errno.into()),
                }
                // A folder runs nothing, so one that stays or stays away does no harm.
                let _ = match self {
                    Self::Folder => mkdirat(&folder, name, Mode::from_raw_mode(0o777)),
                    _ => unlinkat(&folder, name, AtFlags::REMOVEDIR),
                };
                return Ok(());
            }
            Self::Link(target) => symlinkat(OsStr::from_bytes(target), &folder, &draft)?,
            Self::File { bytes, mode } => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file = File::from(openat(&folder, &draft, flags, Mode::empty())?);
                file.write_all(bytes)?;
                fchmod(&file, Mode::from_raw_mode(*mode))?;
            }
        }
        if fs::symlink_metadata(path).is_ok_and(|there| there.is_dir()) {
            let aside = [name, OsStr::new(&draft)].join(OsStr::new(""));
            unlinkat(&folder, name, AtFlags::REMOVEDIR)
                .or_else(|_| renameat(&folder, name, &folder, aside))?;
        }
        Ok(renameat(&folder, &draft, &folder, name)?)
    }
}

/// Opens a folder by a way with no link on it. The command may have removed it, or taken the
/// owner's rights to it away.
fn open_for_changes(path: &Path, makes: bool) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let unlock = |folder: &OwnedFd, needed: Access| {
        let by_handle = format!("/proc/self/fd/{}", folder.as_raw_fd());
        access(&by_handle, needed)
            .or_else(|_| chmod(&by_handle, Mode::from_raw_mode(fstat(folder)?.st_mode | 0o700)))
    };
    let mut folder = rustix::fs::open("/", flags, Mode::empty())?;
    for name in path.iter().skip(1) {
        unlock(&folder, Access::EXEC_OK)?;
        folder = match openat(&folder, name, flags, Mode::empty()) {
            Err(Errno::NOENT) if makes => {
                unlock(&folder, Access::WRITE_OK)?;
                mkdirat(&folder, name, Mode::from_raw_mode(0o777))?;
                openat(&folder, name, flags, Mode::empty())?
            }
            inner => inner?,
        };
    }
    unlock(&folder, Access::WRITE_OK | Access::EXEC_OK)?;
    Ok(folder)
}

/// Whether the file at `path` can change by another name, or through a descriptor that is open.
pub(in crate::confine) fn can_change_unseen(path: &Path) -> bool {
    let Ok(file) = open_regular(path) else { return true };
    // The kernel gives this lease only while nobody has the file open for writing. It ends with the
    // descriptor, and a supervisor blocks the signal that would tell of its breaking.
    // SAFETY: the call takes only numbers.
    let is_leased = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) } == 0;
    !is_leased || file.metadata().is_ok_and(|file| file.nlink() > 1)
}
