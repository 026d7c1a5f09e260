//! What the browser knows of the ledger, and the work that it does off the thread that takes keys.
//!
//! The index is shared without a lock. A [`Job`] holds a reference to it while it runs, and
//! appended records are taken in whenever no job does.

mod check;
mod control;
mod feed;
mod job;
mod listing;
mod projection;
mod work;

pub(super) use check::{Check, CheckStatus};
pub(super) use control::{DaemonCall, Reply};
pub(super) use feed::{Change, Feed};
pub(super) use job::{Derived, Job};
pub(super) use listing::Listing;
pub(super) use projection::{Projection, SpareState, TARGETS_MAX};
pub(super) use work::{Session, SessionKey, Step, StepResult, TURNS_MAX, Turn, sessions};
