//! Records that another hook overrode ours, so a command ran unconfined.
//!
//! A host runs only one rewrite, and says which only after the command. From then on its commands
//! count as unconfined, until its hooks are installed again.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::approval::Host;
use crate::home::Home;

/// The mark of one host.
pub(crate) struct Overridden {
    host: Host,
    path: PathBuf,
}

impl Overridden {
    /// Where the mark of `host` is, if it has one.
    pub(crate) fn of(home: &Home, host: Host) -> Self {
        Self { host, path: home.state_dir().join(format!("displaced-{host}")) }
    }

    /// Notes that it has happened in `folder`.
    pub(super) fn set(&self, folder: &Path) -> io::Result<()> {
        fs::write(&self.path, folder.as_os_str().as_encoded_bytes())
    }

    pub(super) fn is_set(&self) -> bool {
        self.path.try_exists().unwrap_or(true)
    }

    /// What has happened and how to mend it, if it has.
    pub(crate) fn problem(&self) -> Option<String> {
        let folder = fs::read(&self.path).ok()?;
        Some(format!(
            "another hook rewrote a command in {}, which then ran unconfined, so no command counts \
             as confined: remove that hook, and run `myclaw hook install {}`",
            String::from_utf8_lossy(&folder),
            self.host
        ))
    }

    /// Trusts the rewrite again.
    pub(crate) fn clear(&self) -> io::Result<()> {
        if self.is_set() { fs::remove_file(&self.path) } else { Ok(()) }
    }
}
