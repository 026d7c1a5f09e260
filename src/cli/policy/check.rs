//! `myclaw policy check`: how a command or a tool call is judged, with no daemon and no effect.

use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context as _;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::approval::{Change, Confinement, EffectClass, Reach, Reversibility, Risk};
use crate::config::Config;
use crate::gateway::Confiner;
use crate::home::Home;
use crate::policy::{Context, Dialect, Judgement, Policy, Target, Verdict, expand_home};
use crate::text::escape;
use crate::text::output;

/// A call to write a file carries the whole file.
const LINE_BYTES_MAX: u64 = 64 << 20;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  myclaw policy check -- git push origin main
  myclaw policy check -- 'cd sub && npm test | tail -5'
  myclaw policy check --json < calls.jsonl")]
pub(super) struct Args {
    /// Print JSON. With no command, read tool calls from standard input, one a line, each with
    /// `cwd`, `tool_name` and `tool_input` as Claude Code spells them
    #[arg(long)]
    json: bool,
    /// The shell that would read the text: bash, zsh, sh or dash
    #[arg(long, default_value = "bash", value_parser = ["bash", "zsh", "sh", "dash"], hide_possible_values = true)]
    shell: String,
    /// A program and its arguments, or shell text as one argument
    #[arg(trailing_var_arg = true, required_unless_present = "json")]
    command: Vec<String>,
}

#[derive(Deserialize)]
struct RecordedCall {
    /// The shell that reads it, where that is not the one for all calls.
    shell: Option<String>,
    cwd: Option<PathBuf>,
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
}

#[derive(Serialize)]
struct Report {
    verdict: Verdict,
    classes: Vec<EffectClass>,
    batch_classes: Vec<EffectClass>,
    batchable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reach: Option<Reach>,
    reversibility: Reversibility,
    risk: Risk,
    targets: Vec<String>,
    why: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    let config = Config::load(&home)?;
    let policy = config.policy(&home)?.for_sender(&crate::home::own_sender());
    let cwd = std::env::current_dir().context("the current folder cannot be found")?;
    let context = Context::at(cwd).read_by(Dialect::of_program(&args.shell));
    let confinement = Confiner::here(&config).confinement();
    let effects = match args.command.as_slice() {
        [] => return check_lines(&policy, &context, confinement),
        [text] => policy.analyse_command(text, &context),
        argv => policy.analyse_argv(argv, &context),
    };
    let judgement = effects.weigh(confinement);
    match args.json {
        true => output::json(&Report::new(&policy, judgement))?,
        false => explain(&policy, &judgement)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints a line for each call. A line that is no call gets one too, so that the two stay in step.
fn check_lines(
    policy: &Policy,
    own: &Context,
    confinement: Confinement,
) -> anyhow::Result<ExitCode> {
    let (mut input, mut line, mut status) = (io::stdin().lock(), Vec::new(), ExitCode::SUCCESS);
    for number in 1_u64.. {
        line.clear();
        if input.by_ref().take(LINE_BYTES_MAX).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let call = if line.len() as u64 == LINE_BYTES_MAX && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            Err(format!("it is longer than {} MiB", LINE_BYTES_MAX >> 20))
        } else if text.is_empty() {
            continue;
        } else {
            serde_json::from_slice::<RecordedCall>(text).map_err(|error| error.to_string())
        };
        let report = match call {
            Ok(call) => {
                let cwd = own.cwd.join(expand_home(&call.cwd.unwrap_or_default(), policy.home()));
                let shell = call.shell.as_deref().map_or(own.shell, Dialect::of_program);
                let context = Context::at(cwd).read_by(shell);
                let effects = policy.analyse_tool(&call.tool_name, &call.tool_input, &context);
                Report::new(policy, effects.weigh(confinement))
            }
            Err(cause) => {
                let error = format!(
                    "line {number} is not a tool call ({cause}): give one JSON object a line, with \
                     cwd, tool_name and tool_input"
                );
                output::complain(&error);
                status = ExitCode::FAILURE;
                Report::unread(error)
            }
        };
        output::json(&report)?;
    }
    Ok(status)
}

impl Report {
    fn new(policy: &Policy, judgement: Judgement) -> Self {
        let acted_on = |target| {
            let (location, real) = places(policy, target);
            real.filter(|_| target.change == Change::Write).unwrap_or(location)
        };
        Self {
            targets: Vec::from_iter(
                judgement.targets.iter().map(acted_on).collect::<IndexSet<_>>(),
            ),
            verdict: judgement.verdict,
            why: judgement.why(),
            classes: judgement.classes,
            batch_classes: judgement.batch_classes,
            reach: judgement.reach,
            batchable: judgement.batchable,
            reversibility: judgement.reversibility,
            risk: judgement.risk,
            notes: judgement.notes,
            error: None,
        }
    }

    fn unread(error: String) -> Self {
        Self {
            verdict: Verdict::Ask,
            classes: Vec::new(),
            batch_classes: Vec::new(),
            reach: None,
            batchable: false,
            reversibility: Reversibility::Irreversible,
            risk: Risk::Medium,
            targets: Vec::new(),
            why: "the call could not be read".to_owned(),
            notes: Vec::new(),
            error: Some(error),
        }
    }
}

/// Where a target is and, if that is a link, where it leads.
fn places(policy: &Policy, target: &Target) -> (String, Option<String>) {
    let text = |path: &Path| path.display().to_string();
    match policy.resolve(&target.path, Path::new("/")) {
        Ok(place) => {
            (text(&place.location), (place.real != place.location).then(|| text(&place.real)))
        }
        Err(_) => (text(&target.path), None),
    }
}

fn explain(policy: &Policy, judgement: &Judgement) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let mut row = |label: &str, values: Vec<String>| {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        labels
            .zip(values)
            .try_for_each(|(label, value)| writeln!(out, "{label:<15}{}", escape(&value)))
    };
    let verdict = match judgement.verdict {
        Verdict::Pass => "pass: it needs no approval",
        Verdict::Ask if judgement.batchable => "ask: a batch can cover it",
        Verdict::Ask => "ask: it gets a card every time",
        Verdict::Never => "never: it is refused without asking",
    };
    let names =
        |classes: &[EffectClass]| classes.iter().map(ToString::to_string).collect::<Vec<_>>();
    row("verdict", vec![verdict.to_owned()])?;
    row("why", judgement.reasons.clone())?;
    if judgement.verdict != Verdict::Pass {
        let target = |target: &Target| match places(policy, target) {
            (location, Some(real)) => format!("{:<7}{location} -> {real}", target.change),
            (location, None) => format!("{:<7}{location}", target.change),
        };
        row("classes", names(&judgement.classes))?;
        if judgement.batchable && judgement.batch_classes != judgement.classes {
            row("batch", names(&judgement.batch_classes))?;
        }
        row("targets", judgement.targets.iter().map(target).collect())?;
        row("reversibility", vec![judgement.reversibility.to_string()])?;
        row("risk", vec![judgement.risk.to_string()])?;
    }
    row("reach", Vec::from_iter(judgement.reach.map(|reach| reach.to_string())))?;
    row("may connect", judgement.extra_reach.hosts.clone())?;
    row("programs", names(&judgement.programs))?;
    row("notes", judgement.notes.clone())
}
