//! Where myclaw keeps its files, and the lock that gives them to one process at a time.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::approval::{Boot, ProcessId, Sender};
use crate::platform::{self, Process, own_uid};
use crate::words;

/// The kernel's limit on the path of a socket.
pub(crate) const SOCKET_PATH_BYTES_MAX: usize = if cfg!(target_os = "macos") { 103 } else { 107 };

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Whoever looks whether the lock is held takes it for an instant, so one refusal proves nothing.
const LOCK_ATTEMPTS: u32 = 5;
const LOCK_RETRY: Duration = Duration::from_millis(10);

/// Why a home cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    /// There is no telling where it is.
    #[error("cannot tell where the home folder is: set HOME or MYCLAW_HOME")]
    Unknown,
    /// It cannot be made or written.
    #[error("cannot write to {}: {cause}. Fix that, or set MYCLAW_HOME to a folder of your own", path.display())]
    Unwritable {
        /// The folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// It is another user's, or everybody's.
    #[error("{} is not yours alone: set MYCLAW_HOME to a folder of your own", .0.display())]
    Shared(PathBuf),
    /// A daemon holds the lock.
    #[error("a daemon is already running on {} (pid {pid}): `myclaw daemon stop` ends it", path.display())]
    DaemonRunning {
        /// The folder.
        path: PathBuf,
        /// The daemon's pid, as it wrote it.
        pid: String,
    },
    /// A tool holds the lock.
    #[error("a repair of {} is under way (pid {pid}): try again when it has finished", path.display())]
    RepairRunning {
        /// The folder.
        path: PathBuf,
        /// The tool's pid, as it wrote it.
        pid: String,
    },
}

words! {
    /// Who can hold a home.
    Holder {
        Daemon = "daemon",
        /// A tool that changes the ledger's files.
        Repair = "repair",
    }
}

/// The sole right to change a home, until it is dropped or the process ends.
#[derive(Debug)]
#[must_use]
pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// Whether it still keeps others out, which it does not once its file is deleted or moved.
    pub(crate) fn is_held(&self) -> bool {
        let identity = |file: io::Result<fs::Metadata>| file.map(|file| (file.dev(), file.ino()));
        match (identity(self.path.metadata()), identity(self.file.metadata())) {
            (Ok(named), Ok(held)) => named == held,
            (Err(cause), _) | (_, Err(cause)) => {
                !matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
            }
        }
    }
}

/// What the latest process to take a home's lock wrote into it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LockNote {
    /// What kind of process it is.
    pub holder: Holder,
    /// Its pid.
    pub pid: u32,
    /// Its release. The first release left this out.
    pub version: Option<String>,
}

impl LockNote {
    /// Whether it is that of a daemon of an earlier release than this program.
    pub(crate) fn is_older_daemon(&self) -> bool {
        let numbers = |version: &str| -> Vec<u64> {
            version.split(['.', '-', '+']).map_while(|number| number.parse().ok()).collect()
        };
        self.holder == Holder::Daemon
            && self.version.as_deref().is_none_or(|version| numbers(version) < numbers(VERSION))
    }
}

/// The places of one installation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Home {
    config_dir: PathBuf,
    state_dir: PathBuf,
}

fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The user's home folder.
pub fn user_home() -> Result<PathBuf, HomeError> {
    std::env::home_dir().filter(|home| home.is_absolute()).ok_or(HomeError::Unknown)
}

/// `text` with `~` for the user's home folder.
pub fn short_paths(text: String) -> String {
    match user_home() {
        Ok(home) => crate::approval::with_tilde(&text, &home.to_string_lossy()),
        Err(_) => text,
    }
}

/// The sender that stands for a local user: `cli:` and their name, or their number if they have none.
pub(crate) fn local_sender(uid: u32) -> Sender {
    Sender::new(format!("cli:{}", platform::user_name(uid).unwrap_or_else(|| uid.to_string())))
}

/// The sender that stands for the user who runs this process.
pub fn own_sender() -> Sender {
    local_sender(own_uid())
}

/// This boot of the machine, and how long it has lasted.
pub fn boot() -> io::Result<Boot> {
    Ok(Boot { boot_id: platform::boot_id()?, uptime: platform::uptime().into() })
}

impl Process {
    /// Its identity in the ledger.
    pub fn id(&self) -> ProcessId {
        ProcessId { pid: self.pid, started: self.started }
    }
}

impl Home {
    /// `MYCLAW_HOME` if it is set, else the XDG config and state folders.
    pub fn from_env() -> Result<Self, HomeError> {
        if let Some(path) = path_variable("MYCLAW_HOME") {
            return std::path::absolute(&path)
                .map(Self::at)
                .map_err(|cause| HomeError::Unwritable { path, cause });
        }
        let xdg = |name, default| match path_variable(name).filter(|path| path.is_absolute()) {
            Some(path) => Ok(path.join("myclaw")),
            None => user_home().map(|home| home.join(default).join("myclaw")),
        };
        Ok(Self {
            config_dir: xdg("XDG_CONFIG_HOME", ".config")?,
            state_dir: xdg("XDG_STATE_HOME", ".local/state")?,
        })
    }

