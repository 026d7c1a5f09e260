//! Visible escapes for characters that would move the cursor, reorder text or show as nothing.

use std::borrow::Cow;
use std::fmt::Write;

use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

/// A longer run of spaces could push what follows it out of sight, so it is shown as a count.
const SPACES_MAX: usize = 40;

/// More combining marks than any script needs on one letter smear over the lines around it.
const MARKS_MAX: usize = 4;

/// `text` as one line in which every character can be seen. Escaping twice changes nothing.
pub fn escape(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if is_plain && (text.len() <= SPACES_MAX || !text.contains("        ")) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    let mut marks = 0;
    while let Some(c) = chars.next() {
        let is_mark = !c.is_ascii() && c.general_category_group() == GeneralCategoryGroup::Mark;
        marks = if is_mark { marks + 1 } else { 0 };
        // Writing to a string cannot fail.
        let _ = match c {
            ' ' => match 1 + std::iter::from_fn(|| chars.next_if_eq(&' ')).count() {
                run if run > SPACES_MAX => write!(shown, " \\x20{{{}}} ", run - 2),
                run => write!(shown, "{:run$}", ""),
            },
            '\n' | '\r' | '\t' => write!(shown, "{}", c.escape_default()),
            _ if c.is_ascii_control() => write!(shown, "\\x{:02x}", u32::from(c)),
            _ if is_hidden(c) || marks > MARKS_MAX => write!(shown, "{}", c.escape_unicode()),
            _ => shown.write_char(c),
        };
    }
    Cow::Owned(shown)
}

/// Like [`escape`], with a new line after each `\n`, for commands that span several lines.
pub fn escape_lines(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for line in text.split_inclusive('\n') {
        match lines.last_mut() {
            // A run of empty lines stays on one, where it cannot scroll the command away.
            Some(last) if line.trim().is_empty() => last.push_str(&escape(line)),
            _ => lines.push(escape(line).into_owned()),
        }
    }
    lines
}

/// Whether `c` acts on a display, or shows as nothing or as a mere space.
pub fn is_hidden(c: char) -> bool {
    use GeneralCategory::*;
    // Letters, marks and symbols that fonts draw as nothing: fillers, variation selectors, and
    // the blank Braille cell.
    let is_blank = matches!(c,
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
        | '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' | '\u{fffc}'
        | '\u{1d159}' | '\u{e0100}'..='\u{e01ef}');
    is_blank
        || c != ' '
            && matches!(
                c.general_category(),
                Control
                    | Format
                    | PrivateUse
                    | Unassigned
                    | LineSeparator
                    | ParagraphSeparator
                    | SpaceSeparator
            )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_become_visible_and_ordinary_text_stays() {
        let spaces = format!("ls{}; rm x", " ".repeat(500));
        for (given, shown) in [
            ("a\x1b[2Jb\r\n\t", r"a\x1b[2Jb\r\n\t"),
            ("a\u{202e}b\u{200b}c\u{2028}", r"a\u{202e}b\u{200b}c\u{2028}"),
            ("\u{9b}\u{a0}\u{3164}\u{e0041}\x7f", r"\u{9b}\u{a0}\u{3164}\u{e0041}\x7f"),
            ("città 日本語 e\u{301}  x", "città 日本語 e\u{301}  x"),
            (&spaces, r"ls \x20{498} ; rm x"),
        ] {
            assert_eq!(escape(given), shown);
            assert_eq!(escape(shown), shown);
        }
    }

    #[test]
    fn only_a_real_newline_starts_a_line() {
        assert_eq!(escape_lines("a\\nb\n\n\nc"), [r"a\nb\n\n\n", "c"]);
    }
}
