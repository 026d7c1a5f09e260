//! Makes a home with a made-up history, to try the tools on.

use std::path::PathBuf;

use clap::Parser;
use myclaw::approval::Timestamp;
use myclaw::home::Home;

#[path = "../../tests/ledger/sample.rs"]
mod sample;

/// About how far apart a sample's events are.
const EVENT_GAP_MS: i64 = 12_000;

#[derive(Parser)]
struct Args {
    /// A folder that does not exist yet
    folder: PathBuf,
    /// About how many events to write
    events: u32,
    /// Write only the mirror, which is much quicker
    #[arg(long)]
    mirror_only: bool,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    anyhow::ensure!(!args.folder.exists(), "{} exists already", args.folder.display());
    let home = Home::at(args.folder);
    let start = chrono::Utc::now().timestamp_millis() - i64::from(args.events) * EVENT_GAP_MS;
    sample::write_mirror_with(&home, 1, Timestamp(start), |sample| {
        sample.step();
        sample.machine.state().next_seq < args.events.into()
    });
    if !args.mirror_only {
        sample::complete(&home);
    }
    Ok(())
}
