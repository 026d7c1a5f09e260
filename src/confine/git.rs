//! What a command may change in git's folder.
//!
//! Git outside runs what its hooks and settings name, and takes its settings from wherever a
//! pointer file says. So this lists what may change, and all else is held.

mod settings;
mod writes;

use std::ffi::OsStr;
use std::path::Path;

pub(super) use settings::is_harmless;

use super::bounds::Edit;
use super::guarded::can_change_unseen;
use crate::policy::{Project, inside, with_names};

const SETTINGS_BYTES_MAX: u64 = 256 << 10;

/// Files and folders that hold only data. Each may have a `.lock` or a `.new` beside it.
const DATA: &str = "objects refs logs reftable index packed-refs shallow HEAD AUTO_MERGE \
    rebase-merge rebase-apply sequencer rr-cache lfs gc.pid gc.log description locked gitdir \
    NOTES_MERGE_PARTIAL NOTES_MERGE_REF NOTES_MERGE_WORKTREE EDIT_DESCRIPTION subtree-cache filter-repo";
const DATA_PREFIXES: &str = "index. index_ sharedindex. sharedindex_ next-index- MERGE_ BISECT_ \
    shallow_ addp- ADD_EDIT. .watchman-cookie-";
const DATA_SUFFIXES: &str = "_HEAD _MSG _EDITMSG";
const DATA_IN_INFO: &str = "exclude refs refs_ sparse-checkout lefthook.checksum";

/// The folders in which git finds what it runs or obeys.
const OBEYED: &str = "hooks info modules worktrees remotes branches common";

/// All that git obeys at the top of a git folder.
#[rustfmt::skip]
const STEERING: [&str; 11] = [
    "config", "config.worktree", "commondir", "hooks", "info", "modules", "worktrees", "remotes",
    "branches", "rebase-merge", "sequencer",
];

/// The files among its data that can have git run a program once a person goes on.
const STEPS: [[&str; 2]; 3] =
    [["rebase-merge", "git-rebase-todo"], ["rebase-merge", "strategy"], ["sequencer", "opts"]];

/// A path in some repository's git folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Place<'a> {
    /// From the git folder down.
    parts: Vec<&'a str>,
    /// Whether it is the project's own, and not that of a clone or a fixture inside it.
    is_projects: bool,
}

pub(super) fn locate<'a>(path: &'a Path, project: &Project) -> Option<Place<'a>> {
    // People keep worktrees inside a bare repository's folder.
    let is_in_inner_tree = |folder: &Path| {
        let holds_path = |tree: &Path| path.parent().is_some_and(|above| above.starts_with(tree));
        project.trees.iter().any(|tree| is_beside_data(tree, folder) && holds_path(tree))
    };
    let mut folders = project.git_folders.iter().filter(|folder| !is_in_inner_tree(folder));
    let own = folders.find_map(|folder| inside(path, folder));
    let other = || {
        let named = with_names(path).filter(|(_, name)| *name == ".git").last();
        inside(path, named.map(|(folder, _)| folder).or_else(|| bare_folder_above(path, project))?)
    };
    let parts = own.or_else(other)?.iter();
    let is_pointer = project.trees.first().is_some_and(|root| path.parent() == Some(root));
    let parts = parts.map(|part| part.to_str().unwrap_or_default()).collect();
    Some(Place { parts, is_projects: own.is_some() || is_pointer })
}

/// Git takes any folder that is laid out like its own for a repository, whatever its name. With
/// `name` made in it, this says whether `folder` is one.
fn is_laid_out(folder: &Path, name: &str) -> bool {
    let has = |part: &str| part == name || folder.join(part).symlink_metadata().is_ok();
    has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

/// The outermost such folder in the project that `path` would steer.
fn bare_folder_above<'a>(path: &'a Path, project: &Project) -> Option<&'a Path> {
    let steers = |(_, part): &(&Path, &OsStr)| STEERING.iter().any(|name| part == name);
    let inners = with_names(path).filter(steers).filter_map(|(inner, _)| inner.parent());
    inners.filter(|folder| project.contains(folder) && is_laid_out(folder, "")).last()
}

/// Whether making `path` turns its folder into a repository that obeys what nobody has checked.
pub(super) fn completes_repository(path: &Path) -> bool {
    let last = path.file_name().unwrap_or_default();
    let name = ["HEAD", "objects", "refs", "commondir"].into_iter().find(|it| last == *it);
    let Some((folder, name)) = path.parent().zip(name) else { return false };
    let is_checked = |entry: Result<walkdir::DirEntry, walkdir::Error>| match entry {
        Err(error) => error.io_error().is_some_and(|it| it.kind() == std::io::ErrorKind::NotFound),
        Ok(entry) if !entry.file_type().is_file() => entry.file_type().is_dir(),
        Ok(entry) if entry.depth() == 0 && entry.file_name() == "config" => {
            let is_safe = |text: Vec<u8>| settings::is_safe_change(b"", &text, Default::default());
            entry.metadata().is_ok_and(|file| file.len() < SETTINGS_BYTES_MAX)
                && !can_change_unseen(entry.path())
                && std::fs::read(entry.path()).is_ok_and(is_safe)
        }
        Ok(entry) => {
            let inner = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            let parts = inner.iter().map(|part| part.to_str().unwrap_or_default()).collect();
            Place { parts, is_projects: false }.allows(Edit::NewFile)
        }
    };
    let walk = |name| walkdir::WalkDir::new(folder.join(name)).follow_root_links(false);
    is_laid_out(folder, name)
        && !is_laid_out(folder, "")
        && (name == "commondir" || !STEERING.into_iter().flat_map(walk).all(is_checked))
}

