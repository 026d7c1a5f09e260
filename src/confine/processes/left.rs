//! What a command leaves running when it ends.
//!
//! The person's own programs may find such a server and give it work, as they do a compiler's. That
//! work is confined too, and must never hang on a card.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::approval::{ProcessId, RequestId, Sender};
use crate::confine::effect::Effect;
use crate::confine::network::clients_of;
use crate::confine::peers::{Record, Server};
use crate::confine::refusal::{Refusal, WayOut};
use crate::confine::supervisor::{Shared, Supervisor, spawn};
use crate::platform::{Process, inodes_open_in_descendants};
use crate::text::mask;
use crate::undo::processes::{Family, Stopped};

/// How often a held call's supervisor looks at who is connected to the command.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// A JVM's command line fills a screen.
const LINE_CHARACTERS_MAX: usize = 100;

/// A confined command that has ended, with the processes of it that have not.
#[derive(Debug, Serialize)]
pub(crate) struct LeftRunning {
    /// Whose command it was.
    pub sender: Sender,
    /// The command's request. One that passed has none.
    pub request_id: Option<RequestId>,
    /// The pid and the start of the masked command line of each process, parents first.
    pub processes: Vec<(u32, String)>,
    #[serde(skip)]
    supervisor: ProcessId,
}

impl LeftRunning {
    /// All of them, the oldest first. `folder` is that of the sender groups.
    pub(crate) fn all(folder: &Path) -> Vec<Self> {
        let describe = |id: ProcessId| {
            let words = Process::of(id.pid).ok()?.arguments().ok()?;
            let mut line = mask(&words.join(" ")).into_owned();
            if let Some((end, _)) = line.char_indices().nth(LINE_CHARACTERS_MAX) {
                line.replace_range(end.., "…");
            }
            Some((id.pid, line))
        };
        let left = |Record { supervisor, sender, command, .. }| {
            let living = Family::below(&[supervisor]).living().into_iter();
            let processes = living.filter(|id| *id != supervisor).filter_map(describe).collect();
            Self { sender, request_id: command, processes, supervisor }
        };
        let mut all: Vec<_> = Record::all(folder).filter(Record::has_ended).map(left).collect();
        all.retain(|left| !left.processes.is_empty());
        all.sort_by_key(|left| left.supervisor.started);
        all
    }

    /// Ends its processes.
    pub(crate) fn stop(&self) -> Stopped {
        Family::below(&[self.supervisor]).stop()
    }
}

impl Supervisor {
    /// Whether the command has ended, and a process that is not the sender's may be waiting for it.
    fn serves_outsider(&self) -> bool {
        self.peers.has_ended() && (self.has_outside_client() || self.keeps_outsider_from_lock())
    }

    fn has_outside_client(&self) -> bool {
        let is_own = |cookie| self.peers.is_own(&Server::Socket(cookie));
        let clients = clients_of(is_own).unwrap_or_default();
        !clients.is_empty() && !self.peers.has_made_all(&clients)
    }

    /// Whether an outsider waits to lock a file that the command has open.
    fn keeps_outsider_from_lock(&self) -> bool {
        let table = std::fs::read_to_string("/proc/locks").unwrap_or_default();
        let is_senders = |pid| Process::of(pid).is_ok_and(|it| self.peers.started(&it));
        let mut awaited = table.lines().filter_map(awaited_lock);
        awaited.any(|(pid, inode)| {
            !pid.is_some_and(is_senders)
                && inodes_open_in_descendants().is_some_and(|open| open.contains(&inode))
        })
    }
}

/// Who waits for a lock and on which inode, by a line of `/proc/locks`. Some locks name no process.
fn awaited_lock(line: &str) -> Option<(Option<u32>, u64)> {
    let mut fields = line.split_once("->")?.1.split_whitespace().skip(3);
    let pid = fields.next()?.parse().ok();
    Some((pid, fields.next()?.rsplit(':').next()?.parse().ok()?))
}

impl Shared {
    /// For as long as a person is asked about `effect`, fails the calls that wait for that whenever
    /// an outsider may be waiting for them. The card stays, so that a later try can succeed.
    pub(in crate::confine) fn keep_outsiders_from_waiting(self: &Arc<Self>, effect: &Effect) {
        let (shared, effect) = (self.clone(), effect.clone());
        let watch = move || {
            let mut served_before = false;
            loop {
                let mut supervisor = shared.lock();
                supervisor.not_waited_for.remove(&effect);
                if !supervisor.is_asking_about(&effect) {
                    return;
                }
                // A connection of the sender's is on record only just after it is made.
                let serves = supervisor.serves_outsider();
                if std::mem::replace(&mut served_before, serves) && serves {
                    let why = "it needs a card, and a program of the person's was waiting";
                    supervisor.note(Refusal::of_effect(effect.clone(), why, WayOut::Card));
                    supervisor.not_waited_for.insert(effect.clone());
                    shared.resume(supervisor, &effect);
                } else {
                    drop(supervisor);
                }
                std::thread::sleep(LOOK_INTERVAL);
            }
        };
        // With no thread to spare, the calls wait as any others do.
        let _ = spawn(watch);
    }
}
