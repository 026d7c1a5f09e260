//! What is in the store, how much room it takes, and what goes first when room is needed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::snapshot::{Header, Name, Role};
use crate::approval::RequestId;
use crate::undo::node::Digest;
use crate::undo::{Error, Result};

const BLOCK_BYTES: u64 = 4096;
/// A file's share of the folder that lists it.
const NAME_BYTES: u64 = 128;
/// The store's three folders and its format file.
pub(super) const EMPTY_BYTES: u64 = 4 * BLOCK_BYTES;

/// The room that a file of this size takes.
pub(in crate::undo) fn room(size: u64) -> u64 {
    size.next_multiple_of(BLOCK_BYTES) + NAME_BYTES
}

/// The store's folder, and the names in it.
#[derive(Debug, Clone)]
pub(super) struct Folder(pub PathBuf);

impl Folder {
    pub fn objects(&self) -> PathBuf {
        self.0.join("objects")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    pub fn object(&self, digest: &Digest) -> PathBuf {
        self.objects().join(hex::encode(digest))
    }

    pub fn snapshot(&self, name: Name) -> PathBuf {
        self.snapshots().join(name.to_string())
    }
}

#[derive(Debug)]
struct Held {
    written: SystemTime,
    room: u64,
    header: Header,
}

#[derive(Debug)]
struct Object {
    room: u64,
    /// The snapshots that need it, those still being written included.
    users: usize,
}

/// The store's contents. It is rebuilt from the files, and never written down.
#[derive(Debug)]
pub(super) struct Index {
    folder: Folder,
    /// The room that is taken or promised.
    used: u64,
    snapshots: BTreeMap<Name, Held>,
    by_age: BTreeSet<(SystemTime, Name)>,
    objects: HashMap<Digest, Object>,
    /// The actions whose copies have been evicted since this was last emptied.
    pub evicted: Vec<RequestId>,
}

impl Index {
    /// Lists the store, and removes what a crash left half written.
    pub fn load(folder: &Folder) -> io::Result<Self> {
        let mut index = Self {
            folder: folder.clone(),
            used: EMPTY_BYTES,
            snapshots: BTreeMap::new(),
            by_age: BTreeSet::new(),
            objects: HashMap::new(),
            evicted: Vec::new(),
        };
        for (path, name) in list(&folder.snapshots(), Name::parse)? {
            let file = File::open(path)?;
            let found = file.metadata()?;
            let header = Header::read(BufReader::with_capacity(512, file))?;
            for digest in &header.objects {
                index.objects.entry(*digest).or_insert(Object { room: 0, users: 0 }).users += 1;
            }
            index.used += room(found.len());
            index.add_snapshot(name, found.modified()?, room(found.len()), header);
        }
        let digest = |name: &str| hex::FromHex::from_hex(name).ok();
        for (path, digest) in list::<Digest>(&folder.objects(), digest)? {
            match index.objects.get_mut(&digest) {
                Some(object) => {
                    object.room = room(fs::metadata(path)?.len());
                    index.used += object.room;
                }
                None => remove(&path)?,
            }
        }
        Ok(index)
    }

    /// Promises `room` bytes under `cap`, evicting the oldest snapshots for them.
    pub fn reserve(&mut self, room: u64, cap: u64) -> Result<()> {
        while self.used + room > cap {
            let oldest = self.by_age.first().filter(|_| EMPTY_BYTES + room <= cap);
            let &(_, name) = oldest.ok_or(Error::TooLarge { limit: cap, key: "max_total" })?;
            self.evict(name)?;
        }
        self.used += room;
        Ok(())
    }

    /// Takes back a promise.
    pub fn unreserve(&mut self, room: u64) {
        self.used -= room;
    }

    /// Evicts what was written before `time`, and whatever a lowered cap has no room for.
    pub fn trim(&mut self, time: SystemTime, cap: u64) -> io::Result<()> {
        while let Some(&(written, name)) = self.by_age.first()
            && (written < time || self.used > cap)
        {
            self.evict(name)?;
        }
        Ok(())
    }

