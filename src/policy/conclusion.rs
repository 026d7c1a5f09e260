//! Concludes what a whole call needs, from the effects of its parts and from what will hold it.

use std::path::PathBuf;

use indexmap::IndexSet;

use super::allowance::{Allowance, add_new};
use super::analysis::{Analysis, CLASSES_MAX, Found, NOT_UNDERSTOOD, Weight};
use super::assessment::{Assessment, Verdict};
use super::pattern::is_listed;
use crate::approval::{Change, Class, Confinement, EffectClass, Reach, Reversibility, Risk};

const NAMED_SCRIPTS_MAX: usize = 256;
const SCRIPT_EXTENSIONS: &str =
    "sh bash zsh py js mjs cjs ts rb pl php lua go awk sed sql mk r ps1";
const REASONS_SHOWN: usize = 3;

impl Analysis<'_> {
    pub(super) fn conclude(mut self) -> Assessment {
        let refused_by = self.refused_by();
        let is_confined = self.is_confined();
        let is_named_by_classes = !self.has_known_danger && self.no_batch_unconfined.is_none();
        // Outside any project there is no `confined:` class, so each effect keeps its own.
        let is_covered = is_confined && self.is_in_project(&self.project);
        if is_covered {
            self.weigh_as_confined();
        } else {
            self.weigh_as_it_stands(is_confined);
        }
        if self.classes.values().filter(|found| !found.stays_inside).count() > CLASSES_MAX {
            let why = format!("it has more than {CLASSES_MAX} kinds of effect");
            self.effect(NOT_UNDERSTOOD, Weight::UNKNOWN, why);
        }
        self.classes
            .sort_by_cached_key(|_, found| (std::cmp::Reverse(found.weight), found.stays_inside));
        let worst = self.classes.first().map_or(Weight::COPIED, |(_, found)| found.weight);
        if worst == Weight::UNKNOWN {
            let reason = &self.classes[0].why;
            self.notes.shift_insert(0, format!("It counts as irreversible because {reason}."));
        }
        self.gather_scripts();
        let mut batch_classes = self.batch_classes();
        // The daemon refuses by class too, so the one that matched has to be among them.
        let refuses = |class: &&EffectClass| self.policy.never(&[plain(class)], &[]).is_some();
        if let Some(class) = self.classes.keys().chain(&self.programs).find(refuses).cloned() {
            let found = Found { weight: worst, why: String::new(), stays_inside: false };
            self.classes.shift_insert(0, class, found);
        }
        self.classes.truncate(CLASSES_MAX);
        batch_classes.truncate(CLASSES_MAX);
        let too_wide = batch_classes.iter().find(|class| self.policy.is_too_wide(&plain(class)));
        let too_wide = too_wide.map(|class| format!("{class} is too wide for a batch"));
        let obstacle = self.forbidden.clone().or(self.no_batch.clone()).or(too_wide);
        let verdict = match &refused_by {
            Some(_) => Verdict::Never,
            None if self.classes.is_empty() => Verdict::Pass,
            None => Verdict::Ask,
        };
        let reasons = self.classes.values().map(|found| &found.why).take(REASONS_SHOWN);
        let reasons: IndexSet<&str> = reasons.chain(&obstacle).map(String::as_str).collect();
        let why = match &refused_by {
            Some(pattern) => format!("the never list has {pattern}"),
            None if verdict == Verdict::Pass => "it changes nothing".to_owned(),
            None => Vec::from_iter(reasons).join("; "),
        };
        let reach = match verdict {
            _ if !self.is_command || self.context.confinement == Confinement::HostSandbox => None,
            _ if !is_confined => Some(Reach::Unconfined),
            Verdict::Pass => Some(Reach::ReadOnly),
            Verdict::Ask | Verdict::Never => Some(Reach::Project),
        };
        let is_high = self.high_risk && verdict != Verdict::Pass;
        Assessment {
            verdict,
            stays_in_project: self.stays_in_project
                && self.no_batch.is_none()
                && self.git_hook().is_none(),
            reach,
            batch_classes,
            allowance: if is_confined { self.allowance() } else { Allowance::default() },
            classes: self.classes.into_keys().collect(),
            programs: self.programs.into_iter().collect(),
            invocations: self.invocations.into_iter().collect(),
            no_batch: self.no_batch.filter(|_| verdict != Verdict::Pass),
            reversibility: worst.0,
            unknown_programs_only: worst.0 == Reversibility::Irreversible && !self.has_known_danger,
            risk: if is_high { Risk::High } else { Risk::Medium },
            globbed: self.globbed && !self.targets.is_empty(),
            targets: self.targets.into_keys().collect(),
            scripts: self.scripts.into_iter().collect(),
            credentials_read: self.credentials_read.into_iter().collect(),
            forbidden: self.forbidden,
            is_command: self.is_command,
            is_named_by_classes,
            files_only: self.files_only,
            changes_unnamed: self.changes_unnamed,
            background: self.background,
            withheld: self.withheld,
            notes: self.notes.into_iter().collect(),
            why,
            batchable: verdict == Verdict::Ask
                && worst.0 != Reversibility::Irreversible
                && obstacle.is_none(),
        }
    }

    /// A look at the outside, such as `docker ps`, sets no other code free. Beside such code it
    /// runs confined, and what it needs is held.
    fn is_confined(&self) -> bool {
        let runs_other_code =
            self.agent_code.is_some() || self.steerable.is_some() || self.is_opaque;
        self.context.confinement == Confinement::Kernel
            && !self.needs_outside
            && (runs_other_code || !self.looks_outside)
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
            self.always_card("a part of it that cannot be followed may be destructive");
        }
    }

    fn weigh_as_it_stands(&mut self, is_confined: bool) {
        self.classes.values_mut().for_each(|found| found.stays_inside = false);
        self.high_risk |= self.high_risk_unconfined;
        self.no_batch = self.no_batch.take().or(self.no_batch_unconfined.take());
        let remedy = match self.context.confinement {
            Confinement::Kernel if !is_confined => {
                "another part of the command needs the outside: run the two apart"
            }
            Confinement::Unavailable => {
                "nothing confines it here: restart the agent if you installed its hook since it \
                 started, or see `myclaw doctor`; `[confine] enabled = false` allows a batch all \
                 the same"
            }
            _ => return,
        };
        if let Some(code) =
            self.agent_code.clone().or(self.steerable.clone()).or_else(|| self.git_hook())
        {
            let remedy = match self.outside_runs_agent_code {
                true if self.context.confinement == Confinement::Kernel => "it runs unconfined",
                _ => remedy,
            };
            self.always_card(format!("the agent can change what {code} runs, and {remedy}"));
        }
    }

    fn git_hook(&self) -> Option<String> {
        let mut hooks = self.git_hooks.iter();
        let hook = hooks.find_map(|(cwd, names)| self.policy.git_hook(cwd, names))?;
        Some(format!("the git hook {}", hook.display()))
    }

    fn batch_classes(&self) -> Vec<EffectClass> {
        let class = |(class, found): (&EffectClass, &Found)| match found.stays_inside {
            true => EffectClass::below("confined", &self.project),
            false => class.clone(),
        };
        Vec::from_iter(self.classes.iter().map(class).collect::<IndexSet<_>>())
    }

    /// What a rule allows its program is not open to inline code or an unknown program beside it.
    fn allowance(&self) -> Allowance {
        let mut allowance = self.shown.clone();
        for allow in &self.allowed {
            let by_rule = self.policy.allowance(allow);
            match self.is_opaque && !allow.is_open_to_any_code {
                true => add_new(&mut allowance.writes, by_rule.writes),
                false => allowance.add(by_rule),
            }
        }
        Allowance { reads_env_files: self.agent_code.is_some() && !self.is_opaque, ..allowance }
    }

    /// Takes for scripts the files that a program is given and may run, as in `bash < s.sh`.
    fn gather_scripts(&mut self) {
        if self.files_only {
            return;
        }
        let (disk, is_unknown) = (self.disk(), self.is_opaque || self.is_irreversible());
        let may_run = |path: &&PathBuf| match path.extension() {
            // The kernel's files are no scripts, and read differently each time.
            _ if path.starts_with("/proc") || path.starts_with("/sys") => false,
            Some(extension) => is_listed(&extension.to_string_lossy(), SCRIPT_EXTENSIONS),
            None => is_unknown || path.ends_with("Makefile"),
        };
        let named = self.reads.iter().filter(may_run).take(NAMED_SCRIPTS_MAX);
        let known = self.scripts.iter().filter_map(|script| Some(self.resolve(script).ok()?.real));
        let known: IndexSet<_> = known.collect();
        self.scripts
            .extend(named.filter(|path| !known.contains(*path) && disk.is_file(path)).cloned());
    }

    /// The pattern of the never list that refuses the call, if one does.
    pub(super) fn refused_by(&mut self) -> Option<String> {
        if self.policy.never.is_empty() {
            return None;
        }
        let classes: Vec<_> = self.classes.keys().chain(&self.programs).map(plain).collect();
        let mut targets = Vec::new();
        for (target, resolved) in &self.targets {
            // What is moved away is gone from its place, like what is deleted.
            let gone = (target.change == Change::Move).then_some(Change::Remove.verb());
            for verb in gone.into_iter().chain([target.change.verb()]) {
                targets.extend([(verb, &*resolved.location), (verb, &*resolved.real)]);
            }
        }
        targets.dedup();
        if let Some(pattern) = self.policy.never(&classes, &targets) {
            return Some(pattern);
        }
        let (class, pattern) = self.reads.iter().find_map(|path| {
            let class = EffectClass::new(format!("fs_read:{}", path.display()));
            self.policy.never(&[plain(&class)], &[]).map(|pattern| (class, pattern))
        })?;
        self.effect(class.as_str(), Weight::UNKNOWN, "it reads a file on the never list");
        Some(pattern)
    }
}

/// A class whose scope is already resolved.
fn plain(class: &EffectClass) -> Class {
    Class { name: class.clone(), resolved: None }
}
