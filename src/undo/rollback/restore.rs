//! Taking steps on the disk. Each one first checks that its path is as the plan found it.
//!
//! A crash can come anywhere, and taking the same steps again then finishes the work: a file is
//! replaced by one rename, and every other state on the way is told from a later change.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{BufReader, Read};

use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, RenameFlags, Uid};
use rustix::io::Errno;

use super::staging;
use super::step::{Step, Why};
use crate::undo::disk::{self, Entry};
use crate::undo::node::{Digest, FileState, Inode, Kind, Node, alike, is_folder};
use crate::undo::path::RawPath;
use crate::undo::store::Lookup;

const OPEN: u32 = 0o700;
const SET_ID: u32 = 0o6000;

type Taken = Result<(), Why>;

/// Where a step stands.
enum Found {
    Done,
    /// It has yet to be taken, or to be finished, from this state.
    Due(Option<Node>),
}

/// Takes `steps`, which are in the order of their paths, and gives those that failed. With
/// `is_resumed`, a crash has broken off an earlier go at them.
pub(in crate::undo) fn take(
    lookup: &Lookup,
    steps: &[Step],
    is_resumed: bool,
) -> BTreeMap<RawPath, Why> {
    let mut work = Work {
        lookup,
        is_resumed,
        failed: BTreeMap::new(),
        linked: (steps.iter().filter(|step| step.to.is_none()))
            .filter_map(|step| Some((step.displaced().filter(|file| file.links > 1)?, &step.path)))
            .map(|(file, path)| ((file.inode, file.digest), path.clone()))
            .collect(),
        written: HashMap::new(),
        rewritten: (steps.iter().filter(|step| step.is_same_file()))
            .filter_map(|step| step.to.as_ref()?.file())
            .map(|file| (file.inode, file))
            .collect(),
    };
    if is_resumed {
        steps.iter().for_each(|step| staging::clear(&step.path));
    }
    let is_closed = |step: &&Step| {
        step.from.as_ref().is_some_and(|node| node.is_folder() && !node.is_open_to_owner())
    };
    work.each(steps.iter().filter(is_closed), Work::open_up);

    let swapped: HashSet<_> =
        steps.iter().filter(|step| step.changes_kind()).map(|step| &step.path).collect();
    let is_in_the_way = |step: &&Step| {
        step.changes_kind()
            || step.to.is_none()
                && !swapped.is_empty()
                && step.path.ancestors().any(|above| swapped.contains(&above))
    };
    work.each(steps.iter().rev().filter(is_in_the_way), Work::remove);

    // What is missing comes back before anything else goes, so that a file that was moved is never
    // taken from its new place unless it is in its old one.
    let is_new = |step: &&Step| step.from.is_none() || step.changes_kind();
    let (folders, others): (Vec<_>, Vec<_>) =
        steps.iter().filter(is_new).partition(|step| is_folder(step.to.as_ref()));
    work.each(folders.into_iter(), Work::put);
    work.put_all(others);
    let failed = steps.iter().filter(|step| work.failed.contains_key(&step.path));
    let stranded: HashSet<_> = failed.filter_map(Step::needed).collect();
    for step in steps {
        let held = step.displaced().filter(|file| file.size > 0).and_then(|file| file.digest);
        if held.is_some_and(|digest| stranded.contains(&digest)) {
            work.failed.entry(step.path.clone()).or_insert(Why::OnlyCopy);
        }
    }
    work.put_all(steps.iter().filter(|step| step.to.is_some() && !is_new(step)).collect());
    let is_surplus = |step: &&Step| step.to.is_none() && !is_in_the_way(step);
    work.each(steps.iter().rev().filter(is_surplus), Work::remove);

    staging::sync_folders(steps);
    for step in steps.iter().rev() {
        if let Err(why) = work.close(step) {
            work.failed.entry(step.path.clone()).or_insert(why);
        }
    }
    work.failed
}

struct Work<'a> {
    lookup: &'a Lookup,
    is_resumed: bool,
    failed: BTreeMap<RawPath, Why>,
    /// Where each file that has several names was moved to, or else was first put back.
    linked: HashMap<(Inode, Option<Digest>), RawPath>,
    /// The files that wait under their temporary names, complete and durable.
    written: HashMap<RawPath, Inode>,
    /// What each file that a step may write into comes to hold, under all of its names.
    rewritten: HashMap<Inode, &'a FileState>,
}

