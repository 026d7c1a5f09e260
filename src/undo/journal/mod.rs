//! Saving each path just before a confined command first changes it.
//!
//! The executor writes a journal with no help from the daemon, which takes it into the store when
//! the command has ended.

mod copy;
mod finished;
mod indexes;
mod log;
mod places;
mod plan;
mod take_in;

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use super::disk::{self, Entry};
use super::gap::Gap;
use super::generated;
use super::node::is_folder;
use super::path::RawPath;
use super::walk::{DEPTH_MAX, Extent, Roots};
use super::{clock, database};
use crate::approval::RequestId;
use crate::git::Tracked;
use crate::platform;
use crate::policy::Generated;
use copy::{Copies, Fate, Need};
use finished::{Alters, Finished};
use log::Record;
use places::Places;
pub use plan::JournalPlan;

/// Build output of up to this size moves back when the move that took it along is undone.
const MOVED_OUTPUT_BYTES_MAX: u64 = 32 << 20;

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

/// The state of every path that one command has changed, as it was before.
#[derive(Debug)]
pub struct Journal(Arc<Mutex<Open>>);

#[derive(Debug)]
struct Open {
    copies: Copies,
    finished: Finished,
    places: Places,
    /// What the command names, and what a card has said that undo would restore.
    named: Roots,
    promised: Roots,
    /// The tools' folders that have a record, and whether that says that a card promised them.
    announced: HashSet<(RawPath, bool), Hasher>,
    /// The folders of dependencies that have had a change with no copy.
    lost: HashSet<RawPath, Hasher>,
    /// The new names in the moves that have a record.
    moved_to: HashSet<RawPath, Hasher>,
    helpers: HashSet<Helper, Hasher>,
    /// The files that were read just before one was made, each with that one and its own size.
    copied: Vec<(RawPath, RawPath, u64)>,
    /// What the present change needs of a person's files.
    need: Need,
}

impl Journal {
    /// Starts the journal. It has no thread until its first record.
    pub fn open(plan: &JournalPlan) -> io::Result<Self> {
        let mut named = Roots::default();
        plan.named
            .iter()
            .filter_map(|path| RawPath::new(path))
            .for_each(|path| named.add(path, Extent::Below));
        Ok(Self(Arc::new(Mutex::new(Open {
            finished: Finished::default(),
            copies: Copies::create(&plan.folder, plan.budget)?,
            places: Places::around(plan::project_root(&plan.project)),
            promised: if plan.is_named_on_card { named.clone() } else { Roots::default() },
            named,
            announced: HashSet::default(),
            lost: HashSet::default(),
            moved_to: HashSet::default(),
            helpers: HashSet::default(),
            copied: Vec::new(),
            need: Need::Copy,
        }))))
    }

    /// Saves what `intent` would change, unless that was saved before. Call it just before the
    /// change. It does no harm if the change then fails. With no room, the error is `StorageFull`.
    pub fn save(&self, intent: Intent<'_>) -> io::Result<()> {
        self.change(|open| open.save(intent, Need::Copy))
    }

    /// Saves what it can for a change that a person has agreed to with no copy, and notes the rest.
    pub fn give_up(&self, intent: Intent<'_>) -> io::Result<()> {
        self.change(|open| open.save(intent, Need::Record))
    }

    /// The command has made the file at `path` where nothing is saved, and is about to move it in.
    pub(crate) fn note_own(&self, path: &Path) -> io::Result<()> {
        let born = RawPath::new(path).and_then(|path| generated::born(&path));
        let Some(at_nanoseconds) = born.map(|born| disk::nanoseconds(born) - 1) else {
            return Ok(());
        };
        let mut open = self.lock();
        if open.finished.began_at.is_some_and(|began_at| at_nanoseconds < began_at) {
            open.copies.append(&Record::Began { at_nanoseconds })?;
            open.finished.began_at = Some(at_nanoseconds);
        }
        Ok(())
    }

    /// The command has made `to` right after opening `from`, which has `size` bytes. If it is a copy
    /// and the original goes, undo must not remove it.
    pub(crate) fn note_copy(&self, from: &Path, to: &Path, size: u64) {
        let Some((from, to)) = RawPath::new(from).zip(RawPath::new(to)) else { return };
        let mut open = self.lock();
        if open.copies.existed(&to) == Some(false)
            && [&to, &from].into_iter().all(|path| open.places.holder(path).is_none())
        {
            open.copied.push((from, to, size));
        }
    }

    /// The command is about to change `path` in a way that needs no copy.
    pub(crate) fn touch(&self, path: &Path) {
        RawPath::new(path).inspect(|path| self.change(|open| open.finished.touch_attributes(path)));
    }

