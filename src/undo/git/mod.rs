//! What undo has to know about git folders, whose files are otherwise restored like any others.
//!
//! Objects are only ever added. Everything else that makes up a repository's state goes back as a
//! whole or not at all, and only after git has found no fault in a preview of the result.

mod check;
mod in_use;
mod packed;
mod pushed;
mod rules;
mod trial;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use super::change::Change;
use super::node::{Digest, Node, alike};
use super::path::RawPath;
use super::store::{Lookup, Store};
use crate::git::refs::Refs;
use crate::git::{Failure, Git, Locator, Part, Place, index};
use crate::platform::files::open_regular;
use crate::platform::lock;

/// How long git may take over one plan, and again over its check.
const GIT_TIME_MAX: Duration = Duration::from_secs(10);

/// Why a part of a repository is not as it was.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error("its commits were pushed")]
    Pushed,
    #[error("what it named before has since been pruned from the repository")]
    Pruned,
    #[error("git has packed it since, so undo cannot move it{}", hint(.was.as_deref()))]
    Packed { was: Option<String> },
    #[error("its branch was checked out afterwards")]
    CheckedOut,
    #[error("it was changed afterwards, once the command itself had ended")]
    WrittenLate,
    #[error("its worktree has been used since, so the branches and commits stay too")]
    InUse,
    #[error("git is at work on it: when that has ended, undo again")]
    Locked,
    #[error("it stays whole, with its branch, because it or its repository was worked in since")]
    TreeStays,
    #[error("it holds work from a stash that cannot come back")]
    StashOnlyHere,
    #[error("it is part of a merge or a rebase that stays in progress: finish or abort that")]
    InProgress,
    #[error("the branch that it named before has since been deleted or renamed")]
    BranchGone,
    #[error("it is all that leads to commits from before, whose own branch has since been deleted")]
    LastRef,
    #[error("going back only in part would damage the repository")]
    Torn,
    #[error("it may be all that is left of something that could not be put back")]
    OnlyCopy,
    #[error("the repository could not be checked: {0}")]
    Unchecked(#[from] Failure),
    #[error("it names something that is not in the repository: run git fsck")]
    Dangling,
}

fn hint(was: Option<&str>) -> String {
    was.map(|commit| format!(" (it was at {commit})")).unwrap_or_default()
}

/// A ref that an undo moves or removes.
#[derive(Debug)]
pub(in crate::undo) struct MovedRef {
    /// Its full name or, for a `HEAD`, its path in the git folder.
    pub name: Vec<u8>,
    pub from: String,
    pub to: Option<String>,
}

/// The repositories that some changes reach into. One of these serves one plan.
#[derive(Debug, Default)]
pub(in crate::undo) struct Repositories {
    locator: Locator,
    /// Where git's temporary files go.
    private: PathBuf,
    notes: Mutex<Notes>,
    /// Whether each folder that was asked about is a git folder or lies in one.
    is_within_git: Mutex<HashMap<RawPath, bool, foldhash::fast::RandomState>>,
}

/// What planning has found out so far. Repositories go by their git folders.
#[derive(Debug, Default)]
struct Notes {
    /// It is started when it is first needed, and its deadline runs from then.
    git: Option<Git>,
    /// The repositories whose state stays as it is.
    held: BTreeSet<RawPath>,
    /// The repositories whose steps git has found no fault with.
    approved: BTreeMap<RawPath, trial::Approval>,
    /// What each repository's `packed-refs` has now.
    packed: HashMap<RawPath, Refs>,
}

/// Tells the states of one path apart by what they mean to git.
#[derive(Debug, Default)]
pub(in crate::undo) struct Meanings {
    /// What each version of an index stages, by the digest of its bytes.
    staged: HashMap<Digest, Digest>,
    /// For a ref with no file of its own, the digest that such a file would have.
    packed: Option<Digest>,
}

impl Meanings {
    /// Whether two states are alike, or differ only in what git rewrites by itself.
    pub(super) fn same(&self, one: Option<&Node>, other: Option<&Node>) -> bool {
        let meaning = |node: Option<&Node>| match node {
            Some(node) if self.packed.is_some() => node.file()?.digest,
            Some(node) => self.staged.get(&node.file()?.digest?).copied(),
            None => self.packed,
        };
        alike(one, other) || meaning(one).is_some_and(|one| Some(one) == meaning(other))
    }
}

impl Repositories {
    /// Finds git folders on the disk, and those that `changes` have removed.
    pub(super) fn find(store: &Store, changes: &[Change]) -> Self {
        let paths = changes.iter().flat_map(|change| {
            change.known.keys().chain(change.unknown.iter().flat_map(|before| before.tree.keys()))
        });
        Self::around(store, paths)
    }

