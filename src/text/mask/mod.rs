//! Masks secrets, which it knows by their own shape or by the name, option or header before them.
//!
//! A secret can hold any punctuation, and so can a command. [`mask`] is for text that nobody is
//! about to run, and covers a value whole. [`mask_command`] covers punctuation only where a shell's
//! parser vouches that it is literal text. Both leave what reads as a path, a variable or a command.

mod arguments;
mod assignments;
mod json;
mod looks;
mod names;
mod pairs;
mod scan;
mod settings;
mod shapes;
mod shell;
#[cfg(test)]
mod tests;
mod urls;
mod value;
mod variables;

use std::borrow::Cow;
use std::ops::Range;

pub use json::mask_arguments;
pub use settings::{STAND_IN, settings_without_secrets, split_setting, without_logins};
pub use shell::{Reading, runs_text};
pub use variables::is_secret_variable;

use scan::Secret;

/// What stands in for a secret. It holds no shell syntax.
pub const MASK: &str = "•••masked•••";

/// A mask changes the surroundings of its neighbours, which can show them to be secrets too.
const PASSES_MAX: usize = 6;

/// `text`, which is a file's content or a message, with its secrets masked. Masking twice changes
/// nothing.
///
/// A secret is known by what comes before it, so mask a text before cutting or splitting it.
pub fn mask(text: &str) -> Cow<'_, str> {
    mask_fully(text, |secret| secret.likely_reading)
}

/// `text` with its secrets masked as far as they hold no shell syntax. It is for a command that no
/// parser has read.
pub fn mask_unparsed(text: &str) -> Cow<'_, str> {
    mask_fully(text, |_| Reading::Code)
}

/// `command` with its secrets masked. `read` says how the shell reads each of the spans that it is
/// given, and is called only if one holds punctuation.
pub fn mask_command(
    command: &str,
    read: impl FnOnce(&[Range<usize>]) -> Vec<Reading>,
) -> Cow<'_, str> {
    let spans: Vec<_> = scan::secrets(command).into_iter().map(|secret| secret.span).collect();
    let is_inert =
        |span: &Range<usize>| shell::inert_start(&command[span.clone()]).len() == span.len();
    let readings = match spans.iter().all(is_inert) {
        true => vec![Reading::Literal; spans.len()],
        false => read(&spans),
    };
    let readings = readings.into_iter().chain(std::iter::repeat(Reading::Code));
    match cover(command, spans.into_iter().zip(readings)) {
        Some(masked) => Cow::Owned(mask_unparsed(&masked).into_owned()),
        None => Cow::Borrowed(command),
    }
}

fn mask_fully(text: &str, reading: impl Fn(&Secret) -> Reading) -> Cow<'_, str> {
    let mut masked = Cow::Borrowed(text);
    for _ in 0..PASSES_MAX {
        let secrets = scan::secrets(&masked);
        match cover(&masked, secrets.iter().map(|secret| (secret.span.clone(), reading(secret)))) {
            Some(covered) => masked = Cow::Owned(covered),
            None => break,
        }
    }
    masked
}

/// `text` with a mask over what may be covered of each secret, if that changes it. The secrets are
/// in order and do not overlap.
fn cover(text: &str, secrets: impl Iterator<Item = (Range<usize>, Reading)>) -> Option<String> {
    let (mut covered, mut from) = (String::new(), 0);
    for (span, reading) in secrets {
        let value = &text[span.clone()];
        for part in reading.coverable(value).into_iter().filter(|part| &value[part.clone()] != MASK)
        {
            covered.extend([&text[from..span.start + part.start], MASK]);
            from = span.start + part.end;
        }
    }
    (from > 0).then(|| covered + &text[from..])
}

/// Where the run of bytes that pass `test` ends, if it starts at `from`.
fn run_end(text: &str, from: usize, test: impl Fn(u8) -> bool) -> usize {
    from + text.as_bytes()[from..].iter().take_while(|byte| test(**byte)).count()
}

/// Where the spaces and tabs at `from` end.
fn blanks_end(text: &str, from: usize) -> usize {
    run_end(text, from, |byte| byte == b' ' || byte == b'\t')
}

/// Whether `byte` can be part of a name or of most tokens.
fn is_word(byte: u8) -> bool {
    const TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0_u8);
        while byte.is_ascii() {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

/// The start of `text`, of at most `bytes_max`. Looking no further ahead keeps the scan linear.
fn window(text: &str, bytes_max: usize) -> &str {
    &text[..text.floor_char_boundary(bytes_max)]
}

/// Whether `word` is one of the words of `list`.
fn is_listed(word: &str, list: &str) -> bool {
    list.as_bytes().split(|byte| *byte == b' ').any(|listed| listed == word.as_bytes())
}
