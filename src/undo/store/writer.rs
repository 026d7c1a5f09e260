//! Writing one snapshot, and the objects that it needs, within the cap.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::SystemTime;

use fastcdc::v2020::StreamCDC;
use serde::Serialize;
use tempfile::NamedTempFile;

use super::index::{Limit, room};
use super::lookup::{Lookup, Source};
use super::snapshot::{Content, HOLE, Header, Name, Notes, Snapshot};
use super::{Store, sync_folder};
use crate::approval::RequestId;
use crate::undo::clock;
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
/// A file that is larger than one chunk is cut where its content says, so that a change to one
/// part of it leaves the other chunks as they are.
const CHUNK_BYTES_MIN: usize = 128 << 10;
const CHUNK_BYTES_MEAN: usize = 512 << 10;
const CHUNK_BYTES_MAX: usize = 1 << 20;

/// A snapshot in the making. Dropping it leaves nothing behind.
pub(in crate::undo) struct Writer<'a> {
    store: &'a Store,
    limit: Limit,
    objects: Vec<Digest>,
    positions: HashMap<Digest, u32>,
    /// The objects that were written or found whole.
    checked: HashSet<Digest>,
    contents: Vec<Content>,
    known: HashSet<Digest>,
    bundle: Vec<u8>,
    bundled: Vec<Content>,
    /// Room that was promised for the file being written.
    reserved: u64,
    /// What goes into the snapshot beside its body.
    pub notes: Notes,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(store: &'a Store, limit: Limit) -> Self {
        Self {
            store,
            limit,
            objects: Vec::new(),
            positions: HashMap::new(),
            checked: HashSet::new(),
            contents: Vec::new(),
            known: HashSet::new(),
            bundle: Vec::new(),
            bundled: Vec::new(),
            reserved: 0,
            notes: Notes::default(),
        }
    }

    /// Takes in the first `size` bytes of `file`, and gives their digest and how many there were.
    pub(crate) fn add_file(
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
        let (mut hasher, mut pieces) = (blake3::Hasher::new(), Vec::new());
        while hasher.count() < size {
            let (start, end) = disk::next_data(file, hasher.count(), size);
            let hole = start - hasher.count();
            if hole > 0 {
                disk::copy(io::repeat(0).take(hole), &mut io::sink(), &mut hasher)?;
                pieces.push((None, HOLE, hole));
            }
            file.seek(SeekFrom::Start(start)).map_err(unreadable)?;
            for chunk in chunks(file, end - start) {
                let chunk = chunk.map_err(unreadable)?;
                hasher.update(&chunk);
                pieces.push((Some(self.add_object(&chunk)?), 0, chunk.len() as u64));
            }
            if hasher.count() < end {
                return Err(unreadable(disk::changing()));
            }
        }
        let digest = hasher.finalize().into();
        if self.known.insert(digest) {
            let content = |(object, offset, size)| Content { digest, size, object, offset };
            self.contents.extend(pieces.into_iter().map(content));
        }
        Ok((digest, size))
    }

    /// Keeps content that another snapshot has, by sharing the objects that it lies in.
    pub(crate) fn share_from(&mut self, lookup: &Lookup, digest: &Digest) -> Result<()> {
        let pieces = lookup.pieces(digest)?;
        if self.known.contains(digest) {
            return Ok(());
        }
        let mut contents = Vec::new();
        for piece in pieces.iter() {
            let object = match &piece.source {
                Source::Tail(_) => return self.add_bytes(&lookup.bytes(digest)?).map(drop),
                Source::Object(object) => Some(self.share(object)?.ok_or(Error::Missing)?),
                Source::Hole => None,
            };
            contents.push(Content {
                digest: *digest,
                size: piece.size,
                object,
                offset: piece.offset,
            });
        }
        self.known.insert(*digest);
        self.contents.extend(contents);
        Ok(())
    }

    /// Like [`share_from`](Self::share_from), but keeps no other file that shares an object with it.
    pub(crate) fn copy_from(&mut self, lookup: &Lookup, digest: &Digest) -> Result<()> {
        match &lookup.pieces(digest)?[..] {
            [only] if only.size <= BUNDLED_BYTES_MAX && !self.known.contains(digest) => {
                self.add_bytes(&lookup.bytes(digest)?).map(drop)
            }
            _ => self.share_from(lookup, digest),
        }
    }

    /// Keeps an object for as long as this snapshot lasts.
    pub(crate) fn hold(&mut self, object: &Digest) -> Result<()> {
        let is_there = self.share(object)?.is_some() && self.store.folder.object(object).exists();
        if is_there { Ok(()) } else { Err(Error::Missing) }
    }

    /// Takes in a small file's content.
    pub(crate) fn add_bytes(&mut self, bytes: &[u8]) -> Result<Digest> {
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
        let object = self.add_object(&bundle).inspect_err(|_| self.bundle.clone_from(&bundle))?;
        let placed =
            self.bundled.drain(..).map(|content| Content { object: Some(object), ..content });
        self.contents.extend(placed);
        Ok(())
    }

    /// The object's position in this snapshot, if the store has it.
    fn share(&mut self, digest: &Digest) -> Result<Option<u32>> {
        if let Some(position) = self.positions.get(digest) {
            return Ok(Some(*position));
        }
        let is_shared = self.store.index()?.share(digest);
        Ok(is_shared.then(|| self.take_up(*digest)))
    }

    fn take_up(&mut self, digest: Digest) -> u32 {
        self.objects.push(digest);
        *self.positions.entry(digest).or_insert(self.objects.len() as u32 - 1)
    }

    /// The position of the object with these bytes.
    fn add_object(&mut self, bytes: &[u8]) -> Result<u32> {
        let digest: Digest = blake3::hash(bytes).into();
        // A new copy must not rest on an old one that has been lost or damaged since.
        if let Some(position) = self.share(&digest)?
            && (self.checked.contains(&digest) || self.store.folder.has_whole(&digest))
        {
            self.checked.insert(digest);
            return Ok(position);
        }
        let mut partial = self.begin(&self.store.folder.objects(), bytes.len() as u64)?;
        partial.write_all(bytes)?;
        let mut index = self.store.index()?;
        partial.persist(self.store.folder.object(&digest)).map_err(|failed| failed.error)?;
        index.add_object(digest, std::mem::take(&mut self.reserved));
        self.checked.insert(digest);
        Ok(self.take_up(digest))
    }

    /// A private file in `folder`, with room made for `size` bytes.
    fn begin(&mut self, folder: &Path, size: u64) -> Result<NamedTempFile> {
        let mut index = self.store.index()?;
        index.unreserve(std::mem::take(&mut self.reserved));
        index.reserve(room(size), self.store.config().max_total, self.limit)?;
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

    /// The snapshot of all that was taken in since the last call, and a way to find that content.
    fn encode(&mut self, requests: Vec<RequestId>, body: &impl Serialize) -> Result<Encoded> {
        if self.bundle.len() > TAIL_BYTES_MAX {
            self.close_bundle()?;
        }
        self.contents.append(&mut self.bundled);
        self.known.clear();
        let snapshot = Snapshot {
            header: Header { objects: self.objects.clone(), requests },
            contents: std::mem::take(&mut self.contents),
            body,
            notes: self.notes.clone(),
            tail: std::mem::take(&mut self.bundle),
        };
        let (bytes, mut lookup) = (snapshot.encode()?, Lookup::new(self.store));
        lookup.take_in(&snapshot.header.objects, &snapshot.contents, snapshot.tail)?;
        Ok(Encoded { bytes, header: snapshot.header, lookup })
    }

    /// Stores `body` and the content so far as an object, which many snapshots can then share. It
    /// gives that object, those that it needs, and a way to find the content.
    pub(crate) fn seal(&mut self, body: &impl Serialize) -> Result<(Digest, Vec<Digest>, Lookup)> {
        let Encoded { bytes, header, lookup } = self.encode(Vec::new(), body)?;
        let position = self.add_object(&bytes)?;
        Ok((self.objects[position as usize], header.objects, lookup))
    }

    /// Puts the snapshot in place, durably if its role asks for that, and gives a way to find its
    /// content. Whatever is written after this has a later time than the `began_at` of its notes.
    pub(crate) fn commit(
        mut self,
        name: Name,
        requests: Vec<RequestId>,
        body: &impl Serialize,
    ) -> Result<Lookup> {
        let began_at = self.notes.began_at;
        let Encoded { bytes, header, lookup } = self.encode(requests, body)?;
        if name.role.is_synced() {
            self.sync_objects()?;
        }
        let folder = self.store.folder.snapshots();
        let mut partial = self.begin(&folder, bytes.len() as u64)?;
        partial.write_all(&bytes)?;
        let mut index = self.store.index()?;
        // The checksum tells a torn file, so the name can come first and share the content's sync.
        let file =
            partial.persist(self.store.folder.snapshot(name)).map_err(|failed| failed.error)?;
        self.objects.clear();
        index.replace_snapshot(
            name,
            SystemTime::now(),
            std::mem::take(&mut self.reserved),
            header,
        )?;
        drop(index);
        if name.role.is_synced()
            && let Err(cause) = file.sync_all().and_then(|()| sync_folder(&folder))
        {
            self.store.index()?.remove_snapshot(name)?;
            return Err(cause.into());
        }
        // By now, the sync has taken up some of the wait.
        began_at.into_iter().for_each(clock::pass);
        Ok(lookup)
    }

    /// Makes the objects durable, whoever wrote them.
    fn sync_objects(&self) -> Result<()> {
        let unsynced = self.store.index()?.unsynced(&self.objects);
        for object in &unsynced {
            File::open(self.store.folder.object(object))?.sync_all()?;
        }
        if !unsynced.is_empty() {
            sync_folder(&self.store.folder.objects())?;
            self.store.index()?.mark_synced(&unsynced);
        }
        Ok(())
    }
}

struct Encoded {
    bytes: Vec<u8>,
    header: Header,
    lookup: Lookup,
}

/// The next `size` bytes of `file`, in chunks.
fn chunks(file: &File, size: u64) -> Box<dyn Iterator<Item = io::Result<Vec<u8>>> + '_> {
    let mut source = file.take(size);
    if size > CHUNK_BYTES_MAX as u64 {
        let cut = StreamCDC::new(source, CHUNK_BYTES_MIN, CHUNK_BYTES_MEAN, CHUNK_BYTES_MAX);
        return Box::new(cut.map(|chunk| Ok(chunk?.data)));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    let whole = source.read_to_end(&mut bytes).map(|_| bytes);
    Box::new((size > 0).then_some(whole).into_iter())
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
