//! The undo or the redo of one trace's files: planning it, keeping what it replaces, and doing it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;

use super::account::{self, Account};
use super::plan::{Basis, Plan};
use super::restore;
use super::step::{Step, Why};
use super::way::{Doubt, Leeway};
use crate::approval::RequestId;
use crate::undo::change::{After, Change, End, Shift};
use crate::undo::disk::Parents;
use crate::undo::git::{self, Part};
use crate::undo::node::{Node, alike};
use crate::undo::path::RawPath;
use crate::undo::save::{keep, read_before};
use crate::undo::settle::TurnEnd;
use crate::undo::store::{Limit, Lookup, Name, Role, Store, Writer};
use crate::undo::{Error, Result};

/// Each round can open one more level of closed folders.
const ROUNDS_MAX: usize = 32;
/// With no room to keep a larger file, undo leaves that file and goes on.
const LARGE_BYTES: u64 = 256 << 10;

/// An action that has a copy, and how its grant's record describes that.
pub type Copied = (RequestId, Value);

/// An action to reverse.
#[derive(Debug, Clone)]
pub struct Reversible {
    /// Its request, and how its grant's record describes its copy.
    pub copy: Copied,
    /// The actions of other traces that ran at the same time.
    pub overlapping: Vec<Copied>,
    /// Whether a later action of its trace is known to have no copy.
    pub precedes_loss: bool,
}

impl From<Copied> for Reversible {
    fn from(copy: Copied) -> Self {
        Self { copy, overlapping: Vec::new(), precedes_loss: false }
    }
}

