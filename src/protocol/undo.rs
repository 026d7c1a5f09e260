//! The messages of `undo`, `undo_targets`, `undo_turns`, `undo_news`, `end_turn`, `started`,
//! `finish` and `stop`.

mod path;
mod report;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use report::{Report, ReportLine, ReportRow, ReportSection};

use super::{Notification, methods};
use crate::approval::undo::UndoTarget;
use crate::approval::{Outcome, RequestId, Sender, TraceId, UndoStatus};

methods! {
    Both "undo": UndoParams => UndoResult;
    Approvers "undo_targets": ListParams => Vec<Listed>;
    Approvers "undo_turns": TurnsParams => Vec<Turn>;
    Agents "undo_news": UndoNewsParams => UndoNews;
    Agents "end_turn": EndTurn => Acknowledged;
    Agents "started": StartedParams => Standing;
    Agents "finish": FinishParams => Standing;
}

/// The parameters of `undo`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UndoParams {
    /// Whose traces are meant. An approver who leaves it out means their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<Sender>,
    /// The start of a trace's id, or of the id of a request in it. Without one, the latest trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    /// Only say what would be done.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// Withdraw and stop, but return a [`Question`] before reversing several actions, another
    /// sender's, or one whose state after is unknown.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ask: bool,
    /// A person's yes: a question's token, or [`YES`](Self::YES) for whatever there is to do.
    /// Approvers only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm: Option<String>,
    /// Put back what undo replaced. Approvers only.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub redo: bool,
    /// Change nothing, and write the trace's saved files into this new folder. Approvers only.
    #[serde(skip_serializing_if = "Option::is_none", with = "path::optional")]
    pub export: Option<PathBuf>,
    /// The caller's folder. Inside a project, only that project's traces are meant.
    #[serde(skip_serializing_if = "Option::is_none", with = "path::optional")]
    pub project: Option<PathBuf>,
    /// Undo this many turns, with one question for all. Approvers only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<usize>,
    /// Restore these paths and nothing else, and leave the trace open. Approvers only.
    #[serde(skip_serializing_if = "Vec::is_empty", with = "path::list")]
    pub only: Vec<PathBuf>,
    /// Overwrite later changes, which a redo puts back. Approvers only.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
    /// Take back one action, and leave its trace open. Approvers only.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub step: bool,
    /// With `step`, the start of that action's id. Without one, the latest that changed a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
}

impl UndoParams {
    /// The `confirm` that needs no question before it.
    pub const YES: &str = "yes";

    /// The `confirm` that matches no token, and so brings a question however little is reversed.
    pub const NOT_YET: &str = "not_yet";

    /// Whether it would overwrite what a person may have done, or bring back what one took back.
    pub(crate) fn takes_a_person(&self) -> bool {
        let is_narrowed = self.last.is_some() || !self.only.is_empty() || self.step;
        self.confirm.is_some() || self.redo || self.export.is_some() || self.force || is_narrowed
    }

    /// Whether the changes that `token` stands for have yet to be put to the person.
    pub(crate) fn is_question_due(&self, token: &str, is_doubtful: bool) -> bool {
        match self.confirm.as_deref() {
            Some(given) => given != token && given != Self::YES,
            None => self.ask && is_doubtful,
        }
    }

    /// The call that answers yes to the question in `result`, which came of this call.
    pub fn confirming(&self, result: &UndoResult) -> Option<Self> {
        let confirm = Some(result.question.as_ref()?.token.clone());
        if self.last.is_some() {
            return Some(Self { confirm, ..self.clone() });
        } else if self.step {
            let request_id = Some(result.request_id?.to_string());
            return Some(Self { confirm, request_id, trace_id: None, ..self.clone() });
        }
        Some(Self {
            sender: result.sender.clone(),
            trace_id: Some(result.trace_id?.to_string()),
            confirm,
            ..self.clone()
        })
    }
}

