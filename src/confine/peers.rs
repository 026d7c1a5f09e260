//! What one sender's confined commands share: their processes and their servers.
//!
//! Each supervisor keeps a [`Record`] among myclaw's own files, where no command can write. A second
//! file beside it has the inodes of the sockets by which the command has called this machine.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::effect::Effect;
use super::refusal::{Refusal, WayOut};
use crate::approval::{ProcessId, RequestId, Sender};
use crate::platform::Process;

pub(super) use super::network::listeners;

/// The list of a command's calls starts anew at this size.
const CALLS_BYTES_MAX: u64 = 1 << 20;

/// A socket that a confined command listens on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// The command's request. One that passed has none.
    pub command: Option<RequestId>,
    /// Whether it can reach the others. They can reach it either way.
    pub reaches_others: bool,
}

impl SenderGroup {
    /// Whether another command that this one can reach has a server, or has left a process running.
    pub(super) fn has_servers(&self) -> bool {
        let is_server = |entry| matches!(entry, Entry::Serves(_) | Entry::Ended);
        let serves =
            |record: Record| record.sender == self.sender && record.entries().any(is_server);
        self.reaches_others && Record::all(&self.folder).any(serves)
    }
}

/// Which of the sender's commands has started a server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Starter {
    This,
    Other(RequestId),
}

/// A line of a record after its first.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Entry {
    Serves(Server),
    /// The command has ended, and has left processes running.
    Ended,
    /// One of those was refused something.
    Refused(Refusal),
    /// A call of the command has begun to wait for a card.
    Waits(Effect),
    /// That card has its answer.
    Answered(Effect),
}

/// What a running supervisor has written down, in a file that has its pid for a name.
pub(super) struct Record {
    pub supervisor: ProcessId,
    pub sender: Sender,
    pub command: Option<RequestId>,
    /// A line for each [`Entry`].
    lines: String,
}

impl Record {
    fn of(folder: &Path, supervisor: &Process) -> Option<Self> {
        let text = fs::read_to_string(folder.join(supervisor.pid.to_string())).ok()?;
        let (heading, lines) = text.split_once('\n')?;
        let (started, sender, command): (u64, _, _) = serde_json::from_str(heading).ok()?;
        let lines = lines.to_owned();
        (started == supervisor.started).then(|| Self {
            supervisor: supervisor.id(),
            sender,
            command,
            lines,
        })
    }

    /// Those in `folder`. It clears away the files of supervisors that were killed.
    pub(super) fn all(folder: &Path) -> impl Iterator<Item = Self> {
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(move |file| {
            let pid = file.file_name().to_str()?.parse().ok()?;
            let supervisor = Process::of(pid);
            if supervisor.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound) {
                remove_files(folder, pid);
            }
            Self::of(folder, &supervisor.ok()?)
        })
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has(&Entry::Ended)
    }

    fn has(&self, entry: &Entry) -> bool {
        let wanted = line_of(entry);
        self.lines.split_inclusive('\n').any(|line| line == wanted)
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        self.lines.lines().filter_map(|line| serde_json::from_str(line).ok())
    }
}

fn line_of(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it is plain data") + "\n"
}

fn calls_file(folder: &Path, supervisor: u32) -> PathBuf {
    folder.join(format!("{supervisor}.calls"))
}

fn remove_files(folder: &Path, supervisor: u32) {
    let _ = fs::remove_file(calls_file(folder, supervisor));
    let _ = fs::remove_file(folder.join(supervisor.to_string()));
}

#[derive(Default)]
pub(super) struct Peers {
    group: Option<(SenderGroup, File)>,
    own: HashSet<Server>,
    calls: Option<File>,
    has_ended: bool,
    /// The other commands whose servers this one has called.
    pub called: HashSet<RequestId>,
    /// While the file of a socket is held, no other file gets its inode.
    pub pinned: Vec<OwnedFd>,
    pub has_made_ipc: bool,
}

impl Peers {
    pub(super) fn join(group: SenderGroup) -> io::Result<Self> {
        let own = Process::of(std::process::id())?;
        let path = group.folder.join(own.pid.to_string());
        let mut file = File::create(&path)
            .or_else(|_| fs::create_dir_all(&group.folder).and_then(|()| File::create(&path)))?;
        file.write_all(line_of(&(own.started, &group.sender, group.command)).as_bytes())?;
        Ok(Self { group: Some((group, file)), ..Self::default() })
    }

    pub(super) fn leave(&mut self) {
        if let Some((group, _)) = self.group.take() {
            remove_files(&group.folder, std::process::id());
        }
    }

    pub(super) fn group(&self) -> Option<&SenderGroup> {
        self.group.as_ref().map(|(group, _)| group).filter(|group| group.reaches_others)
    }

