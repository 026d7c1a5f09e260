//! Works out what shell text does, by following it as the shell would without running any of it.
//!
//! Every command in the text is assessed, in every state that the shell can reach it in, whether or
//! not it would run.

mod braces;
mod builtin;
mod expand;
mod flow;
mod glob;
mod lexer;
mod secrets;
mod simple;
mod syntax;
mod value;
mod variables;
mod withhold;
mod zsh;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub(super) use self::glob::compile as compile_wildcards;
pub(super) use builtin::is_builtin;
pub(super) use syntax::is_name;
pub(super) use value::{Arg, Known, State, Stream};

use super::analysis::Analysis;
use super::effects::{NOT_UNDERSTOOD, Weight};
use super::resolve::tidy;
use super::{Context, Dialect, Policy};
use crate::approval::Change;
use value::States;
use withhold::Trail;

const STEPS_MAX: usize = 20_000;
const DEPTH_MAX: usize = 24;
const EXPANDED_BYTES_MAX: usize = 16 << 20;

/// Names that lead to a command's own input and output, or nowhere.
#[rustfmt::skip]
const HARMLESS_DEVICES: &[&str] = &[
    "/dev/null", "/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2",
];

const KEYWORDS: &[&str] = &["{", "!", "if", "then", "elif", "else", "while", "until", "do"];

/// What a process substitution is given as.
pub(super) const PIPE: &str = "/dev/fd/63";

pub(super) fn assess_text(analysis: &mut Analysis<'_>, text: &str) {
    analysis.find_lookups(text);
    assess(analysis, &[text], |shell, sources, state| {
        shell.run_text(sources[0], shell.analysis.context.shell, state)
    });
}

pub(super) fn assess_argv(analysis: &mut Analysis<'_>, argv: &[String]) {
    if argv.is_empty() {
        analysis.not_understood("it names no program");
    }
    argv.iter().for_each(|word| analysis.find_lookups(word));
    assess(analysis, &Vec::from_iter(argv.iter().map(String::as_str)), |shell, sources, state| {
        let args: Vec<_> = sources.iter().copied().map(Arg::exact).collect();
        shell.withholding(false, |shell| shell.run_args(&args, state, &Stream::Unknown));
    });
}

fn assess(
    analysis: &mut Analysis<'_>,
    sources: &[&str],
    run: fn(&mut Shell<'_, '_>, &[&str], State),
) {
    let follow = |analysis: &mut Analysis<'_>, sources: &[&str]| {
        analysis.effects.is_command = true;
        let mut shell = Shell::new(analysis);
        let state = shell.initial_state();
        run(&mut shell, sources, state);
        Trail { steps_left: shell.steps_left, ..shell.trail }
    };
    let trail = follow(analysis, sources);
    analysis.effects.withheld = withhold::withheld(analysis, &trail, sources, follow);
    let mentions_gate = |source: &&str| analysis.policy.forbidden.mentions_gate(source);
    if analysis.effects.is_irreversible() && sources.iter().any(mentions_gate) {
        analysis.touches_gate();
    }
}

/// One analysis of shell text in progress.
pub(super) struct Shell<'f, 'a> {
    pub(super) analysis: &'f mut Analysis<'a>,
    /// What the classes of the programs start with, such as `sudo_`. Under one, every program has
    /// a class.
    pub(super) prefix: String,
    /// Whether `sudo` or its like runs the current program.
    pub(super) as_other_user: bool,
    /// The variables that arithmetic has set, which zsh then keeps as numbers.
    counters: Vec<String>,
    /// The names of the links that the text has made or moved so far. The disk cannot yet say
    /// where a path through one leads.
    pub(super) new_links: Vec<OsString>,
    /// The folders that the text has copied or moved into place so far, which may hold links.
    pub(super) new_folders: Vec<PathBuf>,
    /// Literal text that the current pipeline prints or edits in.
    pub(super) literals: Vec<String>,
    /// Whether a shell that is started from here on has the user's `HOME`.
    pub(super) keeps_home: bool,
    trail: Trail,
    dialect: Dialect,
    /// The states in which `break` or `continue` was reached.
    jumps: States,
    steps_left: usize,
    bytes_left: usize,
    depth: usize,
}