    /// The home with everything under `dir`.
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        Self { config_dir: dir.clone(), state_dir: dir }
    }

    /// The variables that make another process find this home.
    pub fn environment(&self) -> Vec<(&'static str, &Path)> {
        match (self.config_dir.parent(), self.state_dir.parent()) {
            (Some(config), Some(state)) if self.config_dir != self.state_dir => {
                vec![("XDG_CONFIG_HOME", config), ("XDG_STATE_HOME", state)]
            }
            _ => vec![("MYCLAW_HOME", &self.state_dir)],
        }
    }

    /// The folder of everything but the configuration.
    pub fn state_dir(&self) -> &Path {
        &self.state_dir
    }

    /// The folder of the configuration.
    pub(crate) fn config_dir(&self) -> &Path {
        &self.config_dir
    }

    /// The configuration file.
    pub fn config(&self) -> PathBuf {
        self.config_dir.join("config.toml")
    }

    /// The digest of the configuration file as it was last read.
    pub(crate) fn config_digest(&self) -> PathBuf {
        self.state_dir.join("config.digest")
    }

    /// The same for the administrator's file.
    pub(crate) fn floors_digest(&self) -> PathBuf {
        self.state_dir.join("floors.digest")
    }

    /// The socket for agents, which can never decide.
    pub fn agent_socket(&self) -> PathBuf {
        self.state_dir.join("agent.sock")
    }

    /// The socket for approvers.
    pub fn approver_socket(&self) -> PathBuf {
        self.state_dir.join("approver.sock")
    }

    /// sled's folder.
    pub fn ledger(&self) -> PathBuf {
        self.state_dir.join("ledger")
    }

    /// The mirror file.
    pub fn mirror(&self) -> PathBuf {
        self.state_dir.join("ledger.mirror")
    }

    /// The latest signed checkpoint.
    pub fn checkpoint(&self) -> PathBuf {
        self.state_dir.join("checkpoint")
    }

    /// The folder of keys and tokens.
    pub fn keys(&self) -> PathBuf {
        self.state_dir.join("keys")
    }

    /// The undo store.
    pub fn undo(&self) -> PathBuf {
        self.state_dir.join("undo")
    }

    /// Where the supervisors of confined commands keep their records.
    pub(crate) fn confined(&self) -> PathBuf {
        self.state_dir().join("confined")
    }

    /// The log of a daemon that a client started.
    pub fn log(&self) -> PathBuf {
        self.state_dir.join("daemon.log")
    }

    /// Makes the state folder and `keys/`, and closes them to everybody but the owner.
    pub fn create(&self) -> Result<(), HomeError> {
        for dir in [self.state_dir.clone(), self.keys()] {
            let make = || {
                fs::DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(&dir)
                    .and_then(|()| dir.metadata())
            };
            let found = make().map_err(|cause| self.unwritable(cause))?;
            // The sticky bit marks a folder such as /tmp, which must not be closed to others.
            if found.uid() != own_uid() || found.mode() & 0o1000 != 0 {
                return Err(HomeError::Shared(dir));
            }
            if found.mode() & 0o077 != 0 {
                let private = fs::Permissions::from_mode(found.mode() & 0o700);
                fs::set_permissions(&dir, private).map_err(|cause| self.unwritable(cause))?;
            }
        }
        Ok(())
    }

    fn lock_file(&self) -> PathBuf {
        self.state_dir.join("lock")
    }

    /// Makes the home if it is not there, and takes it, or says who has it.
    pub fn lock(&self, holder: Holder) -> Result<Lock, HomeError> {
        self.create()?;
        let path = self.lock_file();
        let open = File::options().create(true).truncate(false).write(true).mode(0o600).open(&path);
        let mut file = open.map_err(|cause| self.unwritable(cause))?;
        for attempt in 1.. {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(cause)) => return Err(self.unwritable(cause)),
                Err(TryLockError::WouldBlock) if attempt == LOCK_ATTEMPTS => {
                    return Err(self.taken());
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_RETRY),
            }
        }
        let note = format!("{holder} {}\n{VERSION}\n", std::process::id());
        file.set_len(0)
            .and_then(|()| file.write_all(note.as_bytes()))
            .map_err(|cause| self.unwritable(cause))?;
        Ok(Lock { file, path })
    }

    fn taken(&self) -> HomeError {
        let (path, note) = (self.state_dir.clone(), self.lock_note());
        let pid = note.as_ref().map_or_else(|| "unknown".to_owned(), |note| note.pid.to_string());
        match note.map(|note| note.holder) {
            Some(Holder::Repair) => HomeError::RepairRunning { path, pid },
            _ => HomeError::DaemonRunning { path, pid },
        }
    }

    /// Who took the lock last. It may have ended since.
    pub(crate) fn lock_note(&self) -> Option<LockNote> {
        let text = fs::read_to_string(self.lock_file()).ok()?;
        let mut words = text.split_whitespace();
        let (holder, pid) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        Some(LockNote { holder, pid, version: words.next().map(str::to_owned) })
    }

    /// The daemon that holds the lock now, whether or not it listens.
    pub(crate) fn running_daemon(&self) -> Option<LockNote> {
        let attempt = File::open(self.lock_file()).ok()?.try_lock_shared();
        let note = matches!(attempt, Err(TryLockError::WouldBlock)).then(|| self.lock_note())?;
        note.filter(|note| note.holder == Holder::Daemon)
    }

    /// The error for a write into this home that failed.
    pub(crate) fn unwritable(&self, cause: io::Error) -> HomeError {
        HomeError::Unwritable { path: self.state_dir.clone(), cause }
    }
}
