//! The one decision of the executor: what becomes of an act of the command. It makes no change and
//! no system call of its own; what a path means, it asks the policy.

mod changes;
mod reads;
mod scratch;
mod servers;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::database::Announced;
use super::effect::Effect;
use super::registry::Tokens;
use crate::approval::{Change, Class, EffectClass, Reach};
use crate::policy::{ExtraReach, Guard, Policy, Project};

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
    /// The command reads a copy of the file, with no secret in it.
    WithoutSecrets,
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
    pub(super) extra_reach: ExtraReach,
    /// What its sender's allowances and its own card let it reach.
    pub(super) allowed: Vec<EffectClass>,
    /// The logins that the supervisor may send to registries for it.
    pub(super) tokens: Arc<Tokens>,
    /// What its card said that it destroys in a database.
    pub(super) announced: Announced,
    /// What its card showed.
    targets: Vec<(PathBuf, Change)>,
    /// Whether a person saw that card. Only then does it cover a guarded file.
    is_seen: bool,
    /// What it has made outside the project, with leave.
    made: Vec<PathBuf>,
    scratch: scratch::Activity,
    registries: OnceCell<Vec<String>>,
}

impl Bounds {
    /// The bounds of a command in the project at `root`. The `targets` are resolved.
    pub(crate) fn new(
        policy: Policy,
        reach: Reach,
        root: &Path,
        targets: Vec<(PathBuf, Change)>,
        mut extra_reach: ExtraReach,
    ) -> Self {
        extra_reach.hosts = extra_reach.all_hosts(|name| std::env::var(name).ok());
        let (project, scratch, registries) =
            (policy.project(root), scratch::Activity::new(), OnceCell::new());
        let mut searched = project.trees.iter().chain(&extra_reach.reads);
        extra_reach.search_skips.take_if(|_| {
            policy.has_personal_folder_on_path()
                || !searched.all(|it| super::restrict::keeps_rules(it))
        });
        Self {
            policy,
            reach,
            project,
            extra_reach,
            allowed: Vec::new(),
            tokens: Arc::default(),
            announced: Announced::default(),
            targets,
            made: Vec::new(),
            is_seen: true,
            scratch,
            registries,
        }
    }

    /// The bounds of a granted command, which these classes are open to.
    pub(crate) fn with_allowed(mut self, allowed: Vec<EffectClass>) -> Self {
        self.allowed = allowed;
        self.tokens = Arc::new(Tokens::find(&mut self));
        self
    }

    /// The same bounds for `command`, once it is known whether a person saw its card.
    pub(crate) fn announcing(mut self, command: &str) -> Self {
        if self.is_seen && self.extra_reach.runs_only_clients {
            self.announced = Announced::new(command);
        }
        self
    }

    /// Lets the command go on with what it was allowed to make: a folder, or a file to rename.
    pub(super) fn note_made(&mut self, path: &Path) {
        self.made.push(path.to_owned());
    }

    /// The files that a search has to do without, if Landlock alone holds the command's reads.
    pub(super) fn search_skips(&self) -> Option<&[PathBuf]> {
        self.extra_reach.search_skips.as_deref().filter(|_| self.reach == Reach::ReadOnly)
    }

    pub(super) fn judge(&self, act: Act) -> Ruling {
        let ruling = match act {
            Act::Read(path) => self.read(path),
            Act::Change(path, edit) => self.change(path, edit),
            Act::Connect(host, port) => self.connect(host, port),
            Act::Socket(path) => self.socket(path),
        };
        match ruling {
            Ruling::Refuse(_)
            | Ruling::RefuseAsReadOnly
            | Ruling::RefuseSilently
            | Ruling::Hide => ruling,
            Ruling::Save | Ruling::Hold(_)
                if self.reach == Reach::ReadOnly && !self.is_never(act) =>
            {
                Ruling::RefuseAsReadOnly
            }
            _ if !self.is_never(act) => ruling,
            _ if self.reach == Reach::ReadOnly => Ruling::Refuse(NEVER),
            _ => Ruling::Hold(NEVER),
        }
    }

    fn is_own(&self, path: &Path) -> bool {
        self.policy.guard(path, &self.project) == Some(Guard::Own)
    }

    pub(super) fn is_never(&self, act: Act) -> bool {
        self.policy.has_never_list() && self.is_never_effect(&act.effect())
    }

    pub(super) fn is_never_effect(&self, effect: &Effect) -> bool {
        match effect.file() {
            Some(path) => self.policy.never(&[], &[(effect.verb(), path)]),
            None => self.policy.never(&[Class { name: effect.class(), resolved: None }], &[]),
        }
        .is_some()
    }
}

fn holds(folders: &[PathBuf], path: &Path) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

#[cfg(test)]
mod tests;
