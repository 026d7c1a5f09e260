//! Keeping one path's state in a journal, in the cheapest way that is safe.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::Hasher;
use super::indexes::Indexes;
use super::log::{
    AGAIN_SECONDS, Content, LINKS, Log, Placed, Record, content_path, create_private, link_path,
};
use crate::platform::files::birth;
use crate::undo::disk::{self, Entry, SECOND};
use crate::undo::gap::Gap;
use crate::undo::node::{FileState, Inode, Kind, Node};
use crate::undo::path::RawPath;
use crate::undo::walk::{ENTRY_BYTES, LISTING_BYTES_MAX};

/// Smaller files go into the log itself, so that one sync does for all.
const INLINE_BYTES_MAX: u64 = 64 << 10;

/// What is about to become of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// Its content or its mode changes.
    Written,
    /// It lives on as it is, under this name or another.
    Survives,
    /// It loses its name.
    Removed,
}

/// What a path has to get.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// A record, and content that nothing can change any more.
    Copy,
    /// A record, even if its content cannot be kept.
    Record,
    /// A record and, as it is an installed dependency, a hard link if that will do.
    Link,
}

/// What a journal may still take.
#[derive(Debug)]
struct Room {
    content_bytes: u64,
    listing_bytes: u64,
}

/// A file with several names that has been saved under one of them.
#[derive(Debug)]
struct Shared {
    before: Node,
    names_saved: u64,
    /// The name under which the command writes to it, or else the first that was saved.
    name: RawPath,
    is_written: bool,
}

#[derive(Debug)]
pub(super) struct Copies {
    folder: PathBuf,
    log: Log,
    room: Room,
    /// Dependencies have room of their own, so that they never take that of a person's files.
    dependencies_room: Room,
    /// The paths that have a record, whether they existed, and the second of their last record.
    noted: HashMap<RawPath, (bool, i64), Hasher>,
    shared: HashMap<Inode, Shared, Hasher>,
    /// The paths that the command last changed by renaming a file there.
    placed: HashMap<RawPath, Placed, Hasher>,
    /// The old and the new name in the last of those renames, which may yet have failed.
    last_placed: Option<(RawPath, RawPath)>,
    indexes: Indexes,
    files: u64,
    /// The files that are kept by a hard link.
    linked: HashMap<Inode, Content, Hasher>,
    /// The last of those that is not a dependency, until it is known to have lost its own name.
    last_removed: Option<Inode>,
    is_closed: bool,
}

impl Copies {
    pub(super) fn create(folder: &Path, budget: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let room = || Room { content_bytes: budget, listing_bytes: LISTING_BYTES_MAX };
        Ok(Self {
            folder: folder.to_owned(),
            log: Log::create(folder)?,
            room: room(),
            dependencies_room: room(),
            noted: HashMap::default(),
            shared: HashMap::default(),
            placed: HashMap::default(),
            last_placed: None,
            indexes: Indexes::default(),
            files: 0,
            linked: HashMap::default(),
            last_removed: None,
            is_closed: false,
        })
    }

    /// Whether `path` has been saved. If so, this notes now and then that it is still being changed.
    pub(super) fn renew(&mut self, path: &RawPath, fate: Fate) -> bool {
        self.placed.remove(path);
        let Some((_, noted_at)) = self.noted.get_mut(path).filter(|_| !self.is_closed) else {
            return false;
        };
        // A write leaves its time on the file, but only a record can tell when a name went.
        let interval = if fate == Fate::Written { AGAIN_SECONDS } else { 1 };
        let at_seconds = disk::now() / SECOND;
        // Without this record, undo merely asks.
        if at_seconds - *noted_at >= interval
            && self.log.append(&Record::Again { path: path.clone(), at_seconds }, &[]).is_ok()
        {
            *noted_at = at_seconds;
        }
        true
    }

    /// The file `from` is about to be renamed to `to`.
    pub(super) fn note_placing(&mut self, from: &RawPath, to: &RawPath) {
        if let Some(file) =
            Entry::at(from).glance().ok().flatten().filter(|node| node.file().is_some())
        {
            let placed = Placed { file, born: birth(from.as_path()), at_nanoseconds: disk::now() };
            self.placed.insert(to.clone(), placed);
            self.last_placed = Some((from.clone(), to.clone()));
            if to.name() == b"index" && self.existed(to) == Some(true) {
                self.indexes.note_replacing(from, to);
            }
        }
    }

    /// Whether `path` was there before the command, if it has been saved.
    pub(crate) fn existed(&self, path: &RawPath) -> Option<bool> {
        self.noted.get(path).map(|(existed, _)| *existed)
    }

    pub(crate) fn has_link_to(&self, file: Inode) -> bool {
        self.linked.contains_key(&file)
    }

