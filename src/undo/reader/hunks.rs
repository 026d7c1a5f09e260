//! Comparing two texts by lines. As for git, only a line feed ends a line.

use std::time::{Duration, Instant};

use similar::{Algorithm, ChangeTag, DiffOp, DiffTag};

use super::{FileDiff, Hidden};
use crate::text::diff::masks_hide_change;
use crate::text::{MASK, mask};

/// After this long a diff is still right, but no longer the shortest.
const SEARCH_TIME_MAX: Duration = Duration::from_millis(200);
const CONTEXT_LINES: usize = 3;

fn compare<Line: Ord + std::hash::Hash>(old: &[Line], new: &[Line]) -> Vec<DiffOp> {
    let deadline = Some(Instant::now() + SEARCH_TIME_MAX);
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, deadline)
}

/// How many lines `new` has that `old` has not, and the reverse. It is `None` unless both are text.
pub(in crate::undo) fn line_counts(old: &[u8], new: &[u8]) -> Option<(usize, usize)> {
    if old.contains(&0) || new.contains(&0) {
        return None;
    }
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive(|it| *it == b'\n')));
    let same = compare(&old, &new).into_iter().filter(|op| op.tag() == DiffTag::Equal);
    let kept: usize = same.map(|op| op.old_range().len()).sum();
    Some((new.len() - kept, old.len() - kept))
}

pub(super) fn masked_diff(old: &[u8], new: &[u8]) -> FileDiff {
    let (added, removed) = line_counts(old, new).unwrap_or_default();
    let (is_bytewise, [old, new]) = match (str::from_utf8(old), str::from_utf8(new)) {
        (Ok(old), Ok(new)) => (false, [old, new].map(str::to_owned)),
        _ => (true, [old, new].map(|text| text.iter().copied().map(char::from).collect())),
    };
    // A hunk can begin in the middle of a secret, so the masks come first.
    let (shown_old, shown_new) = (mask(&old), mask(&new));
    let lines = hunks(&shown_old, &shown_new);
    let is_masked = (shown_old != old || shown_new != new)
        && (lines.iter().any(|line| line.contains(MASK)) || masks_hide_change(&old, &new));
    let hidden = (lines.is_empty() && old != new).then_some(Hidden::OnlySecret);
    FileDiff { lines, added, removed, hidden, is_masked, is_bytewise }
}

fn hunks(old: &str, new: &str) -> Vec<String> {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let mut lines = Vec::new();
    for ops in similar::group_diff_ops(compare(&old, &new), CONTEXT_LINES) {
        // A hunk that does not begin with unchanged lines is at the start of both texts.
        let (old_start, new_start) = match ops[0] {
            DiffOp::Equal { old_index, new_index, .. } => (old_index, new_index),
            _ => (0, 0),
        };
        let old_range = range(old_start, ops.iter().map(|op| op.old_range().len()).sum());
        let new_range = range(new_start, ops.iter().map(|op| op.new_range().len()).sum());
        lines.push(format!("@@ -{old_range} +{new_range} @@"));
        for change in ops.iter().flat_map(|op| op.iter_changes(&old, &new)) {
            let sign = match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            let whole = change.value().strip_suffix('\n');
            lines.push(format!("{sign}{}", whole.unwrap_or(change.value())));
            lines.extend(whole.is_none().then(|| "\\ No newline at end of file".to_owned()));
        }
    }
    lines
}

/// One side of a hunk's heading. An empty side names the line before it.
fn range(start: usize, length: usize) -> String {
    match length {
        0 => format!("{start},0"),
        1 => format!("{}", start + 1),
        _ => format!("{},{length}", start + 1),
    }
}
