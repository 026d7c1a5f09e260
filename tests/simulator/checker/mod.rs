//! The rules of `docs/rules.md` once more, as plainly as they can be put.
//!
//! It keeps its own books from the inputs and the true time, and calls nothing that decides. It
//! checks both ways: nothing is granted that may not be, and nothing is held up that has to go on.

mod batches;
mod cards;
mod requests;

use std::collections::{BTreeMap, BTreeSet};

use myclaw::approval::{
    DenialRule, Denier, Event, Level, RequestId, Sender, Settings, TraceId, Via,
};

use crate::catalogue::Facts;
use crate::step::{Ask, Input, Seen, Time, Told, is_strict};

/// What a violation is filed under.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    OneVerdict,
    Deadline,
    Pause,
    Tutor,
    Refusal,
    Retry,
    Undo,
    /// A batch covers its classes for its window, and nothing else.
    Batch,
    OneSender,
    ForbiddenPath,
    /// No batch for the irreversible, and none from medium to high risk.
    Irreversible,
    Autonomy,
    Revocation,
    TooWide,
    Claim,
    /// Only batches that were in use renew, and only together with one that ran out.
    Renewal,
    /// Only a confined command can be let out, and only with the word.
    Confinement,
    /// An allowance covers only what may have one, in its own project.
    Allowance,
    /// What the rules allow does happen.
    Progress,
    Replay,
    Audit,
}

#[derive(Debug)]
pub struct Violation(pub Rule, pub String);

pub type Checked = Result<(), Violation>;

pub fn require(holds: bool, rule: Rule, otherwise: &str) -> Checked {
    if holds { Ok(()) } else { Err(Violation(rule, otherwise.to_owned())) }
}

struct Request {
    ask: Ask,
    facts: &'static Facts,
    asked: Time,
    timeout_ms: u64,
    end: Option<End>,
}

#[derive(Clone)]
struct End {
    at: Time,
    is_grant: bool,
    via: Via,
    person: Option<Sender>,
    /// Something has happened after which a grant is not handed out again.
    is_spent: bool,
}

