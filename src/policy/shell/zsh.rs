//! What zsh reads otherwise than bash, where the text is the same.
//!
//! Zsh takes text for arithmetic wherever it wants a number, and `a[$(...)]` then runs a command.

use super::{Arg, Known, Shell};
use crate::policy::pattern::is_listed;

/// Its own variables that hold numbers.
const NUMBERS: &str = "\
    COLUMNS LINES SHLVL ERRNO FUNCNEST KEYTIMEOUT LISTMAX LOGCHECK DIRSTACKSIZE SAVEHIST PERIOD \
    BAUD GID EGID TTYIDLE REPORT* TRY_BLOCK_* ZLE_*";

/// Its own tables, which say what a command's name means.
const TABLES: &[&str] = &[
    "aliases",
    "galiases",
    "saliases",
    "commands",
    "functions",
    "options",
    "nameddirs",
    "argv",
    "mapfile",
    "dirstack",
    "USERNAME",
];

impl Shell<'_, '_> {
    /// Whether zsh, if it is the shell, may take an argument of this builtin for arithmetic.
    pub(super) fn zsh_evaluates(&self, builtin: &str, args: &[Arg]) -> bool {
        let after = |option: &'static str| {
            args.windows(2).filter(move |pair| pair[0].text == option).map(|pair| &pair[1])
        };
        self.dialect.may_be_zsh()
            && match builtin {
                "exit" | "return" | "break" | "continue" => !args.iter().all(Arg::is_number),
                "test" | "[" => !after("-t").all(|arg| arg.is_number() || arg.text == "]"),
                // `-n` and `-p` take no value there, so what follows names a variable.
                "read" => {
                    !after("-t").chain(after("-n")).all(Arg::is_number) || after("-p").count() > 0
                }
                "printf" => args.split_first().is_some_and(|(format, values)| {
                    let wanted = numbers_wanted(&format.text);
                    let wanted = wanted.iter().cycle();
                    let are_placed = values
                        .iter()
                        .all(|value| !matches!(value.known, Known::Listed | Known::Nothing));
                    values
                        .iter()
                        .zip(wanted.clone())
                        .any(|(value, wanted)| *wanted && !value.is_number())
                        || !are_placed && wanted.take(format.text.len()).any(|wanted| *wanted)
                }),
                _ => false,
            }
    }

    /// Checks that zsh, if it is the shell, only stores the value.
    pub(super) fn check_zsh_assignment(&mut self, name: &str, value: &Arg) {
        let is_numeric = name == name.to_ascii_uppercase() && is_listed(name, NUMBERS)
            || self.counters.iter().any(|counter| counter == name);
        let is_table = TABLES.contains(&name.trim_start_matches("dis_"));
        if self.dialect.may_be_zsh() && (is_table || is_numeric && !value.is_number()) {
            self.analysis.not_understood(format!("zsh may run code when {name} is set"));
        }
    }
}

/// For each argument that a format of `printf` takes in turn, whether it may be taken for a number.
fn numbers_wanted(format: &str) -> Vec<bool> {
    let plain = format.replace("%%", "");
    let conversions = plain.split('%').skip(1).map(|after| {
        let end = after.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(after.len());
        (&after[..end], after[end..].starts_with(['s', 'b', 'q', 'c']))
    });
    let conversions: Vec<_> = conversions.collect();
    // A width from an argument, a numbered argument or an escape puts the others out of step.
    match conversions.iter().any(|(flags, _)| flags.contains(['*', '$', '\\'])) {
        true => vec![true],
        false => conversions.iter().map(|(_, is_text)| !is_text).collect(),
    }
}
