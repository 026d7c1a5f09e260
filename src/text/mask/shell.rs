//! The little that masking has to know about how a shell would read the text.

use std::collections::HashMap;
use std::ops::Range;

use super::looks::is_wordy;
use super::{is_listed, run_end, window};

/// Programs that give their arguments or their input to a shell.
const TEXT_RUNNERS: &str = "\
    sh bash dash zsh ksh fish ash eval source trap alias ssh su runuser sg watch tmux screen \
    script flock parallel xargs at batch crontab nix-shell pwsh concurrently nodemon hyperfine \
    --exec --split-string";

/// Words after which the next one is run.
const PREFIXES: &str =
    "eval exec sudo env command nohup nice time xargs source . then do else if while sh bash -c";

/// How a shell reads a stretch of text, from what hides least to what hides most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reading {
    /// As itself, within one word.
    Literal,
    /// Within one word, with the values of variables put in.
    Interpolated,
    /// It may hold the end of a word, or a command.
    Code,
}

impl Reading {
    /// The parts of `value` that a mask may cover.
    pub(super) fn coverable(self, value: &str) -> Vec<Range<usize>> {
        let mut parts = Vec::new();
        let (mut from, mut end) = (0, value.len());
        match self {
            Self::Literal => {}
            Self::Code => end = inert_start(value).len(),
            Self::Interpolated => {
                for dollar in memchr::memchr_iter(b'$', value.as_bytes()) {
                    if let Some(length) = reference_length(&value[dollar..]) {
                        parts.push(from..dollar);
                        from = dollar + length;
                    }
                }
            }
        }
        parts.push(from..end);
        parts.retain(|part| !part.is_empty());
        parts
    }
}

/// How long the `$NAME` or `${name}` is that starts `text`. A password's `$q7Zx` or `$word` is none.
fn reference_length(text: &str) -> Option<usize> {
    let is_braced = text.starts_with("${");
    let start = 1 + usize::from(is_braced);
    let end = run_end(text, start, |byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let name = &text[start..end];
    if is_braced {
        return text[end..].starts_with('}').then_some(end + 1);
    }
    let is_all = |test: fn(&u8) -> bool| name.bytes().all(|byte| test(&byte) || byte == b'_');
    let is_name =
        is_all(u8::is_ascii_uppercase) || is_all(u8::is_ascii_lowercase) && name.contains('_');
    (is_name && name.len() >= 3).then_some(end)
}

/// Whether `word` names a program or an option that has a shell run the text that it is given.
pub fn runs_text(word: &str) -> bool {
    is_listed(word.rsplit('/').next().unwrap_or(word), TEXT_RUNNERS)
}

/// The longest start of `text` that holds no shell syntax.
pub(super) fn inert_start(text: &str) -> &str {
    let is_inert = |c: char| c.is_alphanumeric() || "_-+/=.@%:,^!#~".contains(c);
    let run = &text[..text.find(|c| !is_inert(c)).unwrap_or(text.len())];
    if run.starts_with('#') { "" } else { run }
}

/// Where `value` goes on as `$(command)` does. Punctuation in a password seldom reads like that.
pub(super) fn substitution_start(value: &str) -> Option<usize> {
    value.match_indices(['(', '`']).find_map(|(at, opener)| {
        let start = match opener {
            "`" => at,
            _ => value[..at].strip_suffix(['$', '<', '>'])?.len(),
        };
        let end = run_end(value, at + 1, is_in_program_name);
        let closer = if opener == "`" { '`' } else { ')' };
        let is_command =
            end - at > 2 && (end == value.len() || value[end..].starts_with([closer, ' ']));
        let rest = window(&value[start..], 64);
        (is_command && (rest.contains(' ') || is_wordy(rest))).then_some(start)
    })
}

/// Where `value` goes on as `;command` or `>file` does, to its end.
pub(super) fn operator_start(value: &str) -> Option<usize> {
    let is_operator = |byte: u8| b";&|<>".contains(&byte);
    let tail = value
        .bytes()
        .rev()
        .take_while(|byte| is_in_program_name(*byte) || is_operator(*byte) || *byte == b'=');
    let tail_start = value.len() - tail.count();
    value[tail_start..].bytes().position(is_operator).map(|at| tail_start + at)
}

fn is_in_program_name(byte: u8) -> bool {
    byte.is_ascii_lowercase() || b"./_-~".contains(&byte)
}

/// What a text does with a variable, from least to most telling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    Argument,
    Command,
}

/// Every variable that `text` expands.
pub(super) fn uses(text: &str) -> HashMap<&str, Use> {
    let mut uses = HashMap::new();
    for dollar in memchr::memchr_iter(b'$', text.as_bytes()) {
        let start = dollar + 1 + usize::from(text[dollar + 1..].starts_with('{'));
        let end = run_end(text, start, |byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let before = text[..dollar].trim_end_matches([' ', '\t', '"', '\'']);
        // PHP and Perl start statements with their variables, and pass them to functions.
        let is_other_language = text[end..].starts_with(" = ")
            || before.strip_suffix('(').is_some_and(|call| call.ends_with(char::is_alphanumeric));
        let is_run = starts_statement(before) && !is_other_language
            || PREFIXES.split(' ').any(|prefix| ends_with_word(before, prefix));
        let known = uses.entry(&text[start..end]).or_insert(Use::Argument);
        if is_run {
            *known = Use::Command;
        }
    }
    uses
}

fn starts_statement(before: &str) -> bool {
    before.is_empty() || before.ends_with(['\n', ';', '&', '|', '(', '`', '{'])
}

fn ends_with_word(text: &str, word: &str) -> bool {
    text.strip_suffix(word).is_some_and(|rest| rest.ends_with(' ') || starts_statement(rest))
}
