//! What jobs on the writer thread work with: the rules, the waiters, and replies that await the commit.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::client::Client;
use super::prepare::prepare;
use super::waiters::{Waiters, ticket_request};
use super::{DaemonHandle, LoadedConfig, undo};
use crate::approval::{
    Approval, Choice, Command, Details, Draft, Entry, Event, GivenAnswer, Machine, Millis, Moment,
    Pending, Prepared, Refusal, Request, RequestDetails, RequestId, Sender, Seq, State, Timestamp,
    Withdrawal, check_room, decide,
};
use crate::protocol::{ErrorKind, Notice, RpcError, Settled, Waiting};

/// How many requests are made ready for a batch's grant at once. The rest of the pool stays free
/// for approvers.
const AUTO_PREPARATIONS_MAX: usize = 8;

pub(super) type Job = Box<dyn FnOnce(&mut Engine) + Send>;

/// The daemon's state. Only the writer thread has it; others reach it through [`DaemonHandle::call`].
pub(super) struct Engine {
    daemon: DaemonHandle,
    machine: Machine,
    now: Moment,
    pub(super) waiters: Waiters,
    /// The requests whose grant is being made ready, each with the jobs that wait for that.
    preparing: HashMap<RequestId, Vec<Job>>,
    /// The requests that somebody may have yet to hear of.
    unannounced: Vec<RequestId>,
    /// The requests that wait for a place among the pending.
    held: VecDeque<Admission>,
    replies: Vec<Box<dyn FnOnce() + Send>>,
}

impl Engine {
    pub(super) fn new(daemon: DaemonHandle, state: State, now: Moment) -> Self {
        let mut waiters = Waiters::default();
        let unannounced: Vec<_> = state.pending.keys().copied().collect();
        unannounced.iter().for_each(|request_id| waiters.open(*request_id, now));
        Self {
            daemon,
            machine: Machine::new(state),
            now,
            waiters,
            preparing: HashMap::new(),
            unannounced,
            held: VecDeque::new(),
            replies: vec![],
        }
    }

    /// The state, with whatever was due by [`now`](Self::now) ended.
    pub(super) fn state(&self) -> &State {
        self.machine.state()
    }

    /// The time of the current job.
    pub(super) fn now(&self) -> Moment {
        self.now
    }

    /// Carries out a command of the rules.
    pub(super) fn run(&mut self, command: &Command) -> Result<(), Refusal> {
        self.machine.run(command, self.now)
    }

    /// Records a fact. All that one job records is stored in one commit.
    pub(super) fn record(&mut self, draft: impl Into<Draft>) {
        self.machine.record(draft, self.now);
    }

    /// The entry at `seq`, committed or not. Off this thread, [`DaemonHandle::entry`] holds nobody up.
    pub(super) fn entry(&self, seq: Seq) -> Result<Entry, RpcError> {
        self.uncommitted(seq).cloned().map_or_else(|| self.daemon.entry(seq), Ok)
    }

    /// The verdict of a request that has ended.
    pub(super) fn approval(&self, request_id: RequestId) -> Result<Approval, RpcError> {
        let unknown = || RpcError::from(Refusal::Unknown(request_id));
        let case = self.state().history.case(request_id).ok_or_else(unknown)?;
        let entry = self.entry(case.ending().ok_or_else(unknown)?.seq)?;
        case.approval(reason(&entry)).ok_or_else(unknown)
    }

    /// The requests that need a person, oldest first: those that no batch is about to grant.
    pub(super) fn cards(&self) -> impl Iterator<Item = &Pending> + Clone {
        let state = self.state();
        state
            .pending
            .values()
            .filter(|pending| state.batches.covering(&pending.request, self.now).is_none())
    }

    /// Everybody who has been shown a pending request's card since the daemon started.
    pub(super) fn viewers(&self, request_id: RequestId) -> impl Iterator<Item = &Sender> {
        self.waiters.viewers(request_id)
    }

    /// Runs `reply` once all that has been recorded so far is on disk, and never if that fails.
    pub(super) fn after_commit(&mut self, reply: impl FnOnce() + Send + 'static) {
        self.replies.push(Box::new(reply));
    }

