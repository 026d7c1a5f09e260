//! The daemon's side of a journal after its command: taking it into the store.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::log::{AGAIN_SECONDS, Content, LINKS, Placed, Record, Records, content_path, link_path};
use super::plan::{is_of_this_boot, remove_unused};
use crate::approval::RequestId;
use crate::platform::files::birth;
use crate::undo::change::{After, Before, End};
use crate::undo::disk::{self, Entry, SECOND};
use crate::undo::gap::Gap;
use crate::undo::generated::{is_stray, lost_dependencies};
use crate::undo::node::{Digest, FileState, Inode, Kind, Node, alike};
use crate::undo::path::RawPath;
use crate::undo::store::{Notes, Store, Writer};
use crate::undo::walk::Roots;
use crate::undo::{Error, Result};

/// A journal whose executor has gone is left this long for a report of its end.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);
/// An empty folder is left this long for its executor to start.
const UNUSED_AFTER: Duration = Duration::from_secs(2 * 3600);

/// Where in a journal some content is.
enum Place {
    Log { start: u64, size: usize },
    File { path: PathBuf, size: u64 },
}

/// What a journal says.
#[derive(Default)]
struct Contents {
    before: BTreeMap<RawPath, Option<Node>>,
    notes: Notes,
    /// The second of each path's last record.
    changed_at: HashMap<RawPath, i64>,
    /// The folders of dependencies that a card promised to restore.
    promised: Vec<RawPath>,
    places: HashMap<Digest, Place>,
    /// The content of the files that have several names.
    by_inode: HashMap<Inode, Option<Digest>>,
    /// The files that the command left at a path by a rename.
    left: Vec<(RawPath, Placed)>,
    /// The files as they were when the command had finished with them.
    finished: Vec<(RawPath, Placed)>,
    /// The paths that something else changed while the command was at work on them.
    shared: Vec<RawPath>,
    is_closed: bool,
}

impl Contents {
    fn take(&mut self, folder: &Path, record: Record, bytes: &[u8], start: u64) {
        match record {
            Record::SavedToTheSecond { path, before, content, at_seconds } => {
                let at_nanoseconds = at_seconds.saturating_mul(SECOND);
                let record = Record::Saved { path, before, content, at_nanoseconds };
                self.take(folder, record, bytes, start);
            }
            Record::Saved { path, mut before, content, at_nanoseconds } => {
                if let Some(node) = &mut before {
                    self.locate(folder, node, content, bytes, start);
                }
                self.changed_at.insert(path.clone(), at_nanoseconds / SECOND);
                self.notes.journalled_at.insert(path.clone(), at_nanoseconds);
                self.before.insert(path, before);
            }
            Record::Again { path, at_seconds } => drop(self.changed_at.insert(path, at_seconds)),
            Record::Generated(output) => {
                // What was noted of a new folder before it turned out to be output is no part of it.
                if self.before.get(&output) == Some(&None) {
                    self.forget(&output);
                }
                self.notes.generated.push(output);
            }
            Record::Dependencies { folder, is_promised } => {
                self.promised.extend(is_promised.then(|| folder.clone()));
                if !self.notes.dependencies.contains(&folder) {
                    self.notes.dependencies.push(folder);
                }
            }
            Record::Gap(gap) => self.notes.gaps.push(gap),
            Record::Closed => self.is_closed = true,
            Record::Shared(path) => self.shared.push(path),
            Record::Copied { from, to } => self.notes.gaps.push(Gap::Original { from, to }),
            Record::Left { path, placed } => self.left.push((path, placed)),
            Record::Finished { path, placed } => self.finished.push((path, placed)),
            Record::Began { at_nanoseconds } => self.notes.began_at = Some(at_nanoseconds),
            Record::Moved { from, to } => self.notes.moves.push((from, to)),
        }
    }

