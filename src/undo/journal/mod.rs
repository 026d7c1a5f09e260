//! Saving each path just before a confined command first changes it.
//!
//! The executor writes a journal with no help from the daemon, which takes it into the store when
//! the command has ended.

mod copy;
mod log;
mod take_in;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use serde::{Deserialize, Serialize};

use super::disk::{self, Entry};
use super::generated::{self, Generated, MARKERS};
use super::node::is_folder;
use super::path::RawPath;
use super::walk::DEPTH_MAX;
use crate::platform;
use copy::{Copies, Fate};
use log::Record;

type Hasher = foldhash::fast::RandomState;

/// Where a command's journal goes, and what it may hold.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalPlan {
    /// The journal's own folder, in the undo store.
    pub folder: PathBuf,
    /// The most bytes that it may take.
    pub budget: u64,
    /// The project, whose generated folders are left out.
    pub project: PathBuf,
    /// The paths that the command names, which are saved even in a generated folder.
    pub named: Vec<PathBuf>,
}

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
    /// Giving a file another name.
    Link {
        /// A name that it has.
        from: &'a Path,
        /// The new name.
        to: &'a Path,
    },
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
    /// What would be lost.
    pub fn path(&self) -> &Path {
        let (Self::NoRoom { path } | Self::Failed { path, .. }) = self;
        path
    }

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
    generated: Generated,
    named: Vec<RawPath>,
    /// For each folder that has been looked at, the generated folder that it is or lies in.
    folders: HashMap<RawPath, Option<RawPath>, Hasher>,
    /// The generated folders that have a record.
    left_out: HashSet<RawPath, Hasher>,
    /// Whether a person has agreed to the present change with no copy.
    is_agreed: bool,
}

impl Journal {
    /// Starts the journal. It has no thread until its first record.
    pub fn open(plan: &JournalPlan) -> io::Result<Self> {
        // A project that is `/` has no generated folder at its top.
        let project = RawPath::new(&plan.project).unwrap_or_else(|| RawPath::from_bytes(b""));
        Ok(Self(Mutex::new(Open {
            copies: Copies::create(&plan.folder, plan.budget)?,
            generated: Generated::in_project(project),
            named: plan.named.iter().filter_map(|path| RawPath::new(path)).collect(),
            folders: HashMap::default(),
            left_out: HashSet::default(),
            is_agreed: false,
        })))
    }

    /// Saves what `intent` would change, unless that was saved before. Call it just before the
    /// change. It does no harm if the change then fails.
    pub fn save(&self, intent: Intent<'_>) -> Result<(), Unsaved> {
        self.lock().save(intent, false)
    }

    /// Saves what it can for a change that a person has agreed to with no copy, and notes the rest.
    pub fn give_up(&self, intent: Intent<'_>) -> io::Result<()> {
        self.lock().save(intent, true).map_err(io::Error::other)
    }