    fn uncommitted(&self, seq: Seq) -> Option<&Entry> {
        let entries = self.machine.entries();
        entries.get(seq.checked_sub(entries.first()?.seq)? as usize)
    }

    /// Moves time on, and ends what is due.
    pub(super) fn advance(&mut self, now: Moment) {
        self.now = now;
        // A tick is never refused.
        let _ = self.run(&Command::Tick);
    }

    /// Withdraws the requests that have no client or no approver left.
    pub(super) fn sweep(&mut self) {
        if self.daemon.is_attended() {
            self.waiters.attend(self.now);
        }
        for (request_id, cause) in self.waiters.abandoned(self.now) {
            // One that ended in this same commit needs nothing more.
            let _ = self.run(&Command::Withdraw { request_id, cause });
        }
    }

    /// Records a request, or finds it known, and has its client told what comes of it.
    pub(super) fn ask(&mut self, admission: Admission) {
        let held = self.admit(admission);
        self.held.extend(held);
    }

    /// Gives the request back if the places that it lacks are taken by requests that batches are
    /// about to grant. It keeps its share of the intake meanwhile, which slows its sender down.
    fn admit(&mut self, mut admission: Admission) -> Option<Admission> {
        let Admission { request, details, timeout_at, config, .. } = &mut admission;
        let timeout = timeout_at.map_or(Millis(u64::MAX), |at| at.since(self.now.wall));
        Arc::make_mut(request).timeout = timeout;
        let (request_id, first_new) = (request.request_id, self.state().next_seq);
        let command = Command::Request { request: request.clone(), details: details.clone() };
        let is_outdated = self.state().settings.is_stricter_than(&config.settings);
        let ran = (!is_outdated).then(|| self.run(&command));
        let is_known = self.state().next_seq == first_new;
        let (client, result) = match ran {
            None => {
                let message = "the rules changed while this was being read: ask again";
                (admission.client, Err(RpcError::new(ErrorKind::Config, message)))
            }
            Some(Err(Refusal::TooManyPending { .. }))
                if check_room(self.cards(), request).is_ok() =>
            {
                return Some(admission);
            }
            Some(Err(refusal)) => (admission.client, Err(refusal.into())),
            Some(Ok(())) if is_known && !self.state().pending.contains_key(&request_id) => {
                let result = self.repeat_verdict(request_id, details);
                (admission.client, result)
            }
            Some(Ok(())) => {
                self.waiters.open(request_id, self.now);
                self.unannounced.push(request_id);
                let message = "too many clients wait for this one request: use one of those";
                (
                    self.waiters.join(request_id, admission.client)?,
                    Err(RpcError::new(ErrorKind::Limit, message)),
                )
            }
        };
        let daemon = self.daemon.clone();
        self.after_commit(move || daemon.answer(client, result));
        None
    }

    /// Lets in the requests that were held back, for as long as there is room.
    pub(super) fn admit_held(&mut self) {
        while let Some(admission) = self.held.pop_front() {
            if let Some(again) = self.admit(admission) {
                return self.held.push_front(again);
            }
        }
    }

    /// The verdict for a retry. A grant holds only while the world is as its card showed it.
    fn repeat_verdict(
        &self,
        request_id: RequestId,
        now: &RequestDetails,
    ) -> Result<Approval, RpcError> {
        if let Some(case) = self.state().history.case(request_id).filter(|case| case.is_granted()) {
            let asked = self.entry(case.asked_seq())?;
            let shown = asked.details.as_ref().and_then(Details::request);
            if !shown
                .is_some_and(|shown| shown.targets == now.targets && shown.scripts == now.scripts)
            {
                let why = "a target or script has changed since";
                return Err(Refusal::Spent { request_id, why }.into());
            }
        }
        self.approval(request_id)
    }

