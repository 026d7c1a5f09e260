//! The undo store: snapshots that describe files, and objects, named by blake3, that hold them.

mod index;
mod shelf;
mod snapshot;
mod writer;

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use index::{Folder, Index};
pub(super) use shelf::Shelf;
pub(super) use snapshot::{Name, Role};
pub(super) use writer::Writer;

use super::change::{After, Before};
use super::node::Inode;
use super::step::Step;
use super::{Error, Result, UndoConfig, disk};
use crate::approval::RequestId;
use crate::home::Home;

const FORMAT: &str = "myclaw undo store 1\n";

/// The saved files of one home. Only the holder of the home's lock may use it.
#[derive(Debug)]
pub struct Store {
    folder: Folder,
    config: Mutex<UndoConfig>,
    /// The home's state folder, which no copy covers and no undo changes.
    pub(super) own: Inode,
    pub(super) own_path: PathBuf,
    /// It is read on first use, so that a large store does not hold up the daemon's start.
    index: OnceLock<Mutex<Index>>,
    loading: Mutex<()>,
}

impl Store {
    /// Opens the store of `home`, which has to exist, and makes it if there is none.
    pub fn open(home: &Home, config: UndoConfig) -> Result<Self> {
        let own_path = home.state_dir().canonicalize()?;
        let store = Self {
            folder: Folder(home.undo()),
            config: Mutex::new(config),
            own: disk::inode(&rustix::fs::stat(&own_path).map_err(io::Error::from)?),
            own_path,
            index: OnceLock::new(),
            loading: Mutex::new(()),
        };
        if !has_format(&store.folder)? {
            store.create()?;
        }
        Ok(store)
    }

    /// The limits.
    pub fn config(&self) -> UndoConfig {
        self.config.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Puts other limits in force.
    pub fn configure(&self, config: &UndoConfig) {
        self.config.lock().unwrap_or_else(PoisonError::into_inner).clone_from(config);
    }

    /// The first request of the trace whose undo is the latest that a redo could take back.
    pub fn latest_undone(&self) -> Result<Option<RequestId>> {
        let index = self.index()?;
        let mut undos =
            index.names().filter(|name| matches!(name.role, Role::Undone | Role::Undoing));
        Ok(undos.next_back().map(|name| name.owner))
    }

    /// Evicts what has grown too old at `now`, and what a lowered cap has no room for.
    pub fn trim(&self, now: SystemTime) -> Result<()> {
        let oldest = now.checked_sub(Duration::from(self.config().keep));
        Ok(self.index()?.trim(oldest.unwrap_or(SystemTime::UNIX_EPOCH), self.config().max_total)?)
    }

    /// The actions whose copies have been evicted since this was last called.
    pub fn take_evicted(&self) -> Vec<RequestId> {
        let index = self.index.get().and_then(|index| index.lock().ok());
        index.map(|mut index| std::mem::take(&mut index.evicted)).unwrap_or_default()
    }

    /// Reads every snapshot and checks every digest. It gives the number of snapshots.
    pub fn verify(&self) -> Result<usize> {
        let names: Vec<_> = self.index()?.names().collect();
        for name in &names {
            let mut shelf = Shelf::new(self);
            match name.role {
                Role::Before => drop(shelf.read::<Before>(*name)?),
                Role::After => drop(shelf.read::<After>(*name)?),
                _ => drop(shelf.read::<Vec<Step>>(*name)?),
            }
            shelf.check_all()?;
        }
        Ok(names.len())
    }

    /// The most that one snapshot and its objects can come to, with nothing else in the store.
    pub(super) fn capacity(&self) -> u64 {
        // Objects end in part-used blocks, and none but the last is small.
        let usable =
            self.config().max_total.saturating_sub(index::EMPTY_BYTES + 2 * index::room(1));
        usable - usable / 50
    }

    pub(super) fn owned_by(&self, owner: RequestId) -> Result<Vec<Name>> {
        Ok(self.index()?.owned_by(owner))
    }

    pub(super) fn remove(&self, name: Name) -> Result<()> {
        Ok(self.index()?.remove_snapshot(name)?)
    }

    /// Gives a snapshot another role, durably.
    pub(super) fn recast(&self, name: Name, role: Role) -> Result<()> {
        self.index()?.recast(name, role)?;
        Ok(sync_folder(&self.folder.snapshots())?)
    }

    fn index(&self) -> io::Result<MutexGuard<'_, Index>> {
        let poisoned = || io::Error::other("an earlier use broke off: restart the daemon");
        loop {
            if let Some(index) = self.index.get() {
                return index.lock().map_err(|_| poisoned());
            }
            // Loading removes half-written files, so it must never run beside a writer.
            let _alone = self.loading.lock().map_err(|_| poisoned())?;
            if self.index.get().is_none() {
                let _ = self.index.set(Mutex::new(Index::load(&self.folder)?));
            }
        }
    }

    fn create(&self) -> io::Result<()> {
        for folder in [self.folder.objects(), self.folder.snapshots()] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let mut format = tempfile::NamedTempFile::new_in(&self.folder.0)?;
        format.write_all(FORMAT.as_bytes())?;
        format.as_file().sync_all()?;
        format.persist(self.folder.0.join("format"))?;
        sync_folder(&self.folder.0)?;
        sync_folder(&self.own_path)
    }
}

/// Erases, durably, all that the store in `folder` holds of these requests: their copies, what an
/// undo of them replaced, and every object that no other snapshot needs. No daemon may be running.
pub fn erase(folder: &Path, requests: &HashSet<RequestId>) -> io::Result<()> {
    erase_with(folder, |index| {
        index.holding(requests).into_iter().try_for_each(|name| index.remove_snapshot(name))
    })
}

/// Like [`erase`], for all that was saved before `time`, whether or not the ledger still knows it.
pub fn erase_before(folder: &Path, time: SystemTime) -> io::Result<()> {
    erase_with(folder, |index| index.trim(time, u64::MAX))
}

fn erase_with(folder: &Path, remove: impl FnOnce(&mut Index) -> io::Result<()>) -> io::Result<()> {
    let folder = Folder(folder.to_owned());
    has_format(&folder).map_err(io::Error::other)?;
    remove(&mut Index::load(&folder)?)?;
    let folders = [folder.snapshots(), folder.objects()];
    folders.iter().filter(|folder| folder.exists()).try_for_each(|folder| sync_folder(folder))
}

/// Whether there is a store. One of another format is an error.
fn has_format(folder: &Folder) -> Result<bool> {
    match fs::read(folder.0.join("format")) {
        Ok(format) if format == FORMAT.as_bytes() => Ok(true),
        Ok(format) if format.starts_with(b"myclaw undo store ") => {
            Err(Error::Format(folder.0.display().to_string()))
        }
        // Each snapshot has its own mark and checksum, so a damaged marker is simply written anew.
        Ok(_) => Ok(false),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(cause) => Err(cause.into()),
    }
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
