//! Writing one snapshot, and the objects that it needs, within the cap.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::SystemTime;

use serde::Serialize;
use tempfile::NamedTempFile;

use super::index::room;
use super::shelf::{Shelf, Source};
use super::snapshot::{Content, Header, Name, Role, Snapshot};
use super::{Store, sync_folder};
use crate::approval::RequestId;
use crate::undo::node::Digest;
use crate::undo::path::RawPath;
use crate::undo::{Error, Result, disk};

/// The start of the name of a file that is not complete.
pub(super) const PARTIAL_PREFIX: &str = "partial-";
/// Smaller files share an object, so that thousands of them take few syncs.
const BUNDLED_BYTES_MAX: u64 = 256 << 10;
const BUNDLE_BYTES_MEAN: u64 = 1 << 20;
const BUNDLE_BYTES_MAX: usize = 4 << 20;
/// A last bundle of at most this size stays in the snapshot file.
const TAIL_BYTES_MAX: usize = 32 << 10;
/// How often a large file is read before it counts as changing all the time.
const READS_MAX: usize = 3;

/// A snapshot in the making. Dropping it leaves nothing behind.
pub(in crate::undo) struct Writer<'a> {
    store: &'a Store,
    objects: Vec<Digest>,
    positions: HashMap<Digest, u32>,
    contents: Vec<Content>,
    known: HashSet<Digest>,
    bundle: Vec<u8>,
    bundled: Vec<Content>,
    /// Room that was promised for the file being written.
    reserved: u64,
}

