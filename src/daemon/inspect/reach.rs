//! Finds how far a request can go, and which classes a batch has to cover for that.

use std::path::Path;

use super::Inspection;
use crate::approval::{Class, EffectClass, NoBatch, Reach, TargetPath};
use crate::policy::Judgement;

impl Inspection<'_> {
    /// Lets the project's batch cover what the kernel keeps inside. `unfound` are classes that
    /// the requester claims beyond the judgement, which still need batches of their own.
    pub(super) fn adopt_batch_classes(&mut self, judgement: &Judgement, unfound: Vec<Class>) {
        self.details.extra_reach = judgement.extra_reach.clone();
        if judgement.batch_classes.iter().any(EffectClass::is_confined) {
            let resolve = |class| self.policy.resolve_class(class, Path::new("/"));
            self.request.found.batch_classes =
                judgement.batch_classes.iter().map(resolve).chain(unfound).collect();
        }
    }

    /// Takes in what widens the reach that the policy found: being let out, or a protected folder.
    pub(super) fn widen_reach(&mut self) {
        if self.request.found.leaves_confinement {
            self.request.found.reach = Some(Reach::Unconfined);
            self.bar(NoBatch::AlwaysAsk, "only a person lets a command out".to_owned());
        } else if self.request.found.reach == Some(Reach::Project) {
            self.count_protected();
        }
    }

    /// A confined command can change a protected folder, so a batch has to cover that as well.
    fn count_protected(&mut self) {
        let root = self.details.project.as_ref().filter(|_| !self.details.protect.is_empty());
        let Some(project) = root.map(|root| self.policy.project(root)) else { return };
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
}
