//! The state of the Work view: the recent turns, and the one that is unfolded.

use std::path::Path;
use std::sync::Arc;

use myclaw::approval::Folders;

use super::Browser;
use super::list::{Item, View};
use super::model::{Changes, Derived, Session, Step, Turn};
use crate::stats::Row;

/// What the undo store has for some steps, or why it cannot be asked.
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
    pub fn poll(&mut self) -> bool {
        self.sessions.poll() | self.unfolded_changes.poll() | self.page_changes.poll()
    }

    pub fn is_busy(&self) -> bool {
        let changes = [&self.unfolded_changes, &self.page_changes].map(Derived::percent);
        self.sessions.percent().is_some() || changes.iter().any(Option::is_some)
    }

    pub fn is_unfolded(&self, turn: &Turn) -> bool {
        self.unfolded.as_ref().is_some_and(|unfolded| unfolded.is(turn))
    }

    /// Lists the files and requests of `turn` under it, and those of no other.
    pub fn unfold(&mut self, turn: Option<Arc<Turn>>) {
        self.unfolded = turn;
        self.unfolded_changes = Derived::default();
    }

    /// What the store has for `steps`, once a page has asked for that and it has been read.
    pub fn changes(&self, steps: &[Step]) -> Option<&Result<Changes, String>> {
        let known = [&self.page_changes, &self.unfolded_changes].map(Derived::known);
        known.into_iter().flatten().find(|(of, _)| of == steps).map(|(_, changes)| changes)
    }
}

impl Browser {
    /// The sessions for the point that is shown. For now, those of a moment ago will do.
    pub(super) fn sessions(&self) -> Option<&[Arc<Session>]> {
        let (last, sessions) = self.work.sessions.known()?;
        self.stop.is_none_or(|stop| stop.row == *last).then_some(sessions)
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
        let of_page = self.detail.as_ref().map(|(_, pane)| &pane.page.needs_changes_of[..]);
        for (changes, steps) in [
            (&mut self.work.unfolded_changes, unfolded.as_ref().map(|turn| &turn.steps[..])),
            (&mut self.work.page_changes, of_page),
        ] {
            if let Some(steps) = steps.filter(|steps| !steps.is_empty()) {
                let home = home.clone();
                changes
                    .want(steps.to_vec(), move |steps, pulse| Changes::read(&home, steps, pulse));
            }
        }
    }

    /// What paths are shortened by. Another machine's home folder is not known.
    pub(super) fn folders(&self, project: Option<&Path>) -> Folders {
        let home = self.is_live.then(myclaw::home::user_home).and_then(Result::ok);
        let is_project = |project: &&Path| {
            project.parent().is_some()
                && home.as_ref().is_none_or(|home| !home.starts_with(project))
        };
        Folders { project: project.filter(is_project).map(Path::to_owned), home }
    }
}
