//! Verification in the background, done again as the ledger grows.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use myclaw::approval::Seq;

use super::{Job, SpareState};
use crate::index::Index;
use crate::source::{Source, has_ledger};
use crate::verify::{Problem, Report, Task};

/// The rest after a run: at least this long, and this many times as long as the run took.
const REST_IF_GROWN: (Duration, u32) = (Duration::from_secs(2), 20);
/// The daemon signs within 10 s of a write.
const REST_IF_UNSIGNED: (Duration, u32) = (Duration::from_secs(11), 50);
const REST_IF_UNCHANGED: (Duration, u32) = (Duration::from_secs(60), 200);

/// Where verification stands.
#[derive(Debug, Clone, Copy)]
pub(crate) enum CheckStatus<'a> {
    /// There is nothing to verify yet.
    Idle,
    /// The first run is this many percent done.
    Running(u8),
    Done(&'a Report),
    /// It could not be checked, for this reason.
    Failed(&'a str),
}

#[derive(Debug)]
struct Run {
    result: Result<Report, String>,
    /// How far the index reached when it began.
    end_offset: u64,
    took: Duration,
    ended: Instant,
}

/// The verification of one file.
#[derive(Debug)]
pub(crate) struct Check {
    source: Source,
    job: Option<Job<Run>>,
    latest: Option<Run>,
}

impl Check {
    pub(crate) fn new(source: Source) -> Self {
        Self { source, job: None, latest: None }
    }

    /// Takes in a result, and says whether there was one.
    pub(crate) fn poll(&mut self) -> bool {
        Job::finish(&mut self.job).map(|run| self.latest = Some(run)).is_some()
    }

    /// Whether a run should start. While `is_travelling`, only a first one does.
    pub(crate) fn is_due(&self, index: &Index, is_travelling: bool) -> bool {
        let Some(run) = &self.latest else {
            return !matches!(&self.source, Source::Home(home) if !has_ledger(home));
        };
        let (least, times) = match &run.result {
            _ if run.end_offset != index.end_offset() => REST_IF_GROWN,
            Ok(report) if report.signed < report.records => REST_IF_UNSIGNED,
            _ => REST_IF_UNCHANGED,
        };
        !is_travelling && run.ended.elapsed() >= least.max(run.took * times)
    }

    /// Starts a run, unless one is under way or the index still needs the machine.
    pub(crate) fn start(&mut self, index: &Index, spare: &SpareState) {
        if self.job.is_some() || index.is_tail {
            return;
        }
        let task = Task { compares_sled: false, ..Task::new(self.source.clone()) };
        let (spare, end_offset) = (spare.clone(), index.end_offset());
        self.job = Some(Job::spawn(move |progress| {
            let mut replay = spare.lock();
            *replay = None;
            let began = Instant::now();
            let result = task.verify(|offset, size| match progress.report(offset, size) {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(()),
            });
            let result = result.map_err(|error| format!("{error:#}"));
            Run { result, end_offset, took: began.elapsed(), ended: Instant::now() }
        }));
    }

    /// How far the run is, if one is under way.
    pub(crate) fn percent(&self) -> Option<u8> {
        self.job.as_ref().map(Job::percent)
    }

    pub(crate) fn status(&self) -> CheckStatus<'_> {
        match self.latest.as_ref().map(|run| &run.result) {
            Some(Ok(report)) => CheckStatus::Done(report),
            Some(Err(why)) => CheckStatus::Failed(why),
            None => self.percent().map_or(CheckStatus::Idle, CheckStatus::Running),
        }
    }

    /// The first thing that the latest run found wrong.
    pub(crate) fn first_problem(&self) -> Option<&str> {
        let CheckStatus::Done(report) = self.status() else { return None };
        report.problems.first().map(|problem| problem.message.as_str())
    }

    /// What the latest run found wrong with one record.
    pub(crate) fn problem(&self, seq: Seq) -> Option<&Problem> {
        let CheckStatus::Done(report) = self.status() else { return None };
        report.problems.iter().find(|problem| problem.seq == Some(seq))
    }
}
