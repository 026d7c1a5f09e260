//! The figures of one group of requests.

use myclaw::approval::UndoStatus;
use serde::Serialize;

use crate::index::{Fate, IndexedRequest};

/// Each bar of the histogram: its label, and the milliseconds after arming at which it begins.
const BARS: [(&str, Option<i32>); 8] = [
    ("before", None),
    ("0-0.5 s", Some(0)),
    ("0.5-1 s", Some(500)),
    ("1-2 s", Some(QUICK_MS)),
    ("2-5 s", Some(2_000)),
    ("5-15 s", Some(5_000)),
    ("15-60 s", Some(15_000)),
    ("60 s +", Some(60_000)),
];
const QUICK_MS: i32 = 1_000;

/// With fewer answers than this, nothing is called a reflex.
const REFLEX_ANSWERS_MIN: u64 = 20;
const REFLEX_APPROVAL_RATE: f64 = 0.9;
const REFLEX_QUICK_SHARE: f64 = 0.5;

/// What a group of requests adds up to. A rate is `None` where there is nothing to divide by.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub(crate) struct Figures {
    /// All requests.
    pub requests: u64,
    /// Those that a person approved.
    pub granted: u64,
    /// Those that a person denied.
    pub denied: u64,
    /// Those that nobody answered.
    pub timeouts: u64,
    /// Those that a batch granted unseen.
    pub saved_by_batches: u64,
    /// Those that a rule refused.
    pub refused: u64,
    /// Those that were withdrawn.
    pub withdrawn: u64,
    /// Those that still wait.
    pub pending: u64,
    /// Those that were left to a person: granted, denied or timed out.
    pub cards: u64,
    /// The share of answers that were approvals.
    pub approval_rate: Option<f64>,
    /// Answers in the first second after arming.
    pub within_second: u64,
    /// Their share of all answers.
    pub within_second_share: Option<f64>,
    /// The median time from arming to the answer.
    pub median_ms: Option<i32>,
    /// The hours of the clock that had a card.
    pub active_hours: u64,
    /// Cards in each of those hours, on average.
    pub cards_per_hour: Option<f64>,
    /// Cards in the busiest of them.
    pub busiest_hour: u64,
    /// Approvals that opened a batch.
    pub batch_approvals: u64,
    /// Tutor cards that were answered.
    pub tutor_cards: u64,
    /// Tutor cards that were denied.
    pub tutor_catches: u64,
    /// Traces in which an undo found something left to undo.
    pub undos: u64,
    /// Those after which nothing of the effect remained.
    pub undos_complete: u64,
    /// Whether nearly all answers were approvals, and most came at once.
    pub reflex: bool,
    /// How many answers came how long after arming.
    pub histogram: [Bar; BARS.len()],
}

/// One bar of the histogram.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Bar {
    /// Its range, for a person.
    #[serde(skip)]
    pub label: &'static str,
    /// Where it begins. The bar of denials before arming has no beginning.
    pub from_ms: Option<i32>,
    /// Where the next begins.
    pub to_ms: Option<i32>,
    /// How many answers fall in it.
    pub answers: u64,
}

impl Bar {
    /// Whether it lies within the first second after arming.
    pub(crate) fn is_quick(&self) -> bool {
        self.from_ms.is_some_and(|from| from < QUICK_MS)
    }
}

impl Figures {
    /// How many cards a person answered.
    pub(crate) fn answers(&self) -> u64 {
        self.granted + self.denied
    }

    /// The share of would-be cards that batches spared.
    pub(crate) fn saved_share(&self) -> Option<f64> {
        ratio(self.saved_by_batches, self.saved_by_batches + self.cards)
    }

    /// Whether anyone is still reading, in a sentence.
    pub(crate) fn finding(&self) -> &'static str {
        if self.reflex {
            "Approval looks like a reflex: nearly all yes, and mostly within a second."
        } else if self.answers() < REFLEX_ANSWERS_MIN {
            "Too few answers to tell whether approval has become a reflex."
        } else if self.within_second_share >= Some(REFLEX_QUICK_SHARE) {
            "Most answers come within a second, but more than one in ten is a no."
        } else {
            "No sign of a reflex: most answers take more than a second."
        }
    }
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// [`Figures`] in the making.
#[derive(Debug, Default)]
pub(super) struct Tally {
    figures: Figures,
    reactions_ms: Vec<i32>,
    /// The cards of each run within one hour. An hour recurs if the clock was set back.
    hours: Vec<(i64, u64)>,
}

impl Tally {
    pub(super) fn add(&mut self, request: &IndexedRequest, fate: Fate, hour: i64) {
        let figures = &mut self.figures;
        figures.requests += 1;
        *match fate {
            Fate::Pending => &mut figures.pending,
            Fate::Granted => &mut figures.granted,
            Fate::Batch => &mut figures.saved_by_batches,
            Fate::Denied => &mut figures.denied,
            Fate::Refused => &mut figures.refused,
            Fate::Timeout => &mut figures.timeouts,
            Fate::Withdrawn => &mut figures.withdrawn,
        } += 1;
        if matches!(fate, Fate::Granted | Fate::Denied) {
            self.reactions_ms.push(request.reaction_ms);
            figures.batch_approvals += u64::from(request.opened_batch);
            figures.tutor_cards += u64::from(request.tutor);
            figures.tutor_catches += u64::from(request.tutor && fate == Fate::Denied);
        }
        if matches!(fate, Fate::Granted | Fate::Denied | Fate::Timeout) {
            figures.cards += 1;
            match self.hours.last_mut() {
                Some((last, cards)) if *last == hour => *cards += 1,
                _ => self.hours.push((hour, 1)),
            }
        }
    }

    pub(super) fn add_undo(&mut self, status: UndoStatus) {
        self.figures.undos += 1;
        self.figures.undos_complete += u64::from(status == UndoStatus::Undone);
    }

    pub(super) fn finish(self) -> Figures {
        let Self { mut figures, mut reactions_ms, mut hours } = self;
        figures.histogram = std::array::from_fn(|place| {
            let (label, from_ms) = BARS[place];
            let to_ms = BARS.get(place + 1).and_then(|(_, from_ms)| *from_ms);
            Bar { label, from_ms, to_ms, answers: 0 }
        });
        for &reaction in &reactions_ms {
            let place = BARS.partition_point(|(_, from_ms)| *from_ms <= Some(reaction)) - 1;
            figures.histogram[place].answers += 1;
        }
        let quick = figures.histogram.iter().filter(|bar| bar.is_quick());
        figures.within_second = quick.map(|bar| bar.answers).sum();
        figures.within_second_share = ratio(figures.within_second, figures.answers());
        figures.approval_rate = ratio(figures.granted, figures.answers());
        let middle = reactions_ms.len().checked_sub(1).map(|last| last / 2);
        figures.median_ms = middle.map(|middle| *reactions_ms.select_nth_unstable(middle).1);

        hours.sort_unstable();
        for runs in hours.chunk_by(|one, other| one.0 == other.0) {
            figures.active_hours += 1;
            figures.busiest_hour = figures.busiest_hour.max(runs.iter().map(|run| run.1).sum());
        }
        figures.cards_per_hour = ratio(figures.cards, figures.active_hours);
        figures.reflex = figures.answers() >= REFLEX_ANSWERS_MIN
            && figures.approval_rate >= Some(REFLEX_APPROVAL_RATE)
            && figures.within_second_share >= Some(REFLEX_QUICK_SHARE);
        figures
    }
}
