//! The paths that `find`, `grep -l` and their like may print, worked out only when they matter.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use walkdir::DirEntry;

use super::Search;
use super::find::Query;
use crate::policy::shell::{Arg, Known, Shell};

const PATHS_MAX: usize = 5000;

/// Reading a file counts as much as listing this many entries.
const ENTRIES_PER_FILE: usize = 20;

#[derive(Debug)]
pub(in crate::policy) struct Listing {
    pub(super) cwd: PathBuf,
    pub(super) roots: Vec<String>,
    /// Whether each path ends with NUL, and not a line break.
    pub nul: bool,
    /// Whether the paths are printed without their root.
    pub(super) is_bare: bool,
    pub(super) selection: Selection,
}

#[derive(Debug)]
pub(super) enum Selection {
    /// What reaches the given action of a query.
    Find(Rc<Query>, usize),
    Search(Search),
}

/// How the reader of a listing takes it apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::policy) enum Splitting {
    Lines,
    Words,
}

impl Splitting {
    /// Whether a path would reach the reader as anything but itself.
    fn garbles(self, path: &str) -> bool {
        let is_special = |c: char| c.is_whitespace() || "'\"*?[".contains(c);
        path.contains(['\n', '\\'])
            || path.trim() != path
            || self == Self::Words && path.contains(is_special)
    }
}

impl Shell<'_, '_> {
    /// Every path that a listing may hold, or `None` if that cannot be told. Where nothing on the
    /// disk fits, a pattern stands for what may be there by then, as it does for a glob.
    pub(in crate::policy) fn list_paths(
        &mut self,
        listing: &Listing,
        splitting: Splitting,
    ) -> Option<Vec<Arg>> {
        let is_odd = |path: &Path| {
            splitting.garbles(&path.strip_prefix(&listing.cwd).unwrap_or(path).to_string_lossy())
        };
        if !self.new_links.is_empty()
            || self.analysis.targets.keys().any(|target| is_odd(&target.path))
        {
            return None;
        }
        let mut paths = Vec::new();
        for root in &listing.roots {
            let (start, before) = (listing.cwd.join(root), paths.len());
            let mut entries = self
                .analysis
                .disk()
                .walk(&start)?
                .follow_root_links(matches!(listing.selection, Selection::Search(_)))
                .into_iter();
            while let Some(entry) = entries.next() {
                self.analysis.spend_entry().then_some(())?;
                let Ok(entry) = entry else { continue };
                let below = entry.path().strip_prefix(&start).ok()?.to_str()?;
                let spelled = spell(listing, root, below);
                let (is_selected, is_entered) = self.select(&listing.selection, &entry, &spelled);
                if !is_entered && entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
                if is_selected {
                    (paths.len() < PATHS_MAX && !splitting.garbles(&spelled)).then_some(())?;
                    paths.push(spelled);
                }
            }
            if paths.len() == before {
                let pattern = match &listing.selection {
                    Selection::Find(query, _) => query.first_name(),
                    Selection::Search(search) => search.includes.first().map(String::as_str),
                };
                paths.push(spell(listing, root, pattern.unwrap_or("*")));
            }
        }
        self.analysis.globbed = true;
        Some(paths.into_iter().map(|text| Arg { text, known: Known::Listed }).collect())
    }

    /// Whether an entry may be listed, and whether what lies below it may be.
    fn select(&mut self, selection: &Selection, entry: &DirEntry, spelled: &str) -> (bool, bool) {
        match selection {
            Selection::Find(query, action) => query.visit(entry, spelled, *action),
            Selection::Search(search) if !search.enters(entry) => (false, false),
            Selection::Search(search) => {
                let is_read = entry.depth() == 0 && !self.analysis.disk().is_folder(entry.path())
                    || entry.file_type().is_file() && search.reads(entry.path());
                // The text may change a file before the search gets to it.
                let is_settled = self.analysis.files_only && self.analysis.targets.is_empty();
                let cost = if is_read { ENTRIES_PER_FILE } else { 0 };
                self.analysis.entries_left = self.analysis.entries_left.saturating_sub(cost);
                (
                    is_read
                        && (!is_settled || search.may_match(self.analysis.disk(), entry.path())),
                    true,
                )
            }
        }
    }
}

fn spell(listing: &Listing, root: &str, below: &str) -> String {
    match below {
        "" => root.to_owned(),
        _ if listing.is_bare => below.to_owned(),
        _ if root.ends_with('/') => format!("{root}{below}"),
        _ => format!("{root}/{below}"),
    }
}
