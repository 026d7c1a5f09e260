//! The list of requests, or of raw events.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::table::{Cell, Column, TableLine};
use super::theme::fate_mark;
use super::{notice, panel};
use crate::browse::Browser;
use crate::browse::list::Item;
use crate::browse::page::Ink;
use crate::stats::words::{number, reaction};
use crate::stats::{Fate, Row};

impl Browser {
    pub(super) fn draw_timeline(&mut self, buffer: &mut Buffer, area: Rect) {
        let (index, listing) = (self.index(), &self.listing);
        let noun = if listing.is_raw { "Events" } else { "Requests" };
        let title = [noun.to_owned()].into_iter().chain(listing.filter.terms());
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
        let fact = index.fact(row);
        let time = Cell::new(Ink::Faint, self.brief_stamp(summary.at));
        let sender = Cell::plain(fact.map_or("", |fact| index.facts.sender(fact).as_str()));
        let subject = fact.filter(|fact| fact.asked != row);
        let aside = match subject.and_then(|fact| self.summaries.get(index, fact.asked)) {
            Some(request) => format!("  · {}", request.what),
            None => summary.aside.clone(),
        };
        let what = Cell { is_path: summary.is_path, aside, ..Cell::plain(&summary.what) };
        let request = index.request(row).filter(|_| !self.listing.is_raw);
        let cells = if self.listing.is_raw {
            let ink = summary.fate.map_or(kind_ink(summary.kind), |fate| fate_mark(fate).1);
            let seq = Cell::new(Ink::Faint, summary.seq.to_string());
            vec![seq, time, Cell::new(ink, summary.kind), sender, what]
        } else if let Some(fact) = request {
            let is_answered = matches!(fact.fate, Fate::Granted | Fate::Denied);
            let took = if is_answered { reaction(Some(fact.reaction_ms)) } else { String::new() };
            let ink = if (0..1000).contains(&fact.reaction_ms) { Ink::Warning } else { Ink::Faint };
            let class = Cell::class(Ink::Faint, index.facts.class(fact).as_str());
            vec![time, outcome(fact.fate), Cell::new(ink, took), sender, class, what]
        } else {
            let lost = Cell::new(Ink::Bad, "(its request is lost)");
            let fate = summary.fate.map(outcome).unwrap_or_default();
            vec![time, fate, Cell::default(), sender, Cell::default(), lost]
        };

        let verdict = request.and_then(|fact| self.summaries.get(index, fact.ended));
        let mut records = [&summary].into_iter().chain(&verdict);
        let is_unsound = records.any(|record| self.check.problem(record.seq).is_some());
        let is_stop = self.stop.is_some_and(|stop| self.heading_of(stop.row) == row);
        let mark = match () {
            () if is_unsound => Some(('!', Ink::Bad)),
            () => is_stop.then_some(('◆', Ink::Special)),
        };
        TableLine { cells, mark, is_faded: row > self.last_row() }
    }
}

fn outcome(fate: Fate) -> Cell {
    let (mark, ink) = fate_mark(fate);
    Cell::new(ink, format!("{mark} {}", fate.as_str()))
}

fn kind_ink(kind: &str) -> Ink {
    match kind.split('_').next() {
        Some("pending") => Ink::Plain,
        Some("batch") => Ink::Accent,
        Some("tutor") => Ink::Special,
        Some("undo" | "redo" | "autonomy" | "repaired" | "restored" | "redacted") => Ink::Warning,
        _ => Ink::Faint,
    }
}