impl<'f, 'a> Shell<'f, 'a> {
    fn new(analysis: &'f mut Analysis<'a>) -> Self {
        Self {
            analysis,
            prefix: String::new(),
            as_other_user: false,
            counters: Vec::new(),
            new_links: Vec::new(),
            new_folders: Vec::new(),
            literals: Vec::new(),
            keeps_home: true,
            trail: Trail::default(),
            dialect: Dialect::Bash,
            jumps: States::default(),
            steps_left: STEPS_MAX,
            bytes_left: EXPANDED_BYTES_MAX,
            depth: 0,
        }
    }

    fn initial_state(&self) -> State {
        let cwd = &self.analysis.context.cwd;
        let cwd = match cwd.components().any(|part| part == std::path::Component::ParentDir) {
            true => self.analysis.resolve(cwd).map(|resolved| resolved.real).ok(),
            false => Some(cwd.clone()),
        };
        State { cwd: cwd.filter(|cwd| cwd.is_absolute()), ..State::default() }
    }

    /// Assesses text that a shell of its own reads.
    pub(super) fn run_text(&mut self, text: &str, dialect: Dialect, state: State) {
        if !self.spend_bytes(text.len()) {
            return;
        }
        match lexer::parse(text, dialect) {
            Ok(script) => {
                let outer = std::mem::replace(&mut self.dialect, dialect);
                self.subshell(&script, &state);
                self.dialect = outer;
            }
            Err(why) => {
                self.analysis.not_understood(format!("it {why}"));
                self.skim(text, &state);
            }
        }
    }

    /// Assesses the bits of text that was not parsed, so that adding something obscure to a command
    /// neither gets it past the never list nor lowers its risk. A bit may be mere quoted text, so
    /// nothing else is taken from them.
    pub(super) fn skim(&mut self, text: &str, state: &State) {
        let mut skimmed = self.apart(self.analysis.policy, self.analysis.context, |shell| {
            for bit in text.split([';', '&', '|', '\n', '(', ')', '`']) {
                let words = bit.split_whitespace().skip_while(|word| KEYWORDS.contains(word));
                let bit = Vec::from_iter(words).join(" ");
                if !shell.spend_bytes(4096 + bit.len() * 16) {
                    break;
                }
                let parse = |text: &str| lexer::parse(text, Dialect::Bash);
                if let Ok(script) = parse(&bit).or_else(|_| parse(&bit.replace(['"', '\''], ""))) {
                    shell.descend(|shell| shell.subshell(&script, state));
                }
            }
        });
        for (path, read) in std::mem::take(&mut skimmed.kernel_reads) {
            skimmed.settle_read(&path, read, false);
        }
        self.analysis.take_warnings(skimmed);
    }

