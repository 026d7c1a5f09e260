//! The undo or the redo of one trace's files: planning it, keeping what it replaces, and doing it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::change::{Change, Shift};
use super::disk::{self, Entry};
use super::node::{Node, alike};
use super::plan::Plan;
use super::save::{keep, read_before};
use super::step::{Step, Why};
use super::store::{Name, Role, Shelf, Store, Writer};
use super::{Error, Result, restore};
use crate::approval::RequestId;

/// Each round can open one more level of closed folders.
const ROUNDS_MAX: usize = 32;

/// An action that has a copy, and how its grant's record describes that.
pub type Copied = (RequestId, Value);

/// What was or would be done to files. No line of it is masked or escaped.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Account {
    /// A line for each path that changes.
    pub changes: Vec<String>,
    /// A line for each path that is not as it was, with the reason.
    pub remains: Vec<String>,
    /// How many of those only wait for a person's yes.
    pub unconfirmed: usize,
}

/// A planned undo or redo. Only one at a time may be carried out.
#[derive(Debug)]
pub struct Reversal {
    /// The first request of the trace, which its steps are stored under.
    owner: RequestId,
    requests: Vec<RequestId>,
    /// For a redo, the undos that it takes back.
    taken_back: Option<Vec<Name>>,
    shelf: Shelf,
    changes: Vec<Change>,
    plan: Plan,
    /// The actions whose copies are missing or damaged.
    pub missing: Vec<RequestId>,
}

impl Reversal {
    /// Plans the undo of `actions`, newest first, in the trace whose first request is `owner`.
    /// With `may_guess` it includes paths whose state after an action is unknown.
    pub fn undo(
        store: &Store,
        owner: RequestId,
        actions: &[Copied],
        may_guess: bool,
    ) -> Result<Self> {
        let mut shelf = Shelf::new(store);
        let (mut changes, mut missing) = (Vec::new(), Vec::new());
        for (request_id, files) in actions {
            match read_change(&mut shelf, *request_id, files) {
                Ok(change) => changes.push(change),
                Err(Error::Missing) => missing.push(*request_id),
                Err(error) => return Err(error),
            }
        }
        let plan = Plan::new(store, &shelf, &changes, may_guess);
        let requests = actions.iter().map(|(request_id, _)| *request_id).collect();
        Ok(Self { owner, requests, taken_back: None, shelf, changes, plan, missing })
    }

    /// Plans putting back what the undos of a trace with these `requests` replaced. It is `None`
    /// if the store has nothing of the kind.
    pub fn redo(store: &Store, owner: RequestId, requests: Vec<RequestId>) -> Result<Option<Self>> {
        let mut undos = store.owned_by(owner)?;
        undos.retain(|name| matches!(name.role, Role::Undone | Role::Undoing));
        if undos.is_empty() {
            return Ok(None);
        }
        let mut shelf = Shelf::new(store);
        let changes = undos.iter().rev().map(|name| shelf.read(*name).map(as_change));
        let changes = changes.collect::<Result<Vec<_>>>()?;
        let plan = Plan::new(store, &shelf, &changes, false);
        let missing = Vec::new();
        Ok(Some(Self { owner, requests, taken_back: Some(undos), shelf, changes, plan, missing }))
    }

    /// Finishes an undo or redo of this trace that a crash broke off, and gives what it changed.
    pub fn resume(store: &Store, owner: RequestId) -> Result<Vec<String>> {
        let mut changes = Vec::new();
        for name in store.owned_by(owner)? {
            let Some(ended) = ended(name.role) else { continue };
            let mut shelf = Shelf::new(store);
            match shelf.read::<Vec<Step>>(name) {
                Ok(steps) => {
                    let failed = restore::take(&shelf, &steps, true);
                    let taken = steps.iter().filter(|step| !failed.contains_key(&step.path));
                    changes.extend(taken.filter(|it| !it.is_passage()).map(|it| it.describe(true)));
                    store.recast(name, ended)?;
                }
                // The crash came before the steps were durable, and so before any was taken.
                Err(Error::Missing) => store.remove(name)?,
                Err(error) => return Err(error),
            }
        }
        Ok(changes)
    }

    /// Whether it would overwrite something that the actions are not known to have done.
    pub fn has_guesses(&self) -> bool {
        !self.plan.guesses.is_empty()
    }

    /// Adds to `hasher` all that a person agrees to by saying yes to the [`preview`](Self::preview).
    pub fn identify(&self, hasher: &mut blake3::Hasher) {
        for step in self.plan.steps.values() {
            let content = |node: &Node| node.file().map(|file| file.digest);
            let states =
                [&step.from, &step.to].map(|node| node.as_ref().map(|it| (it.mode, content(it))));
            hasher.update(format!("{:?}{states:?}", step.path).as_bytes());
        }
    }

