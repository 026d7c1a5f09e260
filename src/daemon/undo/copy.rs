//! Which kind of copy a request gets, what its card says of that, and making it.

use std::path::PathBuf;

use serde_json::Value;

use super::expiry;
use crate::approval::{
    Change, CopyPlan, Reach, Request, RequestDetails, RequestId, Reversibility, Risk,
};
use crate::daemon::{DaemonHandle, LoadedConfig};
use crate::policy::Policy;
use crate::protocol::RpcError;
use crate::undo::{Error, JournalPlan};

/// The kind of copy that a request gets.
enum Coverage {
    /// A scan of its targets, its protected folders and, if there are any, its project's folders.
    Scan { project: Vec<PathBuf> },
    /// Whatever its command comes to change, by its executor.
    Journal,
}

impl Coverage {
    fn of(policy: &Policy, request: &Request, details: &RequestDetails) -> Self {
        if request.found.reach == Some(Reach::Project) {
            return Self::Journal;
        }
        let project = details.project.as_ref().filter(|_| details.changes_unnamed);
        let project = project.map(|root| policy.project(root)).unwrap_or_default();
        let is_project = |root: &&PathBuf| {
            root.is_dir()
                && !policy.temporary_folders().contains(root)
                && !details.protect.iter().any(|folder| root.starts_with(&folder.real))
        };
        let Some(root) = project.trees.first().filter(is_project) else {
            return Self::Scan { project: Vec::new() };
        };
        let others = project.trees.iter().filter(|tree| details.other_trees.contains(tree));
        let is_elsewhere = |folder: &&PathBuf| {
            !folder.starts_with(root)
                && !details
                    .other_trees
                    .iter()
                    .any(|tree| folder.starts_with(tree) && *folder != tree)
        };
        let elsewhere = others.chain(&project.git_folders).filter(is_elsewhere);
        Self::Scan { project: [root].into_iter().chain(elsewhere).cloned().collect() }
    }
}

/// Finds out what can be saved for a request, and what its card says of that. `no_copy` is a
/// reason that is known already why its targets cannot be. With `stays_in_project`, its command
/// changes nothing but the project. Runs on the pool.
pub(crate) fn plan_copy(
    daemon: &DaemonHandle,
    config: &LoadedConfig,
    request: &mut Request,
    details: &mut RequestDetails,
    no_copy: Option<String>,
    stays_in_project: bool,
) {
    let store = daemon.undo().store(config);
    let of_targets =
        |details: &RequestDetails| match details.targets.is_empty() && details.protect.is_empty() {
            true => (CopyPlan::Nothing, None),
            false => store.survey(&details.targets, &details.protect),
        };
    let mut is_refused = false;
    let mut refuse = |error: Error| {
        is_refused = true;
        (CopyPlan::Impossible, Some(error.to_string()))
    };
    (request.found.copy, details.copy) = match (
        Coverage::of(&config.policy, request, details),
        no_copy,
    ) {
        (Coverage::Journal, _) => {
            // Where the targets are all that it changes, the card can name them.
            let named = (request.found.files_only)
                .then(|| store.describe(&details.targets, &details.protect));
            match (named, store.journal_budget()) {
                (Some(Ok(Some(phrase))), _) => (CopyPlan::Planned, Some(phrase)),
                (Some(Err(error @ (Error::NoRoom | Error::TooLarge { .. }))), _) => {
                    match store.survey_without_generated(details) {
                        Ok(Some(names)) => {
                            details.notes.push(format!(
                                    "undo may have no room for {names}, which a build or an install makes again"
                                ));
                            (CopyPlan::Planned, None)
                        }
                        _ => refuse(error),
                    }
                }
                (_, Err(error)) => refuse(error),
                (_, Ok(_)) => (CopyPlan::Planned, None),
            }
        }
        (_, Some(why)) => (CopyPlan::Impossible, Some(why)),
        (Coverage::Scan { project }, None) if project.is_empty() => of_targets(details),
        (Coverage::Scan { project }, None) => match store.survey_project(&project, details) {
            Ok(phrase) => {
                request.found.files_only |= stays_in_project && !details.outlives;
                (CopyPlan::Planned, Some(phrase))
            }
            // No store would ever hold this project, so asking each time would help nobody.
            Err(error @ (Error::TooMany | Error::TooLarge { .. })) => {
                details.notes.push(format!("the project is not saved for undo: {error}"));
                details.changes_unnamed = false;
                of_targets(details)
            }
            Err(error) => refuse(error),
        },
    };
    let changes = || details.targets.iter().map(|target| target.change);
    if request.found.copy == CopyPlan::Impossible
        && (is_refused || changes().any(|change| change >= Change::Write))
    {
        request.reversibility = Reversibility::Irreversible;
        if changes().any(|change| change == Change::Remove) {
            request.risk = Risk::High;
        }
    }
}

/// Makes a request's copy durably, and describes it for its verdict's note. Runs on the pool.
pub(crate) fn save(
    daemon: &DaemonHandle,
    config: &LoadedConfig,
    request: &Request,
    details: &RequestDetails,
) -> Result<Value, Error> {
    let (store, request_id) = (daemon.undo().store(config), request.request_id);
    let saved = match Coverage::of(&config.policy, request, details) {
        Coverage::Journal => store.begin_journal(request_id),
        Coverage::Scan { project } => store.save_project(request_id, &project, details),
    };
    expiry::record_evictions(daemon);
    match saved {
        // A person who lets a command out of confinement was promised no copy.
        Err(_) if request.found.reach == Some(Reach::Unconfined) && details.copy.is_none() => {
            let nothing = RequestDetails::default();
            store.save(request_id, details).or_else(|_| store.save(request_id, &nothing))
        }
        saved => saved,
    }
}

/// Lets go of a copy whose grant fell through, without waiting for the disk.
pub(crate) fn abandon(daemon: &DaemonHandle, request_id: RequestId, files: Value) {
    let own = daemon.clone();
    daemon.runtime().spawn_blocking(move || {
        if let Err(error) = own.undo().store.let_go(request_id, &files) {
            tracing::warn!(%error, "an unused copy stays until it expires");
        }
    });
}

/// What the executor of a request that was granted the project needs for its journal. Runs on the
/// pool.
pub(crate) fn journal_plan(
    daemon: &DaemonHandle,
    request: &Request,
    details: &RequestDetails,
) -> Result<JournalPlan, RpcError> {
    let plan = daemon.undo().store(&daemon.config()).journal_plan(request.request_id, details);
    Ok(JournalPlan { is_waived: request.found.copy == CopyPlan::Impossible, ..plan })
}
