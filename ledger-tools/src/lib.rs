//! Tools that check, read and repair a myclaw ledger: a module for each command, with its `Args`
//! and its `run`.
//!
//! Those that read go to the mirror, so they need no daemon and change nothing. This library
//! serves the `myclaw-ledger` program, whose command line is the stable interface.

#![warn(unreachable_pub)]

mod browse;
mod event;
mod export;
mod index;
mod keys;
mod log;
mod maintenance;
mod progress;
mod replay;
mod ship;
mod show;
mod sled_copy;
mod source;
mod stats;
mod story;
mod time;
mod verify;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use myclaw::text::manual;
use myclaw::text::output::complain;

// The tests drive these in memory, which is far quicker than through the program.
pub use self::browse::{Browser, Flow, Screen};
pub use self::source::Source;
pub use self::verify::Task;

/// Verify, replay, repair and browse a myclaw ledger.
#[derive(Parser)]
#[command(name = "myclaw-ledger", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Look through the ledger on a full screen
    Browse(browse::Args),
    /// Show whether approval has become a reflex
    Stats(stats::Args),
    /// List events, or follow them as they come
    Log(log::Args),
    /// Check the chain, both copies, the checkpoint and the rules
    Verify(verify::Args),
    /// Tell the story of one request or turn
    Show(show::Args),
    /// Show the state as it stood, or what other settings would have changed
    Replay(replay::Args),
    /// Print the latest signed checkpoint, to keep somewhere else
    Checkpoint(source::SourceArgs),
    /// Print the key that verifies the checkpoints
    Key(source::SourceArgs),
    /// Write a consistent copy with its checkpoint, for a backup or an auditor
    Export(export::Args),
    /// Append the ledger to its copy on a team's PostgreSQL
    Ship(ship::Args),
    /// Set up a team's PostgreSQL, and roles for its machines and readers
    Setup(ship::setup::Args),
    /// Rebuild a damaged copy from the other, or save what can be saved
    Repair(maintenance::repair::Args),
    /// Make a working home from a backup
    Restore(maintenance::restore::Args),
    /// Erase the details and undo copies of a request, a turn or everything old
    Redact(maintenance::redact::Args),
    /// Print the completion script for a shell
    Completions {
        /// The shell to complete for
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the manual pages into a folder
    Man {
        /// The folder to write them into, such as ~/.local/share/man/man1
        folder: PathBuf,
    },
}

/// Runs the command that the process's arguments name. It exits with 0 if all is well, 1 if the
/// ledger is unsound, and 2 if the command could not do its job.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // It quotes the argument that it cannot place, which may be a URL with a password.
        Err(error) if error.use_stderr() => {
            eprint!("{}", myclaw::text::mask(&error.to_string()));
            return ExitCode::from(2);
        }
        Err(help) => help.exit(),
    };
    let result = match cli.command {
        Command::Browse(args) => browse::run(args),
        Command::Stats(args) => stats::run(args),
        Command::Log(args) => log::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Show(args) => show::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Checkpoint(args) => keys::checkpoint(args),
        Command::Key(args) => keys::key(args),
        Command::Export(args) => export::run(args),
        Command::Ship(args) => ship::run(args),
        Command::Setup(args) => ship::setup::run(args),
        Command::Repair(args) => maintenance::repair::run(args),
        Command::Restore(args) => maintenance::restore::run(args),
        Command::Redact(args) => maintenance::redact::run(args),
        Command::Completions { shell } => manual::print_completions(shell, Cli::command()),
        Command::Man { folder } => manual::write_pages(&folder, Cli::command()),
    };
    result.unwrap_or_else(|error| {
        if error.downcast_ref().is_some_and(is_closed_pipe) {
            return ExitCode::SUCCESS;
        }
        complain(format_args!("{error:#}"));
        let is_unsound = error.is::<source::Unsound>() || error.is::<ship::Refused>();
        ExitCode::from(if is_unsound { 1 } else { 2 })
    })
}

fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}
