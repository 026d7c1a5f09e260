//! Finds the rule for a program: the user's, or else a built-in one.
//!
//! A hook is a new process for each call, so only the built-in rules that a command needs are
//! parsed.

use std::sync::{LazyLock, OnceLock};

use crate::policy::Policy;
use crate::policy::rule::ProgramRule;

/// Every rule starts with this header, and has its `match` on the next line.
const HEADER: &str = "[[program]]\n";

/// The rules for programs that no file of the project can make run code.
const PLAIN_FILES: &[&str] = &[
    include_str!("../rules/files.toml"),
    include_str!("../rules/text.toml"),
    include_str!("../rules/wrappers.toml"),
    include_str!("../rules/git.toml"),
    include_str!("../rules/system.toml"),
    include_str!("../rules/remote.toml"),
    include_str!("../rules/containers.toml"),
];

/// The rules for toolchains. Even for `--version`, a file of the project may choose what runs.
const TOOLCHAIN_FILES: &[&str] = &[
    include_str!("../rules/javascript.toml"),
    include_str!("../rules/python.toml"),
    include_str!("../rules/build.toml"),
    include_str!("../rules/databases.toml"),
    include_str!("../rules/runners.toml"),
];

struct BuiltIn {
    match_line: &'static str,
    text: &'static str,
    is_plain: bool,
    rule: OnceLock<Option<Box<ProgramRule>>>,
}

static BUILT_IN: LazyLock<Vec<BuiltIn>> = LazyLock::new(|| {
    let (finder, mut rules) = (memchr::memmem::Finder::new(HEADER), Vec::new());
    for (index, file) in PLAIN_FILES.iter().chain(TOOLCHAIN_FILES).enumerate() {
        let starts: Vec<_> = finder.find_iter(file.as_bytes()).chain([file.len()]).collect();
        rules.extend(starts.windows(2).map(|pair| {
            let text = &file[pair[0] + HEADER.len()..pair[1]];
            BuiltIn {
                match_line: text.lines().next().unwrap_or_default(),
                text,
                is_plain: index < PLAIN_FILES.len(),
                rule: OnceLock::new(),
            }
        }));
    }
    rules
});

/// What stands in for a program that has rules only for its subcommands.
pub(super) static UNDESCRIBED: LazyLock<Option<ProgramRule>> =
    LazyLock::new(|| toml::from_str("match = []\neffect = 'unknown'").ok());

impl BuiltIn {
    fn names(&self) -> impl Iterator<Item = &'static str> {
        self.match_line.split('"').skip(1).step_by(2)
    }
}

/// How many words `name` has beyond `words`, if it starts with them.
fn words_beyond(name: &str, words: &[&str]) -> Option<usize> {
    let mut own = name.split_whitespace();
    let matches =
        |word: &&str| own.next().is_some_and(|own| own.split('|').any(|choice| choice == *word));
    words.iter().all(matches).then(|| own.count())
}

fn candidates(words: &[&str]) -> impl Iterator<Item = &'static BuiltIn> {
    let last = words.last().copied().unwrap_or_default();
    BUILT_IN.iter().filter(move |rule| rule.match_line.contains(last))
}

/// The user's rule for exactly these words.
pub(super) fn users<'p>(policy: &'p Policy, words: &[&str]) -> Option<&'p ProgramRule> {
    let matches = |name: &String| words_beyond(name, words) == Some(0);
    policy.programs.iter().find(|rule| rule.names.iter().any(matches))
}

/// The rule for exactly these words.
pub(in crate::policy) fn find<'p>(policy: &'p Policy, words: &[&str]) -> Option<&'p ProgramRule> {
    users(policy, words).or_else(|| {
        let matches = |name| words_beyond(name, words) == Some(0);
        let found = candidates(words).find(|rule| rule.names().any(matches))?;
        found.rule.get_or_init(|| toml::from_str(found.text).ok()).as_deref()
    })
}

/// Whether a program is known not to be steered by the project's files.
pub(super) fn is_plain(program: &str) -> bool {
    let words = [program];
    let mut rules = candidates(&words).filter(|rule| rule.is_plain);
    rules.any(|rule| rule.names().any(|name| words_beyond(name, &words).is_some()))
}

/// Whether any rule is for a subcommand of these words.
pub(super) fn has_subcommands(policy: &Policy, words: &[&str]) -> bool {
    let users = policy.programs.iter().flat_map(|rule| &rule.names).map(String::as_str);
    let extends = |name: &str| words_beyond(name, words).is_some_and(|more| more > 0);
    users.into_iter().any(extends) || candidates(words).flat_map(BuiltIn::names).any(extends)
}

#[cfg(test)]
pub(in crate::policy) fn built_in_rules()
-> impl Iterator<Item = Result<ProgramRule, toml::de::Error>> {
    BUILT_IN.iter().map(|rule| toml::from_str(rule.text))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_index_has_every_name_of_every_rule_once() {
        let mut seen = HashSet::new();
        for (indexed, rule) in BUILT_IN.iter().zip(built_in_rules()) {
            assert_eq!(Vec::from_iter(indexed.names()), rule.unwrap().names);
            for name in indexed.names() {
                let spellings = name.split(' ').fold(vec![String::new()], |starts, word| {
                    let longer =
                        |start| word.split('|').map(move |choice| format!("{start} {choice}"));
                    starts.iter().flat_map(longer).collect()
                });
                for spelling in spellings {
                    assert!(seen.insert(spelling.clone()), "{spelling} has two rules");
                }
            }
        }
        assert!(UNDESCRIBED.is_some());
    }
}
