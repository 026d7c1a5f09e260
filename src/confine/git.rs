//! What a command may change in git's folder.
//!
//! Git outside runs what its hooks and settings name, and takes its settings from wherever a
//! pointer file says. So this lists what may change, and all else is held.

use std::ffi::OsStr;
use std::path::Path;

use super::bounds::Edit;
use crate::git::Setting;
use crate::policy::Project;

/// Files and folders that hold only data. Each may have a `.lock` or a `.new` beside it.
const DATA: &str = "objects refs logs reftable index packed-refs shallow HEAD AUTO_MERGE \
    rebase-merge rebase-apply sequencer rr-cache lfs gc.pid gc.log description locked gitdir \
    NOTES_MERGE_PARTIAL NOTES_MERGE_REF NOTES_MERGE_WORKTREE EDIT_DESCRIPTION";
const DATA_PREFIXES: &str =
    "index. index_ sharedindex. sharedindex_ next-index- MERGE_ BISECT_ shallow_ addp- ADD_EDIT.";
const DATA_SUFFIXES: &str = "_HEAD _MSG _EDITMSG";
const DATA_IN_INFO: &str = "exclude refs refs_ sparse-checkout";

/// The folders in which git finds what it runs or obeys.
const OBEYED: &str = "hooks info modules worktrees remotes branches common";

/// Settings that name no program and no other settings, as `section.key` in lower case.
const SAFE_SETTINGS: &str = "core.repositoryformatversion core.filemode core.bare core.symlinks \
    core.logallrefupdates core.ignorecase core.precomposeunicode core.autocrlf core.eol \
    extensions.objectformat extensions.refstorage user.name user.email init.defaultbranch \
    remote.url remote.fetch remote.tagopt branch.remote branch.merge branch.rebase \
    branch.description pull.rebase pull.ff push.default push.autosetupremote commit.gpgsign \
    tag.gpgsign gc.auto maintenance.auto";

/// What `git worktree add` puts into the file `commondir`.
pub(super) const COMMON_FOLDER: &[u8] = b"../..\n";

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
    let own = folders.find_map(|folder| path.strip_prefix(folder).ok());
    let mut parts = own.unwrap_or(path).iter();
    if own.is_none() {
        parts.find(|part| *part == ".git")?;
    }
    let is_pointer = project.trees.first().is_some_and(|root| path.parent() == Some(root));
    let parts = parts.map(|part| part.to_str().unwrap_or_default()).collect();
    Some(Place { parts, is_projects: own.is_some() || is_pointer })
}

/// Whether a worktree lies in the git folder `folder`, where git looks for nothing. A command
/// can register any folder as a worktree, and that must not open `hooks` to it.
fn is_beside_data(tree: &Path, folder: &Path) -> bool {
    let top = tree.strip_prefix(folder).ok().and_then(|inner| inner.iter().next()?.to_str());
    top.is_some_and(|top| !is_data(&[top]) && !OBEYED.split(' ').any(|name| name == top))
}

impl Place<'_> {
    pub(super) fn allows(&self, edit: Edit) -> bool {
        match (edit, &self.parts[..]) {
            (Edit::NewFolder | Edit::Pointer, _) | (Edit::Attributes, ["config"]) => true,
            (Edit::Delete, _) if !self.is_projects => true,
            (Edit::Delete, ["worktrees", ..]) => true,
            // Without it, git would look for a repository among the project's own files.
            (Edit::Delete, ["HEAD" | "objects" | "refs"]) => false,
            // `git init` finds out with this whether links work.
            (_, [name]) if name.len() == 7 && name.starts_with('t') => true,
            (Edit::Symlink, _) => false,
            (_, ["worktrees", _, rest @ ..]) => is_data(rest),
            // A submodule's name may have several parts, and any of them may look like data.
            (_, ["modules", .., "config" | "config.worktree" | "commondir" | "attributes"]) => {
                false
            }
            (_, ["modules", rest @ ..]) if rest.contains(&"hooks") => false,
            (_, ["modules", _, rest @ ..]) => (0..rest.len()).any(|from| is_data(&rest[from..])),
            (_, parts) => is_data(parts),
        }
    }

    /// Whether it is a repository's settings, which change only as [`is_safe_change`] allows.
    pub(super) fn is_settings(&self) -> bool {
        self.parts == ["config"]
    }

    /// Whether it is this file in the record of a linked worktree.
    pub(super) fn is_of_worktree(&self, file: &str) -> bool {
        matches!(self.parts[..], ["worktrees", _, name] if name == file)
    }
}

