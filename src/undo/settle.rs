//! Bringing both kinds of copy into one form: the paths that an action changed, before and after.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::change::{After, Before, End};
use super::disk::Parents;
use super::node::{Digest, Node, alike};
use super::path::RawPath;
use super::save::{Saved, before, project, read_before};
use super::store::{Limit, Lookup, Name, Notes, Role, Store, Writer};
use super::walk::{Extent, Roots};
use super::{Error, Result};
use crate::approval::RequestId;
use crate::git::{self, Locator, Part};

/// What an action wrote is kept for its diff, up to this much of one file and of all.
pub(super) const SHOWN_BYTES_MAX: u64 = 1 << 20;
const SHOWN_TOTAL_BYTES_MAX: u64 = 32 << 20;

/// The body of a `turn_end` snapshot: the files that were no longer as the turn's actions left them.
pub(super) type TurnEnd = BTreeMap<RawPath, Option<Node>>;

impl Store {
    /// Notes what the action whose copy `files` describes has changed.
    pub fn note_after(&self, request_id: RequestId, files: &Value) -> Result<()> {
        if self.settle(request_id, files, End::Now, &BTreeSet::new())? {
            return Ok(());
        }
        let (before, _) = read_before(&mut Lookup::new(self), request_id, files)?;
        let mut after = After::observe(self, &before)?;
        after.complete_databases(|path| before.covered(path));
        let notes = Notes { observed_at: Some(self.note_look()), ..Notes::default() };
        self.write_after(request_id, &after, notes)
    }

    /// Takes in an action's journal or the copy of its project, if it has one, and says so. With
    /// an unknown end, the change also covers the paths in `also`.
    pub(super) fn settle(
        &self,
        request_id: RequestId,
        files: &Value,
        end: End,
        also: &BTreeSet<RawPath>,
    ) -> Result<bool> {
        let _alone = self.settling(request_id);
        if end == End::Unknown && self.has(Name::after(request_id))? {
            return Ok(false);
        }
        match Saved::deserialize(files) {
            Ok(Saved::Journal) if self.has_journal(request_id) => {
                self.take_in_journal(request_id, end)?;
            }
            Ok(Saved::Scan(number)) if self.has(project(request_id, number))? => {
                self.take_in_project(project(request_id, number), end, also)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Stores a change, less all that is known not to have changed. `keep` gives the writer the
    /// content that a path had before.
    pub(super) fn write_change(
        &self,
        request_id: RequestId,
        mut state: Before,
        after: Option<After>,
        mut notes: Notes,
        mut keep: impl FnMut(&mut Writer<'_>, &RawPath, &Digest) -> Result<()>,
    ) -> Result<()> {
        if let Some(after) = &after {
            state.tree.retain(|path, node| {
                let is_closed = node.is_folder() && !node.is_open_to_owner();
                after.changed.contains_key(path) || is_closed || after.blind.covers(path)
            });
            state.roots = Roots::each(after.changed.keys().cloned());
            after.blind.iter().for_each(|(path, _)| state.roots.add(path.clone(), Extent::Below));
            notes.journalled_at.retain(|path, _| state.roots.covers(path));
            notes.placed_at.retain(|path, _| after.changed.contains_key(path));
            notes.dependencies.retain(|folder| folder.below(&after.changed).next().is_some());
            notes.observed_at = Some(self.note_look());
        }
        // A command that changed nothing costs no sync.
        if after.is_none() || !state.roots.is_empty() || self.has(before(request_id, 0))? {
            let mut writer = Writer::new(self, Limit::Promised);
            for (path, node) in &state.tree {
                node.file()
                    .and_then(|file| file.digest)
                    .map_or(Ok(()), |digest| keep(&mut writer, path, &digest))?;
            }
            writer.notes = notes.clone();
            writer.commit(before(request_id, 0), vec![request_id], &state)?;
        }
        after.map_or(Ok(()), |after| self.write_after(request_id, &after, notes))
    }

    fn write_after(&self, request_id: RequestId, after: &After, mut notes: Notes) -> Result<()> {
        // These describe the state before, and are stored with that.
        (notes.named, notes.journalled_at, notes.fingerprints, notes.placed_at) =
            Default::default();
        let write = |limit, is_shown: bool| {
            let mut writer = Writer::new(self, limit);
            if is_shown {
                keep_shown(&mut writer, &after.changed, &notes)?;
            }
            writer.notes = notes.clone();
            writer.commit(Name::after(request_id), vec![request_id], after).map(drop)
        };
        write(Limit::Copy, true).or_else(|_| write(Limit::Promised, false))
    }

    /// Notes how the files that a turn's `actions` changed are at its end, oldest action first.
    /// What a host's own hooks did to them after each action is then known to be part of the turn.
    pub(crate) fn note_turn_end(&self, owner: RequestId, actions: &[RequestId]) -> Result<()> {
        let mut state = TurnEnd::new();
        for request_id in actions {
            match Lookup::new(self).read_with_notes::<After>(Name::after(*request_id)) {
                Ok((after, notes)) => state.extend(
                    after.changed.into_iter().filter(|(path, _)| !notes.is_dependency(path)),
                ),
                Err(Error::Missing) => {}
                Err(error) => return Err(error),
            }
        }
        if state.is_empty() {
            return Ok(());
        }
        let (mut parents, git) = (Parents::default(), Locator::default());
        state.retain(|path, node| {
            if node.as_ref().and_then(Node::file).is_none() || git.part(path.as_path()).is_some() {
                return false;
            }
            let now =
                parents.entry(path).ok().and_then(|entry| entry.look(SHOWN_BYTES_MAX).ok()?);
            let is_rewritten = now.is_some() && !alike(now.as_ref(), node.as_ref());
            *node = now;
            is_rewritten
        });
        let name = Name { owner, number: 0, role: Role::TurnEnd };
        Writer::new(self, Limit::Copy).commit(name, actions.to_vec(), &state).map(drop)
    }
}

/// Keeps the new content of the files that a diff could show, and of git's index, which undo
/// compares by what it stages.
fn keep_shown(
    writer: &mut Writer<'_>,
    changed: &BTreeMap<RawPath, Option<Node>>,
    notes: &Notes,
) -> Result<()> {
    let git = Locator::default();
    let (mut parents, mut room) = (Parents::default(), SHOWN_TOTAL_BYTES_MAX);
    for (path, node) in changed.iter().filter(|(path, _)| !notes.is_dependency(path)) {
        let Some(state) = node.as_ref().and_then(Node::file) else { continue };
        let is_wanted = match git.part(path.as_path()) {
            Some(Part::Index) => state.size <= git::index::BYTES_MAX,
            Some(part) if part != Part::Setting => false,
            _ => state.size <= SHOWN_BYTES_MAX.min(room),
        };
        if is_wanted
            && let Some(file) =
                parents.entry(path).ok().and_then(|entry| entry.open_file(state).ok())
        {
            room = room.saturating_sub(state.size);
            match writer.add_file(path, &file, state.size) {
                Ok(_) | Err(Error::Unreadable { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}
