//! What a value looks like: a secret, or something that a reader has to see.

use super::names::{Secrecy, secrecy};
use super::{is_listed, run_end};

/// What stands where a secret could, in code and in settings.
const PLACEHOLDERS: &str = "true false none null nil undefined yes no on off string str required \
                            optional boolean include omit same-origin bearer basic";

/// No word of a language or of a program is longer, or has more consonants in a row.
const WORD_LETTERS_MAX: usize = 15;
const CONSONANTS_MAX: usize = 5;

/// Whether `value` mixes letters and digits as words and names seldom do.
pub(super) fn is_mixed(value: &str) -> bool {
    value.len() >= 6
        && value.bytes().any(|byte| byte.is_ascii_digit())
        && value.chars().any(char::is_alphabetic)
}

/// Whether `text` is made of words, as names, paths and sentences are. Random text changes between
/// letter cases, digits and punctuation about every other character, or else never.
pub(super) fn is_wordy(text: &str) -> bool {
    let (mut words, mut characters, mut length, mut previous) = (0, 0, 0, b' ');
    let mut consonants = 0;
    for byte in text.bytes() {
        let goes_on = match byte {
            b'a'..=b'z' => {
                previous.is_ascii_lowercase() || previous.is_ascii_uppercase() && length == 1
            }
            b'A'..=b'Z' => previous.is_ascii_uppercase(),
            b'0'..=b'9' => previous.is_ascii_digit(),
            b'#' | b'%' | b'^' | 0x80.. => return false,
            _ => {
                previous = byte;
                continue;
            }
        };
        length = if goes_on { length + 1 } else { 1 };
        let is_consonant =
            byte.is_ascii_alphabetic() && !b"aeiouy".contains(&byte.to_ascii_lowercase());
        consonants = if is_consonant { 1 + usize::from(goes_on) * consonants } else { 0 };
        if length > WORD_LETTERS_MAX || consonants > CONSONANTS_MAX {
            return false;
        }
        (words, characters, previous) = (words + usize::from(!goes_on), characters + 1, byte);
    }
    // A short text has too few words for a telling mean.
    characters + 3 >= words * 4 || characters <= 8 && words <= 3
}

/// Whether `value` is too long and too irregular to be anything but generated.
pub(super) fn is_generated(value: &str) -> bool {
    let is_unbroken = value.len() >= 20 && value.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_unbroken || value.len() >= 16 && !value.contains(' ') && !is_wordy(value)
}

fn is_path_text(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./~@*".contains(&byte))
}

fn has_extension(value: &str) -> bool {
    value.rsplit_once('.').is_some_and(|(_, end)| {
        (1..=4).contains(&end.len()) && end.bytes().all(|byte| byte.is_ascii_lowercase())
    })
}

/// Whether `value` says where a command reads, writes or connects, whatever name it is given for.
pub(super) fn is_place(value: &str) -> bool {
    let below_root = value.strip_prefix('/').and_then(|rest| rest.split_once('/'));
    let is_rooted = ["~/", "./", "../"].iter().any(|root| value.starts_with(root))
        || value.contains("/../")
        || below_root.is_some_and(|(top, _)| {
            top.len() >= 3 && top.bytes().all(|byte| byte.is_ascii_lowercase())
        });
    let is_named = value.starts_with(['/', '.'])
        || value == "~"
        || has_extension(value) && (value.starts_with('@') || value.contains('/'));
    is_path_text(value) && (is_rooted || is_named && is_wordy(value))
}

/// Whether `value` could be the name of a file or a host, if a command takes it as an argument.
pub(super) fn could_name_file(value: &str) -> bool {
    is_path_text(value) && (has_extension(value) || value.contains('/')) && is_wordy(value)
}

