//! The end of an analysis: the last looks at the disk and at the rules, which need the whole call.

use std::path::PathBuf;

use indexmap::IndexSet;

use super::analysis::Analysis;
use super::effects::{Effects, Weight};
use super::extra_reach::{ExtraReach, add_new};
use super::pattern::is_listed;
use crate::approval::{Change, Class, EffectClass};

const NAMED_SCRIPTS_MAX: usize = 256;
const SCRIPT_EXTENSIONS: &str =
    "sh bash zsh py js mjs cjs ts rb pl php lua go awk sed sql mk r ps1";

impl Analysis<'_> {
    pub(super) fn finish(mut self) -> Effects {
        let of_scripts = std::mem::take(&mut self.script_targets);
        let reads = std::mem::take(&mut self.kernel_reads);
        let differs = !of_scripts.is_empty() || !reads.is_empty() || self.names_secrets();
        let without_kernel = differs.then(|| {
            let mut wider = self.clone();
            wider.expose_secrets();
            of_scripts.into_iter().for_each(|target| wider.touch(target.path, target.change));
            reads.iter().for_each(|(path, read)| wider.settle_read(path, *read, false));
            Box::new(wider.finish())
        });
        self.effects.reads_files_or_variables |= !self.reads.is_empty();
        match self.effects.can_run_confined() {
            true => self.ask_for_secrets(),
            false => self.expose_secrets(),
        }
        reads.iter().for_each(|(path, read)| self.settle_read(path, *read, true));
        let refused_by = self.refused_by();
        self.gather_scripts();
        let Self { policy, effects, .. } = &self;
        let is_refused = |class: &&EffectClass| policy.never(&[plain(class)], &[]).is_some();
        let too_wide = effects.classes.keys().filter(|class| policy.is_too_wide(&plain(class)));
        Effects {
            refused_by,
            refused_class: effects
                .classes
                .keys()
                .chain(&effects.programs)
                .find(is_refused)
                .cloned(),
            too_wide: too_wide.cloned().collect(),
            git_hook: self.git_hooks.iter().find_map(|(cwd, names)| policy.git_hook(cwd, names)),
            extra_reach: self.extra_reach(),
            project: self.is_in_project(&self.project).then(|| self.project.clone()),
            changes_project: effects.changes_unnamed
                || effects.targets.values().any(|target| self.is_in_project(&target.real)),
            without_kernel,
            ..self.effects
        }
    }

    /// What a rule allows its program is not open to inline code or an unknown program beside it.
    fn extra_reach(&self) -> ExtraReach {
        let mut extra_reach = self.effects.shown.clone();
        for allow in &self.allowed {
            let by_rule = self.policy.extra_reach(allow);
            match self.effects.is_opaque && !allow.is_open_to_any_code {
                true => {
                    add_new(&mut extra_reach.writes, by_rule.writes);
                    extra_reach.finds_processes |= by_rule.finds_processes;
                    // This opens nothing: a registry's token takes a card of its own.
                    add_new(&mut extra_reach.registries, by_rule.registries);
                }
                false => extra_reach.add(by_rule),
            }
        }
        // Git reads its settings, which may have to be served without their secrets.
        let is_git = |class: &EffectClass| class.scope().starts_with("git");
        let stays_inside = self.reads.iter().all(|path| self.is_in_project(path));
        let is_simple = stays_inside && !self.effects.programs.iter().any(is_git);
        let search_skips = self.search_skips.clone().filter(|_| is_simple && !self.gave_up_search);
        let is_client = |class: &EffectClass| {
            class.verb() != "shell_run"
                || is_listed(class.scope(), "psql* redis-cli* dropdb* createdb* set_*")
        };
        let runs_only_clients =
            extra_reach.destroys_data && self.effects.classes.keys().all(is_client);
        ExtraReach { search_skips, runs_only_clients, ..extra_reach }
    }

    /// Takes for scripts the files that a program is given and may run, as in `bash < s.sh`.
    fn gather_scripts(&mut self) {
        if self.effects.files_only {
            return;
        }
        let (disk, is_unknown) =
            (self.disk(), self.effects.is_opaque || self.effects.is_irreversible());
        let may_run = |path: &&PathBuf| match path.extension() {
            // The kernel's files are no scripts, and read differently each time.
            _ if path.starts_with("/proc") || path.starts_with("/sys") => false,
            Some(extension) => is_listed(&extension.to_string_lossy(), SCRIPT_EXTENSIONS),
            None => is_unknown || path.ends_with("Makefile"),
        };
        let named = self.reads.iter().filter(may_run).take(NAMED_SCRIPTS_MAX);
        let known =
            self.effects.scripts.iter().filter_map(|script| Some(self.resolve(script).ok()?.real));
        let known: IndexSet<_> = known.collect();
        self.effects
            .scripts
            .extend(named.filter(|path| !known.contains(*path) && disk.is_file(path)).cloned());
    }

    /// The pattern of the never list that refuses the call, if one does.
    pub(super) fn refused_by(&mut self) -> Option<String> {
        if self.policy.never.is_empty() {
            return None;
        }
        let classes: Vec<_> =
            self.effects.classes.keys().chain(&self.effects.programs).map(plain).collect();
        let mut targets = Vec::new();
        for (target, resolved) in &self.effects.targets {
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
