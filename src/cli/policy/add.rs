//! `myclaw policy add`: writes a rule and its examples at the end of `config.toml`.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::ExitCode;

use anyhow::{Context as _, anyhow, ensure};
use indexmap::IndexSet;
use serde_json::{Map, Value};

use crate::approval::{Outcome, Reversibility, Risk, Via};
use crate::channel::terminal::{self, Attended};
use crate::client::{self, Asking};
use crate::config::Config;
use crate::home::{Home, own_sender};
use crate::platform::signals;
use crate::policy::{Effect, Policy};
use crate::protocol::{ApprovalRequest, FinishParams};
use crate::text::{escape, mask, output};

#[derive(clap::Args)]
#[command(after_help = "\
Effects:
  none     It only reads: it passes with no card, given no options but those of its examples
  change   It changes something that can be changed back: a batch can cover it
  build    The same, and it runs the project's code
  unknown  It can do anything
  destroy  It destroys something or leaves the machine: it gets a card every time

Examples:
  myclaw policy add acme status --effect none --example 'acme status --json'
  myclaw policy add acme sync --effect change --allow-host api.acme.example:443
  myclaw policy add --tool 'mcp__notes__get_*' --effect none")]
pub(super) struct Args {
    /// The program, and its subcommands if the rule is for one
    #[arg(value_name = "WORD", required_unless_present = "tool")]
    words: Vec<String>,
    /// The name of a tool, in place of a program. `*` is a wildcard
    #[arg(long, value_name = "NAME", conflicts_with_all = ["words", "examples", "outside", "hosts"])]
    tool: Option<String>,
    /// What it does: none, change, build, unknown or destroy
    #[arg(long)]
    effect: Effect,
    /// A command that the rule is for; can be repeated [default: the words themselves]
    #[arg(long = "example", value_name = "COMMAND")]
    examples: Vec<String>,
    /// It cannot work confined, because it needs your credentials or a daemon's socket
    #[arg(long)]
    outside: bool,
    /// A server that it may connect to while confined; can be repeated
    #[arg(long = "allow-host", value_name = "HOST:PORT", value_parser = parse_server)]
    hosts: Vec<String>,
}