/// What came of an undo. Every text in it is masked and escaped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UndoResult {
    /// The trace, unless the caller has none at all.
    pub trace_id: Option<TraceId>,
    /// What was achieved or, in a dry run, would be.
    pub status: UndoStatus,
    /// The whole account for a person, in lines. Long lists are cut short here.
    pub message: String,
    /// Whose trace it is.
    #[serde(default)]
    pub sender: Option<Sender>,
    /// The action, if just one is taken back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<RequestId>,
    /// The parts that `message` is made of, with its lists in full.
    #[serde(default)]
    pub report: Report,
    /// What was done or, in a dry run or with a question, would be.
    #[serde(default)]
    pub changes: Vec<String>,
    /// What remains, and why.
    #[serde(default)]
    pub remains: Vec<String>,
    /// What a person has to answer before anything is reversed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<Question>,
}

/// What to ask after showing an [`UndoResult::message`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    /// One line that takes a yes or a no.
    pub text: String,
    /// It stands for just the traces and the changes that were listed.
    pub token: String,
}

/// The parameters of `undo_targets`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListParams {
    /// How many to list, newest first.
    pub limit: Option<usize>,
}

/// A row of the result of `undo_targets`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listed {
    /// The trace.
    #[serde(flatten)]
    pub target: UndoTarget,
    /// The requester's account of its latest action. It is not escaped.
    pub summary: String,
    /// The first line of the person's prompt that began it. It is not escaped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The project of its latest action.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,
}

/// The parameters of `undo_turns`, which finds the traces that `undo` would take.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TurnsParams {
    /// The start of a trace's id, or of the id of a request in it.
    pub trace_id: Option<String>,
    /// Without an id, how many of the latest.
    pub last: Option<usize>,
    /// The caller's folder.
    #[serde(with = "path::optional")]
    pub project: Option<PathBuf>,
}

/// A row of the result of `undo_turns`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    /// The trace.
    pub trace_id: TraceId,
    /// Its short id, with its label or else its latest action. It is not escaped.
    pub title: String,
    /// Its actions that got a copy, oldest first.
    pub requests: Vec<RequestId>,
    /// Whether an undo of it has been tried, and no redo since.
    pub is_undone: bool,
}

/// The parameters of `undo_news`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UndoNewsParams {
    /// Whose work is meant.
    pub sender: Sender,
}

/// The result of `undo_news`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UndoNews {
    /// For the agent to read: what was undone or redone since it last asked. Masked and escaped.
    pub text: Option<String>,
}

/// The parameters of `end_turn`: the agent has handed back to the person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EndTurn {
    /// Whose turn it was.
    pub sender: Sender,
    /// Its trace.
    pub trace_id: TraceId,
}

/// The result of `end_turn`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acknowledged {}

/// The parameters of `finish`. An executor answers [`Stop`] with it too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FinishParams {
    /// The action's request.
    pub request_id: RequestId,
    /// How it ended. Only the first report counts.
    pub outcome: Outcome,
    /// `true` if nothing of its effect remains but in saved files; `false` if reversing it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reversed: Option<bool>,
    /// What the executor did, or why it could not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl FinishParams {
    /// A report of the end alone.
    pub fn new(request_id: RequestId, outcome: Outcome) -> Self {
        Self { request_id, outcome, reversed: None, message: None }
    }
}

/// The parameters of `started`, by which a caller hands one of its children to the daemon to stop.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StartedParams {
    /// The action's request.
    pub request_id: RequestId,
    /// The child.
    pub pid: u32,
}

/// The result of `started` and `finish`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// An undo of the action's trace has begun, so it must not go on.
    pub stop: bool,
}

/// The `stop` notification, which goes to the connection that was handed the grant.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    /// The action's request.
    pub request_id: RequestId,
    /// Its trace.
    pub trace_id: TraceId,
    /// `false`: end the action now. `true`: it has ended, so reverse it, as its request offered.
    pub reverse: bool,
}

impl Notification for Stop {
    const NAME: &'static str = "stop";
}
