//! Choosing rows by time, sender, class, kind, trace, outcome and text.

use myclaw::approval::{BatchId, EffectClass, Sender, Timestamp, TraceId, UnknownWord};
use myclaw::home::user_home;

use super::search::Search;
use super::{Fate, Index, IndexedRequest, Row, Subject};
use crate::time::Bound;

/// Every kind of event.
const KINDS: &[&str] = &[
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

/// The kind of event that `text` names.
pub(crate) fn parse_kind(text: &str) -> Result<&'static str, UnknownWord> {
    UnknownWord::find(KINDS, text).map(|index| KINDS[index])
}

/// The part of a [`Filter`] that figures can be narrowed by too. A record has to meet every option,
/// and any value of each.
#[derive(Debug, Clone, Default, PartialEq, Eq, clap::Args)]
#[command(next_help_heading = "Filters")]
pub(crate) struct Selection {
    /// From this time on: 2027-01-31, "2027-01-31 09:30", RFC 3339, today, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = Bound::start)]
    pub since: Option<Bound>,
    /// Up to this time, or to the end of this day
    #[arg(long, value_name = "TIME", value_parser = Bound::end)]
    pub until: Option<Bound>,
    /// About this sender, such as cli:ada, or any that begins so, such as cli:
    #[arg(long)]
    pub sender: Vec<NamePattern>,
    /// About this effect class, or any that begins so, such as fs_write
    #[arg(long)]
    pub class: Vec<NamePattern>,
}

impl Selection {
    /// Fails if it ends before it begins.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        if let (Some(Bound { at: since, .. }), Some(Bound { at: until, .. })) =
            (&self.since, &self.until)
        {
            anyhow::ensure!(since <= until, "--since ({since}) is later than --until ({until})");
        }
        Ok(())
    }

    pub(crate) fn includes_time(&self, at: Timestamp) -> bool {
        self.since.as_ref().is_none_or(|since| at >= since.at)
            && self.until.as_ref().is_none_or(|until| at <= until.at)
    }

    /// Whether it takes the sender, and any one of the classes.
    pub(crate) fn includes_subject(&self, subject: &Subject) -> bool {
        let is_sender = |name: &Sender| self.sender.iter().any(|it| it.matches(name.as_str()));
        let is_class = |name: &EffectClass| self.class.iter().any(|it| it.matches(name.as_str()));
        (self.sender.is_empty() || subject.sender.iter().any(is_sender))
            && (self.class.is_empty() || subject.class_names().any(is_class))
    }
}

/// A sender or a class, or the start of one. The reader's home folder in it can be `~` or spelled
/// out, whichever the ledger has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct NamePattern {
    /// As it was typed.
    pub text: String,
    other_spelling: Option<String>,
}

impl From<String> for NamePattern {
    fn from(text: String) -> Self {
        let respell = || {
            let ((kind, place), home) = (text.trim().split_once(':')?, user_home().ok()?);
            let home = home.to_str()?.trim_end_matches('/');
            let swap = |(from, to)| {
                let rest = place.strip_prefix::<&str>(from)?;
                (rest.is_empty() || rest.starts_with('/')).then(|| format!("{kind}:{to}{rest}"))
            };
            [("~", home), (home, "~")].into_iter().find_map(swap)
        };
        Self { other_spelling: respell(), text }
    }
}

impl NamePattern {
    fn matches(&self, name: &str) -> bool {
        [&self.text].into_iter().chain(&self.other_spelling).any(|pattern| names(pattern, name))
    }
}

/// Whether `pattern` is `name`, or its start up to a colon or a slash, or up to a closing `*`.
/// So `cli:ada` is not `cli:adam`.
fn names(pattern: &str, name: &str) -> bool {
    let start = pattern.trim().trim_end_matches('*');
    let Some((head, rest)) = name.split_at_checked(start.len()) else { return false };
    head.eq_ignore_ascii_case(start)
        && (rest.is_empty()
            || rest.starts_with([':', '/'])
            || pattern.trim().ends_with([':', '/', '*']))
}

/// The requests that a link in the browser leads to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Scope {
    Trace(TraceId, Sender),
    /// The approval that opened a batch, and what the batch granted.
    Batch(BatchId),
    /// Exactly one main class or, from one sender, what the tutor counts under a class.
    Class(EffectClass, Option<Sender>),
}

/// What a row has to meet, all of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Filter {
    pub selection: Selection,
    /// Any of these kinds of event.
    pub kinds: Vec<&'static str>,
    /// The start of a trace's id.
    pub trace: Option<String>,
    pub fate: Option<Fate>,
    pub scope: Option<Scope>,
    /// Words that must all occur, in any order and letter case.
    pub text: String,
    /// `text` has to occur as it stands.
    pub is_phrase: bool,
}

impl Filter {
    /// Whether it lets everything through.
    pub(crate) fn is_empty(&self) -> bool {
        Self { text: self.text.trim().to_owned(), ..self.clone() } == Self::default()
    }

    /// Tells the rows that meet it. Damage always does, since it may have held a match. Text is
    /// also looked for in an event's request and, unless `lists_events`, in a request's verdict.
    pub(crate) fn matcher(&self, index: &Index, lists_events: bool) -> impl Fn(Row) -> bool {
        let search = Search::new(&self.text, self.is_phrase);
        let is_of_kind = |row| {
            let event = index.record(row).and_then(|record| record.event().ok());
            event.is_some_and(|event| self.kinds.contains(&event.kind()))
        };
        move |row| {
            let request = index.request_of(row);
            let related = request.map(|it| if it.asked == row { it.ended } else { it.asked });
            let related = related.filter(|related| !lists_events || *related < row);
            let needs_request = self.trace.is_some() || self.fate.is_some() || self.scope.is_some();
            index.breaks.contains_key(&row)
                || self.selection.includes_time(index.time(row))
                    && self.selection.includes_subject(index.subject(row))
                    && request.map_or(!needs_request, |it| self.includes_request(index, row, it))
                    && (self.kinds.is_empty() || is_of_kind(row))
                    && search.finds(index, [row].into_iter().chain(related))
        }
    }

    fn includes_request(&self, index: &Index, row: Row, request: &IndexedRequest) -> bool {
        let is_in_scope = |scope: &Scope| match scope {
            Scope::Trace(trace_id, sender) => {
                index.trace_key(request) == (*trace_id, sender.as_str())
            }
            Scope::Batch(batch_id) => index.batches.get(batch_id).is_some_and(|batch| {
                batch.ended == Some(row)
                    || batch.uses.binary_search(&request.ended).is_ok()
                    || index.request_of(batch.opened) == Some(request)
            }),
            Scope::Class(class, None) => index.main_class(request) == class,
            Scope::Class(class, Some(sender)) => {
                index.subject(request.asked).is_about(sender, class)
            }
        };
        self.fate.is_none_or(|fate| fate == request.fate)
            && self.trace.as_ref().is_none_or(|start| request.trace_id.starts_with(start.trim()))
            && self.scope.as_ref().is_none_or(is_in_scope)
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
