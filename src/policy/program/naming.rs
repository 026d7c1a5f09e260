//! The names under which a program enters classes and the never list.

use std::path::Path;

use super::subcommand::Subcommand;
use crate::policy::effects::Weight;
use crate::policy::rule::Effect;
use crate::policy::shell::{Arg, Shell};
use crate::text::mask;

const SUBCOMMAND_BYTES_MAX: usize = 24;
const NAME_BYTES_MAX: usize = 200;

impl Shell<'_, '_> {
    pub(super) fn run_unknown(&mut self, name: &str, args: &[Arg], cwd: Option<&Path>) {
        let name = &*mask(&name[..name.floor_char_boundary(NAME_BYTES_MAX)]);
        self.record_names(name, args);
        let class = format!("shell_run:{}{name}", self.class_prefix(Effect::Unknown));
        self.analysis.unknown_program(&class, name);
        let subcommand = Subcommand::of(args);
        if subcommand.destroys {
            let why = format!("by its name, {name}{} cannot be taken back", subcommand.suffix(' '));
            self.analysis.effect(class, Weight::DESTRUCTIVE, why);
        }
        self.check_mentions(args.iter(), cwd, Effect::Unknown);
    }

    /// Records a program that has no rule, with what may be its subcommand.
    pub(super) fn record_names(&mut self, name: &str, args: &[Arg]) {
        self.record_program(name);
        let mut words = args.iter().map(|arg| &arg.text).filter(|text| !text.starts_with('-'));
        if let Some(word) = words.next().filter(|word| is_subcommand(word)) {
            self.record_program(&format!("{name}_{word}"));
        }
    }

    /// What a class starts with. A tool that runs the project's code is the same tool however it
    /// is launched. Any other program may be the project's own copy, and so is not the same.
    pub(super) fn class_prefix(&self, effect: Effect) -> String {
        match (effect >= Effect::Build, self.as_other_user) {
            (true, true) => "sudo_".to_owned(),
            (true, false) => String::new(),
            (false, _) => self.prefix.clone(),
        }
    }

    pub(super) fn record_program(&mut self, name: &str) {
        for prefix in [&*self.prefix, ""] {
            self.analysis
                .effects
                .programs
                .insert(format!("shell_run:{prefix}{name}").as_str().into());
        }
    }
}

/// `python3.12` is `python`, and `gcc-13` is `gcc`.
pub(super) fn unversioned(name: &str) -> &str {
    let bare =
        name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').trim_end_matches('-');
    let is_versioned =
        matches!(bare, "python" | "pip" | "pypy" | "gcc" | "g++" | "clang" | "clang++");
    if is_versioned { bare } else { name }
}

/// Whether text is short and plain enough to be part of a class. A class stays in the ledger for
/// good, so nothing that looks like a secret is.
pub(in crate::policy) fn is_word(text: &str) -> bool {
    (1..=NAME_BYTES_MAX).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_:./+".contains(c))
        && mask(text) == text
}

/// Whether an operand that no rule knows looks like a subcommand, and not like data.
pub(super) fn is_subcommand(text: &str) -> bool {
    text.len() <= SUBCOMMAND_BYTES_MAX
        && (text == "e2e" || text.chars().all(|c| c.is_ascii_lowercase() || "-_:".contains(c)))
        && is_word(text)
}
