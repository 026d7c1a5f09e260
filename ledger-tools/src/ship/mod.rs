//! A team's PostgreSQL: `myclaw-ledger ship` and `setup`, and reading from it with `--from`.

mod address;
mod fetch;
mod row;
mod server;
pub(crate) mod setup;
mod upload;

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use myclaw::config::Config;
use myclaw::home::Home;
use myclaw::ledger::{Shipping, Trouble, latest_checkpoint};
use myclaw::platform;
use myclaw::text::output::complain;
use myclaw::text::{count, escape};

use self::address::Address;
pub(crate) use self::fetch::{Download, FromArgs, Machine, Team};
use self::server::{Server, ServerError};
pub(crate) use self::upload::Refused;
use self::upload::Round;
use crate::source::require_ledger;

/// How often `--follow` looks for a new checkpoint.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// How often an idle machine tells the server that it is there.
const HEARTBEAT: Duration = Duration::from_secs(300);
const RETRY_WAIT_MAX: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(after_help = "The password is the first line of keys/ship-password in the state \
                        folder, or else PGPASSWORD.\n\
                        Exit status: 0 shipped, 1 refused or unsound, 2 could not ship.")]
pub(crate) struct Args {
    /// The server, as postgres://MACHINE@HOST/DATABASE [default: `[ship] url` in config.toml]
    #[arg(long, value_name = "URL")]
    to: Option<String>,
    /// Go on shipping what is recorded, and wait out any failure
    #[arg(long)]
    follow: bool,
    /// With --follow, the pause between two connections
    #[arg(long, value_name = "TIME", default_value = "5s", requires = "follow", value_parser = read_pause)]
    every: Duration,
    /// Ship once more and end when standard input is closed. The daemon uses this.
    #[arg(long, hide = true, requires = "follow")]
    until_closed: bool,
}

fn read_pause(text: &str) -> Result<Duration, &'static str> {
    let pause = humantime::parse_duration(&text.to_lowercase()).ok();
    let allowed = Duration::from_millis(1)..=HEARTBEAT;
    pause.filter(|pause| allowed.contains(pause)).ok_or("write a time from 1ms to 5m, such as 10s")
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    if !args.follow {
        require_ledger(&home)?;
        tell(args.ship(&home)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    // No later round can mend the command line.
    if !args.until_closed {
        Address::parse(args.url(&Config::load(&home)?)?)?;
    }
    args.follow(&home)?;
    Ok(ExitCode::SUCCESS)
}

fn tell(Round { sent, held, unsigned }: Round) -> io::Result<()> {
    let mut line = format!("Shipped {}, and the server has {held}.", count(sent, "record"));
    if unsigned > 0 {
        line += &format!(" The newest {unsigned} will go once the daemon has signed them.");
    }
    writeln!(io::stdout(), "{}", escape(&line))
}

impl Args {
    fn url<'a>(&'a self, config: &'a Config) -> anyhow::Result<&'a str> {
        let url = self.to.as_deref().or(config.ship.url.as_deref());
        url.context("name the server: give --to URL, or set `[ship] url` in config.toml")
    }

    /// One round on a connection of its own, so that a server can have many more machines than
    /// connections. It leaves word of the result for `myclaw status`.
    fn ship(&self, home: &Home) -> anyhow::Result<Round> {
        let config = Config::load(home)?;
        let url = self.url(&config)?;
        let address = Address::parse(url);
        let name = address.as_ref().map(Address::to_string).unwrap_or_default();
        let result = address.and_then(|address| {
            let address = address.with_password(Some(&Shipping::password_path(home)))?;
            upload::round(&Server::open(&address)?, home, config.ship.details)
        });
        if config.ship.url.as_deref().is_none_or(|usual| usual == url) {
            let outcome = result.as_ref().map(|round| round.held);
            Shipping::note(home, &name, outcome.map_err(|it| (trouble(it), format!("{it:#}"))));
        }
        result
    }

    fn follow(&self, home: &Home) -> io::Result<()> {
        let (mut shipped, mut complaint) = (None::<(Option<String>, Instant)>, None);
        let (mut pause, mut is_last) = (self.every, false);
        loop {
            let checkpoint = latest_checkpoint(home).ok().flatten();
            let is_due = shipped
                .as_ref()
                .is_none_or(|(signed, at)| *signed != checkpoint || at.elapsed() >= HEARTBEAT);
            if is_due {
                match self.ship(home) {
                    Ok(round) => {
                        if complaint.take().is_some() || round.sent > 0 || shipped.is_none() {
                            tell(round)?;
                        }
                        (shipped, pause) = (Some((checkpoint, Instant::now())), self.every);
                    }
                    Err(error) => {
                        let text = format!("{error:#}");
                        if complaint.replace(text.clone()).as_ref() != Some(&text) {
                            complain(text);
                        }
                        (shipped, pause) = (None, (pause * 2).min(RETRY_WAIT_MAX).max(self.every));
                    }
                }
            }
            if is_last {
                return Ok(());
            }
            // Machines that began together must not keep coming together.
            let spread = pause.mul_f64(0.75 + fastrand::f64() / 2.0);
            let wait = if is_due { spread } else { LOOK_INTERVAL.min(self.every) };
            let input = io::stdin();
            let watched = self.until_closed.then(|| input.as_fd());
            is_last = platform::readable(watched, Some(wait))?.contains(&true);
        }
    }
}

fn trouble(error: &anyhow::Error) -> Trouble {
    match error.downcast_ref() {
        Some(ServerError::Unreachable { .. }) => Trouble::Unreachable,
        _ if error.is::<Refused>() => Trouble::Refused,
        _ => Trouble::Failed,
    }
}
