//! Finds the rule for a program: a built-in one, or else the person's.
//!
//! A hook is a new process for each call, so only the built-in rules that a command needs are
//! parsed.

use std::sync::{LazyLock, OnceLock};

use super::unversioned;
use crate::policy::Policy;
use crate::policy::rule::{Effect, Operands, ProgramRule};
use crate::policy::shell::is_builtin;

/// Every rule starts with this header, and has its `match` on the next line.
const HEADER: &str = "[[program]]\n";

/// The rules for programs that no file of the project can make run code.
const PLAIN_FILES: &[&str] = &[
    include_str!("../rules/files.toml"),
    include_str!("../rules/text.toml"),
    include_str!("../rules/wrappers.toml"),
    include_str!("../rules/system.toml"),
    include_str!("../rules/remote.toml"),
    include_str!("../rules/containers.toml"),
];

/// The rules for git and toolchains. Whatever they are asked, the project's files may steer them.
const STEERED_FILES: &[&str] = &[
    include_str!("../rules/git.toml"),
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
    for (index, file) in PLAIN_FILES.iter().chain(STEERED_FILES).enumerate() {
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

fn built_in(words: &[&str]) -> Option<&'static ProgramRule> {
    let matches = |name| words_beyond(name, words) == Some(0);
    let found = candidates(words).find(|rule| rule.names().any(matches))?;
    found.rule.get_or_init(|| toml::from_str(found.text).ok()).as_deref()
}

fn has_built_in_subcommands(words: &[&str]) -> bool {
    let extends = |name: &str| words_beyond(name, words).is_some_and(|more| more > 0);
    candidates(words).flat_map(BuiltIn::names).any(extends)
}

/// The longest start of `words` that the built-in rules name.
fn built_in_start<'w>(words: &'w [&'w str]) -> Option<&'w [&'w str]> {
    let mut starts = (1..=words.len()).rev().map(|count| &words[..count]);
    starts.find(|start| built_in(start).is_some() || has_built_in_subcommands(start))
}

/// Whether the built-in rules judge these words. They leave open only the programs that they do not
/// name, and the subcommands about which they know nothing, such as `git town`.
pub(super) fn is_built_in(words: &[&str]) -> bool {
    let knows_nothing = |rule: &ProgramRule| {
        rule.effect == Effect::Unknown
            && matches!(rule.operands, None | Some(Operands::Text))
            && rule.options.destroy.is_empty()
    };
    let leaves_open = |start: &[&str]| {
        start != words
            && has_built_in_subcommands(start)
            && built_in(start).is_none_or(knows_nothing)
    };
    words.first().is_some_and(|program| is_builtin(program))
        || built_in_start(words).is_some_and(|start| !leaves_open(start))
}

/// The least effect that the built-in rules give to a command that starts with these words.
pub(super) fn least_effect(words: &[&str]) -> Effect {
    let start = built_in_start(words).filter(|start| !has_built_in_subcommands(start));
    match start.and_then(built_in) {
        Some(rule) if rule.options.pass.is_empty() => {
            rule.effect.min(rule.bare.unwrap_or(rule.effect))
        }
        _ => Effect::None,
    }
}

/// The words of a name in a rule's `match`, once for each choice among its alternatives.
pub(super) fn spellings(name: &str) -> Vec<Vec<&str>> {
    name.split_whitespace().fold(vec![Vec::new()], |starts, word| {
        let longer = |start: &Vec<_>| {
            let spelled = |choice| if start.is_empty() { unversioned(choice) } else { choice };
            Vec::from_iter(word.split('|').map(|choice| [&start[..], &[spelled(choice)]].concat()))
        };
        starts.iter().flat_map(longer).collect()
    })
}

/// The person's rules that have a spelling for which `fits` holds.
fn personal_where(policy: &Policy, fits: impl Fn(&[&str]) -> bool) -> Vec<&ProgramRule> {
    let fits = |name: &String| spellings(name).iter().any(|own| fits(own));
    policy.programs.iter().filter(|rule| rule.names.iter().any(fits)).collect()
}

/// The person's rules for a command that starts with these words.
pub(super) fn personal<'p>(policy: &'p Policy, words: &[&str]) -> Vec<&'p ProgramRule> {
    personal_where(policy, |own| words.starts_with(own))
}

/// Those of them that add to a built-in rule.
pub(super) fn additions<'p>(policy: &'p Policy, words: &[&str]) -> Vec<&'p ProgramRule> {
    personal_where(policy, |own| words.starts_with(own) && is_built_in(own))
}

/// The rule that says what exactly these words do.
pub(in crate::policy) fn find<'p>(policy: &'p Policy, words: &[&str]) -> Option<&'p ProgramRule> {
    let described = || personal_where(policy, |own| own == words && !is_built_in(own));
    built_in(words).or_else(|| described().first().copied())
}

/// Whether a program is known not to be steered by the project's files.
pub(super) fn is_plain(program: &str) -> bool {
    let words = [program];
    let mut rules = candidates(&words).filter(|rule| rule.is_plain);
    rules.any(|rule| rule.names().any(|name| words_beyond(name, &words).is_some()))
}

/// Whether any rule says what a subcommand of these words does.
pub(super) fn has_subcommands(policy: &Policy, words: &[&str]) -> bool {
    let extends = |own: &[&str]| own.starts_with(words) && own != words && !is_built_in(own);
    has_built_in_subcommands(words) || !personal_where(policy, extends).is_empty()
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
            for spelling in indexed.names().flat_map(spellings) {
                assert!(seen.insert(spelling.clone()), "{spelling:?} has two rules");
            }
        }
        assert!(UNDESCRIBED.is_some());
    }
}
