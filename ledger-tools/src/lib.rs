//! Tools that check, read and mend a myclaw ledger: a module for each command, with its `Args`
//! and its `run`.
//!
//! Those that read go to the mirror, so they need no daemon and change nothing. This library
//! serves the `myclaw-ledger` program, whose command line is the stable interface.

pub mod event;
pub mod filter;
mod log;
mod manual;
pub mod progress;
mod sled_copy;
pub mod source;
pub mod time;
pub mod verify;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use myclaw::text::escape;

/// Verify, replay, repair and browse a myclaw ledger.
#[derive(Parser)]
#[command(name = "myclaw-ledger", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List events, or follow them as they come
    Log(log::Args),
    /// Check the chain, both copies, the checkpoint and the rules
    Verify(verify::Args),
    /// Print the completion script for a shell
    Completions(manual::CompletionsArgs),
    /// Write the manual pages into a folder
    Man(manual::ManArgs),
}

/// Runs the command that the process's arguments name. It exits with 0 if all is well, 1 if the
/// ledger is unsound, and 2 if the command could not do its job.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Log(args) => log::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Completions(args) => manual::completions(args),
        Command::Man(args) => manual::man(args),
    };
    result.unwrap_or_else(|error| {
        if error.downcast_ref().is_some_and(is_closed_pipe) {
            return ExitCode::SUCCESS;
        }
        complain(format_args!("{error:#}"));
        ExitCode::from(if error.is::<source::Unsound>() { 1 } else { 2 })
    })
}

fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// Prints a message on standard error, under the program's name.
pub fn complain(message: impl std::fmt::Display) {
    let message = message.to_string();
    let lines: Vec<_> = message.lines().map(escape).collect();
    let _ = writeln!(io::stderr(), "myclaw-ledger: {}", lines.join("\n"));
}
