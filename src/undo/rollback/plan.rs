//! From a trace's changes and the disk as it is now, to the steps that are safe to take.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::links::{self, Link, Links};
use super::past::Restored;
use super::route::{Doubt, MayOverwrite, route_back};
use super::step::{Step, Why};
use super::{Holder, OpenFiles, Reversible, Terms, databases, only, only_copies};
use crate::git::Part;
use crate::undo::change::{Change, began_at};
use crate::undo::database;
use crate::undo::disk::{self, Blocked, Entry, Parents};
use crate::undo::generated::{BUILD_CACHES, COMPILED};
use crate::undo::git::Repositories;
use crate::undo::node::{Digest, FileState, Inode, Kind, Node, is_folder};
use crate::undo::path::RawPath;
use crate::undo::settle::TurnEnd;
use crate::undo::store::{Lookup, Store};

/// What a plan is made from.
#[derive(Debug, Default)]
pub(super) struct Basis {
    /// Newest first.
    pub changes: Vec<Change>,
    /// The action of each change. The changes of a redo are undos, and have none.
    pub actions: Vec<Reversible>,
    pub may_overwrite: MayOverwrite,
    /// The paths that go back over any later change.
    pub forced: BTreeSet<RawPath>,
    /// If there are any, nothing is restored but these and what has to go back with them.
    pub only: Vec<RawPath>,
    pub open_files: OpenFiles,
    pub projects: Vec<RawPath>,
    pub turn_end: Option<TurnEnd>,
    /// What earlier undos have made of paths since.
    pub restored: HashMap<RawPath, Restored>,
}

impl Basis {
    /// A basis with no changes yet.
    pub(super) fn on(Terms { may_overwrite, only, open_files, projects }: Terms) -> Self {
        let [only, projects] = [only, projects]
            .map(|paths| paths.iter().filter_map(|path| RawPath::new(path)).collect());
        Self { may_overwrite, only, open_files, projects, ..Self::default() }
    }

    pub(crate) fn is_redo(&self) -> bool {
        self.actions.len() < self.changes.len()
    }

    /// The time up to which a file is older than all of the changes, in nanoseconds.
    pub(super) fn began_at(&self) -> Option<i64> {
        // Stores 1 and 2 have no such times, and one turn can have copies of several stores.
        let granted = (self.changes.iter().zip(&self.actions))
            .filter(|(change, _)| change.notes.began_at.is_none())
            .filter_map(|(_, action)| action.granted_at.map(disk::nanoseconds));
        granted.chain(began_at(&self.changes)).min()
    }

    /// Those of `files` of which an earlier undo brought back an unlisted name as a file of its own.
    fn restored_as_copies(&self, files: &HashSet<Inode>, listed: &Links<'_>) -> HashSet<Inode> {
        let copied = |(path, restored): (&RawPath, &Restored)| {
            let was = links::inode(restored.node.as_ref())
                .filter(|inode| files.contains(inode) && !listed.contains_key(path))?;
            (links::inode(Entry::at(path).glance().ok()?.as_ref())? != was).then_some(was)
        };
        self.restored.iter().filter_map(copied).collect()
    }

    /// The old and the new name in each rename that a journal saw, oldest first.
    pub(super) fn moves(&self) -> impl DoubleEndedIterator<Item = &(RawPath, RawPath)> {
        self.changes.iter().rev().flat_map(|change| &change.notes.moves)
    }

    /// The folders of installed dependencies that the changes reach into.
    pub(super) fn dependencies(&self) -> BTreeSet<RawPath> {
        self.changes.iter().flat_map(|change| change.notes.dependencies.clone()).collect()
    }
}

/// What an undo would do.
#[derive(Debug, Default)]
pub(in crate::undo) struct Plan {
    pub steps: BTreeMap<RawPath, Step>,
    /// The paths that will not be as they were.
    pub left: BTreeMap<RawPath, Why>,
    /// The steps that may overwrite something that the action did not do.
    pub(super) doubts: BTreeMap<RawPath, Doubt>,
    /// Each path as it was before the first of the changes, which is what the check looks for.
    pub origins: BTreeMap<RawPath, Option<Node>>,
    /// The main files of the databases that it concerns.
    pub(super) databases: BTreeSet<RawPath>,
    /// The git repositories that it concerns.
    pub(super) repositories: Arc<Repositories>,
    /// The sender's processes that have a path open.
    pub(super) to_stop: BTreeMap<RawPath, Vec<Holder>>,
}

