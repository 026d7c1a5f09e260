//! Every look that the policy takes at the file system goes through here.

use std::borrow::Cow;
use std::fs::{DirEntry, FileType};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::resolve::{Resolved, resolve_with};

const SMALL_FILE_BYTES_MAX: u64 = 1 << 20;

/// The home folder of a machine whose disk cannot be seen.
pub(super) const UNSEEN_HOME: &str = "/~";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Disk {
    /// The paths are this machine's.
    Local,
    /// The paths are another machine's, so nothing here may be looked at.
    Unseen,
}

impl Disk {
    fn look<T>(self, look: impl FnOnce() -> Option<T>) -> Option<T> {
        (self == Self::Local).then(look).flatten()
    }

    pub(super) fn resolve(self, path: &Path, cwd: &Path, home: &Path) -> io::Result<Resolved> {
        use io::ErrorKind::{InvalidInput, NotADirectory, NotFound};
        resolve_with(path, cwd, home, |path| match self.look(|| Some(path.read_link())) {
            Some(Err(error)) if matches!(error.kind(), InvalidInput | NotFound | NotADirectory) => {
                Ok(None)
            }
            other => other.transpose(),
        })
    }

    /// What is at `path` itself, which may be a link.
    pub(super) fn kind(self, path: &Path) -> Option<FileType> {
        self.look(|| Some(path.symlink_metadata().ok()?.file_type()))
    }

    pub(super) fn exists(self, path: &Path) -> bool {
        self.kind(path).is_some()
    }

    pub(super) fn is_link(self, path: &Path) -> bool {
        self.kind(path).is_some_and(|kind| kind.is_symlink())
    }

    /// Whether `path` is a folder, or leads to one.
    pub(super) fn is_folder(self, path: &Path) -> bool {
        self == Self::Local && path.is_dir()
    }

    /// Whether `path` is a regular file, or leads to one.
    pub(super) fn is_file(self, path: &Path) -> bool {
        self == Self::Local && path.is_file()
    }

    /// Whether `path` is a file with a second hard link.
    pub(super) fn has_other_names(self, path: &Path) -> bool {
        let found = self.look(|| path.symlink_metadata().ok());
        found.is_some_and(|it| it.is_file() && std::os::unix::fs::MetadataExt::nlink(&it) > 1)
    }

    /// The top level of the git repository that a resolved path lies in.
    pub(super) fn repository_of(self, path: &Path) -> Option<&Path> {
        self.look(|| crate::git::work_tree_of(path))
    }

    /// The entries of a folder. One that cannot be listed has none.
    pub(super) fn list(
        self,
        folder: &Path,
    ) -> Option<impl Iterator<Item = io::Result<DirEntry>> + use<>> {
        self.look(|| Some(folder.read_dir().into_iter().flatten()))
    }

    pub(super) fn walk(self, root: &Path) -> Option<WalkDir> {
        self.look(|| Some(WalkDir::new(root)))
    }

    /// All that lies below `path`, if it is a folder and no link.
    pub(super) fn below(
        self,
        path: &Path,
    ) -> impl Iterator<Item = Result<walkdir::DirEntry, walkdir::Error>> + use<> {
        let walk = self.walk(path).filter(|_| self.kind(path).is_some_and(|kind| kind.is_dir()));
        walk.into_iter().flat_map(|walk| walk.min_depth(1))
    }

    /// The contents of a regular file of modest size.
    pub(super) fn small_file(self, path: &Path) -> Option<Vec<u8>> {
        self.file(path, SMALL_FILE_BYTES_MAX)
    }

    pub(super) fn file(self, path: &Path, bytes_max: u64) -> Option<Vec<u8>> {
        let size = self.look(|| path.metadata().ok()).filter(|file| file.is_file())?.len();
        let file = std::fs::File::open(path).ok().filter(|_| size <= bytes_max)?;
        let mut contents = Vec::new();
        // Files in /proc claim to be empty, and some never end.
        file.take(size).read_to_end(&mut contents).ok().map(|_| contents)
    }

    pub(super) fn small_text(self, path: &Path) -> Option<String> {
        let text = String::from_utf8_lossy(&self.small_file(path)?).into_owned();
        Some(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
    }

    /// On a machine that cannot be seen, anybody's home folder may be the agent's.
    pub(super) fn with_any_home(self, path: &Path) -> Cow<'_, Path> {
        let mut names = path.iter().skip(1);
        let is_home = match names.next().and_then(|top| top.to_str()) {
            _ if self == Self::Local => false,
            Some("home" | "Users") => {
                names.next();
                true
            }
            top => top == Some("root"),
        };
        match is_home {
            true => names.fold(PathBuf::from(UNSEEN_HOME), |path, name| path.join(name)).into(),
            false => path.into(),
        }
    }
}