    /// If the line cannot be written, other commands take this one for an outsider, which is safe.
    fn write(&mut self, entry: &Entry) {
        if let Some((_, file)) = &mut self.group {
            let _ = file.write_all(line_of(entry).as_bytes());
        }
    }

    /// The records of the sender's commands, this one's included.
    fn records(&self) -> impl Iterator<Item = Record> {
        self.group().into_iter().flat_map(|group| {
            Record::all(&group.folder).filter(|record| record.sender == group.sender)
        })
    }

    pub(super) fn add(&mut self, server: Server) {
        if self.own.insert(server) {
            self.write(&Entry::Serves(server));
        }
    }

    pub(super) fn is_own(&self, server: &Server) -> bool {
        self.own.contains(server)
    }

    /// It is `None` unless one of the sender's commands listens on `server`.
    pub(super) fn starter_of(&self, server: &Server) -> Option<Starter> {
        if self.is_own(server) {
            return Some(Starter::This);
        }
        let record = self.records().find(|record| record.has(&Entry::Serves(*server)))?;
        record.command.map(Starter::Other)
    }

    /// Whether `process` is part of one of the sender's commands.
    pub(super) fn started(&self, process: &Process) -> bool {
        let Some(group) = self.group() else { return false };
        let ancestors = process.clone().lineage().skip(1);
        let mut records = ancestors.filter_map(|ancestor| Record::of(&group.folder, &ancestor));
        records.any(|record| record.sender == group.sender)
    }

    /// Records a socket by which the command calls a server on this machine.
    pub(super) fn add_call(&mut self, socket: impl AsFd) {
        let Some((group, _)) = &self.group else { return };
        let write = |calls: &mut Option<File>| {
            let file = match calls {
                Some(file) => file,
                None => calls.insert(File::create(calls_file(&group.folder, std::process::id()))?),
            };
            if file.stream_position()? >= CALLS_BYTES_MAX {
                file.rewind()?;
            }
            file.write_all(&(rustix::fs::fstat(socket)?.st_ino as u32).to_ne_bytes())
        };
        // Without the record, the server takes the command for an outsider.
        let _ = write(&mut self.calls);
    }

    /// Whether the sockets with these inodes are all the sender's. Once all its commands have ended,
    /// a server of its own that calls another may be doing so for the person, and does not count.
    pub(super) fn has_made_all(&self, sockets: &[u32]) -> bool {
        let is_at_work = || self.records().any(|record| !record.has_ended());
        let Some(group) = self.group().filter(|_| is_at_work()) else { return false };
        let mut others: HashSet<_> = sockets.iter().map(|inode| inode.to_ne_bytes()).collect();
        for record in self.records() {
            let calls = fs::read(calls_file(&group.folder, record.supervisor.pid));
            for inode in calls.unwrap_or_default().as_chunks().0 {
                others.remove(inode);
            }
        }
        others.is_empty()
    }

    /// Records that the command has ended, and has left processes running.
    pub(super) fn note_end(&mut self) {
        self.has_ended = true;
        self.write(&Entry::Ended);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Keeps a refusal that comes too late for the command's own output.
    pub(super) fn note_refusal(&mut self, refusal: &Refusal) {
        if self.has_ended {
            self.write(&Entry::Refused(refusal.clone()));
        }
    }

    /// Records that a call waits for the card on `effect`.
    pub(super) fn note_wait(&mut self, effect: &Effect) {
        self.write(&Entry::Waits(effect.clone()));
    }

    /// Records that the card on `effect` has its answer.
    pub(super) fn note_answer(&mut self, effect: &Effect) {
        self.write(&Entry::Answered(effect.clone()));
    }

    /// What the commands whose servers this one has called were refused, or still wait for.
    pub(super) fn servers_refusals(&self) -> Vec<Refusal> {
        if self.called.is_empty() {
            return Vec::new();
        }
        let is_called =
            |record: &Record| record.command.is_some_and(|it| self.called.contains(&it));
        let (mut refusals, mut awaited) = (Vec::new(), Vec::new());
        for record in self.records().filter(is_called) {
            record.entries().for_each(|entry| match entry {
                Entry::Refused(refusal) => refusals.push(refusal),
                Entry::Waits(effect) => awaited.push(effect),
                Entry::Answered(effect) => awaited.retain(|it| *it != effect),
                Entry::Serves(_) | Entry::Ended => {}
            });
        }
        let waits = |effect| Refusal::of_effect(effect, "its card has no answer yet", WayOut::Card);
        refusals.into_iter().chain(awaited.into_iter().map(waits)).collect()
    }
}
