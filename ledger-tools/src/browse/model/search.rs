//! Finding words in records.

use myclaw::approval::{Entry, Event};
use myclaw::ledger::Record;
use serde_json::Value;

use crate::event::describe;

/// A shorter word is no id, and would begin a good share of all ids.
const ID_PREFIX_MIN: usize = 4;

struct Word {
    text: String,
    /// As JSON spells it, to rule out most details without decoding them.
    json: String,
}

/// Words that must all occur, in any order and letter case.
pub struct Search(Vec<Word>);

impl Search {
    pub fn new(text: &str) -> Self {
        let words = text.split_whitespace().map(fold).map(|text| {
            let quoted = Value::from(text.as_str()).to_string();
            Word { json: quoted[1..quoted.len() - 1].to_owned(), text }
        });
        Self(words.collect())
    }

    /// Whether each word is in one of `records`. It takes no more of them than it needs.
    pub fn finds(&self, mut records: impl Iterator<Item = Record<'static>>) -> bool {
        let mut missing: Vec<&Word> = self.0.iter().collect();
        while !missing.is_empty() {
            let Some(record) = records.next() else { return false };
            let Ok(event) = record.event() else { continue };
            missing.retain(|word| !has_id(&event, &word.text));
            let words = fold(&event_words(&record, event));
            missing.retain(|word| !words.contains(&word.text));

            let json = record.details_json().unwrap_or_default();
            let text = fold(str::from_utf8(json).unwrap_or_default());
            if missing.iter().any(|word| text.contains(&word.json)) {
                let details = serde_json::from_slice(json).unwrap_or_default();
                missing.retain(|word| !holds(&details, &word.text));
            }
        }
        true
    }
}

/// Lower case, in which a Greek sigma is the same letter wherever in a word it stands.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        text.to_lowercase().replace('ς', "σ")
    }
}

fn has_id(event: &Event, prefix: &str) -> bool {
    let own = || match event {
        Event::Pending(request) => request.trace_id.starts_with(prefix),
        Event::BatchAutoGranted { batch_ids, .. } => {
            batch_ids.iter().any(|id| id.starts_with(prefix))
        }
        Event::BatchOpened(batch) => batch.batch_id.starts_with(prefix),
        Event::BatchRevoked { batch_id, .. } | Event::BatchExpired { batch_id } => {
            batch_id.starts_with(prefix)
        }
        _ => false,
    };
    prefix.len() >= ID_PREFIX_MIN
        && (event.request_id().is_some_and(|id| id.starts_with(prefix)) || own())
}

fn event_words(record: &Record<'_>, event: Event) -> String {
    match &event {
        Event::Pending(request) => {
            let classes = request.classes().map(|class| class.name.as_str());
            let names = [request.sender.as_str(), &request.tool_name].into_iter().chain(classes);
            names.collect::<Vec<_>>().join(" ")
        }
        _ => {
            let entry = Entry { seq: record.seq(), at: record.at(), event, details: None };
            format!("{} {}", entry.event.kind(), describe(&entry))
        }
    }
}

/// Looks at values alone, since every request has the same keys.
fn holds(value: &Value, word: &str) -> bool {
    match value {
        Value::String(text) => fold(text).contains(word),
        Value::Number(number) => number.to_string().contains(word),
        Value::Array(items) => items.iter().any(|item| holds(item, word)),
        Value::Object(fields) => fields.values().any(|field| holds(field, word)),
        Value::Null | Value::Bool(_) => false,
    }
}
