//! Whether the content of a guarded file needs no card: it was there before, a person approved it,
//! or it is as in a commit that no confined command wrote.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::objects::Written;
use super::record::{self, Entry};
use super::state::State;
use crate::confine::git::is_harmless;
use crate::git::{Git, Layout, Repository, work_tree_of};
use crate::policy::{Policy, Project};

/// Past this, the files get their card.
const GIT_TIME_MAX: Duration = Duration::from_secs(5);
/// The list of accepted states starts anew when it is larger than this.
const ACCEPTED_BYTES_MAX: u64 = 1 << 20;
/// Of the commits that change the files in question.
const RECENT_COMMITS: &str = "--max-count=200";
/// A command can write these, and git would take their word for what a commit holds.
const OWN_EYES: [&str; 4] =
    ["--no-replace-objects", "--literal-pathspecs", "-c", "core.commitGraph=false"];

pub(super) struct Seen<'a> {
    policy: &'a Policy,
    git: Git,
    /// By work tree.
    histories: HashMap<PathBuf, Option<History>>,
}

/// How much of a history is read. A switch of branches mostly brings recent versions, and the whole
/// history of a large project takes seconds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    Recent,
    Whole,
}

/// What the commits of one repository have had at the changed paths.
struct History {
    depth: Depth,
    written: Written,
    /// Each path from the top, with a mode and a blob, and whether a confined command is behind all
    /// the commits that brought those.
    versions: HashMap<(String, String, String), bool>,
}

impl<'a> Seen<'a> {
    pub(super) fn new(policy: &'a Policy) -> Self {
        let git = Git::new(&record::folder(policy, ""), GIT_TIME_MAX);
        Self { policy, git, histories: HashMap::new() }
    }

    /// Remembers that `state` needs no card at `path`, in any worktree of its repository.
    pub(super) fn accept(&self, path: &Path, state: &State) {
        if self.is_accepted(path, state) {
            return;
        }
        let list = record::folder(self.policy, "accepted");
        if list.metadata().is_ok_and(|list| list.len() > ACCEPTED_BYTES_MAX) {
            let _ = fs::remove_file(&list);
        }
        // What is not remembered costs a card.
        let file = File::options().append(true).create(true).open(list);
        let _ = file.and_then(|mut file| file.write_all(&digest(path, state)));
    }

    fn is_accepted(&self, path: &Path, state: &State) -> bool {
        let list = fs::read(record::folder(self.policy, "accepted")).unwrap_or_default();
        list.as_chunks().0.contains(&digest(path, state))
    }

    /// Whether `path` may go from its entry's state to `now` with no card. `all` are the paths that
    /// will be asked about.
    pub(super) fn includes(
        &mut self,
        project: &Project,
        path: &Path,
        entry: &Entry,
        now: &State,
        all: &[&Path],
    ) -> bool {
        if !matches!(now, State::Link(_)) && is_harmless(path, entry.before.bytes(), now.bytes()) {
            return true;
        }
        let tree = path.parent().and_then(work_tree_of);
        if now.as_blob().is_none() {
            let is_gone = |tree: &PathBuf| {
                !tree.exists()
                    && self.policy.guard(tree, project).is_none()
                    && !self.policy.leads_to_guarded(tree, project)
            };
            return entry.tree.as_ref().is_some_and(is_gone)
                || tree.and_then(|tree| self.is_checked_out(tree, path, entry, all)) == Some(true);
        }
        self.is_accepted(path, now)
            || tree.is_some_and(|tree| {
                self.is_as_in_root(project, tree, path, now) == Some(true)
                    || self.is_agents(tree, path, now, all) == Some(false)
            })
    }

    /// Whether a file of another worktree is like that of the project's own.
    fn is_as_in_root(
        &self,
        project: &Project,
        tree: &Path,
        path: &Path,
        now: &State,
    ) -> Option<bool> {
        let root = project.trees.first().filter(|root| *root != tree)?;
        let twin = root.join(path.strip_prefix(tree).ok()?);
        let state = match record::pending(self.policy, &twin) {
            Some(entry) => entry.before,
            None => State::of(&twin).ok()?,
        };
        Some(
            state.as_blob() == now.as_blob()
                && Layout::of(root)?.common == Layout::of(tree)?.common,
        )
    }

