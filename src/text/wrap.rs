//! Wrapping that keeps every character.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthChar;

/// The most columns that `text` takes. Terminals disagree about some characters, and a row that
/// is too long would spill into the column of labels.
pub fn columns(text: &str) -> usize {
    let width = |c: char| match c {
        // The half-width voicing marks count as combining, and yet are given a cell.
        '\u{ff9e}' | '\u{ff9f}' => 1,
        _ => c.width_cjk().unwrap_or(1),
    };
    text.chars().map(width).sum()
}

/// Cuts `text` into rows of at most `width` columns that, joined, give `text` again.
///
/// A break between words leaves the space at the start of the next row. At the end of a row it
/// could not be seen, and `rm -r a /` would read the same as `rm -r a/`.
pub fn wrap(text: &str, width: usize) -> Vec<&str> {
    let mut rows = Vec::new();
    let mut rest = text;
    loop {
        let (row, next) = rest.split_at(row_end(rest, width));
        rows.push(row);
        if next.is_empty() {
            return rows;
        }
        rest = next;
    }
}

fn row_end(text: &str, width: usize) -> usize {
    let mut used = 0;
    let (mut word_end, mut word_end_column) = (0, 0);
    let mut follows_space = true;
    for (index, grapheme) in text.grapheme_indices(true) {
        let is_space = grapheme.starts_with(' ');
        if is_space && !follows_space {
            (word_end, word_end_column) = (index, used);
        }
        used += columns(grapheme);
        if used > width && index > 0 {
            // Going back a long way for a space wastes the row, above all before a long path.
            let is_near = word_end_column >= width / 2;
            return if word_end > 0 && (is_near || follows_space) { word_end } else { index };
        }
        follows_space = is_space;
    }
    text.len()
}

/// As much of the end of `text` as fits in `width` columns.
pub fn tail(text: &str, width: usize) -> &str {
    let mut used = 0;
    let fits = text.grapheme_indices(true).rev().take_while(|(_, grapheme)| {
        used += columns(grapheme);
        used <= width
    });
    &text[fits.last().map_or(text.len(), |(index, _)| index)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_space_at_a_break_stays_in_sight() {
        assert_eq!(wrap("rm -r abcd /", 10), ["rm -r abcd", " /"]);
        assert_eq!(wrap("rm -r abcd/", 10), ["rm -r", " abcd/"]);
        assert_eq!(wrap("a /very/long/path", 10), ["a /very/lo", "ng/path"]);
        assert_eq!(wrap("日本語日本語", 5), ["日本", "語日", "本語"]);
        assert_eq!(wrap("", 5), [""]);
    }

    #[test]
    fn rows_fit_and_join_to_the_text() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["a", "word", " b", "  c", "日本", "e\u{301}", "🙂", "→", "/"];
        for _ in 0..500 {
            let text: String = (0..40).map(|_| random.choice(pieces).unwrap()).collect();
            let width = random.usize(4..30);
            let rows = wrap(&text, width);
            assert_eq!(rows.concat(), text);
            for row in rows {
                assert!(columns(row) <= width && !row.ends_with(' '), "{row:?} in {width}");
            }
        }
    }
}
