//! `myclaw daemon`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::bail;

use crate::client::{Client, ClientError, Side, Start, myclaw_program};
use crate::daemon::{self, Log};
use crate::home::{Home, HomeError};
use crate::platform::Process;
use crate::protocol::{ShutdownParams, Status, StatusParams};

const STOP_WAIT_MAX: Duration = Duration::from_secs(60);
const STOP_CHECK: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
#[command(
    after_help = "Other commands start the daemon when they need it. MYCLAW_LOG=debug logs every event."
)]
pub struct Args {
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

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    match args.action {
        Some(Action::Stop) => stop(&home)?,
        Some(Action::Unit) => write!(io::stdout(), "{}", unit(&home)?)?,
        None if args.detached => return Ok(detached(&home)),
        None => {
            daemon::start_logging(&home, Log::Stderr)?;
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
    let mut client = match Client::connect(home, Side::Approver, Start::Never) {
        Err(ClientError::NotRunning(_)) => {
            return Ok(writeln!(io::stdout(), "No daemon is running.")?);
        }
        connected => connected?,
    };
    let Status { pid, pending, .. } = client.call(&StatusParams {})?;
    let running =
        || Process::of(pid).ok().filter(|process| !process.is_zombie).map(|process| process.id());
    let (daemon, started) = (running(), Instant::now());
    client.send(&ShutdownParams {})?;
    // The connection closes just before the process ends, and that is what frees the home.
    while !matches!(client.receive(Some(STOP_CHECK)), Err(ClientError::Lost))
        || daemon.is_some() && running() == daemon
    {
        if started.elapsed() > STOP_WAIT_MAX {
            bail!(
                "the daemon has not stopped after a minute: `kill -9 {pid}` ends it, and loses no verdict"
            );
        }
        std::thread::sleep(STOP_CHECK);
    }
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
