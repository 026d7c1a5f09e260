//! What granted actions changed, read from the store with no daemon and no lock.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::change::{After, Before, Shift};
use super::git::{self, Part};
use super::node::{Kind, Node, alike};
use super::path::RawPath;
use super::settle::SHOWN_BYTES_MAX;
use super::store::{Lookup, Name, Role, read_only};
use super::{Error, Result};
use crate::approval::RequestId;
use crate::policy::Policy;
use crate::text::mask;
use crate::words;

/// After this long a diff is still right, but no longer the shortest.
const SEARCH_TIME_MAX: Duration = Duration::from_millis(200);

/// The store as it was when this was opened.
#[derive(Debug)]
pub struct Reader {
    empty: Lookup,
    /// The snapshot of each request's state before.
    copies: HashMap<RequestId, Name>,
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

/// How one file's content differs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FileDiff {
    /// The hunks of a unified diff. Secrets are masked, and nothing is escaped.
    pub lines: Vec<String>,
    /// How many lines it gains.
    pub added: usize,
    /// How many it loses.
    pub removed: usize,
    /// Why no lines are shown, if the content differs all the same.
    pub hidden: Option<&'static str>,
}

/// Tells the files whose content is never shown.
pub fn is_credential(policy: &Policy) -> impl Fn(&Path) -> bool + '_ {
    |path| policy.is_credential(path)
}

impl Reader {
    /// Lists the store in `folder`. Where there is none, nothing is kept.
    pub fn open(folder: &Path) -> Self {
        let (names, empty) = read_only(folder);
        let copies = names.into_iter().filter(|name| name.role == Role::Before);
        Self { empty, copies: copies.map(|name| (name.owner, name)).collect() }
    }

    /// The net effect of these granted requests, which are given oldest first.
    pub fn changes(&self, requests: &[RequestId]) -> NetChanges {
        let mut lookup = self.empty.clone();
        let (mut shifts, mut not_kept, mut generated) =
            (BTreeMap::new(), Vec::new(), BTreeSet::new());
        for request_id in requests {
            let Ok((mut before, after, left_out)) = self.read(&mut lookup, *request_id) else {
                not_kept.push(*request_id);
                continue;
            };
            generated.extend(left_out.iter().map(|folder| folder.as_path().to_owned()));
            for (path, after) in after.changed {
                let first = Shift { before: before.tree.remove(&path), after: None };
                shifts.entry(path).or_insert(first).after = after;
            }
        }
        let (mut files, mut parts) = (Vec::new(), BTreeSet::new());
        for (path, Shift { before, after }) in shifts {
            let [before, after] = [before, after].map(|node| node.filter(|node| !node.is_folder()));
            let staged = |node: &Option<Node>| {
                git::index::staged(&lookup.bytes(&node.as_ref()?.file()?.digest?).ok()?)
            };
            match git::part(&path).filter(|_| !git::is_setting(&path)) {
                _ if alike(before.as_ref(), after.as_ref()) => {}
                Some(Part::Index)
                    if staged(&before).is_some_and(|was| Some(was) == staged(&after)) => {}
                Some(part) => parts.extend(part.name()),
                None => files.push(FileChange::new(&path, Shift { before, after })),
            }
        }
        let (git, generated) = (parts.into_iter().collect(), generated.into_iter().collect());
        NetChanges { files, not_kept, git, generated, lookup }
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

    /// Its mode before and after, if it had one on both sides and they differ.
    pub fn modes(&self) -> Option<(u32, u32)> {
        let modes = (self.shift.before.as_ref()?.mode, self.shift.after.as_ref()?.mode);
        (modes.0 != modes.1).then_some(modes)
    }
}

impl NetChanges {
    /// How one of its files differs.
    pub fn diff(&self, file: &FileChange, is_credential: &dyn Fn(&Path) -> bool) -> FileDiff {
        let hidden = |why| FileDiff { hidden: Some(why), ..FileDiff::default() };
        if file.kind == ChangeKind::Mode {
            return FileDiff::default();
        } else if is_credential(&file.path) {
            return hidden("a credential file");
        }
        let (old, new) = match (self.text(&file.shift.before), self.text(&file.shift.after)) {
            (Ok(old), Ok(new)) => (old, new),
            (Err(why), _) | (_, Err(why)) => return hidden(why),
        };
        // A hunk can begin in the middle of a secret, so the masks come first.
        let (shown_old, shown_new) = (mask(&old), mask(&new));
        let diff =
            TextDiff::configure().timeout(SEARCH_TIME_MAX).diff_lines(&*shown_old, &*shown_new);
        let lines: Vec<_> =
            diff.unified_diff().to_string().split_terminator('\n').map(str::to_owned).collect();
        let (added, removed) = line_counts(old.as_bytes(), new.as_bytes()).unwrap_or_default();
        let hidden = (lines.is_empty() && old != new).then_some("only a masked secret changes");
        FileDiff { lines, added, removed, hidden }
    }

    fn text(&self, node: &Option<Node>) -> std::result::Result<String, &'static str> {
        let bytes = match node.as_ref().map(|node| &node.kind) {
            None | Some(Kind::Folder) => Vec::new(),
            Some(Kind::Special(_)) => return Err("a device, a pipe or a socket"),
            Some(Kind::Link(target)) => [b"link to ", &target[..], b"\n"].concat(),
            Some(Kind::File(file)) if file.size > SHOWN_BYTES_MAX => {
                return Err("too large to compare");
            }
            Some(Kind::File(file)) => {
                let bytes =
                    file.digest.ok_or(Error::Missing).and_then(|digest| self.lookup.bytes(&digest));
                bytes.map_err(|_| "its content was not kept")?
            }
        };
        if bytes.contains(&0) {
            Err("binary")
        } else {
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        }
    }
}

/// How many lines `new` has that `old` has not, and the reverse. It is `None` unless both are text.
pub(super) fn line_counts(old: &[u8], new: &[u8]) -> Option<(usize, usize)> {
    if old.contains(&0) || new.contains(&0) {
        return None;
    }
    let lines = |bytes: &[u8]| bytes.split_inclusive(|byte| *byte == b'\n').count();
    if old.is_empty() || new.is_empty() {
        return Some((lines(new), lines(old)));
    }
    let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
    let diff = TextDiff::configure().timeout(SEARCH_TIME_MAX).diff_lines(&*old, &*new);
    let count = |tag| diff.iter_all_changes().filter(|change| change.tag() == tag).count();
    Some((count(ChangeTag::Insert), count(ChangeTag::Delete)))
}
