//! Which steps in a git folder are safe. A repository's state goes back as a whole, or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;

use super::pushed::{Pushes, text};
use super::{GitPath, Part};
use crate::undo::change::Change;
use crate::undo::node::Node;
use crate::undo::path::RawPath;
use crate::undo::rollback::plan::Plan;
use crate::undo::rollback::step::Why;
use crate::undo::store::Lookup;

/// Whether undo has no business with a path that `changes` found to be `before`: a lock, or a new
/// object in a repository that stays.
pub(in crate::undo) fn is_ignored(
    path: &RawPath,
    before: Option<&Node>,
    changes: &[Change],
) -> bool {
    let Some(found) = GitPath::of(path) else { return false };
    let is_made = |change: &Change| change.before(&found.top) == Some(None);
    match found.part {
        Part::Object => before.is_none() && !changes.iter().any(is_made),
        Part::Lock => before.is_some(),
        _ => false,
    }
}

/// Gives up the steps that would lose commits or leave a repository torn. Says if there were any.
pub(in crate::undo) fn apply_rules(plan: &mut Plan, lookup: &Lookup, changes: &[Change]) -> bool {
    let count_before = plan.steps.len();
    leave_packed_since(plan, changes);
    let folders: BTreeSet<_> =
        plan.steps.keys().filter_map(|path| Some(GitPath::of(path)?.folder)).collect();
    for folder in folders.iter().filter(|folder| folder.join(b"refs").as_path().is_dir()) {
        leave_pushed(plan, lookup, folder);
    }
    let mut held = BTreeSet::new();
    let mut held_stashes = BTreeSet::new();
    for path in plan.left.keys() {
        match GitPath::of(path) {
            Some(GitPath { top, part: Part::Stash, .. }) => held_stashes.insert(top),
            Some(GitPath {
                top,
                part: Part::Head | Part::Branch(_) | Part::PackedRefs | Part::Reftable,
                ..
            }) if !path.as_path().is_dir() => held.insert(top),
            None if path.name() == b".git" => held.insert(path.clone()),
            _ => false,
        };
    }
    plan.steps.retain(|path, step| {
        let Some(found) = GitPath::of(path) else { return !held.contains(path) };
        match found.part {
            Part::Object if step.from.is_none() => true,
            Part::Stash if held_stashes.contains(&found.top) => false,
            _ => !held.contains(&found.top) || super::is_setting(path) && step.to.is_some(),
        }
    });
    plan.steps.len() < count_before
}

/// A branch whose file is gone may only have been packed since, and so be far from where it was.
fn leave_packed_since(plan: &mut Plan, changes: &[Change]) {
    for (path, shift) in changes.iter().flat_map(|change| &change.known) {
        let Some(GitPath { folder, part: Part::Branch(name), .. }) = GitPath::of(path) else {
            continue;
        };
        let packed = folder.join(b"packed-refs");
        let (Some(written), Ok(now)) =
            (shift.after.as_ref().and_then(Node::file), packed.as_path().metadata())
        else {
            continue;
        };
        if (now.mtime(), now.mtime_nsec()) >= written.modified
            && !path.as_path().exists()
            && !changes.iter().any(|change| change.known.contains_key(&packed))
            && branches(text(packed.as_path())).contains_key(&*String::from_utf8_lossy(name))
        {
            plan.leave(path, Why::ChangedLater);
        }
    }
}

fn leave_pushed(plan: &mut Plan, lookup: &Lookup, folder: &RawPath) {
    let pushes = Pushes::read(folder.as_path());
    let packed = folder.join(b"packed-refs");
    let now = |path: &RawPath| text(path.as_path());
    let then = |path: &RawPath| match plan.steps.get(path) {
        Some(step) => {
            let digest = step.to.as_ref()?.file()?.digest?;
            Some(String::from_utf8_lossy(&lookup.bytes(&digest).ok()?).into_owned())
        }
        None => now(path),
    };
    let (packed_now, packed_then) = (branches(now(&packed)), branches(then(&packed)));
    let repacked =
        packed_now.iter().filter(|(name, commit)| packed_then.get(*name) != Some(commit));
    let mut moved: BTreeSet<_> = repacked.map(|(name, _)| name.clone()).collect();
    let mut left = Vec::new();
    for (path, _) in folder.below(&plan.steps) {
        let Some(found) = GitPath::of(path).filter(|found| found.folder == *folder) else {
            continue;
        };
        match found.part {
            Part::Branch(name) => drop(moved.insert(String::from_utf8_lossy(name).into_owned())),
            Part::Remote(name) if pushes.set(&String::from_utf8_lossy(name)) => {
                left.push((path.clone(), Why::Pushed));
                left.push((folder.join(b"logs/refs/remotes").join(name), Why::Pushed));
            }
            Part::Reftable => left.push((path.clone(), Why::Reftable)),
            _ => {}
        }
    }
    for name in moved {
        let loose = folder.join(b"refs/heads").join(name.as_bytes());
        let commit_now = now(&loose).or_else(|| packed_now.get(&name).cloned());
        let commit_then = then(&loose).or_else(|| packed_then.get(&name).cloned());
        let commit_then = commit_then.as_deref().map(str::trim);
        if commit_now.is_some_and(|commit| pushes.would_lose(&name, commit.trim(), commit_then)) {
            left.push((loose, Why::Pushed));
        }
    }
    left.into_iter().for_each(|(path, why)| plan.leave(&path, why));
}

/// The branches in the text of `packed-refs`, with their commits.
fn branches(packed: Option<String>) -> BTreeMap<String, String> {
    let lines = packed.iter().flat_map(|text| text.lines());
    let pairs = lines.filter_map(|line| line.split_once(" refs/heads/"));
    pairs.map(|(commit, name)| (name.to_owned(), commit.to_owned())).collect()
}
