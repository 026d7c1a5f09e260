//! What one sender's confined commands share: their processes and their servers.
//!
//! Each supervisor keeps a file among myclaw's own, where no command can write. Its name is the
//! supervisor's pid, its first line says when that started and for whom, its second gives the
//! command's request, and each other line names a socket that the command listens on.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use crate::approval::{RequestId, Sender};
use crate::platform::Process;

pub(super) use super::network::listeners;

/// A socket that a confined command listens on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Server {
    /// By the number that the kernel gives no other socket.
    Socket(u64),
    /// By the device and inode of its file.
    Named((u64, u64)),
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

    pub(super) fn add(&mut self, server: Server) {
        let line = format!("{server:?}");
        if let Some((_, file)) = self.group.as_mut().filter(|_| !self.own.contains(&line)) {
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
