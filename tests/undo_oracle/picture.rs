//! The oracle's own copy of whole folders.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

/// What is at a path.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Node {
    Folder {
        mode: u32,
    },
    File {
        mode: u32,
        bytes: Arc<[u8]>,
    },
    Link(PathBuf),
    /// What files mean to their own program: a ref, what an index stages, a database's rows.
    /// Its path is made up, and has a part in parentheses.
    Meaning(Arc<str>),
}

impl Node {
    /// The content of a file, or the text of a meaning.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::File { bytes, .. } => bytes,
            Self::Meaning(text) => text.as_bytes(),
            Self::Folder { .. } | Self::Link(_) => &[],
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = self.bytes().len();
        let end = self.bytes()[length.saturating_sub(90)..].escape_ascii();
        match self {
            Self::Folder { mode } => write!(out, "folder {mode:o}"),
            Self::File { mode, .. } => write!(out, "file {mode:o} of {length} bytes \"{end}\""),
            Self::Link(target) => write!(out, "link to {target:?}"),
            Self::Meaning(_) => write!(out, "{length} bytes \"{end}\""),
        }
    }
}

/// Everything in some folders at one moment, by absolute path.
#[derive(Clone, Default)]
pub struct Picture(BTreeMap<OsString, Node>);

impl Picture {
    pub fn take(folders: &[&Path]) -> Self {
        let mut picture = Self::default();
        folders.iter().for_each(|folder| picture.read(folder.to_path_buf()));
        picture
    }

    fn read(&mut self, path: PathBuf) {
        let metadata = path.symlink_metadata().unwrap();
        let mode = metadata.mode() & 0o7777;
        let node = if metadata.is_dir() {
            path.read_dir().unwrap().for_each(|entry| self.read(entry.unwrap().path()));
            Node::Folder { mode }
        } else if metadata.is_symlink() {
            Node::Link(path.read_link().unwrap())
        } else {
            assert!(metadata.is_file(), "nothing here makes a special file such as {path:?}");
            Node::File { mode, bytes: fs::read(&path).unwrap().into() }
        };
        self.0.insert(path.into(), node);
    }

    pub fn add_meaning(&mut self, path: PathBuf, text: &str) {
        self.0.insert(path.into(), Node::Meaning(text.into()));
    }

    pub fn get(&self, path: &Path) -> Option<&Node> {
        self.0.get(path.as_os_str())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, &Node)> {
        self.0.iter().map(|(path, node)| (Path::new(path), node))
    }

    /// All that is below a folder, each with its path from there.
    pub fn below(&self, folder: &Path) -> impl Iterator<Item = (&Path, &Node)> + use<'_> {
        let start = folder.join("").into_os_string();
        self.0.range(start.clone()..).map_while(move |(path, node)| {
            let inner = path.as_bytes().strip_prefix(start.as_bytes())?;
            Some((Path::new(OsStr::from_bytes(inner)), node))
        })
    }

    /// The paths at which two pictures differ.
    pub fn differences(&self, other: &Self) -> Vec<PathBuf> {
        let changed = self.0.iter().filter(|(path, node)| other.0.get(*path) != Some(node));
        let added = other.0.iter().filter(|(path, _)| !self.0.contains_key(*path));
        changed.chain(added).map(|(path, _)| path.into()).collect()
    }

    /// Writes what is below `from` into the new folder `to`. Git's pointers follow it there.
    pub fn write(&self, from: &Path, to: &Path) {
        fs::create_dir(to).unwrap();
        for (inner, node) in self.below(from) {
            let path = to.join(inner);
            match node {
                Node::Folder { .. } => fs::create_dir(path).unwrap(),
                Node::Link(target) => symlink(target, path).unwrap(),
                Node::File { bytes, .. }
                    if inner.ends_with(".git") || inner.ends_with("gitdir") =>
                {
                    let pointer = String::from_utf8_lossy(bytes);
                    let pointer = pointer.replace(from.to_str().unwrap(), to.to_str().unwrap());
                    fs::write(path, pointer).unwrap();
                }
                Node::File { mode, bytes } => {
                    fs::write(&path, bytes).unwrap();
                    fs::set_permissions(path, fs::Permissions::from_mode(*mode)).unwrap();
                }
                Node::Meaning(_) => {}
            }
        }
    }
}
