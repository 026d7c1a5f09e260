//! Completions and manual pages, for both programs.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap_complete::Shell;

/// Prints the completion script of `program`.
pub fn print_completions(shell: Shell, mut program: clap::Command) -> anyhow::Result<ExitCode> {
    // The generator panics on a closed pipe, so it gets a buffer.
    let mut script = Vec::new();
    let name = program.get_name().to_owned();
    clap_complete::generate(shell, &mut program, name, &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// Writes a page for `program` and for each of its commands.
pub fn write_pages(folder: &Path, program: clap::Command) -> anyhow::Result<ExitCode> {
    let name = program.get_name().to_owned();
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(program, folder))
        .with_context(|| {
            format!("cannot write to {}; name a folder of your own", folder.display())
        })?;
    writeln!(io::stdout(), "Wrote the pages of {name} to {}.", folder.display())?;
    Ok(ExitCode::SUCCESS)
}
