//! The files of git's that the supervisor writes for a command, so that they hold only what was
//! checked: settings, and the pointers that lead to settings.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, RenameFlags, Stat, openat, renameat_with, unlinkat,
};

use super::settings::{Context, is_safe_change};
use super::{SETTINGS_BYTES_MAX, is_link_probe, locate};
use crate::confine::bounds::{Act, Bounds, Edit, Ruling};
use crate::confine::caller::{Caller, errno_of};
use crate::confine::effect::Effect;
use crate::confine::resolve::{Entry, kind_of};
use crate::confine::supervisor::{Handled, Supervisor};
use crate::git::{self, Layout, Setting};
use crate::platform::Process;
use crate::undo::Intent;

/// What `git worktree add` puts into the file `commondir`.
const COMMON_FOLDER: &[u8] = b"../..\n";

impl Supervisor {
    /// A push to such a remote would run its hooks, which the agent can write with no card.
    fn adds_remote_in_scratch(&self, old: &[u8], new: &[u8]) -> bool {
        let Bounds { policy, project, .. } = &self.bounds;
        let Some(root) = project.trees.first() else { return false };
        let [old, new] = [old, new].map(|text| Setting::parse(text).unwrap_or_default());
        let added =
            new.iter().filter(|it| matches!(it.parts(), ("remote", _, "url")) && !old.contains(it));
        added.filter_map(Setting::text).any(|url| {
            let place = policy.resolve(Path::new(url.trim_start_matches("file://")), root);
            place.is_ok_and(|it| policy.is_scratch(&it.real, project))
        })
    }

    /// Git changes its settings by renaming `config.lock`. If the change is safe, this makes it,
    /// with a new file, to which the command has no descriptor. Says whether it did.
    pub(in crate::confine) fn replace_settings(
        &mut self,
        from: &Entry,
        to: &Entry,
    ) -> Handled<bool> {
        let is_plain = |stat: &Stat| kind_of(stat) == FileType::RegularFile && stat.st_nlink == 1;
        let Some(lock) = from.stat.filter(is_plain) else { return Ok(false) };
        if from.path != to.path.with_added_extension("lock") {
            return Ok(false);
        }
        let place = locate(&to.path, &self.bounds.project).filter(|place| place.is_settings());
        let Some(place) = place else { return Ok(false) };
        if !to.stat.as_ref().is_none_or(is_plain)
            || self.bounds.judge(Act::Change(&to.path, Edit::Attributes)) != Ruling::Save
        {
            return Ok(false);
        }
        let submodule = to.path.parent().filter(|_| place.is_of_submodule());
        let is_projects = place.is_projects && submodule.is_none();
        let pushes_to_upstream = is_projects && self.pushes_to_upstream();
        let context = Context { is_projects, pushes_to_upstream, submodule };
        let old = if to.stat.is_some() { bytes_of(to) } else { Some(Vec::new()) };
        let new = old.zip(bytes_of(from)).filter(|(old, new)| is_safe_change(old, new, context));
        let new = new.filter(|(old, new)| !is_projects || !self.adds_remote_in_scratch(old, new));
        let Some((_, new)) = new else { return Ok(false) };
        let intent = Intent::Rename { from: &from.path, to: &to.path, exchange: false };
        self.save(intent, Effect::Write(to.path.clone()))?;
        unlinkat(&from.folder, &from.name, AtFlags::empty())?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let fresh = openat(&from.folder, &from.name, flags, Mode::empty())?;
        rustix::fs::fchmod(&fresh, Mode::from_raw_mode(lock.st_mode))?;
        File::from(fresh).write_all(&new).map_err(errno_of)?;
        // The journal has to know the file that really arrives, or it takes that for another's.
        self.save(intent, Effect::Write(to.path.clone()))?;
        renameat_with(&from.folder, &from.name, &to.folder, &to.name, RenameFlags::empty())?;
        Ok(true)
    }

