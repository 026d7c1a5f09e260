//! Working out what an action changed in a project, from the scan before it and another one now.

use std::collections::BTreeSet;

use super::version::Version;
use super::{Scan, baseline};
use crate::undo::change::{After, Comparer, End};
use crate::undo::gap::Gap;
use crate::undo::generated::{fingerprint, lost_dependencies};
use crate::undo::node::alike;
use crate::undo::path::RawPath;
use crate::undo::store::{Name, Notes, Store};
use crate::undo::walk::{Extent, Roots};
use crate::undo::{Error, Result};

impl Store {
    /// Stores what differs from the copy `name` as the action's change. The copy goes once the
    /// action's end is known.
    pub(in crate::undo) fn take_in_project(
        &self,
        name: Name,
        end: End,
        also: &BTreeSet<RawPath>,
    ) -> Result<()> {
        let at_hand = |folders: &[RawPath]| {
            let latest = self.projects.latest(baseline(folders));
            latest.try_lock().ok().and_then(|latest| latest.clone())
        };
        let (version, stored, mut notes) = Version::read(self, name, at_hand)?;
        let scan = Scan::of_project(&stored.folders, &version, self.own)?;
        let mut before = stored.targets;
        let mut after = After::observe(self, &before)?;
        after.complete_databases(|path| before.covered(path));
        let targets = before.roots.clone();
        let mut unseen = Roots::default();
        for path in stored.blind.iter().chain(&notes.generated).chain(notes.fingerprints.keys()) {
            unseen.add(path.clone(), Extent::Below);
        }
        let is_covered = |path: &RawPath| !targets.covers(path) && !unseen.covers(path);
        let mut comparer = Comparer::new(self);
        for (path, node) in scan.found.into_iter().filter(|(path, _)| is_covered(path)) {
            let was = version.get(&path);
            let is_unsaved =
                was.and_then(|was| was.file()).is_some_and(|file| file.digest.is_none());
            if is_unsaved && alike(was, Some(&node)) {
                continue;
            }
            // Without a digest, only this very file counts as the action's result.
            let found = comparer.difference(&path, was, node.clone()).unwrap_or(Some(node));
            after.changed.extend(found.map(|node| (path, Some(node))));
        }
        after.changed.extend(scan.gone.into_iter().filter(is_covered).map(|path| (path, None)));
        after.complete_databases(|path| is_covered(path).then(|| version.get(path)));
        let saved =
            |path: &RawPath| before.covered(path).or(is_covered(path).then(|| version.get(path)));
        after.add_taken_back(self, name.owner, saved)?;
        for (blind, _) in scan.blind.into_iter().filter(|(path, _)| is_covered(path)) {
            let hidden = version.entries().filter(|(path, _)| path.is_within(&blind));
            before.tree.extend(hidden.map(|(path, node)| (path.clone(), node.clone())));
            before.roots.add(blind.clone(), Extent::Below);
            after.blind.add(blind, Extent::Below);
        }
        let is_inside = |path: &&RawPath| stored.folders.iter().any(|top| path.is_within(top));
        let changed = after.changed.keys().chain(also.iter().filter(is_inside));
        for path in changed.filter(|path| is_covered(path)) {
            before.roots.add(path.clone(), Extent::Itself);
            // Read-only folders on the way have to be opened for a restore.
            let is_closed =
                |above: &RawPath| version.get(above).is_some_and(|node| !node.is_open_to_owner());
            for place in path.ancestors().filter(is_closed).chain([path.clone()]) {
                before.tree.extend(version.get(&place).cloned().map(|node| (place, node)));
            }
        }
        notes.gaps = changed_dependencies(&notes, scan.dependencies, &targets);
        notes.generated.extend(scan.output);
        notes.generated.sort_unstable();
        notes.generated.dedup();
        notes.generated.retain(|folder| !targets.covers(folder));
        let after = (end == End::Now).then_some(after);
        self.write_change(name.owner, before, after, notes, |writer, _, digest| {
            // What cannot be read is told when it is needed, and costs no other file its copy.
            match writer.copy_from(version.lookup(digest), digest) {
                Err(Error::Missing) => Ok(()),
                copied => copied,
            }
        })?;
        if end == End::Now { self.remove(name) } else { Ok(()) }
    }
}

/// A gap for each folder of dependencies that is new or no longer as `notes` saw it, unless it was
/// saved as one of the `targets`.
fn changed_dependencies(notes: &Notes, now: Vec<RawPath>, targets: &Roots) -> Vec<Gap> {
    let folders: BTreeSet<_> = notes.fingerprints.keys().cloned().chain(now).collect();
    // Store 2 lists them among the build output.
    let is_changed = |folder: &&RawPath| {
        !targets.covers(folder)
            && !notes.generated.contains(folder)
            && notes.fingerprints.get(*folder) != Some(&fingerprint(folder))
    };
    folders.iter().filter(is_changed).map(lost_dependencies).collect()
}
