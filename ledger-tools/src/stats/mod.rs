//! `myclaw-ledger stats`: whether anyone is still reading. The browser draws the same figures.

mod calendar;
mod figures;
mod print;
mod report;
pub(crate) mod words;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use myclaw::text::output::json_line;

pub(crate) use self::calendar::Grain;
pub(crate) use self::figures::Figures;
pub(crate) use self::report::{Report, ReportQuery};
use crate::index::{Index, Row, Selection};
use crate::ship::{FromArgs, Team};
use crate::source::{Source, SourceArgs, has_ledger};

/// The command's options.
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    from: FromArgs,
    /// The length of a period over time [default: fitted to the span of the requests]
    #[arg(long, value_name = "PERIOD", ignore_case = true)]
    by: Option<Grain>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
}

/// Runs the command.
pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.selection.check()?;
    let indexes = match args.from.team()? {
        Some(team) => read_team(&team)?,
        None => match args.source.source()? {
            Source::Home(home) if !has_ledger(&home) => Vec::new(),
            source => vec![Index::of_sound(source.open()?)?],
        },
    };
    let query =
        ReportQuery { selection: args.selection, class: None, last: Row::MAX, grain: args.by };
    let report = query.answer_for_all(&indexes);
    let text = if args.json {
        json_line(&report)? + "\n"
    } else if indexes.iter().all(|index| index.requests.is_empty()) {
        "No requests yet. `myclaw run -- touch hello.txt` makes a first one.\n".to_owned()
    } else {
        print::text(&report)
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn read_team(team: &Team) -> anyhow::Result<Vec<Index>> {
    let read = team.ledgers().map(|ledger| {
        let (machine, source) = ledger?;
        let mut index = Index::of_sound(source.open()?).with_context(|| machine.name.clone())?;
        // Figures need neither, and a team has many.
        (index.mirror, index.state) = Default::default();
        Ok(index)
    });
    read.collect()
}