impl<'a> Writer<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self {
            store,
            objects: Vec::new(),
            positions: HashMap::new(),
            contents: Vec::new(),
            known: HashSet::new(),
            bundle: Vec::new(),
            bundled: Vec::new(),
            reserved: 0,
        }
    }

    /// Takes in the first `size` bytes of `file`, and gives their digest and how many there were.
    pub fn add_file(
        &mut self,
        path: &RawPath,
        mut file: &File,
        size: u64,
    ) -> Result<(Digest, u64)> {
        let unreadable = |cause| Error::unreadable(path, &cause);
        if size <= BUNDLED_BYTES_MAX {
            let mut bytes = Vec::with_capacity(size as usize);
            file.take(size).read_to_end(&mut bytes).map_err(unreadable)?;
            return Ok((self.add_bytes(&bytes)?, bytes.len() as u64));
        }
        for _ in 0..READS_MAX {
            // Hashing first means that content which is there already evicts nothing.
            file.rewind().map_err(unreadable)?;
            let digest = disk::digest(file.take(size)).map_err(unreadable)?;
            let size = file.stream_position().map_err(unreadable)?;
            file.rewind().map_err(unreadable)?;
            if let Some(object) = self.add_object(digest, size, file.take(size))? {
                self.note(Content { digest, size, object: Some(object), offset: 0 });
                return Ok((digest, size));
            }
        }
        Err(unreadable(disk::changing()))
    }

    /// Keeps content that another snapshot has, for as long as this one lasts.
    pub fn add_shelved(&mut self, shelf: &Shelf, digest: &Digest) -> Result<()> {
        let spot = shelf.spot(digest).ok_or(Error::Missing)?;
        match &spot.source {
            Source::Tail(_) => {
                let mut bytes = Vec::new();
                shelf.open(digest)?.read_to_end(&mut bytes)?;
                self.add_bytes(&bytes)?;
            }
            Source::Object(object) => {
                let object = Some(self.share(object)?.ok_or(Error::Missing)?);
                self.note(Content {
                    digest: *digest,
                    size: spot.size,
                    object,
                    offset: spot.offset,
                });
            }
        }
        Ok(())
    }

    fn note(&mut self, content: Content) {
        if self.known.insert(content.digest) {
            self.contents.push(content);
        }
    }

    fn add_bytes(&mut self, bytes: &[u8]) -> Result<Digest> {
        let digest: Digest = blake3::hash(bytes).into();
        if !self.known.insert(digest) {
            return Ok(digest);
        }
        let size = bytes.len() as u64;
        self.bundled.push(Content { digest, size, object: None, offset: self.bundle.len() as u64 });
        self.bundle.extend(bytes);
        // The content decides where a bundle ends, so a tree that is saved again gives the same
        // bundles but for those around a change.
        let lot = u64::from(u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]]));
        if lot % BUNDLE_BYTES_MEAN < size || self.bundle.len() >= BUNDLE_BYTES_MAX {
            self.close_bundle()?;
        }
        Ok(digest)
    }

    fn close_bundle(&mut self) -> Result<()> {
        let bundle = std::mem::take(&mut self.bundle);
        let object =
            self.add_object(blake3::hash(&bundle).into(), bundle.len() as u64, &bundle[..])?;
        self.contents.extend(self.bundled.drain(..).map(|content| Content { object, ..content }));
        Ok(())
    }

    /// The object's position in this snapshot, if the store has it.
    fn share(&mut self, digest: &Digest) -> Result<Option<u32>> {
        if let Some(position) = self.positions.get(digest) {
            return Ok(Some(*position));
        }
        Ok(self.store.index()?.share(digest).then(|| self.take_up(*digest)))
    }

    fn take_up(&mut self, digest: Digest) -> u32 {
        self.objects.push(digest);
        *self.positions.entry(digest).or_insert(self.objects.len() as u32 - 1)
    }

    /// The position of the object with these bytes, or `None` if they do not have this digest.
    fn add_object(&mut self, digest: Digest, size: u64, bytes: impl Read) -> Result<Option<u32>> {
        let path = self.store.folder.object(&digest);
        // A new copy must not rest on an old one that has been lost or damaged since.
        if let Some(position) = self.share(&digest)?
            && File::open(&path).and_then(disk::digest).is_ok_and(|found| found == digest)
        {
            return Ok(Some(position));
        }
        let mut partial = self.begin(&self.store.folder.objects(), size)?;
        if disk::copy(bytes, partial.as_file_mut())? != digest {
            return Ok(None);
        }
        partial.as_file().sync_all()?;
        let mut index = self.store.index()?;
        partial.persist(&path).map_err(|failed| failed.error)?;
        index.add_object(digest, std::mem::take(&mut self.reserved));
        Ok(Some(self.take_up(digest)))
    }

    /// A private file in `folder`, with room made for `size` bytes.
    fn begin(&mut self, folder: &Path, size: u64) -> Result<NamedTempFile> {
        let mut index = self.store.index()?;
        index.unreserve(std::mem::take(&mut self.reserved));
        index.reserve(room(size), self.store.config().max_total)?;
        self.reserved = room(size);
        drop(index);
        let create = || NamedTempFile::with_prefix_in(PARTIAL_PREFIX, folder);
        match create() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                self.store.create()?;
                Ok(create()?)
            }
            created => Ok(created?),
        }
    }

    /// Puts the snapshot in place, durably. Only the state after an action is not synced: without
    /// it, undo merely has to ask.
    pub fn commit(
        mut self,
        name: Name,
        requests: Vec<RequestId>,
        body: &impl Serialize,
    ) -> Result<()> {
        if self.bundle.len() > TAIL_BYTES_MAX {
            self.close_bundle()?;
        }
        if !self.objects.is_empty() {
            sync_folder(&self.store.folder.objects())?;
        }
        self.contents.append(&mut self.bundled);
        let snapshot = Snapshot {
            header: Header { objects: self.objects.clone(), requests },
            contents: std::mem::take(&mut self.contents),
            body,
            tail: std::mem::take(&mut self.bundle),
        };
        let bytes = snapshot.encode()?;
        let folder = self.store.folder.snapshots();
        let mut partial = self.begin(&folder, bytes.len() as u64)?;
        partial.write_all(&bytes)?;
        let mut index = self.store.index()?;
        index.remove_snapshot(name)?;
        // The checksum tells a torn file, so the name can come first and share the content's sync.
        let file =
            partial.persist(self.store.folder.snapshot(name)).map_err(|failed| failed.error)?;
        index.add_snapshot(
            name,
            SystemTime::now(),
            std::mem::take(&mut self.reserved),
            snapshot.header,
        );
        self.objects.clear();
        drop(index);
        if name.role != Role::After
            && let Err(cause) = file.sync_all().and_then(|()| sync_folder(&folder))
        {
            self.store.index()?.remove_snapshot(name)?;
            return Err(cause.into());
        }
        Ok(())
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        if let Ok(mut index) = self.store.index() {
            index.unreserve(self.reserved);
            // An object that cannot be removed stays counted, and goes at the next start.
            let _ = index.release(&self.objects);
        }
    }
}
