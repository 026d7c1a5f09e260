//! What the value after a secret's name looks like, and how much of it a mask may cover.

use std::ops::Range;

use super::MASK;
use super::names::{Secrecy, secrecy};

/// What stands where a secret could, in code and in settings.
#[rustfmt::skip]
const PLACEHOLDERS: &[&str] = &[
    "true", "false", "none", "null", "nil", "undefined", "yes", "no", "on", "off", "string",
    "required", "optional", "boolean", "include", "omit", "same-origin", "bearer", "basic",
];

/// Whether a shell takes `c` as itself in the middle of a word.
fn is_inert(c: char) -> bool {
    c.is_alphanumeric() || "_-+/=.@%:,^!#~".contains(c)
}

/// The longest start of `text` that holds no shell syntax.
pub(super) fn inert_start(text: &str) -> &str {
    let run = &text[..text.find(|c| !is_inert(c)).unwrap_or(text.len())];
    if run.starts_with('#') { "" } else { run.trim_end_matches([',', ':']) }
}

/// Whether `value` mixes letters and digits as words and names seldom do.
pub(super) fn is_mixed(value: &str) -> bool {
    value.len() >= 6
        && value.bytes().any(|byte| byte.is_ascii_digit())
        && value.chars().any(char::is_alphabetic)
}

/// Whether `value` looks like the output of a random generator, in base64.
fn is_random(value: &str) -> bool {
    let capitals = value.bytes().filter(u8::is_ascii_uppercase).count();
    value.len() >= 20 && capitals * 5 >= value.len() && !value.contains('.')
}

/// Whether `value` could say where a command reads, writes or connects.
pub(super) fn is_place(value: &str) -> bool {
    value.starts_with(['/', '~', '@']) && (value.starts_with('/') || value.contains(['/', '.']))
        || value.starts_with('.')
        || value == "~"
        || value.contains('/') && value.contains('.')
        || value.contains('/') && !(is_mixed(value) || is_random(value) || value.ends_with('='))
}

/// Whether `value` could be the name of a file or a host, if a command takes it as an argument.
pub(super) fn could_name_file(value: &str) -> bool {
    let is_extension = |end: &str| {
        (1..=4).contains(&end.len()) && end.starts_with(|c: char| c.is_ascii_lowercase())
    };
    value.rsplit_once('.').is_some_and(|(_, end)| is_extension(end))
        || value.contains('/') && !is_random(value) && !value.ends_with('=')
}

/// Whether `value` reads as the type in a declaration.
pub(super) fn is_type(value: &str) -> bool {
    value.contains(['.', ':'])
        || ["Str", "String", "Bytes", "Type", "Field", "Key"].iter().any(|it| value.ends_with(it))
}

/// Whether `value` reads as a variable or a field in source code.
pub(super) fn is_identifier(value: &str) -> bool {
    let is_name = value.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_.:".contains(&byte));
    is_name || value.contains("::") || value.contains(['_', '.']) && secrecy(value).is_some()
}

/// Whether `value`, which was given for a name of this secrecy, could be a secret at all.
pub(super) fn could_be_secret(value: &str, secrecy: Secrecy) -> bool {
    let is_enough = match secrecy {
        Secrecy::Sure => !value.is_empty(),
        Secrecy::Maybe => is_mixed(value) || value.len() >= 20 && !value.contains(['_', ' ']),
    };
    is_enough
        && !is_place(value)
        && !value.starts_with('=')
        && !(value.starts_with('%') && (value.len() <= 2 || value.ends_with('%')))
        && !PLACEHOLDERS.iter().any(|it| it.eq_ignore_ascii_case(value))
}

/// Whether a word of its own could be a program, an option or a file, whatever comes before it.
pub(super) fn could_act(word: &str) -> bool {
    word.starts_with('-')
        || could_name_file(word)
        || word.len() <= 5 && word.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// What to cover of `value`, which is known to be one string: a passphrase whole, and a password
/// but for its punctuation. Of anything that reads like commands, only the first word.
pub(super) fn literal_spans(value: &str, secrecy: Secrecy) -> Vec<Range<usize>> {
    let first = inert_start(value);
    if first.is_empty() || value.contains(MASK) || !could_be_secret(value, secrecy) {
        return Vec::new();
    }
    let has_space = value.contains(char::is_whitespace);
    let is_plain = value.chars().all(|c| is_inert(c) || c == ' ');
    let substitutes = ["$(", "${", "`", "<(", ">("].iter().any(|it| value.contains(it));
    let end = match (has_space, is_plain) {
        (_, true) if !value.contains(" -") => value.len(),
        (false, _) if !substitutes => return inert_runs(value),
        _ => first.len(),
    };
    std::iter::once(0..end).collect()
}

fn inert_runs(value: &str) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (at, c) in value.char_indices().filter(|(_, c)| is_inert(*c)) {
        match runs.last_mut().filter(|run| run.end == at) {
            Some(run) => run.end += c.len_utf8(),
            None => runs.push(at..at + c.len_utf8()),
        }
    }
    runs
}
