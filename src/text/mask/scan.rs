//! One pass over the words of a text, which finds where its secrets are.

use std::collections::HashMap;
use std::ops::Range;

use super::names::{self, Secrecy};
use super::shell::{self, Quoting, Use};
use super::values::{self, could_act, could_be_secret, inert_start, is_identifier, is_mixed};
use super::{is_word, run_end, shapes};

/// A value that was looked at and left is looked into again only if it is shorter than this,
/// which keeps the pass linear.
const REREAD_BYTES_MAX: usize = 256;

/// The spans of the secrets in `text`, in order.
pub(super) fn secrets(text: &str) -> Vec<Range<usize>> {
    let mut scan = Scan { text, ..Scan::default() };
    let bytes = text.as_bytes();
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        if is_word(byte) {
            let end = run_end(text, at, is_word);
            let resume = scan.word(at..end).unwrap_or(end);
            at = scan.secrets.last().map_or(resume, |last| last.end.max(resume));
        } else {
            if matches!(byte, b';' | b'|' | b'&') || byte == b'\n' && !text[..at].ends_with('\\') {
                scan.program = None;
            }
            // The letter of an escaped line break is no part of the word after it.
            at += 1 + usize::from(byte == b'\\' && bytes.get(at + 1) == Some(&b'n'));
        }
    }
    scan.secrets
}

/// A program with a short option that takes a password.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Program {
    /// `-u user:password`.
    Curl,
    /// `-pPASSWORD`.
    Mysql,
    /// `-p PASSWORD`.
    Login,
}

impl Program {
    pub(super) fn named(word: &str) -> Option<Self> {
        match word {
            "curl" => Some(Self::Curl),
            "mysql" | "mysqldump" | "mysqladmin" | "mariadb" => Some(Self::Mysql),
            "sshpass" | "login" => Some(Self::Login),
            _ => None,
        }
    }
}

#[derive(Default)]
struct Scan<'a> {
    text: &'a str,
    secrets: Vec<Range<usize>>,
    /// The program of the statement so far.
    program: Option<Program>,
    quoting: Quoting,
    uses: Option<HashMap<&'a str, Use>>,
    /// No value starts before this.
    read_until: usize,
    has_no_key_end: bool,
}

impl<'a> Scan<'a> {
    /// Looks at one word and what follows it. Gives where to go on, if not just after the word.
    fn word(&mut self, span: Range<usize>) -> Option<usize> {
        let text = self.text;
        let (word, rest) = (&text[span.clone()], &text[span.end..]);
        if text[..span.start].ends_with('$') {
            return None;
        }
        // The dash may be the mark of a diff.
        let bare = word.trim_start_matches('-');
        let bare_span = span.end - bare.len()..span.end;
        if bare.len() >= shapes::TOKEN_BYTES_MIN && shapes::is_token(bare) {
            self.secrets.push(bare_span);
        } else if rest.starts_with("://") {
            self.secrets.extend(shapes::url_password(text, span.end + 3));
        } else if let Some(token) =
            rest.starts_with(['.', ':']).then(|| shapes::joined_token(text, bare_span)).flatten()
        {
            self.secrets.push(token);
        } else if word.ends_with("-----BEGIN") {
            return self.private_key(span.end);
        } else if span.start >= self.read_until {
            self.program = Program::named(word).or(self.program);
            let secret = self.assigned(span.clone()).or_else(|| self.argument(span));
            self.secrets.extend(secret);
        }
        None
    }

    fn private_key(&mut self, after_begin: usize) -> Option<usize> {
        let start = shapes::key_body_start(self.text, after_begin)?;
        let length = (!self.has_no_key_end).then(|| self.text[start..].find("-----END")).flatten();
        self.has_no_key_end = length.is_none();
        let body = start..length.map_or(self.text.len(), |length| start + length);
        let found = self.secrets.len();
        let end = shapes::key_material(self.text, body, length.is_some(), &mut self.secrets);
        // Other secrets may lie in a block that holds no key, so that is read like any text.
        self.has_no_key_end |= self.secrets.len() == found;
        (self.secrets.len() > found).then_some(end)
    }

    /// The value at `from`, past any opening quote, and that quote.
    fn value_at(&mut self, from: usize) -> (Range<usize>, &'a str) {
        let rest = &self.text[from..];
        let quote = ["\"", "'", "\\\""].into_iter().find(|it| rest.starts_with(it)).unwrap_or("");
        let start = from + quote.len();
        let end = start + inert_start(&self.text[start..]).len();
        if end - start > REREAD_BYTES_MAX {
            self.read_until = end;
        }
        (start..end, quote)
    }

