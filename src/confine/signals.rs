//! Signals that the command sends. They reach its own processes, and those that the same sender's
//! other confined commands started.

use rustix::io::Errno;

use super::caller::{Caller, Reply, checked};
use super::refusal::{Refusal, WayOut};
use super::supervisor::{Handled, Supervisor};
use crate::platform::Process;

const OUTSIDER: &str = "no confined command of this sender started it";

/// Whether a process lies below this one. No part of a command can get out from below its supervisor.
pub(super) fn is_descendant(process: &Process) -> bool {
    process.clone().lineage().skip(1).any(|ancestor| ancestor.pid == std::process::id())
}

/// Lets a call go on if the thread that it acts on is the command's.
pub(super) fn affect(thread: i32) -> Handled {
    match u32::try_from(thread).map(Process::of) {
        Ok(Ok(process)) if is_descendant(&process) => Ok(Reply::Proceed),
        Ok(Ok(_)) => Err(Errno::PERM.into()),
        Ok(Err(_)) => Err(Errno::SRCH.into()),
        Err(_) => Err(Errno::INVAL.into()),
    }
}

impl Supervisor {
    /// Landlock lets a command trace only its own processes. This says why it cannot trace another.
    pub(super) fn trace(&mut self, thread: i32) -> Handled {
        let process = u32::try_from(thread).ok().and_then(|pid| Process::of(pid).ok());
        if let Some(other) = process.filter(|process| !is_descendant(process)) {
            let action = format!("trace process {thread}");
            self.note(if self.peers.started(&other) {
                let why = "an earlier command started it, and the kernel keeps commands apart";
                let advice = "Start the process and its debugger in one command.".to_owned();
                Refusal::of_action(action, why, WayOut::Advice(advice))
            } else {
                Refusal::of_action(action, OUTSIDER, WayOut::Unconfined)
            });
        }
        Ok(Reply::Proceed)
    }

    pub(super) fn kill(&mut self, caller: &Caller, receiver: i32, signal: i32) -> Handled {
        let named: Vec<_> = match receiver {
            1.. => Process::of(receiver.unsigned_abs()).into_iter().collect(),
            _ => {
                let own = Process::of(caller.process()?.unsigned_abs()).map_err(|_| Errno::SRCH)?;
                let is_named = |process: &Process| match receiver {
                    0 => process.group == own.group,
                    -1 => process.pid != own.pid,
                    _ => process.group == receiver.unsigned_abs(),
                };
                Process::all().into_iter().flatten().filter(is_named).collect()
            }
        };
        if named.is_empty() {
            return Err(Errno::SRCH.into());
        }
        let (own, others): (Vec<_>, Vec<_>) = named.into_iter().partition(is_descendant);
        let shared: Vec<_> = others.iter().filter(|other| self.peers.started(other)).collect();
        if own.is_empty() && shared.is_empty() {
            // Signal 0 only asks whether a process is there, and EPERM says that it is.
            if signal != 0 {
                let action = format!("signal process {receiver}");
                self.note(Refusal::of_action(action, OUTSIDER, WayOut::Unconfined));
            }
            return Err(Errno::PERM.into());
        }
        if signal != 0 {
            self.shared().waiters.expect_signal();
        }
        // The kernel then names the real sender, and misses no process that is just starting.
        if shared.is_empty() && (self.scopes_signals || receiver > 0) {
            return Ok(Reply::Proceed);
        }
        // SAFETY: this passes only numbers.
        let send = |process: &Process| checked(unsafe { libc::kill(process.pid as i32, signal) });
        let sent = own.iter().chain(shared).map(send).fold(Err(Errno::SRCH), Result::or);
        Ok(sent.map(|_| Reply::Done)?)
    }
}