/// A plan, and what is needed only while making it.
#[derive(Default)]
struct Planner<'a> {
    plan: Plan,
    links: Links<'a>,
    /// The files with several names that are still at one of their old paths, and stay there.
    /// With each, how many names it has lost.
    in_place: HashMap<Inode, u64>,
    /// How many of each file's names the changes took from it.
    names_taken: HashMap<Inode, u64>,
    /// The paths whose folder is not there now, and why.
    homeless: HashMap<RawPath, Why>,
    /// The generated folders, and those that stay only for holding one.
    generated: HashSet<RawPath>,
}

impl Plan {
    pub(super) fn new(store: &Store, lookup: &Lookup, basis: &Basis) -> Self {
        let (mut planner, changes) = (Planner::default(), &basis.changes[..]);
        let repositories = Arc::new(Repositories::find(store, changes));
        planner.plan.repositories = repositories.clone();
        planner.generated.extend(changes.iter().flat_map(|change| change.notes.generated.clone()));
        (planner.links, planner.plan.left) = links::gather(store, basis, &repositories);
        planner.follow(lookup, basis);
        planner.bring_back_folders(basis);
        only::restrict(&mut planner.plan, &planner.links, basis);
        planner.require_content(lookup);
        only_copies::leave_moved_in(&mut planner.plan, &planner.links, basis);
        only_copies::leave_stranded(&mut planner.plan, &planner.links, basis);
        only_copies::leave_last_copies(&mut planner.plan, &planner.links, basis);
        only_copies::leave_made_instead(&mut planner.plan, &planner.links);
        planner.plan.find_databases(&planner.links, basis);
        planner.plan.keep_data_whole(&planner.links, basis);
        planner.plan.mind_open_files(basis);
        while repositories.apply_rules(&mut planner.plan, lookup, changes)
            | planner.plan.keep_databases_whole()
            | planner.require_folders()
            | planner.plan.keep_dependencies_whole(basis)
            | only_copies::leave_stranded(&mut planner.plan, &planner.links, basis)
            | only_copies::leave_derived(&mut planner.plan, &planner.links, basis)
        {}
        let mut plan = planner.plan;
        plan.doubts.retain(|path, _| plan.steps.contains_key(path));
        plan.to_stop.retain(|path, _| plan.steps.contains_key(path));
        // Undo reaches a name that it does not know only by writing into the file itself.
        let written = links::with_unlisted_names(&planner.links);
        let files = written.iter().map(|(inode, _)| *inode).collect();
        let copied = basis.restored_as_copies(&files, &planner.links);
        for (inode, path) in written {
            let taken = planner.names_taken.get(&inode).copied().unwrap_or(0);
            let is_out_of_reach = planner.in_place.get(&inode).is_none_or(|lost| *lost > taken)
                || copied.contains(&inode);
            if is_out_of_reach && plan.is_due(&path) {
                plan.left.insert(path, Why::OtherName);
            }
        }
        for path in links::saved_too_late(&planner.links) {
            if plan.is_due(&path) {
                plan.left.insert(path, Why::OtherName);
            }
        }
        plan.open_passages(changes);
        plan
    }

    /// Notes that a step may overwrite something that the trace did not do.
    pub(super) fn doubt(&mut self, path: &RawPath, doubt: Doubt) {
        let known = self.doubts.entry(path.clone()).or_insert_with(|| doubt.clone());
        *known = doubt.max(known.clone());
    }

    /// Lets a path stay as it is, where that is no shortcoming of the undo.
    pub(super) fn disregard(&mut self, path: &RawPath) {
        self.steps.remove(path);
        self.origins.remove(path);
    }

