//! Gathers the effects of a call's parts, and concludes what the whole needs.
//!
//! Findings only ever grow, so no part of a command can lower what another part has raised.

use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};

use super::assessment::{Assessment, Target, Touch, Verdict};
use super::build_files::defines_build;
use super::disk::Disk;
use super::forbidden::ENTRIES_MAX;
use super::resolve::{Resolved, tidy};
use super::{Context, Policy};
use crate::approval::{Class, EffectClass, Reversibility, Risk};

const TARGETS_MAX: usize = 1000;
const CLASSES_MAX: usize = 16;
const NAMED_SCRIPTS_MAX: usize = 256;
const SCRIPT_EXTENSIONS: &str =
    "sh bash zsh py js mjs cjs ts rb pl php lua go awk sed sql mk r ps1";
const REASONS_SHOWN: usize = 3;

/// The class of shell text whose effect cannot be worked out.
const NOT_UNDERSTOOD: &str = "shell_run:not_understood";

/// How bad an effect is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Weight(pub Reversibility, pub Risk);

impl Weight {
    pub(super) const COPIED: Self = Self(Reversibility::Reversible, Risk::Medium);
    pub(super) const COSTLY: Self = Self(Reversibility::ReversibleWithCost, Risk::Medium);
    pub(super) const UNKNOWN: Self = Self(Reversibility::Irreversible, Risk::Medium);
    pub(super) const DESTRUCTIVE: Self = Self(Reversibility::Irreversible, Risk::High);
}

pub(super) struct Findings<'a> {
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
    pub(super) scripts: IndexSet<PathBuf>,
    pub(super) withheld: Vec<String>,
    pub(super) globbed: bool,
    pub(super) background: bool,
    pub(super) files_only: bool,
    /// How many times a credential file was found to be written.
    pub(super) credential_writes: usize,
    /// How many irreversible effects were found, reading a credential aside.
    pub(super) dangers: usize,
    classes: IndexMap<EffectClass, (Weight, String)>,
    notes: IndexSet<String>,
    no_batch: Option<String>,
    forbidden: Option<String>,
    high_risk: bool,
    /// Whether anything but a program with no rule is irreversible.
    has_known_danger: bool,
}

impl<'a> Findings<'a> {
    pub(super) fn new(policy: &'a Policy, context: &'a Context) -> Self {
        let project = policy.resolve(&context.project, &context.cwd);
        Self {
            policy,
            context,
            project: project.map_or_else(|_| PathBuf::from("/"), |it| it.real),
            entries_left: ENTRIES_MAX,
            programs: IndexSet::new(),
            targets: IndexMap::new(),
            reads: IndexSet::new(),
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
        }
    }

    /// Records an effect that is not a change to a target.
    pub(super) fn effect(
        &mut self,
        class: impl AsRef<str>,
        weight: Weight,
        why: impl Into<String>,
    ) {
        self.files_only = false;
        self.has_known_danger |= weight.0 == Reversibility::Irreversible;
        self.class(EffectClass::new(class), weight, why.into());
    }

    /// Records a program that no rule describes.
    pub(super) fn unknown_program(&mut self, class: &str, name: &str) {
        self.files_only = false;
        self.class(class.into(), Weight::UNKNOWN, format!("no rule describes {name}"));
    }

    /// Records that a part of the call could do anything.
    pub(super) fn not_understood(&mut self, why: impl Into<String>) {
        self.effect(NOT_UNDERSTOOD, Weight::UNKNOWN, why);
    }

    pub(super) fn note(&mut self, sentence: impl Into<String>) {
        if self.notes.len() < CLASSES_MAX {
            self.notes.insert(sentence.into());
        }
    }

    pub(super) fn always_card(&mut self, why: impl Into<String>) {
        self.no_batch.get_or_insert_with(|| why.into());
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
        self.classes.values().any(|(weight, _)| weight.0 == Reversibility::Irreversible)
    }

