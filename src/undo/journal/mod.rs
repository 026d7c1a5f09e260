//! Saving each path just before a confined command first changes it.
//!
//! The executor writes a journal with no help from the daemon, which takes it into the store when
//! the command has ended.

mod copy;
mod log;
mod places;
mod plan;
mod take_in;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use super::database;
use super::disk::{self, Entry};
use super::gap::Gap;
use super::generated::{self, ToolFolder};
use super::node::is_folder;
use super::path::RawPath;
use super::walk::DEPTH_MAX;
use crate::approval::RequestId;
use crate::platform;
use crate::policy::Generated;
use copy::{Copies, Fate, Need};
use log::Record;
use places::Places;
pub use plan::JournalPlan;

type Hasher = foldhash::fast::RandomState;

/// A change that is about to be made. Each path is absolute, and no folder on the way is a link.
#[derive(Debug, Clone, Copy)]
pub enum Intent<'a> {
    /// Making the path, or changing its content, mode or owner.
    Write(&'a Path),
    /// Removing a file, a link or an empty folder.
    Remove(&'a Path),
    /// Renaming a file, or a folder with all that it holds.
    Rename {
        /// Its old name.
        from: &'a Path,
        /// Its new name.
        to: &'a Path,
        /// Whether the two swap places.
        exchange: bool,
    },
    /// The same for something that the command has made where nothing is saved, so that only its
    /// new name matters.
    Arrive {
        /// Its old name.
        from: &'a Path,
        /// Its new name.
        to: &'a Path,
    },
    /// Giving a file another name.
    Link {
        /// A name that it has.
        from: &'a Path,
        /// The new name.
        to: &'a Path,
    },
}

/// Something that can change files for a command, out of its journal's sight.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Helper {
    /// A server that the confined command of this request started.
    Server(RequestId),
    /// Whatever is behind this address or pipe.
    Outsider(String),
}

/// Why a change could not be undone if it were made now.
#[derive(Debug, thiserror::Error)]
pub enum Unsaved {
    /// The journal's budget is used up, or the disk is full.
    #[error("undo has no room for a copy of {}", path.display())]
    NoRoom {
        /// What would be lost.
        path: PathBuf,
    },
    /// The path cannot be read, or the journal cannot be written.
    #[error("undo cannot make a copy of {}: {}", path.display(), disk::cause(cause))]
    Failed {
        /// What would be lost.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

impl Unsaved {
    fn new(path: &Path, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::NoRoom { path: path.to_owned() }
            }
            _ => Self::Failed { path: path.to_owned(), cause },
        }
    }
}

/// The state of every path that one command has changed, as it was before.
#[derive(Debug)]
pub struct Journal(Mutex<Open>);

#[derive(Debug)]
struct Open {
    copies: Copies,
    places: Places,
    named: Vec<RawPath>,
    is_named_on_card: bool,
    /// The tools' folders that have a record, and whether that says that a card promised them.
    announced: HashSet<(RawPath, bool), Hasher>,
    /// The folders of dependencies that have had a change with no copy.
    lost: HashSet<RawPath, Hasher>,
    helpers: HashSet<Helper, Hasher>,
    /// What the present change needs of a person's files.
    need: Need,
}

impl Journal {
    /// Starts the journal. It has no thread until its first record.
    pub fn open(plan: &JournalPlan) -> io::Result<Self> {
        Ok(Self(Mutex::new(Open {
            copies: Copies::create(&plan.folder, plan.budget)?,
            places: Places::around(plan::project_root(&plan.project)),
            named: plan.named.iter().filter_map(|path| RawPath::new(path)).collect(),
            is_named_on_card: plan.is_named_on_card,
            announced: HashSet::default(),
            lost: HashSet::default(),
            helpers: HashSet::default(),
            need: Need::Copy,
        })))
    }

    /// Saves what `intent` would change, unless that was saved before. Call it just before the
    /// change. It does no harm if the change then fails.
    pub fn save(&self, intent: Intent<'_>) -> Result<(), Unsaved> {
        self.lock().save(intent, Need::Copy)
    }

    /// Saves what it can for a change that a person has agreed to with no copy, and notes the rest.
    pub fn give_up(&self, intent: Intent<'_>) -> io::Result<()> {
        self.lock().save(intent, Need::Record).map_err(io::Error::other)
    }

    /// Records that the command is about to use `helper`.
    pub fn note_helper(&self, helper: Helper) -> io::Result<()> {
        let mut open = self.lock();
        if !open.helpers.contains(&helper) {
            open.copies.append(&Record::Gap(match helper.clone() {
                Helper::Server(command) => Gap::Server { command, since: disk::file_clock() },
                Helper::Outsider(address) => Gap::Connection(address),
            }))?;
            open.helpers.insert(helper);
        }
        Ok(())
    }

    /// Whether one of the names of the file with this device and inode is the journal's own.
    pub fn has_link_to(&self, file: (u64, u64)) -> bool {
        self.lock().copies.has_link_to(file)
    }

    /// Syncs the journal and leaves it to the daemon. Nothing can be saved after this.
    pub fn close(&self) -> io::Result<()> {
        self.lock().copies.close()
    }

    fn lock(&self) -> MutexGuard<'_, Open> {
        platform::lock(&self.0)
    }
}

