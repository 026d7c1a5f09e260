//! The one decision of the executor: what becomes of an act of the command. It makes no change and
//! no system call of its own; what a path means, it asks the policy.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use super::effect::Effect;
use super::git;
use crate::approval::{Change, Class, Reach};
use crate::policy::{self, Allowance, Guard, Policy, Project, ToolCache};

/// Sockets that the C library tries by itself, and does without.
const NAME_AND_LOG_SERVICES: [&str; 8] = [
    "/run/nscd",
    "/var/run/nscd",
    "/run/systemd/userdb",
    "/run/systemd/resolve",
    "/run/systemd/journal",
    "/run/avahi-daemon",
    "/var/lib/sss/pipes",
    "/dev/log",
];

/// Credential files that npm, pip and curl open whatever they are asked to do.
const READ_UNASKED: [&str; 2] = [".npmrc", ".netrc"];

/// The names of one host.
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

/// How a call changes a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Edit {
    /// Makes a file where there is nothing.
    NewFile,
    NewFolder,
    /// Makes one of a git worktree's pointer files, whose text the supervisor writes.
    Pointer,
    /// Makes a symbolic link, or moves one here.
    Symlink,
    /// Writes or replaces a file.
    Content,
    /// Changes its mode, owner, times or extended attributes.
    Attributes,
    /// Removes it, or moves it away.
    Delete,
}

