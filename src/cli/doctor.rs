//! `myclaw doctor`. It changes nothing, and starts no daemon.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use serde::Serialize;

use crate::approval::{Level, Millis, quote};
use crate::channel::voice::Devices;
use crate::client::{Client, ClientError, Side, Start, ledger_program};
use crate::config::{Config, FLOORS_FILE, VoiceConfig};
use crate::gateway::Confiner;
use crate::gateway::hook::Overridden;
use crate::gateway::hook::install::installed;
use crate::home::{Home, SOCKET_PATH_BYTES_MAX};
use crate::ledger::{Shipping, Trouble};
use crate::protocol::{Status, StatusParams};
use crate::text::output;
use crate::text::{count, escape};
use crate::words;

/// With less room than this, a save for undo could fill the disk, and that stops the daemon.
const FREE_BYTES_MIN: u64 = 512 << 20;

#[derive(clap::Args)]
#[command(after_help = "It changes nothing. The exit status is 1 if anything is broken.")]
pub(super) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

words! {
    /// How a check came out.
    Health {
        Ok = "ok",
        /// It works, but perhaps not as the owner thinks.
        Note = "note",
        Broken = "broken",
    }
}

#[derive(Serialize)]
struct Check {
    check: String,
    health: Health,
    /// What was found and, unless all is well, its fix.
    message: String,
}

