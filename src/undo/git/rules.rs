//! Which steps in a git folder are safe. A repository's state goes back as a whole, or not at all.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{GIT_TIME_MAX, Notes, Reason, Repositories, content, is_made, origin, raw, read};
use crate::git::{self, Git, Part, Place, Setting};
use crate::platform::lock;
use crate::undo::change::Change;
use crate::undo::disk;
use crate::undo::node::{Kind, Node, is_folder};
use crate::undo::path::RawPath;
use crate::undo::rollback::plan::Plan;
use crate::undo::rollback::step::{Step, Why};
use crate::undo::store::Lookup;

/// The settings that say how the other files of a git folder are to be read.
const FORMAT_SETTINGS: [&str; 4] =
    ["core.repositoryformatversion", "core.bare", "core.worktree", "extensions."];

impl Repositories {
    /// Gives up the steps that would lose commits or leave a repository damaged, and says whether
    /// it changed anything. It has to be called again after any other change to the plan.
    pub(crate) fn apply_rules(&self, plan: &mut Plan, lookup: &Lookup, changes: &[Change]) -> bool {
        let mut notes = lock(&self.notes);
        let Notes { git, held, approved, .. } = &mut *notes;
        let state_before = (plan.steps.len(), plan.left.len(), held.len());
        self.leave_packed(plan, lookup, changes);
        self.leave_packed_meanwhile(plan, lookup, changes);
        plan.left.retain(|path, _| {
            self.part(path) != Some(Part::Index) || !self.is_only_refreshed(path, lookup, changes)
        });
        held.extend(self.must_stay(plan, changes));
        for repository in self.holding_only_copies(plan, lookup, changes) {
            let refs = self.steps_in(plan, &repository);
            let refs =
                refs.filter(|(place, _)| matches!(place.part, Part::Ref(_) | Part::Reftable));
            for path in Vec::from_iter(refs.map(|(_, step)| step.path.clone())) {
                plan.leave(&path, Why::Git(Reason::OnlyCopy));
                held.insert(repository.clone());
            }
        }
        let paths = plan.steps.keys().filter_map(|path| self.place(path));
        let repositories: BTreeSet<_> = paths.map(|place| raw(place.repository)).collect();
        for repository in &repositories {
            self.leave_caches(plan, repository);
            // One that is gone has nothing to lose, so as much of it comes back as can.
            if !is_present(repository) {
                held.remove(repository);
                continue;
            }
            keep_stash_whole(plan, repository);
            // The commits of a repository that stays may name those of its submodules.
            if repository.ancestors().any(|outer| held.contains(&outer)) {
                held.insert(repository.clone());
            }
            if held.contains(repository) {
                continue;
            }
            if let Some((path, reason)) = self.sign_of_use(plan, lookup, repository, changes) {
                plan.leave(&path, Why::Git(reason));
                held.insert(repository.clone());
            } else {
                let git = git.get_or_insert_with(|| Git::new(&self.private, GIT_TIME_MAX));
                if !self.try_out(git, plan, lookup, changes, repository, approved) {
                    held.insert(repository.clone());
                }
            }
        }
        self.keep_new_trees_whole(plan, held, changes);
        self.keep_applied_stashes(plan, changes);
        self.keep_merges_whole(plan, held, changes);
        held.retain(is_present);
        for repository in held.iter() {
            approved.remove(repository);
            self.hold(plan, lookup, repository, changes);
        }
        // What git keeps for itself is not worth a person's attention.
        plan.left.retain(|path, why| match self.part(path) {
            Some(Part::Bookkeeping) if is_lost_log(path, changes) => true,
            Some(Part::Bookkeeping | Part::Lock | Part::Cache) => *why == Why::Git(Reason::Locked),
            Some(Part::Object) if *why == Why::ChangedLater => false,
            Some(_) if *why == Why::HoldsOthers => {
                origin(path, changes).flatten().is_some() || self.whole_of(path).is_some()
            }
            _ => true,
        });
        let has_changed = state_before != (plan.steps.len(), plan.left.len(), held.len());
        self.make_missing_folders(plan) || has_changed
    }

    /// Gives up the steps that must not stand without those that have failed since the plan was
    /// made. Says whether there were any.
    pub(crate) fn keep_whole(&self, plan: &mut Plan) -> bool {
        let count_before = plan.steps.len();
        lock(&self.notes).approved.retain(|repository, approval| {
            let has_failed = |path: &RawPath| {
                let is_needed = !matches!(self.part(path), Some(Part::Index | Part::Bookkeeping));
                is_needed && !plan.steps.contains_key(path) && !path.as_path().is_dir()
            };
            let is_torn = approval.steps.iter().any(has_failed);
            if is_torn {
                self.drop_steps(plan, repository, |place, step| {
                    step.to.is_none() || place.part != Part::Object && !is_folder(step.to.as_ref())
                });
            }
            !is_torn
        });
        plan.steps.len() < count_before
    }

