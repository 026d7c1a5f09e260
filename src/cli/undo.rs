//! `myclaw undo`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::ValueHint;
use rustix::termios::{QueueSelector, tcflush};

use crate::approval::undo::UndoTarget;
use crate::approval::{Millis, Timestamp, UndoStatus};
use crate::client::{Client, ClientError, Side, Start};
use crate::home::{Home, own_sender};
use crate::protocol::{ListParams, Listed, UndoParams, UndoResult};
use crate::text::count;
use crate::text::output;

/// How many traces `--list` shows.
const LISTED: usize = 50;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 for undone and already_completed, and with 1 for partial and irreversible."
)]
pub struct Args {
    /// The start of a trace's id, or of a request's [default: your latest trace]
    trace: Option<String>,
    /// List the traces that have something to undo, newest first
    #[arg(short, long, conflicts_with_all = ["trace", "dry_run", "yes", "redo", "export"])]
    list: bool,
    /// Say what would be done, and do nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Do not ask before reversing several actions, another sender's, or files that may have changed since
    #[arg(short, long)]
    yes: bool,
    /// Put back what undo replaced [default: that of the latest undo]
    #[arg(long)]
    redo: bool,
    /// Change nothing, and write the trace's saved files into a new folder
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, conflicts_with_all = ["dry_run", "redo"])]
    export: Option<PathBuf>,
    /// Print the result as JSON, and ask nothing
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    if args.list {
        return list(&home, args.json).map(|()| ExitCode::SUCCESS);
    }
    let params = UndoParams {
        sender: None,
        trace_id: args.trace,
        dry_run: args.dry_run,
        ask: true,
        confirm: (args.yes && !args.dry_run).then(|| UndoParams::YES.to_owned()),
        redo: args.redo,
        export: args.export.map(std::path::absolute).transpose()?,
    };
    let mut undoer = Undoer::connect(&home)?;
    let mut result = undoer.call(&params)?;
    if args.json {
        output::json(&result)?;
    } else if args.dry_run {
        print_in_full(&result)?;
    } else {
        result = undoer.settle(&params, result, &mut io::stdout(), io::stdin().is_terminal())?;
    }
    let is_clean = matches!(result.status, UndoStatus::Undone | UndoStatus::AlreadyCompleted);
    Ok(if is_clean || args.dry_run { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A connection over which to undo.
pub(super) struct Undoer {
    client: Client,
    /// All that this process has is an agent's socket, where nobody can say yes.
    is_agent: bool,
}

impl Undoer {
    pub fn connect(home: &Home) -> anyhow::Result<Self> {
        let is_agent = std::env::var_os("MYCLAW_SOCKET").is_some_and(|path| !path.is_empty());
        let side = if is_agent { Side::Agent } else { Side::Approver };
        Ok(Self { client: Client::connect(home, side, Start::IfNeeded)?, is_agent })
    }

    pub fn call(&mut self, params: &UndoParams) -> anyhow::Result<UndoResult> {
        let params = match self.is_agent {
            true => UndoParams {
                sender: Some(own_sender()),
                ask: false,
                confirm: None,
                ..params.clone()
            },
            false => params.clone(),
        };
        match self.client.call(&params) {
            Err(error @ ClientError::Lost) => {
                Err(error).context("the undo was broken off, and running it again finishes it")
            }
            result => Ok(result?),
        }
    }

    /// Prints `result`, puts its question on the terminal if it `may_ask`, and gives the last result.
    pub fn settle(
        &mut self,
        params: &UndoParams,
        mut result: UndoResult,
        out: &mut impl Write,
        may_ask: bool,
    ) -> anyhow::Result<UndoResult> {
        loop {
            writeln!(out, "{}", result.message)?;
            let (Some(question), Some(yes), Some(trace)) =
                (&result.question, params.confirming(&result), result.trace_id)
            else {
                return Ok(result);
            };
            let terminal = File::options().read(true).write(true).open("/dev/tty").ok();
            let trace = trace.short();
            match terminal.filter(|_| may_ask) {
                Some(terminal) if agrees(&terminal, &question.text)? => result = self.call(&yes)?,
                Some(_) => {
                    return Ok(writeln!(out, "Left as it is. `myclaw undo {trace}` asks again.")
                        .map(|()| result)?);
                }
                None => {
                    writeln!(out, "{} To say yes: myclaw undo {trace} --yes", question.text)?;
                    return Ok(result);
                }
            }
        }
    }
}

fn agrees(mut terminal: &File, question: &str) -> io::Result<bool> {
    // What was typed before the list was on the screen is no answer to it.
    tcflush(terminal, QueueSelector::IFlush)?;
    write!(terminal, "{question} [y/N] ")?;
    let mut answer = Vec::new();
    BufReader::new(terminal).read_until(b'\n', &mut answer)?;
    Ok(matches!(&answer.trim_ascii().to_ascii_lowercase()[..], b"y" | b"yes"))
}

/// Prints a result with the lists that its message cuts short.
fn print_in_full(result: &UndoResult) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if result.changes.is_empty() && result.remains.is_empty() {
        return writeln!(out, "{}", result.message);
    }
    writeln!(out, "{}", result.message.lines().next().unwrap_or_default())?;
    result.changes.iter().try_for_each(|line| writeln!(out, "  {line}"))?;
    if !result.remains.is_empty() {
        writeln!(out, "What would remain:")?;
    }
    result.remains.iter().try_for_each(|line| writeln!(out, "  {line}"))
}

fn list(home: &Home, json: bool) -> anyhow::Result<()> {
    let mut client = Client::connect(home, Side::Approver, Start::IfNeeded)?;
    let limit = Some(if json { usize::MAX } else { LISTED + 1 });
    let listed: Vec<Listed> = client.call(&ListParams { limit })?;
    if json {
        return output::json(&listed);
    } else if listed.is_empty() {
        return Ok(writeln!(
            io::stdout(),
            "Nothing to undo: no trace is pending, runs, or has a saved copy."
        )?);
    }
    let now = Timestamp::from(chrono::Utc::now());
    let row = |Listed { target, summary }: &Listed| {
        let age = Millis::seconds(now.since(target.at).0 / 1000);
        [
            target.trace_id.short(),
            format!("{age} ago"),
            target.sender.to_string(),
            standing(target),
            summary.clone(),
        ]
    };
    let rows: Vec<_> = listed.iter().take(LISTED).map(row).collect();
    output::table(["TRACE", "WHEN", "SENDER", "UNDO COVERS", "LATEST"], &rows)?;
    if listed.len() > LISTED {
        writeln!(io::stdout(), "There are older ones: `myclaw-ledger replay` lists them all.")?;
    }
    Ok(())
}

fn standing(target: &UndoTarget) -> String {
    let parts = [
        (target.pending > 0).then(|| format!("{} pending", target.pending)),
        (target.running > 0).then(|| format!("{} running", target.running)),
        (target.copies > 0).then(|| format!("files of {}", count(target.copies, "action"))),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    if parts.is_empty() { "what its executor reverses".to_owned() } else { parts.join(", ") }
}
