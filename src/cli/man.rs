//! `myclaw man`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;

/// The command's arguments.
#[derive(clap::Args)]
#[command(after_help = "For example:  myclaw man ~/.local/share/man/man1")]
pub struct Args {
    /// The folder to write them into. It is made if need be
    folder: PathBuf,
}

/// Runs the command.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    write(&args.folder, super::Cli::command())
}

/// Writes a page for `program` and for each of its commands.
pub fn write(folder: &Path, program: clap::Command) -> anyhow::Result<ExitCode> {
    let name = program.get_name().to_owned();
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(program, folder))
        .with_context(|| {
            format!("cannot write to {}; name a folder of your own", folder.display())
        })?;
    writeln!(io::stdout(), "Wrote the pages of {name} to {}.", folder.display())?;
    Ok(ExitCode::SUCCESS)
}
