//! How much a delete would take, and a sample of it.

use std::path::{Path, PathBuf};
use std::time::Instant;

use bytesize::ByteSize;
use walkdir::WalkDir;

use super::Finder;
use crate::approval::Fact;
use crate::text::count;

/// How many entries are looked at for one card.
const ENTRIES_MAX: usize = 50_000;

/// A file, or a folder with all that is in it.
struct Measured {
    path: PathBuf,
    is_folder: bool,
    files: usize,
    bytes: u64,
    /// Whether all of it was counted.
    is_whole: bool,
}

impl Finder<'_> {
    /// What deleting `paths` would take, unless none of them is there. A single folder is
    /// sampled by what is in it.
    pub(super) fn deletion(&mut self, paths: &[&Path], noun: &str) -> Option<Fact> {
        let present = paths.iter().filter_map(|path| Some((*path, path.symlink_metadata().ok()?)));
        let mut present: Vec<_> =
            present.map(|(path, file)| (path.to_owned(), file.is_dir())).collect();
        present.sort();
        present.dedup_by(|inner, outer| inner.0.starts_with(&outer.0));
        let mut is_whole = true;
        if let [(folder, true)] = &present[..] {
            self.facts.at_stake.push(folder.to_string_lossy().into_owned());
            let inside = WalkDir::new(folder).min_depth(1).max_depth(1).into_iter().flatten();
            present = inside
                .take(ENTRIES_MAX)
                .map(|entry| (entry.path().to_owned(), entry.file_type().is_dir()))
                .collect();
            is_whole = present.len() < ENTRIES_MAX;
        } else if present.is_empty() {
            return None;
        }
        // Loose files come first: they are the likeliest to be somebody's only copy.
        present.sort_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)));
        let mut entries_left = ENTRIES_MAX;
        let measure = |(path, is_folder)| self.measure(path, is_folder, &mut entries_left);
        let parts: Vec<_> = present.into_iter().map(measure).collect();
        let files: usize = parts.iter().map(|part| part.files).sum();
        let bytes = parts.iter().map(|part| part.bytes).sum();
        is_whole &= parts.iter().all(|part| part.is_whole);
        let fact = Fact::plain(format!("Deletes {}.", amount(files, noun, bytes, is_whole)));

        let names = parts.iter().take(Fact::SAMPLES_MAX).map(|part| part.path.to_string_lossy());
        self.facts.at_stake.extend(names.map(String::from));
        let samples = parts.iter().map(|part| {
            let path = self.facts.folders.short(&part.path);
            match part.is_folder {
                true => {
                    format!("{path}/ ({})", amount(part.files, "file", part.bytes, part.is_whole))
                }
                false => format!("{path} ({})", ByteSize(part.bytes)),
            }
        });
        Some(fact.listing(samples, parts.len()))
    }

    fn measure(&self, path: PathBuf, is_folder: bool, entries_left: &mut usize) -> Measured {
        let walk = WalkDir::new(&path).follow_root_links(false);
        let mut measured = Measured { path, is_folder, files: 0, bytes: 0, is_whole: true };
        for entry in walk {
            if *entries_left == 0 || Instant::now() > self.git.deadline {
                measured.is_whole = false;
                break;
            }
            *entries_left -= 1;
            match entry.and_then(|entry| entry.metadata()) {
                Ok(file) if file.is_dir() => {}
                Ok(file) => {
                    measured.files += 1;
                    measured.bytes += file.len();
                }
                Err(_) => measured.is_whole = false,
            }
        }
        measured
    }
}

fn amount(files: usize, noun: &str, bytes: u64, is_whole: bool) -> String {
    let bound = if is_whole { "" } else { "at least " };
    format!("{bound}{}, {}", count(files, noun), ByteSize(bytes))
}
