//! Starting a confined command, and the life of its supervisor's process.
//!
//! The supervisor is a process between the caller and the command. It stays for as long as any
//! descendant of the command does, so the caller can exit with the command's status at once.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::ForkResult;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{WaitOptions, wait};

use super::bounds::Bounds;
use super::caller::Listener;
use super::effect::Authority;
use super::errand::Errands;
use super::executable::Executable;
use super::filter::{Filter, Landlocked, Traps};
use super::news::{News, Receiver, Reporter};
use super::peers::{Peers, SenderGroup};
use super::probe::Support;
use super::processes::Onlooker;
use super::restrict;
use super::spawn::{Restraints, spawn};
use super::supervisor::{Parts, Shared};
use super::workers::Workers;
use crate::platform::{self, Process};
use crate::undo::JournalPlan;

/// How a command is to be confined.
pub(crate) struct Plan {
    /// What the kernel offers.
    pub support: Support,
    /// How far the command can go.
    pub bounds: Bounds,
    /// Where its changes are saved. Without one, each change is held.
    pub journal: Option<JournalPlan>,
    /// Whom it shares servers and processes with.
    pub group: SenderGroup,
    /// Who is asked about what is held.
    pub authority: Box<dyn Authority>,
    /// What myclaw does for the command, outside.
    pub errands: Errands,
}

/// A confined command, as the process that started it sees it. If this is dropped while the command
/// runs, the supervisor kills all of it.
#[derive(Debug)]
pub(crate) struct Confined {
    /// A child of this process, and an ancestor of all the command's.
    pub supervisor: u32,
    /// The command's own process.
    pub command: u32,
    news: Receiver,
}

impl AsFd for Confined {
    /// It has something to read when there is news.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.news.as_fd()
    }
}

impl Confined {
    /// Starts `command`. This process must have no other thread.
    pub(crate) fn start(command: Executable, plan: Plan) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        // The supervisor keeps this mask: a signal for the job is not meant for it.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: with no other thread, the child is a whole copy, and can do all that this can.
        let supervisor = match unsafe { nix::unistd::fork() } {
            Ok(ForkResult::Child) => {
                let work = std::panic::AssertUnwindSafe(|| supervise(command, plan, theirs, mask));
                let failed = std::panic::catch_unwind(work).is_err();
                // SAFETY: what the caller has buffered or open is not this process's to finish.
                unsafe { libc::_exit(failed.into()) }
            }
            Ok(ForkResult::Parent { child }) => Ok(child.as_raw().unsigned_abs()),
            Err(errno) => Err(errno),
        };
        mask.thread_set_mask()?;
        drop(theirs);
        let (supervisor, mut news) = (supervisor?, Receiver::new(ours));
        loop {
            match news.receive() {
                None => drop(platform::readable([news.as_fd()], None)?),
                Some(News::Started(command)) => return Ok(Self { supervisor, command, news }),
                Some(News::Failed { errno: Some(errno), .. }) => {
                    return Err(io::Error::from_raw_os_error(errno));
                }
                Some(News::Failed { cause, .. }) => return Err(io::Error::other(cause)),
                Some(_) => return Err(io::Error::other("its supervisor ended at once")),
            }
        }
    }

    /// The next news, if any has come. There is none after [`News::Ended`] or [`News::Lost`].
    pub(crate) fn news(&mut self) -> Option<News> {
        self.news.receive()
    }
}

fn supervise(command: Executable, plan: Plan, caller: UnixStream, mask: SigSet) {
    match launch(command, plan, &caller, mask) {
        Ok((shared, listener, pid)) => serve(&shared, &listener, pid, &caller),
        Err(error) => Reporter(Mutex::new(caller))
            .send(&News::Failed { errno: error.raw_os_error(), cause: error.to_string() }),
    }
}

