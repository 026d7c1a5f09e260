//! Finding text in records, in any letter case.

use myclaw::approval::{Entry, Event};
use myclaw::ledger::Record;
use serde_json::Value;

use super::{Index, Row, Subject};
use crate::event::{batch_ids, describe, describe_event};

/// A shorter word is no id, and would begin a good share of all ids.
const ID_PREFIX_MIN: usize = 4;

/// Terms that must all occur.
pub(crate) struct Search(Vec<String>);

impl Search {
    pub(crate) fn new(text: &str, is_phrase: bool) -> Self {
        let terms = if is_phrase { vec![text] } else { text.split_whitespace().collect() };
        Self(terms.into_iter().map(fold_case).collect())
    }

    /// Whether each term is in one of `rows`. It reads no more of them than it needs.
    pub(crate) fn finds(&self, index: &Index, mut rows: impl Iterator<Item = Row>) -> bool {
        let mut missing: Vec<&String> = self.0.iter().collect();
        while !missing.is_empty() {
            let Some(row) = rows.next() else { return false };
            if let Some(record) = index.record(row) {
                remove_found(&mut missing, &record, index.subject(row));
            }
        }
        true
    }
}

fn remove_found(missing: &mut Vec<&String>, record: &Record<'_>, subject: &Subject) {
    let Ok(event) = record.event() else { return };
    let mut entry = Entry { seq: record.seq(), at: record.at(), event, details: None };
    let own = match &entry.event {
        Event::Pending(request) => request.tool_name.to_string(),
        event => format!("{} {}", event.kind(), describe_event(event)),
    };
    let classes = subject.class_names().map(|class| class.as_str());
    let names: Vec<_> = [subject.sender_name(), &own].into_iter().chain(classes).collect();
    let names = fold_case(&names.join(" "));
    missing.retain(|term| !names.contains(*term) && !has_id(&entry.event, term));

    // Decoding details takes most of a search's time. JSON spells letters and digits as they are,
    // so its text rules out most records first.
    let json = record.details_json().unwrap_or_default();
    let text = names + &fold_case(str::from_utf8(json).unwrap_or_default());
    let may_occur =
        |term: &&String| term.split(|c: char| !c.is_alphanumeric()).all(|run| text.contains(run));
    if !json.is_empty() && missing.iter().any(may_occur) {
        entry.details = record.details().unwrap_or_default();
        let (words, values) = (fold_case(&describe(&entry)), serde_json::json!(entry.details));
        missing.retain(|term| !words.contains(*term) && !is_in_values(term, &values));
    }
}

/// Lower case, in which a Greek sigma is the same letter wherever in a word it stands.
fn fold_case(text: &str) -> String {
    text.to_lowercase().replace('ς', "σ")
}

fn has_id(event: &Event, prefix: &str) -> bool {
    prefix.len() >= ID_PREFIX_MIN
        && (event.request_id().is_some_and(|id| id.starts_with(prefix))
            || batch_ids(event).iter().any(|id| id.starts_with(prefix))
            || matches!(event, Event::Pending(request) if request.trace_id.starts_with(prefix)))
}

/// Keys do not count, since every request has the same ones.
fn is_in_values(term: &str, value: &Value) -> bool {
    match value {
        Value::String(text) => fold_case(text).contains(term),
        Value::Number(number) => number.to_string().contains(term),
        Value::Array(items) => items.iter().any(|item| is_in_values(term, item)),
        Value::Object(fields) => fields.values().any(|field| is_in_values(term, field)),
        Value::Null | Value::Bool(_) => false,
    }
}
