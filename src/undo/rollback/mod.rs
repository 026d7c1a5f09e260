//! Taking saved changes back: planning, restoring, and checking the result.
//!
//! [`Rollback::new`] plans from the saved changes and the disk as it is. [`Rollback::apply`] takes
//! the steps, and compares the disk with the saved state. [`Rollback::account`] tells what would be
//! done or, afterwards, what was found.

mod account;
mod apply;
mod check;
mod data_folders;
mod databases;
mod export;
mod links;
mod only;
mod only_copies;
mod open_files;
mod past;
pub(super) mod plan;
pub mod processes;
mod restore;
mod route;
mod staging;
pub(super) mod step;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::Value;

pub use account::{Account, Diffstat, FileRow, Remainder};
pub use export::Exported;
pub use open_files::{Holder, OpenFiles};
pub use past::PastUndo;
pub use route::{Doubt, MayOverwrite};
pub use step::Why;

use super::change::{Change, End, Sharing, Shift};
use super::disk;
use super::gap::Gap;
use super::node::{Kind, Node, alike, is_folder};
use super::path::RawPath;
use super::settle::TurnEnd;
use super::store::{Lookup, Name, Notes, Role, Store};
use super::walk::Roots;
use super::{Error, Result};
use crate::approval::RequestId;
use crate::git::{Locator, Part};
use plan::{Basis, Plan};
use step::Step;

/// Processes that outlive their command by less than this leave a person no time to do anything.
const BRIEF_TIME: Duration = Duration::from_secs(2);
/// The times of files lag behind the clock by up to a tick of the kernel.
pub(super) const FILE_TIME_LAG: Duration = Duration::from_millis(20);

/// An action that has a copy, and how its grant's record describes that.
pub type Copied = (RequestId, Value);

/// An action that ran at the same time as one that is reversed.
#[derive(Debug, Clone)]
pub struct Overlap {
    /// Its request, and how its grant's record describes its copy.
    pub copy: Copied,
    /// Whether its own files have been restored.
    pub is_undone: bool,
}

/// An action to reverse.
#[derive(Debug, Clone)]
pub struct Reversible {
    /// Its request, and how its grant's record describes its copy.
    pub copy: Copied,
    /// The position of its trace among those that are undone.
    pub turn: usize,
    /// When it was granted.
    pub granted_at: Option<SystemTime>,
    /// The actions that ran at the same time, and are not reversed with it.
    pub overlapping: Vec<Overlap>,
    /// Whether a later action of its trace is known to have no copy.
    pub precedes_loss: bool,
    /// Whether it may have changed files that its copy does not cover.
    pub reaches_further: bool,
    /// When it ended, if processes of it ran on while a person may have gone back to work.
    pub left_processes_at: Option<SystemTime>,
    /// Whether all of it had ended when the next action was granted.
    pub ended_before_next: bool,
}

impl From<Copied> for Reversible {
    fn from(copy: Copied) -> Self {
        Self {
            copy,
            turn: 0,
            granted_at: None,
            overlapping: Vec::new(),
            precedes_loss: false,
            reaches_further: false,
            left_processes_at: None,
            ended_before_next: false,
        }
    }
}

/// The terms on which files are restored.
#[derive(Debug, Default)]
pub struct Terms {
    /// What may be replaced besides the actions' own work.
    pub may_overwrite: MayOverwrite,
    /// If there are any, nothing is restored but these paths and what has to go back with them.
    pub only: Vec<PathBuf>,
    /// The files that processes have open.
    pub open_files: OpenFiles,
    /// The projects that the actions worked in.
    pub projects: Vec<PathBuf>,
}

/// A planned undo or redo. Only one at a time may be applied.
#[derive(Debug)]
pub struct Rollback {
    /// The first request of the latest trace, which the steps are stored under.
    owner: RequestId,
    requests: Vec<RequestId>,
    /// For a redo, the undos that it takes back.
    taken_back: Option<Vec<Name>>,
    lookup: Lookup,
    basis: Basis,
    /// What each of the basis's actions may have changed with no copy.
    gaps: Vec<Vec<Gap>>,
    plan: Plan,
    /// What was done, once it has been applied.
    applied: Option<Applied>,
    /// The actions whose copies are missing or damaged.
    pub missing: Vec<RequestId>,
}

