//! Gathers the effects of a call's parts.
//!
//! An analysis only ever grows, so no part of a command can lower what another part has raised.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};

use super::allowance::{Allowance, add_new};
use super::assessment::Target;
use super::disk::Disk;
use super::forbidden::ENTRIES_MAX;
use super::resolve::Resolved;
use super::rule::Allow;
use super::{Context, Policy, Project};
use crate::approval::{Confinement, EffectClass, Invocation, Reversibility, Risk};

pub(super) const CLASSES_MAX: usize = 16;

/// The class of shell text whose effect cannot be worked out.
pub(super) const NOT_UNDERSTOOD: &str = "shell_run:not_understood";

/// How bad an effect is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Weight(pub Reversibility, pub Risk);

impl Weight {
    pub(super) const COPIED: Self = Self(Reversibility::Reversible, Risk::Medium);
    pub(super) const COSTLY: Self = Self(Reversibility::ReversibleWithCost, Risk::Medium);
    pub(super) const UNKNOWN: Self = Self(Reversibility::Irreversible, Risk::Medium);
    pub(super) const DESTRUCTIVE: Self = Self(Reversibility::Irreversible, Risk::High);
}

/// What is known of the effects of one class.
pub(super) struct Found {
    pub(super) weight: Weight,
    pub(super) why: String,
    /// Whether confinement would keep all of them in the project or in scratch space.
    pub(super) stays_inside: bool,
}

