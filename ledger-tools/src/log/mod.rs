//! `myclaw-ledger log`.

mod format;

use std::collections::VecDeque;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;

use myclaw::approval::Entry;
use myclaw::ledger::{Damage, Fault, Mirror, Position, Record};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use self::format::Format;
use crate::complain;
use crate::event::Subjects;
use crate::filter::{Filter, Search};
use crate::progress::Progress;
use crate::source::{Source, SourceArgs};

const FOLLOW_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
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
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let (Some(since), Some(until)) = (args.filter.since, args.filter.until) {
        anyhow::ensure!(since <= until, "--since ({since}) is later than --until ({until})");
    }
    let source = args.source.source()?;
    let mut mirror = source.open()?;
    let format = match (args.json, args.csv) {
        (true, _) => Format::Json,
        (_, true) => Format::Csv,
        _ => Format::Table,
    };
    let mut printer = Printer {
        format,
        search: args.filter.text.as_deref().map(Search::new),
        filter: args.filter,
        subjects: Subjects::default(),
        out: BufWriter::with_capacity(1 << 16, io::stdout().lock()),
        held: args.last.map(|limit| (limit, VecDeque::new())),
        is_growing: args.follow || matches!(source, Source::Home(_)),
        reported: None,
    };
    printer.out.write_all(format.heading().as_bytes())?;
    let mut position = printer.print(&mirror, mirror.start())?;
    while args.follow && !has_reader_left()? {
        if mirror.is_replaced() {
            mirror = source.open()?;
            position = place_in(&mirror, position)?;
        }
        position = printer.print(&mirror, position)?;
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

/// Where to go on in a mirror that took the place of one that was read up to `old`: at the same
/// record or, if that was lost, at the repair.
fn place_in(mirror: &Mirror, old: Position) -> anyhow::Result<Position> {
    let mut place = mirror.start();
    mirror.scan(place, |record| {
        let is_upkeep = matches!(record.event(), Ok(myclaw::approval::Event::Upkeep(_)));
        if is_upkeep || Position::before(record).tip == old.tip {
            place = Position::before(record);
        }
        if record.seq() < old.tip.records {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(None)
        }
    })?;
    Ok(place)
}

struct Printer {
    format: Format,
    filter: Filter,
    search: Option<Search>,
    subjects: Subjects,
    out: BufWriter<StdoutLock<'static>>,
    /// With `--last`, how many records to keep from the first pass, and those so far.
    held: Option<(usize, VecDeque<(Record<'static>, crate::event::Subject)>)>,
    /// A commit that is cut short may be one that is being written.
    is_growing: bool,
    /// The latest damage that was reported.
    reported: Option<Damage>,
}

impl Printer {
    /// Prints what `mirror` has after `from`, and says where that ended.
    fn print(&mut self, mirror: &Mirror, from: Position) -> anyhow::Result<Position> {
        // A bar would be torn by lines that go to the same terminal.
        let is_quiet = self.held.is_some() || !io::stdout().is_terminal();
        let size = mirror.size()?;
        let mut progress = is_quiet.then(|| Progress::new("Reading", size));
        let mut result = Ok(());
        let end = mirror.scan_past_damage(from, |record| {
            result = record.map_err(Into::into).and_then(|record| {
                progress.iter_mut().for_each(|progress| progress.reach(record.offset()));
                self.take(record)
            });
            if let Some(damage) = result.as_ref().err().and_then(|error| error.downcast_ref()) {
                result = self.report(*damage);
            }
            if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        drop(progress);
        result?;
        for (record, subject) in self.held.take().into_iter().flat_map(|(_, records)| records) {
            match record.entry() {
                Ok(entry) => {
                    self.out.write_all(self.format.line(&record, &entry, &subject)?.as_bytes())?;
                }
                Err(damage) => self.report(damage)?,
            }
        }
        if let Some(damage) =
            end.damage.filter(|damage| damage.fault != Fault::Cut || !self.is_growing)
        {
            self.report(damage)?;
        }
        self.out.flush()?;
        Ok(end.position)
    }

    fn take(&mut self, record: &Record<'_>) -> anyhow::Result<()> {
        let (seq, at, event) = (record.seq(), record.at(), record.event()?);
        let subject = self.subjects.take(&event);
        let is_admitted = self.filter.admits(at.wall, event.kind(), &subject);
        // Details cost the most to decode, so only those that are searched or printed are.
        let needs_details = self.search.is_some() || is_admitted && self.held.is_none();
        let details = if needs_details { record.details()? } else { None };
        let entry = Entry { seq, at, event, details };
        let is_found = self.search.as_mut().is_none_or(|search| search.finds(&entry, &subject));
        match &mut self.held {
            _ if !is_admitted || !is_found => {}
            Some((limit, records)) => {
                records.push_back((record.clone().into_owned(), subject));
                records.drain(..records.len().saturating_sub(*limit));
            }
            None => self.out.write_all(self.format.line(record, &entry, &subject)?.as_bytes())?,
        }
        Ok(())
    }

    fn report(&mut self, damage: Damage) -> anyhow::Result<()> {
        if self.reported.replace(damage) != Some(damage) {
            self.out.flush()?;
            complain(format_args!("{damage}. `myclaw-ledger verify` says more"));
        }
        Ok(())
    }
}
