//! The copy that is made before a grant: one scan of the action's roots.
//!
//! The roots are its targets, its protected folders and, if it may change more than it names, its
//! project. Of a project, only what changed since its last scan is read and stored again.

mod scanner;
mod take_in;
mod targets;
mod version;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use serde_json::Value;

use super::change::Before;
use super::generated::{ToolFolders, fingerprint};
use super::path::RawPath;
use super::save::{Saved, before, project};
use super::store::{Limit, Name, Notes, Role, Store, Writer};
use super::{Error, Result};
use crate::approval::{Change, CopyPlan, RequestDetails, RequestId, TargetPath};
use crate::git::{Locator, Part};
use crate::platform;
use crate::text::count;
pub(super) use scanner::Scan;
use targets::{names, with_side_files};
use version::{Stored, Version};

/// How many projects are kept in memory, and for how long after their last use.
const REMEMBERED_MAX: usize = 8;
const REMEMBERED_FOR: Duration = Duration::from_secs(900);
/// A file of this size is never left out. If such files alone are too much, there is no copy.
const ALWAYS_SAVED_BYTES: u64 = 64 << 10;

/// A project's latest version, once that has been read or made. Its holder alone saves the project.
type Latest = Arc<Mutex<Option<Version>>>;

/// The projects that were protected lately.
#[derive(Debug, Default)]
pub(super) struct Projects(Mutex<BTreeMap<Name, (Latest, Instant)>>);

impl Projects {
    fn latest(&self, baseline: Name) -> Latest {
        let mut all = platform::lock(&self.0);
        let latest = all.remove(&baseline).map(|(latest, _)| latest).unwrap_or_default();
        let oldest = all.iter().min_by_key(|(_, (_, used))| *used).map(|(name, _)| *name);
        if let Some(oldest) = oldest.filter(|_| all.len() >= REMEMBERED_MAX) {
            all.remove(&oldest);
        }
        all.insert(baseline, (latest.clone(), Instant::now()));
        latest
    }

    /// Frees the memory of those that have not been used lately, or of all.
    pub(super) fn forget(&self, is_all: bool) {
        let mut all = platform::lock(&self.0);
        all.retain(|_, (_, used)| !is_all && used.elapsed() < REMEMBERED_FOR);
    }
}

/// Which of a scan's files a copy has room for.
struct Selection {
    left_out: BTreeSet<RawPath>,
    /// The size of the files that are stored anew.
    new_bytes: u64,
}

impl Store {
    /// Whether a request's targets and protected folders can be saved, with a phrase for its card:
    /// what undo would restore, or why it cannot. No file is read.
    pub fn survey(
        &self,
        targets: &[TargetPath],
        protect: &[TargetPath],
    ) -> (CopyPlan, Option<String>) {
        match self.describe(targets, protect) {
            Ok(None) => (CopyPlan::Nothing, None),
            Ok(phrase) => (CopyPlan::Planned, phrase),
            Err(error) => (CopyPlan::Impossible, Some(error.to_string())),
        }
    }

    /// What undo would do for these targets and protected folders, if they can be saved now.
    pub fn describe(
        &self,
        targets: &[TargetPath],
        protect: &[TargetPath],
    ) -> Result<Option<String>> {
        let targets = self.targets(targets, protect)?;
        let phrase = targets.phrase()?;
        if phrase.is_some() && !self.has_room_for_small(targets.bytes())? {
            self.require_room(targets.bytes())?;
        }
        Ok(phrase)
    }

    /// For targets that are too much to save whole: the names of the build output and the
    /// dependencies among them, if a journal has room for the rest.
    pub(crate) fn survey_without_generated(
        &self,
        details: &RequestDetails,
    ) -> Result<Option<String>> {
        let top = details
            .project
            .as_deref()
            .and_then(RawPath::new)
            .unwrap_or_else(|| RawPath::from_bytes(b""));
        let roots = self.roots(&details.targets, &details.protect)?;
        let roots: Vec<_> = roots.iter().map(|(root, _)| root.clone()).collect();
        let scan = Scan::of_folders_in(&top, &roots, &Version::empty(self), self.own)?;
        let sizes = scan.found.iter().filter_map(|(_, node)| node.file()).map(|file| file.size);
        let fits = sizes.fold(0, u64::saturating_add) <= self.journal_budget()?;
        Ok(names(scan.output.iter().chain(&scan.dependencies)).filter(|_| fits))
    }

