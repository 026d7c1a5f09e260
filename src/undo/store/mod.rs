//! The undo store: snapshots that describe files, and objects, named by blake3, that hold them.

mod erase;
mod index;
mod lookup;
mod snapshot;
mod writer;

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant, SystemTime};

pub use erase::{erase, erase_before};
pub(super) use index::Limit;
use index::{Folder, Index};
pub(super) use lookup::Lookup;
pub(super) use snapshot::{Name, Notes, Role};
pub(super) use writer::Writer;

use super::change::{After, Before};
use super::node::Inode;
use super::scan::Projects;
use super::settle::TurnEnd;
use super::{Error, Result, UndoConfig, disk};
use crate::approval::RequestId;
use crate::home::Home;
use crate::platform;
use crate::undo::rollback::step::Step;

const FORMAT: &str = "myclaw undo store 3\n";
/// Their snapshots are read as they are, so only this marker is written anew.
const OLDER_FORMATS: [&str; 2] = ["myclaw undo store 1\n", "myclaw undo store 2\n"];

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
    /// When the open journals were last added up, and to what, if they were many.
    journals_counted: Mutex<Option<(Instant, u64)>>,
    /// Keeps two threads from taking in one action's copy. Ids share these by their first byte.
    settling: [Mutex<()>; 16],
    /// When the state before or after an action was last read.
    last_look: AtomicI64,
    pub(super) projects: Projects,
}

impl Store {
    /// Opens the store of `home`, which has to exist, and makes it if there is none.
    pub fn open(home: &Home, config: UndoConfig) -> Result<Self> {
        let own_path = home.state_dir().canonicalize()?;
        let own = disk::inode(&rustix::fs::stat(&own_path).map_err(io::Error::from)?);
        let store = Self::new(Folder(home.undo()), config, own, own_path);
        if !has_format(&store.folder)? {
            store.create()?;
        }
        Ok(store)
    }

    fn new(folder: Folder, config: UndoConfig, own: Inode, own_path: PathBuf) -> Self {
        Self {
            folder,
            config: Mutex::new(config),
            own,
            own_path,
            index: OnceLock::new(),
            loading: Mutex::new(()),
            journals_counted: Mutex::default(),
            settling: Default::default(),
            last_look: disk::now().into(),
            projects: Projects::default(),
        }
    }

    /// The limits.
    pub fn config(&self) -> UndoConfig {
        platform::lock(&self.config).clone()
    }

    /// Puts other limits in force.
    pub fn configure(&self, config: &UndoConfig) {
        platform::lock(&self.config).clone_from(config);
    }

    /// Evicts what has grown too old at `now`, and what a lowered cap has no room for.
    pub fn trim(&self, now: SystemTime) -> Result<()> {
        let oldest = now.checked_sub(Duration::from(self.config().keep));
        let oldest = oldest.unwrap_or(SystemTime::UNIX_EPOCH);
        self.projects.forget(false);
        self.index()?.trim(oldest, self.config().max_total, now)?;
        self.sweep_journals(now)
    }

    /// Keeps the copies of these actions, and of no others, for as long as they run.
    pub fn set_running(&self, running: HashSet<RequestId>) -> Result<()> {
        self.index()?.running = running;
        Ok(())
    }

    /// Frees the memory that makes the next copy of a project quick.
    pub(crate) fn forget_projects(&self) {
        self.projects.forget(true);
    }

    /// The actions whose copies have been evicted since this was last called.
    pub fn take_evicted(&self) -> Vec<RequestId> {
        let index = self.index.get().and_then(|index| index.lock().ok());
        index.map(|mut index| std::mem::take(&mut index.evicted)).unwrap_or_default()
    }

    /// Reads every snapshot and checks every digest. It gives the number of snapshots.
    pub fn verify(&self) -> Result<usize> {
        let names = self.names()?;
        for name in &names {
            let mut lookup = Lookup::new(self);
            match name.role {
                Role::Before => drop(lookup.read::<Before>(*name)?),
                Role::After => drop(lookup.read::<After>(*name)?),
                Role::TurnEnd => drop(lookup.read::<TurnEnd>(*name)?),
                Role::Project | Role::Baseline => self.verify_project(*name)?,
                _ => drop(lookup.read::<Vec<Step>>(*name)?),
            }
            lookup.check_all()?;
        }
        Ok(names.len())
    }

    /// The most that one copy can come to, with nothing else in the store.
    pub(super) fn capacity(&self) -> u64 {
        content_bytes(Limit::Copy.of(self.config().max_total).saturating_sub(index::EMPTY_BYTES))
    }

