//! `myclaw tutor`.

use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::json;

use crate::approval::{EffectClass, Sender, TutorCounter};
use crate::client::{Client, Side, Start};
use crate::home::Home;
use crate::protocol::{TutorListParams, UnmuteParams};
use crate::text::count;
use crate::text::output;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Only this sender, such as cli:ada
    #[arg(long, global = true)]
    sender: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the approvals in a row for each sender and class, and the mutes (the default)
    List,
    /// Bring tutor cards back for a class that was called routine
    Unmute {
        /// The class, as `myclaw tutor list` prints it; none ends every mute
        class: Option<String>,
    },
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut client = Client::connect(&Home::from_env()?, Side::Approver, Start::IfNeeded)?;
    let sender = args.sender.map(Sender::new);
    match args.command.unwrap_or(Command::List) {
        Command::List => {
            let mut counters: Vec<TutorCounter> = client.call(&TutorListParams {})?;
            counters.retain(|counter| sender.as_ref().is_none_or(|only| counter.sender == *only));
            if args.json { output::json(&counters)? } else { list(&counters)? }
        }
        Command::Unmute { class } => {
            let params = UnmuteParams { sender, effect_class: class.map(EffectClass::new) };
            let ended = client.call(&params)?;
            if args.json {
                output::json(&json!({ "unmuted": ended }))?;
            } else {
                writeln!(io::stdout(), "Ended {}.", count(ended, "mute"))?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list(counters: &[TutorCounter]) -> io::Result<()> {
    if counters.is_empty() {
        return writeln!(io::stdout(), "The tutor has counted no approvals.");
    }
    let row = |counter: &TutorCounter| {
        let next_card = match counter.muted_until {
            Some(end) => {
                let end = end.to_datetime().with_timezone(&chrono::Local).format("%F");
                format!("ordinary, muted until {end}")
            }
            None if counter.due => "tutor".to_owned(),
            None => "ordinary".to_owned(),
        };
        let TutorCounter { sender, effect_class, count, catches, .. } = counter;
        [
            sender.to_string(),
            effect_class.to_string(),
            count.to_string(),
            catches.to_string(),
            next_card,
        ]
    };
    let rows: Vec<_> = counters.iter().map(row).collect();
    output::table(["SENDER", "CLASS", "IN A ROW", "CAUGHT", "NEXT CARD"], &rows)
}