    /// What undo would do for a request's targets and the project in `folders`.
    pub fn survey_project(&self, folders: &[PathBuf], details: &RequestDetails) -> Result<String> {
        let folders = resolved(folders)?;
        let targets = beyond(&folders, &details.targets);
        let phrase = self.describe(&targets, &details.protect)?;
        let latest = self.projects.latest(baseline(&folders));
        let version = self.recall(&mut platform::lock(&latest), &folders).clone();
        let scan = Scan::of_project(&folders, &version, self.own)?;
        let selection = self.select(&scan)?;
        let size = ByteSize(scan.saved_bytes + selection.new_bytes);
        let git = Locator::default();
        let is_named = |folder: &RawPath| {
            targets
                .iter()
                .filter(|target| target.change > Change::Create)
                .chain(&details.protect)
                .any(|target| folder.as_path().starts_with(&target.real))
        };
        let is_history = |path: &&RawPath| git.part(path.as_path()) == Some(Part::Object);
        let parts = [
            names(selection.left_out.iter().filter(|path| !is_history(path)))
                .map(|names| format!("{names} (too large)")),
            selection
                .left_out
                .iter()
                .find(is_history)
                .map(|_| "git's packs (too large)".to_owned()),
            names(scan.blind.iter().map(|(path, _)| path))
                .map(|names| format!("{names} (unreadable)")),
            names(scan.dependencies.iter().filter(|folder| !is_named(folder)))
                .map(|names| format!("{names} (installed dependencies)")),
        ];
        let but: Vec<_> = parts.into_iter().flatten().collect();
        let but =
            if but.is_empty() { String::new() } else { format!(", but not {}", but.join(" or ")) };
        let is_inside =
            |target: &TargetPath| folders.iter().any(|top| target.real.starts_with(top.as_path()));
        let also = phrase.filter(|_| !targets.iter().chain(&details.protect).all(is_inside));
        let also = also.map(|phrase| format!("; and {phrase}")).unwrap_or_default();
        Ok(format!("restore the project ({}, {size}){but}{also}", count(scan.files, "file")))
    }

    /// Saves the targets and protected folders of a request that can change nothing else.
    pub fn save(&self, request_id: RequestId, details: &RequestDetails) -> Result<Value> {
        self.save_project(request_id, &[], details)
    }

    /// Saves a request's roots durably, with the project in `folders` if there are any. It gives the
    /// description that goes into the grant's record.
    pub fn save_project(
        &self,
        request_id: RequestId,
        folders: &[PathBuf],
        details: &RequestDetails,
    ) -> Result<Value> {
        let folders = resolved(folders)?;
        // Two answers can race to save one request, and the loser's copy is then let go.
        let number = fastrand::u32(1..);
        if folders.is_empty() {
            self.save_targets(before(request_id, number), details)?;
        } else {
            let (latest, name) =
                (self.projects.latest(baseline(&folders)), project(request_id, number));
            let mut latest = platform::lock(&latest);
            let version =
                match self.save_from(self.recall(&mut latest, &folders), name, &folders, details) {
                    // What the last copy rested on has been evicted or damaged.
                    Err(Error::Missing) => {
                        self.save_from(&Version::empty(self), name, &folders, details)
                    }
                    saved => saved,
                };
            *latest = Some(version?);
        }
        Ok(serde_json::json!(Saved::Scan(number)))
    }

    /// Saves a scan that has no project, and so shares no listing with others.
    fn save_targets(&self, name: Name, details: &RequestDetails) -> Result<()> {
        let targets = self.targets(&details.targets, &details.protect)?;
        let is_small = self.has_room_for_small(targets.bytes())?;
        let mut writer = Writer::new(self, if is_small { Limit::Promised } else { Limit::Copy });
        let before = targets.keep(&mut writer)?;
        if !details.protect.is_empty() {
            writer.notes.named = Some(with_side_files(self.roots(&details.targets, &[])?));
        }
        writer.notes.began_at = Some(self.note_look());
        writer.commit(name, vec![name.owner], &before).map(drop)
    }

