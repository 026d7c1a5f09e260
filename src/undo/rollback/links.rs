//! Each path's changes, by any of its names, and in the order in which they really happened.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::plan::Basis;
use super::step::Why;
use crate::undo::change::{After, Change, Sharing};
use crate::undo::disk;
use crate::undo::git::Repositories;
use crate::undo::node::{FileState, Inode, Node, alike};
use crate::undo::path::RawPath;
use crate::undo::store::Store;

/// What one change did to one path.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Link<'a> {
    /// The position of the change, counted from the one that was granted last.
    pub change: usize,
    /// The position of its trace.
    pub turn: usize,
    pub before: Option<&'a Node>,
    /// `None` if that is not known.
    pub after: Option<Option<&'a Node>>,
    /// When the two states were seen, in nanoseconds, if that is known.
    pub span: Option<(i64, i64)>,
    /// Its action may have gone on while a later one ran.
    pub is_concurrent: bool,
    /// Its action may have changed more than was saved.
    pub reaches_further: bool,
    /// It changed while the action ran, which need not be the action's doing.
    pub is_unattributed: bool,
    /// An action that is not being undone changed it at the same time.
    pub is_shared: bool,
    /// Going back would take that action's work along.
    pub is_contested: bool,
    /// A later action changed files with no copy.
    pub precedes_loss: bool,
}

impl<'a> Link<'a> {
    /// The file with several names that it wrote into, as that was before.
    pub(super) fn shared_file(&self) -> Option<&'a FileState> {
        let (file, after) = (self.before?.file()?, self.after.flatten());
        let is_written = inode(after) == Some(file.inode) && !alike(self.before, after);
        (file.links > 1 && is_written).then_some(file)
    }
}

/// Each path's changes, newest first.
pub(super) type Links<'a> = BTreeMap<RawPath, Vec<Link<'a>>>;

/// The changes to every path that was touched or may have been, and the places that cannot be seen.
pub(super) fn gather<'a>(
    store: &Store,
    basis: &'a Basis,
    repositories: &Repositories,
) -> (Links<'a>, BTreeMap<RawPath, Why>) {
    let changes = &basis.changes[..];
    let (paths, unseen) = touched(store, changes);
    let mut links = Links::new();
    for (position, change) in changes.iter().enumerate() {
        let action = basis.actions.get(position);
        let link = |path: &RawPath| Link {
            change: position,
            turn: action.map_or(0, |action| action.turn),
            is_concurrent: action.is_some_and(|action| !action.ended_before_next),
            reaches_further: action.is_some_and(|action| action.reaches_further),
            is_unattributed: change.is_unattributed(path)
                || change.shared.get(path) == Some(&Sharing::Doubtful),
            is_shared: change.shared.contains_key(path),
            is_contested: change.shared.get(path) == Some(&Sharing::Contested),
            precedes_loss: change.precedes_loss,
            ..Link::default()
        };
        for (path, shift) in &change.known {
            let (before, after) = (shift.before.as_ref(), Some(shift.after.as_ref()));
            let span = change.saved_at(path).zip(change.left_at(path));
            links.entry(path.clone()).or_default().push(Link { before, after, span, ..link(path) });
        }
        let Some(state) = &change.unknown else { continue };
        for path in state.roots.select(&paths).filter(|path| !change.known.contains_key(*path)) {
            let before = state.tree.get(path);
            // A command that is still running may write to a path of its journal at any time.
            let span = change.notes.journalled_at.get(path).map(|began| (*began, i64::MAX));
            links.entry(path.clone()).or_default().push(Link { before, span, ..link(path) });
        }
    }
    share_among_names(&mut links);
    for own in links.values_mut().filter(|own| goes_by_the_clock(own)) {
        own.sort_by_key(|link| Reverse(link.span.map(|(began, _)| began)));
    }
    links.retain(|path, links| {
        !repositories.is_ignored(path, links.last().and_then(|oldest| oldest.before), changes)
    });
    (links, unseen)
}

