//! Stopping a command together with everything that it started.
//!
//! The command shares its process group with the rest of the caller's job, as it would without
//! myclaw. So its processes are told by descent, which also finds those that left the group.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::approval::ProcessId;
use crate::platform::Process;

/// How long a process has to end after TERM, and then again after KILL.
const GRACE: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// What came of stopping a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Stopped {
    /// Nothing of it was running.
    Nothing,
    /// All of it has ended.
    All,
    /// This process of it could not be ended.
    Not(u32),
}

/// Ends `command`, its descendants, and those that `supervisor` has adopted: TERM, and then KILL.
/// The process `spared` and its descendants are left alone.
pub fn stop(supervisor: ProcessId, command: ProcessId, spared: Option<u32>) -> Stopped {
    let began = Instant::now();
    let mut known = BTreeSet::from([command]);
    let mut warned = BTreeSet::new();
    loop {
        let living = family(&mut known, supervisor, command, spared);
        let Some(first) = living.first() else {
            return if warned.is_empty() { Stopped::Nothing } else { Stopped::All };
        };
        if began.elapsed() > 2 * GRACE && living.iter().any(|id| warned.contains(id)) {
            return Stopped::Not(first.pid);
        }
        let is_late = began.elapsed() > GRACE;
        // What a process starts in order to clean up after TERM has the rest of the grace too.
        let is_first = warned.is_empty();
        for id in living {
            if is_late {
                signal(id, Signal::SIGKILL);
                warned.insert(id);
            } else if is_first {
                signal(id, Signal::SIGTERM);
                signal(id, Signal::SIGCONT);
                warned.insert(id);
            }
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Sends a signal, unless the pid has passed to another process.
pub fn signal(id: ProcessId, signal: Signal) {
    if Process::of(id.pid).is_ok_and(|process| process.id == id) {
        let _ = kill(Pid::from_raw(id.pid as i32), signal);
    }
}

/// The command's living processes, parents first. `known` keeps hold of those that lose a parent.
fn family(
    known: &mut BTreeSet<ProcessId>,
    supervisor: ProcessId,
    command: ProcessId,
    spared: Option<u32>,
) -> Vec<ProcessId> {
    let all: Vec<_> =
        Process::all().into_iter().flatten().filter(|it| Some(it.id.pid) != spared).collect();
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    all.iter().for_each(|process| children.entry(process.parent).or_default().push(process));
    let is_supervised = all.iter().any(|process| process.id == supervisor);
    // A child that is older than the command is one that the supervisor was started with.
    let is_adopted = |process: &Process| {
        is_supervised
            && process.parent == supervisor.pid
            && (process.id.started, process.id.pid) >= (command.started, command.pid)
    };
    let mut found: Vec<_> =
        all.iter().filter(|it| known.contains(&it.id) || is_adopted(it)).collect();
    known.extend(found.iter().map(|process| process.id));
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        let own = children.remove(&parent.id.pid).unwrap_or_default();
        found.extend(own.into_iter().filter(|child| known.insert(child.id)));
        next += 1;
    }
    found.iter().filter(|process| !process.is_zombie).map(|process| process.id).collect()
}
