//! Putting what an undo did, would do and left into words.

use super::view::View;
use crate::approval::UndoStatus;
use crate::protocol::{Question, UndoResult};
use crate::text::{escape, mask};

/// How many lines of each list are in a message.
const MESSAGE_LINES_MAX: usize = 20;
/// How many bytes of each list are in a result.
const LIST_BYTES_MAX: usize = 300 << 10;

/// The parts of an account. Nothing in it is masked or escaped yet.
#[derive(Debug, Default)]
pub struct Report {
    /// What was done.
    pub done: Vec<String>,
    /// What would be done.
    pub planned: Vec<String>,
    pub remains: Vec<String>,
    /// Sentences for the end.
    pub advice: Vec<String>,
    pub question: Option<Question>,
}

impl Report {
    /// The result, whose message starts with `headline`.
    pub fn result(self, view: &View, status: UndoStatus, headline: String) -> UndoResult {
        let mut lines = vec![shown(&headline)];
        let has_both = !self.done.is_empty() && !self.planned.is_empty();
        for (heading, list) in [
            (None, &self.done),
            (has_both.then_some("Still to do:"), &self.planned),
            (Some("What remains:"), &self.remains),
        ] {
            lines.extend(heading.filter(|_| !list.is_empty()).map(str::to_owned));
            let first = list.iter().take(MESSAGE_LINES_MAX).map(|line| shown(line)).collect();
            lines.extend(with_rest(first, list.len()).iter().map(|line| format!("  {line}")));
        }
        lines.extend(self.advice.iter().map(|line| shown(line)));
        UndoResult {
            trace_id: Some(view.trace_id),
            status,
            message: lines.join("\n"),
            sender: Some(view.sender.clone()),
            changes: bounded(&[self.done, self.planned].concat()),
            remains: bounded(&self.remains),
            question: self.question,
        }
    }
}

/// The result for a caller who has no trace to act on.
pub fn nothing(message: &str) -> UndoResult {
    UndoResult {
        trace_id: None,
        status: UndoStatus::AlreadyCompleted,
        message: shown(message),
        sender: None,
        changes: Vec::new(),
        remains: Vec::new(),
        question: None,
    }
}

pub fn shown(text: &str) -> String {
    escape(&mask(text)).into_owned()
}

fn bounded(list: &[String]) -> Vec<String> {
    let mut bytes = 0;
    let first = list.iter().map(|line| shown(line)).take_while(|line| {
        bytes += line.len();
        bytes <= LIST_BYTES_MAX
    });
    with_rest(first.collect(), list.len())
}

fn with_rest(mut first: Vec<String>, total: usize) -> Vec<String> {
    if first.len() < total {
        first.push(format!("and {} more", total - first.len()));
    }
    first
}