    /// Looks for the files that the command has finished with. A thread does so while there are any.
    pub fn look(&self) {
        finished::look(&self.0);
    }

    fn change<T>(&self, change: impl FnOnce(&mut Open) -> T) -> T {
        let mut open = self.lock();
        let result = change(&mut open);
        if open.finished.needs_look() && !open.finished.has_thread {
            let journal = Arc::downgrade(&self.0);
            let look_on = move || {
                std::thread::sleep(finished::LOOK_INTERVAL);
                let Some(journal) = journal.upgrade().map(Self) else { return false };
                journal.look();
                let finished = &mut journal.lock().finished;
                finished.has_thread = finished.needs_look();
                finished.has_thread
            };
            let thread = std::thread::Builder::new().spawn(move || while look_on() {});
            open.finished.has_thread = thread.is_ok();
        }
        result
    }

    /// A card of its own has said that undo would restore `path`, so that is saved wherever it lies.
    pub fn promise(&self, path: &Path) {
        RawPath::new(path)
            .into_iter()
            .for_each(|path| self.lock().promised.add(path, Extent::Below));
    }

    /// Records that the command is about to use `helper`.
    pub(crate) fn note_helper(&self, helper: Helper) -> io::Result<()> {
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
    pub(crate) fn has_link_to(&self, file: (u64, u64)) -> bool {
        self.lock().copies.has_link_to(file)
    }

    /// Syncs the journal and leaves it to the daemon. Nothing can be saved after this.
    pub fn close(&self) -> io::Result<()> {
        let mut open = self.lock();
        let finished = open.finished.take().map(|(path, placed)| Record::Finished { path, placed });
        let shared = std::mem::take(&mut open.finished.shared).into_iter().map(Record::Shared);
        let mut copied = std::mem::take(&mut open.copied);
        let tracked = Tracked::default();
        copied.retain(|(from, to, size)| {
            open.copies.existed(from).is_none()
                && to.as_path().symlink_metadata().is_ok_and(|now| now.len() == *size)
                && !tracked.includes(from.as_path())
        });
        let copied = copied.into_iter().map(|(from, to, _)| Record::Copied { from, to });
        open.copies.close(finished.chain(shared).chain(copied))
    }

    fn lock(&self) -> MutexGuard<'_, Open> {
        platform::lock(&self.0)
    }
}

impl Open {
    fn save(&mut self, intent: Intent<'_>, need: Need) -> io::Result<()> {
        let raw = |path| RawPath::new(path).ok_or(io::ErrorKind::InvalidInput);
        self.need = need;
        if self.finished.began_at.is_none() {
            let at_nanoseconds = disk::now();
            self.copies.append(&Record::Began { at_nanoseconds })?;
            clock::pass(at_nanoseconds);
            self.finished.began_at = Some(at_nanoseconds);
        }
        self.copies.check_last_change()?;
        match intent {
            Intent::Write(path) => {
                let path = raw(path)?;
                self.copies.prepare_write(&path)?;
                self.note(&path, Fate::Written)?;
                self.finished.expect(&path, &path, Alters::Content);
            }
            Intent::Remove(path) => {
                let path = raw(path)?;
                self.note(&path, Fate::Removed)?;
                self.finished.expect(&path, &path, Alters::Name);
            }
            // A write under the new name, which may be one that is never saved, reaches the old.
            Intent::Link { from, to } => {
                let (from, to) = (raw(from)?, raw(to)?);
                self.note_both_ends(&from, &to, Fate::Removed)?;
                // Perl keeps its backup so, and then replaces the first name.
                self.note_move(&from, &to)?;
                self.finished.expect(&from, &from, Alters::Nothing);
                if disk::is_gone(&to) {
                    self.finished.expect(&to, &from, Alters::Name);
                }
            }
            Intent::Rename { from, to, exchange } => {
                let (from, to) = (raw(from)?, raw(to)?);
                let displaced = if exchange { Fate::Survives } else { Fate::Removed };
                self.rename(&from, &to, displaced)?;
                match exchange {
                    true => self.rename(&to, &from, displaced)?,
                    false => self.finished.expect(&from, &from, Alters::Name),
                }
            }
        }
        Ok(())
    }

    fn rename(&mut self, from: &RawPath, to: &RawPath, displaced: Fate) -> io::Result<()> {
        self.moving(from, to, displaced, 0)?;
        if self.places.holder(to).is_none() {
            self.copies.note_placing(from, to);
        }
        self.note_move(from, to)
    }

