//! The word that a person types to approve. It names what is at stake.

use super::Facts;
use crate::approval::{Request, RequestDetails};

/// What follows one of these is spared, or is a format or a message: it is not at stake.
const ASIDE_OPTIONS: [&str; 10] = [
    "-e",
    "-m",
    "-o",
    "--except",
    "--exclude",
    "--format",
    "--ignore",
    "--keep",
    "--message",
    "--output",
];

/// Words that a hand types without the eye.
const REFLEXES: [&str; 2] = ["yes", "masked"];

fn typable_words(text: &str) -> impl DoubleEndedIterator<Item = String> {
    let is_typable = |word: &&str| {
        (3..=12).contains(&word.len())
            && word.starts_with(|c: char| c.is_ascii_alphabetic())
            && !REFLEXES.iter().any(|reflex| word.eq_ignore_ascii_case(reflex))
    };
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(is_typable).map(str::to_lowercase)
}

/// The word for a path or a name: the start of its last part that has one.
fn word_for(name: &str) -> Option<String> {
    name.rsplit('/').find_map(|part| typable_words(part).next())
}

/// What a command line acts on, the most likely first: its operands, from the last.
pub fn operands<'a>(words: &[&'a str]) -> Vec<&'a str> {
    let is_operand = |(index, word): &(usize, &&str)| {
        let is_aside = index.checked_sub(1).is_some_and(|at| ASIDE_OPTIONS.contains(&words[at]));
        !word.starts_with('-') && !is_aside
    };
    let operands = words.iter().enumerate().filter(is_operand);
    operands.flat_map(|(_, word)| word.split_whitespace()).rev().collect()
}

/// A short word in lower case, from the request alone: the file's name where there is one, else
/// the command's last operand, else the recipient.
pub(in crate::approval) fn confirm_word(request: &Request, details: &RequestDetails) -> String {
    let from_paths =
        details.targets.iter().find_map(|target| word_for(&target.real.to_string_lossy()));
    let from_command = || {
        // A statement ends with a keyword as often as with a name.
        let command =
            details.command().filter(|_| request.effect_class.name.verb() != "db_destroy")?;
        operands(&Vec::from_iter(command.split_whitespace())).into_iter().find_map(word_for)
    };
    let class = request.effect_class.key();
    // The tool of a held effect is myclaw's own, and says nothing.
    let tool = if request.found.held_by.is_some() { "" } else { &request.tool_name };
    let names = [class.scope(), tool, class.verb()];
    from_paths
        .or_else(from_command)
        .or_else(|| names.into_iter().find_map(|name| typable_words(name).next_back()))
        .unwrap_or_else(|| request.request_id.short())
}

impl Facts {
    /// A better word than the request alone gives, if one was found.
    pub fn confirm_word(&self) -> Option<String> {
        self.at_stake.iter().find_map(|name| word_for(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_word_is_never_an_option_or_what_the_command_spares() {
        for (command, word) in [
            ("git clean -fdx -e .venv", "clean"),
            ("kubectl delete namespace prod -o json", "prod"),
            ("docker rm -f web", "web"),
            ("aws s3 rm s3://bucket/photos/ --recursive", "photos"),
            ("terraform destroy -auto-approve", "destroy"),
        ] {
            let words: Vec<_> = command.split(' ').collect();
            assert_eq!(operands(&words).into_iter().find_map(word_for).unwrap(), word);
        }
    }
}
