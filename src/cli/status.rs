//! `myclaw status`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use walkdir::os::unix::MetadataExt;

use bytesize::ByteSize;
use serde::Serialize;
use walkdir::WalkDir;

use crate::approval::Timestamp;
use crate::client::{Client, ClientError, Side, Start};
use crate::config::{Config, ConfigError};
use crate::confine::LeftRunning;
use crate::home::Home;
use crate::ledger::{Shipping, Snapshot, files};
use crate::protocol::{Status, StatusParams};
use crate::text::output;
use crate::text::{count, escape};

/// What service managers report for a service that is not running.
const NOT_RUNNING: u8 = 3;

#[derive(clap::Args)]
#[command(after_help = "It starts no daemon. The exit status is 3 if none runs.")]
pub(super) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    running: bool,
    home: String,
    bytes_on_disk: Sizes,
    #[serde(skip_serializing_if = "Option::is_none")]
    shipping: Option<Shipping>,
    left_running: Vec<LeftRunning>,
    #[serde(flatten)]
    status: Option<Status>,
}

/// What the home's files take.
#[derive(Serialize)]
struct Sizes {
    sled: u64,
    mirror: u64,
    snapshot: u64,
    undo: u64,
    set_aside: u64,
}

impl Sizes {
    fn of(home: &Home) -> Self {
        let size = |path: PathBuf| {
            let files =
                WalkDir::new(path).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
            files.map(|file| file.blocks() * 512).sum()
        };
        Self {
            sled: size(home.ledger()),
            mirror: size(home.mirror()),
            snapshot: size(Snapshot::path(home)),
            undo: size(home.undo()),
            set_aside: size(files::set_aside_dir(home)),
        }
    }

    fn describe(&self) -> String {
        let [ledger, sled, mirror, undo, set_aside] = [
            self.sled + self.mirror + self.snapshot,
            self.sled,
            self.mirror,
            self.undo,
            self.set_aside,
        ]
        .map(ByteSize);
        let mut text =
            format!("ledger {ledger} (sled {sled}, mirror {mirror}), undo copies {undo}");
        if self.set_aside > 0 {
            text += &format!(", set aside {set_aside}");
        }
        text
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    let connected = Client::connect(&home, Side::Approver, Start::Never);
    let status = match connected.and_then(|mut client| client.call(&StatusParams {})) {
        Err(ClientError::NotRunning(_) | ClientError::Lost) => None,
        result => Some(result?),
    };
    let config = Config::load(&home);
    let report = Report {
        running: status.is_some(),
        home: home.state_dir().display().to_string(),
        bytes_on_disk: Sizes::of(&home),
        shipping: Shipping::of(&home, config.as_ref().is_ok_and(|it| it.ship.url.is_some())),
        left_running: LeftRunning::all(&home.confined()),
        status,
    };
    if args.json {
        output::json(&report)?;
    } else {
        let mut rows = report.status.as_ref().map_or_else(|| stopped(config.err()), running);
        rows.insert(1, ("home", report.home.clone()));
        rows.insert(2, ("on disk", report.bytes_on_disk.describe()));
        rows.extend(report.shipping.as_ref().map(|shipping| ("shipping", shipping.to_string())));
        rows.extend(left_running(&report.left_running));
        for (label, text) in rows {
            for (index, line) in text.lines().enumerate() {
                let label = if index == 0 { label } else { "" };
                writeln!(io::stdout(), "{label:9} {}", escape(line))?;
            }
        }
    }
    Ok(if report.running { ExitCode::SUCCESS } else { NOT_RUNNING.into() })
}

fn left_running(all: &[LeftRunning]) -> Option<(&'static str, String)> {
    let mut lines = Vec::new();
    for LeftRunning { sender, processes, .. } in all {
        lines.extend(processes.iter().map(|(pid, words)| format!("{pid} {words} ({sender})")));
    }
    let heading = format!("{} still running: `myclaw stop` ends them", lines.len());
    let lines = lines.iter().map(|line| escape(line).into_owned());
    let text = Vec::from_iter([heading].into_iter().chain(lines)).join("\n");
    (!all.is_empty()).then_some(("left", text))
}

fn stopped(fault: Option<ConfigError>) -> Vec<(&'static str, String)> {
    let daemon = "not running: the next request starts it, as does `myclaw watch`".to_owned();
    let fault = fault.map(|error| ("config", error.to_string()));
    [("daemon", daemon)].into_iter().chain(fault).collect()
}

fn running(status: &Status) -> Vec<(&str, String)> {
    let uptime = Timestamp::from(chrono::Utc::now()).since(status.started_at);
    let watchers = match status.watchers {
        0 => "none: `myclaw watch` shows the cards".to_owned(),
        watchers => watchers.to_string(),
    };
    let mut rows = vec![
        (
            "daemon",
            format!("running for {uptime} (pid {}, version {})", status.pid, status.version),
        ),
        ("ledger", count(status.records, "record")),
        ("autonomy", super::autonomy::levels(&status.autonomy).join("\n")),
        ("pending", count(status.pending, "request")),
        ("batches", format!("{} active", status.active_batches)),
        ("watchers", watchers),
    ];
    rows.extend((!status.guests.is_empty()).then(|| ("guests", status.guests.join(", "))));
    rows.extend(status.channels.iter().map(|(name, channel)| match channel.detail.as_str() {
        "" => (name.as_str(), channel.state.clone()),
        detail => (name.as_str(), format!("{}: {detail}", channel.state)),
    }));
    rows.extend(
        status
            .config_error
            .iter()
            .map(|fault| ("config", format!("requests are refused: {fault}"))),
    );
    rows
}
