//! Putting what an undo did, would do and left into words.

use std::collections::BTreeMap;

use super::choose::Chosen;
use super::view::View;
use crate::approval::{Sender, UndoStatus};
use crate::protocol::{Question, UndoResult};
use crate::text::{escape, mask};
use crate::undo::Account;

/// How many lines of each list are in a message.
const MESSAGE_LINES_MAX: usize = 20;
/// How many generated folders are named.
const GENERATED_MAX: usize = 5;
/// How many bytes of each list are in a result.
const LIST_BYTES_MAX: usize = 300 << 10;

/// The parts of an account. Nothing in it is masked or escaped yet.
#[derive(Debug, Default)]
pub struct Report {
    /// A line for each turn that it is about.
    pub titles: Vec<String>,
    /// What was done.
    pub done: Vec<String>,
    /// What would be done.
    pub planned: Vec<String>,
    /// The lines that a file would gain and lose, by its line in `planned`.
    pub counts: BTreeMap<String, String>,
    pub remains: Vec<String>,
    /// Sentences for the end.
    pub advice: Vec<String>,
    pub question: Option<Question>,
}

impl Report {
    /// Adds something that was done or, in a dry run, would be.
    pub fn did(
        &mut self,
        is_dry: bool,
        [done, planned]: [&str; 2],
        what: &str,
        words: Option<String>,
    ) {
        let words = words.map(|words| format!(": {words}")).unwrap_or_default();
        match is_dry {
            true => self.planned.push(format!("{planned} {what}")),
            false => self.done.push(format!("{done} {what}{words}")),
        }
    }

    /// Adds the files that change and those that remain.
    pub fn add_files(&mut self, files: &Account, is_planned: bool) {
        self.remains.extend(files.remains.iter().cloned());
        self.add_changes(files, is_planned);
    }

    /// Adds the files that change, and names the folders that were left out.
    pub fn add_changes(&mut self, files: &Account, is_planned: bool) {
        let list = if is_planned { &mut self.planned } else { &mut self.done };
        list.extend(files.changes.iter().cloned());
        self.counts.clone_from(&files.counts);
        self.advice.extend(files.stat.iter().map(|stat| format!("In all: {stat}")));
        let first = files.generated.iter().take(GENERATED_MAX).map(|folder| format!("{folder}/"));
        let named = with_rest(first.collect(), files.generated.len()).join(", ");
        if !named.is_empty() {
            self.advice
                .push(format!("Generated folders are not saved, and stay as they are: {named}"));
        }
    }

    /// The result, whose message starts with `headline`.
    pub fn result(self, view: &View, status: UndoStatus, headline: String) -> UndoResult {
        let mut lines = vec![shown(&headline)];
        lines.extend(self.titles.iter().map(|line| shown(line)));
        let has_both = !self.done.is_empty() && !self.planned.is_empty();
        for (heading, list) in [
            (None, &self.done),
            (has_both.then_some("Still to do:"), &self.planned),
            (Some("What remains:"), &self.remains),
        ] {
            lines.extend(heading.filter(|_| !list.is_empty()).map(str::to_owned));
            let counts = |line: &String| self.counts.get(line).map_or("", String::as_str);
            let first = list.iter().take(MESSAGE_LINES_MAX);
            let width =
                first.clone().map(|line| counts(line).len()).max().filter(|width| *width > 0);
            let width = width.map_or(0, |width| width + 2);
            let first =
                first.map(|line| format!("{:width$}{}", counts(line), shown(line))).collect();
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

/// The result of a search that found nothing. `lack` says what the sender does not have.
pub fn no_trace(sender: &Sender, chosen: &Chosen, lack: &str) -> UndoResult {
    let place = chosen.project.as_ref().map(|project| {
        format!(" in {}. `myclaw undo --list` shows the traces of all projects", project.display())
    });
    nothing(&format!("Nothing to undo: {sender} {lack}{}.", place.unwrap_or_default()))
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
