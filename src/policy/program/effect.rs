//! Applies the plain parts of a rule: options, files that are read, tasks and the class.

use std::path::{Path, PathBuf};

use super::options::Given;
use super::subcommand::modes;
use super::{Run, Search, is_inert, is_word, table};
use crate::policy::Guard;
use crate::policy::build_files::defines_build;
use crate::policy::disk::Disk;
use crate::policy::effects::Weight;
use crate::policy::pattern::is_listed;
use crate::policy::rule::{Effect, Operands};
use crate::policy::shell::{Arg, Known, Shell};

const INLINE_CODE: &[&str] = &["-c", "-e", "-E", "-p", "--eval", "--print"];

/// How many of a program's arguments are looked up, to see whether they name other folders.
const NAMED_PLACES_MAX: usize = 200;

impl Shell<'_, '_> {
    pub(super) fn has_pass_option(&self, run: &Run<'_>) -> bool {
        run.parsed.all_listed()
            && run.parsed.options.iter().any(|option| option.is_passing_for(run.rule))
    }

    pub(super) fn apply_options(&mut self, run: &mut Run<'_>) {
        let (rule, count) = (run.rule, run.parsed.operands.len());
        let own = match rule.bare {
            _ if self.has_pass_option(run) => Effect::None,
            Some(bare) if count == 0 => bare,
            _ => rule.effect,
        };
        if own >= run.effect {
            (run.effect, run.cause) = (own, None);
        }
        if is_inert(rule) || rule.operands == Some(Operands::Find) {
            return;
        }
        self.apply_option_values(run);
        let may_be_several = |arg: &Arg| arg.known == Known::Nothing;
        if rule
            .most
            .is_some_and(|most| count > most || run.parsed.operands.iter().any(may_be_several))
        {
            run.raise(Effect::Unknown, "more operands than its rule allows");
        }
        let is_unknown_word = |word: &str| is_listed(word, &rule.unknown_words);
        let has_unknown_word = |arg: &Arg| {
            let mut words = arg.text.split(|c: char| !c.is_alphanumeric() && !"._$".contains(c));
            arg.as_text().is_none() || is_unknown_word(&arg.text) || words.any(is_unknown_word)
        };
        if !rule.unknown_words.is_empty() && run.parsed.operands.iter().any(has_unknown_word) {
            run.raise(Effect::Unknown, "an operand that its rule does not allow");
        }
    }

    /// Applies what the options just parsed mean.
    pub(super) fn apply_option_values(&mut self, run: &mut Run<'_>) {
        let parsed = std::mem::take(&mut run.parsed);
        if let Some(fault) = &parsed.fault {
            run.raise(Effect::Unknown, fault);
        }
        for option in parsed.options.iter().filter(|option| option.is_in(|table| &table.folder)) {
            run.cwd = option.value.as_ref().and_then(|folder| self.path(folder, run.cwd()));
        }
        for option in &parsed.options {
            self.apply_option(run, option);
            run.outside |= option.is_in(|table| &table.outside);
            let Some(value) = &option.value else { continue };
            if option.is_in(|table| &table.package) {
                let names = value.as_text().unwrap_or_default().split(',');
                self.new_packages(run, &Vec::from_iter(names.map(str::to_owned)));
            }
            if option.is_in(|table| &table.build_file)
                && !value.as_exact().is_some_and(|file| defines_build(Path::new(file)))
            {
                run.raise(
                    Effect::Unknown,
                    format!("{} with a file that is not named like a build file", option.name),
                );
            }
            match value.as_exact().filter(|text| is_word(text)) {
                _ if !option.is_in(|table| &table.scope) => {}
                Some(text) => run.scope.extend(["@", text]),
                None => run.raise(Effect::Unknown, format!("{} with no plain name", option.name)),
            }
        }
        run.parsed = parsed;
    }

