//! Whose change a git index has. Any `git status` replaces the file, be it the command's or the
//! person's, so only what each version stages can tell.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek};

use super::Hasher;
use crate::git::index::{BYTES_MAX, staged};
use crate::undo::disk::Entry;
use crate::undo::node::{Node, alike};
use crate::undo::path::RawPath;

/// Each takes two descriptors.
const FOLLOWED_MAX: usize = 64;

/// One file that has been an index. Git never writes into it again.
#[derive(Debug)]
struct Version {
    node: Node,
    file: File,
}

impl Version {
    fn at(path: &RawPath) -> Option<Self> {
        let node = Entry::at(path).glance().ok()??;
        Some(Self { file: Entry::at(path).open_file(node.file()?).ok()?, node })
    }

    fn is(&self, other: &Self) -> bool {
        alike(Some(&self.node), Some(&other.node))
    }

    fn stages_as(&self, other: &Self, path: &RawPath) -> bool {
        let read = |mut file: &File| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.take(BYTES_MAX).read_to_end(&mut bytes)).ok()?;
            staged(&bytes, path.as_path().parent()?)
        };
        self.is(other) || read(&self.file).is_some_and(|own| read(&other.file) == Some(own))
    }
}

#[derive(Debug)]
struct Followed {
    /// As it was before the command.
    origin: Node,
    /// What the command last found that it had not written itself, and what it has made of that.
    found: Version,
    written: Version,
    /// Whether it had staged something before it found that.
    has_staged: bool,
    /// Whether somebody else has staged something between two of its versions.
    is_shared: bool,
}

/// The indexes that were there before the command, and that it has replaced.
#[derive(Debug, Default)]
pub(super) struct Indexes(HashMap<RawPath, Followed, Hasher>);

impl Indexes {
    /// The file `from` is about to replace the index `to`.
    pub(super) fn note_replacing(&mut self, from: &RawPath, to: &RawPath) {
        let followed = self.0.remove(to);
        let Some((found, written)) = Version::at(to).zip(Version::at(from)) else { return };
        let followed = match followed {
            Some(was) if was.written.is(&found) => Followed { written, ..was },
            Some(was) => {
                let has_staged = was.has_staged || !was.found.stages_as(&was.written, to);
                let is_shared = was.is_shared || !was.written.stages_as(&found, to);
                Followed { origin: was.origin, found, written, has_staged, is_shared }
            }
            None if self.0.len() >= FOLLOWED_MAX => return,
            None => {
                let origin = found.node.clone();
                Followed { origin, found, written, has_staged: false, is_shared: false }
            }
        };
        self.0.insert(to.clone(), followed);
    }

    /// What to count as the command's result at `path`, if somebody else has staged something
    /// there meanwhile. It is the state before if the command itself has staged nothing, and
    /// otherwise one that is gone, so that undo sees a later change.
    pub(super) fn own_result(&mut self, path: &RawPath) -> Option<Node> {
        let Followed { origin, found, written, has_staged, is_shared } = self.0.remove(path)?;
        let is_last = Version::at(path).is_some_and(|now| written.stages_as(&now, path));
        if is_last && !is_shared {
            None
        } else if !has_staged && found.stages_as(&written, path) {
            Some(origin)
        } else {
            Some(if is_shared { found.node } else { written.node })
        }
    }
}
