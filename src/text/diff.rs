//! Diffs that fit on a card.

use std::collections::HashSet;
use std::time::Duration;

use similar::TextDiff;

use super::{MASK, count, mask};

/// How many lines of a diff are kept.
pub const LINES_MAX: usize = 200;
const LINE_CHARS_MAX: usize = 500;

/// After this long the diff is still right, but no longer the shortest.
const SEARCH_TIME_MAX: Duration = Duration::from_millis(200);

/// The lines of a unified diff from `old` to `new`, [`bounded`].
pub fn unified(old: &str, new: &str) -> Vec<String> {
    let diff = TextDiff::configure().timeout(SEARCH_TIME_MAX).diff_lines(old, new);
    bounded(&diff.unified_diff().context_radius(2).missing_newline_hint(false).to_string())
}

/// Like [`unified`], with secrets masked first, since a hunk can begin in the middle of one. It
/// says so if the masks hide a change.
pub fn masked(old: &str, new: &str) -> Vec<String> {
    let (shown_old, shown_new) = (mask(old), mask(new));
    let mut lines = unified(&shown_old, &shown_new);
    if shown_old.contains(MASK) && hidden_lines(old, &shown_old) != hidden_lines(new, &shown_new) {
        lines.insert(0, "… a line that holds a masked secret changes".to_owned());
    }
    lines
}

/// The lines of `text` that masking has changed.
fn hidden_lines<'a>(text: &'a str, shown: &str) -> Vec<&'a str> {
    let shown: HashSet<_> = shown.lines().collect();
    text.lines().filter(|line| !shown.contains(line)).collect()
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

fn bounded_line(line: &str) -> String {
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
    fn a_cut_says_how_much_is_missing_and_is_not_cut_again() {
        let diff = unified("", &format!("{}\n{}", "é".repeat(900), "x\n".repeat(999)));
        assert!(diff[1].ends_with("é… 401 more characters not shown"), "{}", diff[1]);
        assert_eq!(diff.last().unwrap(), "… 801 more lines not shown");
        assert_eq!(bounded(&diff.join("\n")), diff);
    }
}