#[derive(Default)]
pub struct Checker {
    now: Time,
    settings: Settings,
    requests: BTreeMap<RequestId, Request>,
    batches: Vec<batches::Batch>,
    cards: Vec<cards::Card>,
    /// Approvals in a row, by sender and class.
    streaks: BTreeMap<(Sender, &'static str), u32>,
    /// When each mute began, and its length.
    mutes: BTreeMap<(Sender, &'static str), (Time, u64)>,
    is_read_only: bool,
    own_levels: BTreeMap<Sender, Level>,
    undone: BTreeSet<(TraceId, Sender)>,
}

impl Checker {
    /// Judges what came of one input.
    pub fn step(&mut self, now: Time, input: &Input, seen: &Seen) -> Checked {
        self.now = now;
        self.expire_batches();
        self.mutes.retain(|_, (start, length)| !now.has_lasted(*start, *length));
        // What was due ends before the input is taken.
        let (due, events): (Vec<_>, Vec<_>) = seen.events.iter().partition(|event| {
            let known = event.settles().and_then(|request_id| self.requests.get(&request_id));
            known.is_some_and(|request| match event {
                Event::Denied { by: Denier::Rule(DenialRule::Away), .. } => {
                    self.finds_nobody(request)
                }
                _ => matches!(event, Event::Timeout { .. }),
            })
        });
        due.into_iter().try_for_each(|event| self.verdict(event, input))?;
        self.take_input(input, seen)?;
        for event in events {
            match event {
                Event::Pending(request) => self.pending(request.request_id, input)?,
                _ if event.settles().is_some() => self.verdict(event, input)?,
                _ => self.batch_event(event, input)?,
            }
        }
        if let Told::Verdict(approval) = &seen.told {
            self.told(approval)?;
        }
        self.nothing_waits_in_vain(seen)?;
        self.list_is_true(&seen.batches)
    }

    /// Judges the end of a run, which is past every deadline.
    pub fn finish(&self) -> Checked {
        require(self.waiting().next().is_none(), Rule::OneVerdict, "a request never ended")
    }

    fn take_input(&mut self, input: &Input, seen: &Seen) -> Checked {
        match input {
            Input::Start(_, settings) => {
                self.cards.clear();
                self.configure(settings);
            }
            Input::Configure(settings) => self.configure(settings),
            Input::Ask(ask) => self.ask(ask, seen)?,
            Input::Show { request_id, approver } => self.show(*request_id, approver, &seen.told)?,
            Input::Answer(answer) => self.answer(answer, seen)?,
            Input::Withdraw(request_id) => self.latecomer(*request_id, &seen.told)?,
            Input::Finish(request_id) => self.spend(|ask| ask.request_id == *request_id),
            Input::Revoke { batch_id, sender } => self.revoke(*batch_id, sender, &seen.told)?,
            Input::Autonomy { level, sender } => self.set_autonomy(*level, sender.as_ref()),
            Input::Unmute => self.mutes.clear(),
            Input::Undo { by, is_person } => self.undo(by, *is_person, &seen.told)?,
            Input::Distrust => self.end_batches(Rule::Revocation, |_| true),
            Input::Tick | Input::Prepare { .. } => {}
        }
        Ok(())
    }

    fn configure(&mut self, settings: &Settings) {
        self.lower_limits(settings);
        self.settings = settings.clone();
        if is_strict(settings) {
            for request in self.requests.values_mut() {
                request.facts = request.ask.action.facts(true);
            }
        }
    }

    fn set_autonomy(&mut self, level: Level, sender: Option<&Sender>) {
        match sender {
            Some(sender) => drop(self.own_levels.insert(sender.clone(), level)),
            None => {
                self.is_read_only = level == Level::ReadOnly;
                self.own_levels.retain(|_, own| *own == Level::ReadOnly);
            }
        }
        let concerns = |other: &Sender| sender.is_none_or(|sender| sender == other);
        self.end_batches(Rule::Autonomy, |batch| concerns(&batch.sender));
        self.spend(|ask| concerns(&ask.sender));
    }

    fn undo(&mut self, by: &Sender, is_person: bool, told: &Told) -> Checked {
        let is_granter = |end: &End| is_person && end.is_grant && end.person.as_ref() == Some(by);
        let mut own = (self.requests.values())
            .filter(|request| request.ask.sender == *by || request.end.iter().any(is_granter));
        let Told::Undone(trace_id, sender) = told else {
            let has_none = own.all(|request| {
                request.facts.opens_away || request.end.iter().any(|end| !end.is_grant)
            });
            return require(has_none, Rule::Undo, "it found nothing to undo");
        };
        let is_in_trace = |ask: &Ask| ask.trace_id == *trace_id && ask.sender == *sender;
        require(own.any(|it| is_in_trace(&it.ask)), Rule::Undo, "the trace is not the caller's")?;
        self.undone.insert((*trace_id, sender.clone()));
        self.spend(is_in_trace);
        Ok(())
    }

    fn spend(&mut self, concerns: impl Fn(&Ask) -> bool) {
        let concerned = self.requests.values_mut().filter(|request| concerns(&request.ask));
        concerned.flat_map(|request| &mut request.end).for_each(|end| end.is_spent = true);
    }

    fn waiting(&self) -> impl Iterator<Item = &Request> {
        self.requests.values().filter(|request| request.end.is_none())
    }

    /// Whether a rule refuses it without asking anybody.
    fn is_refused(&self, request: &Request) -> bool {
        let Ask { sender, trace_id, .. } = &request.ask;
        request.facts.is_never
            || self.finds_nobody(request)
            || self.own_levels.get(sender).map_or(self.is_read_only, |own| *own == Level::ReadOnly)
            || self.undone.contains(&(*trace_id, sender.clone()))
    }

    fn is_overdue(&self, request: &Request) -> bool {
        self.now.has_lasted(request.asked, request.timeout_ms)
    }

    fn nothing_waits_in_vain(&self, seen: &Seen) -> Checked {
        self.waiting().try_for_each(|request| {
            require(!self.is_overdue(request), Rule::Deadline, "a request outlives its deadline")?;
            require(!self.is_refused(request), Rule::Refusal, "a refused request still waits")?;
            let is_held_up =
                self.is_covered(request) && !seen.preparing.contains(&request.ask.request_id);
            require(!is_held_up, Rule::Progress, "a request waits although batches cover it")
        })
    }
}
