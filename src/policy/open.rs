//! What an agent can read with no card. Every list here only grants: a file that is on none of
//! them gets a card.

mod settings;
mod toolchains;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub(super) use self::settings::is_sought_upwards;
use super::disk::Disk;
use super::guarded::is_env_file;
use super::pattern::is_listed;
use super::{Generated, Policy, Project, inside, is_hidden};
use crate::approval::EffectClass;
use crate::git::{Staged, staged_as};

/// What reading a file takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Reading {
    /// Nothing.
    Open,
    /// It is a tool's settings, and holds a secret. Programs get it without that.
    SettingsWithSecret,
    /// A card for this very file: it is the project's `.env`, or the like.
    Environment,
    /// A card, which can cover its folder.
    Closed,
    /// It is in a credential store or among myclaw's files, which no confined command can read.
    CredentialStore,
}

/// The folders of the system. Only what every user can read there is open.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/nix",
    "/gnu", "/snap", "/var/lib", "/var/cache", "/run/current-system", "/run/systemd",
    "/run/resolvconf", "/run/NetworkManager", "/run/udev", "/run/utmp", "/mnt/wsl", "/.dockerenv",
    "/run/.containerenv",
];

/// Folders below the home folder in which each entry is another program's.
const OF_MANY_PROGRAMS: &str =
    ".config .cache .local .local/share .local/state .var .var/app snap .claude/projects";

/// The places that take a look at the disk to find. Few commands need them all.
#[derive(Debug, Default)]
pub(super) struct OpenPlaces {
    toolchains: OnceLock<Vec<PathBuf>>,
    linked_toolchains: OnceLock<Vec<PathBuf>>,
    linked_settings: OnceLock<Vec<PathBuf>>,
}

impl Policy {
    /// What reading a resolved path takes, for an agent that works on `project`.
    pub fn reading(&self, path: &Path, project: &Project) -> Reading {
        if self.is_credential_store(path) {
            let is_settings = !self.forbidden.meets_own(path) && self.is_settings(path, project);
            return if is_settings { self.by_content(path) } else { Reading::CredentialStore };
        }
        if project.contains(path) {
            return self.reading_in_project(path, project);
        }
        if self.disk == Disk::Unseen || path.starts_with("/proc") || self.is_open_system(path) {
            return Reading::Open;
        }
        if self.is_senders_own(path, project)
            || self.is_in_store(path)
            || self.is_notes(path, project) && !is_env_file(path)
        {
            return Reading::Open;
        }
        if let Some(top) = self.toolchain_of(path, project) {
            return match self.is_toolchains_settings(path, top) || self.is_credential(path) {
                _ if is_hidden_env_file(path) || self.is_persons_key(path, top) => Reading::Closed,
                true => self.by_content(path),
                false => Reading::Open,
            };
        }
        if self.is_program_on_path(path) {
            return Reading::Open;
        }
        if self.is_settings(path, project) { self.by_content(path) } else { Reading::Closed }
    }

    fn reading_in_project(&self, path: &Path, project: &Project) -> Reading {
        let is_installed = || {
            let inner = project.trees.iter().find_map(|tree| path.strip_prefix(tree).ok());
            inner.and_then(Generated::only_the_tools_above).is_some()
        };
        // An agent can make git track a file without reading it, so being tracked is not enough.
        let is_committed = || match self.disk.small_file(path) {
            Some(bytes) => staged_as(path, &bytes) == Staged::Same,
            None => self.disk.is_folder(path),
        };
        if is_env_file(path)
            && !is_installed()
            && !self.forbidden.is_ordinary_env_file(path)
            && !is_committed()
        {
            Reading::Environment
        } else if settings::may_hold_registry_token(path) {
            self.by_content(path)
        } else {
            Reading::Open
        }
    }

    fn by_content(&self, path: &Path) -> Reading {
        match self.disk.small_text(path) {
            Some(text) if crate::text::settings_without_secrets(&text) == text => Reading::Open,
            Some(_) => Reading::SettingsWithSecret,
            None if self.disk.is_folder(path) || !self.disk.exists(path) => Reading::Open,
            // Settings are small. This is a program, or its data.
            None if self.is_credential(path) => Reading::Closed,
            None => Reading::Open,
        }
    }

