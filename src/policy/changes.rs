//! What it means that a call changes a path.

use std::path::{Path, PathBuf};

use super::Guard;
use super::analysis::Analysis;
use super::build_files::{defines_build, guard_by_name};
use super::effects::{Found, Weight};
use super::judgement::Target;
use super::resolve::{Resolved, tidy};
use crate::approval::{Change, EffectClass};

const TARGETS_MAX: usize = 1000;

impl Analysis<'_> {
    /// Records a change to an absolute path.
    pub(super) fn touch(&mut self, path: PathBuf, touch: Change) {
        let target = Target { path, change: touch };
        if let Some(resolved) = self.effects.targets.get(&target) {
            self.credential_writes += usize::from(self.policy.is_credential(&resolved.real));
            return;
        }
        if self.effects.targets.len() >= TARGETS_MAX {
            self.raise_risk();
            return self.not_understood(format!("it changes more than {TARGETS_MAX} paths"));
        }
        let resolved = self.resolve(&target.path).unwrap_or_else(|error| {
            self.not_understood(format!("{} cannot be resolved: {error}", target.path.display()));
            Resolved { location: tidy(&target.path), real: tidy(&target.path) }
        });
        self.touch_resolved(&resolved.location, touch, false);
        if resolved.real != resolved.location {
            self.touch_resolved(&resolved.real, touch, true);
        }
        self.effects.targets.insert(target, resolved);
    }

    fn touch_resolved(&mut self, path: &Path, touch: Change, is_linked: bool) {
        let tree = self.policy.others_checkout(path, self.folders()).or(self.tree_of(path));
        let takes_tree = touch >= Change::Move && tree == Some(path);
        let scope = match tree {
            Some(tree) if !takes_tree => tree,
            None if touch == Change::Create => path,
            _ => path.parent().unwrap_or(path),
        };
        let does = match touch {
            Change::Move | Change::Remove if is_linked => "acts on a link to files",
            Change::Remove => "deletes files",
            _ => "writes files",
        };
        let why = format!("it {does} in {}", scope.display());
        let stays_inside =
            !takes_tree && (self.is_inside(path) || self.policy.is_memory(path, self.folders()));
        let class = EffectClass::below(touch.verb(), scope);
        self.class(class, Found { weight: Weight::COPIED, why, stays_inside });
        if let Some(why) = self
            .policy
            .forbidden
            .why(path, (touch != Change::Create).then_some(&mut self.entries_left))
        {
            self.effects.high_risk = true;
            self.effects.forbidden.get_or_insert_with(|| format!("{} is {why}", path.display()));
            self.credential_writes += usize::from(self.policy.is_credential(path));
        }
        if touch != Change::Create {
            self.check_build_file(path);
        }
        // A confined command's write is held as it happens.
        if touch == Change::Write && !self.effects.is_command && self.disk().has_other_names(path) {
            self.always_card(format!(
                "{} has another name, which may lie outside the project",
                path.display()
            ));
        }
        let is_special =
            |kind: std::fs::FileType| !(kind.is_file() || kind.is_dir() || kind.is_symlink());
        if self.disk().kind(path).is_some_and(is_special) {
            let class = EffectClass::new(format!("{}:{}", touch.verb(), path.display()));
            let why =
                format!("{} is a device, socket or pipe, so no copy can be saved", path.display());
            self.effect(class.as_str(), Weight::DESTRUCTIVE, why);
        }
    }

    /// Checks a resolved path that may be changed, though it is not itself a target.
    pub(super) fn check_place(&mut self, path: &Path) {
        if let Some(why) = self.policy.forbidden.why(path, None) {
            self.effects.high_risk = true;
            self.always_card(format!("{} is {why}", path.display()));
        }
        self.check_build_file(path);
    }

    fn check_build_file(&mut self, path: &Path) {
        let name = path.file_name().unwrap_or_default().display();
        let guard = self.policy.obeyed(path, self.folders()).or_else(|| guard_by_name(path));
        let why = |guard: Guard| format!("{name} is {}", guard.phrase());
        match guard {
            // Its card comes when the command ends, and shows what has become of the file.
            Some(Guard::RunLater) if self.effects.is_command => {
                self.card_unless_confined(why(Guard::RunLater));
            }
            Some(guard) => self.always_card(why(guard)),
            None => {}
        }
        if defines_build(path) {
            self.card_unless_confined(format!("{name} defines what a build command runs"));
        }
    }
}
