//! The little that masking has to know about how a shell would read the text.

use std::collections::HashMap;

use super::run_end;

/// Words after which the next one is run.
const RUNNERS: &[&str] = &[
    "eval", "exec", "sudo", "env", "command", "nohup", "nice", "time", "xargs", "source", ".",
    "then", "do", "else", "if", "while", "sh", "bash", "-c",
];

/// What a text does with a variable, from least to most telling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    Unused,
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
        let is_run =
            starts_statement(before) || RUNNERS.iter().any(|it| ends_with_word(before, it));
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

/// Follows quotes from the start of a text, and gives up at anything that makes them uncertain.
#[derive(Debug, Default)]
pub(super) struct Quoting {
    at: usize,
    open: Option<u8>,
    is_lost: bool,
}

impl Quoting {
    /// Whether the word at `start` surely begins a statement, so that a quote in it opens a string
    /// that no other command gets to read as code. Each call is for a later word than the last.
    pub(super) fn begins_statement(&mut self, text: &str, start: usize) -> bool {
        let bytes = text.as_bytes();
        for (at, &byte) in bytes.iter().enumerate().take(start).skip(self.at) {
            match (self.open, byte) {
                (Some(quote), _) if quote == byte => self.open = None,
                (Some(b'\''), _) => {}
                (_, b'\\' | b'`') => self.is_lost = true,
                (_, b'$') => self.is_lost |= matches!(bytes[at + 1], b'(' | b'{' | b'\''),
                (None, b'\'' | b'"') => self.open = Some(byte),
                (None, b'<') => self.is_lost |= bytes[at + 1] == b'<',
                (None, b'#') => {
                    let line = bytes[at + 1..].iter().take_while(|it| !b"\n#".contains(it));
                    self.is_lost |= line.into_iter().any(|it| b"'\"".contains(it));
                }
                _ => {}
            }
        }
        self.at = start;
        let before = text[..start].trim_end_matches([' ', '\t', '+']);
        let before = before.strip_suffix("export").unwrap_or(before).trim_end_matches([' ', '+']);
        !self.is_lost && self.open.is_none() && starts_statement(before)
    }
}