/// What a command is about to do. Paths are resolved.
#[derive(Debug, Clone, Copy)]
pub(super) enum Act<'a> {
    Read(&'a Path),
    Change(&'a Path, Edit),
    /// To a host, by name or address, that none of the sender's commands serves.
    Connect(&'a str, u16),
    /// To a Unix socket that none of them serves.
    Socket(&'a Path),
}

impl Act<'_> {
    pub(super) fn effect(self) -> Effect {
        match self {
            Self::Read(path) => Effect::Read(path.to_owned()),
            Self::Change(path, Edit::Delete) => Effect::Delete(path.to_owned()),
            Self::Change(path, _) => Effect::Write(path.to_owned()),
            Self::Connect(host, port) => Effect::Connect(format!("{host}:{port}")),
            Self::Socket(path) => Effect::Socket(path.to_owned()),
        }
    }
}

/// What becomes of an act. The reason for a hold or a refusal continues the words "it is".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub(super) enum Ruling {
    /// It goes ahead. If it is a change, it is in scratch space.
    Free,
    /// It goes ahead once undo has a copy.
    Save,
    /// It waits for an answer.
    Hold(&'static str),
    /// It fails, and the model is told.
    Refuse(&'static str),
    /// It fails, and the model is told that the command cannot change or reach anything.
    RefuseAsReadOnly,
    /// It fails with no word, since the program does without it.
    RefuseSilently,
    /// The same, as if there were no such file.
    Hide,
}

/// Why an effect on the never list is held: the daemon denies it, and so it is on record.
const NEVER: &str = "on the never list";

/// Why a command that passed with no card is refused something.
pub(super) const READ_ONLY: &str =
    "this command runs read-only, because it looked as if it changed nothing";

/// How far one command can go.
#[derive(Debug)]
pub(crate) struct Bounds {
    pub(super) policy: Policy,
    pub(super) reach: Reach,
    pub(super) project: Project,
    pub(super) allowance: Allowance,
    /// What its card showed.
    targets: Vec<(PathBuf, Change)>,
    /// What it has made outside the project, with leave.
    made: Vec<PathBuf>,
    /// Finding them takes longer than many a command, so that waits for the first change.
    caches: OnceCell<Vec<PathBuf>>,
    registries: OnceCell<Vec<String>>,
}

impl Bounds {
    /// The bounds of a command in the project at `root`. The `targets` are resolved.
    pub(crate) fn new(
        policy: Policy,
        reach: Reach,
        root: &Path,
        targets: Vec<(PathBuf, Change)>,
        mut allowance: Allowance,
    ) -> Self {
        allowance.hosts = allowance.all_hosts(|name| std::env::var(name).ok());
        let (project, caches, registries) =
            (policy.project(root), OnceCell::new(), OnceCell::new());
        Self { policy, reach, project, allowance, targets, made: Vec::new(), caches, registries }
    }

    /// Lets the command go on with what it was allowed to make: a folder, or a file to rename.
    pub(super) fn note_made(&mut self, path: &Path) {
        if !self.is_within_reach(path) {
            self.made.push(path.to_owned());
        }
    }

    pub(super) fn judge(&self, act: Act) -> Ruling {
        let ruling = match act {
            Act::Read(path) => self.read(path),
            Act::Change(path, edit) => self.change(path, edit),
            Act::Connect(host, port) => self.connect(host, port),
            Act::Socket(path) if self.is_own(path) => Ruling::Refuse("one of myclaw's own sockets"),
            Act::Socket(path) if NAME_AND_LOG_SERVICES.iter().any(|at| path.starts_with(at)) => {
                Ruling::RefuseSilently
            }
            Act::Socket(_) => Ruling::Hold("not served by a confined command"),
        };
        match ruling {
            Ruling::Refuse(_)
            | Ruling::RefuseAsReadOnly
            | Ruling::RefuseSilently
            | Ruling::Hide => ruling,
            Ruling::Save | Ruling::Hold(_) if self.reach == Reach::ReadOnly => {
                Ruling::RefuseAsReadOnly
            }
            _ if !self.is_never(act) => ruling,
            _ if self.reach == Reach::ReadOnly => Ruling::Refuse(NEVER),
            _ => Ruling::Hold(NEVER),
        }
    }

    fn read(&self, path: &Path) -> Ruling {
        let is_allowed = holds(&self.allowance.reads, path);
        if self.policy.is_credential_store(path) {
            return match self.is_own(path) {
                true => Ruling::Refuse(Guard::Own.phrase()),
                false if is_allowed => Ruling::Free,
                false if READ_UNASKED.iter().any(|name| path.ends_with(name)) => Ruling::Hide,
                false => Ruling::Refuse("in a credential store"),
            };
        }
        let is_in_use = || {
            self.targets.iter().any(|(target, _)| target == path)
                || self.allowance.reads_env_files && self.project.contains(path)
        };
        // Among installed packages, nothing guards such a file.
        let is_guarded = || self.policy.guard(path, &self.project).is_some();
        if is_allowed || !policy::is_env_file(path) || is_in_use() || self.is_scratch(path) {
            return Ruling::Free;
        }
        if is_guarded() { Ruling::Hold(Guard::Environment.phrase()) } else { Ruling::Free }
    }

    fn change(&self, path: &Path, edit: Edit) -> Ruling {
        let guard = self.policy.guard(path, &self.project);
        let is_in_project = self.project.contains(path);
        if guard == Some(Guard::Own) {
            return Ruling::Refuse(Guard::Own.phrase());
        }
        // Out there a name means nothing, but a place on PATH or in the user's list still does.
        let is_fixed = matches!(guard, Some(Guard::Programs | Guard::Listed));
        if self.is_scratch(path) && !is_fixed && !self.policy.is_credential_store(path) {
            return Ruling::Free;
        }
        let mut caches = self.caches().iter().chain(&self.allowance.writes);
        if edit == Edit::NewFolder && caches.any(|cache| cache.starts_with(path)) && !is_in_project
        {
            return Ruling::Free;
        }
        if self.was_shown(path, edit, guard) {
            return Ruling::Save;
        }
        // pnpm tries with such a name whether it can link to its store, and then in each folder
        // above the project.
        if is_pnpm_probe(path) && !self.is_within_reach(path) && !self.leads_to_target(path, edit) {
            let is_beside =
                |cache: &PathBuf| cache.ends_with("pnpm/store") && cache.parent() == path.parent();
            return if self.caches().iter().any(is_beside) {
                Ruling::Free
            } else {
                Ruling::RefuseSilently
            };
        }
        let is_within_reach = self.is_within_reach(path);
        match (guard, git::locate(path, &self.project)) {
            (None | Some(Guard::Git), Some(place)) if is_within_reach && place.allows(edit) => {
                Ruling::Save
            }
            (None, Some(_)) => Ruling::Hold(Guard::Git.phrase()),
            // Python compiles what it imports, wherever that lies.
            _ if !is_within_reach && path.iter().any(|part| part == "__pycache__") => {
                Ruling::RefuseSilently
            }
            (Some(guard), _) => Ruling::Hold(guard.phrase()),
            _ if edit == Edit::Symlink && self.leads_to_guarded(path) => {
                Ruling::Hold("a folder for files that something unconfined will run")
            }
            _ if edit == Edit::Delete && self.project.trees.iter().any(|tree| tree == path) => {
                match self.project.trees[0] == path {
                    true => Ruling::Hold("the project itself"),
                    false => Ruling::Save,
                }
            }
            _ if is_within_reach || self.leads_to_target(path, edit) => Ruling::Save,
            _ => Ruling::Hold("outside the project"),
        }
    }

    fn leads_to_guarded(&self, path: &Path) -> bool {
        policy::leads_to_guarded(path)
            || self.project.obeyed_by_git.iter().any(|obeyed| obeyed.starts_with(path))
    }

    fn is_within_reach(&self, path: &Path) -> bool {
        self.project.contains(path) || holds(&self.made, path) || self.is_in_a_target(path)
    }

    fn is_in_a_target(&self, path: &Path) -> bool {
        self.targets.iter().any(|(target, change)| {
            !matches!(change, Change::Read | Change::Create) && path.starts_with(target)
        })
    }

    /// Whether the command's card covers this change, and so has promised to undo it.
    pub(super) fn is_on_card(&self, path: &Path, edit: Edit) -> bool {
        self.is_in_a_target(path)
            || self.was_shown(path, edit, None)
            || self.leads_to_target(path, edit)
    }

    /// What a tool keeps at `path`, which is in scratch space, unless it may be anybody's. People
    /// too use the `shared` folders.
    pub(super) fn tool_cache(&self, path: &Path, shared: &[PathBuf]) -> Option<ToolCache> {
        let mut caches = self.caches().iter().chain(&self.allowance.writes);
        if holds(&self.allowance.writes, path)
            || caches.any(|cache| cache.starts_with(path) && !path.exists())
        {
            return Some(ToolCache::Disposable);
        }
        let mut tops = shared.iter().filter_map(|top| path.strip_prefix(top).ok()?.iter().next());
        tops.find_map(ToolCache::by_name).or_else(|| {
            let mut stores = self.caches().iter().filter(|cache| !shared.contains(cache));
            let store = stores.find(|store| path.starts_with(store))?;
            Some(ToolCache::in_store(path.strip_prefix(store.parent()?).ok()?))
        })
    }

    /// Whether a server only hands out packages, so that a connection to it changes nothing.
    pub(super) fn is_registry(&self, host: &str, port: u16) -> bool {
        is_among(self.registries.get_or_init(|| self.policy.registry_hosts()), host, port)
    }

    /// Whether a card told of this change, whatever guards the path.
    fn was_shown(&self, path: &Path, edit: Edit, guard: Option<Guard>) -> bool {
        let is_guarded_alike = |folder: &Path| {
            guard.is_some_and(|guard| guard != Guard::Git)
                && self.policy.guard(folder, &self.project) == guard
        };
        let tells = |(target, change): &(PathBuf, Change)| match change {
            Change::Read => false,
            Change::Create => target == path && edit != Edit::Delete,
            _ if target == path => true,
            _ if !path.starts_with(target) || self.project.trees.contains(target) => false,
            Change::Move | Change::Remove => edit == Edit::Delete,
            Change::Write => is_guarded_alike(target),
        };
        self.targets.iter().any(tells)
            || self.made.iter().any(|made| path.starts_with(made) && is_guarded_alike(made))
    }

    /// `mkdir -p` makes the folders above a target, and `sed -i` a file beside it.
    fn leads_to_target(&self, path: &Path, edit: Edit) -> bool {
        self.targets.iter().any(|(target, change)| match edit {
            _ if *change == Change::Read => false,
            Edit::NewFolder => target.starts_with(path),
            Edit::NewFile => target.parent() == path.parent() && is_draft(path, target),
            _ => false,
        })
    }

    fn connect(&self, host: &str, port: u16) -> Ruling {
        let is_allowed = is_among(&self.allowance.hosts, host, port);
        let is_never = |name| self.is_never(Act::Connect(name, port));
        match is_allowed {
            // The daemon would not know this host by its other name.
            _ if is_loopback(host) && !is_never(host) && LOOPBACK.into_iter().any(is_never) => {
                Ruling::Refuse(NEVER)
            }
            true => Ruling::Free,
            false if policy::is_telemetry(host) => Ruling::RefuseSilently,
            false => Ruling::Hold("a server that the card did not name"),
        }
    }

    fn caches(&self) -> &[PathBuf] {
        self.caches.get_or_init(|| self.policy.cache_folders())
    }

    fn is_scratch(&self, path: &Path) -> bool {
        holds(&self.allowance.writes, path)
            || !self.project.contains(path)
                && (holds(self.caches(), path) || self.policy.is_scratch(path, &self.project))
    }

    fn is_own(&self, path: &Path) -> bool {
        self.policy.guard(path, &self.project) == Some(Guard::Own)
    }

    pub(super) fn is_never(&self, act: Act) -> bool {
        if !self.policy.has_never_list() {
            return false;
        }
        let effect = act.effect();
        match effect.file() {
            Some(path) => self.policy.never(&[], &[(effect.verb(), path)]),
            None => self.policy.never(&[Class { name: effect.class(), resolved: None }], &[]),
        }
        .is_some()
    }
}

fn is_loopback(host: &str) -> bool {
    LOOPBACK.contains(&host)
}

/// Whether one of `servers`, each written `HOST:PORT`, is this one.
fn is_among(servers: &[String], host: &str, port: u16) -> bool {
    servers.iter().filter_map(|server| server.rsplit_once(':')).any(|(name, number)| {
        number.parse() == Ok(port)
            && (name.eq_ignore_ascii_case(host) || is_loopback(name) && is_loopback(host))
    })
}

fn holds(folders: &[PathBuf], path: &Path) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// pnpm's name is `_tmp_`, its pid, `_` and random hex digits.
fn is_pnpm_probe(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()?.strip_prefix("_tmp_"));
    name.and_then(|rest| rest.split_once('_')).is_some_and(|(pid, _)| pid.parse::<u32>().is_ok())
}

/// Whether `path` is named as programs name the file that they write and then rename to `target`.
fn is_draft(path: &Path, target: &Path) -> bool {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (draft, target) = (name(path), name(target));
    draft.trim_start_matches('.').starts_with(&format!("{}.", target.trim_start_matches('.')))
        || draft.strip_prefix("sed").is_some_and(|rest| rest.len() == 6 && !rest.contains('.'))
}

#[cfg(test)]
mod tests;
