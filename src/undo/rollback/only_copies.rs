//! Undo never removes the only copy of something that existed before.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use super::links::{Link, Links, renamed};
use super::plan::{Basis, Plan};
use super::step::Why;
use crate::undo::node::{Digest, FileState, Node};

/// The times of files lag behind the clock by up to a tick of the kernel.
const FILE_TIME_LAG: Duration = Duration::from_millis(20);

/// Leaves the files that are older than the actions, and came from a place with no copy.
pub(super) fn leave_moved_in(plan: &mut Plan, links: &Links<'_>, basis: &Basis) {
    let Some(began) = basis.actions.iter().filter_map(|it| it.granted_at).min() else { return };
    let is_older = |time: SystemTime| time + FILE_TIME_LAG < began;
    let saved = links.values().filter_map(|own| own.last()?.before?.file());
    let inodes: HashSet<_> = saved.clone().map(|file| file.inode).collect();
    let contents: HashSet<_> = saved.filter_map(|file| file.digest).collect();
    // A move between two file systems makes a new file, which keeps only the time of its last write.
    let has_arrived = |link: &Link<'_>, now: &FileState| {
        let file = link.after.map_or(Some(now), |after| after?.file());
        let file = file.filter(|file| file.links == 1 && file.size > 0);
        link.reaches_further
            && file.is_some_and(|file| {
                is_older(modified(file)) && file.digest.is_none_or(|it| !contents.contains(&it))
            })
    };
    let (installed, repositories) = (basis.dependencies(), plan.repositories.clone());
    plan.leave_where(|step| {
        // A whole repository can be moved in. Within one that stays, git's own rules decide.
        let is_git_state = step.to.is_some() && repositories.part(&step.path).is_some();
        let now = step.displaced().filter(|_| !is_git_state)?;
        if installed.iter().any(|folder| step.path.is_within(folder)) {
            return None;
        }
        let made = || step.path.as_path().symlink_metadata().ok()?.created().ok();
        let is_old = now.links == 1 && !inodes.contains(&now.inode) && made().is_some_and(is_older);
        (is_old || links.get(&step.path)?.iter().any(|link| has_arrived(link, now)))
            .then_some(Why::MovedIn)
    });
}

fn modified(FileState { modified: (seconds, nanoseconds), .. }: &FileState) -> SystemTime {
    let time = chrono::DateTime::from_timestamp(*seconds, *nanoseconds as u32);
    time.map_or(SystemTime::UNIX_EPOCH, SystemTime::from)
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
        if lost.any(|digest| stranded.contains(&digest))
            || sizes.contains(&displaced.size)
            || moved_to.contains(&step.path)
        {
            return Some(Why::OnlyCopy);
        }
        let is_risked = step.to.is_none() && displaced.size > 0 && !basis.may_overwrite.force;
        (is_risked && own.iter().any(|link| link.precedes_loss)).then_some(Why::MaybeOnlyCopy)
    })
}
