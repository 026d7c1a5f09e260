//! Looking at files that somebody else names or may change.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

/// What tells that a file has changed, without reading it.
pub(crate) type Stamp = (u64, u64, i64, i64);

pub(crate) fn stamp(file: &Metadata) -> Stamp {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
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
