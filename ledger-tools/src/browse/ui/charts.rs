//! The histogram of answer times, and the figures over time.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::{Sparkline, Widget};

use super::text::{clip, width};
use super::theme;
use crate::stats::words::{bar, number, percent, rate};
use crate::stats::{Figures, Grain, Report};
use crate::story::Ink;

const LABEL_WIDTH: u16 = 11;
const SCALE_WIDTH: u16 = 7;
const BAR_WIDTH_MAX: u16 = 6;

/// One figure to chart over time.
struct Series {
    label: &'static str,
    ink: Ink,
    value: fn(&Figures) -> Option<f64>,
    unit: Unit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    /// Its scale ends at 100%. The others' end at their peak.
    Share,
    Rate,
    Count,
}

const SERIES: [Series; 6] = [
    Series {
        label: "approved",
        ink: Ink::Good,
        value: |figures| figures.approval_rate,
        unit: Unit::Share,
    },
    Series {
        label: "within 1 s",
        ink: Ink::Warning,
        value: |figures| figures.within_second_share,
        unit: Unit::Share,
    },
    Series {
        label: "cards/hour",
        ink: Ink::Faint,
        value: |figures| figures.cards_per_hour,
        unit: Unit::Rate,
    },
    Series {
        label: "saved",
        ink: Ink::Accent,
        value: |figures| Some(figures.saved_by_batches as f64),
        unit: Unit::Count,
    },
    Series {
        label: "catches",
        ink: Ink::Special,
        value: |figures| Some(figures.tutor_catches as f64),
        unit: Unit::Count,
    },
    Series {
        label: "undos",
        ink: Ink::Bad,
        value: |figures| Some(figures.undos as f64),
        unit: Unit::Count,
    },
];

pub(crate) fn histogram(buffer: &mut Buffer, area: Rect, figures: &Figures) {
    let bars = &figures.histogram;
    let tallest = bars.iter().map(|bar| bar.answers).max().unwrap_or(0).max(1);
    let pitch = ((area.height + 1) / bars.len() as u16).max(1);
    let above = area.height.saturating_sub(pitch * bars.len() as u16 - u16::from(pitch > 1)) / 2;
    let room = usize::from(area.width).saturating_sub(9 + number(tallest).len());
    for (it, y) in bars.iter().zip((area.y + above..area.bottom()).step_by(pitch.into())) {
        let ink = if it.is_quick() { Ink::Warning } else { Ink::Accent };
        let drawn = bar(it.answers as f64 / tallest as f64, room);
        buffer.set_string(area.x, y, format!("{:>7}", it.label), Ink::Plain);
        for y in y..y + (pitch - 1).max(1) {
            buffer.set_string(area.x + 8, y, &drawn, ink);
        }
        let x = area.x + 8 + width(&drawn) as u16 + u16::from(it.answers > 0);
        buffer.set_string(x, y, number(it.answers), Ink::Faint);
    }
}

/// A chart for each of [`SERIES`], of as many of the latest periods as there is room for.
pub(crate) fn over_time(buffer: &mut Buffer, area: Rect, report: &Report) {
    let Some((first, last)) = report.periods.first().zip(report.periods.last()) else { return };
    let room = area.width.saturating_sub(LABEL_WIDTH + SCALE_WIDTH).max(1);
    let count = (last.number - first.number + 1).min(room.into());
    let start = last.number + 1 - count;
    let step = (room / count as u16).min(BAR_WIDTH_MAX);
    let periods: Vec<_> = (start..=last.number)
        .map(|number| report.periods.binary_search_by_key(&number, |period| period.number).ok())
        .map(|place| place.map(|place| &report.periods[place].figures))
        .collect();

    let pitch = match area.height.saturating_sub(1) / SERIES.len() as u16 {
        ..=2 => (area.height.saturating_sub(2) / SERIES.len() as u16).max(1),
        pitch => pitch,
    };
    let chart = Rect { x: area.x + LABEL_WIDTH, width: step * count as u16, height: pitch, ..area };
    let mut y = area.y + (area.height.saturating_sub(1 + pitch * SERIES.len() as u16)).div_ceil(2);
    let peak_x = chart.right() + 1;
    buffer.set_string(peak_x, y - u16::from(pitch <= 2), "peak", Ink::Faint);
    for series in &SERIES {
        let values: Vec<_> = periods.iter().map(|period| period.and_then(series.value)).collect();
        let peak = values.iter().flatten().copied().reduce(f64::max);
        let (top, peak) = match series.unit {
            Unit::Share => (Some(1.0), percent(peak)),
            Unit::Rate => (peak, rate(peak)),
            Unit::Count => (peak, number(peak.unwrap_or(0.0) as u64)),
        };
        let own = Rect { y, ..chart }.intersection(area);
        draw_bars(buffer, own, &values, top.unwrap_or(0.0), step, series.ink);
        y += pitch;
        buffer.set_string(area.x, y - 1, series.label, theme::bold(series.ink));
        buffer.set_string(peak_x, y - 1, clip(&peak, usize::from(SCALE_WIDTH)), Ink::Plain);
    }
    if y < area.bottom() {
        let axis = axis(report.period, start, last.number, chart.width.into());
        buffer.set_stringn(chart.x, y, axis, (area.right() - chart.x).into(), Ink::Faint);
    }
}

/// The names of the first and the last period, at the ends of a line.
fn axis(grain: Grain, first: i64, last: i64, width: usize) -> String {
    let format = match grain {
        Grain::Hour => "%b %d %H:00",
        Grain::Day | Grain::Week => "%b %d",
        Grain::Month => "%b %Y",
    };
    let [from, to] = [first, last].map(|time| grain.start(time).format(format).to_string());
    match width.saturating_sub(from.len() + to.len()) {
        _ if first == last => from,
        ..3 => format!("{from} - {to}"),
        gap => format!("{from} {} {to}", "─".repeat(gap - 2)),
    }
}

/// Bars that stop short of the chart above. A value that is not zero always shows, and a period
/// with a zero has a dot, so that it differs from one with no value at all.
fn draw_bars(
    buffer: &mut Buffer,
    area: Rect,
    values: &[Option<f64>],
    top: f64,
    step: u16,
    ink: Ink,
) {
    let eighths = u64::from(area.height) * 8;
    let reach = eighths - if area.height > 2 { 8 } else { 2 };
    let thickness = usize::from((step - 1).max(1));
    let columns = values.iter().flat_map(|value| {
        let height = value.filter(|_| top > 0.0).map_or(0.0, |value| value / top * reach as f64);
        (0..usize::from(step)).map(move |x| if x < thickness { height.ceil() as u64 } else { 0 })
    });
    Sparkline::default().data(columns).max(eighths).style(ink).render(area, buffer);
    for (x, value) in (area.x..area.right()).step_by(step.into()).zip(values) {
        if *value == Some(0.0) {
            buffer.set_string(x + (thickness as u16 - 1) / 2, area.bottom() - 1, ".", Ink::Faint);
        }
    }
}
