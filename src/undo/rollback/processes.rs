//! Stopping a command together with everything that it started.
//!
//! The command shares its process group with the rest of the caller's job, as it would without
//! myclaw. So its processes are told by descent, which also finds those that left the group, and by
//! a mark that they inherit, which finds them when all their ancestors have been killed.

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
#[derive(Debug, Clone, Default)]
pub struct Family {
    /// It keeps hold of those that lose their parent.
    known: BTreeSet<ProcessId>,
    /// The first process, which is a confined command's supervisor.
    root: Option<ProcessId>,
    /// The process that started the command, marked it, and adopts its orphans.
    executor: Option<ProcessId>,
}

impl Family {
    /// `root`, what `executor` has adopted from it or has marked, and the descendants of those.
    pub fn of(executor: ProcessId, root: ProcessId) -> Self {
        Self::below(&[root]).started_by(Some(executor))
    }

    /// These processes, the eldest first, and their descendants.
    pub fn below(processes: &[ProcessId]) -> Self {
        let known = processes.iter().copied().collect();
        Self { known, root: processes.first().copied(), executor: None }
    }

    /// Adds the processes that `executor` has adopted or marked.
    pub(crate) fn started_by(self, executor: Option<ProcessId>) -> Self {
        Self { executor, ..self }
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
                    // A supervisor closes its journal and ends once the others have.
                    let is_early = killed_at.get_or_insert_with(Instant::now).elapsed() < GRACE / 2;
                    let due = living.into_iter().filter(|id| !is_early || Some(*id) != self.root);
                    due.for_each(|id| signal(id, Signal::SIGKILL));
                }
                Some(_) => {}
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Those that are running, parents first. The caller, which the command may have started, is
    /// never among them.
    pub fn living(&mut self) -> Vec<ProcessId> {
        self.living_among(&Vec::from_iter(Process::all().into_iter().flatten()))
    }

    /// Those of `all` that are its running processes.
    pub(crate) fn living_among(&mut self, all: &[Process]) -> Vec<ProcessId> {
        let adopting = self.executor.filter(|id| all.iter().any(|process| process.id() == *id));
        let others = || all.iter().filter(|process| process.pid != std::process::id());
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        others().for_each(|process| children.entry(process.parent).or_default().push(process));
        // A child that is older than the command is one that the executor was started with.
        let is_adopted = |process: &Process| {
            adopting.zip(self.root).is_some_and(|(executor, root)| {
                process.parent == executor.pid
                    && (process.started, process.pid) >= (root.started, root.pid)
            })
        };
        let is_marked = |process: &Process| {
            self.executor.is_some_and(|executor| {
                process.id() != executor
                    && process.started >= executor.started
                    && process.mark() == Some(mark_of(executor))
            })
        };
        let mut found: Vec<_> = others()
            .filter(|other| {
                self.known.contains(&other.id()) || is_adopted(other) || is_marked(other)
            })
            .collect();
        found.sort_by_key(|process| (process.started, process.pid));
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

/// Calls `start`, and marks the processes that it starts as the command of `executor`, which is
/// this process.
pub fn marking<T>(executor: ProcessId, start: impl FnOnce() -> T) -> T {
    Process::marking(mark_of(executor), start)
}

/// A number that no other executor has in this boot. A pid has at most 22 bits.
fn mark_of(executor: ProcessId) -> u64 {
    1 << 62 | executor.started << 22 | u64::from(executor.pid)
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
