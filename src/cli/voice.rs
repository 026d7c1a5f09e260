//! `myclaw voice`.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::channel::voice::{Devices, Whisper, converse};
use crate::config::Config;
use crate::home::Home;
use crate::platform::signals::exit_code;

#[derive(clap::Args)]
#[command(after_help = "\
Let the card finish, leave a moment of silence, and say:
  proceed WORD   to approve. Each card tells you its word
  no             to deny
  stop           to undo the card's trace or, with no card, the latest action

It needs `sudo apt install espeak-ng sox python3-venv`, and `myclaw voice setup` once.
The words and the three commands are set under [voice] in config.toml.")]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Download and install the speech recogniser, which then runs on this machine alone
    Setup,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    let config = Config::load(&home)?.voice;
    let Some(Action::Setup) = args.action else {
        return Ok(exit_code(converse(&home, &config)?).into());
    };
    let whisper = Whisper::of(&home);
    if !whisper.is_installed() {
        home.create()?;
        whisper.install(|step| drop(writeln!(io::stdout(), "{step}")))?;
    }
    writeln!(io::stdout(), "The recogniser is installed.")?;
    Devices::find(&config)?;
    writeln!(io::stdout(), "Run `myclaw voice` to hear cards and answer them.")?;
    Ok(ExitCode::SUCCESS)
}