    /// Whether `path` lies in a generated folder.
    pub fn is_generated(&self, path: &Path) -> bool {
        RawPath::new(path).is_some_and(|path| self.lock().generated_above(&path).is_some())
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
    fn save(&mut self, intent: Intent<'_>, is_agreed: bool) -> Result<(), Unsaved> {
        let raw = |path: &Path| {
            RawPath::new(path).ok_or_else(|| Unsaved::new(path, io::ErrorKind::InvalidInput.into()))
        };
        self.is_agreed = is_agreed;
        self.copies.separate_linked()?;
        match intent {
            Intent::Write(path) => self.note(&raw(path)?, Fate::Stays),
            Intent::Remove(path) => self.note(&raw(path)?, Fate::Goes),
            // A write under the new name, which may be one that is never saved, reaches the old.
            Intent::Link { from, to } => {
                self.note(&raw(from)?, Fate::Stays)?;
                self.note(&raw(to)?, Fate::Stays)
            }
            Intent::Rename { from, to, exchange } => {
                let (from, to) = (raw(from)?, raw(to)?);
                self.moving(&from, &to, 0)?;
                if exchange { self.moving(&to, &from, 0) } else { Ok(()) }
            }
        }
    }

    /// Saves `from` with all that it holds, and each place that something of it will take.
    fn moving(&mut self, from: &RawPath, to: &RawPath, depth: usize) -> Result<(), Unsaved> {
        let failed = |cause| Unsaved::new(from.as_path(), cause);
        let is_left_out = |open: &mut Self| {
            let both =
                [from, to].map(|path| open.generated_above(path).filter(|_| !open.is_named(path)));
            both.iter().all(Option::is_some)
        };
        if is_left_out(self) || !is_folder(Entry::at(from).glance().map_err(failed)?.as_ref()) {
            self.note(from, Fate::Stays)?;
            return self.note(to, Fate::Stays);
        }
        // A marker goes along with its folder.
        let arrives_generated = self.generated.includes(to, || generated::is_marked(from));
        if arrives_generated && self.generated_at(from).is_some() && !self.is_named(from) {
            self.folders.insert(to.clone(), Some(to.clone()));
            return [from, to].into_iter().try_for_each(|folder| self.leave_out(folder));
        }
        self.note(from, Fate::Stays)?;
        self.note(to, Fate::Stays)?;
        let names = match Entry::at(from)
            .open_folder()
            .and_then(|folder| disk::names(&folder)?.collect())
        {
            Ok(names) if depth < DEPTH_MAX => names,
            _ if self.is_agreed => Vec::new(),
            Ok(_) => return Err(failed(io::Error::other("its folders are nested too deeply"))),
            Err(cause) => return Err(failed(cause)),
        };
        names
            .iter()
            .try_for_each(|name: &Vec<u8>| self.moving(&from.join(name), &to.join(name), depth + 1))
    }

    fn note(&mut self, path: &RawPath, fate: Fate) -> Result<(), Unsaved> {
        if self.copies.renew(path) {
            return Ok(());
        }
        let generated = self.generated_above(path).or_else(|| self.marked_by(path));
        match generated {
            Some(folder) if !self.is_named(path) => self.leave_out(&folder),
            // What a tool can make again is not worth a question.
            Some(folder) => {
                self.copies.keep(path, fate, false).or_else(|_| self.leave_out(&folder))
            }
            None => self.copies.keep(path, fate, self.is_agreed),
        }
    }

    /// The folder that `path` marks as generated. Only one that the command made itself counts,
    /// or it could put any folder out of undo's reach.
    fn marked_by(&mut self, path: &RawPath) -> Option<RawPath> {
        let folder = MARKERS.contains(&path.name()).then(|| path.parent())??;
        if !self.copies.was_absent(&folder) || !self.generated.includes(&folder, || true) {
            return None;
        }
        self.folders.retain(|other, _| !other.is_within(&folder));
        self.folders.insert(folder.clone(), Some(folder.clone()));
        Some(folder)
    }

    fn leave_out(&mut self, folder: &RawPath) -> Result<(), Unsaved> {
        if !self.left_out.contains(folder) {
            let noted = self.copies.append(&Record::Generated(folder.clone()));
            noted.map_err(|cause| Unsaved::new(folder.as_path(), cause))?;
            self.left_out.insert(folder.clone());
        }
        Ok(())
    }

    /// Whether the command names `path`, or a folder above it that is itself generated.
    fn is_named(&mut self, path: &RawPath) -> bool {
        let above: Vec<_> =
            self.named.iter().filter(|named| path.is_within(named)).cloned().collect();
        above.iter().any(|named| self.generated_at(named).is_some())
    }

    fn generated_above(&mut self, path: &RawPath) -> Option<RawPath> {
        let folder = &path.as_bytes()[..path.as_bytes().len() - path.name().len() - 1];
        match self.folders.get(folder) {
            Some(known) => known.clone(),
            None => self.generated_at(&path.parent()?),
        }
    }

    fn generated_at(&mut self, folder: &RawPath) -> Option<RawPath> {
        if let Some(known) = self.folders.get(folder) {
            return known.clone();
        }
        let found = self.generated_above(folder).or_else(|| {
            self.generated.includes(folder, || generated::is_marked(folder)).then(|| folder.clone())
        });
        self.folders.insert(folder.clone(), found.clone());
        found
    }
}