#[derive(Debug, Default)]
struct Applied {
    steps: Vec<Step>,
    stopped: Vec<Holder>,
}

impl Rollback {
    /// Plans the undo of `actions`, newest first, in the traces whose first requests are `owners`.
    pub fn new(
        store: &Store,
        owners: &[RequestId],
        actions: &[Reversible],
        terms: Terms,
    ) -> Result<Self> {
        let (mut lookup, mut basis) = (Lookup::new(store), Basis::on(terms));
        let (mut missing, mut gaps, mut changed_later) = (Vec::new(), Vec::new(), BTreeSet::new());
        let requests: Vec<_> = actions.iter().map(|action| action.copy.0).collect();
        for action in actions {
            let (request_id, files) = &action.copy;
            let settled = store.settle(*request_id, files, End::Unknown, &changed_later);
            let mut change =
                match settled.and_then(|_| Change::read(&mut lookup, *request_id, files)) {
                    Ok(change) => change,
                    Err(Error::Missing) => {
                        missing.push(*request_id);
                        continue;
                    }
                    Err(error) => return Err(error),
                };
            change.precedes_loss = action.precedes_loss || !missing.is_empty();
            change.shared = shared(store, &change, &action.overlapping);
            if let Some(ended) = action.left_processes_at {
                change.notes.named = Some(changed_before(&change, ended));
            }
            if actions.len() > 1 {
                changed_later.extend(change.known.keys().cloned());
            }
            gaps.push(store.gaps(&change, &requests));
            basis.changes.push(change);
            basis.actions.push(action.clone());
        }
        basis.restored = store.restored_since(&requests)?;
        for owner in owners.iter().rev() {
            let name = Name { owner: *owner, number: 0, role: Role::TurnEnd };
            if let Ok(end) = lookup.read::<TurnEnd>(name) {
                basis.turn_end.get_or_insert_default().extend(end);
            }
        }
        Ok(Self {
            owner: *owners.first().ok_or(Error::Missing)?,
            requests,
            taken_back: None,
            plan: Plan::new(store, &lookup, &basis),
            lookup,
            basis,
            gaps,
            applied: None,
            missing,
        })
    }

    /// Plans putting back what `undo` replaced.
    pub fn taking_back(store: &Store, undo: &PastUndo, terms: Terms) -> Result<Self> {
        let (mut lookup, names) = (Lookup::new(store), undo.snapshots(store)?);
        let changes = names.iter().rev().map(|name| lookup.read_with_notes(*name).map(as_change));
        let changes = changes.collect::<Result<_>>()?;
        let basis = Basis { changes, ..Basis::on(terms) };
        Ok(Self {
            owner: undo.owner,
            requests: undo.requests.clone(),
            taken_back: Some(names),
            plan: Plan::new(store, &lookup, &basis),
            lookup,
            basis,
            gaps: Vec::new(),
            applied: None,
            missing: Vec::new(),
        })
    }

    /// Whether it would change any file.
    pub(crate) fn has_steps(&self) -> bool {
        self.plan.steps.values().any(|step| !step.is_passage())
    }

    /// How many paths it has changed.
    pub(crate) fn steps_taken(&self) -> usize {
        self.applied.as_ref().map_or(0, |applied| applied.steps.len())
    }

    /// The gravest reason why it may replace something that is not the actions' work.
    pub fn doubt(&self) -> Option<&Doubt> {
        self.plan.doubts.values().max()
    }