    /// Finds git folders on the disk, and those that `paths` show to have been there.
    pub(super) fn around<'a>(store: &Store, paths: impl Iterator<Item = &'a RawPath>) -> Self {
        let locator = Locator::knowing(paths.map(RawPath::as_path));
        Self { locator, private: store.own_path.clone(), ..Self::default() }
    }

    /// Where `path` lies in the git folder above it, if there is one.
    pub(super) fn place<'a>(&self, path: &'a RawPath) -> Option<Place<'a>> {
        // Planning asks this many times of every path, and most lie beside many others.
        let folder =
            &path.as_bytes()[..path.as_bytes().len().saturating_sub(path.name().len() + 1)];
        let mut known = lock(&self.is_within_git);
        let is_within_git = known.get(folder).copied().unwrap_or_else(|| {
            let folder = RawPath::from_bytes(folder);
            let is_within = self.locator.place(folder.join(b"HEAD").as_path()).is_some();
            known.insert(folder, is_within);
            is_within
        });
        is_within_git.then(|| self.locator.place(path.as_path())).flatten()
    }

    pub(super) fn part<'a>(&self, path: &'a RawPath) -> Option<Part<'a>> {
        self.place(path).map(|place| place.part)
    }

    /// The refs of a repository that go from one object to another or to none, as git foresaw it.
    pub(super) fn moved_refs(&self, repository: &Path) -> Vec<MovedRef> {
        let notes = lock(&self.notes);
        let Some(trial::Approval { now, then: Some(then), .. }) =
            notes.approved.get(&raw(repository))
        else {
            return Vec::new();
        };
        let moved = now.iter().filter(|(name, id)| then.get(*name) != Some(id));
        let moved = moved.map(|(name, id)| MovedRef {
            name: name.clone(),
            from: id.clone(),
            to: then.get(name).cloned(),
        });
        moved.collect()
    }

    /// Whether `path` is a git folder, or a `.git` that points to one.
    pub(super) fn is_git_folder(&self, path: &RawPath) -> bool {
        self.locator.is_git_folder(path.as_path())
    }

    /// Whether undo has no business with a path that `changes` found to be `before`: an old lock,
    /// or a new object in a repository that stays.
    pub(crate) fn is_ignored(
        &self,
        path: &RawPath,
        before: Option<&Node>,
        changes: &[Change],
    ) -> bool {
        self.place(path).is_some_and(|place| match place.part {
            Part::Object | Part::Cache => {
                // The shared half of a split index goes with its worktree.
                let is_in_new_worktree = place.folder != place.repository
                    && origin(&raw(place.folder), changes) == Some(None);
                before.is_none() && !is_made(&raw(place.repository), changes) && !is_in_new_worktree
            }
            Part::Lock => before.is_some(),
            _ => false,
        })
    }

    /// What is needed to compare the state that `path` has `now` with its saved `states`.
    pub(super) fn meanings<'a>(
        &self,
        path: &RawPath,
        now: Option<&Node>,
        states: impl Iterator<Item = &'a Node>,
        lookup: &Lookup,
        changes: &[Change],
    ) -> Meanings {
        let mut meanings = Meanings::default();
        match self.place(path) {
            Some(Place { part: Part::Index, folder, .. }) => {
                let is_small =
                    |node: &Node| node.file().is_some_and(|file| file.size <= index::BYTES_MAX);
                let saved = states.filter(|node| is_small(node));
                let saved = saved.filter_map(|node| content(node, lookup));
                let present = now.filter(|node| is_small(node)).and_then(|_| read(path));
                let staged = |bytes: Vec<u8>| {
                    Some((blake3::hash(&bytes).into(), index::staged(&bytes, folder)?))
                };
                meanings.staged = saved.chain(present).filter_map(staged).collect();
            }
            Some(Place { part: Part::Ref(name), repository, .. }) if now.is_none() => {
                meanings.packed = self.packed_by_others(&raw(repository), name, changes);
            }
            _ => {}
        }
        meanings
    }
}

/// Whether `changes` made the repository, which had no objects before.
fn is_made(repository: &RawPath, changes: &[Change]) -> bool {
    origin(&repository.join(b"objects"), changes) == Some(None)
}

/// What was at `path` before the first of `changes` that touched it.
fn origin<'a>(path: &RawPath, changes: &'a [Change]) -> Option<Option<&'a Node>> {
    changes.iter().rev().find_map(|change| change.before(path))
}

/// A folder above a [`RawPath`], or a resolved path.
fn raw(path: &Path) -> RawPath {
    RawPath::from_bytes(path.as_os_str().as_bytes())
}

/// The saved bytes of a file.
fn content(node: &Node, lookup: &Lookup) -> Option<Vec<u8>> {
    lookup.bytes(&node.file()?.digest?).ok()
}

/// The present bytes of a regular file, as many as an index may have.
fn read(path: &RawPath) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    open_regular(path.as_path()).ok()?.take(index::BYTES_MAX).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
