//! Weighs a call's effects for what will hold it. Nothing here looks at the disk or at a rule.

use indexmap::IndexSet;

use super::Annotation;
use super::effects::{CLASSES_MAX, Effects, Found, NOT_UNDERSTOOD, Weight};
use super::judgement::{Judgement, Verdict};
use crate::approval::{Confinement, EffectClass, ExtraReach, Reach, Reversibility, Risk};

const REASONS_SHOWN: usize = 3;

impl Effects {
    /// What the call needs where `confinement` holds the agent's commands. That counts for file
    /// tools too: a build file is harmless only if the build is confined.
    pub fn weigh(mut self, confinement: Confinement) -> Judgement {
        let is_confined = confinement == Confinement::Kernel && self.can_run_confined();
        if !is_confined && let Some(effects) = self.without_kernel {
            return effects.weigh(confinement);
        }
        if confinement == Confinement::Kernel {
            self.count_kernel();
        }
        let only_reads = self.classes.keys().all(|it| matches!(it.verb(), "fs_read" | "env_read"))
            // Only a card for the reach `project` offers `u`, the one way to a credential store.
            && self.stores_read.is_empty();
        // Outside any project there is no `confined:` class, so each effect keeps its own.
        match is_confined && self.project.is_some() {
            true => self.weigh_as_confined(),
            false => self.weigh_as_it_stands(confinement, is_confined),
        }
        self.heed_annotation();
        let worst = self.rank_classes();
        let batch_classes = self.batch_classes();
        // The daemon refuses by class too, so the one that matched has to be among them.
        if let Some(class) = self.refused_class.take() {
            let found = Found { weight: worst, why: String::new(), stays_inside: false };
            self.classes.shift_insert(0, class, found);
        }
        self.classes.truncate(CLASSES_MAX);
        let too_wide = batch_classes.iter().find(|class| self.too_wide.contains(*class));
        let too_wide = too_wide.map(|class| format!("{class} is too wide for a batch"));
        let obstacle = self.forbidden.clone().or(self.no_batch.clone()).or(too_wide);
        let (verdict, reasons) = self.verdict(obstacle.as_ref());
        let reach = match verdict {
            _ if !self.is_command || confinement == Confinement::HostSandbox => None,
            _ if !is_confined => Some(Reach::Unconfined),
            Verdict::Pass | Verdict::Ask if only_reads => Some(Reach::ReadOnly),
            _ => Some(Reach::Project),
        };
        let is_irreversible = worst.0 == Reversibility::Irreversible;
        Judgement {
            verdict,
            reasons,
            reach,
            batch_classes,
            batchable: verdict == Verdict::Ask
                && !is_irreversible
                && obstacle.is_none()
                && !self.reads_env_file,
            reversibility: worst.0,
            risk: if self.high_risk && verdict != Verdict::Pass {
                Risk::High
            } else {
                Risk::Medium
            },
            unknown_programs_only: is_irreversible && !self.has_known_danger,
            stays_in_project: self.stays_in_project
                && self.no_batch.is_none()
                && self.git_hook.is_none(),
            extra_reach: if is_confined { self.extra_reach } else { ExtraReach::default() },
            no_batch: self.no_batch.filter(|_| verdict != Verdict::Pass),
            globbed: self.globbed && !self.targets.is_empty(),
            classes: self.classes.into_keys().collect(),
            programs: self.programs.into_iter().collect(),
            invocations: self.invocations.into_iter().collect(),
            targets: self.targets.into_keys().collect(),
            credentials_read: self.credentials_read.into_iter().collect(),
            other_trees: self.other_trees.into_iter().collect(),
            scripts: self.scripts.into_iter().collect(),
            notes: self.notes.into_iter().collect(),
            forbidden: self.forbidden,
            is_command: self.is_command,
            files_only: self.files_only,
            changes_unnamed: self.changes_unnamed,
            background: self.background,
            withheld: self.withheld,
        }
    }

    /// Takes in what matters only where the kernel holds the agent's commands.
    fn count_kernel(&mut self) {
        for store in self.stores_read.iter().take(REASONS_SHOWN).map(|path| path.display()) {
            self.notes
                .insert(format!("A confined command cannot read the credentials in {store}."));
        }
    }

    /// A look at the outside, such as `docker ps`, takes nothing along but filters of its output.
    /// Beside anything else it runs confined, and what it needs is held.
    pub(super) fn can_run_confined(&self) -> bool {
        let only_looks =
            self.classes.is_empty() && self.steerable.is_none() && !self.reads_files_or_variables;
        !(self.needs_outside || self.looks_outside && only_looks)
    }

