//! The list of requests, or of raw events.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::table::{Cell, Column, TableLine};
use super::{notice, panel};
use crate::browse::Browser;
use crate::browse::list::Item;
use crate::index::{Fate, Filter, Row, Scope, Selection};
use crate::stats::words::{number, reaction};
use crate::story::{Ink, fate_mark};

impl Browser {
    pub(super) fn draw_timeline(&mut self, buffer: &mut Buffer, area: Rect) {
        let (index, listing) = (self.index(), &self.listing);
        let noun = if listing.is_raw { "Events" } else { "Requests" };
        let title = [noun.to_owned()].into_iter().chain(filter_terms(&listing.filter));
        let title = title.collect::<Vec<_>>().join(" · ");
        let (len, searching) = (self.len(), listing.percent(index));
        let more = if index.is_tail { "+" } else { "" };
        let cursor = &self.cursors[self.view as usize];
        let note = match searching {
            Some(percent) => format!("{} found, searching {percent}%", number(len)),
            None if len == 0 => String::new(),
            None if self.is_live && cursor.pinned.is_none() => {
                format!("{}{more}, following", number(len))
            }
            None => format!("{} of {}{more}", number(cursor.place + 1), number(len)),
        };
        let ink = if listing.filter.is_empty() { Ink::Plain } else { Ink::Warning };
        let inner = panel(buffer, area, Span::styled(title, ink), &note, Ink::Accent);
        if len == 0 && (searching.is_some() || index.is_tail) {
            return notice(buffer, inner, &[(Ink::Faint, "Searching…")]);
        } else if len == 0 {
            let lines = [(Ink::Plain, "Nothing matches."), (Ink::Faint, "Esc clears the filter.")];
            return notice(buffer, inner, &lines);
        }
        let sender = self.sender_column(inner.width);
        let request_columns = [
            Column::left("TIME", 15).needs(56),
            Column::left("OUTCOME", 11),
            Column::right("TOOK", 6).needs(84),
            sender.needs(72),
            Column::left("CLASS", 26).needs(124),
            Column::rest("WHAT"),
        ];
        let event_columns = [
            Column::right("SEQ", index.state.next_seq.to_string().len().max(3)),
            Column::left("TIME", 15).needs(70),
            Column::left("KIND", 18),
            sender.needs(104),
            Column::rest("WHAT"),
        ];
        let columns = if listing.is_raw { &event_columns[..] } else { &request_columns };
        self.draw_table(buffer, inner, columns, |browser, item| match item {
            Item::Record(row) => browser.timeline_line(*row),
            _ => TableLine::default(),
        });
    }

    fn timeline_line(&self, row: Row) -> TableLine {
        let index = self.index();
        let Some(summary) = self.summaries.get(index, row) else {
            let why = index.breaks.get(&row).map(ToString::to_string);
            let why = why.unwrap_or_else(|| "this record cannot be read".to_owned());
            return vec![Cell::new(Ink::Bad, format!("‼ BREAK: {why}"))].into();
        };
        let time = Cell::new(Ink::Faint, self.brief_stamp(row));
        let sender = Cell::plain(index.subject(row).sender_name());
        let aside = match index.request_of(row).filter(|request| request.asked != row) {
            Some(request) => format!("  · {}", self.phrase(request.asked).text),
            None => summary.aside.clone(),
        };
        let what = Cell { aside, ..Cell::phrase(Ink::Plain, summary.what.clone()) };
        let request = index.request_at(row).filter(|_| !self.listing.is_raw);
        let cells = if self.listing.is_raw {
            let seq = Cell::new(Ink::Faint, summary.seq.to_string());
            vec![seq, time, Cell::new(summary.kind_ink, summary.kind), sender, what]
        } else if let Some(request) = request {
            let is_answered = matches!(request.fate, Fate::Granted | Fate::Denied);
            let took =
                if is_answered { reaction(Some(request.reaction_ms)) } else { String::new() };
            let ink =
                if (0..1000).contains(&request.reaction_ms) { Ink::Warning } else { Ink::Faint };
            let class = Cell::class(Ink::Faint, index.main_class(request));
            vec![time, outcome(request.fate), Cell::new(ink, took), sender, class, what]
        } else {
            let lost = Cell::new(Ink::Bad, "(its request is lost)");
            let fate = summary.fate.map(outcome).unwrap_or_default();
            vec![time, fate, Cell::default(), sender, Cell::default(), lost]
        };

        let verdict = request.and_then(|request| self.summaries.get(index, request.ended));
        let mut records = [&summary].into_iter().chain(&verdict);
        let is_unsound = records.any(|record| self.check.problem(record.seq).is_some());
        let is_past_point = self.past.is_some_and(|past| self.heading_of(past.row) == row);
        let mark = match () {
            () if is_unsound => Some(('!', Ink::Bad)),
            () => is_past_point.then_some(('◆', Ink::Special)),
        };
        TableLine { cells, mark, is_faded: row > self.last_row() }
    }
}

fn outcome(fate: Fate) -> Cell {
    let (mark, ink) = fate_mark(fate);
    Cell::new(ink, format!("{mark} {}", fate.as_str()))
}

/// A selection's terms, for a title. They are not escaped.
pub(crate) fn selection_terms(
    Selection { since, until, sender, class }: &Selection,
) -> Vec<String> {
    let since = since.iter().map(|since| format!("since {}", since.text));
    let until = until.iter().map(|until| format!("until {}", until.text));
    sender.iter().chain(class).map(|name| name.text.clone()).chain(since).chain(until).collect()
}

fn filter_terms(filter: &Filter) -> Vec<String> {
    let scope = filter.scope.as_ref().map(|scope| match scope {
        Scope::Trace(trace_id, _) => format!("turn {}", trace_id.short()),
        Scope::Batch(batch_id) => format!("batch {}", batch_id.short()),
        Scope::Class(class, Some(sender)) => format!("{class} from {sender}"),
        Scope::Class(class, None) => class.to_string(),
    });
    let fate = filter.fate.map(|fate| fate.as_str().to_owned());
    let text = (!filter.text.trim().is_empty()).then(|| format!("/{}", filter.text));
    scope.into_iter().chain(selection_terms(&filter.selection)).chain(fate).chain(text).collect()
}
