//! The words that say which of its jobs a script, a task runner or a tool is to do.
//!
//! They join the class, so that a batch on `manage.py check` does not cover `manage.py flush`.

use super::{Run, is_subcommand, is_word};
use crate::policy::pattern::is_listed;
use crate::policy::rule::{Effect, Operands};
use crate::policy::shell::{Arg, Known, Shell, is_name};

const WORDS_MAX: usize = 3;

/// A task or subcommand with one of these in its name is taken at its word.
const DESTROYING: &str = "\
    deploy undeploy redeploy publish unpublish upload push destroy drop dropdb nuke purge prune \
    reset wipe flush flushall flushdb truncate erase teardown downgrade rollback fresh";

/// What follows one of these is the name of a test, a file or a topic.
const LOOKING: &str = "test tests spec e2e check lint grep search find help show list";

/// A class stays in the ledger for good, and a later argument may be a password. So only the first
/// one joins the class whatever it says, and the others if they are among these.
const VERBS: &str = "\
    add apply build check clean create delete dev diff down dump edit exec export generate get \
    import init install kill list load migrate new prod production pull remove restart restore \
    revert rm run save seed send serve set show staging start status stop sync test undo \
    uninstall up update upgrade write zero";

/// These options take no value in any program.
const FLAGS: &str = "-- -v -q -y --verbose --quiet --yes --force --debug --no-* --release";

/// These options turn a check into a rewrite, or the other way round.
const MODES: &str = "\
    --check --diff --dry-run --fix --fix-only --unsafe-fixes --write --apply --in-place \
    --autocorrect --autocorrect-all --update --update-snapshots --updateSnapshot --snapshot-update";

/// Each task runner with the files that it looks for, in order.
const TASK_FILES: &[(&str, &str)] = &[
    ("make", "GNUmakefile makefile Makefile"),
    ("just", "justfile Justfile .justfile"),
    ("task", "Taskfile.yml Taskfile.yaml"),
    ("rake", "Rakefile"),
    ("mise", "mise.toml .mise.toml"),
];

/// What some arguments select.
#[derive(Default)]
pub(super) struct Subcommand<'w> {
    words: Vec<&'w str>,
    /// Whether a word is known to destroy.
    pub(super) destroys: bool,
}

impl<'w> Subcommand<'w> {
    pub(super) fn of(args: &'w [Arg]) -> Self {
        let (mut found, mut may_be_value, mut operands) = (Self::default(), false, 0);
        for arg in args {
            let text = arg.as_text().unwrap_or_default();
            if text.starts_with('-') {
                may_be_value = !text.contains('=') && !is_listed(text, FLAGS);
                continue;
            }
            let is_value = std::mem::take(&mut may_be_value);
            // As in `--profile release`.
            let is_plain = !(text.contains(['.', '/', ' ']) || is_value && text == "release");
            let destroys = is_plain && destroys(text);
            let is_first = operands == 0 && !is_value;
            found.destroys |= destroys;
            if is_subcommand(text) && (is_first || destroys || is_listed(text, VERBS)) {
                found.words.push(text);
            }
            operands += usize::from(!is_value);
            if operands == WORDS_MAX || !is_value && only_looks(text) {
                break;
            }
        }
        found.destroys &= !args.iter().any(|arg| arg.text == "--help");
        found.words.truncate(WORDS_MAX);
        found
    }

    /// The words, each after a `separator`.
    pub(super) fn suffix(&self, separator: char) -> String {
        self.words.iter().map(|word| format!("{separator}{word}")).collect()
    }
}

/// The words of a name such as `db:reset`, `drop_tables` or `dropAll`.
fn parts(name: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for mut rest in name.split(|c: char| !c.is_ascii_alphanumeric()) {
        while !rest.is_empty() {
            let is_hump =
                |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
            let length =
                rest.as_bytes().windows(2).position(is_hump).map_or(rest.len(), |at| at + 1);
            parts.push(&rest[..length]);
            rest = &rest[length..];
        }
    }
    parts
}

fn only_looks(name: &str) -> bool {
    parts(name).first().is_some_and(|first| is_listed(first, LOOKING))
}

/// Whether the name of a task says that it destroys something or leaves the machine.
fn destroys(name: &str) -> bool {
    let parts = parts(name);
    // `test:reset-password` is a test, and `test:db:reset` is not.
    let telling = if only_looks(name) { &parts[parts.len() - 1..] } else { &parts[..] };
    // `build:release` is a build.
    let releases = parts.first() == Some(&"release") && !parts.contains(&"build");
    releases || telling.iter().any(|part| is_listed(part, DESTROYING))
}