    pub(super) fn append(&mut self, record: &Record) -> io::Result<()> {
        self.log.append(record, &[])
    }

    /// `records` are the last before those of its own.
    pub(super) fn close(&mut self, mut records: impl Iterator<Item = Record>) -> io::Result<()> {
        let ended = self.check_last_change();
        let ended = ended.and_then(|()| records.try_for_each(|record| self.append(&record)));
        let ended = ended.and_then(|()| self.end());
        self.is_closed = true;
        self.log.close().and(ended)
    }

    fn end(&mut self) -> io::Result<()> {
        // Undo reaches a file's other names only by writing into it under the name that was saved.
        let out_of_reach = |(inode, shared): (Inode, Shared)| {
            let has_unsaved_names = shared.names_saved < shared.before.file()?.links;
            let is_left = shared.is_written && has_unsaved_names;
            Some(shared.name).filter(|path| is_left && inode_at(path) != Some(inode))
        };
        for path in std::mem::take(&mut self.shared).into_iter().filter_map(out_of_reach) {
            self.append(&Record::Gap(Gap::OtherNames(path)))?;
        }
        for (path, mut placed) in std::mem::take(&mut self.placed) {
            if path.name() == b"index" {
                let Some(file) = self.indexes.own_result(&path) else { continue };
                placed.file = file;
            }
            self.append(&Record::Left { path, placed })?;
        }
        self.append(&Record::Closed)
    }

    /// Writes the record of `path`.
    pub(super) fn keep(&mut self, path: &RawPath, fate: Fate, need: Need) -> io::Result<()> {
        if self.is_closed {
            return Err(io::Error::other("the journal is closed"));
        }
        let (listed, room) = (ENTRY_BYTES + path.as_bytes().len() as u64, self.room(need));
        if room.listing_bytes < listed && need != Need::Record {
            return Err(io::ErrorKind::StorageFull.into());
        }
        room.listing_bytes = room.listing_bytes.saturating_sub(listed);
        let mut before = match Entry::at(path).glance() {
            Err(cause) if cause.kind() == io::ErrorKind::NotADirectory => None,
            found => found?,
        };
        let mut bytes = Vec::new();
        let kept = before.as_mut().map(|node| self.content(path, node, fate, need, &mut bytes));
        let content = match kept {
            Some(Ok(content)) => content,
            Some(Err(cause)) if need != Need::Record => return Err(cause),
            _ => {
                bytes.clear();
                Content::None
            }
        };
        let shared = before.clone().filter(|node| node.file().is_some_and(|file| file.links > 1));
        let (existed, at_nanoseconds) = (before.is_some(), disk::now());
        let record = Record::Saved { path: path.clone(), before, content, at_nanoseconds };
        self.log.append(&record, &bytes)?;
        self.noted.insert(path.clone(), (existed, at_nanoseconds / SECOND));
        if let Some((inode, before)) = shared.and_then(|node| Some((node.file()?.inode, node))) {
            let first = Shared { before, names_saved: 0, name: path.clone(), is_written: false };
            let shared = self.shared.entry(inode).or_insert(first);
            shared.names_saved += 1;
            if fate == Fate::Written {
                (shared.name, shared.is_written) = (path.clone(), true);
            }
        }
        Ok(())
    }

    fn room(&mut self, need: Need) -> &mut Room {
        if need == Need::Link { &mut self.dependencies_room } else { &mut self.room }
    }

    /// Keeps what `node` holds, in `bytes` if that is little, and completes the node.
    fn content(
        &mut self,
        path: &RawPath,
        node: &mut Node,
        fate: Fate,
        need: Need,
        bytes: &mut Vec<u8>,
    ) -> io::Result<Content> {
        let entry = Entry::at(path);
        if node.is_folder() {
            node.attributes = entry.open_folder().map(disk::attributes).unwrap_or_default();
        }
        let Kind::File(state) = &mut node.kind else { return Ok(Content::None) };
        // It may have been written to under the other name since.
        if let Some(earlier) = self.shared.get(&state.inode) {
            node.clone_from(&earlier.before);
            return Ok(Content::Earlier);
        }
        if need == Need::Link && fate != Fate::Written && self.link_dependency(path, state) {
            return Ok(Content::Link(self.files));
        }
        let rest = self.room(need).content_bytes.checked_sub(state.size);
        let rest = rest.ok_or(io::ErrorKind::StorageFull)?;
        let file = entry.open_file(state)?;
        node.attributes = disk::attributes(&file);
        let content = if state.size <= INLINE_BYTES_MAX {
            bytes.reserve(state.size as usize + 1);
            state.size = file.take(state.size).read_to_end(bytes)? as u64;
            Content::Follows
        } else {
            self.keep_large(path, &file, state, fate)?
        };
        self.room(need).content_bytes = rest;
        Ok(content)
    }

