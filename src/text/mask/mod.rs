//! Masks well-known shapes of secrets.
//!
//! The text may be a command that a person is about to approve, so a mask must not hide what that
//! does. It never covers shell syntax, a path or a reference to a variable, and wherever a word
//! could be either a secret or a program, it stays.

mod json;
mod names;
mod scan;
mod shapes;
mod shell;
#[cfg(test)]
mod tests;
mod values;

use std::borrow::Cow;
use std::ops::Range;

pub use json::mask_json;

/// What stands in for a secret. It holds no shell syntax.
pub const MASK: &str = "•••masked•••";

/// A mask changes the surroundings of its neighbours, which can show them to be secrets too.
const PASSES_MAX: usize = 4;

/// `text` with its secrets masked. Masking twice changes nothing.
///
/// A private key is known by its first line, so mask a text before splitting it into lines.
pub fn mask(text: &str) -> Cow<'_, str> {
    let mut masked = Cow::Borrowed(text);
    for _ in 0..PASSES_MAX {
        let secrets = scan::secrets(&masked);
        if secrets.is_empty() {
            break;
        }
        masked = Cow::Owned(cover(&masked, &secrets));
    }
    masked
}

/// `text` with a mask in place of each of `spans`, which are in order and do not overlap.
fn cover(text: &str, spans: &[Range<usize>]) -> String {
    let mut covered = String::with_capacity(text.len());
    let mut from = 0;
    for span in spans {
        covered.push_str(&text[from..span.start]);
        covered.push_str(MASK);
        from = span.end;
    }
    covered + &text[from..]
}

/// Where the run of bytes that pass `test` ends, if it starts at `from`.
fn run_end(text: &str, from: usize, test: impl Fn(u8) -> bool) -> usize {
    from + text.as_bytes()[from..].iter().take_while(|byte| test(**byte)).count()
}

/// Whether `byte` can be part of a name or of most tokens.
fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}