    /// Raises the effect by one option, and records the file that it reads or writes.
    pub(super) fn apply_option(&mut self, run: &mut Run<'_>, option: &Given<'_>) {
        let effect = match option {
            _ if option.is_in(|table| &table.destroy) => Effect::Destroy,
            _ if option.is_in(|table| &table.unknown) => Effect::Unknown,
            _ if option.is_in(|table| &table.change) => Effect::Change,
            _ => Effect::None,
        };
        let is_code =
            run.rule.operands == Some(Operands::Script) && INLINE_CODE.contains(&&*option.name);
        match effect {
            Effect::Unknown if is_code => run.raise(effect, "inline code, which can do anything"),
            Effect::Unknown => {
                run.raise(effect, format!("{}, whose effect is not followed", option.name))
            }
            _ => run.raise(effect, &option.name),
        }
        let Some(value) = &option.value else { return };
        if option.is_in(|table| &table.read) {
            self.read(value, run.cwd());
        }
        if option.is_in(|table| &table.write) && value.as_exact() != Some("-") {
            self.write(value, run.cwd());
        }
    }

    /// Assesses operands that are read. Given a path outside its repository, `git diff` compares
    /// whole folders.
    pub(super) fn read_files(&mut self, run: &Run<'_>, is_recursive: bool) {
        let unlisted = run.parsed.options.iter().filter(|option| !option.is_listed());
        let values = unlisted.filter_map(|option| option.value.as_ref());
        // In `-vf.env`, any letter that is not listed may take the rest for a file.
        let is_cluster = |arg: &&Arg| arg.text.starts_with('-') && !arg.text.starts_with("--");
        let clusters = run
            .args
            .iter()
            .filter(is_cluster)
            .filter(|_| run.effect == Effect::None && !run.parsed.all_listed());
        let rests = clusters.flat_map(|arg| {
            let letters = arg.text[1..].bytes().take_while(u8::is_ascii_alphanumeric).count();
            let rests = (2..=letters.min(8) + 1).map(|at| &arg.text[at..]);
            rests.filter(|rest| rest.len() > 2).map(Arg::exact)
        });
        let rests: Vec<_> = rests.collect();
        self.check_mentions(run.files().iter().chain(values).chain(&rests), run.cwd(), run.effect);
        if run.effect != Effect::None || !is_recursive && run.name != "git_diff" {
            return;
        }
        let paths = run.files().iter().filter_map(|file| Some(run.cwd()?.join(file.as_text()?)));
        let paths: Vec<_> = paths
            .filter_map(|path| self.analysis.resolve(&path).ok())
            .map(|path| path.real)
            .collect();
        let leaves_repository =
            run.name == "git_diff" && paths.iter().any(|path| !self.analysis.is_in_project(path));
        if is_recursive || leaves_repository {
            let search = Search { follows_links: is_recursive, ..Search::default() };
            paths.iter().for_each(|path| search.check(self.analysis, path));
        }
    }

