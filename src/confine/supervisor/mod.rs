//! Takes each trapped call through its check, its copy and, if it is held, its question.
//!
//! One lock covers a call from its check to its end, so the command cannot move anything between
//! the two. A call that has to wait gives the lock up, and then starts again from its arguments.
//! Reading an open file takes it only for the check.

mod holding;
mod saving;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use rustix::io::Errno;

use super::bounds::{Act, Bounds, Edit, READ_ONLY, Ruling};
use super::call::{Call, only_reads_a_file};
use super::caller::{Caller, Reply};
use super::database::Databases;
use super::effect::{Authority, Effect};
use super::errand::Errands;
use super::filter::{Filter, Trapped};
use super::guarded::Guarded;
use super::network::{KeptSockets, Lookups};
use super::news::{News, Reporter};
use super::peers::Peers;
use super::processes::Onlooker;
use super::refusal::{Refusal, Refusals, WayOut};
use super::resolve::{Found, Made, Resolver};
use super::terminal::Terminal;
use super::waiting::Waiters;
use crate::approval::RequestId;
use crate::platform::lock;
use crate::undo::{Intent, Journal, JournalPlan};

const NO_COPY: &str = "more than undo can save a copy of";

/// Why a call does not end here and now with success.
pub(super) enum Stop {
    Failed(Errno),
    /// What it names has changed since its check, so it starts again.
    Again,
    /// It waits for the answer on this.
    Held(Effect),
    /// It may block, so a thread of its own makes it. That tries again after `EINTR`.
    Slow(Box<dyn FnMut() -> rustix::io::Result<Reply> + Send>),
}

impl From<Errno> for Stop {
    fn from(errno: Errno) -> Self {
        Self::Failed(errno)
    }
}

pub(super) type Handled<T = Reply> = Result<T, Stop>;

/// Whether undo is to have a copy of what a change replaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Copy {
    Wanted,
    Needless,
}

/// What the threads of a supervisor share.
pub(super) struct Shared {
    supervisor: Mutex<Supervisor>,
    answered: Condvar,
    /// The file that a thread came to read last, and its size.
    pub read_last: Mutex<Option<(i32, PathBuf, u64)>>,
    pub databases: Databases,
    pub waiters: Arc<Waiters>,
    pub filter: Filter,
    pub resolver: Arc<Resolver>,
    pub authority: Box<dyn Authority>,
    pub errands: Errands,
    pub reporter: Reporter,
}

