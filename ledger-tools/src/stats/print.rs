//! A report as plain text.

use myclaw::text::escape;

use super::words::{bar, number, percent, rate, reaction};
use super::{Figures, Report};
use crate::time::on_local_clock;

const BAR_WIDTH: usize = 40;
const COLUMNS: [&str; 8] =
    ["CARDS", "PER HOUR", "APPROVED", "IN 1 S", "MEDIAN", "SAVED", "CAUGHT", "UNDOS"];

/// The whole report, in lines.
pub(super) fn text(report: &Report) -> String {
    let (Some(from), Some(to)) = (report.from, report.to) else {
        return "No request meets the filters.\n".to_owned();
    };
    let [from, to] = [from, to].map(|at| on_local_clock(at).format("%Y-%m-%d %H:%M"));
    let total = &report.total;
    let mut lines = vec![format!("Requests from {from} to {to}"), total.finding().to_owned()];
    lines.push(String::new());
    lines.extend(summary(total).map(|(label, text)| format!("  {label:<17}{text}")));

    lines.push("\nFrom arming to answer".to_owned());
    let tallest = total.histogram.iter().map(|bar| bar.answers).max().unwrap_or(0);
    let digits = number(tallest).len();
    lines.extend(total.histogram.iter().map(|bucket| {
        let drawn = bar(bucket.answers as f64 / tallest.max(1) as f64, BAR_WIDTH);
        format!("  {:>7}  {:>digits$}  {drawn}", bucket.label, number(bucket.answers))
    }));

    lines.push("\nBy class".to_owned());
    let classes = report.classes.iter().map(|class| (class.effect_class.as_str(), &class.figures));
    lines.extend(table("CLASS", classes));
    if report.classes_left_out > 0 {
        lines.push(format!("  and {} more, with fewer requests", number(report.classes_left_out)));
    }
    lines.push(format!("\nBy {}", report.period.as_str()));
    lines.extend(table(
        "FROM",
        report.periods.iter().map(|period| (period.start.as_str(), &period.figures)),
    ));
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

fn summary(total: &Figures) -> [(&'static str, String); 8] {
    let answers = number(total.answers());
    let outcomes = [
        (total.granted, "granted"),
        (total.saved_by_batches, "by batch"),
        (total.denied, "denied"),
        (total.refused, "refused"),
        (total.timeouts, "timed out"),
        (total.withdrawn, "withdrawn"),
        (total.pending, "pending"),
    ];
    let outcomes = outcomes.iter().filter(|(count, _)| *count > 0);
    let outcomes: Vec<_> = outcomes.map(|(n, word)| format!("{} {word}", number(*n))).collect();
    let (saved, spared) = (number(total.saved_by_batches), percent(total.saved_share()));
    let (hourly, busiest) = (rate(total.cards_per_hour), number(total.busiest_hour));
    let (caught, tutored) = (number(total.tutor_catches), number(total.tutor_cards));
    [
        ("Requests", format!("{}: {}", number(total.requests), outcomes.join(", "))),
        ("Approval rate", format!("{} of {answers} answered", percent(total.approval_rate))),
        ("Within a second", format!("{} of those", percent(total.within_second_share))),
        ("Median answer", format!("{} after arming", reaction(total.median_ms))),
        ("Cards per hour", format!("{hourly} in hours with a card, and {busiest} at most")),
        ("Saved by batches", format!("{saved}, or {spared} of the cards there would have been")),
        ("Tutor catches", format!("{caught} of {tutored} answered")),
        ("Undos", format!("{}, {} in full", number(total.undos), number(total.undos_complete))),
    ]
}

/// The name comes last, so that a long one disturbs no column.
fn table<'a>(title: &str, rows: impl Iterator<Item = (&'a str, &'a Figures)>) -> Vec<String> {
    let mut cells = vec![(COLUMNS.map(str::to_owned), title.to_owned())];
    cells.extend(rows.map(|(name, figures)| {
        let values = [
            number(figures.cards),
            rate(figures.cards_per_hour),
            percent(figures.approval_rate),
            percent(figures.within_second_share),
            reaction(figures.median_ms),
            number(figures.saved_by_batches),
            number(figures.tutor_catches),
            number(figures.undos),
        ];
        (values, format!("{}{}", escape(name), if figures.reflex { "  (reflex)" } else { "" }))
    }));
    let widths: [usize; COLUMNS.len()] = std::array::from_fn(|column| {
        cells.iter().map(|(values, _)| values[column].len()).max().unwrap_or(0)
    });
    let line = |(values, name): &([String; COLUMNS.len()], String)| {
        let padded = values.iter().zip(widths).map(|(value, width)| format!("  {value:>width$}"));
        format!("{}  {name}", padded.collect::<String>())
    };
    cells.iter().map(line).collect()
}