/// The paths that the changes list and, where a change's result is unknown, those that differ now.
fn touched(store: &Store, changes: &[Change]) -> (BTreeMap<RawPath, ()>, BTreeMap<RawPath, Why>) {
    let (mut paths, mut unseen) = (BTreeMap::new(), BTreeMap::new());
    for change in changes {
        paths.extend(change.known.keys().map(|path| (path.clone(), ())));
        let Some(before) = &change.unknown else { continue };
        match After::observe(store, before) {
            Ok(now) => {
                paths.extend(now.changed.into_keys().map(|path| (path, ())));
                let blind = || now.blind.iter().map(|(path, _)| path);
                let hidden = blind().chain(now.blind.select(&before.tree));
                paths.extend(hidden.map(|path| (path.clone(), ())));
                // Where the way to one is blocked, following it finds out what that means.
                for path in blind().filter(|path| disk::open_parent(path).is_ok()) {
                    let why = Why::Unreadable("not all of it can be seen".to_owned());
                    unseen.entry(path.clone()).or_insert(why);
                }
            }
            Err(error) => {
                paths.extend(before.tree.keys().map(|path| (path.clone(), ())));
                for (root, _) in before.roots.iter() {
                    let why = Why::Failed(format!("new files in it stay: {error}"));
                    unseen.entry(root.clone()).or_insert(why);
                }
            }
        }
    }
    (paths, unseen)
}

pub(super) fn inode(node: Option<&Node>) -> Option<Inode> {
    Some(node?.file()?.inode)
}

/// A write into a file with several names is a change to each name that the file had then.
fn share_among_names(links: &mut Links<'_>) {
    let mut writes: HashMap<Inode, BTreeMap<usize, Link<'_>>> = HashMap::new();
    for link in links.values().flatten() {
        if let Some(file) = link.shared_file() {
            writes.entry(file.inode).or_default().insert(link.change, *link);
        }
    }
    for own in links.values_mut().filter(|_| !writes.is_empty()) {
        let held_at = |change: usize| match own.iter().find(|link| link.change >= change) {
            Some(same) if same.change == change => None,
            Some(earlier) => inode(earlier.after.flatten()),
            None => inode(own.last()?.before),
        };
        let states = own.iter().flat_map(|link| [link.before, link.after.flatten()]);
        let inodes: HashSet<_> = states.filter_map(inode).collect();
        let shared = inodes.iter().filter_map(|inode| writes.get(inode)).flat_map(BTreeMap::values);
        let shared = shared.filter(|write| held_at(write.change) == inode(write.before));
        let shared: Vec<_> = shared.copied().collect();
        own.extend(shared);
        own.sort_by_key(|link| link.change);
    }
}

/// The files that were written into while they had a name that no change lists, each with a name
/// that one does.
pub(super) fn with_unlisted_names(links: &Links<'_>) -> Vec<(Inode, RawPath)> {
    let mut writes = HashMap::new();
    for (path, link) in links.iter().flat_map(|(path, own)| own.iter().map(move |it| (path, it))) {
        if let Some(file) = link.shared_file() {
            writes.entry((file.inode, link.change)).or_insert((file.links, path));
        }
    }
    // A name that the same change removed is listed too.
    for link in links.values().flatten() {
        if let Some((names, _)) =
            inode(link.before).and_then(|it| writes.get_mut(&(it, link.change)))
        {
            *names = names.saturating_sub(1);
        }
    }
    let unlisted = writes.into_iter().filter(|(_, (names, _))| *names > 0);
    unlisted.map(|((inode, _), (_, path))| (inode, path.clone())).collect()
}

/// The names of a file that were first saved with a write in them which was made under another.
pub(super) fn saved_too_late(links: &Links<'_>) -> Vec<RawPath> {
    let origins = || links.iter().filter_map(|(path, own)| Some((path, own.last()?)));
    let written =
        origins().filter_map(|(_, first)| Some((first.shared_file()?.inode, first.before)));
    let written: HashMap<_, _> = written.collect();
    let differs = |first: &Link<'_>| {
        inode(first.before)
            .and_then(|it| written.get(&it))
            .is_some_and(|was| !alike(*was, first.before))
    };
    origins().filter(|(_, first)| differs(first)).map(|(path, _)| path.clone()).collect()
}

/// Whether a path's changes are ordered by their times. The clock can be set back, so it decides
/// only where the order of the grants cannot.
fn goes_by_the_clock(links: &[Link<'_>]) -> bool {
    links.iter().any(|link| link.is_concurrent) && links.iter().all(|link| link.span.is_some())
}

/// A path's changes, with those that overlap made one: each saw the others' work half done.
pub(super) fn merged<'a>(links: &[Link<'a>]) -> Vec<Link<'a>> {
    let mut links = links.to_vec();
    if !goes_by_the_clock(&links) {
        return links;
    }
    links.reverse();
    links.dedup_by(|later, earlier| {
        let spans = earlier.span.zip(later.span);
        let Some(((began, ended), (_, later_ended))) = spans.filter(|(one, next)| next.0 < one.1)
        else {
            return false;
        };
        if later_ended > ended {
            (earlier.after, earlier.span) = (later.after, Some((began, later_ended)));
        }
        earlier.is_unattributed |= later.is_unattributed;
        earlier.is_shared |= later.is_shared;
        earlier.is_contested |= later.is_contested;
        true
    });
    links.reverse();
    links
}

