//! Undo never removes the only copy of something that existed before.

use std::collections::{HashMap, HashSet};

use super::links::{Link, Links, Outcome, holders, is_among, renamed};
use super::plan::{Basis, Plan};
use super::step::{Step, Why};
use crate::platform::files::birth;
use crate::undo::disk;
use crate::undo::gap::Gap;
use crate::undo::node::{Digest, FileState, Inode, Node};
use crate::undo::path::RawPath;

/// Leaves the files that are older than the actions, and came from a place with no copy.
pub(super) fn leave_moved_in(plan: &mut Plan, links: &Links<'_>, basis: &Basis) {
    let Some(began_at) = basis.began_at().filter(|_| !basis.is_redo()) else { return };
    let saved = links.values().filter_map(|own| own.last()?.before?.file());
    let inodes: HashSet<_> = saved.clone().map(|file| file.inode).collect();
    let contents: HashSet<_> = saved.filter_map(|file| file.digest).collect();
    // A journal saves both ends of a move, and tools move their downloads among dependencies.
    let mut explained = basis.dependencies();
    explained.extend(basis.moves().map(|(_, to)| to.clone()));
    // A file with several names is lost only if all of them go.
    let mut names_going = HashMap::<Inode, u64>::new();
    for file in plan.steps.values().filter_map(Step::displaced) {
        *names_going.entry(file.inode).or_default() += 1;
    }
    let has_no_other_name =
        |file: &FileState| file.links <= names_going.get(&file.inode).copied().unwrap_or(1);
    // A move between two file systems makes a new file, which keeps only the time of its last write.
    let has_arrived = |Outcome { path, link, file }: &Outcome<'_>| {
        let notes = &basis.changes[link.change].notes;
        link.reaches_further
            && has_no_other_name(file)
            && file.size > 0
            && disk::joined(file.modified) <= began_at
            && file.digest.is_none_or(|it| !contents.contains(&it))
            && !notes.is_dependency(path)
            && !notes.moves.iter().any(|(_, to)| path.is_within(to))
    };
    let now = |path: &RawPath| plan.steps.get(path)?.from.as_ref()?.file();
    let arrived = holders(links, &basis.changes, now, has_arrived);
    let repositories = plan.repositories.clone();
    plan.leave_where(|step| {
        // A whole repository can be moved in. Within one that stays, git's own rules decide.
        let now = step.displaced()?;
        if step.to.is_some() && repositories.part(&step.path).is_some() {
            return None;
        }
        let is_old = || {
            has_no_other_name(now)
                && !inodes.contains(&now.inode)
                && !is_among(&step.path, &explained)
                && birth(step.path.as_path()).is_some_and(|it| disk::nanoseconds(it) <= began_at)
        };
        (arrived.contains(&step.path) || is_old()).then_some(Why::MovedIn)
    });
}

/// Leaves the copies whose originals have gone since, other than by the actions' own doing.
pub(super) fn leave_last_copies(plan: &mut Plan, links: &Links<'_>, basis: &Basis) {
    let gaps = basis.changes.iter().flat_map(|change| &change.notes.gaps);
    for gap in gaps.filter(|_| !basis.may_overwrite.force) {
        if let Gap::Original { from, to } = gap
            && plan.steps.get(to).is_some_and(|step| step.displaced().is_some())
            && !links.contains_key(from)
            && disk::is_gone(from)
        {
            plan.leave(to, Why::MaybeOnlyCopy);
        }
    }
}

/// Where something is gone with no copy, leaves whatever may have been made from it, such as an
/// archive: all that was written up to then, and the files that are new since. Says if there
/// was any.
pub(super) fn leave_derived(plan: &mut Plan, links: &Links<'_>, basis: &Basis) -> bool {
    let (installed, repositories) = (basis.dependencies(), plan.repositories.clone());
    let is_work = |path: &RawPath| repositories.part(path).is_none() && !is_among(path, &installed);
    let all = || links.iter().filter(|(path, _)| is_work(path)).flat_map(|(_, own)| own);
    let written =
        |link: &Link<'_>| link.after.is_none_or(|after| after.and_then(Node::file).is_some());
    let arrived: HashSet<_> =
        all().filter_map(|link| link.after.flatten()?.file()).map(identity).collect();
    let is_lost = |link: &&Link<'_>| {
        let unsaved =
            link.before.and_then(Node::file).filter(|it| it.digest.is_none() && it.size > 0);
        link.precedes_loss || unsaved.is_some_and(|file| !arrived.contains(&identity(file)))
    };
    let latest_loss = all().filter(is_lost).map(|link| link.change).min();
    let Some(loss) = latest_loss.filter(|_| !basis.may_overwrite.force) else { return false };
    let is_exposed = |link: &Link<'_>| link.change >= loss && written(link);
    if !all().any(is_exposed) {
        return false;
    }
    plan.leave_where(|step| {
        step.displaced().filter(|file| file.size > 0 && is_work(&step.path))?;
        (step.to.is_none() || links.get(&step.path)?.iter().any(is_exposed))
            .then_some(Why::MaybeOnlyCopy)
    })
}

