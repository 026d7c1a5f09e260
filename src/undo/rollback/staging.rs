//! Writing restored files under temporary names, and making them durable.

use std::collections::{BTreeSet, HashMap};
use std::fs::{File, FileTimes, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::{Duration, SystemTime};

use rustix::fs::{self, AtFlags, Mode, OFlags, XattrFlags};

use super::step::{Step, Why};
use crate::platform::{files, sync_file_system};
use crate::undo::Error;
use crate::undo::disk::{self, CAREFULLY, Entry, Parents};
use crate::undo::node::{FileState, Inode, Node};
use crate::undo::path::RawPath;
use crate::undo::store::Lookup;

/// For more files than this, syncing their whole file system is quicker than syncing each.
const SINGLE_SYNCS_MAX: usize = 32;
/// A larger file is written only when its turn comes, so that few are on the disk twice at once.
const AHEAD_BYTES_MAX: u64 = 256 << 10;
/// How many steps have their files written ahead together.
pub(in crate::undo) const AHEAD_STEPS_MAX: usize = 16384;

/// The name under which a path's new state is written. It is the same each time, so that a retry
/// finds what a crash left.
pub(in crate::undo) fn name(path: &RawPath) -> String {
    format!(".myclaw-undo-{}", &blake3::hash(path.as_bytes()).to_hex()[..16])
}

/// Removes whatever has a path's temporary name.
pub(in crate::undo) fn clear(path: &RawPath) {
    if let Ok(folder) = disk::open_parent(path) {
        let _ = fs::unlinkat(folder, name(path), AtFlags::empty());
    }
}

pub(in crate::undo) fn create(staged: Entry<'_>) -> rustix::io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | CAREFULLY;
    fs::openat(staged.folder, staged.name, flags, Mode::RUSR | Mode::WUSR).map(File::from)
}

/// Writes the content and the attributes that `step` leads to. Nothing is synced.
pub(in crate::undo) fn fill(lookup: &Lookup, file: &File, step: &Step) -> Result<(), Why> {
    let to = step.to.as_ref().ok_or(Why::Missing)?;
    // A file that ends in a hole has to be given its size.
    lookup.write_to(step.needed().ok_or(Why::Missing)?, file, |start, size| {
        file.set_len(start + size)
    })?;
    set_attributes(file, to);
    // Content that takes the place of other content is new to a build tool, and has to look it.
    if let Some(state) = to.file().filter(|_| step.displaced().is_none())
        && let Ok(seconds) = state.modified.0.try_into()
    {
        let since = Duration::new(seconds, state.modified.1 as u32);
        let _ = file.set_times(FileTimes::new().set_modified(SystemTime::UNIX_EPOCH + since));
    }
    Ok(())
}

/// Writes `wanted` over a file that holds `present`. The room is claimed first, so that a full disk
/// leaves the file as it is. If a write fails all the same, `present` is put back.
pub(in crate::undo) fn overwrite(
    lookup: &Lookup,
    mut file: &File,
    present: &FileState,
    wanted: &FileState,
) -> Result<(), Why> {
    let digest = wanted.digest.ok_or(Why::Missing)?;
    lookup.check(&digest)?;
    for (start, size) in lookup.data_ranges(&digest)? {
        if let Err(cause) = files::reserve(file, start, size) {
            // This gives back what was claimed past the end.
            let _ = file.set_len(present.size);
            return Err(cause.into());
        }
    }
    let mut write = |state: &FileState| {
        file.rewind()?;
        lookup.write_to(&state.digest.ok_or(Error::Missing)?, file, |start, size| {
            zero(file, start, size)
        })?;
        Ok::<(), Error>(file.set_len(state.size)?)
    };
    Ok(write(wanted).inspect_err(|_| drop(write(present)))?)
}

/// Makes a stretch of a file read as zeros, by a hole where the file system has them.
fn zero(mut file: &File, start: u64, size: u64) -> io::Result<()> {
    if !files::punch_hole(file, start, size) {
        io::copy(&mut io::repeat(0).take(size), &mut file)?;
    }
    Ok(())
}

/// Sets those attributes that the user and the file system allow.
pub(in crate::undo) fn set_attributes(file: &File, to: &Node) {
    for (name, value) in &to.attributes {
        let _ = fs::fsetxattr(file, &name[..], value, XattrFlags::empty());
    }
}

/// If `steps` write many small files, writes them under their temporary names with one sync for
/// all, and gives those that are ready. Whatever fails here is tried again in its own turn.
pub(in crate::undo) fn write_ahead(lookup: &Lookup, steps: &[&Step]) -> HashMap<RawPath, Inode> {
    let is_plain = |step: &&&Step| {
        let file = step.to.as_ref().and_then(Node::file).filter(|_| step.needed().is_some());
        file.is_some_and(|file| file.size <= AHEAD_BYTES_MAX && file.links == 1)
    };
    let mut written = HashMap::new();
    if steps.iter().filter(is_plain).count() <= SINGLE_SYNCS_MAX {
        return written;
    }
    let mut parents = Parents::default();
    let mut write = |step: &Step| {
        let name = name(&step.path);
        let file =
            create(Entry { name: name.as_bytes(), ..parents.entry(&step.path).ok()? }).ok()?;
        fill(lookup, &file, step).ok()?;
        let (stat, to) = (fs::fstat(&file).ok()?, step.to.as_ref()?);
        // By its handle, this takes one call where the name would take four.
        if (stat.st_uid, stat.st_gid) == to.owner {
            let _ = file.set_permissions(Permissions::from_mode(to.mode));
        }
        Some((disk::inode(&stat), file))
    };
    let mut devices = HashMap::new();
    for step in steps.iter().filter(is_plain) {
        match write(step) {
            Some((inode, file)) => {
                devices.entry(inode.0).or_insert(file);
                written.insert(step.path.clone(), inode);
            }
            None => clear(&step.path),
        }
    }
    if devices.values().any(|file| sync_file_system(file).is_err()) {
        written.drain().for_each(|(path, _)| clear(&path));
    }
    written
}

/// Makes the new names durable, in the folders that are still there and can be opened.
pub(in crate::undo) fn sync_folders(steps: &[Step]) {
    let paths: BTreeSet<_> = steps.iter().filter_map(|step| step.path.parent()).collect();
    let open = |path| Entry::new(&disk::open_parent(path).ok()?, path).open_folder().ok();
    let mut devices = BTreeSet::new();
    for folder in paths.iter().filter_map(open).map(File::from) {
        let _ = match folder.metadata() {
            Ok(found) if paths.len() > SINGLE_SYNCS_MAX => match devices.insert(found.dev()) {
                true => sync_file_system(&folder),
                false => Ok(()),
            },
            _ => folder.sync_all(),
        };
    }
}
