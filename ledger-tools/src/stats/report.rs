//! The figures of a selection of requests: in all, by class and over time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use myclaw::approval::{EffectClass, Timestamp, UndoStatus};
use serde::Serialize;

use super::calendar::Calendar;
use super::figures::Tally;
use super::{Fact, Facts, Fate, Figures, Grain, Row, Selection, UndoFact, Zone};

/// How many classes get figures of their own. Every folder can be a class.
const CLASSES_MAX: usize = 1000;

/// What a report is to be about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Question {
    /// Which requests count.
    pub selection: Selection,
    /// Of those, only the ones with exactly this class.
    pub class: Option<EffectClass>,
    /// The last record that counts.
    pub last: Row,
    /// The clock that hours and days go by.
    pub zone: Zone,
    /// The length of a period, if it is not to be fitted to the span of the requests.
    pub grain: Option<Grain>,
}

/// The answer to a [`Question`]. A request counts at the time at which it was asked.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Report {
    /// The earliest request.
    pub from: Option<Timestamp>,
    /// The latest request.
    pub to: Option<Timestamp>,
    /// All of them together.
    pub total: Figures,
    /// Each class, the one with the most cards first.
    pub classes: Vec<ClassFigures>,
    /// How many more classes there are. They count in the total and in the periods.
    pub classes_left_out: usize,
    /// The length of a period.
    pub period: Grain,
    /// Each period in which anything happened, oldest first.
    pub periods: Vec<PeriodFigures>,
}

/// The figures of one class.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ClassFigures {
    /// The class. It is not escaped.
    pub effect_class: EffectClass,
    /// Its figures.
    #[serde(flatten)]
    pub figures: Figures,
}

/// The figures of one period.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PeriodFigures {
    /// Its name, which is its start on the reader's clock.
    pub start: String,
    /// Its number, for finding the gaps.
    #[serde(skip)]
    pub number: i64,
    /// Its figures.
    #[serde(flatten)]
    pub figures: Figures,
}

impl Facts {
    /// Adds up the requests and undos that `question` is about.
    pub fn report(&self, question: &Question) -> Report {
        let class = question.class.as_ref().map(|class| self.classes.get_index_of(class));
        let known = self.requests.partition_point(|fact| fact.asked <= question.last);
        let named = self.requests[..known].iter().filter(|fact| {
            question.selection.names(self, fact)
                && class.is_none_or(|class| class == Some(fact.class as usize))
        });
        let chosen = named.clone().filter(|fact| question.selection.spans(fact.at));

        let times = chosen.clone().map(|fact| fact.at);
        let (from, to) = (times.clone().min(), times.max());
        let span = from.zip(to).map(|(from, to)| to.since(from)).unwrap_or_default();
        let grain = question.grain.unwrap_or_else(|| Grain::fitting(span));
        let mut calendar = Calendar::new(question.zone, grain);

        let undos = self.undos_of(named, question);
        let undone_classes = undos.iter().flat_map(|(_, classes)| classes.iter().copied());
        let (mut classes, classes_left_out) = busiest(chosen.clone(), undone_classes);
        let (mut total, mut periods) = (Tally::default(), BTreeMap::<i64, Tally>::new());
        for fact in chosen {
            let (slot, fate) = (calendar.slot(fact.at), fact.fate_at(question.last));
            let tallies = [&mut total, periods.entry(slot.period).or_default()];
            for tally in tallies.into_iter().chain(classes.get_mut(&fact.class)) {
                tally.add(fact, fate, slot.hour);
            }
        }
        for (undo, touched) in undos {
            total.add_undo(undo.status);
            periods.entry(calendar.slot(undo.at).period).or_default().add_undo(undo.status);
            for class in touched {
                classes.entry(class).and_modify(|tally| tally.add_undo(undo.status));
            }
        }

        let periods = periods.into_iter().map(|(number, tally)| PeriodFigures {
            start: grain.label(number),
            number,
            figures: tally.finish(),
        });
        Report {
            from,
            to,
            total: total.finish(),
            classes: self.ranked(classes),
            classes_left_out,
            period: grain,
            periods: periods.collect(),
        }
    }

    /// The undos that count, each with the classes of those of `requests` that are in its trace.
    fn undos_of<'a>(
        &self,
        requests: impl Iterator<Item = &'a Fact>,
        question: &Question,
    ) -> Vec<(UndoFact, Vec<u32>)> {
        let undos = self.undos.iter().filter(|undo| {
            undo.row <= question.last
                && undo.status != UndoStatus::AlreadyCompleted
                && question.selection.spans(undo.at)
        });
        // An undo that asks first is two attempts, so a trace counts once, by its latest.
        let latest: HashMap<u64, Row> = undos.clone().map(|undo| (undo.trace, undo.row)).collect();
        let undos = undos.filter(|undo| latest[&undo.trace] == undo.row);
        // For each undone trace: its classes, and the first request of each.
        let mut traces: HashMap<u64, BTreeMap<u32, Row>> =
            undos.clone().map(|undo| (undo.trace, BTreeMap::new())).collect();
        let had_effect =
            |fact: &&Fact| !matches!(fact.fate, Fate::Denied | Fate::Refused | Fate::Timeout);
        for fact in requests.filter(had_effect) {
            if let Some(classes) = traces.get_mut(&fact.trace) {
                classes.entry(fact.class).or_insert(fact.asked);
            }
        }
        let touched = undos.map(|undo| {
            let earlier = traces[&undo.trace].iter().filter(|(_, asked)| **asked < undo.row);
            (*undo, earlier.map(|(class, _)| *class).collect::<Vec<_>>())
        });
        touched.filter(|(_, classes)| !classes.is_empty()).collect()
    }

    fn ranked(&self, tallies: HashMap<u32, Tally>) -> Vec<ClassFigures> {
        let figures = tallies.into_iter().map(|(class, tally)| ClassFigures {
            effect_class: self.classes[class as usize].clone(),
            figures: tally.finish(),
        });
        let mut classes: Vec<_> = figures.collect();
        classes.sort_by_cached_key(|ClassFigures { effect_class, figures }| {
            (Reverse((figures.cards, figures.requests)), effect_class.clone())
        });
        classes
    }
}

/// An empty tally for each of the classes with the most requests, and how many others there are.
fn busiest<'a>(
    requests: impl Iterator<Item = &'a Fact>,
    undone: impl Iterator<Item = u32>,
) -> (HashMap<u32, Tally>, usize) {
    let mut counts = HashMap::<u32, u32>::default();
    for class in requests.map(|fact| fact.class).chain(undone) {
        *counts.entry(class).or_default() += 1;
    }
    let mut ranks: Vec<_> = counts.into_iter().map(|(class, n)| (Reverse(n), class)).collect();
    ranks.sort_unstable();
    let tallies = ranks.iter().take(CLASSES_MAX).map(|(_, class)| (*class, Tally::default()));
    (tallies.collect(), ranks.len().saturating_sub(CLASSES_MAX))
}
