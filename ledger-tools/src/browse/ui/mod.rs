//! Drawing: the bars at the top and bottom, the view between them, and a dialog over it.

mod bars;
mod charts;
mod dialogs;
mod lists;
mod oversight;
mod pane;
mod table;
mod text;
mod theme;
mod timeline;
mod work;

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Paragraph, Widget, Wrap};

use self::text::{clip, width};
use super::Browser;
use super::input::Action;
use super::list::View;
use crate::story::Ink;

const WIDTH_MIN: u16 = 40;
const HEIGHT_MIN: u16 = 8;
/// From this width on, the details stand beside the list and not under it.
const WIDE: u16 = 140;
/// Below this height there is room for the list alone, and Enter shows the details.
const SPLIT_HEIGHT_MIN: u16 = 14;

impl Browser {
    /// Draws one frame, of any size.
    pub fn draw(&mut self, frame: &mut Frame<'_>) {
        let area = frame.area();
        let buffer = frame.buffer_mut();
        self.targets.clear();
        self.detail_area = Rect::default();
        if area.width < WIDTH_MIN || area.height < HEIGHT_MIN {
            let text = format!("Too small: it takes {WIDTH_MIN}x{HEIGHT_MIN}. q quits.");
            return Paragraph::new(text).wrap(Wrap { trim: true }).render(area, buffer);
        }
        let [tabs, body, status, hints] =
            area.layout(&Layout::vertical([Length(1), Fill(1), Length(1), Length(1)]));
        self.draw_tabs(buffer, tabs);
        match self.view {
            _ if self.index().requests.is_empty() && self.len() <= self.idle_len() => {
                self.draw_welcome(buffer, body);
            }
            View::Oversight => self.draw_oversight(buffer, body),
            _ => self.draw_list_and_detail(buffer, body),
        }
        self.draw_status(buffer, status);
        let cursor = self.draw_hints(buffer, hints).or(self.draw_dialog(buffer, body));
        if self.is_plain {
            theme::remove_colours(buffer);
        }
        if let Some(cursor) = cursor {
            frame.set_cursor_position(cursor);
        }
    }

    /// How many lines the view lists when there is nothing to list.
    fn idle_len(&self) -> usize {
        usize::from(self.view == View::Oversight)
    }

    fn draw_list_and_detail(&mut self, buffer: &mut Buffer, area: Rect) {
        let [list, detail] = match &self.detail {
            Some(_) if self.is_zoomed => [Rect::default(), area],
            Some(_) if area.width >= WIDE => area.layout(&Layout::horizontal([Fill(7), Fill(5)])),
            Some(_) if area.height >= SPLIT_HEIGHT_MIN => {
                let height = if self.view == View::Tutor { 9 } else { 11 };
                area.layout(&Layout::vertical([Fill(1), Length(area.height * height / 21)]))
            }
            _ => [area, Rect::default()],
        };
        if !list.is_empty() {
            match self.view {
                View::Timeline => self.draw_timeline(buffer, list),
                View::Work => self.draw_work(buffer, list),
                _ => self.draw_state_list(buffer, list),
            }
        }
        if let Some((_, pane)) = self.detail.as_mut().filter(|_| !detail.is_empty()) {
            let border = if self.is_zoomed { Ink::Accent } else { Ink::Faint };
            let links = pane::draw(buffer, detail, pane, border);
            self.targets.extend(links.into_iter().map(|(row, link)| (row, Action::LinkAt(link))));
            self.detail_area = detail;
        }
    }

    fn draw_welcome(&self, buffer: &mut Buffer, area: Rect) {
        let inner = panel(buffer, area, Span::raw(""), "", Ink::Faint);
        let problem = self.feed.trouble.as_deref().or(self.check.first_problem());
        let lines: &[(Ink, &str)] = match problem {
            _ if self.index().is_tail => &[(Ink::Faint, "Reading the ledger…")],
            Some(problem) => &[
                (Ink::Bad, problem),
                (Ink::Plain, ""),
                (Ink::Plain, "`myclaw-ledger verify` says more, and `myclaw-ledger repair` mends."),
            ],
            None if !self.is_live => &[(Ink::Plain, "This copy holds no requests.")],
            None => &[
                (Ink::Strong, "No requests yet."),
                (Ink::Plain, ""),
                (Ink::Plain, "Make a first one in another terminal:"),
                (Ink::Plain, ""),
                (Ink::Accent, "myclaw run -- touch hello.txt"),
                (Ink::Plain, ""),
                (Ink::Faint, "It will appear here as it happens."),
            ],
        };
        notice(buffer, inner, lines);
    }
}

/// Draws a border with a title and, as far as there is room, a note. Gives what is inside.
fn panel(buffer: &mut Buffer, area: Rect, title: Span<'_>, note: &str, border: Ink) -> Rect {
    let room = usize::from(area.width).saturating_sub(4);
    let note =
        if note.is_empty() { String::new() } else { format!(" {} ", clip(note, room * 2 / 3)) };
    let text = clip(&title.content, room.saturating_sub(width(&note) + 1));
    let text = if text.is_empty() { text } else { format!(" {text} ") };
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(border);
    let inner = block.inner(area);
    let title = Span::styled(text, ratatui::style::Style::reset().patch(title.style).bold());
    let note = Line::styled(note, Ink::Faint).right_aligned();
    block.title(title).title(note).render(area, buffer);
    inner
}

/// A few lines in the middle of `area`, in the place of a list.
fn notice(buffer: &mut Buffer, area: Rect, lines: &[(Ink, &str)]) {
    let line =
        |(ink, text): &(Ink, &str)| Line::styled(myclaw::text::escape(text).into_owned(), *ink);
    let above = area.height.saturating_sub(lines.len() as u16 + 1) / 2;
    let area = Rect { y: area.y + above, height: area.height - above, ..area };
    let text: Vec<_> = lines.iter().map(line).collect();
    Paragraph::new(text).centered().wrap(Wrap { trim: true }).render(area, buffer);
}

/// Marks on the border to the right of `area` which part of `len` lines is in sight.
fn scrollbar(buffer: &mut Buffer, area: Rect, top: usize, height: usize, len: usize) {
    let track = usize::from(area.height);
    if len <= height || track == 0 {
        return;
    }
    let thumb = (track * height / len).max(1);
    let start = top * (track - thumb) / (len - height);
    for y in start..start + thumb {
        if let Some(cell) = buffer.cell_mut((area.right(), area.y + y as u16)) {
            cell.set_char('┃').set_style(Ink::Accent);
        }
    }
}
