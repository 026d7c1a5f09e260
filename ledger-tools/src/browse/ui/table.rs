//! A list in columns, of which only the lines in sight are ever made.

use myclaw::approval::EffectClass;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use super::text::{clip, clip_path, width};
use super::{scrollbar, theme};
use crate::browse::Browser;
use crate::browse::input::Action;
use crate::browse::list::Item;
use crate::browse::page::Phrase;
use crate::story::Ink;

const GAP: usize = 2;
/// For the cursor's mark and one other.
const GUTTER: usize = 2;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Column {
    title: &'static str,
    /// With none, it takes what the others leave.
    width: Option<usize>,
    is_right: bool,
    /// It is left out of a narrower table than this.
    needs: usize,
}

impl Column {
    pub(crate) const fn left(title: &'static str, width: usize) -> Self {
        Self { title, width: Some(width), is_right: false, needs: 0 }
    }

    pub(crate) const fn right(title: &'static str, width: usize) -> Self {
        Self { is_right: true, ..Self::left(title, width) }
    }

    pub(crate) const fn rest(title: &'static str) -> Self {
        Self { width: None, ..Self::left(title, 0) }
    }

    pub(crate) const fn needs(self, needs: usize) -> Self {
        Self { needs, ..self }
    }
}

/// A cell. Its texts are escaped when it is drawn.
#[derive(Debug, Clone, Default)]
pub(crate) struct Cell {
    pub text: String,
    pub ink: Ink,
    pub path_from: Option<usize>,
    /// What follows the text, faintly, as far as there is room.
    pub aside: String,
}

impl Cell {
    pub(crate) fn new(ink: Ink, text: impl Into<String>) -> Self {
        Self { text: text.into(), ink, ..Self::default() }
    }

    pub(crate) fn plain(text: impl Into<String>) -> Self {
        Self::new(Ink::Plain, text)
    }

    pub(crate) fn phrase(ink: Ink, Phrase { text, path_from }: Phrase) -> Self {
        Self { path_from, ..Self::new(ink, text) }
    }

    pub(crate) fn class(ink: Ink, class: &EffectClass) -> Self {
        Self::phrase(ink, Phrase::of_class(class))
    }

    fn spans(&self, room: usize, is_right: bool) -> [Span<'static>; 3] {
        const ASIDE_MIN: usize = 12;
        let text = clip_path(&self.text, self.path_from, room);
        let left = room.saturating_sub(width(&text));
        let aside =
            match left >= ASIDE_MIN.min(self.aside.chars().count()) && !self.aside.is_empty() {
                true => clip(&self.aside, left),
                false => String::new(),
            };
        let pad = Span::raw(" ".repeat(left.saturating_sub(width(&aside))));
        let (text, aside) = (Span::styled(text, self.ink), Span::styled(aside, Ink::Faint));
        if is_right { [pad, text, aside] } else { [text, aside, pad] }
    }
}

/// One line of a table.
#[derive(Debug, Clone, Default)]
pub(crate) struct TableLine {
    /// One for each column, or just one that goes across them all.
    pub cells: Vec<Cell>,
    pub mark: Option<(char, Ink)>,
    /// It is over, or lies after the point in time that is shown.
    pub is_faded: bool,
}

impl From<Vec<Cell>> for TableLine {
    fn from(cells: Vec<Cell>) -> Self {
        Self { cells, ..Self::default() }
    }
}

impl Browser {
    /// The column of senders, which is as wide as they need, within bounds.
    pub(super) fn sender_column(&self, table_width: u16) -> Column {
        let widest = if table_width >= 90 { 20 } else { 13 };
        let senders = self.index().subjects.iter().take(1000).map(|subject| subject.sender_name());
        let needed = senders.map(|sender| width(&clip(sender, widest))).max();
        Column::left("SENDER", needed.unwrap_or(0).max("SENDER".len()))
    }

    /// Draws the view's list in `area`, which is inside a border.
    pub(super) fn draw_table(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        columns: &[Column],
        line: impl Fn(&Self, &Item) -> TableLine,
    ) {
        let (len, room) = (self.len(), usize::from(area.width));
        let height = usize::from(area.height.saturating_sub(1));
        self.list_height = height;
        self.cursor().scroll(len, height);
        let (top, selected) = (self.cursor().top, self.cursor().place);
        let titles = columns.iter().map(|column| Cell::new(Ink::Faint, column.title));
        let mut rows = area.rows();
        if let Some(row) = rows.next() {
            draw_line(buffer, row, columns, &titles.collect::<Vec<_>>().into());
        }
        for (place, row) in (top..len).zip(rows) {
            let Some(item) = self.item(place) else { break };
            let line = line(self, &item);
            draw_line(buffer, row, columns, &line);
            if place == selected {
                buffer.set_style(row, theme::SELECTED);
                let mark = line.mark.map_or(' ', |(mark, _)| mark);
                buffer.set_stringn(row.x, row.y, format!("▸{mark}"), room, theme::SELECTED);
            } else if line.is_faded {
                buffer.set_style(row, Ink::Faint);
            }
            self.targets.push((row, Action::Select(place)));
        }
        scrollbar(buffer, area, top, height, len);
    }
}

fn draw_line(buffer: &mut Buffer, row: Rect, columns: &[Column], line: &TableLine) {
    let room = usize::from(row.width).saturating_sub(GUTTER + 1);
    let is_shown = |column: &&Column| column.needs <= row.width.into();
    let taken: usize =
        columns.iter().filter(is_shown).filter_map(|column| Some(column.width? + GAP)).sum();
    let (mark, ink) = line.mark.unwrap_or((' ', Ink::Plain));
    let mut spans = vec![Span::styled(format!("{mark} "), theme::bold(ink))];
    if let [only] = &line.cells[..] {
        spans.extend(only.spans(room, false).map(|span| span.patch_style(Style::new().bold())));
    } else {
        for (column, cell) in columns.iter().zip(&line.cells).filter(|(column, _)| is_shown(column))
        {
            let width = column.width.unwrap_or(room.saturating_sub(taken));
            spans.extend(cell.spans(width, column.is_right));
            spans.push(Span::raw(" ".repeat(GAP)));
        }
    }
    buffer.set_line(row.x, row.y, &spans.into(), row.width);
}
