//! `myclaw-ledger replay`.

mod comparison;
mod rejudge;
mod snapshot;
mod what_if;

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use myclaw::approval::{Command, Event, Machine, Moment, Seq, State, Timestamp};
use myclaw::config::Config;
use myclaw::ledger::{Mirror, Record};
use myclaw::text::output::json_line;

use self::snapshot::Snapshot;
use self::what_if::WhatIf;
use crate::source::{SourceArgs, Unsound, read_all};
use crate::time;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Stop at this time, or after the record with this number [default: the last record]
    #[arg(long, value_name = "TIME|SEQ", value_parser = Point::parse)]
    at: Option<Point>,
    /// Run the recorded requests and answers under this config file, and compare
    #[arg(long, value_name = "CONFIG")]
    what_if: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// Where a replay stops.
#[derive(Debug, Clone, Copy)]
enum Point {
    Record(Seq),
    Time(Timestamp),
}

impl Point {
    fn parse(text: &str) -> Result<Self, String> {
        let number = text.trim().trim_start_matches('#').parse();
        number.map(Self::Record).or_else(|_| time::parse(text).map(Self::Time))
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mirror = args.source.source()?.open()?;
    let mut out = BufWriter::new(io::stdout().lock());
    if let Some(path) = &args.what_if {
        let mut what_if = WhatIf::new(&Config::read(path)?)?;
        read_to(&mirror, args.at, |record, event| what_if.take(record, &event))?;
        let comparison = what_if.finish(&mirror)?;
        match args.json {
            true => writeln!(out, "{}", json_line(&comparison)?)?,
            false => write!(out, "{comparison}")?,
        }
    } else {
        let snapshot = snapshot(&mirror, args.at)?;
        match args.json {
            true => writeln!(out, "{}", json_line(&snapshot)?)?,
            false => snapshot.print()?,
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn snapshot(mirror: &Mirror, point: Option<Point>) -> anyhow::Result<Snapshot> {
    let mut state = State::default();
    let mut offsets = foldhash::HashMap::default();
    read_to(mirror, point, |record, event| {
        state.apply(record.seq(), record.at(), &event);
        if let Event::Pending(request) = &event {
            offsets.insert(request.request_id, record.offset());
        } else if let Some(request_id) = event.settles() {
            offsets.remove(&request_id);
        }
        Ok(())
    })?;
    let (seq, latest) = (state.next_seq - 1, state.latest);
    let mut machine = Machine::new(state);
    let mut now = latest;
    if let Some(Point::Time(wall)) = point {
        // What fell due while no daemon ran had ended all the same.
        now = Moment { wall, ..latest + wall.since(latest.wall) };
        machine.run(&Command::Tick, now)?;
    }
    Snapshot::new(machine.state(), seq, now, |request_id| {
        let record = mirror.record_at(offsets[&request_id])??;
        Ok(record.entry().map_err(Unsound::from)?)
    })
}

/// Hands `each` the records up to `point`, of which there is at least one.
fn read_to(
    mirror: &Mirror,
    point: Option<Point>,
    mut each: impl FnMut(&Record<'_>, Event) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut records = 0;
    read_all(mirror, "Replaying", |record, event| {
        if let Some(Point::Time(time)) = point
            && record.at().wall > time
        {
            ensure!(records > 0, "the ledger begins later, at {}", record.at().wall);
            return Ok(ControlFlow::Break(()));
        }
        each(record, event)?;
        records += 1;
        let is_last = matches!(point, Some(Point::Record(seq)) if seq == record.seq());
        Ok(if is_last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    ensure!(records > 0, Unsound("it holds no record".into()));
    match point {
        Some(Point::Record(seq)) if seq >= records => {
            bail!("there is no record {seq}: the last is {}", records - 1)
        }
        _ => Ok(()),
    }
}
