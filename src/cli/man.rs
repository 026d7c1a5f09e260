//! `myclaw man`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;

#[derive(clap::Args)]
#[command(after_help = "For example:  myclaw man ~/.local/share/man/man1")]
pub(super) struct Args {
    /// The folder to write them into. It is made if need be
    folder: PathBuf,
}

/// Runs the command.
pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    crate::text::manual::write_pages(&args.folder, super::Cli::command())
}
