//! `myclaw telegram`.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::process::ExitCode;

use anyhow::ensure;
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};

use crate::approval::telegram::Person;
use crate::approval::{Channel, Millis};
use crate::channel::telegram;
use crate::client::{Client, ClientError, Side, Start};
use crate::config::parse_span;
use crate::daemon::Embedding;
use crate::home::Home;
use crate::protocol::{ErrorKind, Invitation, PairParams, PeopleParams, UnpairParams};
use crate::text::{escape, output};

const LINE_BYTES_MAX: usize = 1024;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print a link that pairs whoever opens it. Asks for the bot's token if there is none
    Pair(Pair),
    /// End a pairing, and the batches that the person opened
    Unpair {
        /// A sender, a username or a user id [default: the only one who is paired]
        who: Option<String>,
    },
    /// List who is paired (the default)
    List,
}

#[derive(clap::Args)]
struct Pair {
    /// The sender that they answer as [default: telegram:@ and their username]
    #[arg(long)]
    sender: Option<String>,
    /// How long the link works [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_span)]
    valid_for: Option<Millis>,
    /// Ask for a token even if there is one, and replace it
    #[arg(long)]
    new_token: bool,
}

/// Wires the channel to a daemon that is starting.
pub(super) fn start(daemon: Embedding) {
    let pairing = telegram::start(
        daemon.home().clone(),
        daemon.approver(Channel::Telegram),
        daemon.telegram_records(),
        daemon.telegram_config(),
    );
    daemon.serve_pairing(pairing);
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut client = Client::connect(&Home::from_env()?, Side::Approver, Start::IfNeeded)?;
    match args.command.unwrap_or(Command::List) {
        Command::Pair(pair) => {
            let invitation = invite(&mut client, &pair)?;
            if args.json { output::json(&invitation)? } else { invited(&invitation)? }
        }
        Command::Unpair { who } => {
            let person: Person = client.call(&UnpairParams { who })?;
            if args.json { output::json(&person)? } else { unpaired(&person)? }
        }
        Command::List => {
            let people: Vec<Person> = client.call(&PeopleParams {})?;
            if args.json { output::json(&people)? } else { list(&people)? }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn invite(client: &mut Client, pair: &Pair) -> anyhow::Result<Invitation> {
    let mut call = |token| {
        let params = PairParams { token, sender: pair.sender.clone(), valid_ms: pair.valid_for };
        client.call(&params)
    };
    if !pair.new_token {
        match call(None) {
            Err(ClientError::Rpc(error)) if error.kind() == ErrorKind::NoToken => {}
            result => return Ok(result?),
        }
    }
    Ok(call(Some(ask_for_token()?))?)
}

/// The token is never an argument, which other users could see and the shell would remember.
fn ask_for_token() -> anyhow::Result<String> {
    let mut token = String::new();
    if io::stdin().is_terminal() {
        let steps = "myclaw needs a bot of its own. In Telegram, send /newbot to @BotFather.";
        token = read_hidden(&format!("{steps}\nPaste its token (it is not shown): "))?;
    } else {
        let mut input = io::stdin().lock().take(LINE_BYTES_MAX as u64);
        while token.trim().is_empty() && input.read_line(&mut token)? > 0 {}
    }
    ensure!(
        !token.trim().is_empty(),
        "no bot token was given: get one from @BotFather, and type it here or pipe it in"
    );
    Ok(token)
}

/// A line from the terminal, with no echo. Ctrl-C ends the line rather than the process, so that the
/// terminal is always put back, and gives nothing.
fn read_hidden(prompt: &str) -> io::Result<String> {
    let earlier = tcgetattr(io::stdin())?;
    let mut hidden = earlier.clone();
    hidden.local_modes.remove(LocalModes::ECHO | LocalModes::ISIG);
    hidden.special_codes[SpecialCodeIndex::VEOL] = earlier.special_codes[SpecialCodeIndex::VINTR];
    tcsetattr(io::stdin(), OptionalActions::Now, &hidden)?;
    let mut line = [0; LINE_BYTES_MAX];
    let read = write!(io::stderr(), "{prompt}").and_then(|()| io::stdin().read(&mut line));
    tcsetattr(io::stdin(), OptionalActions::Flush, &earlier)?;
    writeln!(io::stderr())?;
    Ok(String::from_utf8_lossy(line[..read?].strip_suffix(b"\n").unwrap_or_default()).into_owned())
}

fn invited(invitation: &Invitation) -> io::Result<()> {
    let reach = match invitation.owner {
        true => "becomes the owner, and can approve any request",
        false => "can approve the requests of their own sender",
    };
    writeln!(
        io::stdout(),
        "Open this link in Telegram, and press Start:\n\n  {}\n\n\
         It works once, within {}.\nWhoever opens it {reach}.\n\
         `myclaw telegram list` shows who is paired.",
        invitation.link,
        invitation.valid_ms,
    )
}

fn unpaired(person: &Person) -> io::Result<()> {
    let heir = if person.owner { " The next to pair becomes the owner." } else { "" };
    writeln!(io::stdout(), "Unpaired {}.{heir}", escape(person.sender.as_str()))
}

fn list(people: &[Person]) -> io::Result<()> {
    if people.is_empty() {
        return writeln!(io::stdout(), "Nobody is paired: `myclaw telegram pair` prints a link.");
    }
    let row = |person: &Person| {
        let paired_at = person.paired_at.to_datetime().with_timezone(&chrono::Local);
        [
            person.sender.to_string(),
            person.user_id.to_string(),
            if person.owner { "any request (owner)" } else { "their own" }.to_owned(),
            paired_at.format("%Y-%m-%d %H:%M").to_string(),
        ]
    };
    let rows: Vec<_> = people.iter().map(row).collect();
    output::table(["SENDER", "USER ID", "ANSWERS", "PAIRED"], &rows)
}
