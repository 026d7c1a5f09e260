//! From a trace's changes and the disk as it is now, to the steps that are safe to take.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::step::{Step, Why};
use super::way::{Doubt, Leeway, Link, way_back};
use crate::undo::change::{After, Change};
use crate::undo::disk::{self, Blocked, Entry, Parents};
use crate::undo::git::{self, Part};
use crate::undo::node::{Digest, FileState, Node, alike, is_folder};
use crate::undo::path::RawPath;
use crate::undo::settle::TurnEnd;
use crate::undo::store::{Lookup, Store};

/// About what a step takes in a snapshot, besides its path.
const STEP_BYTES: u64 = 400;

/// What a plan is made from.
#[derive(Debug, Default)]
pub(in crate::undo) struct Basis {
    /// Newest first.
    pub changes: Vec<Change>,
    pub leeway: Leeway,
    /// If there are any, nothing is restored but these and what lies below them.
    pub only: Vec<RawPath>,
    pub turn_end: Option<TurnEnd>,
    /// The files that the store has turned out to have no room for.
    pub too_large: Vec<RawPath>,
}

/// What an undo would do.
#[derive(Debug, Default)]
pub(in crate::undo) struct Plan {
    pub steps: BTreeMap<RawPath, Step>,
    /// The paths that will not be as they were.
    pub left: BTreeMap<RawPath, Why>,
    /// The steps that may overwrite something that the action did not do.
    pub doubts: BTreeMap<RawPath, Doubt>,
}

/// A plan, and what is needed only while making it.
#[derive(Default)]
struct Planner<'a> {
    plan: Plan,
    links: BTreeMap<RawPath, Vec<Link<'a>>>,
    /// The paths whose folder is not there now, and why.
    homeless: HashMap<RawPath, Why>,
    /// The generated folders, and those that stay only for holding one.
    generated: HashSet<RawPath>,
}

impl Plan {
    pub fn new(store: &Store, lookup: &Lookup, basis: &Basis) -> Self {
        let (mut planner, changes) = (Planner::default(), &basis.changes[..]);
        planner.generated.extend(changes.iter().flat_map(|change| change.notes.generated.clone()));
        planner.gather(store, changes);
        planner.follow(store, lookup, basis);
        planner.plan.restrict(&basis.only);
        basis.too_large.iter().for_each(|path| planner.plan.leave(path, Why::TooLarge));
        planner.require_content(store, lookup);
        while git::apply_rules(&mut planner.plan, lookup, changes)
            | planner.require_folders()
            | planner.keep_only_copies(basis.leeway.force)
        {}
        let mut plan = planner.plan;
        // What git keeps for itself is not worth a person's attention.
        plan.left.retain(|path, why| match git::part(path) {
            Some(Part::Bookkeeping | Part::Lock) => false,
            Some(_) => *why != Why::HoldsOthers,
            None => true,
        });
        plan.doubts.retain(|path, _| plan.steps.contains_key(path));
        plan.tell_of_other_names();
        plan.open_passages(changes);
        plan
    }

    /// Drops all but what concerns `only`, and the folders that this has to go in.
    fn restrict(&mut self, only: &[RawPath]) {
        let is_wanted =
            |path: &RawPath| only.is_empty() || only.iter().any(|top| path.is_within(top));
        let is_on_the_way = |step: &Step| {
            is_folder(step.to.as_ref())
                && !is_folder(step.from.as_ref())
                && only.iter().any(|top| top.is_within(&step.path))
        };
        self.steps.retain(|path, step| is_wanted(path) || is_on_the_way(step));
        self.left.retain(|path, _| is_wanted(path));
    }

    /// Gives up a path's step. A reason that was found earlier stands.
    pub fn leave(&mut self, path: &RawPath, why: Why) {
        self.steps.remove(path);
        self.doubts.remove(path);
        self.left.entry(path.clone()).or_insert(why);
    }

