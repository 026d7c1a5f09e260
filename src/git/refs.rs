//! Refs that are kept as text. Those in a reftable take a [`Preview`](super::Preview).

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{read, read_small};

const PACKED_BYTES_MAX: u64 = 64 << 20;

/// The objects that refs name, by the refs' full names.
pub(crate) type Refs = BTreeMap<Vec<u8>, String>;

/// The branch that the `HEAD` in a git folder names.
pub(crate) fn branch(folder: &Path) -> Option<String> {
    let head = String::from_utf8(read_small(&folder.join("HEAD"))?).ok()?;
    Some(head.strip_prefix("ref: refs/heads/")?.trim_end().to_owned())
}

/// Reads lines that each have an object's id and a ref's name, as those of `packed-refs` do.
pub(crate) fn parse(listing: &[u8]) -> Refs {
    let entry = |line: &[u8]| {
        let (id, name) = line.split_at(memchr::memchr(b' ', line)?);
        Some((name[1..].to_vec(), object_id(id)?.to_owned()))
    };
    listing.split(|byte| *byte == b'\n').filter_map(entry).collect()
}

/// The id that `text` consists of, by SHA-1 or SHA-256.
pub(crate) fn object_id(text: &[u8]) -> Option<&str> {
    let text = text.trim_ascii_end();
    let is_id = matches!(text.len(), 40 | 64) && text.iter().all(u8::is_ascii_hexdigit);
    str::from_utf8(text).ok().filter(|_| is_id)
}

/// The refs in a repository's `packed-refs`, unless that cannot be read.
pub(crate) fn packed(common: &Path) -> Option<Refs> {
    Some(parse(&read(&common.join("packed-refs"), PACKED_BYTES_MAX).ok()?.unwrap_or_default()))
}

/// The full names of all of a repository's refs, if they are text and at most `count_max`.
pub(crate) fn names(common: &Path, count_max: usize) -> Option<Vec<Vec<u8>>> {
    let packed = packed(common).filter(|_| !common.join("reftable").exists())?;
    let mut names = Vec::from_iter(packed.into_keys());
    for entry in walkdir::WalkDir::new(common.join("refs")).into_iter().take(count_max + 1) {
        names.push(entry.ok()?.path().strip_prefix(common).ok()?.as_os_str().as_bytes().to_vec());
    }
    Some(names).filter(|names| names.len() <= count_max)
}