    /// Adds to `hasher` all that a person agrees to by saying yes to its account.
    pub(crate) fn identify(&self, hasher: &mut blake3::Hasher) {
        // Any `git status` rewrites the index, and changes nothing that a person agreed to.
        for step in self
            .plan
            .steps
            .values()
            .filter(|step| self.plan.repositories.part(&step.path) != Some(Part::Index))
        {
            let content = |node: &Node| node.file().map(|file| file.digest);
            let states = [&step.from, &step.to]
                .map(|node| node.as_ref().map(|node| (node.mode, content(node))));
            let holder = match self.plan.doubts.get(&step.path) {
                Some(Doubt::Open(holder)) => Some(holder),
                _ => None,
            };
            hasher.update(format!("{:?}{states:?}{holder:?}", step.path).as_bytes());
        }
    }
}

/// The paths of `change` that show no sign of having been changed after its command `ended`.
fn changed_before(change: &Change, ended: SystemTime) -> Roots {
    let locator = Locator::default();
    let observed = change.notes.observed_at.map(chrono::DateTime::from_timestamp_nanos);
    let is_brief = observed.is_some_and(|at| SystemTime::from(at) < ended + BRIEF_TIME);
    let is_early = |(path, shift): &(&RawPath, &Shift)| match &shift.after {
        _ if change.notes.placed_at.contains_key(*path) => true,
        _ if change.is_unattributed(path) => false,
        Some(Node { kind: Kind::File(file), .. }) => {
            // Git is what lingers most often, and nobody commits within a tick of the clock.
            let is_gits = locator.part(path.as_path()).is_some();
            let lag = if is_gits { Duration::ZERO } else { FILE_TIME_LAG };
            disk::joined(file.modified) <= disk::nanoseconds(ended - lag)
        }
        after => is_brief || is_folder(after.as_ref()),
    };
    Roots::each(change.known.iter().filter(is_early).map(|(path, _)| path.clone()))
}

/// The paths of `change` that one of the `overlapping` actions is known or likely to have changed,
/// and what going back would do to that.
fn shared(store: &Store, change: &Change, overlapping: &[Overlap]) -> BTreeMap<RawPath, Sharing> {
    let locator = Locator::default();
    let mut shared = BTreeMap::new();
    for Overlap { copy: (request_id, files), is_undone } in overlapping {
        let Ok(other) = Change::read(&mut Lookup::new(store), *request_id, files) else { continue };
        if change.notes.observed_at.is_some_and(|ended| other.notes.began_at > Some(ended)) {
            continue;
        }
        let is_at_stake = |path: &RawPath| {
            let is_included =
                |shift: &Shift| alike(change.before(path).flatten(), shift.after.as_ref());
            !is_undone
                && !other.known.get(path).is_some_and(is_included)
                && locator
                    .part(path.as_path())
                    .is_none_or(|part| part.name().is_some() && part != Part::Index)
                && !path.as_path().is_dir()
        };
        // The other's change is in the state before, and all that it saw at its end is the result.
        let came_first = |path: &RawPath| {
            change.known.get(path).zip(other.known.get(path)).is_some_and(|(own, others)| {
                other
                    .notes
                    .journalled_at
                    .get(path)
                    .is_some_and(|at| Some(*at) < change.saved_at(path))
                    && !alike(own.before.as_ref(), others.before.as_ref())
                    && alike(own.after.as_ref(), others.after.as_ref())
            })
        };
        let own =
            change.known.keys().chain(change.unknown.iter().flat_map(|before| before.tree.keys()));
        for path in own.filter(|path| other.before(path).is_some()) {
            let sharing = match is_at_stake(path) {
                true if !other.is_unattributed(path) && !came_first(path) => Sharing::Contested,
                true if other.notes.journalled_at.contains_key(path) => Sharing::Doubtful,
                _ => Sharing::Harmless,
            };
            let gravest = shared.entry(path.clone()).or_insert(sharing);
            *gravest = sharing.max(*gravest);
        }
    }
    shared
}

/// The change that taking `steps` made.
fn as_change((steps, notes): (Vec<Step>, Notes)) -> Change {
    let mut change = Change { notes, ..Change::default() };
    for step in steps {
        match &step.from {
            Some(folder) if step.is_passage() => change.closed.push((step.path, folder.mode)),
            _ => drop(change.known.insert(step.path, Shift { before: step.from, after: step.to })),
        }
    }
    change
}
