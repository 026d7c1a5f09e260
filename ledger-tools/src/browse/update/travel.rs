//! Choosing the point in the past that the views show.

use crate::browse::Browser;
use crate::browse::browser::PastPoint;
use crate::browse::list::{Item, View};
use crate::index::Row;
use crate::stats::words::number;
use crate::time::Bound;

const STILL_READING: &str = "Time travel works once the whole ledger has been read";

impl Browser {
    /// Goes to just after the selected line, or back to the present if that is where it is.
    pub(super) fn travel_to_selected(&mut self) {
        let is_event = self.view == View::Timeline && self.listing.is_raw;
        let row = self.selected_row();
        let row = row.map(|row| if is_event { row } else { self.index().outcome_row(row) });
        match row {
            _ if self.index().is_tail => self.say(STILL_READING),
            Some(row) if self.past.is_none_or(|past| past.row != row) => {
                self.pin();
                self.set_past(Some(row));
                if self.view == View::Timeline && self.past.is_some() {
                    self.say("The other views now show this point");
                }
            }
            None if self.past.is_none() => self.say("Select a row of the timeline, then press t"),
            _ => self.set_past(None),
        }
    }

    /// Steps one record back or on. Past the last record lies the present.
    pub(super) fn travel_by(&mut self, steps: i32) {
        let index = self.index();
        let from = self.past.map_or(index.len(), |past| past.row);
        let is_sound = |row: &Row| !index.breaks.contains_key(row);
        let row = match steps {
            _ if index.is_tail => return self.say(STILL_READING),
            ..0 => (0..from).rfind(is_sound).or(self.past.map(|past| past.row)),
            _ => (from + 1..index.len()).find(is_sound),
        };
        self.set_past(row);
        self.keep_past_in_sight();
    }

    /// Goes to a record by its number, or to the last one up to a time.
    pub(super) fn travel_to(&mut self, text: &str) -> Result<(), String> {
        let index = self.index();
        let row = match text.trim().trim_start_matches('#').replace(',', "").parse() {
            _ if index.is_tail => return Err(STILL_READING.to_owned()),
            Ok(seq) => index.row_of(seq).ok_or_else(|| {
                let last = number(index.state.next_seq.saturating_sub(1));
                format!("there is no such record: the last is {last}")
            })?,
            Err(_) => index.row_by(Bound::end(text)?.at).ok_or("the ledger begins later")?,
        };
        self.set_past(Some(row));
        self.keep_past_in_sight();
        Ok(())
    }

    fn keep_past_in_sight(&mut self) {
        let Some(PastPoint { row, .. }) = self.past else { return };
        self.cursors[View::Timeline as usize].pinned = Some(Item::Record(self.heading_of(row)));
    }

    /// The line of the timeline that stands for `row`.
    pub(in crate::browse) fn heading_of(&self, row: Row) -> Row {
        let index = self.index();
        match self.listing.is_raw {
            true => row,
            false => index.headings_in(0..row + 1).last().copied().unwrap_or(row),
        }
    }

    pub(super) fn set_past(&mut self, row: Option<Row>) {
        let record = row.map(|row| (row, self.index().record(row)));
        match record {
            Some((_, None)) => return self.say("That record is damaged: choose one beside it"),
            Some((row, Some(record))) => {
                self.past = Some(PastPoint { row, seq: record.seq(), at: record.at() })
            }
            None => self.past = None,
        }
        self.detail = None;
    }
}