    /// Gives a file the digest of its record's content, if all of that is there as it was saved.
    fn locate(
        &mut self,
        folder: &Path,
        node: &mut Node,
        content: Content,
        bytes: &[u8],
        start: u64,
    ) {
        let Kind::File(state) = &mut node.kind else { return };
        let in_file = |path: PathBuf, file: &File, state: &FileState| {
            file.metadata().ok().filter(|found| found.len() >= state.size)?;
            let digest = disk::digest(file.take(state.size)).ok()?;
            let is_as_saved = state.digest.is_none_or(|saved| saved == digest);
            is_as_saved.then_some((digest, Place::File { path, size: state.size }))
        };
        let found = match content {
            Content::Follows => {
                Some((blake3::hash(bytes).into(), Place::Log { start, size: bytes.len() }))
            }
            Content::File(number) => {
                let path = content_path(folder, number);
                File::open(&path).ok().and_then(|file| in_file(path, &file, state))
            }
            Content::Link(number) => {
                let path = link_path(folder, number);
                File::open(&path).ok().and_then(|file| {
                    node.attributes = disk::attributes(&file);
                    let found = in_file(path, &file, state);
                    found.filter(|_| file.metadata().is_ok_and(|now| is_unwritten(&now, state)))
                })
            }
            Content::None => None,
            Content::Earlier => {
                state.digest = self.by_inode.get(&state.inode).copied().flatten();
                return;
            }
        };
        state.digest = found.as_ref().map(|(digest, _)| *digest);
        self.places.extend(found);
        if state.links > 1 {
            self.by_inode.insert(state.inode, state.digest);
        }
    }

    fn forget(&mut self, folder: &RawPath) {
        let below: Vec<_> = folder.below(&self.before).map(|(path, _)| path.clone()).collect();
        let output = below.iter().filter(|path| !is_stray(path));
        output.chain([folder]).for_each(|path| drop(self.before.remove(path)));
    }

    fn state_before(&mut self) -> Before {
        let roots = Roots::each(self.before.keys().cloned());
        let paths = std::mem::take(&mut self.before).into_iter();
        Before { roots, tree: paths.filter_map(|(path, node)| Some((path, node?))).collect() }
    }

    /// Adds the paths that the command changed and then put back. An action that ran at the same
    /// time may have saved such a path as it was in between.
    fn add_passing_changes(&self, before: &Before, after: &mut After) {
        let is_dependency = |path: &RawPath| self.notes.is_dependency(path);
        for (path, _) in before.roots.iter().filter(|(path, _)| !is_dependency(path)) {
            let was = before.tree.get(path);
            let is_untouched = was.and_then(Node::file).is_some_and(|saved| {
                let now = path.as_path().symlink_metadata();
                now.is_ok_and(|now| saved.settled == Some((now.ctime(), now.ctime_nsec())))
            });
            if !is_untouched && !after.blind.covers(path) {
                after.changed.entry(path.clone()).or_insert_with(|| was.cloned());
            }
        }
    }

    /// Notes the paths whose state after is a file that the command renamed there. That holds too
    /// where somebody else has replaced it since, so that undo sees a later change.
    fn note_placed(&mut self, before: &Before, after: &mut After) {
        let inode = |node: &Node| node.file().map(|state| state.inode);
        for (path, Placed { file, born, at_nanoseconds }) in self.left.drain(..) {
            let now = Entry::at(&path).glance().ok().flatten();
            // A file system gives the inode of a file that has gone to the next one.
            let is_there =
                now.as_ref().and_then(inode) == inode(&file) && birth(path.as_path()) == born;
            if !before.roots.covers(&path) || is_there && !alike(now.as_ref(), Some(&file)) {
                continue;
            }
            if !is_there {
                after.changed.insert(path.clone(), Some(file));
            }
            self.notes.placed_at.insert(path, at_nanoseconds);
        }
    }

    /// Finds the files that something else has changed since the command finished with them. Undo
    /// then sees a later change. If another action may have made that, it is only in doubt.
    fn note_finished(
        &mut self,
        before: &Before,
        after: &mut After,
        had_company: bool,
    ) -> HashSet<RawPath> {
        let mut doubted = HashSet::new();
        for (path, Placed { file, at_nanoseconds, .. }) in self.finished.drain(..) {
            let (Some(was), Some(now)) = (before.covered(&path), after.changed.get(&path)) else {
                continue;
            };
            if alike(now.as_ref(), Some(&file)) || self.notes.placed_at.contains_key(&path) {
                continue;
            } else if had_company {
                doubted.insert(path);
            } else if alike(was, Some(&file)) {
                after.changed.remove(&path);
            } else {
                after.changed.insert(path.clone(), Some(file));
                self.notes.placed_at.insert(path, at_nanoseconds);
            }
        }
        for path in self.shared.drain(..) {
            self.notes.placed_at.remove(&path);
            doubted.insert(path);
        }
        doubted
    }

