//! Finds the text of a command that is headed into a credential file.
//!
//! The daemon masks that text wherever it occurs in the command, so a command could hide what it
//! runs by also writing it to a `.env`. Text is therefore withheld only if the command, assessed
//! again with a marker in each place of that text, does the same and writes every marker there.

mod literals;

use std::cmp::Reverse;

use super::Shell;
use crate::policy::analysis::Analysis;

/// A character of the private use area, which encloses a marker's number.
pub(super) const MARK: char = '\u{f8ff}';

const LINE_BYTES_MIN: usize = 3;
const LINES_MAX: usize = 2000;

/// How much text may be assessed again to tell the lines apart, once they have failed together.
const RETRIED_BYTES_MAX: usize = 1 << 20;
const RETRIES_MAX: usize = 40;

/// What a judgement came across, beyond its findings.
#[derive(Default)]
pub(super) struct Trail {
    /// Literal text that is headed into a credential file.
    pub(super) secret: Vec<String>,
    /// The value of each variable with a marker in it, once for each time that it was expanded.
    pub(super) marked_expansions: Vec<String>,
    /// Whether output may flow into a process substitution that does something irreversible.
    pub(super) has_dangerous_sink: bool,
    pub(super) steps_left: usize,
}

impl Shell<'_, '_> {
    /// Runs `step`, and takes its literal text for secret if it writes to a credential file.
    /// `is_joined` says that the text may also flow to the step's other commands.
    pub(in crate::policy) fn withholding<T>(
        &mut self,
        is_joined: bool,
        step: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let (literals, secret) = (self.literals.len(), self.trail.secret.len());
        let (writes, dangers) = (self.analysis.credential_writes, self.analysis.dangers);
        let result = step(self);
        let is_tame = self.analysis.dangers == dangers;
        if std::mem::replace(&mut self.analysis.credential_writes, writes) > writes && is_tame {
            self.trail.secret.extend(self.literals.drain(literals.min(self.literals.len())..));
        }
        if is_joined && !is_tame {
            self.trail.secret.truncate(secret);
        }
        result
    }

    /// Runs `step`, whose output is captured and may end up anywhere.
    pub(super) fn capturing<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        let (literals, secret) = (self.literals.len(), self.trail.secret.len());
        let result = step(self);
        self.literals.truncate(literals);
        self.trail.secret.truncate(secret);
        result
    }
}

/// The lines that can safely be masked in `sources`, longest first.
pub(super) fn withheld(
    analysis: &Analysis<'_>,
    trail: &Trail,
    sources: &[&str],
    assess: impl Fn(&mut Analysis<'_>, &[&str]) -> Trail,
) -> Vec<String> {
    if trail.has_dangerous_sink {
        return Vec::new();
    }
    let lines = trail.secret.iter().flat_map(|text| text.lines()).map(str::trim);
    // A line that the source spells with escapes or changing quotes is there only in pieces.
    let lines = lines.take(LINES_MAX).flat_map(|line| {
        let is_whole = sources.iter().any(|source| source.contains(line));
        line.split(move |c| !is_whole && "\"'\\$` ".contains(c))
    });
    let lines: indexmap::IndexSet<_> =
        lines.filter(|line| line.len() >= LINE_BYTES_MIN).take(LINES_MAX).collect();
    let mut lines: Vec<_> = lines
        .into_iter()
        .filter(|line| sources.iter().any(|source| source.contains(line)))
        .collect();
    lines.sort_by_key(|line| Reverse(line.len()));
    let are_only_data = |lines: &[&str]| {
        let (marked, count) = with_markers(sources, lines);
        let mut again = Analysis::new(analysis.policy, analysis.context);
        let found = assess(&mut again, &Vec::from_iter(marked.iter().map(String::as_str)));
        let (mut written, mut expanded) = (vec![false; count], vec![0; count]);
        markers(&found.secret, count).for_each(|number| written[number] = true);
        markers(&found.marked_expansions, count).for_each(|number| expanded[number] += 1);
        written.iter().all(|is_written| *is_written)
            && expanded.iter().all(|times| *times <= 1)
            && found.steps_left == trail.steps_left
            && again.effects.programs == analysis.effects.programs
            && again.effects.targets.keys().eq(analysis.effects.targets.keys())
    };
    if !lines.is_empty() && !are_only_data(&lines) {
        let size = 1 + sources.iter().map(|source| source.len()).sum::<usize>();
        lines.truncate(RETRIES_MAX.min(RETRIED_BYTES_MAX / size));
        lines.retain(|line| are_only_data(&[line]));
    }
    lines.into_iter().map(str::to_owned).collect()
}

/// The sources with a marker of its own for each occurrence of a line, and how many those are.
fn with_markers(sources: &[&str], lines: &[&str]) -> (Vec<String>, usize) {
    const BLANK: &str = "\u{f8fe}";
    let mut count = 0;
    let mut mark = |source: &&str| {
        let blanked =
            lines.iter().fold(source.replace(MARK, BLANK), |text, line| text.replace(line, BLANK));
        let mut parts = blanked.split(BLANK);
        let start = parts.next().unwrap_or_default().to_owned();
        parts.fold(start, |mut text, part| {
            text.extend([&*format!("{MARK}{count}{MARK}"), part]);
            count += 1;
            text
        })
    };
    (sources.iter().map(&mut mark).collect(), count)
}

fn markers(texts: &[String], count: usize) -> impl Iterator<Item = usize> {
    let numbers = texts.iter().flat_map(|text| text.split(MARK).skip(1).step_by(2));
    numbers.filter_map(|number| number.parse().ok()).filter(move |number| *number < count)
}