fn parse_server(text: &str) -> Result<String, &'static str> {
    let is_host = |host: &str| url::Host::parse(host).is_ok() && !host.contains('*');
    match text.rsplit_once(':') {
        Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => {
            Ok(text.to_lowercase())
        }
        _ => Err("write a host and a port, such as api.example.com:443"),
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    let rule = args.rule();
    ensure!(mask(&rule) == rule, "the rule has what looks like a secret in it: leave that out");
    let policy = Config::load(&home)?.policy(&home)?;
    addition(&home, &args.name(), &rule)?;
    let mut asking = Asking::send(&home, args.request(&policy, &rule))?;
    let approval = match terminal::attend(&home, &mut asking)? {
        Attended::Verdict(approval) => approval,
        Attended::Interrupted { signal, .. } => return Ok(signals::exit_code(signal).into()),
    };
    if !approval.granted {
        output::complain(format!("no rule was added: {}", approval.describe()));
        return Ok(client::exit_code(&approval).into());
    }
    ensure!(approval.via == Via::Explicit, "no rule was added: only a person can approve one");
    // The file may have been edited while the card was up.
    let written = addition(&home, &args.name(), &rule).and_then(|text| {
        append(&home, &text).with_context(|| format!("cannot write {}", home.config().display()))
    });
    let outcome = if written.is_ok() { Outcome::Ok } else { Outcome::Failed };
    let reported = asking.into_client().call(&FinishParams::new(approval.request_id, outcome));
    written?;
    let mut out = io::stdout().lock();
    writeln!(out, "Added to {}:\n", escape(&home.config().to_string_lossy()))?;
    rule.lines().try_for_each(|line| writeln!(out, "{}", escape(line)))?;
    reported?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn name(&self) -> String {
        let words = self.words.iter().flat_map(|word| word.split_whitespace());
        self.tool.clone().unwrap_or_else(|| Vec::from_iter(words).join(" "))
    }

    /// The rule, as TOML.
    fn rule(&self) -> String {
        let group = match self.effect {
            Effect::None => "pass",
            Effect::Change | Effect::Build => "batch",
            Effect::Unknown | Effect::Destroy => "card",
        };
        let (name, effect) = (self.name(), self.effect);
        let start = format!("match = [{}]\neffect = \"{effect}\"", quoted(&name));
        if self.tool.is_some() {
            return format!("[[policy.tool]]\n{start}\nexamples.{group} = [{{}}]\n");
        }
        let examples = if self.examples.is_empty() { &[name][..] } else { &self.examples };
        let mut lines = vec!["[[policy.program]]".to_owned(), start];
        // So `acme drop` still gets its card, and a batch on one subcommand covers no other.
        lines.push("operands = \"subcommand\"".to_owned());
        // An option that nobody has seen may write or run something.
        if effect == Effect::None || effect == Effect::Change && self.outside {
            let words = examples.iter().filter_map(|example| shlex::split(example)).flatten();
            let options = words.filter(|word| word.starts_with('-') && word != "--");
            let names = options.map(|word| word.split('=').next().unwrap_or_default().to_owned());
            let names = Vec::from_iter(names.collect::<IndexSet<_>>()).join(" ");
            lines.push("strict = true".to_owned());
            lines.extend((!names.is_empty()).then(|| format!("options.flag = {}", quoted(&names))));
        }
        lines.extend(self.outside.then(|| "outside = true".to_owned()));
        let hosts = self.hosts.join(" ");
        lines.extend((!hosts.is_empty()).then(|| format!("allow.hosts = {}", quoted(&hosts))));
        let examples = Vec::from_iter(examples.iter().map(|example| quoted(example))).join(", ");
        lines.push(format!("examples.{group} = [{examples}]\n"));
        lines.join("\n")
    }

    fn request(&self, policy: &Policy, rule: &str) -> ApprovalRequest {
        let name = self.name();
        let meaning = match self.effect {
            Effect::None => "runs with no card",
            Effect::Change | Effect::Build => "can be covered by a batch",
            Effect::Unknown => "counts as not understood",
            Effect::Destroy => "gets a card every time",
        };
        let unconfined = if self.outside { ", unconfined" } else { "" };
        let replacing = match policy.has_rule(&name) {
            true => ", in place of the built-in rule",
            false => "",
        };
        let settings = rule.lines().filter_map(|line| line.split_once(" = "));
        let settings = settings.map(|(key, value)| {
            (key.to_owned(), serde_json::from_str(value).unwrap_or_else(|_| Value::from(value)))
        });
        ApprovalRequest {
            args: Map::from_iter(settings),
            no_batch: Some("a rule lasts until you remove it from config.toml".to_owned()),
            ..ApprovalRequest::new(
                own_sender(),
                "policy add",
                format!("policy_add:{}", name.replace(' ', "_")).as_str().into(),
                format!("from now on, {name} {meaning}{unconfined}{replacing}"),
                Reversibility::Irreversible,
                Risk::High,
            )
        }
    }
}

/// A JSON string is a TOML string on one line.
fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// What to add to the file so that it ends with the rule, once the result is known to be sound.
fn addition(home: &Home, name: &str, rule: &str) -> anyhow::Result<String> {
    let (config, path) = (Config::load(home)?, home.config());
    let programs = config.policy.program.iter().flat_map(|rule| &rule.names);
    let mut names = programs.chain(config.policy.tool.iter().flat_map(|rule| &rule.names));
    ensure!(
        names.all(|known| known != name),
        "{} has a rule for {name} already: edit or remove it there",
        path.display()
    );
    let text = match fs::read_to_string(&path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => String::new(),
        other => other.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let gap = match text.as_str() {
        "" => "",
        text if text.ends_with('\n') => "\n",
        _ => "\n\n",
    };
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let addition = format!("{gap}{rule}").replace('\n', line_end);
    let config = Config::parse(&format!("{text}{addition}")).map_err(|cause| {
        anyhow!(
            "the rule does not fit at the end of {}: {cause}Add it by hand:\n{rule}",
            path.display()
        )
    })?;
    config.policy(home).map_err(|error| anyhow!("no rule was added: {}", error.cause))?;
    Ok(addition)
}

/// Appending keeps the file's bytes, its mode and any link to it.
fn append(home: &Home, text: &str) -> io::Result<()> {
    fs::create_dir_all(home.config_dir())?;
    let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(home.config())?;
    let length = file.metadata()?.len();
    let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    written.or_else(|cause| file.set_len(length).and(Err(cause)))
}
