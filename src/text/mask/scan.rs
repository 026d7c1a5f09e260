//! One pass over the words of a text, which finds where its secrets are.

use std::collections::HashMap;
use std::ops::Range;

use super::arguments::Cues;
use super::looks::could_be_secret;
use super::names::{self, Secrecy};
use super::shell::Use;
use super::value::{OpenQuotes, Value};
use super::{Reading, cover, is_word, run_end, shapes};

/// A secret, with all its punctuation.
#[derive(Debug)]
pub(super) struct Secret {
    pub(super) span: Range<usize>,
    pub(super) likely_reading: Reading,
}

/// The secrets in `text`, in order.
pub(super) fn secrets(text: &str) -> Vec<Secret> {
    let mut scan = Scan { text, ..Scan::default() };
    let bytes = text.as_bytes();
    // Secrets are found ahead of the word that is looked at, and skipped once they are reached.
    let (mut at, mut skipped) = (0, 0);
    while let Some(&byte) = bytes.get(at) {
        if let Some(secret) = scan.secrets.get(skipped).filter(|secret| secret.span.start <= at) {
            (at, skipped) = (at.max(secret.span.end), skipped + 1);
        } else if byte == b' ' {
            at = run_end(text, at, |byte| byte == b' ');
        } else if is_word(byte) {
            let span = at..run_end(text, at, is_word);
            at = span.end;
            scan.word(span.clone());
            scan.earlier_words = [span, scan.earlier_words[0].clone()];
        } else if !matches!(byte, b';' | b'|' | b'&' | b'\n' | b'\'' | b'"' | b'\\') {
            at += 1;
        } else {
            let is_escaped = at > 0 && bytes[at - 1] == b'\\';
            if matches!(byte, b';' | b'|' | b'&') && !scan.open.any()
                || byte == b'\n' && !is_escaped
            {
                scan.cues = Cues::default();
            }
            // An apostrophe within a word opens nothing.
            let is_apostrophe = byte == b'\''
                && !scan.open.holds(byte)
                && matches!(bytes[at + 1..], [b's' | b't', b' ', ..]);
            let is_text = is_apostrophe || is_escaped && byte != b'\n' && !scan.open.holds(b'\'');
            if !is_text {
                scan.open.pass(byte);
            }
            // The letter of an escaped line break and the mark of a diff are no part of a word.
            at += match bytes[at..] {
                [b'\\', b'n', ..] => 2,
                [b'\n', b'-', b'-', b' ', ..] => 3,
                [b'\n', b'-', next, ..] if next != b'-' && !is_escaped => 2,
                _ => 1,
            };
        }
    }
    scan.secrets
}

/// `text`, all of which is the value of `name`, with its secret masked.
pub(super) fn mask_given(name: &str, text: &str, secrecy: Secrecy) -> String {
    let (mut scan, value) = (Scan { text, ..Scan::default() }, Value::exactly(0..text.len()));
    let in_header = names::is_header(name).then(|| scan.header(value.clone(), 0)).flatten();
    in_header.or_else(|| scan.take(value, secrecy));
    let secrets = scan.secrets.into_iter().map(|secret| (secret.span, Reading::Literal));
    cover(text, secrets).unwrap_or_else(|| text.to_owned())
}

/// What the pass has learnt so far.
#[derive(Default)]
pub(super) struct Scan<'a> {
    pub(super) text: &'a str,
    secrets: Vec<Secret>,
    pub(super) open: OpenQuotes,
    /// The two words before this one, the nearer first.
    pub(super) earlier_words: [Range<usize>; 2],
    /// What the words of this statement have said about its arguments.
    pub(super) cues: Cues,
    /// The variables that the text expands, once that has been asked.
    pub(super) uses: Option<HashMap<&'a str, Use>>,
    /// Whether the text is a Kubernetes secret, once that has been asked.
    pub(super) is_secret_manifest: Option<bool>,
    /// Up to here, every key holds a secret.
    pub(super) secret_block_end: usize,
    /// Whether to stop looking for the closing lines of private keys.
    has_no_key_end: bool,
    /// Up to here, the text is key material or has been searched for it.
    key_end: usize,
}

impl<'a> Scan<'a> {
    /// Looks at one word and what follows it.
    fn word(&mut self, span: Range<usize>) {
        let text = self.text;
        let word = &text[span.clone()];
        // The dash may be the mark of a diff.
        let bare_span = run_end(text, span.start, |byte| byte == b'-')..span.end;
        if self.secrets.last().is_some_and(|last| last.span.end > span.start) {
            // The word introduces a secret that has been found already.
        } else if let Some(token) = shapes::token(text, bare_span) {
            if !text[..span.start].ends_with('$') {
                self.add(token, Reading::Literal);
            }
        } else if text[span.end..].starts_with("://") {
            self.address(span);
        } else if word.ends_with("-----BEGIN") {
            self.private_key(span.end);
        } else {
            self.cues.note(word);
            self.argument(span.clone()).or_else(|| self.assigned(span));
        }
    }

    pub(super) fn add(&mut self, span: Range<usize>, likely_reading: Reading) {
        if !span.is_empty() && self.secrets.last().is_none_or(|last| last.span.end <= span.start) {
            self.secrets.push(Secret { span, likely_reading });
        }
    }

    /// The value that starts at `from`, which is not before `word_end`, the end of this word.
    pub(super) fn value_at(&self, word_end: usize, from: usize) -> Value {
        Value::read(self.text, from, self.open_at(word_end, from))
    }

    pub(super) fn open_at(&self, word_end: usize, at: usize) -> OpenQuotes {
        let mut open = self.open;
        let between = self.text[word_end..at].replace("\\\"", "");
        between.bytes().for_each(|byte| open.pass(byte));
        open
    }

    /// Notes `value` as a secret, if it can be one of this secrecy and passes `test`.
    pub(super) fn take_if(
        &mut self,
        value: Value,
        secrecy: Secrecy,
        test: impl FnOnce(&'a str) -> bool,
    ) -> Option<()> {
        let text = self.text;
        let is_secret = |value: &Value| could_be_secret(&text[value.span.clone()], secrecy);
        let mut trimmed = value.clone().trimmed(text);
        // Trimming takes the brace off a `${reference}`.
        let is_whole_secret = is_secret(&value) || value.span.len() > trimmed.span.len() + 1;
        (is_whole_secret && is_secret(&trimmed) && test(&text[trimmed.span.clone()])).then(|| {
            trimmed.complete(text);
            self.add(trimmed.span.clone(), trimmed.likely_reading());
        })
    }

    pub(super) fn take(&mut self, value: Value, secrecy: Secrecy) -> Option<()> {
        self.take_if(value, secrecy, |_| true)
    }

    fn private_key(&mut self, after_begin: usize) {
        let text = self.text;
        let Some(start) =
            shapes::key_body_start(text, after_begin).filter(|_| after_begin >= self.key_end)
        else {
            return;
        };
        let length = (!self.has_no_key_end).then(|| text[start..].find("-----END")).flatten();
        let body = start..length.map_or(text.len(), |length| start + length);
        let mut material = Vec::new();
        let end = shapes::key_material(text, body, length.is_some(), &mut material);
        // Other secrets may lie in a block that holds no key, so that is read like any text.
        self.has_no_key_end = length.is_none() || material.is_empty();
        self.key_end = if material.is_empty() { 0 } else { end };
        material.into_iter().for_each(|span| self.add(span, Reading::Literal));
    }
}
