//! Protecting a whole project around a command, at the cost of what changed since the last time.

mod scan;
mod version;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use serde_json::Value;

use super::change::{After, Before, End};
use super::disk::Parents;
use super::generated::{self, Generated};
use super::git::{self, Part};
use super::node::{Kind, alike};
use super::path::RawPath;
use super::save::{Saved, names};
use super::store::{Limit, Name, Role, Store, Writer};
use super::walk::Extent;
use super::{Error, Result};
use crate::approval::{RequestDetails, RequestId, TargetPath};
use crate::platform;
use crate::text::count;
use scan::Scan;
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
    pub fn forget(&self, is_all: bool) {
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
    /// Whether the project in `folders` and a request's targets can be saved, with a phrase for its
    /// card. No file is read.
    pub fn survey_project(&self, folders: &[PathBuf], details: &RequestDetails) -> Result<String> {
        let folders = resolved(folders)?;
        let targets = beyond(&folders, &details.targets);
        let phrase = self.describe(&targets, &details.protect)?;
        let latest = self.projects.latest(baseline(&folders));
        let version = self.recall(&mut platform::lock(&latest), &folders).clone();
        let scan = Scan::new(&folders, &version, self.own)?;
        let selection = self.select(&scan)?;
        let size = ByteSize(scan.saved_bytes + selection.new_bytes);
        let is_history = |path: &&RawPath| git::part(path) == Some(Part::Object);
        let parts = [
            names(selection.left_out.iter().filter(|path| !is_history(path)))
                .map(|names| format!("{names} (too large)")),
            selection
                .left_out
                .iter()
                .find(is_history)
                .map(|_| "git's packs (too large)".to_owned()),
            names(scan.blind.iter()).map(|names| format!("{names} (unreadable)")),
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

    /// Saves the project in `folders` and a request's targets durably, and gives the description
    /// that goes into its grant's record.
    pub fn save_project(
        &self,
        request_id: RequestId,
        folders: &[PathBuf],
        details: &RequestDetails,
    ) -> Result<Value> {
        let folders = resolved(folders)?;
        let latest = self.projects.latest(baseline(&folders));
        let mut latest = platform::lock(&latest);
        // Two answers can race to save one request, and the loser's copy is then let go.
        let number = fastrand::u32(1..);
        let name = Name { owner: request_id, number: number.into(), role: Role::Project };
        let version =
            match self.save_from(self.recall(&mut latest, &folders), name, &folders, details) {
                // What the last copy rested on has been evicted or damaged.
                Err(Error::Missing) => {
                    self.save_from(&Version::empty(self), name, &folders, details)
                }
                saved => saved,
            };
        *latest = Some(version?);
        Ok(serde_json::json!(Saved::Project(number)))
    }

    fn save_from(
        &self,
        last: &Version,
        name: Name,
        folders: &[RawPath],
        details: &RequestDetails,
    ) -> Result<Version> {
        let mut scan = Scan::new(folders, last, self.own)?;
        let selection = self.select(&scan)?;
        let (generated, blind) =
            (std::mem::take(&mut scan.generated), std::mem::take(&mut scan.blind));
        let mut writer = Writer::new(self, Limit::Copy);
        let mut next = last.next(&mut writer, scan, |path| !selection.left_out.contains(path))?;
        let targets = beyond(folders, &details.targets);
        let mut stored = Stored {
            folders: folders.to_vec(),
            listing: next.listing_object()?,
            changed: next.changed.clone(),
            blind,
            targets: self.keep_targets(&mut writer, &targets, &details.protect)?,
        };
        (writer.notes.generated, writer.notes.named) =
            (generated, Some(self.roots(&targets, &[])?));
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
        let mut large: Vec<_> = (sizes.filter(|(size, _)| *size > ALWAYS_SAVED_BYTES))
            .map(|(size, path)| (size > limit, git::part(path) == Some(Part::Object), size, path))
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

    /// Stores what differs from the copy `name` as the action's change. The copy goes once the
    /// action's end is known.
    pub(super) fn take_in_project(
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
        let scan = Scan::new(&stored.folders, &version, self.own)?;
        let mut before = stored.targets;
        let mut after = After::observe(self, &before)?;
        let targets = before.roots.clone();
        let is_covered = |path: &RawPath| {
            let mut unseen = stored.blind.iter().chain(&notes.generated);
            !targets.covers(path) && !unseen.any(|above| path.is_within(above))
        };
        let (mut parents, mut budget) = (Parents::default(), self.config().max_total);
        for (path, mut node) in scan.found.into_iter().filter(|(path, _)| is_covered(path)) {
            let was = version.get(&path);
            let is_unsaved =
                was.and_then(|was| was.file()).is_some_and(|file| file.digest.is_none());
            if is_unsaved && alike(was, Some(&node)) {
                continue;
            }
            if let (Kind::File(file), Ok(entry)) = (&mut node.kind, parents.entry(&path))
                && let Some(rest) = budget.checked_sub(file.size)
            {
                budget = rest;
                // Without a digest, only this very file counts as the action's result.
                let _ = entry.hash(file);
            }
            if !alike(was, Some(&node)) {
                after.changed.insert(path, Some(node));
            }
        }
        after.changed.extend(scan.gone.into_iter().filter(is_covered).map(|path| (path, None)));
        for blind in scan.blind.into_iter().filter(is_covered) {
            let hidden = version.entries().filter(|(path, _)| path.is_within(&blind));
            before.tree.extend(hidden.map(|(path, node)| (path.clone(), node.clone())));
            before.roots.add(blind.clone(), Extent::Below);
            after.blind.add(blind, Extent::Below);
        }
        let is_inside = |path: &&RawPath| stored.folders.iter().any(|top| path.is_within(top));
        for path in after
            .changed
            .keys()
            .chain(also.iter().filter(is_inside))
            .filter(|path| is_covered(path))
        {
            before.roots.add(path.clone(), Extent::Itself);
            // Read-only folders on the way have to be opened for a restore.
            let is_closed =
                |above: &RawPath| version.get(above).is_some_and(|node| !node.is_open_to_owner());
            for place in path.ancestors().filter(is_closed).chain([path.clone()]) {
                before.tree.extend(version.get(&place).cloned().map(|node| (place, node)));
            }
        }
        notes.generated.extend(scan.generated);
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
    let is_ordinary_folder = |target: &TargetPath| {
        let (Some(path), Some(project)) = (RawPath::new(&target.real), folders.first()) else {
            return false;
        };
        let generated = Generated::in_project(project.clone());
        let is_generated =
            |folder: RawPath| generated.includes(&folder, || generated::is_marked(&folder));
        target.real == target.location
            && target.real.is_dir()
            && folders.iter().any(|top| path.is_within(top))
            && !path.ancestors().chain([path.clone()]).any(is_generated)
    };
    targets.iter().filter(|target| !is_ordinary_folder(target)).cloned().collect()
}
