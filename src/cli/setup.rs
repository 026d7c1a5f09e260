//! `myclaw setup`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use super::hook::{hanging, list, steps};
use crate::approval::Host;
use crate::client::myclaw_program;
use crate::config::Config;
use crate::gateway::hook::install::{self, FileChange, Scope};
use crate::home::Home;
use crate::text::{count, diff, escape};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Install the hooks without asking
    #[arg(long)]
    yes: bool,
}

/// What installing would do for one host.
struct Plan {
    host: Host,
    file: PathBuf,
    changes: Vec<FileChange>,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = Config::load(&Home::from_env()?)?;
    let mut out = io::stdout();
    let hosts: Vec<_> =
        Host::ALL.iter().copied().filter(|host| install::is_present(*host)).collect();
    if hosts.is_empty() {
        let known: Vec<_> = Host::ALL.iter().map(|host| host.facts().title).collect();
        writeln!(out, "Found no agent. myclaw has hooks for {}.", known.join(", "))?;
    }
    let (mut to_do, mut has_failed) = (Vec::new(), false);
    for host in hosts {
        match plan(host).and_then(|plan| offer(&plan, args.yes)) {
            Ok(steps) => to_do.extend(steps),
            Err(error) => {
                has_failed = true;
                crate::text::output::complain(format_args!("{error:#}"));
            }
        }
    }
    let (_, confinement) = super::doctor::confinement(&config);
    writeln!(out, "\n{}", hanging("Confinement: ", &format!("{confinement}."), 80))?;
    if io::stdin().is_terminal() {
        try_a_card()?;
    }
    to_do.push("Keep `myclaw watch` open in another terminal, or pair Telegram.".to_owned());
    list("What remains to do:", &to_do)?;
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn plan(host: Host) -> anyhow::Result<Plan> {
    let file = install::settings_file(host, Scope::User)?;
    let managed = install::managed_file(host);
    let installed = install::installed(&std::env::current_dir()?);
    let is_managed = installed.iter().any(|found| Some(&found.file) == managed.as_ref());
    let changes = if is_managed { Vec::new() } else { install::install(host, &file)? };
    Ok(Plan { changes, host, file })
}

/// Shows a plan and carries it out on a yes. Gives what then remains to do.
fn offer(Plan { host, file, changes }: &Plan, has_consent: bool) -> anyhow::Result<Vec<String>> {
    let (mut out, title) = (io::stdout(), host.facts().title);
    if changes.is_empty() {
        writeln!(out, "{title} is behind myclaw already.")?;
        return Ok(Vec::new());
    }
    writeln!(out, "Found {title}. To put it behind myclaw:")?;
    let diffs: Vec<_> = changes.iter().map(lines_of).collect();
    for (change, lines) in changes.iter().zip(&diffs) {
        let added = count(lines.iter().filter(|line| line.starts_with('+')).count(), "line");
        let verb = if change.before.is_some() { "add" } else { "write" };
        writeln!(out, "  {verb} {added} to {}", escape(&change.path.to_string_lossy()))?;
    }
    if !has_consent && !agrees(&diffs.concat())? {
        writeln!(out, "Left {title} as it is.")?;
        return Ok(Vec::new());
    }
    changes.iter().try_for_each(FileChange::apply)?;
    writeln!(out, "{title} is behind myclaw. `myclaw hook uninstall {host}` takes that back.")?;
    steps(*host, file)
}

fn agrees(diff: &[String]) -> io::Result<bool> {
    let mut out = io::stdout();
    loop {
        write!(out, "Do that? y = yes, d = show the lines [y/d/N] ")?;
        out.flush()?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        match answer.trim().to_lowercase().as_str() {
            "d" => diff.iter().try_for_each(|line| writeln!(out, "{}", escape(line)))?,
            answer => return Ok(matches!(answer, "y" | "yes")),
        }
    }
}

fn lines_of(FileChange { before, after, .. }: &FileChange) -> Vec<String> {
    diff::masked(before.as_deref().unwrap_or_default(), after.as_deref().unwrap_or_default())
}

/// How the name of the trial's folder starts.
pub(super) const TRIAL_FOLDER_PREFIX: &str = "myclaw-trial-";

/// Asks about a harmless command in a folder of its own. Either answer shows that cards work.
fn try_a_card() -> anyhow::Result<()> {
    writeln!(
        io::stdout(),
        "\nHere is a card like those that your agent will raise. Answer y or n.\n"
    )?;
    let folder = tempfile::Builder::new().prefix(TRIAL_FOLDER_PREFIX).tempdir()?;
    let mut trial = Command::new(myclaw_program()?);
    trial.args(["run", "--", "touch", "hello.txt"]).current_dir(&folder).status()?;
    Ok(())
}
