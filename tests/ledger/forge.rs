//! Taking a ledger apart and putting it together wrongly, as damage or a forger would.

#![allow(dead_code, reason = "each test binary uses a part of this")]

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use myclaw::approval::Entry;
use myclaw::ledger::{Header, Mirror, Record, Tip};

/// Every record of a sound mirror.
pub fn records(path: &Path) -> Vec<Record<'static>> {
    let mirror = Mirror::open(path).unwrap();
    let mut records = Vec::new();
    let end = mirror.scan(mirror.start(), |record| {
        records.push(record.clone().into_owned());
        ControlFlow::Continue(())
    });
    assert_eq!(end.unwrap().damage, None);
    records
}

/// Every entry of a sound mirror.
pub fn entries(path: &Path) -> Vec<Entry> {
    records(path).iter().map(|record| record.entry().unwrap()).collect()
}

/// A mirror of these frames, whatever their order.
pub fn assemble<'a>(records: impl IntoIterator<Item = &'a Record<'a>>) -> Vec<u8> {
    let frames = records.into_iter().flat_map(|record| record.frame().iter().copied());
    Header::default().encode().into_iter().chain(frames).collect()
}

/// A well-chained mirror of `entries`, which are numbered anew.
pub fn rehash(entries: impl IntoIterator<Item = Entry>) -> Vec<u8> {
    let (mut tip, mut bytes) = (Tip::default(), Header::default().encode());
    for entry in entries {
        tip.encode(&[Entry { seq: tip.records, ..entry }], &mut bytes).unwrap();
    }
    bytes
}

/// The number of records in the last whole commit that ends at or before record `seq`.
pub fn commit_boundary(records: &[Record<'_>], seq: usize) -> usize {
    records[..seq].iter().rposition(Record::ends_commit).unwrap() + 1
}

/// Changes the bytes of a file in place.
pub fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Flips a bit of a file.
pub fn flip(path: &Path, offset: u64) {
    edit(path, |bytes| bytes[offset as usize] ^= 0x10);
}

/// Flips a bit in every copy that sled's log holds of a record.
pub fn flip_in_sled(folder: &Path, record: &Record<'_>) {
    edit(&folder.join("db"), |bytes| {
        let places: Vec<_> = memchr::memmem::find_iter(bytes, record.stored()).collect();
        assert!(!places.is_empty());
        places.into_iter().for_each(|place| bytes[place + 20] ^= 0x10);
    });
}

/// Every plain file below `folder`, by its path from there.
pub fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (name, kind) = (PathBuf::from(entry.file_name()), entry.file_type().unwrap());
        if kind.is_dir() {
            let below = contents(&entry.path());
            found.extend(below.into_iter().map(|(path, bytes)| (name.join(path), bytes)));
        } else if kind.is_file() {
            found.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    found
}

/// Makes `to` a copy of the folder `from`.
pub fn copy_folder(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    for (path, bytes) in contents(from) {
        fs::create_dir_all(to.join(&path).parent().unwrap()).unwrap();
        fs::write(to.join(path), bytes).unwrap();
    }
}

/// The files below `folder` whose bytes hold `text`.
pub fn holders(folder: &Path, text: &str) -> Vec<PathBuf> {
    let holds = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
    contents(folder).into_iter().filter(|(_, bytes)| holds(bytes)).map(|(path, _)| path).collect()
}
