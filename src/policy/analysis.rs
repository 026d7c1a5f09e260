//! Gathers the effects of a call's parts.
//!
//! An analysis only ever grows, so no part of a command can lower what another part has raised.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};

use super::disk::Disk;
use super::effects::{CLASSES_MAX, Effects, Found, NOT_UNDERSTOOD, Weight};
use super::extra_reach::add_new;
use super::forbidden::ENTRIES_MAX;
use super::judgement::Target;
use super::reads::KernelRead;
use super::resolve::Resolved;
use super::rule::Allow;
use super::{Context, Policy, Project};
use crate::approval::{EffectClass, Reversibility};

#[derive(Clone)]
pub(super) struct Analysis<'a> {
    pub(super) policy: &'a Policy,
    pub(super) context: &'a Context,
    /// The project's root, resolved.
    pub(super) project: PathBuf,
    /// How many more directory entries may be looked at.
    pub(super) entries_left: usize,
    pub(super) effects: Effects,
    /// The resolved paths whose contents are read.
    pub(super) reads: IndexSet<PathBuf>,
    /// What its package scripts change beyond the project, or that is forbidden.
    pub(super) script_targets: IndexSet<Target>,
    /// The reads that count for less where the kernel holds the agent's commands.
    pub(super) kernel_reads: IndexMap<PathBuf, KernelRead>,
    /// What its searches would meet that is not open, once it has one.
    pub(super) search_skips: Option<Vec<PathBuf>>,
    /// Whether a search may meet more than that.
    pub(super) gave_up_search: bool,
    /// How many times a credential file was found to be written.
    pub(super) credential_writes: usize,
    /// How many irreversible effects were found, reading a credential aside.
    pub(super) dangers: usize,
    /// Whether a part was too long or too deep to follow.
    pub(super) gave_up: bool,
    /// The git hooks that may fire, by the folder that git works in.
    pub(super) git_hooks: IndexSet<(PathBuf, String)>,
    /// What the rules of its programs allow.
    pub(super) allowed: Vec<Allow>,
    /// The variables that look like secrets, and that the shell expands.
    pub(super) secrets_expanded: IndexSet<String>,
    /// The withheld variables that its text looks up as code does.
    pub(super) secrets_looked_up: IndexSet<String>,
    /// All folders of the project, once a path outside its root has come up.
    folders: OnceCell<Project>,
}

impl<'a> Analysis<'a> {
    pub(super) fn new(policy: &'a Policy, context: &'a Context) -> Self {
        let project = policy.resolve(&context.project, &context.cwd);
        Self {
            policy,
            context,
            project: project.map_or_else(|_| PathBuf::from("/"), |project| project.real),
            entries_left: ENTRIES_MAX,
            effects: Effects { files_only: true, stays_in_project: true, ..Effects::default() },
            reads: IndexSet::new(),
            script_targets: IndexSet::new(),
            kernel_reads: IndexMap::new(),
            search_skips: None,
            gave_up_search: false,
            credential_writes: 0,
            dangers: 0,
            gave_up: false,
            git_hooks: IndexSet::new(),
            allowed: Vec::new(),
            secrets_expanded: IndexSet::new(),
            secrets_looked_up: IndexSet::new(),
            folders: OnceCell::new(),
        }
    }

    /// Records an effect that is no change to a target, and keeps its class when it is confined.
    pub(super) fn effect(
        &mut self,
        class: impl AsRef<str>,
        weight: Weight,
        why: impl Into<String>,
    ) {
        (self.effects.files_only, self.effects.stays_in_project) = (false, false);
        self.effects.has_known_danger |= weight.0 == Reversibility::Irreversible;
        self.class(EffectClass::new(class), Found { weight, why: why.into(), stays_inside: false });
    }

    /// Records an effect that confinement keeps inside the project.
    pub(super) fn local_effect(
        &mut self,
        class: impl AsRef<str>,
        weight: Weight,
        why: impl Into<String>,
    ) {
        let is_unknown = weight >= Weight::UNKNOWN;
        (self.effects.files_only, self.effects.stays_in_project) = (false, false);
        self.effects.has_known_danger |= is_unknown;
        self.effects.is_opaque |= is_unknown;
        self.effects.changes_unnamed |= is_unknown && self.effects.is_command;
        let found = Found { weight, why: why.into(), stays_inside: self.effects.is_command };
        self.class(EffectClass::new(class), found);
    }

    /// Records a program that no rule describes.
    pub(super) fn unknown_program(&mut self, class: &str, name: &str) {
        let had_known_danger = self.effects.has_known_danger;
        self.local_effect(class, Weight::UNKNOWN, format!("no rule describes {name}"));
        self.effects.has_known_danger = had_known_danger;
    }

    /// Records that a part of the call could do anything.
    pub(super) fn not_understood(&mut self, why: impl Into<String>) {
        self.local_effect(NOT_UNDERSTOOD, Weight::UNKNOWN, why);
    }

    /// Records that `part` runs something that the agent can write.
    pub(super) fn runs_agent_code(&mut self, part: &str) {
        self.effects.changes_unnamed = true;
        self.effects.agent_code.get_or_insert_with(|| part.to_owned());
        self.note("It runs code in the project, which the agent can write.");
    }

