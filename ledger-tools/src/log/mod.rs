//! `myclaw-ledger log`.

mod format;
mod team;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use myclaw::approval::Event;
use myclaw::ledger::{Damage, Record};
use myclaw::text::output::complain;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub(crate) use self::format::Format;
use crate::index::{Filter, Index, Row, Selection, parse_kind};
use crate::ship::FromArgs;
use crate::source::{Source, SourceArgs};

const FOLLOW_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// How much of the file is read before its lines are printed.
const STEP_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    from: FromArgs,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Print CSV that is safe to open in a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print only the last N events that match
    #[arg(long, short = 'n', value_name = "N")]
    last: Option<usize>,
    /// Go on printing events as they are recorded
    #[arg(long, conflicts_with = "from")]
    follow: bool,
    #[command(flatten)]
    selection: Selection,
    /// Of these kinds, such as denied,timeout
    #[arg(long, value_delimiter = ',', value_parser = parse_kind)]
    kind: Vec<&'static str>,
    /// In the turn whose id begins so
    #[arg(long, value_name = "ID")]
    trace: Option<String>,
    /// With this text in it or in its request, in any letter case
    #[arg(long, visible_alias = "grep")]
    text: Option<String>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.selection.check()?;
    let filter = Filter {
        selection: args.selection,
        kinds: args.kind,
        trace: args.trace,
        text: args.text.unwrap_or_default(),
        is_phrase: true,
        ..Filter::default()
    };
    let format = match (args.json, args.csv) {
        (true, _) => Format::Json,
        (_, true) => Format::Csv,
        _ => Format::Table,
    };
    if let Some(team) = args.from.team()? {
        let is_whole = team::print(&team, format, &filter, args.last)?;
        return Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let source = args.source.source()?;
    let mut index = Index::from_start(source.open()?);
    let mut printer = Printer { format, filter, next: 0, reported: None };
    io::stdout().write_all(format.heading().as_bytes())?;
    if let Some(last) = args.last {
        printer.skip_to_last(&mut index, last)?;
    }
    printer.print_rest(&mut index)?;
    while args.follow && !has_reader_left()? {
        if index.mirror.as_ref().is_some_and(|mirror| mirror.is_replaced()) {
            let last = (0..index.len()).rev().find_map(|row| index.record(row));
            index = Index::from_start(source.open()?);
            index.extend(|_| true)?;
            printer.next = last.map_or(0, |last| row_after(&index, &last));
        }
        printer.print_rest(&mut index)?;
    }
    // In a home, an unfinished commit may be one that is being written.
    if let (Source::File(_), false, Some(damage)) = (source, args.follow, index.unfinished) {
        printer.report(damage);
    }
    Ok(if printer.reported.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Waits a moment, or less if whoever reads standard output closes it.
fn has_reader_left() -> io::Result<bool> {
    let stdout = io::stdout();
    match poll(&mut [PollFd::new(&stdout, PollFlags::empty())], Some(&FOLLOW_INTERVAL)) {
        Err(rustix::io::Errno::INTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

/// Where to go on in a mirror that took the place of one that ended with `last`: after the same
/// record or, if that was lost, at the repair.
fn row_after(index: &Index, last: &Record<'_>) -> Row {
    let row = index.row_of(last.seq()).unwrap_or(index.last());
    if index.record(row).is_some_and(|record| record.hash() == last.hash()) {
        return row + 1;
    }
    let is_upkeep = |record: Record<'_>| matches!(record.event(), Ok(Event::Upkeep(_)));
    (0..=row).rfind(|row| index.record(*row).is_some_and(is_upkeep)).unwrap_or(0)
}

struct Printer {
    format: Format,
    filter: Filter,
    /// The first row that has not been looked at.
    next: Row,
    /// The latest damage that was reported.
    reported: Option<Damage>,
}

impl Printer {
    /// Passes over all but the last `count` matches. Damage among the others is still reported.
    fn skip_to_last(&mut self, index: &mut Index, count: usize) -> anyhow::Result<()> {
        index.extend_with_progress()?;
        let matches = self.filter.matcher(index, true);
        let rows = (0..index.len()).rev().filter(|row| !index.breaks.contains_key(row));
        let first = rows.filter(move |row| matches(*row)).take(count).last();
        self.next = first.unwrap_or(index.len());
        index.breaks.range(..self.next).for_each(|(_, damage)| self.report(*damage));
        Ok(())
    }

    fn print_rest(&mut self, index: &mut Index) -> anyhow::Result<()> {
        let (mut out, filter) = (BufWriter::new(io::stdout().lock()), self.filter.clone());
        loop {
            let is_at_end = index.extend_by(STEP_BYTES)?;
            let matches = filter.matcher(index, true);
            for row in (self.next..index.len()).filter(|row| matches(*row)) {
                match index.read(row) {
                    Ok(stored) => {
                        out.write_all(self.format.line(index, row, &stored)?.as_bytes())?
                    }
                    Err(damage) => out.flush().map(|()| self.report(damage))?,
                }
            }
            self.next = index.len();
            out.flush()?;
            if is_at_end {
                return Ok(());
            }
        }
    }

    fn report(&mut self, damage: Damage) {
        if self.reported.replace(damage) != Some(damage) {
            complain(format_args!("{damage}. `myclaw-ledger verify` says more"));
        }
    }
}
