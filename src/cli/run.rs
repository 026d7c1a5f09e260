//! `myclaw run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::ValueHint;

use super::undo::Undoer;
use crate::approval::{Approval, Outcome, TraceId};
use crate::channel::terminal::{self, Attended};
use crate::client::{self, Asking};
use crate::config::Config;
use crate::gateway::run::{Ending, Program, Running};
use crate::home::Home;
use crate::protocol::{FinishParams, UndoParams};
use crate::text::output::complain;

/// After this long, a protected folder may well hold edits that were not the command's.
const UNASKED_UNDO_MAX: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(
    after_help = "Exits with the command's status, 77 if it is denied, and 75 if nobody answers.\n\
                        Ctrl-C twice within 3 s stops the command and undoes it."
)]
pub struct Args {
    /// Save this folder first, so that undo covers whatever the command does in it
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    protect: Vec<PathBuf>,
    /// Join this trace, so that several commands are undone together
    #[arg(long, value_name = "UUID")]
    trace: Option<TraceId>,
    /// Say what the command is for, on its card
    #[arg(long, value_name = "TEXT")]
    summary: Option<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    let cwd = std::env::current_dir()
        .context("cannot tell the current folder: `cd` into one that exists")?;
    ensure!(
        cwd.to_str().is_some(),
        "the name of the current folder is not UTF-8: run this from another"
    );
    let program = match Program::find(args.command, cwd) {
        Ok(program) => program,
        Err(error) => {
            complain(&error);
            return Ok(error.exit_code().into());
        }
    };
    let mut request = program.request(&Config::load(&home)?.policy(&home)?);
    for folder in &args.protect {
        ensure!(folder.is_dir(), "--protect {}: there is no such folder", folder.display());
        // As an absolute path, a folder that is called `~` is not taken for the home folder.
        request.protect.push(std::path::absolute(folder)?);
    }
    request.trace_id = args.trace;
    request.summary = args.summary.unwrap_or(request.summary);

    let mut asking = Asking::send(&home, request)?;
    let approval = match terminal::attend(&home, &mut asking)? {
        Attended::Verdict(approval) if approval.granted => approval,
        Attended::Verdict(approval) => {
            complain(format_args!("not run: {}", approval.describe()));
            return Ok(client::exit_code(&approval).into());
        }
        Attended::Interrupted { signal, approval } => {
            if let Some(approval) = approval.filter(|approval| approval.granted) {
                let report = FinishParams::new(approval.request_id, Outcome::Stopped);
                let report = FinishParams {
                    reversed: Some(true),
                    message: Some("it never started".into()),
                    ..report
                };
                let _ = asking.into_client().call(&report);
            }
            return Ok(crate::platform::signals::exit_code(signal).into());
        }
    };
    match Running::start(&program, approval.request_id, asking.into_client()) {
        Ok(running) => Ok(supervise(&home, &approval, running, !args.protect.is_empty()).into()),
        Err(cause) => {
            complain(format_args!("cannot start {}: {cause}", program.name()));
            Ok(if cause.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }.into())
        }
    }
}

/// Sees the command to its end, or to its undo, and gives the status to exit with.
fn supervise(home: &Home, approval: &Approval, mut running: Running, is_protecting: bool) -> u8 {
    let began = Instant::now();
    let trace = approval.trace_id.short();
    match running.wait() {
        Ending::Ended => {
            running.release_signals();
            match running.report(home) {
                Ok(true) => complain(format_args!("stopped by an undo of trace {trace}")),
                Ok(false) => {}
                Err(error) => complain(format_args!(
                    "the command has ended, but that is not on record: {error}"
                )),
            }
        }
        Ending::UndoWanted => {
            running.prepare_for_undo(home);
            let must_ask = is_protecting && began.elapsed() > UNASKED_UNDO_MAX;
            let params = UndoParams {
                trace_id: Some(approval.trace_id.to_string()),
                ask: true,
                confirm: must_ask.then(|| UndoParams::NOT_YET.to_owned()),
                ..UndoParams::default()
            };
            let undone = Undoer::connect(home).and_then(|mut undoer| {
                let result = undoer.call(&params)?;
                // Until here, more presses of Ctrl-C must not cut the undo short.
                running.release_signals();
                undoer.settle(&params, result, &mut std::io::stderr(), true)
            });
            if let Err(error) = undone {
                running.stop();
                complain(format_args!(
                    "stopped, but not undone: {error:#}\nTry again with `myclaw undo {trace}`."
                ));
            }
        }
    }
    running.conclude()
}
