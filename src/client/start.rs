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
/// How long a daemon may take to make a socket again that was deleted.
const SOCKET_WAIT: Duration = Duration::from_secs(2);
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

/// The `myclaw-ledger` program: the one beside the running program, else the one on the `PATH`.
pub(crate) fn ledger_program() -> PathBuf {
    const NAME: &str = "myclaw-ledger";
    let beside = std::env::current_exe().map(|program| program.with_file_name(NAME));
    beside.ok().filter(|path| path.is_file()).unwrap_or_else(|| NAME.into())
}

/// The socket that `MYCLAW_SOCKET` names, if it is set.
pub fn named_socket() -> Option<PathBuf> {
    std::env::var_os("MYCLAW_SOCKET").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Whether requests go to a guest's socket, and not to the `agent.sock` of some home. A guest
/// cannot decide, and its own boundary holds its commands.
pub fn is_guest() -> bool {
    named_socket().is_some_and(|named| {
        let real = named.canonicalize().unwrap_or(named);
        let home = Home::at(real.parent().unwrap_or(&real));
        real != home.agent_socket() || !home.approver_socket().exists()
    })
}

impl Client {
    /// Connects to the daemon of `home`. If it may start one, it also replaces one that is of an
    /// earlier release.
    pub fn connect(home: &Home, side: Side, start: Start) -> Result<Self, ClientError> {
        let named = named_socket();
        let may_start = start == Start::IfNeeded && named.is_none();
        let is_own_socket = named.is_none() || side == Side::Approver;
        let path = match side {
            Side::Agent => named.unwrap_or_else(|| home.agent_socket()),
            Side::Approver => home.approver_socket(),
        };
        let began = Instant::now();
        // One attempt is enough: if the program that gets started is an older one, that serves.
        let mut may_replace = may_start;
        loop {
            let is_older =
                may_replace && home.lock_note().is_some_and(|note| note.is_older_daemon());
            if !is_older {
                let cause = match UnixStream::connect(&path) {
                    Ok(stream) => return Ok(stream.into()),
                    Err(cause) => cause,
                };
                let is_missing =
                    matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused);
                let patience = if may_start { OTHER_DAEMON_WAIT } else { SOCKET_WAIT };
                let has_time = began.elapsed() < patience;
                // It is starting or stopping, or about to make its socket again.
                if is_missing && is_own_socket && has_time && home.running_daemon().is_some() {
                    std::thread::sleep(RETRY_INTERVAL);
                    continue;
                } else if is_missing && !may_start {
                    return Err(ClientError::NotRunning(path));
                } else if !may_start || !has_time {
                    return Err(ClientError::Unreachable { path, cause });
                }
            }
            may_replace = false;
            // Whatever is in the way, a daemon that tries to start can name it best.
            let report = start_daemon(home).unwrap_or_else(|cause| cause.to_string());
            match report.trim() {
                "ready" => {}
                "taken" => std::thread::sleep(RETRY_INTERVAL),
                "" => {
                    let why = "it ended at once; run `myclaw daemon` to see why";
                    return Err(ClientError::CannotStart(why.to_owned()));
                }
                report => return Err(ClientError::CannotStart(report.to_owned())),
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
