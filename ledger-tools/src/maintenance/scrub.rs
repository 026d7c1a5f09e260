//! Erasing details from files that were set aside.
//!
//! Those files are damaged, so nothing in them can be parsed. The details are found by their
//! bytes instead: each piece by a few bytes near its start or its end, wherever it lies.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use myclaw::ledger::{Context, LedgerError, Mirror, Record, VALUE_LEN_MAX, files};

const ANCHOR_LEN: usize = 16;
const WINDOW_LEN: usize = 1 << 20;
/// What a frame holds after the details begins with the record's hash, which is unique to it.
const HASH_LEN: usize = 32;

/// A run of details that sled stores in one value.
struct Piece {
    /// Where it is in the mirror that still holds it.
    offset: u64,
    length: usize,
    /// Where it begins, counted from its anchor.
    shift: isize,
}

/// The details to look for.
#[derive(Default)]
pub(crate) struct Scrub {
    files: Vec<PathBuf>,
    pieces: HashMap<[u8; ANCHOR_LEN], Vec<Piece>>,
    /// The digest of each piece, since one stands for all that are equal to it.
    seen: HashSet<blake3::Hash>,
}

impl Scrub {
    /// For the files below `folder`, if it exists.
    pub(crate) fn new(folder: &Path) -> Result<Self, LedgerError> {
        let mut scrub = Self::default();
        let mut folders = vec![folder.to_owned()];
        while let Some(folder) = folders.pop() {
            let entries = files::optional(fs::read_dir(&folder)).cannot("read", &folder)?;
            for entry in entries.into_iter().flatten() {
                let entry = entry.cannot("read", &folder)?;
                match entry.file_type().cannot("read", &folder)? {
                    kind if kind.is_dir() => folders.push(entry.path()),
                    kind if kind.is_file() => scrub.files.push(entry.path()),
                    _ => {}
                }
            }
        }
        Ok(scrub)
    }

    /// Whether there are any such files.
    pub(crate) fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// Adds the details of a record of the mirror.
    pub(crate) fn add(&mut self, record: &Record<'_>) {
        let (frame, details) = (record.frame(), record.details_range());
        let mut start = details.start;
        while start < details.end && self.has_files() {
            let value_end = (start / VALUE_LEN_MAX + 1) * VALUE_LEN_MAX;
            let end = details.end.min(value_end);
            let last = value_end.min(details.end + HASH_LEN) - ANCHOR_LEN;
            let places = start.min(last)..=last;
            let key = |place: usize| *frame[place..].first_chunk().expect("it lies in the frame");
            if self.seen.insert(blake3::hash(&frame[start.min(last)..last + ANCHOR_LEN])) {
                // An anchor of its own keeps the search linear however common the text is. With
                // one near each end, damage to either hides nothing.
                let is_free = |place: &usize| !self.pieces.contains_key(&key(*place));
                let ends = [places.clone().find(is_free), places.rev().find(is_free)];
                for anchor in ends.map(|anchor| anchor.unwrap_or(last)) {
                    self.pieces.entry(key(anchor)).or_default().push(Piece {
                        offset: record.offset() + start as u64,
                        length: end - start,
                        shift: start as isize - anchor as isize,
                    });
                }
            }
            start = end;
        }
    }

    /// Overwrites every piece with zeros, and says how many files held any.
    pub(crate) fn run(&self, mirror: &Mirror) -> Result<usize, LedgerError> {
        let mut changed = 0;
        for path in &self.files {
            if is_same(path, mirror.path()) {
                // A crash in a repair can leave the mirror itself under a second name.
                fs::remove_file(path).cannot("remove", path)?;
            } else {
                changed += usize::from(self.scrub(path, mirror)?);
            }
        }
        Ok(changed)
    }

    fn scrub(&self, path: &Path, mirror: &Mirror) -> Result<bool, LedgerError> {
        let file = File::options().read(true).write(true).open(path).cannot("open", path)?;
        let size = file.metadata().cannot("read", path)?.len();
        let read = |offset: u64, length: usize| {
            let mut bytes = vec![0; length.min(size.saturating_sub(offset) as usize)];
            file.read_exact_at(&mut bytes, offset).map(|()| bytes).cannot("read", path)
        };
        let mut is_changed = false;
        for start in (0..size).step_by(WINDOW_LEN) {
            let window = read(start, WINDOW_LEN + ANCHOR_LEN - 1)?;
            for (offset, anchor) in (start..).zip(window.array_windows()) {
                for piece in self.pieces.get(anchor).into_iter().flatten() {
                    let Some(place) = offset.checked_add_signed(piece.shift as i64) else {
                        continue;
                    };
                    let (found, wanted) =
                        (read(place, piece.length)?, mirror.read(piece.offset, piece.length)?);
                    if is_copy(&found, &wanted) {
                        file.write_all_at(&vec![0; found.len()], place).cannot("write", path)?;
                        is_changed = true;
                    }
                }
            }
        }
        file.sync_data().cannot("sync", path)?;
        Ok(is_changed)
    }
}

fn is_same(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(one) == identity(other)
}

/// Whether `found` is `wanted`, but for a little damage, holes, or an end that is cut off.
fn is_copy(found: &[u8], wanted: &[u8]) -> bool {
    let present = found.iter().zip(wanted).filter(|(byte, _)| **byte != 0);
    let (count, same) =
        present.fold((0, 0), |(all, same), (a, b)| (all + 1, same + usize::from(a == b)));
    count > 0 && same * 4 >= count * 3
}
