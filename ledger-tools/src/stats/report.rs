//! The figures of a selection of requests: in all, by class and over time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use myclaw::approval::{EffectClass, Timestamp, UndoStatus};
use serde::Serialize;

use super::calendar::Slot;
use super::figures::Tally;
use super::{Figures, Grain};
use crate::index::{Fate, Index, IndexedRequest, Row, Selection};

/// How many classes get figures of their own. Every folder can be a class.
const CLASSES_MAX: usize = 1000;

/// What a report is to be about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ReportQuery {
    /// Which requests count.
    pub selection: Selection,
    /// Of those, only the ones with exactly this class.
    pub class: Option<EffectClass>,
    /// The last record that counts.
    pub last: Row,
    /// The length of a period, if it is not to be fitted to the span of the requests.
    pub grain: Option<Grain>,
}

/// The answer to a [`ReportQuery`]. A request counts at the time at which it was asked.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Report {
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
pub(crate) struct ClassFigures {
    /// The class. It is not escaped.
    pub effect_class: EffectClass,
    /// Its figures.
    #[serde(flatten)]
    pub figures: Figures,
}

/// The figures of one period.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct PeriodFigures {
    /// Its name, which is its start on the reader's clock.
    pub start: String,
    /// Its number, for finding the gaps.
    #[serde(skip)]
    pub number: i64,
    /// Its figures.
    #[serde(flatten)]
    pub figures: Figures,
}

/// The latest undo of a trace, and the classes of the requests that it was for.
struct Undo<'a> {
    row: Row,
    at: Timestamp,
    status: UndoStatus,
    classes: BTreeSet<&'a EffectClass>,
}

impl ReportQuery {
    /// Adds up the requests and undos that it is about.
    pub(crate) fn answer(&self, index: &Index) -> Report {
        self.answer_for_all(std::slice::from_ref(index))
    }

    /// Like [`answer`](Self::answer), for several ledgers together.
    pub(super) fn answer_for_all(&self, indexes: &[Index]) -> Report {
        let chosen = indexes.iter().flat_map(|index| {
            let timed = self.named(index).map(move |it| (index, it, index.time(it.asked)));
            timed.filter(|(.., at)| self.selection.includes_time(*at))
        });
        let times = chosen.clone().map(|(.., at)| at);
        let (from, to) = (times.clone().min(), times.max());
        let span = from.zip(to).map(|(from, to)| to.since(from)).unwrap_or_default();
        let grain = self.grain.unwrap_or_else(|| Grain::fitting(span));

        let (mut total, mut periods) = (Tally::default(), BTreeMap::<i64, Tally>::new());
        let undos: Vec<_> = indexes.iter().flat_map(|index| self.undos(index)).collect();
        let undone_classes = undos.iter().flat_map(|undo| undo.classes.iter().copied());
        let (mut classes, classes_left_out) = busiest(
            chosen.clone().map(|(index, it, _)| index.main_class(it)).chain(undone_classes),
        );
        for (index, request, at) in chosen {
            let (slot, fate) = (Slot::of(at, grain), request.fate_at(self.last));
            let tallies = [&mut total, periods.entry(slot.period).or_default()];
            for tally in tallies.into_iter().chain(classes.get_mut(index.main_class(request))) {
                tally.add(request, fate, slot.hour);
            }
        }
        for Undo { at, status, classes: undone, .. } in undos {
            total.add_undo(status);
            periods.entry(Slot::of(at, grain).period).or_default().add_undo(status);
            for class in undone {
                classes.entry(class).and_modify(|tally| tally.add_undo(status));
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
            classes: ranked(classes),
            classes_left_out,
            period: grain,
            periods: periods.collect(),
        }
    }

    /// The requests of its senders and classes, at whatever time.
    fn named<'a>(&self, index: &'a Index) -> impl Iterator<Item = &'a IndexedRequest> + Clone {
        index.requests_by(self.last).iter().filter(move |request| {
            self.selection.includes_subject(index.subject(request.asked))
                && self.class.as_ref().is_none_or(|class| class == index.main_class(request))
        })
    }

    /// The undos that found something of those requests to undo.
    fn undos<'a>(&self, index: &'a Index) -> Vec<Undo<'a>> {
        let undos = index.undos.range(..=self.last).filter(|(row, status)| {
            **status != UndoStatus::AlreadyCompleted
                && self.selection.includes_time(index.time(**row))
        });
        // An undo that asks first is two attempts, so a trace counts once, by its latest.
        let undos = undos.filter_map(|(&row, &status)| {
            let trace = index.trace_key(index.request_of(row)?);
            Some((trace, Undo { row, at: index.time(row), status, classes: BTreeSet::new() }))
        });
        let mut latest: HashMap<_, _> = undos.collect();
        for request in self.named(index) {
            if let Some(undo) = latest.get_mut(&index.trace_key(request))
                && request.asked < undo.row
                && !matches!(request.fate, Fate::Denied | Fate::Refused | Fate::Timeout)
            {
                undo.classes.insert(index.main_class(request));
            }
        }
        latest.into_values().filter(|undo| !undo.classes.is_empty()).collect()
    }
}

fn ranked(tallies: HashMap<&EffectClass, Tally>) -> Vec<ClassFigures> {
    let figures = tallies.into_iter().map(|(class, tally)| ClassFigures {
        effect_class: class.clone(),
        figures: tally.finish(),
    });
    let mut classes: Vec<_> = figures.collect();
    classes.sort_by_cached_key(|ClassFigures { effect_class, figures }| {
        (Reverse((figures.cards, figures.requests)), effect_class.clone())
    });
    classes
}

/// An empty tally for each of the classes that occur most often, and how many others there are.
fn busiest<'a>(
    classes: impl Iterator<Item = &'a EffectClass>,
) -> (HashMap<&'a EffectClass, Tally>, usize) {
    let mut counts = HashMap::<_, u32>::default();
    classes.for_each(|class| *counts.entry(class).or_default() += 1);
    let mut ranks: Vec<_> = counts.into_iter().map(|(class, n)| (Reverse(n), class)).collect();
    ranks.sort_unstable();
    let tallies = ranks.iter().take(CLASSES_MAX).map(|(_, class)| (*class, Tally::default()));
    (tallies.collect(), ranks.len().saturating_sub(CLASSES_MAX))
}
