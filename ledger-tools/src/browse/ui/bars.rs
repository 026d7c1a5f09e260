//! The tabs at the top, and the status and the keys at the bottom.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::text::{clip, width};
use super::{dialogs, theme};
use crate::browse::Browser;
use crate::browse::dialog::Dialog;
use crate::browse::input::Action;
use crate::browse::list::{Item, View};
use crate::browse::model::CheckStatus;
use crate::stats::words::number;
use crate::story::Ink;
use crate::time;

type Hint = (&'static str, &'static str);

impl Browser {
    pub(super) fn draw_tabs(&mut self, buffer: &mut Buffer, area: Rect) {
        let mut x = area.x;
        for (number, view) in (1..).zip(View::ALL) {
            let is_open = view == self.view;
            let has_title = is_open || area.width >= 70;
            let title = if has_title { format!(" {}", view.title()) } else { String::new() };
            let pad = if area.width >= 90 || !has_title { " " } else { "" };
            let styles = [Ink::Faint, Ink::Plain]
                .map(|ink| if is_open { theme::SELECTED } else { ink.into() });
            let tab = Line::from(vec![
                Span::styled(" ", if pad.is_empty() { Style::new() } else { styles[0] }),
                Span::styled(number.to_string(), styles[0]),
                Span::styled(title + pad, styles[1]),
            ]);
            let (end, _) = buffer.set_line(x, area.y, &tab, area.right() - x);
            self.targets.push((Rect { x, width: end - x, ..area }, Action::Show(view)));
            x = end;
        }
        let (text, style) = match self.past {
            Some(past) => (format!("◆ past: record {}", past.seq), theme::PAST),
            None if self.is_live => ("● live".to_owned(), Ink::Good.into()),
            None => {
                let name = self.feed.path.file_name().unwrap_or_default().to_string_lossy();
                (format!("copy: {name}"), Ink::Warning.into())
            }
        };
        let text = format!(" {} ", clip(&text, usize::from(area.right() - x).saturating_sub(2)));
        buffer.set_string(area.right().saturating_sub(width(&text) as u16), area.y, text, style);
    }

    /// The result of verification, and beside it a message or the figures of the moment.
    pub(super) fn draw_status(&mut self, buffer: &mut Buffer, area: Rect) {
        let room = usize::from(area.width) - 2;
        let (aside, ink) = match (&self.toast, &self.feed.trouble, self.past) {
            (Some((message, _)), ..) => (clip(message, room), theme::bold(Ink::Warning)),
            (_, Some(trouble), _) => (clip(trouble, room), theme::bold(Ink::Bad)),
            (_, _, Some(past)) => {
                (format!("as of {}", time::local(past.at.wall)), theme::bold(Ink::Special))
            }
            _ => (self.tally(), Ink::Faint.into()),
        };
        let (text, style) = self.verdict();
        // Where both do not fit, a message has the line to itself for its few seconds.
        let is_tight = width(&clip(&text, room)) + 2 + width(&aside) > room;
        let is_urgent = self.toast.is_some() || self.feed.trouble.is_some();
        if !(is_tight && is_urgent) {
            let text = format!(" {} ", clip(&text, room));
            buffer.set_string(area.x, area.y, &text, style);
            self.targets.push((Rect { width: width(&text) as u16, ..area }, Action::Verify));
        }
        if is_tight && !is_urgent {
            return;
        }
        buffer.set_string(area.right() - 1 - width(&aside) as u16, area.y, aside, ink);
    }

    fn verdict(&self) -> (String, Style) {
        let index = self.index();
        let broken = index.breaks.first_key_value().map(|(_, damage)| damage.to_string());
        let problem = self.check.first_problem().map(str::to_owned).or(broken);
        let (text, ink) = match (problem, self.check.status()) {
            (Some(problem), _) => return (format!("✗ UNSOUND: {problem}"), theme::ALARM),
            _ if index.is_tail => {
                (format!("… indexing {}%", self.feed.percent().unwrap_or(0)), Ink::Warning)
            }
            (_, CheckStatus::Idle) => ("nothing to verify yet".to_owned(), Ink::Faint),
            (_, CheckStatus::Running(percent)) => (format!("… verifying {percent}%"), Ink::Warning),
            (_, CheckStatus::Failed(why)) => (format!("? not verified: {why}"), Ink::Bad),
            (_, CheckStatus::Done(report)) => {
                let newer = index.state.next_seq.saturating_sub(report.records);
                let more = match (newer, report.signed) {
                    (1.., _) => format!(", {} newer", number(newer)),
                    (0, 0) => ", unsigned".to_owned(),
                    (0, signed) if signed < report.records => {
                        format!(", {} signed", number(signed))
                    }
                    (0, _) => " and signed".to_owned(),
                };
                (format!("✓ {} records verified{more}", number(report.records)), Ink::Good)
            }
        };
        (text, ink.into())
    }

