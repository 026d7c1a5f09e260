//! The account of an undo in parts, which each channel lays out in the room that it has.

use serde::{Deserialize, Serialize};

/// What a person is told of an undo. Every text in it is masked and escaped.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// What came of it in a word or two, such as `Undone`.
    pub verdict: Option<String>,
    /// The sentence after that.
    pub headline: String,
    /// A line for each turn that it is about.
    pub titles: Vec<String>,
    /// The lists, with what cannot be taken back first.
    pub sections: Vec<ReportSection>,
    /// Sentences for the end.
    pub advice: Vec<String>,
}

/// One list of a [`Report`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReportSection {
    /// The line above it.
    pub heading: Option<String>,
    /// Its first rows.
    pub rows: Vec<ReportRow>,
    /// How many more there are than a result has room for.
    pub omitted: usize,
}

/// One item of a list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReportRow {
    /// What it says.
    pub text: String,
    /// The lines that a file would gain and lose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lines: Option<(usize, usize)>,
}

/// A line of a [`Report`], after its headline.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ReportLine {
    /// A title, a heading or advice.
    Prose(String),
    /// An item of a list. Counts of lines form a column.
    Row(String),
}

impl Report {
    /// How many rows of each list are in a result's `message`.
    pub(crate) const MESSAGE_ROWS_MAX: usize = 20;

    /// The verdict and the headline.
    pub(crate) fn first_line(&self) -> String {
        match &self.verdict {
            Some(verdict) => format!("{verdict}: {}", self.headline),
            None => self.headline.clone(),
        }
    }

    /// All lines but the first, with at most `rows_max` rows of each list.
    pub fn lines(&self, rows_max: usize) -> Vec<ReportLine> {
        let mut lines: Vec<_> = self.titles.iter().cloned().map(ReportLine::Prose).collect();
        for ReportSection { heading, rows, omitted } in &self.sections {
            lines.extend(heading.clone().map(ReportLine::Prose));
            let first = &rows[..rows.len().min(rows_max)];
            let counts = |row: &ReportRow| {
                row.lines
                    .map(|(added, removed)| format!("+{added} -{removed}  "))
                    .unwrap_or_default()
            };
            let width = first.iter().map(|row| counts(row).len()).max().unwrap_or(0);
            let row =
                |row: &ReportRow| ReportLine::Row(format!("{:width$}{}", counts(row), row.text));
            lines.extend(first.iter().map(row));
            let rest = rows.len() - first.len() + omitted;
            lines.extend((rest > 0).then(|| ReportLine::Row(format!("and {rest} more"))));
        }
        lines.extend(self.advice.iter().cloned().map(ReportLine::Prose));
        lines
    }

    /// Whether [`lines`](Self::lines) leaves out any row.
    pub(crate) fn is_cut_at(&self, rows_max: usize) -> bool {
        self.sections.iter().any(|section| section.omitted > 0 || section.rows.len() > rows_max)
    }

    /// All of it as text, with at most `rows_max` rows of each list.
    pub fn text(&self, rows_max: usize) -> String {
        let lines = self.lines(rows_max).into_iter().map(|line| match line {
            ReportLine::Prose(text) => text,
            ReportLine::Row(text) => format!("  {text}"),
        });
        Vec::from_iter([self.first_line()].into_iter().chain(lines)).join("\n")
    }
}
