//! What one sender's confined commands share: their processes and their servers.
//!
//! Each supervisor keeps a file among myclaw's own, where no command can write. Its name is the
//! supervisor's pid, its first line says when that started and for whom, its second gives the
//! command's request, and each other line names a socket that the command listens on.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use crate::approval::{RequestId, Sender};
use crate::platform::Process;

/// A socket that a confined command listens on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Server<'a> {
    /// By the number that the kernel gives no other socket.
    Tcp(u64),
    /// By the device and inode of its file.
    Named((u64, u64)),
    Abstract(&'a [u8]),
}

/// Where a command's supervisor meets those of the same sender.
#[derive(Debug, Clone)]
pub(crate) struct SenderGroup {
    /// A folder among myclaw's own files.
    pub folder: PathBuf,
    /// Whose command it is.
    pub sender: Sender,
    /// The command's request.
    pub command: RequestId,
}

/// Which of the sender's commands has started a server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Starter {
    This,
    Other(RequestId),
}

#[derive(Default)]
pub(super) struct Peers {
    group: Option<(SenderGroup, File)>,
    own: HashSet<String>,
    /// While the file of a socket is held, no other file gets its inode.
    pub pinned: Vec<OwnedFd>,
}

impl Peers {
    pub(super) fn join(group: SenderGroup) -> io::Result<Self> {
        let own = Process::of(std::process::id())?;
        let path = group.folder.join(own.pid.to_string());
        let mut file = File::create(&path)
            .or_else(|_| fs::create_dir_all(&group.folder).and_then(|()| File::create(&path)))?;
        file.write_all(format!("{}{}\n", heading(&own, &group.sender), group.command).as_bytes())?;
        Ok(Self { group: Some((group, file)), ..Self::default() })
    }

    pub(super) fn leave(&mut self) {
        if let Some((group, _)) = self.group.take() {
            let _ = fs::remove_file(group.folder.join(std::process::id().to_string()));
        }
    }

    pub(super) fn add(&mut self, server: &Server) {
        let line = format!("{server:?}");
        if let Some((_, file)) = &mut self.group {
            // Without the line, another command's call to this server is held.
            let _ = file.write_all(format!("{line}\n").as_bytes());
        }
        self.own.insert(line);
    }

    /// It is `None` unless one of the sender's commands listens on `server`.
    pub(super) fn starter_of(&self, server: &Server) -> Option<Starter> {
        let wanted = format!("{server:?}");
        if self.own.contains(&wanted) {
            return Some(Starter::This);
        }
        let (group, _) = self.group.as_ref()?;
        fs::read_dir(&group.folder).into_iter().flatten().flatten().find_map(|file| {
            let supervisor = Process::of(file.file_name().to_str()?.parse().ok()?);
            if supervisor.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound) {
                let _ = fs::remove_file(file.path());
            }
            let text = record(&group.folder, &supervisor.ok()?, &group.sender)?;
            let mut lines = text.lines();
            let command = lines.next()?.parse().ok()?;
            lines.any(|line| line == wanted).then_some(Starter::Other(command))
        })
    }

    /// Whether `process` is part of one of the sender's commands.
    pub(super) fn started(&self, process: &Process) -> bool {
        let Some((group, _)) = &self.group else { return false };
        let mut ancestors = process.clone().lineage().skip(1);
        ancestors.any(|ancestor| record(&group.folder, &ancestor, &group.sender).is_some())
    }
}

fn heading(supervisor: &Process, sender: &Sender) -> String {
    format!("{} {:?}\n", supervisor.started, sender.as_str())
}

/// The request and the servers of `supervisor`, if it is one, and works for `sender`.
fn record(folder: &Path, supervisor: &Process, sender: &Sender) -> Option<String> {
    let text = fs::read_to_string(folder.join(supervisor.pid.to_string())).ok()?;
    text.strip_prefix(&heading(supervisor, sender)).map(str::to_owned)
}

/// The sockets on this machine that could take a connection to the loopback address `to`.
pub(super) fn listeners(to: SocketAddr) -> io::Result<Vec<Server<'static>>> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const LISTENING: u32 = 1 << 10;
    /// The sizes of `nlmsghdr` and of `inet_diag_req_v2`, and offsets in `inet_diag_msg`.
    const HEADER: usize = 16;
    const REQUEST: usize = 56;
    const PORT_AT: usize = HEADER + 4;
    const ADDRESS_AT: usize = HEADER + 8;
    const COOKIE_AT: usize = HEADER + 44;
    fn bytes<const N: usize>(message: &[u8], at: usize) -> io::Result<[u8; N]> {
        let part = message.get(at..).and_then(<[u8]>::first_chunk);
        part.copied().ok_or(io::ErrorKind::InvalidData.into())
    }

    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    let kernel = rustix::net::socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?;
    let mut found = Vec::new();
    let mut buffer = vec![0; 32 << 10];
    for family in [libc::AF_INET, libc::AF_INET6] {
        let mut request = [
            &((HEADER + REQUEST) as u32).to_ne_bytes()[..],
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes(),
            &[0; 8],
            &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
            &LISTENING.to_ne_bytes(),
            &to.port().to_be_bytes(),
        ]
        .concat();
        request.resize(HEADER + REQUEST, 0);
        rustix::net::send(&kernel, &request, SendFlags::empty())?;
        'dump: loop {
            let (length, _) = rustix::net::recv(&kernel, &mut buffer[..], RecvFlags::empty())?;
            let mut rest = &buffer[..length];
            while !rest.is_empty() {
                if u16::from_ne_bytes(bytes(rest, 4)?) != SOCK_DIAG_BY_FAMILY {
                    match i32::from_ne_bytes(bytes(rest, HEADER)?) {
                        0 => break 'dump,
                        error => return Err(io::Error::from_raw_os_error(-error)),
                    }
                }
                let address = match family {
                    libc::AF_INET => IpAddr::from(bytes::<4>(rest, ADDRESS_AT)?),
                    _ => IpAddr::from(bytes::<16>(rest, ADDRESS_AT)?).to_canonical(),
                };
                let takes_any =
                    address.is_unspecified() && (to.is_ipv4() || address != Ipv4Addr::UNSPECIFIED);
                if u16::from_be_bytes(bytes(rest, PORT_AT)?) == to.port()
                    && (takes_any || address == to.ip())
                {
                    let half = |at| bytes(rest, at).map(|half| u64::from(u32::from_ne_bytes(half)));
                    found.push(Server::Tcp(half(COOKIE_AT)? | half(COOKIE_AT + 4)? << 32));
                }
                let length = u32::from_ne_bytes(bytes(rest, 0)?) as usize;
                rest = rest.get(length.next_multiple_of(4).max(HEADER)..).unwrap_or_default();
            }
        }
    }
    Ok(found)
}
