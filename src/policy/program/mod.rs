//! Works out what one program does with its arguments, by its rule.

mod awk;
mod copy;
mod effect;
mod find;
mod git;
mod git_keys;
mod naming;
mod needles;
mod options;
mod output;
mod package;
mod personal;
mod remote;
mod script;
mod search;
mod sed;
mod subcommand;
mod system;
mod table;
mod web;
mod wrapper;

use std::path::{Path, PathBuf};

pub(super) use naming::is_word;
pub(super) use needles::needles;
pub(super) use search::Search;
#[cfg(test)]
pub(super) use table::built_in_rules;
pub(super) use table::find as rule_of;

use super::Invocation;
use super::extra_reach::add_new;
use super::rule::{Allow, Effect, Operands, ProgramRule};
use super::shell::{Arg, Known, Shell, Stream};
use crate::approval::Change;
use naming::{is_subcommand, unversioned};
use options::Parsed;

const NAMED_FILES_MAX: usize = 32;
const INVOCATIONS_MAX: usize = 64;
const ARGS_MAX: usize = 10_000;

/// A program in one of these is the one that its bare name stands for. No batch can write there.
const SYSTEM_BINS: &[&str] = &["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin"];

/// A program with its arguments, expanded.
#[derive(Clone, Copy)]
pub(super) struct CommandLine<'c> {
    pub args: &'c [Arg],
    pub cwd: Option<&'c Path>,
    pub input: &'c Stream,
}

/// A call that has been matched to its rule.
struct Run<'r> {
    /// The program and its subcommands, such as `git stash drop`.
    words: String,
    /// The scope of its class.
    name: String,
    rule: &'r ProgramRule,
    /// The arguments after the subcommand.
    args: Vec<Arg>,
    parsed: Parsed<'r>,
    /// The options before the subcommand.
    earlier: Parsed<'r>,
    /// The values of its `scope` options, each after an `@`.
    scope: String,
    cwd: Option<PathBuf>,
    input: &'r Stream,
    effect: Effect,
    /// What raised the effect above the rule's, as the end of "it is given ...".
    cause: Option<String>,
    /// Whether a class has been recorded in place of the program's own.
    is_classed: bool,
    /// Whether it cannot work confined.
    outside: bool,
    /// Whether it only changes files where it works.
    only_files: bool,
    /// Whether its rule is a person's, for words that the built-in rules leave open.
    is_personal: bool,
}

impl Run<'_> {
    fn raise(&mut self, effect: Effect, cause: impl Into<String>) {
        if effect > self.effect {
            (self.effect, self.cause) = (effect, Some(cause.into()));
        }
    }

    fn cwd(&self) -> Option<&Path> {
        self.cwd.as_deref()
    }

    /// The operands after those that are mere text.
    fn files(&self) -> &[Arg] {
        let replaced =
            self.parsed.options.iter().any(|option| option.is_in(|table| &table.pattern));
        let operands = &self.parsed.operands;
        let is_one_word = |arg: &&Arg| !matches!(arg.known, Known::Listed | Known::Nothing);
        let skip = if replaced { 0 } else { self.rule.skip };
        &operands[operands.iter().take(skip).take_while(is_one_word).count()..]
    }
}

