//! What the browser knows of the ledger, and the work that it does off the thread that takes keys.
//!
//! The [`Index`] is shared without a lock. A [`Job`] holds a reference to it while it runs, and
//! appended records are taken in whenever no job does.

mod changes;
mod check;
mod control;
mod feed;
mod filter;
mod index;
mod job;
mod listing;
mod projection;
mod search;
mod work;

pub(super) use changes::{ChangedFile, Changes};
pub(super) use check::{Check, Standing};
pub(super) use control::{Order, Reply};
pub(super) use feed::{Change, Feed};
pub(super) use filter::{Filter, Scope};
pub(super) use index::{BatchLife, Index, Stored};
pub(super) use job::{Derived, Job};
pub(super) use listing::Listing;
pub(super) use projection::{Projection, Room, TARGETS_MAX};
pub(super) use work::{Session, SessionKey, Step, StepResult, TURNS_MAX, Turn, sessions};
