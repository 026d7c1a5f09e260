//! Narrowing a plan to some paths, and to what has to go back with them.

use std::collections::{BTreeSet, HashSet};

use super::links::{Link, Links, is_among, renamed};
use super::plan::{Basis, Plan};
use super::route::Doubt;
use super::step::{Step, Why};
use crate::undo::database;
use crate::undo::disk::Entry;
use crate::undo::node::{Node, alike, is_folder};
use crate::undo::path::RawPath;

/// Drops all of `plan` but what concerns the basis's `only`, if that has any paths.
pub(super) fn restrict(plan: &mut Plan, links: &Links<'_>, basis: &Basis) {
    let only = &basis.only;
    if only.is_empty() {
        return;
    }
    let mut wanted: BTreeSet<_> = only.iter().cloned().collect();
    wanted.extend(only.iter().flat_map(database::family));
    let files =
        only.iter().filter_map(|path| Some(Entry::at(path).glance().ok()??.file()?.clone()));
    let linked: HashSet<_> = files.filter(|file| file.links > 1).map(|file| file.inode).collect();
    let is_other_name =
        |step: &&Step| step.displaced().is_some_and(|it| linked.contains(&it.inode));
    wanted.extend(plan.steps.values().filter(is_other_name).map(|step| step.path.clone()));
    // Undoing only a file's arrival would leave it under neither name.
    for (from, to) in basis.moves().rev() {
        let inside: Vec<_> = wanted.iter().filter_map(|path| renamed(path, to, from)).collect();
        wanted.extend(inside.iter().map(|source| with_folder(plan, source)));
        wanted.extend(is_among(to, &wanted).then(|| with_folder(plan, from)));
    }
    while let sources @ [_, ..] = &sources(plan, links, &wanted)[..] {
        for source in sources {
            if plan.steps.get(source).is_some_and(|step| step.displaced().is_some()) {
                plan.doubt(source, Doubt::Unnamed);
            }
        }
        wanted.extend(sources.iter().cloned());
    }
    let above: HashSet<_> = wanted.iter().flat_map(RawPath::ancestors).collect();
    plan.steps
        .retain(|path, step| is_among(path, &wanted) || makes_folder(step) && above.contains(path));
    plan.left.retain(|path, _| is_among(path, &wanted));
    plan.origins.retain(|path, _| is_among(path, &wanted));
    for path in only.iter().filter(|path| !links.contains_key(*path)) {
        if keeps_a_write(plan, links, path) == Some(true) {
            plan.leave(path, Why::WrittenAsOther);
        }
    }
}

/// Whether the file at `path` was written to under another name, and no step takes that back.
fn keeps_a_write(plan: &Plan, links: &Links<'_>, path: &RawPath) -> Option<bool> {
    let inode = Entry::at(path).glance().ok()??.file()?.inode;
    let is_write = |link: &&Link<'_>| link.shared_file().is_some_and(|file| file.inode == inode);
    let first = links.values().flatten().filter(is_write).max_by_key(|link| link.change)?;
    let is_reached = |step: &Step| {
        step.is_same_file()
            && step.from.as_ref().and_then(Node::file).is_some_and(|file| file.inode == inode)
    };
    let now = Entry::at(path).look(first.shared_file()?.size).ok()?;
    Some(!alike(now.as_ref(), first.before) && !plan.steps.values().any(is_reached))
}

fn makes_folder(step: &Step) -> bool {
    is_folder(step.to.as_ref()) && !is_folder(step.from.as_ref())
}

/// The places that files of `wanted` came from, going by their content, where no rename says so.
fn sources(plan: &Plan, links: &Links<'_>, wanted: &BTreeSet<RawPath>) -> Vec<RawPath> {
    let (inside, outside): (Vec<_>, Vec<_>) =
        links.iter().partition(|(path, _)| is_among(path, wanted));
    let (mut contents, mut new_contents) = (HashSet::new(), HashSet::new());
    let mut inodes = HashSet::new();
    for (path, own) in inside {
        let now = plan.steps.get(path).and_then(|step| step.from.as_ref());
        for link in own {
            let Some(file) = link.after.unwrap_or(now).and_then(Node::file) else { continue };
            let content = file.digest.filter(|_| file.size > 0);
            contents.extend(content);
            if link.before.and_then(Node::file).is_none_or(|was| was.inode != file.inode) {
                new_contents.extend(content);
            }
            // It may have been written into after the move.
            inodes.extend(link.before.is_none().then_some((link.change, file.inode)));
        }
    }
    let has_left = |link: &Link<'_>| {
        let (Some(file), after) = (link.before.and_then(Node::file), link.after.flatten()) else {
            return false;
        };
        let kept = after.and_then(Node::file);
        // Two files that are both edited can pass through the same content by chance.
        file.digest.is_some_and(|it| match kept {
            Some(now) => now.digest != Some(it) && new_contents.contains(&it),
            None => contents.contains(&it),
        }) || kept.is_none() && inodes.contains(&(link.change, file.inode))
    };
    let moved = outside.into_iter().filter(|(_, own)| own.iter().any(has_left));
    moved.map(|(path, _)| with_folder(plan, path)).collect()
}

/// `path` or, if a folder above it went as a whole, that folder.
fn with_folder(plan: &Plan, path: &RawPath) -> RawPath {
    let gone = path.ancestors().take_while(|above| plan.steps.get(above).is_some_and(makes_folder));
    gone.last().unwrap_or_else(|| path.clone())
}
