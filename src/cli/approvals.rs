//! `myclaw approvals`.

mod open;

use std::io::{self, Write};
use std::process::ExitCode;

use crate::approval::{BatchGrant, Sender, Timestamp};
use crate::client::{Client, Side, Start};
use crate::home::{Home, short_paths};
use crate::protocol::{BatchesParams, RevokeParams};
use crate::text::output;
use crate::text::{count, escape};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Whose batches
    #[arg(long, global = true)]
    sender: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the active batches (the default)
    List,
    /// Open a batch ahead of time, through a card
    Open(open::Args),
    /// End a batch now
    Revoke {
        /// Its id, or any unique prefix of that
        id: String,
    },
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    let mut client = Client::connect(&home, Side::Approver, Start::IfNeeded)?;
    let sender = args.sender.map(Sender::new);
    match args.command.unwrap_or(Command::List) {
        Command::List => {
            let batches: Vec<BatchGrant> = client.call(&BatchesParams { sender })?;
            if args.json { output::json(&batches)? } else { list(&batches)? }
        }
        Command::Open(open) => return open::run(open, sender, args.json, &home, &mut client),
        Command::Revoke { id } => {
            let batch: BatchGrant = client.call(&RevokeParams { sender, batch_id: id })?;
            if args.json { output::json(&batch)? } else { revoked(&batch)? }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list(batches: &[BatchGrant]) -> io::Result<()> {
    if batches.is_empty() {
        return writeln!(io::stdout(), "No batch is active.");
    }
    let now = Timestamp::from(chrono::Utc::now());
    let row = |batch: &BatchGrant| {
        [
            batch.batch_id.short(),
            batch.sender.to_string(),
            short_paths(batch.effect_class.to_string()),
            batch.risk.to_string(),
            batch.approval_counter.to_string(),
            batch.expires_at.since(now).to_string(),
        ]
    };
    let rows: Vec<_> = batches.iter().map(row).collect();
    output::table(["ID", "SENDER", "CLASS", "RISK", "GRANTED", "LEFT"], &rows)
}

fn revoked(batch: &BatchGrant) -> io::Result<()> {
    writeln!(
        io::stdout(),
        "Revoked batch {} of {} on {}. It granted {} unseen.",
        batch.batch_id.short(),
        escape(batch.sender.as_str()),
        escape(&short_paths(batch.effect_class.to_string())),
        count(batch.approval_counter, "request"),
    )
}
