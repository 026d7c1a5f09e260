//! Follows one simple command: its assignments, redirections and words.

use brush_parser::ast::{
    self, CommandPrefixOrSuffixItem as Item, IoFileRedirectKind as Kind, IoFileRedirectTarget,
};

use super::syntax::{Piece, Script, Word, is_name};
use super::value::Outcome;
use super::{Arg, Known, Shell, State, Stream};
use crate::policy::effects::Weight;
use crate::policy::program::CommandLine;

/// The builtins whose `NAME=value` arguments are expanded as assignments are.
const DECLARING: &[&str] = &["export", "local", "declare", "readonly", "typeset"];

/// What a command's redirections do to its input and output.
#[derive(Default)]
pub(super) struct Redirected {
    input: Option<Stream>,
    /// What it prints goes elsewhere, or is mixed with its errors.
    diverts: bool,
    /// It reads a file, which may be missing.
    may_fail: bool,
}

impl Shell<'_, '_> {
    pub(super) fn simple(
        &mut self,
        script: &Script,
        command: &ast::SimpleCommand,
        mut state: State,
        input: Stream,
    ) -> Outcome {
        let before = command.prefix.iter().flat_map(|prefix| &prefix.0);
        let after = command.suffix.iter().flat_map(|suffix| &suffix.0);
        let name = command.word_or_name.as_ref().and_then(|name| script.word(name));
        let declares = name.and_then(Word::bare).is_some_and(|name| DECLARING.contains(&name));
        let mut args = name.map(|name| self.expand(name, &mut state)).unwrap_or_default();
        for word in after.clone().filter_map(|item| self.word_of(script, item)).collect::<Vec<_>>()
        {
            if matches!(name.and_then(Word::bare), Some("echo" | "printf")) {
                self.keep_literals(word, &state);
            }
            match declares && word.assigned_name().is_some() {
                true => args.push(self.expand_whole(word, &mut state)),
                false => args.extend(self.expand(word, &mut state)),
            }
        }
        let mut assigned = state.clone();
        for item in before.clone() {
            match item {
                Item::AssignmentWord(
                    array @ ast::Assignment { value: ast::AssignmentValue::Array(_), .. },
                    _,
                ) => {
                    self.array(&Vec::from_iter(script.words_in(&array.loc)), &mut assigned);
                }
                _ => self
                    .word_of(script, item)
                    .into_iter()
                    .for_each(|word| self.assignment(word, &args, &mut assigned)),
            }
        }
        if args.is_empty() {
            state = assigned;
        }
        let (mut redirected, mut skipped) = (Redirected::default(), None);
        for item in before.chain(after) {
            if let Item::IoRedirect(redirection) = item {
                self.redirect(script, redirection, &mut state, &mut redirected);
                // Where a redirection fails, the command does not run.
                skipped = Some(state.clone());
            }
        }
        let input = redirected.input.unwrap_or(input);
        let mut outcome = self.run_args(&args, state, &input);
        skipped.into_iter().for_each(|state| outcome.failed.add(state));
        if redirected.diverts || redirected.may_fail {
            outcome.output = Stream::Unknown;
        }
        outcome
    }

    /// Assesses a builtin or a program, with its arguments expanded.
    pub(in crate::policy) fn run_args(
        &mut self,
        args: &[Arg],
        state: State,
        input: &Stream,
    ) -> Outcome {
        self.builtin(args, &state).unwrap_or_else(|| {
            let call = CommandLine { args, cwd: state.cwd.as_deref(), input };
            Outcome { output: self.run_program(&call), ..Outcome::either(state) }
        })
    }

    /// Assesses `NAME=(...)`, whose elements are then unknown.
    fn array(&mut self, words: &[&Word], state: &mut State) {
        let Some((first, elements)) = words.split_first() else { return };
        for element in elements {
            self.expand(element, state);
        }
        // A subscript is arithmetic.
        let has_subscript = |word: &&Word| matches!(word.0.first(), Some(Piece::Text { text, .. }) if text.starts_with('['));
        match first
            .bare()
            .and_then(|text| text.strip_suffix('='))
            .map(|name| name.trim_end_matches('+'))
        {
            Some(name) if is_name(name) && !elements.iter().any(has_subscript) => {
                self.assign(name, Arg::unknown(Known::Nothing), state);
            }
            _ => self.analysis.not_understood("it has an array that is not followed"),
        }
    }

