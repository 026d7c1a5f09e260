//! File operations that hold across a power cut.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{Context, LedgerError};
use crate::home::Home;

/// Where damaged files go. Nothing deletes them.
pub fn set_aside_dir(home: &Home) -> PathBuf {
    home.state_dir().join("set-aside")
}

/// Makes a new folder for what is set aside now, named for the time and the `occasion`.
pub fn new_set_aside(home: &Home, occasion: &str) -> Result<PathBuf, LedgerError> {
    let parent = set_aside_dir(home);
    create_dir(&parent)?;
    let name = format!("{}-{occasion}", chrono::Utc::now().format("%Y%m%dT%H%M%SZ"));
    let mut folder = parent.join(&name);
    let mut count = 1;
    while folder.exists() {
        count += 1;
        folder = parent.join(format!("{name}-{count}"));
    }
    create_dir(&folder)?;
    Ok(folder)
}

/// Makes a private folder, unless it is there.
pub fn create_dir(path: &Path) -> Result<(), LedgerError> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path).cannot("create", path)?;
    sync_parent(path)
}

/// Makes an empty private file.
pub fn create(path: &Path) -> Result<File, LedgerError> {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true).mode(0o600).open(path).cannot("create", path)
}

/// Syncs a file or a folder.
pub fn sync(path: &Path) -> Result<(), LedgerError> {
    File::open(path).and_then(|file| file.sync_all()).cannot("sync", path)
}

/// Syncs the folder that names `path`.
pub fn sync_parent(path: &Path) -> Result<(), LedgerError> {
    sync(path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")))
}

/// Moves a file or a folder, over any file at `to`.
pub fn rename(from: &Path, to: &Path) -> Result<(), LedgerError> {
    fs::rename(from, to).cannot("move", from)?;
    sync_parent(to)?;
    if from.parent() == to.parent() { Ok(()) } else { sync_parent(from) }
}

/// Gives `path` this content, all at once.
pub fn replace(path: &Path, content: &[u8]) -> Result<(), LedgerError> {
    rename(&stage(path, content)?, path)
}

/// Puts `content` on the disk beside `path`, and says where.
pub(super) fn stage(path: &Path, content: &[u8]) -> Result<PathBuf, LedgerError> {
    let staged = path.with_added_extension("tmp");
    let mut file = create(&staged)?;
    file.write_all(content).and_then(|()| file.sync_data()).cannot("write", &staged)?;
    Ok(staged)
}

/// `None` in place of the error that there is no such file.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The text of a small file, if there is one. Bytes that are not UTF-8 are left for its parser
/// to refuse.
pub fn read_text(path: &Path) -> Result<Option<String>, LedgerError> {
    let bytes = optional(fs::read(path)).cannot("read", path)?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}