    /// Whatever stays inside is saved as it happens, understood or not.
    fn weigh_as_confined(&mut self) {
        // A server that the card names is open to every part of the command.
        let shares_server = !self.shown.hosts.is_empty();
        for (class, found) in self.classes.iter_mut().filter(|(_, found)| found.stays_inside) {
            match shares_server && !class.is_fs() {
                true => found.stays_inside = false,
                false => found.weight = Weight::COPIED,
            }
        }
        let keeps_weight = self.classes.values().any(|found| found.weight >= Weight::UNKNOWN);
        if self.high_risk && self.forbidden.is_none() && !keeps_weight {
            let why = "a part of it that cannot be followed may be destructive";
            self.no_batch.get_or_insert_with(|| why.to_owned());
        }
    }

    fn weigh_as_it_stands(&mut self, confinement: Confinement, is_confined: bool) {
        self.classes.values_mut().for_each(|found| found.stays_inside = false);
        self.high_risk |= self.high_risk_unconfined;
        self.no_batch = self.no_batch.take().or(self.no_batch_unconfined.take());
        let remedy = match confinement {
            Confinement::Kernel if is_confined => return,
            Confinement::Kernel if self.outside_runs_agent_code => "it runs unconfined",
            Confinement::Kernel => {
                "another part of the command needs the outside: run the two apart"
            }
            Confinement::Unavailable => {
                "nothing confines it here: restart the agent if you installed its hook since it \
                 started, or see `myclaw doctor`; `[confine] enabled = false` allows a batch all \
                 the same"
            }
            Confinement::HostSandbox | Confinement::Off => return,
        };
        // Only under the kernel does the agent edit build files and install tools with no card.
        let steerable = self.steerable.clone().filter(|_| confinement == Confinement::Kernel);
        let git_hook =
            self.git_hook.as_ref().map(|hook| format!("the git hook {}", hook.display()));
        if let Some(code) = self.agent_code.clone().or(steerable).or(git_hook) {
            self.no_batch.get_or_insert_with(|| {
                format!("the agent can change what {code} runs, and {remedy}")
            });
        } else if confinement == Confinement::Kernel && self.changes_project {
            self.no_batch
                .get_or_insert_with(|| "it would change the project unconfined".to_owned());
        }
    }

    /// Lowers the gate only for a tool about which the policy found nothing at all.
    fn heed_annotation(&mut self) {
        let is_unknown = self.classes.len() == 1
            && self.classes[0].weight == Weight::UNKNOWN
            && !self.high_risk
            && self.no_batch.is_none()
            && self.refused_by.is_none();
        match self.annotation.filter(|_| is_unknown) {
            Some(Annotation::ReadOnly) => self.classes.clear(),
            Some(Annotation::Contained) => self.classes[0].weight = Weight::COSTLY,
            None => {}
        }
    }

    /// Puts the gravest class first, and gives its weight.
    fn rank_classes(&mut self) -> Weight {
        if self.classes.values().filter(|found| !found.stays_inside).count() > CLASSES_MAX {
            let why = format!("it has more than {CLASSES_MAX} kinds of effect");
            (self.files_only, self.stays_in_project, self.has_known_danger) = (false, false, true);
            let found = Found { weight: Weight::UNKNOWN, why, stays_inside: false };
            self.add_class(EffectClass::new(NOT_UNDERSTOOD), found);
        }
        self.classes
            .sort_by_cached_key(|_, found| (std::cmp::Reverse(found.weight), found.stays_inside));
        let Some((_, Found { weight, why, .. })) = self.classes.first() else {
            return Weight::COPIED;
        };
        if *weight == Weight::UNKNOWN {
            self.notes.shift_insert(0, format!("It counts as irreversible because {why}."));
        }
        *weight
    }

    fn batch_classes(&self) -> Vec<EffectClass> {
        let class = |(class, found): (&EffectClass, &Found)| match &self.project {
            Some(project) if found.stays_inside => EffectClass::below("confined", project),
            _ => class.clone(),
        };
        let classes: IndexSet<_> = self.classes.iter().map(class).collect();
        classes.into_iter().take(CLASSES_MAX).collect()
    }

    /// The verdict and its reasons. `obstacle` is why no batch may cover it.
    fn verdict(&self, obstacle: Option<&String>) -> (Verdict, Vec<String>) {
        let reasons = self.classes.values().map(|found| &found.why).take(REASONS_SHOWN);
        let reasons: IndexSet<_> = reasons.chain(obstacle).cloned().collect();
        match &self.refused_by {
            Some(pattern) => (Verdict::Never, vec![format!("the never list has {pattern}")]),
            None if self.classes.is_empty() => {
                (Verdict::Pass, vec!["it changes nothing".to_owned()])
            }
            None => (Verdict::Ask, Vec::from_iter(reasons)),
        }
    }
}
