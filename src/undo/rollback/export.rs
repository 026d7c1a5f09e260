//! Writing a trace's saved files into a folder of their own, for a person to pick from.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use rustix::process::{getegid, geteuid};

use super::step::Step;
use super::{Copied, as_change, restore};
use crate::approval::RequestId;
use crate::text::count;
use crate::undo::change::{Change, End};
use crate::undo::node::{Kind, Node};
use crate::undo::path::RawPath;
use crate::undo::store::{Lookup, Store};
use crate::undo::{Error, Result, disk};

/// What an export wrote. No line of it is masked or escaped.
#[derive(Debug, Default)]
pub struct Exported {
    /// A line for each folder that it made.
    pub changes: Vec<String>,
    /// A line for each thing that it could not write, with the reason.
    pub remains: Vec<String>,
}

impl Store {
    /// Makes `folder`, and in it one folder for each of `actions`, oldest first, with the files that
    /// it changed as they were before, and one for each undo or redo with what that replaced.
    pub fn export(&self, owner: RequestId, actions: &[Copied], folder: &Path) -> Result<Exported> {
        let mut account = Exported::default();
        let mut lookup = Lookup::new(self);
        let mut parts = Vec::new();
        for (position, (request_id, files)) in actions.iter().enumerate() {
            let settled = self.settle(*request_id, files, End::Unknown, &BTreeSet::new());
            match settled.and_then(|_| Change::read(&mut lookup, *request_id, files)) {
                Ok(change) => parts.push((format!("before-{}", position + 1), change)),
                Err(error) => account.remains.push(format!("{}: {error}", request_id.short())),
            }
        }
        for name in self.owned_by(owner)?.into_iter().filter(|name| name.role.is_steps()) {
            match lookup.read_with_notes(name) {
                Ok(read) => parts.push((format!("replaced-{}", name.number), as_change(read))),
                Err(error) => account.remains.push(format!("replaced-{}: {error}", name.number)),
            }
        }
        let made =
            DirBuilder::new().mode(0o700).create(folder).and_then(|()| folder.canonicalize());
        let refuse = |cause| Error::Export { path: folder.display().to_string(), cause };
        let top = made.map_err(|cause| refuse(disk::cause(&cause)))?;
        let top = RawPath::new(&top).ok_or_else(|| refuse("it is the root".to_owned()))?;
        for (name, change) in parts {
            let part = top.join(name.as_bytes());
            let steps = steps(&top, &part, change);
            let failed = restore::take(&lookup, &steps, false);
            let files = steps
                .iter()
                .filter(|step| step.needed().is_some() && !failed.contains_key(&step.path));
            if !steps.is_empty() {
                account.changes.push(format!("{part}/ holds {}", count(files.count(), "file")));
            }
            account.remains.extend(failed.iter().map(|(path, why)| format!("{path}: {why}")));
        }
        Ok(account)
    }
}

/// The steps that put the states before `change` under `part`, as the user's own files.
fn steps(top: &RawPath, part: &RawPath, change: Change) -> Vec<Step> {
    let owner = (geteuid().as_raw(), getegid().as_raw());
    let folder = Node { kind: Kind::Folder, mode: 0o700, owner, attributes: Vec::new() };
    let known = change.known.into_iter().filter_map(|(path, shift)| Some((path, shift.before?)));
    let mut nodes = BTreeMap::new();
    for (path, node) in known.chain(change.unknown.into_iter().flat_map(|before| before.tree)) {
        if node.is_special() || node.file().is_some_and(|file| file.digest.is_none()) {
            continue;
        }
        let path = path.under(part);
        for above in path.ancestors().take_while(|above| above != top) {
            nodes.entry(above).or_insert_with(|| folder.clone());
        }
        nodes.insert(path, Node { mode: node.mode & 0o777, owner, ..node });
    }
    nodes.into_iter().map(|(path, node)| Step { path, from: None, to: Some(node) }).collect()
}
