//! What granted actions changed, read from the store with no daemon and no lock.

mod hunks;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(super) use self::hunks::line_counts;
use super::Result;
use super::change::{After, Before, Shift};
use super::node::{Kind, Node, alike};
use super::path::RawPath;
use super::rollback::step::Step;
use super::settle::SHOWN_BYTES_MAX;
use super::store::{Lookup, Name, Role, concerned_requests, read_only};
use crate::approval::RequestId;
use crate::git::{self, Locator, Part, Place};
use crate::words;

/// The store as it was when this was opened.
#[derive(Debug)]
pub struct Reader {
    empty: Lookup,
    /// The snapshot of each request's state before.
    copies: HashMap<RequestId, Name>,
    /// The undos that count, oldest first, each with the requests that it reversed.
    undos: Vec<(Name, Vec<RequestId>)>,
}

/// What some actions changed, taken together.
#[derive(Debug)]
pub struct NetChanges {
    /// The files and links that differ, in the order of their paths.
    pub files: Vec<FileChange>,
    /// The requests of which the store cannot tell: they had no copy, have not ended, or their
    /// copies have expired or were erased.
    pub not_kept: Vec<RequestId>,
    /// What differs in git, such as `branch main`.
    pub git: Vec<String>,
    /// The files that something else changed between two of the actions.
    pub shared: Vec<PathBuf>,
    /// The generated folders that were left out.
    pub generated: Vec<PathBuf>,
    lookup: Lookup,
}

/// One file or link that differs.
#[derive(Debug, Clone)]
pub struct FileChange {
    /// Where it is.
    pub path: PathBuf,
    /// How it differs.
    pub kind: ChangeKind,
    shift: Shift,
}

words! {
    /// How a file differs.
    ChangeKind {
        Added = "added",
        Removed = "removed",
        Modified = "modified",
        /// Only its mode or its owner differs.
        Mode = "mode",
    }
}

words! {
    /// Why a file's lines are not shown, although its content differs.
    Hidden {
        Credential = "a credential file",
        OnlySecret = "only a masked secret changes",
        Special = "a device, a pipe or a socket",
        TooLarge = "too large to compare",
        NotKept = "its content was not kept",
        Binary = "binary",
    }
}

/// How one file's content differs. A link's content is what it points to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileDiff {
    /// The hunks of a unified diff. Secrets are masked, and nothing is escaped.
    pub lines: Vec<String>,
    /// How many lines it gains.
    pub added: usize,
    /// How many it loses.
    pub removed: usize,
    /// Why there are no lines.
    pub hidden: Option<Hidden>,
    /// Because of masks, the lines would not turn the old file into the new.
    pub is_masked: bool,
    /// The file is not UTF-8, so each character up to U+00FF stands for that byte.
    pub is_bytewise: bool,
}

/// What kind of thing a path was, and its permission bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileMode {
    /// Anything but a symbolic link.
    File(u32),
    /// A symbolic link.
    Link,
}

impl Reader {
    /// Lists the store in `folder`. Where there is none, nothing is kept.
    pub fn open(folder: &Path) -> Self {
        let (names, empty) = read_only(folder);
        let copies = names.into_iter().filter(|name| name.role == Role::Before);
        Self { empty, copies: copies.map(|name| (name.owner, name)).collect(), undos: Vec::new() }
    }

    /// The same, but what an undo has taken back since counts as never changed.
    pub(crate) fn net_of_undos(folder: &Path) -> Self {
        let mut names = read_only(folder).0;
        names.retain(|name| name.role == Role::Undone);
        names.sort_by_key(|name| name.number);
        let undo = |name| Some((name, concerned_requests(folder, name).ok()?));
        Self { undos: names.into_iter().filter_map(undo).collect(), ..Self::open(folder) }
    }