impl<'a> Shell<'_, 'a> {
    /// Assesses a program, and gives what it prints.
    pub(super) fn run_program(&mut self, call: &CommandLine<'_>) -> Stream {
        let size = call.args.iter().map(|arg| 64 + arg.text.len()).sum();
        let Some(first) = call.args.first().filter(|_| self.spend_bytes(size)) else {
            return Stream::Unknown;
        };
        if call.args.len() > ARGS_MAX {
            return self.give_up().unwrap_or_default();
        }
        let Some(written) = first.as_exact() else {
            self.analysis.not_understood("which program it runs is only known once it runs");
            return Stream::Unknown;
        };
        let output = self.descend(|shell| match written.rsplit_once('/') {
            None => shell.run_named(written, call),
            Some((folder, name)) if SYSTEM_BINS.contains(&folder) => shell.run_named(name, call),
            Some((_, name)) => {
                shell.run_by_path(name, call);
                Stream::Unknown
            }
        });
        output.unwrap_or_default()
    }

    fn run_named(&mut self, name: &str, call: &CommandLine<'_>) -> Stream {
        let (name, args) = (unversioned(name), &call.args[1..]);
        // Between two folders of this machine, rsync needs nothing outside.
        let is_local = |arg: &Arg| arg.as_text().is_some_and(|text| !text.contains(':'));
        let is_copy = name == "rsync" && args.iter().all(is_local);
        let Some(rule) = self.rule_for(&[name]).filter(|_| !is_copy) else {
            self.run_unknown(name, args, call.cwd);
            self.record_invocation(name, call, Effect::Unknown);
            return Stream::Unknown;
        };
        let (mut run, matched) = self.match_subcommands(name, rule, call);
        self.check_steering(name, &run);
        if let [only] = args
            && !run.is_personal
            && self.prefix.is_empty()
            && !run.parsed.options.iter().any(options::Given::is_listed)
            && matches!(only.as_exact(), Some("--version" | "--help"))
            // A build tool may load the project's code even for these.
            && rule.effect != Effect::Build
        {
            self.analysis.effects.looks_outside |= rule.outside;
            return Stream::Unknown;
        }
        if name == "git" {
            self.check_git(&mut run);
            run.cwd().into_iter().for_each(|repository| self.analysis.read(repository));
        }
        self.apply_options(&mut run);
        // A person's rule may also name what the built-in one takes for operands, as in `make test`.
        let operands = run.parsed.operands.iter().map_while(Arg::as_exact);
        let words =
            Vec::from_iter(matched.iter().map(String::as_str).chain(operands).map(str::to_owned));
        self.apply_operands(&mut run);
        if run.is_personal {
            self.guard_described(name, &mut run, call);
        }
        self.record_effect(&run);
        if name == "git" {
            self.expect_git_uses(&run);
        }
        self.apply_additions(&mut run, &words, args);
        self.record_invocation(name, call, run.effect);
        // Where the rule does not hold, any argument may be a file that it runs, as in `sed -f`.
        if let (Effect::Unknown, Some(cwd)) = (run.effect, run.cwd()) {
            let words = args.iter().filter_map(Arg::as_exact).take(NAMED_FILES_MAX);
            let files = words.filter_map(|word| self.analysis.resolve(&cwd.join(word)).ok());
            let files: Vec<_> = files.map(|file| file.real).collect();
            self.analysis.reads.extend(files);
        }
        match run.effect {
            Effect::None if self.prefix.is_empty() => output::output_of(self.analysis.policy, &run),
            _ => Stream::Unknown,
        }
    }

    /// Records what the rule for these words allows, if it is a built-in one.
    fn allow(&mut self, words: &[String], rule: &ProgramRule) {
        if rule.allow != Allow::default() && table::is_built_in(&borrowed(words)) {
            add_new(&mut self.analysis.allowed, [rule.allow.clone()]);
        }
    }

    fn record_invocation(&mut self, name: &str, call: &CommandLine<'_>, effect: Effect) {
        if effect == Effect::None || self.analysis.effects.invocations.len() >= INVOCATIONS_MAX {
            return;
        }
        let args = call.args[1..].iter().map(|arg| arg.as_text().map(str::to_owned));
        self.analysis.effects.invocations.insert(Invocation {
            words: [Some(name.to_owned())].into_iter().chain(args).collect(),
            cwd: call.cwd.map(Path::to_owned),
            destroys: effect == Effect::Destroy,
        });
    }

    fn rule_for(&self, words: &[&str]) -> Option<&'a ProgramRule> {
        let policy = self.analysis.policy;
        let stand_in =
            || table::UNDESCRIBED.as_ref().filter(|_| table::has_subcommands(policy, words));
        table::find(policy, words).or_else(stand_in)
    }

    /// Follows a program's subcommands as far as there are rules for them, and gives those words too.
    fn match_subcommands<'r>(
        &mut self,
        name: &str,
        rule: &'r ProgramRule,
        call: &CommandLine<'r>,
    ) -> (Run<'r>, Vec<String>)
    where
        'a: 'r,
    {
        let (mut words, mut rules) = (vec![name.to_owned()], vec![rule]);
        let mut run = Run {
            words: String::new(),
            name: String::new(),
            rule,
            args: call.args[1..].to_vec(),
            parsed: Parsed::default(),
            earlier: Parsed::default(),
            scope: String::new(),
            cwd: call.cwd.map(Path::to_owned),
            input: call.input,
            effect: Effect::None,
            cause: None,
            is_classed: false,
            outside: rule.outside,
            only_files: rule.only_files,
            is_personal: false,
        };
        self.allow(&words, rule);
        let mut unmatched = None;
        while table::has_subcommands(self.analysis.policy, &borrowed(&words)) {
            let parsed = options::parse(&rules, &run.args, true);
            let Some(next) = parsed.operands.first().and_then(Arg::as_exact) else { break };
            let Some(child) = self.rule_for(&[&borrowed(&words)[..], &[next]].concat()) else {
                unmatched = Some(next.to_owned());
                break;
            };
            words.push(next.to_owned());
            run.args = parsed.operands[1..].to_vec();
            run.parsed = parsed;
            self.apply_option_values(&mut run);
            run.earlier.options.append(&mut run.parsed.options);
            run.outside |= child.outside;
            run.only_files |= child.only_files;
            self.allow(&words, child);
            rules.retain(|rule| rule.inherit);
            rules.insert(0, child);
        }
        run.rule = rules[0];
        run.is_personal = !table::is_built_in(&borrowed(&words));
        run.only_files &= !run.is_personal || run.rule.only_files;
        if let Some(first) =
            run.args.first_mut().filter(|arg| run.rule.bundles && !arg.text.starts_with('-'))
        {
            first.text.insert(0, '-');
        }
        run.parsed = options::parse(&rules, &run.args, stops_at_operand(run.rule));
        run.words = words.join(" ");
        run.name = run.rule.class.clone().unwrap_or_else(|| words.join("_"));
        // An unknown subcommand gets a class of its own, and the never list can name it.
        if let Some(next) =
            unmatched.filter(|word| run.rule.effect == Effect::Unknown && is_subcommand(word))
        {
            run.name = format!("{}_{next}", words.join("_"));
            run.words = format!("{} {next}", run.words);
        }
        self.record_program(&run.name);
        (1..=words.len()).rev().for_each(|count| self.record_program(&words[..count].join("_")));
        (run, words)
    }

    fn apply_operands(&mut self, run: &mut Run<'_>) {
        let is_passed = run.effect <= Effect::Change && self.has_pass_option(run);
        match run.rule.operands.unwrap_or(Operands::Read) {
            Operands::Text => self.keep_printed(run),
            Operands::Command | Operands::Remove | Operands::Move if is_passed => {}
            _ if is_passed => self.read_files(run, false),
            Operands::Read => self.read_files(run, false),
            Operands::ReadTree => self.read_files(run, true),
            Operands::Write => run.files().iter().for_each(|file| self.write(file, run.cwd())),
            Operands::Create => self.touch_files(run, Change::Create),
            Operands::Remove => self.touch_files(run, Change::Remove),
            Operands::Task | Operands::ScriptName => self.tasks(run, true),
            Operands::Tasks => self.tasks(run, false),
            Operands::Subcommand => {
                self.read_files(run, false);
                self.add_subcommand(run, &run.args.clone());
            }
            Operands::Packages => self.packages(run),
            Operands::ScriptArguments => self.named_script(run),
            Operands::Remote | Operands::Container => self.elsewhere(run),
            Operands::Cloud => self.cloud(run),
            Operands::Query => self.query(run),
            Operands::GithubApi => self.github_api(run),
            Operands::Ps => self.processes(run),
            Operands::Date => self.date(run),
            Operands::Variables => self.variables(run),
            Operands::Clone => self.clone_repository(run),
            Operands::PackageScript => self.package_script(run),
            Operands::Script => self.interpreter(run),
            Operands::Command => self.wrapped(run),
            Operands::Launch => self.launch(run),
            Operands::Sudo => self.sudo(run),
            Operands::Shell => self.shell(run),
            Operands::Env => self.env(run),
            Operands::Xargs => self.xargs(run),
            Operands::Copy | Operands::Move | Operands::Link => self.copy(run),
            Operands::Grep | Operands::Ripgrep => self.search(run),
            Operands::Find => self.find(run),
            Operands::Sed => self.sed(run),
            Operands::Awk => self.awk(run),
            Operands::Curl | Operands::Wget => self.download(run),
            Operands::Checkout => self.checkout(run),
            Operands::Diff => self.patch_unseen(run),
            Operands::Patch => self.apply_patch(run),
        }
    }

    fn touch_files(&mut self, run: &mut Run<'_>, touch: Change) {
        // Git takes a name such as `app/[id]/page.tsx` as it stands, where that is a file.
        let is_file = |file: &Arg| {
            run.cwd().is_some_and(|cwd| self.analysis.disk().exists(&cwd.join(&file.text)))
        };
        let is_pattern = |file: &Arg| {
            file.text.contains(['*', '?'])
                || file.text.starts_with(':')
                || file.text.contains('[') && !is_file(file)
        };
        if run.words.starts_with("git ") && run.files().iter().any(is_pattern) {
            run.raise(Effect::Unknown, "a pattern that git expands itself");
        }
        run.files().iter().for_each(|file| self.touch(file, run.cwd(), touch));
    }

    /// `git apply` and `patch`. The diff is not read, but it must not change under its card.
    fn patch_unseen(&mut self, run: &Run<'_>) {
        self.read_files(run, false);
        let diffs = run.files().iter().filter_map(|file| Some(run.cwd()?.join(file.as_text()?)));
        self.analysis.effects.scripts.extend(diffs);
        let class = format!("shell_run:{}{}", self.class_prefix(Effect::Change), run.name);
        self.changes_unseen(&class, format!("{} changes whatever files its diff names", run.words));
    }

    fn keep_printed(&mut self, run: &Run<'_>) {
        if matches!(&*run.name, "echo" | "printf") {
            self.literals.extend(run.args.iter().map(|arg| arg.text.clone()));
        }
    }
}

/// Whether a program is harmless whatever its arguments are.
fn is_inert(rule: &ProgramRule) -> bool {
    rule.effect == Effect::None
        && rule.operands == Some(Operands::Text)
        && rule.most.is_none()
        && rule.unknown_words.is_empty()
        && !rule.strict
        && options::weighty(&rule.options).iter().all(|list| list.is_empty())
}

fn stops_at_operand(rule: &ProgramRule) -> bool {
    use Operands::{
        Command, Container, Env, Launch, PackageScript, Remote, Script, Shell, Sudo, Xargs,
    };
    matches!(
        rule.operands,
        Some(
            Command
                | Container
                | Env
                | Launch
                | PackageScript
                | Remote
                | Script
                | Shell
                | Sudo
                | Xargs
        )
    )
}

fn borrowed(words: &[String]) -> Vec<&str> {
    words.iter().map(String::as_str).collect()
}
