//! Scripts, interpreters, and programs that are named by a path.

use std::path::{Path, PathBuf};

use super::subcommand::{Subcommand, modes, script_destroys};
use super::{CommandLine, Run, table, unversioned};
use crate::policy::Dialect;
use crate::policy::disk::Disk;
use crate::policy::effects::Weight;
use crate::policy::pattern::is_listed;
use crate::policy::rule::Effect;
use crate::policy::shell::{Arg, Known, PIPE, Shell, State, Stream};

/// Installers put the project's tools in folders that end like these.
const TOOL_FOLDERS: &str = "*/node_modules/.bin *venv/bin */env/bin */.env/bin";
/// A script in a `bin` folder, or with one of these names, stands for the tool of its name.
const TOOL_WRAPPERS: &[&str] = &["gradlew", "mvnw"];

impl Shell<'_, '_> {
    /// Assesses a script with its arguments. One in the project has a class of its own.
    pub(in crate::policy) fn run_script(&mut self, script: &Arg, args: &[Arg], cwd: Option<&Path>) {
        let path = script
            .as_exact()
            .filter(|text| !text.contains("://") && *text != PIPE)
            .and_then(|_| self.path(script, cwd));
        let Some((path, resolved)) =
            path.and_then(|path| self.analysis.resolve(&path).ok().map(|to| (path, to)))
        else {
            return self.analysis.not_understood("which script it runs is only known once it runs");
        };
        let (real, shown) = (&resolved.real, resolved.real.display());
        let subcommand = Subcommand::of(args);
        let name = format!("{shown}{}", subcommand.suffix('_'));
        let class =
            format!("shell_run:{}{name}{}", self.class_prefix(Effect::Build), modes(args, ""));
        let words = format!("{shown}{}", subcommand.suffix(' '));
        if self.is_of_project(real) {
            self.analysis.local_effect(
                &class,
                Weight::COSTLY,
                format!("it runs the script {words}"),
            );
            self.analysis.runs_agent_code(&shown.to_string());
        } else {
            let why = format!("it runs {shown}, outside the project");
            self.analysis.local_effect(&class, Weight::UNKNOWN, why);
        }
        let file_name = real.file_stem().unwrap_or_default().to_string_lossy();
        if subcommand.destroys || script_destroys(&file_name, args) {
            let why = format!("by its name, {words} cannot be taken back");
            self.analysis.effect(class, Weight::DESTRUCTIVE, why);
        }
        self.record_program(&name);
        self.record_program(&shown.to_string());
        self.analysis.read(&path);
        self.analysis.effects.scripts.insert(path);
        self.check_mentions(args.iter(), cwd, Effect::Change);
    }

    /// The home folder is no project, even if it is a repository. Then the folder of the call
    /// stands in or, where that is the home folder too, what lies directly in it.
    fn is_of_project(&self, path: &Path) -> bool {
        let (analysis, policy) = (&self.analysis, self.analysis.policy);
        let is_near = |cwd: PathBuf| {
            path.parent() == Some(&cwd) || path.starts_with(&cwd) && !policy.holds_home(&cwd)
        };
        analysis.is_in_project(path)
            || policy.holds_home(&analysis.project)
                && analysis.resolve(&analysis.context.cwd).is_ok_and(|cwd| is_near(cwd.real))
    }

    /// A program named by a path may be anything. Its name still tells what it is likely to do, so
    /// that a batch on `.venv/bin/pip list` does not reach `.venv/bin/pip install`.
    pub(super) fn run_by_path(&mut self, name: &str, call: &CommandLine<'_>) {
        let path = self.path(&call.args[0], call.cwd);
        let resolved = path.as_ref().and_then(|path| self.analysis.resolve(path).ok());
        let folder = resolved.as_ref().and_then(|program| program.location.parent());
        let in_project =
            resolved.as_ref().is_some_and(|program| self.is_of_project(&program.location));
        let is_installed =
            folder.is_some_and(|folder| is_listed(&folder.to_string_lossy(), TOOL_FOLDERS));
        let is_wrapper =
            TOOL_WRAPPERS.contains(&name) || folder.is_some_and(|folder| folder.ends_with("bin"));
        let rule = self.rule_for(&[unversioned(name)]);
        let by_rule = is_installed && in_project
            || rule.is_some_and(|rule| is_wrapper || !in_project || rule.effect == Effect::Destroy);
        let is_known = is_installed || table::is_built_in(&[unversioned(name)]);
        if !by_rule || !in_project || !is_known {
            self.run_script(&call.args[0], &call.args[1..], call.cwd);
        }
        match folder.filter(|_| by_rule) {
            Some(folder) => {
                self.with_prefix(&format!("{}/", folder.display()), |shell| {
                    shell.run_named(name, call)
                });
                self.analysis.effects.scripts.extend(path);
                self.analysis.runs_agent_code(&call.args[0].text);
            }
            None => self.record_names(name, &call.args[1..]),
        }
    }

