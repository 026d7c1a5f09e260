//! SQLite's files, which are saved together: a later checkpoint moves rows from one to another.

use std::io::Read;

use super::change::After;
use super::disk::Entry;
use super::node::Node;
use super::path::RawPath;

const HEADER: &[u8; 16] = b"SQLite format 3\0";
/// A database is made of whole pages, and none is smaller than this.
const PAGE_BYTES_MIN: u64 = 512;
/// The index of the log, which readers write to as well and the first to open it makes anew.
const SHARED_MEMORY: &str = "-shm";
const SIDE_FILES: [&str; 3] = ["-wal", "-journal", SHARED_MEMORY];

/// The main file of `database`, and the side files that it can have.
pub(super) fn files(database: &RawPath) -> Vec<RawPath> {
    let named = |end: &str| RawPath::from_bytes(&[database.as_bytes(), end.as_bytes()].concat());
    [""].into_iter().chain(SIDE_FILES).map(named).collect()
}

/// The path that `path` would be a side file of, going by its name, or else `path` itself.
pub(super) fn without_suffix(path: &RawPath) -> RawPath {
    let main = SIDE_FILES.iter().find_map(|end| path.as_bytes().strip_suffix(end.as_bytes()));
    main.filter(|main| !main.ends_with(b"/")).map_or_else(|| path.clone(), RawPath::from_bytes)
}

/// The main file of the database on the disk that `path` is part of. An encrypted one has no
/// header, and is known by its side files.
pub(super) fn main_file(path: &RawPath) -> Option<RawPath> {
    let main = without_suffix(path);
    let entry = Entry::at(&main);
    let node = entry.glance().ok()?.filter(has_whole_pages)?;
    let mut header = [0; HEADER.len()];
    let read = entry.open_file(node.file()?).and_then(|mut file| file.read_exact(&mut header));
    let has_header = read.is_ok() && header == *HEADER;
    let exists = |side: &RawPath| side.as_path().symlink_metadata().is_ok();
    (has_header || main != *path || files(&main)[1..].iter().any(exists)).then_some(main)
}

pub(super) fn has_whole_pages(node: &Node) -> bool {
    node.file().is_some_and(|file| file.size % PAGE_BYTES_MIN == 0)
}

/// All the files that the database of `path` can have, or none if it is part of no database.
pub(super) fn family(path: &RawPath) -> Vec<RawPath> {
    main_file(path).map(|main| files(&main)).unwrap_or_default()
}

/// Whether `path` holds nothing of its database's content.
pub(super) fn is_shared_memory(path: &RawPath) -> bool {
    path.name().ends_with(SHARED_MEMORY.as_bytes()) && main_file(path).is_some()
}

impl After {
    /// Where a file of a database has changed, adds the others as they are. `saved` gives the
    /// state that a path had before, unless the copy does not cover it.
    pub(crate) fn complete_databases<'a>(
        &mut self,
        saved: impl Fn(&RawPath) -> Option<Option<&'a Node>>,
    ) {
        let others: Vec<_> = self.changed.keys().flat_map(family).collect();
        for path in others {
            if let Some(node) = saved(&path) {
                self.changed.entry(path).or_insert_with(|| node.cloned());
            }
        }
    }
}
