//! Oversight: the figures and charts of the selected class, over the list of classes.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::text::Span;

use super::lists::gauge;
use super::table::{Cell, Column, TableLine};
use super::text::clip;
use super::timeline::selection_terms;
use super::{charts, notice, panel, theme};
use crate::browse::Browser;
use crate::browse::list::Item;
use crate::stats::words::{number, percent, rate, reaction};
use crate::stats::{Figures, Report};
use crate::story::Ink;

const GAUGE_WIDTH: usize = 12;
const CLASS_COLUMNS: [Column; 12] = [
    Column::rest("CLASS"),
    Column::left("", 6).needs(110),
    Column::right("CARDS", 7),
    Column::right("PER HOUR", 8).needs(100),
    Column::right("YES", 4),
    Column::left("", GAUGE_WIDTH).needs(130),
    Column::right("IN 1 S", 6),
    Column::left("", GAUGE_WIDTH).needs(130),
    Column::right("MEDIAN", 6).needs(90),
    Column::right("SAVED", 7).needs(56),
    Column::right("CAUGHT", 6).needs(70),
    Column::right("UNDOS", 5).needs(70),
];
/// The heights that the charts fill: with their border, and three, two or one rows to a bar.
const CHARTS_HEIGHTS: [u16; 3] = [27, 17, 10];
/// The list of classes keeps this much, if it has the lines for it.
const LIST_HEIGHT_MIN: usize = 7;

impl Browser {
    pub(super) fn draw_oversight(&mut self, buffer: &mut Buffer, area: Rect) {
        let Some(overview) = self.overview().filter(|report| report.total.requests > 0) else {
            let inner = panel(buffer, area, Span::raw(self.oversight_title()), "", Ink::Accent);
            let text = match self.overview() {
                Some(_) if self.listing.filter.is_empty() => "There were no requests yet.".into(),
                Some(_) => "No request meets the filter.".to_owned(),
                None => format!("Adding up… {}%", self.waiting_percent()),
            };
            return notice(buffer, inner, &[(Ink::Faint, &text)]);
        };
        let is_tall = area.height >= 32;
        let head = if is_tall { 6 } else { 3 };
        let room = area.height.saturating_sub(head + LIST_HEIGHT_MIN.min(self.len() + 3) as u16);
        let charts = CHARTS_HEIGHTS.into_iter().find(|height| *height <= room).unwrap_or(0);
        let head = if area.height >= head + 4 { head } else { 0 };
        let [head, charts, list] =
            area.layout(&Layout::vertical([Length(head), Length(charts), Fill(1)]));
        if let Some(report) = self.charted() {
            draw_head(buffer, head, &report.total);
            self.draw_charts(buffer, charts, report);
        }
        let note = match overview.classes_left_out {
            0 => "! marks a reflex".to_owned(),
            more => format!("and {} more; ! marks a reflex", number(more)),
        };
        let border = if self.past.is_some() { Ink::Special } else { Ink::Accent };
        let inner = panel(buffer, list, Span::raw(self.oversight_title()), &note, border);
        self.draw_table(buffer, inner, &CLASS_COLUMNS, Self::class_line);
    }

    fn oversight_title(&self) -> String {
        let terms = selection_terms(&self.listing.filter.selection);
        ["By class".to_owned()].into_iter().chain(terms).collect::<Vec<_>>().join(" · ")
    }

    fn draw_charts(&self, buffer: &mut Buffer, area: Rect, report: &Report) {
        if area.is_empty() {
            return;
        }
        let width = if area.width >= 70 { (area.width / 3).clamp(30, 60) } else { area.width };
        let [left, right] = area.layout(&Layout::horizontal([Length(width), Fill(1)]));
        let inner = panel(buffer, left, Span::raw("From arming to answer"), "", Ink::Faint);
        charts::histogram(buffer, inner.inner(Margin::new(1, 0)), &report.total);
        if !right.is_empty() {
            let title = Span::raw(format!("By {}", report.period.as_str()));
            let class = self.selected_class();
            let class = class.as_ref().map_or("all classes", |class| class.as_str());
            let inner = panel(buffer, right, title, class, Ink::Faint);
            charts::over_time(buffer, inner.inner(Margin::new(1, 0)), report);
        }
    }

