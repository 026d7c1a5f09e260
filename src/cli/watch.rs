//! `myclaw watch`.

use std::process::ExitCode;

use crate::channel::terminal::watch;
use crate::home::Home;
use crate::platform::signals::exit_code;

#[derive(clap::Args)]
#[command(after_help = "\
Answers end with Enter:
  y       approve
  b       approve, and grant the like unseen for a while; `b 30` makes that 30 minutes
  n       deny, as does Enter alone; `n some reason` tells the agent why
  r       on a tutor card: approve, and call the class routine
  u       on the card of a confined command: approve, and run it unconfined
  v       read the card again, a page at a time")]
pub(super) struct Args {}

pub(super) fn run(_args: Args) -> anyhow::Result<ExitCode> {
    Ok(exit_code(watch(&Home::from_env()?)?).into())
}