pub(super) struct Supervisor {
    pub shared: std::sync::Weak<Shared>,
    pub bounds: Bounds,
    pub resolver: Arc<Resolver>,
    pub peers: Peers,
    pub lookups: Lookups,
    /// Only where the command's sockets cannot be borrowed.
    pub kept_sockets: Option<Arc<KeptSockets>>,
    pub onlooker: Option<Onlooker>,
    /// Whether it has looked at what processes have open.
    pub seeks_server: bool,
    /// The open questions on which a call fails at once, and does not wait.
    pub not_waited_for: HashSet<Effect>,
    /// Whether Landlock keeps the command's signals inside it.
    pub scopes_signals: bool,
    /// The settings that it has read without their secrets, and so must not write back.
    pub served_in_part: HashSet<PathBuf>,
    /// The file that its latest call made. Changing its attributes needs no check of its own.
    pub made_last: Option<Made>,
    /// The files that had one name until the command gave them another. With each is that first
    /// name, if it has yet to be saved before a write.
    pub linked: HashMap<(u64, u64), Option<PathBuf>>,
    /// The person's terminal.
    pub terminal: Terminal,
    /// The terminals that the command has made, by number.
    pub terminals: HashMap<u32, Found>,
    /// The record of the worktree that git is adding.
    pub new_worktree: Option<PathBuf>,
    pub guarded: Guarded,
    plan: Option<JournalPlan>,
    journal: Option<Journal>,
    /// The person has agreed to changes that undo cannot save.
    goes_without_copies: bool,
    waiting: HashMap<Effect, RequestId>,
    granted: HashSet<(Effect, &'static str)>,
    /// Each with the reason that was given.
    denied: HashMap<Effect, String>,
    refusals: Refusals,
}

/// All that a supervisor starts from.
pub(super) struct Parts {
    pub bounds: Bounds,
    pub journal: Option<JournalPlan>,
    pub scopes_signals: bool,
    pub filter: Filter,
    pub authority: Box<dyn Authority>,
    pub errands: Errands,
    pub reporter: Reporter,
}

impl Shared {
    pub(super) fn new(parts: Parts) -> io::Result<Arc<Self>> {
        let Parts { bounds, journal, scopes_signals, filter, authority, errands, reporter } = parts;
        let resolver = Arc::new(Resolver::new()?);
        let lookups = Lookups::new(bounds.policy.scratch());
        Ok(Arc::new_cyclic(|shared| Self {
            supervisor: Mutex::new(Supervisor {
                shared: shared.clone(),
                bounds,
                resolver: resolver.clone(),
                peers: Peers::default(),
                lookups,
                kept_sockets: filter.traps.sockets.then(Arc::default),
                onlooker: None,
                seeks_server: false,
                not_waited_for: HashSet::new(),
                scopes_signals,
                served_in_part: HashSet::new(),
                made_last: None,
                linked: HashMap::new(),
                terminal: Terminal::default(),
                terminals: HashMap::new(),
                new_worktree: None,
                guarded: Guarded::new(),
                goes_without_copies: journal.as_ref().is_some_and(|plan| plan.is_waived),
                plan: journal.filter(|plan| !plan.is_waived),
                journal: None,
                waiting: HashMap::new(),
                granted: HashSet::new(),
                denied: HashMap::new(),
                refusals: Refusals::default(),
            }),
            answered: Condvar::new(),
            read_last: Mutex::default(),
            databases: Databases::default(),
            waiters: Arc::default(),
            filter,
            resolver,
            authority,
            errands,
            reporter,
        }))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Supervisor> {
        lock(&self.supervisor)
    }

    /// Sees a call to its answer, without making this thread wait.
    pub(super) fn serve(self: &Arc<Self>, caller: Arc<Caller>) {
        let answer = loop {
            match self.attempt(&caller) {
                Ok(reply) => break Ok(reply),
                Err(Stop::Failed(errno)) => {
                    self.infer_refusal(&caller, errno);
                    break Err(errno);
                }
                Err(Stop::Again) => {}
                Err(Stop::Held(effect)) => {
                    let supervisor = self.lock();
                    if supervisor.waiting.contains_key(&effect)
                        || supervisor.lookups.is_under_way(&effect)
                    {
                        let Err(errno) = self.waiters.keep(&caller, effect) else { return };
                        break Err(errno);
                    }
                }
                Err(Stop::Slow(call)) => {
                    let (waiters, caller) = (self.waiters.clone(), caller.clone());
                    match spawn(move || caller.answer(waiters.make(&caller, call))) {
                        Ok(()) => return,
                        Err(_) => break Err(Errno::AGAIN),
                    }
                }
            }
        };
        caller.answer(answer);
    }

    fn attempt(&self, caller: &Caller) -> Handled {
        let call = match self.filter.explain(caller.number, &caller.arguments)? {
            Trapped::ToCheck(syscall) => Call::read(syscall, caller)?,
            Trapped::ToRefuse(errno, refusal) => {
                self.lock().note(refusal);
                return Err(errno.into());
            }
        };
        if matches!(&call, Call::Open { name, .. } if name.path == "/proc/net/tcp") {
            self.lock().note_search_for_server();
        }
        if let Call::Open { name, flags, .. } = &call
            && only_reads_a_file(*flags)
            && let Some(reply) = self.open_for_reading(caller, name, *flags)?
        {
            return Ok(reply);
        }
        let mut supervisor = self.lock();
        // Any other call could give the file another name.
        let made = supervisor.made_last.take();
        let handled = match call {
            Call::Open { name, flags, mode } => {
                supervisor.open(caller, &name, flags, mode).and_then(|reply| {
                    if let Reply::File { file, .. } = &reply {
                        supervisor.lend_if_terminal(file)?;
                    }
                    Ok(reply)
                })
            }
            Call::Make { name, node } => supervisor.make(caller, &name, &node),
            Call::Remove { name, is_folder } => supervisor.remove(caller, &name, is_folder),
            Call::Rename { from, to, flags } => supervisor.rename(caller, &from, &to, flags),
            Call::Link { from, to } => supervisor.link(caller, &from, &to),
            Call::Alter { subject, attribute } => {
                supervisor.made_last = made;
                supervisor.alter(caller, &subject, &attribute)
            }
            Call::Socket(call) => supervisor.use_socket(caller, call),
            Call::Process(call) => supervisor.act_on_process(caller, call),
        };
        supervisor.bounds.end_call(handled.is_ok());
        handled
    }

    /// Lets all that waits on `effect` start again.
    pub(super) fn resume(
        self: &Arc<Self>,
        supervisor: MutexGuard<'_, Supervisor>,
        effect: &Effect,
    ) {
        let callers = self.waiters.take(effect);
        drop(supervisor);
        self.answered.notify_all();
        callers.into_iter().for_each(|caller| self.serve(caller));
    }

    /// Has this thread wait until `check` is no longer held.
    pub(super) fn decide<T>(
        &self,
        mut check: impl FnMut(&mut Supervisor) -> Handled<T>,
    ) -> rustix::io::Result<T> {
        let mut supervisor = self.lock();
        loop {
            match check(&mut supervisor) {
                Ok(result) => return Ok(result),
                Err(Stop::Failed(errno)) => return Err(errno),
                Err(Stop::Held(_)) => {
                    supervisor =
                        self.answered.wait(supervisor).unwrap_or_else(PoisonError::into_inner);
                }
                Err(Stop::Again) => {}
                Err(Stop::Slow(_)) => return Err(Errno::AGAIN),
            }
        }
    }

    /// Has each thread in [`Self::decide`] check again.
    pub(super) fn wake_deciders(&self) {
        let _none_is_checking = self.lock();
        self.answered.notify_all();
    }

    /// Takes back the open questions, and completes the journal.
    pub(super) fn close(&self) {
        self.databases.finish_uploads();
        let mut supervisor = self.lock();
        supervisor.waiting.drain().for_each(|(_, request_id)| self.authority.withdraw(request_id));
        supervisor.plan = None;
        supervisor.peers.leave();
        supervisor.bounds.tokens.clean_up();
        if let Some(Err(cause)) = supervisor.journal.take().map(|journal| journal.close()) {
            let words = format!("undo's copies may not all be on the disk: {cause}");
            self.reporter.send(&News::Notice(words));
        }
    }
}

pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().spawn(work).map(drop)
}

impl Supervisor {
    pub(super) fn shared(&self) -> Arc<Shared> {
        self.shared.upgrade().expect("the supervisor lives inside it")
    }

