//! How commands print. Write with `writeln!` and `?`, so that a closed pipe ends quietly.

use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::text::escape;

/// Prints why a command failed, and gives its exit status.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    if causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        // What a shell reports for SIGPIPE. It is not 0, which could be taken for a grant.
        return ExitCode::from(141);
    }
    complain(format_args!("{error:#}"));
    ExitCode::FAILURE
}

/// Prints a message on standard error, under the program's name.
pub fn complain(message: impl std::fmt::Display) {
    let program = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let program = if program.ends_with("myclaw-ledger") { "myclaw-ledger" } else { "myclaw" };
    let message = message.to_string();
    let lines: Vec<_> = message.lines().map(escape).collect();
    let _ = writeln!(io::stderr(), "{program}: {}", lines.join("\n"));
}

/// `value` as one line of JSON that is safe to print: it reads back the same, and no character of
/// it acts on a terminal.
pub fn json_line(value: &impl Serialize) -> serde_json::Result<String> {
    let text = serde_json::to_string(value)?;
    if text.bytes().all(|byte| byte < 0x7f) {
        return Ok(text);
    }
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if crate::text::is_hidden(c) {
            line.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            line.push(c);
        }
    }
    Ok(line)
}

/// Prints `value` as one line of JSON.
pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", json_line(value)?)?)
}

/// The width to wrap at: that of the terminal, or none to speak of if the output goes elsewhere.
pub fn width() -> usize {
    let columns = rustix::termios::tcgetwinsize(io::stdout()).map_or(0, |size| size.ws_col);
    usize::from(if columns == 0 { u16::MAX } else { columns })
}

/// Prints rows in columns under a heading. Every cell is escaped.
pub fn table<const COLUMNS: usize>(
    heading: [&str; COLUMNS],
    rows: &[[String; COLUMNS]],
) -> io::Result<()> {
    let mut lines = vec![heading.map(escape)];
    lines.extend(rows.iter().map(|row| row.each_ref().map(|cell| escape(cell))));
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        lines.iter().map(|line| line[column].width()).max().unwrap_or(0)
    });
    let mut out = io::stdout().lock();
    for line in &lines {
        let padded = line
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width())));
        writeln!(out, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}
