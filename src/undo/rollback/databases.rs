//! A database and its side files go back together, or not at all.
//!
//! Part of a SQLite database's content can be in its log, and a log only fits the very state of
//! the main file that it was written for.

use std::io::Read;

use super::links::Links;
use super::plan::{Basis, Plan};
use super::route::Doubt;
use super::step::Why;
use crate::undo::disk::{Entry, Parents};
use crate::undo::node::Node;
use crate::undo::path::RawPath;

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

/// The path that `path` would be a side file of, going by its name.
fn without_suffix(path: &RawPath) -> Option<RawPath> {
    let main = SIDE_FILES.iter().find_map(|end| path.as_bytes().strip_suffix(end.as_bytes()))?;
    (!main.ends_with(b"/")).then(|| RawPath::from_bytes(main))
}

/// The main file of the database on the disk that `path` is part of. An encrypted one has no
/// header, and is known by its side files.
pub(super) fn main_file(path: &RawPath) -> Option<RawPath> {
    let main = without_suffix(path).unwrap_or_else(|| path.clone());
    let mut parents = Parents::default();
    let entry = parents.entry(&main).ok()?;
    let node = entry.glance().ok()??;
    let file = node.file().filter(|_| has_whole_pages(&node))?;
    let mut header = [0; HEADER.len()];
    let has_header =
        entry.open_file(file).and_then(|mut file| file.read_exact(&mut header)).is_ok()
            && header == *HEADER;
    let exists = |side: &RawPath| side.as_path().symlink_metadata().is_ok();
    (has_header || main != *path || files(&main)[1..].iter().any(exists)).then_some(main)
}

fn has_whole_pages(node: &Node) -> bool {
    node.file().is_some_and(|file| file.size % PAGE_BYTES_MIN == 0)
}

/// `path`, with the other files of its database if it is part of one.
pub(super) fn family(path: &RawPath) -> Vec<RawPath> {
    main_file(path).map_or_else(|| vec![path.clone()], |main| files(&main))
}

/// Whether `links` has another file that, by its name, is of one database with `path`.
pub(super) fn has_company(path: &RawPath, links: &Links<'_>) -> bool {
    let main = without_suffix(path).unwrap_or_else(|| path.clone());
    files(&main).iter().any(|other| other != path && links.contains_key(other))
}

/// Whether `path` holds nothing of its database's content.
pub(super) fn is_shared_memory(path: &RawPath) -> bool {
    path.name().ends_with(SHARED_MEMORY.as_bytes()) && main_file(path).is_some()
}

impl Plan {
    /// Finds the databases that it has steps for, and leaves those that it must not restore.
    pub(super) fn find_databases(&mut self, links: &Links<'_>, basis: &Basis) {
        for (path, step) in &self.steps {
            let main = without_suffix(path).unwrap_or_else(|| path.clone());
            let was = self.origins.get(&main).and_then(Option::as_ref).is_some_and(has_whole_pages);
            let is = main != *path || step.from.as_ref().is_some_and(has_whole_pages);
            if is && main_file(path).is_some() || was && has_company(&main, links) {
                self.databases.insert(main);
            }
        }
        for database in self.databases.clone() {
            self.require_one_state(&database, links);
            // Opening a database to read it looks like opening it to write, so the changes that
            // were found may all be another program's.
            let is_new = self.origins.get(&database) == Some(&None);
            if basis.is_redo() || is_new || basis.may_overwrite.force {
                continue;
            }
            for path in files(&database) {
                if self.steps.get(&path).is_none_or(|step| step.from.is_none()) {
                    continue;
                } else if basis.may_overwrite.unattributed {
                    self.doubt(&path, Doubt::Database);
                } else {
                    self.leave(&path, Why::Unattributed);
                }
            }
        }
    }

    /// Leaves each file of `database` that has no saved state, and was written since the others'.
    fn require_one_state(&mut self, database: &RawPath, links: &Links<'_>) {
        let parts: Vec<_> = files(database).into_iter().filter(|p| !is_shared_memory(p)).collect();
        let first_changes = parts.iter().filter_map(|path| links.get(path)?.last());
        let states = first_changes.flat_map(|link| [link.before, link.after.flatten()]);
        let latest = states.filter_map(|node| Some(node?.file()?.modified)).max();
        for path in parts.iter().filter(|path| !links.contains_key(*path)) {
            let now = Entry::at(path).glance().ok().flatten();
            let written = now.as_ref().and_then(Node::file).filter(|file| file.size > 0);
            if written.zip(latest).is_some_and(|(file, latest)| file.modified > latest) {
                self.leave(path, Why::ChangedLater);
            }
        }
    }

    /// Gives up all steps of each database of which a file stays. Says if there were any.
    pub(super) fn keep_databases_whole(&mut self) -> bool {
        let count_before = self.steps.len();
        for parts in Vec::from_iter(self.databases.iter().map(files)) {
            let Some(cause) = parts.iter().find_map(|path| self.left.get(path)) else { continue };
            let why = if cause.awaits_yes() { cause.clone() } else { Why::WithDatabase };
            for path in &parts {
                if self.steps.contains_key(path) {
                    self.leave(path, why.clone());
                }
            }
        }
        self.steps.len() < count_before
    }
}
