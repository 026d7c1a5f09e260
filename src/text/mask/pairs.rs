//! Values that are lists of names and values themselves: headers, queries and connection strings.

use super::looks::{could_act, is_generated, is_mixed, is_wordy};
use super::names::Secrecy;
use super::scan::Scan;
use super::value::Value;
use super::{MASK, is_word, run_end};

const PAIRS_MAX: usize = 64;

impl Scan<'_> {
    /// The value of `Authorization` or `Cookie`: after any scheme, a token or a list of pairs.
    pub(super) fn header(&mut self, value: Value, word_end: usize) -> Option<()> {
        let text = self.text;
        let open = self.open_at(word_end, value.span.start);
        let end = if value.is_quoted() { value.span.end } else { text.len() };
        let mut at = value.span.start;
        let scheme_end = run_end(text, at, is_word);
        if text[scheme_end.min(end)..end].starts_with(' ') && (2..=24).contains(&(scheme_end - at))
        {
            let scheme = &text[at..scheme_end];
            at = if is_generated(scheme) && !scheme.contains('-') { at } else { scheme_end + 1 };
        }
        let is_after_scheme = at > value.span.start;
        let mut taken = None;
        for _ in 0..PAIRS_MAX {
            let name_end = run_end(text, at, |byte| is_word(byte) || byte == b'.').min(end);
            let name = &text[at..name_end];
            let is_pair = !name.is_empty()
                && is_wordy(name)
                && matches!(text.as_bytes()[name_end..end], [b'=', next, ..] if !b"= '\n".contains(&next));
            if !is_pair {
                break;
            }
            let mut value = Value::read(&text[..end], name_end + 1, open);
            value.end_at(next_pair(&text[value.span.clone()]).filter(|_| !value.is_quoted()));
            at = run_end(&text[..end], value.end(), |byte| b";, ".contains(&byte));
            let is_more = text[..at].trim_end().ends_with([';', ',']);
            taken = self.take(value, Secrecy::Maybe).or(Some(()));
            if !is_more {
                break;
            }
        }
        taken.or_else(|| {
            let is_capitalised = text[value.span.start..].starts_with(char::is_uppercase);
            let secrecy = if is_capitalised { Secrecy::Sure } else { Secrecy::Maybe };
            let token = Value::read(&text[..end], at, open);
            is_after_scheme.then(|| self.take_if(token, secrecy, |found| !could_act(found)))?
        })
    }
}

/// Where the next `&name=` or `;Name=` starts, in a query or a connection string.
pub(super) fn next_pair(value: &str) -> Option<usize> {
    value.match_indices(['&', ';', ',']).map(|(at, _)| at).find(|at| {
        let end = run_end(value, at + 1, is_word);
        let name = &value[at + 1..end];
        // A password's own punctuation could spell a short name.
        let is_name = name.len() >= 4 && !is_mixed(name) && is_wordy(name)
            || value[..*at]
                .trim_start_matches(MASK)
                .bytes()
                .all(|byte| is_word(byte) || b"%.+/=".contains(&byte))
                && !name.is_empty()
                && name.bytes().all(|byte| byte.is_ascii_lowercase());
        is_name && value[end..].starts_with('=')
    })
}
