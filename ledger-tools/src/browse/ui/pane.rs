//! A page in a border.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::Span;

use super::text::{clip, clip_path, width};
use super::{panel, scrollbar, theme};
use crate::browse::page::Pane;
use crate::story::{Fit, Ink};

/// The columns that the border and its padding take.
pub(crate) const FRAME_WIDTH: u16 = 4;

/// Draws `pane`, and gives the place on the screen of each link that is in sight.
pub(crate) fn draw(
    buffer: &mut Buffer,
    area: Rect,
    pane: &mut Pane,
    border: Ink,
) -> Vec<(Rect, usize)> {
    pane.fit(area.width.saturating_sub(FRAME_WIDTH).into());
    pane.height = area.height.saturating_sub(2).into();
    pane.top = pane.top.min(pane.rows.len().saturating_sub(pane.height));
    let more = if pane.top + pane.height < pane.rows.len() { "more ↓" } else { "" };
    let inner = panel(buffer, area, Span::styled(&pane.page.title, pane.page.ink), more, border);
    scrollbar(buffer, inner, pane.top, pane.height, pane.rows.len());

    let mut links = Vec::new();
    let text_area = inner.inner(Margin::new(1, 0));
    for (row, (number, part)) in text_area.rows().zip(&pane.rows[pane.top..]) {
        let (line, room) = (&pane.page.lines[*number], usize::from(row.width));
        if line.fit == Fit::Rule {
            let heading = clip(&format!("── {} ", line.text), room);
            let rest = "─".repeat(room - width(&heading));
            buffer.set_stringn(row.x, row.y, heading + &rest, room, Ink::Faint);
            continue;
        }
        if part.start == 0 {
            let label = clip(&line.label, pane.label_width.saturating_sub(1));
            let ink =
                if pane.page.has_key_labels { theme::bold(Ink::Accent) } else { Ink::Faint.into() };
            buffer.set_stringn(row.x, row.y, label, room, ink);
        }
        let (x, room) = (row.x + pane.label_width as u16, room.saturating_sub(pane.label_width));
        let text = match line.fit {
            Fit::Cut { path_from } => clip_path(&line.text, path_from, room),
            Fit::Wrap if part.start > 0 => line.text[part.clone()].trim_start().to_owned(),
            _ => line.text[part.clone()].to_owned(),
        };
        buffer.set_stringn(x, row.y, text, room, line.ink);
        links.extend(line.link.map(|link| (row, link)));
    }
    links
}
