//! The one thread that changes state: it runs the jobs that have queued up, commits all that they
//! recorded as one group, and only then lets their results out.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::clock::Clock;
use super::engine::Job;
use super::loaded_config::Current;
use super::{DaemonHandle, Engine};
use crate::approval::{Command, Entry, Event, Millis, Withdrawal};
use crate::home::Home;
use crate::ledger::{Eraser, Ledger, LedgerError, Opened};
use crate::protocol::{ErrorKind, RpcError};

/// The most jobs in one commit, so that the first of them does not wait without end.
const GROUP_MAX: usize = 256;

/// How often to look while a request is pending. Timers do not count through suspend or notice
/// the wall clock being set, and a client's leaving wakes nobody. An idle daemon does not wake.
const PENDING_CHECK: Duration = Duration::from_millis(250);

pub(super) enum Message {
    Job(Job),
    Stop,
}

pub(super) struct Writer {
    daemon: DaemonHandle,
    engine: Engine,
    eraser: Eraser,
    /// How long details are kept, if not for ever.
    keep_details: Option<Millis>,
    ledger: Ledger,
    clock: Clock,
    messages: Receiver<Message>,
}

impl Writer {
    /// Records the start of this daemon, and gives the handle that the writer will serve.
    pub(super) fn start(
        home: &Home,
        config: Current,
        opened: Opened,
    ) -> anyhow::Result<(DaemonHandle, Self)> {
        let Opened { ledger, state, telegram, upkeep } = opened;
        let clock = Clock::resume(&state)?;
        let (settings, is_first_start) =
            (config.last_good().settings.clone(), state.boot.is_none());
        let (sender, messages) = std::sync::mpsc::channel();
        let daemon =
            DaemonHandle::new(home, config, ledger.reader(), telegram, sender, clock.started.wall)?;
        let is_whole = |seq| daemon.details(seq).is_ok_and(|details| details.omitted.is_none());
        let erased = state.pending.iter().filter(|(_, pending)| !is_whole(pending.seq));
        let erased: Vec<_> = erased.map(|(request_id, _)| *request_id).collect();

        let mut engine = Engine::new(daemon.clone(), state, clock.started);
        upkeep.into_iter().for_each(|draft| engine.record(draft));
        engine.record(Event::DaemonStarted(clock.boot));
        if is_first_start {
            // Defaults are recorded too, since a later release may have others.
            engine.record(Event::SettingsChanged(Box::new(settings.clone())));
        }
        engine.run(&Command::Configure(settings))?;
        for request_id in erased {
            // No card can be made of it. It may have timed out just now, which serves as well.
            let _ = engine.run(&Command::Withdraw { request_id, cause: Withdrawal::Repair });
        }
        let mut writer = Self {
            daemon: daemon.clone(),
            engine,
            eraser: Eraser::default(),
            keep_details: None,
            ledger,
            clock,
            messages,
        };
        writer.end_round()?;
        Ok((daemon, writer))
    }

    /// Starts the thread. The receiver gets its result, or an error if it panics.
    pub(super) fn spawn(mut self) -> std::io::Result<oneshot::Receiver<Result<(), LedgerError>>> {
        let (done, result) = oneshot::channel();
        let thread = std::thread::Builder::new().name("writer".to_owned());
        thread.stack_size(super::STACK_BYTES).spawn(move || {
            let result = self.serve();
            if let Err(cause) = &result {
                self.engine.waiters.fail(&RpcError::new(
                    ErrorKind::Ledger,
                    format!("nothing is granted, because {cause}"),
                ));
            }
            drop(self.eraser);
            let ledger = self.ledger;
            let _ = done.send(result.and_then(|()| ledger.close_with(self.engine.state())));
        })?;
        Ok(result)
    }

    fn serve(&mut self) -> Result<(), LedgerError> {
        loop {
            let first = match self.idle_time() {
                Some(timeout) => self.messages.recv_timeout(timeout),
                None => self.messages.recv().map_err(RecvTimeoutError::from),
            };
            for message in first.into_iter().chain(self.messages.try_iter()).take(GROUP_MAX) {
                let Message::Job(job) = message else {
                    let entries = self.engine.take_entries();
                    return self.commit(&entries);
                };
                self.engine.advance(self.clock.now());
                job(&mut self.engine);
            }
            self.end_round()?;
        }
    }

    fn end_round(&mut self) -> Result<(), LedgerError> {
        self.engine.advance(self.clock.now());
        self.engine.sweep();
        self.engine.admit_held();
        self.engine.prepare_covered();
        if let Some(entries) = self.engine.due_entries() {
            self.commit(&entries)?;
        }
        if self.ledger.next_chore().is_some_and(|due| due <= Instant::now()) {
            self.ledger.offer_state(self.engine.state());
            self.ledger.do_chores()?;
        }
        if let Some(config) = self.daemon.last_rules() {
            self.keep_details = config.file.ledger.keep_details;
        }
        if self.eraser.next_chore(self.keep_details).is_some_and(|due| due <= Instant::now()) {
            self.erase_old_details()?;
        }
        Ok(())
    }

    fn erase_old_details(&mut self) -> Result<(), LedgerError> {
        let (state, now) = (self.engine.state(), self.engine.now());
        match self.eraser.do_chores(&self.ledger, self.keep_details, state, now) {
            Ok(Some(erasure)) => {
                erasure.runs.events().for_each(|event| self.engine.record(event));
                let entries = self.engine.take_entries();
                self.commit(&entries)?;
                self.ledger.put_in_place(erasure)?;
            }
            Ok(None) => {}
            Err(error) => tracing::warn!("old details were not erased: {error}"),
        }
        Ok(())
    }

    fn commit(&mut self, entries: &[Entry]) -> Result<(), LedgerError> {
        let was_shown = |request_id| self.engine.viewers(request_id).next().is_some();
        self.ledger.commit_decisions(entries, was_shown)?;
        self.engine.publish(entries);
        Ok(())
    }

    /// How long nothing will happen unless a job comes.
    fn idle_time(&self) -> Option<Duration> {
        let (state, now) = (self.engine.state(), self.clock.now());
        let deadline =
            state.deadlines().map(|deadline| now.until(deadline)).min().map(Duration::from);
        let chores = [self.ledger.next_chore(), self.eraser.next_chore(self.keep_details)];
        let chore = chores.into_iter().flatten().min();
        let chore = chore.map(|due| due.saturating_duration_since(Instant::now()));
        [deadline, chore, (!state.pending.is_empty()).then_some(PENDING_CHECK)]
            .into_iter()
            .flatten()
            .min()
    }
}