fn is_data(parts: &[&str]) -> bool {
    match parts {
        [] => false,
        ["config.lock"] => true,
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

/// Whether a file is the pointer from a worktree to its git folder.
pub(super) fn is_pointer(path: &Path) -> bool {
    path.file_name() == Some(OsStr::new(".git"))
}

/// Whether going from `old` settings to `new` ones changes only what is safe.
pub(super) fn is_safe_change(old: &str, new: &str) -> bool {
    Setting::parse(old.as_bytes()).zip(Setting::parse(new.as_bytes())).is_some_and(|(old, new)| {
        let is_risky = |setting: &&Setting| !is_safe(setting);
        let mut removed = old.iter().filter(|setting| !new.contains(setting));
        let mut added = new.iter().filter(|setting| !old.contains(setting));
        old.iter().filter(is_risky).eq(new.iter().filter(is_risky))
            && !removed.any(|setting| name(setting) == "remote.url")
            && !added.any(|setting| redirects(setting, &old))
    })
}

/// A setting's key without its subsection.
fn name(setting: &Setting) -> String {
    let (section, _, name) = setting.parts();
    format!("{section}.{name}")
}

/// An address such as `ext::COMMAND` names a program.
fn is_safe(setting: &Setting) -> bool {
    let name = name(setting);
    SAFE_SETTINGS.split(' ').any(|safe| safe == name)
        && setting.text().is_some_and(|value| !value.contains("::"))
}

/// Whether adding `setting` to `old` would send the person's next push elsewhere.
fn redirects(setting: &Setting, old: &[Setting]) -> bool {
    let mut alike = old.iter().filter(|before| name(before) == name(setting));
    match &*name(setting) {
        "remote.url" => alike.any(|before| before.key == setting.key),
        "branch.remote" => {
            !matches!(setting.text(), Some("origin" | "."))
                && !alike.any(|before| before.value == setting.value)
        }
        _ => false,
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

    #[test]
    fn settings_may_change_only_where_they_name_no_program_and_redirect_no_push() {
        let old = "[core]\n\tbare = false\n\thooksPath = .husky\n[remote \"origin\"]\n\turl = /a\n";
        for (more, is_safe) in [
            (
                "[remote \"fork\"]\n\turl = https://example.org/b\n\tfetch = +refs/*:refs/b/*\n",
                true,
            ),
            ("[branch \"x\"]\n\tremote = origin\n\tmerge = refs/heads/x\n", true),
            ("[user]\n\tname = \"A; B\"\n# a note\n", true),
            ("\turl = /elsewhere\n", false),
            ("[branch \"x\"]\n\tremote = host:elsewhere\n", false),
            ("[remote \"fork\"]\n\turl = ext::sh -c x\n", false),
            ("[remote \"fork\"]\n\turl = ext:\"\":sh\n", false),
            ("[branch \"main\"]\n\tremote = fork\n", false),
            ("[REMOTE \"origin\"]\n\turl = /elsewhere\n", false),
            ("[remote.origin]\n\turl = /elsewhere\n", false),
            ("[remote \"ori\\gin\"]\n\turl = /elsewhere\n", false),
            ("[core]\n\tfsmonitor = ./x\n", false),
            ("[CORE]\n\tFSMONITOR=./x\n", false),
            ("[core] fsmonitor = ./x\n", false),
            ("[user] [core]\n\tname = x\n", false),
            ("[alias]\n\tname = \\\n[user]\n\tname = !x\n", false),
            ("[include]\n\tpath = ../settings\n", false),
        ] {
            assert_eq!(is_safe_change(old, &format!("{old}{more}")), is_safe, "{more}");
        }
        assert!(!is_safe_change(old, &old.replace("\thooksPath = .husky\n", "")));
        assert!(!is_safe_change(old, &old.replace("\turl = /a\n", "")));
        assert!(is_safe_change("", "[core]\n\trepositoryformatversion = 0\n"));
    }
}