    /// Whether a path is among those to go back, and nothing stands in its way so far.
    pub(crate) fn is_due(&self, path: &RawPath) -> bool {
        self.origins.contains_key(path) && !self.left.contains_key(path)
    }

    /// Gives up a path's step. A reason that was found earlier stands.
    pub(crate) fn leave(&mut self, path: &RawPath, why: Why) {
        self.steps.remove(path);
        self.doubts.remove(path);
        self.left.entry(path.clone()).or_insert(why);
    }

    /// Gives up each step for which `why` has a reason. Says if there was one.
    pub(super) fn leave_where(&mut self, mut why: impl FnMut(&Step) -> Option<Why>) -> bool {
        let found = self.steps.values().filter_map(|step| Some((step.path.clone(), why(step)?)));
        let found: Vec<_> = found.collect();
        let any = !found.is_empty();
        found.into_iter().for_each(|(path, why)| self.leave(&path, why));
        any
    }

    /// Adds a step for each folder that was read-only all along and has steps inside.
    fn open_passages(&mut self, changes: &[Change]) {
        for (path, mode) in changes.iter().flat_map(|change| &change.closed) {
            if self.steps.contains_key(path) || path.below(&self.steps).next().is_none() {
                continue;
            }
            let folder = disk::open_parent(path).ok();
            let now = folder.and_then(|folder| Entry::new(&folder, path).glance().ok()?);
            if now.as_ref().is_some_and(|now| now.is_folder() && now.mode == *mode) {
                self.steps
                    .insert(path.clone(), Step { path: path.clone(), from: now.clone(), to: now });
            }
        }
    }
}

