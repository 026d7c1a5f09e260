//! Runs a command within a reach.

mod filter;
mod probe;

pub use probe::{Support, Unsupported, probe};
