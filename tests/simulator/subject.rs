//! The real rules, driven as the daemon drives them, over a log of real encoded records.

use std::ops::ControlFlow;
use std::sync::Arc;

use myclaw::approval::audit::Audit;
use myclaw::approval::undo::{
    self, ActionOutcome, Attempt, Evidence, Finish, Scope, UndoCommand, UndoRecord,
};
use myclaw::approval::{
    Boot, Choice, Command, CopyPlan, Event, Fingerprint, GivenAnswer, Millis, Moment, Outcome,
    Prepared, Refusal, Request, RequestDetails, RequestId, Sender, Showing, State, Timestamp,
    Withdrawal,
};
use myclaw::ledger::{Position, Record, Tip, scan};
use serde_json::json;
use uuid::Uuid;

use crate::checker::{Checked, Rule, Violation, require};
use crate::driver::Driver;
use crate::faults::Fault;
use crate::step::{Answer, Ask, Input, Seen, Told, is_strict};

#[derive(Default)]
pub struct Subject {
    pub driver: Driver,
    pub fault: Option<Fault>,
    log: Vec<u8>,
    tip: Tip,
    /// The moment at which the daemon started, and the machine's uptime then.
    started: (Moment, Millis),
    cards: Vec<Showing>,
    details: Vec<(RequestId, Arc<RequestDetails>)>,
}

fn owner() -> Sender {
    "cli:ada".into()
}

impl Subject {
    pub fn with(fault: Option<Fault>) -> Self {
        Self { fault, ..Self::default() }
    }

    pub fn state(&self) -> &State {
        self.driver.state()
    }

    /// The cards that were shown since the daemon started.
    pub fn cards(&self) -> &[Showing] {
        &self.cards
    }

    /// Takes one input, at what the machine's two clocks read, and commits what comes of it.
    pub fn take(&mut self, input: &Input, wall: i64, uptime: Millis) -> Result<Seen, Violation> {
        if let Input::Start(boot, _) = input {
            self.restart(Timestamp(wall), *boot)?;
        }
        let running = Millis(uptime.0 - self.started.1.0);
        self.driver.now =
            Moment { wall: Timestamp(wall), steady: (self.started.0 + running).steady };
        let told = self.run(Command::Tick).and_then(|_| self.carry_out(input));
        let mut entries = std::mem::take(&mut self.driver.commits).concat();
        if self.has(Fault::RecordLosesItsSteadyTime) {
            entries.iter_mut().for_each(|entry| entry.at.steady.0 &= !1);
        }
        let mut batches: Vec<_> = self.state().batches.iter().map(|batch| batch.grant()).collect();
        if self.has(Fault::UseExtendsTheWindow) {
            batches
                .iter_mut()
                .for_each(|batch| batch.expires_at.0 += batch.approval_counter as i64);
        }
        self.tip.encode(&entries, &mut self.log).unwrap();
        let preparing =
            self.driver.machine.covered(self.driver.now).map(|pending| &pending.request);
        Ok(Seen {
            told: told.unwrap_or_else(Told::Refused),
            events: entries.into_iter().map(|entry| entry.event).collect(),
            batches,
            preparing: (preparing.filter(|request| request.needs_preparing()))
                .map(|request| request.request_id)
                .collect(),
        })
    }

    /// Puts the whole log to the audit that `myclaw-ledger verify` runs.
    pub fn audit(&self) -> Checked {
        let (mut audit, mut breaches) = (Audit::default(), Vec::new());
        self.replay(|record, event| {
            let breach = audit.check(record.version(), record.seq(), record.at(), &event).err();
            breaches.extend(breach.map(|breach| format!("record {} {breach}", record.seq())));
        });
        breaches.extend(audit.finish().err().map(|breach| format!("the end {breach}")));
        require(breaches.is_empty(), Rule::Audit, &breaches.join("; "))?;
        require(audit.state() == self.state(), Rule::Replay, "the audit ends in another state")
    }

