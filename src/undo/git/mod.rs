//! What undo has to know about a git folder, whose files are otherwise restored like any others.

pub(super) mod index;
mod pushed;
mod rules;

pub(super) use rules::{apply_rules, is_ignored};

use super::path::RawPath;

/// What a path in a git folder is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part<'a> {
    /// Named by its content, so it never changes, and any later commit may come to need it.
    Object,
    Index,
    Head,
    /// A branch, with its name.
    Branch(&'a [u8]),
    /// A branch of another repository as it was last seen, with its name.
    Remote(&'a [u8]),
    Tag(&'a [u8]),
    /// The newest stash, or the list of them all.
    Stash,
    PackedRefs,
    /// Refs in git's binary format.
    Reftable,
    Lock,
    /// A log or a note that almost every git command rewrites.
    Bookkeeping,
    Other,
}

/// A path in a git folder.
#[derive(Debug, Clone)]
pub(super) struct GitPath<'a> {
    /// The `.git` that holds it.
    pub top: RawPath,
    /// The folder that it belongs to: `top`, or that of a submodule or a worktree.
    pub folder: RawPath,
    pub part: Part<'a>,
}

impl<'a> GitPath<'a> {
    pub fn of(path: &'a RawPath) -> Option<Self> {
        let bytes = path.as_bytes();
        let top_end = memchr::memmem::rfind(bytes, b"/.git/")? + "/.git".len();
        let mut folder_end = top_end;
        for name in bytes[top_end + 1..bytes.len() - path.name().len()].split(|byte| *byte == b'/')
        {
            if matches!(name, b"" | b"objects" | b"refs" | b"logs" | b"reftable" | b"lfs") {
                break;
            }
            folder_end += 1 + name.len();
        }
        let inner = &bytes[folder_end + 1..];
        let is_below = |folder: &str| inner.starts_with(folder.as_bytes());
        let name = |folder: &str| inner.strip_prefix(folder.as_bytes());
        let part = match inner {
            _ if inner.ends_with(b".lock") => Part::Lock,
            _ if is_below("objects/") || is_below("lfs/objects/") => Part::Object,
            b"index" => Part::Index,
            b"HEAD" => Part::Head,
            b"packed-refs" => Part::PackedRefs,
            b"refs/stash" | b"logs/refs/stash" => Part::Stash,
            b"ORIG_HEAD" | b"FETCH_HEAD" | b"COMMIT_EDITMSG" | b"AUTO_MERGE" => Part::Bookkeeping,
            _ if is_below("logs/") => Part::Bookkeeping,
            _ if is_below("reftable/") => Part::Reftable,
            _ => (name("refs/heads/").map(Part::Branch))
                .or(name("refs/remotes/").map(Part::Remote))
                .or(name("refs/tags/").map(Part::Tag))
                .unwrap_or(Part::Other),
        };
        let start = |end: usize| RawPath::from_bytes(&bytes[..end]);
        Some(Self { top: start(top_end), folder: start(folder_end), part })
    }
}

/// What `path` is for, if it lies in a git folder.
pub(super) fn part(path: &RawPath) -> Option<Part<'_>> {
    GitPath::of(path).map(|found| found.part)
}

impl Part<'_> {
    /// Its name for a person, unless it is something that only git looks at.
    pub fn name(self) -> Option<String> {
        let text = String::from_utf8_lossy;
        Some(match self {
            Self::Index => "the index".to_owned(),
            Self::Head => "HEAD".to_owned(),
            Self::Branch(name) => format!("branch {}", text(name)),
            Self::Remote(name) => format!("remote branch {}", text(name)),
            Self::Tag(name) => format!("tag {}", text(name)),
            Self::Stash => "the stash".to_owned(),
            Self::PackedRefs | Self::Reftable => "refs".to_owned(),
            Self::Object | Self::Lock | Self::Bookkeeping | Self::Other => return None,
        })
    }
}

/// Whether a path in a git folder is one that a person edits, and wants to see by its name.
pub(super) fn is_setting(path: &RawPath) -> bool {
    let folder = path.parent();
    part(path) == Some(Part::Other)
        && (path.name() == b"config"
            || folder.is_some_and(|folder| matches!(folder.name(), b"hooks" | b"info")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_path_of_a_git_folder_has_its_part() {
        for (inner, folder, expected) in [
            ("index", "", Part::Index),
            ("index.lock", "", Part::Lock),
            ("objects/ab/cdef", "", Part::Object),
            ("objects", "", Part::Other),
            ("refs/heads/fix/objects/index", "", Part::Branch(b"fix/objects/index")),
            ("logs/refs/heads/main", "", Part::Bookkeeping),
            ("logs/HEAD", "", Part::Bookkeeping),
            ("logs/refs/stash", "", Part::Stash),
            ("worktrees/other/HEAD", "/worktrees/other", Part::Head),
            ("modules/lib/x/refs/tags/v1", "/modules/lib/x", Part::Tag(b"v1")),
        ] {
            let path = RawPath::from_bytes(format!("/p/.git/{inner}").as_bytes());
            let found = GitPath::of(&path).unwrap();
            assert_eq!(
                (found.folder.to_string(), found.part),
                (format!("/p/.git{folder}"), expected)
            );
        }
        assert_eq!(part(&RawPath::from_bytes(b"/p/.github/index")), None);
    }
}