    /// The most that a new copy can come to now, or at least `wanted` if there is that much room.
    pub(super) fn available(&self, wanted: u64) -> Result<u64> {
        let usable = Limit::Copy.of(self.config().max_total).saturating_sub(self.journal_bytes());
        let with_slack = wanted.saturating_add(wanted / 32 + 4 * index::room(1));
        Ok(content_bytes(self.index()?.available(usable, with_slack)))
    }

    /// What the open journals hold, less their links to dependencies. Many of them are added up only once a second, so that commands
    /// which never report their end do not slow every request.
    fn journal_bytes(&self) -> u64 {
        const FEW: usize = 8;
        let mut counted = crate::platform::lock(&self.journals_counted);
        if let Some((_, bytes)) = counted.filter(|(at, _)| at.elapsed() < Duration::from_secs(1)) {
            return bytes;
        }
        let journals: Vec<_> = self.journals().collect();
        let files = journals.iter().flat_map(|(_, journal)| fs::read_dir(journal)).flatten();
        let bytes = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum();
        *counted = (journals.len() > FEW).then(|| (Instant::now(), bytes));
        bytes
    }

    /// Fails unless there is room for a new copy of this size.
    pub(super) fn require_room(&self, bytes: u64) -> Result<()> {
        if self.available(bytes)? >= bytes { Ok(()) } else { Err(Error::NoRoom) }
    }

    /// Whether a copy of this size is so small that it can be made however full the store is.
    pub(super) fn has_room_for_small(&self, bytes: u64) -> Result<bool> {
        Ok(self.index()?.has_room_for_small(bytes, self.config().max_total))
    }

    pub(super) fn is_running(&self, request_id: RequestId) -> Result<bool> {
        Ok(self.index()?.running.contains(&request_id))
    }

    /// Notes that the state before or after an action has just been read, and gives the time.
    pub(super) fn note_look(&self) -> i64 {
        let now = disk::now();
        self.last_look.fetch_max(now, Ordering::Relaxed);
        now
    }

    /// Whether another action may have run beside a journal whose first record is from `since`.
    pub(super) fn had_company(&self, since: i64) -> bool {
        self.last_look.load(Ordering::Relaxed) >= since || self.journals().nth(1).is_some()
    }

    pub(super) fn has(&self, name: Name) -> Result<bool> {
        Ok(self.index()?.has(name))
    }

    pub(super) fn journal_folder(&self, request_id: RequestId) -> PathBuf {
        self.folder.journal(request_id)
    }

    /// Where a journal lies that has been taken in, while it is being removed.
    pub(super) fn spent_folder(&self) -> PathBuf {
        self.folder.journals().with_file_name("spent")
    }

    /// The requests that have a journal, with its folder.
    pub(super) fn journals(&self) -> impl Iterator<Item = (RequestId, PathBuf)> + use<> {
        let entries = fs::read_dir(self.folder.journals()).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
    }

    pub(super) fn settling(&self, request_id: RequestId) -> MutexGuard<'_, ()> {
        let lock = &self.settling[usize::from(request_id.0.as_bytes()[0]) % self.settling.len()];
        platform::lock(lock)
    }

    /// Every snapshot, oldest first.
    pub(super) fn names(&self) -> Result<Vec<Name>> {
        Ok(self.index()?.names().collect())
    }

    /// The requests whose files a snapshot holds.
    pub(super) fn requests_of(&self, name: Name) -> Result<Vec<RequestId>> {
        Ok(self.index()?.requests(name))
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
        for folder in [self.folder.objects(), self.folder.snapshots(), self.folder.journals()] {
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

/// How much content fits into `room`. Objects end in part-used blocks, and few of them are small.
fn content_bytes(room: u64) -> u64 {
    let room = room.saturating_sub(2 * index::room(1));
    room - room / 50
}

/// The names of the snapshots in the store at `folder`, and a way to read them. It takes no lock.
pub(super) fn read_only(folder: &Path) -> (Vec<Name>, Lookup) {
    let folder = Folder(folder.to_owned());
    let entries = fs::read_dir(folder.snapshots()).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| Name::parse(entry.file_name().to_str()?));
    (names.collect(), Lookup::in_folder(&folder))
}

/// The requests that a snapshot in the store at `folder` concerns, read with no lock.
pub(super) fn concerned_requests(folder: &Path, name: Name) -> io::Result<Vec<RequestId>> {
    let file = File::open(Folder(folder.to_owned()).snapshot(name))?;
    Ok(snapshot::Header::read(io::BufReader::new(file))?.requests)
}

/// Whether there is a store with the present format's marker. One of an unknown format is an error.
fn has_format(folder: &Folder) -> Result<bool> {
    match fs::read(folder.0.join("format")) {
        Ok(format) if format == FORMAT.as_bytes() => Ok(true),
        Ok(format) if OLDER_FORMATS.iter().any(|older| format == older.as_bytes()) => Ok(false),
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