    fn replay(&self, mut each: impl FnMut(&Record<'_>, Event)) {
        let end = scan(&self.log[..], Position::START, |record| {
            each(record, record.event().unwrap());
            ControlFlow::Continue(())
        });
        assert_eq!(end.unwrap().damage, None);
    }

    fn restart(&mut self, wall: Timestamp, boot: Boot) -> Checked {
        let mut state = State::default();
        self.replay(|record, event| state.apply(record.seq(), record.at(), &event));
        require(state == *self.state(), Rule::Replay, "the log gives another state")?;
        let latest = state.latest;
        let is_reboot = state.boot.is_some_and(|(earlier, _)| earlier.boot_id != boot.boot_id);
        self.driver.start(state, wall, boot);
        self.started = (self.driver.now, boot.uptime);
        if is_reboot && self.has(Fault::TimeStandsStillAcrossAReboot) {
            self.started.0.steady = latest.steady;
        }
        self.cards.clear();
        Ok(())
    }

    fn run(&mut self, command: Command) -> Result<Told, Refusal> {
        self.run_faulty(command).map(|()| Told::Nothing)
    }

    fn carry_out(&mut self, input: &Input) -> Result<Told, Refusal> {
        match input.clone() {
            Input::Tick => Ok(Told::Nothing),
            Input::Start(_, settings) | Input::Configure(settings) => {
                self.run(Command::Configure(settings))
            }
            Input::Ask(ask) => self.ask(ask),
            Input::Show { request_id, approver } => {
                let details = self.details.iter().find(|(id, _)| *id == request_id);
                let details = details.map(|(_, details)| details.clone()).unwrap_or_default();
                let mut showing =
                    self.state().show(request_id, &details, approver, self.driver.now)?;
                self.misprint(&mut showing);
                self.cards.push(showing.clone());
                Ok(Told::Card(showing))
            }
            Input::Answer(answer) => self.answer(answer),
            Input::Prepare { request_id, has_moved } => {
                let prepared = self.prepared(request_id, has_moved);
                self.run(Command::AutoGrant { request_id, prepared })
            }
            Input::Withdraw(request_id) => {
                self.run(Command::Withdraw { request_id, cause: Withdrawal::Requester })
            }
            Input::Finish(request_id) => self.run(Command::Undo(UndoCommand::Finished(Finish {
                request_id,
                outcome: Outcome::Ok,
                is_reversed: false,
                message: None,
                left_behind: None,
            }))),
            Input::Revoke { batch_id, sender } => {
                let by = sender.clone().unwrap_or_else(owner);
                self.run(Command::Revoke { prefix: batch_id.short(), sender, by })
            }
            Input::Autonomy { level, sender } => {
                self.run(Command::SetAutonomy { level, sender, by: owner() })
            }
            Input::Unmute => self.run(Command::Unmute { sender: None, class: None, by: owner() }),
            Input::Undo { by, is_person } => self.undo(by, is_person),
            Input::Distrust => self.run(Command::Distrust),
        }
    }

    fn verdict(&self, request_id: RequestId) -> Told {
        let approval = self.state().history.case(request_id).and_then(|case| case.approval(None));
        approval.map_or(Told::Nothing, Told::Verdict)
    }

    fn ask(&mut self, ask: Ask) -> Result<Told, Refusal> {
        let (recorded, details) = ask.action.recorded(is_strict(&self.state().settings));
        let content = blake3::hash(format!("{:?} {}", ask.action, ask.trace_id).as_bytes());
        let mut request = Request {
            request_id: ask.request_id,
            trace_id: ask.trace_id,
            sender: ask.sender,
            channel: ask.channel,
            timeout: Millis(ask.timeout_ms),
            fingerprint: Fingerprint(Uuid::from_slice(&content.as_bytes()[..16]).unwrap()),
            ..Request::clone(recorded)
        };
        self.misjudge(ask.action.name, &mut request);
        self.run(Command::Request { request: request.into(), details: details.clone() })?;
        self.overreach(ask.request_id);
        self.details.push((ask.request_id, details.clone()));
        Ok(self.verdict(ask.request_id))
    }

    fn answer(&mut self, answer: Answer) -> Result<Told, Refusal> {
        let showing = self.cards[answer.card].clone();
        let request_id = showing.request_id;
        let word = showing.word_for(answer.choice).cloned().filter(|_| answer.types_word);
        let reply = GivenAnswer {
            confirm: Some(word.unwrap_or_else(|| "yes".to_owned())),
            minutes: answer.minutes,
            ..answer.choice.into()
        };
        let prepared = match self.prepared(request_id, answer.has_moved) {
            Prepared::Ready(None) if answer.choice == Choice::Unconfined => {
                Prepared::Ready(Some(json!([])))
            }
            prepared => prepared,
        };
        self.run(Command::Decide { showing, reply, prepared })?;
        Ok(self.verdict(request_id))
    }

    fn prepared(&self, request_id: RequestId, has_moved: bool) -> Prepared {
        if has_moved {
            return Prepared::Failed(Withdrawal::Changed, "it leads elsewhere".to_owned());
        }
        let pending = self.state().pending.get(&request_id);
        let is_saved =
            pending.is_some_and(|pending| pending.request.found.copy == CopyPlan::Planned);
        Prepared::Ready(is_saved.then(|| json!([])))
    }

    fn undo(&mut self, by: Sender, is_person: bool) -> Result<Told, Refusal> {
        let scope = if is_person { Scope::Approver(&by) } else { Scope::Agent(&by) };
        let Some(trace) = undo::latest(self.state(), scope, |_| true) else {
            return Ok(Told::Nothing);
        };
        let attempt = Attempt { trace_id: trace.trace_id(), sender: trace.sender().clone(), by };
        let granted = trace.cases().filter(|case| case.is_granted());
        let outcomes = granted.map(|case| {
            (
                case.request_id(),
                ActionOutcome { action: case.action().clone(), ..Default::default() },
            )
        });
        let evidence = Evidence {
            actions: outcomes.collect(),
            has_withdrawn: trace.cases().any(|case| case.ending().is_none()),
            earlier: trace.undo().status,
            ..Evidence::default()
        };
        self.run(Command::Undo(UndoCommand::Begin(attempt.clone())))?;
        let (verdict, message) = (evidence.judge(), String::new());
        let told = Told::Undone(attempt.trace_id, attempt.sender.clone());
        let (status, restored) = (verdict.status, verdict.restored);
        let record = UndoRecord { attempt, status, message, files: None };
        self.run(Command::Undo(UndoCommand::End { record, restored }))?;
        Ok(told)
    }
}
