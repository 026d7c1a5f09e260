//! Whether a path lies in a git folder, and what it is for there.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;

use crate::platform::lock;

/// What a path in a git folder is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part<'a> {
    /// Named by its content, so it never changes, and any later commit or index may need it.
    Object,
    /// Speeds up finding objects, and git works without it.
    Cache,
    /// Says which objects the repository need not have itself: `shallow`, or its alternates.
    Boundary,
    /// What is staged.
    Index,
    /// What is checked out.
    Head,
    /// A ref in a file of its own, with its full name, such as `refs/heads/main`.
    Ref(&'a [u8]),
    /// The list of stashes, which git keeps as the log of `refs/stash`.
    Stashes,
    /// Many refs in one text file.
    PackedRefs,
    /// Refs and their logs in git's binary format.
    Reftable,
    /// Keeps other git processes away from the file of the same name.
    Lock,
    /// A log or a note that almost every git command rewrites.
    Bookkeeping,
    /// What a person edits, and knows by its name: `config`, a hook, or a file in `info`.
    Setting,
    /// The state of a merge or a rebase, or what another tool keeps there.
    Other,
}

/// A path in a git folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place<'a> {
    /// The git folder that has the repository's objects. A submodule's is its own.
    pub repository: &'a Path,
    /// The one that the path belongs to: `repository`, or that of one of its linked worktrees.
    pub folder: &'a Path,
    /// What the path is for.
    pub part: Part<'a>,
}

/// Finds git folders by what they hold, whatever their names. It looks at each folder once, so
/// it serves one pass over many paths, and is then dropped.
#[derive(Debug, Default)]
pub(crate) struct Locator {
    folders: Mutex<HashMap<OsString, Folder>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Folder {
    Git,
    WorkTree,
    Plain,
}

impl Folder {
    fn of(folder: &Path, exists: &dyn Fn(&Path) -> bool) -> Self {
        match folder {
            _ if folder.ends_with(".git") => Self::Git,
            _ if exists(&folder.join(".git")) => Self::WorkTree,
            _ if SIGNS.iter().all(|sign| exists(&folder.join(sign))) => Self::Git,
            _ => Self::Plain,
        }
    }
}

impl Locator {
    /// One that also finds the git folders which `paths` show to have been there, or to be due
    /// back. They are the paths that an action changed.
    pub(crate) fn knowing<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Self {
        let is_sign = |path: &&Path| SIGNS.iter().chain(&[".git"]).any(|sign| path.ends_with(sign));
        let signs: HashSet<_> = paths.into_iter().filter(is_sign).collect();
        let exists = |path: &Path| signs.contains(path) || path.exists();
        let folders = signs.iter().filter_map(|sign| sign.parent());
        let known = folders.map(|folder| (folder.into(), Folder::of(folder, &exists)));
        Self { folders: Mutex::new(known.collect()) }
    }

    fn folder(&self, folder: &Path) -> Folder {
        let mut known = lock(&self.folders);
        known.get(folder.as_os_str()).copied().unwrap_or_else(|| {
            let found = Folder::of(folder, &Path::exists);
            known.insert(folder.into(), found);
            found
        })
    }

    /// Whether a resolved path is a git folder, or a `.git` that leads to one.
    pub(crate) fn is_git_folder(&self, folder: &Path) -> bool {
        self.folder(folder) == Folder::Git
    }