    /// What it would do.
    pub fn preview(&self) -> Account {
        self.plan.account(false)
    }

    /// Keeps what it replaces, and then takes the steps. On an error no file has been touched.
    pub fn carry_out(mut self, store: &Store) -> Result<Account> {
        let mut account = self.round(store)?;
        // A folder that has its mode back can be looked into, where before it could not.
        for _ in 1..ROUNDS_MAX {
            if !self.plan.opens_unreadable() {
                break;
            }
            self.plan = Plan::new(store, &self.shelf, &self.changes, false);
            let Ok(further) = self.round(store) else { break };
            account = Account { changes: [account.changes, further.changes].concat(), ..further };
        }
        for name in self.taken_back.into_iter().flatten().filter(|_| account.remains.is_empty()) {
            recast(store, name, Role::Spent);
        }
        Ok(account)
    }

    fn round(&mut self, store: &Store) -> Result<Account> {
        if self.plan.steps.is_empty() {
            return Ok(self.plan.account(true));
        }
        let (name, steps) = self.write_down(store)?;
        for (path, why) in restore::take(&self.shelf, &steps, false) {
            self.plan.leave(&path, why);
        }
        recast(store, name, ended(name.role).unwrap_or(name.role));
        Ok(self.plan.account(true))
    }

    /// Stores the steps durably, with the content that they need and the content that they replace.
    fn write_down(&mut self, store: &Store) -> Result<(Name, Vec<Step>)> {
        let mut writer = Writer::new(store);
        // This comes first, so that making room for the rest cannot evict it.
        for digest in self.plan.steps.values().filter_map(Step::needed) {
            writer.add_shelved(&self.shelf, digest)?;
        }
        let mut steps = Vec::new();
        for mut step in self.plan.steps.values().cloned().collect::<Vec<_>>() {
            match keep_displaced(&mut writer, &mut step) {
                Ok(Ok(())) => steps.push(step),
                Ok(Err(why)) => self.plan.leave(&step.path, why),
                Err(error) => return Err(error),
            }
        }
        let earlier =
            store.owned_by(self.owner)?.into_iter().filter(|name| name.role > Role::After);
        let number = earlier.map(|name| name.number).max().unwrap_or(0) + 1;
        let role = if self.taken_back.is_some() { Role::Redoing } else { Role::Undoing };
        let name = Name { owner: self.owner, number, role };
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

    fn account(&self, is_done: bool) -> Account {
        let describe = |step: &Step| match self.guesses.contains(&step.path) && !is_done {
            true => format!("{} (it may have been changed since)", step.describe(is_done)),
            false => step.describe(is_done),
        };
        Account {
            changes: self.steps.values().filter(|step| !step.is_passage()).map(describe).collect(),
            remains: self.left.iter().map(|(path, why)| format!("{path}: {why}")).collect(),
            unconfirmed: self.left.values().filter(|why| **why == Why::Unconfirmed).count(),
        }
    }
}

/// The role of steps that have all been taken, if `role` is that of steps under way.
fn ended(role: Role) -> Option<Role> {
    match role {
        Role::Undoing => Some(Role::Undone),
        Role::Redoing => Some(Role::Spent),
        _ => None,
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
    step: &mut Step,
) -> Result<std::result::Result<(), Why>> {
    let Some(from) = step.from.clone().filter(|_| !step.is_superficial()) else {
        return Ok(Ok(()));
    };
    let folder = match disk::open_parent(&step.path) {
        Ok(folder) => folder,
        Err(blocked) => return Ok(Err(blocked.into())),
    };
    let entry = Entry::new(&folder, &step.path);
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

pub(super) fn read_change(
    shelf: &mut Shelf,
    request_id: RequestId,
    files: &Value,
) -> Result<Change> {
    let before = read_before(shelf, request_id, files)?;
    match shelf.read(Name::after(request_id)) {
        Ok(after) => Ok(Change::new(before, Some(after))),
        Err(Error::Missing) => Ok(Change::new(before, None)),
        Err(error) => Err(error),
    }
}

pub(super) fn as_change(steps: Vec<Step>) -> Change {
    let mut change = Change { known: BTreeMap::new(), unknown: None, closed: Vec::new() };
    for step in steps {
        match &step.from {
            Some(folder) if step.is_passage() => change.closed.push((step.path, folder.mode)),
            _ => drop(change.known.insert(step.path, Shift { before: step.from, after: step.to })),
        }
    }
    change
}
