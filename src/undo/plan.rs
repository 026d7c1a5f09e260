//! From a trace's changes and the disk as it is now, to the steps that are safe to take.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::change::{After, Change};
use super::disk::{self, Blocked, Entry};
use super::node::{Digest, Node, alike, is_folder};
use super::path::RawPath;
use super::step::{Step, Why};
use super::store::{Shelf, Store};

/// About what a step takes in a snapshot, besides its path.
const STEP_BYTES: u64 = 400;

/// What one change did to one path.
#[derive(Debug, Clone, Copy)]
struct Link<'a> {
    before: Option<&'a Node>,
    /// `None` if that is not known.
    after: Option<Option<&'a Node>>,
}

/// How far back a path can go.
#[derive(Debug, PartialEq)]
struct Way<'a> {
    to: Option<&'a Node>,
    /// Why it cannot go all the way.
    stop: Option<Why>,
    /// It passes a change whose result is unknown.
    is_guess: bool,
}

/// Follows a path's changes back from `now`, newest first, for as long as each one's result is
/// what is found. With `may_guess`, what is found counts as the result where that is unknown.
fn way_back<'a>(now: Option<&'a Node>, mut links: &[Link<'a>], may_guess: bool) -> Way<'a> {
    let mut way = Way { to: now, stop: None, is_guess: false };
    while let Some((link, older)) = links.split_first() {
        if link.after.is_some_and(|after| alike(way.to, after)) {
            (way.to, links) = (link.before, older);
        } else if let Some(at) = links.iter().rposition(|link| alike(way.to, link.before)) {
            // An earlier undo, or a person, has already come this far.
            links = &links[at + 1..];
        } else if link.after.is_none() && may_guess {
            (way.to, way.is_guess, links) = (link.before, true, older);
        } else {
            way.stop =
                Some(if link.after.is_none() { Why::Unconfirmed } else { Why::ChangedLater });
            break;
        }
    }
    way
}

/// What an undo would do.
#[derive(Debug, Default)]
pub(super) struct Plan {
    pub steps: BTreeMap<RawPath, Step>,
    /// The paths that will not be as they were.
    pub left: BTreeMap<RawPath, Why>,
    /// The steps that may overwrite something that the action did not do.
    pub guesses: BTreeSet<RawPath>,
}

/// A plan, and what is needed only while making it.
#[derive(Default)]
struct Planner<'a> {
    plan: Plan,
    links: BTreeMap<RawPath, Vec<Link<'a>>>,
    /// The paths whose folder is not there now, and why.
    homeless: HashMap<RawPath, Why>,
}

impl Plan {
    /// Plans the reversal of `changes`, which are given newest first.
    pub fn new(store: &Store, shelf: &Shelf, changes: &[Change], may_guess: bool) -> Self {
        let mut planner = Planner::default();
        planner.gather(store, changes);
        planner.follow(store, may_guess);
        planner.require_content(store, shelf);
        while planner.require_folders() | planner.keep_only_copies() {}
        let mut plan = planner.plan;
        plan.open_passages(changes);
        plan
    }

