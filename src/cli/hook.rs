//! `myclaw hook`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgMatches, FromArgMatches};

use crate::approval::{Host, Millis, quote};
use crate::client::{Client, Side, Start};
use crate::config::parse_span;
use crate::gateway::call::PATIENCE;
use crate::gateway::hook::install::{self, FileChange, Scope};
use crate::gateway::hook::{self, ShellArguments, Waits};
use crate::home::Home;
use crate::text::{escape, output};

const WIDTH: usize = 80;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add myclaw's hooks to a host's settings
    Install(Settings),
    /// Take myclaw's hooks out of a host's settings
    Uninstall(Settings),
    /// Run a host's command within its reach
    #[command(hide = true)]
    Shell(Shell),
    #[command(flatten)]
    Answer(Answer),
}

fn host_parser() -> impl TypedValueParser<Value = Host> {
    PossibleValuesParser::new(Host::WORDS).try_map(|name| name.to_lowercase().parse::<Host>())
}

#[derive(clap::Args)]
struct Settings {
    /// The agent host
    #[arg(ignore_case = true, value_parser = host_parser())]
    host: Host,
    /// Change the settings in the current folder, not your own
    #[arg(long)]
    project: bool,
    /// Change the administrator's settings, which hold for every user (Claude Code only)
    #[arg(long, conflicts_with = "project")]
    managed: bool,
}

#[derive(clap::Args)]
struct Shell {
    #[arg(value_parser = host_parser())]
    host: Host,
    /// The token of the command's grant
    #[arg(long)]
    token: Option<String>,
    /// The host's name for the agent's session
    #[arg(long)]
    session: Option<String>,
    /// The text is written as a JSON string
    #[arg(long)]
    json: bool,
    /// The command, or the host's script around it
    text: String,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(clap::Args)]
struct Waiting {
    /// Block the call after this long. Keep it 15 s below the hook's timeout in the host's settings
    /// [default: below the host's own default]
    #[arg(long, value_name = "TIME", value_parser = parse_span)]
    deadline: Option<Millis>,
    /// Block the call once no approver has been reachable for this long
    #[arg(long, value_name = "TIME", value_parser = parse_span, default_value = PATIENCE)]
    patience: Millis,
}

impl Waiting {
    fn waits(&self, host: Host) -> Waits {
        let deadline = self.deadline.unwrap_or(hook::default_deadline(host));
        Waits { deadline, patience: self.patience }
    }
}

/// A subcommand for each host.
struct Answer(Host, Waiting);

impl clap::Subcommand for Answer {
    fn augment_subcommands(command: clap::Command) -> clap::Command {
        command.subcommands(Host::ALL.iter().map(|host| {
            let about = format!("Answer the {} event on standard input", host.facts().title);
            <Waiting as clap::Args>::augment_args(clap::Command::new(host.as_str())).about(about)
        }))
    }

    fn augment_subcommands_for_update(command: clap::Command) -> clap::Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        Host::WORDS.contains(&name)
    }
}

impl FromArgMatches for Answer {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let named = matches.subcommand().and_then(|(name, rest)| Some((name.parse().ok()?, rest)));
        let (host, rest) =
            named.ok_or(clap::Error::new(clap::error::ErrorKind::InvalidSubcommand))?;
        Ok(Self(host, Waiting::from_arg_matches(rest)?))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|answer| *self = answer)
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Install(settings) => add(&settings),
        Command::Uninstall(settings) => remove(&settings),
        Command::Shell(Shell { host, token, session, json, text, waiting }) => {
            let text = if json { serde_json::from_str(&text)? } else { text };
            let arguments = ShellArguments { text, token, session_id: session };
            Ok(hook::run_shell(host, arguments, waiting.waits(host)))
        }
        Command::Answer(Answer(host, _)) if io::stdin().is_terminal() => {
            output::complain(format_args!(
                "{} runs this command itself: set that up with `myclaw hook install {host}`",
                host.facts().title
            ));
            Ok(ExitCode::from(2))
        }
        Command::Answer(Answer(host, waiting)) => Ok(hook::run(host, waiting.waits(host))),
    }
}

impl Settings {
    fn file(&self) -> anyhow::Result<std::path::PathBuf> {
        if self.managed {
            return install::managed_file(self.host).context("--managed is only for Claude Code");
        }
        let folder = std::env::current_dir()?;
        install::settings_file(
            self.host,
            if self.project { Scope::Project(&folder) } else { Scope::User },
        )
    }