fn launch(
    command: Executable,
    plan: Plan,
    caller: &UnixStream,
    mask: SigSet,
) -> io::Result<(Arc<Shared>, Listener, u32)> {
    let Plan { support, bounds, journal, group, authority, errands } = plan;
    let inherited = restrict::withhold_descriptors()?;
    platform::adopt_orphans()?;
    let onlooker = (bounds.extra_reach.finds_processes || group.has_servers())
        .then(Onlooker::start)
        .transpose()?;
    restrict::supervisor()?;
    let scopes_signals = support.scopes_signals();
    let landlocked = Landlocked { reads: bounds.search_skips().is_some(), signals: scopes_signals };
    let traps = Traps { sockets: !support.borrows_sockets(), links: onlooker.is_some() };
    let filter = Filter::new(landlocked, traps);
    let scratch = super::scratch::prepare(&bounds.policy, &bounds.project)?;
    // The lock lasts as long as this process.
    std::mem::forget(scratch.in_use);
    let mut environment = super::environment::variables(&bounds);
    environment.extend(errands.variables(&bounds));
    environment.extend(scratch.variables);
    let restraints = Restraints {
        rules: restrict::command_rules(&bounds)?,
        filter: filter.compile(),
        environment,
        mask,
    };
    let reporter = Reporter(Mutex::new(caller.try_clone()?));
    let parts = Parts { bounds, journal, scopes_signals, filter, authority, errands, reporter };
    let shared = Shared::new(parts)?;
    shared.lock().onlooker = onlooker;
    shared.lock().save_standard_streams()?;
    shared.lock().terminal.lend_standard_streams()?;
    let (pid, listener) = spawn(command, restraints)?;
    shared.reporter.send(&News::Started(pid));
    let withheld = super::environment::withheld(&shared.lock().bounds);
    withheld.into_iter().for_each(|refusal| drop(shared.lock().note(refusal)));
    // Without the file, the sender's other commands cannot reach this one, which is safe.
    shared.lock().peers = Peers::join(group).unwrap_or_default();

    // From here on it keeps no terminal, pipe or job waiting.
    let _ = rustix::process::setsid();
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    let kept = [caller.as_raw_fd(), shared.errands.descriptor()];
    for number in (0..3).chain(inherited).filter(|number| !kept.contains(number)) {
        // SAFETY: the number stays open, so whatever owned it in the caller finds nothing amiss.
        unsafe { libc::dup2(null.as_raw_fd(), number) };
    }
    Ok((shared, Listener::new(listener), pid))
}

/// Answers calls and collects children until the last has ended.
fn serve(shared: &Arc<Shared>, listener: &Listener, command: u32, caller: &UnixStream) {
    let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
    let children = SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), flags)
        .expect("the descriptors that the launch needed are free again");
    let mut status = None;
    // Whether the caller is still to be told of the end.
    let mut is_awaited = true;
    let mut has_callers = true;
    let mut workers = Workers::new(shared, listener);
    loop {
        let watched = [(children.as_fd(), true), (listener.as_fd(), has_callers)];
        let watched = watched.into_iter().chain([(caller.as_fd(), is_awaited)]);
        let mut files: Vec<_> = watched
            .map(|(file, is_wanted)| if is_wanted { file } else { children.as_fd() })
            .map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN))
            .collect();
        let _ = poll(&mut files, None);
        let [has_child, has_call, has_left] = [0, 1, 2].map(|index| files[index].revents());
        if has_callers && has_call.contains(PollFlags::IN) {
            workers.serve_next();
        }
        has_callers &= !has_call.contains(PollFlags::HUP);
        if is_awaited && !has_left.is_empty() {
            is_awaited = false;
            kill_descendants(0);
            shared.abandon_review();
        }
        if has_child.is_empty() {
            continue;
        }
        let _ = children.read_signal();
        let lingers = loop {
            match wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(Some((pid, news))) if pid.as_raw_pid().unsigned_abs() == command => {
                    match news.stopping_signal() {
                        Some(signal) => shared.reporter.send(&News::Suspended(signal)),
                        None => status = status.or(Some(news.as_raw())),
                    }
                }
                Ok(Some(_)) => {}
                Ok(None) => break true,
                Err(_) => break false,
            }
        };
        if shared.is_reviewing(&mut status) {
            continue;
        }
        let Some(status) = status else { continue };
        if lingers && shared.is_reclaiming_terminal() {
            continue;
        }
        if is_awaited {
            shared.lock().note_end(status, lingers);
        }
        if !lingers {
            shared.close();
        }
        if std::mem::take(&mut is_awaited) {
            shared.reporter.send(&News::Ended { status, lingers });
        } else if !lingers {
            shared.authority.report_end(ExitStatus::from_raw(status));
        }
        if !lingers {
            return;
        }
    }
}

/// Kills the descendants of this process, which adopts orphans, and whatever they start meanwhile.
/// It spares those that started before `since`.
pub(crate) fn kill_descendants(since: u64) {
    let mut killed = std::collections::HashSet::new();
    loop {
        let is_below =
            |process: &Process| process.started >= since && super::signals::is_descendant(process);
        let all = Process::all().into_iter().flatten();
        let new: Vec<_> = all.filter(is_below).filter(|below| killed.insert(below.pid)).collect();
        if new.is_empty() {
            return;
        }
        new.iter().for_each(|process| platform::signals::send(process.pid, Signal::SIGKILL));
    }
}
