//! Diffs that fit on a card.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use similar::TextDiff;

use super::{MASK, count, mask};

/// How many lines of a diff are kept.
pub(crate) const LINES_MAX: usize = 200;
const LINE_CHARS_MAX: usize = 500;

/// After this long the diff is still right, but no longer the shortest.
const SEARCH_TIME_MAX: Duration = Duration::from_millis(200);

/// The lines of a unified diff from `old` to `new`, [`bounded`].
pub(crate) fn unified(old: &str, new: &str) -> Vec<String> {
    let diff = TextDiff::configure().timeout(SEARCH_TIME_MAX).diff_lines(old, new);
    bounded(&diff.unified_diff().context_radius(3).missing_newline_hint(false).to_string())
}

/// What a diff says where [`masks_hide_change`].
pub(crate) const HIDDEN_CHANGE: &str = "… a line that holds a masked secret changes";

/// Like [`unified`], with secrets masked first, since a hunk can begin in the middle of one. It
/// says so if the masks hide a change.
pub fn masked(old: &str, new: &str) -> Vec<String> {
    let mut lines = unified(&mask(old), &mask(new));
    if masks_hide_change(old, new) {
        lines.insert(0, HIDDEN_CHANGE.to_owned());
    }
    lines
}

/// Whether a secret changes from `old` to `new`, which a diff of the masked texts would not show.
pub(crate) fn masks_hide_change(old: &str, new: &str) -> bool {
    let before = secret_lines(old);
    !before.is_empty() && before != secret_lines(new)
}

/// The lines of `text` that masking changes.
fn secret_lines(text: &str) -> Vec<&str> {
    let shown = mask(text);
    if !shown.contains(MASK) {
        return Vec::new();
    }
    let shown: HashSet<_> = shown.lines().collect();
    text.lines().filter(|line| !shown.contains(line)).collect()
}

/// Each line of a diff with its number: in the old file for one that is removed, else in the new.
/// A line has none outside a hunk whose heading gives its place.
pub fn numbered(diff: &[String]) -> impl Iterator<Item = (Option<u32>, &str)> {
    let (mut old, mut new) = (0..0, 0..0);
    diff.iter().map(move |line| {
        let number = match line.chars().next() {
            Some('@') => {
                (old, new) = (hunk_range(line, '-'), hunk_range(line, '+'));
                None
            }
            Some('-') => old.next(),
            Some('+') => new.next(),
            Some(' ') => {
                old.next();
                new.next()
            }
            _ => None,
        };
        (number, line.as_str())
    })
}

/// The lines of one side that a heading such as `@@ -3,2 +3,4 @@` names.
fn hunk_range(heading: &str, sign: char) -> Range<u32> {
    let parse = |range: &str| {
        let (start, length) = range.split_once(',').unwrap_or((range, "1"));
        let start: u32 = start.parse().ok()?;
        Some(start..start.checked_add(length.parse().ok()?)?)
    };
    heading.split(' ').take(3).find_map(|word| parse(word.strip_prefix(sign)?)).unwrap_or(0..0)
}

/// The lines of a diff, cut to what a person would read. Each cut says how much it left out.
pub fn bounded(diff: &str) -> Vec<String> {
    let mut lines = diff.split_terminator('\n');
    let mut kept: Vec<String> = lines.by_ref().take(LINES_MAX).map(bounded_line).collect();
    // The slack keeps the opening and closing lines of a diff that was bounded before.
    match lines.clone().count() {
        ..=2 => kept.extend(lines.map(bounded_line)),
        more => kept.push(format!("… {} not shown", count(more, "more line"))),
    }
    kept
}

/// One line, cut to what a person would read.
pub(crate) fn bounded_line(line: &str) -> String {
    // The slack keeps the closing words of a line that was bounded before.
    if line.chars().nth(LINE_CHARS_MAX + 50).is_none() {
        return line.to_owned();
    }
    let mut chars = line.chars();
    let head: String = chars.by_ref().take(LINE_CHARS_MAX).collect();
    format!("{head}… {} not shown", count(chars.count(), "more character"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_edit_is_shown_whole() {
        assert_eq!(unified("a\nb\n", "a\nc"), ["@@ -1,2 +1,2 @@", " a", "-b", "+c"]);
    }

    #[test]
    fn lines_are_numbered_by_their_own_side() {
        let diff = ["@@ -7,2 +9,3 @@", " a", "-b", "+c", "+d", "--- a/x", "@@", "+e"];
        let diff = diff.map(String::from);
        let numbers: Vec<_> = numbered(&diff).map(|(number, _)| number.unwrap_or(0)).collect();
        assert_eq!(numbers, [0, 9, 8, 10, 11, 0, 0, 0]);
    }

    #[test]
    fn a_cut_says_how_much_is_missing_and_is_not_cut_again() {
        let diff = unified("", &format!("{}\n{}", "é".repeat(900), "x\n".repeat(999)));
        assert!(diff[1].ends_with("é… 401 more characters not shown"), "{}", diff[1]);
        assert_eq!(diff.last().unwrap(), "… 801 more lines not shown");
        assert_eq!(bounded(&diff.join("\n")), diff);
    }
}
