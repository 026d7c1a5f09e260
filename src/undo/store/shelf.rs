//! Finding saved content by its digest.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::Store;
use super::index::{Folder, room};
use super::snapshot::{Name, Snapshot};
use crate::undo::node::Digest;
use crate::undo::{Error, Result, disk};

#[derive(Debug, Clone)]
pub(super) enum Source {
    Object(Digest),
    Tail(Arc<[u8]>),
}

#[derive(Debug, Clone)]
pub(super) struct Spot {
    pub source: Source,
    pub offset: u64,
    pub size: u64,
}

/// The content of the snapshots that were read through it.
#[derive(Debug)]
pub(in crate::undo) struct Shelf {
    folder: Folder,
    spots: HashMap<Digest, Spot>,
}

impl Shelf {
    pub fn new(store: &Store) -> Self {
        Self { folder: store.folder.clone(), spots: HashMap::new() }
    }

    /// Reads a snapshot, and takes in its content.
    pub fn read<T: DeserializeOwned>(&mut self, name: Name) -> Result<T> {
        let bytes = match std::fs::read(self.folder.snapshot(name)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Err(Error::Missing),
            bytes => bytes?,
        };
        let Snapshot { header, contents, body, tail } = Snapshot::decode(&bytes)?;
        let tail: Arc<[u8]> = tail.into();
        for content in contents {
            let source = match content.object {
                Some(at) => Source::Object(*header.objects.get(at as usize).ok_or(Error::Missing)?),
                None => Source::Tail(tail.clone()),
            };
            let spot = Spot { source, offset: content.offset, size: content.size };
            self.spots.entry(content.digest).or_insert(spot);
        }
        Ok(body)
    }

    pub(super) fn spot(&self, digest: &Digest) -> Option<&Spot> {
        self.spots.get(digest)
    }

    /// The bytes that are stored for `digest`, unchecked.
    pub fn open(&self, digest: &Digest) -> Result<Box<dyn Read>> {
        let spot = self.spot(digest).ok_or(Error::Missing)?;
        Ok(match &spot.source {
            Source::Tail(tail) => {
                let mut cursor = Cursor::new(tail.clone());
                cursor.set_position(spot.offset);
                Box::new(cursor.take(spot.size))
            }
            Source::Object(object) => {
                let mut file = match File::open(self.folder.object(object)) {
                    Err(cause) if cause.kind() == io::ErrorKind::NotFound => Err(Error::Missing),
                    file => Ok(file?),
                }?;
                file.seek(SeekFrom::Start(spot.offset))?;
                Box::new(file.take(spot.size))
            }
        })
    }

    /// Writes out the content with this digest, and fails if it turns out to have another.
    pub fn copy(&self, digest: &Digest, to: &mut impl Write) -> Result<()> {
        if disk::copy(self.open(digest)?, to)? == *digest { Ok(()) } else { Err(Error::Missing) }
    }

    /// Fails unless the content is there and whole.
    pub fn check(&self, digest: &Digest) -> Result<()> {
        self.copy(digest, &mut io::sink())
    }

    pub(super) fn check_all(&self) -> Result<()> {
        self.spots.keys().try_for_each(|digest| self.check(digest))
    }

    /// The room that it takes to keep these contents.
    pub fn room_for<'a>(&self, digests: impl Iterator<Item = &'a Digest>) -> u64 {
        let mut rooms = HashMap::new();
        for (digest, spot) in digests.filter_map(|digest| self.spots.get_key_value(digest)) {
            match &spot.source {
                Source::Tail(_) => rooms.insert(digest, spot.size),
                Source::Object(object) if rooms.contains_key(object) => None,
                Source::Object(object) => {
                    let found = self.folder.object(object).metadata();
                    rooms.insert(object, found.map_or(0, |found| room(found.len())))
                }
            };
        }
        rooms.values().sum()
    }
}
