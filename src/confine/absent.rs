//! Stands for all of `confine` on a system whose kernel myclaw cannot use, such as macOS.
//!
//! [`probe`] fails, so the policy never counts a command as confined: it falls to its host's own
//! sandbox or to a card. The types that would hold a command have no values. What is here is the
//! whole of what other modules may use, but for `gateway::exec::plan`.

mod effect;
mod executable;
mod news;
mod refusal;

use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub(crate) use effect::{Authority, Effect, Held, HeldVerdict};
pub(crate) use executable::Executable;
pub(crate) use news::News;
pub(crate) use refusal::Refusals;

use crate::approval::Sender;
use crate::policy::Policy;
use crate::undo::processes::Stopped;

/// Why commands cannot be confined here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("myclaw confines commands only on Linux")]
pub struct Unsupported;

impl Unsupported {
    /// What the person can do about it.
    pub fn fix(self) -> &'static str {
        "turn on the agent's own sandbox, or run the agent in a Linux container"
    }
}

/// Says that commands cannot be confined.
pub fn probe() -> Result<Support, Unsupported> {
    Err(Unsupported)
}

/// There is none here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Support {}

impl Support {
    pub(crate) fn describe(self) -> String {
        match self {}
    }
}

#[derive(Debug, serde::Serialize)]
pub(crate) struct LeftRunning {
    pub sender: Sender,
    pub processes: Vec<(u32, String)>,
    never: Never,
}

impl LeftRunning {
    pub(crate) fn all(_: &Path) -> Vec<Self> {
        Vec::new()
    }

    pub(crate) fn stop(&self) -> Stopped {
        match self.never {}
    }
}

/// A value of this can only come with a plan to confine a command.
#[derive(Debug, serde::Serialize)]
pub(crate) enum Never {}
pub(crate) type Runner = Never;
pub(crate) type Prompt = Never;
pub(crate) type Visible<'a> = Never;

pub(crate) struct Plan {
    pub errands: Never,
}

pub(crate) struct Confined {
    pub supervisor: u32,
    pub command: u32,
    never: Never,
}

impl Confined {
    pub(crate) fn start(_: Executable, plan: Plan) -> io::Result<Self> {
        match plan.errands {}
    }

    pub(crate) fn news(&mut self) -> Option<News> {
        match self.never {}
    }
}

impl AsFd for Confined {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self.never {}
    }
}

impl Never {
    pub(crate) fn take_runner(&mut self) -> Option<Runner> {
        match *self {}
    }

    pub(crate) fn source(&self) -> Option<BorrowedFd<'_>> {
        match *self {}
    }

    pub(crate) fn attend(&mut self) -> Option<Prompt> {
        match *self {}
    }

    pub(crate) fn allow(self) {}

    pub(crate) fn project(&self) -> Option<PathBuf> {
        match *self {}
    }

    pub(crate) fn name(&self, _: &Path) -> bool {
        match *self {}
    }

    pub(crate) fn content(&self, _: &Path) -> bool {
        match *self {}
    }
}

// No command has been confined, so none has left anything for these to do.

pub(crate) fn kill_descendants(_since: u64) {}

pub(crate) fn claim_targets(_: &Policy, _root: &Path, _: impl Iterator<Item = PathBuf>) {}

pub(crate) fn has_unreviewed(_: &Policy) -> bool {
    false
}

pub(crate) fn put_back_abandoned(_: &Policy) -> Vec<PathBuf> {
    Vec::new()
}

pub(crate) fn connect_to_diff_server() -> Option<TcpStream> {
    None
}

pub(crate) fn run_as_named() -> Option<ExitCode> {
    None
}
