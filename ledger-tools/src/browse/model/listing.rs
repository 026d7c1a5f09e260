//! The rows that the timeline lists, newest first.

use std::sync::Arc;

use super::Job;
use crate::index::{Filter, Index, Row};

/// How many rows a search covers before it hands over what it has found. Each step is twice as
/// long as the one before, so the newest matches show at once.
const FIRST_STEP: Row = 4096;
const LONGEST_STEP: Row = 1 << 17;

/// The timeline's rows under a filter.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub filter: Filter,
    /// Every record is listed, not one row a request.
    pub is_raw: bool,
    /// What has passed the filter so far, in descending order.
    matches: Vec<Row>,
    /// The rows before this one have yet to be searched.
    unsearched: Row,
    search: Option<Job<(Row, Vec<Row>)>>,
}

impl Listing {
    /// A list that [`poll`](Self::poll) will fill.
    pub(crate) fn new(index: &Index, filter: Filter, is_raw: bool) -> Self {
        let unsearched = if filter.is_empty() { 0 } else { index.len() };
        Self { filter, is_raw, matches: Vec::new(), unsearched, search: None }
    }

    /// Takes in what the search has found, and keeps it going. Says whether it got any further.
    pub(crate) fn poll(&mut self, index: &Arc<Index>) -> bool {
        let found = Job::finish(&mut self.search);
        if let Some((start, rows)) = &found {
            self.unsearched = *start;
            self.matches.extend(rows);
        } else if self.search.is_none() && self.unsearched > 0 {
            // It pauses for one poll between steps, so that appended records get their turn.
            let end = self.unsearched.min(index.len());
            let start = end.saturating_sub((index.len() - end).clamp(FIRST_STEP, LONGEST_STEP));
            let (index, filter, is_raw) = (index.clone(), self.filter.clone(), self.is_raw);
            self.search = Some(Job::spawn(move |progress| {
                let matches = filter.matcher(&index, is_raw);
                let rows: Vec<_> = if is_raw {
                    (start..end).collect()
                } else {
                    index.headings_in(start..end).into()
                };
                let wanted = rows.into_iter().rev().take_while(|_| progress.is_wanted());
                (start, wanted.filter(|row| matches(*row)).collect())
            }));
        }
        found.is_some()
    }

    /// Judges the rows from `first` on, and again the requests that they ended.
    pub(crate) fn grow(&mut self, index: &Index, first: Row) {
        if self.filter.is_empty() {
            return;
        }
        let matches = self.filter.matcher(index, self.is_raw);
        let ended = (first..index.len())
            .filter_map(|row| index.request_of(row).filter(|request| request.ended == row))
            .map(|request| request.asked);
        let is_listed = |row: &Row| self.is_raw || index.headings.binary_search(row).is_ok();
        let rows = ended.filter(|row| *row < first).chain((first..index.len()).filter(is_listed));
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        for row in rows.filter(|row| *row >= self.unsearched) {
            match (matches(row), self.matches.binary_search_by(|other| row.cmp(other))) {
                (true, Err(_)) => added.push(row),
                (false, Ok(_)) => removed.push(row),
                _ => {}
            }
        }
        removed.sort_unstable();
        self.matches.retain(|row| *row < index.len() && removed.binary_search(row).is_err());
        self.matches.extend(added);
        self.matches.sort_by(|one, other| other.cmp(one));
    }

    /// How far the search is, while it is under way.
    pub(crate) fn percent(&self, index: &Index) -> Option<u8> {
        let left = u64::from(self.unsearched) * 100 / u64::from(index.len().max(1));
        (self.unsearched > 0).then(|| 100u64.saturating_sub(left).min(99) as u8)
    }

    /// How many rows there are without the filter.
    fn total(&self, index: &Index) -> usize {
        if self.is_raw { index.len() as usize } else { index.headings.len() }
    }

    pub(crate) fn len(&self, index: &Index) -> usize {
        if self.filter.is_empty() { self.total(index) } else { self.matches.len() }
    }

    /// The row at a place in the list.
    pub(crate) fn row(&self, index: &Index, place: usize) -> Option<Row> {
        if !self.filter.is_empty() {
            return self.matches.get(place).copied();
        }
        let from_start = self.total(index).checked_sub(place + 1)?;
        Some(if self.is_raw { from_start as Row } else { index.headings[from_start] })
    }

    /// The place of `row` or, if that is not listed, of the next older one.
    pub(crate) fn place(&self, index: &Index, row: Row) -> usize {
        match (self.filter.is_empty(), self.is_raw) {
            (false, _) => self.matches.partition_point(|other| *other > row),
            (true, true) => index.last().saturating_sub(row) as usize,
            (true, false) => index.headings.len() - index.headings_in(0..row + 1).len(),
        }
    }
}
