//! `myclaw approvals open` and `allow`: a batch or an allowance ahead of time, through a card like any other.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use indexmap::IndexSet;

use crate::approval::{
    BatchKind, EffectClass, Host, Millis, Reversibility, Risk, Sender, batch_in_words, with_tilde,
};
use crate::channel::terminal::{self, Attended};
use crate::client::{self, Asking, Client};
use crate::config::{Config, parse_span};
use crate::gateway::{Confiner, hook};
use crate::home::{Home, own_sender, user_home};
use crate::platform::signals::exit_code;
use crate::protocol::{ApprovalRequest, BatchesParams, ListParams};
use crate::text::{escape, output};

/// How many recent traces are looked at to learn which agent works here.
const RECENT_TRACES_MAX: usize = 200;

#[derive(clap::Args)]
pub(super) struct Args {
    /// What it covers, such as `shell_run:npm_test` [default: all confined work in this project]
    class: Option<String>,
    /// How long it lasts, such as `45m`, up to `batch.longest` [default: `batch.window`]
    #[arg(long = "for", value_name = "TIME", value_parser = parse_span)]
    length: Option<Millis>,
    /// The agent that it serves here [default: the one with hooks, or the latest that worked here]
    #[arg(long, conflicts_with = "sender")]
    host: Option<Host>,
    /// Nobody will answer: until it ends, deny at once what it does not cover
    #[arg(long)]
    away: bool,
}

#[derive(clap::Args)]
pub(super) struct AllowArgs {
    /// What it covers: `fs_read:FOLDER/*`, `fs_read:.env`, `env_read:NAME`,
    /// `registry_token:HOST:PORT`, `net_connect:HOST:PORT`, `socket_connect:PATH` of a database,
    /// or `db_destroy:localhost:PORT/DATABASE`
    class: String,
    /// How long it lasts, such as `7d`, up to `batch.allow` [default: `batch.allow`]
    #[arg(long = "for", value_name = "TIME", value_parser = parse_span)]
    length: Option<Millis>,
    /// The agent that it serves here [default: the one with hooks, or the latest that worked here]
    #[arg(long, conflicts_with = "sender")]
    host: Option<Host>,
}

/// What either command asks for.
pub(super) struct Opening {
    kind: BatchKind,
    class: Option<String>,
    length: Option<Millis>,
    host: Option<Host>,
}

impl From<Args> for Opening {
    fn from(Args { class, length, host, away }: Args) -> Self {
        Self { kind: if away { BatchKind::Away } else { BatchKind::Batch }, class, length, host }
    }
}

impl From<AllowArgs> for Opening {
    fn from(AllowArgs { class, length, host }: AllowArgs) -> Self {
        Self { kind: BatchKind::Allowance, class: Some(class), length, host }
    }
}

pub(super) fn run(
    args: Opening,
    sender: Option<Sender>,
    is_json: bool,
    home: &Home,
    client: &mut Client,
) -> anyhow::Result<ExitCode> {
    let config = Config::load(home)?;
    let cwd = std::env::current_dir().context("the current folder is gone: `cd` to the project")?;
    let project = crate::policy::Context::at(&cwd).project;
    let (class, reversibility) = match &args.class {
        Some(class) => (class.trim().into(), Reversibility::ReversibleWithCost),
        None => (confined_work(&config, &project)?, Reversibility::Reversible),
    };
    let sender = match (sender, args.host) {
        (Some(sender), _) => sender,
        (None, Some(host)) => hook::sender(host, &project, &user_home()?),
        (None, None) => agent_in(&project, client)?,
    };
    let (tool, summary) = match args.kind {
        BatchKind::Allowance => ("open_allowance", "open an allowance ahead of time"),
        BatchKind::Batch | BatchKind::Away => ("open_batch", "open a batch ahead of time"),
    };
    let (reversibility, risk) = match class.destroys_data() {
        true => (Reversibility::Irreversible, Risk::High),
        false => (reversibility, Risk::Medium),
    };
    let mut request =
        ApprovalRequest::new(sender.clone(), tool, class, summary, reversibility, risk);
    request.cwd = Some(cwd);
    request.opens_batch_ms = Some(args.length.unwrap_or(config.settings().lengths(args.kind).0));
    request.opens_kind = (args.kind != BatchKind::Batch).then_some(args.kind);
    request.validate()?;

    let approval = match terminal::attend(home, &mut Asking::send(home, request)?)? {
        Attended::Verdict(approval) | Attended::Interrupted { approval: Some(approval), .. }
            if approval.granted =>
        {
            approval
        }
        Attended::Verdict(refusal) => {
            output::complain(format_args!(
                "no {} was opened: {}",
                args.kind.noun(),
                refusal.describe()
            ));
            return Ok(client::exit_code(&refusal).into());
        }
        Attended::Interrupted { signal, .. } => return Ok(exit_code(signal).into()),
    };
    let mut batches = client.call(&BatchesParams { sender: Some(sender) })?;
    batches.retain(|batch| batch.source_request_id == approval.request_id);
    if is_json {
        output::json(&batches)?;
        return Ok(ExitCode::SUCCESS);
    }
    for batch in &batches {
        let (id, sender) = (batch.batch_id.short(), &batch.sender);
        let covers = batch_in_words(batch.effect_class.as_str());
        let covers = with_tilde(&covers, &user_home()?.to_string_lossy());
        let line = format!("{} grants {sender} {covers}.", batch.title());
        writeln!(io::stdout(), "{}\n`myclaw approvals revoke {id}` ends it.", escape(&line))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn confined_work(config: &Config, project: &Path) -> anyhow::Result<EffectClass> {
    const INSTEAD: &str = "name a class instead, such as `shell_run:npm_test`";
    ensure!(
        !user_home()?.canonicalize()?.starts_with(project),
        "{} is no project: `cd` to one, or {INSTEAD}",
        project.display()
    );
    match Confiner::here(config) {
        Confiner::Kernel(_) => Ok(EffectClass::below("confined", project)),
        Confiner::Guest => bail!("myclaw does not confine a guest's commands: {INSTEAD}"),
        Confiner::TurnedOff => bail!("confinement is turned off in the config: {INSTEAD}"),
        Confiner::Unavailable(why) => {
            bail!("commands cannot be confined here ({why}): see `myclaw doctor`, or {INSTEAD}")
        }
    }
}

/// The sender of the agent that works in `project`. With no hooks, that is `myclaw run`.
fn agent_in(project: &Path, client: &mut Client) -> anyhow::Result<Sender> {
    let home = user_home()?;
    let hosts = hook::install::installed(project).into_iter().map(|installed| installed.host);
    let hosts: IndexSet<Host> = hosts.collect();
    let mut senders: Vec<_> =
        hosts.iter().map(|host| hook::sender(*host, project, &home)).collect();
    if senders.len() <= 1 {
        return Ok(senders.pop().unwrap_or_else(own_sender));
    }
    let recent = client.call(&ListParams { limit: Some(RECENT_TRACES_MAX) })?;
    let mut recent = recent.into_iter().map(|listed| listed.target.sender);
    recent.find(|sender| senders.contains(sender)).with_context(|| {
        let options = Vec::from_iter(hosts.iter().map(|host| format!("--host {host}")));
        format!("several agents have hooks here: say which with {}", options.join(" or "))
    })
}
