//! A temporary git folder that shows git a repository's data, and nothing that it could run.
//!
//! Git runs what its settings name (filters, fsmonitor, hooks, pagers, helpers, lazy fetches), and
//! an agent may have written those. The stand-in has links to the repository's data, and of its
//! settings only those that are listed here, none of which names a program.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use wildmatch::WildMatch;

use super::{Failure, Git, Setting, read_small};

/// The settings that are carried over.
const SETTINGS: &str = "core.repositoryformatversion core.autocrlf core.eol core.filemode \
    core.ignorecase core.symlinks core.excludesfile core.sparsecheckout core.sparsecheckoutcone \
    index.sparse extensions.objectformat extensions.refstorage remote.*.url remote.*.pushurl \
    remote.*.fetch url.*.insteadof url.*.pushinsteadof";

/// The entries of a git folder that are linked.
const DATA: &str = "objects refs packed-refs reftable logs info shallow index sharedindex.* *_HEAD";
const ENTRIES_MAX: usize = 10_000;

pub(super) struct StandIn {
    root: TempDir,
}

impl StandIn {
    /// A stand-in for the repository in `common`, with none of its linked worktrees yet.
    pub(super) fn new<'a>(
        git: &Git,
        common: &Path,
        settings: impl Iterator<Item = &'a Setting>,
    ) -> io::Result<Self> {
        let root = tempfile::Builder::new().prefix("git-").tempdir_in(&git.private)?;
        fs::write(root.path().join("config"), carried(settings))?;
        link_data(common, root.path())?;
        Ok(Self { root })
    }

    pub(super) fn path(&self) -> &Path {
        self.root.path()
    }

    /// Adds the linked worktree whose git folder is `record`, and gives its place in the stand-in.
    pub(crate) fn add_worktree(&self, record: &Path) -> io::Result<PathBuf> {
        let own = self.path().join("worktrees").join(record.file_name().unwrap_or_default());
        fs::create_dir_all(&own)?;
        fs::write(own.join("commondir"), "../..\n")?;
        link_data(record, &own)?;
        Ok(own)
    }

    /// Git, set to work in `folder`, which is the stand-in or one of its worktrees.
    pub(super) fn command(&self, git: &Git, folder: &Path) -> Result<Command, Failure> {
        let mut command = git.command()?;
        command.env("GIT_DIR", folder).current_dir(self.path());
        Ok(command)
    }
}

/// Git would wait for ever on a pipe, so only files and folders are linked.
fn link_data(folder: &Path, stand_in: &Path) -> io::Result<()> {
    // Git takes a link in this place for the name of a branch.
    if let Some(head) = read_small(&folder.join("HEAD")) {
        fs::write(stand_in.join("HEAD"), head)?;
    }
    let patterns: Vec<_> = DATA.split(' ').map(WildMatch::new).collect();
    for entry in folder.read_dir().into_iter().flatten().take(ENTRIES_MAX) {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        let is_data = patterns.iter().any(|pattern| pattern.matches(&name.to_string_lossy()));
        if is_data && (path.is_file() || path.is_dir()) {
            symlink(path, stand_in.join(name))?;
        }
    }
    Ok(())
}

/// The text of a file that has those of `settings` which are carried over.
fn carried<'a>(settings: impl Iterator<Item = &'a Setting>) -> String {
    let patterns: Vec<_> = SETTINGS.split_whitespace().map(WildMatch::new).collect();
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
    let mut config = "[core]\nquotepath = false\nbigfilethreshold = 8m\n".to_owned();
    for setting in settings {
        let is_plain = |text: &&str| !text.contains(char::is_control);
        let Some(value) = setting.text().filter(is_plain) else { continue };
        if is_plain(&&*setting.key) && patterns.iter().any(|pattern| pattern.matches(&setting.key))
        {
            let (section, subsection, name) = setting.parts();
            let subsection =
                subsection.map(|text| format!(" {}", quoted(text))).unwrap_or_default();
            config += &format!("[{section}{subsection}]\n{name} = {}\n", quoted(value));
        }
    }
    config
}
