//! A home that may be deleted under its writer, and another begun at the same path.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::{Context, LedgerError, files};
use crate::home::Home;
use crate::platform;

/// A home, known by the mirror that its writer holds open. Nothing is written by path unless the
/// path still leads to that mirror.
#[derive(Debug, Clone)]
pub(super) struct OwnHome {
    pub home: Home,
    mirror: Arc<Mutex<(u64, u64)>>,
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

impl OwnHome {
    pub(super) fn new(home: &Home, mirror: &File) -> Result<Self, LedgerError> {
        let mirror = identity(&mirror.metadata().cannot("read", &home.mirror())?);
        Ok(Self { home: home.clone(), mirror: Arc::new(mirror.into()) })
    }

    /// Fails unless the home at its path is still this one.
    pub(super) fn check(&self) -> Result<(), LedgerError> {
        let path = self.home.mirror();
        let own = platform::lock(&self.mirror);
        let found = files::optional(path.metadata()).cannot("read", &path)?;
        if found.as_ref().map(identity) == Some(*own) {
            Ok(())
        } else {
            Err(LedgerError::Gone(path))
        }
    }

    /// Puts the file `mirror`, which is at `from`, in the place of the home's mirror.
    pub(crate) fn replace_mirror(&self, from: &Path, mirror: &File) -> Result<(), LedgerError> {
        let mut own = platform::lock(&self.mirror);
        *own = identity(&mirror.metadata().cannot("read", from)?);
        files::rename(from, &self.home.mirror())
    }

    /// Like [`files::replace`].
    pub(super) fn replace(&self, path: &Path, content: &[u8]) -> Result<(), LedgerError> {
        self.check()?;
        let staged = files::stage(path, content)?;
        self.rename(&staged, path)
    }

    /// Like [`files::rename`].
    pub(super) fn rename(&self, from: &Path, to: &Path) -> Result<(), LedgerError> {
        self.check()?;
        files::rename(from, to)
    }
}