/// Whether `inner` is part of a whole repository or worktree in the folder `moved`. It obeys the
/// same settings wherever that goes.
pub(super) fn moves_along(moved: &Path, inner: &Path) -> bool {
    let below = inner.ancestors().take_while(|above| *above != moved);
    below.filter(|above| above.ends_with(".git")).last().is_some_and(|entry| {
        let is_absolute = || std::fs::read(entry).is_ok_and(|text| text.starts_with(b"gitdir: /"));
        let small = |file: &std::fs::Metadata| file.is_file() && file.len() < SETTINGS_BYTES_MAX;
        entry.symlink_metadata().is_ok_and(|it| it.is_dir() || small(&it) && is_absolute())
    })
}

/// Whether a worktree lies in the git folder `folder`, where git looks for nothing. A command
/// can register any folder as a worktree, and that must not open `hooks` to it.
fn is_beside_data(tree: &Path, folder: &Path) -> bool {
    let top = inside(tree, folder).and_then(|inner| inner.iter().next()?.to_str());
    top.is_some_and(|top| !is_data(&[top]) && !OBEYED.split(' ').any(|name| name == top))
}

impl Place<'_> {
    pub(super) fn allows(&self, edit: Edit) -> bool {
        match (edit, &self.parts[..]) {
            (Edit::NewFolder | Edit::Pointer, _) => true,
            (Edit::Attributes, _) if self.is_settings() => true,
            (Edit::Delete, _) if !self.is_projects => true,
            (Edit::Delete, ["worktrees", ..]) => true,
            // Without it, git would look for a repository among the project's own files.
            (Edit::Delete, ["HEAD" | "objects" | "refs"]) => false,
            (Edit::Delete, parts) if is_step(parts) => true,
            (_, [name] | ["modules", _, .., name]) if is_link_probe(name) => true,
            (Edit::Symlink, _) => false,
            (_, parts) if is_step(parts) => false,
            _ => match self.in_worktree() {
                // A submodule's name may have several parts, and any of them may look like data.
                ["modules", .., "config" | "config.worktree" | "commondir" | "attributes"] => false,
                ["modules", .., "hooks", name] => name.ends_with(".sample"),
                ["modules", rest @ ..] if rest.contains(&"hooks") => false,
                ["modules", _, rest @ ..] => (0..rest.len()).any(|from| is_data(&rest[from..])),
                parts => is_data(parts),
            },
        }
    }

    /// Its parts below the git folder of the worktree that it belongs to.
    fn in_worktree(&self) -> &[&str] {
        match &self.parts[..] {
            ["worktrees", _, rest @ ..] => rest,
            parts => parts,
        }
    }

    /// Whether git acts on it only at a later step of the person's: a hook, or the rest of a rebase.
    pub(super) fn acts_later(&self) -> bool {
        matches!(self.parts[..], [.., "hooks", _]) || is_step(&self.parts)
    }

    /// Whether it is in the cache that Git LFS adds to even as git only looks.
    pub(super) fn is_cache(&self, edit: Edit) -> bool {
        match self.parts[..] {
            ["lfs", "tmp", ..] => edit != Edit::Symlink,
            ["lfs", "objects", ..] => matches!(edit, Edit::NewFolder | Edit::NewFile),
            ["lfs", ..] => edit == Edit::NewFolder,
            _ => false,
        }
    }

    /// Whether it is a repository's settings, which change only as far as that is safe.
    fn is_settings(&self) -> bool {
        self.parts == ["config"]
            || matches!(self.in_worktree(), ["config.worktree"] | ["modules", _, .., "config"])
    }

    fn is_of_submodule(&self) -> bool {
        matches!(self.in_worktree(), ["modules", _, _, ..])
    }

    /// Whether it is this file in the record of a linked worktree.
    pub(super) fn is_of_worktree(&self, file: &str) -> bool {
        matches!(self.parts[..], ["worktrees", _, name] if name == file)
    }
}

/// `git init` finds out with such a name whether links work.
fn is_link_probe(name: &str) -> bool {
    name.len() == 7 && name.starts_with('t')
}

fn is_step(parts: &[&str]) -> bool {
    STEPS.iter().any(|step| parts.ends_with(step))
}

fn is_data(parts: &[&str]) -> bool {
    match parts {
        [] => false,
        ["config.lock" | "config.worktree.lock"] => true,
        ["hooks", name] => name.ends_with(".sample"),
        ["info", name] => DATA_IN_INFO.split(' ').any(|data| name.starts_with(data)),
        [first, ..] => {
            let name = first.trim_end_matches(".lock").trim_end_matches(".new");
            DATA.split(' ').any(|data| name == data)
                || DATA_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
                || DATA_SUFFIXES.split(' ').any(|suffix| name.ends_with(suffix))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worktree_inside_the_git_folder_is_no_part_of_it() {
        let trees = ["/r.git/main", "/r.git/hooks"].map(Into::into).into();
        let project = Project { trees, git_folders: vec!["/r.git".into()] };
        let is_located = |path| locate(Path::new(path), &project).is_some();
        let paths = ["/r.git/main/a.rs", "/r.git/main/.git", "/r.git/main", "/r.git/hooks/update"];
        assert_eq!(paths.map(is_located), [false, true, true, true]);
    }
}
