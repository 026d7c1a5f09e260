//! The command line: a module for each command, with its `Args` and its `run`.

mod approvals;
mod autonomy;
mod completions;
mod daemon;
mod diff;
mod doctor;
mod hook;
mod man;
mod mcp;
mod policy;
mod request;
mod run;
mod setup;
mod status;
mod stop;
mod telegram;
mod tutor;
mod undo;
mod voice;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::text::output;

/// The approval broker for AI agents: a card that gets read, narrow batches, and undo.
#[derive(Parser)]
#[command(name = "myclaw", version, max_term_width = 100)]
#[command(
    after_help = "Try it:  myclaw run -- touch hello.txt\nThe record is read with myclaw-ledger."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

// A hook starts for every tool call, so only the arguments of the command that runs are built.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Find your agents, put them behind myclaw, and try it
    Setup(setup::Args),
    /// Ask, and run a command only if it is granted
    Run(run::Args),
    /// Show cards as they come, and answer them
    Watch(watch::Args),
    /// Stop a turn and restore its files
    Undo(undo::Args),
    /// Show what a turn changed in files
    Diff(diff::Args),
    /// List the active batches, open one ahead of time, or revoke one
    Approvals(approvals::Args),
    /// Show or set whether requests are put to you or refused outright
    Autonomy(autonomy::Args),
    /// List the tutor's counters, or end a mute
    Tutor(tutor::Args),
    /// Show what the daemon is doing
    Status(status::Args),
    /// Stop the processes that confined commands left running
    Stop(stop::Args),
    /// Put an agent host behind myclaw
    Hook(hook::Args),
    /// Run an MCP server, holding its tool calls for approval
    Mcp(mcp::Args),
    /// Ask for any action, and print the verdict as JSON
    Request(request::Args),
    /// Explain how a command or tool call is judged
    Policy(policy::Args),
    /// Pair or unpair a Telegram account
    Telegram(telegram::Args),
    /// Hear cards, and answer them by voice
    Voice(voice::Args),
    /// Run the daemon in the foreground, or stop it
    Daemon(daemon::Args),
    /// Check the set-up, and say how to mend what is wrong
    Doctor(doctor::Args),
    /// Print the completion script for a shell
    Completions(completions::Args),
    /// Write the manual pages into a folder
    Man(man::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    if let Some(code) = crate::confine::run_as_named() {
        return code;
    }
    let result = match Cli::parse().command {
        Command::Setup(args) => setup::run(args),
        Command::Run(args) => run::run(args),
        Command::Watch(args) => watch::run(args),
        Command::Undo(args) => undo::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Approvals(args) => approvals::run(args),
        Command::Autonomy(args) => autonomy::run(args),
        Command::Tutor(args) => tutor::run(args),
        Command::Status(args) => status::run(args),
        Command::Stop(args) => stop::run(args),
        Command::Hook(args) => hook::run(args),
        Command::Mcp(args) => mcp::run(args),
        Command::Request(args) => request::run(args),
        Command::Policy(args) => policy::run(args),
        Command::Telegram(args) => telegram::run(args),
        Command::Voice(args) => voice::run(args),
        Command::Daemon(args) => daemon::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Man(args) => man::run(args),
    };
    result.unwrap_or_else(|error| output::fail(&error))
}
