//! Signals that the command sends. They reach its own processes, and those that the same sender's
//! other confined commands started.

use std::os::fd::AsFd;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::call::ProcessCall;
use super::caller::{Caller, Facts, Reply, checked};
use super::refusal::{Refusal, WayOut};
use super::supervisor::{Handled, Supervisor};
use crate::platform::signals::Signal;
use crate::platform::{self, Process};

const OUTSIDER: &str = "no confined command of this sender started it";
/// A process that is stopped does not end until it goes on.
const END_WAIT_MAX: Duration = Duration::from_millis(100);

/// Whether a process lies below this one. No part of a command can get out from below its supervisor.
pub(super) fn is_descendant(process: &Process) -> bool {
    process.clone().lineage().skip(1).any(|ancestor| ancestor.pid == std::process::id())
}

/// Whether a signal ends a process at once, so that it cannot learn who sent it.
fn is_fatal(process: &Process, signal: i32) -> bool {
    let is_unheeded = |status: Facts| {
        let masks = ["SigBlk:", "SigIgn:", "SigCgt:"].map(|label| status.number(label, 16));
        masks.iter().all(|mask| mask.is_ok_and(|mask| mask >> (signal - 1) & 1 == 0))
    };
    matches!(signal, libc::SIGTERM | libc::SIGKILL | libc::SIGINT | libc::SIGHUP)
        && Facts::at(format!("/proc/{}/status", process.pid)).is_ok_and(is_unheeded)
}

/// Signals the caller's child, and waits for its end. The `SIGCHLD` would otherwise cut short the
/// caller's next trapped call, which in `kill $pids` comes right after.
fn end_child(child: &Process, signal: i32) -> Handled {
    let pid = Pid::from_raw(child.pid.cast_signed()).ok_or(Errno::SRCH)?;
    let handle = pidfd_open(pid, PidfdFlags::empty());
    // SAFETY: this passes only numbers.
    checked(unsafe { libc::kill(pid.as_raw_pid(), signal) })?;
    let _ = handle.map(|handle| platform::readable([handle.as_fd()], Some(END_WAIT_MAX)));
    Ok(Reply::Done)
}

impl Supervisor {
    pub(super) fn act_on_process(&mut self, caller: &Caller, call: ProcessCall) -> Handled {
        match call {
            ProcessCall::Kill { receiver, signal } => {
                self.kill(caller, receiver, signal, self.scopes_signals || receiver > 0)
            }
            // The descriptor could stand for another process by the time that the kernel reads it.
            ProcessCall::KillByHandle { handle, signal, flags } => {
                match caller.process_at(handle) {
                    Ok(receiver @ 1..) if flags == 0 => {
                        self.kill(caller, receiver, signal, self.scopes_signals)
                    }
                    _ if self.scopes_signals => Ok(Reply::Proceed),
                    receiver => Err(receiver.err().unwrap_or(Errno::INVAL).into()),
                }
            }
            ProcessCall::Affect(thread) => self.affect(thread),
            ProcessCall::Trace(thread) => self.trace(thread),
            ProcessCall::Look(syscall) => self.look_at_link(caller, syscall),
            ProcessCall::Ipc(syscall) => self.use_ipc(caller, syscall),
            ProcessCall::Foreign => {
                let why = "the supervisor knows only this machine's own 64-bit calls";
                self.note(Refusal::of_action("run a 32-bit program", why, WayOut::Unconfined));
                platform::signals::send(caller.process()?.unsigned_abs(), Signal::SIGKILL);
                Err(Errno::NOSYS.into())
            }
        }
    }

    /// Lets a call go on if the thread that it acts on is the sender's.
    pub(super) fn affect(&mut self, thread: i32) -> Handled {
        match u32::try_from(thread).map(Process::of) {
            Ok(Ok(it)) if is_descendant(&it) || self.peers.started(&it) => Ok(Reply::Proceed),
            Ok(Ok(_)) => {
                let action = format!("act on process {thread}");
                self.note(Refusal::of_action(action, OUTSIDER, WayOut::Unconfined));
                Err(Errno::PERM.into())
            }
            Ok(Err(_)) => Err(Errno::SRCH.into()),
            Err(_) => Err(Errno::INVAL.into()),
        }
    }

    /// Landlock lets a command trace only its own processes. This says why it cannot trace another.
    fn trace(&mut self, thread: i32) -> Handled {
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

    /// `can_proceed` says whether the kernel would keep to the receivers that are checked here.
    fn kill(&mut self, caller: &Caller, receiver: i32, signal: i32, can_proceed: bool) -> Handled {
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
        // Signal 0 only asks whether a process is there. PostgreSQL would take a refusal to mean
        // that the person's own server is gone, and start a second one on the same files.
        let is_shared = |other: &&Process| signal == 0 || self.peers.started(other);
        let shared: Vec<_> = others.iter().filter(is_shared).collect();
        if own.is_empty() && shared.is_empty() {
            let action = format!("signal process {receiver}");
            self.note(Refusal::of_action(action, OUTSIDER, WayOut::Unconfined));
            return Err(Errno::PERM.into());
        }
        if signal != 0 {
            self.shared().waiters.expect_signal();
        }
        if let [child] = &own[..]
            && receiver > 0
            && child.parent == caller.process()?.unsigned_abs()
            && is_fatal(child, signal)
        {
            return end_child(child, signal);
        }
        // The kernel then names the real sender, and misses no process that is just starting.
        if shared.is_empty() && can_proceed {
            return Ok(Reply::Proceed);
        }
        // SAFETY: this passes only numbers.
        let send = |process: &Process| checked(unsafe { libc::kill(process.pid as i32, signal) });
        let sent = own.iter().chain(shared).map(send).fold(Err(Errno::SRCH), Result::or);
        Ok(sent.map(|_| Reply::Done)?)
    }
}
