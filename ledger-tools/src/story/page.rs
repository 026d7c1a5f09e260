//! Labelled lines, which the browser draws and `show` prints. All text is escaped on its way in.

use myclaw::approval::BatchId;
use myclaw::ledger::Hash;
use myclaw::text::escape;

use crate::index::{Fate, Row, Scope};

/// What a piece of text is, for the theme to style it by.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Ink {
    #[default]
    Plain,
    Strong,
    Faint,
    /// The requester's unchecked account.
    Claim,
    Good,
    Bad,
    Warning,
    Accent,
    /// To do with the tutor or the past.
    Special,
}

pub(crate) fn fate_mark(fate: Fate) -> (char, Ink) {
    match fate {
        Fate::Pending => ('●', Ink::Warning),
        Fate::Granted => ('✓', Ink::Good),
        Fate::Batch => ('»', Ink::Accent),
        Fate::Denied => ('✗', Ink::Bad),
        Fate::Refused => ('⊘', Ink::Bad),
        Fate::Timeout => ('○', Ink::Warning),
        Fate::Withdrawn => ('←', Ink::Faint),
    }
}

/// Where a link leads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Link {
    Record(Row),
    Batch(BatchId),
    Requests(Scope),
}

/// What becomes of a line that is too wide.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Fit {
    #[default]
    Wrap,
    /// Every character counts, so a space at which it is wrapped stays in sight.
    WrapLiterally,
    /// It is cut to one row. If a path begins at some byte, that loses its start and not its end.
    Cut { path_from: Option<usize> },
    /// It is the heading of a rule across the page.
    Rule,
}

/// One line, not yet wrapped.
#[derive(Debug, Clone, Default)]
pub(crate) struct Line {
    pub label: String,
    pub text: String,
    pub ink: Ink,
    /// Its place in [`Page::links`].
    pub link: Option<usize>,
    pub fit: Fit,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Page {
    pub title: String,
    pub ink: Ink,
    pub lines: Vec<Line>,
    /// Each link with its key. Of several with one key, the second gets it in upper case.
    pub links: Vec<(Option<char>, Link)>,
    /// It counts down, so it has to be written anew each second.
    pub ticks: bool,
    /// Its labels are keys to press.
    pub has_key_labels: bool,
    latest_label: String,
}

impl Page {
    pub(crate) fn new(title: &str, ink: Ink) -> Self {
        Self { title: escape(title).into_owned(), ink, ..Self::default() }
    }

    /// Adds a line. A label is shown once for a run of lines that share it.
    pub(crate) fn add(&mut self, label: &str, ink: Ink, text: impl AsRef<str>) -> &mut Line {
        let is_new = self.latest_label != label;
        label.clone_into(&mut self.latest_label);
        let label = if is_new { escape(label).into_owned() } else { String::new() };
        let text = escape(text.as_ref()).into_owned();
        self.lines.push_mut(Line { label, text, ink, ..Line::default() })
    }

    /// Shows the next line's label even if it is the same as the last.
    pub(crate) fn repeat_label(&mut self) {
        self.latest_label.clear();
    }

    pub(crate) fn plain(&mut self, label: &str, text: impl AsRef<str>) {
        self.add(label, Ink::Plain, text);
    }

    pub(crate) fn literal(&mut self, label: &str, text: impl AsRef<str>) {
        self.add(label, Ink::Plain, text).fit = Fit::WrapLiterally;
    }

    /// Adds a message of myclaw's own that may have several lines.
    pub(crate) fn message(&mut self, label: &str, text: &str) {
        text.lines().for_each(|line| self.plain(label, line));
    }

    /// Adds a hash in two halves, since few panes are wide enough for all of it.
    pub(crate) fn hash(&mut self, label: &str, hash: &Hash) {
        for half in hash.chunks(hash.len() / 2) {
            self.add(label, Ink::Faint, hex::encode(half));
        }
    }

    pub(crate) fn rule(&mut self, heading: &str) {
        self.add("", Ink::Faint, heading).fit = Fit::Rule;
    }

    pub(crate) fn link(&mut self, label: &str, key: char, text: impl AsRef<str>, link: Link) {
        let is_free = |key: &char| self.links.iter().all(|(taken, _)| *taken != Some(*key));
        let key = [key, key.to_ascii_uppercase()].into_iter().find(is_free);
        let text = format!("[{}] {}", key.unwrap_or('·'), text.as_ref());
        self.add(label, Ink::Accent, text).link = Some(self.links.len());
        self.links.push((key, link));
    }

    /// Adds a line of a diff, after its number.
    pub(crate) fn diff_line(&mut self, label: &str, number: Option<u32>, text: &str) {
        let ink = match text.chars().next() {
            Some('+') => Ink::Good,
            Some('-') => Ink::Bad,
            Some('@' | '…') => Ink::Faint,
            _ => Ink::Plain,
        };
        let text = number.map_or_else(|| text.to_owned(), |number| format!("{number:>4} {text}"));
        self.add(label, ink, text).fit = Fit::WrapLiterally;
    }
}
