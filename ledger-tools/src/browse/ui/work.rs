//! The list of the Work view.

use myclaw::approval::UndoStatus;
use myclaw::text::count;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::table::{Cell, Column, TableLine};
use super::{notice, panel};
use crate::browse::Browser;
use crate::browse::list::Item;
use crate::browse::model::{Step, TURNS_MAX, Turn};
use crate::browse::page::{step_status, tally, tally_text};
use crate::story::Ink;

impl Browser {
    pub(super) fn draw_work(&mut self, buffer: &mut Buffer, area: Rect) {
        let sessions = self.sessions().unwrap_or_default();
        let turns: usize = sessions.iter().map(|session| session.turns.len()).sum();
        let newest = if turns == TURNS_MAX { "the newest " } else { "" };
        let note =
            format!("{newest}{} in {}", count(turns, "turn"), count(sessions.len(), "session"));
        let border = if self.past.is_some() { Ink::Special } else { Ink::Accent };
        let inner =
            panel(buffer, area, Span::raw("Work"), if turns > 0 { &note } else { "" }, border);
        if self.is_waiting() {
            let text = format!("Reading the ledger… {}%", self.waiting_percent());
            return notice(buffer, inner, &[(Ink::Faint, &text)]);
        } else if self.items.is_empty() {
            return notice(buffer, inner, &[(Ink::Plain, "No agent has asked for anything yet.")]);
        }
        let columns = [
            Column::left("TIME", 15).needs(70),
            Column::rest("PROMPT"),
            Column::left("RESULT", if inner.width >= 96 { 35 } else { 22 }).needs(50),
        ];
        self.draw_table(buffer, inner, &columns, |browser, item| match item {
            Item::Session(session) => {
                vec![Cell::new(Ink::Accent, browser.session_title(session))].into()
            }
            Item::Turn(turn) => browser.turn_line(turn),
            Item::File(turn, file) => {
                let path = browser.folders(turn.session.project.as_deref()).short(&file.path);
                let what = format!("  {} {path}", file.kind.as_str());
                vec![Cell::default(), Cell::plain(what), Cell::plain(file.stat())].into()
            }
            Item::Step(turn, step) => browser.step_line(turn, step),
            _ => TableLine::default(),
        });
    }

    fn turn_line(&self, turn: &Turn) -> TableLine {
        let first = &turn.steps[0];
        let label =
            turn.label.clone().unwrap_or_else(|| self.step_phrase(&turn.session, first).text);
        let fold = if self.work.is_unfolded(turn) { '▾' } else { '›' };
        let counts = tally(turn.steps.iter());
        let is_undone = turn.undone == Some(UndoStatus::Undone);
        let result = match counts.first() {
            Some((worst, _)) if !is_undone => Cell::new(step_status(*worst).2, tally_text(&counts)),
            _ => Cell::plain("↶ undone"),
        };
        let cells = vec![
            Cell::new(Ink::Faint, self.brief_stamp(first.row)),
            Cell::plain(format!("{fold} {label}")),
            result,
        ];
        TableLine { is_faded: is_undone, ..cells.into() }
    }

    fn step_line(&self, turn: &Turn, step: &Step) -> TableLine {
        let (mark, words, ink) = step_status(step.result);
        let cells = vec![
            Cell::new(Ink::Faint, self.brief_stamp(step.row)),
            Cell::plain(format!("  {}", self.step_phrase(&turn.session, step).text)),
            Cell::new(ink, format!("{mark} {words}")),
        ];
        cells.into()
    }
}
