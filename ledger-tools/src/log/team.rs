//! `log --from`: the events of many ledgers, in the order of their times.

use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

use myclaw::approval::Timestamp;
use myclaw::text::output::complain;

use super::Format;
use crate::index::{Filter, Index};
use crate::ship::Team;

/// Where a line is in the file that holds them all, so that only one ledger's index is in memory.
struct Line {
    /// The latest time so far in its ledger, whose order holds even if its clock was set back.
    at: Timestamp,
    offset: u64,
    length: usize,
}

/// Prints the `last` matches or all, and says whether every ledger could be read whole.
pub(super) fn print(
    team: &Team,
    format: Format,
    filter: &Filter,
    last: Option<usize>,
) -> anyhow::Result<bool> {
    let width = team.machines.iter().map(|machine| machine.name.len()).max().unwrap_or(0);
    let file = tempfile::tempfile()?;
    let (mut spool, mut lines, mut offset) = (BufWriter::new(&file), Vec::new(), 0);
    let (last, mut is_whole) = (last.unwrap_or(usize::MAX), true);
    for ledger in team.ledgers() {
        let (machine, source) = ledger?;
        let mut index = Index::from_start(source.open()?);
        index.extend_with_progress()?;
        let mut damaged = index.breaks.values().next().copied().or(index.unfinished);
        let matches = filter.matcher(&index, true);
        let rows = (0..index.len()).rev().filter(|row| !index.breaks.contains_key(row));
        let rows: Vec<_> = rows.filter(|row| matches(*row)).take(last).collect();
        let mut at = Timestamp(i64::MIN);
        for row in rows.into_iter().rev() {
            let read = index.read(row).inspect_err(|damage| damaged = damaged.or(Some(*damage)));
            let Ok(stored) = read else { continue };
            let text =
                format.with_machine(&machine.name, width, &format.line(&index, row, &stored)?)?;
            spool.write_all(text.as_bytes())?;
            at = at.max(index.time(row));
            lines.push(Line { at, offset, length: text.len() });
            offset += text.len() as u64;
        }
        if let Some(damage) = damaged {
            complain(format_args!("{}: {damage}. `verify --from` says more", machine.name));
            is_whole = false;
        }
    }
    spool.flush()?;

    lines.sort_by_key(|line| line.at);
    let (mut out, mut text) = (BufWriter::new(io::stdout().lock()), Vec::new());
    out.write_all(format.heading_with_machine(width).as_bytes())?;
    for line in &lines[lines.len().saturating_sub(last)..] {
        text.resize(line.length, 0);
        file.read_exact_at(&mut text, line.offset)?;
        out.write_all(&text)?;
    }
    out.flush()?;
    Ok(is_whole)
}
