//! What a verification found, and how it is printed.

use std::fmt;

use myclaw::approval::Seq;
use myclaw::text::{count, escape};
use serde::Serialize;

/// One of the things that are checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    /// Frames, hashes, links and events.
    Chain,
    /// The digests of details, and erasures.
    Details,
    /// sled against the mirror.
    Copies,
    /// Checkpoints and keys.
    Checkpoint,
    /// The history against the rules.
    Rules,
    /// The daemon's start-up snapshot against a full replay.
    Snapshot,
    /// The columns of a server's rows against their records.
    Rows,
}

/// Something that makes the ledger unsound.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// The check that found it.
    pub check: Check,
    /// The record at fault, if it is one record.
    pub seq: Option<Seq>,
    /// What it is. It is not escaped.
    pub message: String,
}

/// The result of a verification.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    /// How many records are well chained, from the first on.
    pub records: u64,
    /// How many of them a checkpoint vouches for. With a key given, only its checkpoints count.
    pub signed: u64,
    /// The origin that the ledger has now.
    pub origin: Option<String>,
    /// What is wrong, the earliest record first.
    pub problems: Vec<Problem>,
    /// What each check that passed has shown.
    #[serde(skip)]
    pub passed: Vec<(Check, String)>,
    /// What this verification says nothing about.
    pub not_covered: Vec<String>,
}

impl Report {
    /// Whether nothing is wrong.
    pub fn is_sound(&self) -> bool {
        self.problems.is_empty()
    }

    /// The earliest record that is at fault.
    pub fn first_bad(&self) -> Option<Seq> {
        self.problems.iter().filter_map(|problem| problem.seq).min()
    }

    pub(super) fn fail(&mut self, check: Check, seq: Option<Seq>, message: impl ToString) {
        self.problems.push(Problem { check, seq, message: message.to_string() });
        self.problems.sort_by_key(|problem| problem.seq.unwrap_or(Seq::MAX));
    }

    /// Notes that a check has passed, unless it has failed.
    pub(super) fn pass(&mut self, check: Check, message: String) {
        if self.problems.iter().all(|problem| problem.check != check) {
            self.passed.push((check, message));
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = escape(self.origin.as_deref().unwrap_or_default());
        match self.problems.first() {
            None => writeln!(f, "Sound: {} of {origin}", count(self.records, "record"))?,
            Some(problem) => writeln!(f, "UNSOUND: {}", escape(&problem.message))?,
        }
        let passed = self.passed.iter().map(|(check, message)| (*check, "ok", message));
        let failed = self.problems.iter().map(|problem| (problem.check, "FAIL", &problem.message));
        let mut lines: Vec<_> = passed.chain(failed).collect();
        lines.sort_by_key(|(check, ..)| *check);
        writeln!(f)?;
        for (check, mark, message) in lines {
            let name = format!("{check:?}").to_lowercase();
            writeln!(f, "  {mark:4}  {name:10}  {}", escape(message))?;
        }
        if !self.not_covered.is_empty() {
            writeln!(f, "\nNot covered:")?;
        }
        self.not_covered.iter().try_for_each(|line| writeln!(f, "  - {}", escape(line)))
    }
}
