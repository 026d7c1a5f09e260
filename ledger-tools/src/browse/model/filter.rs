//! Which rows the timeline lists.

use myclaw::approval::{BatchId, EffectClass, Event, Sender, TraceId};

use super::search::Search;
use super::{BatchLife, Index};
use crate::stats::{Fact, Fate, Row, Selection};

/// The requests that a link leads to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    Trace(TraceId, Sender),
    /// The approval that opened a batch, and what the batch granted.
    Batch(BatchId),
    /// Exactly one main class, from one sender or from all.
    Class(EffectClass, Option<Sender>),
}

/// What a row has to meet, all of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Filter {
    pub selection: Selection,
    /// The selection's two times, as they were typed.
    pub times: [String; 2],
    pub fate: Option<Fate>,
    pub scope: Option<Scope>,
    /// Words that must all occur.
    pub text: String,
}

impl Filter {
    /// Whether it lets everything through.
    pub fn is_empty(&self) -> bool {
        self.selection == Selection::default()
            && self.fate.is_none()
            && self.scope.is_none()
            && self.text.trim().is_empty()
    }

    /// The terms of its selection, for a title. They are not escaped.
    pub fn selection_terms(&self) -> Vec<String> {
        let Selection { since, until, sender, class } = &self.selection;
        let since = since.map(|_| format!("since {}", self.times[0]));
        let until = until.map(|_| format!("until {}", self.times[1]));
        [sender.clone(), class.clone(), since, until].into_iter().flatten().collect()
    }

    /// All its terms, for a title. They are not escaped.
    pub fn terms(&self) -> Vec<String> {
        let scope = self.scope.as_ref().map(|scope| match scope {
            Scope::Trace(trace_id, _) => format!("trace {}", trace_id.short()),
            Scope::Batch(batch_id) => format!("batch {}", batch_id.short()),
            Scope::Class(class, Some(sender)) => format!("{class} from {sender}"),
            Scope::Class(class, None) => class.to_string(),
        });
        let fate = self.fate.map(|fate| fate.as_str().to_owned());
        let text = (!self.text.trim().is_empty()).then(|| format!("/{}", self.text));
        scope.into_iter().chain(self.selection_terms()).chain(fate).chain(text).collect()
    }
}

/// A [`Filter`] made ready for one index.
pub struct Matcher<'a> {
    index: &'a Index,
    filter: &'a Filter,
    is_raw: bool,
    search: Search,
}

impl<'a> Matcher<'a> {
    pub fn new(index: &'a Index, filter: &'a Filter, is_raw: bool) -> Self {
        Self { index, filter, is_raw, search: Search::new(&filter.text) }
    }

    /// Whether `row` is listed. Damage always is, since it may have held a match.
    pub fn matches(&self, row: Row) -> bool {
        if self.index.breaks.contains_key(&row) {
            return true;
        }
        let fact = self.index.fact(row);
        let is_about = fact.map_or_else(|| self.admits_other(row), |fact| self.admits(row, fact));
        // A request is found by its verdict too, and any other event by its request.
        let related = fact.map(|fact| if fact.asked == row { fact.ended } else { fact.asked });
        let related = related.filter(|related| !self.is_raw || *related < row);
        let records = [row].into_iter().chain(related).filter_map(|row| self.index.record(row));
        is_about && self.is_in_time(row) && self.search.finds(records)
    }

    fn admits(&self, row: Row, fact: &Fact) -> bool {
        let facts = &self.index.facts;
        let is_in_scope = |scope: &Scope| match scope {
            Scope::Trace(trace_id, sender) => fact.trace == facts.trace_key(*trace_id, sender),
            Scope::Batch(id) => {
                self.index.batches.get(id).is_some_and(|batch| self.owns(batch, row, fact))
            }
            Scope::Class(class, sender) => {
                facts.class(fact) == class
                    && sender.as_ref().is_none_or(|wanted| wanted == facts.sender(fact))
            }
        };
        self.filter.fate.is_none_or(|fate| fate == fact.fate)
            && self.filter.selection.names(facts, fact)
            && self.filter.scope.as_ref().is_none_or(is_in_scope)
    }

    fn owns(&self, batch: &BatchLife, row: Row, fact: &Fact) -> bool {
        batch.ended == Some(row)
            || batch.uses.binary_search(&fact.ended).is_ok()
            || self.index.fact(batch.opened).is_some_and(|opener| opener.asked == fact.asked)
    }

    /// For an event that is about no request.
    fn admits_other(&self, row: Row) -> bool {
        let Filter { selection, fate, scope, .. } = self.filter;
        if fate.is_some() || scope.is_some() {
            return false;
        } else if selection.sender.is_none() && selection.class.is_none() {
            return true;
        }
        match self.index.record(row).and_then(|record| record.event().ok()) {
            Some(Event::TutorUnmuted { sender, effect_class, .. }) => {
                selection.has_sender(sender.as_str())
                    && selection.has_class(effect_class.name.as_str())
            }
            Some(Event::AutonomyChanged { sender: Some(sender), .. }) => {
                selection.has_sender(sender.as_str()) && selection.class.is_none()
            }
            _ => false,
        }
    }

    fn is_in_time(&self, row: Row) -> bool {
        let selection = &self.filter.selection;
        let at = || match self.index.request(row) {
            Some(fact) => Some(fact.at),
            None => self.index.record(row).map(|record| record.at().wall),
        };
        selection.since.or(selection.until).is_none() || at().is_some_and(|at| selection.spans(at))
    }
}