    /// Lets `act` go ahead, or stops its call.
    pub(super) fn permit(&mut self, act: Act) -> Handled<Copy> {
        self.obey(self.bounds.judge(act), act)
    }

    pub(super) fn obey(&mut self, ruling: Ruling, act: Act) -> Handled<Copy> {
        match ruling {
            _ if let Act::Change(path, _) = act
                && self.served_in_part.contains(path) =>
            {
                return Err(self.refuse(
                    &act.effect(),
                    "it was read without its secrets, which would be lost",
                ));
            }
            Ruling::WithoutSecrets => return Err(self.refuse(&act.effect(), "it holds a secret")),
            Ruling::Free => return Ok(self.copy_in_scratch(act)),
            Ruling::Save => {}
            Ruling::RefuseAsReadOnly => {
                let refusal = Refusal::of_effect(act.effect(), READ_ONLY, WayOut::CardForCommand);
                return Err(self.note(refusal));
            }
            Ruling::RefuseSilently
                if let Act::Change(path, edit) = act
                    && edit != Edit::Delete
                    && self.bounds.policy.is_done_without(path) =>
            {
                return Err(Errno::ACCESS.into());
            }
            Ruling::RefuseSilently | Ruling::Hide => {
                let stop = self.note(Refusal::of_effect(act.effect(), "", WayOut::SeldomNeeded));
                return Err(if ruling == Ruling::Hide { Errno::NOENT.into() } else { stop });
            }
            Ruling::Refuse(why) => {
                let way_out = self.way_out(act, WayOut::Unconfined);
                return Err(self.note(Refusal::of_effect(
                    act.effect(),
                    format!("it is {why}"),
                    way_out,
                )));
            }
            Ruling::Hold(why) => {
                would_be_permitted(act)?;
                match self.guarded_change(act) {
                    Some(acts) => self.hold_guarded(act, acts, why)?,
                    None => {
                        let question = self.bounds.question(act, why);
                        self.hold_with(question, why, self.way_out(act, WayOut::Card))?;
                    }
                }
                if let Act::Change(path, _) = act
                    && let Some(journal) = self.open_journal()
                {
                    journal.promise(path);
                }
            }
        }
        // A folder that is moved onto another does not make that one the command's own.
        if let Act::Change(path, Edit::NewFile | Edit::NewFolder) = act
            && !self.bounds.is_within_reach(path)
            && path.symlink_metadata().is_err()
        {
            self.bounds.note_made(path);
        }
        Ok(Copy::Wanted)
    }