    pub(super) fn with_prefix<T>(&mut self, more: &str, step: impl FnOnce(&mut Self) -> T) -> T {
        let length = self.prefix.len();
        self.prefix.push_str(more);
        let result = step(self);
        self.prefix.truncate(length);
        result
    }

    pub(super) fn interpreter(&mut self, run: &mut Run<'_>) {
        let operands = run.parsed.operands.clone();
        match operands.split_first() {
            _ if run.effect >= Effect::Unknown => {
                self.check_mentions(operands.iter(), run.cwd(), run.effect)
            }
            Some((module, _)) if run.parsed.has("-m") && run.name == "python" => {
                self.python_module(run, module)
            }
            Some((script, args)) if script.text != "-" && !script.text.contains(':') => {
                self.run_script(script, args, run.cwd());
                run.is_classed = true;
            }
            // Such as `node --test`.
            None if run.parsed.options.iter().any(|option| option.is_in(|table| &table.change)) => {
                run.effect = Effect::Build;
            }
            _ => run.raise(Effect::Unknown, "code that comes from its input or the network"),
        }
    }

    /// `python -m NAME`: a module of the project, or a tool that has a rule.
    fn python_module(&mut self, run: &mut Run<'_>, module: &Arg) {
        let operands = &run.parsed.operands;
        let own = module
            .as_exact()
            .zip(run.cwd())
            .and_then(|(name, cwd)| module_file(self.analysis.disk(), name, cwd));
        let is_standard = table::find(self.analysis.policy, &["python-m", &module.text]).is_some();
        if let Some(file) = own.as_ref().and_then(|file| file.to_str()) {
            self.run_script(&Arg::exact(file), &operands[1..], run.cwd());
        } else if is_standard {
            let args = [&[Arg::exact("python-m")], &operands[..]].concat();
            self.run_program(&CommandLine { args: &args, cwd: run.cwd(), input: run.input });
        } else {
            let call = CommandLine { args: operands, cwd: run.cwd(), input: run.input };
            self.analysis.runs_agent_code(&run.words);
            self.with_prefix("python-m_", |shell| shell.run_program(&call));
        }
        run.is_classed = true;
    }

    pub(super) fn shell(&mut self, run: &mut Run<'_>) {
        let dialect = Dialect::of_program(&run.name);
        let mut state = State { cwd: run.cwd.clone(), ..State::default() };
        if !self.keeps_home {
            state.variables.insert("HOME".to_owned(), Arg::unknown(Known::Start));
        }
        let operands = run.parsed.operands.clone();
        let is_harmless =
            |option: &Arg| matches!(option.as_exact(), Some("pipefail" | "errexit" | "nounset"));
        if !run.parsed.values("-o").all(is_harmless)
            || operands.first().is_some_and(|first| first.text.starts_with('+'))
        {
            run.raise(Effect::Unknown, "an option that changes how it reads commands");
        }
        match operands.split_first() {
            Some((text, rest)) if run.parsed.has("-c") => {
                let certain = rest.iter().take(10).take_while(|arg| arg.as_exact().is_some());
                state
                    .variables
                    .extend(certain.enumerate().map(|(at, arg)| (at.to_string(), arg.clone())));
                match text.as_exact() {
                    Some(text) => self.run_text(text, dialect, state),
                    None => run.raise(Effect::Unknown, "commands that are only known once it runs"),
                }
            }
            Some((script, args)) if script.text != "-" => {
                self.run_script(script, args, run.cwd());
                run.is_classed = true;
            }
            _ => {
                // The commands share the input that they are read from, so they can change it.
                if let Stream::Text(text) = run.input {
                    self.run_text(text, dialect, state);
                }
                run.raise(Effect::Unknown, "commands that come from its input");
            }
        }
    }
}

fn module_file(disk: Disk, name: &str, cwd: &Path) -> Option<PathBuf> {
    let relative = name.replace('.', "/");
    let folders = [cwd.join(&relative), cwd.join("src").join(&relative)];
    let files = folders
        .into_iter()
        .flat_map(|folder| [folder.join("__main__.py"), folder.with_extension("py")]);
    files.into_iter().find(|file| !relative.starts_with('/') && disk.is_file(file))
}
