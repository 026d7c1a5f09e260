//! What the detail pane and the dialogs say.

mod notices;
mod pane;
mod record;
mod request;
mod state;
mod summary;
mod work;

use chrono::Datelike;
use myclaw::approval::Timestamp;

pub(super) use self::notices::{failure, help, revocation, undo, verification};
pub(super) use self::pane::Pane;
pub(super) use self::state::{BatchStatus, counter_status, target_status};
pub(super) use self::summary::{Phrase, Summaries};
pub(super) use self::work::{step_status, tally, tally_text};
use super::Browser;
use super::list::{Item, View};
use crate::index::Row;
use crate::story::{Fit, Page};
use crate::time;

impl Browser {
    /// All that there is to say about a line of a list.
    pub(super) fn page(&self, item: &Item) -> Option<Page> {
        Some(match item {
            Item::Record(row) => {
                let is_event = self.view == View::Timeline && self.listing.is_raw;
                let request = self.index().request_at(*row).filter(|_| !is_event);
                let page = request.and_then(|request| self.request_page(request));
                page.unwrap_or_else(|| self.record_page(*row))
            }
            Item::Batch(batch_id) => self.batch_page(*batch_id)?,
            Item::Counter(counter) => self.counter_page(counter),
            Item::Target(target) => self.target_page(target),
            Item::Class(_) => return None,
            Item::Session(session) => self.session_page(session),
            Item::Turn(turn) => self.turn_page(turn),
            Item::File(turn, file) => self.file_page(turn, file),
            Item::Step(_, step) => self.request_page(self.index().request_at(step.row)?)?,
        })
    }

    /// When `row` was written, for a list.
    pub(super) fn brief_stamp(&self, row: Row) -> String {
        self.brief_time(self.index().time(row))
    }

    /// A time for a list. In another year, that takes the place of the seconds.
    pub(super) fn brief_time(&self, at: Timestamp) -> String {
        let [time, latest] = [at, self.index().state.latest.wall].map(time::on_local_clock);
        let format =
            if time.year() == latest.year() { "%b %d %H:%M:%S" } else { "%y-%m-%d  %H:%M" };
        time.format(format).to_string()
    }

    /// Ends the page's latest line with the time of `row` and `phrase`, on one row of the screen.
    fn mention(&self, page: &mut Page, row: Row, phrase: &Phrase) {
        let Some(line) = page.lines.last_mut() else { return };
        line.text += &format!("{}  ", self.brief_stamp(row));
        line.fit = Fit::Cut { path_from: phrase.path_from.map(|from| line.text.len() + from) };
        line.text += &phrase.text;
    }
}
