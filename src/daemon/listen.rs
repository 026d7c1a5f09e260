//! The listening sockets, and the limits on who gets a connection.

use std::io::Write;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use rustix::fs::CWD;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use super::connection::{self, Intake};
use super::{DaemonHandle, Role};
use crate::config::Guest;
use crate::home::{Home, SOCKET_PATH_BYTES_MAX, user_home};
use crate::platform::files::set_mode_at;
use crate::protocol::{CONNECTIONS_MAX, ErrorKind, RpcError, error_response};

/// How long to wait when `accept` fails, which it does while no file can be opened.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// How many connections each guest can have.
const GUEST_CONNECTIONS_MAX: usize = 256;

/// The bound sockets. Dropping this removes their files.
pub(super) struct Sockets(Vec<Socket>);

struct Socket {
    path: PathBuf,
    quota: Arc<Quota>,
    listener: UnixListener,
    /// The device and inode of its file, which no other file can have while it is bound.
    file: Option<(u64, u64)>,
    accepting: Option<(DaemonHandle, AbortHandle)>,
}

/// What the connections of one socket share. Each socket has its own, so that a guest cannot use up
/// what the owner's agents need, nor an agent what an approver needs.
struct Quota {
    role: Role,
    connections: Arc<Semaphore>,
    intake: Intake,
}

impl Sockets {
    /// Binds every socket. The caller holds the home's lock.
    pub(super) fn bind(home: &Home, guests: &[Guest]) -> anyhow::Result<Self> {
        let mut sockets = Vec::new();
        for Guest { name, socket } in guests {
            let path = crate::policy::expand_home(socket, &user_home()?);
            sockets.push(Socket::bind(Role::Guest(name.as_str().into()), path).with_context(
                || format!("guest {name} has no socket; correct it in {}", home.config().display()),
            )?);
        }
        for (role, path) in
            [(Role::Approver, home.approver_socket()), (Role::Agent, home.agent_socket())]
        {
            sockets.push(Socket::bind(role, path).context("set MYCLAW_HOME to another folder")?);
        }
        Ok(Self(sockets))
    }

    /// Starts to serve connections on all of them.
    pub(super) fn accept(&mut self, daemon: &DaemonHandle) -> std::io::Result<()> {
        self.0.iter_mut().try_for_each(|socket| socket.accept(daemon.clone()))
    }

    /// The folders that they are in.
    pub(super) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().filter_map(|socket| socket.path.parent().map(Path::to_owned))
    }

    /// Whether each still has its file.
    pub(super) fn are_in_place(&self) -> bool {
        self.0.iter().all(Socket::is_in_place)
    }

    /// Binds those again whose files have gone. One that fails does not keep the others from it.
    pub(super) fn replace_missing(&mut self) -> anyhow::Result<()> {
        let missing = self.0.iter_mut().filter(|socket| !socket.is_in_place());
        missing.map(Socket::replace).fold(Ok(()), Result::and)
    }
}

impl Socket {
    fn bind(role: Role, path: PathBuf) -> anyhow::Result<Self> {
        let listener = bind(&path, &role)?;
        let connections = Arc::new(Semaphore::new(connections_max(&role)));
        let quota = Arc::new(Quota { role, connections, intake: Intake::new() });
        Ok(Self { file: identity(&path), path, quota, listener, accepting: None })
    }

    fn accept(&mut self, daemon: DaemonHandle) -> std::io::Result<()> {
        self.listener.set_nonblocking(true)?;
        let listener = tokio::net::UnixListener::from_std(self.listener.try_clone()?)?;
        let task = tokio::spawn(accept(listener, self.quota.clone(), daemon.clone()));
        self.accepting = Some((daemon, task.abort_handle()));
        Ok(())
    }

    fn is_in_place(&self) -> bool {
        self.file.is_some() && identity(&self.path) == self.file
    }

    fn replace(&mut self) -> anyhow::Result<()> {
        self.listener = bind(&self.path, &self.quota.role)?;
        self.file = identity(&self.path);
        tracing::warn!(socket = %self.path.display(), "a socket was deleted, and is made again");
        if let Some((daemon, task)) = self.accepting.take() {
            task.abort();
            self.accept(daemon)?;
        }
        Ok(())
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Any other file of that name is another daemon's.
        if self.is_in_place() {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.symlink_metadata().ok().map(|file| (file.dev(), file.ino()))
}

fn connections_max(role: &Role) -> usize {
    if matches!(role, Role::Guest(_)) { GUEST_CONNECTIONS_MAX } else { CONNECTIONS_MAX }
}

fn bind(path: &Path, role: &Role) -> anyhow::Result<UnixListener> {
    let shown = path.display();
    if path.as_os_str().len() > SOCKET_PATH_BYTES_MAX {
        bail!(
            "{shown} is too long for a socket, whose path has at most {SOCKET_PATH_BYTES_MAX} bytes"
        );
    }
    match path.symlink_metadata() {
        Ok(found) if !found.file_type().is_socket() => {
            bail!("{shown} is there already, and is not a socket")
        }
        Ok(_) if UnixStream::connect(path).is_ok() => {
            bail!("something else is listening on {shown}")
        }
        Ok(_) => {
            std::fs::remove_file(path).with_context(|| format!("cannot remove the old {shown}"))?
        }
        Err(_) => {}
    }
    let listener = UnixListener::bind(path).with_context(|| format!("cannot make {shown}"))?;
    if matches!(role, Role::Guest(_)) {
        // A guest may be any user, so the folder says who can reach its socket. This never follows
        // a link that was put in the socket's place.
        set_mode_at(CWD, path.as_os_str().as_encoded_bytes(), 0o666)
            .with_context(|| format!("cannot open {shown} to other users"))?;
    }
    Ok(listener)
}

async fn accept(listener: tokio::net::UnixListener, quota: Arc<Quota>, daemon: DaemonHandle) {
    let role = &quota.role;
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        let Ok(peer) = stream.peer_cred() else { continue };
        let is_owner = peer.uid() == crate::platform::own_uid() || peer.uid() == 0;
        if !is_owner && !matches!(role, Role::Guest(_)) {
            turn_away(
                stream,
                RpcError::new(
                    ErrorKind::NotOwner,
                    "this socket is its owner's: ask them for a guest socket",
                ),
            );
        } else if let Ok(place) = quota.connections.clone().try_acquire_owned() {
            let (role, quota, daemon) = (role.clone(), quota.clone(), daemon.clone());
            tokio::spawn(async move {
                connection::serve(stream, role, peer, &quota.intake, daemon).await;
                drop(place);
            });
        } else {
            let whose = match role {
                Role::Guest(name) => format!(" for the guest {name}"),
                _ => String::new(),
            };
            let message = format!(
                "{} connections are open{whose}, which is the limit: close some, and retry",
                connections_max(role)
            );
            turn_away(stream, RpcError::new(ErrorKind::Limit, message));
        }
    }
}

fn turn_away(stream: tokio::net::UnixStream, error: RpcError) {
    // A new socket's buffer is empty, so this one short line cannot block.
    let _ = stream
        .into_std()
        .and_then(|mut stream| stream.write_all(error_response(&Value::Null, &error).as_bytes()));
}