    /// The repositories that cannot go back as a whole, by what the plan has already left.
    fn must_stay(&self, plan: &mut Plan, changes: &[Change]) -> BTreeSet<RawPath> {
        let mut held = BTreeSet::new();
        let mut is_something_lost = changes.iter().any(|change| change.precedes_loss);
        for (path, why) in &plan.left {
            is_something_lost |= matches!(why, Why::NeverSaved | Why::Missing);
            held.extend(self.whole_of(path));
            // A `.git` that stays has to lead somewhere.
            let target =
                (path.name() == b".git").then(|| git::pointed_to(path.as_path())).flatten();
            let removed =
                target.map(|target| raw(&target)).filter(|target| is_removed(plan, target));
            held.extend(removed.and_then(|target| self.whole_of(&target)));
            let Some(Place { repository, part, .. }) = self.place(path) else { continue };
            let is_state = match part {
                Part::Head | Part::Index | Part::PackedRefs | Part::Reftable => true,
                Part::Setting => path.name() == b"config",
                Part::Ref(name) => name.starts_with(b"refs/heads/"),
                _ => false,
            };
            if is_state && !path.as_path().is_dir() {
                held.insert(raw(repository));
            }
            is_something_lost |= !is_present(&raw(repository));
        }
        if is_something_lost {
            // It may have been moved or committed into a repository that is about to be removed.
            let heads = plan.steps.values().filter(|step| step.to.is_none());
            let heads = heads.filter_map(|step| self.place(&step.path));
            let whole =
                heads.filter(|place| place.part == Part::Head && place.folder == place.repository);
            for repository in Vec::from_iter(whole.map(|place| raw(place.repository))) {
                plan.leave(&repository, Why::Git(Reason::OnlyCopy));
                held.insert(repository);
            }
        }
        held
    }

    /// The repository that cannot do without `path`, if that is its git folder, a linked
    /// worktree's, or one of the folders by which git tells those.
    pub(super) fn whole_of(&self, path: &RawPath) -> Option<RawPath> {
        let head = match path.name() {
            b"objects" | b"refs" => path.parent()?.join(b"HEAD"),
            _ => path.join(b"HEAD"),
        };
        let place = self.place(&head).filter(|place| place.part == Part::Head)?;
        Some(raw(place.repository))
    }

    /// An old cache may name objects that are gone, and the present one suits the objects, since
    /// none is removed. So caches go back only with all the objects, or with overwritten ones.
    fn leave_caches(&self, plan: &mut Plan, repository: &RawPath) {
        let objects = repository.join(b"objects");
        let is_overwritten = |(path, step): (&RawPath, &Step)| {
            step.displaced().is_some() && self.part(path) == Some(Part::Object)
        };
        let is_whole = plan.steps.get(&objects).is_some_and(|step| !step.is_superficial());
        if !is_whole && !objects.below(&plan.steps).any(is_overwritten) {
            self.drop_steps(plan, repository, |place, step| {
                place.part == Part::Cache && !is_folder(step.to.as_ref())
            });
        }
    }

    /// Keeps a repository's state as it is. Objects, hooks and `info` still go back.
    fn hold(&self, plan: &mut Plan, lookup: &Lookup, repository: &RawPath, changes: &[Change]) {
        let is_new = is_made(repository, changes);
        let folders = ["objects", "hooks", "info"].map(|name| repository.join(name.as_bytes()));
        self.drop_steps(plan, repository, |place, step| match place.part {
            Part::Object => step.to.is_none(),
            Part::Setting => {
                is_new
                    || place.folder != place.repository
                    || step.path.name().starts_with(b"config")
            }
            _ => !folders.contains(&step.path) || step.to.is_none(),
        });
        plan.steps.remove(repository);
        // A `.git` must neither stop leading to it, nor lead to a worktree's folder that stays gone.
        plan.steps.retain(|path, step| {
            if path.name() != b".git" {
                return true;
            }
            let is_inside = |target: &Path| target.starts_with(repository.as_path());
            let text = step.to.as_ref().and_then(|node| content(node, lookup));
            let then = text.and_then(|text| git::pointer_target(path.as_path(), &text));
            let is_missing = |target: &Path| !target.exists() && is_inside(target);
            !git::pointed_to(path.as_path()).is_some_and(|now| is_inside(&now))
                && !then.is_some_and(|then| is_missing(&then))
        });
    }

