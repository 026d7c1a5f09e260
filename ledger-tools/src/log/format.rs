//! One event as one line of a table, of JSON or of CSV.

use myclaw::approval::Entry;
use myclaw::ledger::Record;
use myclaw::text::escape;
use myclaw::text::output::json_line;
use unicode_width::UnicodeWidthStr;

use crate::event::{JsonEvent, Subject, describe};
use crate::time;

/// How lines are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Table,
    Json,
    Csv,
}

/// The table is written as it is read, so its columns cannot wait for their widest cell.
const WIDTHS: [usize; 6] = [6, 19, 18, 8, 13, 0];
/// Keeps the further lines of a report out of the first column, where they could pass for rows.
const REPORT_INDENT: &str = "        | ";

impl Format {
    /// The first line, with its line end.
    pub fn heading(self) -> String {
        match self {
            Self::Table => table_line(["SEQ", "TIME", "KIND", "ID", "SENDER", "WHAT"]),
            Self::Json => String::new(),
            Self::Csv => "seq,at,kind,request_id,trace_id,sender,effect_class,what\n".to_owned(),
        }
    }

    /// The text of one event, with its line end.
    pub fn line(
        self,
        record: &Record<'_>,
        entry: &Entry,
        subject: &Subject,
    ) -> anyhow::Result<String> {
        let (seq, kind) = (entry.seq.to_string(), entry.event.kind());
        let sender = subject.sender.as_ref().map_or("", |sender| sender.as_str());
        let class = subject.effect_class.as_ref().map_or("", |class| class.as_str());
        match self {
            Self::Json => Ok(json_line(&JsonEvent::new(record, entry, subject))? + "\n"),
            Self::Table => {
                let id = (subject.request_id.map(|id| id.short()))
                    .or(subject.trace_id.filter(|_| class.is_empty()).map(|id| id.short()));
                let names_class = kind == "pending" || kind.starts_with("tutor") || id.is_none();
                let what = match !class.is_empty() && (names_class || kind == "batch_opened") {
                    true => format!("[{class}] {}", describe(entry)),
                    false => describe(entry),
                };
                let time = time::local(entry.at.wall).to_string();
                // Only undo's report has lines of its own. In any other text a break is an escape.
                let is_report = matches!(kind, "undo" | "redo");
                let mut lines = what.split(|c| is_report && c == '\n');
                let first = lines.next().unwrap_or_default();
                let row = table_line([&seq, &time, kind, &id.unwrap_or_default(), sender, first]);
                Ok(lines.fold(row, |text, line| text + REPORT_INDENT + &escape(line) + "\n"))
            }
            Self::Csv => {
                let request_id = subject.request_id.map(|id| id.to_string()).unwrap_or_default();
                let trace_id = subject.trace_id.map(|id| id.to_string()).unwrap_or_default();
                let (at, what) = (entry.at.wall.to_string(), describe(entry));
                let cells = [&*seq, &at, kind, &request_id, &trace_id, sender, class, &what];
                let mut builder = csv::WriterBuilder::new();
                let mut writer = builder.buffer_capacity(512).from_writer(Vec::new());
                writer.write_record(cells.map(spreadsheet_text))?;
                Ok(String::from_utf8(writer.into_inner()?)?)
            }
        }
    }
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