    /// Looks at arguments that may be paths, for a program with the given effect.
    pub(super) fn check_mentions<'m>(
        &mut self,
        args: impl Iterator<Item = &'m Arg>,
        cwd: Option<&Path>,
        effect: Effect,
    ) {
        for arg in args {
            if effect >= Effect::Unknown && (arg.as_text().is_none() || cwd.is_none()) {
                continue;
            }
            // As in `HEAD:.env`, `@.env` and `if=.env`.
            let inner = arg.as_text().and_then(|text| text.rsplit_once([':', '@', '=']));
            let inner = inner
                .map(|(_, path)| Arg::exact(path))
                .filter(|inner| !inner.text.starts_with("//"));
            // As in `vite build --base /`. If such a program does read there, that is held.
            let is_read = |it: &&Arg| effect == Effect::None || it.text != "/";
            [arg].into_iter().chain(&inner).filter(is_read).for_each(|it| self.read(it, cwd));
            if effect >= Effect::Unknown && arg.text == "myclaw" {
                self.analysis.touches_gate();
            }
            for text in inner.iter().chain([arg]).filter_map(Arg::as_text) {
                if let Some(cwd) = cwd.filter(|_| effect != Effect::None && text != "/dev/null") {
                    self.check_reach(&cwd.join(text), effect);
                }
            }
        }
    }

    /// What a build or an unknown program does with a path is not known: it may write there.
    fn check_reach(&mut self, path: &Path, effect: Effect) {
        let Ok(resolved) = self.analysis.resolve(path) else { return };
        let (path, forbidden) = (resolved.real, &self.analysis.policy.forbidden);
        match forbidden.part_of_gate(&path) {
            Some(Guard::Own) => return self.analysis.touches_gate(),
            Some(_) => {
                self.analysis.effects.high_risk_unconfined = true;
                let why = format!("it names {}, among an agent host's settings", path.display());
                return self.analysis.card_unless_confined(why);
            }
            None => {}
        }
        let is_shared = path.starts_with("/usr") && !self.analysis.is_in_project(&path);
        if effect == Effect::Change || is_shared || path == self.analysis.project {
            return;
        }
        // Text such as `/api/users` is no path of this machine.
        let disk = self.analysis.disk();
        let is_real = disk == Disk::Unseen || disk.exists(&PathBuf::from_iter(path.iter().take(2)));
        if let Some(why) =
            forbidden.why(&path, None).filter(|_| is_real || !forbidden.is_system(&path))
        {
            self.analysis.effects.high_risk_unconfined = true;
            self.analysis
                .card_unless_confined(format!("it names {}, which is {why}", path.display()));
        } else if effect == Effect::Build
            && is_real
            && !path.starts_with(&self.analysis.project)
            && !self.analysis.is_in_project(&path)
        {
            self.analysis
                .card_unless_confined(format!("it names {}, outside the project", path.display()));
        }
    }

    /// Records the program's own class, if it has an effect of its own.
    pub(super) fn record_effect(&mut self, run: &Run<'_>) {
        self.record_needs(run);
        let words = &run.words;
        let (weight, why) = match (run.effect, &run.cause) {
            (Effect::None | Effect::Change | Effect::Build, _) if run.is_classed => return,
            (Effect::None, _) if self.prefix.is_empty() => return,
            (Effect::None, _) => {
                let launcher = self.prefix.trim_end_matches(['_', '/']).replace('_', " ");
                (Weight::COSTLY, format!("{words} runs by way of {launcher}"))
            }
            (Effect::Change, _) if run.name.ends_with("_read") => {
                (Weight::COSTLY, format!("{words} reads from a service, with your account"))
            }
            (Effect::Change, _) => {
                (Weight::COSTLY, format!("{words} makes a change on this machine"))
            }
            (Effect::Build, _) => (Weight::COSTLY, format!("{words} runs the project's code")),
            (Effect::Unknown, None) => {
                (Weight::UNKNOWN, format!("what {words} does is not understood"))
            }
            (Effect::Unknown, Some(cause)) => {
                (Weight::UNKNOWN, format!("{words} is given {cause}"))
            }
            (Effect::Destroy, cause) => {
                let with = cause.as_ref().map(|cause| format!(" with {cause}")).unwrap_or_default();
                (Weight::DESTRUCTIVE, format!("{words}{with} cannot be taken back"))
            }
        };
        let prefix = self.class_prefix(run.effect);
        let mode = match run.effect {
            Effect::Build => modes(&run.args, &run.rule.options.mode),
            _ => String::new(),
        };
        let mut class = format!("shell_run:{prefix}{}{mode}{}", run.name, run.scope);
        let mut stays_inside = run.effect != Effect::Destroy;
        if matches!(run.effect, Effect::Change | Effect::Build) && !run.rule.anywhere {
            let project = &self.analysis.project;
            match run.cwd().and_then(|cwd| self.analysis.resolve(cwd).ok()).map(|cwd| cwd.real) {
                Some(cwd) if cwd == *project => {}
                Some(cwd) if self.analysis.is_in_project(&cwd) => self.note_tree_of(&cwd),
                Some(cwd) => {
                    stays_inside = self.analysis.is_inside(&cwd);
                    class = format!("{class}@{}", cwd.display());
                    if let Some(why) = self.analysis.policy.forbidden.why(&cwd, None) {
                        self.analysis
                            .always_card(format!("it works in {}, which is {why}", cwd.display()));
                    }
                }
                None => self
                    .analysis
                    .not_understood("it works in a folder that is only known once it runs"),
            }
        }
        let is_saved = run.only_files && self.note_other_trees(run);
        let stays_in_project = self.analysis.effects.stays_in_project
            && !run.outside
            && run.effect != Effect::Unknown
            && is_saved;
        match stays_inside {
            true => self.analysis.local_effect(class, weight, why),
            false => self.analysis.effect(class, weight, why),
        }
        self.analysis.effects.stays_in_project = stays_in_project;
    }

    /// Notes the project's other worktrees that a run works in or names, so that they are saved
    /// too. Says whether every place that it names is then saved.
    fn note_other_trees(&mut self, run: &Run<'_>) -> bool {
        let Some(cwd) = run.cwd() else { return false };
        let options = run.earlier.values("--git-dir --work-tree");
        let words = run.args.iter().chain(options).filter(|arg| !arg.text.contains(' '));
        let named = words.map(|arg| cwd.join(arg.text.rsplit('=').next().unwrap_or_default()));
        // Git also finds a worktree by the end of its path.
        let mut is_saved = !run.words.starts_with("git worktree");
        for place in named.take(NAMED_PLACES_MAX).chain([cwd.to_owned()]) {
            let real = self.analysis.resolve(&place).map(|place| place.real).unwrap_or_default();
            is_saved &= self.analysis.is_in_project(&real);
            self.note_tree_of(&real);
        }
        is_saved && run.args.len() <= NAMED_PLACES_MAX
    }

    fn note_tree_of(&mut self, path: &Path) {
        let analysis = &mut *self.analysis;
        let tree = analysis.policy.others_checkout(path, analysis.folders());
        let tree = tree.or(analysis.tree_of(path)).filter(|tree| *tree != analysis.project);
        if let Some(tree) = tree.map(Path::to_owned) {
            analysis.works_in_tree(tree);
        }
    }

    /// Under confinement the agent changes the project with no card. So only a program that is
    /// known to take no orders from there may run unconfined with none.
    pub(super) fn check_steering(&mut self, name: &str, run: &Run<'_>) {
        let analysis = &mut *self.analysis;
        let disk = analysis.disk();
        let has_own_copy = |folder: &PathBuf| {
            folder.starts_with(&analysis.project)
                && analysis.is_in_project(folder)
                && disk.exists(&folder.join(name))
        };
        // `gh` asks git for its remotes, and only the project's own settings are guarded.
        let in_other_repository = || {
            let cwd = run.cwd().and_then(|cwd| analysis.resolve(cwd).ok());
            let tree = cwd.as_ref().and_then(|cwd| disk.repository_of(&cwd.real));
            tree.is_some_and(|tree| {
                analysis.is_inside(tree) && analysis.tree_of(tree) != Some(tree)
            })
        };
        if analysis.policy.forbidden.path_dirs().iter().any(has_own_copy)
            // No rule of a person's can vouch for a program that runs unconfined.
            || run.is_personal
            || !table::is_plain(name)
            || name == "gh" && in_other_repository()
        {
            analysis.effects.steerable.get_or_insert_with(|| name.to_owned());
            analysis.effects.outside_runs_agent_code |= run.outside;
        }
        analysis.effects.reads_files_or_variables |= !run.outside
            && (run.rule.operands == Some(Operands::Variables)
                || run.args.iter().any(|arg| arg.as_exact().is_none()));
    }

    /// Records what the program needs and risks when it is confined, and when it is not.
    fn record_needs(&mut self, run: &Run<'_>) {
        let analysis = &mut *self.analysis;
        if run.effect == Effect::None {
            analysis.effects.looks_outside |= run.outside;
            return;
        }
        // `lsof -ti:$PORT` finds the sender's own servers from inside.
        let works_inside = run.rule.allow.finds_processes && run.effect == Effect::Unknown;
        analysis.effects.needs_outside |= run.outside && !works_inside;
        analysis.effects.changes_unnamed |= !run.rule.anywhere;
        if run.effect == Effect::Build && !run.is_classed {
            analysis.runs_agent_code(&run.words);
            analysis.effects.outside_runs_agent_code |= run.outside;
        }
        if let Some(cwd) = run.cwd.clone().filter(|_| !run.rule.hooks.is_empty()) {
            analysis.git_hooks.insert((cwd, run.rule.hooks.clone()));
        }
    }
}