impl Planner<'_> {
    /// Finds each path's route back from what is there now.
    fn follow(&mut self, lookup: &Lookup, basis: &Basis) {
        let mut parents = Parents::default();
        let repositories = self.plan.repositories.clone();
        let (mut doubted, mut unchanged) = (HashMap::new(), HashSet::new());
        for (path, links) in &self.links {
            let origin = links.last().and_then(|oldest| oldest.before);
            self.plan.origins.insert(path.clone(), origin.cloned());
            let now = match parents.entry(path) {
                Ok(entry) => {
                    entry.look(u64::MAX).map_err(|cause| Why::Unreadable(disk::cause(&cause)))
                }
                // Behind a link that is not the trace's own doing, the effect may well remain.
                Err(Blocked::Link(above)) if !self.is_traces_own(&above) => {
                    Err(Blocked::Link(above).into())
                }
                Err(Blocked::Io(cause)) => Err(Blocked::Io(cause).into()),
                Err(blocked) => {
                    self.homeless.insert(path.clone(), blocked.into());
                    Ok(None)
                }
            };
            let now = match now {
                Ok(now) => now,
                Err(why) => {
                    self.plan.leave(path, why);
                    continue;
                }
            };
            let part = repositories.part(path);
            let states =
                links.iter().flat_map(|link| link.before.into_iter().chain(link.after.flatten()));
            let meanings =
                repositories.meanings(path, now.as_ref(), states, lookup, &basis.changes);
            let same = |one: Option<&Node>, other: Option<&Node>| meanings.same(one, other);
            let turn_end =
                basis.turn_end.as_ref().map(|end| end.get(path).and_then(Option::as_ref));
            // Not even by force does a branch go back over later commits.
            let may_force = matches!(part, None | Some(Part::Index | Part::Setting));
            let is_forced = basis.may_overwrite.force || basis.forced.contains(path);
            let is_scratch = database::is_shared_memory(path);
            let may = match is_forced || is_scratch {
                true => MayOverwrite {
                    guessed: true,
                    unattributed: true,
                    force: may_force,
                    unlisted: true,
                },
                false => basis.may_overwrite,
            };
            let turn_end = turn_end.filter(|_| part.is_none());
            let merged = links::merged(links);
            // If another action put it back, an undo of that one can have brought the change again.
            let is_settled = part == Some(Part::Index)
                || matches!(part, None | Some(Part::Setting))
                    && !links.iter().any(|link| link.is_shared);
            // What was written to such a file lives on under its other names.
            let is_replaced = |shared: &FileState| {
                now.as_ref().and_then(Node::file).is_none_or(|file| file.inode != shared.inode)
            };
            // An earlier undo has taken back only some of the changes that cancel out.
            let is_halfway = |it: &Restored| it.is_own && !same(it.node.as_ref(), origin);
            if links::cancel_out(&merged, same)
                && !links.iter().filter_map(Link::shared_file).any(is_replaced)
                && is_settled
                && !basis.restored.get(path).is_some_and(is_halfway)
            {
                if !databases::has_company(path, &self.links) {
                    self.plan.disregard(path);
                    continue;
                }
                unchanged.insert(path);
            }
            let route = route_back(now.as_ref(), merged, may, turn_end, &same);
            self.plan.left.extend(route.stop.map(|why| (path.clone(), why)));
            let files = now.as_ref().and_then(Node::file).zip(origin.and_then(Node::file));
            // One that has gained a name is replaced, and not written into.
            let stays = files.filter(|(now, was)| now.inode == was.inode && now.links <= was.links);
            if let Some(was) = origin.and_then(Node::file).filter(|was| was.links > 1) {
                match stays {
                    Some((now, _)) => drop(self.in_place.insert(was.inode, was.links - now.links)),
                    None => *self.names_taken.entry(was.inode).or_default() += 1,
                }
            }
            if let Some(doubt @ (Doubt::Guess | Doubt::Forced)) = &route.doubt {
                let between = links.iter().rev().skip(1).filter_map(|link| content(link.before));
                doubted.extend(between.map(|digest| (digest, doubt.clone())));
            }
            if !same(now.as_ref(), route.to) {
                let doubt = route.doubt.filter(|_| !is_scratch);
                self.plan.doubts.extend(doubt.map(|doubt| (path.clone(), doubt)));
                let to = route.to.cloned();
                self.plan.steps.insert(path.clone(), Step { path: path.clone(), from: now, to });
            }
        }
        // A database's unchanged files go back with the others, unless it was only read.
        let is_unchanged = |path| unchanged.contains(&path) || !self.links.contains_key(&path);
        for path in &unchanged {
            if database::files(&database::without_suffix(path)).into_iter().all(is_unchanged) {
                self.plan.disregard(path);
                self.plan.left.remove(*path);
            }
        }
        self.doubt_moved_on(&doubted);
    }

    /// What somebody may have written between two actions stays in doubt where the second moved it.
    fn doubt_moved_on(&mut self, doubted: &HashMap<Digest, Doubt>) {
        for (path, links) in self.links.iter().filter(|_| !doubted.is_empty()) {
            let Some(step) = self.plan.steps.get(path) else { continue };
            let held = links.iter().map(|link| link.after.flatten()).chain([step.from.as_ref()]);
            if let Some(doubt) = held.filter_map(|node| doubted.get(&content(node)?)).max() {
                self.plan.doubt(path, doubt.clone());
            }
        }
    }

    /// Where the trace made a folder and removed it with somebody else's files in it, has that come
    /// back for their sake.
    fn bring_back_folders(&mut self, basis: &Basis) {
        let steps = self.plan.steps.values().filter(|step| self.homeless.contains_key(&step.path));
        let steps = steps.filter(|step| self.plan.repositories.part(&step.path).is_none());
        let above = steps.filter_map(|step| Some((step.path.ancestors(), step.to.as_ref()?.owner)));
        let above = above.flat_map(|(folders, owner)| folders.map(move |folder| (folder, owner)));
        for (path, owner) in BTreeMap::from_iter(above) {
            let folder = match self.links.get(&path).and_then(|links| links.first()) {
                Some(latest) if latest.after == Some(None) => latest.before.cloned(),
                // Somebody else has removed it, and force brings back what it held.
                None if basis.may_overwrite.force => {
                    Some(Node { kind: Kind::Folder, mode: 0o755, owner, attributes: Vec::new() })
                }
                _ => None,
            };
            let is_due = is_folder(folder.as_ref()) && !self.plan.origins.contains_key(&path);
            if is_due && disk::is_gone(&path) {
                self.plan.steps.insert(path.clone(), Step { path, from: None, to: folder });
            }
        }
    }

    /// Whether a path that has been followed is as the trace left it, or as it was before.
    fn is_traces_own(&self, path: &RawPath) -> bool {
        self.plan.steps.contains_key(path)
            || self.links.contains_key(path) && !self.plan.left.contains_key(path)
    }

    /// Leaves what cannot be written, and what cannot be kept.
    fn require_content(&mut self, lookup: &Lookup) {
        let mut objects = HashMap::new();
        self.plan.leave_where(|step| {
            let is_unsaved =
                step.to.as_ref().and_then(Node::file).is_some_and(|to| to.digest.is_none());
            if step.from.iter().chain(&step.to).any(Node::is_special) {
                return Some(Why::Special);
            }
            if is_unsaved && !step.is_superficial() {
                return Some(Why::NeverSaved);
            }
            if step.displaced().is_some_and(|file| file.digest.is_none()) {
                return Some(Why::Unreadable("permission denied".to_owned()));
            }
            lookup.check_among(step.needed()?, &mut objects).err().map(Why::from)
        });
    }

    /// Leaves what has no folder to go in, and folders that will not be empty. Says if there were any.
    fn require_folders(&mut self) -> bool {
        let paths: Vec<_> = self.plan.steps.keys().cloned().collect();
        for path in &paths {
            let Some(why) = self.homeless.get(path) else { continue };
            let above = path.parent().and_then(|parent| self.plan.steps.get(&parent));
            if !above.is_some_and(|above| is_folder(above.to.as_ref())) {
                self.plan.leave(path, why.clone());
            }
        }
        for path in paths.iter().rev() {
            let steps = &self.plan.steps;
            if !steps.get(path).is_some_and(Step::removes_folder) {
                continue;
            }
            let mut staying = contents(path).unwrap_or_default();
            staying.retain(|inner| steps.get(inner).is_none_or(|step| step.to.is_some()));
            if staying.is_empty() {
                continue;
            }
            if let [only] = &staying[..]
                && !self.links.contains_key(only)
                && let Some(removals) = removal_of_compiled(only)
            {
                self.plan.steps.extend(removals.into_iter().map(|step| (step.path.clone(), step)));
            } else if steps[path].to.is_none()
                && staying
                    .iter()
                    .all(|inner| self.generated.contains(inner) || is_build_cache(inner))
            {
                self.plan.disregard(path);
                self.generated.insert(path.clone());
            } else {
                self.plan.leave(path, Why::HoldsOthers);
            }
        }
        paths.iter().any(|path| !self.plan.steps.contains_key(path))
    }
}

