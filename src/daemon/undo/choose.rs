//! Which traces a caller means, where they name none.

use std::path::{Path, PathBuf};

use crate::approval::undo::{self, Candidate, Scope};
use crate::approval::{Millis, RequestDetails, Sender};
use crate::daemon::{DaemonHandle, Engine};
use crate::protocol::RpcError;

/// So many of the caller's latest traces are searched for those of a project.
const CANDIDATES_MAX: usize = 1000;
/// Another trace that was active this recently may be the one that a person has in mind.
const RIVAL_TIME: Millis = Millis::seconds(600);

/// Who asks, and from where.
#[derive(Debug, Clone)]
pub struct Search {
    pub subject: Sender,
    pub is_person: bool,
    /// The folder that they are in.
    pub folder: Option<PathBuf>,
}

/// The traces that a search found, the latest first.
#[derive(Debug, Default)]
pub struct Chosen {
    pub traces: Vec<Candidate>,
    /// The project that the search kept to.
    pub project: Option<PathBuf>,
    /// Whether the person may have meant another trace than the first.
    pub is_doubtful: bool,
}

impl Search {
    pub fn scope(&self) -> Scope<'_> {
        if self.is_person { Scope::Approver(&self.subject) } else { Scope::Agent(&self.subject) }
    }

    /// The `count` latest traces, or with `only_undoable` those that have something left to undo.
    pub async fn latest(
        &self,
        daemon: &DaemonHandle,
        count: usize,
        only_undoable: bool,
    ) -> Result<Chosen, RpcError> {
        // A search takes the writer through much of the history, so agents take turns. A person
        // then waits for one search, however many of them agents have asked for.
        let turn =
            if self.is_person { None } else { Some(daemon.undo().agents_search.lock().await) };
        let own = self.clone();
        let find = move |engine: &mut Engine| {
            let mut found = undo::candidates(engine.state(), own.scope(), CANDIDATES_MAX);
            found.retain(|candidate| candidate.is_undoable || !only_undoable);
            Ok((found, engine.now().wall))
        };
        let (found, now) = daemon.call(find).await?;
        drop(turn);
        let (folder, is_person) = (self.folder.clone(), self.is_person);
        let choose = move |daemon: &DaemonHandle| {
            let policy = &daemon.config().policy;
            let root = |folder: &Path| policy.project(folder).trees.into_iter().next();
            let details =
                |candidate: &Candidate| daemon.details(candidate.asked_seq).unwrap_or_default();
            let project = folder.and_then(|folder| root(&policy.context(folder).project));
            if let Some(project) = &project {
                let is_inside =
                    |candidate: &&Candidate| concerns(&details(candidate), project, &root);
                let traces: Vec<_> = found.iter().filter(is_inside).take(count).cloned().collect();
                // A folder with no repository is a project only if something was done in it.
                if !traces.is_empty() || project.join(".git").exists() {
                    return Ok(Chosen {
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
            Ok(Chosen {
                traces: found.into_iter().take(count).collect(),
                project: None,
                is_doubtful,
            })
        };
        daemon.blocking(choose).await
    }
}

/// Whether a request was made in `project`, or changes something there. `root` gives a folder's
/// resolved path, unless it is too wide to be a project.
fn concerns(
    details: &RequestDetails,
    project: &Path,
    root: &dyn Fn(&Path) -> Option<PathBuf>,
) -> bool {
    let is_near = |own: PathBuf| {
        own.starts_with(project) || project.starts_with(own) && !project.join(".git").exists()
    };
    details.project.as_deref().and_then(root).is_some_and(is_near)
        || details
            .targets
            .iter()
            .chain(&details.protect)
            .any(|target| target.real.starts_with(project))
}
