//! The places that an action may change, and a bounded walk over what is in them.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::disk::{self, Blocked, Entry};
use super::node::{Inode, Node};
use super::path::RawPath;
use super::{Error, Result};

/// About what the description of an entry takes, besides its path.
pub(super) const ENTRY_BYTES: u64 = 160;
/// The most that the descriptions of one action's entries may take.
pub(super) const LISTING_BYTES_MAX: u64 = 64 << 20;
/// Each level holds a handle open.
pub(super) const DEPTH_MAX: usize = 200;

/// How much of a path is covered. The order of variants is a stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Extent {
    /// The path alone: a folder that may be made, but not what is put into it.
    Itself,
    /// The path and all below it.
    Below,
}

/// The paths that a copy covers, whether they exist or not.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Roots(BTreeMap<RawPath, Extent>);

impl Roots {
    pub fn add(&mut self, path: RawPath, extent: Extent) {
        let known = self.0.entry(path).or_insert(extent);
        *known = extent.max(*known);
    }

    /// Each of these paths alone.
    pub fn each(paths: impl IntoIterator<Item = RawPath>) -> Self {
        Self(paths.into_iter().map(|path| (path, Extent::Itself)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, path: &RawPath) -> bool {
        self.0.contains_key(path)
            || path.ancestors().any(|above| self.0.get(&above) == Some(&Extent::Below))
    }

    /// The roots that no other root covers.
    pub fn iter(&self) -> impl Iterator<Item = (&RawPath, Extent)> {
        let has_trees = self.0.values().any(|extent| *extent == Extent::Below);
        let is_covered = move |path: &RawPath| {
            has_trees && path.ancestors().any(|above| self.0.get(&above) == Some(&Extent::Below))
        };
        self.0
            .iter()
            .filter(move |(path, _)| !is_covered(path))
            .map(|(path, extent)| (path, *extent))
    }

    /// The keys of `map` that are covered.
    pub fn select<'a, T>(
        &'a self,
        map: &'a BTreeMap<RawPath, T>,
    ) -> impl Iterator<Item = &'a RawPath> {
        self.iter().flat_map(|(root, extent)| {
            let below = root.below(map).take_while(move |_| extent == Extent::Below);
            map.get_key_value(root).into_iter().chain(below).map(|(path, _)| path)
        })
    }
}

/// A walk over some roots. It stays out of myclaw's own folder, and follows no link.
pub(super) struct Walk {
    own: Inode,
    listing_bytes_max: u64,
    /// About what the descriptions of the entries so far take.
    pub listing_bytes: u64,
    /// The paths at or below which something could not be seen, and why.
    pub blind: Vec<(RawPath, String)>,
    /// Where myclaw's own folder was met.
    pub own_folder: Option<RawPath>,
}

/// What is done with each entry. An [`Error::Unreadable`] from it leaves that entry unseen.
pub(super) trait Visit: FnMut(&RawPath, Entry<'_>, Node) -> Result<()> {}
impl<T: FnMut(&RawPath, Entry<'_>, Node) -> Result<()>> Visit for T {}

impl Walk {
    pub fn new(own: Inode, listing_bytes_max: u64) -> Self {
        Self { own, listing_bytes_max, listing_bytes: 0, blind: Vec::new(), own_folder: None }
    }

    /// Visits all that exists under `roots`, in the same order each time.
    pub fn run(&mut self, roots: &Roots, visit: &mut impl Visit) -> Result<()> {
        let mut parents = disk::Parents::default();
        for (root, extent) in roots.iter() {
            self.count(root.as_bytes().len())?;
            match parents.entry(root) {
                Ok(entry) => self.entry(root, entry, extent, 0, visit)?,
                Err(Blocked::Missing(_) | Blocked::NoFolder(_)) => {}
                Err(Blocked::Link(above)) if roots.0.contains_key(&above) => {}
                Err(Blocked::Io(cause)) => self.blind.push((root.clone(), disk::cause(&cause))),
                Err(blocked) => self.blind.push((root.clone(), blocked.to_string())),
            }
        }
        Ok(())
    }

    /// Fails unless everything was seen.
    pub fn require_all(&mut self) -> Result<()> {
        self.blind.drain(..).next().map_or(Ok(()), |(path, cause)| {
            Err(Error::Unreadable { path: path.to_string(), cause })
        })
    }

    fn entry(
        &mut self,
        path: &RawPath,
        entry: Entry<'_>,
        extent: Extent,
        depth: usize,
        visit: &mut impl Visit,
    ) -> Result<()> {
        match self.descend(path, entry, extent, depth, visit) {
            Err(Error::Unreadable { cause, .. }) => {
                // What went away since it was listed is simply absent.
                if !matches!(entry.glance(), Ok(None)) {
                    self.blind.push((path.clone(), cause));
                }
                Ok(())
            }
            result => result,
        }
    }

    fn descend(
        &mut self,
        path: &RawPath,
        entry: Entry<'_>,
        extent: Extent,
        depth: usize,
        visit: &mut impl Visit,
    ) -> Result<()> {
        let unreadable = |cause: io::Error| Error::unreadable(path, &cause);
        let Some(node) = entry.glance().map_err(unreadable)? else { return Ok(()) };
        if !node.is_folder() || extent == Extent::Itself {
            return visit(path, entry, node);
        }
        let folder = entry.open_folder();
        let stat = folder.as_ref().ok().and_then(|folder| rustix::fs::fstat(folder).ok());
        if stat.is_some_and(|stat| disk::inode(&stat) == self.own) {
            self.own_folder = Some(path.clone());
            return Ok(());
        }
        visit(path, entry, node)?;
        if depth == DEPTH_MAX {
            return Err(unreadable(io::Error::other("its folders are nested too deeply")));
        }
        let folder = folder.map_err(unreadable)?;
        let mut names = Vec::new();
        for name in disk::names(&folder).map_err(unreadable)? {
            let name = name.map_err(unreadable)?;
            self.count(path.as_bytes().len() + name.len())?;
            names.push(name);
        }
        names.sort_unstable();
        names.iter().try_for_each(|name| {
            let path = path.join(name);
            self.entry(&path, Entry::new(&folder, &path), extent, depth + 1, visit)
        })
    }

    fn count(&mut self, path_bytes: usize) -> Result<()> {
        self.listing_bytes += ENTRY_BYTES + path_bytes as u64;
        if self.listing_bytes > self.listing_bytes_max { Err(Error::TooMany) } else { Ok(()) }
    }
}
