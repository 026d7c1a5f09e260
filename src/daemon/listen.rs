//! The listening sockets, and the limits on who gets a connection.

use std::io::Write;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use rustix::{fs::Mode, process::umask};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::connection::{self, Intake};
use super::{Broker, Role};
use crate::config::Guest;
use crate::home::{Home, SOCKET_PATH_BYTES_MAX, user_home};
use crate::protocol::{CONNECTIONS_MAX, ErrorKind, RpcError, response};

/// How long to wait when `accept` fails, which it does while no file can be opened.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// The bound sockets. Dropping this removes their files.
pub struct Sockets(Vec<(Role, PathBuf, UnixListener)>);

/// What one side's connections share. Agents and approvers each have their own, so that agents
/// cannot use up what an approver needs.
struct Allowance {
    connections: Arc<Semaphore>,
    intake: Intake,
}

impl Allowance {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            connections: Arc::new(Semaphore::new(CONNECTIONS_MAX)),
            intake: Intake::new(),
        })
    }
}

impl Sockets {
    /// Binds every socket. The caller holds the home's lock.
    pub fn bind(home: &Home, guests: &[Guest]) -> anyhow::Result<Self> {
        let mut sockets = Self(Vec::new());
        for Guest { name, socket } in guests {
            let path = match socket.strip_prefix("~") {
                Ok(rest) => user_home()?.join(rest),
                Err(_) => socket.clone(),
            };
            // Its folder says who can reach it, since the guest may be any user.
            let listener = bind(&path, 0o666).with_context(|| {
                format!("guest {name} has no socket; correct it in {}", home.config().display())
            })?;
            sockets.0.push((Role::Guest(name.as_str().into()), path, listener));
        }
        for (role, path) in
            [(Role::Approver, home.approver_socket()), (Role::Agent, home.agent_socket())]
        {
            let listener = bind(&path, 0o600).context("set MYCLAW_HOME to another folder")?;
            sockets.0.push((role, path, listener));
        }
        Ok(sockets)
    }

    /// Starts to serve connections on all of them.
    pub fn accept(&self, broker: &Broker) -> std::io::Result<()> {
        let (agents, approvers) = (Allowance::new(), Allowance::new());
        for (role, _, listener) in &self.0 {
            listener.set_nonblocking(true)?;
            let listener = tokio::net::UnixListener::from_std(listener.try_clone()?)?;
            let allowance = if *role == Role::Approver { &approvers } else { &agents };
            tokio::spawn(accept(listener, role.clone(), allowance.clone(), broker.clone()));
        }
        Ok(())
    }
}

impl Drop for Sockets {
    fn drop(&mut self) {
        for (_, path, _) in &self.0 {
            let _ = std::fs::remove_file(path);
        }
    }
}

fn bind(path: &Path, mode: u32) -> anyhow::Result<UnixListener> {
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
    // Setting the mode afterwards would follow a link that a guest put in the socket's place.
    let before = umask(Mode::from_bits_truncate(0o777 & !mode));
    let listener = UnixListener::bind(path);
    umask(before);
    listener.with_context(|| format!("cannot make {shown}"))
}

async fn accept(
    listener: tokio::net::UnixListener,
    role: Role,
    allowance: Arc<Allowance>,
    broker: Broker,
) {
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
        } else if let Ok(place) = allowance.connections.clone().try_acquire_owned() {
            let (role, allowance, broker) = (role.clone(), allowance.clone(), broker.clone());
            tokio::spawn(async move {
                connection::serve(stream, role, peer, &allowance.intake, broker).await;
                drop(place);
            });
        } else {
            let message = format!(
                "{CONNECTIONS_MAX} connections are open, which is the limit: close some, and retry"
            );
            turn_away(stream, RpcError::new(ErrorKind::Limit, message));
        }
    }
}

fn turn_away(stream: tokio::net::UnixStream, error: RpcError) {
    // A new socket's buffer is empty, so this one short line cannot block.
    let _ = stream
        .into_std()
        .and_then(|mut stream| stream.write_all(response(&Value::Null, &Err(error)).as_bytes()));
}
