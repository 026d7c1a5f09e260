//! What becomes of changing a file.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Act, Bounds, Edit, Ruling, holds};
use crate::approval::{Change, Reach};
use crate::confine::effect::Effect;
use crate::confine::git;
use crate::confine::guarded::Acts;
use crate::git::{linked_tree, pointed_to};
use crate::platform::files::birth;
use crate::policy::Guard;

const BARE_REPOSITORY: &str = "the last part of a git repository, whose settings git would obey";
const OTHERS_CHECKOUT: &str = "in a checkout that this agent did not make";
const LINKED_FOLDER: &str = "a folder for files that something unconfined will run";

impl Bounds {
    /// The same bounds, for a command whose card a person saw and not a batch answered.
    pub(crate) fn seen(self, is_seen: bool) -> Self {
        Self { is_seen, ..self }
    }

    /// When a guarded file of the project would act on a change that is held. Any other held change
    /// has a card of its own.
    pub(in crate::confine) fn guarded_change(
        &self,
        path: &Path,
        edit: Edit,
        started_at: SystemTime,
    ) -> Option<Acts> {
        if !self.is_within_reach(path) || self.is_never(Act::Change(path, edit)) {
            return None;
        }
        let is_others = self.unnamed_checkout(path, edit).is_some();
        let guard = self.policy.guard(path, &self.project);
        let acts_later = match (guard, git::locate(path, &self.project)) {
            (None | Some(Guard::Git), Some(place)) if !place.allows(edit) => {
                // Git copies these settings for a worktree that it adds.
                let is_new = |record: &Path| {
                    let own =
                        self.project.trees.first().and_then(|root| pointed_to(&root.join(".git")));
                    is_born_after(record, started_at) && own.is_none_or(|own| own != record)
                };
                place.acts_later()
                    || place.is_of_worktree("config.worktree") && path.parent().is_some_and(is_new)
            }
            (Some(Guard::RunLater), None) => true,
            (Some(guard), None) if guard.is_obeyed() || path.ends_with(".envrc") => {
                edit == Edit::NewFolder || self.is_out_of_use(path, edit, started_at)
            }
            (Some(guard), Some(_)) if guard.is_obeyed() => false,
            (None, None) => {
                let ruling = self.change(path, edit);
                [BARE_REPOSITORY, LINKED_FOLDER]
                    .map(Ruling::Hold)
                    .contains(&ruling)
                    .then_some(false)?
            }
            _ => return None,
        };
        Some(if acts_later && !is_others { Acts::Later } else { Acts::AtOnce })
    }

    /// Whether nothing can be obeying `path` as it changes: it lies in a folder that the command
    /// has just made, such as a new worktree, or it is leaving another worktree.
    fn is_out_of_use(&self, path: &Path, edit: Edit, started_at: SystemTime) -> bool {
        let Self { policy, project, .. } = self;
        let is_new = |folder: &Path| {
            (is_born_after(folder, started_at) || !folder.exists())
                && policy.guard(folder, project).is_none()
                && !policy.leads_to_guarded(folder, project)
        };
        let mut above = path.ancestors().skip(1).take_while(|folder| self.is_within_reach(folder));
        edit == Edit::Delete && project.trees.iter().skip(1).any(|tree| path.starts_with(tree))
            || above.any(is_new)
    }

    pub(super) fn change(&self, path: &Path, edit: Edit) -> Ruling {
        match self.change_in_any_tree(path, edit) {
            Ruling::Save if self.unnamed_checkout(path, edit).is_some() => {
                Ruling::Hold(OTHERS_CHECKOUT)
            }
            ruling => ruling,
        }
    }

    /// The worktree of somebody else's that a change concerns, unless the card named it.
    fn unnamed_checkout(&self, path: &Path, edit: Edit) -> Option<&Path> {
        if self.project.trees.len() < 2 {
            return None;
        }
        // Without its record, a worktree would pass for an ordinary folder.
        let is_lock = path.extension().is_some_and(|kind| kind == "lock");
        let harms_record = path.ends_with("gitdir") || edit == Edit::Delete && !is_lock;
        let recorded = path.ancestors().filter(|_| harms_record).find_map(linked_tree);
        let tree =
            self.policy.others_checkout(recorded.as_deref().unwrap_or(path), &self.project)?;
        let names = |(target, change): &(PathBuf, Change)| match change {
            Change::Read => false,
            _ if self.policy.others_checkout(target, &self.project) == Some(tree) => true,
            Change::Move | Change::Remove => {
                self.is_seen && edit == Edit::Delete && tree.starts_with(target)
            }
            _ => false,
        };
        (!self.targets.iter().any(names)).then_some(tree)
    }

    /// What a card asks about, for a change that is held for this reason. One covers a whole checkout.
    pub(super) fn question_on_change(&self, path: &Path, edit: Edit, why: &str) -> Effect {
        match self.unnamed_checkout(path, edit).filter(|_| why == OTHERS_CHECKOUT) {
            Some(tree) => Effect::Write(tree.join("*")),
            None => Act::Change(path, edit).effect(),
        }
    }