/// Whether a word of its own could be a program, an option or a file, whatever comes before it.
pub(super) fn could_act(word: &str) -> bool {
    word.starts_with('-') && is_wordy(word)
        || could_name_file(word)
        || word.len() <= 5 && word.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// Whether all of `value` stands for a value that is put in later, as `$NAME` or `{{ name }}` does.
fn is_reference(value: &str) -> bool {
    const ENCLOSURES: [(&str, &str); 7] =
        [("${", "}"), ("$(", ")"), ("{", "}"), ("#{", "}"), ("<", ">"), ("%", "%"), ("%(", ")s")];
    let is_enclosed = ENCLOSURES.iter().any(|(open, close)| {
        let inside = value.strip_prefix(open).and_then(|rest| rest.strip_suffix(close));
        inside.is_some_and(is_wordy)
    });
    let is_variable = value.strip_prefix('$').is_some_and(|name| is_name(name) && is_wordy(name));
    is_enclosed || is_variable || value.starts_with('%') && value.len() == 2
}

fn is_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.:".contains(&byte))
}

/// Whether `value` reads as a variable or a field in source code.
pub(super) fn is_identifier(value: &str) -> bool {
    let name = value.trim_start_matches(['&', '*', '!', '$', '\'']).trim_end_matches(['!', '?']);
    let has_parts = name.contains(['_', '.', ':']) && secrecy(name).is_some();
    is_name(name) && (has_parts || !is_mixed(name)) && is_wordy(name)
}

/// Whether `value` starts as a call, an index or a generic type does in source code.
pub(super) fn is_expression(value: &str) -> bool {
    let value = value.trim_start_matches(['&', '*', '!', '$']);
    let end = run_end(value, 0, |byte| byte.is_ascii_alphanumeric() || b"_.:!?".contains(&byte));
    let (head, rest) = value.split_at(end);
    match rest.chars().next() {
        Some('(' | '[' | '<' | '{') if !is_generated(value) => true,
        Some('(' | '[' | '<') => {
            let letters = head.bytes().filter(u8::is_ascii_lowercase).count();
            letters >= 5
                && is_wordy(head)
                && !is_mixed(head)
                && !rest.contains(['@', '#', '%', '^', '~'])
        }
        _ => false,
    }
}

/// Whether `value` reads as the type in a declaration.
pub(super) fn is_type(value: &str) -> bool {
    let endings = ["Str", "String", "Bytes", "Type", "Field", "Key"];
    is_identifier(value)
        && (value.contains(['.', ':', '&']) || endings.iter().any(|end| value.ends_with(end)))
}

/// Whether `value`, which has several words, is a label or a message about a secret.
fn is_sentence(value: &str) -> bool {
    let is_capitalised = value.starts_with(char::is_uppercase) && !value.split(' ').any(is_mixed);
    value.contains(' ')
        && (is_capitalised && value.ends_with(['.', ':', '?', ' '])
            || value.split([' ', ':', '.', ',']).skip(1).any(|word| secrecy(word).is_some())
            || is_capitalised && value.split(' ').next().and_then(secrecy).is_some())
}

/// Whether `value`, which was given for a name of this secrecy, could be a secret at all.
pub(super) fn could_be_secret(value: &str, secrecy: Secrecy) -> bool {
    let is_enough = match secrecy {
        Secrecy::Sure => value.chars().any(char::is_alphanumeric) || value.len() >= 6,
        Secrecy::Maybe | Secrecy::Hinted if value.contains(' ') => false,
        Secrecy::Hinted => value.len() >= 10 && !is_wordy(value) || is_generated(value),
        Secrecy::Maybe => {
            let is_long = value.len() >= 20 && !value.contains(['_', '.']);
            is_mixed(value) || is_long || value.len() >= 12 && !is_wordy(value)
        }
    };
    is_enough
        && !value.starts_with(char::is_whitespace)
        && !value.bytes().all(|byte| byte == b'*' || byte == b'.')
        && !is_place(value)
        && !is_reference(value)
        && !is_sentence(value)
        && !(value.len() <= 11 && is_listed(&value.to_ascii_lowercase(), PLACEHOLDERS))
}
