//! Dialogs, in the middle of the view.

use myclaw::text::escape;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::Length;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Paragraph, Widget, Wrap};

use super::bars::hint_line;
use super::text::{clip, width};
use super::{notice, pane, panel, theme};
use crate::browse::Browser;
use crate::browse::dialog::{Dialog, Field, Form};
use crate::browse::page::Pane;
use crate::story::{Ink, fate_mark};

const PAGE_WIDTH: u16 = 76;
const FORM_WIDTH: u16 = 64;
const LABEL_WIDTH: u16 = 11;
/// The rows for advice on a field, or for what is wrong with it.
const ADVICE_HEIGHT: u16 = 3;

impl Browser {
    /// Gives the cursor's place, if the dialog has one.
    pub(super) fn draw_dialog(&mut self, buffer: &mut Buffer, area: Rect) -> Option<Position> {
        match self.dialog.as_mut()? {
            Dialog::Search(_) => {}
            Dialog::Notice(pane) | Dialog::Verification(pane) => {
                draw_page(buffer, area, pane, &[("Esc", "close")]);
            }
            Dialog::Confirm(pane, _) => draw_page(buffer, area, pane, &[("y", "yes"), ("n", "no")]),
            Dialog::Calling { .. } => {
                let frame = clear(buffer, area, 36, 5);
                let inner = panel(buffer, frame, Span::raw(""), "", Ink::Accent);
                notice(buffer, inner, &[(Ink::Plain, ""), (Ink::Plain, "Waiting for the daemon…")]);
                footer(buffer, frame, &[("Esc", "close")]);
            }
            Dialog::Filter(form) => return draw_form(buffer, area, form),
            Dialog::TravelTo(text, error) => {
                let inner =
                    open_form(buffer, area, "Travel to", 1, &[("Enter", "go"), ("Esc", "cancel")]);
                let advice = "A record number, or a time: 2h, yesterday, 2027-01-31 09:30";
                draw_advice(buffer, inner, 1, advice, error.as_deref());
                return Some(draw_input(buffer, inner.rows().next()?, text));
            }
        }
        None
    }
}

/// Fades the view, and makes room in its middle.
fn clear(buffer: &mut Buffer, area: Rect, width: u16, height: u16) -> Rect {
    buffer.set_style(area, ratatui::style::Style::reset().patch(Ink::Faint));
    let frame = area.centered(Length(width), Length(height));
    // A wide character that reached under the border would push the dialog's row aside.
    Clear.render(frame.outer(Margin::new(1, 0)).intersection(area), buffer);
    frame
}

fn footer(buffer: &mut Buffer, frame: Rect, keys: &[(&'static str, &'static str)]) {
    let mut line = hint_line(keys).style(ratatui::style::Style::reset());
    line.spans.insert(0, " ".into());
    line.push_span(" ");
    buffer.set_line(frame.x + 1, frame.bottom() - 1, &line, frame.width.saturating_sub(2));
}

fn draw_page(
    buffer: &mut Buffer,
    area: Rect,
    pane: &mut Pane,
    keys: &[(&'static str, &'static str)],
) {
    let width = PAGE_WIDTH.max(area.width * 3 / 5).min(area.width);
    pane.fit((width - pane::FRAME_WIDTH).into());
    let frame = clear(buffer, area, width, pane.rows.len().min(area.height.into()) as u16 + 2);
    pane::draw(buffer, frame, pane, pane.page.ink);
    footer(buffer, frame, keys);
}

fn open_form(
    buffer: &mut Buffer,
    area: Rect,
    title: &str,
    fields: u16,
    keys: &[(&'static str, &'static str)],
) -> Rect {
    let frame = clear(buffer, area, FORM_WIDTH, fields + ADVICE_HEIGHT + 3);
    let inner = panel(buffer, frame, Span::styled(title, Ink::Accent), "", Ink::Accent);
    footer(buffer, frame, keys);
    inner.inner(Margin::new(1, 0))
}

fn draw_advice(buffer: &mut Buffer, inner: Rect, fields: u16, advice: &str, error: Option<&str>) {
    let area = Rect { y: inner.y + fields + 1, ..inner }.intersection(inner);
    let line = match error {
        Some(error) => Line::styled(format!("✗ {}", escape(error)), Ink::Bad),
        None => Line::styled(advice, Ink::Claim),
    };
    Paragraph::new(line).wrap(Wrap { trim: true }).render(area, buffer);
}

fn draw_form(buffer: &mut Buffer, area: Rect, form: &Form) -> Option<Position> {
    let keys = [("Enter", "apply"), ("↑ ↓", "field"), ("^U", "empty it"), ("Esc", "cancel")];
    let inner = open_form(buffer, area, "Filter", Field::ALL.len() as u16, &keys);
    draw_advice(buffer, inner, Field::ALL.len() as u16, form.field.advice(), form.error.as_deref());
    let hidden = (form.field as usize + 1).saturating_sub(inner.height.into());
    let mut cursor = None;
    for (row, field) in inner.rows().zip(Field::ALL.into_iter().skip(hidden)) {
        let is_current = field == form.field;
        let (mark, ink) =
            if is_current { ('▸', theme::bold(Ink::Accent)) } else { (' ', Ink::Plain.into()) };
        buffer.set_string(row.x, row.y, format!("{mark} {}", field.label()), ink);
        let input = Rect { x: row.x + LABEL_WIDTH, width: row.width - LABEL_WIDTH, ..row };
        let (text, suggestion) = (&form.texts[field as usize], &form.suggestions[field as usize]);
        let (shown, ink) = match (field, form.fate) {
            (Field::Outcome, Some(fate)) => (format!("‹ {} ›", fate.as_str()), fate_mark(fate).1),
            (Field::Outcome, None) if is_current => ("‹ any ›".to_owned(), Ink::Plain),
            _ if !text.is_empty() => (String::new(), Ink::Plain),
            _ if is_current && !suggestion.is_empty() => (format!(" → {suggestion}"), Ink::Faint),
            _ if is_current => (String::new(), Ink::Faint),
            _ => ("any".to_owned(), Ink::Faint),
        };
        buffer.set_string(input.x, input.y, clip(&shown, input.width.into()), ink);
        let end = draw_input(buffer, input, text);
        cursor = cursor.or((is_current && field != Field::Outcome).then_some(end));
    }
    cursor
}

/// Draws as much of the end of a typed line as fits, and gives the place after it.
pub(crate) fn draw_input(buffer: &mut Buffer, area: Rect, text: &str) -> Position {
    let text = escape(text);
    let mut starts = text.char_indices().map(|(start, _)| &text[start..]);
    let end = starts.find(|end| width(end) < area.width.into()).unwrap_or_default();
    buffer.set_stringn(area.x, area.y, end, area.width.into(), Ink::Strong).into()
}
