//! The lists of batches, tutor counters and undo targets.

use myclaw::approval::undo::UndoTarget;
use myclaw::approval::{BatchId, Revocation, TutorCounter, UndoStatus};
use myclaw::text::count;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::table::{Cell, Column, TableLine};
use super::{notice, panel};
use crate::browse::Browser;
use crate::browse::list::{Item, View};
use crate::browse::model::{Projection, TARGETS_MAX};
use crate::browse::page::{BatchStatus, counter_status, target_status};
use crate::index::Row;
use crate::stats::words::number;
use crate::story::Ink;
use crate::time::countdown;

const GAUGE_WIDTH: usize = 10;

fn columns(view: View, sender: Column) -> Vec<Column> {
    match view {
        View::Batches => vec![
            Column::left("OPENED", 15).needs(70),
            Column::left("LEFT", 9),
            Column::left("", GAUGE_WIDTH).needs(84),
            Column::right("USES", 5),
            sender.needs(56),
            Column::rest("CLASS"),
        ],
        View::Tutor => vec![
            Column::left("STATE", 12),
            Column::right("IN A ROW", 8),
            Column::left("", GAUGE_WIDTH).needs(84),
            Column::right("CAUGHT", 6).needs(50),
            sender.needs(66),
            Column::rest("CLASS"),
        ],
        _ => vec![
            Column::left("TIME", 15).needs(56),
            Column::left("STATE", 14),
            Column::left("TURN", 8).needs(88),
            sender.needs(72),
            Column::rest("LATEST REQUEST"),
        ],
    }
}

/// A view's title, and the two lines that stand in for its list when that is empty.
fn words(view: View) -> [&'static str; 3] {
    match view {
        View::Batches => [
            "Batches",
            "No batch has been opened.",
            "Answer a card with b, and requests like it go through for a while.",
        ],
        View::Tutor => [
            "Tutor counters",
            "Nothing has been approved.",
            "The tutor counts approvals in a row, for each sender and class.",
        ],
        _ => [
            "Undo targets",
            "There is nothing to undo.",
            "Turns with saved copies, running commands or pending requests show here.",
        ],
    }
}

/// A gauge that is `part` of `whole` full, and not empty while any part is left.
pub(crate) fn gauge(ink: Ink, part: u64, whole: u64, width: usize) -> Cell {
    let full = (part.min(whole) * width as u64).div_ceil(whole.max(1)) as usize;
    Cell { aside: "·".repeat(width - full), ..Cell::new(ink, "━".repeat(full)) }
}

impl Browser {
    pub(super) fn draw_state_list(&mut self, buffer: &mut Buffer, area: Rect) {
        let projection = self.projection().filter(|_| self.view != View::Batches);
        let known = projection.and_then(|projection| projection.as_ref().ok());
        let [title, empty, advice] = words(self.view);
        let note = if self.items.is_empty() { String::new() } else { self.state_note(known) };
        let border = if self.past.is_some() { Ink::Special } else { Ink::Accent };
        let inner = panel(buffer, area, Span::raw(title), &note, border);
        if self.index().is_tail || self.is_waiting() {
            let text = match self.check.percent().filter(|_| self.past.is_some()) {
                Some(percent) => format!("Waiting for verification… {percent}%"),
                None => format!("Replaying the ledger… {}%", self.waiting_percent()),
            };
            notice(buffer, inner, &[(Ink::Faint, &text)]);
        } else if let Some(Err(why)) = projection {
            notice(buffer, inner, &[(Ink::Bad, why)]);
        } else if self.items.is_empty() {
            notice(buffer, inner, &[(Ink::Plain, empty), (Ink::Faint, advice)]);
        } else {
            let after = known.map_or(0, |known| known.tutor_after);
            let columns = columns(self.view, self.sender_column(inner.width));
            self.draw_table(buffer, inner, &columns, |browser, item| match item {
                Item::Batch(batch_id) => browser.batch_line(*batch_id),
                Item::Counter(counter) => counter_line(counter, after),
                Item::Target(target) => browser.target_line(target),
                Item::Record(row) => browser.undo_line(*row),
                _ => TableLine::default(),
            });
        }
    }