    /// Gives up a path's step. A reason that was found earlier stands.
    pub fn leave(&mut self, path: &RawPath, why: Why) {
        self.steps.remove(path);
        self.guesses.remove(path);
        self.left.entry(path.clone()).or_insert(why);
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
                        now.blind.iter().filter(|(it, _)| disk::open_parent(it).is_ok())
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
            for (path, shift) in &change.known {
                let link =
                    Link { before: shift.before.as_ref(), after: Some(shift.after.as_ref()) };
                self.links.entry(path.clone()).or_default().push(link);
            }
            let Some(before) = &change.unknown else { continue };
            for path in before.roots.select(&paths).filter(|it| !change.known.contains_key(it)) {
                let link = Link { before: before.tree.get(path), after: None };
                self.links.entry(path.clone()).or_default().push(link);
            }
        }
    }

    fn follow(&mut self, store: &Store, may_guess: bool) {
        for (path, links) in &self.links {
            let now = match disk::open_parent(path) {
                Ok(folder) => (Entry::new(&folder, path).look(store.config().max_total))
                    .map_err(|cause| Why::Unreadable(disk::cause(&cause))),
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
            let way = way_back(now.as_ref(), links, may_guess);
            self.plan.left.extend(way.stop.map(|why| (path.clone(), why)));
            if !alike(now.as_ref(), way.to) {
                self.plan.guesses.extend(way.is_guess.then(|| path.clone()));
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
    fn require_content(&mut self, store: &Store, shelf: &Shelf) {
        let mut whole = HashMap::new();
        self.leave_where(|_, step| {
            let is_unsaved =
                step.to.as_ref().and_then(Node::file).is_some_and(|to| to.digest.is_none());
            if step.from.iter().chain(&step.to).any(Node::is_special) {
                return Some(Why::Special);
            }
            if is_unsaved && !step.is_superficial() {
                return Some(Why::Missing);
            }
            if let Some(file) = step.displaced().filter(|file| file.digest.is_none()) {
                let denied = Why::Unreadable("permission denied".to_owned());
                return Some(if file.size > store.config().max_total {
                    Why::TooLarge
                } else {
                    denied
                });
            }
            let digest = step.needed()?;
            whole.entry(*digest).or_insert_with(|| shelf.check(digest).err().map(Why::from)).clone()
        });
        let steps = self.plan.steps.values();
        let listing: u64 =
            steps.clone().map(|it| STEP_BYTES + it.path.as_bytes().len() as u64).sum();
        let needed = shelf.room_for(steps.clone().filter_map(Step::needed));
        let mut room = store.capacity().saturating_sub(listing + needed);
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
            let stays =
                |name: Vec<u8>| steps.get(&path.join(&name)).is_none_or(|it| it.to.is_some());
            let keeps_something = || {
                let folder = Entry::new(&disk::open_parent(path).ok()?, path).open_folder().ok()?;
                Some(disk::names(&folder).ok()?.flatten().any(stays))
            };
            if steps.get(path).is_some_and(Step::removes_folder) && keeps_something() == Some(true)
            {
                self.plan.leave(path, Why::HoldsOthers);
            }
        }
        self.plan.steps.len() < paths.len()
    }

    /// Where a file was moved and cannot go back, leaves it where it is. Says if there was one.
    fn keep_only_copies(&mut self) -> bool {
        let content = |node: Option<&Node>| node?.file().filter(|file| file.size > 0)?.digest;
        let left = self.plan.left.keys().filter_map(|path| self.links.get(path)).flatten();
        let removed = left.filter(|link| link.after.flatten().is_none());
        let stranded: HashSet<Digest> = removed.filter_map(|link| content(link.before)).collect();
        self.leave_where(|links, step| {
            let held = links.iter().filter_map(|link| link.after).chain([step.from.as_ref()]);
            let mut lost =
                held.filter_map(content).filter(|it| Some(*it) != content(step.to.as_ref()));
            (step.displaced().is_some() && lost.any(|it| stranded.contains(&it)))
                .then_some(Why::OnlyCopy)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::undo::node::Kind;

    /// A state is a letter, `-` for absence or `?` for unknown. Changes are given oldest first.
    fn back(changes: &str, now: char, may_guess: bool) -> (char, Option<Why>) {
        let link_to = |c: char| Kind::Link(vec![c as u8]);
        let nodes: HashMap<_, _> = ('a'..='z')
            .map(|c| (c, Node { kind: link_to(c), mode: 0, owner: (0, 0), attributes: Vec::new() }))
            .collect();
        let links: Vec<_> = (changes.split(' ').rev().map(|pair| pair.as_bytes()))
            .map(|pair| Link {
                before: nodes.get(&pair[0].into()),
                after: (pair[1] != b'?').then(|| nodes.get(&pair[1].into())),
            })
            .collect();
        let way = way_back(nodes.get(&now), &links, may_guess);
        (nodes.iter().find(|(_, node)| Some(*node) == way.to).map_or('-', |(c, _)| *c), way.stop)
    }

    #[test]
    fn a_path_goes_back_only_as_far_as_its_changes_join_up() {
        for (changes, now, may_guess, to, stop) in [
            ("ab bc cd", 'd', false, 'a', None),
            ("-a ab b-", '-', false, '-', None),
            ("ab bc", 'x', true, 'x', Some(Why::ChangedLater)),
            ("ab xc", 'c', true, 'x', Some(Why::ChangedLater)),
            ("ab xa", 'a', true, 'x', Some(Why::ChangedLater)),
            ("ab bc cd", 'a', false, 'a', None),
            ("ab bc cd", 'b', false, 'a', None),
            ("ac ac", 'c', false, 'a', None),
            ("a?", 'x', false, 'x', Some(Why::Unconfirmed)),
            ("a?", 'x', true, 'a', None),
            ("a? ab", 'b', false, 'a', None),
            ("a? bc", 'c', false, 'b', Some(Why::Unconfirmed)),
            ("a? bc", 'x', true, 'x', Some(Why::ChangedLater)),
        ] {
            assert_eq!(back(changes, now, may_guess), (to, stop), "{changes} now {now}");
        }
    }
}
