//! `myclaw policy list`: the person's own rules and lists, and what each changes.

use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;

use crate::config::Config;
use crate::home::Home;
use crate::policy::PolicyConfig;
use crate::text::{escape, output};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Program,
    Tool,
}

/// One of the person's rules.
#[derive(Serialize)]
pub(super) struct Rule {
    pub kind: Kind,
    /// Its place among the rules of its kind.
    #[serde(skip)]
    pub index: usize,
    #[serde(rename = "match")]
    pub names: Vec<String>,
    pub changes: Vec<String>,
}

impl Kind {
    /// The key of such rules in the `[policy]` table.
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Program => "program",
            Self::Tool => "tool",
        }
    }
}

/// The rules for programs and then those for tools, each in the file's order.
pub(super) fn rules(config: &PolicyConfig) -> Vec<Rule> {
    let programs = config.program.iter().enumerate().map(|(index, rule)| Rule {
        kind: Kind::Program,
        index,
        names: rule.names.clone(),
        changes: rule.changes(),
    });
    let tools = config.tool.iter().enumerate().map(|(index, rule)| Rule {
        kind: Kind::Tool,
        index,
        names: rule.names.clone(),
        changes: rule.changes(),
    });
    programs.chain(tools).collect()
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    let config = Config::load(&home)?;
    // A rule that is refused changes nothing, so it must not be listed as if it did.
    config.policy(&home)?;
    let (rules, PolicyConfig { never, forbidden_paths, .. }) =
        (rules(&config.policy), &config.policy);
    if args.json {
        output::json(&serde_json::json!({
            "rules": rules, "never": never, "forbidden_paths": forbidden_paths,
        }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut out = io::stdout().lock();
    if rules.is_empty() {
        writeln!(out, "You have no rules of your own. `myclaw policy add` adds one.")?;
    }
    for Rule { kind, names, changes, .. } in &rules {
        writeln!(out, "{} {}", kind.key(), escape(&names.join(", ")))?;
        changes.iter().try_for_each(|change| writeln!(out, "  {}", escape(change)))?;
        if changes.is_empty() {
            writeln!(out, "  changes nothing: a rule only adds to the built-in ones")?;
        }
    }
    never.iter().try_for_each(|entry| writeln!(out, "never {}", escape(entry)))?;
    forbidden_paths.iter().try_for_each(|entry| writeln!(out, "forbidden {}", escape(entry)))?;
    Ok(ExitCode::SUCCESS)
}
