//! Where the value after a name or an option begins and ends.

use std::ops::Range;

use super::{Reading, shell, window};

/// A value is judged by this much of it. One that is masked is then followed to its real end.
const JUDGED_BYTES_MAX: usize = 512;

/// How a single quote is written within single quotes, in a shell.
const NESTED_QUOTES: [&str; 2] = ["'\\''", "'\"'\"'"];

/// Each comes before those that it starts with.
const QUOTES: [&str; 8] =
    [NESTED_QUOTES[0], NESTED_QUOTES[1], "\"\"\"", "'''", "\\\"", "\\'", "\"", "'"];

/// The kinds of quotes of which a line has had an odd number so far.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct OpenQuotes {
    single: bool,
    double: bool,
}

impl OpenQuotes {
    pub(super) fn pass(&mut self, byte: u8) {
        match byte {
            b'\'' => self.single ^= true,
            b'"' => self.double ^= true,
            b'\n' => *self = Self::default(),
            _ => {}
        }
    }

    pub(super) fn any(self) -> bool {
        self.single || self.double
    }

    pub(super) fn holds(self, quote: u8) -> bool {
        quote == b'\'' && self.single || quote == b'"' && self.double
    }
}

/// A value, without its quotes.
#[derive(Debug, Clone)]
pub(super) struct Value {
    pub(super) span: Range<usize>,
    /// The quote on both sides of it, or nothing.
    pub(super) quote: &'static str,
    /// It is longer than `span`, which holds only what is judged.
    is_cut: bool,
    /// The quotes that it lies in.
    open: OpenQuotes,
}

impl Value {
    /// The value that starts at `from`, where the quotes `open` are open.
    pub(super) fn read(text: &str, from: usize, mut open: OpenQuotes) -> Self {
        let rest = &text[from..];
        let is_prefixed = matches!(rest.as_bytes(), [b'b' | b'r' | b'$' | b'@', b'\'' | b'"', ..]);
        let quote_at = from + usize::from(is_prefixed && !open.any());
        let mut start = from;
        if let Some(quote) = QUOTES.into_iter().find(|quote| text[quote_at..].starts_with(quote)) {
            let inside = quote_at + quote.len();
            if let Some(length) = quoted_length(window(&text[inside..], JUDGED_BYTES_MAX), quote) {
                return Self { span: inside..inside + length, quote, is_cut: false, open };
            } else if quote_at == from {
                // It is long, or its text was cut short, or the quote ends another string.
                quote.bytes().for_each(|byte| open.pass(byte));
                start = inside;
            }
        }
        let judged = window(&text[start..], JUDGED_BYTES_MAX);
        let length = bare_length(judged, open);
        let is_cut = length == judged.len() && start + length < text.len();
        Self { span: start..start + length, quote: "", is_cut, open }
    }

    /// A value whose ends are known already, and which holds no escapes.
    pub(super) fn exactly(span: Range<usize>) -> Self {
        Self { span, quote: "'", is_cut: false, open: OpenQuotes::default() }
    }

    /// A part of `outer` whose ends are known.
    pub(super) fn within(span: Range<usize>, outer: &Self) -> Self {
        let quote = if outer.likely_reading() == Reading::Literal { "'" } else { "\"" };
        Self { quote, ..Self::exactly(span) }
    }

    pub(super) fn is_quoted(&self) -> bool {
        !self.quote.is_empty()
    }

    /// Where the text goes on after it.
    pub(super) fn end(&self) -> usize {
        self.span.end + self.quote.len()
    }

    /// How it would be read if the text were a script, going by its quotes alone.
    pub(super) fn likely_reading(&self) -> Reading {
        match self.quote.ends_with('\'') || !self.is_quoted() && self.open.single {
            true => Reading::Literal,
            false => Reading::Interpolated,
        }
    }

    /// Ends it after `length` bytes, if that is given.
    pub(super) fn end_at(&mut self, length: Option<usize>) {
        if let Some(length) = length {
            (self.span.end, self.is_cut) = (self.span.start + length, false);
        }
    }

    /// Takes in the part of a long value that was not judged.
    pub(super) fn complete(&mut self, text: &str) {
        if std::mem::take(&mut self.is_cut) {
            self.span.end += bare_length(&text[self.span.end..], self.open);
        }
    }

    /// Leaves out the punctuation after a bare value, and any end that reads as a command.
    pub(super) fn trimmed(mut self, text: &str) -> Self {
        let mut value = &text[self.span.clone()];
        let operators = [" -", "; ", " | ", " && ", " || ", " > "];
        let is_script = operators.iter().any(|operator| value.contains(operator));
        if is_script || !self.quote.ends_with('\'') {
            value = &value[..shell::substitution_start(value).unwrap_or(value.len())];
        }
        if is_script {
            value = value.split(' ').next().unwrap_or(value);
        }
        if is_script || !self.is_quoted() {
            value =
                value.trim_end_matches([',', ';', ':', '.', ')', ']', '}', '\\', '"', '\'', '`']);
            value = &value[..shell::operator_start(value).unwrap_or(value.len())];
        }
        self.is_cut &= value.len() + 8 > self.span.len();
        self.span.end = self.span.start + value.len();
        self
    }
}

/// How far it is to the `quote` that closes a string, within its line.
fn quoted_length(text: &str, quote: &str) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    loop {
        let rest = &bytes[at..];
        let nested = NESTED_QUOTES.iter().find(|nested| rest.starts_with(nested.as_bytes()));
        at += match (rest, nested) {
            ([] | [b'\n', ..], _) => return None,
            (_, Some(nested)) if quote == "'" => nested.len(),
            // SQL and YAML write a quote twice.
            ([b'\'', b'\'', next, ..], _) if quote == "'" && at > 0 && next.is_ascii_graphic() => 2,
            _ if rest.starts_with(quote.as_bytes()) => return Some(at),
            // A shell takes a backslash in single quotes as itself.
            ([b'\\', b'\''] | [b'\\', b'\'', b' ' | b'\n' | b'\r', ..], _) if quote == "'" => 1,
            ([b'\\', b'\'', b'\\', b'\'', b'\'', ..], _) if quote == "'" => 1,
            ([b'\\', b'\\' | b'"' | b'\'', ..], _) => 2,
            _ => 1,
        };
    }
}

/// How far it is to the end of a word, or of the string that the word lies in.
pub(super) fn bare_length(text: &str, open: OpenQuotes) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 0);
    loop {
        let rest = &bytes[at..];
        let nested = NESTED_QUOTES.iter().find(|nested| rest.starts_with(nested.as_bytes()));
        at += match (rest, nested) {
            ([], _) => return at,
            (_, Some(nested)) if open.single => nested.len(),
            ([byte, ..], _) if byte.is_ascii_whitespace() || open.holds(*byte) => return at,
            // An escaped line break, before the next setting.
            ([b'\\', b'n', after @ ..], _) if open.any() && starts_setting(after) => return at,
            ([b'\\', b'\\' | b'"', ..], _) if open.double && !open.single => 2,
            ([b'\\', b'\'', ..], _) if !open.any() => 2,
            _ => 1,
        };
    }
}

fn starts_setting(text: &[u8]) -> bool {
    let length = text.iter().take(64).take_while(|byte| super::is_word(**byte)).count();
    match text.get(length) {
        Some(b'=' | b':') => length >= 3,
        None | Some(b'"' | b'\'' | b' ') => length == 0,
        _ => false,
    }
}
