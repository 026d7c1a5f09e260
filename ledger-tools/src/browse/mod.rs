//! `myclaw-ledger browse`: the ledger on a full screen.
//!
//! A [`Browser`] takes keys and the time, and draws itself. It touches no terminal: [`Screen`]
//! does. What it knows of the ledger is in `model`, the text of the detail pane in `page`, and
//! the drawing in `ui`.

mod browser;
mod dialog;
mod input;
mod list;
mod model;
mod page;
mod screen;
mod ui;
mod update;
mod work;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::ensure;
use myclaw::home::Home;

pub use self::browser::Browser;
pub use self::screen::Screen;
pub use self::update::Flow;
use crate::source::SourceArgs;

/// The command's options.
#[derive(clap::Args)]
#[command(after_help = "Press ? inside for the keys, and q to quit.")]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
}

/// Runs the command.
pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut browser = Browser::open(args.source.source()?, Home::from_env().ok())?;
    ensure!(
        io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb"),
        "browse needs a terminal: `myclaw-ledger log` and `myclaw-ledger stats` print plain text"
    );
    browser.show(list::View::Work);
    browser.is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    Screen::enter()?.run(&mut browser)?;
    Ok(ExitCode::SUCCESS)
}
