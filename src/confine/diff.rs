//! How `myclaw diff` works inside a confined command, which can reach neither the daemon nor undo's
//! copies: it asks its supervisor, which shows only what the command's project holds.

use std::net::TcpStream;
use std::path::{Path, PathBuf};

use super::bounds::{Act, Ruling};
use super::supervisor::Shared;

/// Answers `myclaw diff` on a connection. It runs in a thread of the supervisor.
pub(super) type DiffServer = fn(TcpStream, &Visible<'_>);

/// What a confined command may be shown of undo's copies.
pub(crate) struct Visible<'a>(pub(super) &'a Shared);

impl Visible<'_> {
    /// The root of the command's project. The home folder and `/` are no project.
    pub(crate) fn project(&self) -> Option<PathBuf> {
        self.0.lock().bounds.project.trees.first().cloned()
    }

    /// Whether it may learn that a resolved path changed.
    pub(crate) fn name(&self, path: &Path) -> bool {
        self.0.lock().bounds.project.contains(path)
    }

    /// Whether it may see a file's earlier content, as it could read the present one.
    pub(crate) fn content(&self, path: &Path) -> bool {
        self.name(path) && self.0.lock().bounds.judge(Act::Read(path)) == Ruling::Free
    }
}