impl Work<'_> {
    fn each<'s>(
        &mut self,
        steps: impl Iterator<Item = &'s Step>,
        action: impl Fn(&mut Self, &Step, Entry<'_>) -> Taken,
    ) {
        let mut parents = disk::Parents::default();
        for step in steps {
            if self.failed.contains_key(&step.path) {
                continue;
            }
            let taken = match parents.entry(&step.path) {
                Ok(entry) => action(self, step, entry),
                Err(disk::Blocked::Io(cause)) => Err(cause.into()),
                // Its folder went, or became what it was before, in the earlier go.
                Err(_) if step.to.is_none() && self.is_resumed => Ok(()),
                Err(blocked) => Err(blocked.into()),
            };
            self.failed.extend(taken.err().map(|why| (step.path.clone(), why)));
        }
    }

    fn put_all(&mut self, steps: Vec<&Step>) {
        for some in steps.chunks(staging::AHEAD_STEPS_MAX) {
            self.written = staging::write_ahead(self.lookup, some);
            self.each(some.iter().copied(), Self::put);
            self.written.drain().for_each(|(path, _)| staging::clear(&path));
        }
    }

    fn find(&self, step: &Step, entry: Entry<'_>) -> Result<Found, Why> {
        let (from, to) = (step.from.as_ref(), step.to.as_ref());
        let linked = from.and_then(Node::file).filter(|file| file.links > 1);
        let rewritten = linked.and_then(|file| self.rewritten.get(&file.inode).copied());
        let files = from.into_iter().chain(to).filter_map(Node::file).chain(rewritten);
        let now = entry.look(
            files.filter(|file| file.digest.is_some()).map(|file| file.size).max().unwrap_or(0),
        )?;
        let is_same_as = |(now, wanted): (&FileState, &FileState)| {
            now.inode == wanted.inode && now.has_content_of(wanted)
        };
        let is_halfway = |now: Option<&Node>| match now {
            None => step.changes_kind(),
            Some(now) if now.is_folder() => match from.filter(|from| from.is_folder()) {
                Some(from) => now.mode == from.mode | OPEN,
                None => is_folder(to) && now.mode & 0o777 == OPEN,
            },
            // The step of another name has written into it.
            Some(now) if now.file().zip(rewritten).is_some_and(is_same_as) => true,
            // Another name of it has had its mode back.
            Some(now) if to.is_none() => {
                let files = now.file().zip(from.and_then(Node::file));
                files.is_some_and(|(now, from)| {
                    from.links > 1 && now.inode == from.inode && now.has_content_of(from)
                })
            }
            Some(now) => self.is_resumed && self.is_half_written(step, entry, now),
        };
        if alike(now.as_ref(), from) {
            Ok(Found::Due(now))
        } else if alike(now.as_ref(), to) {
            Ok(Found::Done)
        } else if is_halfway(now.as_ref()) {
            Ok(Found::Due(now))
        } else {
            Err(Why::ChangedLater)
        }
    }

    /// Whether `now` is the step's own file, holding only what the step found or was writing.
    fn is_half_written(&self, step: &Step, entry: Entry<'_>, now: &Node) -> bool {
        let from = step.from.as_ref().and_then(Node::file);
        let (Some(now), Some(from)) = (now.file(), from) else { return false };
        // The wanted content is written from the start, over the content that was found.
        let is_mixed = |wanted: &Digest| {
            let bytes =
                |digest: Digest| Some(BufReader::new(self.lookup.open(digest).ok()?).bytes());
            let (mut wanted, mut found) = (bytes(*wanted)?, bytes(from.digest?)?);
            let mut is_past_wanted = false;
            for byte in BufReader::new(entry.open_file(now).ok()?).bytes() {
                let (byte, old) = (byte.ok()?, found.next().and_then(Result::ok));
                is_past_wanted |= wanted.next().and_then(Result::ok) != Some(byte);
                if is_past_wanted && old != Some(byte) {
                    return None;
                }
            }
            Some(())
        };
        now.inode == from.inode
            && step.is_same_file()
            && (now.has_content_of(from) || step.needed().and_then(is_mixed).is_some())
    }

    fn open_up(&mut self, step: &Step, entry: Entry<'_>) -> Taken {
        if let Found::Due(Some(now)) = self.find(step, entry)?
            && now.is_folder()
        {
            // If this is refused, the steps inside say so for themselves.
            let _ = set_mode(entry, now.mode | OPEN);
        }
        Ok(())
    }

    fn remove(&mut self, step: &Step, entry: Entry<'_>) -> Taken {
        match self.find(step, entry)? {
            Found::Due(Some(now)) if now.is_folder() == is_folder(step.from.as_ref()) => {
                let flags = if now.is_folder() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
                Ok(fs::unlinkat(entry.folder, entry.name, flags)?)
            }
            _ => Ok(()),
        }
    }

    fn put(&mut self, step: &Step, entry: Entry<'_>) -> Taken {
        let (Some(to), Found::Due(now)) = (&step.to, self.find(step, entry)?) else {
            return Ok(());
        };
        match &now {
            None if to.is_folder() => Ok(fs::mkdirat(entry.folder, entry.name, Mode::RWXU)?),
            Some(_) if to.is_folder() => Ok(()),
            Some(now) if step.is_superficial() => set_owner_and_mode(entry, now, to),
            // A new file would not be the one that its other names lead to, or another user's.
            Some(now) if step.is_same_file() && (is_linked(now) || is_anothers(now)) => {
                self.rewrite(entry, now, to)
            }
            _ => {
                let replaced = self.replace(step, entry, now.as_ref(), to);
                if replaced.is_err() {
                    let _ = fs::unlinkat(entry.folder, staging::name(&step.path), AtFlags::empty());
                }
                match (replaced, &now) {
                    // The folder is read-only, or the file is mounted here.
                    (Err(Replacing::Refused(_)), Some(now)) if step.is_same_file() => {
                        self.rewrite(entry, now, to)
                    }
                    (Err(Replacing::Refused(why) | Replacing::Failed(why)), _) => Err(why),
                    (Ok(()), _) => Ok(()),
                }
            }
        }
    }

    /// Makes the new entry under another name, and then renames it.
    fn replace(
        &mut self,
        step: &Step,
        entry: Entry<'_>,
        now: Option<&Node>,
        to: &Node,
    ) -> Result<(), Replacing> {
        let name = staging::name(&step.path);
        let written = self.written.remove(&step.path);
        let staged = Entry { name: name.as_bytes(), ..entry };
        match &to.kind {
            Kind::Link(target) => fs::symlinkat(&target[..], staged.folder, staged.name)?,
            Kind::File(_) if written.is_some() || self.link(staged, to).is_some() => {}
            Kind::File(_) => {
                let file = staging::create(staged)?;
                staging::fill(self.lookup, &file, step).map_err(Replacing::Failed)?;
                fs::fsync(file)?;
            }
            Kind::Folder | Kind::Special(_) => return Err(Replacing::Failed(Why::Special)),
        }
        let is_ours =
            |made: &Node| written.is_none() || made.file().map(|file| file.inode) == written;
        let made = staged.glance().ok().flatten().filter(is_ours).ok_or(Errno::NOENT)?;
        let owned = set_owner_and_mode(staged, &made, to);
        if owned.as_ref().is_err_and(|why| *why != Why::Owner) {
            return owned.map_err(Replacing::Failed);
        }
        // Writing it just now took time, so this is the look that counts.
        if written.is_none()
            && let Found::Done = self.find(step, entry).map_err(Replacing::Failed)?
        {
            return Ok(fs::unlinkat(staged.folder, staged.name, AtFlags::empty())?);
        }
        let flags = if now.is_none() { RenameFlags::NOREPLACE } else { RenameFlags::empty() };
        match fs::renameat_with(staged.folder, staged.name, entry.folder, entry.name, flags) {
            // Network file systems take no flags.
            Err(Errno::INVAL) => fs::renameat(staged.folder, staged.name, entry.folder, entry.name),
            renamed => renamed,
        }?;
        if let Some(file) = to.file().filter(|file| file.links > 1) {
            // A rename onto another name of the same file leaves both names.
            let _ = fs::unlinkat(staged.folder, staged.name, AtFlags::empty());
            self.linked.entry((file.inode, file.digest)).or_insert_with(|| step.path.clone());
        }
        owned.map_err(Replacing::Failed)
    }

    /// Gives another name to a file that is on the disk, if `to` was one with it.
    fn link(&self, staged: Entry<'_>, to: &Node) -> Option<()> {
        let file = to.file()?;
        let first = self.linked.get(&(file.inode, file.digest))?;
        let folder = disk::open_parent(first).ok()?;
        let is_intact = alike(Entry::new(&folder, first).look(file.size).ok()?.as_ref(), Some(to));
        is_intact
            .then(|| {
                fs::linkat(&folder, first.name(), staged.folder, staged.name, AtFlags::empty())
            })?
            .ok()
    }

    /// Writes into the file that is there.
    fn rewrite(&self, entry: Entry<'_>, now: &Node, to: &Node) -> Taken {
        let (Some(seen), Some(wanted)) = (now.file(), to.file()) else {
            return Err(Why::ChangedLater);
        };
        let mut now = now.clone();
        if now.mode & 0o200 == 0 && set_mode(entry, now.mode | 0o200).is_ok() {
            now.mode |= 0o200;
        }
        let file = entry.open_same(seen, OFlags::WRONLY)?;
        staging::overwrite(self.lookup, &file, seen, wanted)?;
        staging::set_attributes(&file, to);
        file.sync_all()?;
        // A write clears the set-id bits.
        now.mode &= !SET_ID;
        set_owner_and_mode(entry, &now, to)
    }

    /// Gives a folder its mode, now that nothing more is done inside it.
    fn close(&self, step: &Step) -> Taken {
        let has_failed = self.failed.contains_key(&step.path);
        let wanted = if has_failed { &step.from } else { &step.to };
        let Some(wanted) = wanted.as_ref().filter(|wanted| wanted.is_folder()) else {
            return Ok(());
        };
        let folder = disk::open_parent(&step.path)?;
        let entry = Entry::new(&folder, &step.path);
        let now = match self.find(step, entry)? {
            Found::Due(Some(now)) if now.is_folder() => now,
            Found::Done if !has_failed && is_folder(step.from.as_ref()) => return Ok(()),
            Found::Done if !has_failed => wanted.clone(),
            _ => return Err(Why::ChangedLater),
        };
        if !is_folder(step.from.as_ref()) {
            staging::set_attributes(&entry.open_folder()?.into(), wanted);
        }
        set_owner_and_mode(entry, &now, wanted)
    }
}