    /// Takes a person's answer. An approval first goes to the pool, if the disk has a say.
    pub(super) fn answer(&mut self, queued: QueuedAnswer) {
        let request_id = match self.command_for(&queued, Prepared::Ready(None)) {
            Ok((request_id, _)) if self.must_prepare(request_id, &queued) => request_id,
            _ => return self.conclude(queued, Prepared::Ready(None)),
        };
        match self.preparing.get_mut(&request_id) {
            Some(queue) => queue.push(Box::new(|engine| engine.answer(queued))),
            None => self.prepare(request_id, queued.reply.choice, |engine, prepared| {
                engine.conclude(queued, prepared)
            }),
        }
    }

    fn must_prepare(&self, request_id: RequestId, queued: &QueuedAnswer) -> bool {
        queued.reply.choice != Choice::Deny
            && self.state().pending[&request_id]
                .request
                .granted_by(queued.reply.choice)
                .needs_preparing()
    }

    /// The command for an answer, if the rules would take it now.
    fn command_for(
        &self,
        queued: &QueuedAnswer,
        prepared: Prepared,
    ) -> Result<(RequestId, Command), RpcError> {
        let unknown = || {
            RpcError::new(
                ErrorKind::Ticket,
                "unknown ticket: call `show` for a new one, and read the card again",
            )
        };
        let request_id = ticket_request(&queued.ticket).ok_or_else(unknown)?;
        self.state().waiting(request_id, self.now)?;
        let showing =
            self.waiters.redeem(&queued.ticket, &queued.approver).ok_or_else(unknown)?.clone();
        let command = Command::Decide { showing, reply: queued.reply.clone(), prepared };
        decide(self.state(), &command, self.now)?;
        Ok((request_id, command))
    }

    fn conclude(&mut self, queued: QueuedAnswer, prepared: Prepared) {
        let result = self.command_for(&queued, prepared).and_then(|(request_id, command)| {
            self.run(&command)?;
            self.approval(request_id)
        });
        self.after_commit(move || drop(queued.result.send(result)));
    }

    /// Starts to make ready the requests that batches cover.
    pub(super) fn prepare_covered(&mut self) {
        let covered = self.machine.covered(self.now).map(|pending| pending.request.request_id);
        let covered: Vec<_> = covered.collect();
        // Approvers no longer see them listed, and have to hear of them again if the batch ends first.
        self.unannounced.extend(covered.iter().filter(|id| self.waiters.retract(**id)));
        let room = AUTO_PREPARATIONS_MAX.saturating_sub(self.preparing.len());
        for request_id in covered
            .into_iter()
            .filter(|id| !self.preparing.contains_key(id))
            .take(room)
            .collect::<Vec<_>>()
        {
            self.prepare(request_id, Choice::Batch, move |engine, prepared| {
                // If it ended meanwhile, its clients already have that verdict.
                let _ = engine.run(&Command::AutoGrant { request_id, prepared });
            });
        }
    }

    /// Checks and saves a pending request's targets on the pool, and then runs `grant` here.
    fn prepare(
        &mut self,
        request_id: RequestId,
        choice: Choice,
        grant: impl FnOnce(&mut Self, Prepared) + Send + 'static,
    ) {
        let Pending { request, seq, .. } = self.state().pending[&request_id].clone();
        let request = request.granted_by(choice);
        let fresh =
            self.uncommitted(seq).and_then(|entry| entry.details.as_ref()?.request().cloned());
        self.preparing.insert(request_id, Vec::new());
        let daemon = self.daemon.clone();
        self.daemon.runtime().spawn_blocking(move || {
            let work = || match fresh.map_or_else(|| daemon.details(seq), Ok) {
                Ok(details) => prepare(&daemon, &request, &details),
                Err(error) => Prepared::Failed(Withdrawal::Changed, error.message),
            };
            let prepared = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
                .unwrap_or_else(|_| {
                    Prepared::Failed(Withdrawal::CopyFailed, "myclaw met a bug".to_owned())
                });
            daemon.submit(move |engine| engine.prepared(request_id, prepared, grant));
        });
    }

