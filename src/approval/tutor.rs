//! The projection of tutor counters: how much each class is trusted, and so how little it is read.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{Class, EffectClass, Millis, Moment, Request, Sender, Settings, Timestamp};

/// How far back a tutor card's history goes.
const MEMORY: Millis = Millis::days(30);

type Key = (Sender, EffectClass);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Counter {
    class: Class,
    streak: u32,
    catches: u32,
    /// The times of the approvals within [`MEMORY`], oldest first.
    approvals: VecDeque<Timestamp>,
}

/// The history that a tutor card shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Track {
    /// Approvals in a row.
    pub streak: u32,
    /// Approvals in the last 30 days.
    pub approvals: u32,
    /// The time since the first of those.
    pub span: Millis,
}

/// A counter as clients get it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TutorCounter {
    /// Who asks.
    pub sender: Sender,
    /// For what.
    pub effect_class: EffectClass,
    /// Explicit approvals in a row.
    pub count: u32,
    /// Whether the next card is a tutor card.
    pub due: bool,
    /// How many tutor cards ended in a denial.
    pub catches: u32,
    /// When the mute ends, if there is one.
    pub muted_until: Option<Timestamp>,
}

/// The counters and mutes, by sender and class.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tutor {
    counters: BTreeMap<Key, Counter>,
    mutes: BTreeMap<Key, (Class, Moment)>,
}

fn key(sender: &Sender, class: &Class) -> Key {
    (sender.clone(), class.key().clone())
}

impl Tutor {
    /// The history for a tutor card, if that is what `request` gets at `now`.
    pub fn due(&self, request: &Request, settings: &Settings, now: Moment) -> Option<Track> {
        let key = key(&request.sender, request.tutor_class());
        let counter =
            self.counters.get(&key).filter(|counter| self.is_due(&key, counter, settings, now))?;
        let recent = counter.approvals.iter().filter(|at| now.wall.since(**at) <= MEMORY);
        Some(Track {
            streak: counter.streak,
            approvals: recent.clone().count() as u32,
            span: recent.min().map_or(Millis(0), |first| now.wall.since(*first)),
        })
    }

    fn is_due(&self, key: &Key, counter: &Counter, settings: &Settings, now: Moment) -> bool {
        counter.streak >= settings.tutor_after && self.muted_until(key, now).is_none()
    }

    fn muted_until(&self, key: &Key, now: Moment) -> Option<Timestamp> {
        self.mutes.get(key).filter(|(_, until)| !now.reached(*until)).map(|(_, until)| until.wall)
    }

    /// Every counter, by sender and class.
    pub fn counters(&self, settings: &Settings, now: Moment) -> Vec<TutorCounter> {
        let list = self.counters.iter().map(|(key, counter)| TutorCounter {
            sender: key.0.clone(),
            effect_class: counter.class.name.clone(),
            count: counter.streak,
            due: self.is_due(key, counter, settings, now),
            catches: counter.catches,
            muted_until: self.muted_until(key, now),
        });
        list.collect()
    }

    /// Every mute that has not been recorded as over, with its deadline.
    pub fn mutes(&self) -> impl Iterator<Item = (&Sender, &Class, Moment)> {
        self.mutes.iter().map(|((sender, _), (class, until))| (sender, class, *until))
    }

    fn counter(&mut self, sender: &Sender, class: &Class) -> &mut Counter {
        self.counters.entry(key(sender, class)).or_insert_with(|| Counter {
            class: class.clone(),
            streak: 0,
            catches: 0,
            approvals: VecDeque::new(),
        })
    }

    pub(super) fn approved(&mut self, request: &Request, on_tutor_card: bool, at: Moment) {
        let counter = self.counter(&request.sender, request.tutor_class());
        counter.streak = if on_tutor_card { 0 } else { counter.streak.saturating_add(1) };
        while counter.approvals.pop_front_if(|first| at.wall.since(*first) > MEMORY).is_some() {}
        counter.approvals.push_back(at.wall);
    }

    pub(super) fn denied(&mut self, request: &Request) {
        if let Some(counter) = self.counters.get_mut(&key(&request.sender, request.tutor_class())) {
            counter.streak = 0;
        }
    }

    pub(super) fn caught(&mut self, sender: &Sender, class: &Class) {
        let counter = self.counter(sender, class);
        counter.catches = counter.catches.saturating_add(1);
    }

    pub(super) fn mute(&mut self, sender: &Sender, class: &Class, until: Moment) {
        self.mutes.insert(key(sender, class), (class.clone(), until));
    }

    pub(super) fn unmute(&mut self, sender: &Sender, class: &Class) {
        self.mutes.remove(&key(sender, class));
    }
}