#[derive(Default)]
struct Report(Vec<Check>);

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    let mut report = Report::default();
    let config = report.config(&home);
    report.floors(&config);
    let status = report.daemon(&home);
    report.permissions(&home);
    report.ledger(&home);
    report.shipping(&home, &config);
    report.confinement(&config);
    report.hooks(&home, &std::env::current_dir()?);
    report.channels(&home, &config, status.as_ref());

    let broken = report.0.iter().filter(|check| check.health == Health::Broken).count();
    if args.json {
        output::json(&report.0)?;
    } else {
        let mut out = io::stdout().lock();
        for Check { check, health, message } in &report.0 {
            let heading = format!("{health:7} {:12} ", escape(check));
            writeln!(out, "{}", super::hook::hanging(&heading, message, output::width()))?;
        }
        let summary = if broken == 0 { "Nothing".to_owned() } else { count(broken, "thing") };
        writeln!(out, "\n{summary} to mend.")?;
    }
    Ok(if broken == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Whether commands run confined here, and what that means.
pub(super) fn confinement(config: &Config) -> (bool, String) {
    match Confiner::here(config) {
        Confiner::Guest => {
            (true, "this is a guest, so its own boundary holds its commands".to_owned())
        }
        Confiner::TurnedOff => {
            let meaning = "a batched command can do all that you can";
            (false, format!("off, so {meaning}: remove `[confine] enabled = false` to turn it on"))
        }
        Confiner::Kernel(support) => (true, support.describe()),
        Confiner::Unavailable(cause) => {
            let meaning = "a command that runs the project's code gets a card each time";
            (false, format!("{cause}, so {meaning}: {}", cause.fix()))
        }
    }
}

impl Report {
    fn add(&mut self, check: &str, health: Health, message: impl std::fmt::Display) {
        self.0.push(Check { check: check.to_owned(), health, message: message.to_string() });
    }

    /// The configuration, or the defaults if it cannot be used.
    fn config(&mut self, home: &Home) -> Config {
        let path = home.config();
        let config = Config::load(home).and_then(|config| config.policy(home).map(|_| config));
        let (health, message) = match &config {
            Err(error) => (Health::Broken, error.to_string()),
            Ok(config) if config.settings().pause < Millis::seconds(1) => (
                Health::Note,
                format!(
                    "the reading pause is too short to read in: raise pause.normal in {}",
                    path.display()
                ),
            ),
            Ok(_) if path.exists() => (Health::Ok, path.display().to_string()),
            Ok(_) => (Health::Ok, format!("the defaults, as there is no {}", path.display())),
        };
        self.add("config", health, message);
        config.unwrap_or_default()
    }

    fn floors(&mut self, config: &Config) {
        let Some(overruled) = config.overruled() else { return };
        let is_open = |path: &Path| path.metadata().is_ok_and(|found| found.mode() & 0o002 != 0);
        let (health, message) = match Path::new(FLOORS_FILE).ancestors().find(|path| is_open(path))
        {
            Some(open) => (
                Health::Broken,
                format!("anybody can change them: `sudo chmod o-w {}`", open.display()),
            ),
            None if overruled.is_empty() => {
                (Health::Ok, format!("your administrator's, in {FLOORS_FILE}"))
            }
            None => {
                (Health::Note, format!("{FLOORS_FILE} overrules your {}", overruled.join("; ")))
            }
        };
        self.add("floors", health, message);
    }

    fn daemon(&mut self, home: &Home) -> Option<Status> {
        if home.approver_socket().as_os_str().len() > SOCKET_PATH_BYTES_MAX {
            self.add(
                "daemon",
                Health::Broken,
                "the home's path is too long for a socket: set MYCLAW_HOME to a shorter one",
            );
            return None;
        }
        let running = home.running_daemon();
        if running.as_ref().is_some_and(|daemon| daemon.is_older_daemon()) {
            let message = "an older version is running; the next request replaces it";
            self.add("daemon", Health::Note, message);
            return None;
        }
        let connected = Client::connect(home, Side::Approver, Start::Never);
        let status = connected.and_then(|mut client| client.call(&StatusParams {}));
        let (health, message) = match &status {
            Err(ClientError::NotRunning(_)) => (Health::Ok, "not running; the next request starts it".to_owned()),
            Err(error) => (Health::Broken, error.to_string()),
            Ok(status) if status.version != env!("CARGO_PKG_VERSION") => (
                Health::Broken,
                format!("version {} is running: `myclaw daemon stop` lets this one take over", status.version),
            ),
            Ok(status) if status.autonomy.level == Level::ReadOnly => (
                Health::Note,
                "running read-only, so it refuses every request: `myclaw autonomy supervised` ends that".to_owned(),
            ),
            Ok(status) => (Health::Ok, format!("running (pid {})", status.pid)),
        };
        self.add("daemon", health, message);
        status.ok()
    }

    fn permissions(&mut self, home: &Home) {
        let before = self.0.len();
        let keys =
            std::fs::read_dir(home.keys()).into_iter().flatten().flatten().map(|key| key.path());
        let private =
            [home.state_dir().to_owned(), home.keys(), home.undo()].into_iter().chain(keys);
        for (path, open_bits, fix) in
            private.map(|path| (path, 0o077, "go-rwx")).chain([(home.config(), 0o002, "o-w")])
        {
            let Ok(found) = path.metadata() else { continue };
            let shown = quote(&path.to_string_lossy());
            if ![crate::platform::own_uid(), 0].contains(&found.uid()) {
                let message = format!(
                    "{shown} is another user's: take it with `sudo chown -R \"$USER\" {shown}`"
                );
                self.add("permissions", Health::Broken, message);
            } else if found.mode() & open_bits != 0 {
                self.add(
                    "permissions",
                    Health::Broken,
                    format!("{shown} is open to other users: `chmod {fix} {shown}`"),
                );
            }
        }
        let nearest =
            home.state_dir().ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("/"));
        let free =
            rustix::fs::statvfs(nearest).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        if !nearest.is_dir() || rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).is_err() {
            let message = format!(
                "{} is not a folder that you can write to: mend it, or set MYCLAW_HOME",
                nearest.display()
            );
            self.add("permissions", Health::Broken, message);
        } else if self.0.len() == before {
            self.add(
                "permissions",
                Health::Ok,
                format!("{} is yours alone", home.state_dir().display()),
            );
        }
        if let Ok(free @ ..FREE_BYTES_MIN) = free {
            let message = format!(
                "{} is free, and a full disk stops every grant: make room",
                bytesize::ByteSize(free)
            );
            self.add("disk", Health::Note, message);
        }
    }

    fn ledger(&mut self, home: &Home) {
        if !home.mirror().exists() && !home.ledger().exists() {
            return self.add("ledger", Health::Ok, "none yet; the first request makes it");
        }
        let Ok(output) = Command::new(ledger_program()).arg("verify").output() else {
            return self.add(
                "ledger",
                Health::Note,
                "not checked: install myclaw-ledger, as the README shows",
            );
        };
        let said = String::from_utf8_lossy(if output.stdout.is_empty() {
            &output.stderr
        } else {
            &output.stdout
        });
        let verdict = said.lines().next().unwrap_or_default();
        if output.status.success() {
            self.add("ledger", Health::Ok, verdict);
        } else {
            let fix = "`myclaw-ledger verify` says more, and `myclaw-ledger repair` mends damage.";
            self.add("ledger", Health::Broken, format!("{verdict}\n{fix}"));
        }
    }

    fn shipping(&mut self, home: &Home, config: &Config) {
        let Some(shipping) = Shipping::of(home, config.ship.url.is_some()) else { return };
        let health = match shipping.trouble {
            None if shipping.shipped_at.is_some() => Health::Ok,
            None | Some(Trouble::Unreachable) => Health::Note,
            Some(Trouble::Refused | Trouble::Failed) => Health::Broken,
        };
        self.add("shipping", health, shipping);
    }

    fn confinement(&mut self, config: &Config) {
        let (holds, message) = confinement(config);
        self.add("confinement", if holds { Health::Ok } else { Health::Note }, message);
    }

    fn hooks(&mut self, home: &Home, folder: &Path) {
        let all = installed(folder);
        if all.is_empty() {
            self.add(
                "hooks",
                Health::Note,
                "no agent is behind myclaw here: `myclaw setup` finds yours",
            );
        }
        for mut hook in all {
            hook.problems.extend(hook.step_missing.take());
            hook.problems.extend(Overridden::of(home, hook.host).problem());
            let title = hook.host.facts().title;
            let place = format!("{title}, in {}", hook.file.display());
            if hook.problems.is_empty() {
                self.add("hooks", Health::Ok, &place);
            }
            hook.problems.iter().for_each(|problem| {
                self.add("hooks", Health::Broken, format!("{place}: {problem}"))
            });
            for note in &hook.notes {
                self.add("hooks", Health::Note, format!("{title}: {note}"));
            }
        }
    }

    fn channels(&mut self, home: &Home, config: &Config, status: Option<&Status>) {
        match status.map_or(0, |status| status.watchers) {
            0 => self.add(
                "terminal",
                Health::Note,
                "nobody is watching: `myclaw watch` shows an agent's cards",
            ),
            watchers => self.add("terminal", Health::Ok, count(watchers, "watcher")),
        }
        for (name, channel) in status.iter().flat_map(|status| &status.channels) {
            let health = if channel.faulty { Health::Broken } else { Health::Ok };
            self.add(name, health, format!("{}: {}", channel.state, channel.detail));
        }
        if status.is_none() && home.keys().join("telegram-token").exists() {
            self.add(
                "telegram",
                Health::Note,
                "it runs inside the daemon: `myclaw watch` starts that",
            );
        }
        match Devices::find(&config.voice) {
            Ok(_) => self.add("voice", Health::Ok, "its commands are installed"),
            Err(_) if config.voice == VoiceConfig::default() => {
                self.add("voice", Health::Ok, "not set up; `myclaw voice` says what it needs");
            }
            Err(error) => self.add("voice", Health::Broken, format!("{error:#}")),
        }
    }
}
