//! SQLite's files, which are saved together: a later checkpoint moves rows from one to another.

use std::io::Read;

use super::change::After;
use super::node::Node;
use super::path::RawPath;
use crate::platform::files::open_regular;

const HEADER: &[u8; 16] = b"SQLite format 3\0";
const SIDE_FILES: [&[u8]; 3] = [b"-wal", b"-shm", b"-journal"];
/// The size of a database is a multiple of its pages', and no page is smaller.
const PAGE_BYTES_MIN: u64 = 512;

/// All the files that the database of `path` can have. There are none unless `path` is a database,
/// or is named as the side file of one.
pub(super) fn files(path: &RawPath) -> Vec<RawPath> {
    let bytes = path.as_bytes();
    let main = SIDE_FILES.iter().find_map(|end| bytes.strip_suffix(*end)).unwrap_or(bytes);
    if !is_database(&RawPath::from_bytes(main)) {
        return Vec::new();
    }
    let ends = [&b""[..]].into_iter().chain(SIDE_FILES);
    ends.map(|end| RawPath::from_bytes(&[main, end].concat())).collect()
}

fn is_database(path: &RawPath) -> bool {
    let has_pages = |found: std::fs::Metadata| {
        found.is_file() && found.len() > 0 && found.len().is_multiple_of(PAGE_BYTES_MIN)
    };
    let mut start = [0; HEADER.len()];
    path.as_path().symlink_metadata().is_ok_and(has_pages)
        && open_regular(path.as_path()).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *HEADER
}

impl After {
    /// Where a file of a database has changed, adds the others as they are. `saved` gives the
    /// state that a path had before, unless the copy does not cover it.
    pub(crate) fn complete_databases<'a>(
        &mut self,
        saved: impl Fn(&RawPath) -> Option<Option<&'a Node>>,
    ) {
        let others: Vec<_> = self.changed.keys().flat_map(files).collect();
        for path in others {
            if let Some(node) = saved(&path) {
                self.changed.entry(path).or_insert_with(|| node.cloned());
            }
        }
    }
}
