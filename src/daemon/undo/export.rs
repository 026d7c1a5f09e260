//! Writing out what undo keeps of a trace.

use std::path::PathBuf;

use super::report::Draft;
use super::store_error;
use super::view::View;
use crate::approval::UndoStatus;
use crate::approval::undo::CopyState;
use crate::daemon::DaemonHandle;
use crate::protocol::{RpcError, UndoResult};
use crate::undo::Exported;

/// Writes a trace's saved files, and what its undos replaced, into a new folder.
pub(super) async fn export(
    daemon: &DaemonHandle,
    view: View,
    folder: PathBuf,
) -> Result<UndoResult, RpcError> {
    let work = move |daemon: &DaemonHandle| {
        let mut copies = view.copies(daemon, &[CopyState::Held, CopyState::Restored])?;
        copies.reverse();
        let Exported { changes, remains } =
            daemon.undo().store.export(view.owner, &copies, &folder).map_err(store_error)?;
        let id = view.trace_id.short();
        let (status, headline) = match (changes.is_empty(), remains.is_empty()) {
            (true, true) => {
                (UndoStatus::AlreadyCompleted, format!("No file of turn {id} is saved."))
            }
            (false, true) => {
                (UndoStatus::Undone, format!("Wrote out the saved files of turn {id}."))
            }
            (_, false) => (
                UndoStatus::Partial,
                format!("Some saved files of turn {id} cannot be written out."),
            ),
        };
        Ok(Draft { headline, done: changes, remains, ..Draft::default() }
            .result(Some(&view), status))
    };
    daemon.blocking(work).await
}
