//! The commands that change a home's ledger. Each holds the home's lock, so no daemon runs.
//!
//! All three write a new mirror beside the old one, put it in place with one rename, and let
//! [`Ledger::open`](myclaw::ledger::Ledger::open) fill sled from it. A crash at any point leaves
//! a ledger that opens, or one that the same command mends.

pub mod redact;
pub mod repair;
pub mod restore;
mod rewrite;
mod salvage;
mod scrub;

use std::io::{self, Write};
use std::process::ExitCode;

use myclaw::text::escape;

/// Prints what was done, a paragraph for each of `lines`.
fn tell(lines: &[String]) -> anyhow::Result<ExitCode> {
    lines.iter().try_for_each(|line| writeln!(io::stdout(), "{}", escape(line)))?;
    Ok(ExitCode::SUCCESS)
}
