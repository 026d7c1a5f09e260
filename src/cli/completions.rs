//! `myclaw completions`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

/// The command's arguments.
#[derive(clap::Args)]
#[command(
    after_help = "For bash:  myclaw completions bash > ~/.local/share/bash-completion/completions/myclaw"
)]
pub struct Args {
    /// The shell to complete for
    #[arg(ignore_case = true)]
    shell: Shell,
}

/// Runs the command.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    print(args.shell, super::Cli::command())
}

/// Prints the completion script of `program`.
pub fn print(shell: Shell, mut program: clap::Command) -> anyhow::Result<ExitCode> {
    // The generator panics on a closed pipe, so it gets a buffer.
    let mut script = Vec::new();
    let name = program.get_name().to_owned();
    clap_complete::generate(shell, &mut program, name, &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