    /// Assesses something within this judgement's bounds, and gives its findings apart.
    pub(super) fn apart<'p>(
        &mut self,
        policy: &'p Policy,
        context: &'p Context,
        step: impl FnOnce(&mut Shell<'_, 'p>),
    ) -> Analysis<'p> {
        let mut found = Analysis::new(policy, context);
        (found.entries_left, found.effects.is_command) = (self.analysis.entries_left, true);
        let (steps_left, bytes_left, depth) = (self.steps_left, self.bytes_left, self.depth + 1);
        let mut shell = Shell { steps_left, bytes_left, depth, ..Shell::new(&mut found) };
        step(&mut shell);
        (self.steps_left, self.bytes_left) = (shell.steps_left, shell.bytes_left);
        self.analysis.entries_left = found.entries_left;
        found
    }

    /// Takes one more step, one level down, unless a bound has been reached.
    pub(super) fn descend<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth >= DEPTH_MAX || self.steps_left == 0 {
            return self.give_up();
        }
        self.steps_left -= 1;
        self.depth += 1;
        let result = step(self);
        self.depth -= 1;
        Some(result)
    }

    /// Accounts for text that expansion makes or copies. False once there has been too much.
    pub(super) fn spend_bytes(&mut self, count: usize) -> bool {
        self.bytes_left = self.bytes_left.saturating_sub(count);
        if self.bytes_left == 0 {
            self.steps_left = 0;
            self.give_up::<()>();
        }
        self.bytes_left > 0
    }

    /// The rest is unseen, and may be as bad as anything.
    pub(super) fn give_up<T>(&mut self) -> Option<T> {
        self.analysis.not_understood(format!("it {}", syntax::TOO_COMPLEX));
        self.analysis.raise_risk();
        self.analysis.gave_up = true;
        None
    }

    /// The absolute path that an argument names. Where that is unknown, the text is not understood.
    pub(super) fn path(&mut self, arg: &Arg, cwd: Option<&Path>) -> Option<PathBuf> {
        // Resolving a path costs about as much as copying this much text.
        if !self.spend_bytes(256 + arg.text.len() * 16 + arg.text.matches('/').count() * 256) {
            return None;
        }
        let path = match (arg.as_text(), cwd) {
            (Some(""), _) => return None,
            (Some(text), _) if text.starts_with('/') => Ok(PathBuf::from(text)),
            (Some(text), Some(cwd)) => Ok(cwd.join(
                text.strip_prefix("./").filter(|rest| !rest.starts_with('/')).unwrap_or(text),
            )),
            (Some(_), None) => Err("it works in a folder that is only known once it runs"),
            (None, _) => Err("it names a file that is only known once it runs"),
        };
        let path = path.map_err(|why| self.analysis.not_understood(why)).ok()?;
        if path.iter().any(|name| self.new_links.iter().any(|link| link == name)) {
            self.analysis.not_understood("it uses a link that it has only just made or moved");
        }
        Some(path)
    }

    /// Records that the file that an argument names is read.
    pub(super) fn read(&mut self, arg: &Arg, cwd: Option<&Path>) {
        let is_stream = |text: &str| matches!(text, "-" | "/dev/stdin" | PIPE);
        if matches!(arg.known, Known::Number | Known::Word) || arg.as_text().is_some_and(is_stream)
        {
            return;
        }
        if let Some(path) = self.path(arg, cwd) {
            self.analysis.read(&path);
        }
    }

    /// Records that output goes to the file that an argument names.
    pub(super) fn write(&mut self, arg: &Arg, cwd: Option<&Path>) {
        if !arg.as_text().is_some_and(|text| HARMLESS_DEVICES.contains(&text) || text == PIPE) {
            self.touch(arg, cwd, Change::Write);
        }
    }

    /// Records a change to the path that an argument names.
    pub(super) fn touch(&mut self, arg: &Arg, cwd: Option<&Path>, touch: Change) {
        match self.path(arg, cwd) {
            Some(path) => {
                let folder = tidy(&path).parent().map(Path::to_owned).unwrap_or_default();
                if self.new_folders.iter().any(|new| folder.starts_with(new)) {
                    let why = "it changes a folder that it has only just copied or moved";
                    self.changes_unseen(NOT_UNDERSTOOD, why.to_owned());
                }
                self.analysis.touch(path, touch);
            }
            None if arg.as_text() == Some("") => {
                self.analysis.not_understood("it names an empty path")
            }
            // A deletion of who knows what has no copy.
            None if touch == Change::Remove => self.analysis.effects.high_risk_unconfined = true,
            None => {}
        }
    }

    /// Records a change to files that cannot be named beforehand. It runs no code of the agent's, so
    /// it takes no extra reach away from the rest of the command.
    pub(super) fn changes_unseen(&mut self, class: &str, why: String) {
        let was_opaque = self.analysis.effects.is_opaque;
        self.analysis.local_effect(class, Weight::UNKNOWN, why);
        self.analysis.effects.is_opaque = was_opaque;
    }

    /// Whether the text has so far made, or may have made, a folder at `path`.
    pub(super) fn has_made_folder(&self, path: &Path) -> bool {
        let path = tidy(path);
        self.analysis
            .effects
            .targets
            .keys()
            .any(|target| target.change == Change::Create && tidy(&target.path).starts_with(&path))
    }

    /// Whether `path` is a folder now, and nothing in the text so far can have changed that.
    pub(super) fn is_surely_folder(&self, path: &Path) -> bool {
        let Ok(folder) = self.analysis.resolve(path) else { return false };
        // `make clean` may remove any folder but the project itself.
        if !self.analysis.effects.files_only && !self.analysis.project.starts_with(&folder.real) {
            return false;
        }
        let disturbed = self.analysis.effects.targets.iter().any(|(target, resolved)| {
            target.change != Change::Create
                && (folder.real.starts_with(&resolved.location) || path.starts_with(&target.path))
        });
        // Only a folder that can be entered has a `.` that can be seen.
        !disturbed && self.analysis.disk().is_folder(&path.join("."))
    }
}