    fn evict(&mut self, name: Name) -> io::Result<()> {
        self.remove_snapshot(name)?;
        if name.role == Role::Before {
            self.evicted.push(name.owner);
            self.remove_snapshot(Name::after(name.owner))?;
        }
        Ok(())
    }

    /// Becomes a user of an object, if the store has it.
    pub fn share(&mut self, digest: &Digest) -> bool {
        self.objects.get_mut(digest).map(|object| object.users += 1).is_some()
    }

    /// Becomes a user of an object that was just put in place, in room that was promised.
    pub fn add_object(&mut self, digest: Digest, room: u64) {
        let object = self.objects.entry(digest).or_insert(Object { room: 0, users: 0 });
        self.used -= std::mem::replace(&mut object.room, room);
        object.users += 1;
    }

    /// Stops using some objects, and removes those that nobody else uses.
    pub fn release(&mut self, digests: &[Digest]) -> io::Result<()> {
        for digest in digests {
            let Some(object) = self.objects.get_mut(digest) else { continue };
            object.users -= 1;
            if object.users == 0 {
                remove(&self.folder.object(digest))?;
                self.used -= object.room;
                self.objects.remove(digest);
            }
        }
        Ok(())
    }

    /// Takes in a snapshot, with its writer's promised room and its use of objects.
    pub fn add_snapshot(&mut self, name: Name, written: SystemTime, room: u64, header: Header) {
        self.by_age.insert((written, name));
        self.snapshots.insert(name, Held { written, room, header });
    }

    pub fn remove_snapshot(&mut self, name: Name) -> io::Result<()> {
        if self.snapshots.contains_key(&name) {
            remove(&self.folder.snapshot(name))?;
        }
        let Some(held) = self.take(name) else { return Ok(()) };
        self.used -= held.room;
        self.release(&held.header.objects)
    }

    /// Gives a snapshot another role, unless it has been evicted.
    pub fn recast(&mut self, name: Name, role: Role) -> io::Result<()> {
        let renamed = Name { role, ..name };
        if self.snapshots.contains_key(&name) {
            fs::rename(self.folder.snapshot(name), self.folder.snapshot(renamed))?;
        }
        if let Some(held) = self.take(name) {
            self.add_snapshot(renamed, held.written, held.room, held.header);
        }
        Ok(())
    }

    fn take(&mut self, name: Name) -> Option<Held> {
        let held = self.snapshots.remove(&name)?;
        self.by_age.remove(&(held.written, name));
        Some(held)
    }

    /// One owner's snapshots, by number.
    pub fn owned_by(&self, owner: RequestId) -> Vec<Name> {
        let names = self.snapshots.range(Name { owner, number: 0, role: Role::Before }..);
        names.map(|(name, _)| *name).take_while(|name| name.owner == owner).collect()
    }

    /// Every snapshot, oldest first.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = Name> {
        self.by_age.iter().map(|(_, name)| *name)
    }

    /// The snapshots that may hold anything of these requests.
    pub fn holding(&self, requests: &HashSet<RequestId>) -> Vec<Name> {
        let holds = |name: &Name, held: &Held| {
            held.header.requests.iter().chain([&name.owner]).any(|id| requests.contains(id))
        };
        self.snapshots
            .iter()
            .filter(|(name, held)| holds(name, held))
            .map(|(name, _)| *name)
            .collect()
    }
}

/// The files of `folder` that have a proper name. Half-written ones are removed.
fn list<T>(folder: &Path, parse: impl Fn(&str) -> Option<T>) -> io::Result<Vec<(PathBuf, T)>> {
    let entries = match fs::read_dir(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut found = Vec::new();
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name();
        let name = name.to_string_lossy();
        match parse(&name) {
            Some(parsed) => found.push((entry.path(), parsed)),
            None if name.starts_with(super::writer::PARTIAL_PREFIX) => remove(&entry.path())?,
            None => {}
        }
    }
    Ok(found)
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
