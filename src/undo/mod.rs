//! The undo store, and what saves files into it and restores them.
//!
//! [`Store::save`] runs before a grant and [`Store::note_after`] when the action ends. The two give
//! the action's change, and a [`Reversal`] follows a trace's changes back from the disk as it is.
#![forbid(unsafe_code)]

mod change;
mod config;
mod disk;
mod error;
mod export;
mod node;
mod path;
mod plan;
pub mod processes;
mod restore;
mod reversal;
mod save;
mod staging;
mod step;
mod store;
mod walk;

pub use config::UndoConfig;
pub use error::Error;
use error::Result;
pub use reversal::{Account, Copied, Reversal};
pub use store::{Store, erase, erase_before};
