//! `myclaw stop`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{bail, ensure};

use crate::confine::LeftRunning;
use crate::home::Home;
use crate::text::escape;
use crate::undo::processes::Stopped;

#[derive(clap::Args)]
#[command(after_help = "`myclaw status` lists them. They get TERM, and KILL two seconds later.")]
pub(super) struct Args {
    /// Only these processes, each with the others that its command left
    #[arg(value_name = "PID")]
    pids: Vec<u32>,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let has = |left: &LeftRunning, pid: &u32| left.processes.iter().any(|(own, _)| own == pid);
    let mut chosen = LeftRunning::all(&Home::from_env()?.confined());
    for pid in &args.pids {
        ensure!(
            chosen.iter().any(|left| has(left, pid)),
            "no confined command left process {pid} running: `myclaw status` lists those"
        );
    }
    chosen.retain(|left| args.pids.is_empty() || args.pids.iter().any(|pid| has(left, pid)));
    if chosen.is_empty() {
        writeln!(io::stdout(), "Nothing was left running.")?;
    }
    for left in chosen {
        if let Stopped::Not(pid) = left.stop() {
            bail!("process {pid} does not end, even after KILL: see what it waits for with `ps`");
        }
        for (pid, words) in &left.processes {
            writeln!(io::stdout(), "stopped {pid} {}", escape(words))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
