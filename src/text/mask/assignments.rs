//! Secrets that are given to a name, in the syntax of any language, settings file or header.

use std::ops::Range;

use super::looks::{self, could_act, is_generated, is_identifier, is_mixed, is_wordy};
use super::names::{self, Secrecy};
use super::pairs::next_pair;
use super::scan::Scan;
use super::shell::{self, Use};
use super::value::Value;
use super::{blanks_end, is_listed, run_end, window};

/// What stands between a name and its value. Each comes before those that it starts with.
const SIGNS: [&str; 14] =
    ["===", "==", "=>", ":=", ":-", "?=", "?:", "||", "??", "<-", "=", ":", ",", "("];

/// These hold the value of a name that comes just before them.
const VALUE_KEYS: [&str; 5] = ["value", "Value", "default", "string", "ParameterValue"];

const STRINGS_MAX: usize = 4;
const ELEMENT_BYTES_MAX: usize = 512;
const DECLARATION_BYTES_MAX: usize = 80;

impl Scan<'_> {
    /// Finds the secret that is given to the name at `span`.
    pub(super) fn assigned(&mut self, span: Range<usize>) -> Option<()> {
        let text = self.text;
        let name_end = run_end(text, span.end, |byte| matches!(byte, b'\\' | b'"' | b'\'' | b']'));
        let name_end = name_end + if text[name_end..].starts_with("[]") { 2 } else { 0 };
        let sign_at = blanks_end(text, name_end);
        match text.as_bytes().get(sign_at)? {
            b'>' if sign_at == name_end => self.element(span, sign_at + 1),
            b'=' | b':' | b'?' | b'|' | b'<' | b',' | b'(' => {
                // What looks like a sign may be the start of the secret.
                self.signed(span.clone(), name_end, sign_at).or_else(|| self.spaced(span, sign_at))
            }
            _ if sign_at > name_end => self.spaced(span, sign_at),
            _ => None,
        }
    }

    /// A name whose closing quotes end at `name_end`, a sign, and a value.
    fn signed(&mut self, span: Range<usize>, name_end: usize, sign_at: usize) -> Option<()> {
        let (text, rest) = (self.text, &self.text[sign_at..]);
        let mut sign = SIGNS.into_iter().find(|sign| rest.starts_with(sign))?;
        if matches!(sign, "," | "(")
            && !rest[1..].trim_start_matches(' ').starts_with(['"', '\'', '\\'])
        {
            return None;
        }
        let secrecy = self.secrecy_of(span.clone(), sign)?;
        let (name, before) = (&text[span.clone()], &text[..span.start]);
        // In `NAME==x`, only a value that is quoted or set apart shows the sign to be longer.
        let is_set_apart = rest[sign.len()..].starts_with([' ', '"', '\'']);
        if sign_at == span.end && sign.starts_with('=') && !is_set_apart {
            sign = "=";
        }
        let after = sign_at + sign.len();
        let is_tight = sign_at == span.end && sign == "=";
        // After `NAME=` and a space comes a command.
        let from = if is_tight { after } else { blanks_end(text, after) };
        let mut value = self.value_at(span.end, from);
        let found = &text[value.span.clone()];
        if value.is_quoted() && self.open_at(span.end, from).holds(text.as_bytes()[from]) {
            // The quote may end the string that the name is in, as in `"password=" + word + "&"`.
            let is_joined = found.starts_with(|c: char| !c.is_alphanumeric()) && is_wordy(found);
            (!is_joined).then_some(())?;
        }
        if names::is_header(name) {
            let is_header = value.is_quoted() && sign != "(" || sign == ":";
            if is_header && self.header(value.clone(), span.end).is_some() {
                return Some(());
            }
        }
        match sign {
            ":-" if before.ends_with("${") => {
                value.end_at(found.find('}'));
                self.take(value, secrecy)
            }
            // A list or a call, where the next string is as likely to be another name.
            "," | "(" => {
                let is_pair = sign == "(" || name_end > span.end;
                let is_odd = |found: &str| is_mixed(found) || !is_wordy(found);
                (is_pair && value.is_quoted()).then(|| self.take_if(value, secrecy, is_odd))?
            }
            _ if is_tight => self.tight(span, value, secrecy),
            _ if value.is_quoted() => self.take(value, secrecy),
            "=" | ":" | ":=" | "?=" | "?:" if !before.ends_with('$') && !rest.starts_with("::") => {
                self.setting(span.clone(), sign, value, secrecy)
                    .or_else(|| self.declared(span.end, from, secrecy))
            }
            _ => None,
        }
    }

    /// How surely the word at `span` names a secret, in its surroundings.
    fn secrecy_of(&mut self, span: Range<usize>, sign: &str) -> Option<Secrecy> {
        let text = self.text;
        let (name, before) = (&text[span.clone()], &text[..span.start]);
        if sign == ":" && matches!(name, "data" | "stringData") {
            self.enter_secret_block(span);
            None
        } else if sign == ":" && span.start < self.secret_block_end
            || sign == "=" && self.cues.stores_secrets() && !name.starts_with('-')
        {
            Some(Secrecy::Sure)
        } else if sign == "=" && (before.ends_with(['?', '&']) || before.ends_with("&amp;")) {
            names::query_secrecy(name)
        } else if VALUE_KEYS.contains(&name) && !matches!(sign, "," | "(") {
            let mut earlier = self.earlier_words.iter().map(|word| &text[word.clone()]);
            let name = earlier.find(|word| !is_listed(word, "name key"))?;
            let is_near = span.start - self.earlier_words[0].end <= DECLARATION_BYTES_MAX;
            let is_named = !text[self.earlier_words[0].end..].starts_with(['(', '.', ':', '=']);
            (is_near && is_named).then(|| variable_secrecy(name))?
        } else {
            variable_secrecy(name)
                .or_else(|| matches!(sign, "=" | ":" | "=>").then(|| names::hinted(name))?)
        }
    }

    /// Notes how far the indented block after the key at `span` goes, in a Kubernetes secret.
    fn enter_secret_block(&mut self, span: Range<usize>) {
        let text = self.text;
        let indent = |line: &str| line.len() - line.trim_start_matches([' ', '+', '-']).len();
        let before = text[..span.start].trim_end_matches([' ', '+', '-']);
        if span.start >= self.secret_block_end
            && (before.is_empty() || before.ends_with('\n'))
            && *self.is_secret_manifest.get_or_insert_with(|| text.contains("kind: Secret"))
        {
            let mut lines = text[span.start..].split_inclusive('\n');
            let first = lines.next().map_or(0, str::len);
            let block = lines.take_while(|line| indent(line) > span.start - before.len());
            self.secret_block_end = span.start + first + block.map(str::len).sum::<usize>();
        }
    }

    /// `name=value`: a variable, an option, a parameter of an address, or a keyword argument.
    fn tight(&mut self, span: Range<usize>, mut value: Value, secrecy: Secrecy) -> Option<()> {
        let text = self.text;
        let name = text[span.clone()].trim_start_matches('-');
        let is_listed_pair = text[..span.start].ends_with(['?', '&', ';', ',', '"', '\'']);
        if !value.is_quoted() && is_listed_pair {
            value.end_at(next_pair(&text[value.span.clone()]));
        }
        let whole = &text[value.span.clone()];
        let used = self.uses.get_or_insert_with(|| shell::uses(text)).get(name).copied();
        let is_code = !value.is_quoted()
            && !names::is_shouted(name)
            && !text[span].starts_with('-')
            && (looks::is_expression(whole)
                || whole.split([',', ')']).next().is_some_and(|word| {
                    is_identifier(word)
                        && (word.len() < whole.len() || names::secrecy(word).is_some())
                }) && !is_generated(whole));
        let from = value.span.start;
        if is_code
            || !value.is_quoted()
                && whole.starts_with(['(', '['])
                && whole[1..].starts_with(['"', '\''])
        {
            return self.declared(from, from, secrecy);
        }
        self.take_if(value, secrecy, |found| match used {
            Some(Use::Command) => false,
            Some(Use::Argument) => !looks::could_name_file(found),
            None => true,
        })
    }

    /// `name: value` or `name = value` with no quotes, which may as well be source code or prose.
    fn setting(
        &mut self,
        span: Range<usize>,
        sign: &str,
        value: Value,
        secrecy: Secrecy,
    ) -> Option<()> {
        let text = self.text;
        let (name, whole) = (&text[span.clone()], &text[value.span.clone()]);
        let rest = &text[blanks_end(text, value.span.end)..];
        let ends_line = rest.is_empty() || rest.starts_with(['\n', '\r', '#']);
        if sign == ":" && ends_line && matches!(whole, "|" | "|-" | ">" | ">-") {
            // YAML puts the value on the next line.
            let from = run_end(text, value.span.end, |byte| byte.is_ascii_whitespace());
            let is_diff = text[from..].starts_with("+ ") || text[from..].starts_with("- ");
            let from = blanks_end(text, from + usize::from(is_diff));
            let value = self.value_at(span.end, from);
            return self.take_if(value, secrecy, |found| !found.starts_with("-----BEGIN"));
        }
        let ends_header = name.contains('-') && rest.starts_with(['"', '\'']);
        // A comma after it would make it a field in source code.
        let is_last = (ends_line || ends_header) && !whole.ends_with([',', ';', ')']);
        let is_expression = looks::is_expression(whole);
        self.take_if(value, secrecy, |found| {
            let is_word = found.bytes().all(|byte| byte.is_ascii_alphabetic());
            let is_setting = match sign {
                ":" => !looks::is_type(found) && !name.eq_ignore_ascii_case(found),
                _ => is_word && found.len() >= 8 && names::secrecy(found).is_none(),
            };
            let is_odd = found.len() >= 6 && !is_identifier(found);
            !is_expression && !could_act(found) && (is_odd || is_last && is_setting)
        })
    }

    /// A string further on in a declaration: after a type, as a default, or wrapped in a call.
    fn declared(&mut self, word_end: usize, from: usize, secrecy: Secrecy) -> Option<()> {
        let ahead = window(&self.text[from..], DECLARATION_BYTES_MAX);
        // A long string is often put on a line of its own.
        let start = run_end(ahead, 0, |byte| byte.is_ascii_whitespace() || b"([+-".contains(&byte));
        let quote_at =
            start + ahead[start..].replace("&'", "&_").find(['"', '\'', ',', ';', '\n'])?;
        let value = Some(Value::read(self.text, from + quote_at, self.open_at(word_end, from)));
        let value = value.filter(Value::is_quoted)?;
        let between = ahead[..quote_at].trim_end();
        if ["=", "||", "??", " or"].iter().any(|sign| between.ends_with(sign))
            && !between.contains('(')
        {
            self.take(value, secrecy)
        } else if quote_at == start || between.ends_with(['(', '[']) {
            self.strings(value, secrecy)
        } else {
            None
        }
    }

    /// The first few strings of a call or a list, as far as they are no words or names.
    fn strings(&mut self, first: Value, secrecy: Secrecy) -> Option<()> {
        let text = self.text;
        let (mut value, mut taken) = (first, None);
        for _ in 0..STRINGS_MAX {
            let end = value.end();
            let is_secret = |found: &str| {
                // In `getenv("DB_PASSWORD2")` it is another name.
                let is_name = is_wordy(found) && names::secrecy(found).is_some();
                let is_odd = found.len() >= 8 && is_mixed(found) || is_generated(found);
                is_odd && !is_name && !found.contains(' ')
            };
            taken = self.take_if(value, secrecy, is_secret).or(taken);
            let from = blanks_end(text, end + usize::from(text[end..].starts_with(',')));
            if !text[end..].starts_with(',') || !text[from..].starts_with(['"', '\'']) {
                break;
            }
            value = self.value_at(from, from);
        }
        taken
    }

    /// `name value`, as in a Dockerfile, a `.netrc`, SQL, a command that sets it, or a sentence.
    fn spaced(&mut self, span: Range<usize>, from: usize) -> Option<()> {
        let text = self.text;
        let (name, rest) = (&text[span.clone()], &text[from..]);
        if !text[..from].ends_with([' ', '\t'])
            || text[..span.start].ends_with('$')
            || name.starts_with('-')
        {
            return None;
        }
        let is_plain = rest.starts_with(|c: char| c.is_alphanumeric() || c == '"' || c == '\'');
        let is_odd =
            |found: &str| !could_act(found) && (is_plain && is_mixed(found) || is_generated(found));
        if self.cues.sets_names() {
            let secrecy = variable_secrecy(name).filter(|_| name != "secret")?;
            let value = self.value_at(span.end, from);
            let is_quoted = value.is_quoted();
            let is_last = !text[value.end()..].starts_with(' ');
            self.take_if(value, secrecy, |found| {
                is_quoted
                    || is_odd(found)
                    || is_last && names::is_shouted(name) && !could_act(found)
            })
        } else if rest.starts_with("is ") {
            self.take_if(self.value_at(span.end, from + 3), names::secrecy(name)?, is_odd)
        } else if rest.starts_with("string = ") {
            self.declared(span.end, from, names::secrecy(name)?)
        } else if name.len() >= 8
            && ["password", "passphrase", "requirepass", "masterauth"]
                .iter()
                .any(|ending| names::ends_with(name, ending))
            || self.cues.identifies_user() && name.eq_ignore_ascii_case("by")
        {
            let value = self.value_at(span.end, from);
            let is_string =
                value.is_quoted() && !self.open_at(span.end, from).holds(text.as_bytes()[from]);
            self.take_if(value, Secrecy::Sure, |found| is_string || is_odd(found))
        } else {
            None
        }
    }

    /// `<name>value</name>`, or an element with the name in its last attribute.
    fn element(&mut self, span: Range<usize>, from: usize) -> Option<()> {
        let text = self.text;
        let is_opening = text[..span.start].ends_with(['<', ':', '"', '.']);
        let secrecy = is_opening.then(|| self.secrecy_of(span, ">"))??;
        let (from, closer) = match text[from..].starts_with("<![CDATA[") {
            true => (from + 9, "]]>"),
            false => (run_end(text, from, |byte| byte.is_ascii_whitespace()), "</"),
        };
        let (inside, _) = window(&text[from..], ELEMENT_BYTES_MAX).split_once(closer)?;
        let inside = inside.trim_end();
        let is_text = closer == "]]>"
            || !inside.contains('\n') && (!inside.starts_with('<') || is_generated(inside));
        is_text.then(|| self.take(Value::exactly(from..from + inside.len()), secrecy))?
    }
}

/// [`names::secrecy`], but a variable such as `GITHUB_TOKEN` or `DB_PASS` has only one meaning.
fn variable_secrecy(name: &str) -> Option<Secrecy> {
    let is_plain = name.ends_with("_TOKEN") || name.ends_with("_PASS") || name == "TOKEN";
    let is_limit = name.starts_with("MAX_") || name.starts_with("MIN_");
    if is_plain && !is_limit { Some(Secrecy::Sure) } else { names::secrecy(name) }
}
