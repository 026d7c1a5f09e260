//! Finds how far a request can go, and which classes a batch has to cover for that.

use std::path::Path;

use super::Inspection;
use crate::approval::{Class, Confinement, EffectClass, NoBatch, Reach, TargetPath};
use crate::policy::Context;

impl Inspection<'_> {
    /// The requester says only what will hold its commands. The rest is the policy's finding.
    pub(super) fn find_reach(&mut self, context: &Context) {
        if let Some(command) = &self.command {
            self.details.changes_unnamed = command.changes_unnamed && !self.request.found.guest;
            // Of a requester's own executor nothing is known.
            self.request.found.reach = command.reach.filter(|_| self.details.confinement.is_some());
        }
        if self.request.found.leaves_confinement {
            self.request.found.reach = Some(Reach::Unconfined);
            self.bar(NoBatch::AlwaysAsk, "only a person lets a command out".to_owned());
        } else if context.confinement == Confinement::Kernel && self.request.found.held_by.is_none()
        {
            self.find_batch_classes(context);
            if self.request.found.reach == Some(Reach::Project) {
                self.count_protected(context);
            }
        }
    }

    /// A confined command can change a protected folder, so a batch has to cover that as well.
    fn count_protected(&mut self, context: &Context) {
        let project = self.policy.project(&context.project);
        let folders = self.details.protect.iter().flat_map(TargetPath::places);
        for folder in folders.map(Path::to_owned).collect::<Vec<_>>() {
            if let Some(guard) = self.policy.guard(&folder, &project) {
                self.bar(NoBatch::Forbidden, format!("{} ({})", folder.display(), guard.phrase()));
            } else if !project.contains(&folder) {
                let class = Class { name: EffectClass::below("fs_write", &folder), resolved: None };
                let classes = self.request.batch_classes().cloned().chain([class]).collect();
                self.request.found.batch_classes = classes;
            }
        }
    }

    fn find_batch_classes(&mut self, context: &Context) {
        let changes = self.details.targets.iter().map(|target| (&*target.location, target.change));
        let of_files;
        let found = match &self.command {
            Some(command) => command,
            None if self.is_about_files() => {
                of_files = self.policy.assess_changes(changes, context);
                &of_files
            }
            None => return,
        };
        self.details.allowance = found.allowance.clone();
        if !found.batch_classes.iter().any(|class| class.is_confined()) {
            return;
        }
        // What the requester claims beyond the policy's findings still needs a batch of its own.
        let is_found = |class: &&Class| {
            class.name.is_fs()
                || found.classes.iter().chain(&found.programs).any(|own| *own == class.name)
        };
        let claimed = self.request.classes().filter(|class| !is_found(class)).cloned();
        let resolve = |class| self.policy.resolve_class(class, Path::new("/"));
        self.request.found.batch_classes =
            found.batch_classes.iter().map(resolve).chain(claimed).collect();
        if let Some(why) = found.no_batch.clone() {
            self.bar(NoBatch::AlwaysAsk, why);
        }
    }
}
