//! Masks a JSON value, where a key or an option can show that the string after it is a secret.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::names::{Secrecy, option_secrecy, secrecy};
use super::scan::Program;
use super::values::{could_act, literal_spans};
use super::{MASK, cover, mask};

/// Masks the secrets in every key and string of `value`.
pub fn mask_json(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(masked) = mask(text) {
                *text = masked;
            }
        }
        Value::Array(items) => mask_list(items),
        Value::Object(fields) => mask_fields(fields),
        _ => {}
    }
}

/// Masks a value that was given under a secret's name.
fn mask_named(value: &mut Value, secrecy: Secrecy) {
    match value {
        Value::String(text) => *text = cover(text, &literal_spans(text, secrecy)),
        Value::Number(_) if secrecy == Secrecy::Sure => *value = MASK.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_named(item, secrecy)),
        _ => {}
    }
}

fn mask_fields(fields: &mut Map<String, Value>) {
    // Lists of variables and headers are often written as `{"name": ..., "value": ...}`.
    let named = fields.get("name").and_then(Value::as_str).and_then(secrecy);
    for (key, value) in fields.iter_mut() {
        mask_json(value);
        if let Some(secrecy) = secrecy(key).or(named.filter(|_| key == "value")) {
            mask_named(value, secrecy);
        }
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

/// Masks a list, which may be a program and its arguments.
fn mask_list(items: &mut [Value]) {
    let program = items.first().and_then(Value::as_str).and_then(|it| it.rsplit('/').next());
    let program = program.filter(|name| Program::named(name).is_some()).map(str::to_owned);
    let mut option = String::new();
    for item in items {
        mask_json(item);
        let Value::String(word) = item else { continue };
        if let Some(program) = &program {
            let context = format!("{program} {option} ");
            if let Some(masked) = mask(&format!("{context}{word}")).strip_prefix(&context) {
                *word = masked.to_owned();
            }
        }
        if let Some(secrecy) = option_secrecy(&option).filter(|_| !could_act(word)) {
            *word = cover(word, &literal_spans(word, secrecy));
        }
        option.clear();
        if word.starts_with('-') {
            option.push_str(word);
        }
    }
}
