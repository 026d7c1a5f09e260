//! `myclaw approvals`.

mod open;

use std::io::{self, Write};
use std::process::ExitCode;

use crate::approval::{BatchGrant, Sender, Timestamp};
use crate::client::{Client, ClientError, Side, Start};
use crate::home::{Home, short_paths};
use crate::protocol::{BatchesParams, ErrorKind, RevokeParams};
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
    /// List the active batches and allowances (the default)
    List,
    /// Open a batch ahead of time, through a card
    Open(open::Args),
    /// Let confined commands in this project reach something for weeks, through a card
    Allow(open::AllowArgs),
    /// End a batch or an allowance now
    Revoke {
        /// Its id, or any unique prefix of that
        #[arg(required_unless_present = "all")]
        id: Option<String>,
        /// End every batch and allowance, or with --sender all of that sender's
        #[arg(long, conflicts_with = "id")]
        all: bool,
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
        Command::Open(open) => {
            return open::run(open.into(), sender, args.json, &home, &mut client);
        }
        Command::Allow(allow) => {
            return open::run(allow.into(), sender, args.json, &home, &mut client);
        }
        Command::Revoke { id: None, .. } => {
            let batches = revoke_all(&mut client, sender)?;
            match (args.json, batches.is_empty()) {
                (true, _) => output::json(&batches)?,
                (false, true) => list(&[])?,
                (false, false) => batches.iter().try_for_each(revoked)?,
            }
        }
        Command::Revoke { id: Some(id), .. } => {
            let batch: BatchGrant = client.call(&RevokeParams { sender, batch_id: id })?;
            if args.json { output::json(&batch)? } else { revoked(&batch)? }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn revoke_all(client: &mut Client, sender: Option<Sender>) -> anyhow::Result<Vec<BatchGrant>> {
    let mut ended = Vec::new();
    for batch in client.call(&BatchesParams { sender })? {
        match client.call(&RevokeParams { sender: None, batch_id: batch.batch_id.to_string() }) {
            Ok(batch) => ended.push(batch),
            // It has run out meanwhile.
            Err(ClientError::Rpc(error)) if error.kind() == ErrorKind::UnknownBatch => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(ended)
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
            match &batch.project {
                Some(project) => short_paths(format!("{} in {project}", batch.kind)),
                None => batch.kind.to_string(),
            },
        ]
    };
    let rows: Vec<_> = batches.iter().map(row).collect();
    output::table(["ID", "SENDER", "CLASS", "RISK", "GRANTED", "LEFT", "KIND"], &rows)
}

fn revoked(batch: &BatchGrant) -> io::Result<()> {
    writeln!(
        io::stdout(),
        "Revoked {} {} of {} on {}. It granted {} unseen.",
        batch.kind.noun(),
        batch.batch_id.short(),
        escape(batch.sender.as_str()),
        escape(&short_paths(batch.effect_class.to_string())),
        count(batch.approval_counter, "request"),
    )
}
