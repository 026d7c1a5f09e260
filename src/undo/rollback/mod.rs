//! Taking saved changes back: planning, restoring, and checking the result.

mod account;
mod export;
pub(super) mod plan;
pub mod processes;
mod restore;
mod reversal;
mod staging;
pub(super) mod step;
mod way;

pub use account::Account;
pub use reversal::{Copied, Reversal, Reversible};
pub use way::Leeway;
