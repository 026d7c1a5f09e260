//! One event as one line of a table, of JSON or of CSV.

use myclaw::approval::{EffectClass, Event, RequestId, Sender, Seq, Timestamp, TraceId};
use myclaw::text::escape;
use myclaw::text::output::json_line;
use serde::Serialize;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::event::{describe, detail_fields, fields, undo_attempt};
use crate::index::{Index, Row, Stored};
use crate::time;

/// One line of `log --json`.
#[derive(Serialize)]
struct JsonEvent<'a> {
    seq: Seq,
    kind: &'static str,
    at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<RequestId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<TraceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender: Option<&'a Sender>,
    #[serde(skip_serializing_if = "Option::is_none")]
    effect_class: Option<&'a EffectClass>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    extra_classes: &'a [EffectClass],
    event: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    details_erased: bool,
    hash: String,
}

/// How lines are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Table,
    Json,
    Csv,
    /// For `show`, which has named the request already.
    Story,
}

/// The table is written as it is read, so its columns cannot wait for their widest cell.
const WIDTHS: [usize; 6] = [6, 19, 18, 8, 13, 0];
const MACHINE_HEADING: &str = "MACHINE";
/// Keeps the further lines of a report out of the first column, where they could pass for rows.
const REPORT_INDENT: &str = "        | ";

impl Format {
    /// The first line, with its line end.
    pub(crate) fn heading(self) -> String {
        match self {
            Self::Table => table_line(["SEQ", "TIME", "KIND", "ID", "SENDER", "WHAT"]),
            Self::Json | Self::Story => String::new(),
            Self::Csv => "seq,at,kind,request_id,trace_id,sender,effect_class,what\n".to_owned(),
        }
    }

    /// Like [`heading`](Self::heading), with a first column for names of up to `width` letters.
    pub(super) fn heading_with_machine(self, width: usize) -> String {
        match self {
            Self::Table => machine_cell(MACHINE_HEADING, width) + &self.heading(),
            Self::Json | Self::Story => String::new(),
            Self::Csv => format!("machine,{}", self.heading()),
        }
    }

    /// `line`, with the machine that it is from at its start.
    pub(super) fn with_machine(
        self,
        name: &str,
        width: usize,
        line: &str,
    ) -> anyhow::Result<String> {
        Ok(match self {
            Self::Table | Self::Story => machine_cell(name, width) + line,
            Self::Json => format!("{{\"machine\":{},{}", json_line(&name)?, &line[1..]),
            Self::Csv => format!("{},{line}", csv_line([name])?.trim_end()),
        })
    }

    /// The text of one event, with its line end.
    pub(crate) fn line(self, index: &Index, row: Row, stored: &Stored) -> anyhow::Result<String> {
        let (entry, event, subject) = (&stored.entry, &stored.entry.event, index.subject(row));
        let (seq, kind, sender) = (entry.seq.to_string(), event.kind(), subject.sender_name());
        let class = subject.classes.first().map_or("", EffectClass::as_str);
        let (request_id, undone) = (event.request_id(), undo_attempt(event).map(|it| it.trace_id));
        let trace_id = undone.or(index.request_of(row).map(|request| request.trace_id));
        let time = time::local(entry.at.wall);
        match self {
            Self::Json => Ok(json_line(&JsonEvent {
                seq: entry.seq,
                kind,
                at: entry.at.wall,
                request_id,
                trace_id,
                sender: subject.sender.as_ref(),
                effect_class: subject.classes.first(),
                extra_classes: subject.classes.get(1..).unwrap_or_default(),
                event: fields(event),
                details: entry.details.as_ref().map(detail_fields),
                details_erased: stored.is_erased,
                hash: hex::encode(stored.hash),
            })? + "\n"),
            Self::Table => {
                let id = request_id.map(|id| id.short()).or(undone.map(|id| id.short()));
                let what = match !class.is_empty() && (id.is_none() || is_about_class(event)) {
                    true => format!("[{class}] {}", describe(entry)),
                    false => describe(entry),
                };
                let (time, id) = (time.to_string(), id.unwrap_or_default());
                Ok(lines(event, &what, |first| table_line([&seq, &time, kind, &id, sender, first])))
            }
            Self::Story => Ok(lines(event, &describe(entry), |first| {
                format!("{time}  #{seq}  {kind}  {}\n", escape(first))
            })),
            Self::Csv => {
                let request_id = request_id.map(|id| id.to_string()).unwrap_or_default();
                let trace_id = trace_id.map(|id| id.to_string()).unwrap_or_default();
                let (at, what) = (entry.at.wall.to_string(), describe(entry));
                csv_line([&*seq, &at, kind, &request_id, &trace_id, sender, class, &what])
            }
        }
    }
}

fn csv_line<const N: usize>(cells: [&str; N]) -> anyhow::Result<String> {
    let mut writer = csv::WriterBuilder::new().buffer_capacity(512).from_writer(Vec::new());
    writer.write_record(cells.map(spreadsheet_text))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn machine_cell(name: &str, width: usize) -> String {
    format!("{:1$}  ", escape(name), width.max(MACHINE_HEADING.len()))
}

/// Whether the table names the class beside a request's id.
fn is_about_class(event: &Event) -> bool {
    use Event::{BatchOpened, Pending, TutorCaught, TutorMuted};
    matches!(event, Pending(_) | BatchOpened(_) | TutorCaught { .. } | TutorMuted { .. })
}

/// `what`, whose first line `format_first` escapes and lays out. Only undo's report has further
/// lines. In any other text a line break is an escape.
fn lines(event: &Event, what: &str, format_first: impl Fn(&str) -> String) -> String {
    let mut lines = what.split(|c| c == '\n' && undo_attempt(event).is_some());
    let first = format_first(lines.next().unwrap_or_default());
    lines.fold(first, |text, line| text + REPORT_INDENT + &escape(line) + "\n")
}

fn table_line(cells: [&str; 6]) -> String {
    let mut line = String::new();
    for (cell, width) in cells.map(escape).iter().zip(WIDTHS) {
        line.push_str(cell);
        line.extend(std::iter::repeat_n(' ', width.saturating_sub(cell.width()) + 2));
    }
    line.truncate(line.trim_end().len());
    line + "\n"
}

/// `text` such that no spreadsheet takes any of it for a formula. In many countries a semicolon
/// ends a cell, so what follows one is guarded like the start.
fn spreadsheet_text(text: &str) -> String {
    let guard = |part: &str| {
        let start = part.trim_start_matches([' ', '"']);
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    escape(text).split_inclusive(';').map(guard).collect()
}

#[cfg(test)]
mod tests {
    use super::spreadsheet_text;

    #[test]
    fn no_cell_can_begin_a_formula() {
        for (text, cell) in [
            ("=1+1", "'=1+1"),
            ("  @SUM(A1)", "'  @SUM(A1)"),
            ("-2", "'-2"),
            ("\t=1", "\\t=1"),
            ("a;=cmd|x;\"+1", "a;'=cmd|x;'\"+1"),
            ("a=b; ls -l", "a=b; ls -l"),
        ] {
            assert_eq!(spreadsheet_text(text), cell);
        }
    }
}