    fn note_move(&mut self, from: &RawPath, to: &RawPath) -> io::Result<()> {
        let is_from_before = self.copies.existed(from) == Some(true)
            || from.ancestors().chain([from.clone()]).any(|path| self.moved_to.contains(&path));
        if is_from_before && self.places.holder(from).is_none() {
            self.copies.append(&Record::Moved { from: from.clone(), to: to.clone() })?;
            self.moved_to.insert(to.clone());
        }
        Ok(())
    }

    /// Saves `from` with all that it holds, and each place that something of it will take.
    /// `displaced` is the fate of what is in such a place now.
    fn moving(
        &mut self,
        from: &RawPath,
        to: &RawPath,
        displaced: Fate,
        depth: usize,
    ) -> io::Result<()> {
        self.note_both_ends(from, to, displaced)?;
        if !is_folder(Entry::at(from).glance()?.as_ref()) {
            return Ok(());
        }
        if !self.places.is_output(from) {
            self.places.note_move(from, to);
        } else if is_small(from) {
            [from, to].into_iter().for_each(|end| self.promised.add(end.clone(), Extent::Below));
        } else {
            self.places.carry_output(from, to);
        }
        let names = match Entry::at(from)
            .open_folder()
            .and_then(|folder| disk::names(&folder)?.collect())
        {
            Ok(names) if depth < DEPTH_MAX => names,
            _ if self.need == Need::Record => Vec::new(),
            Ok(_) => return Err(io::Error::other("its folders are nested too deeply")),
            Err(cause) => return Err(cause),
        };
        names.iter().try_for_each(|name: &Vec<u8>| {
            self.moving(&from.join(name), &to.join(name), displaced, depth + 1)
        })
    }

    /// Saves `from` and the place that it is about to take. Whatever is saved is followed into
    /// build output, and what was there before the command is followed out of it.
    fn note_both_ends(&mut self, from: &RawPath, to: &RawPath, displaced: Fate) -> io::Result<()> {
        let leaves_output = self.places.is_in_output(from) && !self.places.is_in_output(to);
        let is_older = |born| Some(disk::nanoseconds(born)) <= self.finished.began_at;
        if leaves_output && generated::born(from).is_some_and(is_older) {
            self.promised.add(from.clone(), Extent::Itself);
        }
        self.note(from, Fate::Survives)?;
        if let Some(existed) = self.copies.existed(from)
            && self.places.is_in_output(to)
        {
            let followed = if existed { &mut self.promised } else { &mut self.named };
            followed.add(to.clone(), Extent::Itself);
        }
        self.note(to, displaced)
    }

    fn note(&mut self, path: &RawPath, fate: Fate) -> io::Result<()> {
        if self.copies.renew(path, fate) {
            self.finished.touch(path);
            return Ok(());
        }
        self.places.read_index_before(path);
        let Some(folder) = self.places.holder(path) else {
            return self.keep_ordinary(path, fate);
        };
        let (is_named, is_promised) = (self.named.covers(path), self.promised.covers(path));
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

    fn keep_ordinary(&mut self, path: &RawPath, fate: Fate) -> io::Result<()> {
        for other in database::family(path).iter().filter(|other| *other != path) {
            if !self.copies.renew(other, Fate::Survives) {
                self.copies.keep(other, Fate::Survives, self.need)?;
            }
        }
        self.copies.keep(path, fate, self.need).inspect(|()| self.finished.add(path))
    }

    /// Dependencies can be installed again, so a copy that fails is recorded and not asked about.
    fn keep_dependency(
        &mut self,
        folder: &RawPath,
        is_promised: bool,
        path: &RawPath,
        fate: Fate,
    ) -> io::Result<()> {
        self.announce(folder, is_promised, |folder| Record::Dependencies { folder, is_promised })?;
        if !self.lost.contains(folder) && self.copies.keep(path, fate, Need::Link).is_err() {
            self.copies.append(&Record::Gap(generated::lost_dependencies(folder)))?;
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
    ) -> io::Result<()> {
        let key = (folder.clone(), is_promised);
        if !self.announced.contains(&key) {
            self.copies.append(&record(folder.clone()))?;
            self.announced.insert(key);
        }
        Ok(())
    }
}

fn is_small(output: &RawPath) -> bool {
    let entries = walkdir::WalkDir::new(output.as_path()).into_iter().flatten();
    let mut sizes = entries.filter_map(|entry| Some(entry.path().symlink_metadata().ok()?.len()));
    sizes.try_fold(MOVED_OUTPUT_BYTES_MAX, u64::checked_sub).is_some()
}