/// The steps that remove `folder`, if it holds only what Python compiles on an import. It must not
/// keep the folder above it from going, since Python would still take that for a package.
fn removal_of_compiled(folder: &RawPath) -> Option<Vec<Step>> {
    let inside = contents(folder).filter(|_| folder.name() == COMPILED)?;
    let mut parents = Parents::default();
    let removal = |path: RawPath| {
        let node = parents.entry(&path).ok()?.look(u64::MAX).ok()??;
        let is_compiled = path.name().ends_with(b".pyc") && node.file()?.digest.is_some();
        (is_compiled || path == *folder).then_some(Step { path, from: Some(node), to: None })
    };
    inside.into_iter().chain([folder.clone()]).map(removal).collect()
}

fn is_build_cache(path: &RawPath) -> bool {
    BUILD_CACHES.contains(&path.name())
        && path.parent().is_some_and(|it| it.name() == b"node_modules")
}

/// The paths in a folder, if it can be listed.
fn contents(folder: &RawPath) -> Option<Vec<RawPath>> {
    let open = Entry::new(&disk::open_parent(folder).ok()?, folder).open_folder().ok()?;
    Some(disk::names(&open).ok()?.flatten().map(|name| folder.join(&name)).collect())
}

/// The digest of a file that is not empty.
fn content(node: Option<&Node>) -> Option<Digest> {
    node?.file().filter(|file| file.size > 0)?.digest
}
