//! Applying a plan: keeping what it replaces, taking its steps, and checking the result.

use std::collections::{BTreeMap, BTreeSet};

use super::past::ended;
use super::plan::Plan;
use super::processes::Family;
use super::step::{Step, Why};
use super::{Applied, Holder, Rollback, check, links, only_copies, restore};
use crate::undo::database;
use crate::undo::disk::{self, Parents};
use crate::undo::node::{Node, alike};
use crate::undo::path::RawPath;
use crate::undo::save::keep;
use crate::undo::store::{Limit, Name, Role, Store, Writer};
use crate::undo::{Error, Result};

/// Each round can open one more level of closed folders.
const ROUNDS_MAX: usize = 32;

impl Rollback {
    /// Restores the files, and compares them with their saved state. On an error no file has been
    /// touched.
    pub fn apply(&mut self, store: &Store) -> Result<()> {
        let stopped = self.stop_holders(store);
        let mut steps = self.round(store)?;
        // A folder that has its mode back can be looked into, where before it could not.
        for _ in 1..ROUNDS_MAX {
            if !self.plan.opens_unreadable() {
                break;
            }
            self.basis.may_overwrite.guessed &= self.basis.may_overwrite.unlisted;
            self.plan = Plan::new(store, &self.lookup, &self.basis);
            let Ok(further) = self.round(store) else { break };
            steps.extend(further);
        }
        let differences = check::differences(&self.plan);
        self.plan.left.extend(differences);
        self.applied = Some(Applied { steps, stopped });
        for name in self.taken_back.iter().flatten().filter(|_| self.plan.left.is_empty()) {
            recast(store, *name, Role::Spent);
        }
        Ok(())
    }

    /// Stops the sender's processes that have files of the plan open, and gives those that ended.
    fn stop_holders(&mut self, store: &Store) -> Vec<Holder> {
        let mut holders = self.plan.holders_to_stop();
        if holders.is_empty() {
            return holders;
        }
        let processes: Vec<_> = holders.iter().map(|holder| holder.process).collect();
        // One that goes on is found again, and is then named like anybody else's.
        let _ = Family::below(&processes).stop();
        holders.retain(|holder| !super::processes::is_running(holder.process));
        // A process writes its files out as it ends, which is no later change of a person's.
        let closed = self.plan.to_stop.keys();
        self.basis.forced =
            closed.clone().flat_map(database::family).chain(closed.cloned()).collect();
        self.basis.open_files = super::OpenFiles::scan(&BTreeSet::new());
        self.replan(store);
        holders
    }

    /// Plans again, with no new step but for the paths that are forced.
    fn replan(&mut self, store: &Store) {
        let agreed = std::mem::replace(&mut self.plan, Plan::new(store, &self.lookup, &self.basis));
        let is_agreed = |step: &&Step| {
            let is_same = |old: &Step| alike(old.from.as_ref(), step.from.as_ref());
            agreed.steps.get(&step.path).is_some_and(is_same)
                || self.basis.forced.contains(&step.path)
        };
        let added = self.plan.steps.values().filter(|step| !is_agreed(step));
        let added: Vec<_> = added.map(|step| step.path.clone()).collect();
        added.iter().for_each(|path| self.plan.leave(path, Why::ChangedLater));
    }

    /// Takes the plan's steps, and gives those that were taken.
    fn round(&mut self, store: &Store) -> Result<Vec<Step>> {
        if self.plan.steps.is_empty() {
            return Ok(Vec::new());
        }
        let (name, mut steps) = self.write_down(store)?;
        let failed = restore::take(&self.lookup, &steps, false);
        self.leave_failed(store, name, &steps, failed);
        recast(store, name, ended(name.role).unwrap_or(name.role));
        steps.retain(|step| self.plan.steps.contains_key(&step.path));
        Ok(steps)
    }

    /// Gives up the steps that failed, and reverses those that must not stand without them.
    fn leave_failed(
        &mut self,
        store: &Store,
        name: Name,
        steps: &[Step],
        failed: BTreeMap<RawPath, Why>,
    ) {
        failed.iter().for_each(|(path, why)| self.plan.leave(path, why.clone()));
        if failed.is_empty() || !self.keep_whole(store) {
            return;
        }
        let torn = steps.iter().filter(|step| {
            !self.plan.steps.contains_key(&step.path) && !failed.contains_key(&step.path)
        });
        let reversed = |step: &Step| Step {
            path: step.path.clone(),
            from: step.to.clone(),
            to: step.from.clone(),
        };
        let back: Vec<_> = torn.map(reversed).collect();
        // Their snapshot has the content that they replaced. Without it, each one fails and is told.
        let _ = self.lookup.read::<Vec<Step>>(name);
        for (path, why) in restore::take(&self.lookup, &back, false) {
            let why = format!("it went back without what belongs with it, and stays so: {why}");
            self.plan.left.insert(path, Why::Failed(why));
        }
    }