    fn tally(&self) -> String {
        let (state, now) = (&self.index().state, self.present());
        if self.index().is_tail || state.next_seq == 0 {
            return String::new();
        } else if !self.is_live {
            return format!("ends {}", time::local(now.wall));
        }
        let pending =
            state.pending.values().filter(|pending| !now.reached(pending.deadline())).count();
        let batches = state.batches.iter().filter(|batch| !now.reached(batch.deadline()));
        format!(
            "{pending} pending · {}",
            myclaw::approval::count_batches(batches.map(|batch| batch.terms.kind))
        )
    }

    /// The keys that matter here, or the search as it is typed. Gives the cursor's place for that.
    pub(super) fn draw_hints(&self, buffer: &mut Buffer, area: Rect) -> Option<Position> {
        if let Some(Dialog::Search(_)) = self.dialog {
            let keys = hint_line(&[("Enter", "keep"), ("Esc", "cancel")]);
            let field = Rect { x: area.x + 2, width: area.width - 3 - keys.width() as u16, ..area };
            buffer.set_string(area.x + 1, area.y, "/", theme::bold(Ink::Accent));
            buffer.set_line(field.right(), area.y, &keys, area.width);
            return Some(dialogs::draw_input(buffer, field, &self.listing.filter.text));
        }
        let (mut hints, last) = match self.dialog {
            Some(_) => return None,
            None => (self.hints(), hint_line(&[("?", "help"), ("q", "quit")])),
        };
        let room = area.width - 1 - last.width() as u16;
        while !hints.is_empty() && hint_line(&hints).width() + 3 > room.into() {
            hints.pop();
        }
        buffer.set_line(area.x + 1, area.y, &hint_line(&hints), room);
        buffer.set_line(area.x + room, area.y, &last, area.width);
        None
    }

    /// The most useful come first, since a narrow screen drops the last.
    fn hints(&self) -> Vec<Hint> {
        let is_filtered = matches!(self.view, View::Timeline | View::Oversight)
            && !self.listing.filter.is_empty();
        let back = match () {
            () if self.is_zoomed || !self.trail.is_empty() => Some(("Esc", "back")),
            () if self.unfolded_turn().is_some() => Some(("Esc", "fold")),
            () if is_filtered => Some(("Esc", "clear")),
            () => self.past.map(|_| ("Esc", "present")),
        };
        let can_act = self.is_live && self.past.is_none();
        let has_rows = self.len() > self.idle_len();
        let revoke = (can_act && self.revocable().is_some()).then_some(("x", "revoke"));
        let undo = match self.selected() {
            Some(Item::Session(_)) => None,
            Some(Item::File(..)) => Some(("u", "undo file")),
            Some(Item::Turn(_) | Item::Step(..)) => Some(("u", "undo turn")),
            _ => Some(("u", "undo")),
        };
        let undo = undo.filter(|_| can_act && has_rows);
        let undo_step = match self.selected().filter(|_| can_act) {
            Some(Item::Step(..)) => Some(("s", "undo action")),
            Some(Item::Turn(_)) => Some(("s", "undo last action")),
            _ => None,
        };
        let open = has_rows.then_some(("Enter", "open"));
        let step = self.past.map(|_| ("[ ]", "step"));
        let travel = has_rows.then_some(("t", "time travel"));
        let events = Some(("e", if self.listing.is_raw { "requests" } else { "events" }));
        let (search, filter, views) =
            (Some(("/", "search")), Some(("f", "filter")), Some(("← →", "views")));
        let own = match self.view {
            _ if self.is_zoomed => vec![Some(("↑ ↓", "scroll")), travel, revoke, undo, undo_step],
            View::Timeline => vec![open, search, filter, events, travel, undo, revoke, views],
            View::Batches => vec![open, revoke, travel, views],
            View::Tutor => vec![open, views],
            View::Undo | View::Work => vec![open, undo, undo_step, travel, views],
            View::Oversight => {
                vec![Some(("↑ ↓", "class")), Some(("Enter", "requests")), filter, views]
            }
        };
        [back, step].into_iter().chain(own).chain([Some(("v", "verify"))]).flatten().collect()
    }
}

/// Keys with their meanings, on one line.
pub(crate) fn hint_line(hints: &[Hint]) -> Line<'static> {
    let spans = hints.iter().enumerate().flat_map(|(place, (key, meaning))| {
        let gap = Span::raw(if place == 0 { "" } else { "  " });
        [gap, Span::styled(*key, theme::bold(Ink::Accent)), Span::raw(format!(" {meaning}"))]
    });
    spans.collect()
}
