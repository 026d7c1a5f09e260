//! A database and its side files go back together, or not at all.
//!
//! Part of a SQLite database's content can be in its log, and a log only fits the very state of
//! the main file that it was written for.

use super::links::Links;
use super::plan::{Basis, Plan};
use super::route::Doubt;
use super::step::Why;
use crate::undo::database::{files, has_whole_pages, is_shared_memory, main_file, without_suffix};
use crate::undo::disk::Entry;
use crate::undo::node::Node;
use crate::undo::path::RawPath;

/// Whether `links` has another file that, by its name, is of one database with `path`.
pub(super) fn has_company(path: &RawPath, links: &Links<'_>) -> bool {
    let main = without_suffix(path);
    files(&main).iter().any(|other| other != path && links.contains_key(other))
}

impl Plan {
    /// Finds the databases that it has steps for, and leaves those that it must not restore.
    pub(super) fn find_databases(&mut self, links: &Links<'_>, basis: &Basis) {
        for (path, step) in &self.steps {
            let main = without_suffix(path);
            let was = self.origins.get(&main).and_then(Option::as_ref).is_some_and(has_whole_pages);
            let is = main != *path || step.from.as_ref().is_some_and(has_whole_pages);
            if is && main_file(path).is_some() || was && has_company(&main, links) {
                self.databases.insert(main);
            }
        }
        for database in self.databases.clone() {
            self.require_one_state(&database, links);
            // Opening a database to read it looks like opening it to write, so the changes that
            // were found may all be another program's.
            let is_new = self.origins.get(&database) == Some(&None);
            if basis.is_redo() || is_new || basis.may_overwrite.force {
                continue;
            }
            for path in files(&database) {
                if self.steps.get(&path).is_none_or(|step| step.from.is_none()) {
                    continue;
                } else if basis.may_overwrite.unattributed {
                    self.doubt(&path, Doubt::Database);
                } else {
                    self.leave(&path, Why::Unattributed);
                }
            }
        }
    }

    /// Leaves each file of `database` that has no saved state, and was written since the others'.
    fn require_one_state(&mut self, database: &RawPath, links: &Links<'_>) {
        let parts: Vec<_> = files(database).into_iter().filter(|p| !is_shared_memory(p)).collect();
        let first_changes = parts.iter().filter_map(|path| links.get(path)?.last());
        let states = first_changes.flat_map(|link| [link.before, link.after.flatten()]);
        let latest = states.filter_map(|node| Some(node?.file()?.modified)).max();
        for path in parts.iter().filter(|path| !links.contains_key(*path)) {
            let now = Entry::at(path).glance().ok().flatten();
            let written = now.as_ref().and_then(Node::file).filter(|file| file.size > 0);
            if written.zip(latest).is_some_and(|(file, latest)| file.modified > latest) {
                self.leave(path, Why::ChangedLater);
            }
        }
    }

    /// Gives up all steps of each database of which a file stays. Says if there were any.
    pub(super) fn keep_databases_whole(&mut self) -> bool {
        let count_before = self.steps.len();
        for parts in Vec::from_iter(self.databases.iter().map(files)) {
            let Some(cause) = parts.iter().find_map(|path| self.left.get(path)) else { continue };
            let why = if cause.awaits_yes() { cause.clone() } else { Why::WithDatabase };
            for path in &parts {
                if self.steps.contains_key(path) {
                    self.leave(path, why.clone());
                }
            }
        }
        self.steps.len() < count_before
    }
}
