//! What the rules knew at one point: now, or after any earlier record.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use myclaw::approval::undo::{self, UndoTarget};
use myclaw::approval::{Moment, State, TutorCounter};
use myclaw::ledger::{LedgerError, Mirror, Position};

use super::job::JobProgress;

/// How many undo targets are listed.
pub(crate) const TARGETS_MAX: usize = 1000;

/// The part of a [`State`] that the views show.
#[derive(Debug, Clone, Default)]
pub(crate) struct Projection {
    /// The one nearest to a tutor card comes first.
    pub counters: Vec<Arc<TutorCounter>>,
    pub tutor_after: u32,
    /// Newest first.
    pub targets: Vec<Arc<UndoTarget>>,
}

impl Projection {
    pub(crate) fn of(state: &State, now: Moment) -> Self {
        let mut counters = state.tutor.counters(&state.settings, now);
        counters.sort_by_key(|counter| {
            (counter.muted_until.is_some(), std::cmp::Reverse(counter.count))
        });
        let counters = counters.into_iter().map(Arc::new).collect();
        let targets = undo::targets(state).take(TARGETS_MAX).map(Arc::new).collect();
        Self { counters, tutor_after: state.settings.tutor_after, targets }
    }
}

/// A state, and the place in the file that it has got to.
pub(crate) struct Replay(State, Position);

/// The memory for one more [`State`] beside the index's. Time travel and verification each need
/// one, and take turns.
#[derive(Clone, Default)]
pub(crate) struct SpareState(Arc<Mutex<Option<Replay>>>);

impl SpareState {
    /// Waits until nobody else uses it. What was left in it is a replay that can go on.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Option<Replay>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The projection after the record at `offset`. Going forward takes only the records between.
    pub(crate) fn travel(
        &self,
        mirror: &Mirror,
        offset: u64,
        progress: &JobProgress,
    ) -> Result<Projection, LedgerError> {
        let mut spare = self.lock();
        if !progress.report(0, offset) {
            return Ok(Projection::default());
        }
        let earlier = spare.take().filter(|Replay(_, position)| position.offset <= offset);
        let Replay(mut state, from) = earlier.unwrap_or(Replay(State::default(), mirror.start()));
        let end = mirror.scan_past_damage(from, |found| {
            let Ok(record) = found else { return ControlFlow::Continue(()) };
            if record.offset() > offset || !progress.report(record.offset(), offset) {
                return ControlFlow::Break(());
            }
            if let Ok(event) = record.event() {
                state.apply(record.seq(), record.at(), &event);
            }
            ControlFlow::Continue(())
        })?;
        let projection = Projection::of(&state, state.latest);
        *spare = Some(Replay(state, end.position));
        Ok(projection)
    }
}
