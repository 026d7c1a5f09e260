//! Planning and restoring a trace's files: all of them for an undo, or some for `only`.

use super::attempt::Begun;
use super::locks::Subject;
use super::report::{self, Report};
use super::view::{self, View};
use super::{expiry, store_error};
use crate::approval::undo::{self, CopyState, UndoCommand};
use crate::approval::{Command, Outcome, RequestId, UndoStatus};
use crate::daemon::{DaemonHandle, Engine};
use crate::protocol::{Question, RpcError, UndoParams, UndoResult};
use crate::undo::{Account, Leeway, Reversal, Reversible};

/// After restoring so many files, the daemon gives back all the memory that it can.
const MANY_FILES: usize = 5000;

/// A planned reversal.
pub struct Planned {
    pub reversal: Reversal,
    /// What was changed in finishing an undo that a crash broke off.
    pub resumed: Vec<String>,
}

/// Plans the reversal of the traces in `views` as one, after finishing what a crash broke off.
/// `along` are the first requests of further traces that are undone with them.
pub async fn plan(
    daemon: &DaemonHandle,
    views: Vec<View>,
    along: &[RequestId],
    params: &UndoParams,
) -> Result<Planned, RpcError> {
    let owners: Vec<_> = views.iter().map(|view| view.owner).collect();
    let mut items: Vec<_> = views.into_iter().flat_map(|view| view.items).collect();
    items.retain(|item| item.action.outcome != Some(Outcome::NotRun));
    items.sort_unstable_by_key(|item| std::cmp::Reverse(item.granted_seq));
    let except = [&owners[..], along].concat();
    let held = items.iter().filter(|item| item.action.copy == CopyState::Held);
    let held: Vec<_> = held.map(|item| item.request_id).collect();
    let find = move |engine: &mut Engine| Ok(undo::overlapping(engine.state(), &held, &except));
    let mut overlapping = daemon.call(find).await?;

    // Whoever asks or has been asked sees the list before anything is replaced.
    let is_listed = params.dry_run || params.ask || params.confirm.is_some();
    let leeway =
        Leeway { may_guess: is_listed, takes_unattributed: is_listed, force: params.force };
    let (is_dry, only) = (params.dry_run, params.only.clone());
    let _files = daemon.undo().locks.lock(Subject::Files).await;
    let work = move |daemon: &DaemonHandle| {
        let (store, mut resumed) = (daemon.undo().store(&daemon.config()), Vec::new());
        for owner in owners.iter().filter(|_| !is_dry) {
            resumed.extend(Reversal::resume(store, *owner).map_err(store_error)?);
        }
        let (mut actions, mut precedes_loss) = (Vec::new(), false);
        let copied = |(request_id, seq)| Ok((request_id, view::files(daemon, seq)?));
        for item in &items {
            if item.action.copy == CopyState::Held {
                let others = overlapping.remove(&item.request_id).unwrap_or_default();
                actions.push(Reversible {
                    copy: copied((item.request_id, item.granted_seq))?,
                    overlapping: others.into_iter().map(copied).collect::<Result<_, RpcError>>()?,
                    precedes_loss,
                });
            }
            precedes_loss |= item.action.lacks_copy || item.action.copy == CopyState::Expired;
        }
        let reversal =
            Reversal::plan(store, &owners, &actions, leeway, &only).map_err(store_error)?;
        Ok(Planned { reversal, resumed })
    };
    daemon.blocking(work).await
}

/// Takes the steps of a reversal.
pub async fn carry_out(daemon: &DaemonHandle, reversal: Reversal) -> Result<Account, RpcError> {
    let _files = daemon.undo().locks.lock(Subject::Files).await;
    let work = |daemon: &DaemonHandle| {
        let store = &daemon.undo().store;
        let account = reversal.carry_out(store).map_err(store_error);
        if account.as_ref().is_ok_and(|account| account.changes.len() > MANY_FILES) {
            store.forget_projects();
        }
        expiry::record_evictions(daemon);
        account
    };
    daemon.blocking(work).await
}