    /// Where a resolved path lies in the git folder above it, if there is one.
    pub(crate) fn place<'a>(&self, path: &'a Path) -> Option<Place<'a>> {
        // Branches can be named `x/HEAD`, `x/objects` and `x/refs`, so the search goes downwards.
        let above: Vec<_> = path.ancestors().skip(1).collect();
        let mut found: Option<(&Path, &Path)> = None;
        for folder in above.into_iter().rev() {
            let top = found.and_then(|(_, outer)| below(folder, outer).split(is_slash).next());
            if matches!(top, Some(b"objects" | b"refs" | b"logs")) {
                break;
            }
            found = match (self.folder(folder), found) {
                // People keep worktrees inside a bare repository's folder.
                (Folder::WorkTree, _) => None,
                (_, Some((outer, _))) if folder.parent() == Some(&outer.join("worktrees")) => {
                    Some((outer, folder))
                }
                (Folder::Git, _) => Some((folder, folder)),
                (Folder::Plain, found) => found,
            };
        }
        let (repository, folder) = found?;
        let part = Part::of(below(path, folder));
        let is_work_tree = part == Part::Other && self.folder(path) == Folder::WorkTree;
        (!is_work_tree).then_some(Place { repository, folder, part })
    }

    /// What a resolved path is for, if it lies in a git folder.
    pub(crate) fn part<'a>(&self, path: &'a Path) -> Option<Part<'a>> {
        self.place(path).map(|place| place.part)
    }
}

/// What git itself looks for to tell a git folder.
const SIGNS: [&str; 3] = ["HEAD", "objects", "refs"];

fn is_slash(byte: &u8) -> bool {
    *byte == b'/'
}

/// What follows `folder` and its slash in `path`.
fn below<'a>(path: &'a Path, folder: &Path) -> &'a [u8] {
    path.strip_prefix(folder).map_or(&[], |inner| inner.as_os_str().as_bytes())
}

impl<'a> Part<'a> {
    /// The part that has this path from its git folder down.
    fn of(inner: &'a [u8]) -> Self {
        let starts =
            |starts: &[&str]| starts.iter().any(|start| inner.starts_with(start.as_bytes()));
        match inner {
            _ if inner.ends_with(b".lock") => Self::Lock,
            b"shallow" | b"objects/info/alternates" => Self::Boundary,
            b"info/refs" => Self::Cache,
            _ if starts(&["objects/"]) && inner.ends_with(b".bitmap") => Self::Cache,
            _ if starts(&["objects/info/", "objects/pack/multi-pack-index"]) => Self::Cache,
            _ if starts(&["objects/", "lfs/objects/", "annex/objects/", "sharedindex."]) => {
                Self::Object
            }
            b"index" => Self::Index,
            b"HEAD" => Self::Head,
            b"packed-refs" => Self::PackedRefs,
            b"logs/refs/stash" => Self::Stashes,
            b"ORIG_HEAD" | b"FETCH_HEAD" | b"COMMIT_EDITMSG" | b"AUTO_MERGE" => Self::Bookkeeping,
            b"gc.pid" | b"gc.log" => Self::Bookkeeping,
            b"config" | b"config.worktree" => Self::Setting,
            _ if starts(&["logs/"]) => Self::Bookkeeping,
            _ if starts(&["reftable/"]) => Self::Reftable,
            _ if starts(&["refs/"]) => Self::Ref(inner),
            _ if starts(&["hooks/", "info/"]) => Self::Setting,
            _ => Self::Other,
        }
    }

    /// Its name for a person, unless only git looks at it or it goes by its path.
    pub(crate) fn name(self) -> Option<String> {
        Some(match self {
            Self::Index => "the index".to_owned(),
            Self::Head => "HEAD".to_owned(),
            Self::Stashes | Self::Ref(b"refs/stash") => "the stash".to_owned(),
            Self::PackedRefs | Self::Reftable => "branches and tags".to_owned(),
            Self::Ref(name) => {
                let name = String::from_utf8_lossy(name);
                let kinds = [("heads", "branch"), ("remotes", "remote branch"), ("tags", "tag")];
                let (folder, short) = name.strip_prefix("refs/")?.split_once('/')?;
                let kind = kinds.iter().find(|(known, _)| *known == folder);
                kind.map_or_else(|| name.to_string(), |(_, kind)| format!("{kind} {short}"))
            }
            _ => return None,
        })
    }
}
