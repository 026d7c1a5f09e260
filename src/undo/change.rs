//! What one action, or one undo, did to files.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::disk::{Blocked, Parents, is_gone};
use super::node::{Kind, Node, Tree, alike};
use super::path::RawPath;
use super::save::read_before;
use super::scan::Scan;
use super::store::{Lookup, Name, Notes, Store};
use super::walk::{Extent, LISTING_BYTES_MAX, Roots};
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

impl Before {
    /// The state of `path`, if it is covered.
    pub(super) fn covered(&self, path: &RawPath) -> Option<Option<&Node>> {
        self.roots.covers(path).then(|| self.tree.get(path))
    }
}

impl After {
    /// Compares the disk with `before`.
    pub(crate) fn observe(store: &Store, before: &Before) -> Result<Self> {
        let scan = Scan::of_roots(&before.roots, store.own, 2 * LISTING_BYTES_MAX)?;
        let mut after = Self::default();
        scan.blind.into_iter().for_each(|(path, _)| after.blind.add(path, Extent::Below));
        let mut unseen: BTreeSet<_> = before.tree.keys().collect();
        let mut comparer = Comparer::new(store);
        for (path, node) in scan.found {
            unseen.remove(&path);
            match comparer.difference(&path, before.tree.get(&path), node) {
                Ok(Some(node)) => drop(after.changed.insert(path, Some(node))),
                Ok(None) => {}
                Err(_) if is_gone(&path) => {
                    unseen.extend(before.tree.get_key_value(&path).map(|(path, _)| path))
                }
                Err(_) => after.blind.add(path, Extent::Below),
            }
        }
        for path in after.blind.select(&before.tree) {
            unseen.remove(path);
        }
        after.changed.extend(unseen.into_iter().map(|path| (path.clone(), None)));
        Ok(after)
    }
}

/// Compares what a scan found with a copy, and reads only the files that may differ.
pub(super) struct Comparer {
    parents: Parents,
    /// More than the store could ever keep is not worth reading.
    budget: u64,
}

impl Comparer {
    pub(super) fn new(store: &Store) -> Self {
        Self { parents: Parents::default(), budget: store.config().max_total }
    }

    /// `now` with its digest, unless it is as it `was`.
    pub(crate) fn difference(
        &mut self,
        path: &RawPath,
        was: Option<&Node>,
        mut now: Node,
    ) -> std::result::Result<Option<Node>, Blocked> {
        if let Kind::File(file) = &mut now.kind {
            let old = was.and_then(Node::file).filter(|old| old.size == file.size);
            let untouched = old.filter(|old| {
                old.settled.is_some() && (old.inode, old.settled) == (file.inode, file.settled)
            });
            if let Some(old) = untouched {
                file.digest = old.digest;
            } else if old.is_some_and(|old| old.digest.is_some()) || file.size <= self.budget {
                self.budget = self.budget.saturating_sub(file.size);
                self.parents.entry(path)?.hash(file)?;
            }
        }
        // A later action may write to it under its new name, and undo then has to know this one.
        let files = was.and_then(Node::file).zip(now.file());
        let has_new_name =
            files.is_some_and(|(was, now)| was.inode == now.inode && was.links < now.links);
        Ok((has_new_name || !alike(was, Some(&now))).then_some(now))
    }
}

/// A path's state on both sides of a change.
#[derive(Debug, Clone)]
pub(super) struct Shift {
    pub before: Option<Node>,
    pub after: Option<Node>,
}

/// What going back does to another action's work on the same path, the gravest last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sharing {
    Harmless,
    /// That action changed the path, and what it left there is not known.
    Doubtful,
    /// The state before lacks what that action did.
    Contested,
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
    /// The paths that an action which is not being undone changed at the same time.
    pub shared: BTreeMap<RawPath, Sharing>,
    /// Whether a later action of its trace has no copy, and may have deleted what this one copied.
    pub precedes_loss: bool,
}

impl Change {
    pub(super) fn new(
        Before { roots, mut tree }: Before,
        after: Option<After>,
        notes: Notes,
    ) -> Self {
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
    pub(super) fn read(lookup: &mut Lookup, request_id: RequestId, files: &Value) -> Result<Self> {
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
    pub(crate) fn saved_at(&self, path: &RawPath) -> Option<i64> {
        self.notes.journalled_at.get(path).copied().or(self.notes.began_at)
    }

    /// When `path` was last known to be in its state after the change.
    pub(super) fn left_at(&self, path: &RawPath) -> Option<i64> {
        self.notes.placed_at.get(path).copied().or(self.notes.observed_at)
    }

    /// What was at `path` before, if the change is known to have touched it or may have.
    pub(super) fn before(&self, path: &RawPath) -> Option<Option<&Node>> {
        let known = self.known.get(path).map(|shift| shift.before.as_ref());
        known.or_else(|| self.unknown.as_ref()?.covered(path))
    }

    /// Whether it is only known that `path` changed while the action ran, and not who changed it.
    pub(crate) fn is_unattributed(&self, path: &RawPath) -> bool {
        self.notes.named.as_ref().is_some_and(|named| !named.covers(path))
    }
}

/// When the first of `changes` began, in nanoseconds. No file from before has a later time.
pub(super) fn began_at(changes: &[Change]) -> Option<i64> {
    changes.iter().filter_map(|change| change.notes.began_at).min()
}
