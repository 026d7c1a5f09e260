//! `myclaw policy`: how a call is judged, what costs the most cards, and the person's own rules.

mod add;
mod check;
mod edit;
mod list;
mod remove;
mod suggest;

use std::process::ExitCode;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Say whether a command would pass, ask or be refused, and why. Nothing is run
    Check(check::Args),
    /// List what has cost the most cards, and how to get fewer
    Suggest(suggest::Args),
    /// Add a rule for a program or a tool, once you have approved its card
    Add(add::Args),
    /// List your own rules, and what each changes
    List(list::Args),
    /// Remove one of your rules, once you have approved its card
    Remove(remove::Args),
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Check(args) => check::run(args),
        Command::Suggest(args) => suggest::run(args),
        Command::Add(args) => add::run(args),
        Command::List(args) => list::run(args),
        Command::Remove(args) => remove::run(args),
    }
}
