//! Refs that somebody has packed since, as `git gc` does.
//!
//! A ref with no file of its own is wherever `packed-refs` says. So a file that is gone need not be
//! a change, and taking a file away need not undo one.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;

use super::{Reason, Repositories, content, origin, raw, read};
use crate::git::refs::{self, Refs};
use crate::git::{Part, Place};
use crate::platform::lock;
use crate::undo::change::Change;
use crate::undo::disk;
use crate::undo::node::{Digest, FileState, Node};
use crate::undo::path::RawPath;
use crate::undo::rollback::plan::Plan;
use crate::undo::rollback::step::Why;
use crate::undo::store::Lookup;

/// `packed-refs` as a plan leaves it.
struct Packed {
    refs: Refs,
    modified: (i64, i64),
}

impl Repositories {
    /// The digest of a file that says what `packed-refs` does of a ref, if `changes` had no hand
    /// in `packed-refs`.
    pub(super) fn packed_by_others(
        &self,
        repository: &RawPath,
        name: &[u8],
        changes: &[Change],
    ) -> Option<Digest> {
        origin(&repository.join(b"packed-refs"), changes).is_none().then_some(())?;
        let mut notes = lock(&self.notes);
        let packed = notes.packed.entry(repository.clone());
        let packed =
            packed.or_insert_with(|| refs::packed(repository.as_path()).unwrap_or_default());
        packed.get(name).map(|id| file_digest(id))
    }

    /// Leaves the refs whose files would be as they were, while they themselves would not.
    pub(super) fn leave_packed(&self, plan: &mut Plan, lookup: &Lookup, changes: &[Change]) {
        // The files that each ref has been, oldest first, and whether the last of them was removed.
        let mut histories = BTreeMap::<_, (Vec<&FileState>, bool)>::new();
        for (path, shift) in changes.iter().rev().flat_map(|change| &change.known) {
            if matches!(self.part(path), Some(Part::Ref(_))) && plan.is_due(path) {
                let (files, is_removed) = histories.entry(path).or_default();
                files.extend(shift.before.iter().chain(&shift.after).filter_map(Node::file));
                *is_removed = shift.after.is_none();
            }
        }
        let mut by_repository = HashMap::new();
        for (path, (files, is_removed)) in histories {
            let Some(Place { repository, part: Part::Ref(name), .. }) = self.place(path) else {
                continue;
            };
            let repository = raw(repository);
            let packed = by_repository.entry(repository.clone());
            let Some(packed) = packed.or_insert_with(|| Packed::after(plan, lookup, &repository))
            else {
                continue;
            };
            let is_packed_after = |file: Option<&&FileState>| {
                file.is_some_and(|file| packed.modified >= file.modified)
            };
            let found = packed.refs.get(name);
            let is_own =
                |id: &String| files.iter().any(|file| file.digest == Some(file_digest(id)));
            let step = plan.steps.get(path);
            if origin(path, changes).flatten().is_some() {
                // The file that comes back would hide a ref that was made anew since.
                let is_made_anew =
                    found.is_some_and(|id| !is_own(id)) && is_packed_after(files.last());
                if is_removed && is_made_anew && step.is_some() {
                    plan.leave(path, Why::ChangedLater);
                }
            } else if is_packed_after(files.first())
                && (step.is_some() || found.is_some())
                && !is_saved_first(&repository.join(b"packed-refs"), path, changes)
            {
                let log = repository.join(b"logs").join(name);
                let was = logged_value(&log, lookup, changes);
                let is_astray = match &was {
                    Some(was) => was.as_ref() != found,
                    None => found.is_some_and(|id| step.is_none() || is_own(id)),
                };
                if is_astray && !found.is_some_and(is_own) {
                    plan.leave(path, Why::ChangedLater);
                } else if is_astray {
                    plan.leave(path, Why::Git(Reason::Packed { was: was.flatten() }));
                }
            }
        }
    }

    /// Leaves the refs that `changes` may have made, if another had packed those before the copy
    /// of `packed-refs` was taken. That copy would bring them back.
    pub(super) fn leave_packed_meanwhile(
        &self,
        plan: &mut Plan,
        lookup: &Lookup,
        changes: &[Change],
    ) {
        let lists = plan.steps.keys().filter(|path| self.part(path) == Some(Part::PackedRefs));
        for repository in Vec::from_iter(lists.filter_map(RawPath::parent)) {
            let Some(packed) = Packed::after(plan, lookup, &repository) else { continue };
            let was_absent = |path: &RawPath| {
                let first = changes.iter().rev().find(|change| change.before(path).is_some());
                first.is_some_and(|change| {
                    change.before(path) == Some(None)
                        && change.saved_at(path) < Some(disk::joined(packed.modified))
                })
            };
            for name in packed.refs.keys() {
                let path = repository.join(name);
                if was_absent(&path) || was_absent(&repository.join(b"logs").join(name)) {
                    plan.leave(&path, Why::Git(Reason::Packed { was: None }));
                }
            }
        }
    }
}

impl Packed {
    fn after(plan: &Plan, lookup: &Lookup, repository: &RawPath) -> Option<Self> {
        let path = repository.join(b"packed-refs");
        let Some(step) = plan.steps.get(&path) else {
            let now = path.as_path().metadata().ok()?;
            let modified = (now.mtime(), now.mtime_nsec());
            return Some(Self { refs: refs::packed(repository.as_path())?, modified });
        };
        let node = step.to.as_ref()?;
        Some(Self { refs: refs::parse(&content(node, lookup)?), modified: node.file()?.modified })
    }
}

/// Whether `changes` have `packed` as it was no later than when they first changed `path`.
fn is_saved_first(packed: &RawPath, path: &RawPath, changes: &[Change]) -> bool {
    let first = |path| changes.iter().rposition(|change| change.before(path).is_some());
    first(packed) >= first(path)
}

fn file_digest(id: &str) -> Digest {
    blake3::hash(format!("{id}\n").as_bytes()).into()
}

/// Where a ref was before `changes`, if its log tells: at a commit, or nowhere.
fn logged_value(log: &RawPath, lookup: &Lookup, changes: &[Change]) -> Option<Option<String>> {
    let before = origin(log, changes)?.map_or(Some(Vec::new()), |node| content(node, lookup))?;
    // Each line starts with the ref's old value and its new one.
    let value = |line: &[u8], at| {
        Some(refs::object_id(line.split(|byte| *byte == b' ').nth(at)?)?.to_owned())
    };
    let id = match before.trim_ascii_end().rsplit(|byte| *byte == b'\n').next() {
        None | Some([]) => value(&read(log)?, 0)?,
        Some(last) => value(last, 1)?,
    };
    Some(Some(id).filter(|id| id.bytes().any(|digit| digit != b'0')))
}
