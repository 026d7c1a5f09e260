//! The executor as a gateway: takes a granted command over, runs it within its reach, asks about
//! what is held, and reports its end.

#[cfg_attr(
    any(not(target_os = "linux"), myclaw_portable),
    expect(dead_code, reason = "nothing is held")
)]
mod authority;
mod child;
#[cfg_attr(any(not(target_os = "linux"), myclaw_portable), path = "no_plan.rs")]
mod plan;
mod running;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};

pub(crate) use authority::ask_about;
pub(crate) use plan::plan;
pub(crate) use running::{Event, Running};

use super::desktop;
use crate::approval::{Outcome, Sender};
use crate::client::{Client, Side, Start, is_guest};
use crate::config::Config;
use crate::confine::Executable;
use crate::home::Home;
use crate::policy::{ExtraReach, Policy};
use crate::protocol::{FinishParams, RedeemParams};
use crate::text::output::complain;
use crate::text::{escape, mask};

/// A command as an agent host's shell runs it. It inherits the folder, the standard streams and
/// the environment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Job {
    /// The shell and its arguments.
    pub shell: Executable,
    /// The text that was granted.
    pub command: String,
    /// Files that the host's frame around the command writes.
    pub writable: Vec<PathBuf>,
    /// Files that the frame reads.
    pub readable: Vec<PathBuf>,
}

impl Job {
    fn into_command(self, extra_reach: &mut ExtraReach, policy: &Policy) -> Executable {
        let real = |path: &PathBuf| Some(policy.resolve(path, Path::new("/")).ok()?.real);
        // The frame's files lie where commands can write, so a link there must lead nowhere else.
        let is_link = |path: &&PathBuf| path.is_symlink();
        extra_reach
            .writes
            .extend(self.writable.iter().filter(|path| !is_link(path)).filter_map(real));
        extra_reach
            .reads
            .extend(self.readable.iter().filter(|path| !is_link(path)).filter_map(real));
        self.shell
    }
}

/// Redeems `token` for the job's command, and runs that within the reach that was granted.
pub(crate) fn run_granted(home: &Home, token: &str, job: Job) -> anyhow::Result<ExitCode> {
    let mut client = Client::connect(home, Side::Agent, Start::Never)?;
    let redeem = RedeemParams { token: token.to_owned(), command: job.command.clone() };
    let sent = client.send(&redeem)?;
    // The daemon is syncing the ledger meanwhile.
    let policy = Config::load(home).and_then(|config| config.policy(home));
    let mut grant = client.answer::<RedeemParams>(sent)?;
    let prepare = || {
        check_folder(&grant.cwd)?;
        let policy = policy?;
        let command = job.into_command(&mut grant.extra_reach, &policy);
        anyhow::Ok((command, plan(home, &grant, &redeem.command, policy)?))
    };
    let (command, plan) = prepare().inspect_err(|_| {
        let _ = client.call(&FinishParams::new(grant.request_id, Outcome::NotRun));
    })?;
    let mut running = Running::start(command, plan, Some((grant.request_id, client)))?;
    while let Event::Held { held, is_attended } = running.wait() {
        desktop::announce(&grant.sender, &held.class(), is_attended);
        let how = if is_attended { "" } else { ": run `myclaw watch` in a terminal to answer" };
        complain(format_args!("waiting for approval to {}{how}", escape(&held.summary())));
    }
    running.report_end(home, grant.trace_id);
    Ok(running.conclude().into())
}

/// Refuses to run a command anywhere but in the folder that its card showed.
fn check_folder(shown: &Path) -> anyhow::Result<()> {
    let here = std::env::current_dir().context("cannot tell which folder the command is in")?;
    // The daemon has masked the name, and resolved it unless it is a guest's.
    let is_shown = shown == Path::new(&*mask(&here.to_string_lossy()))
        || is_guest() && shown.canonicalize().is_ok_and(|real| real == here);
    ensure!(
        is_shown,
        "this token was issued for the command in {}, and it is in {}: have it asked for again",
        shown.display(),
        here.display()
    );
    Ok(())
}

/// Runs a command that passes. It needs no daemon, and what would be held is refused.
pub(crate) fn run_read_only(
    policy: Policy,
    sender: Sender,
    project: &Path,
    mut extra_reach: ExtraReach,
    job: Job,
) -> anyhow::Result<ExitCode> {
    let command = job.into_command(&mut extra_reach, &policy);
    let plan = plan::read_only(policy, sender, project, extra_reach)?;
    let mut running = Running::start(command, Some(plan), None)?;
    while running.wait() != Event::Ended {}
    Ok(running.conclude().into())
}
