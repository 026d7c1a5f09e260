//! `myclaw completions`.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
#[command(
    after_help = "For bash:  myclaw completions bash > ~/.local/share/bash-completion/completions/myclaw"
)]
pub(super) struct Args {
    /// The shell to complete for
    #[arg(ignore_case = true)]
    shell: Shell,
}

/// Runs the command.
pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    crate::text::manual::print_completions(args.shell, super::Cli::command())
}
