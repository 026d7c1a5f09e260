//! `awk`, whose programs can write files and run commands.

use super::Run;
use crate::policy::rule::Effect;
use crate::policy::shell::Shell;

const PROGRAM_BYTES_MAX: usize = 4096;

/// These run commands, open other files, or show the environment. `@` calls a function by its name.
const WAYS_OUT: &[&str] =
    &["system", "getline", "ARGV", "ENVIRON", "SYMTAB", "extension", "@", "\\\n"];

impl Shell<'_, '_> {
    pub(super) fn awk(&mut self, run: &mut Run<'_>) {
        let program = run.parsed.operands.first().and_then(|program| program.as_exact());
        if !program.is_some_and(only_prints) {
            run.raise(Effect::Unknown, "a program that may write files or run commands");
        }
        if run.files().iter().any(|file| file.text.starts_with("/inet")) {
            run.raise(Effect::Destroy, "a network address for a file");
        }
        self.read_files(run, false);
    }
}

/// Output is redirected only by a `>` or `|` in a `print` statement.
fn only_prints(program: &str) -> bool {
    if program.len() > PROGRAM_BYTES_MAX || WAYS_OUT.iter().any(|word| program.contains(word)) {
        return false;
    }
    let redirects = |text: &str| text.replace("||", "").replace(">=", "").contains(['>', '|']);
    match without_strings(program) {
        // A statement cannot go on past a `;` or a `}`, unless a regular expression holds it.
        Some(code) => code.match_indices("print").all(|(at, _)| {
            let statement = code[at..].split([';', '}']).next().unwrap_or_default();
            !redirects(if statement.contains('/') { &code[at..] } else { statement })
        }),
        None => program.split_once("print").is_none_or(|(_, after)| !redirects(after)),
    }
}

/// The program with its strings emptied. `None` where a quote might be part of a comment or of a
/// regular expression, which only a full parser can tell from a division.
fn without_strings(program: &str) -> Option<String> {
    let (mut code, mut characters) = (String::new(), program.chars());
    while let Some(c) = characters.next() {
        match c {
            '#' => return None,
            '"' if code.contains('/') && characters.as_str().contains('/') => return None,
            '"' => loop {
                match characters.next()? {
                    '\\' => drop(characters.next()?),
                    '"' => break code.push_str("\"\""),
                    _ => {}
                }
            },
            _ => code.push(c),
        }
    }
    Some(code)
}