/// Whether a path's changes, with nothing else between them, left it as they found it.
pub(super) fn cancel_out(
    links: &[Link<'_>],
    same: impl Fn(Option<&Node>, Option<&Node>) -> bool,
) -> bool {
    let next = links.iter().cycle().skip(links.len().saturating_sub(1));
    links.iter().zip(next).all(|(link, next)| link.after.is_some_and(|it| same(it, next.before)))
}

/// A file that a change left at a path.
pub(super) struct Outcome<'a> {
    pub path: &'a RawPath,
    pub link: &'a Link<'a>,
    pub file: &'a FileState,
}

/// The paths that hold one of the files for which `is_chosen` holds, or have held one since, under
/// any name that a later change gave it. `now` gives the file that is at a path.
pub(super) fn holders<'a>(
    links: &'a Links<'a>,
    changes: &[Change],
    now: impl Fn(&RawPath) -> Option<&'a FileState>,
    is_chosen: impl Fn(&Outcome<'_>) -> bool,
) -> BTreeSet<RawPath> {
    let mut outcomes: Vec<_> = changes.iter().map(|_| Vec::new()).collect();
    for (path, own) in links {
        // Where an action's end is unknown, the next one has seen what it left.
        let mut next = now(path);
        for link in own {
            let file = link.after.map_or(next, |after| after?.file());
            outcomes[link.change].extend(file.map(|file| Outcome { path, link, file }));
            next = link.before.and_then(Node::file);
        }
    }
    // Of actions that overlap, one that was granted earlier may have come to a file later.
    let has_overlaps = links.values().flatten().any(|link| link.is_concurrent);
    let mut names = BTreeSet::new();
    loop {
        let count_before = names.len();
        for (position, outcomes) in outcomes.iter().enumerate().rev() {
            for (from, to) in &changes[position].notes.moves {
                names.extend(Vec::from_iter(
                    names.iter().filter_map(|name| renamed(name, from, to)),
                ));
            }
            names.retain(|name| links.contains_key(name));
            // A scan sees no renames. To it, a file has moved if it left one path and came to another.
            let own = names.iter().filter_map(|name| links.get(name)).flatten();
            let replaced = own.filter(|link| {
                link.change == position && inode(link.before) != inode(link.after.flatten())
            });
            let gone: Vec<_> = replaced.filter_map(|link| link.before?.file()).collect();
            let inodes: HashSet<_> = gone.iter().map(|file| file.inode).collect();
            let contents: HashSet<_> = gone.iter().filter_map(|file| file.digest).collect();
            let has_come = |file: &FileState| {
                inodes.contains(&file.inode) || file.digest.is_some_and(|it| contents.contains(&it))
            };
            let found =
                outcomes.iter().filter(|outcome| has_come(outcome.file) || is_chosen(outcome));
            names.extend(found.map(|outcome| outcome.path.clone()));
        }
        if !has_overlaps || names.len() == count_before {
            return names;
        }
    }
}

/// Whether `path` is one of `tops`, or lies below one.
pub(super) fn is_among(path: &RawPath, tops: &BTreeSet<RawPath>) -> bool {
    !tops.is_empty() && (tops.contains(path) || path.ancestors().any(|above| tops.contains(&above)))
}

/// What `path` is called after `from` has been renamed to `to`, if that concerns it.
pub(super) fn renamed(path: &RawPath, from: &RawPath, to: &RawPath) -> Option<RawPath> {
    let rest = path.as_bytes().strip_prefix(from.as_bytes()).filter(|_| path.is_within(from))?;
    Some(RawPath::from_bytes(&[to.as_bytes(), rest].concat()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::undo::node::Kind;

    #[test]
    fn changes_that_overlap_become_one() {
        let state = |mode| Node { kind: Kind::Folder, mode, owner: (0, 0), attributes: Vec::new() };
        let states: Vec<_> = (0..6).map(state).collect();
        let link = |(before, after, span): (usize, usize, _)| Link {
            before: Some(&states[before]),
            after: Some(Some(&states[after])),
            span: Some(span),
            is_concurrent: true,
            ..Link::default()
        };
        let links = [(4, 5, (70, 80)), (2, 3, (35, 50)), (1, 4, (20, 60)), (0, 2, (10, 40))];
        let links = merged(&links.map(link));
        let modes =
            |link: &Link<'_>| (link.before.unwrap().mode, link.after.flatten().unwrap().mode);
        assert_eq!(Vec::from_iter(links.iter().map(modes)), [(4, 5), (0, 4)]);
    }
}
