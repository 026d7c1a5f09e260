//! What becomes of changing a file.

use std::path::{Path, PathBuf};

use super::{Bounds, Edit, Ruling, holds};
use crate::approval::Change;
use crate::confine::git;
use crate::policy::Guard;

impl Bounds {
    pub(super) fn change(&self, path: &Path, edit: Edit) -> Ruling {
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
        if self.was_shown(path, edit, guard) {
            return Ruling::Save;
        }
        let is_within_reach = self.is_within_reach(path);
        match (guard, git::locate(path, &self.project)) {
            (None | Some(Guard::Git), Some(place)) if is_within_reach && place.allows(edit) => {
                Ruling::Save
            }
            (None, Some(_)) => Ruling::Hold(Guard::Git.phrase()),
            (Some(guard), _) => Ruling::Hold(guard.phrase()),
            _ if edit == Edit::Symlink && self.policy.leads_to_guarded(path, &self.project) => {
                Ruling::Hold("a folder for files that something unconfined will run")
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

    pub(super) fn is_within_reach(&self, path: &Path) -> bool {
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

/// Whether `path` is named as programs name the file that they write and then rename to `target`.
fn is_draft(path: &Path, target: &Path) -> bool {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (draft, target) = (name(path), name(target));
    draft.trim_start_matches('.').starts_with(&format!("{}.", target.trim_start_matches('.')))
        || draft.strip_prefix("sed").is_some_and(|rest| rest.len() == 6 && !rest.contains('.'))
}