    fn prepared(
        &mut self,
        request_id: RequestId,
        prepared: Prepared,
        grant: impl FnOnce(&mut Self, Prepared),
    ) {
        grant(self, prepared.clone());
        let is_granted =
            self.state().history.case(request_id).is_some_and(|case| case.is_granted());
        if let (Prepared::Ready(Some(files)), false) = (prepared, is_granted) {
            undo::abandon(&self.daemon, request_id, files);
        }
        for job in self.preparing.remove(&request_id).unwrap_or_default() {
            job(self);
        }
    }

    /// The entries to commit now. A request that a batch is about to grant is held back while
    /// nobody could hear of it, so that it shares a commit with its verdict.
    pub(super) fn due_entries(&mut self) -> Option<Vec<Entry>> {
        let can_wait = |entry: &Entry| matches!(&entry.event, Event::Pending(request) if self.preparing.contains_key(&request.request_id));
        let entries = self.machine.entries();
        let is_held =
            !entries.is_empty() && self.replies.is_empty() && entries.iter().all(can_wait);
        (!is_held).then(|| self.machine.take())
    }

    /// Whatever is left to commit, with nothing held back.
    pub(super) fn take_entries(&mut self) -> Vec<Entry> {
        self.machine.take()
    }

    /// Tells clients and approvers what the committed `entries` mean for them.
    pub(super) fn publish(&mut self, entries: &[Entry]) {
        self.daemon.embedded().apply(entries);
        let mut verdicts = Vec::new();
        for entry in entries {
            let request_id = entry.event.request_id().map(tracing::field::display);
            tracing::debug!(seq = entry.seq, request_id, "{}", entry.event.kind());
            let case = entry
                .event
                .settles()
                .and_then(|request_id| self.machine.state().history.case(request_id));
            let Some((case, approval)) =
                case.and_then(|case| Some((case, case.approval(reason(entry))?)))
            else {
                continue;
            };
            let clients = self.waiters.settle(approval.request_id);
            verdicts.extend(clients.map(|client| (client, approval.clone())));
            self.daemon.broadcast(|| {
                let in_commit = case
                    .asked_seq()
                    .checked_sub(entries[0].seq)
                    .map(|index| entries[index as usize].clone());
                let asked = in_commit.or_else(|| self.daemon.entry(case.asked_seq()).ok())?;
                Some(Notice::Settled(Box::new(Settled::of(approval, &asked)?)))
            });
        }
        self.announce();
        let replies = std::mem::take(&mut self.replies);
        if !verdicts.is_empty() || !replies.is_empty() {
            // Each task that is woken from this thread costs a system call, so only one is.
            let daemon = self.daemon.clone();
            self.daemon.runtime().spawn(async move {
                for (client, approval) in verdicts {
                    daemon.answer(client, Ok(approval));
                }
                replies.into_iter().for_each(|reply| reply());
            });
        }
    }

    fn announce(&mut self) {
        let (state, attended) = (self.machine.state(), self.daemon.is_attended());
        self.unannounced.retain(|&request_id| {
            let Some(pending) = state.pending.get(&request_id) else { return false };
            if state.batches.covering(&pending.request, self.now).is_some() {
                return true;
            }
            let Request { trace_id, sender, .. } = &*pending.request;
            if self.waiters.announce(&Waiting {
                request_id,
                trace_id: *trace_id,
                timeout_at: pending.deadline().wall,
                attended,
            }) {
                self.daemon
                    .broadcast(|| Some(Notice::Pending { request_id, sender: sender.clone() }));
            }
            false
        });
    }
}

/// An inspected request on its way to the rules.
pub(super) struct Admission {
    pub request: Arc<Request>,
    pub details: Arc<RequestDetails>,
    pub timeout_at: Option<Timestamp>,
    /// The rules that it was inspected under.
    pub config: Arc<LoadedConfig>,
    pub client: Client,
    pub _share: OwnedSemaphorePermit,
}

/// A person's answer on its way to the rules.
pub(super) struct QueuedAnswer {
    pub ticket: String,
    pub approver: Sender,
    pub reply: GivenAnswer,
    pub result: oneshot::Sender<Result<Approval, RpcError>>,
}

fn reason(entry: &Entry) -> Option<String> {
    entry.details.as_ref()?.note()?.reason.clone()
}