impl Open {
    fn save(&mut self, intent: Intent<'_>, need: Need) -> Result<(), Unsaved> {
        let raw = |path: &Path| {
            RawPath::new(path).ok_or_else(|| Unsaved::new(path, io::ErrorKind::InvalidInput.into()))
        };
        self.need = need;
        self.copies.check_last_removal()?;
        match intent {
            Intent::Write(path) => {
                let path = raw(path)?;
                self.copies.unlink_before_write(&path)?;
                self.note(&path, Fate::Written)
            }
            Intent::Remove(path) => self.note(&raw(path)?, Fate::Removed),
            // A write under the new name, which may be one that is never saved, reaches the old.
            Intent::Link { from, to } => {
                let from = raw(from)?;
                self.note(&from, Fate::Survives)?;
                self.note_arrival(&from, &raw(to)?, Fate::Removed)
            }
            Intent::Arrive { from, to } => {
                self.moving(&raw(from)?, &raw(to)?, (None, Fate::Removed), 0)
            }
            Intent::Rename { from, to, exchange: false } => {
                self.moving(&raw(from)?, &raw(to)?, (Some(Fate::Survives), Fate::Removed), 0)
            }
            Intent::Rename { from, to, exchange: true } => {
                let (from, to, fates) =
                    (raw(from)?, raw(to)?, (Some(Fate::Survives), Fate::Survives));
                self.moving(&from, &to, fates, 0)?;
                self.moving(&to, &from, fates, 0)
            }
        }
    }

    /// Saves `from` with all that it holds, and each place that something of it will take. The
    /// `fates` are those of what moves, if that is to be saved, and of what is in its way.
    fn moving(
        &mut self,
        from: &RawPath,
        to: &RawPath,
        fates: (Option<Fate>, Fate),
        depth: usize,
    ) -> Result<(), Unsaved> {
        let failed = |cause| Unsaved::new(from.as_path(), cause);
        fates.0.map_or(Ok(()), |fate| self.note(from, fate))?;
        self.note_arrival(from, to, fates.1)?;
        if !is_folder(Entry::at(from).glance().map_err(failed)?.as_ref()) {
            return Ok(());
        }
        self.places.note_move(from, to);
        let names = match Entry::at(from)
            .open_folder()
            .and_then(|folder| disk::names(&folder)?.collect())
        {
            Ok(names) if depth < DEPTH_MAX => names,
            _ if self.need == Need::Record => Vec::new(),
            Ok(_) => return Err(failed(io::Error::other("its folders are nested too deeply"))),
            Err(cause) => return Err(failed(cause)),
        };
        names.iter().try_for_each(|name: &Vec<u8>| {
            self.moving(&from.join(name), &to.join(name), fates, depth + 1)
        })
    }

    /// Saves the place that `from` is about to take. What was there before the command and has a
    /// copy is followed even into build output, so that undo takes it out again.
    fn note_arrival(&mut self, from: &RawPath, to: &RawPath, fate: Fate) -> Result<(), Unsaved> {
        let is_output = |folder: Arc<ToolFolder>| folder.kind == Generated::Output;
        if self.copies.existed(from) == Some(true) && self.places.holder(to).is_some_and(is_output)
        {
            return if self.copies.renew(to, fate) { Ok(()) } else { self.keep_ordinary(to, fate) };
        }
        self.note(to, fate)
    }

    fn note(&mut self, path: &RawPath, fate: Fate) -> Result<(), Unsaved> {
        if self.copies.renew(path, fate) {
            return Ok(());
        }
        let name = OsStr::from_bytes(path.name());
        // Only in a folder that the command made does a new marker count, or it could put any
        // folder out of undo's reach.
        if Generated::MARKERS.iter().any(|(marker, _)| name == *marker)
            && let Some(folder) =
                path.parent().filter(|folder| self.copies.existed(folder) == Some(false))
        {
            self.places.note_marker(&folder, path);
        }
        let Some(folder) = self.places.holder(path) else {
            return self.keep_ordinary(path, fate);
        };
        let is_named = self.named.iter().any(|named| path.is_within(named));
        let is_promised = is_named && self.is_named_on_card;
        match folder.kind {
            Generated::Output if is_promised => self.keep_ordinary(path, fate),
            // What a tool can make again is not worth a question.
            Generated::Output if is_named && self.copies.keep(path, fate, Need::Copy).is_ok() => {
                Ok(())
            }
            Generated::Output => self.announce(&folder.path, false, Record::Generated),
            Generated::Dependencies => self.keep_dependency(&folder.path, is_promised, path, fate),
        }
    }

    fn keep_ordinary(&mut self, path: &RawPath, fate: Fate) -> Result<(), Unsaved> {
        for other in database::files(path).iter().filter(|other| *other != path) {
            if !self.copies.renew(other, Fate::Survives) {
                self.copies.keep(other, Fate::Survives, self.need)?;
            }
        }
        self.copies.keep(path, fate, self.need)
    }

    /// Dependencies can be installed again, so a copy that fails is recorded and not asked about.
    fn keep_dependency(
        &mut self,
        folder: &RawPath,
        is_promised: bool,
        path: &RawPath,
        fate: Fate,
    ) -> Result<(), Unsaved> {
        self.announce(folder, is_promised, |folder| Record::Dependencies { folder, is_promised })?;
        if !self.lost.contains(folder) && self.copies.keep(path, fate, Need::Link).is_err() {
            let gap = Record::Gap(generated::lost_dependencies(folder));
            self.copies.append(&gap).map_err(|cause| Unsaved::new(path.as_path(), cause))?;
            self.lost.insert(folder.clone());
        }
        Ok(())
    }

    /// Writes the record of a tool's folder, once.
    fn announce(
        &mut self,
        folder: &RawPath,
        is_promised: bool,
        record: impl FnOnce(RawPath) -> Record,
    ) -> Result<(), Unsaved> {
        let key = (folder.clone(), is_promised);
        if !self.announced.contains(&key) {
            let noted = self.copies.append(&record(folder.clone()));
            noted.map_err(|cause| Unsaved::new(folder.as_path(), cause))?;
            self.announced.insert(key);
        }
        Ok(())
    }
}
