//! Files: looking at those that somebody else names or may change, syncing and watching.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

pub(crate) use super::system::{file_clock, file_in_memory, punch_hole, reflink, reserve};

/// What tells that a file has changed, without reading it.
pub type Stamp = (u64, u64, i64, i64);

/// The stamp of a file as it is now.
pub fn stamp(file: &Metadata) -> Stamp {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

/// When the file, folder or link at `path` was made, if its file system keeps that.
pub(crate) fn birth(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().ok()?.created().ok()
}

/// Opens a file that a requester named. A pipe or a device could block, or act on being opened.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let irregular = || io::Error::other("not a regular file");
    if !path.metadata()?.is_file() {
        return Err(irregular());
    }
    let file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(irregular()) }
}

/// The text that an edit would replace, which is empty if there is no such file yet.
pub(crate) fn present_text(path: &Path, bytes_max: u64) -> io::Result<String> {
    match open_regular(path) {
        Ok(file) if file.metadata()?.len() > bytes_max => Err(io::ErrorKind::FileTooLarge.into()),
        Ok(file) => io::read_to_string(file.take(bytes_max)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(cause) => Err(cause),
    }
}

/// Sets the mode of the entry `name` in `folder`. It fails on a symlink, and never follows one.
pub(crate) fn set_mode_at(folder: impl AsFd, name: &[u8], mode: u32) -> io::Result<()> {
    use nix::sys::stat::{FchmodatFlags, Mode, fchmodat};
    Ok(fchmodat(
        folder,
        name,
        Mode::from_bits_truncate(mode as libc::mode_t),
        FchmodatFlags::NoFollowSymlink,
    )?)
}

/// Takes or gives up a lock on one byte of `file`, the one whose position is this process's session.
/// It is `false` if another process has that lock.
pub(crate) fn lock_for_session(file: impl AsFd, is_wanted: bool) -> bool {
    use nix::errno::Errno;
    // SAFETY: the structure holds only integers.
    let mut range: libc::flock = unsafe { std::mem::zeroed() };
    range.l_type = if is_wanted { libc::F_WRLCK } else { libc::F_UNLCK } as _;
    range.l_start = nix::unistd::getsid(None).map_or(0, |session| session.as_raw().into());
    range.l_len = 1;
    let locked = nix::fcntl::fcntl(file, nix::fcntl::FcntlArg::F_SETLK(&range));
    !matches!(locked, Err(Errno::EAGAIN | Errno::EACCES))
}
