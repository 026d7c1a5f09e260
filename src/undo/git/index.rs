//! Reading git's index, versions 2 to 4.

use crate::undo::node::Digest;

/// Larger indexes are compared byte for byte.
pub(in crate::undo) const BYTES_MAX: u64 = 64 << 20;
/// The times, the device and the inode at the start of an entry.
const BEFORE_MODE_BYTES: usize = 24;
/// The owner and the size that follow the mode.
const AFTER_MODE_BYTES: usize = 12;
const EXTENDED: u16 = 0x4000;
const NAME_LENGTH: u16 = 0x0fff;

/// What an index stages, without the times and inodes that any `git status` may refresh.
pub(in crate::undo) fn staged(bytes: &[u8]) -> Option<Digest> {
    [20, 32].into_iter().find_map(|hash_bytes| {
        let mut hasher = blake3::Hasher::new();
        each_entry(bytes, hash_bytes, |path, mode, rest| {
            hasher.update(mode).update(rest).update(path).update(b"\0");
        })?;
        Some(hasher.finalize().into())
    })
}

/// The folders that directly hold a tracked file, from the top of the work tree.
pub(in crate::undo) fn folders(bytes: &[u8]) -> Vec<Vec<u8>> {
    let read = |hash_bytes| {
        let mut found: Vec<Vec<u8>> = Vec::new();
        each_entry(bytes, hash_bytes, |path, _, _| {
            let folder = &path[..memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)];
            if found.last().is_none_or(|last| last != folder) {
                found.push(folder.to_vec());
            }
        })?;
        found.sort_unstable();
        Some(found)
    };
    read(20).or_else(|| read(32)).unwrap_or_default()
}

/// Gives `visit` each entry's path, its mode, and its object id and flags.
fn each_entry(
    mut bytes: &[u8],
    hash_bytes: usize,
    mut visit: impl FnMut(&[u8], &[u8], &[u8]),
) -> Option<()> {
    let number = |bytes: &[u8]| bytes.try_into().ok().map(u32::from_be_bytes);
    let header = bytes.split_off(..12)?.strip_prefix(b"DIRC")?;
    let version = number(&header[..4]).filter(|version| (2..=4).contains(version))?;
    let mut path = Vec::new();
    for _ in 0..number(&header[4..])? {
        let length_before = bytes.len();
        bytes.split_off(..BEFORE_MODE_BYTES)?;
        let mode = bytes.split_off(..4)?;
        bytes.split_off(..AFTER_MODE_BYTES)?;
        let flags = u16::from_be_bytes(*bytes.get(hash_bytes..)?.first_chunk()?);
        let rest = bytes.split_off(..hash_bytes + if flags & EXTENDED == 0 { 2 } else { 4 })?;
        // Version 4 says how much of the path before it to drop.
        let kept = if version == 4 { path.len().checked_sub(offset(&mut bytes)?)? } else { 0 };
        path.truncate(kept);
        path.extend(bytes.split_off(..memchr::memchr(0, bytes)?)?);
        let padding = if version == 4 { 1 } else { 8 - (length_before - bytes.len()) % 8 };
        bytes.split_off(..padding)?;
        if usize::from(flags & NAME_LENGTH) != path.len().min(NAME_LENGTH.into()) || path.is_empty()
        {
            return None;
        }
        visit(&path, mode, rest);
    }
    // A split index keeps most of its entries in another file.
    (!bytes.starts_with(b"link")).then_some(())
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
