//! A program's data goes back together, or not at all.
//!
//! The files of a database server or of another version control system only make sense in one
//! state. No list says which folders those are: a binary file that has been changed since shows
//! that a program has gone on with one.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use super::links::is_among;
use super::plan::{Basis, Plan};
use super::step::Why;
use crate::git::{self, Tracked};
use crate::platform::files::open_regular;
use crate::undo::path::RawPath;

/// Git looks at as many bytes to tell whether a file is binary.
const SAMPLE_BYTES: u64 = 8000;

impl Plan {
    /// Gives up the steps that belong with a binary file that has been changed since.
    pub(super) fn keep_data_whole(&mut self, basis: &Basis) {
        let (tracked, installed) = (Tracked::default(), basis.dependencies());
        let repositories = self.repositories.clone();
        let whole_of = |path: &RawPath| {
            let is_untracked = |path: &RawPath| {
                !tracked.includes(path.as_path())
                    && !git::is_work_tree(path.as_path())
                    && !basis.projects.iter().any(|project| project.is_within(path))
            };
            if repositories.part(path).is_some() || is_among(path, &installed) {
                return None;
            }
            // It is the highest folder that git knows nothing of, or else the files of one name.
            let folder = path.ancestors().take_while(is_untracked).last();
            let named = || RawPath::new(&path.as_path().with_extension(""));
            folder.or_else(|| named().filter(|_| is_untracked(path)))
        };
        let changed = self.left.iter().filter(|(_, why)| **why == Why::ChangedLater);
        let in_use = changed.filter(|(path, _)| is_data(path.as_path()));
        let in_use: HashMap<_, _> =
            in_use.filter_map(|(path, _)| Some((whole_of(path)?, path.to_string()))).collect();
        if !in_use.is_empty() {
            self.leave_where(|step| {
                Some(Why::WithData(in_use.get(&whole_of(&step.path)?)?.clone()))
            });
        }
    }
}

/// Whether a file is binary, and not compiled code.
fn is_data(path: &Path) -> bool {
    let mut sample = Vec::new();
    open_regular(path).is_ok_and(|file| file.take(SAMPLE_BYTES).read_to_end(&mut sample).is_ok())
        && sample.contains(&0)
        && !sample.starts_with(b"\x7fELF")
}