    /// The folder that a batch on a held change covers. That is the file's own, as for a file tool,
    /// but each tool has one of its own in places such as `~/.config`.
    pub(in crate::confine) fn folder_of_batch(&self, effect: &Effect) -> Option<String> {
        let (Effect::Write(path) | Effect::Delete(path)) = effect else { return None };
        let folder = match self.policy.tools_folder(path) {
            Some(own) if own == path && !path.is_dir() => return None,
            // Clearing a cache takes one answer, and not one for each level.
            Some(own) if own == path || matches!(effect, Effect::Delete(_)) => own,
            _ => path.parent().unwrap_or(path),
        };
        Some(folder.to_string_lossy().into_owned())
    }

    fn change_in_any_tree(&self, path: &Path, edit: Edit) -> Ruling {
        let guard = self.policy.guard(path, &self.project);
        if guard == Some(Guard::Own) {
            return Ruling::Refuse(Guard::Own.phrase());
        }
        if guard.is_some_and(|guard| guard != Guard::Git) || path.ends_with("config") {
            self.policy.forget_settings();
        }
        if let Some(ruling) = self.in_scratch(path, edit, guard) {
            return ruling;
        }
        // Only a person can have let it make a folder there, and what that holds is not on `PATH`.
        let is_in_own_folder = guard == Some(Guard::Programs)
            && path.parent().is_some_and(|it| holds(&self.made, it) && !self.policy.is_on_path(it));
        if (self.is_seen || guard.is_none() || is_in_own_folder)
            && self.was_shown(path, edit, guard)
            && !git::completes_repository(path)
        {
            return Ruling::Save;
        }
        let is_within_reach = self.is_within_reach(path);
        match (guard, git::locate(path, &self.project)) {
            (None | Some(Guard::Git), Some(place)) if self.reach == Reach::ReadOnly => {
                // Git does without a fresh index, but Git LFS not without its cache.
                match is_within_reach && place.is_cache(edit) {
                    true => Ruling::Free,
                    false if path.ends_with("index.lock") => Ruling::RefuseSilently,
                    false => Ruling::RefuseAsReadOnly,
                }
            }
            (None, None) if edit != Edit::Delete && git::completes_repository(path) => {
                Ruling::Hold(BARE_REPOSITORY)
            }
            (None | Some(Guard::Git), Some(place)) if is_within_reach && place.allows(edit) => {
                Ruling::Save
            }
            (None, Some(_)) => Ruling::Hold(Guard::Git.phrase()),
            (Some(guard), _) => Ruling::Hold(guard.phrase()),
            _ if edit == Edit::Symlink && self.policy.leads_to_guarded(path, &self.project) => {
                Ruling::Hold(LINKED_FOLDER)
            }
            _ if edit == Edit::Delete && self.project.trees.iter().any(|tree| tree == path) => {
                match self.project.trees[0] == path {
                    true => Ruling::Hold("the project itself"),
                    false => Ruling::Save,
                }
            }
            _ if is_within_reach || self.leads_to_target(path, edit) => Ruling::Save,
            _ => Ruling::Hold("outside the project"),
        }
    }

    pub(in crate::confine) fn is_within_reach(&self, path: &Path) -> bool {
        self.project.contains(path) || holds(&self.made, path) || self.is_in_a_target(path)
    }

    fn is_in_a_target(&self, path: &Path) -> bool {
        self.targets.iter().any(|(target, change)| {
            !matches!(change, Change::Read | Change::Create) && path.starts_with(target)
        })
    }

    /// Whether the command's card covers this change, and so has promised to undo it.
    pub(in crate::confine) fn is_on_card(&self, path: &Path, edit: Edit) -> bool {
        self.is_in_a_target(path)
            || self.was_shown(path, edit, None)
            || self.leads_to_target(path, edit)
    }

    /// Whether a card told of this change, whatever guards the path.
    fn was_shown(&self, path: &Path, edit: Edit, guard: Option<Guard>) -> bool {
        let is_guarded_alike = |folder: &Path| {
            guard.is_some_and(|guard| guard != Guard::Git)
                && self.policy.guard(folder, &self.project) == guard
        };
        let tells = |(target, change): &(PathBuf, Change)| match change {
            Change::Read => false,
            Change::Create => target == path && edit != Edit::Delete,
            _ if target == path => true,
            _ if !path.starts_with(target) || self.project.trees.contains(target) => false,
            Change::Move | Change::Remove => edit == Edit::Delete,
            Change::Write => is_guarded_alike(target),
        };
        self.targets.iter().any(tells)
            || self.made.iter().any(|made| path.starts_with(made) && is_guarded_alike(made))
    }

    /// `mkdir -p` makes the folders above a target, and `sed -i` a file beside it.
    fn leads_to_target(&self, path: &Path, edit: Edit) -> bool {
        self.targets.iter().any(|(target, change)| match edit {
            _ if *change == Change::Read => false,
            Edit::NewFolder => target.starts_with(path),
            Edit::NewFile => target.parent() == path.parent() && is_draft(path, target),
            _ => false,
        })
    }
}

fn is_born_after(folder: &Path, time: SystemTime) -> bool {
    birth(folder).is_some_and(|born| born >= time)
}

/// Whether `path` is named as programs name the file that they write and then rename to `target`.
fn is_draft(path: &Path, target: &Path) -> bool {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (draft, target) = (name(path), name(target));
    draft.trim_start_matches('.').starts_with(&format!("{}.", target.trim_start_matches('.')))
        || draft.strip_prefix("sed").is_some_and(|rest| rest.len() == 6 && !rest.contains('.'))
}
