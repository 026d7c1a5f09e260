//! What oversight needs to know about each request, in a table small enough to add up at will.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use myclaw::approval::undo::ActionEvent;
use myclaw::approval::{
    Denier, EffectClass, Event, Request, RequestId, Sender, Timestamp, TraceId, UndoStatus,
};

/// The place of a record among those that were read. In a sound ledger it is the record's `seq`.
pub type Row = u32;

/// What became of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It has no verdict yet.
    Pending,
    /// A person approved.
    Granted,
    /// A batch granted it unseen.
    Batch,
    /// A person refused.
    Denied,
    /// A rule refused.
    Refused,
    /// Nobody answered.
    Timeout,
    /// It ended before anybody answered.
    Withdrawn,
}

impl Fate {
    /// Every fate, in the order in which they are offered as a filter.
    pub const ALL: [Self; 7] = [
        Self::Pending,
        Self::Granted,
        Self::Batch,
        Self::Denied,
        Self::Refused,
        Self::Timeout,
        Self::Withdrawn,
    ];

    /// The fate that `event` seals, if it is a verdict.
    pub fn of(event: &Event) -> Option<Self> {
        Some(match event {
            Event::Granted { .. } => Self::Granted,
            Event::BatchAutoGranted { .. } => Self::Batch,
            Event::Denied { by: Denier::Person(_), .. } => Self::Denied,
            Event::Denied { by: Denier::Rule(_), .. } => Self::Refused,
            Event::Timeout { .. } => Self::Timeout,
            Event::Withdrawn { .. } => Self::Withdrawn,
            _ => return None,
        })
    }

    /// In a word.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Granted => "granted",
            Self::Batch => "by batch",
            Self::Denied => "denied",
            Self::Refused => "refused",
            Self::Timeout => "timeout",
            Self::Withdrawn => "withdrawn",
        }
    }
}

/// One request. There is one for every request ever made, so it is small.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fact {
    /// When it was asked.
    pub at: Timestamp,
    /// Its trace, as [`Facts::trace_key`] gives it.
    pub trace: u64,
    /// Its `pending` record.
    pub asked: Row,
    /// Its verdict, unless it is pending.
    pub ended: Row,
    /// Who asked, as a place in [`Facts::senders`].
    pub sender: u32,
    /// Its main class, as a place in [`Facts::classes`].
    pub class: u32,
    /// Its further classes, as a place in [`Facts::extras`].
    pub extras: u32,
    /// For a person's answer, the milliseconds since the card was armed. A denial can be earlier.
    pub reaction_ms: i32,
    /// What became of it.
    pub fate: Fate,
    /// Whether it was answered on a tutor card.
    pub tutor: bool,
    /// Whether the answer opened a batch.
    pub opened_batch: bool,
}

impl Fact {
    /// Its fate as it was known once the record at `row` was written.
    pub fn fate_at(&self, row: Row) -> Fate {
        if self.ended <= row { self.fate } else { Fate::Pending }
    }
}

/// One `undo` event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UndoFact {
    /// Its record.
    pub row: Row,
    /// When.
    pub at: Timestamp,
    /// Its trace, as [`Facts::trace_key`] gives it.
    pub trace: u64,
    /// What came of it.
    pub status: UndoStatus,
}

/// Every request and undo, from the chain alone: erasing details changes nothing here.
#[derive(Debug, Default)]
pub struct Facts {
    /// The requests, oldest first.
    pub requests: Vec<Fact>,
    /// The undos, oldest first.
    pub undos: Vec<UndoFact>,
    /// Every sender.
    pub senders: IndexSet<Sender, RandomState>,
    /// Every main class, as it was spelled.
    pub classes: IndexSet<EffectClass, RandomState>,
    /// Every list of further classes, the empty one included.
    pub extras: IndexSet<Vec<EffectClass>, RandomState>,
    waiting: HashMap<RequestId, usize>,
    hasher: RandomState,
}

impl Facts {
    /// Takes in a record. If it opens or ends a request, this gives that request's place.
    pub fn push(&mut self, row: Row, at: Timestamp, event: &Event) -> Option<usize> {
        match event {
            Event::Pending(request) => Some(self.open(row, at, request)),
            Event::Action(ActionEvent::Undo { attempt, status, .. }) => {
                let trace = self.trace_key(attempt.trace_id, &attempt.sender);
                self.undos.push(UndoFact { row, at, trace, status: *status });
                None
            }
            _ => self.close(row, event),
        }
    }

    /// A short stand-in for one sender's trace. It means nothing in another table.
    pub fn trace_key(&self, trace_id: TraceId, sender: &Sender) -> u64 {
        self.hasher.hash_one((trace_id, sender))
    }

    /// Who made a request.
    pub fn sender(&self, fact: &Fact) -> &Sender {
        &self.senders[fact.sender as usize]
    }

    /// A request's main class.
    pub fn class(&self, fact: &Fact) -> &EffectClass {
        &self.classes[fact.class as usize]
    }

    fn open(&mut self, row: Row, at: Timestamp, request: &Request) -> usize {
        let place = self.requests.len();
        self.waiting.entry(request.request_id).or_insert(place);
        let extras = request.extra_classes.iter().map(|class| class.name.clone()).collect();
        self.requests.push(Fact {
            at,
            trace: self.trace_key(request.trace_id, &request.sender),
            asked: row,
            ended: Row::MAX,
            sender: self.senders.insert_full(request.sender.clone()).0 as u32,
            class: self.classes.insert_full(request.effect_class.name.clone()).0 as u32,
            extras: self.extras.insert_full(extras).0 as u32,
            reaction_ms: 0,
            fate: Fate::Pending,
            tutor: false,
            opened_batch: false,
        });
        place
    }

    fn close(&mut self, row: Row, event: &Event) -> Option<usize> {
        let fate = Fate::of(event)?;
        let place = self.waiting.remove(&event.settles()?)?;
        let fact = &mut self.requests[place];
        (fact.ended, fact.fate) = (row, fate);
        fact.opened_batch = matches!(event, Event::Granted { window: Some(_), .. });
        if let Some(answer) = event.answer() {
            let reaction = i128::from(answer.served.0) - i128::from(answer.pause.0);
            fact.reaction_ms = reaction.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
            fact.tutor = answer.tutor.is_some();
        }
        Some(place)
    }
}
