//! Git's index, versions 2 to 4, split or sparse.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{Layout, is_work_tree, read};
use crate::platform::lock;

/// A larger index is not read.
pub(crate) const BYTES_MAX: u64 = 256 << 20;
/// The times, the device and the inode at the start of an entry.
const BEFORE_MODE_BYTES: usize = 24;
/// The owner and the size that follow the mode.
const AFTER_MODE_BYTES: usize = 12;
const EXTENDED: u16 = 0x4000;
const NAME_LENGTH: u16 = 0x0fff;

/// What is staged for one path. A sparse index has a single one, ending in a slash, for a folder
/// that is not checked out.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    path: Vec<u8>,
    /// Its stage in a merge, and marks such as `skip-worktree`.
    flags: (u16, u16),
    mode: u32,
    id: Vec<u8>,
}

/// A digest of what an index stages, without the times and inodes that any `git status` may
/// refresh. If it is split, the rest of it is read from the git folder `folder`.
pub(crate) fn staged(bytes: &[u8], folder: &Path) -> Option<[u8; 32]> {
    let mut hasher = blake3::Hasher::new();
    for Entry { path, flags, mode, id } in entries(bytes, folder)? {
        hasher.update(&flags.0.to_be_bytes()).update(&flags.1.to_be_bytes());
        hasher.update(&mode.to_be_bytes()).update(&id).update(&path).update(b"\0");
    }
    Some(hasher.finalize().into())
}

/// What the index has for a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Staged {
    /// Git does not track it, or its index cannot be read.
    Not,
    /// The very bytes that the file has.
    Same,
    Otherwise,
}

/// The id of a blob with these contents, under each of git's hash functions.
pub(crate) fn blob_ids(contents: &[u8]) -> [Vec<u8>; 2] {
    use sha1::Digest;
    let blob = [format!("blob {}\0", contents.len()).as_bytes(), contents].concat();
    [sha1::Sha1::digest(&blob).to_vec(), sha2::Sha256::digest(&blob).to_vec()]
}

/// What its repository has staged for the file at a resolved path, which holds `contents`.
pub(crate) fn staged_as(path: &Path, contents: &[u8]) -> Staged {
    let find = || {
        let layout = Layout::of(super::work_tree_of(path.parent()?)?)?;
        let inner = path.strip_prefix(&layout.tree).ok()?.as_os_str().as_bytes();
        let bytes = read(&layout.own.join("index"), BYTES_MAX).ok()??;
        entries(&bytes, &layout.own)?.into_iter().find(|entry| entry.path == inner)
    };
    match find().map(|entry| entry.id) {
        None => Staged::Not,
        Some(id) if blob_ids(contents).contains(&id) => Staged::Same,
        Some(_) => Staged::Otherwise,
    }
}

/// Tells what git tracks, in whichever repositories lie above a path. It reads each index once,
/// when it is first needed.
#[derive(Debug, Default)]
pub(crate) struct Tracked {
    /// The sorted paths of each folder's index. They are `None` if it cannot be read, and empty
    /// if the folder is no work tree.
    by_folder: Mutex<HashMap<PathBuf, Option<Vec<Vec<u8>>>>>,
}

impl Tracked {
    /// Whether git tracks a resolved path, or anything below it. Where an index cannot be read,
    /// it may. A repository that lies deeper than `path` is not searched for.
    pub(crate) fn includes(&self, path: &Path) -> bool {
        let mut by_folder = lock(&self.by_folder);
        path.ancestors().any(|tree| {
            if !by_folder.contains_key(tree) {
                by_folder.insert(tree.to_owned(), tracked_paths(tree));
            }
            let inner = path.strip_prefix(tree).unwrap_or(path).as_os_str().as_bytes();
            by_folder[tree].as_ref().is_none_or(|paths| !paths.is_empty() && covers(paths, inner))
        })
    }
}

/// The paths in the index of `tree`, if that can be read.
pub(crate) fn tracked_paths(tree: &Path) -> Option<Vec<Vec<u8>>> {
    let Some(layout) = is_work_tree(tree).then(|| Layout::of(tree)).flatten() else {
        return Some(Vec::new());
    };
    let Some(bytes) = read(&layout.own.join("index"), BYTES_MAX).ok()? else {
        return Some(Vec::new());
    };
    Some(entries(&bytes, &layout.own)?.into_iter().map(|entry| entry.path).collect())
}

/// Whether sorted `paths` have `inner`, something below it, or a sparse folder above it.
fn covers(paths: &[Vec<u8>], inner: &[u8]) -> bool {
    let has = |path: &[u8]| paths.binary_search_by(|other| other[..].cmp(path)).is_ok();
    let folder = [inner, b"/"].concat();
    let next = paths.get(paths.partition_point(|other| *other < folder));
    inner.is_empty()
        || has(inner)
        || next.is_some_and(|other| other.starts_with(&folder))
        || memchr::memchr_iter(b'/', inner).any(|slash| has(&inner[..=slash]))
}

