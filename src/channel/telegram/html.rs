//! Text as Telegram's HTML, in as many messages as it takes.
//!
//! Telegram makes links of URLs, `/commands` and `@names`, but not inside `code` or `pre`. So that
//! is where anybody else's text goes.

use std::fmt::Write;

/// What a page holds, in UTF-16 units. The rest of a message's 4096 is for a heading and a foot.
const PAGE_UNITS_MAX: usize = 3200;
/// Telegram drops formatting past about a hundred entities, which would bring the links back.
const PAGE_ENTITIES_MAX: usize = 80;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Plain,
    Bold,
    Italic,
    Code,
    Pre,
}

/// Styled text that is not HTML yet. Hidden characters in it must already be visible escapes.
#[derive(Debug, Clone, Default)]
pub(super) struct Text(Vec<(Style, String)>);

impl Text {
    pub(super) fn of(style: Style, text: &str) -> Self {
        let mut new = Self::default();
        new.push(style, text);
        new
    }

    /// Lines of [`prose`](Self::prose).
    pub(super) fn paragraph(text: &str) -> Self {
        let mut new = Self::default();
        for line in text.lines() {
            new.line().prose(Style::Plain, line);
        }
        new
    }

    pub(super) fn push(&mut self, style: Style, text: &str) -> &mut Self {
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some((last, run)) if *last == style => run.push_str(text),
            _ => self.0.push((style, text.to_owned())),
        }
        self
    }

    /// Starts a new line, unless this is the first.
    pub(super) fn line(&mut self) -> &mut Self {
        if self.0.is_empty() { self } else { self.push(Style::Plain, "\n") }
    }

    /// A whole line in one style. A run of such lines is one entity.
    pub(super) fn whole_line(&mut self, style: Style, text: &str) -> &mut Self {
        match self.0.last() {
            Some((last, _)) if *last == style => self.push(style, "\n"),
            _ => self.line(),
        };
        self.push(style, text)
    }

    /// A sentence of myclaw's that may hold somebody else's text. Whatever in it is more than
    /// words, such as a path, goes into `code`.
    pub(super) fn prose(&mut self, style: Style, text: &str) -> &mut Self {
        let words: Vec<_> = text.split_inclusive(' ').collect();
        let odd = || words.iter().enumerate().filter(|(_, word)| !is_inert(word));
        let (Some((first, _)), Some((last, _))) = (odd().next(), odd().next_back()) else {
            return self.push(style, text);
        };
        let literal = words[first..=last].concat();
        let core = literal.trim_end_matches([' ', ',']);
        self.push(style, &words[..first].concat()).push(Style::Code, core);
        self.push(style, &literal[core.len()..]).push(style, &words[last + 1..].concat())
    }

    /// All of it as one piece, for a text that is known to be short.
    pub(super) fn html(&self) -> String {
        self.pages().concat()
    }

    /// The pieces that each fit a message. Nothing is left out, and every tag is closed in each.
    pub(super) fn pages(&self) -> Vec<String> {
        let (mut pages, mut page) = (Vec::new(), String::new());
        let (mut room, mut entities) = (PAGE_UNITS_MAX, 0);
        for (style, text) in &self.0 {
            let mut rest = text.as_str();
            while !rest.is_empty() {
                let is_full = *style != Style::Plain && entities == PAGE_ENTITIES_MAX;
                let (head, units) = if is_full { ("", 0) } else { head_within(rest, room) };
                if !head.is_empty() {
                    write_run(&mut page, *style, head);
                    entities += usize::from(*style != Style::Plain);
                    (rest, room) = (&rest[head.len()..], room - units);
                }
                if !rest.is_empty() {
                    pages.push(std::mem::take(&mut page));
                    (room, entities) = (PAGE_UNITS_MAX, 0);
                }
            }
        }
        pages.push(page);
        pages
    }
}

/// Whether Telegram would make nothing of this word, wherever it stood.
fn is_inert(word: &str) -> bool {
    let core = word.trim_matches([' ', '.', ',', ':', ';', '(', ')', '"', '?']);
    core.chars().all(|c| c.is_ascii_alphabetic() || c == '\'' || c == '-')
        || core.len() <= 3 && core.bytes().all(|byte| byte.is_ascii_digit())
}

/// The longest start of `text` that takes at most `room` units, and how many it takes.
fn head_within(text: &str, room: usize) -> (&str, usize) {
    let mut units = 0;
    for (index, c) in text.char_indices() {
        if units + c.len_utf16() > room {
            return (&text[..index], units);
        }
        units += c.len_utf16();
    }
    (text, units)
}

/// `text`, cut with a mark if it takes more than `room` units.
pub(super) fn brief(text: &str, room: usize) -> String {
    match head_within(text, room) {
        (head, _) if head.len() == text.len() => text.to_owned(),
        _ => format!("{}…", head_within(text, room - 1).0),
    }
}

fn write_run(page: &mut String, style: Style, text: &str) {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let tag = match style {
        Style::Plain => return page.push_str(&text),
        Style::Bold => "b",
        Style::Italic => "i",
        Style::Code => "code",
        Style::Pre => "pre",
    };
    // Writing to a string cannot fail.
    let _ = write!(page, "<{tag}>{text}</{tag}>");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_could_become_a_link_goes_into_code() {
        for (given, html) in [
            ("no files are saved, so undo restores 2.", "no files are saved, so undo restores 2."),
            ("in /readonly", "in <code>/readonly</code>"),
            ("see a.com or @bob, <b> now", "see <code>a.com or @bob, &lt;b&gt;</code> now"),
            ("fs_write:~/a&b, high risk", "<code>fs_write:~/a&amp;b</code>, high risk"),
            ("call 5550001234", "call <code>5550001234</code>"),
        ] {
            assert_eq!(Text::paragraph(given).html(), html);
        }
    }

    #[test]
    fn pages_lose_nothing_and_stay_within_the_limits() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..40 {
            let (mut text, mut whole) = (Text::default(), String::new());
            let longest = [3, 60, 9000][random.usize(..3)];
            for _ in 0..20_000 / (longest + 50) {
                let pick =
                    |random: &mut fastrand::Rng| ['a', ' ', '&', '<', '𝄞'][random.usize(..5)];
                let run: String = (0..random.usize(..longest)).map(|_| pick(&mut random)).collect();
                text.push([Style::Plain, Style::Code][random.usize(..2)], &run);
                whole += &run;
            }
            let mut read = String::new();
            for page in text.pages() {
                assert!(page.matches("<code>").count() <= PAGE_ENTITIES_MAX);
                assert_eq!(page.matches("<code>").count(), page.matches("</code>").count());
                let bare = page.replace("<code>", "").replace("</code>", "");
                let shown = bare.replace("&lt;", "<").replace("&amp;", "&");
                assert!(shown.encode_utf16().count() <= PAGE_UNITS_MAX);
                read += &shown;
            }
            assert_eq!(read, whole);
        }
    }
}
