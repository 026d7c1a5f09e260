//! Finding what differs between a project and its last copy, by one look at each entry.

use std::collections::HashSet;
use std::io;
use std::os::fd::AsFd;

use super::version::Version;
use crate::undo::disk::{self, Blocked, Entry};
use crate::undo::generated::{Generated, MARKERS};
use crate::undo::node::{Inode, Kind, Node};
use crate::undo::path::RawPath;
use crate::undo::walk::{DEPTH_MAX, ENTRY_BYTES, LISTING_BYTES_MAX};
use crate::undo::{Error, Result};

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
    generated: Generated,
    own: Inode,
    /// The path that is being looked at.
    path: Vec<u8>,
    /// Which entries of the version's listing have been met, and which of its changes.
    met: Vec<bool>,
    met_changed: HashSet<&'a RawPath, foldhash::fast::RandomState>,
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
        let mut scanner = Scanner {
            version,
            generated: Generated::in_project(project.clone()),
            own,
            path: Vec::new(),
            met: vec![false; version.listing.tree.len()],
            met_changed: HashSet::default(),
            scan: Self::default(),
        };
        for folder in folders {
            scanner.path = folder.as_bytes().to_vec();
            match disk::open_parent(folder) {
                Ok(above) => scanner.visit(Entry::new(&above, folder), Area::Work, 0)?,
                Err(Blocked::Missing(_) | Blocked::NoFolder(_)) => {}
                Err(_) => scanner.scan.blind.push(folder.clone()),
            }
        }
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
        self.scan.listing_bytes += ENTRY_BYTES + self.path.len() as u64;
        if self.scan.listing_bytes > LISTING_BYTES_MAX {
            return Err(Error::TooMany);
        }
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
