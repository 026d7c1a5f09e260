//! Choosing events by time, sender, class, kind, trace and text.

use foldhash::HashSet;
use myclaw::approval::{Entry, Event, RequestId, Timestamp, UnknownWord};
use serde_json::Value;

use crate::event::{Subject, describe};
use crate::time;

/// Every kind of event.
pub const KINDS: &[&str] = &[
    "pending",
    "granted",
    "denied",
    "timeout",
    "batch_auto_granted",
    "withdrawn",
    "batch_opened",
    "batch_revoked",
    "batch_expired",
    "tutor_caught",
    "tutor_muted",
    "tutor_unmuted",
    "autonomy_changed",
    "started",
    "left_behind",
    "redeemed",
    "finished",
    "executor_reversed",
    "undo_began",
    "undo",
    "undo_files",
    "redo",
    "copies_expired",
    "daemon_started",
    "settings_changed",
    "ledger_created",
    "copy_completed",
    "repaired",
    "restored",
    "redacted",
    "paired",
    "unpaired",
    "card_sent",
    "card_closed",
    "command_taken",
    "checkpoint_sent",
];

/// The options that choose events. An event has to meet every option, and any value of each.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// From this time on: 2027-01-31, "2027-01-31 09:30", RFC 3339, today, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    pub since: Option<Timestamp>,
    /// Up to this time, or to the end of this day
    #[arg(long, value_name = "TIME", value_parser = time::parse_end)]
    pub until: Option<Timestamp>,
    /// About this sender, such as cli:ada, or any that begins so, such as cli:
    #[arg(long)]
    pub sender: Vec<String>,
    /// About this effect class, or any that begins so, such as fs_write
    #[arg(long)]
    pub class: Vec<String>,
    /// Of these kinds, such as denied,timeout
    #[arg(long, value_delimiter = ',', value_parser = kind)]
    pub kind: Vec<&'static str>,
    /// In the trace whose id begins so
    #[arg(long, value_name = "ID")]
    pub trace: Option<String>,
    /// With this text in it or in its request, in any letter case
    #[arg(long, visible_alias = "grep")]
    pub text: Option<String>,
}

fn kind(text: &str) -> Result<&'static str, UnknownWord> {
    UnknownWord::find(KINDS, text).map(|index| KINDS[index])
}

/// Whether `pattern` is `name`, or its start up to a colon or a slash, or up to a closing `*`.
/// So `cli:ada` is not `cli:adam`.
pub fn names(pattern: &str, name: &str) -> bool {
    let start = pattern.trim().trim_end_matches('*');
    let Some((head, rest)) = name.split_at_checked(start.len()) else { return false };
    head.eq_ignore_ascii_case(start)
        && (rest.is_empty()
            || rest.starts_with([':', '/'])
            || pattern.trim().ends_with([':', '/', '*']))
}

impl Filter {
    /// Whether an event meets everything but `text`.
    pub fn admits(&self, at: Timestamp, kind: &str, subject: &Subject) -> bool {
        let any =
            |patterns: &[String], name: &str| patterns.iter().any(|pattern| names(pattern, name));
        let mut classes = subject.effect_class.iter().chain(&subject.extra_classes);
        self.since.is_none_or(|since| at >= since)
            && self.until.is_none_or(|until| at <= until)
            && (self.kind.is_empty() || self.kind.contains(&kind))
            && (self.sender.is_empty()
                || subject.sender.as_ref().is_some_and(|sender| any(&self.sender, sender.as_str())))
            && (self.class.is_empty() || classes.any(|class| any(&self.class, class.as_str())))
            && (self.trace.as_ref())
                .is_none_or(|start| subject.trace_id.is_some_and(|id| id.starts_with(start.trim())))
    }
}

/// A search for text. It is given every entry in order, since what is found in a request is found
/// in the request's later events too.
#[derive(Debug)]
pub struct Search {
    text: String,
    requests: HashSet<RequestId>,
}

impl Search {
    /// A search for `text` in any letter case.
    pub fn new(text: &str) -> Self {
        Self { text: text.to_lowercase(), requests: HashSet::default() }
    }

    /// Whether the text is in the next entry or its request.
    pub fn finds(&mut self, entry: &Entry, subject: &Subject) -> bool {
        if subject.request_id.is_some_and(|id| self.requests.contains(&id)) {
            return true;
        }
        let holds = |value: serde_json::Result<Value>| value.is_ok_and(|value| self.is_in(&value));
        let is_found = self.is_in(&describe(entry).into())
            || holds(serde_json::to_value(subject))
            || holds(serde_json::to_value(&entry.details));
        if is_found && let Event::Pending(request) = &entry.event {
            self.requests.insert(request.request_id);
        }
        is_found
    }

    /// Looks at the values and not at their JSON, in which a quote or a new line is spelled
    /// otherwise and every key would match.
    fn is_in(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => text.to_lowercase().contains(&self.text),
            Value::Array(items) => items.iter().any(|item| self.is_in(item)),
            Value::Object(fields) => fields.values().any(|field| self.is_in(field)),
            Value::Number(number) => number.to_string().contains(&self.text),
            Value::Null | Value::Bool(_) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::names;

    #[test]
    fn a_name_matches_whole_or_up_to_a_separator() {
        for pattern in ["cli:ada", "CLI:Ada ", "cli", "cli:", "cli:a*", "*"] {
            assert!(names(pattern, "cli:ada"), "{pattern}");
        }
        for pattern in ["cli:ad", "cl", "cli:adam", "ada", "é"] {
            assert!(!names(pattern, "cli:ada"), "{pattern}");
        }
        assert!(names("fs_write:~/out/*", "fs_write:~/out/a/*"));
        assert!(!names("fs_write:~/out", "fs_write:~/out-old/*"));
    }
}