    fn pushes_to_upstream(&self) -> bool {
        let layout = self.bounds.project.trees.first().and_then(|root| Layout::of(root));
        let settings = layout.map(|layout| self.bounds.policy.git_settings(&layout));
        let mut modes =
            settings.iter().flat_map(|all| all.possible()).filter(|it| it.key == "push.default");
        modes.any(|mode| matches!(mode.text(), Some("upstream" | "tracking")))
    }

    /// What git would write into the new file `path`, if that is a pointer of a worktree or a
    /// submodule, and leads to settings that are guarded as well as it is.
    pub(in crate::confine) fn new_pointer(
        &mut self,
        caller: &Caller,
        path: &Path,
    ) -> Option<Vec<u8>> {
        let project = &self.bounds.project;
        let place = locate(path, project)?;
        if place.is_of_worktree("gitdir") {
            self.new_worktree = path.parent().map(Path::to_owned);
        }
        if place.is_of_worktree("commondir") {
            return Some(COMMON_FOLDER.to_vec());
        }
        let tree = path.parent().filter(|_| path.ends_with(".git"))?;
        let target = match self.new_worktree.take() {
            Some(_) if self.bounds.policy.others_checkout(tree, project) == Some(tree) => {
                return None;
            }
            // Any other repository could be swapped for one whose settings nobody has checked.
            Some(record) if locate(&record, project)?.is_projects => {
                // Without the claim, the sender's next command gets a card for working there.
                let _ = self.bounds.policy.claim_checkout(tree);
                record
            }
            Some(_) => return None,
            None => relative(&self.submodule_folder(caller, tree)?, tree),
        };
        Some([b"gitdir: ", target.as_os_str().as_encoded_bytes(), b"\n"].concat())
    }

    /// The git folder of the submodule that git is setting up at `tree`.
    fn submodule_folder(&self, caller: &Caller, tree: &Path) -> Option<PathBuf> {
        let arguments = git_arguments(caller)?;
        let folder = match arguments.iter().position(|word| word == "--separate-git-dir") {
            Some(at) => PathBuf::from(arguments.get(at + 1)?),
            None => {
                let outer = Layout::of(git::work_tree_of(tree)?)?;
                let folder = outer.own.join("modules").join(tree.strip_prefix(&outer.tree).ok()?);
                Some(folder).filter(|folder| folder.join("HEAD").is_file())?
            }
        };
        let settings = folder.join("config");
        let place = locate(&settings, &self.bounds.project)?;
        let is_plain = |part: &&str| *part != ".." && !is_link_probe(part);
        let is_guarded =
            place.is_projects && place.is_of_submodule() && place.parts.iter().all(is_plain);
        is_guarded.then_some(folder)
    }

    /// Whether this is git writing the pointer of a submodule or a moved worktree once more. That
    /// is left out, since the pointer leads to the right place already.
    pub(in crate::confine) fn rewrites_pointer(&self, caller: &Caller, path: &Path) -> bool {
        let project = &self.bounds.project;
        path.ends_with(".git")
            && git::pointed_to(path).is_some_and(|folder| project.contains(&folder))
            && git_arguments(caller).is_some_and(|words| {
                let is_part = |word: &String| word.starts_with("submodule") || word == "worktree";
                words.iter().any(is_part)
            })
    }
}

/// The arguments of a caller that says it is git. They choose among texts that are all safe.
fn git_arguments(caller: &Caller) -> Option<Vec<String>> {
    let words = Process::of(caller.process().ok()?.cast_unsigned()).ok()?.arguments().ok()?;
    Path::new(words.first()?).ends_with("git").then_some(words)
}

/// The way from `folder` to `target`.
fn relative(target: &Path, folder: &Path) -> PathBuf {
    let shared = target.iter().zip(folder).take_while(|(a, b)| a == b).count();
    let up = folder.iter().skip(shared).map(|_| "..".as_ref());
    up.chain(target.iter().skip(shared)).collect()
}

fn bytes_of(entry: &Entry) -> Option<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(openat(&entry.folder, &entry.name, flags, Mode::empty()).ok()?);
    let mut bytes = Vec::new();
    let length = file.take(SETTINGS_BYTES_MAX).read_to_end(&mut bytes).ok()?;
    ((length as u64) < SETTINGS_BYTES_MAX).then_some(bytes)
}