    fn apply(&self, changes: &[FileChange]) -> anyhow::Result<()> {
        changes.iter().try_for_each(if self.managed {
            FileChange::apply_for_all
        } else {
            FileChange::apply
        })
    }
}

fn add(settings: &Settings) -> anyhow::Result<ExitCode> {
    let file = settings.file()?;
    let changes = install::install(settings.host, &file)?;
    settings.apply(&changes)?;
    hook::Overridden::of(&Home::from_env()?, settings.host).clear()?;
    let news = if changes.is_empty() {
        "myclaw's hooks are already in"
    } else {
        "Added myclaw's hooks to"
    };
    writeln!(io::stdout(), "{news} {}", escape(&file.to_string_lossy()))?;

    let mut to_do = vec!["Keep `myclaw watch` open in another terminal, or pair Telegram.".into()];
    to_do.extend(steps(settings.host, &file)?);
    if settings.project {
        to_do.push("The file names this machine's myclaw, so think before you commit it.".into());
    }
    list("What remains to do:", &to_do)?;
    let heading = format!("What {} lets past hooks:", settings.host.facts().title);
    list(&heading, install::advice(settings.host).gaps)?;
    Ok(ExitCode::SUCCESS)
}

/// What remains to do for a host whose hooks were just put into `file`.
pub(super) fn steps(host: Host, file: &Path) -> anyhow::Result<Vec<String>> {
    let installed = install::installed(&std::env::current_dir()?).into_iter();
    let is_managed = install::managed_file(host).is_some_and(|managed| managed == file);
    let problems = installed.filter(|found| found.file == file).flat_map(|found| {
        found.problems.into_iter().chain(found.notes.into_iter().filter(move |_| is_managed))
    });
    let steps = install::advice(host).steps.iter().map(|step| (*step).to_owned());
    Ok(steps.chain(problems.map(|problem| problem + ".")).collect())
}

fn remove(settings: &Settings) -> anyhow::Result<ExitCode> {
    let file = settings.file()?;
    let changes = install::uninstall(settings.host, &file)?;
    settings.apply(&changes)?;
    let shown = escape(&file.to_string_lossy()).into_owned();
    match changes.is_empty() {
        true => writeln!(io::stdout(), "There are no myclaw hooks in {shown}")?,
        false => writeln!(
            io::stdout(),
            "Removed myclaw's hooks from {shown}\nRestart {} if it is running.",
            settings.host.facts().title
        )?,
    }
    let others = install::installed(&std::env::current_dir()?).into_iter();
    let others: Vec<_> = others.map(|found| found.file.display().to_string()).collect();
    list("myclaw's hooks are still in:", &others)?;
    list("What else remains of myclaw:", &leftovers(&Home::from_env()?))?;
    Ok(ExitCode::SUCCESS)
}

/// What still runs and what is stored, each with the way to be rid of it.
fn leftovers(home: &Home) -> Vec<String> {
    let quoted = |path: &Path| quote(&path.to_string_lossy());
    let mut leftovers = Vec::new();
    if Client::connect(home, Side::Agent, Start::Never).is_ok() {
        leftovers.push("The daemon is running: `myclaw daemon stop` ends it.".to_owned());
    }
    if home.state_dir().exists() {
        leftovers.push(format!(
            "The ledger, the keys and undo's copies of your files: `rm -r {}` removes them, once \
             the daemon has stopped.",
            quoted(home.state_dir())
        ));
    }
    if home.config().exists() && !home.config().starts_with(home.state_dir()) {
        leftovers.push(format!("Your settings: `rm {}` removes them.", quoted(&home.config())));
    }
    leftovers
}

/// Prints `items` under a heading, if there are any.
pub(super) fn list(heading: &str, items: &[impl AsRef<str>]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if !items.is_empty() {
        writeln!(out, "\n{heading}")?;
    }
    items.iter().try_for_each(|item| writeln!(out, "{}", hanging("  - ", item.as_ref(), WIDTH)))
}

/// `text` after `lead`, escaped and wrapped between words, with later lines under its start.
pub(super) fn hanging(lead: &str, text: &str, width: usize) -> String {
    let indent = " ".repeat(lead.len());
    let options = textwrap::Options::new(width)
        .initial_indent(lead)
        .subsequent_indent(&indent)
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&Vec::from_iter(text.lines().map(escape)).join("\n"), options)
}
