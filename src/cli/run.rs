//! `myclaw run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::ValueHint;

use super::undo::Undoer;
use crate::approval::{Confinement, Outcome, TraceId};
use crate::channel::terminal::{self, Attended};
use crate::client::{self, Asking};
use crate::config::Config;
use crate::confine::Held;
use crate::gateway::Confiner;
use crate::gateway::call::asked;
use crate::gateway::exec::{self, Event, Running};
use crate::gateway::run::Program;
use crate::home::Home;
use crate::protocol::{FinishParams, Grant, RedeemParams, UndoParams};
use crate::text::output::complain;

/// After this long, a protected folder may well hold edits that were not the command's.
const UNASKED_UNDO_MAX: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(
    after_help = "Exits with the command's status, 77 if it is denied, and 75 if nobody answers.\n\
                        Ctrl-C twice within 3 s stops the command and undoes it."
)]
pub(super) struct Args {
    /// Save this folder first, so that undo covers whatever the command does in it
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    protect: Vec<PathBuf>,
    /// Let the command do all that you can. Its card then asks for a typed word
    #[arg(long)]
    unconfined: bool,
    /// Join the turn with this id, so that several commands are undone together
    #[arg(long, value_name = "UUID")]
    trace: Option<TraceId>,
    /// Say what the command is for, on its card
    #[arg(long, value_name = "TEXT")]
    summary: Option<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    let cwd = std::env::current_dir()
        .context("cannot tell the current folder: `cd` into one that exists")?;
    let mut program = match Program::find(args.command, cwd.clone()) {
        Ok(program) => program,
        Err(error) => {
            complain(&error);
            return Ok(error.exit_code().into());
        }
    };
    let config = Config::load(&home)?;
    let policy = config.policy(&home)?;
    if let Some(above) = nameable_folder_above(&cwd, &policy.context(cwd.clone()).project)? {
        std::env::set_current_dir(&above)?;
        program = program.started_from(above);
    }
    let confinement = Confiner::here(&config).confinement();
    let mut call = program.call(confinement);
    call.unconfined = args.unconfined && confinement == Confinement::Kernel;
    for folder in &args.protect {
        // As an absolute path, a folder that is called `~` is not taken for the home folder.
        let (name, folder) = (folder.display(), std::path::absolute(cwd.join(folder))?);
        ensure!(folder.is_dir(), "--protect {name}: there is no such folder");
        ensure!(folder.to_str().is_some(), "--protect {name}: name a folder whose path is UTF-8");
        call.protect.push(folder);
    }
    call.trace_id = args.trace;
    call.summary = args.summary.unwrap_or(call.summary);

    let command = call.wants_token.then(|| call.args["argv"].to_string());
    let mut asking = Asking::send(&home, asked(call, |call| call.judge(&policy)))?;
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
    let mut client = asking.into_client();
    let redeem = |command: String| {
        let token = approval.token.clone().context("the daemon cannot confine: restart it")?;
        let grant = client.call(&RedeemParams { token, command: command.clone() })?;
        anyhow::Ok((exec::plan(&home, &grant, &command, policy)?, grant))
    };
    let (plan, grant) = command.map(redeem).transpose()?.unzip();
    match Running::start(program.command(), plan.flatten(), Some((approval.request_id, client))) {
        Ok(running) => {
            let (trace_id, is_protecting) = (approval.trace_id, !args.protect.is_empty());
            Ok(supervise(&home, trace_id, grant, running.offering_undo(), is_protecting).into())
        }
        Err(cause) => {
            complain(format_args!("cannot start {}: {cause}", program.name()));
            Ok(if cause.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }.into())
        }
    }
}

/// If the path of `cwd` is not UTF-8, the nearest folder of its project whose path is.
fn nameable_folder_above(cwd: &Path, project: &Path) -> anyhow::Result<Option<PathBuf>> {
    if cwd.to_str().is_some() {
        return Ok(None);
    }
    let mut folders = cwd.ancestors().take_while(|folder| folder.starts_with(project));
    let found = folders.find(|folder| folder.to_str().is_some()).with_context(|| {
        format!(
            "the path of the project {project:?} is not UTF-8, so no card can name it: rename it"
        )
    })?;
    Ok(Some(found.to_owned()))
}

/// Puts the card of a held effect on this terminal. The supervisor gets the verdict by itself.
fn show_held(home: &Home, grant: &Grant, held: &Held, running: &mut Running) {
    let attend = || {
        terminal::attend(home, &mut exec::ask_about(home, grant, held, client::Start::IfNeeded)?)
    };
    if let Ok(Attended::Interrupted { signal, .. }) = running.lend_terminal(attend) {
        running.pass_on(signal);
    }
}

/// Sees the command to its end, or to its undo, and gives the status to exit with.
fn supervise(
    home: &Home,
    trace_id: TraceId,
    grant: Option<Grant>,
    mut running: Running,
    is_protecting: bool,
) -> u8 {
    let began = Instant::now();
    let trace = trace_id.short();
    let mut event = running.wait();
    while let (Event::Held { held, .. }, Some(grant)) = (&event, &grant) {
        show_held(home, grant, held, &mut running);
        event = running.wait();
    }
    match event {
        Event::Ended | Event::Held { .. } => running.report_end(home, trace_id),
        Event::UndoWanted => {
            running.prepare_for_undo(home);
            let must_ask = is_protecting && began.elapsed() > UNASKED_UNDO_MAX;
            let params = UndoParams {
                trace_id: Some(trace_id.to_string()),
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
