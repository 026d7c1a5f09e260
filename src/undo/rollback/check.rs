//! The check: after restoring, is each path as it was before the first of the changes?
//!
//! It does not ask what the steps were meant to do, and reads the disk anew.

use std::io::ErrorKind;

use super::plan::Plan;
use super::step::Why;
use crate::git::Part;
use crate::undo::disk::{self, Blocked, Parents};
use crate::undo::node::{Node, alike};
use crate::undo::path::RawPath;

/// The paths that are not as they were, besides those that the plan knows to have left.
pub(super) fn differences(plan: &Plan) -> Vec<(RawPath, Why)> {
    let mut parents = Parents::default();
    let is_compared = |path: &RawPath| match plan.repositories.part(path) {
        // Git rewrites these by itself, with no change to what they mean.
        Some(Part::Index | Part::Lock | Part::Bookkeeping) => false,
        // A repository that stays as it is has one row for all of it.
        Some(_) => plan.steps.contains_key(path),
        None => {
            plan.left.is_empty()
                || plan.steps.contains_key(path)
                || !plan.repositories.is_git_folder(path)
        }
    };
    let due = plan.origins.iter().filter(|(path, _)| plan.is_due(path));
    let compare = |(path, origin): (&RawPath, &Option<Node>)| {
        Some((path.clone(), difference(&mut parents, path, origin.as_ref())?))
    };
    let files = due.filter(|(path, _)| is_compared(path)).filter_map(compare);
    files.chain(plan.repositories.check(plan)).collect()
}

fn difference(parents: &mut Parents, path: &RawPath, origin: Option<&Node>) -> Option<Why> {
    let size = origin.and_then(Node::file).map_or(0, |file| file.size);
    let now = match parents.entry(path) {
        Ok(entry) => entry.look(size),
        Err(Blocked::Io(cause)) => Err(cause),
        Err(_) => Ok(None),
    };
    match now {
        Ok(now) if alike(now.as_ref(), origin) => None,
        Ok(Some(now)) if is_closed_like(&now, origin) => None,
        Ok(_) => Some(Why::Differs),
        // A folder above it has got back a mode that shuts its owner out. The path was compared,
        // or written and verified, while the folder was open.
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => None,
        Err(cause) => Some(Why::Unreadable(disk::cause(&cause))),
    }
}

/// Whether a file has got back a mode that forbids reading it, and all else that can be seen. Its
/// digest was verified as it was written.
fn is_closed_like(now: &Node, origin: Option<&Node>) -> bool {
    let outside = |node: &Node| Some((node.file()?.size, node.mode, node.owner));
    now.mode & 0o400 == 0
        && now.file().is_some_and(|file| file.digest.is_none())
        && outside(now) == origin.and_then(outside)
}