    /// Whether a resolved path lies in the project. The home folder and `/` are no project.
    pub(super) fn is_in_project(&self, path: &Path) -> bool {
        path.starts_with(&self.project) && !self.policy.holds_home(&self.project)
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

    /// Records a change to an absolute path.
    pub(super) fn touch(&mut self, path: PathBuf, touch: Touch) {
        let target = Target { path, touch };
        if let Some(resolved) = self.targets.get(&target) {
            self.credential_writes += usize::from(self.policy.is_credential(&resolved.real));
            return;
        }
        if self.targets.len() >= TARGETS_MAX {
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
        self.targets.insert(target, resolved);
    }

    fn touch_resolved(&mut self, path: &Path, touch: Touch, is_linked: bool) {
        let scope = match touch {
            Touch::Move | Touch::Remove if path == self.project => path.parent().unwrap_or(path),
            _ if self.is_in_project(path) => &self.project,
            Touch::Create => path,
            _ => path.parent().unwrap_or(path),
        };
        let does = match touch {
            Touch::Move | Touch::Remove if is_linked => "acts on a link to files",
            Touch::Remove => "deletes files",
            _ => "writes files",
        };
        let why = format!("it {does} in {}", scope.display());
        self.class(EffectClass::below(touch.verb(), scope), Weight::COPIED, why);
        if let Some(why) = self
            .policy
            .forbidden
            .why(path, (touch != Touch::Create).then_some(&mut self.entries_left))
        {
            self.high_risk = true;
            self.forbidden.get_or_insert_with(|| format!("{} is {why}", path.display()));
            self.credential_writes += usize::from(self.policy.is_credential(path));
        }
        if touch != Touch::Create {
            self.check_build_file(path);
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
            self.high_risk = true;
            self.always_card(format!("{} is {why}", path.display()));
        }
        self.check_build_file(path);
    }

    fn check_build_file(&mut self, path: &Path) {
        if defines_build(path) {
            let name = path.file_name().unwrap_or_default().display();
            self.always_card(format!("{name} defines what a build command runs"));
        }
    }

    /// Records that the contents of an absolute path are read, which matters for a credential.
    pub(super) fn read(&mut self, path: &Path) {
        let spelled = tidy(path);
        let real = match self.resolve(path) {
            Ok(resolved) => resolved.real,
            // Text that is too long for a name is no file.
            Err(error) if is_no_name(&error) => return,
            Err(error) => {
                return self
                    .not_understood(format!("{} cannot be resolved: {error}", path.display()));
            }
        };
        if self.policy.is_credential(&real) {
            self.read_credential(&real);
        } else if spelled != real && self.policy.is_credential(&spelled) {
            self.read_credential(&spelled);
        }
        self.reads.insert(real);
    }

    pub(super) fn read_credential(&mut self, path: &Path) {
        let why = format!("it reads {}, which holds credentials", path.display());
        self.effect(format!("fs_read:{}", path.display()), Weight::DESTRUCTIVE, why.clone());
        self.always_card(why);
    }

    fn class(&mut self, class: EffectClass, weight: Weight, why: String) {
        self.high_risk |= weight.1 == Risk::High;
        self.dangers += usize::from(weight >= Weight::UNKNOWN && class.verb() != "fs_read");
        let known = self.classes.entry(class).or_insert((weight, String::new()));
        if known.1.is_empty() || weight > known.0 {
            *known = (weight, why);
        }
    }

    /// Takes over the risk of other findings and, if the never list refuses them, their effects.
    pub(super) fn take_warnings(&mut self, mut other: Self) {
        self.entries_left = other.entries_left;
        self.high_risk |= other.high_risk;
        if other.refused_by().is_some() {
            self.programs.append(&mut other.programs);
            self.targets.append(&mut other.targets);
            self.reads.append(&mut other.reads);
            other
                .classes
                .into_iter()
                .for_each(|(class, (weight, why))| self.class(class, weight, why));
        }
    }

    /// Takes for scripts the files that a program is given and may run, as in `bash < s.sh`.
    fn gather_scripts(&mut self) {
        if self.files_only {
            return;
        }
        let (disk, is_unknown) = (self.disk(), self.is_irreversible());
        let may_run = |path: &&PathBuf| match path.extension() {
            Some(extension) => {
                SCRIPT_EXTENSIONS.split(' ').any(|it| extension.eq_ignore_ascii_case(it))
            }
            None => is_unknown || path.ends_with("Makefile"),
        };
        let named = self.reads.iter().filter(may_run).take(NAMED_SCRIPTS_MAX);
        let known = self.scripts.iter().filter_map(|script| Some(self.resolve(script).ok()?.real));
        let known: IndexSet<_> = known.collect();
        self.scripts
            .extend(named.filter(|path| !known.contains(*path) && disk.is_file(path)).cloned());
    }

    pub(super) fn conclude(mut self) -> Assessment {
        let refused_by = self.refused_by();
        if self.classes.len() > CLASSES_MAX {
            self.not_understood(format!("it has more than {CLASSES_MAX} kinds of effect"));
        }
        self.classes.sort_by(|_, (a, _), _, (b, _)| b.cmp(a));
        let worst = self.classes.first().map_or(Weight::COPIED, |(_, (weight, _))| *weight);
        if worst.0 == Reversibility::Irreversible {
            let (_, reason) = &self.classes[0];
            self.notes.shift_insert(0, format!("It counts as irreversible because {reason}."));
        }
        self.gather_scripts();
        // The daemon refuses by class too, so the one that matched has to be among them.
        let refuses = |class: &&EffectClass| self.policy.never(&[plain(class)], &[]).is_some();
        if let Some(class) = self.classes.keys().chain(&self.programs).find(refuses).cloned() {
            self.classes.shift_insert(0, class, (worst, String::new()));
        }
        self.classes.truncate(CLASSES_MAX);
        let too_wide = self.classes.keys().find(|class| self.policy.is_too_wide(&plain(class)));
        let too_wide = too_wide.map(|class| format!("{class} is too wide for a batch"));
        let obstacle = self.forbidden.clone().or(self.no_batch.clone()).or(too_wide);
        let verdict = match &refused_by {
            Some(_) => Verdict::Never,
            None if self.classes.is_empty() => Verdict::Pass,
            None => Verdict::Ask,
        };
        let reasons = self.classes.values().map(|(_, why)| why).take(REASONS_SHOWN);
        let reasons: IndexSet<&str> = reasons.chain(&obstacle).map(String::as_str).collect();
        let why = match &refused_by {
            Some(pattern) => format!("the never list has {pattern}"),
            None if verdict == Verdict::Pass => "it changes nothing".to_owned(),
            None => Vec::from_iter(reasons).join("; "),
        };
        Assessment {
            verdict,
            classes: self.classes.into_keys().collect(),
            programs: self.programs.into_iter().collect(),
            no_batch: self.no_batch.filter(|_| verdict != Verdict::Pass),
            reversibility: worst.0,
            unknown_programs_only: worst.0 == Reversibility::Irreversible && !self.has_known_danger,
            risk: if self.high_risk && verdict != Verdict::Pass {
                Risk::High
            } else {
                Risk::Medium
            },
            globbed: self.globbed && !self.targets.is_empty(),
            targets: self.targets.into_keys().collect(),
            scripts: self.scripts.into_iter().collect(),
            files_only: self.files_only,
            background: self.background,
            withheld: self.withheld,
            notes: self.notes.into_iter().collect(),
            why,
            batchable: verdict == Verdict::Ask
                && worst.0 != Reversibility::Irreversible
                && obstacle.is_none(),
        }
    }

    fn refused_by(&mut self) -> Option<String> {
        if self.policy.never.is_empty() {
            return None;
        }
        let classes: Vec<_> = self.classes.keys().chain(&self.programs).map(plain).collect();
        let mut targets = Vec::new();
        for (target, resolved) in &self.targets {
            // What is moved away is gone from its place, like what is deleted.
            let gone = (target.touch == Touch::Move).then_some(Touch::Remove.verb());
            for verb in gone.into_iter().chain([target.touch.verb()]) {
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

fn is_no_name(error: &std::io::Error) -> bool {
    matches!(error.kind(), std::io::ErrorKind::InvalidFilename | std::io::ErrorKind::InvalidInput)
}
