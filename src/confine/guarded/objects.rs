//! The git objects that confined commands have written.
//!
//! A command can make a commit without touching the work tree, and give it any author, date and
//! ref. What it cannot hide is the writing of the objects, so each is noted before it arrives.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::record;
use crate::platform::files::open_regular;
use crate::policy::Policy;
use crate::undo::Intent;

/// The first eight bytes of an object's id.
type Key = u64;

/// Stands for objects whose ids could not be told.
const ANY: Key = 0;

/// The objects of one repository that confined commands wrote.
pub(super) struct Written(HashSet<Key>);

impl Written {
    /// `None` if that is not known, as for a repository that borrows objects from another.
    pub(super) fn of(policy: &Policy, objects: &Path) -> Option<Self> {
        let list = match fs::read(record::folder(policy, "objects").join(list_name(objects).ok()?))
        {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            list => list.ok()?,
        };
        let (keys, torn) = list.as_chunks();
        let keys: HashSet<_> = keys.iter().map(|key| Key::from_be_bytes(*key)).collect();
        let borrows = objects.join("info/alternates").exists();
        (torn.is_empty() && !keys.contains(&ANY) && !borrows).then_some(Self(keys))
    }

    pub(super) fn has(&self, id: &str) -> bool {
        key_of(id).is_none_or(|key| self.0.contains(&key))
    }
}

fn key_of(id: &str) -> Option<Key> {
    Key::from_str_radix(id.get(..16)?, 16).ok()
}

/// A repository keeps its list when it is moved.
fn list_name(objects: &Path) -> io::Result<String> {
    let folder = objects.metadata()?;
    let born = folder.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
    Ok(format!("{}-{}", folder.ino(), born.unwrap_or_default().as_nanos()))
}

/// Notes the objects that `intent` is about to bring into a repository.
pub(super) fn note(policy: &Policy, intent: Intent) -> io::Result<()> {
    match intent {
        Intent::Remove(_) => Ok(()),
        // To one that is there, this may be a change of mode, as repacking makes.
        Intent::Write(path) if objects_above(path).is_none() || path.exists() => Ok(()),
        Intent::Write(path) => note_arrival(policy, None, path),
        Intent::Link { from, to } | Intent::Rename { from, to, exchange: false } => {
            note_arrival(policy, Some(from), to)
        }
        Intent::Rename { from, to, exchange: true } => {
            note_arrival(policy, Some(from), to).and_then(|()| note_arrival(policy, Some(to), from))
        }
    }
}

fn objects_above(path: &Path) -> Option<&Path> {
    path.ancestors().take(3).find(|above| above.ends_with("objects"))
}

/// Notes the objects that `to` is about to hold: those in `from`, or whatever is written there.
pub(super) fn note_arrival(policy: &Policy, from: Option<&Path>, to: &Path) -> io::Result<()> {
    let Some(objects) = objects_above(to) else { return Ok(()) };
    let mut keys = Vec::new();
    match from.filter(|from| from.is_dir()) {
        None => keys = arriving(objects, from, to),
        Some(from) => {
            for inner in walkdir::WalkDir::new(from).min_depth(1).max_depth(2) {
                let inner = inner?.into_path();
                let there = to.join(inner.strip_prefix(from).unwrap_or(&inner));
                keys.extend(arriving(objects, Some(&inner), &there));
            }
        }
    }
    if keys.is_empty() {
        return Ok(());
    }
    let name = list_name(from.filter(|_| to == objects).unwrap_or(objects))?;
    let list = record::make_folder(policy, "objects")?.join(name);
    let bytes: Vec<_> = keys.into_iter().flat_map(Key::to_be_bytes).collect();
    File::options().append(true).create(true).open(list)?.write_all(&bytes)
}

/// The objects that a file at `to` adds. Repacking adds none.
fn arriving(objects: &Path, from: Option<&Path>, to: &Path) -> Vec<Key> {
    if to.extension().is_none_or(|kind| kind != "idx") || to.parent() != Some(&objects.join("pack"))
    {
        return Vec::from_iter(loose_key(to));
    }
    let mut new = HashSet::new();
    if from.is_none_or(|from| read_index(from, |key| _ = new.insert(key)).is_err()) {
        return vec![ANY];
    }
    for present in files_two_below(objects) {
        match loose_key(&present) {
            Some(key) => _ = new.remove(&key),
            None if present.extension().is_some_and(|kind| kind == "idx") => {
                let _ = read_index(&present, |key| _ = new.remove(&key));
            }
            None => {}
        }
    }
    new.into_iter().collect()
}

fn files_two_below(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let walk = walkdir::WalkDir::new(folder).min_depth(2).max_depth(2);
    walk.into_iter().flatten().map(walkdir::DirEntry::into_path)
}

fn loose_key(path: &Path) -> Option<Key> {
    let (start, rest) = (path.parent()?.file_name()?.to_str()?, path.file_name()?.to_str()?);
    (start.len() == 2 && rest.len() >= 38).then(|| key_of(&format!("{start}{rest}")))?
}

/// Reads the ids in a pack's index of version 2: a header, 256 running counts, and then the ids.
fn read_index(path: &Path, mut each: impl FnMut(Key)) -> io::Result<()> {
    let file = open_regular(path)?;
    let size = file.metadata()?.len();
    let (mut reader, mut head) = (BufReader::new(file), [0; 8 + 256 * 4]);
    reader.read_exact(&mut head)?;
    let (Some(count), b"\xfftOc\0\0\0\x02") = (head.last_chunk(), &head[..8]) else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let count = u64::from(u32::from_be_bytes(*count));
    // Only the size tells SHA-256 from SHA-1. An object also has a checksum and an offset.
    let is_long = size >= head.len() as u64 + count * (32 + 8) + 2 * 32;
    let mut id = [0; 32];
    for _ in 0..count {
        reader.read_exact(&mut id[..if is_long { 32 } else { 20 }])?;
        each(Key::from_be_bytes(*id.first_chunk().expect("it is long enough")));
    }
    Ok(())
}
