//! Finding saved content by its digest.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::Store;
use super::index::Folder;
use super::snapshot::{Content, HOLE, Name, Notes, Snapshot};
use crate::undo::node::Digest;
use crate::undo::{Error, Result, disk};

#[derive(Debug, Clone)]
pub(super) enum Source {
    Object(Digest),
    Tail(Arc<[u8]>),
    /// Zeros that take no room.
    Hole,
}

/// A stretch of a file's content.
#[derive(Debug, Clone)]
pub(super) struct Piece {
    pub source: Source,
    pub offset: u64,
    pub size: u64,
}

/// The content of the snapshots that were read through it.
#[derive(Debug, Clone)]
pub(in crate::undo) struct Lookup {
    folder: Folder,
    contents: HashMap<Digest, Arc<[Piece]>, foldhash::fast::RandomState>,
}

impl Lookup {
    pub(crate) fn new(store: &Store) -> Self {
        Self::in_folder(&store.folder)
    }

    pub(super) fn in_folder(folder: &Folder) -> Self {
        Self { folder: folder.clone(), contents: HashMap::default() }
    }

    /// Reads a snapshot, and takes in its content.
    pub(crate) fn read<T: DeserializeOwned>(&mut self, name: Name) -> Result<T> {
        Ok(self.read_with_notes(name)?.0)
    }

    pub(crate) fn read_with_notes<T: DeserializeOwned>(
        &mut self,
        name: Name,
    ) -> Result<(T, Notes)> {
        let snapshot = Snapshot::decode(&read_all(&self.folder.snapshot(name))?)?;
        self.take_in(&snapshot.header.objects, &snapshot.contents, snapshot.tail)?;
        Ok((snapshot.body, snapshot.notes))
    }

    /// Reads a snapshot that is stored as an object. It also gives the objects that this needs.
    pub(crate) fn read_object<T: DeserializeOwned>(
        &mut self,
        object: &Digest,
    ) -> Result<(T, Vec<Digest>)> {
        let snapshot = Snapshot::decode(&read_all(&self.folder.object(object))?)?;
        self.take_in(&snapshot.header.objects, &snapshot.contents, snapshot.tail)?;
        Ok((snapshot.body, snapshot.header.objects))
    }

    pub(super) fn take_in(
        &mut self,
        objects: &[Digest],
        contents: &[Content],
        tail: Vec<u8>,
    ) -> Result<()> {
        let tail: Arc<[u8]> = tail.into();
        let piece = |content: &Content| {
            let source = match content.object {
                Some(at) => Source::Object(*objects.get(at as usize)?),
                None if content.offset == HOLE => Source::Hole,
                None => Source::Tail(tail.clone()),
            };
            Some(Piece { source, offset: content.offset, size: content.size })
        };
        for run in contents.chunk_by(|one, next| one.digest == next.digest) {
            let pieces = run.iter().map(piece).collect::<Option<_>>().ok_or(Error::Missing)?;
            self.contents.entry(run[0].digest).or_insert(pieces);
        }
        Ok(())
    }

    pub(crate) fn has(&self, digest: &Digest) -> bool {
        self.contents.contains_key(digest)
    }

    pub(super) fn pieces(&self, digest: &Digest) -> Result<&Arc<[Piece]>> {
        self.contents.get(digest).ok_or(Error::Missing)
    }

