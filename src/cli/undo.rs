//! `myclaw undo`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::ValueHint;
use rustix::termios::{QueueSelector, tcflush};

use crate::approval::undo::UndoTarget;
use crate::approval::{Millis, Timestamp, UndoStatus, quote};
use crate::client::{Client, ClientError, Side, Start};
use crate::home::{Home, own_sender};
use crate::protocol::{ListParams, Listed, UndoParams, UndoResult};
use crate::text::output;
use crate::text::{count, escape, wrap};

/// How many traces `--list` shows.
const LISTED: usize = 50;
const ABOUT_COLUMNS_MIN: usize = 12;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 for undone and already_completed, and with 1 for partial and irreversible."
)]
pub(super) struct Args {
    /// The start of a turn's id, or of a request's [default: your latest turn, inside a project that project's]
    #[arg(value_name = "TURN")]
    trace: Option<String>,
    /// List the turns that have something to undo, newest first
    #[arg(short, long, conflicts_with_all = ["trace", "dry_run", "yes", "redo", "export", "last", "only", "force", "step"])]
    list: bool,
    /// Undo the last N turns, with one question
    #[arg(long, value_name = "N", conflicts_with_all = ["trace", "redo", "export"], value_parser = clap::value_parser!(u8).range(1..=100))]
    last: Option<u8>,
    /// Take back one action, and let its turn go on [default: the latest that changed a file]
    #[arg(long, value_name = "REQUEST", conflicts_with_all = ["last", "redo", "export"])]
    step: Option<Option<String>>,
    /// Restore only these files or folders, and let the turn go on
    #[arg(long, value_name = "PATH", num_args = 1.., value_hint = ValueHint::AnyPath, conflicts_with_all = ["redo", "export"])]
    only: Vec<PathBuf>,
    /// Also restore files that were changed later; --redo puts those changes back
    #[arg(long, conflicts_with_all = ["redo", "export"])]
    force: bool,
    /// Say what would be done, and do nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Do not ask before reversing several actions, another sender's, or files that may have changed since
    #[arg(short, long)]
    yes: bool,
    /// Put back what undo replaced [default: that of the latest undo]
    #[arg(long)]
    redo: bool,
    /// Change nothing, and write the turn's saved files into a new folder
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, conflicts_with_all = ["dry_run", "redo"])]
    export: Option<PathBuf>,
    /// Print the result as JSON, and ask nothing
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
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
        project: std::env::current_dir().ok(),
        last: args.last.map(usize::from),
        only: args.only.iter().map(|path| located(path)).collect::<anyhow::Result<_>>()?,
        force: args.force,
        step: args.step.is_some(),
        request_id: args.step.flatten(),
    };
    let mut undoer = Undoer::connect(&home)?;
    let mut result = undoer.call(&params)?;
    if args.json {
        output::json(&result)?;
    } else if args.dry_run {
        writeln!(io::stdout(), "{}", with_short_paths(result.report.text(usize::MAX)))?;
    } else {
        result = undoer.settle(&params, result, &mut io::stdout(), io::stdin().is_terminal())?;
    }
    let is_clean = matches!(result.status, UndoStatus::Undone | UndoStatus::AlreadyCompleted);
    Ok(if is_clean || args.dry_run { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Where a path is, with every link on the way to it resolved. It need not exist.
fn located(path: &Path) -> anyhow::Result<PathBuf> {
    let (cwd, home) = (std::env::current_dir()?, std::env::home_dir().unwrap_or_default());
    // The last name is not followed: it may be a link that leads nowhere, or to itself.
    let (above, name) = match path.parent().zip(path.file_name()) {
        Some((above, name)) => (Path::new(".").join(above), Some(name)),
        None => (path.to_owned(), None),
    };
    let above = crate::policy::resolve(&above, &cwd, &home);
    let mut found = above.with_context(|| format!("cannot resolve {}", path.display()))?.real;
    found.extend(name);
    anyhow::ensure!(found.parent().is_some(), "--only takes files or folders below /");
    Ok(found)
}

/// A connection over which to undo.
pub(super) struct Undoer {
    client: Client,
    /// All that this process has is an agent's socket, where nobody can say yes.
    is_agent: bool,
}

impl Undoer {
    pub(super) fn connect(home: &Home) -> anyhow::Result<Self> {
        let is_agent = crate::client::named_socket().is_some();
        let side = if is_agent { Side::Agent } else { Side::Approver };
        Ok(Self { client: Client::connect(home, side, Start::IfNeeded)?, is_agent })
    }

    pub(super) fn call(&mut self, params: &UndoParams) -> anyhow::Result<UndoResult> {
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
    pub(super) fn settle(
        &mut self,
        params: &UndoParams,
        mut result: UndoResult,
        out: &mut impl Write,
        may_ask: bool,
    ) -> anyhow::Result<UndoResult> {
        loop {
            // A yes covers every file, so every file is shown.
            let message = if result.question.is_some() {
                result.report.text(usize::MAX)
            } else {
                result.message.clone()
            };
            writeln!(out, "{}", with_short_paths(message))?;
            let (Some(question), Some(yes)) = (&result.question, params.confirming(&result)) else {
                return Ok(result);
            };
            let terminal = File::options().read(true).write(true).open("/dev/tty").ok();
            let again = again(params, &result);
            match terminal.filter(|_| may_ask) {
                Some(terminal) if agrees(&terminal, &question.text)? => result = self.call(&yes)?,
                Some(_) => {
                    return Ok(
                        writeln!(out, "Left as it is. `{again}` asks again.").map(|()| result)?
                    );
                }
                None => {
                    writeln!(out, "{} To say yes: {again} --yes", question.text)?;
                    return Ok(result);
                }
            }
        }
    }
}

/// The command that asks for the same as `params`, of the trace or the action in `result`.
fn again(params: &UndoParams, result: &UndoResult) -> String {
    let trace = result.trace_id.map(|id| id.short()).unwrap_or_default();
    let mut command = match (params.last, result.request_id) {
        (Some(count), _) => format!("myclaw undo --last {count}"),
        (_, Some(request_id)) => format!("myclaw undo --step {}", request_id.short()),
        _ if params.redo => format!("myclaw undo --redo {trace}"),
        _ => format!("myclaw undo {trace}"),
    };
    if params.force {
        command += " --force";
    }
    for path in &params.only {
        command += &match path.to_str() {
            Some(text) => format!(" --only {}", escape(&quote(text))),
            None => format!(" --only $'{}'", path.as_os_str().as_encoded_bytes().escape_ascii()),
        };
    }
    command
}

fn agrees(mut terminal: &File, question: &str) -> io::Result<bool> {
    // What was typed before the list was on the screen is no answer to it.
    tcflush(terminal, QueueSelector::IFlush)?;
    write!(terminal, "{question} [y/N] ")?;
    let mut answer = Vec::new();
    BufReader::new(terminal).read_until(b'\n', &mut answer)?;
    Ok(matches!(&answer.trim_ascii().to_ascii_lowercase()[..], b"y" | b"yes"))
}

/// On a terminal, paths are given from the working folder, or else from the home folder.
fn with_short_paths(mut message: String) -> String {
    let folders = [(std::env::current_dir().ok(), ""), (std::env::home_dir(), "~/")];
    for (folder, short) in folders.into_iter().filter(|_| io::stdout().is_terminal()) {
        if let Some(folder) = folder.filter(|folder| folder.parent().is_some()) {
            let start = format!(" {}/", folder.display());
            message = message.replace(&format!("{start}\n"), &format!(" {}\n", folder.display()));
            message = message.replace(&start, &format!(" {short}"));
        }
    }
    message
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
            "Nothing to undo: no turn is pending, runs, or has a saved copy."
        )?);
    }
    let now = Timestamp::from(chrono::Utc::now());
    let row = |Listed { target, summary, label, project }: &Listed| {
        let age = Millis::seconds(now.since(target.at).0 / 1000);
        [
            target.trace_id.short(),
            format!("{age} ago"),
            target.sender.to_string(),
            project
                .as_deref()
                .and_then(Path::file_name)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            standing(target),
            label.as_ref().unwrap_or(summary).clone(),
        ]
    };
    let heading = ["TURN", "WHEN", "SENDER", "PROJECT", "UNDO COVERS", "ABOUT"];
    let mut rows: Vec<_> = listed.iter().take(LISTED).map(row).collect();
    let width_of = |column: usize| {
        let cells = rows.iter().map(|row| wrap::columns(&escape(&row[column])));
        2 + cells.fold(heading[column].len(), usize::max)
    };
    let taken: usize = (0..heading.len() - 1).map(width_of).sum();
    let room = output::width().saturating_sub(taken).max(ABOUT_COLUMNS_MIN);
    for [.., turn] in &mut rows {
        *turn = escape(turn).into_owned();
        if wrap::columns(turn) > room {
            *turn = format!("{}…", wrap::wrap(turn, room - 1).first().unwrap_or(&"").trim_end());
        }
    }
    output::table(heading, &rows)?;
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
