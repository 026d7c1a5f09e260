//! `myclaw voice`.

use std::process::ExitCode;

use crate::channel::voice::converse;
use crate::config::Config;
use crate::home::Home;
use crate::platform::signals::exit_code;

#[derive(clap::Args)]
#[command(after_help = "\
Let the card finish, leave a moment of silence, and say one word:
  proceed   approve
  no        deny
  stop      undo the card's trace or, with no card, the latest action

It needs:  sudo apt install espeak-ng sox pocketsphinx pocketsphinx-en-us
The keyword and the three commands are set under [voice] in config.toml.")]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    Ok(exit_code(converse(&home, &Config::load(&home)?.voice)?).into())
}
