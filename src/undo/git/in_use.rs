//! Whether somebody has gone on working with a repository, so that its state must not go back, and
//! which files of its work trees then stay with it.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;

use super::rules::is_removed;
use super::{Reason, Repositories, content, origin, raw, read};
use crate::git::{self, Part};
use crate::undo::change::{Change, Shift};
use crate::undo::disk::{self, Entry, SECOND};
use crate::undo::node::{FileState, Node, alike};
use crate::undo::path::RawPath;
use crate::undo::rollback::plan::Plan;
use crate::undo::rollback::step::Why;
use crate::undo::store::Lookup;

impl Repositories {
    /// A path that shows a repository to be in use, and what it shows.
    pub(super) fn sign_of_use(
        &self,
        plan: &Plan,
        lookup: &Lookup,
        repository: &RawPath,
        changes: &[Change],
    ) -> Option<(RawPath, Reason)> {
        self.steps_in(plan, repository).find_map(|(place, step)| {
            let folder = raw(place.folder);
            let lock = RawPath::from_bytes(&[step.path.as_bytes(), b".lock"].concat());
            let is_locked = || lock.as_path().exists() && !plan.steps.contains_key(&lock);
            // A worktree whose files were never saved stays, and so needs its record.
            let keeps_tree = || {
                let tree = git::linked_tree(place.folder).filter(|_| step.to.is_none());
                tree.is_some_and(|tree| !is_removed(plan, &raw(&tree).join(b".git")))
            };
            let is_checked_out = || {
                let head = step.to.as_ref().and_then(|node| content(node, lookup));
                let mut others =
                    git::worktree_folders(place.repository).map(|it| raw(&it.join("HEAD")));
                // In a reftable, every `HEAD` file names the branch `.invalid`.
                head.filter(|head| head.starts_with(b"ref: ") && !head.ends_with(b".invalid\n"))
                    .is_some_and(|head| {
                        others.any(|other| {
                            !plan.steps.contains_key(&other)
                                && other.as_path().with_file_name("index").exists()
                                && read(&other).as_ref() == Some(&head)
                        })
                    })
            };
            let reason = match place.part {
                Part::Object | Part::Cache | Part::Lock | Part::Other => return None,
                _ if is_locked() => Reason::Locked,
                Part::Head | Part::Ref(_) | Part::Reftable
                    if was_written_late(&step.path, changes) =>
                {
                    Reason::WrittenLate
                }
                Part::Head | Part::Index if has_moved_since(plan, &folder, changes) => {
                    Reason::InUse
                }
                Part::Head if keeps_tree() => Reason::InUse,
                Part::Head if is_checked_out() => Reason::CheckedOut,
                _ => return None,
            };
            Some((step.path.clone(), reason))
        })
    }

    /// A work tree that `changes` made goes with its repository's state, or both stay. This adds
    /// to `held` the repositories that stay for that.
    pub(super) fn keep_new_trees_whole(
        &self,
        plan: &mut Plan,
        held: &mut BTreeSet<RawPath>,
        changes: &[Change],
    ) {
        let entries = changes.iter().flat_map(|change| change.known.keys());
        for entry in entries.filter(|path| path.name() == b".git") {
            let tree = entry.parent().filter(|tree| origin(tree, changes) == Some(None));
            let folder = git::pointed_to(entry.as_path());
            let repository = folder.and_then(|folder| self.whole_of(&raw(&folder)));
            let Some((tree, repository)) = tree.zip(repository) else { continue };
            if !held.contains(&repository) && !plan.left.contains_key(&tree) {
                continue;
            }
            // The commits of the repository above a submodule name it.
            held.extend(self.place(&repository).map(|outer| raw(outer.repository)));
            held.insert(repository);
            plan.steps.retain(|path, _| !path.is_within(&tree));
            plan.origins.retain(|path, _| !path.is_within(&tree));
            plan.left.retain(|path, why| !path.is_within(&tree) || *why != Why::HoldsOthers);
            plan.left.entry(tree).or_insert(Why::Git(Reason::TreeStays));
        }
    }

    /// The repositories into which `changes` put the earlier content of a file that cannot get it
    /// back. A stash or a commit of theirs is then all that is left of that work.
    pub(super) fn holding_only_copies(
        &self,
        plan: &Plan,
        lookup: &Lookup,
        changes: &[Change],
    ) -> BTreeSet<RawPath> {
        let left = plan.left.iter().filter(|(_, why)| **why == Why::ChangedLater);
        let work = Vec::from_iter(left.filter(|(path, _)| self.part(path).is_none()));
        let mut objects = HashMap::new();
        for path in changes.iter().filter(|_| !work.is_empty()).flat_map(|it| it.known.keys()) {
            if let Some(place) = self.place(path).filter(|place| place.part == Part::Object)
                && let Some(folder) = path.parent().filter(|_| origin(path, changes) == Some(None))
            {
                objects.insert([folder.name(), path.name()].concat(), raw(place.repository));
            }
        }
        let work = work.into_iter().filter(|_| !objects.is_empty());
        let earlier = work.filter_map(|(path, _)| content(origin(path, changes)??, lookup));
        let ids = earlier.flat_map(|bytes| git::index::blob_ids(&bytes));
        ids.filter_map(|id| objects.get(hex::encode(id).as_bytes()).cloned()).collect()
    }