    fn save_from(
        &self,
        last: &Version,
        name: Name,
        folders: &[RawPath],
        details: &RequestDetails,
    ) -> Result<Version> {
        let mut scan = Scan::of_project(folders, last, self.own)?;
        let selection = self.select(&scan)?;
        let (output, dependencies) =
            (std::mem::take(&mut scan.output), std::mem::take(&mut scan.dependencies));
        let blind = scan.blind.drain(..).map(|(path, _)| path).collect();
        let mut writer = Writer::new(self, Limit::Copy);
        let mut next = last.next(&mut writer, scan, |path| !selection.left_out.contains(path))?;
        let named = beyond(folders, &details.targets);
        let mut stored = Stored {
            folders: folders.to_vec(),
            listing: next.listing_object()?,
            changed: next.changed.clone(),
            blind,
            targets: self.targets(&named, &details.protect)?.keep(&mut writer)?,
        };
        let fingerprinted = |folder: RawPath| (folder.clone(), fingerprint(&folder));
        writer.notes = Notes {
            generated: output,
            fingerprints: dependencies.into_iter().map(fingerprinted).collect(),
            named: Some(with_side_files(self.roots(&named, &[])?)),
            began_at: Some(self.note_look()),
            ..Notes::default()
        };
        next.lookup = writer.commit(name, vec![name.owner], &stored)?;

        let is_new = !Arc::ptr_eq(&next.listing, &last.listing) || next.changed != last.changed;
        if is_new || !self.has(baseline(folders))? {
            let mut writer = Writer::new(self, Limit::Copy);
            stored.targets = Before::default();
            let written = next
                .hold(&mut writer)
                .and_then(|_| writer.commit(baseline(folders), Vec::new(), &stored));
            // Without a baseline, the next copy merely takes longer.
            next.lookup = written.unwrap_or(next.lookup);
        }
        Ok(next)
    }

    pub(super) fn verify_project(&self, name: Name) -> Result<()> {
        if Version::read(self, name, |_| None)?.0.is_whole() { Ok(()) } else { Err(Error::Missing) }
    }

    /// The project's latest version: the one in memory, the one in the store, or an empty one.
    fn recall<'a>(&self, latest: &'a mut Option<Version>, folders: &[RawPath]) -> &'a Version {
        latest.get_or_insert_with(|| match Version::read(self, baseline(folders), |_| None) {
            Ok((version, ..)) if version.is_whole() => version,
            _ => Version::empty(self),
        })
    }

    /// Leaves out git's packs and then the largest files, until the rest is within the limit for
    /// one action.
    fn select(&self, scan: &Scan) -> Result<Selection> {
        let (config, capacity) =
            (self.config(), self.capacity().saturating_sub(scan.listing_bytes));
        let (limit, too_large) = match config.max_action <= capacity {
            true => {
                (config.max_action, Error::TooLarge { limit: config.max_action, key: "max_action" })
            }
            false => (capacity, Error::TooLarge { limit: config.max_total, key: "max_total" }),
        };
        let sizes = scan.found.iter().filter_map(|(path, node)| Some((node.file()?.size, path)));
        let mut new_bytes = sizes.clone().map(|(size, _)| size).fold(0, u64::saturating_add);
        let git = Locator::default();
        let mut large: Vec<_> = (sizes.filter(|(size, _)| *size > ALWAYS_SAVED_BYTES))
            .map(|(size, path)| {
                (size > limit, git.part(path.as_path()) == Some(Part::Object), size, path)
            })
            .collect();
        large.sort_unstable();
        let mut left_out = BTreeSet::new();
        while scan.saved_bytes.saturating_add(new_bytes) > limit
            && let Some((.., size, path)) = large.pop()
        {
            new_bytes = new_bytes.saturating_sub(size);
            left_out.insert(path.clone());
        }
        if new_bytes > limit {
            return Err(too_large);
        }
        self.require_room(scan.saved_bytes + new_bytes + scan.listing_bytes)?;
        Ok(Selection { left_out, new_bytes })
    }
}

fn resolved(folders: &[PathBuf]) -> Result<Vec<RawPath>> {
    let resolve = |folder: &PathBuf| {
        RawPath::new(folder).ok_or_else(|| Error::Unsavable {
            path: folder.display().to_string(),
            why: "cannot be copied as a whole",
        })
    };
    folders.iter().map(resolve).collect()
}

/// The name of a project's baseline.
fn baseline(folders: &[RawPath]) -> Name {
    let paths: Vec<_> = folders.iter().map(RawPath::as_bytes).collect();
    let mut id = [0; 16];
    blake3::Hasher::new().update(&paths.join(&0)).finalize_xof().fill(&mut id);
    Name { owner: RequestId(uuid::Uuid::from_bytes(id)), number: 0, role: Role::Baseline }
}

/// The targets that the project's copy does not stand in for: all but its ordinary folders.
fn beyond(folders: &[RawPath], targets: &[TargetPath]) -> Vec<TargetPath> {
    let tools = folders.first().cloned().map(ToolFolders::around);
    let is_ordinary_folder = |target: &TargetPath| {
        RawPath::new(&target.real).zip(tools.as_ref()).is_some_and(|(path, tools)| {
            target.real == target.location
                && folders.iter().any(|top| path.is_within(top))
                && tools.is_ordinary_folder(&path)
        })
    };
    targets.iter().filter(|target| !is_ordinary_folder(target)).cloned().collect()
}