    /// Drops some of the steps in a repository, but none in its submodules.
    pub(super) fn drop_steps(
        &self,
        plan: &mut Plan,
        repository: &RawPath,
        is_dropped: impl Fn(Place<'_>, &Step) -> bool,
    ) {
        let dropped =
            self.steps_in(plan, repository).filter(|(place, step)| is_dropped(*place, step));
        for path in Vec::from_iter(dropped.map(|(_, step)| step.path.clone())) {
            plan.steps.remove(&path);
        }
    }

    /// The steps in a repository, without those in its submodules.
    pub(super) fn steps_in<'p>(
        &'p self,
        plan: &'p Plan,
        repository: &'p RawPath,
    ) -> impl Iterator<Item = (Place<'p>, &'p Step)> {
        let steps = repository.below(&plan.steps);
        let steps = steps.filter_map(|(path, step)| Some((self.place(path)?, step)));
        steps.filter(|(place, _)| place.repository == repository.as_path())
    }

    /// Git removes the folders of refs and objects when they are empty, and makes them as needed.
    /// Says whether any was missing.
    fn make_missing_folders(&self, plan: &mut Plan) -> bool {
        let is_due = |step: &&Step| {
            step.from.is_none()
                && step.to.is_some()
                && matches!(self.part(&step.path), Some(Part::Ref(_) | Part::Object))
        };
        let mut made = Vec::new();
        for step in plan.steps.values().filter(is_due) {
            let mut missing = Vec::new();
            for folder in step.path.ancestors() {
                if plan.steps.contains_key(&folder) || plan.left.contains_key(&folder) {
                    break;
                }
                match folder.as_path().symlink_metadata() {
                    Ok(found) if found.is_dir() => {
                        let (mode, owner) = (found.mode() & 0o7777, (found.uid(), found.gid()));
                        let to = Node { kind: Kind::Folder, mode, owner, attributes: Vec::new() };
                        made.extend(missing.into_iter().map(|path| (path, to.clone())));
                        break;
                    }
                    Err(_) if matches!(self.part(&folder), Some(Part::Ref(_) | Part::Object)) => {
                        missing.push(folder);
                    }
                    _ => break,
                }
            }
        }
        let any = !made.is_empty();
        for (path, to) in made {
            plan.steps.insert(path.clone(), Step { path, from: None, to: Some(to) });
        }
        any
    }
}

/// Whether there is a repository at this git folder now, be it a damaged one.
pub(super) fn is_present(repository: &RawPath) -> bool {
    let is_folder = repository.as_path().symlink_metadata().is_ok_and(|found| found.is_dir());
    is_folder && repository.join(b"objects").as_path().exists()
}

pub(super) fn is_removed(plan: &Plan, path: &RawPath) -> bool {
    plan.steps.get(path).is_some_and(|step| step.to.is_none() || step.removes_folder())
}

/// Whether `path` is a log that was there before `changes`, which removed it, and is still gone.
fn is_lost_log(path: &RawPath, changes: &[Change]) -> bool {
    let is_removal =
        |change: &Change| change.known.get(path).is_some_and(|shift| shift.after.is_none());
    path.ancestors().any(|above| above.name() == b"logs")
        && origin(path, changes).flatten().is_some()
        && changes.iter().any(is_removal)
        && disk::is_gone(path)
}

/// The newest stash is a ref, and the others are its log.
fn keep_stash_whole(plan: &mut Plan, repository: &RawPath) {
    let halves = [&b"refs/stash"[..], b"logs/refs/stash"].map(|inner| repository.join(inner));
    if let Some(why) = halves.iter().find_map(|half| plan.left.get(half)).cloned() {
        halves.iter().for_each(|half| plan.leave(half, why.clone()));
    }
}

/// Whether the plan changes the settings that say how a repository is to be read.
pub(super) fn changes_format(plan: &Plan, lookup: &Lookup, repository: &RawPath) -> bool {
    let format = |text: Option<Vec<u8>>| {
        let mut settings = Setting::parse(&text?)?;
        settings.retain(|setting| FORMAT_SETTINGS.iter().any(|key| setting.key.starts_with(key)));
        Some(settings)
    };
    plan.steps.get(&repository.join(b"config")).is_some_and(|step| {
        format(read(&step.path)) != format(step.to.as_ref().and_then(|node| content(node, lookup)))
    })
}
