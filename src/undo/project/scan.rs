//! Finding what differs between a project and its last copy, by one look at each entry.

use std::collections::HashSet;
use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::version::Version;
use crate::undo::disk::{self, Blocked, Entry, Parents};
use crate::undo::generated::{Generated, MARKERS};
use crate::undo::node::{Inode, Kind, Node};
use crate::undo::path::RawPath;
use crate::undo::walk::{DEPTH_MAX, ENTRY_BYTES, LISTING_BYTES_MAX};
use crate::undo::{Error, Result};

/// The folders this far down are shared out among threads.
const SHARED_DEPTH: usize = 2;
/// A thread is started for each so many entries that the project had last time.
const ENTRIES_PER_THREAD: usize = 2000;
const THREADS_MAX: usize = 8;

/// What a look at a project found. No file has been read.
#[derive(Debug, Default)]
pub(super) struct Scan {
    /// The entries that may differ from the copy, or whose content it lacks.
    pub found: Vec<(RawPath, Node)>,
    /// The entries of the copy that are no longer there.
    pub gone: Vec<RawPath>,
    pub generated: Vec<RawPath>,
    /// The entries that cannot be looked into.
    pub blind: Vec<RawPath>,
    /// How many files and links there are, those of git aside.
    pub files: u64,
    /// The size of the files that the copy has as they are.
    pub saved_bytes: u64,
    /// About what the descriptions of all entries take.
    pub listing_bytes: u64,
}

struct Scanner<'a> {
    version: &'a Version,
    generated: &'a Generated,
    own: Inode,
    /// The path that is being looked at.
    path: Vec<u8>,
    /// Which entries of the version's listing have been met, and which of its changes.
    met: Vec<bool>,
    met_changed: HashSet<&'a RawPath, foldhash::fast::RandomState>,
    /// The folders that are left for the threads, while they are being collected.
    deferred: Option<Vec<(RawPath, Area)>>,
    scan: Scan,
}

/// Where in a project an entry is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Area {
    Work,
    Git,
    /// Among git's objects, which never change.
    Objects,
}

impl Scan {
    /// Looks at `folders`, the project first, and stays out of the folder with the inode `own`.
    pub fn new(folders: &[RawPath], version: &Version, own: Inode) -> Result<Self> {
        let Some(project) = folders.first() else { return Ok(Self::default()) };
        let generated = Generated::in_project(project.clone());
        let new_scanner = || Scanner {
            version,
            generated: &generated,
            own,
            path: Vec::new(),
            met: vec![false; version.listing.tree.len()],
            met_changed: HashSet::default(),
            deferred: None,
            scan: Self::default(),
        };
        let mut scanner = Scanner { deferred: Some(Vec::new()), ..new_scanner() };
        for folder in folders {
            scanner.path = folder.as_bytes().to_vec();
            match disk::open_parent(folder) {
                Ok(above) => scanner.visit(Entry::new(&above, folder), Area::Work, 0)?,
                Err(Blocked::Missing(_) | Blocked::NoFolder(_)) => {}
                Err(_) => scanner.scan.blind.push(folder.clone()),
            }
        }
        let (deferred, next) = (scanner.deferred.take().unwrap_or_default(), AtomicUsize::new(0));
        let threads = match (version.listing.tree.len() / ENTRIES_PER_THREAD).min(THREADS_MAX) {
            0 | 1 => 1,
            wanted => wanted.min(std::thread::available_parallelism().map_or(1, usize::from)),
        };
        std::thread::scope(|scope| {
            let help = || {
                let mut helper = new_scanner();
                helper.visit_deferred(&deferred, &next).map(|()| helper)
            };
            let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(help)).collect();
            scanner.visit_deferred(&deferred, &next)?;
            helpers.into_iter().try_for_each(|helper| {
                scanner
                    .merge(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
            })
        })?;
        let Scanner { met, met_changed, mut scan, .. } = scanner;
        let listed = version.listing.tree.keys().zip(met).filter(|(_, is_met)| !is_met);
        let listed =
            listed.map(|(path, _)| path).filter(|path| !version.changed.contains_key(*path));
        let changed = (version.changed.iter())
            .filter(|(path, node)| node.is_some() && !met_changed.contains(path))
            .map(|(path, _)| path);
        let is_hidden = |path: &RawPath| scan.blind.iter().any(|blind| path.is_within(blind));
        scan.gone.extend(listed.chain(changed).filter(|path| !is_hidden(path)).cloned());
        Ok(scan)
    }
}

