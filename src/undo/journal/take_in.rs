//! The daemon's side of a journal: making room for it, and taking it into the store.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::JournalPlan;
use super::log::{AGAIN_SECONDS, Content, LOG, Record, Records, content_path};
use crate::approval::{Change, RequestDetails, RequestId};
use crate::undo::change::{After, Before, End};
use crate::undo::node::{Digest, Kind, Node, Tree};
use crate::undo::path::RawPath;
use crate::undo::save::Saved;
use crate::undo::store::{Notes, Store, Writer};
use crate::undo::walk::Roots;
use crate::undo::{Error, Result, disk};

/// With less room than this, a command is not promised undo.
const BUDGET_MIN: u64 = 64 << 10;
/// A journal whose executor has gone is left this long for a report of its end.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);
/// An empty folder is left this long for its executor to start.
const UNUSED_AFTER: Duration = Duration::from_secs(2 * 3600);

/// Where in a journal some content is.
enum Place {
    Log { start: u64, size: usize },
    File { number: u64, size: u64 },
}

impl Store {
    /// The most that a journal that starts now may hold.
    pub fn journal_budget(&self) -> Result<u64> {
        let wanted = self.config().max_action.min(self.capacity());
        let budget = self.available(wanted)?.min(wanted);
        if budget < BUDGET_MIN.min(wanted) { Err(Error::NoRoom) } else { Ok(budget) }
    }

    /// Makes the folder for a request's journal, and gives the description that goes into its
    /// grant's record.
    pub fn begin_journal(&self, request_id: RequestId) -> Result<Value> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.journal_folder(request_id))?;
        Ok(serde_json::json!(Saved::Journal))
    }

    /// What the executor of a granted request needs in order to write its journal.
    pub fn journal_plan(&self, request_id: RequestId, details: &RequestDetails) -> JournalPlan {
        let changed = details.targets.iter().filter(|target| target.change > Change::Create);
        JournalPlan {
            folder: self.journal_folder(request_id),
            budget: self.journal_budget().unwrap_or(0),
            project: details.project.clone().or_else(|| details.cwd.clone()).unwrap_or_default(),
            named: changed.chain(&details.protect).map(|target| target.location.clone()).collect(),
        }
    }

    /// Whether a request has a journal that has not been taken in for good.
    pub fn has_journal(&self, request_id: RequestId) -> bool {
        self.journal_folder(request_id).is_dir()
    }

    /// Whether a request's journal has anything in it.
    pub fn has_journal_records(&self, request_id: RequestId) -> bool {
        self.journal_folder(request_id).join(LOG).exists()
    }

    /// Stores what a journal says as the action's change. The journal goes once nothing more can
    /// be written to it.
    pub(in crate::undo) fn take_in_journal(&self, request_id: RequestId, end: End) -> Result<()> {
        let folder = self.journal_folder(request_id);
        let records = Records::open(&folder)?;
        let (mut tree, mut paths, mut notes) = (Tree::new(), Vec::new(), Notes::default());
        let (mut places, mut by_inode) = (HashMap::new(), HashMap::new());
        let mut changed_at = HashMap::new();
        let take = |record, bytes: &[u8], start| match record {
            Record::Generated(folder) => notes.generated.push(folder),
            Record::Again { path, at_seconds } => drop(changed_at.insert(path, at_seconds)),
            Record::Path { path, before: None, at_seconds, .. } => {
                changed_at.insert(path.clone(), at_seconds);
                paths.push(path);
            }
            Record::Path { path, before: Some(mut node), content, at_seconds } => {
                changed_at.insert(path.clone(), at_seconds);
                if let Kind::File(file) = &mut node.kind {
                    let found = locate(&folder, content, file.size, bytes, start);
                    file.digest = found.as_ref().map(|(digest, _)| *digest);
                    places.extend(found);
                    match content {
                        Content::Earlier => {
                            file.digest = by_inode.get(&file.inode).copied().flatten()
                        }
                        _ if file.links > 1 => drop(by_inode.insert(file.inode, file.digest)),
                        _ => {}
                    }
                }
                tree.insert(path, node);
            }
        };
        records.as_ref().map_or(Ok(()), |records| records.each(take))?;
        // What was noted of a new folder before it turned out to be generated is no part of it.
        paths.retain(|path| !notes.generated.iter().any(|folder| path.is_within(folder)));
        let before =
            Before { roots: Roots::each(paths.into_iter().chain(tree.keys().cloned())), tree };
        let is_live = records.as_ref().is_some_and(|records| records.is_live);
        let is_known = end == End::Now && !is_live;
        let after = is_known.then(|| After::observe(self, &before)).transpose()?;
        // A file that was written long after the command last opened it may be a person's work.
        let is_commands = |(path, node): &(&RawPath, &Option<Node>)| {
            let written = node.as_ref().and_then(Node::file).map(|file| file.modified.0);
            written
                .zip(changed_at.get(*path))
                .is_none_or(|(written, at)| written <= at + 2 * AGAIN_SECONDS)
        };
        if let Some(after) =
            after.as_ref().filter(|after| !after.changed.iter().all(|change| is_commands(&change)))
        {
            notes.named = Some(Roots::each(
                after.changed.iter().filter(is_commands).map(|(path, _)| path.clone()),
            ));
        }
        let keep = |writer: &mut Writer<'_>, path: &RawPath, digest: &Digest| match (
            places.get(digest),
            &records,
        ) {
            (Some(&Place::Log { start, size }), Some(records)) => {
                let mut bytes = vec![0; size];
                records.file.read_exact_at(&mut bytes, start)?;
                writer.add_bytes(&bytes).map(drop)
            }
            (Some(&Place::File { number, size }), _) => {
                writer.add_file(path, &File::open(content_path(&folder, number))?, size).map(drop)
            }
            _ => Err(Error::Missing),
        };
        self.write_change(request_id, before, after, notes, keep)?;
        if is_known || records.is_some() && !is_live {
            fs::remove_dir_all(&folder)?;
        }
        Ok(())
    }

    /// Takes in the journals of executors that were killed, and of those that never wrote one.
    pub(in crate::undo) fn sweep_journals(&self, now: SystemTime) -> Result<()> {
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
                // An executor that comes to need the folder after all makes it again.
                None if is_before(now - UNUSED_AFTER, folder.metadata()) => {
                    self.take_in_journal(request_id, End::Unknown)?;
                    let _ = fs::remove_dir(&folder);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// The digest and the place of a record's content, if all of it is there.
fn locate(
    folder: &Path,
    content: Content,
    size: u64,
    bytes: &[u8],
    start: u64,
) -> Option<(Digest, Place)> {
    match content {
        Content::Follows => {
            Some((blake3::hash(bytes).into(), Place::Log { start, size: bytes.len() }))
        }
        Content::File(number) => {
            let file = File::open(content_path(folder, number)).ok()?;
            file.metadata().ok().filter(|found| found.len() >= size)?;
            Some((disk::digest(file.take(size)).ok()?, Place::File { number, size }))
        }
        Content::None | Content::Earlier => None,
    }
}
