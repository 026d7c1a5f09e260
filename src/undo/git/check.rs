//! After restoring: are a repository's refs where they were meant to be, and do they and its index
//! name objects that exist?

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::rules::is_present;
use super::trial::Approval;
use super::{GIT_TIME_MAX, Reason, Repositories, raw};
use crate::git::{Failure, Git, Part};
use crate::platform::lock;
use crate::undo::path::RawPath;
use crate::undo::rollback::plan::Plan;
use crate::undo::rollback::step::Why;

impl Repositories {
    /// What is amiss in the repositories in which the steps of `plan` have been taken.
    pub(crate) fn check(&self, plan: &Plan) -> Vec<(RawPath, Why)> {
        // Each repository, with the git folders whose index has come back.
        let mut repositories = BTreeMap::<_, BTreeSet<_>>::new();
        for place in plan.steps.keys().filter_map(|path| self.place(path)) {
            if !matches!(place.part, Part::Setting | Part::Lock | Part::Bookkeeping | Part::Other) {
                let folders = repositories.entry(raw(place.repository)).or_default();
                folders.extend((place.part == Part::Index).then_some(place.folder));
            }
        }
        let (notes, git) = (lock(&self.notes), Git::new(&self.private, GIT_TIME_MAX));
        let mut found = Vec::new();
        for (repository, folders) in repositories.iter().filter(|(folder, _)| is_present(folder)) {
            let approval = notes.approved.get(repository);
            match faults(&git, repository, folders, approval) {
                Ok(faults) => found.extend(faults),
                // Git has not been seen to take it for a repository, so only its bytes count.
                Err(Failure::Rejected(_)) if approval.is_none_or(|known| known.then.is_none()) => {}
                Err(failure) => found.push((repository.clone(), Why::Git(failure.into()))),
            }
        }
        found
    }
}

fn faults(
    git: &Git,
    repository: &RawPath,
    folders: &BTreeSet<&Path>,
    approval: Option<&Approval>,
) -> Result<Vec<(RawPath, Why)>, Failure> {
    let present = git.preview(repository.as_path(), None)?;
    let (refs, mut found) = (present.refs()?, Vec::new());
    let has_moved = |name: &Vec<u8>, id| approval.is_none_or(|known| known.now.get(name) != id);
    if let Some(Approval { now, then: Some(then), .. }) = approval {
        let names: BTreeSet<_> = now.keys().chain(then.keys()).collect();
        let due = names.into_iter().filter(|name| has_moved(name, then.get(*name)));
        let astray = due.filter(|name| refs.get(*name) != then.get(*name));
        found.extend(astray.map(|name| (repository.join(name), Why::Differs)));
    }
    let moved = || refs.iter().filter(|(name, id)| has_moved(name, Some(id)));
    let gone = present.missing(moved().map(|(_, id)| id.as_str()))?;
    let dangling = moved().filter(|(_, id)| gone.contains(id));
    found.extend(dangling.map(|(name, _)| (repository.join(name), Why::Git(Reason::Dangling))));
    for folder in folders {
        let (index, inner) =
            (raw(folder).join(b"index"), folder.strip_prefix(repository.as_path()));
        if index.as_path().exists() && !present.has_staged(inner.unwrap_or(folder))? {
            found.push((index, Why::Git(Reason::Dangling)));
        }
    }
    Ok(found)
}