    /// Gives up what cannot stand without the steps that failed, and says whether there was any.
    fn keep_whole(&mut self, store: &Store) -> bool {
        let (repositories, plan) = (self.plan.repositories.clone(), &mut self.plan);
        let (links, _) = links::gather(store, &self.basis, &repositories);
        let any = only_copies::leave_stranded(plan, &links, &self.basis)
            | repositories.keep_whole(plan)
            | plan.keep_databases_whole();
        let kept = plan.left.iter().filter(|(_, why)| **why == Why::OnlyCopy);
        let folders: BTreeSet<_> = kept.flat_map(|(path, _)| path.ancestors()).collect();
        let holds_one = |step: &Step| step.removes_folder() && folders.contains(&step.path);
        any | plan.leave_where(|step| holds_one(step).then_some(Why::HoldsOthers))
    }

    /// Stores the steps durably, with the content that they need and the content that they replace.
    fn write_down(&mut self, store: &Store) -> Result<(Name, Vec<Step>)> {
        let mut writer = Writer::new(store, Limit::Promised);
        // This comes first, so that making room for the rest cannot evict it.
        for digest in self.plan.steps.values().filter_map(Step::needed) {
            writer.share_from(&self.lookup, digest)?;
        }
        let (mut steps, mut parents, count) =
            (Vec::new(), Parents::default(), self.plan.steps.len());
        for mut step in self.plan.steps.values().cloned().collect::<Vec<_>>() {
            match keep_displaced(&mut writer, &mut parents, &mut step)? {
                Ok(()) => steps.push(step),
                Err(why) => self.plan.leave(&step.path, why),
            }
        }
        if steps.len() < count {
            self.keep_whole(store);
        }
        steps.retain(|step| self.plan.steps.contains_key(&step.path));
        let earlier = store.owned_by(self.owner)?.into_iter().filter(|name| name.role.is_steps());
        let number = earlier.map(|name| name.number).max().unwrap_or(0) + 1;
        let role = if self.taken_back.is_some() { Role::Redoing } else { Role::Undoing };
        let name = Name { owner: self.owner, number, role };
        writer.notes.began_at = Some(disk::now());
        writer.commit(name, self.requests.clone(), &steps)?;
        Ok((name, steps))
    }
}

impl Plan {
    /// Whether a step changes a path that could not be read, or a folder above one.
    fn opens_unreadable(&self) -> bool {
        let is_changed = |path| self.steps.get(&path).is_some_and(|step| !step.is_passage());
        let mut unreadable = self.left.iter().filter(|(_, why)| matches!(why, Why::Unreadable(_)));
        unreadable.any(|(path, _)| path.ancestors().chain([path.clone()]).any(is_changed))
    }
}

/// The files have been changed by now, so a failure here must not be told as if they had not.
fn recast(store: &Store, name: Name, role: Role) {
    if let Err(error) = store.recast(name, role) {
        tracing::warn!(%error, "cannot mark the steps of an undo as taken");
    }
}

/// Saves what `step` replaces. The outer error is the store's, and the inner one the path's.
fn keep_displaced(
    writer: &mut Writer<'_>,
    parents: &mut Parents,
    step: &mut Step,
) -> Result<std::result::Result<(), Why>> {
    let Some(from) = step.from.clone().filter(|_| !step.is_superficial()) else {
        return Ok(Ok(()));
    };
    let entry = match parents.entry(&step.path) {
        Ok(entry) => entry,
        Err(blocked) => return Ok(Err(blocked.into())),
    };
    match keep(writer, &step.path, entry, from) {
        Ok(kept) if alike(Some(&kept), step.from.as_ref()) => {
            step.from = Some(kept);
            Ok(Ok(()))
        }
        Ok(_) | Err(Error::Unreadable { .. }) => {
            // An executor that reverses its action can get there first.
            let size = step.to.as_ref().and_then(Node::file).map_or(0, |file| file.size);
            let is_back = entry.look(size).is_ok_and(|now| alike(now.as_ref(), step.to.as_ref()));
            Ok(if is_back { Ok(()) } else { Err(Why::ChangedLater) })
        }
        Err(error) => Err(error),
    }
}
