//! Showing git a repository as a plan would leave it, before any step is taken.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::pushed::Pushes;
use super::rules::{changes_format, is_removed};
use super::{Reason, Repositories, content, origin};
use crate::git::refs::{Refs, object_id};
use crate::git::{Failure, Git, Part, Place, Preview};
use crate::undo::change::{Change, began_at};
use crate::undo::disk;
use crate::undo::node::Node;
use crate::undo::path::RawPath;
use crate::undo::rollback::FILE_TIME_LAG;
use crate::undo::rollback::plan::Plan;
use crate::undo::rollback::step::{Step, Why};
use crate::undo::store::Lookup;

/// Git has found no fault with a repository's steps.
#[derive(Debug)]
pub(super) struct Approval {
    /// The paths of the steps that it was shown.
    pub steps: Vec<RawPath>,
    /// The refs before those steps.
    pub now: Refs,
    /// The refs after them, unless the repository goes or git cannot read it.
    pub then: Option<Refs>,
}

/// What is wrong with a repository's steps.
enum Fault {
    /// Its state has to stay. This has the paths to blame, from its git folder down.
    Whole(Vec<Vec<u8>>, Reason),
    /// Only these paths have to.
    Paths(Vec<Vec<u8>>, Reason),
    /// Its logs have to, which nobody is told.
    Logs,
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::whole(failure.into())
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Failure::from(error).into()
    }
}

impl Fault {
    fn whole(reason: Reason) -> Self {
        Self::Whole(Vec::new(), reason)
    }
}

struct Trial<'a> {
    git: &'a Git,
    plan: &'a Plan,
    lookup: &'a Lookup,
    changes: &'a [Change],
    repository: &'a RawPath,
    steps: Vec<(Place<'a>, &'a Step)>,
}

impl Repositories {
    /// Leaves what git finds fault with. Says whether the repository's state may still go back.
    pub(super) fn try_out(
        &self,
        git: &Git,
        plan: &mut Plan,
        lookup: &Lookup,
        changes: &[Change],
        repository: &RawPath,
        approved: &mut BTreeMap<RawPath, Approval>,
    ) -> bool {
        let steps: Vec<_> = self.steps_in(plan, repository).collect();
        let trial = Trial { git, plan, lookup, changes, repository, steps };
        let shown: Vec<_> = trial.shown().map(|(_, step)| step.path.clone()).collect();
        if approved.get(repository).is_some_and(|approval| approval.steps == shown) {
            return true;
        }
        approved.remove(repository);
        if !trial.is_needed() {
            return true;
        }
        let (paths, reason, is_whole) = match trial.run() {
            Ok((now, then)) => {
                approved.insert(repository.clone(), Approval { steps: shown, now, then });
                return true;
            }
            Err(Fault::Logs) => {
                self.drop_steps(plan, repository, |place, _| place.part == Part::Bookkeeping);
                return true;
            }
            Err(Fault::Whole(paths, reason)) => (paths, reason, true),
            Err(Fault::Paths(paths, reason)) => (paths, reason, false),
        };
        let paths: Vec<_> = paths.iter().map(|inner| repository.join(inner)).collect();
        for path in if paths.is_empty() { std::slice::from_ref(repository) } else { &paths } {
            plan.leave(path, Why::Git(reason.clone()));
        }
        !is_whole
    }
}

impl<'a> Trial<'a> {
    /// The steps that git's answers depend on.
    fn shown(&self) -> impl Iterator<Item = &(Place<'a>, &'a Step)> {
        self.steps.iter().filter(|(place, step)| match place.part {
            Part::Lock | Part::Cache => false,
            Part::Setting => step.path.name() == b"config",
            Part::Other => matches!(step.path.name(), b"objects" | b"refs" | b"reftable"),
            _ => !step.is_superficial(),
        })
    }

    /// Whether the steps do more than bring back objects, or change harmless settings.
    fn is_needed(&self) -> bool {
        self.shown().any(|(place, step)| match place.part {
            Part::Object => step.to.is_none(),
            Part::Setting => changes_format(self.plan, self.lookup, self.repository),
            _ => true,
        })
    }