    /// Where a stash cannot come back, the files that it was applied to are all that is left of it.
    pub(super) fn keep_applied_stashes(&self, plan: &mut Plan, changes: &[Change]) {
        let is_lost = |(path, why): &(&RawPath, &Why)| {
            **why == Why::Git(Reason::Pruned)
                && path.name().to_ascii_lowercase().ends_with(b"stash")
        };
        let mut lost: Vec<_> = plan.left.iter().filter(is_lost).map(|(it, _)| it.clone()).collect();
        // Its log is the list of stashes.
        let size = |node: Option<&Node>| node.and_then(Node::file).map_or(0, |file| file.size);
        for (log, shift) in changes.iter().flat_map(|change| &change.known) {
            let was = || origin(log, changes).flatten();
            if self.part(log) == Some(Part::Stashes)
                && size(shift.after.as_ref()) < size(shift.before.as_ref()).min(size(was()))
                && !plan.steps.contains_key(log)
                && !Entry::at(log).look(u64::MAX).is_ok_and(|now| alike(now.as_ref(), was()))
                && plan.origins.contains_key(log)
            {
                lost.push(log.clone());
            }
        }
        let is_of_stash = |path| lost.contains(path) || self.part(path) == Some(Part::Reftable);
        let applying =
            changes.iter().filter(|it| !lost.is_empty() && it.known.keys().any(is_of_stash));
        for path in applying.flat_map(|change| change.known.keys()) {
            let is_replaced = plan.steps.get(path).is_some_and(|step| step.displaced().is_some());
            if is_replaced && self.part(path).is_none() {
                plan.leave(path, Why::Git(Reason::StashOnlyHere));
            }
        }
    }

    /// Where a merge or a rebase that `changes` began stays in progress, its files stay with it.
    /// Finishing it would otherwise drop what it had brought in.
    pub(super) fn keep_merges_whole(
        &self,
        plan: &mut Plan,
        held: &BTreeSet<RawPath>,
        changes: &[Change],
    ) {
        const SIGNS: [&[u8]; 5] =
            [b"MERGE_HEAD", b"CHERRY_PICK_HEAD", b"REVERT_HEAD", b"rebase-merge", b"rebase-apply"];
        let stays_in_progress = |path: &RawPath| {
            SIGNS.contains(&path.name())
                && self.place(path).is_some_and(|place| held.contains(&raw(place.repository)))
                && origin(path, changes) == Some(None)
                && !disk::is_gone(path)
        };
        let merging = changes.iter().filter(|change| change.known.keys().any(stays_in_progress));
        for path in merging.flat_map(|change| change.known.keys()) {
            if plan.steps.contains_key(path) && self.part(path).is_none() {
                plan.leave(path, Why::Git(Reason::InProgress));
            }
        }
    }

    /// Whether `changes` only refreshed the times in an index, as `git status` does.
    pub(super) fn is_only_refreshed(
        &self,
        index: &RawPath,
        lookup: &Lookup,
        changes: &[Change],
    ) -> bool {
        changes.iter().filter(|change| change.before(index).is_some()).all(|change| {
            change.known.get(index).is_some_and(|shift| {
                let states = shift.before.iter().chain(&shift.after);
                let meanings = self.meanings(index, None, states, lookup, changes);
                meanings.same(shift.before.as_ref(), shift.after.as_ref())
            })
        })
    }
}

/// Whether a file was written after a command's end, while processes that it had left kept its
/// journal open. Git itself leaves one after a commit, and the next commit may be the person's.
fn was_written_late(path: &RawPath, changes: &[Change]) -> bool {
    changes.iter().any(|change| {
        let is_file = |shift: &Shift| shift.after.as_ref().and_then(Node::file).is_some();
        !change.notes.journalled_at.is_empty()
            && change.is_unattributed(path)
            && change.known.get(path).is_some_and(is_file)
    })
}

/// Whether the log of a worktree's `HEAD` has gained an entry since `changes`.
fn has_moved_since(plan: &Plan, folder: &RawPath, changes: &[Change]) -> bool {
    let log = folder.join(b"logs/HEAD");
    let left_as = |path: &RawPath| -> Option<&FileState> {
        changes
            .iter()
            .find_map(|change| change.known.get(path))?
            .after
            .as_ref()
            .and_then(Node::file)
    };
    let Some(now) = log.as_path().metadata().ok().filter(|_| !plan.steps.contains_key(&log)) else {
        return false;
    };
    if let Some(then) = left_as(&log) {
        return now.len() > then.size;
    }
    // `git gc` rewrites a log without adding to it, so the time of its last entry counts too.
    let last_entry_seconds = || {
        let text = String::from_utf8_lossy(&read(&log)?).into_owned();
        text.lines().last()?.split('\t').next()?.rsplit(' ').nth(1)?.parse::<i64>().ok()
    };
    // What an undo wrote is on record with the time that it had when it was saved.
    let written_at = |name: &[u8]| {
        let path = folder.join(name);
        let change = changes.iter().find(|change| change.known.contains_key(&path))?;
        Some(disk::joined(left_as(&path)?.modified)).max(change.notes.began_at)
    };
    written_at(b"index").max(written_at(b"HEAD")).is_some_and(|then| {
        disk::joined((now.mtime(), now.mtime_nsec())) > then
            && last_entry_seconds() > Some(then / SECOND)
    })
}