/// The entries of an index, sorted. The file does not say how long its ids are.
fn entries(bytes: &[u8], folder: &Path) -> Option<Vec<Entry>> {
    [20, 32].into_iter().find_map(|id_bytes| {
        let (own, link) = parse(bytes, id_bytes)?;
        let Some(mut link) = link else { return Some(own) };
        let id = link.split_off(..id_bytes)?;
        if id.iter().all(|byte| *byte == 0) {
            return Some(own);
        }
        let shared = read(&folder.join(format!("sharedindex.{}", hex::encode(id))), BYTES_MAX);
        merge(parse(&shared.ok()??, id_bytes)?.0, own, link)
    })
}

/// Joins the halves of a split index. `link` has two bitmaps: the shared entries that are gone,
/// and those that the first of `own` replace.
fn merge(mut shared: Vec<Entry>, own: Vec<Entry>, mut link: &[u8]) -> Option<Vec<Entry>> {
    let deleted = bitmap(&mut link, shared.len())?;
    let replaced = bitmap(&mut link, shared.len())?;
    let mut own = own.into_iter();
    for (entry, _) in shared.iter_mut().zip(replaced).filter(|(_, is_replaced)| *is_replaced) {
        *entry = Entry { path: std::mem::take(&mut entry.path), ..own.next()? };
    }
    let kept = shared.into_iter().zip(deleted).filter(|(_, is_deleted)| !is_deleted);
    let mut all: Vec<_> = kept.map(|(entry, _)| entry).chain(own).collect();
    all.sort_unstable();
    Some(all)
}

/// Reads the first `length` bits of a bitmap in the EWAH encoding.
fn bitmap(bytes: &mut &[u8], length: usize) -> Option<Vec<bool>> {
    let (_bits, count) = (number(bytes)?, number(bytes)?);
    let words = bytes.split_off(..count as usize * 8)?.as_chunks().0;
    let mut words = words.iter().map(|word| u64::from_be_bytes(*word));
    let _last_marker = number(bytes)?;
    let mut bits = Vec::new();
    // A marker has a bit, how many words repeat that bit, and how many literal words follow.
    while let Some(marker) = words.next() {
        let repeated = ((marker >> 1) as u32 as usize).saturating_mul(64);
        bits.resize(bits.len().saturating_add(repeated).min(length), marker & 1 == 1);
        for word in words.by_ref().take((marker >> 33) as usize) {
            bits.extend((0..64).map(|bit| word >> bit & 1 == 1));
        }
    }
    bits.resize(length, false);
    Some(bits)
}

/// The entries in one file, and the extension that links it to a shared index.
fn parse(mut bytes: &[u8], id_bytes: usize) -> Option<(Vec<Entry>, Option<&[u8]>)> {
    bytes = bytes.strip_prefix(b"DIRC")?;
    let version = number(&mut bytes).filter(|version| (2..=4).contains(version))?;
    let half = |bytes: &mut &[u8]| Some(u16::from_be_bytes(bytes.split_off(..2)?.try_into().ok()?));
    let (mut entries, mut path, mut paths_bytes) = (Vec::new(), Vec::new(), 0);
    for _ in 0..number(&mut bytes)? {
        let length_before = bytes.len();
        bytes.split_off(..BEFORE_MODE_BYTES)?;
        let mode = number(&mut bytes)?;
        bytes.split_off(..AFTER_MODE_BYTES)?;
        let id = bytes.split_off(..id_bytes)?.to_vec();
        let flags = half(&mut bytes)?;
        let more_flags = if flags & EXTENDED == 0 { 0 } else { half(&mut bytes)? };
        // Version 4 says how much of the path before it to drop.
        let kept = if version == 4 { path.len().checked_sub(offset(&mut bytes)?)? } else { 0 };
        path.truncate(kept);
        path.extend(bytes.split_off(..memchr::memchr(0, bytes)?)?);
        let padding = if version == 4 { 1 } else { 8 - (length_before - bytes.len()) % 8 };
        bytes.split_off(..padding)?;
        paths_bytes += path.len() as u64;
        let is_as_long = usize::from(flags & NAME_LENGTH) == path.len().min(NAME_LENGTH.into());
        if !is_as_long || paths_bytes > BYTES_MAX {
            return None;
        }
        let flags = (flags & !(NAME_LENGTH | EXTENDED), more_flags);
        entries.push(Entry { path: path.clone(), flags, mode, id });
    }
    let mut link = None;
    // Extensions follow, and then a checksum that is as long as an id.
    while bytes.len() != id_bytes {
        let (name, length) = (bytes.split_off(..4)?, number(&mut bytes)?);
        let extension = bytes.split_off(..length as usize)?;
        link = link.or((name == b"link").then_some(extension));
    }
    Some((entries, link))
}

fn number(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?))
}

/// Reads git's encoding of a number in as few bytes as it needs.
fn offset(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
