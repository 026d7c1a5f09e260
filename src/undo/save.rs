//! The two kinds of copy, as a grant's record names them, and reading either back.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::change::{After, Before};
use super::disk::{self, Entry};
use super::node::{Kind, Node, Tree};
use super::path::RawPath;
use super::store::{Lookup, Name, Notes, Role, Store, Writer};
use super::walk::{Extent, Roots};
use super::{Error, Result};
use crate::approval::RequestId;

/// How a grant's record describes its copy. It holds no content, and no digest of any.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Saved {
    /// A scan of its roots just before the grant, by the number of its snapshot.
    #[serde(alias = "snapshot", alias = "project")]
    Scan(u32),
    /// Its executor saves each path as the command comes to change it.
    Journal,
    /// What stores 1 and 2 made of a scan that found nothing. `folders` may be made, but what is
    /// put in them is not covered.
    #[serde(skip_serializing)]
    Absent { paths: Vec<PathBuf>, folders: Vec<PathBuf> },
}

impl Store {
    /// Removes the copy that `files` describes, because its grant fell through.
    pub fn let_go(&self, request_id: RequestId, files: &Value) -> Result<()> {
        let Ok(Saved::Scan(number)) = Saved::deserialize(files) else { return Ok(()) };
        self.remove(before(request_id, number))?;
        self.remove(project(request_id, number))
    }
}

/// The snapshot of a scan that took in a project. It lasts until the action's change is known.
pub(super) fn project(owner: RequestId, number: u32) -> Name {
    Name { role: Role::Project, ..before(owner, number) }
}

/// The snapshot of any other scan or, with the number 0, of the paths that an action changed.
pub(super) fn before(owner: RequestId, number: u32) -> Name {
    Name { owner, number: number.into(), role: Role::Before }
}

/// The copy that a grant's record describes.
pub(super) fn read_before(
    lookup: &mut Lookup,
    request_id: RequestId,
    files: &Value,
) -> Result<(Before, Notes)> {
    match Saved::deserialize(files).map_err(|_| Error::Missing)? {
        Saved::Scan(number) => match lookup.read_with_notes(before(request_id, number)) {
            Err(Error::Missing) => read_changed(lookup, request_id),
            read => read,
        },
        Saved::Journal => read_changed(lookup, request_id),
        Saved::Absent { paths, folders } => {
            let mut roots = Roots::default();
            for (paths, extent) in [(paths, Extent::Below), (folders, Extent::Itself)] {
                for path in paths {
                    roots.add(RawPath::new(&path).ok_or(Error::Missing)?, extent);
                }
            }
            Ok((Before { roots, tree: Tree::new() }, Notes::default()))
        }
    }
}

/// The state before of just the paths that an action changed.
fn read_changed(lookup: &mut Lookup, request_id: RequestId) -> Result<(Before, Notes)> {
    match lookup.read_with_notes(before(request_id, 0)) {
        // Of a command that changed nothing, only that is stored.
        Err(Error::Missing) => match lookup.read_with_notes::<After>(Name::after(request_id))? {
            (after, notes) if after.changed.is_empty() && after.blind.is_empty() => {
                Ok((Before::default(), notes))
            }
            _ => Err(Error::Missing),
        },
        read => read,
    }
}

/// Gives a file's content to `writer`, and completes the node with all that a restore needs.
pub(super) fn keep(
    writer: &mut Writer<'_>,
    path: &RawPath,
    entry: Entry<'_>,
    mut node: Node,
) -> Result<Node> {
    match &mut node.kind {
        Kind::File(state) => {
            let file = entry.open_file(state).map_err(|cause| Error::unreadable(path, &cause))?;
            let (digest, size) = writer.add_file(path, &file, state.size)?;
            (state.digest, state.size) = (Some(digest), size);
            node.attributes = disk::attributes(&file);
        }
        Kind::Folder => {
            node.attributes = entry.open_folder().map(disk::attributes).unwrap_or_default()
        }
        Kind::Link(_) | Kind::Special(_) => {}
    }
    Ok(node)
}
