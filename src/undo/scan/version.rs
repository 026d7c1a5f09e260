//! A project at one moment: a listing that many copies share, and what has changed since that.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Scan;
use crate::undo::change::Before;
use crate::undo::disk::Parents;
use crate::undo::node::{Digest, Kind, Node};
use crate::undo::path::RawPath;
use crate::undo::save::keep;
use crate::undo::store::{Lookup, Name, Notes, Store, Writer};
use crate::undo::{Error, Result};

/// With more changes than this and a sixteenth of its entries, a listing is written anew.
const CHANGES_MAX: usize = 256;

/// Every entry of a project. It is stored as an object.
#[derive(Debug)]
pub(super) struct Listing {
    /// Its own object, unless it is the empty listing that a first copy starts from.
    object: Option<Digest>,
    /// The objects that hold its files.
    needs: Vec<Digest>,
    pub tree: IndexMap<RawPath, Node, foldhash::fast::RandomState>,
    lookup: Lookup,
}

#[derive(Debug, Clone)]
pub(super) struct Version {
    pub listing: Arc<Listing>,
    pub changed: BTreeMap<RawPath, Option<Node>>,
    /// The content of what has changed.
    pub lookup: Lookup,
}

/// The body of a `project` or a `baseline` snapshot. Its field order is a stored format.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Stored {
    /// The project, and its git folder where that lies elsewhere.
    pub folders: Vec<RawPath>,
    pub listing: Digest,
    pub changed: BTreeMap<RawPath, Option<Node>>,
    /// The entries that could not be looked into.
    pub blind: Vec<RawPath>,
    /// The action's own targets, which are saved whatever their size and place.
    pub targets: Before,
}

impl Version {
    pub(super) fn empty(store: &Store) -> Self {
        let lookup = Lookup::new(store);
        let listing = Listing {
            object: None,
            needs: Vec::new(),
            tree: IndexMap::default(),
            lookup: lookup.clone(),
        };
        Self { listing: Arc::new(listing), changed: BTreeMap::new(), lookup }
    }

    /// Reads a snapshot. A listing that `at_hand` has for its folders is not read again.
    pub(super) fn read(
        store: &Store,
        name: Name,
        at_hand: impl FnOnce(&[RawPath]) -> Option<Self>,
    ) -> Result<(Self, Stored, Notes)> {
        let mut lookup = Lookup::new(store);
        let (mut stored, notes): (Stored, _) = lookup.read_with_notes(name)?;
        let listing = match at_hand(&stored.folders)
            .filter(|other| other.listing.object == Some(stored.listing))
        {
            Some(other) => other.listing,
            None => {
                let mut lookup = Lookup::new(store);
                let (entries, needs): (Vec<(RawPath, Node)>, _) =
                    lookup.read_object(&stored.listing)?;
                let tree = entries.into_iter().collect();
                Arc::new(Listing { object: Some(stored.listing), needs, tree, lookup })
            }
        };
        Ok((Self { listing, changed: std::mem::take(&mut stored.changed), lookup }, stored, notes))
    }

    pub(super) fn get(&self, path: &RawPath) -> Option<&Node> {
        self.changed.get(path).map_or_else(|| self.listing.tree.get(path), Option::as_ref)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&RawPath, &Node)> {
        let listed = self.listing.tree.iter().filter(|(path, _)| !self.changed.contains_key(*path));
        listed.chain(self.changed.iter().filter_map(|(path, node)| Some((path, node.as_ref()?))))
    }

    /// Where some content of it is.
    pub(super) fn lookup(&self, digest: &Digest) -> &Lookup {
        if self.lookup.has(digest) { &self.lookup } else { &self.listing.lookup }
    }

    /// Gives `writer` all that a snapshot of this version needs, and gives its listing's object.
    pub(super) fn hold(&self, writer: &mut Writer<'_>) -> Result<Digest> {
        let listing = self.listing.object.ok_or(Error::Missing)?;
        self.listing.needs.iter().chain([&listing]).try_for_each(|object| writer.hold(object))?;
        let digests = self.changed.values().filter_map(|node| node.as_ref()?.file()?.digest);
        for digest in digests.filter(|digest| self.lookup.has(digest)) {
            writer.share_from(&self.lookup, &digest)?;
        }
        Ok(listing)
    }

    /// The version that `scan` found, whose new content goes to `writer`. Its lookup is that of
    /// the snapshot which the caller then commits.
    pub(super) fn next(
        &self,
        writer: &mut Writer<'_>,
        scan: Scan,
        is_saved: impl Fn(&RawPath) -> bool,
    ) -> Result<Self> {
        let mut next = self.clone();
        let mut found: BTreeMap<_, _> = scan.found.into_iter().collect();
        let count = self.changed.len() + found.len() + scan.gone.len();
        let is_listed_anew =
            self.listing.object.is_none() || count > CHANGES_MAX + self.listing.tree.len() / 16;
        next.changed.extend(scan.gone.iter().chain(found.keys()).map(|path| (path.clone(), None)));
        let mut parents = Parents::default();
        let mut read = |writer: &mut Writer<'_>, path: &RawPath, node: Node| match parents
            .entry(path)
            .ok()
            .filter(|_| is_saved(path))
        {
            Some(entry) => match keep(writer, path, entry, node.clone()) {
                Err(Error::Unreadable { .. }) => Ok(node),
                kept => kept,
            },
            None => Ok(node),
        };
        if !is_listed_anew {
            next.hold(writer)?;
            for (path, node) in found {
                let node = read(writer, &path, node)?;
                next.changed.insert(path, Some(node));
            }
            let tree = &self.listing.tree;
            next.changed.retain(|path, node| node.as_ref() != tree.get(path));
            return Ok(next);
        }
        // In the order of their paths, the files fall into the same objects as they did before.
        let mut entries: Vec<_> =
            next.entries().map(|(path, node)| (path.clone(), Some(node.clone()))).collect();
        entries.extend(found.keys().map(|path| (path.clone(), None)));
        entries.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        let mut listed = Vec::with_capacity(entries.len());
        for (path, node) in entries {
            if let Some(Kind::File(file)) = node.as_ref().map(|node| &node.kind)
                && let Some(digest) = &file.digest
            {
                writer.copy_from(self.lookup(digest), digest)?;
            }
            let fresh = found.remove(&path).map(|node| read(writer, &path, node)).transpose()?;
            listed.extend(fresh.or(node).map(|node| (path, node)));
        }
        let (object, needs, lookup) = writer.seal(&listed)?;
        let tree = listed.into_iter().collect();
        let listing = Arc::new(Listing { object: Some(object), needs, tree, lookup });
        Ok(Self { listing, changed: BTreeMap::new(), lookup: self.lookup.clone() })
    }

    pub(crate) fn listing_object(&self) -> Result<Digest> {
        self.listing.object.ok_or(Error::Missing)
    }

    /// Whether every byte of it is in the store.
    pub(super) fn is_whole(&self) -> bool {
        let mut objects = HashMap::new();
        let mut digests = self.entries().filter_map(|(_, node)| node.file()?.digest);
        digests.all(|digest| self.lookup(&digest).check_among(&digest, &mut objects).is_ok())
    }
}
