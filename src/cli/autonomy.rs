//! `myclaw autonomy`.

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`myclaw autonomy` is not built yet")
}
