//! Puts the hook into a host's settings, takes it out again, and checks it.

mod document;
mod files;
mod json_hooks;

use std::path::{Path, PathBuf};

use anyhow::Context;

pub(super) use document::Document;
pub(crate) use files::FileChange;
pub(super) use files::{folder_variable, read_text, unfit_for_all};
pub(super) use json_hooks::{JsonHooks, settings_in};

use super::hosts::adapter;
use crate::approval::Host;
use crate::client::myclaw_program;

/// Whose settings are meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope<'a> {
    /// The user's, which hold in every project.
    User,
    /// Those of the project in this folder.
    Project(&'a Path),
}

/// A file that puts a host behind myclaw.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Installed {
    /// Whose it is.
    pub host: Host,
    /// The file.
    pub file: PathBuf,
    /// What lets calls past the hook, each with its next step. They are not escaped.
    pub problems: Vec<String>,
    /// The same for a step of every new installation that the person has yet to take.
    pub step_missing: Option<String>,
    /// What makes the host ask a second time, or changes what confines it.
    pub notes: Vec<String>,
}

/// What to tell the person who has installed a host's hooks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Advice {
    /// What remains to do.
    pub steps: &'static [&'static str],
    /// What the host lets past hooks.
    pub gaps: &'static [&'static str],
}

/// Where a host keeps its hooks, and in what form.
pub(super) trait Installer {
    /// The file from which the host reads its hooks.
    fn settings_file(&self, scope: Scope<'_>) -> anyhow::Result<PathBuf>;

    /// What the files have to hold for the host to run `program`, and no older form of it.
    fn install(&self, file: &Path, program: &str) -> anyhow::Result<Vec<FileChange>>;

    /// What they hold without myclaw.
    fn uninstall(&self, file: &Path) -> anyhow::Result<Vec<FileChange>>;

    /// The hooks that hold for an agent that starts in `folder`.
    fn check(&self, folder: &Path) -> Vec<Installed>;

    fn advice(&self) -> Advice;

    /// The administrator's settings, which hold for every user, if myclaw can install there.
    fn managed_file(&self) -> Option<PathBuf> {
        None
    }
}

/// The file from which `host` reads its hooks.
pub(crate) fn settings_file(host: Host, scope: Scope<'_>) -> anyhow::Result<PathBuf> {
    adapter(host).settings_file(scope)
}

/// The file in which an administrator sets the hooks of `host` for every user.
pub(crate) fn managed_file(host: Host) -> Option<PathBuf> {
    adapter(host).managed_file()
}

/// The changes that make `file` run this program's hooks, in the order in which to make them.
pub(crate) fn install(host: Host, file: &Path) -> anyhow::Result<Vec<FileChange>> {
    let program = myclaw_program()?;
    let program = program.to_str().context("the path of myclaw is not UTF-8: move it")?;
    needed(file, adapter(host).install(file, program))
}

/// The changes that take myclaw's hooks out of `file`.
pub(crate) fn uninstall(host: Host, file: &Path) -> anyhow::Result<Vec<FileChange>> {
    needed(file, adapter(host).uninstall(file))
}

fn needed(
    file: &Path,
    changes: anyhow::Result<Vec<FileChange>>,
) -> anyhow::Result<Vec<FileChange>> {
    let mut changes = changes.with_context(|| {
        format!("{} was left as it is; correct it and try again", file.display())
    })?;
    changes.retain(|change| change.before != change.after);
    Ok(changes)
}

/// The hooks that hold for the user, and for an agent that starts in `folder`.
pub(crate) fn installed(folder: &Path) -> Vec<Installed> {
    Host::ALL.iter().flat_map(|host| adapter(*host).check(folder)).collect()
}

/// What to tell the person who has installed the hooks of `host`.
pub(crate) fn advice(host: Host) -> Advice {
    adapter(host).advice()
}

/// Whether `host` is on `PATH`, or has left settings.
pub(crate) fn is_present(host: Host) -> bool {
    let has_folder = |file: PathBuf| file.parent().is_some_and(Path::is_dir);
    which::which(host.as_str()).is_ok() || settings_file(host, Scope::User).is_ok_and(has_folder)
}

/// The settings files of the user and of `folder`, the user's first.
pub(super) fn files_for(installer: &dyn Installer, folder: &Path) -> Vec<PathBuf> {
    let scopes = [Scope::User, Scope::Project(folder)].into_iter();
    let mut files: Vec<_> = scopes.flat_map(|scope| installer.settings_file(scope)).collect();
    files.dedup();
    files
}

/// The command that writes `file` anew.
pub(super) fn reinstall(host: Host, file: &Path) -> String {
    if managed_file(host).is_some_and(|managed| file.starts_with(managed.with_file_name(""))) {
        return format!("have your administrator run `sudo myclaw hook install {host} --managed`");
    }
    let is_users = settings_file(host, Scope::User).is_ok_and(|users| users == file);
    format!("run `myclaw hook install {host}{}`", if is_users { "" } else { " --project" })
}