/// Why an entry was not replaced.
enum Replacing {
    /// Its folder allows no such thing.
    Refused(Why),
    Failed(Why),
}

impl From<Errno> for Replacing {
    fn from(cause: Errno) -> Self {
        match cause {
            Errno::ACCESS | Errno::PERM | Errno::BUSY => Self::Refused(cause.into()),
            _ => Self::Failed(cause.into()),
        }
    }
}

fn is_linked(node: &Node) -> bool {
    node.file().is_some_and(|file| file.links > 1)
}

fn is_anothers(node: &Node) -> bool {
    let user = rustix::process::geteuid();
    !user.is_root() && user.as_raw() != node.owner.0
}

fn set_mode(entry: Entry<'_>, mode: u32) -> Taken {
    Ok(crate::platform::files::set_mode_at(entry.folder, entry.name, mode)?)
}

fn set_owner_and_mode(entry: Entry<'_>, now: &Node, to: &Node) -> Taken {
    let (user, group) = (Some(Uid::from_raw(to.owner.0)), Some(Gid::from_raw(to.owner.1)));
    let is_owned = now.owner == to.owner
        || fs::chownat(entry.folder, entry.name, user, group, AtFlags::SYMLINK_NOFOLLOW).is_ok();
    // These bits would lend the rights of somebody else than they did.
    let mode = if is_owned { to.mode } else { to.mode & !SET_ID & !0o070 | (to.mode & 0o007) << 3 };
    if !matches!(to.kind, Kind::Link(_)) && (now.mode, now.owner) != (mode, to.owner) {
        set_mode(entry, mode)?;
    }
    if is_owned { Ok(()) } else { Err(Why::Owner) }
}