    /// A hard-linked file that was written and then moved comes back as a file of its own.
    fn tell_of_other_names(&mut self) {
        let mut written = HashMap::new();
        for file in self.steps.values().filter_map(Step::displaced).filter(|file| file.links > 1) {
            let (_, names) = written.entry(file.inode).or_insert((file, file.links));
            *names = names.saturating_sub(1);
        }
        let is_split = |step: &&Step| {
            let wanted = step.to.as_ref().and_then(Node::file).filter(|file| file.links > 1);
            let found = wanted.and_then(|wanted| written.get(&wanted.inode)).zip(wanted);
            found.is_some_and(|((file, names), wanted)| *names > 0 && !file.has_content_of(wanted))
                && !step.is_same_file()
        };
        let split: Vec<_> =
            self.steps.values().filter(is_split).map(|step| step.path.clone()).collect();
        self.left.extend(split.into_iter().map(|path| (path, Why::OtherName)));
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

impl<'a> Planner<'a> {
    /// Finds every path that a change touched, or may have.
    fn gather(&mut self, store: &Store, changes: &'a [Change]) {
        let mut paths = BTreeMap::new();
        for change in changes {
            paths.extend(change.known.keys().map(|path| (path.clone(), ())));
            let Some(before) = &change.unknown else { continue };
            match After::observe(store, before) {
                Ok(now) => {
                    paths.extend(now.changed.into_keys().map(|path| (path, ())));
                    let hidden = now
                        .blind
                        .iter()
                        .map(|(path, _)| path)
                        .chain(now.blind.select(&before.tree));
                    paths.extend(hidden.map(|path| (path.clone(), ())));
                    // Where the way to one is blocked, following it finds out what that means.
                    for (path, _) in
                        now.blind.iter().filter(|(path, _)| disk::open_parent(path).is_ok())
                    {
                        self.plan
                            .leave(path, Why::Unreadable("not all of it can be seen".to_owned()));
                    }
                }
                Err(error) => {
                    paths.extend(before.tree.keys().map(|path| (path.clone(), ())));
                    for (root, _) in before.roots.iter() {
                        self.plan
                            .leave(root, Why::Failed(format!("new files in it stay: {error}")));
                    }
                }
            }
        }
        for change in changes {
            let known = change
                .known
                .iter()
                .map(|(path, shift)| (path, shift.before.as_ref(), Some(shift.after.as_ref())));
            let unknown = change.unknown.iter().flat_map(|before| {
                let covered =
                    before.roots.select(&paths).filter(|path| !change.known.contains_key(*path));
                covered.map(|path| (path.clone(), before.tree.get(path), None))
            });
            let known = known.map(|(path, before, after)| (path.clone(), before, after));
            for (path, before, after) in known.chain(unknown) {
                let link = Link {
                    before,
                    after,
                    is_unattributed: change.is_unattributed(&path),
                    is_contested: change.contested.contains(&path),
                    precedes_loss: change.precedes_loss,
                };
                self.links.entry(path).or_default().push(link);
            }
        }
        self.links.retain(|path, links| {
            !git::is_ignored(path, links.last().and_then(|oldest| oldest.before), changes)
        });
    }

    fn follow(&mut self, store: &Store, lookup: &Lookup, basis: &Basis) {
        let (mut parents, size_max) = (Parents::default(), store.config().max_total);
        for (path, links) in &self.links {
            let now = match parents.entry(path) {
                Ok(entry) => {
                    entry.look(size_max).map_err(|cause| Why::Unreadable(disk::cause(&cause)))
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
            let part = git::part(path);
            let staged = match part {
                Some(Part::Index) => staged_by_digest(path, now.as_ref(), links, lookup),
                // An object that is there is the right one.
                Some(Part::Object)
                    if now.is_some()
                        && links.last().is_some_and(|oldest| oldest.before.is_some()) =>
                {
                    continue;
                }
                _ => HashMap::new(),
            };
            let same = |one: Option<&Node>, other: Option<&Node>| {
                let staged = |node: Option<&Node>| staged.get(&node?.file()?.digest?);
                alike(one, other) || staged(one).is_some_and(|one| Some(one) == staged(other))
            };
            let turn_end =
                basis.turn_end.as_ref().map(|end| end.get(path).and_then(Option::as_ref));
            // Not even by force does a branch go back over later commits.
            let may_force = part.is_none_or(|part| part == Part::Index) || git::is_setting(path);
            let leeway = match basis.leeway.force {
                true => Leeway { may_guess: true, takes_unattributed: true, force: may_force },
                false => basis.leeway,
            };
            let way =
                way_back(now.as_ref(), links, leeway, turn_end.filter(|_| part.is_none()), &same);
            self.plan.left.extend(way.stop.map(|why| (path.clone(), why)));
            if !same(now.as_ref(), way.to) {
                self.plan.doubts.extend(way.doubt.map(|doubt| (path.clone(), doubt)));
                let to = way.to.cloned();
                self.plan.steps.insert(path.clone(), Step { path: path.clone(), from: now, to });
            }
        }
    }

    /// Whether a path that has been followed is as the trace left it, or as it was before.
    fn is_traces_own(&self, path: &RawPath) -> bool {
        self.plan.steps.contains_key(path)
            || self.links.contains_key(path) && !self.plan.left.contains_key(path)
    }

    /// Leaves what cannot be written, and what cannot be kept.
    fn require_content(&mut self, store: &Store, lookup: &Lookup) {
        let mut objects = HashMap::new();
        self.leave_where(|_, step| {
            let is_unsaved =
                step.to.as_ref().and_then(Node::file).is_some_and(|to| to.digest.is_none());
            if step.from.iter().chain(&step.to).any(Node::is_special) {
                return Some(Why::Special);
            }
            if is_unsaved && !step.is_superficial() {
                return Some(Why::NeverSaved);
            }
            if let Some(file) = step.displaced().filter(|file| file.digest.is_none()) {
                let denied = Why::Unreadable("permission denied".to_owned());
                return Some(if file.size > store.config().max_total {
                    Why::TooLarge
                } else {
                    denied
                });
            }
            lookup.check_among(step.needed()?, &mut objects).err().map(Why::from)
        });
        let steps = self.plan.steps.values();
        let listing: u64 =
            steps.clone().map(|step| STEP_BYTES + step.path.as_bytes().len() as u64).sum();
        let needed = lookup.room_for(steps.clone().filter_map(Step::needed));
        let mut room = store.undo_capacity().saturating_sub(listing + needed);
        // Getting a file back matters more than getting rid of one, and many more than few.
        let mut displacing: Vec<_> = steps
            .filter_map(|step| Some((step.to.is_none(), step.displaced()?.size, step.path.clone())))
            .collect();
        displacing.sort_unstable();
        for (_, size, path) in displacing {
            match room.checked_sub(size) {
                Some(rest) => room = rest,
                None => self.plan.leave(&path, Why::TooLarge),
            }
        }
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
            let staying = || {
                let folder = Entry::new(&disk::open_parent(path).ok()?, path).open_folder().ok()?;
                let inside = disk::names(&folder).ok()?.flatten().map(|name| path.join(&name));
                let stays = |inner: &RawPath| steps.get(inner).is_none_or(|step| step.to.is_some());
                Some(inside.filter(stays).collect::<Vec<_>>())
            };
            let Some(staying) = staying().filter(|staying| !staying.is_empty()) else { continue };
            if steps[path].to.is_none()
                && staying.iter().all(|inner| self.generated.contains(inner))
            {
                self.plan.steps.remove(path);
                self.generated.insert(path.clone());
            } else {
                self.plan.leave(path, Why::HoldsOthers);
            }
        }
        self.plan.steps.len() < paths.len()
    }

    /// Where a file was moved and cannot go back, leaves it where it is. Says if there was one.
    fn keep_only_copies(&mut self, force: bool) -> bool {
        let content = |node: Option<&Node>| node?.file().filter(|file| file.size > 0)?.digest;
        let left = self.plan.left.keys().filter_map(|path| self.links.get(path)).flatten();
        let removed = left.filter(|link| link.after.flatten().is_none());
        let removed = removed.filter_map(|link| link.before?.file()).filter(|file| file.size > 0);
        let stranded: HashSet<Digest> = removed.clone().filter_map(|file| file.digest).collect();
        // Of a file with no copy, only the size is known.
        let sizes: HashSet<_> =
            removed.filter(|file| file.digest.is_none()).map(|file| file.size).collect();
        self.leave_where(|links, step| {
            let displaced = step.displaced().filter(|_| git::part(&step.path).is_none())?;
            let held = links.iter().filter_map(|link| link.after).chain([step.from.as_ref()]);
            let mut lost = held
                .filter_map(content)
                .filter(|digest| Some(*digest) != content(step.to.as_ref()));
            if lost.any(|digest| stranded.contains(&digest)) || sizes.contains(&displaced.size) {
                return Some(Why::OnlyCopy);
            }
            let is_risked = step.to.is_none() && displaced.size > 0 && !force;
            (is_risked && links.iter().any(|link| link.precedes_loss)).then_some(Why::MaybeOnlyCopy)
        })
    }

    fn leave_where(&mut self, mut why: impl FnMut(&[Link<'_>], &Step) -> Option<Why>) -> bool {
        let steps = self.plan.steps.iter();
        let found: Vec<_> = steps
            .filter_map(|(path, step)| Some((path.clone(), why(&self.links[path], step)?)))
            .collect();
        let any = !found.is_empty();
        found.into_iter().for_each(|(path, why)| self.plan.leave(&path, why));
        any
    }
}

/// What each version of a git index stages, by the digest of its bytes.
fn staged_by_digest(
    path: &RawPath,
    now: Option<&Node>,
    links: &[Link<'_>],
    lookup: &Lookup,
) -> HashMap<Digest, Digest> {
    let files = links.iter().flat_map(|link| link.before.into_iter().chain(link.after.flatten()));
    let is_small = |file: &&FileState| file.size <= git::index::BYTES_MAX;
    let saved = files.filter_map(Node::file).filter(is_small);
    let saved = saved.filter_map(|file| lookup.bytes(&file.digest?).ok());
    let present =
        now.and_then(Node::file).filter(is_small).and_then(|_| std::fs::read(path.as_path()).ok());
    let staged = |bytes: Vec<u8>| Some((blake3::hash(&bytes).into(), git::index::staged(&bytes)?));
    saved.chain(present).filter_map(staged).collect()
}
