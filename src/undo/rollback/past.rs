//! The undos whose steps the store still has.

use std::collections::HashMap;

use super::account::{self, FileRow};
use super::restore;
use super::step::Step;
use crate::approval::RequestId;
use crate::undo::change::After;
use crate::undo::git::Repositories;
use crate::undo::node::{Node, alike};
use crate::undo::path::RawPath;
use crate::undo::store::{Lookup, Name, Role, Store};
use crate::undo::{Error, Result, save};

/// An undo that a redo could take back. Several goes in a row at the same actions count as one.
#[derive(Debug, Clone)]
pub struct PastUndo {
    /// The first request of its latest trace.
    pub owner: RequestId,
    /// The actions that it reversed, newest first.
    pub requests: Vec<RequestId>,
    /// The numbers of its snapshots.
    numbers: Vec<u64>,
}

impl PastUndo {
    /// Its snapshots that have not been taken back since, oldest first.
    pub(super) fn snapshots(&self, store: &Store) -> Result<Vec<Name>> {
        let mut names = store.owned_by(self.owner)?;
        names.retain(|name| is_undo(name) && self.numbers.contains(&name.number));
        Ok(names)
    }
}

/// What an undo made of a path.
#[derive(Debug)]
pub(super) struct Restored {
    pub node: Option<Node>,
    /// What it replaced.
    pub replaced: Option<Node>,
    /// Whether it took back one of the actions at hand.
    pub is_own: bool,
}

impl After {
    /// Adds what an undo took back before the action's end was noted. That was its change, and a redo
    /// can bring it again. `saved` gives a path's state before, unless the copy does not cover it.
    pub(in crate::undo) fn add_taken_back<'a>(
        &mut self,
        store: &Store,
        request_id: RequestId,
        saved: impl Fn(&RawPath) -> Option<Option<&'a Node>>,
    ) -> Result<()> {
        // An undo stores an action's change before it takes a step, and few actions have had one.
        if !store.has(save::before(request_id, 0))? {
            return Ok(());
        }
        for (path, undo) in store.restored_since(&[request_id])? {
            let Some(saved) = saved(&path).filter(|_| undo.is_own) else { continue };
            let now = self.changed.get(&path).map_or(saved, Option::as_ref);
            if alike(now, undo.node.as_ref()) && !alike(saved, undo.replaced.as_ref()) {
                self.changed.insert(path, undo.replaced);
            }
        }
        Ok(())
    }
}

impl Store {
    /// What the undos since `requests` began have last made of each path.
    pub(super) fn restored_since(
        &self,
        requests: &[RequestId],
    ) -> Result<HashMap<RawPath, Restored>> {
        let mut restored = HashMap::<_, Restored>::new();
        let mut has_begun = false;
        for name in self.names()? {
            let is_own =
                is_undo(&name) && self.requests_of(name)?.iter().any(|id| requests.contains(id));
            has_begun |= is_own || requests.contains(&name.owner);
            if !has_begun || !is_undo(&name) {
                continue;
            }
            let steps = match Lookup::new(self).read::<Vec<Step>>(name) {
                Err(Error::Missing) => continue,
                steps => steps?,
            };
            for step in steps.into_iter().filter(|step| !step.is_passage()) {
                let is_own = is_own || restored.get(&step.path).is_some_and(|it| it.is_own);
                restored.insert(step.path, Restored { node: step.to, replaced: step.from, is_own });
            }
        }
        Ok(restored)
    }

    /// The undos that a redo could take back, the latest first.
    pub fn past_undos(&self) -> Result<Vec<PastUndo>> {
        let mut undos: Vec<PastUndo> = Vec::new();
        for name in self.names()?.into_iter().rev().filter(is_undo) {
            let requests = self.requests_of(name)?;
            match undos.last_mut() {
                Some(undo) if undo.owner == name.owner && undo.requests == requests => {
                    undo.numbers.push(name.number);
                }
                _ => {
                    undos.push(PastUndo { owner: name.owner, requests, numbers: vec![name.number] })
                }
            }
        }
        Ok(undos)
    }

    /// Finishes each undo or redo of these requests that a crash broke off, and gives what that
    /// changed.
    pub fn resume(&self, requests: &[RequestId]) -> Result<Vec<FileRow>> {
        let mut rows = Vec::new();
        for name in self.names()? {
            let Some(ended) = ended(name.role) else { continue };
            let concerned = [vec![name.owner], self.requests_of(name)?].concat();
            if !concerned.iter().any(|request_id| requests.contains(request_id)) {
                continue;
            }
            let mut lookup = Lookup::new(self);
            match lookup.read::<Vec<Step>>(name) {
                Ok(steps) => {
                    let failed = restore::take(&lookup, &steps, true);
                    let taken = steps.iter().filter(|step| !failed.contains_key(&step.path));
                    let git = Repositories::around(self, steps.iter().map(|step| &step.path));
                    let no_dependencies = Default::default();
                    rows.extend(account::rows(
                        taken,
                        &no_dependencies,
                        &git,
                        |_| None,
                        FileRow::of,
                    ));
                    self.recast(name, ended)?;
                }
                // The crash came before the steps were durable, and so before any was taken.
                Err(Error::Missing) => self.remove(name)?,
                Err(error) => return Err(error),
            }
        }
        Ok(rows)
    }
}

fn is_undo(name: &Name) -> bool {
    matches!(name.role, Role::Undone | Role::Undoing)
}

/// The role of steps that have all been taken, if `role` is that of steps under way.
pub(super) fn ended(role: Role) -> Option<Role> {
    match role {
        Role::Undoing => Some(Role::Undone),
        Role::Redoing => Some(Role::Spent),
        _ => None,
    }
}