/// A planned undo or redo. Only one at a time may be carried out.
#[derive(Debug)]
pub struct Reversal {
    /// The first request of the trace, which its steps are stored under.
    owner: RequestId,
    requests: Vec<RequestId>,
    /// For a redo, the undos that it takes back.
    taken_back: Option<Vec<Name>>,
    lookup: Lookup,
    basis: Basis,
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
        let actions: Vec<_> = actions.iter().cloned().map(Reversible::from).collect();
        let leeway = Leeway { may_guess, takes_unattributed: true, force: false };
        Self::plan(store, &[owner], &actions, leeway, &[])
    }

    /// Plans the undo of `actions`, newest first, in the traces whose first requests are `owners`.
    /// If `only` has any paths, nothing else is touched.
    pub fn plan(
        store: &Store,
        owners: &[RequestId],
        actions: &[Reversible],
        leeway: Leeway,
        only: &[PathBuf],
    ) -> Result<Self> {
        let mut lookup = Lookup::new(store);
        let only = only.iter().filter_map(|path| RawPath::new(path)).collect();
        let (mut basis, mut missing) = (Basis { leeway, only, ..Basis::default() }, Vec::new());
        let mut changed_later = BTreeSet::new();
        for Reversible { copy: (request_id, files), overlapping, precedes_loss } in actions {
            let settled = store.settle(*request_id, files, End::Unknown, &changed_later);
            let mut change =
                match settled.and_then(|_| read_change(&mut lookup, *request_id, files)) {
                    Ok(change) => change,
                    Err(Error::Missing) => {
                        missing.push(*request_id);
                        continue;
                    }
                    Err(error) => return Err(error),
                };
            change.precedes_loss = *precedes_loss || !missing.is_empty();
            change.contested = contested(store, &change, overlapping);
            if actions.len() > 1 {
                changed_later.extend(change.known.keys().cloned());
            }
            basis.changes.push(change);
        }
        for owner in owners.iter().rev() {
            if let Ok(end) =
                lookup.read::<TurnEnd>(Name { owner: *owner, number: 0, role: Role::TurnEnd })
            {
                basis.turn_end.get_or_insert_default().extend(end);
            }
        }
        let plan = Plan::new(store, &lookup, &basis);
        let requests = actions.iter().map(|action| action.copy.0).collect();
        let owner = *owners.first().ok_or(Error::Missing)?;
        Ok(Self { owner, requests, taken_back: None, lookup, basis, plan, missing })
    }

    /// Plans putting back what the undos of a trace with these `requests` replaced. It is `None`
    /// if the store has nothing of the kind.
    pub fn redo(store: &Store, owner: RequestId, requests: Vec<RequestId>) -> Result<Option<Self>> {
        let mut undos = store.owned_by(owner)?;
        undos.retain(|name| matches!(name.role, Role::Undone | Role::Undoing));
        if undos.is_empty() {
            return Ok(None);
        }
        let mut lookup = Lookup::new(store);
        let changes = undos.iter().rev().map(|name| lookup.read(*name).map(as_change));
        let changes = changes.collect::<Result<Vec<_>>>()?;
        let basis = Basis { changes, ..Basis::default() };
        let plan = Plan::new(store, &lookup, &basis);
        let missing = Vec::new();
        Ok(Some(Self { owner, requests, taken_back: Some(undos), lookup, basis, plan, missing }))
    }

    /// Finishes an undo or redo of this trace that a crash broke off, and gives what it changed.
    pub fn resume(store: &Store, owner: RequestId) -> Result<Vec<String>> {
        let mut changes = Vec::new();
        for name in store.owned_by(owner)? {
            let Some(ended) = ended(name.role) else { continue };
            let mut lookup = Lookup::new(store);
            match lookup.read::<Vec<Step>>(name) {
                Ok(steps) => {
                    let failed = restore::take(&lookup, &steps, true);
                    let taken = steps.iter().filter(|step| !failed.contains_key(&step.path));
                    changes.extend(account::lines(taken, |step| step.describe(true), true));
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
        self.plan.doubts.values().any(|doubt| *doubt > Doubt::Unattributed)
    }

    /// Whether it would take back changes that a person may have made while a command ran.
    pub fn has_unattributed(&self) -> bool {
        self.plan.doubts.values().any(|doubt| *doubt == Doubt::Unattributed)
    }

    /// Adds to `hasher` all that a person agrees to by saying yes to the [`preview`](Self::preview).
    pub fn identify(&self, hasher: &mut blake3::Hasher) {
        // Any `git status` rewrites the index, and changes nothing that a person agreed to.
        for step in
            self.plan.steps.values().filter(|step| git::part(&step.path) != Some(Part::Index))
        {
            let content = |node: &Node| node.file().map(|file| file.digest);
            let states = [&step.from, &step.to]
                .map(|node| node.as_ref().map(|node| (node.mode, content(node))));
            hasher.update(format!("{:?}{states:?}", step.path).as_bytes());
        }
    }

    /// What it would do.
    pub fn preview(&self) -> Account {
        Account::new(&self.plan, &self.basis, None)
    }

    /// What there would be to tell once it had been carried out.
    pub fn as_done(&self) -> Account {
        Account::done(&self.plan, &self.basis)
    }

    /// What it would do, with the lines that each file would gain and lose. This reads the files.
    pub fn preview_with_stat(&self) -> Account {
        Account::new(&self.plan, &self.basis, Some(&self.lookup))
    }

    /// Keeps what it replaces, and then takes the steps. On an error no file has been touched.
    pub fn carry_out(mut self, store: &Store) -> Result<Account> {
        let mut account = self.round(store)?;
        // A folder that has its mode back can be looked into, where before it could not.
        for _ in 1..ROUNDS_MAX {
            if !self.plan.opens_unreadable() {
                break;
            }
            self.basis.leeway.may_guess = false;
            self.plan = Plan::new(store, &self.lookup, &self.basis);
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
            return Ok(Account::done(&self.plan, &self.basis));
        }
        let (name, steps) = loop {
            if let Some(written) = self.write_down(store)? {
                break written;
            }
            // What rested on the step that had no room has to stay too, and nothing may be added.
            let agreed =
                std::mem::replace(&mut self.plan, Plan::new(store, &self.lookup, &self.basis));
            let is_agreed = |step: &Step| {
                agreed
                    .steps
                    .get(&step.path)
                    .is_some_and(|old| alike(old.from.as_ref(), step.from.as_ref()))
            };
            let added: Vec<_> = self
                .plan
                .steps
                .values()
                .filter(|step| !is_agreed(step))
                .map(|step| step.path.clone())
                .collect();
            added.iter().for_each(|path| self.plan.leave(path, Why::ChangedLater));
        };
        for (path, why) in restore::take(&self.lookup, &steps, false) {
            self.plan.leave(&path, why);
        }
        recast(store, name, ended(name.role).unwrap_or(name.role));
        Ok(Account::done(&self.plan, &self.basis))
    }

    /// Stores the steps durably, with the content that they need and the content that they replace.
    /// It is `None` if one more file has turned out to be too large.
    fn write_down(&mut self, store: &Store) -> Result<Option<(Name, Vec<Step>)>> {
        let mut writer = Writer::new(store, Limit::Undo);
        // This comes first, so that making room for the rest cannot evict it.
        for digest in self.plan.steps.values().filter_map(Step::needed) {
            writer.share_from(&self.lookup, digest)?;
        }
        let (mut steps, mut parents) = (Vec::new(), Parents::default());
        for mut step in self.plan.steps.values().cloned().collect::<Vec<_>>() {
            match keep_displaced(&mut writer, &mut parents, &mut step) {
                Ok(Ok(())) => steps.push(step),
                Ok(Err(why)) => self.plan.leave(&step.path, why),
                Err(Error::NoRoom)
                    if step.displaced().is_some_and(|file| file.size > LARGE_BYTES) =>
                {
                    self.basis.too_large.push(step.path);
                    return Ok(None);
                }
                Err(error) => return Err(error),
            }
        }
        let earlier = store.owned_by(self.owner)?.into_iter().filter(|name| name.role.is_steps());
        let number = earlier.map(|name| name.number).max().unwrap_or(0) + 1;
        let role = if self.taken_back.is_some() { Role::Redoing } else { Role::Undoing };
        let name = Name { owner: self.owner, number, role };
        writer.commit(name, self.requests.clone(), &steps)?;
        Ok(Some((name, steps)))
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

/// The paths of `change` that one of the `overlapping` actions is known or likely to have changed,
/// where the state before `change` does not have that.
fn contested(store: &Store, change: &Change, overlapping: &[Copied]) -> BTreeSet<RawPath> {
    let mut paths = BTreeSet::new();
    for (request_id, files) in overlapping {
        let Ok(other) = read_change(&mut Lookup::new(store), *request_id, files) else { continue };
        let is_contested = |path: &&RawPath| {
            let is_included =
                |shift: &Shift| alike(change.before(path).flatten(), shift.after.as_ref());
            other.before(path).is_some()
                && !other.is_unattributed(path)
                && !other.known.get(*path).is_some_and(is_included)
                && git::part(path).is_none_or(|part| part.name().is_some() && part != Part::Index)
        };
        let own =
            change.known.keys().chain(change.unknown.iter().flat_map(|before| before.tree.keys()));
        paths.extend(own.filter(is_contested).filter(|path| !path.as_path().is_dir()).cloned());
    }
    paths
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

pub(in crate::undo) fn read_change(
    lookup: &mut Lookup,
    request_id: RequestId,
    files: &Value,
) -> Result<Change> {
    let (before, notes) = read_before(lookup, request_id, files)?;
    match lookup.read::<After>(Name::after(request_id)) {
        Ok(after) => Ok(Change::new(before, Some(after), notes)),
        Err(Error::Missing) => Ok(Change::new(before, None, notes)),
        Err(error) => Err(error),
    }
}

pub(in crate::undo) fn as_change(steps: Vec<Step>) -> Change {
    let mut change = Change::default();
    for step in steps {
        match &step.from {
            Some(folder) if step.is_passage() => change.closed.push((step.path, folder.mode)),
            _ => drop(change.known.insert(step.path, Shift { before: step.from, after: step.to })),
        }
    }
    change
}