    /// Keeps a file by a hard link, with no reading, and says whether it could. The file may have
    /// other names, as in pnpm's store, so a write through one of them has to show in its mtime.
    fn link_dependency(&mut self, path: &RawPath, state: &FileState) -> bool {
        if disk::joined(state.modified) >= disk::file_clock() {
            return false;
        }
        self.files += 1;
        let link = || fs::hard_link(path.as_path(), link_path(&self.folder, self.files));
        let linked = link().or_else(|cause| match cause.kind() {
            io::ErrorKind::NotFound => {
                DirBuilder::new().mode(0o700).create(self.folder.join(LINKS)).and_then(|()| link())
            }
            _ => Err(cause),
        });
        if linked.is_ok() {
            self.linked.insert(state.inode, Content::Link(self.files));
        }
        linked.is_ok()
    }

    fn keep_large(
        &mut self,
        path: &RawPath,
        file: &File,
        state: &mut FileState,
        fate: Fate,
    ) -> io::Result<Content> {
        self.files += 1;
        let (kept, content) = (content_path(&self.folder, self.files), Content::File(self.files));
        if fate == Fate::Removed && state.links == 1 && fs::hard_link(path.as_path(), &kept).is_ok()
        {
            self.linked.insert(state.inode, content);
            self.last_removed = Some(state.inode);
            // A process that has the file open can still write to it, and this tells if one did.
            state.digest = Some(disk::digest(file.take(state.size))?);
        } else {
            copy_to(file, state.size, &kept)?;
        }
        Ok(content)
    }

    /// Takes back what was assumed of the last change, if that has failed.
    pub(super) fn check_last_change(&mut self) -> io::Result<()> {
        if let Some((from, to)) = self.last_placed.take() {
            let placed = self.placed.get(&to).and_then(|placed| Some(placed.file.file()?.inode));
            if inode_at(&from) == placed {
                self.placed.remove(&to);
            }
        }
        // After a failed removal the journal's link and the project's file are still one, and a
        // write by anybody would reach both.
        self.last_removed.map_or(Ok(()), |inode| self.separate(inode))?;
        self.last_removed = None;
        Ok(())
    }

    /// Notes a write to the file at `path`, and keeps it from reaching the journal's link to that.
    pub(crate) fn prepare_write(&mut self, path: &RawPath) -> io::Result<()> {
        let has_any = !self.linked.is_empty() || !self.shared.is_empty();
        let inode = has_any.then(|| inode_at(path)).flatten();
        // It may have got this name by a move.
        if let Some(shared) = inode.and_then(|inode| self.shared.get_mut(&inode)) {
            shared.is_written = true;
        }
        inode.map_or(Ok(()), |inode| self.separate(inode))
    }

    /// If the journal has a link to a file with another name, puts a copy in its place.
    fn separate(&mut self, inode: Inode) -> io::Result<()> {
        let (kept, number) = match self.linked.get(&inode) {
            Some(&Content::File(number)) => (content_path(&self.folder, number), Some(number)),
            Some(&Content::Link(number)) => (link_path(&self.folder, number), None),
            _ => return Ok(()),
        };
        let found = kept.metadata()?;
        if found.nlink() > 1 {
            let own = kept.with_extension("new");
            let copy = copy_to(&File::open(&kept)?, found.len(), &own)?;
            copy.set_modified(found.modified()?)?;
            if number.is_none() {
                copy.sync_all()?;
            }
            fs::rename(own, &kept)?;
            self.log.sync_soon(number)?;
        }
        self.linked.remove(&inode);
        Ok(())
    }
}

fn inode_at(path: &RawPath) -> Option<Inode> {
    path.as_path().symlink_metadata().ok().map(|found| (found.dev(), found.ino()))
}

/// Makes `to`, as a reflink where the file system has them, and otherwise with the same holes.
fn copy_to(mut from: &File, size: u64, to: &Path) -> io::Result<File> {
    let mut copy = create_private(to)?;
    let mut fill = || {
        let mut position = if crate::platform::files::reflink(from, &copy) { size } else { 0 };
        while position < size {
            let (start, end) = disk::next_data(from, position, size);
            from.seek(SeekFrom::Start(start))?;
            copy.seek(SeekFrom::Start(start))?;
            if io::copy(&mut from.take(end - start), &mut copy)? < end - start {
                return Err(disk::changing());
            }
            position = end;
        }
        copy.set_len(size)
    };
    fill().inspect_err(|_| drop(fs::remove_file(to)))?;
    Ok(copy)
}