/// A file that was removed, and whose name has been taken since, cannot come back. Leaves the new
/// files of the same action, of which one may be its archive.
pub(super) fn leave_made_instead(plan: &mut Plan, links: &Links<'_>) {
    let repositories = plan.repositories.clone();
    let is_work = |path: &RawPath| repositories.part(path).is_none();
    let taken = plan.left.iter().filter(|(path, why)| **why == Why::ChangedLater && is_work(path));
    let firsts = taken.filter_map(|(path, _)| links.get(path)?.last());
    let removals =
        firsts.filter(|it| it.after == Some(None) && it.before.and_then(Node::file).is_some());
    let removals: HashSet<_> = removals.map(|link| link.change).collect();
    let is_made_instead =
        |link: &Link<'_>| link.before.is_none() && removals.contains(&link.change);
    plan.leave_where(|step| {
        step.displaced()
            .filter(|file| file.size > 0 && !removals.is_empty() && is_work(&step.path))?;
        links.get(&step.path)?.iter().any(is_made_instead).then_some(Why::MaybeOnlyCopy)
    });
}

/// What tells a file that was only moved, where its content was not read.
fn identity(file: &FileState) -> (Inode, u64, (i64, i64)) {
    (file.inode, file.size, file.modified)
}

/// Where a file was moved and cannot go back, leaves it where it is. Says if there was one.
pub(super) fn leave_stranded(plan: &mut Plan, links: &Links<'_>, basis: &Basis) -> bool {
    let content = |node: Option<&Node>| node?.file().filter(|file| file.size > 0)?.digest;
    let (mut stranded, mut moved_to) = (HashSet::<Digest>::new(), HashSet::new());
    for (path, own) in plan.left.keys().filter_map(|path| links.get_key_value(path)) {
        let replaced =
            own.iter().filter(|link| content(link.before) != content(link.after.flatten()));
        stranded.extend(replaced.filter_map(|link| content(link.before)));
        let mut name = path.clone();
        for (from, to) in basis.moves().filter(|_| content(own[own.len() - 1].before).is_some()) {
            name = renamed(&name, from, to).unwrap_or(name);
        }
        moved_to.extend((name != *path).then_some(name));
    }
    // What has come back to its own path by no move, as from git, can be had again in that way.
    let mut sources = HashMap::<Digest, Vec<&RawPath>>::new();
    for (path, own) in links.iter().filter(|_| !stranded.is_empty()) {
        let replaced =
            own.iter().filter(|link| content(link.before) != content(link.after.flatten()));
        for digest in replaced.filter_map(|link| content(link.before)) {
            sources.entry(digest).or_default().push(path);
        }
    }
    let has_come_to = |path: &RawPath, digest: Digest| {
        stranded.contains(&digest) && sources[&digest].iter().any(|source| *source != path)
    };
    let left = plan.left.keys().filter_map(|path| links.get(path)).flatten();
    let removed = left.filter(|link| link.after.flatten().is_none());
    let removed = removed.filter_map(|link| link.before?.file()).filter(|file| file.size > 0);
    // Of a file with no copy, only the size is known.
    let sizes: HashSet<_> =
        removed.filter(|file| file.digest.is_none()).map(|file| file.size).collect();
    let repositories = plan.repositories.clone();
    plan.leave_where(|step| {
        let displaced = step.displaced().filter(|_| repositories.part(&step.path).is_none())?;
        let own = links.get(&step.path)?;
        let held = own.iter().filter_map(|link| link.after).chain([step.from.as_ref()]);
        let mut lost =
            held.filter_map(content).filter(|digest| Some(*digest) != content(step.to.as_ref()));
        let is_stranded = lost.any(|digest| has_come_to(&step.path, digest))
            || sizes.contains(&displaced.size)
            || moved_to.contains(&step.path);
        is_stranded.then_some(Why::OnlyCopy)
    })
}
