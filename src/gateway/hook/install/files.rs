//! Reads and replaces the files of a host.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::home::user_home;

const FILE_BYTES_MAX: u64 = 8 << 20;

/// One file before and after a change. `None` is no file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct FileChange {
    /// The file.
    pub path: PathBuf,
    /// What it holds now.
    pub before: Option<String>,
    /// What it is to hold.
    pub after: Option<String>,
}

/// The folder that an environment variable names.
pub(crate) fn folder_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Why not every user should be made to run `program`.
pub(crate) fn unfit_for_all(program: &Path) -> Option<String> {
    let real = program.canonicalize().ok()?;
    let parts = program.ancestors().chain(real.ancestors());
    let parts: Vec<_> = parts.filter_map(|path| path.metadata().ok()).collect();
    let fault = if parts.iter().any(|part| part.mode() & 0o001 == 0) {
        "other users cannot run"
    } else if parts.iter().any(|part| part.uid() != 0 || part.mode() & 0o002 != 0) {
        "somebody other than root can replace"
    } else {
        return None;
    };
    Some(format!(
        "{fault} {}: if others use this machine, install myclaw in /usr/local/bin, and its hooks \
         from there",
        program.display()
    ))
}

/// The text of `file`, if there is one.
pub(crate) fn read_text(file: &Path) -> anyhow::Result<Option<String>> {
    match fs::metadata(file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        found => {
            ensure!(found?.len() <= FILE_BYTES_MAX, "it is larger than 8 MiB");
            Ok(Some(fs::read_to_string(file)?))
        }
    }
}

impl FileChange {
    /// The change that makes `path` hold `after`.
    pub(crate) fn to(path: &Path, after: Option<String>) -> anyhow::Result<Self> {
        Ok(Self { path: path.to_owned(), before: read_text(path)?, after })
    }

    /// Makes the change to a file that every user has to be able to read, whatever the umask.
    pub(crate) fn apply_for_all(&self) -> anyhow::Result<()> {
        let folder = self.path.parent().filter(|folder| !folder.exists());
        self.apply().context("only the administrator can change it: use `sudo`")?;
        let is_new = self.before.is_none() && self.after.is_some();
        let made = folder.into_iter().chain(is_new.then_some(&*self.path));
        for path in made {
            let is_entered = path.metadata()?.permissions().mode() & 0o100 != 0;
            let mode = if is_entered { 0o755 } else { 0o644 };
            fs::set_permissions(path, fs::Permissions::from_mode(mode))?;
        }
        Ok(())
    }

    /// Makes the change, unless the file has changed in the meantime.
    pub(crate) fn apply(&self) -> anyhow::Result<()> {
        let shown = self.path.display();
        ensure!(read_text(&self.path)? == self.before, "{shown} has just changed: try again");
        match &self.after {
            Some(text) => write(&self.path, text).with_context(|| format!("cannot write {shown}")),
            None => fs::remove_file(&self.path).with_context(|| format!("cannot remove {shown}")),
        }
    }
}

/// Replaces the file in one step, since a running host reads it at any time. A link stays a link.
fn write(file: &Path, text: &str) -> anyhow::Result<()> {
    let file = crate::policy::resolve(file, &std::env::current_dir()?, &user_home()?)?.real;
    let folder = file.parent().context("it has no folder")?;
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    if text.starts_with("#!") {
        draft.as_file().set_permissions(fs::Permissions::from_mode(0o755))?;
    } else if let Ok(found) = file.metadata() {
        draft.as_file().set_permissions(found.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(())
}