    fn word_of<'s>(&mut self, script: &'s Script, item: &Item) -> Option<&'s Word> {
        let word = match item {
            Item::IoRedirect(_) => return None,
            Item::Word(word) => script.word(word),
            Item::AssignmentWord(assignment, word) => match assignment.value {
                ast::AssignmentValue::Scalar(_) => script.word(word),
                ast::AssignmentValue::Array(_) => None,
            },
            Item::ProcessSubstitution(..) => None,
        };
        if word.is_none() {
            self.analysis.not_understood("it has an array or other syntax that is not followed");
        }
        word
    }

    /// Assesses a `NAME=value` that stands alone, or before the command `args`.
    fn assignment(&mut self, word: &Word, args: &[Arg], state: &mut State) {
        let name = word.assigned_name().unwrap_or_default();
        let mut value = self.expand_whole(word, state);
        value.text = value.text.split_once('=').map_or("", |(_, value)| value).to_owned();
        // Before `:` and a few other builtins, an assignment may outlast the command.
        let program = args.first().and_then(Arg::as_exact);
        if name.ends_with('+') {
            value = Arg::unknown(Known::Start);
        }
        let name = name.trim_end_matches('+');
        match program {
            _ if args.is_empty() => self.assign(name, value, state),
            Some("read") if name == "IFS" => {}
            Some(
                ":" | "export" | "set" | "shift" | "unset" | "readonly" | "exec" | "break"
                | "continue",
            ) => {
                self.analysis.not_understood("it has an assignment that shells treat differently");
            }
            _ => {
                self.export(name, &value, state.cwd.as_deref());
                state.variables.insert(name.to_owned(), value);
            }
        }
    }

    pub(super) fn redirect(
        &mut self,
        script: &Script,
        redirection: &ast::IoRedirect,
        state: &mut State,
        redirected: &mut Redirected,
    ) {
        let (descriptor, kind, node) = match redirection {
            ast::IoRedirect::HereDocument(descriptor, ast::IoHereDocument { doc: node, .. })
            | ast::IoRedirect::HereString(descriptor, node) => {
                let text = script.word(node).map(|word| self.here_text(word, state));
                match descriptor.unwrap_or(0) {
                    0 => redirected.input = Some(text.unwrap_or_default()),
                    _ => redirected.diverts = true,
                }
                return;
            }
            ast::IoRedirect::OutputAndError(node, _) => (None, &Kind::Write, Some(node)),
            ast::IoRedirect::File(descriptor, kind, target) => match target {
                IoFileRedirectTarget::Filename(node) | IoFileRedirectTarget::Duplicate(node) => {
                    (*descriptor, kind, Some(node))
                }
                // The grammar's spelling of `|&`.
                IoFileRedirectTarget::Fd(_) => return redirected.diverts = true,
                IoFileRedirectTarget::ProcessSubstitution(..) => (*descriptor, kind, None),
            },
        };
        let is_input = matches!(kind, Kind::Read | Kind::ReadAndWrite | Kind::DuplicateInput);
        let descriptor = descriptor.unwrap_or(i32::from(!is_input));
        let Some(word) = node.and_then(|node| script.word(node)) else {
            return self.analysis.not_understood("it has a redirection that is not understood");
        };
        if let ([Piece::Process(inner)], Kind::Read, 0) = (word.0.as_slice(), kind, descriptor) {
            return redirected.input = Some(self.substitute(inner, state));
        }
        let files = self.expand(word, state);
        // In zsh, `>!` is an operator and `<1-9>` is a glob.
        let is_zsh_syntax = |file: &Arg| match is_input {
            true => {
                file.text.contains('-') && file.text.chars().all(|c| c == '-' || c.is_ascii_digit())
            }
            false => file.text.starts_with('!'),
        };
        if self.dialect.may_be_zsh() && files.iter().any(is_zsh_syntax) {
            self.analysis.not_understood("it has a redirection that zsh reads otherwise");
        }
        // A file that is open for reading can be opened again for writing, as `/dev/stdout`.
        if is_input && descriptor != 0 || files.len() != 1 {
            self.analysis.not_understood("it has a redirection that is not understood");
        }
        files.iter().for_each(|file| self.open(file, kind, state));
        match descriptor {
            0 => (redirected.input, redirected.may_fail) = (Some(Stream::Unknown), true),
            2 if files.iter().all(|file| file.as_exact() == Some("/dev/null")) => {}
            _ => redirected.diverts = true,
        }
    }

    fn open(&mut self, file: &Arg, kind: &Kind, state: &State) {
        let cwd = state.cwd.as_deref();
        if file.text.starts_with("/dev/tcp/") || file.text.starts_with("/dev/udp/") {
            let why = "it opens a network connection";
            return self.analysis.effect("shell_run:network", Weight::DESTRUCTIVE, why);
        }
        match kind {
            Kind::DuplicateOutput if matches!(file.as_exact(), Some("1" | "2" | "-")) => {}
            Kind::DuplicateInput if file.as_exact() == Some("-") => {}
            // Bash expands the word of `>&word` twice.
            Kind::DuplicateInput | Kind::DuplicateOutput => {
                self.analysis.not_understood("it uses a file descriptor that is not followed");
            }
            Kind::Read => self.read(file, cwd),
            Kind::ReadAndWrite => {
                self.read(file, cwd);
                self.write(file, cwd);
            }
            Kind::Write | Kind::Append | Kind::Clobber => self.write(file, cwd),
        }
    }

    fn here_text(&mut self, word: &Word, state: &mut State) -> Stream {
        self.keep_literals(word, state);
        let text = self.expand_whole(word, state);
        text.as_exact().map_or(Stream::Unknown, |text| Stream::Text(text.into()))
    }

    /// `[[ ]]` runs nothing, but takes the operands of `-eq` and `-v` for arithmetic, which can.
    pub(super) fn extended_test(&mut self, words: &[&Word], state: &mut State) {
        let values: Vec<_> = words.iter().map(|word| self.expand_whole(word, state)).collect();
        for (index, word) in words.iter().enumerate() {
            let is_safe = match word.bare() {
                Some("-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge") => {
                    [index.wrapping_sub(1), index + 1]
                        .iter()
                        .all(|index| values.get(*index).is_some_and(Arg::is_number))
                }
                Some("-v" | "-R") => false,
                Some("-t") => !self.zsh_evaluates("test", &values[index..]),
                Some("]]") => index + 1 == words.len(),
                _ => true,
            };
            if !is_safe {
                self.analysis.not_understood("it does arithmetic on text, which can run commands");
            }
        }
    }
}
