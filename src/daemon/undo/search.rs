//! Finding the traces that a caller means.

use std::path::{Path, PathBuf};

use super::view::View;
use crate::approval::undo::{self, Candidate, NoTrace, Scope};
use crate::approval::{Millis, Sender, Seq};
use crate::daemon::{DaemonHandle, Engine};
use crate::protocol::{ErrorKind, RpcError};

/// So many of the caller's latest traces are searched first. Past them, only those count that have
/// something to undo.
const CANDIDATES_MAX: usize = 1000;
/// Another trace that was active this recently may be the one that a person has in mind.
const RIVAL_TIME: Millis = Millis::seconds(600);

/// Who asks, and from where.
#[derive(Debug, Clone)]
pub(super) struct Search {
    pub subject: Sender,
    pub is_person: bool,
    /// The folder that they are in.
    pub folder: Option<PathBuf>,
}

/// The traces that a search found, the latest first.
#[derive(Debug, Default)]
pub(super) struct Found {
    pub traces: Vec<Candidate>,
    /// The project that the search kept to.
    pub project: Option<PathBuf>,
    /// Whether the person may have meant another trace than the first.
    pub is_doubtful: bool,
}

impl Found {
    /// The traces as they stand now.
    pub(super) async fn views(&self, daemon: &DaemonHandle) -> Result<Vec<View>, RpcError> {
        let requests: Vec<_> = self.traces.iter().map(|trace| trace.request_id).collect();
        daemon.call(move |engine| Ok(View::all(engine.state(), &requests))).await
    }
}

impl From<NoTrace> for RpcError {
    fn from(error: NoTrace) -> Self {
        let kind = match error {
            NoTrace::Unknown(_) | NoTrace::UnknownRequest(_) => ErrorKind::UnknownTrace,
            NoTrace::Ambiguous(_) | NoTrace::AmbiguousRequest(_) => ErrorKind::AmbiguousTrace,
        };
        Self::new(kind, error)
    }
}

impl Search {
    /// Runs `job` on the writer thread. A search takes that through much of the history, so agents
    /// take turns. A person then waits for one search, however many agents have asked for one.
    async fn in_history<T: Send + 'static>(
        &self,
        daemon: &DaemonHandle,
        job: impl FnOnce(&Engine, Scope<'_>) -> Result<T, RpcError> + Send + 'static,
    ) -> Result<T, RpcError> {
        let (subject, is_person) = (self.subject.clone(), self.is_person);
        let _turn = if is_person { None } else { Some(daemon.undo().agents_search.lock().await) };
        let job = move |engine: &mut Engine| {
            job(engine, if is_person { Scope::Approver(&subject) } else { Scope::Agent(&subject) })
        };
        daemon.call(job).await
    }

    /// The trace whose id, or that of one of whose requests, starts with `prefix`.
    pub(super) async fn named(
        &self,
        daemon: &DaemonHandle,
        prefix: String,
    ) -> Result<View, RpcError> {
        self.in_history(daemon, move |engine, scope| {
            View::of(engine.state(), undo::find(engine.state(), scope, &prefix)?)
        })
        .await
    }

    /// Whether one of `traces` was made in `project`, or changes something there.
    pub(super) async fn is_any_in(
        daemon: &DaemonHandle,
        traces: &[View],
        project: &Path,
    ) -> Result<bool, RpcError> {
        let seqs: Vec<_> = traces.iter().filter_map(View::latest_seq).collect();
        let project = project.to_owned();
        daemon
            .blocking(move |daemon| Ok(seqs.iter().any(|seq| is_in(daemon, *seq, &project))))
            .await
    }

    /// The `count` latest traces, or with `only_undoable` those that have something left to undo.
    pub(super) async fn latest(
        &self,
        daemon: &DaemonHandle,
        count: usize,
        only_undoable: bool,
    ) -> Result<Found, RpcError> {
        let (found, has_older) = self.among(daemon, CANDIDATES_MAX, count, only_undoable).await?;
        // A folder with no repository may yet turn out to be the project of an older trace.
        let is_settled = found.project.is_some() || self.folder.is_none();
        if !has_older || found.traces.len() == count && is_settled {
            return Ok(found);
        }
        Ok(self.among(daemon, usize::MAX, count, only_undoable).await?.0)
    }

    /// Searches the caller's `limit` latest traces. It also says whether there may be older ones.
    async fn among(
        &self,
        daemon: &DaemonHandle,
        limit: usize,
        count: usize,
        only_undoable: bool,
    ) -> Result<(Found, bool), RpcError> {
        let find = move |engine: &Engine, scope: Scope<'_>| {
            let all = undo::candidates(engine.state(), scope, limit);
            let has_older = all.len() == limit;
            let counts = |(age, candidate): &(usize, Candidate)| {
                candidate.is_undoable || !only_undoable && *age < CANDIDATES_MAX
            };
            let found = all.into_iter().enumerate().filter(counts).map(|(_, candidate)| candidate);
            Ok((Vec::from_iter(found), has_older, engine.now().wall))
        };
        let (found, has_older, now) = self.in_history(daemon, find).await?;
        let (folder, is_person) = (self.folder.clone(), self.is_person);
        let choose = move |daemon: &DaemonHandle| {
            let details =
                |candidate: &Candidate| daemon.details(candidate.asked_seq).unwrap_or_default();
            let project = folder
                .and_then(|folder| root(daemon, &daemon.config().policy.context(folder).project));
            if let Some(project) = &project {
                let is_inside =
                    |candidate: &&Candidate| is_in(daemon, candidate.asked_seq, project);
                let traces: Vec<_> = found.iter().filter(is_inside).take(count).cloned().collect();
                // A folder with no repository is a project only if something was done in it.
                if !traces.is_empty() || crate::git::is_work_tree(project) {
                    return Ok(Found {
                        traces,
                        project: Some(project.clone()),
                        is_doubtful: false,
                    });
                }
            }
            let is_doubtful = is_person
                && found.split_first().is_some_and(|(first, others)| {
                    let place = details(first).project.clone();
                    let recent = others.iter().take_while(|other| now.since(other.at) < RIVAL_TIME);
                    let mut rivals = recent.filter(|other| other.is_undoable).take(20);
                    let is_elsewhere = |other: &Option<PathBuf>| {
                        other.is_some() && place.is_some() && *other != place
                    };
                    is_elsewhere(&project)
                        || rivals.any(|other| is_elsewhere(&details(other).project))
                });
            Ok(Found {
                traces: found.into_iter().take(count).collect(),
                project: None,
                is_doubtful,
            })
        };
        Ok((daemon.blocking(choose).await?, has_older))
    }
}

/// A folder's resolved path, unless it is too wide to be a project. This reads the disk.
fn root(daemon: &DaemonHandle, folder: &Path) -> Option<PathBuf> {
    daemon.config().policy.project(folder).trees.into_iter().next()
}

/// Whether the request at `seq` was made in `project`, or changes something there.
fn is_in(daemon: &DaemonHandle, seq: Seq, project: &Path) -> bool {
    let Ok(details) = daemon.details(seq) else { return false };
    let is_near = |own: PathBuf| {
        own.starts_with(project) || project.starts_with(own) && !crate::git::is_work_tree(project)
    };
    details.project.as_deref().and_then(|folder| root(daemon, folder)).is_some_and(is_near)
        || details
            .targets
            .iter()
            .chain(&details.protect)
            .any(|target| target.real.starts_with(project))
}
