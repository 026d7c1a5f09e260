//! What myclaw does for a confined command, which cannot do it itself: showing what a turn changed,
//! and all that git needs the person's keys for.
//!
//! ```text
//! git -> a shim (`inside`) -> the supervisor (`permit`) -> the runner (`outside`) -> ssh, gpg, ...
//! ```
//!
//! A shim is this program under another name (`links`). It connects to [`ADDRESS`] and sends one
//! [`Errand`]. The supervisor holds that as an effect, and then hands the connection to the runner,
//! which is not confined. Nothing inside is trusted, the shims included: an errand has room for an
//! address, a direction, a key's name and bytes, and the rest comes from the person's own settings.

mod answer;
mod inside;
mod links;
mod outside;
mod permit;
mod runner;

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

pub(super) use permit::serve;
pub(crate) use runner::{Prompt, Runner};

use super::bounds::Bounds;
use super::diff::DiffServer;
use crate::platform::lock;

/// Nothing listens here. The supervisor takes over a connection to it.
pub(super) const ADDRESS: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 0, 0, 77)), 3129);
/// Tells a process that it is confined, and so can send errands.
const IS_CONFINED: &str = "MYCLAW_CONFINED";
/// The field in which git's HTTP client hands on the user and password that its address has.
const LOGIN_FIELD: &str = "myclaw-login";

/// What a command asks for, in the first line of its connection.
#[derive(Debug, Clone, Serialize, Deserialize)]
enum Errand {
    /// The rest is for the [`DiffServer`].
    Diff,
    /// Whether the command can change this path, which makes it the command's own to use.
    IsOwnPath(PathBuf),
    /// Whether one of the sender's commands serves this address.
    IsOwnServer(String),
    /// The rest is git's protocol, with this service at this address.
    Connect { address: String, service: Service, speaks_version_2: bool },
    /// The rest is the fields and the body of one request of git's smart HTTP.
    Web { address: String, service: Service, is_first: bool },
    /// The rest is to be signed.
    Sign { format: Format, key: String },
    /// The rest is what this signature is said to be of.
    Verify { format: Format, signature: String },
    /// The content of this file, if git's settings name it as a list of public keys.
    PublicKeys(PathBuf),
}

/// A program at a remote's end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Service {
    Fetch,
    Push,
    LfsLogin { is_upload: bool },
    LfsTransfer { is_upload: bool },
}

impl Service {
    /// The one that is started with this program and this word after the path.
    fn named(program: &str, operation: Option<&str>) -> Option<Self> {
        let lfs = |is_upload| [Self::LfsLogin { is_upload }, Self::LfsTransfer { is_upload }];
        let mut all = [Self::Fetch, Self::Push].into_iter().chain(lfs(false)).chain(lfs(true));
        all.find(|service| service.program() == program && service.operation() == operation)
    }

    fn program(self) -> &'static str {
        match self {
            Self::Fetch => "git-upload-pack",
            Self::Push => "git-receive-pack",
            Self::LfsLogin { .. } => "git-lfs-authenticate",
            Self::LfsTransfer { .. } => "git-lfs-transfer",
        }
    }

    fn operation(self) -> Option<&'static str> {
        match self {
            Self::Fetch | Self::Push => None,
            _ => Some(if self.is_push() { "upload" } else { "download" }),
        }
    }

    fn is_push(self) -> bool {
        match self {
            Self::Fetch => false,
            Self::Push => true,
            Self::LfsLogin { is_upload } | Self::LfsTransfer { is_upload } => is_upload,
        }
    }
}

/// A kind of signature.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Format {
    OpenPgp,
    X509,
    Ssh,
}

impl Format {
    const ALL: [Self; 3] = [Self::OpenPgp, Self::X509, Self::Ssh];

    /// The program that git runs for it, unless a setting names another.
    fn program(self) -> &'static str {
        match self {
            Self::OpenPgp => "gpg",
            Self::X509 => "gpgsm",
            Self::Ssh => "ssh-keygen",
        }
    }

    /// Those settings. Whichever comes last in git's files counts.
    fn settings(self) -> &'static [&'static str] {
        match self {
            Self::OpenPgp => &["gpg.program", "gpg.openpgp.program"],
            Self::X509 => &["gpg.x509.program"],
            Self::Ssh => &["gpg.ssh.program"],
        }
    }
}

/// What the supervisor needs to serve a command's errands.
pub(crate) struct Errands {
    diff_server: DiffServer,
    /// myclaw's own folder, which no command can change.
    state_dir: PathBuf,
    /// Leads to the runner.
    orders: Mutex<UnixStream>,
    /// The other end, until [`Self::take_runner`].
    runner: Option<Runner>,
}

impl Errands {
    pub(crate) fn new(diff_server: DiffServer, state_dir: &Path) -> io::Result<Self> {
        let (orders, theirs) = UnixStream::pair()?;
        let (orders, runner) = (Mutex::new(orders), Some(Runner::new(theirs)));
        Ok(Self { diff_server, state_dir: state_dir.to_owned(), orders, runner })
    }

    /// The runner, for the process that starts the supervisor to look after.
    pub(crate) fn take_runner(&mut self) -> Option<Runner> {
        self.runner.take()
    }

    /// The descriptor that the supervisor has to keep.
    pub(super) fn descriptor(&self) -> RawFd {
        lock(&self.orders).as_raw_fd()
    }

    /// The variables that lead a command to its errands. Where the shims cannot be laid out, git
    /// goes without the person's keys.
    pub(super) fn variables(&self, bounds: &Bounds) -> Vec<(OsString, OsString)> {
        let mut variables = links::variables(&self.state_dir, bounds).unwrap_or_default();
        variables.push((IS_CONFINED.into(), "1".into()));
        variables
    }
}

impl Errand {
    fn send(&self) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(ADDRESS)?;
        stream.set_nodelay(true)?;
        stream.write_all((serde_json::to_string(self)? + "\n").as_bytes())?;
        Ok(stream)
    }
}

/// A connection to the supervisor's [`DiffServer`], if this process is confined.
pub(crate) fn connect_to_diff_server() -> Option<TcpStream> {
    std::env::var_os(IS_CONFINED).and_then(|_| Errand::Diff.send().ok())
}

/// Plays the part that this program was started under the name of, if that is a shim or the runner.
pub(crate) fn run_as_named() -> Option<ExitCode> {
    let called = PathBuf::from(std::env::args_os().next()?);
    let ended = match called.file_name()?.to_str()? {
        runner::NAME => outside::serve_orders(),
        name => inside::run(name)?,
    };
    Some(ended.unwrap_or_else(|error| crate::text::output::fail(&error)))
}
