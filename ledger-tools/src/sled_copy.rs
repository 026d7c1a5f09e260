//! Reading sled without touching it. Opening sled writes to it, so a copy is opened.

use std::fs;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use myclaw::home::Home;
use myclaw::ledger::{Context, LedgerError, Store, files};

/// Opens a copy of the home's sled folder, made under `scratch`. The copy has no name by the time
/// this returns, so nothing of it is left however the process ends.
pub(crate) fn open(home: &Home, scratch: &Path) -> Result<Store, LedgerError> {
    let folder = home.ledger();
    if !folder.join("db").try_exists().cannot("open", &folder)? {
        return Err(LedgerError::Damaged(format!("{} is missing or empty", folder.display())));
    }
    let private = tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(scratch);
    let private = private.cannot("make a copy of sled in", scratch)?;
    let copy = private.path().join("ledger");
    files::create_dir(&copy)?;
    copy_files(&folder, &copy).cannot("make a copy of sled in", scratch)?;
    Store::open_copy(&copy, &folder)
}

/// How the name of a folder with such a copy begins.
pub(crate) const SCRATCH_PREFIX: &str = "myclaw-sled-copy.";

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if !entry.path().is_dir() {
            // Not `fs::copy`, which would make the copy of a read-only backup read-only too.
            let Some(mut file) = files::optional(fs::File::open(entry.path()))? else { continue };
            io::copy(&mut file, &mut fs::File::create(to.join(entry.file_name()))?)?;
        }
    }
    Ok(())
}

/// Something that changes whenever the daemon commits.
pub(crate) fn version(home: &Home) -> [Option<(u64, SystemTime)>; 2] {
    [home.ledger().join("db"), home.mirror()].map(|path| {
        let file = path.metadata().ok()?;
        Some((file.len(), file.modified().ok()?))
    })
}

/// The cause of damage, or the error if it is of another kind.
pub(crate) fn damage(error: LedgerError) -> Result<String, LedgerError> {
    match error {
        LedgerError::Damaged(why) => Ok(why),
        other => Err(other),
    }
}
