//! What a call does, whatever will hold it.

use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};

use super::Annotation;
use super::judgement::Target;
use super::resolve::Resolved;
use crate::approval::{EffectClass, ExtraReach, Invocation, Reversibility, Risk};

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
#[derive(Debug, Clone)]
pub(super) struct Found {
    pub(super) weight: Weight,
    pub(super) why: String,
    /// Whether confinement would keep all of them in the project or in scratch space.
    pub(super) stays_inside: bool,
}

/// All that an analysis found. [`Effects::weigh`] needs nothing else but the confinement. A field
/// with no comment means what it does in a [`Judgement`](super::Judgement).
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Effects {
    pub(super) classes: IndexMap<EffectClass, Found>,
    pub(super) programs: IndexSet<EffectClass>,
    pub(super) invocations: IndexSet<Invocation>,
    pub(super) targets: IndexMap<Target, Resolved>,
    pub(super) credentials_read: IndexSet<PathBuf>,
    pub(super) scripts: IndexSet<PathBuf>,
    pub(super) withheld: Vec<String>,
    pub(super) notes: IndexSet<String>,
    pub(super) is_command: bool,
    pub(super) globbed: bool,
    pub(super) background: bool,
    pub(super) files_only: bool,
    pub(super) changes_unnamed: bool,
    pub(super) stays_in_project: bool,
    pub(super) other_trees: IndexSet<PathBuf>,
    pub(super) forbidden: Option<String>,
    pub(super) no_batch: Option<String>,
    /// Why no batch covers it, unless the kernel holds it to its project.
    pub(super) no_batch_unconfined: Option<String>,
    /// The credential stores that it reads, which the kernel would refuse.
    pub(super) stores_read: IndexSet<PathBuf>,
    /// Whether it reads an `.env`, which an allowance can cover, and no batch.
    pub(super) reads_env_file: bool,
    pub(super) high_risk: bool,
    /// Whether the risk is high unless the kernel holds it to its project.
    pub(super) high_risk_unconfined: bool,
    /// Whether anything but a program with no rule is irreversible.
    pub(super) has_known_danger: bool,
    /// Whether a part is not understood, such as inline code or a program with no rule.
    pub(super) is_opaque: bool,
    /// Whether a program that cannot work confined has an effect.
    pub(super) needs_outside: bool,
    /// Whether a program that cannot work confined only looks.
    pub(super) looks_outside: bool,
    /// Whether it reads a file, or may show a variable. Confinement would limit both.
    pub(super) reads_files_or_variables: bool,
    /// Whether it may change a file of the project.
    pub(super) changes_project: bool,
    /// The first part that runs something which the agent can write.
    pub(super) agent_code: Option<String>,
    /// The first program that is in the project, or that the project's files may steer.
    pub(super) steerable: Option<String>,
    /// Whether one program both needs the outside and runs such code, as `docker build` does.
    pub(super) outside_runs_agent_code: bool,
    /// The first git hook that would fire.
    pub(super) git_hook: Option<PathBuf>,
    /// The servers and credential files that the card names.
    pub(super) shown: ExtraReach,
    /// Those, and what the rules of its programs allow.
    pub(super) extra_reach: ExtraReach,
    /// The project's root. The home folder and `/` are no project.
    pub(super) project: Option<PathBuf>,
    /// The classes that are too wide for a batch.
    pub(super) too_wide: IndexSet<EffectClass>,
    /// The pattern of the never list that refuses it.
    pub(super) refused_by: Option<String>,
    /// The class or the program that a pattern of that list matches.
    pub(super) refused_class: Option<EffectClass>,
    /// What a trusted server says of its tool.
    pub(super) annotation: Option<Annotation>,
    /// The same, counting what only matters where the kernel does not hold the call: what its
    /// package scripts change beyond the project, and the secrets that it would be kept from.
    pub(super) without_kernel: Option<Box<Self>>,
}

impl Effects {
    /// The paths that the call itself names to change.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.targets.keys()
    }

    pub(super) fn add_class(&mut self, class: EffectClass, found: Found) {
        self.high_risk |= found.weight.1 == Risk::High;
        let Some(known) = self.classes.get_mut(&class) else {
            return drop(self.classes.insert(class, found));
        };
        known.stays_inside &= found.stays_inside;
        if found.weight > known.weight {
            (known.weight, known.why) = (found.weight, found.why);
        }
    }

    pub(super) fn is_irreversible(&self) -> bool {
        self.classes.values().any(|found| found.weight.0 == Reversibility::Irreversible)
    }
}
