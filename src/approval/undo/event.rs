//! The events of an action after its grant.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::approval::{Outcome, ProcessId, RequestId, Sender, TraceId, UndoStatus};

/// Something that happened to a granted action, or to a trace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's text explains its fields")]
pub enum ActionEvent {
    /// Its executor reported the end, or the daemon stopped it.
    Finished { request_id: RequestId, outcome: Outcome },
    /// It runs as processes that the daemon can stop.
    Started { request_id: RequestId, processes: Processes },
    /// An executor has used its token.
    Redeemed { request_id: RequestId },
    /// Its executor reported that it has reversed it.
    ExecutorReversed { request_id: RequestId },
    /// The first undo of a trace began. The trace gets no grant from here on.
    UndoBegan(Attempt),
    /// An undo ended. It wholly restored the files of the actions in `restored`.
    Undo { attempt: Attempt, status: UndoStatus, restored: Vec<RequestId> },
    /// What undo replaced was put back: all of it if `status` is `undone`.
    Redo { attempt: Attempt, status: UndoStatus },
    /// These actions' copies are gone.
    CopiesExpired { request_ids: Vec<RequestId> },
    /// These processes of a command were still running when it ended, in this boot of the machine.
    LeftBehind { request_id: RequestId, boot_id: Uuid, processes: Vec<ProcessId> },
    /// Some files of a trace were restored, and the trace stays open.
    FilesRestored { attempt: Attempt, status: UndoStatus },
}

/// Who undoes what.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// The trace.
    pub trace_id: TraceId,
    /// Whose trace it is.
    pub sender: Sender,
    /// Who asks for the undo.
    pub by: Sender,
}

/// The processes of a running command. In JSON they keep the names that the ledger's format has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Processes {
    /// The boot of the machine in which the two ids mean something.
    pub boot_id: Uuid,
    /// The process that started the command, and adopts whatever that leaves behind.
    #[serde(rename = "supervisor")]
    pub executor: ProcessId,
    /// The executor's child: the command's first process or, if it is confined, its supervisor.
    #[serde(rename = "command")]
    pub root: ProcessId,
}

impl ActionEvent {
    /// The name of this kind of event.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Finished { .. } => "finished",
            Self::Redeemed { .. } => "redeemed",
            Self::Started { .. } => "started",
            Self::ExecutorReversed { .. } => "executor_reversed",
            Self::UndoBegan(_) => "undo_began",
            Self::Undo { .. } => "undo",
            Self::Redo { .. } => "redo",
            Self::CopiesExpired { .. } => "copies_expired",
            Self::LeftBehind { .. } => "left_behind",
            Self::FilesRestored { .. } => "undo_files",
        }
    }

    /// The request that this event is about, if there is just one.
    pub fn request_id(&self) -> Option<RequestId> {
        match self {
            Self::Finished { request_id, .. }
            | Self::Redeemed { request_id }
            | Self::Started { request_id, .. }
            | Self::LeftBehind { request_id, .. }
            | Self::ExecutorReversed { request_id } => Some(*request_id),
            _ => None,
        }
    }

    /// The trace and the person, if this event is about an undo or a redo.
    pub fn attempt(&self) -> Option<&Attempt> {
        match self {
            Self::UndoBegan(attempt)
            | Self::FilesRestored { attempt, .. }
            | Self::Undo { attempt, .. }
            | Self::Redo { attempt, .. } => Some(attempt),
            _ => None,
        }
    }
}
