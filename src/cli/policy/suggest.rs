//! `myclaw policy suggest`: what has cost the most cards, by the ledger, and what would save them.

use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;

use crate::approval::Confinement;
use crate::approval::{
    Choice, Denier, EffectClass, Event, Millis, Request, RequestId, Risk, Timestamp,
};
use crate::cli::setup::TRIAL_FOLDER_PREFIX;
use crate::config::{Config, parse_span};
use crate::home::Home;
use crate::ledger::{Fault, Mirror};
use crate::policy::{Context, Policy, ToolRule};
use crate::text::{escape, output};

#[derive(clap::Args)]
pub(super) struct Args {
    /// How far back to look
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_span)]
    since: Millis,
    /// How many causes to list
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The cards of one class.
#[derive(Serialize)]
struct Cause {
    effect_class: EffectClass,
    cards: usize,
    denied: usize,
    /// How many were let out of their confinement.
    unconfined: usize,
    advice: String,
    /// The command that follows the advice.
    command: Option<String>,
    #[serde(skip)]
    latest: Arc<Request>,
    /// For a held effect, the class of the command that tried it.
    #[serde(skip)]
    tried_by: Option<EffectClass>,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    let config = Config::load(&home)?;
    let policy = config.policy(&home)?;
    let mut causes = causes(&home, args.since)?;
    let total: usize = causes.iter().map(|cause| cause.cards).sum();
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.cards));
    causes.truncate(args.limit);
    for cause in &mut causes {
        let (advice, words) = advise(cause, &policy, config.settings().batch_longest);
        cause.advice = advice.to_owned();
        cause.command =
            words.and_then(|words| shlex::try_join(words.iter().map(|word| &**word)).ok());
    }
    if args.json {
        output::json(&causes)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut out = io::stdout().lock();
    writeln!(out, "{total} card{} in the last {}.", if total == 1 { "" } else { "s" }, args.since)?;
    for Cause { cards, effect_class, advice, command, .. } in &causes {
        writeln!(out, "\n{cards:>5}  {}\n       {advice}", escape(effect_class.as_str()))?;
        command.iter().try_for_each(|command| writeln!(out, "         {}", escape(command)))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Counts the requests that a person answered, or left to time out.
fn causes(home: &Home, span: Millis) -> anyhow::Result<Vec<Cause>> {
    if !home.mirror().exists() {
        return Ok(Vec::new());
    }
    let mirror = Mirror::open(&home.mirror())?;
    let since = Timestamp::from(chrono::Utc::now()).0.saturating_sub_unsigned(span.0);
    let mut waiting: HashMap<RequestId, Arc<Request>> = HashMap::new();
    let mut commands: HashMap<RequestId, EffectClass> = HashMap::new();
    let mut causes: IndexMap<EffectClass, Cause> = IndexMap::new();
    let end = mirror.scan(mirror.start(), |record| {
        let event = match record.at().wall.0 < since {
            true => return ControlFlow::Continue(()),
            false => record.event(),
        };
        let (request_id, is_card, is_denied, is_let_out) = match event {
            Err(damage) => return ControlFlow::Break(Some(damage)),
            Ok(Event::Pending(request)) => {
                if request.found.reach.is_some() {
                    commands.insert(request.request_id, request.effect_class.name.clone());
                }
                waiting.insert(request.request_id, request);
                return ControlFlow::Continue(());
            }
            Ok(Event::Granted { request_id, choice, .. }) => {
                (request_id, true, false, choice == Choice::Unconfined)
            }
            Ok(Event::Denied { request_id, by }) => {
                (request_id, matches!(by, Denier::Person(_)), true, false)
            }
            Ok(Event::Timeout { request_id }) => (request_id, true, false, false),
            Ok(
                Event::BatchAutoGranted { request_id, .. } | Event::Withdrawn { request_id, .. },
            ) => (request_id, false, false, false),
            Ok(_) => return ControlFlow::Continue(()),
        };
        let is_work = |request: &Arc<Request>| {
            let class = &request.effect_class.name;
            request.found.opens_batch.is_none()
                && !matches!(class.verb(), "policy_add" | "policy_remove")
                && !class.scope().split('/').any(|name| name.starts_with(TRIAL_FOLDER_PREFIX))
        };
        if let Some(request) = waiting.remove(&request_id).filter(|_| is_card).filter(is_work) {
            // A batch saves a card only where one could have covered it.
            let is_coverable = request.no_batch().is_none() && !is_let_out;
            let class = match is_coverable && request.found.held_by.is_none() {
                true => request.tutor_class(),
                false => &request.effect_class,
            };
            let cause = causes.entry(class.key().clone()).or_insert_with(|| Cause {
                effect_class: class.key().clone(),
                cards: 0,
                denied: 0,
                unconfined: 0,
                advice: String::new(),
                command: None,
                latest: request.clone(),
                tried_by: None,
            });
            cause.cards += 1;
            cause.denied += usize::from(is_denied);
            cause.unconfined += usize::from(is_let_out);
            cause.tried_by = request.found.held_by.and_then(|id| commands.get(&id).cloned());
            cause.latest = request;
        }
        ControlFlow::Continue(())
    })?;
    // A commit that is being written looks cut.
    if let Some(damage) = end.damage.filter(|damage| damage.fault != Fault::Cut) {
        anyhow::bail!("the ledger is damaged ({damage}): run `myclaw-ledger verify`");
    }
    Ok(causes.into_values().collect())
}

/// A sentence, and the words of a command that does what it says.
fn advise(cause: &Cause, policy: &Policy, longest: Millis) -> (&'static str, Option<Vec<String>>) {
    let (class, request) = (&cause.effect_class, &cause.latest);
    let command = |words: &[&str]| {
        Some(["myclaw"].iter().chain(words).map(|&word| word.to_owned()).collect())
    };
    let context = Context::new("/nonexistent/project", "/nonexistent/project");
    let has_no_rule = |class: &&EffectClass| {
        let name = class.scope();
        class.verb() == "shell_run"
            && name != "not_understood"
            && !name.contains(['/', '@', ':', '_'])
            && policy
                .analyse_argv(&[name.to_owned()], &context)
                .weigh(Confinement::Off)
                .unknown_programs_only
    };
    let program = Some(class).filter(has_no_rule).map(EffectClass::scope);
    let tried_by = cause.tried_by.as_ref().filter(has_no_rule).map(EffectClass::scope);
    let tool = match (class.verb(), class.scope().split_once('/')) {
        ("mcp_call", Some((server, tool))) => Some(format!("mcp__{server}__{tool}")),
        ("tool_call", _) => Some(class.scope().to_owned()),
        _ => None,
    };
    // A requester chooses its classes, and a wildcard in one would make a rule for other tools.
    let tool = tool.filter(|tool| {
        !tool.contains(['*', '?'])
            && !policy.has_rule(tool)
            && ToolRule::built_in_match(tool).is_none()
    });
    match (program, tried_by, tool) {
        _ if cause.denied > 0 => ("You denied some of these, so they are worth their cards.", None),
        _ if request.risk == Risk::High => ("Its risk is high, so it is worth its cards.", None),
        _ if cause.unconfined > 0 => {
            ("You let it out of its confinement, and that takes a card each time.", None)
        }
        (Some(program), ..) => (
            "No rule describes it. If it is a build or a test:",
            command(&["policy", "add", program, "--effect", "build"]),
        ),
        (_, Some(program), _) if class.verb() == "net_connect" => (
            "A program with no rule keeps connecting there. To allow that:",
            command(&[
                "policy",
                "add",
                program,
                "--effect",
                "build",
                "--allow-host",
                class.scope(),
            ]),
        ),
        (.., Some(tool)) => (
            "No rule describes it. To let a batch cover it (`--effect none` if it only reads):",
            command(&["policy", "add", "--tool", &tool, "--effect", "change"]),
        ),
        _ if request.no_batch().is_none() => {
            let span = humantime::format_duration(std::time::Duration::from_millis(longest.0));
            let (span, sender) = (span.to_string(), request.sender.as_str());
            match request.found.held_by {
                Some(_) => ("A batch covers it: answer `b` on its card.", None),
                None => (
                    "A longer batch covers it: answer `b` with the minutes, or open one ahead of time:",
                    command(&[
                        "approvals",
                        "open",
                        class.as_str(),
                        "--for",
                        &span,
                        "--sender",
                        sender,
                    ]),
                ),
            }
        }
        _ => ("No batch covers it. `myclaw policy check -- COMMAND` says why.", None),
    }
}
