//! The commands that change a home's ledger. Each holds the home's lock, so no daemon runs.
//!
//! All three write a new mirror beside the old one, put it in place with one rename, and let
//! [`Ledger::open`](myclaw::ledger::Ledger::open) fill sled from it. A crash at any point leaves
//! a ledger that opens, or one that the same command repairs.

pub(crate) mod redact;
pub(crate) mod repair;
pub(crate) mod restore;
mod rewrite;
mod salvage;
mod scrub;

use std::io::{self, Write};
use std::process::ExitCode;

use myclaw::text::escape;

/// Prints what was done, a paragraph for each of `lines`.
fn tell(lines: &[String]) -> anyhow::Result<ExitCode> {
    let columns = rustix::termios::tcgetwinsize(io::stdout()).map_or(0, |size| size.ws_col.into());
    // A key or a path is never split, so that it can be copied.
    let layout = textwrap::Options::new(if columns == 0 { usize::MAX } else { columns })
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
    for line in lines {
        writeln!(io::stdout(), "{}", textwrap::fill(&escape(line), &layout))?;
    }
    Ok(ExitCode::SUCCESS)
}
