//! Masks a JSON value, where a key or an option can show that the string after it is a secret.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::names::{Secrecy, secrecy};
use super::{MASK, is_listed, mask, scan, shell};

/// What these keys hold is run.
const COMMAND_KEYS: &str = "command commands cmd argv";

/// Shorter text would be found all over a summary by chance.
const REPORTED_BYTES_MIN: usize = 6;
const REPORTED_MAX: usize = 32;

/// A function that masks a text.
type Masker<'m> = &'m dyn Fn(&str) -> Cow<'_, str>;

/// Masks the secrets in every key and string of a tool's arguments, and in commands with
/// `mask_command`. Gives the first few secrets that are now nowhere in the arguments, so that other
/// text can be cleared of them too.
pub fn mask_arguments(arguments: &mut Map<String, Value>, mask_command: Masker<'_>) -> Vec<String> {
    let mut walk = Walk { mask_command, secrets: Vec::new() };
    walk.fields(arguments);
    walk.secrets.retain(|secret| !arguments.values().any(|value| holds(value, secret)));
    walk.secrets
}

fn holds(value: &Value, part: &str) -> bool {
    match value {
        Value::String(text) => text.contains(part),
        Value::Array(items) => items.iter().any(|item| holds(item, part)),
        Value::Object(fields) => fields.values().any(|field| holds(field, part)),
        _ => false,
    }
}

struct Walk<'m> {
    mask_command: Masker<'m>,
    /// What masks have covered.
    secrets: Vec<String>,
}

impl Walk<'_> {
    fn value(&mut self, value: &mut Value, mask_text: Masker<'_>) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(masked) = mask_text(text) {
                    self.replace(text, masked);
                }
            }
            Value::Array(items) => {
                self.words(items, mask_text);
                items.iter_mut().for_each(|item| self.value(item, mask_text));
            }
            Value::Object(fields) => self.fields(fields),
            _ => {}
        }
    }

    fn fields(&mut self, fields: &mut Map<String, Value>) {
        // Lists of variables and headers are often written as `{"name": ..., "value": ...}`.
        let name = ["name", "key", "Name"].iter().find_map(|key| fields.get(*key)?.as_str());
        let name = name.filter(|name| secrecy(name).is_some()).map(str::to_owned);
        for (key, value) in fields.iter_mut() {
            let name = name.as_ref().filter(|_| key.eq_ignore_ascii_case("value")).unwrap_or(key);
            if let Some(secrecy) = secrecy(name) {
                self.named(name, value, secrecy);
            }
            self.value(value, if is_listed(key, COMMAND_KEYS) { self.mask_command } else { &mask });
        }
        if fields.keys().any(|key| matches!(mask(key), Cow::Owned(_))) {
            for (index, (key, value)) in std::mem::take(fields).into_iter().enumerate() {
                // Two keys can be masked alike, and neither value may be lost.
                let mut key = mask(&key).into_owned();
                while fields.contains_key(&key) {
                    key = format!("{key} ({index})");
                }
                fields.insert(key, value);
            }
        }
    }

    /// Masks a value that was given under a secret's name.
    fn named(&mut self, name: &str, value: &mut Value, secrecy: Secrecy) {
        match value {
            Value::String(text) => self.replace(text, scan::mask_given(name, text, secrecy)),
            Value::Number(_) if secrecy == Secrecy::Sure => *value = MASK.into(),
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.named(name, item, secrecy))
            }
            _ => {}
        }
    }

    /// Masks a list of strings as the command line that it may be.
    fn words(&mut self, items: &mut [Value], mask_text: Masker<'_>) {
        let words: Option<Vec<_>> = items.iter().map(|item| item.as_str().map(quoted)).collect();
        if let Cow::Owned(masked) = mask_text(&words.unwrap_or_default().join(" "))
            && let Some(words) = shlex::split(&masked).filter(|words| words.len() == items.len())
        {
            for (item, word) in items.iter_mut().zip(words) {
                if let Value::String(text) = item {
                    self.replace(text, word);
                }
            }
        }
    }

    /// Puts `masked` in place of `text`, and notes what its masks cover.
    fn replace(&mut self, text: &mut String, masked: String) {
        let mut kept = masked.split(MASK);
        let mut rest = kept.next().and_then(|start| text.strip_prefix(start)).unwrap_or_default();
        for next in kept.take(REPORTED_MAX.saturating_sub(self.secrets.len())) {
            let split = if next.is_empty() { Some((rest, "")) } else { rest.split_once(next) };
            let Some((secret, after)) = split else { break };
            if secret.len() >= REPORTED_BYTES_MIN && secret != MASK {
                self.secrets.push(secret.to_owned());
            }
            rest = after;
        }
        *text = masked;
    }
}

/// `word` as a person would quote it for a shell: with spaces, only from its `name=` or `-p` on.
fn quoted(word: &str) -> String {
    let inert = shell::inert_start(word);
    let bare = match inert.rfind('=') {
        _ if inert == word && !word.is_empty() => return word.to_owned(),
        _ if !word.contains(' ') || word.contains(['\'', '"']) => 0,
        Some(sign) => sign + 1,
        None => inert.strip_prefix("-p").map_or(0, |_| 2),
    };
    format!("{}'{}'", &word[..bare], word[bare..].replace('\'', r"'\''"))
}
