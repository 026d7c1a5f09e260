//! `myclaw autonomy`.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::approval::{Autonomy, Level, Sender};
use crate::client::{Client, Side, Start};
use crate::home::Home;
use crate::protocol::AutonomyParams;
use crate::text::escape;
use crate::text::output;

#[derive(clap::Args)]
#[command(after_help = "Setting a level ends the batches that it concerns.")]
pub(super) struct Args {
    /// supervised (requests are put to you) or read-only (they are refused); none shows the levels
    level: Option<Level>,
    /// Only this sender, such as cli:ada
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    sender: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut client = Client::connect(&Home::from_env()?, Side::Approver, Start::IfNeeded)?;
    let params = AutonomyParams { level: args.level, sender: args.sender.map(Sender::new) };
    let autonomy: Autonomy = client.call(&params)?;
    if args.json {
        output::json(&autonomy)?;
    } else if let Some(sender) = &params.sender {
        writeln!(io::stdout(), "{} for {}", autonomy.of(sender), escape(sender.as_str()))?;
    } else {
        writeln!(io::stdout(), "{}", levels(&autonomy).join("\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Each exception, and then the level for all. They are escaped.
pub(super) fn levels(autonomy: &Autonomy) -> Vec<String> {
    let others = if autonomy.senders.is_empty() { "" } else { " other" };
    let own = (autonomy.senders.iter())
        .map(|(sender, level)| format!("{level} for {}", escape(sender.as_str())));
    own.chain([format!("{} for all{others} senders", autonomy.level)]).collect()
}
