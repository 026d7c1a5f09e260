//! The views, the things that they list, and the cursor in a list.

use std::sync::Arc;

use myclaw::approval::undo::UndoTarget;
use myclaw::approval::{BatchId, EffectClass, TutorCounter};

use super::model::{Session, Step, Turn};
use crate::index::Row;
use crate::story::ChangedFile;

/// One of the tabs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum View {
    Timeline,
    Batches,
    Tutor,
    Undo,
    Oversight,
    Work,
}

impl View {
    pub(crate) const ALL: [Self; 6] =
        [Self::Timeline, Self::Batches, Self::Tutor, Self::Undo, Self::Oversight, Self::Work];

    pub(crate) fn title(self) -> &'static str {
        ["Timeline", "Batches", "Tutor", "Undo", "Oversight", "Work"][self as usize]
    }

    /// The view this many tabs to the right, going round.
    pub(crate) fn beside(self, steps: isize) -> Self {
        Self::ALL[(self as isize + steps).rem_euclid(Self::ALL.len() as isize) as usize]
    }
}

/// A line of a list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Item {
    /// A row of the timeline, or an undo that is over.
    Record(Row),
    Batch(BatchId),
    Counter(Arc<TutorCounter>),
    Target(Arc<UndoTarget>),
    /// One class in oversight, or all together.
    Class(Option<EffectClass>),
    Session(Arc<Session>),
    Turn(Arc<Turn>),
    /// A file that a turn changed.
    File(Arc<Turn>, Arc<ChangedFile>),
    /// A request of a turn.
    Step(Arc<Turn>, Step),
}

impl Item {
    /// Whether `other` is the same thing, perhaps with other figures.
    pub(crate) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Counter(one), Self::Counter(other)) => {
                (&one.sender, &one.effect_class) == (&other.sender, &other.effect_class)
            }
            (Self::Target(one), Self::Target(other)) => {
                (one.trace_id, &one.sender) == (other.trace_id, &other.sender)
            }
            (Self::Session(one), Self::Session(other)) => one.key == other.key,
            (Self::Turn(one), Self::Turn(other)) => one.is(other),
            (Self::File(_, one), Self::File(_, other)) => one.path == other.path,
            (Self::Step(_, one), Self::Step(_, other)) => one.row == other.row,
            _ => self == other,
        }
    }
}

/// The place in a list that changes underfoot.
#[derive(Debug, Clone, Default)]
pub(crate) struct Cursor {
    /// What it stays on as the list changes. With nothing, it stays on the first line.
    pub pinned: Option<Item>,
    pub place: usize,
    /// The first line on the screen.
    pub top: usize,
}

impl Cursor {
    /// Follows its item to another place, and keeps it where it was on the screen.
    pub(crate) fn shift(&mut self, place: usize) {
        if self.top > 0 {
            self.top = (self.top + place).saturating_sub(self.place);
        }
        self.place = place;
    }

    /// Scrolls as little as it takes to have the cursor, and a line beside it, on the screen.
    pub(crate) fn scroll(&mut self, len: usize, height: usize) {
        let margin = usize::from(height > 4);
        let lowest = (self.place + margin + 1).saturating_sub(height);
        self.top = self.top.max(lowest).min(self.place.saturating_sub(margin));
        self.top = self.top.min(len.saturating_sub(height));
    }
}
