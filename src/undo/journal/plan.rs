//! The daemon's side of a journal before its command runs: its room, and its folder.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::log::LOG;
use crate::approval::{Change, RequestDetails, RequestId};
use crate::platform;
use crate::undo::generated::ToolFolders;
use crate::undo::path::RawPath;
use crate::undo::save::Saved;
use crate::undo::store::Store;
use crate::undo::{Error, Result};

/// With less room than this, a command is not promised undo.
const BUDGET_MIN: u64 = 64 << 10;
/// A symlink in a journal's folder, whose text is the id of the boot in which that was made.
const BOOT: &str = "boot";

/// Where a command's journal goes, and what it may hold.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalPlan {
    /// The journal's own folder, in the undo store.
    pub folder: PathBuf,
    /// The most bytes that it may take.
    pub budget: u64,
    /// The project, whose build output is left out.
    pub project: PathBuf,
    /// The paths that the command names, which are saved even among build output.
    pub named: Vec<PathBuf>,
    /// Whether its card said that undo would restore just those.
    pub is_named_on_card: bool,
    /// Whether its card said that nothing can be saved, so that there is no journal to write.
    pub is_waived: bool,
}

impl Store {
    /// The most that a journal that starts now may hold.
    pub(crate) fn journal_budget(&self) -> Result<u64> {
        let wanted = self.config().max_action.min(self.capacity());
        let budget = self.available(wanted)?.min(wanted);
        if budget < BUDGET_MIN.min(wanted) { Err(Error::NoRoom) } else { Ok(budget) }
    }

    /// Makes the folder for a request's journal, and gives the description that goes into its
    /// grant's record.
    pub fn begin_journal(&self, request_id: RequestId) -> Result<Value> {
        let folder = self.journal_folder(request_id);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        // Without the link, a journal with no log counts as cut off.
        let _ = platform::boot_id().and_then(|boot| symlink(boot.to_string(), folder.join(BOOT)));
        Ok(serde_json::json!(Saved::Journal))
    }

    /// What the executor of a granted request needs in order to write its journal.
    pub fn journal_plan(&self, request_id: RequestId, details: &RequestDetails) -> JournalPlan {
        let project = details.project.clone().or_else(|| details.cwd.clone()).unwrap_or_default();
        let is_named_on_card = details.copy.is_some();
        let tools = ToolFolders::around(project_root(&project));
        // To name `.` is not to name the build output in it.
        let is_meant = |path: &PathBuf| {
            is_named_on_card
                || RawPath::new(path).is_some_and(|path| !tools.is_ordinary_folder(&path))
        };
        let changed = details.targets.iter().filter(|target| target.change > Change::Create);
        let named = changed.chain(&details.protect).flat_map(|target| target.places());
        JournalPlan {
            folder: self.journal_folder(request_id),
            budget: match is_named_on_card {
                // Other copies may have taken the room since the card was shown.
                true => self.config().max_action,
                false => self.journal_budget().unwrap_or(0),
            },
            named: named.map(PathBuf::from).filter(is_meant).collect(),
            project,
            is_named_on_card,
            is_waived: false,
        }
    }

    /// Whether a request has a journal that has not been taken in for good.
    pub(crate) fn has_journal(&self, request_id: RequestId) -> bool {
        self.journal_folder(request_id).is_dir()
    }

    /// Whether a request's journal has anything in it.
    pub(crate) fn has_journal_records(&self, request_id: RequestId) -> bool {
        self.journal_folder(request_id).join(LOG).exists()
    }
}

/// Whether the machine has stayed up since the journal in `folder` was begun, so that no write to
/// it can have been lost.
pub(super) fn is_of_this_boot(folder: &Path) -> bool {
    let boots = fs::read_link(folder.join(BOOT)).ok().zip(platform::boot_id().ok());
    boots.is_some_and(|(then, now)| then == Path::new(&now.to_string()))
}

/// Removes the folder of a journal, unless an executor has just begun to write there. One that
/// comes to need it after all makes it again.
pub(super) fn remove_unused(folder: &Path) {
    let _ = fs::remove_file(folder.join(BOOT));
    let _ = fs::remove_dir(folder);
}

/// A project that is `/` has the empty path, below which everything lies.
pub(super) fn project_root(project: &Path) -> RawPath {
    RawPath::new(project).unwrap_or_else(|| RawPath::from_bytes(b""))
}