    /// Besides the `doubted` files, one that was written long after the command last opened it may
    /// be a person's work.
    fn attribute(&mut self, after: &After, doubted: &HashSet<RawPath>) {
        let is_commands = |(path, node): &(&RawPath, &Option<Node>)| {
            let written = node.as_ref().and_then(Node::file).map(|file| file.modified.0);
            let times = written.zip(self.changed_at.get(*path));
            times.is_none_or(|(written, at)| written <= at + 2 * AGAIN_SECONDS)
                && !doubted.contains(*path)
        };
        if !after.changed.iter().all(|change| is_commands(&change)) {
            let own = after.changed.iter().filter(is_commands).map(|(path, _)| path.clone());
            self.notes.named = Some(Roots::each(own));
        }
    }
}

impl Store {
    /// Stores what a journal says as the action's change. The journal goes once nothing more can
    /// be written to it.
    pub(in crate::undo) fn take_in_journal(&self, request_id: RequestId, end: End) -> Result<()> {
        let folder = self.journal_folder(request_id);
        let (records, mut contents) = (Records::open(&folder)?, Contents::default());
        if let Some(records) = &records {
            records.each(|record, bytes, start| contents.take(&folder, record, bytes, start))?;
        }
        let is_live = records.as_ref().is_some_and(|records| records.is_live);
        // The log is made at the first change, so only a power failure can hide that there was one.
        let is_whole = contents.is_closed || records.is_none() && is_of_this_boot(&folder);
        if !is_whole && !is_live {
            contents.notes.gaps.push(Gap::Unclosed);
        }
        let is_known = end == End::Now && !is_live;
        let mut before = contents.state_before();
        let mut after = is_known.then(|| After::observe(self, &before)).transpose()?;
        self.fit_dependencies(&mut contents, &mut before, after.as_mut())?;
        if let Some(after) = &mut after {
            after.add_taken_back(self, request_id, |path| before.covered(path))?;
            contents.note_placed(&before, after);
            let first_change = contents.notes.journalled_at.values().min();
            let had_company = first_change.is_some_and(|at| self.had_company(*at));
            let doubted = contents.note_finished(&before, after, had_company);
            contents.attribute(after, &doubted);
            after.complete_databases(|path| before.covered(path));
            if had_company {
                contents.add_passing_changes(&before, after);
            }
        }
        let keep = |writer: &mut Writer<'_>, path: &RawPath, digest: &Digest| match (
            contents.places.get(digest),
            &records,
        ) {
            (Some(&Place::Log { start, size }), Some(records)) => {
                let mut bytes = vec![0; size];
                records.file.read_exact_at(&mut bytes, start)?;
                writer.add_bytes(&bytes).map(drop)
            }
            (Some(Place::File { path: kept, size }), _) => {
                writer.add_file(path, &File::open(kept)?, *size).map(drop)
            }
            _ => Err(Error::Missing),
        };
        self.write_change(request_id, before, after, contents.notes, keep)?;
        if is_known || records.is_some() && !is_live {
            self.remove_journal(request_id)?;
        }
        Ok(())
    }

    /// Thousands of hard links take a while to remove, so the command does not wait for that.
    fn remove_journal(&self, request_id: RequestId) -> io::Result<()> {
        let folder = self.journal_folder(request_id);
        if !folder.join(LINKS).exists() {
            return fs::remove_dir_all(folder);
        }
        fs::create_dir_all(self.spent_folder())?;
        let spent = self.spent_folder().join(request_id.to_string());
        fs::rename(folder, &spent)?;
        std::thread::Builder::new().spawn(|| fs::remove_dir_all(spent)).map(drop)
    }

    /// Takes out of a change each folder of dependencies that cannot come back whole, and records
    /// that. Unless a card promised them, they may take half of the room that is left.
    fn fit_dependencies(
        &self,
        contents: &mut Contents,
        before: &mut Before,
        mut after: Option<&mut After>,
    ) -> Result<()> {
        let (mut needed, mut kept) = (0, Vec::new());
        for folder in std::mem::take(&mut contents.notes.dependencies) {
            let changed = folder.below(&before.tree).filter(|(path, _)| {
                after.as_ref().is_none_or(|after| after.changed.contains_key(*path))
            });
            let files: Vec<_> = changed.filter_map(|(_, node)| node.file()).collect();
            let bytes: u64 = files.iter().map(|file| file.size).sum();
            let wanted = (needed + bytes).saturating_mul(2);
            let has_room = contents.promised.contains(&folder) || self.available(wanted)? >= wanted;
            let is_lost = contents.notes.gaps.iter().any(
                |gap| matches!(gap, Gap::Dependencies { folder: lost, .. } if *lost == folder),
            );
            if !is_lost && (!has_room || files.iter().any(|file| file.digest.is_none())) {
                contents.notes.gaps.push(lost_dependencies(&folder));
            }
            if has_room && !is_lost {
                needed += bytes;
                kept.push(folder);
                continue;
            }
            before.roots.remove_within(&folder);
            before.tree.retain(|path, _| !path.is_within(&folder));
            if let Some(after) = &mut after {
                after.changed.retain(|path, _| !path.is_within(&folder));
                after.blind.remove_within(&folder);
            }
        }
        contents.notes.dependencies = kept;
        Ok(())
    }

    /// Each path in a journal that has not been taken in, with the last moment at which it can have
    /// lost its name. It is `None` if there is no such journal, or if the journal may lack a path.
    pub(in crate::undo) fn journalled_paths(
        &self,
        request_id: RequestId,
    ) -> Option<HashMap<RawPath, i64>> {
        let folder = self.journal_folder(request_id);
        let Some(records) = Records::open(&folder).ok()? else {
            return is_of_this_boot(&folder).then(HashMap::new);
        };
        let (mut paths, mut is_whole, mut has_gap) = (HashMap::new(), records.is_live, false);
        let take = |record, _: &[u8], _| match record {
            Record::Saved { path, at_nanoseconds, .. } => {
                paths.insert(path, (at_nanoseconds / SECOND + 1) * SECOND);
            }
            Record::SavedToTheSecond { path, at_seconds, .. }
            | Record::Again { path, at_seconds } => {
                paths.insert(path, (at_seconds + 1) * SECOND);
            }
            Record::Gap(_) => has_gap = true,
            Record::Closed => is_whole = true,
            _ => {}
        };
        records.each(take).ok()?;
        (is_whole && !has_gap).then_some(paths)
    }

    /// Takes in the journals of executors that were killed, and of those that never wrote one.
    pub(in crate::undo) fn sweep_journals(&self, now: SystemTime) -> Result<()> {
        // What a crash has left there. Whatever resists is tried again at the next sweep.
        for spent in fs::read_dir(self.spent_folder()).into_iter().flatten().flatten() {
            let _ = fs::remove_dir_all(spent.path());
        }
        for (request_id, folder) in self.journals() {
            let _alone = self.settling(request_id);
            let is_before = |time, found: io::Result<fs::Metadata>| {
                found.and_then(|found| found.modified()).is_ok_and(|modified| modified < time)
            };
            match Records::open(&folder)? {
                Some(Records { is_live: false, file })
                    if is_before(now - ABANDONED_AFTER, file.metadata()) =>
                {
                    self.take_in_journal(request_id, End::Unknown)?;
                }
                // A command can run for days before its first change, and the power can fail then.
                None if is_before(now - UNUSED_AFTER, folder.metadata())
                    && !self.is_running(request_id)? =>
                {
                    self.take_in_journal(request_id, End::Unknown)?;
                    remove_unused(&folder);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Whether a file has had no write since it was saved.
fn is_unwritten(now: &fs::Metadata, saved: &FileState) -> bool {
    (now.len(), (now.mtime(), now.mtime_nsec())) == (saved.size, saved.modified)
}
