//! `myclaw-ledger stats`: whether anyone is still reading. The browser draws the same figures.

mod calendar;
mod facts;
mod figures;
mod print;
mod report;
mod selection;
pub(crate) mod words;

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;

use myclaw::text::output::json_line;

pub use self::calendar::{Grain, Zone};
pub use self::facts::{Fact, Facts, Fate, Row, UndoFact};
pub use self::figures::{Bar, Figures};
pub use self::report::{ClassFigures, PeriodFigures, Question, Report};
pub use self::selection::Selection;
use crate::source::{Source, SourceArgs, has_ledger, read_all};

/// The command's options.
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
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
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let facts = read(&args.source.source()?)?;
    let report = facts.report(&Question {
        selection: args.selection,
        class: None,
        last: Row::MAX,
        zone: Zone::Local,
        grain: args.by,
    });
    let text = if args.json {
        json_line(&report)? + "\n"
    } else if facts.requests.is_empty() {
        "No requests yet. `myclaw run -- touch hello.txt` makes a first one.\n".to_owned()
    } else {
        print::text(&report, Zone::Local)
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn read(source: &Source) -> anyhow::Result<Facts> {
    let mut facts = Facts::default();
    if matches!(source, Source::Home(home) if !has_ledger(home)) {
        return Ok(facts);
    }
    read_all(&source.open()?, "Reading", |record, event| {
        facts.push(record.seq().try_into()?, record.at().wall, &event);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(facts)
}