/// The reversal, with what it would do and the lines that this comes to.
pub async fn preview(
    daemon: &DaemonHandle,
    reversal: Reversal,
) -> Result<(Account, Reversal), RpcError> {
    daemon.blocking(|_| Ok((reversal.preview_with_stat(), reversal))).await
}

/// Stands for just what a person agrees to by a yes to these traces and this reversal.
pub fn token(owners: &[RequestId], reversal: Option<&Reversal>) -> String {
    let mut hasher = blake3::Hasher::new();
    for owner in owners {
        hasher.update(owner.0.as_bytes());
    }
    reversal.inspect(|reversal| reversal.identify(&mut hasher));
    hasher.finalize().to_hex()[..16].to_owned()
}

/// Whether a reversal may replace what a person did, so that they have to see its list.
pub fn is_doubtful(reversal: &Reversal) -> bool {
    reversal.has_guesses() || reversal.has_unattributed()
}

/// The question whether to do `what`.
pub fn question(what: &str, reversal: Option<&Reversal>, token: String) -> Question {
    let doubt = match reversal {
        Some(reversal) if reversal.has_guesses() => {
            ", and replace files that may have been changed since"
        }
        Some(reversal) if reversal.has_unattributed() => {
            ", with anything in this list that you changed while it ran"
        }
        _ => "",
    };
    Question { text: report::shown(&format!("{what}{doubt}?")), token }
}

/// Restores the files that `only` names. Nothing is stopped, and the trace stays open.
pub async fn restore_some(daemon: &DaemonHandle, begun: Begun) -> Result<UndoResult, RpcError> {
    let Begun { view, by, params, along, .. } = begun;
    let _trace = daemon.undo().locks.lock(Subject::Trace(view.owner)).await;
    let Planned { reversal, resumed } = plan(daemon, vec![view.clone()], &along, &params).await?;
    let (id, token) = (view.trace_id.short(), token(&[view.owner], Some(&reversal)));
    let is_lost = !reversal.missing.is_empty();
    let (account, reversal) = preview(daemon, reversal).await?;
    let is_due = params.is_question_due(&token, is_doubtful(&reversal) || view.sender != by);
    let mut report = Report { done: resumed, ..Report::default() };
    let account = if !account.changes.is_empty() && (is_due || params.dry_run) {
        report.question = Some(question("Restore them", Some(&reversal), token));
        account
    } else if params.dry_run {
        account
    } else {
        carry_out(daemon, reversal).await?
    };
    let is_asking = report.question.is_some();
    let has_changes = !account.changes.is_empty();
    report.add_files(&account, is_asking);
    report
        .remains
        .extend(is_lost.then(|| "a saved copy of this trace is missing or damaged".to_owned()));
    let status = match (has_changes, report.remains.is_empty() && (params.dry_run || !is_asking)) {
        (true, true) => UndoStatus::Undone,
        (false, true) => UndoStatus::AlreadyCompleted,
        (_, false) => UndoStatus::Partial,
    };
    let headline = match status {
        _ if is_asking => {
            format!("These files of trace {id} can be restored. Nothing has been changed yet.")
        }
        UndoStatus::Undone => {
            format!("Restored: these files are as before trace {id}, which stays open.")
        }
        UndoStatus::AlreadyCompleted => {
            format!("Nothing to restore: trace {id} has left no change at those paths.")
        }
        _ => format!("Partial: not all of those files are as before trace {id}."),
    };
    let is_done = has_changes && !is_asking;
    report.advice.extend(
        is_done.then(|| format!("`myclaw undo --redo {id}` puts back what this replaced.")),
    );
    let result = report.result(&view, status, headline);
    if is_done {
        let (attempt, message) = (view.attempt(&by), result.message.clone());
        let command = Command::Undo(UndoCommand::FilesRestored { attempt, status, message });
        daemon.call(move |engine| Ok(engine.run(&command)?)).await?;
    }
    Ok(result)
}
