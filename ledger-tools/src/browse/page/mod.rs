//! What the detail pane and the dialogs say, as labelled lines. All text is escaped on its way in.

mod notices;
mod pane;
mod record;
mod request;
mod state;
mod summary;
mod work;

use myclaw::approval::{BatchId, Timestamp};
use myclaw::ledger::Hash;
use myclaw::text::escape;

pub(super) use self::notices::{failure, help, revocation, undo, verification};
pub(super) use self::pane::Pane;
pub(super) use self::state::{BatchStanding, countdown, counter_standing, target_standing};
pub(super) use self::summary::Summaries;
pub(super) use self::work::{file_stat, step_standing, tally, tally_text};
use super::Browser;
use super::list::{Item, View};
use super::model::{Scope, Step};
use crate::stats::Row;

/// What a piece of text is, for the theme to style it by.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Ink {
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

/// Where a link leads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Link {
    Record(Row),
    Batch(BatchId),
    Requests(Scope),
}

/// One line, not yet wrapped.
#[derive(Debug, Clone, Default)]
pub struct Line {
    pub label: String,
    pub text: String,
    pub ink: Ink,
    /// Its place in [`Page::links`].
    pub link: Option<usize>,
    /// Every character counts, so a space at which it is wrapped stays in sight.
    pub is_literal: bool,
    /// It only mentions something, so it is cut to one row, from this byte on.
    pub cut_from: Option<usize>,
    /// It is a rule across the page, with `text` as its heading.
    pub is_rule: bool,
}

/// A page of text.
#[derive(Debug, Clone, Default)]
pub struct Page {
    pub title: String,
    pub ink: Ink,
    pub lines: Vec<Line>,
    /// Each link with its key. Of several with one key, the second gets it in upper case.
    pub links: Vec<(Option<char>, Link)>,
    /// It counts down, so it has to be written anew each second.
    pub ticks: bool,
    /// Its labels are keys to press.
    pub has_key_labels: bool,
    /// It shows what these did to files, which has to be read from the undo store.
    pub needs_changes_of: Vec<Step>,
    label: String,
}

impl Page {
    fn new(title: &str, ink: Ink) -> Self {
        Self { title: escape(title).into_owned(), ink, ..Self::default() }
    }

    /// Adds a line. A label is shown once for a run of lines that share it.
    fn add(&mut self, label: &str, ink: Ink, text: impl AsRef<str>) -> &mut Line {
        let is_new = self.label != label;
        label.clone_into(&mut self.label);
        let label = if is_new { escape(label).into_owned() } else { String::new() };
        let text = escape(text.as_ref()).into_owned();
        self.lines.push_mut(Line { label, text, ink, ..Line::default() })
    }

    fn plain(&mut self, label: &str, text: impl AsRef<str>) {
        self.add(label, Ink::Plain, text);
    }

    fn literal(&mut self, label: &str, text: impl AsRef<str>) {
        self.add(label, Ink::Plain, text).is_literal = true;
    }

    /// Adds an account of myclaw's own that may have several lines.
    fn account(&mut self, label: &str, text: &str) {
        text.lines().for_each(|line| self.plain(label, line));
    }

    /// Adds a hash in two halves, since few panes are wide enough for all of it.
    fn hash(&mut self, label: &str, hash: &Hash) {
        for half in hash.chunks(hash.len() / 2) {
            self.add(label, Ink::Faint, hex::encode(half));
        }
    }

    /// Ends the latest line with a row of the ledger in a few words.
    fn mention(&mut self, browser: &Browser, row: Row) {
        let Some(line) = self.lines.last_mut() else { return };
        let Some(summary) = browser.summaries.get(browser.index(), row) else {
            return line.text.push_str("a record that cannot be read");
        };
        line.text += &format!("{}  ", browser.brief_stamp(summary.at));
        line.cut_from = Some(line.text.len());
        line.text += &summary.what;
    }

    fn rule(&mut self, heading: &str) {
        self.add("", Ink::Faint, heading).is_rule = true;
    }

    fn link(&mut self, label: &str, key: char, text: impl AsRef<str>, link: Link) {
        let is_free = |key: &char| self.links.iter().all(|(taken, _)| *taken != Some(*key));
        let key = [key, key.to_ascii_uppercase()].into_iter().find(is_free);
        let text = format!("[{}] {}", key.unwrap_or('·'), text.as_ref());
        self.add(label, Ink::Accent, text).link = Some(self.links.len());
        self.links.push((key, link));
    }

    /// The batches that it links to.
    pub fn batches(&self) -> impl Iterator<Item = BatchId> {
        self.links.iter().filter_map(|(_, link)| match link {
            Link::Batch(batch_id) => Some(*batch_id),
            _ => None,
        })
    }
}

impl Browser {
    /// All that there is to say about a line of a list.
    pub(super) fn page(&self, item: &Item) -> Option<Page> {
        Some(match item {
            Item::Record(row) => {
                let is_event = self.view == View::Timeline && self.listing.is_raw;
                let request = self.index().request(*row).filter(|_| !is_event);
                let page = request.and_then(|fact| self.request_page(fact));
                page.unwrap_or_else(|| self.record_page(*row))
            }
            Item::Batch(batch_id) => self.batch_page(*batch_id)?,
            Item::Counter(counter) => self.counter_page(counter),
            Item::Target(target) => self.target_page(target),
            Item::Class(_) => return None,
            Item::Session(session) => self.session_page(session),
            Item::Turn(turn) => self.turn_page(turn),
            Item::File(turn, file) => self.file_page(turn, file),
            Item::Step(_, step) => self.request_page(self.index().request(step.row)?)?,
        })
    }

    /// A time in full.
    pub(super) fn stamp(&self, at: Timestamp) -> String {
        self.zone.time(at).format("%Y-%m-%d %H:%M:%S").to_string()
    }

    /// A time for a list. Its year takes the place of its seconds if it is another year.
    pub(super) fn brief_stamp(&self, at: Timestamp) -> String {
        use chrono::Datelike;
        let (time, latest) = (self.zone.time(at), self.zone.time(self.index().state.latest.wall));
        let format =
            if time.year() == latest.year() { "%b %d %H:%M:%S" } else { "%y-%m-%d  %H:%M" };
        time.format(format).to_string()
    }
}