/// Whether a script's own name says so.
pub(super) fn script_destroys(file_name: &str, args: &[Arg]) -> bool {
    let is_test = parts(file_name).iter().any(|part| is_listed(part, LOOKING));
    let only_shows = args.iter().any(|arg| matches!(&*arg.text, "--dry-run" | "--help"));
    destroys(file_name) && !is_test && !only_shows
}

/// The options among `args` that make a check or a rewrite, each after a `_`.
pub(super) fn modes(args: &[Arg], own: &str) -> String {
    let is_mode = |name: &&str| MODES.split(' ').chain(own.split(' ')).any(|mode| mode == *name);
    let names = args.iter().filter_map(|arg| arg.text.split('=').next());
    let mut modes: Vec<_> = names.filter(|name| !name.is_empty()).filter(is_mode).collect();
    modes.sort_unstable();
    modes.dedup();
    modes.iter().map(|mode| format!("_{}", mode.trim_start_matches('-'))).collect()
}

impl Shell<'_, '_> {
    /// Adds to a program's class the subcommand that `args` select.
    pub(super) fn add_subcommand(&mut self, run: &mut Run<'_>, args: &[Arg]) {
        let subcommand = Subcommand::of(args);
        run.name.push_str(&subcommand.suffix('_'));
        run.words.push_str(&subcommand.suffix(' '));
        self.record_program(&run.name);
        if subcommand.destroys {
            (run.effect, run.cause) = (Effect::Destroy, None);
        }
    }

    /// The file that defines a runner's tasks is the script that it runs.
    fn note_task_file(&mut self, run: &Run<'_>) {
        let usual =
            TASK_FILES.iter().find(|(runner, _)| *runner == run.name).map(|(_, names)| *names);
        let given = run.parsed.values("-f --file").filter_map(Arg::as_exact);
        let mut names = given.chain(usual.into_iter().flat_map(|names| names.split(' ')));
        let file =
            |name| Some(run.cwd()?.join(name)).filter(|file| self.analysis.disk().is_file(file));
        let file = names.find_map(file);
        self.analysis.effects.scripts.extend(file);
    }

    /// Gives each task a class of its own. With `has_arguments`, there is one task, and what
    /// follows is for it.
    pub(super) fn tasks(&mut self, run: &mut Run<'_>, has_arguments: bool) {
        self.read_files(run, false);
        self.note_task_file(run);
        let (name, words, effect) = (run.name.clone(), run.words.clone(), run.effect);
        let is_count = |arg: &Arg| arg.known == Known::Number || arg.text.parse::<u16>().is_ok();
        let count = if has_arguments { 1 } else { usize::MAX };
        let operands = Vec::from_iter(run.files().iter().take(count).cloned());
        if !self.spend_bytes(operands.len() * run.args.len() * 64) {
            return;
        }
        for operand in operands.iter().filter(|arg| has_arguments || !is_count(arg)) {
            let text = operand.as_exact().unwrap_or_default();
            let setting = text.split_once('=').filter(|(name, _)| is_name(name));
            if let Some((name, value)) = setting.filter(|(_, value)| is_inert_value(value)) {
                self.export(name, &Arg::exact(value), run.cwd());
                continue;
            }
            if is_word(text) {
                (run.name, run.words) = (format!("{name}_{text}"), format!("{words} {text}"));
                self.record_program(&run.name);
                if destroys(text) {
                    (run.effect, run.cause) = (Effect::Destroy, None);
                }
                let rest = run.args.iter().skip_while(|arg| *arg != operand).skip(1);
                let rest = Vec::from_iter(rest.cloned());
                if matches!(run.rule.operands, Some(Operands::PackageScript | Operands::ScriptName))
                {
                    self.follow_script(run, text, &rest);
                }
                if has_arguments && !only_looks(text) {
                    self.add_subcommand(run, &rest);
                }
            } else {
                run.raise(Effect::Unknown, "an operand that is not the name of a task");
            }
            run.is_classed = false;
            self.record_effect(run);
            (run.name, run.words) = (name.clone(), words.clone());
            (run.effect, run.is_classed) = (effect, true);
        }
    }
}

/// A task runner pastes a variable's value into the commands that it runs.
fn is_inert_value(value: &str) -> bool {
    value.chars().all(|c| c.is_ascii_alphanumeric() || "-_:./+,@".contains(c))
}