    /// The net effect of these granted requests, which are given oldest first.
    /// It tells only of the paths that `is_wanted` takes.
    pub fn changes(&self, requests: &[RequestId], is_wanted: impl Fn(&Path) -> bool) -> NetChanges {
        let mut lookup = self.empty.clone();
        let (mut shifts, mut not_kept, mut generated) =
            (BTreeMap::new(), Vec::new(), BTreeSet::new());
        let (mut last_authors, mut shared) = (HashMap::new(), BTreeSet::new());
        for request_id in requests {
            let Ok((mut before, after, left_out)) = self.read(&mut lookup, *request_id) else {
                not_kept.push(*request_id);
                continue;
            };
            generated.extend(left_out.iter().map(|folder| folder.as_path().to_owned()));
            for (path, after) in after.changed {
                let first = Shift { before: before.tree.remove(&path), after: None };
                let left = shifts.get(&path).map(|shift: &Shift| shift.after.as_ref());
                let is_file = first.before.as_ref().is_some_and(|node| !node.is_folder());
                if is_file && left.is_some_and(|left| !alike(left, first.before.as_ref())) {
                    shared.insert(path.clone());
                }
                last_authors.insert(path.clone(), *request_id);
                shifts.entry(path).or_insert(first).after = after;
            }
        }
        for (undo, reversed) in &self.undos {
            let is_concerned = reversed.iter().any(|request_id| requests.contains(request_id));
            let steps = is_concerned.then(|| lookup.read::<Vec<Step>>(*undo).ok()).flatten();
            for Step { path, from, to, .. } in steps.into_iter().flatten() {
                let Some(shift) = shifts.get_mut(&path) else { continue };
                shared.remove(&path);
                // An action after the undo may have made the same change again.
                let is_latest = last_authors.get(&path).is_none_or(|last| reversed.contains(last));
                if is_latest && alike(shift.after.as_ref(), from.as_ref()) {
                    last_authors.remove(&path);
                    shift.after = to;
                }
            }
        }
        shifts.retain(|path, _| is_wanted(path.as_path()));
        generated.retain(|folder| is_wanted(folder));
        let locator = Locator::knowing(shifts.keys().map(RawPath::as_path));
        let shared = shared.iter().map(RawPath::as_path);
        let shared = shared.filter(|path| is_wanted(path) && locator.place(path).is_none());
        let shared = shared.map(Path::to_owned).collect();
        let (mut files, mut parts) = (Vec::new(), BTreeSet::new());
        for (path, Shift { before, after }) in shifts {
            let [before, after] = [before, after].map(|node| node.filter(|node| !node.is_folder()));
            let staged = |node: &Option<Node>, folder| {
                git::index::staged(&lookup.bytes(&node.as_ref()?.file()?.digest?).ok()?, folder)
            };
            match locator.place(path.as_path()) {
                _ if alike(before.as_ref(), after.as_ref()) => {}
                Some(Place { part: Part::Index, folder, .. })
                    if staged(&before, folder)
                        .is_some_and(|was| Some(was) == staged(&after, folder)) => {}
                None | Some(Place { part: Part::Setting, .. }) => {
                    files.push(FileChange::new(&path, Shift { before, after }));
                }
                Some(place) => parts.extend(place.part.name()),
            }
        }
        let (git, generated) = (parts.into_iter().collect(), generated.into_iter().collect());
        NetChanges { files, not_kept, git, shared, generated, lookup }
    }

    fn read(
        &self,
        lookup: &mut Lookup,
        request_id: RequestId,
    ) -> Result<(Before, After, Vec<RawPath>)> {
        let (after, notes) = lookup.read_with_notes(Name::after(request_id))?;
        // A copy of nothing but absences has no snapshot.
        let before = self.copies.get(&request_id).map(|name| lookup.read(*name)).transpose()?;
        Ok((before.unwrap_or_default(), after, notes.generated))
    }
}

impl FileChange {
    fn new(path: &RawPath, shift: Shift) -> Self {
        let kind = match (&shift.before, &shift.after) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            (Some(before), Some(after)) => {
                let as_before = Node { mode: before.mode, owner: before.owner, ..after.clone() };
                if alike(Some(before), Some(&as_before)) {
                    ChangeKind::Mode
                } else {
                    ChangeKind::Modified
                }
            }
        };
        Self { path: path.as_path().to_owned(), kind, shift }
    }

    /// Its mode before and after, where it existed.
    pub fn modes(&self) -> [Option<FileMode>; 2] {
        let mode = |node: &Node| match node.kind {
            Kind::Link(_) => FileMode::Link,
            _ => FileMode::File(node.mode),
        };
        [&self.shift.before, &self.shift.after].map(|node| node.as_ref().map(mode))
    }
}

impl NetChanges {
    /// How one of its files differs. The content of a credential file is never read.
    pub fn diff(&self, file: &FileChange, is_credential: bool) -> FileDiff {
        let hidden = |why| FileDiff { hidden: Some(why), ..FileDiff::default() };
        if file.kind == ChangeKind::Mode {
            return FileDiff::default();
        } else if is_credential {
            return hidden(Hidden::Credential);
        }
        match (self.text(&file.shift.before), self.text(&file.shift.after)) {
            (Ok(old), Ok(new)) => hunks::masked_diff(&old, &new),
            (Err(why), _) | (_, Err(why)) => hidden(why),
        }
    }

    fn text(&self, node: &Option<Node>) -> std::result::Result<Vec<u8>, Hidden> {
        let bytes = match node.as_ref().map(|node| &node.kind) {
            None | Some(Kind::Folder) => Vec::new(),
            Some(Kind::Special(_)) => return Err(Hidden::Special),
            Some(Kind::Link(target)) => target.clone(),
            Some(Kind::File(file)) if file.size > SHOWN_BYTES_MAX => return Err(Hidden::TooLarge),
            Some(Kind::File(file)) => {
                let bytes = file.digest.and_then(|digest| self.lookup.bytes(&digest).ok());
                bytes.ok_or(Hidden::NotKept)?
            }
        };
        if bytes.contains(&0) { Err(Hidden::Binary) } else { Ok(bytes) }
    }
}