    /// The bytes that are stored for `digest`, unchecked.
    pub(crate) fn open(&self, digest: Digest) -> Result<impl Read + '_> {
        Ok(Joined { lookup: self, rest: self.pieces(&digest)?, current: Box::new(io::empty()) })
    }

    fn open_piece(&self, piece: &Piece) -> io::Result<Box<dyn Read>> {
        Ok(match &piece.source {
            Source::Hole => Box::new(io::repeat(0).take(piece.size)),
            Source::Tail(tail) => {
                let mut cursor = Cursor::new(tail.clone());
                cursor.set_position(piece.offset);
                Box::new(cursor.take(piece.size))
            }
            Source::Object(object) => {
                let mut file = File::open(self.folder.object(object))?;
                file.seek(SeekFrom::Start(piece.offset))?;
                Box::new(file.take(piece.size))
            }
        })
    }

    /// The content with this digest, checked.
    pub(crate) fn bytes(&self, digest: &Digest) -> Result<Vec<u8>> {
        let size: u64 = self.pieces(digest)?.iter().map(|piece| piece.size).sum();
        let mut bytes = Vec::with_capacity(size.min(1 << 20) as usize + 1);
        self.open(*digest)?.read_to_end(&mut bytes).map_err(missing)?;
        if blake3::hash(&bytes) == *digest { Ok(bytes) } else { Err(Error::Missing) }
    }

    /// Writes the content with this digest from the start of `file`, and fails if it turns out to
    /// have another. `hole` is given each stretch that is left out, by its start and size.
    pub(crate) fn write_to(
        &self,
        digest: &Digest,
        mut file: &File,
        mut hole: impl FnMut(u64, u64) -> io::Result<()>,
    ) -> Result<()> {
        let (mut hasher, mut position) = (blake3::Hasher::new(), 0);
        for piece in self.pieces(digest)?.iter() {
            let bytes = self.open_piece(piece).map_err(missing)?;
            if let Source::Hole = piece.source {
                disk::copy(bytes, &mut io::sink(), &mut hasher)?;
                hole(position, piece.size)?;
                file.seek(SeekFrom::Start(position + piece.size))?;
            } else {
                disk::copy(bytes, &mut file, &mut hasher)?;
            }
            position += piece.size;
        }
        file.flush()?;
        if hasher.finalize() == *digest { Ok(()) } else { Err(Error::Missing) }
    }

    /// The start and the size of each stretch of the content that is no hole.
    pub(crate) fn data_ranges(&self, digest: &Digest) -> Result<Vec<(u64, u64)>> {
        let mut position = 0;
        let ranges = self.pieces(digest)?.iter().filter_map(|piece| {
            position += piece.size;
            let is_data = piece.size > 0 && !matches!(piece.source, Source::Hole);
            is_data.then_some((position - piece.size, piece.size))
        });
        Ok(ranges.collect())
    }

    /// Fails unless the content is there and whole.
    pub(crate) fn check(&self, digest: &Digest) -> Result<()> {
        let found = disk::digest(self.open(*digest)?).map_err(missing)?;
        if found == *digest { Ok(()) } else { Err(Error::Missing) }
    }

    /// Like [`check`](Self::check), for one of many contents. `objects` remembers which objects
    /// are whole, so that one that holds a thousand files is read once.
    pub(crate) fn check_among(
        &self,
        digest: &Digest,
        objects: &mut HashMap<Digest, bool>,
    ) -> Result<()> {
        let is_whole = |piece: &Piece| match &piece.source {
            Source::Object(object) => {
                *objects.entry(*object).or_insert_with(|| self.folder.has_whole(object))
            }
            Source::Tail(_) | Source::Hole => true,
        };
        // Damage to one file of an object can spare the others.
        if self.pieces(digest)?.iter().all(is_whole) { Ok(()) } else { self.check(digest) }
    }

    pub(super) fn check_all(&self) -> Result<()> {
        self.contents.keys().try_for_each(|digest| self.check(digest))
    }
}

/// The pieces of one content, end to end.
struct Joined<'a> {
    lookup: &'a Lookup,
    rest: &'a [Piece],
    current: Box<dyn Read>,
}

impl Read for Joined<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match (self.current.read(buffer)?, self.rest.split_first()) {
                (0, Some((next, rest))) if !buffer.is_empty() => {
                    (self.current, self.rest) = (self.lookup.open_piece(next)?, rest);
                }
                (length, _) => return Ok(length),
            }
        }
    }
}

fn read_all(path: &std::path::Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(missing)
}

fn missing(cause: io::Error) -> Error {
    if cause.kind() == io::ErrorKind::NotFound { Error::Missing } else { cause.into() }
}
