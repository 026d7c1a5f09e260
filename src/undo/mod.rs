//! The undo store, and what saves files into it and restores them.
//!
//! The state before an action comes from a copy of its targets ([`Store::save`]), a copy of its
//! project ([`Store::save_project`]) or its executor's [`Journal`]. [`Store::note_after`] turns
//! each into the same form of change, and a [`Rollback`] follows a trace's changes back from the
//! disk as it is.
#![forbid(unsafe_code)]

mod change;
mod clock;
mod config;
mod database;
mod disk;
mod error;
mod gap;
mod generated;
mod git;
mod journal;
mod node;
mod path;
mod reader;
mod rollback;
mod save;
mod scan;
mod settle;
mod store;
mod walk;

pub use config::UndoConfig;
pub use error::Error;
use error::Result;
pub use journal::{Helper, Intent, Journal, JournalPlan};
pub use reader::*;
pub use rollback::*;
pub use store::{Store, erase, erase_before};
