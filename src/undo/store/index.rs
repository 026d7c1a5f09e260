//! What is in the store, how much room it takes, and what goes first when room is needed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::snapshot::{Header, Name, Role};
use crate::approval::RequestId;
use crate::undo::node::Digest;
use crate::undo::{Error, Result, disk};

const BLOCK_BYTES: u64 = 4096;
/// A file's share of the folder that lists it.
const NAME_BYTES: u64 = 128;
/// The store's four folders and its format file.
pub(super) const EMPTY_BYTES: u64 = 5 * BLOCK_BYTES;
/// For this long after an action or an undo, its copies make room for nothing.
const PROMISE: Duration = Duration::from_secs(3600);
/// For this long, an action that has not reported its end is taken to be running.
const PROMISE_UNFINISHED: Duration = Duration::from_secs(24 * 3600);

/// A copy of at most this size is small, such as that of a source file before an edit.
const SMALL_BYTES_MAX: u64 = 64 << 10;

/// How much of the cap a writer may fill.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::undo) enum Limit {
    /// All but a sixteenth, which is left for small copies and for undo itself.
    Copy,
    /// More than all if need be, to keep the promise of a card: for a small copy, for what a
    /// journal has saved, and for what undo replaces.
    Promised,
}

impl Limit {
    pub(super) fn of(self, cap: u64) -> u64 {
        if self == Self::Copy { cap - cap / 16 } else { cap }
    }
}

/// The room that a file of this size takes.
pub(in crate::undo) fn room(size: u64) -> u64 {
    size.next_multiple_of(BLOCK_BYTES) + NAME_BYTES
}

/// The store's folder, and the names in it.
#[derive(Debug, Clone)]
pub(super) struct Folder(pub PathBuf);

impl Folder {
    pub(super) fn objects(&self) -> PathBuf {
        self.0.join("objects")
    }