    fn state_note(&self, projection: Option<&Projection>) -> String {
        let Some(Projection { counters, targets, .. }) = projection else {
            let status = |item: &Item| match item {
                Item::Batch(id) => self.index().batches.get(id).map(|life| self.batch_status(life)),
                _ => None,
            };
            let open = self.items.iter().filter_map(status);
            let open = open.take_while(|status| !matches!(status, BatchStatus::Ended(_)));
            let active = open.filter(|status| *status != BatchStatus::Overdue).count();
            return format!("{active} active, {} ended", number(self.items.len() - active));
        };
        if self.view == View::Tutor {
            let due = counters.iter().filter(|counter| counter.due).count();
            let muted = counters.iter().filter(|counter| counter.muted_until.is_some()).count();
            let catches: u64 = counters.iter().map(|counter| u64::from(counter.catches)).sum();
            return format!("{due} due, {muted} muted, {}", count(catches, "catch"));
        }
        let newest = if targets.len() == TARGETS_MAX { "the newest " } else { "" };
        let undos = count(self.items.len().saturating_sub(targets.len()), "past undo");
        format!("{newest}{}, {undos}", count(targets.len(), "target"))
    }

    fn batch_line(&self, batch_id: BatchId) -> TableLine {
        let index = self.index();
        let Some(life) = index.batches.get(&batch_id) else { return TableLine::default() };
        let subject = index.subject(life.opened);
        let status = self.batch_status(life);
        let (left, gauge) = match status {
            BatchStatus::Active(left, share) => (
                Cell::new(Ink::Good, format!("● {}", countdown(left))),
                gauge(Ink::Good, share, 1000, GAUGE_WIDTH),
            ),
            BatchStatus::Overdue => (Cell::plain("○ expired"), Cell::default()),
            BatchStatus::Ended(_) => {
                let word = match life.revocation {
                    None => "○ expired",
                    Some(Revocation::Replaced) => "○ renewed",
                    Some(_) => "✗ revoked",
                };
                (Cell::plain(word), Cell::default())
            }
        };
        let cells = vec![
            Cell::new(Ink::Faint, self.brief_stamp(life.opened)),
            left,
            gauge,
            Cell::plain(number(life.uses_by(self.last_row()))),
            Cell::plain(format!("{}{}", subject.sender_name(), life.remark())),
            Cell::class(Ink::Plain, &subject.classes[0]),
        ];
        TableLine { is_faded: !matches!(status, BatchStatus::Active(..)), ..cells.into() }
    }

    fn target_line(&self, target: &UndoTarget) -> TableLine {
        let Some(row) = self.index().row_of(target.seq) else { return TableLine::default() };
        let (state, ink) = target_status(target);
        let cells = vec![
            Cell::new(Ink::Faint, self.brief_time(target.at)),
            Cell::new(ink, state),
            Cell::new(Ink::Faint, target.trace_id.short()),
            Cell::plain(target.sender.as_str()),
            Cell::phrase(Ink::Plain, self.phrase(row)),
        ];
        cells.into()
    }

    fn undo_line(&self, row: Row) -> TableLine {
        let index = self.index();
        let state = match index.undos[&row] {
            UndoStatus::Undone => "✓ undone",
            UndoStatus::Partial => "◐ partial",
            UndoStatus::Irreversible => "✗ irreversible",
            UndoStatus::AlreadyCompleted => "· nothing left",
        };
        let latest = index.request_of(row);
        let cells = vec![
            Cell::plain(self.brief_stamp(row)),
            Cell::plain(state),
            Cell::plain(latest.map(|request| request.trace_id.short()).unwrap_or_default()),
            Cell::plain(index.subject(row).sender_name()),
            Cell::phrase(Ink::Plain, latest.map(|it| self.phrase(it.asked)).unwrap_or_default()),
        ];
        TableLine { is_faded: true, ..cells.into() }
    }
}

fn counter_line(counter: &TutorCounter, after: u32) -> TableLine {
    let (state, ink) = counter_status(counter);
    let caught = if counter.catches > 0 { Ink::Special } else { Ink::Faint };
    let cells = vec![
        Cell::new(ink, state),
        Cell::plain(format!("{}/{after}", counter.count)),
        gauge(
            if counter.due { ink } else { Ink::Accent },
            counter.count.into(),
            after.into(),
            GAUGE_WIDTH,
        ),
        Cell::new(caught, number(counter.catches)),
        Cell::plain(counter.sender.as_str()),
        Cell::class(Ink::Plain, &counter.effect_class),
    ];
    TableLine { is_faded: counter.muted_until.is_some(), ..cells.into() }
}