    fn class_line(&self, item: &Item) -> TableLine {
        let (Item::Class(class), Some(report)) = (item, self.overview()) else {
            return TableLine::default();
        };
        let own = report.classes.iter().find(|row| Some(&row.effect_class) == class.as_ref());
        let (name, figures) = match own {
            Some(own) => (Cell::class(Ink::Plain, &own.effect_class), &own.figures),
            None => (Cell::new(Ink::Strong, "All classes"), &report.total),
        };
        let share = |ink, share: Option<f64>| {
            let cell = |share| gauge(ink, (share * 1000.0) as u64, 1000, GAUGE_WIDTH);
            share.map(cell).unwrap_or_default()
        };
        let amount =
            |count: u64| Cell::new(if count == 0 { Ink::Faint } else { Ink::Plain }, number(count));
        let cells = vec![
            name,
            Cell::new(Ink::Bad, if figures.reflex { "reflex" } else { "" }),
            amount(figures.cards),
            Cell::plain(rate(figures.cards_per_hour)),
            Cell::plain(percent(figures.approval_rate)),
            share(Ink::Good, figures.approval_rate),
            Cell::new(
                if figures.reflex { Ink::Bad } else { Ink::Plain },
                percent(figures.within_second_share),
            ),
            share(Ink::Warning, figures.within_second_share),
            Cell::plain(reaction(figures.median_ms)),
            amount(figures.saved_by_batches),
            amount(figures.tutor_catches),
            amount(figures.undos),
        ];
        TableLine { mark: figures.reflex.then_some(('!', Ink::Bad)), ..cells.into() }
    }
}

/// The finding, and under it the headline figures: in boxes, where there is room.
fn draw_head(buffer: &mut Buffer, area: Rect, figures: &Figures) {
    if area.is_empty() {
        return;
    }
    let [finding, tiles] = area.layout(&Layout::vertical([Length(1), Fill(1)]));
    let (mark, ink) = if figures.reflex { ("! ", Ink::Bad) } else { ("", Ink::Plain) };
    let text = clip(&format!(" {mark}{}", figures.finding()), finding.width.into());
    buffer.set_string(finding.x, finding.y, text, theme::bold(ink));

    let of = |whole: u64, what: &str| format!("of {} {what}", number(whole));
    let all = [
        ("approved", percent(figures.approval_rate), Ink::Good, of(figures.answers(), "answered")),
        (
            "within 1 s",
            percent(figures.within_second_share),
            Ink::Warning,
            format!("median {}", reaction(figures.median_ms)),
        ),
        (
            "cards/hour",
            rate(figures.cards_per_hour),
            Ink::Plain,
            format!("{} at most", number(figures.busiest_hour)),
        ),
        (
            "cards saved",
            number(figures.saved_by_batches),
            Ink::Accent,
            format!("{} by batches", percent(figures.saved_share())),
        ),
        (
            "catches",
            number(figures.tutor_catches),
            Ink::Special,
            of(figures.tutor_cards, "tutor cards"),
        ),
        (
            "undos",
            number(figures.undos),
            Ink::Bad,
            format!("{} in full", number(figures.undos_complete)),
        ),
    ];
    let shown = all.len().min(usize::from(area.width / 12));
    let areas = Layout::horizontal(vec![Fill(1); shown]).split(tiles);
    for (tile, (label, value, ink, basis)) in areas.iter().zip(all) {
        let inner = if tile.height >= 5 {
            panel(buffer, *tile, Span::raw(""), "", Ink::Faint)
        } else {
            *tile
        };
        let lines = [
            (value, theme::bold(ink)),
            (label.to_owned(), Ink::Plain.into()),
            (basis, Ink::Faint.into()),
        ];
        for (row, (text, style)) in inner.rows().zip(lines) {
            let line = ratatui::text::Line::styled(clip(&text, row.width.into()), style);
            ratatui::widgets::Widget::render(line.centered(), row, buffer);
        }
    }
}