    fn is_open_system(&self, path: &Path) -> bool {
        let is_public = |file: std::fs::Metadata| file.mode() & 0o004 != 0;
        let is_in_home = self.real_home.parent().is_some() && path.starts_with(&self.real_home);
        SYSTEM.iter().any(|folder| inside(path, Path::new(folder)).is_some())
            && !is_in_home
            && path.metadata().is_ok_and(is_public)
            // People keep projects and services there too.
            && (!self.is_credential(path)
                || !is_hidden_env_file(path) && self.by_content(path) == Reading::Open)
    }

    /// The folders that hold nothing but programs and their data, for a search's Landlock rules.
    pub(crate) fn program_folders(&self) -> impl Iterator<Item = &Path> {
        let system = SYSTEM.iter().chain(&["/proc"]).map(Path::new);
        system.chain(self.toolchains().iter().chain(self.linked_toolchains()).map(PathBuf::as_path))
    }

    /// Whether a folder holds things that have nothing to do with each other.
    fn is_general(&self, folder: &Path) -> bool {
        let in_home = folder.strip_prefix(&self.real_home).ok().and_then(Path::to_str);
        let moved = ["XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];
        self.holds_home(folder)
            || folder.iter().count() <= 2
            || in_home.is_some_and(|inner| is_listed(inner, OF_MANY_PROGRAMS))
            || self.temporary_folders().iter().any(|temporary| temporary.starts_with(folder))
            || moved.iter().filter_map(|name| self.variable(name)).any(|it| it.starts_with(folder))
    }

    /// The hidden entry of the home folder, or the entry of one such as `~/.config`, that `path` is
    /// or lies in.
    pub(crate) fn tools_folder<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let inner = path.strip_prefix(&self.real_home).ok()?;
        let own = path.ancestors().take_while(|it| !self.is_general(it)).last();
        own.filter(|_| is_hidden(inner))
    }

    /// What one card for reading a closed path covers: the repository or the folder that it
    /// belongs to, or else just the path.
    pub(crate) fn read_scope<'p>(&self, path: &'p Path, project: &Project) -> &'p Path {
        let holds_project = |folder: &Path| project.trees.iter().any(|it| it.starts_with(folder));
        let folders = path.ancestors().skip(usize::from(!self.disk.is_folder(path)));
        let folders =
            folders.take_while(|folder| !self.is_general(folder) && !holds_project(folder));
        let folders: Vec<_> = folders.collect();
        let repository = folders.iter().find(|folder| crate::git::is_work_tree(folder));
        // The home folder's own entries, such as `Documents`, are too wide if a deeper one will do.
        let is_wide = |folder: &&&Path| {
            folder.parent() == Some(&self.real_home) && Some(*folder) != folders.first()
        };
        let scope = repository.or_else(|| folders.iter().rfind(|folder| !is_wide(folder)));
        let is_fit = |folder: &&&Path| {
            !self.is_credential(path)
                && !self.is_credential_store(folder)
                && self.never(&[], &[("fs_read", folder)]).is_none()
        };
        scope.filter(is_fit).unwrap_or(&path)
    }

    /// The class of reading a file, or all that a folder holds.
    pub(crate) fn read_class(&self, scope: &Path) -> EffectClass {
        match self.disk.is_folder(scope) {
            true => EffectClass::below("fs_read", scope),
            false => EffectClass::new(format!("fs_read:{}", scope.display())),
        }
    }

    /// Whether a resolved path is a folder with a credential store somewhere in it.
    pub(crate) fn holds_credential_store(&self, path: &Path) -> bool {
        self.disk.is_folder(path) && self.forbidden.holds_credential_store(path)
    }

    /// Whether a symlink to a resolved path would let a host's file tool read what is not open,
    /// if it took another file's place just after the hook's check.
    pub(crate) fn leads_to_closed(&self, path: &Path, project: &Project) -> bool {
        let is_file = self.disk.is_file(path) || self.disk.is_folder(path);
        path.starts_with("/proc")
            || self.holds_credential_store(path)
            || is_file && self.reading(path, project) != Reading::Open
    }
}

/// Toolchains ship plain settings under names such as `go.env`, but never as an `.env`.
fn is_hidden_env_file(path: &Path) -> bool {
    is_env_file(path) && path.file_name().is_some_and(is_hidden)
}
