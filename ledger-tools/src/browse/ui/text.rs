//! Making text fit a column.

use myclaw::text::escape;
use ratatui::buffer::CellWidth;
use unicode_segmentation::UnicodeSegmentation;

/// How many cells `text` takes. It has to be escaped.
pub(crate) fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(cells).sum() }
}

fn cells(grapheme: &str) -> usize {
    grapheme.cell_width().into()
}

/// How many bytes of `graphemes` fit in `room` cells.
fn fitting<'a>(graphemes: impl Iterator<Item = &'a str>, room: usize) -> usize {
    let mut used = 0;
    let fits = graphemes.take_while(|grapheme| {
        used += cells(grapheme);
        used <= room
    });
    fits.map(str::len).sum()
}

/// `text`, escaped, and cut at its end if it is wider than `room`.
pub(crate) fn clip(text: &str, room: usize) -> String {
    let text = escape(text);
    match fitting(text.graphemes(true), room) == text.len() {
        true => text.into_owned(),
        false if room == 0 => String::new(),
        false => format!("{}…", &text[..fitting(text.graphemes(true), room - 1)]),
    }
}

/// Like [`clip`], but where a path begins at `path_from`, that loses its start and not its end.
/// `text` has to be escaped.
pub(crate) fn clip_path(text: &str, path_from: Option<usize>, room: usize) -> String {
    let Some((word, path)) = path_from.map(|from| text.split_at(from)) else {
        return clip(text, room);
    };
    let left = room.checked_sub(width(word) + 1).filter(|left| *left >= room / 3);
    let Some(left) = left.filter(|_| width(text) > room) else { return clip(text, room) };
    let end = &path[path.len() - fitting(path.graphemes(true).rev(), left)..];
    let whole = end.find('/').filter(|slash| *slash <= end.len() / 2).unwrap_or(0);
    format!("{word}…{}", &end[whole..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_between_characters_and_says_so() {
        assert_eq!(clip("abcdef", 6), "abcdef");
        assert_eq!(clip("abcdefg", 6), "abcde…");
        assert_eq!(clip("日本語日本語", 6), "日本…");
        assert_eq!(clip("a\x1b[2J", 20), r"a\x1b[2J");
        assert_eq!(clip("abc", 0), "");
    }

    #[test]
    fn a_path_keeps_its_end() {
        assert_eq!(clip_path("write /home/ada/src/main.rs", Some(6), 22), "write …/src/main.rs");
        assert_eq!(clip_path("fs_write:~/日本語/日本語/*", Some(9), 20), "fs_write:…/日本語/*");
        assert_eq!(clip_path("write /a", Some(6), 22), "write /a");
        assert_eq!(clip_path("a_very_long_verb:/a/b", Some(17), 10), "a_very_lo…");
    }
}
