//! Connecting, and starting the daemon when none runs.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Client, ClientError};
use crate::home::Home;
use crate::platform;

/// How long to wait for a daemon that another process is starting or stopping.
const OTHER_DAEMON_WAIT: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// All that a started daemon inherits. An agent's environment holds keys that it must not keep.
const INHERITED: [&str; 3] = ["HOME", "PATH", "MYCLAW_LOG"];

/// Which socket to connect to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// The one that `MYCLAW_SOCKET` names, else the home's `agent.sock`.
    Agent,
    /// The home's `approver.sock`.
    Approver,
}

/// What to do when no daemon runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// Start one, unless `MYCLAW_SOCKET` is set.
    IfNeeded,
    /// Fail with [`ClientError::NotRunning`].
    Never,
}

/// The `myclaw` program: the one beside the running program, else that program itself.
pub fn myclaw_program() -> io::Result<PathBuf> {
    let running = std::env::current_exe()?;
    Ok(Some(running.with_file_name("myclaw")).filter(|path| path.is_file()).unwrap_or(running))
}

impl Client {
    /// Connects to the daemon of `home`.
    pub fn connect(home: &Home, side: Side, start: Start) -> Result<Self, ClientError> {
        let named =
            std::env::var_os("MYCLAW_SOCKET").filter(|path| !path.is_empty()).map(PathBuf::from);
        let may_start = start == Start::IfNeeded && named.is_none();
        let path = match side {
            Side::Agent => named.unwrap_or_else(|| home.agent_socket()),
            Side::Approver => home.approver_socket(),
        };
        let deadline = Instant::now() + OTHER_DAEMON_WAIT;
        loop {
            let cause = match UnixStream::connect(&path) {
                Ok(stream) => return Ok(stream.into()),
                Err(cause) => cause,
            };
            match cause.kind() {
                ErrorKind::NotFound | ErrorKind::ConnectionRefused if !may_start => {
                    return Err(ClientError::NotRunning(path));
                }
                _ if !may_start || Instant::now() > deadline => {
                    return Err(ClientError::Unreachable { path, cause });
                }
                // Whatever is in the way, a daemon that tries to start can name it best.
                _ => match start_daemon(home)
                    .map_err(|cause| ClientError::CannotStart(cause.to_string()))?
                    .trim()
                {
                    "ready" => {}
                    "taken" => std::thread::sleep(RETRY_INTERVAL),
                    "" => {
                        return Err(ClientError::CannotStart(
                            "it ended at once; run `myclaw daemon` to see why".into(),
                        ));
                    }
                    report => return Err(ClientError::CannotStart(report.to_owned())),
                },
            }
        }
    }
}

/// Starts a daemon and gives its report, which ends when it is serving or has given up: `ready`,
/// `taken` if another daemon holds the home, or the reason why it cannot run.
fn start_daemon(home: &Home) -> io::Result<String> {
    let mut command = Command::new(myclaw_program()?);
    command
        .args(["daemon", "--detached"])
        .env_clear()
        .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .envs(home.environment())
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    Ok(String::from_utf8_lossy(&platform::detach(&mut command).output()?.stdout).into_owned())
}
