//! `myclaw hook`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::approval::Millis;
use crate::config::parse_span;
use crate::gateway::call::PATIENCE;
use crate::gateway::hook::install::{self, Scope};
use crate::gateway::hook::{self, Host, Waits};
use crate::text::escape;

const WIDTH: usize = 80;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add myclaw's hooks to a host's settings
    Install(Settings),
    /// Take myclaw's hooks out of a host's settings
    Uninstall(Settings),
    /// Answer the Claude Code event on standard input
    Claude(Hook),
    /// Answer the Codex event on standard input
    Codex(Hook),
    /// Answer the Gemini CLI event on standard input
    Gemini(Hook),
}

#[derive(clap::Args)]
struct Settings {
    /// The agent host
    #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(["claude", "codex", "gemini"])
        .try_map(|name| name.to_lowercase().parse::<Host>()))]
    host: Host,
    /// Change the settings in the current folder, not your own
    #[arg(long)]
    project: bool,
}

#[derive(clap::Args)]
struct Hook {
    /// Block the call after this long. Keep it 15 s below the hook's timeout in the host's settings
    /// [default: 570s, or 45s for gemini]
    #[arg(long, value_name = "TIME", value_parser = parse_span)]
    deadline: Option<Millis>,
    /// Block the call once no approver has been reachable for this long
    #[arg(long, value_name = "TIME", value_parser = parse_span, default_value = PATIENCE)]
    patience: Millis,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (host, Hook { deadline, patience }) = match args.command {
        Command::Install(settings) => return change(&settings, true),
        Command::Uninstall(settings) => return change(&settings, false),
        Command::Claude(hook) => (Host::Claude, hook),
        Command::Codex(hook) => (Host::Codex, hook),
        Command::Gemini(hook) => (Host::Gemini, hook),
    };
    if io::stdin().is_terminal() {
        super::output::complain(format_args!(
            "{} runs this command itself: set that up with `myclaw hook install {host}`",
            host.title()
        ));
        return Ok(ExitCode::from(2));
    }
    Ok(hook::run(host, Waits { deadline: deadline.unwrap_or(host.default_deadline()), patience }))
}

fn change(&Settings { host, project }: &Settings, is_install: bool) -> anyhow::Result<ExitCode> {
    let folder = std::env::current_dir()?;
    let file =
        install::settings_file(host, if project { Scope::Project(&folder) } else { Scope::User })?;
    let news = match is_install {
        true if install::install(host, &file)? => "Added myclaw's hooks to",
        true => "myclaw's hooks are already in",
        false if install::uninstall(&file)? => "Removed myclaw's hooks from",
        false => "There are no myclaw hooks in",
    };
    let mut out = io::stdout().lock();
    writeln!(out, "{news} {}", escape(&file.to_string_lossy()))?;

    let installed = install::installed(&folder).into_iter().filter(|found| found.host == host);
    if !is_install {
        let others: Vec<_> = installed.map(|found| found.file.display().to_string()).collect();
        list(&mut out, "They are still in:", &others)?;
        return Ok(ExitCode::SUCCESS);
    }
    let (steps, gaps) = install::advice(host);
    let mut to_do = vec!["Keep `myclaw watch` open in another terminal, or pair Telegram.".into()];
    to_do.extend(steps.iter().map(|step| (*step).to_owned()));
    let problems = installed.filter(|found| found.file == file).flat_map(|found| found.problems);
    to_do.extend(problems.filter(|problem| !problem.contains("/hooks ")).map(|it| it + "."));
    if project {
        to_do.push("The file names this machine's myclaw, so think before you commit it.".into());
    }
    list(&mut out, "What remains to do:", &to_do)?;
    list(&mut out, &format!("What {} lets past hooks:", host.title()), gaps)?;
    Ok(ExitCode::SUCCESS)
}

fn list(out: &mut impl Write, heading: &str, items: &[impl AsRef<str>]) -> io::Result<()> {
    if !items.is_empty() {
        writeln!(out, "\n{heading}")?;
    }
    let options = textwrap::Options::new(WIDTH)
        .initial_indent("  - ")
        .subsequent_indent("    ")
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    items
        .iter()
        .try_for_each(|it| writeln!(out, "{}", textwrap::fill(&escape(it.as_ref()), &options)))
}