    fn way_out(&self, act: Act, usual: WayOut) -> WayOut {
        if self.bounds.is_never(act) { WayOut::NeverList } else { usual }
    }

    fn copy_in_scratch(&mut self, act: Act) -> Copy {
        let is_saved =
            matches!(act, Act::Change(path, edit) if self.bounds.note_free_change(path, edit));
        if is_saved && self.plan.is_some() { Copy::Wanted } else { Copy::Needless }
    }

    /// Checks and saves a change to one path.
    pub(super) fn prepare(&mut self, path: &Path, edit: Edit) -> Handled<()> {
        self.prepare_as(self.bounds.judge(Act::Change(path, edit)), path, edit)
    }

    /// The same for making a socket or a pipe, which is not saved in scratch space.
    pub(super) fn prepare_special(&mut self, path: &Path) -> Handled<()> {
        match self.bounds.judge(Act::Change(path, Edit::NewFile)) {
            Ruling::Free => self.obey(Ruling::Free, Act::Change(path, Edit::NewFile)).map(drop),
            ruling => self.prepare_as(ruling, path, Edit::NewFile),
        }
    }

    /// Checks and saves a change that has been judged.
    pub(super) fn prepare_as(&mut self, ruling: Ruling, path: &Path, edit: Edit) -> Handled<()> {
        let act = Act::Change(path, edit);
        let intent = if edit == Edit::Delete { Intent::Remove(path) } else { Intent::Write(path) };
        match self.obey(ruling, act)? {
            Copy::Wanted => self.save(intent, act.effect()),
            Copy::Needless => Ok(()),
        }
    }

    /// Refuses `effect`, which no confined command can have.
    pub(super) fn refuse(&mut self, effect: &Effect, why: &str) -> Stop {
        self.note(Refusal::of_effect(effect.clone(), why, WayOut::Unconfined))
    }

    /// Has `refusal` told if the command fails. The result fails a call with `EACCES`.
    pub(super) fn note(&mut self, refusal: Refusal) -> Stop {
        if self.refusals.add(refusal.clone()) {
            self.peers.note_refusal(&refusal);
            self.shared().reporter.send(&News::Refused(refusal));
        }
        Errno::ACCESS.into()
    }
}

/// Nobody is asked about a change that the file's own permissions would stop.
fn would_be_permitted(act: Act) -> rustix::io::Result<()> {
    let is_anothers = |path: &Path| {
        rustix::fs::lstat(path).is_ok_and(|file| file.st_uid != crate::platform::own_uid())
    };
    let folder = match act {
        Act::Change(path, Edit::NewFile | Edit::NewFolder | Edit::Symlink | Edit::Delete) => {
            path.parent()
        }
        Act::Change(path, Edit::Attributes) if is_anothers(path) => Some(path),
        _ => None,
    };
    match folder.map(|folder| rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)) {
        Some(Err(errno @ (Errno::ACCESS | Errno::ROFS))) => Err(errno),
        _ => Ok(()),
    }
}
