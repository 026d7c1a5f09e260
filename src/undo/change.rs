//! What one action, or one undo, did to files.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::node::{Kind, Node, Tree, alike};
use super::path::RawPath;
use super::save::read_before;
use super::store::{Lookup, Name, Notes, Store};
use super::walk::{Extent, LISTING_BYTES_MAX, Roots, Walk};
use super::{Error, Result};
use crate::approval::RequestId;

/// The state of an action's targets before it ran. Its field order is a stored format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Before {
    pub roots: Roots,
    pub tree: Tree,
}

/// When an action ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    /// Just now, so the disk shows what it left.
    Now,
    /// It has not, or nobody said when.
    Unknown,
}

/// How they differed afterwards. Its field order is a stored format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct After {
    pub changed: BTreeMap<RawPath, Option<Node>>,
    /// The places that could not be looked into.
    pub blind: Roots,
}

impl After {
    /// Compares the disk with `before`.
    pub fn observe(store: &Store, before: &Before) -> Result<Self> {
        let mut after = Self::default();
        let mut unseen: BTreeSet<_> = before.tree.keys().collect();
        // More than the store could ever keep is not worth reading.
        let mut budget = store.config().max_total;
        let mut walk = Walk::new(store.own, 2 * LISTING_BYTES_MAX);
        walk.run(&before.roots, &mut |path, entry, mut node| {
            let was = before.tree.get(path);
            if let Kind::File(file) = &mut node.kind {
                let old = was.and_then(Node::file).filter(|old| old.size == file.size);
                let untouched = old.filter(|old| {
                    old.settled.is_some() && (old.inode, old.settled) == (file.inode, file.settled)
                });
                if let Some(old) = untouched {
                    file.digest = old.digest;
                } else if old.is_some() || file.size <= budget {
                    budget = budget.saturating_sub(file.size);
                    entry.hash(file).map_err(|cause| Error::unreadable(path, &cause))?;
                }
            }
            unseen.remove(path);
            if !alike(was, Some(&node)) {
                after.changed.insert(path.clone(), Some(node));
            }
            Ok(())
        })?;
        for (path, _) in walk.blind {
            after.blind.add(path, Extent::Below);
        }
        for path in after.blind.select(&before.tree) {
            unseen.remove(path);
        }
        after.changed.extend(unseen.into_iter().map(|path| (path.clone(), None)));
        Ok(after)
    }
}

/// A path's state on both sides of a change.
#[derive(Debug, Clone)]
pub(super) struct Shift {
    pub before: Option<Node>,
    pub after: Option<Node>,
}

/// One change, as planning needs it.
#[derive(Debug, Clone, Default)]
pub(super) struct Change {
    /// The paths that it is known to have changed.
    pub known: BTreeMap<RawPath, Shift>,
    /// The places where only the state before is known.
    pub unknown: Option<Before>,
    /// The folders that were read-only at the time, with their modes.
    pub closed: Vec<(RawPath, u32)>,
    pub notes: Notes,
    /// The paths that an action of another trace changed at the same time.
    pub contested: BTreeSet<RawPath>,
    /// Whether a later action of its trace has no copy, and may have deleted what this one copied.
    pub precedes_loss: bool,
}

impl Change {
    pub fn new(Before { roots, mut tree }: Before, after: Option<After>, notes: Notes) -> Self {
        let After { changed, blind } =
            after.unwrap_or(After { changed: BTreeMap::new(), blind: roots });
        let closed = (tree.iter())
            .filter(|(_, node)| node.is_folder() && !node.is_open_to_owner())
            .map(|(path, node)| (path.clone(), node.mode))
            .collect();
        let known = changed.into_iter().map(|(path, after)| {
            let before = tree.get(&path).cloned();
            (path, Shift { before, after })
        });
        let known = known.collect();
        let hidden: Vec<_> = blind.select(&tree).cloned().collect();
        let tree = hidden.iter().filter_map(|path| tree.remove_entry(path)).collect();
        let unknown = (blind != Roots::default()).then_some(Before { roots: blind, tree });
        Self { known, unknown, closed, notes, ..Self::default() }
    }

    /// The change of the action whose copy `files` describes.
    pub fn read(lookup: &mut Lookup, request_id: RequestId, files: &Value) -> Result<Self> {
        let (before, mut notes) = read_before(lookup, request_id, files)?;
        let after = match lookup.read_with_notes::<After>(Name::after(request_id)) {
            Ok((after, Notes { observed_at, .. })) => {
                notes.observed_at = observed_at;
                Some(after)
            }
            Err(Error::Missing) => None,
            Err(error) => return Err(error),
        };
        Ok(Self::new(before, after, notes))
    }

    /// When the state of `path` before the change had been read. Of several actions that changed a
    /// path at once, the one with the earliest such time saw none of the others' work.
    pub fn saved_at(&self, path: &RawPath) -> Option<i64> {
        self.notes.journalled_at.get(path).copied().or(self.notes.scanned_at)
    }

    /// What was at `path` before, if the change is known to have touched it or may have.
    pub fn before(&self, path: &RawPath) -> Option<Option<&Node>> {
        let known = self.known.get(path).map(|shift| shift.before.as_ref());
        let unknown = self.unknown.as_ref().filter(|before| before.roots.covers(path));
        known.or(unknown.map(|before| before.tree.get(path)))
    }

    /// Whether it is only known that `path` changed while the action ran, and not who changed it.
    pub fn is_unattributed(&self, path: &RawPath) -> bool {
        self.notes.named.as_ref().is_some_and(|named| !named.covers(path))
    }
}
