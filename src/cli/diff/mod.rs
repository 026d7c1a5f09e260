//! `myclaw diff`.

mod choose;
mod patch;
mod print;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};

use anyhow::{Context, ensure};

use self::choose::Chosen;
use self::print::Printer;
use crate::gateway::diff::{self, Query};
use crate::text::output::complain;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The start of a turn's id, or of a request's [default: your latest turn in this project]
    #[arg(value_name = "TURN")]
    trace: Option<String>,
    /// Show only these files and folders, even ignored ones
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Show the last N turns together
    #[arg(long, value_name = "N", conflicts_with = "trace", value_parser = clap::value_parser!(u8).range(1..=100))]
    last: Option<u8>,
    /// Show only how many lines each file gains and loses
    #[arg(long)]
    stat: bool,
    /// Show git-ignored files and installed dependencies too
    #[arg(long)]
    all: bool,
    /// Print straight to the terminal
    #[arg(long)]
    no_pager: bool,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(trace) = &args.trace {
        let is_id = trace.trim().chars().all(|c| c.is_ascii_hexdigit() || "-{}".contains(c));
        ensure!(is_id, "{trace:?} is not the start of an id: for a file, put `--` before it");
    }
    let cwd = std::env::current_dir().context("cannot tell which folder this is")?;
    let query = Query { trace: args.trace, last: args.last.map(usize::from) };
    let (overview, mut diffs) = diff::compare(query, &cwd)?;
    if overview.turns.is_empty() {
        writeln!(
            io::stdout(),
            "No turn here has changes to show. `myclaw undo --list` lists all that do."
        )?;
        return Ok(ExitCode::SUCCESS);
    }
    let chosen = Chosen::of(&overview, &args.paths, &cwd, args.all);

    let is_terminal = io::stdout().is_terminal();
    let mut pager = (is_terminal && !args.no_pager).then(pager).flatten();
    let out: Box<dyn Write> = match pager.as_mut().and_then(|pager| pager.stdin.take()) {
        Some(input) => Box::new(input),
        None => Box::new(io::stdout().lock()),
    };
    let printed = Printer::new(out, is_terminal, &overview).print(&chosen, &mut diffs, args.stat);
    if let Some(mut pager) = pager {
        pager.wait()?;
    }
    match printed {
        Ok(0) => {}
        // `git apply` would pass over them without a word.
        Ok(_) if is_terminal => {}
        Ok(skipped) => {
            let files = crate::text::count(skipped, "file");
            complain(format_args!("`git apply` skips {files} of this diff, marked `Not a patch`"));
        }
        Err(error) if is_closed_pipe(&error) => {}
        Err(error) => return Err(error),
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether the reader has left: the person their pager, say.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe)
}

/// The person's pager, or `less` if they have chosen none and it is there.
fn pager() -> Option<Child> {
    let chosen = std::env::var("PAGER").unwrap_or_else(|_| "less".to_owned());
    let words = shlex::split(&chosen)?;
    let (program, arguments) = words.split_first()?;
    let options = std::env::var_os("LESS").unwrap_or_else(|| "FRX".into());
    Command::new(program).args(arguments).env("LESS", options).stdin(Stdio::piped()).spawn().ok()
}
