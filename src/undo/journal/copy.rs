//! Keeping one path's state in a journal, in the cheapest way that is safe.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::log::{AGAIN_SECONDS, Content, Log, Record, content_path, create_private};
use super::{Hasher, Unsaved};
use crate::undo::disk::{self, Entry};
use crate::undo::node::{FileState, Inode, Kind, Node};
use crate::undo::path::RawPath;
use crate::undo::walk::{ENTRY_BYTES, LISTING_BYTES_MAX};

/// Smaller files go into the log itself, so that one sync does for all.
const INLINE_BYTES_MAX: u64 = 64 << 10;

/// What is about to become of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// It lives on, under some name, and can be written to.
    Stays,
    /// It loses its name, so it can be kept by giving it another.
    Goes,
}

#[derive(Debug)]
pub(super) struct Copies {
    folder: PathBuf,
    log: Log,
    /// The bytes of content that there is still room for.
    room: u64,
    listing_bytes: u64,
    /// The paths that have a record, whether they existed, and the time of their last record.
    noted: HashMap<RawPath, (bool, i64), Hasher>,
    /// The files with several names that have been saved under one of them.
    shared: HashMap<Inode, Node, Hasher>,
    files: u64,
    /// The last file that was kept by a link, until it is known to have lost its own name.
    linked: Option<(RawPath, u64)>,
    is_closed: bool,
}

impl Copies {
    pub fn create(folder: &Path, budget: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        Ok(Self {
            folder: folder.to_owned(),
            log: Log::create(folder)?,
            room: budget,
            listing_bytes: 0,
            noted: HashMap::default(),
            shared: HashMap::default(),
            files: 0,
            linked: None,
            is_closed: false,
        })
    }

    /// Whether `path` has been saved. If so, this notes now and then that it is still being changed.
    pub fn renew(&mut self, path: &RawPath) -> bool {
        let Some((_, noted_at)) = self.noted.get_mut(path).filter(|_| !self.is_closed) else {
            return false;
        };
        let at_seconds = now_seconds();
        // Without this record, undo merely asks.
        if at_seconds - *noted_at >= AGAIN_SECONDS
            && self.log.append(&Record::Again { path: path.clone(), at_seconds }, &[]).is_ok()
        {
            *noted_at = at_seconds;
        }
        true
    }

    pub fn was_absent(&self, path: &RawPath) -> bool {
        self.noted.get(path).is_some_and(|(existed, _)| !existed)
    }

    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        self.log.append(record, &[])
    }

    pub fn close(&mut self) -> io::Result<()> {
        let separated = self.separate_linked().map_err(io::Error::other);
        self.is_closed = true;
        self.log.close().and(separated)
    }

    /// Writes the record of `path`. With `may_lose`, one whose content cannot be kept gets a
    /// record all the same.
    pub fn keep(&mut self, path: &RawPath, fate: Fate, may_lose: bool) -> Result<(), Unsaved> {
        let failed = |cause| Unsaved::new(path.as_path(), cause);
        if self.is_closed {
            return Err(failed(io::Error::other("the journal is closed")));
        }
        if self.listing_bytes > LISTING_BYTES_MAX && !may_lose {
            return Err(failed(io::ErrorKind::StorageFull.into()));
        }
        let mut before = match Entry::at(path).glance() {
            Err(cause) if cause.kind() == io::ErrorKind::NotADirectory => None,
            found => found.map_err(failed)?,
        };
        let mut bytes = Vec::new();
        let content = match before.as_mut().map(|node| self.content(path, node, fate, &mut bytes)) {
            Some(Ok(content)) => content,
            Some(Err(cause)) if !may_lose => return Err(failed(cause)),
            _ => {
                bytes.clear();
                Content::None
            }
        };
        let shared = before.clone().filter(|node| node.file().is_some_and(|file| file.links > 1));
        let existed = before.is_some();
        let at_seconds = now_seconds();
        let record = Record::Path { path: path.clone(), before, content, at_seconds };
        self.log.append(&record, &bytes).map_err(failed)?;
        self.listing_bytes += ENTRY_BYTES + path.as_bytes().len() as u64;
        self.noted.insert(path.clone(), (existed, at_seconds));
        self.shared.extend(shared.and_then(|node| Some((node.file()?.inode, node))));
        Ok(())
    }

    /// Keeps what `node` holds, in `bytes` if that is little, and completes the node.
    fn content(
        &mut self,
        path: &RawPath,
        node: &mut Node,
        fate: Fate,
        bytes: &mut Vec<u8>,
    ) -> io::Result<Content> {
        let entry = Entry::at(path);
        if node.is_folder() {
            node.attributes = entry.open_folder().map(disk::attributes).unwrap_or_default();
        }
        let Kind::File(state) = &mut node.kind else { return Ok(Content::None) };
        // It may have been written to under the other name since.
        if let Some(earlier) = self.shared.get(&state.inode) {
            node.clone_from(earlier);
            return Ok(Content::Earlier);
        }
        let room = self.room.checked_sub(state.size).ok_or(io::ErrorKind::StorageFull)?;
        let file = entry.open_file(state)?;
        node.attributes = disk::attributes(&file);
        let content = if state.size <= INLINE_BYTES_MAX {
            bytes.reserve(state.size as usize + 1);
            state.size = file.take(state.size).read_to_end(bytes)? as u64;
            Content::Follows
        } else {
            self.files += 1;
            self.keep_large(path, &file, state, fate)?;
            Content::File(self.files)
        };
        self.room = room;
        Ok(content)
    }

    fn keep_large(
        &mut self,
        path: &RawPath,
        file: &File,
        state: &FileState,
        fate: Fate,
    ) -> io::Result<()> {
        let kept = content_path(&self.folder, self.files);
        if fate == Fate::Goes && state.links == 1 && fs::hard_link(path.as_path(), &kept).is_ok() {
            self.linked = Some((path.clone(), self.files));
            return Ok(());
        }
        copy_to(file, state.size, &kept)
    }

    /// If the last removal failed, the journal's link and the project's file are still one, and a
    /// write would reach both. This gives the journal a file of its own.
    pub fn separate_linked(&mut self) -> Result<(), Unsaved> {
        let Some((path, number)) = self.linked.clone() else { return Ok(()) };
        let kept = content_path(&self.folder, number);
        let mut separate = || {
            let found = kept.metadata()?;
            if found.nlink() > 1 {
                let own = kept.with_extension("new");
                copy_to(&File::open(&kept)?, found.len(), &own)?;
                fs::rename(own, &kept)?;
                self.log.sync_soon(Some(number))?;
            }
            Ok(())
        };
        separate().map_err(|cause| Unsaved::new(path.as_path(), cause))?;
        self.linked = None;
        Ok(())
    }
}

/// Makes `to`, as a reflink where the file system has them, and otherwise with the same holes.
fn copy_to(mut from: &File, size: u64, to: &Path) -> io::Result<()> {
    let mut copy = create_private(to)?;
    let mut fill = || {
        let mut position = if rustix::fs::ioctl_ficlone(&copy, from).is_ok() { size } else { 0 };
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
    fill().inspect_err(|_| drop(fs::remove_file(to)))
}

fn now_seconds() -> i64 {
    chrono::Utc::now().timestamp()
}
