//! `myclaw policy add`: writes a rule and its examples at the end of `config.toml`.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::ExitCode;

use anyhow::{Context as _, anyhow, ensure};
use indexmap::IndexSet;
use serde_json::Value;

use super::edit::{RuleChange, config_text};
use super::list::rules;
use crate::config::{Config, FLOORS_FILE};
use crate::home::Home;
use crate::policy::{Effect, ProgramRule};
use crate::text::{escape, mask};

#[derive(clap::Args)]
#[command(after_help = "\
Effects:
  none     It only reads: it passes with no card, given no options but those of its examples
  change   It changes something that can be changed back: a batch can cover it
  build    The same, and it runs the project's code
  unknown  It can do anything
  destroy  It destroys something or leaves the machine: it gets a card every time

A rule only adds. For a program that myclaw knows, it can allow a host or raise the effect, and
every built-in guard stays. A rule for a tool that myclaw knows is refused.

Examples:
  myclaw policy add acme status --effect none --example 'acme status --json'
  myclaw policy add acme sync --effect change --allow-host api.acme.example:443
  myclaw policy add psql --allow-host localhost:5432
  myclaw policy add --tool 'mcp__notes__get_*' --effect none")]
pub(super) struct Args {
    /// The program, and its subcommands if the rule is for one
    #[arg(value_name = "WORD", required_unless_present = "tool")]
    words: Vec<String>,
    /// The name of a tool, in place of a program. `*` is a wildcard
    #[arg(long, value_name = "NAME", conflicts_with_all = ["words", "examples", "outside", "hosts"])]
    tool: Option<String>,
    /// What it does: none, change, build, unknown or destroy
    #[arg(long, required_unless_present = "hosts")]
    effect: Option<Effect>,
    /// A command that the rule is for; can be repeated [default: the words themselves]
    #[arg(long = "example", value_name = "COMMAND")]
    examples: Vec<String>,
    /// It needs your credentials or a daemon's socket: it runs unconfined, after a card each time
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
    let (name, refusal) = (args.name(), "no rule was added");
    let is_known = args.tool.is_none() && ProgramRule::is_built_in(&name);
    let effect = args.effect.or(is_known.then_some(Effect::None));
    let effect = effect.with_context(|| format!("say with --effect what {name} does"))?;
    ensure!(
        is_known || !args.outside || effect != Effect::None,
        "what runs with no card stays confined: use --outside with --effect change"
    );
    let rule = args.rule(effect, is_known);
    ensure!(mask(&rule) == rule, "the rule has what looks like a secret in it: leave that out");
    let changes = addition(&home, &name, &rule)?.changes;
    ensure!(
        !changes.is_empty(),
        "{refusal}: myclaw knows {name}, and a rule only adds, so this one would change nothing. \
         `myclaw policy check -- {name}` says how it is judged"
    );
    let kept = if is_known { "; every built-in guard stays" } else { "" };
    let summary = format!("from now on, {}{kept}", changes.join("; "));
    let change = RuleChange { command: "add", name: &name, rule: &rule, summary, refusal };
    change.carry_out(&home, || {
        // The file may have been edited while the card was up.
        let (text, path) = (addition(&home, &name, &rule)?.text, home.config());
        append(&home, &text).with_context(|| format!("cannot write {}", path.display()))?;
        let mut out = io::stdout().lock();
        writeln!(out, "Added to {}:\n", escape(&path.to_string_lossy()))?;
        Ok(rule.lines().try_for_each(|line| writeln!(out, "{}", escape(line)))?)
    })
}

impl Args {
    fn name(&self) -> String {
        let words = self.words.iter().flat_map(|word| word.split_whitespace());
        self.tool.clone().unwrap_or_else(|| Vec::from_iter(words).join(" "))
    }

    /// The rule, as TOML. Of a program that myclaw knows, it need not say how to read the arguments.
    fn rule(&self, effect: Effect, is_known: bool) -> String {
        let group = match effect {
            Effect::None => "pass",
            Effect::Change | Effect::Build => "batch",
            Effect::Unknown | Effect::Destroy => "card",
        };
        let name = self.name();
        let start = format!("match = [{}]\neffect = \"{effect}\"", quoted(&name));
        if self.tool.is_some() {
            return format!("[[policy.tool]]\n{start}\nexamples.{group} = [{{}}]\n");
        }
        let needs_example = self.examples.is_empty() && !is_known;
        let examples = if needs_example { &[name][..] } else { &self.examples };
        let mut lines = vec!["[[policy.program]]".to_owned(), start];
        // So a batch on one subcommand covers no other.
        lines.extend((!is_known).then(|| "operands = \"subcommand\"".to_owned()));
        // An option that nobody has seen may write or run something.
        if effect == Effect::None && !is_known {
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
        lines.extend((!examples.is_empty()).then(|| format!("examples.{group} = [{examples}]")));
        lines.join("\n") + "\n"
    }
}

/// A JSON string is a TOML string on one line.
fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// What to add to the file so that it ends with a rule, and what that changes.
struct Addition {
    text: String,
    changes: Vec<String>,
}

/// The addition of a rule, once the result is known to be sound.
fn addition(home: &Home, name: &str, rule: &str) -> anyhow::Result<Addition> {
    let (present, path) = (Config::load(home)?, home.config());
    present.policy(home)?;
    ensure!(
        rules(&present.own().policy).iter().flat_map(|rule| &rule.names).all(|known| known != name),
        "{} has a rule for {name} already: edit it there, or see `myclaw policy remove`",
        path.display()
    );
    let text = config_text(home)?;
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
    ensure!(
        present.with_own(config.clone()).overruled() == present.overruled(),
        "no rule was added: {FLOORS_FILE} would overrule it, so ask your administrator for it"
    );
    let mut added = rules(&config.policy).into_iter().filter(|rule| rule.names == [name]);
    let changes = added.next().map(|rule| rule.changes).unwrap_or_default();
    Ok(Addition { text: addition, changes })
}

/// Appending keeps the file's bytes, its mode and any link to it.
fn append(home: &Home, text: &str) -> io::Result<()> {
    fs::create_dir_all(home.config_dir())?;
    let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(home.config())?;
    let length = file.metadata()?.len();
    let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    written.or_else(|cause| file.set_len(length).and(Err(cause)))
}