    /// Whether a confined command is behind each commit that has `state` at `path`. `None` if no
    /// commit has.
    fn is_agents(
        &mut self,
        tree: &Path,
        path: &Path,
        state: &State,
        all: &[&Path],
    ) -> Option<bool> {
        let repository = self.git.open(tree, self.policy.home())?;
        let (mode, bytes) = state.as_blob()?;
        let name = path.strip_prefix(tree).ok()?.to_str()?;
        let version =
            |bytes: &[u8]| Some((name.to_owned(), mode.to_owned(), repository.blob_id(bytes)?));
        let mut versions = Vec::from_iter(version(bytes));
        // Git may have checked it out with other line endings.
        let with_crlf = str::from_utf8(bytes).ok().filter(|text| text.contains("\r\n"));
        versions.extend(with_crlf.and_then(|text| version(text.replace("\r\n", "\n").as_bytes())));
        let look_up =
            |history: &History| versions.iter().find_map(|it| history.versions.get(it).copied());
        let read = |depth| History::read(self.policy, &repository, tree, all, depth);
        let history = self.histories.entry(tree.to_owned()).or_insert_with(|| read(Depth::Recent));
        // No older commit can take back that a person brought this version.
        if history
            .as_ref()
            .is_some_and(|it| it.depth == Depth::Recent && look_up(it) != Some(false))
        {
            *history = read(Depth::Whole);
        }
        look_up(history.as_ref()?)
    }

    /// Whether a committed file is gone because the commit at hand lacks it, as a person's did too,
    /// or because the checkout is sparse.
    fn is_checked_out(
        &mut self,
        tree: &Path,
        path: &Path,
        entry: &Entry,
        all: &[&Path],
    ) -> Option<bool> {
        self.is_agents(tree, path, &entry.before, all)?;
        let repository = self.git.open(tree, self.policy.home())?;
        let ask = |args: &[&str]| repository.ask(&[&OWN_EYES, args].concat());
        let name = path.strip_prefix(tree).ok()?.to_str()?;
        let lacks = |commit: &str| Some(ask(&["ls-tree", commit, "--", name])?.is_empty());
        if !lacks("HEAD")? {
            let is_sparse = repository.settings.is_true("core.sparsecheckout");
            return Some(is_sparse && ask(&["ls-files", "-t", "--", name])?.starts_with("S "));
        }
        let written = &self.histories.get(tree)?.as_ref()?.written;
        let commits = ask(&["rev-list", "--first-parent", "--max-count=1000", "HEAD", "--"])?;
        let persons = commits.lines().find(|commit| !written.has(commit));
        Some(self.is_accepted(path, &State::Absent) || lacks(persons?)?)
    }
}

impl History {
    fn read(
        policy: &Policy,
        repository: &Repository,
        tree: &Path,
        all: &[&Path],
        depth: Depth,
    ) -> Option<Self> {
        let written = Written::of(policy, &Layout::of(tree)?.common.join("objects"))?;
        let names: HashSet<_> =
            all.iter().filter_map(|path| path.strip_prefix(tree).ok()?.to_str()).collect();
        let log =
            "log --all --full-history -m --root --raw --no-abbrev --no-renames -z --format=%H";
        let limit = (depth == Depth::Recent).then_some(RECENT_COMMITS);
        let args = OWN_EYES.into_iter().chain(log.split(' ')).chain(limit).chain(["--"]);
        let args: Vec<_> = args.chain(names).collect();
        let log = repository.ask(&args)?;
        let (mut fields, mut commit) = (log.split('\0').map(str::trim_start), "");
        let mut versions = HashMap::new();
        while let Some(field) = fields.next() {
            // A change is `:OLD-MODE MODE OLD-BLOB BLOB STATUS`, and then its path.
            let Some(change) = field.strip_prefix(':') else {
                commit = field;
                continue;
            };
            let [_, mode, _, blob, _] = change.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let version = (fields.next()?.to_owned(), mode.to_owned(), blob.to_owned());
            *versions.entry(version).or_insert(true) &= written.has(commit) || written.has(blob);
        }
        Some(Self { depth, written, versions })
    }
}

/// Names a state at one place in a repository, whichever worktree that is in.
fn digest(path: &Path, state: &State) -> [u8; 16] {
    let layout = path.parent().and_then(work_tree_of).and_then(Layout::of);
    let place =
        layout.and_then(|at| Some(at.common.join(":").join(path.strip_prefix(&at.tree).ok()?)));
    let (mode, bytes) = state.as_blob().unwrap_or_default();
    let place = place.as_deref().unwrap_or(path).as_os_str().as_encoded_bytes();
    let hash = blake3::hash(&[place, mode.as_bytes(), bytes].join(&0));
    *hash.as_bytes().first_chunk().expect("it is long enough")
}
