//! Who changed what, and in which order, as the oracle saw it.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::picture::{Node, Picture};

/// An action of an agent, or an undo, by its place in [`History::actions`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ActionId(pub usize);

/// What myclaw can know of an action's changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sight {
    /// A file tool, or a confined command whose text shows what it does.
    Named,
    /// A confined command whose text shows nothing.
    Confined,
    /// A confined command that has the server of this earlier one make its changes.
    Delegating(ActionId),
    Unconfined,
    /// myclaw made the changes itself.
    Undo,
}

pub struct Action {
    /// The turn's number. An undo has none.
    pub turn: Option<usize>,
    pub sight: Sight,
    pub request_id: Option<String>,
    /// The folder of `--protect`.
    pub protected: Option<PathBuf>,
    /// For an undo, the actions that it was to take back.
    pub took_back: Vec<ActionId>,
    /// The lines that it ran, each with a space after it.
    pub lines: String,
    /// The number of steps before its start, its end, and the end of its turn.
    pub began: usize,
    pub ended: Option<usize>,
    pub turn_ended: Option<usize>,
}

impl Action {
    pub fn was_running_at(&self, step: usize) -> bool {
        self.began <= step && self.ended.is_none_or(|end| step < end)
    }
}

/// One thing that was done, while nothing else was.
pub struct Step {
    /// Without one, the person did it.
    pub action: Option<ActionId>,
    pub before: Rc<Picture>,
    pub after: Rc<Picture>,
    pub changed: Vec<PathBuf>,
}

impl Step {
    pub fn changes(&self, path: &Path) -> bool {
        self.before.get(path) != self.after.get(path)
    }

    /// The paths that it changed in just the way that it rewrote the file at `path`: its hard links.
    pub fn other_names<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        let states = |path: &Path| (self.before.get(path), self.after.get(path));
        let is_file = matches!(states(path), (Some(Node::File { .. }), Some(Node::File { .. })));
        let changed = self.changed.iter().map(PathBuf::as_path);
        changed.filter(move |other| is_file && *other != path && states(other) == states(path))
    }

    pub fn changes_hard_link(&self, path: &Path) -> bool {
        self.other_names(path).next().is_some()
    }
}

pub struct History {
    pub actions: Vec<Action>,
    pub steps: Vec<Step>,
    pub now: Rc<Picture>,
}

impl History {
    pub fn new(start: Picture) -> Self {
        Self { actions: Vec::new(), steps: Vec::new(), now: Rc::new(start) }
    }

    pub fn begin(&mut self, turn: Option<usize>, sight: Sight) -> ActionId {
        let (began, lines) = (self.steps.len(), String::new());
        self.actions.push(Action {
            turn,
            sight,
            request_id: None,
            protected: None,
            took_back: Vec::new(),
            lines,
            began,
            ended: None,
            turn_ended: None,
        });
        ActionId(self.actions.len() - 1)
    }

    pub fn note_line(&mut self, action: ActionId, line: &str) {
        self.actions[action.0].lines += &format!("{line} ");
    }

    pub fn end(&mut self, action: ActionId) {
        self.actions[action.0].ended = Some(self.steps.len());
    }

    pub fn end_turn(&mut self, turn: usize) {
        for action in self.actions.iter_mut().filter(|action| action.turn == Some(turn)) {
            action.turn_ended = Some(self.steps.len());
        }
    }

    pub fn record(&mut self, action: Option<ActionId>, picture: Picture) -> &Step {
        let before = std::mem::replace(&mut self.now, Rc::new(picture));
        let changed = before.differences(&self.now);
        self.steps.push(Step { action, before, after: self.now.clone(), changed });
        self.steps.last().unwrap()
    }

    pub fn actions_of(&self, turns: std::ops::Range<usize>) -> Vec<ActionId> {
        let is_in =
            |id: &ActionId| self.actions[id.0].turn.is_some_and(|turn| turns.contains(&turn));
        (0..self.actions.len()).map(ActionId).filter(is_in).collect()
    }

    /// The undos before this one that had a go at the same actions, the latest first.
    pub fn earlier_goes(&self, undo: ActionId) -> Vec<ActionId> {
        let own = &self.actions[undo.0].took_back;
        let is_alike =
            |id: &ActionId| self.actions[id.0].took_back.iter().any(|action| own.contains(action));
        (0..undo.0).rev().map(ActionId).filter(is_alike).collect()
    }

    pub fn changed_by(&self, actions: &[ActionId]) -> impl Iterator<Item = &PathBuf> {
        let steps =
            self.steps.iter().filter(|step| step.action.is_some_and(|id| actions.contains(&id)));
        steps.flat_map(|step| &step.changed)
    }
}