pub(super) struct Analysis<'a> {
    pub(super) policy: &'a Policy,
    pub(super) context: &'a Context,
    /// The project's root, resolved.
    pub(super) project: PathBuf,
    /// How many more directory entries may be looked at.
    pub(super) entries_left: usize,
    pub(super) programs: IndexSet<EffectClass>,
    pub(super) targets: IndexMap<Target, Resolved>,
    /// The resolved paths whose contents are read.
    pub(super) reads: IndexSet<PathBuf>,
    /// The credential files that a tool reads, also as it spells them.
    pub(super) credentials_read: IndexSet<PathBuf>,
    pub(super) scripts: IndexSet<PathBuf>,
    pub(super) withheld: Vec<String>,
    pub(super) globbed: bool,
    pub(super) background: bool,
    pub(super) files_only: bool,
    /// How many times a credential file was found to be written.
    pub(super) credential_writes: usize,
    /// How many irreversible effects were found, reading a credential aside.
    pub(super) dangers: usize,
    pub(super) classes: IndexMap<EffectClass, Found>,
    pub(super) invocations: IndexSet<Invocation>,
    pub(super) notes: IndexSet<String>,
    pub(super) no_batch: Option<String>,
    /// Why no batch covers it, unless the kernel holds it to its project.
    pub(super) no_batch_unconfined: Option<String>,
    pub(super) forbidden: Option<String>,
    pub(super) high_risk: bool,
    /// Whether the risk is high unless the kernel holds it to its project.
    pub(super) high_risk_unconfined: bool,
    /// Whether anything but a program with no rule is irreversible.
    pub(super) has_known_danger: bool,
    /// Whether the call is a command, which is all that the kernel can hold.
    pub(super) is_command: bool,
    /// Whether a part is not understood, such as inline code or a program with no rule.
    pub(super) is_opaque: bool,
    /// Whether a part was too long or too deep to follow.
    pub(super) gave_up: bool,
    pub(super) changes_unnamed: bool,
    pub(super) stays_in_project: bool,
    /// Whether a program that cannot work confined has an effect.
    pub(super) needs_outside: bool,
    /// Whether a program that cannot work confined only looks.
    pub(super) looks_outside: bool,
    /// The first part that runs something which the agent can write.
    pub(super) agent_code: Option<String>,
    /// The first program that the agent can steer once it may edit build files and install tools.
    pub(super) steerable: Option<String>,
    /// Whether one program both needs the outside and runs such code, as `docker build` does.
    pub(super) outside_runs_agent_code: bool,
    /// The git hooks that may fire, by the folder that git works in.
    pub(super) git_hooks: IndexSet<(PathBuf, String)>,
    /// The servers and credential files that the card names.
    pub(super) shown: Allowance,
    /// What the rules of its programs allow.
    pub(super) allowed: Vec<Allow>,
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
            programs: IndexSet::new(),
            targets: IndexMap::new(),
            reads: IndexSet::new(),
            credentials_read: IndexSet::new(),
            scripts: IndexSet::new(),
            withheld: Vec::new(),
            globbed: false,
            background: false,
            files_only: true,
            credential_writes: 0,
            dangers: 0,
            classes: IndexMap::new(),
            notes: IndexSet::new(),
            no_batch: None,
            forbidden: None,
            high_risk: false,
            has_known_danger: false,
            invocations: IndexSet::new(),
            no_batch_unconfined: None,
            high_risk_unconfined: false,
            is_command: false,
            is_opaque: false,
            gave_up: false,
            changes_unnamed: false,
            stays_in_project: true,
            needs_outside: false,
            looks_outside: false,
            agent_code: None,
            steerable: None,
            outside_runs_agent_code: false,
            git_hooks: IndexSet::new(),
            shown: Allowance::default(),
            allowed: Vec::new(),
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
        (self.files_only, self.stays_in_project) = (false, false);
        self.has_known_danger |= weight.0 == Reversibility::Irreversible;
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
        (self.files_only, self.stays_in_project) = (false, false);
        self.has_known_danger |= is_unknown;
        self.is_opaque |= is_unknown;
        self.changes_unnamed |= is_unknown && self.is_command;
        let found = Found { weight, why: why.into(), stays_inside: self.is_command };
        self.class(EffectClass::new(class), found);
    }

    /// Records a program that no rule describes.
    pub(super) fn unknown_program(&mut self, class: &str, name: &str) {
        let had_known_danger = self.has_known_danger;
        self.local_effect(class, Weight::UNKNOWN, format!("no rule describes {name}"));
        self.has_known_danger = had_known_danger;
    }

    /// Records that a part of the call could do anything.
    pub(super) fn not_understood(&mut self, why: impl Into<String>) {
        self.local_effect(NOT_UNDERSTOOD, Weight::UNKNOWN, why);
    }

    /// Records that `part` runs something that the agent can write.
    pub(super) fn runs_agent_code(&mut self, part: &str) {
        self.changes_unnamed = true;
        self.agent_code.get_or_insert_with(|| part.to_owned());
        self.note("It runs code in the project, which the agent can write.");
    }

    pub(super) fn note(&mut self, sentence: impl Into<String>) {
        if self.notes.len() < CLASSES_MAX {
            self.notes.insert(sentence.into());
        }
    }

    pub(super) fn always_card(&mut self, why: impl Into<String>) {
        self.no_batch.get_or_insert_with(|| why.into());
    }

    /// Keeps batches away for a reason that confinement takes care of.
    pub(super) fn card_unless_confined(&mut self, why: impl Into<String>) {
        self.no_batch_unconfined.get_or_insert_with(|| why.into());
    }

    pub(super) fn raise_risk(&mut self) {
        self.high_risk = true;
    }

    /// Records that the call reaches myclaw itself or a host's hook settings.
    pub(super) fn touches_gate(&mut self) {
        self.raise_risk();
        self.always_card("it involves myclaw itself or an agent host's settings");
    }

    pub(super) fn is_irreversible(&self) -> bool {
        self.classes.values().any(|found| found.weight.0 == Reversibility::Irreversible)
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

    fn folders(&self) -> &Project {
        self.folders.get_or_init(|| self.policy.project(&self.project))
    }

    /// Whether a confined command may change a resolved path: it is the project's, or scratch.
    pub(super) fn is_inside(&self, path: &Path) -> bool {
        self.is_in_project(path) || self.policy.is_scratch(path, self.folders())
    }

    /// Resolves an absolute path.
    pub(super) fn resolve(&self, path: &Path) -> std::io::Result<Resolved> {
        self.policy.resolve(path, Path::new(""))
    }

    pub(super) fn disk(&self) -> Disk {
        self.policy.disk
    }

    /// Takes one directory entry from the allowance, if any is left.
    pub(super) fn spend_entry(&mut self) -> bool {
        self.entries_left = self.entries_left.saturating_sub(1);
        self.entries_left > 0
    }

    pub(super) fn class(&mut self, class: EffectClass, found: Found) {
        self.high_risk |= found.weight.1 == Risk::High;
        self.dangers += usize::from(found.weight >= Weight::UNKNOWN && class.verb() != "fs_read");
        let Some(known) = self.classes.get_mut(&class) else {
            return drop(self.classes.insert(class, found));
        };
        known.stays_inside &= found.stays_inside;
        if found.weight > known.weight {
            (known.weight, known.why) = (found.weight, found.why);
        }
    }

    /// Takes over, from the findings of a script that the call runs, what is worse than running
    /// the project's code. Its reads of credentials are its own business.
    pub(super) fn take_dangers(&mut self, mut other: Self, script: &str) {
        let is_confined = self.context.confinement == Confinement::Kernel;
        for (target, resolved) in &other.targets {
            let is_harmless = self.is_inside(&resolved.real)
                && self.policy.forbidden(&resolved.real, false).is_none();
            // The kernel holds each such change as it happens.
            if !is_harmless && !is_confined {
                self.touch(target.path.clone(), target.change);
            }
        }
        let is_read =
            |class: &EffectClass| class.verb() == "fs_read" || class.scope().starts_with("read_");
        for (class, found) in &other.classes {
            if found.weight == Weight::DESTRUCTIVE && !is_read(class) {
                self.effect(class.as_str(), found.weight, format!("in {script}, {}", found.why));
            }
        }
        self.invocations.extend(other.invocations.drain(..).filter(|call| call.destroys));
        add_new(&mut self.allowed, other.allowed.drain(..));
        self.gave_up |= other.gave_up;
        if other.gave_up {
            self.not_understood(format!("{script} is too deeply nested to follow"));
        }
        (other.high_risk, other.high_risk_unconfined) = (other.gave_up, false);
        self.take_warnings(other);
    }

    /// Takes over the risk of other findings and, if the never list refuses them, their effects.
    pub(super) fn take_warnings(&mut self, mut other: Self) {
        self.high_risk |= other.high_risk;
        self.high_risk_unconfined |= other.high_risk_unconfined;
        if other.refused_by().is_some() {
            self.programs.append(&mut other.programs);
            self.targets.append(&mut other.targets);
            self.reads.append(&mut other.reads);
            other.classes.into_iter().for_each(|(class, found)| self.class(class, found));
        }
    }
}