impl<'a> Scanner<'a> {
    fn visit_deferred(&mut self, deferred: &[(RawPath, Area)], next: &AtomicUsize) -> Result<()> {
        let mut parents = Parents::default();
        while let Some((folder, area)) = deferred.get(next.fetch_add(1, Ordering::Relaxed)) {
            self.path = folder.as_bytes().to_vec();
            match parents.entry(folder) {
                Ok(entry) => self.visit(entry, *area, SHARED_DEPTH)?,
                Err(_) => self.scan.blind.push(folder.clone()),
            }
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.met.iter_mut().zip(other.met).for_each(|(own, is_met)| *own |= is_met);
        self.met_changed.extend(other.met_changed);
        let Scan { found, gone, generated, blind, files, saved_bytes, listing_bytes } = other.scan;
        self.scan.found.extend(found);
        self.scan.gone.extend(gone);
        self.scan.generated.extend(generated);
        self.scan.blind.extend(blind);
        self.scan.files += files;
        self.scan.saved_bytes += saved_bytes;
        self.count(listing_bytes)
    }

    fn count(&mut self, listing_bytes: u64) -> Result<()> {
        self.scan.listing_bytes += listing_bytes;
        if self.scan.listing_bytes > LISTING_BYTES_MAX { Err(Error::TooMany) } else { Ok(()) }
    }

    /// What the copy has at the present path.
    fn meet(&mut self) -> Option<&'a Node> {
        let version = self.version;
        if let Some((path, node)) = version.changed.get_key_value(&self.path[..]) {
            self.met_changed.insert(path);
            return node.as_ref();
        }
        let (position, _, node) = version.listing.tree.get_full(&self.path[..])?;
        self.met[position] = true;
        Some(node)
    }

    fn here(&self) -> RawPath {
        RawPath::from_bytes(&self.path)
    }

    fn visit(&mut self, entry: Entry<'_>, area: Area, depth: usize) -> Result<()> {
        self.count(ENTRY_BYTES + self.path.len() as u64)?;
        let saved = self.meet();
        let saved_file = saved.and_then(Node::file).filter(|file| file.digest.is_some());
        // Only an object has a name this long. The lists and caches beside them do change.
        if let Some(file) = saved_file.filter(|_| area == Area::Objects && entry.name.len() >= 38) {
            self.scan.saved_bytes += file.size;
            return Ok(());
        }
        let node = match entry.glance() {
            Ok(Some(node)) => node,
            Ok(None) => {
                self.scan.gone.extend(saved.map(|_| RawPath::from_bytes(&self.path)));
                return Ok(());
            }
            Err(_) => {
                self.scan.blind.push(self.here());
                return Ok(());
            }
        };
        if node.is_folder() {
            if let Some(deferred) = self.deferred.as_mut().filter(|_| depth == SHARED_DEPTH) {
                deferred.push((RawPath::from_bytes(&self.path), area));
                return Ok(());
            }
            return self.visit_folder(entry, node, saved, area, depth);
        }
        self.scan.files += u64::from(area == Area::Work && !node.is_special());
        if saved.is_some_and(|saved| is_untouched(saved, &node)) {
            self.scan.saved_bytes += saved_file.map_or(0, |file| file.size);
        } else {
            self.scan.found.push((self.here(), node));
        }
        Ok(())
    }

    fn visit_folder(
        &mut self,
        entry: Entry<'_>,
        node: Node,
        saved: Option<&Node>,
        area: Area,
        depth: usize,
    ) -> Result<()> {
        // A folder that has a copy keeps it, or a marker could put any folder out of undo's reach.
        let may_be_generated = area == Area::Work && saved.is_none();
        if may_be_generated && self.generated.includes(&self.here(), || false) {
            self.scan.generated.push(self.here());
            return Ok(());
        }
        let opened = entry.open_folder().and_then(|folder| {
            let names: Vec<_> = disk::names(&folder)?.collect::<io::Result<_>>()?;
            Ok((disk::inode(&rustix::fs::fstat(&folder)?), folder, names))
        });
        if let Ok((inode, _, names)) = &opened {
            let is_marked = || names.iter().any(|name| MARKERS.contains(&&name[..]));
            if *inode == self.own {
                return Ok(());
            } else if may_be_generated && self.generated.includes(&self.here(), is_marked) {
                self.scan.generated.push(self.here());
                return Ok(());
            }
        }
        if !saved.is_some_and(|saved| is_untouched(saved, &node)) {
            self.scan.found.push((self.here(), node));
        }
        let Some((_, folder, names)) = opened.ok().filter(|_| depth < DEPTH_MAX) else {
            self.scan.blind.push(self.here());
            return Ok(());
        };
        let area = match (area, entry.name) {
            (Area::Work, b".git") => Area::Git,
            (Area::Git, b"objects") if self.path.ends_with(b"/.git/objects") => Area::Objects,
            _ => area,
        };
        let length = self.path.len();
        for name in &names {
            self.path.push(b'/');
            self.path.extend(name);
            self.visit(Entry { folder: folder.as_fd(), name }, area, depth + 1)?;
            self.path.truncate(length);
        }
        Ok(())
    }
}

/// Whether an entry is sure to be as its copy has it. For a file that takes a ctime that was
/// already long past when the copy was made, since a write in the same instant would not show.
fn is_untouched(saved: &Node, now: &Node) -> bool {
    let is_same = match (&saved.kind, &now.kind) {
        (Kind::File(saved), Kind::File(now)) => {
            saved.digest.is_some()
                && saved.settled.is_some()
                && (saved.settled, saved.inode, saved.size) == (now.settled, now.inode, now.size)
        }
        (saved, now) => saved == now,
    };
    is_same && (saved.mode, saved.owner) == (now.mode, now.owner)
}
