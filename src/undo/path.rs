//! Absolute paths as bytes, since a file's name need not be text.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

/// An absolute path with no `.`, `..` or empty part. A folder sorts before all that it holds.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct RawPath(Vec<u8>);

impl RawPath {
    /// `path`, if it is absolute, resolved, and not `/`.
    pub(super) fn new(path: &Path) -> Option<Self> {
        let mut parts = path.components();
        parts.next().filter(|first| *first == Component::RootDir)?;
        let mut bytes = Vec::with_capacity(path.as_os_str().len());
        for part in parts {
            let Component::Normal(name) = part else { return None };
            bytes.push(b'/');
            bytes.extend_from_slice(name.as_bytes());
        }
        (!bytes.is_empty()).then_some(Self(bytes))
    }

    pub(super) fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn join(&self, name: &[u8]) -> Self {
        Self([&self.0[..], b"/", name].concat())
    }

    /// A path that was put together from a resolved one and names.
    pub(super) fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }

    /// This path as if `folder` were `/`.
    pub(super) fn under(&self, folder: &Self) -> Self {
        Self([&folder.0[..], &self.0].concat())
    }

    pub(super) fn name(&self) -> &[u8] {
        self.0.rsplit(|byte| *byte == b'/').next().unwrap_or_default()
    }

    /// The folders above it, nearest first, without `/`.
    pub(super) fn ancestors(&self) -> impl DoubleEndedIterator<Item = Self> {
        let ends = (1..self.0.len()).rev().filter(|end| self.0[*end] == b'/');
        ends.map(|end| Self(self.0[..end].to_vec()))
    }

    /// The folder that holds it, unless that is `/`.
    pub(super) fn parent(&self) -> Option<Self> {
        self.ancestors().next()
    }

    /// Whether it is `folder` or lies below it.
    pub(crate) fn is_within(&self, folder: &Self) -> bool {
        self.0
            .strip_prefix(&folder.0[..])
            .is_some_and(|rest| rest.first().is_none_or(|b| *b == b'/'))
    }

    /// The entries of `map` that lie below this path.
    pub(super) fn below<'a, T>(
        &self,
        map: &'a BTreeMap<Self, T>,
    ) -> impl Iterator<Item = (&'a Self, &'a T)> + use<'a, T> {
        // `0` is the byte after `/`.
        map.range(self.join(b"")..Self([&self.0[..], b"0"].concat()))
    }
}

impl Borrow<[u8]> for RawPath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

/// Bytes that are not text are shown as `\xNN`. Nothing else is escaped.
impl fmt::Display for RawPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .utf8_chunks()
            .try_for_each(|chunk| write!(f, "{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> RawPath {
        RawPath::new(Path::new(text)).unwrap()
    }

    #[test]
    fn only_resolved_absolute_paths_are_taken() {
        for text in ["", "/", "a/b", "/a/../b"] {
            assert_eq!(RawPath::new(Path::new(text)), None, "{text}");
        }
        assert_eq!(path("//a/./b/").to_string(), "/a/b");
    }

    #[test]
    fn a_name_that_only_starts_alike_is_not_below() {
        let map =
            BTreeMap::from(["/a", "/a.b", "/a/c", "/a/c/d", "/a0"].map(|text| (path(text), ())));
        let below: Vec<_> = path("/a").below(&map).map(|(path, ())| path.to_string()).collect();
        assert_eq!(below, ["/a/c", "/a/c/d"]);
        assert!(!path("/a.b").is_within(&path("/a")));
    }
}
