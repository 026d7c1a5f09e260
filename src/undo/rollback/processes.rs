//! Stopping a command together with everything that it started.
//!
//! The command shares its process group with the rest of the caller's job, as it would without
//! myclaw. So its processes are told by descent, which also finds those that left the group.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use crate::approval::ProcessId;
use crate::platform::Process;
use crate::platform::signals::{self, Signal};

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

/// The processes of one command.
#[derive(Debug, Clone)]
pub struct Family {
    /// It keeps hold of those that lose their parent.
    known: BTreeSet<ProcessId>,
    /// The process that adopts the command's orphans, and the command.
    supervised: Option<(ProcessId, ProcessId)>,
}

impl Family {
    /// `command`, what `supervisor` has adopted from it, and the descendants of those.
    pub fn of(supervisor: ProcessId, command: ProcessId) -> Self {
        Self { known: BTreeSet::from([command]), supervised: Some((supervisor, command)) }
    }

    /// These processes and their descendants.
    pub fn below(processes: &[ProcessId]) -> Self {
        Self { known: processes.iter().copied().collect(), supervised: None }
    }

    /// Ends them all: TERM, and then KILL.
    pub fn stop(mut self) -> Stopped {
        let began = Instant::now();
        let warned = self.living();
        for id in &warned {
            signal(*id, Signal::SIGTERM);
            signal(*id, Signal::SIGCONT);
        }
        // What a process starts in order to clean up after TERM has the rest of the grace too.
        let mut killed_at = None;
        loop {
            let living = self.living();
            match living.first() {
                None if warned.is_empty() => return Stopped::Nothing,
                None => return Stopped::All,
                Some(id) if killed_at.is_some_and(|at: Instant| at.elapsed() > GRACE) => {
                    return Stopped::Not(id.pid);
                }
                Some(_) if began.elapsed() > GRACE => {
                    living.into_iter().for_each(|id| signal(id, Signal::SIGKILL));
                    killed_at.get_or_insert_with(Instant::now);
                }
                Some(_) => {}
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Those that are running, parents first. The caller, which the command may have started, is
    /// never among them.
    pub fn living(&mut self) -> Vec<ProcessId> {
        let all: Vec<_> = Process::all().into_iter().flatten().collect();
        let supervised = self
            .supervised
            .filter(|(supervisor, _)| all.iter().any(|process| process.id() == *supervisor));
        let others = || all.iter().filter(|process| process.pid != std::process::id());
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        others().for_each(|process| children.entry(process.parent).or_default().push(process));
        // A child that is older than the command is one that the supervisor was started with.
        let is_adopted = |process: &Process| {
            supervised.is_some_and(|(supervisor, command)| {
                process.parent == supervisor.pid
                    && (process.started, process.pid) >= (command.started, command.pid)
            })
        };
        let mut found: Vec<_> = others()
            .filter(|other| self.known.contains(&other.id()) || is_adopted(other))
            .collect();
        self.known.extend(found.iter().map(|process| process.id()));
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            let own = children.remove(&parent.pid).unwrap_or_default();
            found.extend(own.into_iter().filter(|child| self.known.insert(child.id())));
            next += 1;
        }
        found.iter().filter(|process| !process.is_zombie).map(|process| process.id()).collect()
    }
}

/// Whether this very process still runs, and not another that has got its pid.
pub fn is_running(id: ProcessId) -> bool {
    Process::of(id.pid).is_ok_and(|process| process.id() == id && !process.is_zombie)
}

/// Sends a signal to a process, if it still runs.
pub fn signal(id: ProcessId, signal: Signal) {
    if is_running(id) {
        signals::send(id.pid, signal);
    }
}