    fn inner<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(self.repository.as_path()).unwrap_or(path)
    }

    /// The git folders, from the repository's down, that have steps of these parts.
    fn folders_with(&self, parts: &[Part<'_>]) -> BTreeSet<PathBuf> {
        let steps = self.shown().filter(|(place, _)| parts.contains(&place.part));
        let staying = steps
            .filter(|(place, _)| !is_removed(self.plan, &super::raw(place.folder).join(b"HEAD")));
        staying.map(|(place, _)| self.inner(place.folder).to_owned()).collect()
    }

    fn has_steps(&self, part: Part<'_>) -> bool {
        self.shown().any(|(place, _)| place.part == part)
    }

    /// Gives the refs before the steps and after them.
    fn run(&self) -> Result<(Refs, Option<Refs>), Fault> {
        let inner = |name: &str| self.repository.join(name.as_bytes());
        let goes = ["HEAD", "objects"].iter().all(|name| is_removed(self.plan, &inner(name)));
        if goes && !inner("refs/remotes").as_path().exists() && !self.uses_reftable() {
            // Nothing was pushed from it.
            return Ok((Refs::new(), None));
        }
        let present = self.git.preview(self.repository.as_path(), None)?;
        let now = readable(present.refs())?;
        if goes {
            let now = now.unwrap_or_default();
            self.mind_pushes(&present, &now, &Refs::new()).map_err(|fault| match fault {
                Fault::Paths(paths, reason) => Fault::Whole(paths, reason),
                fault => fault,
            })?;
            return Ok((now, None));
        }
        let is_own =
            |place: &Place<'_>| place.part == Part::Object && place.folder == place.repository;
        if self.shown().any(|(place, step)| is_own(place) && step.to.is_none()) {
            return Err(Fault::whole(Reason::Torn));
        }
        let preview = self.preview()?;
        let (now, then) = match (now, preview.refs()) {
            (Some(now), Ok(then)) => (now, then),
            // Whatever git can read is sounder than what it cannot. The check tells what is missing.
            (None, Ok(then)) => return Ok((Refs::new(), Some(then))),
            (Some(_), Err(Failure::Rejected(_))) => return Err(Fault::whole(Reason::Torn)),
            // It is no repository to git, unless this git is too old for it.
            (None, Err(Failure::Rejected(_))) if !self.uses_reftable() => {
                return Ok((Refs::new(), None));
            }
            (_, Err(failure)) => return Err(failure.into()),
        };
        self.mind_pushes(&present, &now, &then)?;
        self.mind_others(&now, &then)?;
        // The objects that come back can be large, so they are shown only if they are missed.
        let mut found = self.mind_objects(&present, &preview, &now, &then);
        if found.is_err() && self.add_objects(&preview)? {
            found = self.mind_objects(&present, &preview, &now, &then);
        }
        found.and_then(|()| self.mind_deleted_branches(&present, &now, &then))?;
        Ok((now, Some(then)))
    }

    fn uses_reftable(&self) -> bool {
        self.repository.join(b"reftable").as_path().is_dir() || self.has_steps(Part::Reftable)
    }

    /// The repository with the steps taken, but for those that bring back objects.
    fn preview(&self) -> io::Result<Preview<'a>> {
        let config = self.plan.steps.get(&self.repository.join(b"config")).map(|step| {
            step.to.as_ref().and_then(|node| content(node, self.lookup)).unwrap_or_default()
        });
        let preview = self.git.preview(self.repository.as_path(), config)?;
        for (place, step) in self.shown() {
            let inner = self.inner(step.path.as_path());
            let is_stored =
                place.part == Part::Object && !step.path.name().starts_with(b"sharedindex.");
            match &step.to {
                _ if is_stored || place.part == Part::Setting => {}
                Some(node) if node.is_folder() => preview.create_folder(inner)?,
                Some(node) if node.file().is_some() => self.fill(&preview.create(inner)?, node)?,
                _ => preview.remove(inner)?,
            }
        }
        Ok(preview)
    }

    /// Adds the objects that come back, and says whether there are any.
    fn add_objects(&self, preview: &Preview<'_>) -> io::Result<bool> {
        let mut any = false;
        for (_, step) in self.shown().filter(|(place, _)| place.part == Part::Object) {
            let inner = self.inner(step.path.as_path());
            if let Some(node) = step.to.as_ref().filter(|node| node.file().is_some())
                && inner.starts_with("objects")
            {
                self.fill(&preview.create_object(inner)?, node)?;
                any = true;
            }
        }
        Ok(any)
    }

    fn fill(&self, mut file: &File, node: &Node) -> io::Result<()> {
        let digest = node.file().and_then(|file| file.digest).ok_or(io::ErrorKind::NotFound)?;
        io::copy(&mut self.lookup.open(digest).map_err(io::Error::other)?, &mut file).map(drop)
    }

    /// What was pushed is out of undo's reach, so the refs that say so stay.
    fn mind_pushes(&self, present: &Preview<'_>, now: &Refs, then: &Refs) -> Result<(), Fault> {
        let mut moved = now.iter().filter(|(name, id)| then.get(*name) != Some(id)).peekable();
        if moved.peek().is_none() {
            return Ok(());
        }
        let (pushes, mut held) = (Pushes::read(present, self.repository, now)?, Vec::new());
        for (name, tip) in moved {
            if pushes.hold(name, tip, then.get(name).map(String::as_str))? {
                held.push(name.clone());
            }
        }
        // A remote branch can stay alone if it is a file of its own.
        let can_stay_alone = |name: &Vec<u8>| {
            let path = self.repository.join(name);
            name.starts_with(b"refs/remotes/")
                && self.plan.steps.get(&path).is_some_and(|step| step.from.is_some())
        };
        match &held[..] {
            [] => Ok(()),
            _ if held.iter().all(can_stay_alone) => {
                let logs: Vec<_> = held.iter().map(|name| [b"logs/", &name[..]].concat()).collect();
                Err(Fault::Paths([held, logs].concat(), Reason::Pushed))
            }
            _ => Err(Fault::Whole(held, Reason::Pushed)),
        }
    }

    /// No ref that the plan leaves alone may move, no two may clash, and no branch may move under
    /// a worktree that checked it out later.
    fn mind_others(&self, now: &Refs, then: &Refs) -> Result<(), Fault> {
        let is_below_another = |name: &Vec<u8>| {
            memchr::memchr_iter(b'/', name).any(|slash| then.contains_key(&name[..slash]))
        };
        if let Some(name) = then.keys().find(|name| is_below_another(name)) {
            return Err(Fault::Whole(vec![name.clone()], Reason::Torn));
        }
        for (name, _) in now.iter().filter(|(name, id)| then.get(*name) != Some(id)) {
            let path = self.repository.join(name);
            if name.starts_with(b"refs/") {
                if self.plan.left.contains_key(&path) && !self.plan.steps.contains_key(&path) {
                    return Err(Fault::whole(Reason::Torn));
                }
                continue;
            }
            // Git logs each move of a `HEAD`, so one that the changes moved has a log to go back.
            let folder = path.parent().unwrap_or_else(|| self.repository.clone());
            let own =
                ["HEAD", "logs/HEAD", "reftable/tables.list"].map(|it| folder.join(it.as_bytes()));
            let is_logged = own[1..].iter().any(|log| log.as_path().exists());
            let is_own_move = own.iter().any(|path| origin(path, self.changes).is_some());
            if is_logged && !is_own_move && self.may_have_switched(&folder) {
                return Err(Fault::Whole(vec![name.clone()], Reason::CheckedOut));
            }
        }
        Ok(())
    }

    /// Somebody may have deleted a branch since, as one does after a merge. No `HEAD` may go back
    /// to it, and the commits that it had must keep a ref.
    fn mind_deleted_branches(
        &self,
        present: &Preview<'_>,
        now: &Refs,
        then: &Refs,
    ) -> Result<(), Fault> {
        let inner = |name: &str| self.repository.join(name.as_bytes());
        // A redo has no such time. It goes back to what the actions had made.
        let ends = self.changes.iter().filter_map(|change| change.notes.observed_at);
        let Some(ended_at) = ends.min() else { return Ok(()) };
        let branches = walkdir::WalkDir::new(inner("refs/heads").as_path()).into_iter().flatten();
        let folders = branches.filter(|it| it.file_type().is_dir()).map(|it| it.into_path());
        let lists = folders.chain([inner("packed-refs").as_path().to_owned()]);
        let mut times = lists.filter_map(|it| it.metadata().ok()?.modified().ok());
        // The clock that stamps files lags behind the one that noted the end.
        if !times.any(|time| disk::nanoseconds(time + FILE_TIME_LAG) > ended_at) {
            return Ok(());
        }
        let is_new = |path: &RawPath| origin(path, self.changes) == Some(None);
        let mut written = self.changes.iter().flat_map(|change| change.known.keys());
        let has_packed = written.any(|path| path.name().ends_with(b".pack"));
        for (name, tip) in now.iter().filter(|(name, id)| then.get(*name) != Some(id)) {
            let path = self.repository.join(name);
            if name.starts_with(b"refs/heads/") && !has_packed {
                let lost = present.commits(tip, then.values().map(String::as_str))?;
                let file = |id: &String| inner(&format!("objects/{}/{}", &id[..2], &id[2..]));
                if !lost.iter().all(|id| is_new(&file(id))) {
                    return Err(Fault::Whole(vec![name.clone()], Reason::LastRef));
                }
            }
            // A `HEAD` that had a log had a commit.
            let log = path.parent().map(|folder| folder.join(b"logs/HEAD"));
            let had_commit = || log.is_some_and(|it| origin(&it, self.changes).flatten().is_some());
            let goes_back = self.plan.steps.get(&path).is_some_and(|step| step.to.is_some());
            if path.name() == b"HEAD" && goes_back && !then.contains_key(name) && had_commit() {
                return Err(Fault::Whole(vec![name.clone()], Reason::BranchGone));
            }
        }
        Ok(())
    }

    /// Whether the `HEAD` in a git folder may have been pointed anew since the changes began.
    fn may_have_switched(&self, folder: &RawPath) -> bool {
        let written_at = |name: &str| {
            let file = folder.as_path().join(name).symlink_metadata().ok()?;
            Some(disk::joined((file.ctime(), file.ctime_nsec())))
        };
        written_at("HEAD").max(written_at("reftable/tables.list")) > began_at(self.changes)
    }

    /// The files that come back and consist of an object's id, as those of a stopped rebase do.
    fn noted_ids(&self) -> impl Iterator<Item = (Vec<u8>, String)> {
        let notes = self.steps.iter().filter(|(place, _)| place.part == Part::Other);
        notes.filter_map(|(_, step)| {
            let node =
                step.to.as_ref().filter(|node| node.file().is_some_and(|it| it.size <= 65))?;
            let id = object_id(&content(node, self.lookup)?)?.to_owned();
            let is_id = id.bytes().any(|digit| digit != b'0');
            is_id.then_some((super::raw(self.inner(step.path.as_path())).as_bytes().to_vec(), id))
        })
    }

    /// Refs, indexes and logs may name only what the repository has.
    fn mind_objects(
        &self,
        present: &Preview<'_>,
        preview: &Preview<'_>,
        now: &Refs,
        then: &Refs,
    ) -> Result<(), Fault> {
        // With another boundary, what is whole now need not be whole then.
        let is_bounded_anew = self.has_steps(Part::Boundary);
        if is_bounded_anew && !preview.has_alternates()? {
            return Err(Fault::whole(Reason::Pruned));
        }
        let gone = preview.missing(now.values().map(String::as_str))?;
        let whole = now.values().filter(|id| !is_bounded_anew && !gone.contains(id));
        let whole: Vec<_> = whole.map(String::as_str).collect();
        let moved = then.iter().filter(|(name, id)| is_bounded_anew || now.get(*name) != Some(id));
        let (mut names, tips): (Vec<_>, Vec<_>) =
            moved.map(|(name, id)| (name.clone(), &**id)).unzip();
        if !tips.is_empty() && !preview.has_history(&tips, &whole)? {
            if is_bounded_anew {
                return Err(Fault::whole(Reason::Torn));
            }
            if names.iter().any(|name| name.starts_with(b"refs/")) {
                names.retain(|name| name.starts_with(b"refs/"));
            }
            return Err(Fault::Whole(names, Reason::Pruned));
        }
        let noted: Vec<_> = self.noted_ids().collect();
        if !noted.is_empty() {
            let gone = preview.missing(noted.iter().map(|(_, id)| id.as_str()))?;
            let paths = noted.into_iter().filter(|(_, id)| gone.contains(id)).map(|(path, _)| path);
            if !gone.is_empty() {
                return Err(Fault::Whole(paths.collect(), Reason::Pruned));
            }
        }
        for folder in self.folders_with(&[Part::Index]) {
            if !preview.has_staged(&folder)? {
                let index = super::raw(&folder.join("index")).as_bytes().to_vec();
                return Err(Fault::Whole(vec![index], Reason::Pruned));
            }
        }
        for folder in self.folders_with(&[Part::Bookkeeping, Part::Stashes, Part::Reftable]) {
            if preview.has_logged_history(&folder, &whole)? {
                continue;
            }
            if self.has_steps(Part::Bookkeeping) && !self.uses_reftable() {
                return Err(Fault::Logs);
            }
            if self.has_steps(Part::Stashes) {
                return Err(Fault::Paths(vec![b"logs/refs/stash".to_vec()], Reason::Pruned));
            }
            if present.has_logged_history(&folder, &whole)? {
                return Err(Fault::Whole(vec![b"reftable/tables.list".to_vec()], Reason::Pruned));
            }
        }
        Ok(())
    }
}

/// A repository's refs, or `None` if git takes it for no repository.
fn readable(refs: Result<Refs, Failure>) -> Result<Option<Refs>, Failure> {
    match refs {
        Err(Failure::Rejected(_)) => Ok(None),
        refs => refs.map(Some),
    }
}