    pub(super) fn note(&mut self, sentence: impl Into<String>) {
        if self.effects.notes.len() < CLASSES_MAX {
            self.effects.notes.insert(sentence.into());
        }
    }

    pub(super) fn always_card(&mut self, why: impl Into<String>) {
        self.effects.no_batch.get_or_insert_with(|| why.into());
    }

    /// Keeps batches away for a reason that confinement takes care of.
    pub(super) fn card_unless_confined(&mut self, why: impl Into<String>) {
        self.effects.no_batch_unconfined.get_or_insert_with(|| why.into());
    }

    pub(super) fn raise_risk(&mut self) {
        self.effects.high_risk = true;
    }

    /// Records that the call reaches myclaw itself or a host's hook settings.
    pub(super) fn touches_gate(&mut self) {
        self.raise_risk();
        self.always_card("it involves myclaw itself or an agent host's settings");
    }

    /// Whether a resolved path lies in the project. The home folder and `/` are no project.
    pub(super) fn is_in_project(&self, path: &Path) -> bool {
        self.tree_of(path).is_some()
    }

    /// The project's root or other worktree in which a resolved path lies.
    pub(super) fn tree_of(&self, path: &Path) -> Option<&Path> {
        if path.starts_with(&self.project) {
            return Some(&*self.project).filter(|root| !self.policy.holds_home(root));
        }
        self.folders().trees.iter().find(|tree| path.starts_with(tree)).map(PathBuf::as_path)
    }

    pub(super) fn folders(&self) -> &Project {
        self.folders.get_or_init(|| self.policy.project(&self.project))
    }

    /// Whether a confined command may change a resolved path: it is the project's, or scratch.
    pub(super) fn is_inside(&self, path: &Path) -> bool {
        self.is_in_project(path) && self.policy.others_checkout(path, self.folders()).is_none()
            || self.policy.is_scratch(path, self.folders())
    }

    /// Records that the call may change files in another worktree than the root. The project's
    /// batch does not cover one that is somebody else's.
    pub(super) fn works_in_tree(&mut self, tree: PathBuf) {
        if self.policy.others_checkout(&tree, self.folders()).is_some() {
            let why = format!("it works in {}, a checkout that it did not make", tree.display());
            let found = Found { weight: Weight::COPIED, why, stays_inside: false };
            self.class(EffectClass::below("fs_write", &tree), found);
        }
        self.effects.other_trees.insert(tree);
    }

    /// Resolves an absolute path.
    pub(super) fn resolve(&self, path: &Path) -> std::io::Result<Resolved> {
        self.policy.resolve(path, Path::new(""))
    }

    pub(super) fn disk(&self) -> Disk {
        self.policy.disk
    }

    /// Takes one directory entry from what may be looked at, if any is left.
    pub(super) fn spend_entry(&mut self) -> bool {
        self.entries_left = self.entries_left.saturating_sub(1);
        self.entries_left > 0
    }

    pub(super) fn class(&mut self, class: EffectClass, found: Found) {
        self.dangers += usize::from(found.weight >= Weight::UNKNOWN && class.verb() != "fs_read");
        self.effects.add_class(class, found);
    }

    /// Takes over, from the findings of a script that the call runs, what is worse than running
    /// the project's code. Its reads of credentials are its own business.
    pub(super) fn take_dangers(&mut self, mut other: Self, script: &str) {
        self.script_targets.append(&mut other.script_targets);
        for (target, resolved) in &other.effects.targets {
            let is_harmless = self.is_inside(&resolved.real)
                && self.policy.forbidden(&resolved.real, false).is_none();
            if !is_harmless {
                self.script_targets.insert(target.clone());
            }
        }
        for (class, found) in &other.effects.classes {
            if found.weight == Weight::DESTRUCTIVE && class.verb() != "fs_read" {
                self.effect(class.as_str(), found.weight, format!("in {script}, {}", found.why));
            }
        }
        self.effects
            .invocations
            .extend(other.effects.invocations.drain(..).filter(|call| call.destroys));
        add_new(&mut self.allowed, other.allowed.drain(..));
        self.gave_up |= other.gave_up;
        if other.gave_up {
            self.not_understood(format!("{script} is too deeply nested to follow"));
        }
        (other.effects.high_risk, other.effects.high_risk_unconfined) = (other.gave_up, false);
        self.take_warnings(other);
    }

    /// Takes over the risk of other findings and, if the never list refuses them, their effects.
    pub(super) fn take_warnings(&mut self, mut other: Self) {
        self.effects.high_risk |= other.effects.high_risk;
        self.effects.high_risk_unconfined |= other.effects.high_risk_unconfined;
        if other.refused_by().is_some() {
            self.effects.programs.append(&mut other.effects.programs);
            self.effects.targets.append(&mut other.effects.targets);
            self.reads.append(&mut other.reads);
            other.effects.classes.into_iter().for_each(|(class, found)| self.class(class, found));
        }
    }
}