    /// The secret in `name=value`, `name: value` and their quoted and spaced forms.
    fn assigned(&mut self, name_span: Range<usize>) -> Option<Range<usize>> {
        let text = self.text;
        let sign = run_end(text, name_span.end, |byte| b"\\\"'] \t".contains(&byte));
        let signs = &text[sign..run_end(text, sign, |byte| b":=".contains(&byte))];
        if !matches!(signs, "=" | ":" | ":=") {
            return None;
        }
        let name = &text[name_span.clone()];
        let secrecy = names::secrecy(name)?;
        let after = sign + signs.len();
        let is_tight = sign == name_span.end && signs == "=";
        // After `NAME=` and a space comes a command.
        let from = if is_tight { after } else { run_end(text, after, |it| b" \t".contains(&it)) };
        let (span, quote) = self.value_at(from);
        let (value, rest) = (&text[span.clone()], &text[span.end..]);
        if is_tight && names::is_shouted(name) {
            return self.variable(name_span, span, quote, secrecy);
        }
        let is_secret = if !quote.is_empty() {
            // A sentence is a label or a message, and a quote that does not close may be an end.
            is_tight && name.starts_with('-') || rest.starts_with(quote) || is_mixed(value)
        } else if rest.starts_with(['(', '[', '<']) || value.ends_with('!') && !is_mixed(value) {
            false
        } else if is_tight {
            !is_identifier(value)
                || !rest.starts_with([',', ')']) && names::secrecy(value).is_none()
                || name.starts_with('-')
        } else {
            let ends_line = rest.is_empty() || rest.starts_with(['\n', '\r']);
            let ends_header = name.contains('-') && rest.starts_with(['"', '\'']);
            // A comma after it would make it a field in source code.
            let is_setting = signs == ":"
                && (ends_line || ends_header)
                && !values::is_type(value)
                && !name.eq_ignore_ascii_case(value);
            !could_act(value) && (is_setting || is_mixed(value) && !is_identifier(value))
        };
        (is_secret && could_be_secret(value, secrecy)).then_some(span)
    }

    /// The secret that a shell variable is set to, unless the text goes on to act on it.
    fn variable(
        &mut self,
        name_span: Range<usize>,
        span: Range<usize>,
        quote: &str,
        secrecy: Secrecy,
    ) -> Option<Range<usize>> {
        let text = self.text;
        let (name, value) = (text[name_span.clone()].trim_start_matches('-'), &text[span.clone()]);
        let is_plainly_secret = name.ends_with("TOKEN") || name.ends_with("_PASS");
        let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
        let secrecy = if is_plainly_secret && !is_number { Secrecy::Sure } else { secrecy };
        let used = self.uses.get_or_insert_with(|| shell::uses(text)).get(name).copied();
        let used = used.unwrap_or(Use::Unused);
        if used == Use::Command || used == Use::Argument && values::could_name_file(value) {
            return None;
        }
        if quote.len() == 1
            && self.quoting.begins_statement(text, name_span.start)
            && let Some((literal, _)) = text[span.start..].split_once(quote)
            && (quote == "'" || !literal.contains(['$', '\\']))
            && (used == Use::Unused || !literal.contains(char::is_whitespace))
        {
            let spans = values::literal_spans(literal, secrecy).into_iter();
            self.secrets.extend(spans.map(|it| span.start + it.start..span.start + it.end));
            return None;
        }
        (could_be_secret(value, secrecy) && !text[span.end..].starts_with('(')).then_some(span)
    }

    /// The secret in the word after an option such as `--password`, or after `Bearer`.
    fn argument(&mut self, word_span: Range<usize>) -> Option<Range<usize>> {
        let text = self.text;
        let word = &text[word_span.clone()];
        let program = self.program;
        if word.starts_with("-p") && matches!(program, Some(Program::Mysql | Program::Login)) {
            self.program = None;
            let (span, _) = self.value_at(word_span.start + 2);
            if could_be_secret(&text[span.clone()], Secrecy::Sure) {
                return Some(span);
            }
        }
        let is_user = matches!((program, word), (Some(Program::Curl), "-u" | "--user"));
        let is_header = || text[..word_span.start].trim_end_matches(' ').ends_with("ation:");
        let secrecy = match word {
            "-p" if program == Some(Program::Login) => Secrecy::Sure,
            "Bearer" | "bearer" | "Basic" | "Token" | "token" if is_header() => Secrecy::Sure,
            "Bearer" | "bearer" => Secrecy::Maybe,
            _ if is_user => Secrecy::Sure,
            _ => names::option_secrecy(word)?,
        };
        let from = run_end(text, word_span.end, |byte| byte == b' ');
        let (mut span, _) = (from > word_span.end).then(|| self.value_at(from))?;
        if is_user {
            span.start += text[span.clone()].find(':')? + 1;
        }
        let value = &text[span.clone()];
        (could_be_secret(value, secrecy) && (is_user || !could_act(value))).then_some(span)
    }
}