    pub(super) fn snapshots(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    pub(super) fn journals(&self) -> PathBuf {
        self.0.join("journals")
    }

    pub(super) fn journal(&self, request_id: RequestId) -> PathBuf {
        self.journals().join(request_id.to_string())
    }

    /// Whether an object is there, with the bytes that its name stands for.
    pub(crate) fn has_whole(&self, object: &Digest) -> bool {
        File::open(self.object(object)).and_then(disk::digest).is_ok_and(|found| found == *object)
    }

    pub(super) fn object(&self, digest: &Digest) -> PathBuf {
        self.objects().join(hex::encode(digest))
    }

    pub(super) fn snapshot(&self, name: Name) -> PathBuf {
        self.snapshots().join(name.to_string())
    }
}

#[derive(Debug)]
struct Held {
    written: SystemTime,
    room: u64,
    header: Header,
}

#[derive(Debug, Default)]
struct Object {
    room: u64,
    /// The snapshots that need it, those still being written included.
    users: usize,
    /// Whether it is known to be on the disk.
    is_synced: bool,
}

/// The store's contents. It is rebuilt from the files, and never written down.
#[derive(Debug)]
pub(super) struct Index {
    folder: Folder,
    /// The room that is taken or set aside.
    used: u64,
    snapshots: BTreeMap<Name, Held>,
    by_age: BTreeSet<(SystemTime, Name)>,
    objects: HashMap<Digest, Object>,
    /// The actions whose copies have been evicted since this was last emptied.
    pub evicted: Vec<RequestId>,
    /// The actions whose processes were running when the daemon last looked.
    pub running: HashSet<RequestId>,
}

impl Index {
    /// Lists the store, and removes what a crash left half written.
    pub(super) fn load(folder: &Folder) -> io::Result<Self> {
        let mut index = Self {
            folder: folder.clone(),
            used: EMPTY_BYTES,
            snapshots: BTreeMap::new(),
            by_age: BTreeSet::new(),
            objects: HashMap::new(),
            evicted: Vec::new(),
            running: HashSet::new(),
        };
        for (path, name) in list(&folder.snapshots(), Name::parse)? {
            let file = File::open(path)?;
            let found = file.metadata()?;
            let header = Header::read(BufReader::with_capacity(512, file))?;
            for digest in &header.objects {
                index.objects.entry(*digest).or_default().users += 1;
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

    /// Sets `room` bytes aside, evicting for them the oldest snapshots that no promise covers.
    pub(crate) fn reserve(&mut self, room: u64, cap: u64, limit: Limit) -> Result<()> {
        let usable = limit.of(cap);
        let can_fit = EMPTY_BYTES + room <= usable;
        if can_fit {
            self.shrink_to(usable - room, SystemTime::now())?;
        }
        match limit {
            Limit::Promised => {}
            _ if !can_fit => return Err(Error::TooLarge { limit: cap, key: "max_total" }),
            _ if self.used + room > usable && self.used - self.held_by_undos() + room > usable => {
                return Err(Error::NoRoom);
            }
            _ => {}
        }
        self.used += room;
        Ok(())
    }

    /// The room under `usable` that is free or can be made free. If `wanted` bytes are free as it
    /// is, it looks no further.
    pub(crate) fn available(&self, usable: u64, wanted: u64) -> u64 {
        let free = usable.saturating_sub(self.used);
        if free >= wanted {
            return free;
        }
        let (now, mut objects, mut promised) = (SystemTime::now(), HashSet::new(), EMPTY_BYTES);
        let is_counted = |name: &Name| self.is_promised(*name, now) && !name.role.is_steps();
        for (_, held) in self.snapshots.iter().filter(|(name, _)| is_counted(name)) {
            promised += held.room;
            objects.extend(&held.header.objects);
        }
        let objects = objects.into_iter().filter_map(|digest: &Digest| self.objects.get(digest));
        usable.saturating_sub(promised + objects.map(|object| object.room).sum::<u64>())
    }

    /// Whether `bytes` are few, and the part of `cap` for small copies has room for them. Large
    /// copies count as small ones here, so that none of them can use that part up.
    pub(crate) fn has_room_for_small(&self, bytes: u64, cap: u64) -> bool {
        let (now, part) = (SystemTime::now(), cap - Limit::Copy.of(cap));
        let promised = self.snapshots.iter().filter(|(name, _)| self.is_promised(**name, now));
        let share = |(_, held): (_, &Held)| match held.header.objects.is_empty() {
            true => held.room.min(SMALL_BYTES_MAX),
            false => SMALL_BYTES_MAX,
        };
        bytes <= SMALL_BYTES_MAX
            && (self.used + room(bytes) <= cap - part
                || promised.map(share).sum::<u64>() + room(bytes) <= part)
    }

    /// The room that only the steps of undos take. One large undo must not leave the next hour's
    /// actions without copies, so this does not count against them.
    fn held_by_undos(&self) -> u64 {
        let (mut room, mut users) = (0, HashMap::<_, usize>::new());
        for (_, held) in self.snapshots.iter().filter(|(name, _)| name.role.is_steps()) {
            room += held.room;
            held.header.objects.iter().for_each(|object| *users.entry(object).or_default() += 1);
        }
        let only_theirs = users.into_iter().filter_map(|(digest, users)| {
            self.objects.get(digest).filter(|object| object.users == users)
        });
        room + only_theirs.map(|object| object.room).sum::<u64>()
    }

    fn is_promised(&self, name: Name, now: SystemTime) -> bool {
        let is_within = |name: Name, span: Duration| {
            self.snapshots.get(&name).map(|held| now < held.written + span)
        };
        match name.role {
            Role::Baseline => false,
            Role::Before | Role::Project => {
                self.running.contains(&name.owner)
                    || is_within(Name::after(name.owner), PROMISE)
                        .or_else(|| is_within(name, PROMISE_UNFINISHED))
                        == Some(true)
            }
            _ => is_within(name, PROMISE) == Some(true),
        }
    }

    fn shrink_to(&mut self, used_max: u64, now: SystemTime) -> io::Result<()> {
        while self.used > used_max
            && let Some(name) = { self.names().find(|name| !self.is_promised(*name, now)) }
        {
            self.evict(name)?;
        }
        Ok(())
    }

    /// Gives back room that was set aside.
    pub(crate) fn unreserve(&mut self, room: u64) {
        self.used -= room;
    }

    /// Evicts what was written before `oldest`, and what a lowered cap has no room for at `now`.
    pub(super) fn trim(&mut self, oldest: SystemTime, cap: u64, now: SystemTime) -> io::Result<()> {
        let old = self.by_age.iter().take_while(|(written, _)| *written < oldest);
        let old = old.map(|(_, name)| *name).filter(|name| !self.running.contains(&name.owner));
        old.collect::<Vec<_>>().into_iter().try_for_each(|name| self.evict(name))?;
        self.shrink_to(cap, now)
    }

    /// Removes a snapshot. The two sides of an action's change go together.
    fn evict(&mut self, name: Name) -> io::Result<()> {
        let is_side = |name: &Name| name.role.is_copy() || name.role == Role::After;
        if !is_side(&name) || !self.snapshots.contains_key(&name) {
            return self.remove_snapshot(name);
        }
        self.evicted.push(name.owner);
        let sides = self.owned_by(name.owner).into_iter().filter(is_side);
        sides.into_iter().try_for_each(|side| self.remove_snapshot(side))
    }

    /// Those of `digests` that are not known to be on the disk.
    pub(crate) fn unsynced(&self, digests: &[Digest]) -> Vec<Digest> {
        let is_synced = |digest| self.objects.get(digest).is_some_and(|object| object.is_synced);
        digests.iter().filter(|digest| !is_synced(*digest)).copied().collect()
    }

    pub(crate) fn mark_synced(&mut self, digests: &[Digest]) {
        for digest in digests {
            self.objects.entry(*digest).and_modify(|object| object.is_synced = true);
        }
    }

    /// Becomes a user of an object, if the store has it.
    pub(super) fn share(&mut self, digest: &Digest) -> bool {
        self.objects.get_mut(digest).map(|object| object.users += 1).is_some()
    }

    /// Becomes a user of an object that was just put in place, in room that was set aside.
    pub(crate) fn add_object(&mut self, digest: Digest, room: u64) {
        let object = self.objects.entry(digest).or_default();
        self.used -= std::mem::replace(&mut object.room, room);
        object.users += 1;
        object.is_synced = false;
    }

    /// Stops using some objects, and removes those that nobody else uses.
    pub(super) fn release(&mut self, digests: &[Digest]) -> io::Result<()> {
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

    /// Takes in a snapshot, with its writer's room and its use of objects.
    fn add_snapshot(&mut self, name: Name, written: SystemTime, room: u64, header: Header) {
        self.by_age.insert((written, name));
        self.snapshots.insert(name, Held { written, room, header });
    }

    /// Takes in a snapshot whose file may have taken the place of another.
    pub(crate) fn replace_snapshot(
        &mut self,
        name: Name,
        written: SystemTime,
        room: u64,
        header: Header,
    ) -> io::Result<()> {
        let replaced = self.take(name);
        self.add_snapshot(name, written, room, header);
        let Some(replaced) = replaced else { return Ok(()) };
        self.used -= replaced.room;
        self.release(&replaced.header.objects)
    }

    pub(super) fn has(&self, name: Name) -> bool {
        self.snapshots.contains_key(&name)
    }

    /// The requests whose files a snapshot holds.
    pub(super) fn requests(&self, name: Name) -> Vec<RequestId> {
        self.snapshots.get(&name).map(|held| held.header.requests.clone()).unwrap_or_default()
    }

    pub(crate) fn remove_snapshot(&mut self, name: Name) -> io::Result<()> {
        if self.snapshots.contains_key(&name) {
            remove(&self.folder.snapshot(name))?;
        }
        let Some(held) = self.take(name) else { return Ok(()) };
        self.used -= held.room;
        self.release(&held.header.objects)
    }

    /// Gives a snapshot another role, unless it has been evicted.
    pub(crate) fn recast(&mut self, name: Name, role: Role) -> io::Result<()> {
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
    pub(crate) fn owned_by(&self, owner: RequestId) -> Vec<Name> {
        let names = self.snapshots.range(Name { owner, number: 0, role: Role::Before }..);
        names.map(|(name, _)| *name).take_while(|name| name.owner == owner).collect()
    }

    /// Every snapshot, oldest first.
    pub(super) fn names(&self) -> impl DoubleEndedIterator<Item = Name> {
        self.by_age.iter().map(|(_, name)| *name)
    }

    /// The snapshots that may hold anything of these requests.
    pub(super) fn holding(&self, requests: &HashSet<RequestId>) -> Vec<Name> {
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
