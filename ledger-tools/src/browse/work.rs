//! The state of the Work view: the recent turns, and the one that is unfolded.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use myclaw::approval::Folders;

use super::Browser;
use super::list::{Item, View};
use super::model::{Derived, Session, Step, Turn};
use crate::index::Row;
use crate::story::{self, Changes, Limits, StoreAnswer};

/// The undo store is not read for a row that the cursor leaves again within this time.
const STORE_DELAY: Duration = Duration::from_millis(40);

/// What the undo store has for some requests, or why it cannot be asked.
type StepChanges = Derived<Vec<Step>, Result<Changes, String>>;

#[derive(Default)]
pub(super) struct Work {
    /// By the last record that they know of.
    sessions: Derived<Row, Vec<Arc<Session>>>,
    unfolded: Option<Arc<Turn>>,
    unfolded_changes: StepChanges,
    page_changes: StepChanges,
}

impl Work {
    /// Takes in finished work, and says whether there was any.
    pub(crate) fn poll(&mut self) -> bool {
        self.sessions.poll() | self.unfolded_changes.poll() | self.page_changes.poll()
    }

    pub(crate) fn is_busy(&self) -> bool {
        let changes = [&self.unfolded_changes, &self.page_changes].map(Derived::percent);
        self.sessions.percent().is_some() || changes.iter().any(Option::is_some)
    }

    pub(crate) fn is_unfolded(&self, turn: &Turn) -> bool {
        self.unfolded.as_ref().is_some_and(|unfolded| unfolded.is(turn))
    }

    /// Lists the files and requests of `turn` under it, and those of no other.
    pub(crate) fn unfold(&mut self, turn: Option<Arc<Turn>>) {
        self.unfolded = turn;
        self.unfolded_changes = Derived::default();
    }
}

impl Browser {
    /// What the undo store has for the selected line. It is read in the background.
    pub(super) fn store_answer(&self) -> StoreAnswer<'_> {
        if !self.is_live {
            return StoreAnswer::NoStore;
        }
        let steps = self.selected_steps();
        let known = [&self.work.page_changes, &self.work.unfolded_changes].map(Derived::known);
        let found = known.into_iter().flatten().find(|(of, _)| Some(of) == steps.as_ref());
        found.map_or(StoreAnswer::NotYet, |(_, changes)| StoreAnswer::Read(changes))
    }

    /// The requests of the selected turn, or the selected request if it has a copy.
    fn selected_steps(&self) -> Option<Vec<Step>> {
        let row = match self.selected()? {
            Item::Turn(turn) => return Some(turn.steps.clone()),
            Item::Record(row) | Item::Step(_, Step { row, .. }) => row,
            _ => return None,
        };
        let index = self.index();
        let case = index.state.history.case(index.request_at(row)?.request_id)?;
        Some(vec![Step::of(index, case, index.last()).filter(|_| story::has_changes(case))?])
    }

    /// The sessions for the point that is shown. For now, those of a moment ago will do.
    pub(super) fn sessions(&self) -> Option<&[Arc<Session>]> {
        let (last, sessions) = self.work.sessions.known()?;
        self.past.is_none_or(|past| past.row == *last).then_some(sessions)
    }

    /// The turn whose files and requests are on the screen.
    pub(super) fn unfolded_turn(&self) -> Option<Arc<Turn>> {
        let sessions = self.sessions().filter(|_| self.view == View::Work)?;
        let mut turns = sessions.iter().flat_map(|session| &session.turns);
        turns.find(|turn| self.work.is_unfolded(turn)).cloned()
    }

    pub(super) fn work_items(&self) -> Vec<Item> {
        let mut items = Vec::new();
        for session in self.sessions().unwrap_or_default() {
            items.push(Item::Session(session.clone()));
            for turn in &session.turns {
                items.push(Item::Turn(turn.clone()));
                if !self.work.is_unfolded(turn) {
                    continue;
                }
                if let Some((_, Ok(changes))) = self.work.unfolded_changes.known() {
                    items.extend(
                        changes.files.iter().map(|file| Item::File(turn.clone(), file.clone())),
                    );
                }
                items.extend(turn.steps.iter().map(|step| Item::Step(turn.clone(), *step)));
            }
        }
        items
    }

    /// Asks for the turns that the Work view lists, and for the changes that anything shows.
    pub(super) fn start_reading_work(&mut self) {
        if self.view == View::Work && !self.index().is_tail {
            let (index, last) = (self.feed.index.clone(), self.last_row());
            self.work.sessions.want(last, move |last, _| super::model::sessions(&index, *last));
        }
        let unfolded = self.unfolded_turn();
        let Some(home) = self.is_live.then(|| self.own_home().cloned()).flatten() else { return };
        let selected = self.selected_steps();
        for (changes, steps) in [
            (&mut self.work.unfolded_changes, unfolded.map(|turn| turn.steps.clone())),
            (&mut self.work.page_changes, selected),
        ] {
            let (Some(steps), home) = (steps, home.clone()) else { continue };
            changes.want(steps, move |steps, progress| {
                let ran = steps.iter().filter(|step| step.result.may_have_run());
                let requests: Vec<_> = ran.map(|step| step.request_id).collect();
                std::thread::sleep(STORE_DELAY);
                match progress.is_wanted() {
                    true => {
                        Changes::read(&home, &requests, Limits::SCREEN, || progress.is_wanted())
                    }
                    false => Ok(Changes::default()),
                }
            });
        }
    }

    pub(super) fn folders(&self, project: Option<&Path>) -> Folders {
        story::folders(self.is_live, project)
    }
}
