//! The places that an action may change, and the limits of a walk over what is in them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::path::RawPath;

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
    pub(super) fn add(&mut self, path: RawPath, extent: Extent) {
        let known = self.0.entry(path).or_insert(extent);
        *known = extent.max(*known);
    }

    /// Each of these paths alone.
    pub(super) fn each(paths: impl IntoIterator<Item = RawPath>) -> Self {
        Self(paths.into_iter().map(|path| (path, Extent::Itself)).collect())
    }

    /// Drops the roots at and below `folder`.
    pub(crate) fn remove_within(&mut self, folder: &RawPath) {
        self.0.retain(|path, _| !path.is_within(folder));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn covers(&self, path: &RawPath) -> bool {
        self.0.contains_key(path)
            || path.ancestors().any(|above| self.0.get(&above) == Some(&Extent::Below))
    }

    /// The roots that no other root covers.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&RawPath, Extent)> {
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
    pub(super) fn select<'a, T>(
        &'a self,
        map: &'a BTreeMap<RawPath, T>,
    ) -> impl Iterator<Item = &'a RawPath> {
        self.iter().flat_map(|(root, extent)| {
            let below = root.below(map).take_while(move |_| extent == Extent::Below);
            map.get_key_value(root).into_iter().chain(below).map(|(path, _)| path)
        })
    }
}
