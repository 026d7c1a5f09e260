//! Where myclaw keeps its files, and the lock that gives them to one process at a time.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::approval::{Boot, ProcessId, Sender};
use crate::platform::{self, Process, own_uid};
use crate::words;

/// The kernel's limit on the path of a socket.
pub const SOCKET_PATH_BYTES_MAX: usize = 107;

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
pub struct Lock(#[expect(dead_code, reason = "held for its lock")] File);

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

/// The sender that stands for a local user: `cli:` and their name, or their number if they have none.
pub fn local_sender(uid: u32) -> Sender {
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
    pub fn config_dir(&self) -> &Path {
        &self.config_dir
    }

    /// The configuration file.
    pub fn config(&self) -> PathBuf {
        self.config_dir.join("config.toml")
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

    /// Makes the home if it is not there, and takes it, or says who has it.
    pub fn lock(&self, holder: Holder) -> Result<Lock, HomeError> {
        self.create()?;
        let path = self.state_dir.join("lock");
        let open = File::options().create(true).truncate(false).write(true).mode(0o600).open(&path);
        let mut file = open.map_err(|cause| self.unwritable(cause))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(self.unwritable(cause)),
            Err(TryLockError::WouldBlock) => {
                let text = fs::read_to_string(&path).unwrap_or_default();
                let (who, pid) = text.trim().split_once(' ').unwrap_or(("", "unknown"));
                let (path, pid) = (self.state_dir.clone(), pid.to_owned());
                return Err(match who.parse() {
                    Ok(Holder::Repair) => HomeError::RepairRunning { path, pid },
                    _ => HomeError::DaemonRunning { path, pid },
                });
            }
        }
        let line = format!("{holder} {}\n", std::process::id());
        file.set_len(0)
            .and_then(|()| file.write_all(line.as_bytes()))
            .map_err(|cause| self.unwritable(cause))?;
        Ok(Lock(file))
    }

    /// The error for a write into this home that failed.
    pub fn unwritable(&self, cause: io::Error) -> HomeError {
        HomeError::Unwritable { path: self.state_dir.clone(), cause }
    }
}
