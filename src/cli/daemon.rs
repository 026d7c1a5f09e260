//! `myclaw daemon`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::bail;

use crate::client::{Client, ClientError, Side, Start, myclaw_program};
use crate::daemon::{self, Log};
use crate::home::{Home, HomeError, LockNote};
use crate::platform::Process;
use crate::platform::signals::{self, Signal};
use crate::protocol::{Incoming, ShutdownParams, StatusParams};

const STOP_WAIT_MAX: Duration = Duration::from_secs(60);
const STOP_CHECK: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
#[command(
    after_help = "Other commands start the daemon when they need it. MYCLAW_LOG=debug logs every event."
)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Log to the home, and say on standard output how the start went. Clients use this.
    #[arg(long, hide = true)]
    detached: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Stop the daemon, and wait until it has ended. Pending requests and batches are kept
    Stop,
    /// Print a systemd user unit that runs the daemon
    #[command(after_help = "myclaw daemon unit > ~/.config/systemd/user/myclaw.service\n\
                            myclaw daemon stop && systemctl --user enable --now myclaw")]
    Unit,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    match args.action {
        Some(Action::Stop) => stop(&home)?,
        Some(Action::Unit) => write!(io::stdout(), "{}", unit(&home)?)?,
        None if args.detached => return Ok(detached(&home)),
        None => {
            daemon::start_logging(&home, Log::Stderr)?;
            stop_older(&home)?;
            daemon::run(&home, super::telegram::start, || {
                drop(writeln!(io::stdout(), "ready: serving {}", home.state_dir().display()))
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The client that started this reads standard output to its end.
fn detached(home: &Home) -> ExitCode {
    let report = |text: &str| {
        let _ = writeln!(io::stdout(), "{text}");
        let _ = std::fs::File::create("/dev/null").map(rustix::stdio::dup2_stdout);
    };
    let Err(error) = daemon::start_logging(home, Log::File)
        .and_then(|()| stop_older(home))
        .and_then(|()| daemon::run(home, super::telegram::start, || report("ready")))
    else {
        return ExitCode::SUCCESS;
    };
    match error.downcast_ref() {
        Some(HomeError::DaemonRunning { .. }) => report("taken"),
        _ => {
            let text = crate::text::mask(&format!("{error:#}")).into_owned();
            tracing::error!("{text}");
            report(&text);
        }
    }
    ExitCode::FAILURE
}

/// The unit carries this shell's `PATH`, because the folders on it are forbidden paths.
fn unit(home: &Home) -> anyhow::Result<String> {
    let quoted = |text: String| {
        let escaped =
            text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('%', "%%");
        format!("\"{escaped}\"")
    };
    let path = std::env::var_os("PATH").map(|path| format!("PATH={}", path.display()));
    let variables =
        home.environment().into_iter().map(|(name, value)| format!("{name}={}", value.display()));
    let environment: Vec<_> = variables.chain(path).map(quoted).collect();
    Ok(format!(
        include_str!("myclaw.service"),
        program = quoted(myclaw_program()?.display().to_string()),
        environment = environment.join(" "),
    ))
}

fn stop(home: &Home) -> anyhow::Result<()> {
    let Some(Stopped { pid, pending }) = stop_if(home, |_| true)? else {
        // A home whose lock cannot be read may have a daemon all the same.
        return Ok(match Client::connect(home, Side::Approver, Start::Never) {
            Err(ClientError::NotRunning(_)) => writeln!(io::stdout(), "No daemon is running."),
            connected => {
                let pid = connected?.call(&ShutdownParams {})?.pid;
                writeln!(io::stdout(), "Stopped the daemon (pid {pid}).")
            }
        }?);
    };
    writeln!(io::stdout(), "Stopped the daemon (pid {pid}).")?;
    if pending > 0 {
        let pending = crate::text::count(pending, "request");
        writeln!(
            io::stdout(),
            "It had {pending} pending. A client that still waits will start it again."
        )?;
    }
    Ok(())
}

/// Makes way for this daemon after an upgrade. All that the older one knows is in the ledger, and
/// its clients reconnect.
fn stop_older(home: &Home) -> anyhow::Result<()> {
    if let Some(Stopped { pid, .. }) = stop_if(home, LockNote::is_older_daemon)? {
        tracing::info!(pid, "stopped the daemon of an earlier release");
    }
    Ok(())
}

struct Stopped {
    pid: u32,
    pending: u64,
}

/// Stops the daemon if one runs and `is_meant`, and waits until it has let go of the home.
fn stop_if(home: &Home, is_meant: fn(&LockNote) -> bool) -> anyhow::Result<Option<Stopped>> {
    let meant = || home.running_daemon().filter(is_meant);
    if meant().is_none() {
        return Ok(None);
    }
    let connected = Client::connect(home, Side::Approver, Start::Never);
    // Another process may have replaced it meanwhile, and then the connection is to its successor.
    let Some(daemon) = meant() else { return Ok(None) };
    let (pid, started) = (daemon.pid, Instant::now());
    let pending = match connected {
        Ok(mut client) => {
            // Releases differ in what else their status holds, so it is not read as today's.
            let asked = client.send(&StatusParams {})?;
            let pending = match client.receive(Some(STOP_WAIT_MAX)) {
                Ok(Some(Incoming::Response { id, result: Ok(status) })) if id == Some(asked) => {
                    status["pending"].as_u64().unwrap_or(0)
                }
                _ => 0,
            };
            client.send(&ShutdownParams {})?;
            pending
        }
        // In a container, the pid could be that of a stranger.
        Err(ClientError::NotRunning(_))
            if Process::of(pid).is_ok_and(|found| found.name == "myclaw") =>
        {
            signals::send(pid, Signal::SIGTERM);
            0
        }
        Err(error) => bail!("the daemon (pid {pid}) cannot be asked to stop: {error}"),
    };
    while home.running_daemon().as_ref() == Some(&daemon) {
        if started.elapsed() > STOP_WAIT_MAX {
            bail!(
                "the daemon has not stopped after a minute: `kill -9 {pid}` ends it, and loses no verdict"
            );
        }
        std::thread::sleep(STOP_CHECK);
    }
    Ok(Some(Stopped { pid, pending }))
}
